// A tree that is older than its node's logs, with its journal lost or behind.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { waitUntil, test, parseUsdc } from "../support/index.mjs";
import { listReceivedAmounts, waitForTransactionHash } from "../support/outcomes.mjs";
import { deleteJournal } from "../support/recovery.mjs";
import { DAY_SECONDS } from "./network.mjs";
import { createPayment, startWithUsedKey } from "./users.mjs";

const CONFLICT_CODES = ["OPERATION_CONFLICT", "IDEMPOTENCY_CONFLICT"];
const BASE_OPTIONS = { engine: "ethereumjs" };
const PRUNED_NODES = {
  "Sepolia, pruned with error 4444": ["sepolia"],
  "Base Sepolia, pruned with empty lists": ["base-sepolia", { ...BASE_OPTIONS, profile: "base-sepolia-publicnode" }],
};

/** The result or the refusal of `payment` once it is neither pending nor refused for a transient cause. */
function sendUntilEnded(user, payment) {
  return waitUntil(
    async () => {
      const result = await user.callTool("sendPayment", { ...payment, waitSeconds: 2 });
      if (result.status === "pending") await user.chain.finalizeBlocks();
      assert.notEqual(result.status, "pending", JSON.stringify(result));
      assert.notEqual(result.error?.code, "CHAIN_UNAVAILABLE", JSON.stringify(result));
      return result;
    },
    { timeoutMs: 30_000, everyMs: 250 },
  );
}

function assertNotConfirmed(result, expectedCodes) {
  assert.ok([undefined, "failed"].includes(result.status), JSON.stringify(result));
  assert.ok(expectedCodes.includes(result.error.code), JSON.stringify(result));
}

/** Reading the whole history would take far longer than the wait. The time is reported, since it depends on the load. */
async function assertPaysPromptlyAfterStart(context, user, recipient) {
  const startedAt = Date.now();
  await user.start();
  await user.callUntilConfirmed("sendPayment", { ...createPayment("new", recipient, "1 USDC"), waitSeconds: 15 });
  context.diagnostic(`the first payment was confirmed ${Date.now() - startedAt} ms after the start`);
}

async function assertGapReported(user) {
  for (const command of ["status", "doctor"]) {
    const assertReported = async () => {
      const { stdout } = await user.runCli([command]);
      assert.match(stdout, /prun/i, `${command} names no pruned node:\n${stdout}`);
      assert.match(stdout, /\bgap/i, `${command} names no gap in the history:\n${stdout}`);
    };
    await waitUntil(assertReported, { timeoutMs: 20_000, everyMs: 500 });
  }
}

/** Tries three more payments of 1 USDC after the 3 USDC of `startWithUsedKey`. Returns how many were made. */
async function countFurtherPayments({ chain, user, otherRecipient }) {
  for (const operationKey of ["fourth", "fifth", "sixth"]) {
    await sendUntilEnded(user, createPayment(operationKey, otherRecipient, "1 USDC"));
  }
  return (await listReceivedAmounts(chain, otherRecipient)).length;
}

for (const [nodeName, [networkName, options]] of Object.entries(PRUNED_NODES)) {
  describe(nodeName, { concurrency: 2 }, () => {
    test("without its journal, a tree a month old pays at once, and reports old keys truthfully", async (context) => {
      const { chain, user, usedPayment, firstRecipient, otherRecipient } = await startWithUsedKey(networkName, options);
      await deleteJournal(user);
      await chain.advanceTime(30 * DAY_SECONDS);

      await context.test("the first payment", (subtest) => assertPaysPromptlyAfterStart(subtest, user, otherRecipient));
      await context.test("the status of the used key", async () => {
        const result = await user.callTool("getOperationStatus", { operationKey: usedPayment.operationKey });
        assert.deepEqual([result.status, result.kind, result.amount], ["confirmed", "unknown", undefined]);
      });
      await context.test("the used key, with other terms and with its own", async () => {
        const otherTerms = { ...usedPayment, recipient: otherRecipient, amount: "0.5 USDC" };
        assertNotConfirmed(await sendUntilEnded(user, otherTerms), ["KEY_ALREADY_USED"]);
        // The journal may now hold the key with the other terms.
        assertNotConfirmed(await sendUntilEnded(user, usedPayment), ["KEY_ALREADY_USED", ...CONFLICT_CODES]);
        assert.deepEqual(await listReceivedAmounts(chain, firstRecipient), [parseUsdc(3)]);
        assert.ok(!(await listReceivedAmounts(chain, otherRecipient)).includes(parseUsdc("0.5")));
      });
      await context.test("status and doctor", () => assertGapReported(user));
    });

    test("without its journal, a recent key conflicts with other terms, and perDay counts its payment", async () => {
      const fixture = await startWithUsedKey(networkName, options, { treeAgeSeconds: 30 * DAY_SECONDS });
      const { user, usedPayment, otherRecipient } = fixture;
      await deleteJournal(user);
      await user.start();
      const otherTerms = { ...usedPayment, recipient: otherRecipient, amount: "0.5 USDC" };
      assertNotConfirmed(await sendUntilEnded(user, otherTerms), CONFLICT_CODES);
      assert.equal(await countFurtherPayments(fixture), 2);
    });

    test("without its journal, perDay holds although the logs of today's payment are pruned", async () => {
      const fixture = await startWithUsedKey(networkName, options, { treeAgeSeconds: 30.5 * DAY_SECONDS });
      const { chain, user } = fixture;
      await deleteJournal(user);
      // The chain frees another perDay 12 hours after the payment, so after 20 only the daemon enforces the limit.
      await chain.advanceTime(20 * 3600);
      chain.proxy.profile.retainedBlockCount = 1000;
      await user.start();
      const paymentCount = await countFurtherPayments(fixture);
      assert.ok(paymentCount <= 2, `${3 + paymentCount} USDC left the vault in 24 hours, with a perDay of 5`);
      await user.stop();
      await chain.advanceTime(2 * DAY_SECONDS);
      await user.start();
      const later = await sendUntilEnded(user, createPayment("later", fixture.otherRecipient, "1 USDC"));
      assert.equal(later.status, "confirmed", JSON.stringify(later));
    });

    test("with its journal, a daemon that was off for longer than the logs last gives new results a hash", async () => {
      const { chain, user, usedPayment, otherRecipient } = await startWithUsedKey(networkName, options);
      const usedHash = await waitForTransactionHash(user, usedPayment);
      await user.stop();
      await chain.advanceTime((networkName === "sepolia" ? 2 : 12) * DAY_SECONDS);
      await user.start();
      const payment = createPayment("new", otherRecipient, "1 USDC");
      await user.callUntilConfirmed("sendPayment", payment);
      const [transfer] = await chain.listTransfers({ to: otherRecipient });
      assert.equal(await waitForTransactionHash(user, payment), transfer.transactionHash);
      assert.equal((await user.callUntilConfirmed("sendPayment", usedPayment)).transactionHash, usedHash);
      await assertGapReported(user);
    });
  });
}

test("without its journal, a tree a month old pays at once on a node that gives 200 blocks of logs", async (context) => {
  const { chain, user, otherRecipient } = await startWithUsedKey("base-sepolia", BASE_OPTIONS);
  await deleteJournal(user);
  await chain.advanceTime(30 * DAY_SECONDS);
  await assertPaysPromptlyAfterStart(context, user, otherRecipient);
});
