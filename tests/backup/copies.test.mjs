// A home and its restored copy run at once, and use one key at the same moment.
import assert from "node:assert/strict";
import { faults, startRpcProxy } from "../peers/rpc-proxy.mjs";
import {
  Companion,
  waitUntil,
  generateAddress,
  registerCleanup,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
} from "../support/index.mjs";
import {
  listActivity,
  assertNothingHeld,
  startOperation,
  waitUntilConcluded,
  buildFetchArguments,
  startUnansweredPurchase,
  mineUntil,
  PRICE,
  listReceivedAmounts,
  getOperationStatus,
} from "../support/outcomes.mjs";
import { SEND } from "../support/proxied.mjs";
import { createBackup, restoreBackup } from "../support/recovery.mjs";
import { openSeller } from "../support/sellers.mjs";

const chain = await startDevnet();
await chain.stopEmptyBlocks();

/** Starts two daemons with the same key. `proxy` is the RPC proxy of `loser`, whose transaction is not mined. */
async function startCopies() {
  const [winner, proxy] = [await startCompanion(chain), await registerCleanup(startRpcProxy(chain))];
  const loser = new Companion(chain, { config: { rpcUrl: proxy.url } });
  await restoreBackup(loser, await createBackup(winner));
  return { winner, loser: await loser.start(), proxy };
}

/** Makes the losing daemon sign `args`, and prevents its transactions from reaching the chain. */
async function signWithoutMining({ loser, proxy }, args) {
  proxy.setHook(SEND, faults.dropTransaction());
  await startOperation(loser, "sendPayment", args);
  await waitUntil(() => proxy.stats.calls[SEND] > 0);
}

/**
 * Asserts that the loser's operation reports a conflict from when it observes the winner's transaction until it fails.
 */
async function assertConflict(loser, args, winningHash) {
  const observed = await waitUntil(async () => {
    await loser.refreshChainState();
    const result = await getOperationStatus(loser, args);
    return (result.status !== "pending" || result.error?.code === "OPERATION_CONFLICT") && result;
  });
  const summarizeResult = ({ status, error, transactionHash }) => [status, error?.code, transactionHash ?? null];
  assert.deepEqual(summarizeResult(observed), ["pending", "OPERATION_CONFLICT", null]);
  await mineUntil(loser, async () => (await getOperationStatus(loser, args)).final);
  assert.deepEqual(summarizeResult(await getOperationStatus(loser, args)), ["failed", "OPERATION_CONFLICT", null]);
  const rows = (await listActivity(loser)).filter(({ transactionHash }) => transactionHash === winningHash);
  assert.deepEqual(
    rows.map(({ type }) => type),
    ["chain"],
  );
  await assertNothingHeld(loser);
}

for (const [difference, createChanges] of Object.entries({
  recipient: () => ({ recipient: generateAddress() }),
  amount: () => ({ amount: 2n * PRICE }),
})) {
  test(`the loser's payment with another ${difference} is a conflict`, async () => {
    const copies = await startCopies();
    const winning = buildPayment(generateAddress(), PRICE);
    const losing = { ...winning, ...createChanges() };
    await signWithoutMining(copies, losing);
    const { transactionHash } = await copies.winner.callUntilConfirmed("sendPayment", winning);
    copies.proxy.clearFaults();

    await assertConflict(copies.loser, losing, transactionHash);
    assert.equal((await waitUntilConcluded(copies.winner, winning)).status, "confirmed");
    assert.equal((await chain.listTransfers({ from: (await copies.winner.getNode()).vault })).length, 1);
    assert.deepEqual(await listReceivedAmounts(chain, winning.recipient), [PRICE]);
  });
}

for (const tool of ["fetchPaid", "sendPayment"]) {
  test(`the loser's purchase is a conflict when the winner's ${tool} pays someone else`, async () => {
    const { winner, loser } = await startCopies();
    const [silentSeller, seller] = [await openSeller(chain, { onPaid: () => {} }), await openSeller(chain)];
    const losing = await startUnansweredPurchase(loser, silentSeller, buildFetchArguments(silentSeller.url));
    const winning = tool === "fetchPaid" ? buildFetchArguments(seller.url) : buildPayment(seller.payTo, PRICE);
    const { transactionHash } = await winner.callUntilConfirmed(tool, {
      ...winning,
      operationKey: losing.operationKey,
    });

    await assertConflict(loser, losing, transactionHash);
    assert.deepEqual(
      [await listReceivedAmounts(chain, seller.payTo), await listReceivedAmounts(chain, silentSeller.payTo)],
      [[PRICE], []],
    );
  });
}

test("with the same terms, both report the one payment", async () => {
  const copies = await startCopies();
  const args = buildPayment(generateAddress(), PRICE);
  await signWithoutMining(copies, args);
  const winning = await copies.winner.callUntilConfirmed("sendPayment", args);
  copies.proxy.clearFaults();
  const { status, transactionHash } = await waitUntilConcluded(copies.loser, args);
  assert.deepEqual([status, transactionHash], ["confirmed", winning.transactionHash]);
  assert.deepEqual(await listReceivedAmounts(chain, args.recipient), [PRICE]);
});
