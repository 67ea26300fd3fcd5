// A daemon whose workers talk to a scripted model.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CODEX_BINARY } from "../peers/codex.mjs";
import {
  listLastToolResults,
  createModelHandler,
  createSequence,
  startModel,
  createToolCall,
} from "../peers/model.mjs";
import { startOfficialSeller } from "../peers/official-x402.mjs";
import { Companion } from "./companion.mjs";
import { parseUsdc } from "./contracts.mjs";
import { generateAddress } from "./devnet.mjs";
import { listContainers, ensureWorkerImage } from "./docker.mjs";
import { parseJsonLines } from "./process.mjs";
import { registerCleanup, createTempDirectory } from "./scope.mjs";
import { waitUntil } from "./wait.mjs";

export const KEY = "sk-made-up-for-tests";
/** One `inference` setting for each harness. */
export const HARNESSES = ["codex", "anthropic"];
/** The `inference` settings of the built-in harness. */
export const PROVIDERS = ["anthropic", "openai"];
export const DELEGATING = { capabilities: ["pay", "delegate", "reclaim"] };

let image;

/** Codex waits for the command as long as it ever does, so that a slow one still gives its whole output. */
export const createShellCall = (cmd, more) =>
  createToolCall("exec_command", { cmd, login: false, yield_time_ms: 30_000, ...more });
export const createSubmitCall = (output) => createToolCall("submitResult", { output });
export const createPaymentCall = (recipient, amount, more) =>
  createToolCall("sendPayment", { operationKey: "pay", recipient, asset: "USDC", amount, ...more });
export const createSpawnCall = (name, amount, more) =>
  createToolCall("spawnChild", buildSpawnArguments(name, amount, more));
/** A model step that never replies. */
export const waitForever = () => new Promise(() => {});
/** The result of the model's latest tool call, as `{text, json}`. */
export const getLastResult = (request) => listLastToolResults(request).at(-1);
/** Returns the whole body of a model request as text, for searching. */
export const getRequestText = (request) => JSON.stringify(request.body).replaceAll('\\"', '"');

/** The arguments of `spawnChild`. */
export function buildSpawnArguments(name, amount = "1 USDC", more) {
  return { operationKey: `spawn-${name}`, name, asset: "USDC", amount, task: `The task of ${name}.`, ...more };
}

/** Creates a step that withholds the model's reply until `open(answer)` is called. */
export function createDeferredStep() {
  let open;
  const answer = new Promise((resolve) => (open = resolve));
  return Object.assign(() => answer, { open });
}

/** One script from a map of workers' dotted paths to their steps, as for `createSequence`. `"*"` serves the others. */
export function routeByWorker(steps) {
  const scripts = new Map();
  return (request) => {
    const name = (request.worker = /You are "([a-z0-9.-]+)"/.exec(getRequestText(request))[1]);
    if (!scripts.has(name)) scripts.set(name, createSequence(...(steps[name] ?? steps["*"])));
    return scripts.get(name)(request);
  };
}

export function writeSecretFile(content, directory = createTempDirectory(), name = "key") {
  writeFileSync(join(directory, name), content, { mode: 0o600 });
  return join(directory, name);
}

/** The settings for workers of one `inference` kind, with `KEY` for the model at `upstream`. */
export async function buildWorkerConfig(inference, upstream) {
  const keySetting = inference === "codex" ? "openaiApiKeyFile" : "providerTokenFile";
  const config = { inference, upstream, models: ["gpt-6-luna"], [keySetting]: writeSecretFile(`${KEY}\n`) };
  if (PROVIDERS.includes(inference)) return config;
  return { ...config, codexBinary: CODEX_BINARY, imageId: (image ??= await ensureWorkerImage()) };
}

/**
 * A running `Team` whose model follows `steps`; see `routeByWorker`. `options` are those of `Companion`, and
 * `modelOptions` for `startModel`. The built-in harness's model reasons in every reply, so every test checks how that
 * is replayed.
 */
export async function startTeam(chain, inference, steps, options) {
  return (await createTeam(chain, inference, steps, options)).start();
}

/** Like `startTeam`, but does not start the daemon. */
export async function createTeam(chain, inference, steps, { config, modelOptions, ...options } = {}) {
  const reasoning = PROVIDERS.includes(inference) ? "always" : undefined;
  const model = await registerCleanup(
    startModel({ script: routeByWorker(steps), key: KEY, reasoning, ...modelOptions }),
  );
  return new Team(chain, model, {
    ...options,
    config: { ...(await buildWorkerConfig(inference, model.url)), ...config },
  });
}

