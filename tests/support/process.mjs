// Runs the real binaries, keeps their output, and leaves no process behind.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { deferCleanup } from "./scope.mjs";
import { waitUntil, TIMEOUT_MS } from "./wait.mjs";

export const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url));
const BIN_DIR = resolve(process.env.COMPANION_BIN_DIR ?? join(REPOSITORY, "target/debug"));
export const COMPANION = join(BIN_DIR, "companion");
export const LAUNCHER = join(BIN_DIR, "companion-mcp");

/** Process groups that may still have members. A daemon's anvil is in the daemon's group. */
const groups = new Set();
/** Processes whose output a failing test prints. */
const watched = new Set();

process.on("exit", () => groups.forEach((group) => signalGroup(group, "SIGKILL")));
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(1));

/** This process's environment, without the developer's own settings or a way to open their browser. */
export function buildEnvironment(overrides = {}) {
  const isPersonal = (name) => /^(COMPANION_|(WAYLAND_)?DISPLAY$|BROWSER$|(OPENAI|ANTHROPIC)_|CODEX_HOME$)/.test(name);
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !isPersonal(name))),
    // These two directories keep their paths when a test replaces HOME, so the chain's packages are installed only
    // once.
    COMPANION_CACHE_DIR: process.env.COMPANION_CACHE_DIR ?? join(homedir(), ".cache/companion"),
    npm_config_userconfig: process.env.npm_config_userconfig ?? join(homedir(), ".npmrc"),
    ...overrides,
  };
}

/** A running program. `stdout`, `stderr` and `output` (both) grow; `exited` resolves with `{code, signal}`. */
export class Process {
  stdout = "";
  stderr = "";
  output = "";
  isRunning = true;

  /** Without `input`, `stdin` stays open. */
  constructor(command, args, { env, cwd, input } = {}) {
    const child = spawn(command, args.map(String), { env: buildEnvironment(env), cwd, detached: true });
    Object.assign(this, { name: [basename(command), ...args].join(" "), pid: child.pid, stdin: child.stdin });
    for (const stream of ["stdout", "stderr"]) {
      child[stream].setEncoding("utf8").on("data", (chunk) => {
        this[stream] += chunk;
        this.output += chunk;
      });
    }
    child.stdin.on("error", () => {});
    if (input !== undefined) child.stdin.end(input);
    if (child.pid) groups.add(child.pid);
    watched.add(this);
    this.drained = once(child, "close").catch(() => {});
    this.exited = once(child, "exit")
      .catch((error) => {
        this.output += this.stderr = `${error.message}; run \`cargo build\`, or set COMPANION_BIN_DIR\n`;
        return [127, null];
      })
      .then(([code, signal]) => {
        this.isRunning = false;
        if (!signalGroup(this.pid, 0)) groups.delete(this.pid);
        return { code, signal };
      });
    deferCleanup(() => this.close());
  }

  /** Like `waitUntil` of wait.mjs, but fails as soon as the program has exited. */
  async waitUntil(check, options) {
    const { value } = await waitUntil(async () => {
      const wasRunning = this.isRunning;
      const value = await check();
      return value || !wasRunning ? { value } : false;
    }, options);
    if (value) return value;
    await this.drained;
    throw new Error(`${this.name} ended too early:\n${this.output}`);
  }

  /** Waits until the program's output matches `pattern`, and returns the match. */
  waitForOutput(pattern, options) {
    return this.waitUntil(() => pattern.exec(this.output), options);
  }

  /** Signals the program alone, and waits for its end. One that ignores the signal is killed. */
  async stop(signal = "SIGTERM") {
    if (this.isRunning && this.pid) process.kill(this.pid, signal);
    return this.#waitForExit(TIMEOUT_MS);
  }

  /**
   * Waits for the end, and returns `{code, signal, stdout, stderr, output, json}`; `json` is stdout, if that parses.
   */
  async waitForResult(timeoutMs = 2 * TIMEOUT_MS) {
    const exitStatus = await this.#waitForExit(timeoutMs);
    await this.drained;
    const { stdout, stderr, output } = this;
    return { ...exitStatus, stdout, stderr, output, json: parseJson(stdout) };
  }

  /** Stops the program and kills the rest of its process group. */
  async close() {
    await this.stop();
    if (groups.delete(this.pid)) signalGroup(this.pid, "SIGKILL");
    watched.delete(this);
  }

  async #waitForExit(timeoutMs) {
    const timer = setTimeout(() => signalGroup(this.pid, "SIGKILL"), timeoutMs);
    return this.exited.finally(() => clearTimeout(timer));
  }
}

/** Runs a program to its end; see `Process.result`. */
export async function runProgram(command, args, { timeoutMs, input = "", ...options } = {}) {
  const program = new Process(command, args, { ...options, input });
  const result = await program.waitForResult(timeoutMs);
  watched.delete(program);
  return result;
}

/** The last lines from each program that the current test or its file started. */
export function formatLogs(lines = 40) {
  const formatTail = ({ name, output }) => `--- ${name}\n${output.trimEnd().split("\n").slice(-lines).join("\n")}`;
  return [...watched].map(formatTail).join("\n");
}

export function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Parses each newline-terminated line of `text` as JSON. */
export function parseJsonLines(text) {
  return text
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
}

function signalGroup(group, signal) {
  try {
    return group > 0 && process.kill(-group, signal);
  } catch {
    return false;
  }
}
