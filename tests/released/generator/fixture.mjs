// Runs the scenario, and writes the fixture's files.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { basename, join } from "node:path";
import { startRpcProxy } from "../../peers/rpc-proxy.mjs";
import { Companion } from "../../support/companion.mjs";
import { formatLogs, REPOSITORY } from "../../support/process.mjs";
import { createBackup } from "../../support/recovery.mjs";
import { issueCredential } from "../../support/requests.mjs";
import { registerCleanup, runInScope } from "../../support/scope.mjs";
import { recordBlocks, startFrozenChain } from "../support/chain.mjs";
import { compressFiles, FIXTURE_DIRECTORY, readFiles, writeFiles } from "../support/fixture.mjs";
import { derivePayee, PEER_ORIGIN, startPeers } from "../support/peers.mjs";
import { readViews } from "../support/views.mjs";
import * as finished from "./finished.mjs";
import { createRoot, openUnfinishedRequests, performOwnerActions } from "./owner.mjs";
import { Recorder } from "./recorder.mjs";
import { dumpTables, extractVectors, parseOperations } from "./records.mjs";
import { recordCrash, recordWaitingOperations } from "./unfinished.mjs";
import { recordFinishedWorkers, recordWaitingWorkers } from "./workers.mjs";

const CONFIG = {
  paymentServices: [
    { id: "report", url: `${PEER_ORIGIN}/x402-v2/json/report`, payTo: derivePayee("report"), maxAmount: "10000" },
  ],
  notifyCommand: ["true"],
  inference: "openai",
  models: ["fixture-model"],
  upstream: `${PEER_ORIGIN}/model/v1`,
};

export async function generateFixture() {
  assert.ok(!existsSync(join(FIXTURE_DIRECTORY, "home")), `${FIXTURE_DIRECTORY} exists, and is never regenerated`);
  await runInScope(async () => {
    try {
      writeFixture(await captureFiles(await runScenario()));
    } catch (error) {
      console.error(formatLogs());
      throw error;
    }
  });
}

async function runScenario() {
  const chain = await startFrozenChain();
  const peers = await startPeers(chain);
  const proxy = await registerCleanup(startRpcProxy(chain));
  const app = new Companion(chain, { config: { ...CONFIG, rpcUrl: proxy.url } });
  const recorder = new Recorder(app);
  await createRoot(app);
  await finished.recordLostJournal(recorder);
  await performOwnerActions(app);
  await finished.recordDelegation(recorder);
  await app.callSuccessfully("continueCapitalSetup");
  await finished.recordPayments(recorder);
  await finished.recordPurchases(recorder);
  await finished.recordTrades(recorder);
  await finished.recordDecisions(recorder);
  await finished.recordRefusals(recorder);
  await finished.recordExpiries(recorder, proxy);
  await recordFinishedWorkers(recorder);
  await recordWaitingWorkers(recorder);
  await recordWaitingOperations(recorder);
  const limitRequestId = await openUnfinishedRequests(app);
  const revokedToken = await issueCredential(app, "limited");
  await app.runCliSuccessfully(["token", "limited", "--revoke"]);
  const session = await openDashboardSession(app);
  await finished.finalizeHistory(recorder);
  await recordCrash(recorder, proxy, peers);
  return { recorder, session, handles: { tokens: { ...recorder.tokens }, revokedToken, limitRequestId } };
}

/** Version 1 stores no session: `secret` is derived from the cookie's value and the home's key. */
async function openDashboardSession(app) {
  const code = new URL((await app.sendHttp("/v1/login-codes", { json: {} })).json.url).hash.slice(1);
  const { headers, json } = await app.sendHttp("/v1/login", { json: { code }, token: null });
  return { cookie: headers.get("set-cookie").split(";")[0], secret: json.session };
}

/** Returns the fixture's files, as a map of `readFiles`. */
async function captureFiles({ recorder, session, handles }) {
  const { app, calls } = recorder;
  const homeFiles = readFiles(app.home);
  // SQLite rebuilds the first, and the daemon replaces the others at each start.
  for (const name of ["journal.sqlite-shm", "mcp-ready.json", "root-session.token", "listener.key"]) {
    homeFiles.delete(name);
  }
  const tables = await dumpTables(homeFiles);
  const operations = parseOperations(tables);
  const hasDraft = operations.some(({ purchase }) => purchase?.terms?.wire === "presumed");
  assert.ok(hasDraft, "the journal was busy and took no draft; run the generator again");
  const backup = readFileSync(await createBackup(app));
  const blocks = await recordBlocks(app.chain);

  // A read-only daemon resumes nothing, so its views depend only on the home and the chain.
  await app.start({ flags: [] });
  await app.refreshChainState();
  const requestIds = [...homeFiles.keys()]
    .filter((path) => path.startsWith("requests/"))
    .map((path) => basename(path, ".json"));
  const views = await readViews(recorder, calls, requestIds);
  views.events = views.events.filter(({ id }) => id <= tables.events.at(-1).seq);
  const vectors = extractVectors({
    operations,
    calls,
    tree: await app.callSuccessfully("getTree"),
    chainId: app.chain.chainId,
    session,
  });
  return new Map([
    ...[...homeFiles].map(([path, content]) => [join("home", path), content]),
    ["backup/companion.tar", backup],
    ["calls.json", formatJson({ ...handles, calls })],
    ["chain.json", formatJson({ blocks })],
    ["records.json", formatJson(tables)],
    ["vectors.json", formatJson(vectors)],
    ["views.json", formatJson(views)],
  ]);
}

/** Writes each item of a top-level field on one line, which keeps the files small and searchable. */
function formatJson(value, depth = 0) {
  if (depth === 2 || typeof value !== "object") return JSON.stringify(value);
  const isArray = Array.isArray(value);
  const formatItem = ([key, item]) => (isArray ? "" : `${JSON.stringify(key)}: `) + formatJson(item, depth + 1);
  const items = Object.entries(value).map(formatItem).join(",\n");
  return (isArray ? `[\n${items}\n]` : `{\n${items}\n}`) + (depth === 0 ? "\n" : "");
}

function writeFixture(files) {
  for (const [path, content] of files) {
    for (const directory of [tmpdir(), homedir(), REPOSITORY]) {
      assert.ok(!content.includes(join(directory, "/")), `${path} contains the local path ${directory}`);
    }
  }
  writeFiles(FIXTURE_DIRECTORY, compressFiles(files));
}
