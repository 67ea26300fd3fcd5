# A worker's shell. It holds Codex's exec-server and whatever the base brings, and never a credential.
ARG BASE=debian:bookworm-slim
FROM ${BASE}
COPY codex /usr/local/bin/codex
ENV HOME=/work CODEX_HOME=/ PATH=/usr/local/bin:/usr/bin:/bin
USER 65532:65532
WORKDIR /work
ENTRYPOINT ["/usr/local/bin/codex", "exec-server", "--listen", "stdio"]
