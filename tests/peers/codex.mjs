// The real Codex binary, run against a scripted model and one STDIO MCP server.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

const CPU = { x64: "x86_64", arm64: "aarch64" }[process.arch];
const SYSTEM = { linux: "unknown-linux-musl", darwin: "apple-darwin" }[process.platform];
const PACKAGE = `../node_modules/@openai/codex-${process.platform}-${process.arch}`;

export const CODEX_BINARY = fileURLToPath(new URL(`${PACKAGE}/vendor/${CPU}-${SYSTEM}/bin/codex`, import.meta.url));

/**
 * Runs one task in a throw-away home. `modelUrl` ends in `/v1`. Resolves with `{message, stderr}`, where `message` is
 * the model's last.
 */
export async function runCodex({ task, timeoutMs = 60_000, ...settings }) {
  const home = await mkdtemp(join(tmpdir(), "companion-codex-"));
  try {
    const codexHome = join(home, ".codex");
    await mkdir(codexHome);
    await writeFile(join(codexHome, "config.toml"), await formatConfig(settings));
    const child = spawn(CODEX_BINARY, ["exec", "--strict-config", "--json", "--skip-git-repo-check", "--", task], {
      cwd: home,
      env: { HOME: home, CODEX_HOME: codexHome },
      stdio: ["ignore", "pipe", "pipe"],
      timeout: timeoutMs,
      killSignal: "SIGKILL",
    });
    const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    const lines = stdout.split("\n").filter(Boolean);
    const events = lines.map((line) => JSON.parse(line));
    const items = events.filter((event) => event.type === "item.completed").map((event) => event.item);
    const message = items.findLast((item) => item.type === "agent_message")?.text;
    return { message, stderr };
  } finally {
    await rm(home, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** Codex lists MCP tools directly only for a model that is not in its catalogue, hence the default name. */
async function formatConfig({ modelUrl, mcpCommand, mcpArgs = [], model = "mock-model" }) {
  // JSON strings and lists are valid TOML.
  const toml = JSON.stringify;
  return `model = ${toml(model)}
chatgpt_base_url = ${toml(new URL("/chatgpt/", modelUrl))}
${await readFile(new URL("codex.toml", import.meta.url), "utf8")}
[model_providers.scripted]
name = "scripted"
base_url = ${toml(modelUrl)}
wire_api = "responses"

[mcp_servers.companion]
command = ${toml(mcpCommand)}
args = ${toml(mcpArgs)}
required = true
default_tools_approval_mode = "approve"
startup_timeout_sec = 20
tool_timeout_sec = 300
`;
}
