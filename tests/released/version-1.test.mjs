// A home and a backup of format version 1 open whole, and their keys never pay again.
import assert from "node:assert/strict";
import { waitUntil, test, parseUsdc } from "../support/index.mjs";
import { listReceivedAmounts } from "../support/outcomes.mjs";
import { assertNoTransfers, assertOutcomes, assertReplays } from "./support/assertions.mjs";
import { readFixtureJson } from "./support/fixture.mjs";
import { completeRequest } from "./support/owner-requests.mjs";
import { derivePayee } from "./support/peers.mjs";
import {
  approveCall,
  calls,
  getCall,
  getRecordedStatus,
  isDroppedByRestore,
  limitRequestId,
  openFixture,
  recordedViews,
  restartWithoutJournal,
  revokedToken,
  tokens,
  waitForFinalStatus,
} from "./support/setup.mjs";
import { assertSuperset } from "./support/superset.mjs";
import { readViews } from "./support/views.mjs";

const MONTH = 30 * 86_400;
/** For each tool, arguments that differ from those of every recorded call. */
const CONFLICTING_ARGUMENTS = {
  createChildVault: { amount: "12345" },
  spawnChild: { task: "Another task." },
  allocateCapital: { amount: "12345" },
  tightenPolicy: { restrictions: { capabilities: [] } },
  revokeSubtree: { nodeId: "guarded" },
  reclaimAssets: { nodeId: "guarded" },
  sendPayment: { amount: "12345" },
  fetchPaid: { headers: { authorization: "Bearer another-secret" } },
  purchaseService: { maxAmount: "12345" },
  swap: { amountIn: "1012345" },
  openPosition: { maxAmount0: "12345" },
  increasePosition: { maxAmount0: "12345" },
  collectFees: { minAmount0Out: "12345" },
  closePosition: { minAmount0Out: "12345" },
};

const vectors = readFixtureJson("vectors.json");
const waitingCalls = calls.filter((call) => getRecordedStatus(call) === "awaiting_approval");

const filterValues = (object, predicate) =>
  Object.fromEntries(Object.entries(object).filter(([key, value]) => predicate(value, key)));

/** Returns `views` without what a backup does not hold, and without the records that `restore` drops. */
function getRestoredViews(views) {
  const droppedKeys = calls.filter(isDroppedByRestore).map((call) => call.arguments.operationKey);
  const isKept = ({ operationKey, status }) => status !== "awaiting_approval" && !droppedKeys.includes(operationKey);
  return {
    ...views,
    requests: {},
    operations: filterValues(views.operations, isKept),
    approvals: filterValues(views.approvals, isKept),
    operationHistory: views.operationHistory.filter(isKept),
    // The dropped draft held a part of the root's balance.
    nodes: views.nodes.map((node) => filterValues(node, (_, field) => !field.startsWith("spendable"))),
  };
}

/** Asserts that the daemon shows every record in `expectedViews`, once its history has caught up. */
async function assertViews(client, expectedViews) {
  const recordedCalls = calls.filter(({ name }) => name in expectedViews.operations);
  // A request's URL contains the daemon's port.
  const removeUrl = ([id, request]) => [id, filterValues(request, (_, field) => field !== "url")];
  const requests = Object.fromEntries(Object.entries(expectedViews.requests).map(removeUrl));
  await waitUntil(async () => {
    const views = await readViews(client, recordedCalls, Object.keys(requests));
    assertSuperset(views, { ...expectedViews, requests }, "views");
    assert.equal(views.chainHistory.length, expectedViews.chainHistory.length, "row count of the chain history");
  });
}

const getHttpStatus = async (app, token) => (await app.sendHttp("/v1/approvals", { token })).status;

function waitForWorker(app, name) {
  return waitUntil(async () => {
    const worker = (await app.callSuccessfully("listWorkers")).workers.find((candidate) => candidate.name === name);
    assert.deepEqual([worker.state, worker.output], ["completed", JSON.stringify({ worker: name })]);
  });
}

test("the home shows every record as version 1 did, and keeps its tokens", async () => {
  const { app, client } = await openFixture("home", { flags: [] });
  await assertViews(client, recordedViews);
  assert.equal((await app.callSuccessfully("getTree")).operator, vectors.operator);
  for (const [node, token] of Object.entries(tokens)) {
    assert.equal((await app.callSuccessfully("getTree", {}, { token })).nodes[0].name, node);
  }
  assert.equal(await getHttpStatus(app, revokedToken), 401);

  await app.restart();
  await assertViews(client, recordedViews);
});

