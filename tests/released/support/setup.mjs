// Opens the fixture with the binaries under test, on a replay of its chain.
import assert from "node:assert/strict";
import { join } from "node:path";
import { submitDecision } from "../../support/approvals.mjs";
import { Companion } from "../../support/companion.mjs";
import { mineUntil, listReceivedAmounts } from "../../support/outcomes.mjs";
import { deleteJournal, restoreBackup } from "../../support/recovery.mjs";
import { advanceClock, replayBlocks, startFrozenChain } from "./chain.mjs";
import { readFixtureFiles, readFixtureJson, writeFiles } from "./fixture.mjs";
import { startPeers } from "./peers.mjs";
import { Client } from "./views.mjs";

export const { calls, tokens, revokedToken, limitRequestId } = readFixtureJson("calls.json");
export const recordedViews = readFixtureJson("views.json");

// A draft may have been sent, and lacks the seller's offer. So it is never sent again, and fails at its deadline.
calls.find(({ name }) => name === "draft").outcome.beforeDeadline = "failed";
// A setup that was still open when another one made the tree is shown as replaced.
for (const [id, { title, remaining }] of Object.entries(recordedViews.requests)) {
  if (title.startsWith("Set up") && remaining > 0) recordedViews.requests[id] = { id, state: "replaced" };
}

export const getCall = (name) => calls.find((call) => call.name === name) ?? assert.fail(`no call is named ${name}`);
export const getRecordedStatus = ({ name, record }) =>
  record === "lost" ? "confirmed" : recordedViews.operations[name].status;

/** Whether `companion restore` drops the record of `call`, because nothing was signed for it. */
export const isDroppedByRestore = (call) =>
  call.record === "unsigned" || getRecordedStatus(call) === "awaiting_approval";

/**
 * Starts a daemon on `source`, which is `"home"` or `"backup"`, `elapsedSeconds` of chain time after the recording.
 * `flags: []` starts it read-only. Returns `{app, chain, client, peers}`.
 */
export async function openFixture(source, { flags = ["--dev"], elapsedSeconds = 0 } = {}) {
  const chain = await startFrozenChain();
  await replayBlocks(chain, readFixtureJson("chain.json").blocks);
  if (elapsedSeconds > 0) await advanceClock(chain, elapsedSeconds);
  const peers = await startPeers(chain);
  const homeFiles = readFixtureFiles("home");
  const config = { ...JSON.parse(homeFiles.get("config.json")), rpcUrl: chain.rpcUrl };
  const app = new Companion(chain, { config, flags });
  if (source === "home") {
    writeFiles(app.home, homeFiles);
    app.updateConfig(config);
  } else {
    writeFiles(app.dir, readFixtureFiles("backup"));
    await restoreBackup(app, join(app.dir, "companion.tar"));
  }
  await app.start();
  return { app, chain, peers, client: new Client(app, source === "home" ? tokens : {}) };
}

/** Deletes the journal, and with it the node tokens. Returns a client of the restarted daemon. */
export async function restartWithoutJournal(app) {
  await deleteJournal(app);
  return new Client(await app.start());
}

/** Mines blocks until `call` is final with `status`, and returns its result. */
export function waitForFinalStatus(client, call, status) {
  return mineUntil(client.app, async () => {
    const result = await client.getStatus(call);
    const message = `${call.name} is not finally ${status}: ${JSON.stringify(result)}`;
    assert.ok(result.final && result.status === status && (!result.url || result.delivery), message);
    return result;
  });
}

/** Signs the approval as the owner, and waits until `call` is confirmed and has paid its payee exactly once. */
export async function approveCall(client, call, approvalId) {
  assert.deepEqual(
    await listReceivedAmounts(client.app.chain, call.payee),
    [],
    `${call.name} paid before its approval`,
  );
  assert.equal((await submitDecision(client.app, approvalId)).error, undefined);
  const result = await waitForFinalStatus(client, call, "confirmed");
  assert.deepEqual(await listReceivedAmounts(client.app.chain, call.payee), [BigInt(call.amount)]);
  return result;
}
