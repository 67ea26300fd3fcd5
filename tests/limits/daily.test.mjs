// perDay, on a chain of its own because these tests move its clock.
import assert from "node:assert/strict";
import {
  isRefusal,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { HOUR_SECONDS } from "../support/schedules.mjs";
import { openSeller } from "../support/sellers.mjs";

const chain = await startDevnet();

test("100 racing payments of 0.05 move exactly the 1 USDC a day, across a restart and a day boundary", async () => {
  const payee = generateAddress();
  const seller = await openSeller(chain, { payTo: payee, amount: parseUsdc("0.05") });
  const app = await startCompanion(chain);
  const { vault } = await app.createChild("daily", "10 USDC", { perDay: { USDC: "1 USDC" } });
  let count = 0;
  const sendPayment = () =>
    count++ % 2
      ? app.callTool("sendPayment", buildPayment(payee, "0.05 USDC", { as: "daily" }))
      : app.callTool("fetchPaid", {
          as: "daily",
          operationKey: `fetch-${count}`,
          url: seller.url,
          maxAmount: "0.05 USDC",
        });
  async function payConcurrently(payments) {
    await app.syncWithChain();
    const results = await Promise.all(Array.from({ length: payments }, sendPayment));
    for (const result of results) {
      assert.match(isRefusal(result) ? result.error.message : result.status, /^confirmed$|1 USDC per day.*"daily"/);
    }
    return results.filter((result) => !isRefusal(result)).length;
  }

  await chain.advanceTime(23 * HOUR_SECONDS);
  assert.equal(await payConcurrently(100), 20);
  assert.equal(await chain.getBalance(payee), parseUsdc("1"));

  await app.kill();
  await app.start();
  assert.equal(await payConcurrently(4), 0);

  await chain.advanceTime(2 * HOUR_SECONDS);
  assert.equal(
    (await chain.readTree(vault)).nodes[1].holdings[0].free,
    parseUsdc("1"),
    "the chain has freed the next day",
  );
  assert.equal(await payConcurrently(4), 0);
  await chain.advanceTime(21 * HOUR_SECONDS);
  await app.restart();
  assert.equal(await payConcurrently(4), 0);
  assert.equal(await chain.getBalance(payee), parseUsdc("1"));

  await chain.advanceTime(2 * HOUR_SECONDS);
  assert.equal(await payConcurrently(30), 20);
  assert.equal(await chain.getBalance(payee), parseUsdc("2"));
});

test("changing a daily limit never resets what was spent", async () => {
  const app = await startCompanion(chain);
  const payee = generateAddress();
  const getSpendable = async () => (await app.getNode()).spendable.USDC;
  await app.runOwnerAction("mandate", { perDay: { USDC: "5 USDC" } });
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, "3 USDC"));

  await app.callUntilConfirmed("tightenPolicy", { nodeId: "root", restrictions: { perDay: { USDC: "4 USDC" } } });
  assert.equal(await getSpendable(), "1000000");
  await app.callUntilConfirmed("tightenPolicy", { nodeId: "root", restrictions: { perDay: { USDC: "1 USDC" } } });
  assert.equal(await getSpendable(), "0");
  await app.runOwnerAction("mandate", { perDay: { USDC: "6 USDC" } });
  assert.equal(await getSpendable(), "3000000");

  await app.callExpectingError("MANDATE_LIMIT", "sendPayment", buildPayment(payee, "3000001"));
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, "3 USDC"));
  assert.equal(await chain.getBalance(payee), parseUsdc("6"));
});

test("money handed to a child counts once: against the parent's day, and not the child's", async () => {
  const app = await startCompanion(chain);
  const payee = generateAddress();
  await app.runOwnerAction("mandate", { perDay: { USDC: "5 USDC" } });
  await app.createChild("child", "3 USDC");
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, "2 USDC"));
  await app.callExpectingError("MANDATE_LIMIT", "sendPayment", buildPayment(payee, "1"));
  const more = { operationKey: "more", childId: "child", asset: "USDC", amount: "1" };
  await app.callExpectingError("MANDATE_LIMIT", "allocateCapital", more);
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, "3 USDC", { as: "child" }));
  assert.equal(await chain.getBalance(payee), parseUsdc("5"));
});

test("an expired child can spend nothing, and can still be emptied", async () => {
  const app = await startCompanion(chain);
  const { vault } = await app.createChild("brief", "1 USDC", {
    expiresAt: (await chain.getTimestamp()) + HOUR_SECONDS,
  });
  await chain.advanceTime(HOUR_SECONDS);
  await app.syncWithChain();
  const refusal = await app.callExpectingError(
    "NODE_INACTIVE",
    "sendPayment",
    buildPayment(generateAddress(), "1", { as: "brief" }),
  );
  assert.match(refusal.message, /expired/);
  await app.callUntilConfirmed("reclaimAssets", { nodeId: "brief" });
  assert.equal(await chain.getBalance(vault), 0n);
});