test("the restored backup shows every signed record as version 1 did, and ends its tokens", async () => {
  const { app, client } = await openFixture("backup", { flags: [] });
  await assertViews(client, getRestoredViews(recordedViews));
  assert.equal((await app.callSuccessfully("getTree")).operator, vectors.operator);
  for (const token of Object.values(tokens)) assert.equal(await getHttpStatus(app, token), 401);
});

for (const source of ["home", "backup"]) {
  test(`pending operations of the ${source} resume, and then every key replays or conflicts`, async () => {
    const fixture = await openFixture(source);
    const statuses = await assertOutcomes(fixture, source, "beforeDeadline");
    await waitForWorker(fixture.app, "starting");
    await assertNoTransfers(fixture, async () => {
      for (const [name, status] of statuses) {
        const call = getCall(name);
        const result = await assertReplays(fixture.client, call, status);
        const recorded = recordedViews.operations[name];
        if (recorded?.final) assertSuperset(result, { ...recorded, replayed: true }, name);
        // Version 1 has no fingerprint for a key that it learned from the chain.
        if (call.record === "lost" || call.record === "adopted") continue;
        const { error } = await fixture.client.sendCall(call, CONFLICTING_ARGUMENTS[call.tool]);
        assert.equal(error?.code, "OPERATION_CONFLICT", name);
      }
    });
  });

  test(`pending operations of the ${source} fail a month later, unless they were mined`, async () => {
    const fixture = await openFixture(source, { elapsedSeconds: MONTH });
    await assertOutcomes(fixture, source, "afterDeadline");
    for (const { pocket } of vectors.pockets) assert.equal(await fixture.chain.getBalance(pocket), 0n, pocket);
    for (const call of source === "home" ? waitingCalls : []) {
      assert.equal((await waitForFinalStatus(fixture.client, call, "failed")).error.code, "APPROVAL_EXPIRED");
    }
  });
}

test("each waiting operation pays once after its approval, and the waiting workers resume", async () => {
  const { app, chain, client } = await openFixture("home");
  for (const call of waitingCalls) {
    await approveCall(client, call, recordedViews.operations[call.name].approvalId);
    await assertReplays(client, call, "confirmed");
  }
  await waitForWorker(app, "payer");

  const { approvalId } = Object.values(recordedViews.approvals).find(({ kind }) => kind === "inference");
  const earlierPayments = await listReceivedAmounts(chain, derivePayee("model"));
  await app.runOwnerAction("approve", approvalId);
  await waitForWorker(app, "metered-waiting");
  assert.deepEqual(await listReceivedAmounts(chain, derivePayee("model")), [...earlierPayments, parseUsdc("0.01")]);
  for (const { payee, amount } of waitingCalls)
    assert.deepEqual(await listReceivedAmounts(chain, payee), [BigInt(amount)]);
});

test("the home's child keys, guardrails, workers and owner requests remain usable", async () => {
  const { app, chain } = await openFixture("home");
  const recipient = derivePayee("new-payment");
  for (const as of ["agent", "agent.nested", "setup-test"]) {
    await app.callUntilConfirmed("sendPayment", { as, recipient, asset: "USDC", amount: "10000" });
  }
  assert.equal(await chain.getBalance(recipient), parseUsdc("0.03"));

  const blockedPayment = { operationKey: "blocked", recipient: derivePayee("blocked"), asset: "USDC", amount: "10000" };
  await app.callExpectingError("GUARDRAIL", "sendPayment", blockedPayment);

  await app.callSuccessfully("messageWorker", { nodeId: "metered", message: "Report again." });
  await waitForWorker(app, "metered");

  await completeRequest(app, limitRequestId);
  assert.equal((await chain.readTree((await app.getNode()).vault)).tree.capitalLimit, parseUsdc("3000"));
});

test("with the journal deleted, every key that paid replays and moves nothing", async () => {
  const fixture = await openFixture("home");
  const statuses = await assertOutcomes(fixture, "home", "beforeDeadline");
  // These two signed nothing, so the chain does not know their keys.
  const isOnChain = ({ name }) => statuses.get(name) === "confirmed" && !["free-fetch", "reclaim-empty"].includes(name);
  await assertNoTransfers(fixture, async () => {
    const client = await restartWithoutJournal(fixture.app);
    for (const call of calls.filter(isOnChain)) {
      const { transactionHash } = await assertReplays(client, call, "confirmed");
      const expectedHash = recordedViews.operations[call.name]?.transactionHash;
      if (expectedHash) assert.equal(transactionHash, expectedHash, call.name);
    }
    // It failed, but the funding of its pocket used its key.
    assert.equal((await client.sendCall(getCall("refunded-pocket"))).replayed, true);
  });
});
