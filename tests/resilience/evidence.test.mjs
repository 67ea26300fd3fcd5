// A status stays correct when the journal is behind the chain, or the RPC node has pruned part of the chain.
import assert from "node:assert/strict";
import { faults } from "../peers/rpc-proxy.mjs";
import {
  submitDecision,
  waitUntil,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
} from "../support/index.mjs";
import {
  assertNothingHeld,
  startOperation,
  waitUntilConcluded,
  buildFetchArguments,
  expireAndConclude,
  PRICE,
  listReceivedAmounts,
  getOperationStatus,
} from "../support/outcomes.mjs";
import { startBehindProxy } from "../support/proxied.mjs";
import { createBackup, deleteJournal, restoreBackup } from "../support/recovery.mjs";
import { openMppSeller, openSeller } from "../support/sellers.mjs";

const DAY = 86_400;

const chain = await startDevnet();

test("while a lost journal is rebuilt, a used key is not called unused", async () => {
  const { app, proxy } = await startBehindProxy(chain);
  const paid = buildPayment(generateAddress(), PRICE);
  await app.callUntilConfirmed("sendPayment", paid);
  await deleteJournal(app);
  proxy.setHook("eth_getLogs", faults.returnError("busy"));
  await app.start();

  const result = await app.callTool("getOperationStatus", { operationKey: paid.operationKey });
  assert.notEqual(result.error?.code, "NOT_FOUND", result.error?.message);
  proxy.clearFaults();
  assert.equal((await waitUntilConcluded(app, paid)).status, "confirmed");
});

test("a purchase through a pocket that is repeated while a lost journal is rebuilt still ends", async () => {
  const { app, proxy } = await startBehindProxy(chain);
  const seller = await openMppSeller(chain);
  const request = buildFetchArguments(seller.url);
  await app.runOwnerAction("guardrails", { allowPockets: true });
  await app.callUntilConfirmed("fetchPaid", request);
  await deleteJournal(app);
  proxy.setHook("eth_getLogs", faults.returnError("busy"));
  await app.start();

  await app.callTool("fetchPaid", { ...request, waitSeconds: 2 });
  proxy.clearFaults();
  assert.equal((await expireAndConclude(app, request)).status, "confirmed");
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
});

test("operations end although the node keeps no state as old as its finalized block", async () => {
  const { app, proxy } = await startBehindProxy(chain);
  const simulatePrunedState = async ({ params, forward }) => {
    const { blockHash } = params[1] ?? {};
    const [block, head] = await Promise.all([chain.owner.getBlock({ blockHash }), chain.owner.getBlockNumber()]);
    return block.number + 2n <= head ? faults.returnError("historical state is not available")() : forward();
  };
  proxy.setHook("eth_call", simulatePrunedState);
  const [paid, seller] = [buildPayment(generateAddress(), PRICE), await openSeller(chain, { instant: true })];
  await app.callUntilConfirmed("sendPayment", paid);
  const unsettled = await startOperation(app, "fetchPaid", buildFetchArguments(seller.url));
  await waitUntil(() => seller.payments.length > 0);

  assert.equal((await expireAndConclude(app, unsettled)).status, "failed");
  assert.equal((await waitUntilConcluded(app, paid)).status, "confirmed");
  await assertNothingHeld(app);
});

test("a payment that was approved after the backup is not called failed after a restore", async () => {
  const app = await startCompanion(chain);
  const paid = buildPayment(generateAddress(), PRICE);
  await app.runOwnerAction("mandate", { approvalAbove: { USDC: "0" } });
  await app.syncWithChain();
  const { approvalId } = await app.runOperation("awaiting_approval", "sendPayment", paid);
  const backup = await createBackup(app);
  await submitDecision(app, approvalId);
  await waitUntilConcluded(app, paid);
  await deleteJournal(app);

  await chain.advanceTime(2 * DAY);
  await restoreBackup(app, backup);
  await app.start();
  await waitUntilConcluded(app, paid);
  assert.deepEqual(await listReceivedAmounts(chain, paid.recipient), [PRICE]);
  const { status, next } = await getOperationStatus(app, paid);
  assert.equal(status, "confirmed", next);
});