/** A daemon with no Docker and no key, whose model is behind the official x402 paywall. */
export async function startPayingTeam(chain, inference, steps) {
  const [payTo, handler] = [generateAddress(), createModelHandler(routeByWorker(steps), { reasoning: "always" })];
  const routes = { "POST /v1/messages": { handler }, "POST /v1/responses": { handler } };
  const seller = await registerCleanup(startOfficialSeller({ ...chain, payTo, routes }));
  const config = { inference, upstream: `${seller.url}/v1`, models: ["paid-model"] };
  const env = { DOCKER_HOST: `unix://${join(createTempDirectory(), "absent.sock")}` };
  const app = await new Team(chain, handler, { config, env }).start();
  const sumPayments = async (name) => {
    const transfers = await chain.listTransfers({ from: (await app.getNode(name)).vault, to: payTo });
    return transfers.reduce((sum, { args }) => sum + args.value, 0n);
  };
  return { app, sumPayments };
}

/** Asserts that `check-codex`, `getWorkerSetup` and `spawnChild` all report `problem`, and that no funds move. */
export async function assertUnavailable(app, problem, env) {
  const check = await app.runCli(["check-codex", app.configFile], { env });
  assert.equal(check.code, 1, check.output);
  assert.match(check.output, problem);
  await app.start({ env });
  const setup = await app.callSuccessfully("getWorkerSetup");
  assert.equal(setup.ready, false);
  assert.match(setup.missing.join("\n"), problem);
  assert.match(
    (await app.callExpectingError("WORKER_UNAVAILABLE", "spawnChild", buildSpawnArguments("never"))).message,
    problem,
  );
  assert.equal(await app.chain.getBalance((await app.getNode()).vault), parseUsdc("100"));
  assert.deepEqual(app.model.requests, []);
}

export class Team extends Companion {
  constructor(chain, model, options) {
    super(chain, options);
    this.model = model;
  }

  /** Funds and starts a worker; see `buildSpawnArguments`. */
  spawnWorker(...args) {
    return this.callUntilConfirmed("spawnChild", buildSpawnArguments(...args));
  }

  /** Returns the entry of `listWorkers` for the worker `name`. */
  async getWorker(name) {
    return (await this.callSuccessfully("listWorkers")).workers.find((worker) => worker.name === name);
  }

  /** Waits until the worker `name` stops running, asserts that it is in `state`, and returns it. */
  async waitForWorkerStop(name, state) {
    const { workers } = await this.callSuccessfully("waitWorker", { nodeIds: [name], waitSeconds: 120 });
    assert.deepEqual(this.model.errors, []);
    assert.equal(workers[0].state, state, JSON.stringify(workers[0]));
    return workers[0];
  }

  /** Waits until the worker `name` is in `state`, ignoring intermediate states, and returns it. */
  waitForWorkerState(name, state) {
    return waitUntil(async () => {
      const worker = await this.getWorker(name);
      assert.equal(worker?.state, state, JSON.stringify(worker));
      return worker;
    });
  }

  /** The requests that a worker has sent to the model. */
  listModelRequests(name) {
    return this.model.requests.filter((request) => request.worker === name);
  }

  /** Waits for the worker's model request with this `number`, counted from 1, and returns it. */
  waitForModelRequest(name, number = 1) {
    return waitUntil(() => this.listModelRequests(name)[number - 1] ?? false);
  }

  async getTranscript(name) {
    return (await this.sendHttp(`/v1/workers/${name}/transcript`)).json.items;
  }

  /** Returns the events that `companion events` prints. */
  async listEvents() {
    return parseJsonLines((await this.runCliSuccessfully(["events"])).stdout);
  }

  /** The ids of the Codex processes that this home's daemons started on the host. */
  listCodexProcesses() {
    return readdirSync("/proc")
      .filter((pid) => {
        try {
          const isOurs = readlinkSync(`/proc/${pid}/cwd`).startsWith(this.dir);
          return isOurs && readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("app-server");
        } catch {
          return false;
        }
      })
      .map(Number);
  }

  /** Waits until no Codex process and no container of this home is left. */
  async waitForCleanup() {
    if (!this.config.imageId) return;
    await waitUntil(async () => {
      assert.deepEqual(this.listCodexProcesses(), []);
      assert.deepEqual(await listContainers(this), []);
    });
  }
}
