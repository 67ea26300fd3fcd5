// One home and its daemon, with HTTP and command-line access.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connectChain, INSTALL_MS } from "./devnet.mjs";
import { COMPANION, parseJson, Process, runProgram } from "./process.mjs";
import { createTempDirectory } from "./scope.mjs";
import { waitUntil } from "./wait.mjs";

const READY_FILE = "mcp-ready.json";

/** Creates a home and starts its daemon; see `Companion`. */
export async function startCompanion(chain, options) {
  return new Companion(chain, options).start();
}

export class Companion {
  /** A command that runs the programs of `start` and `spawnCli`, which it gets as its last arguments. */
  wrapper = [];
  #runs = [];

  /**
   * Makes a home and its config file, and starts nothing. With a `chain`, the config's `rpcUrl` is that chain's;
   * without, `--dev` runs its own. `flags` go to `companion start`, and `env` to every command.
   */
  constructor(chain, { config = {}, flags = ["--dev"], env = {} } = {}) {
    /** The commands' `HOME`, and the directory for a test's own files. */
    this.dir = createTempDirectory();
    this.home = join(this.dir, "home");
    this.configFile = this.getPath("config.json");
    Object.assign(this, { chain, flags, env: { HOME: this.dir, ...env }, hasOwnChain: !chain });
    mkdirSync(this.home, { mode: 0o700 });
    this.updateConfig({ rpcUrl: chain?.rpcUrl, ...config });
  }

  /** Changes keys of the config file, for the next start. `undefined` removes one. */
  updateConfig(changes) {
    this.config = { ...this.config, ...changes };
    writeFileSync(this.configFile, JSON.stringify(this.config), { mode: 0o600 });
  }

  /** Starts the daemon and waits until it serves. Sets `ready` (the ready file), `origin` and `process`. */
  async start({ flags = this.flags, env } = {}) {
    // A killed daemon leaves its file behind.
    const getModifiedTime = () => statSync(this.getPath(READY_FILE), { bigint: true, throwIfNoEntry: false })?.mtimeNs;
    const stale = getModifiedTime();
    this.process = this.spawnCli(["start", this.configFile, ...flags], { env });
    this.#runs.push(this.process);
    await this.process.waitUntil(
      () => ![undefined, stale].includes(getModifiedTime()),
      this.hasOwnChain ? { timeoutMs: INSTALL_MS } : {},
    );
    this.ready = JSON.parse(this.readFile(READY_FILE));
    this.origin = this.ready.toolsOrigin;
    if (this.hasOwnChain && this.ready.rpcUrl) this.chain = connectChain(this.ready);
    return this;
  }

  /** Sends SIGTERM to the daemon, and returns its `{code, signal}`. */
  stop() {
    return this.process.stop();
  }

  kill() {
    return this.process.stop("SIGKILL");
  }

  /** Stops the daemon if it runs, and starts it with the options of `start`. */
  async restart(options) {
    await this.stop();
    return this.start(options);
  }

  /** All that the daemon has printed, over all its starts. */
  get log() {
    return this.#runs.map((daemon) => daemon.output).join("");
  }

  /** The root's current bearer token. */
  get token() {
    return this.readFile("root-session.token").trim();
  }

  getPath(name) {
    return join(this.home, name);
  }

  hasFile(name) {
    return existsSync(this.getPath(name));
  }

  readFile(name) {
    return readFileSync(this.getPath(name), "utf8");
  }

  /**
   * Sends a request to `path` of the daemon, and returns `{status, headers, text, json}`. `token: null` sends no
   * credential.
   */
  async sendHttp(path, { token = this.token, json, headers, ...init } = {}) {
    const response = await fetch(new URL(path, this.origin), {
      ...(json !== undefined && { method: "POST", body: JSON.stringify(json, serializeBigint) }),
      redirect: "manual",
      ...init,
      headers: {
        ...(json !== undefined && { "content-type": "application/json" }),
        ...(token && { authorization: `Bearer ${token}` }),
        ...headers,
      },
    });
    const text = await response.text();
    return { status: response.status, headers: response.headers, text, json: parseJson(text) };
  }

  /**
   * Calls `tool` and returns its result or `{error}`. Bigints in `args` are sent as raw amounts. Options: `{token,
   * signal}`.
   */
  async callTool(tool, args = {}, options = {}) {
    const { json, status, text } = await this.sendHttp(`/v1/tools/${tool}`, { ...options, json: args });
    return json ?? assert.fail(`${tool} answered HTTP ${status}: ${text}`);
  }

