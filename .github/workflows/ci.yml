name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The tests start a Docker engine of their own and create user namespaces.
    container:
      image: rust:1.95-bookworm
      options: --privileged --volume /tmp
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - run: .ci/run
      # The advisory database changes without a commit and needs the network, so `.ci/run` leaves it out.
      - run: target/cargo-deny/bin/cargo-deny check advisories
