// Checks of the recorded calls that several tests share.
import assert from "node:assert/strict";
import { MAX_VALIDITY_SECONDS, listReceivedAmounts } from "../../support/outcomes.mjs";
import { advanceClock } from "./chain.mjs";
import { calls, getRecordedStatus, isDroppedByRestore, waitForFinalStatus } from "./setup.mjs";

/**
 * Drives every unfinished operation to its expected `outcome[timing]`, and checks each payee's transfers on chain.
 * Returns the status of every call whose record `source` has, by name.
 */
export async function assertOutcomes({ chain, client }, source, timing) {
  const storedCalls = calls.filter((call) => source === "home" || !isDroppedByRestore(call));
  const getStatus = (call) => call.outcome?.[timing] ?? getRecordedStatus(call);
  const waitForAll = async (status) => {
    for (const call of storedCalls.filter(({ outcome }) => outcome?.[timing] === status)) {
      const { delivery } = await waitForFinalStatus(client, call, status);
      if (call.tool !== "fetchPaid" && call.tool !== "purchaseService") continue;
      assert.equal(delivery, status === "confirmed" ? "delivered" : "not_delivered", call.name);
    }
  };
  await waitForAll("confirmed");
  await advanceClock(chain, MAX_VALIDITY_SECONDS + 1);
  await waitForAll("failed");

  for (const { name, payee } of calls.filter((call) => call.payee)) {
    const paidCalls = storedCalls.filter((call) => call.payee === payee && getStatus(call) === "confirmed");
    const expectedAmounts = paidCalls.map(({ amount }) => BigInt(amount));
    assert.deepEqual(await listReceivedAmounts(chain, payee), expectedAmounts, `transfers to the payee of ${name}`);
  }
  return new Map(storedCalls.map((call) => [call.name, getStatus(call)]));
}

/** Asserts that no token is transferred during `action`, or by a transaction that it leaves in flight. */
export async function assertNoTransfers({ app, chain }, action) {
  const countTransfers = async () => ({
    USDC: (await chain.listTransfers({})).length,
    "DEMO-USD": (await chain.listTransfers({}, "DEMO-USD")).length,
  });
  const expectedCounts = await countTransfers();
  await action();
  await chain.finalizeBlocks();
  await app.syncWithChain();
  assert.deepEqual(await countTransfers(), expectedCounts);
}

/** Asserts that `call` returns its stored result with `status`, and returns that result. */
export async function assertReplays(client, call, status) {
  const result = await client.sendCall(call);
  assert.deepEqual([result.status, result.replayed], [status, true], `${call.name}: ${JSON.stringify(result)}`);
  return result;
}