  /** Calls `tool`, asserts that it is not refused, and returns its result. */
  async callSuccessfully(tool, args, options) {
    const result = await this.callTool(tool, args, options);
    assert.ok(!isRefusal(result), `${tool} was refused: ${JSON.stringify(result.error)}`);
    return result;
  }

  /** Runs an operation and asserts that it has `status`. Generates an `operationKey` unless `args` has one. */
  async runOperation(status, tool, args, options) {
    const result = await this.callSuccessfully(tool, { operationKey: randomUUID(), ...args }, options);
    assert.equal(result.status, status, `${tool} is not ${status}: ${JSON.stringify(result)}`);
    return result;
  }

  callUntilConfirmed(tool, args, options) {
    return this.runOperation("confirmed", tool, args, options);
  }

  /** Calls `tool`, asserts that it is refused with `code`, and returns the error's `{code, message, hint}`. */
  async callExpectingError(code, tool, args, options) {
    const result = await this.callTool(tool, args, options);
    assert.ok(isRefusal(result), `${tool} was not refused: ${JSON.stringify(result)}`);
    assert.equal(result.error.code, code, JSON.stringify(result.error));
    return result.error;
  }

  /** Funds a new child with USDC; `more` adds to the arguments. The result has `vault` and `childId`. */
  createChild(name, amount, restrictions, more) {
    return this.callUntilConfirmed("createChildVault", { name, asset: "USDC", amount, restrictions, ...more });
  }

  /** Returns the node of `getTree` that is named `name`. */
  async getNode(name = "root") {
    const { nodes } = await this.callSuccessfully("getTree", { query: name });
    return nodes.find((node) => node.name === name) ?? assert.fail(`getTree has no node named ${name}`);
  }

  /** Makes the daemon poll the chain now, and waits for that poll, which may fail. */
  async refreshChainState() {
    await this.sendHttp("/v1/refresh", { json: {} });
  }

  /**
   * Mines a block and waits until the daemon has observed it, and so every earlier transaction. With `forceRefresh:
   * false` the daemon polls on its own schedule.
   */
  async syncWithChain({ forceRefresh = true } = {}) {
    await this.chain.mineBlocks();
    const head = await this.chain.owner.getBlockNumber();
    await waitUntil(async () => {
      if (forceRefresh) await this.refreshChainState();
      return (await this.callSuccessfully("getTree", { limit: 1 })).source.blockNumber >= head;
    });
  }

  /** Lists the kind of each warning in `/v1/status`. */
  async listWarnings() {
    return (await this.sendHttp("/v1/status")).json.warnings.map(({ kind }) => kind);
  }

  /** Runs `companion ARGS --home HOME` to its end; see `runProgram`. */
  runCli(args, { env, ...options } = {}) {
    return runProgram(COMPANION, [...args, "--home", this.home], { ...options, env: { ...this.env, ...env } });
  }

  /** Like `runCli`, and asserts that the exit code is 0. */
  async runCliSuccessfully(args, options) {
    const result = await this.runCli(args, options);
    assert.equal(result.code, 0, `companion ${args.join(" ")}:\n${result.output}`);
    return result;
  }

  /** Starts `companion ARGS --home HOME` without waiting for it to exit; see `Process`. */
  spawnCli(args, { env, ...options } = {}) {
    const [command, ...commandArguments] = [...this.wrapper, COMPANION, ...args, "--home", this.home];
    return new Process(command, commandArguments, { ...options, env: { ...this.env, ...env } });
  }

  /** `companion owner ACTION ... --yes`, which in `--dev` signs as `chain.owner`. Objects are passed as JSON. */
  runOwnerAction(...args) {
    const commandArguments = args.map((word) =>
      typeof word === "object" ? JSON.stringify(word, serializeBigint) : word,
    );
    return this.runCliSuccessfully(["owner", ...commandArguments, "--yes"]);
  }
}

/** Builds the arguments of `sendPayment` with a new `operationKey`. */
export function buildPayment(recipient, amount, more) {
  return { operationKey: randomUUID(), recipient, asset: "USDC", amount, ...more };
}

/** An operation can have an `error` too, but it also has a `status`. */
export const isRefusal = (result) => result.error !== undefined && result.status === undefined;

const serializeBigint = (_key, value) => (typeof value === "bigint" ? String(value) : value);
