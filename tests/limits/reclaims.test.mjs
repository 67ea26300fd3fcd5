// A reclaim cancels the vault's outflows of the previous 24 hours, as it restores its allowance on chain.
import assert from "node:assert/strict";
import {
  waitUntil,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { waitUntilConcluded } from "../support/outcomes.mjs";
import { deleteJournal } from "../support/recovery.mjs";
import { DAY_SECONDS, HOUR_SECONDS } from "../support/schedules.mjs";

const chain = await startDevnet();

/** A daemon whose root has a `perDay` of 5 USDC, and has just handed all of that to the node `child`. */
async function startWithFundedChild(restrictions) {
  const app = await startCompanion(chain);
  await app.runOwnerAction("mandate", { perDay: { USDC: "5 USDC" } });
  await app.createChild("child", "5 USDC", restrictions);
  await app.callExpectingError("MANDATE_LIMIT", "sendPayment", buildPayment(generateAddress(), "1"));
  return app;
}

const reclaimChild = (app, nodeId = "child") => app.callUntilConfirmed("reclaimAssets", { nodeId });

/** Asserts that the root can pay `amount` USDC, and not one unit more. */
async function assertCanPayExactly(app, amount) {
  const payee = generateAddress();
  assert.equal((await app.getNode()).spendable.USDC, String(parseUsdc(amount)));
  await app.callExpectingError("MANDATE_LIMIT", "sendPayment", buildPayment(payee, parseUsdc(amount) + 1n));
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, parseUsdc(amount)));
  await app.callExpectingError("MANDATE_LIMIT", "sendPayment", buildPayment(payee, "1"));
  assert.equal(await chain.getBalance(payee), parseUsdc(amount));
}

test("the same day's amount can be handed out and reclaimed again and again", async () => {
  const app = await startWithFundedChild();
  for (let round = 0; round < 3; round++) {
    await reclaimChild(app);
    await app.callUntilConfirmed("allocateCapital", { childId: "child", asset: "USDC", amount: "5 USDC" });
  }
  await reclaimChild(app);
  await assertCanPayExactly(app, 5);
});

test("only what comes back counts, from any depth", async () => {
  const app = await startWithFundedChild({ capabilities: ["delegate", "pay"] });
  await app.createChild("inner", "2 USDC", undefined, { as: "child" });
  await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), "1.5 USDC", { as: "child.inner" }));
  await reclaimChild(app);
  await assertCanPayExactly(app, 3.5);
});

for (const [event, interrupt] of Object.entries({
  "a crash": (app) => app.kill(),
  "its finality and a restart": (app, reclaim) => waitUntilConcluded(app, reclaim).then(() => app.stop()),
  "the loss of the journal": deleteJournal,
})) {
  test(`a reclaim counts once after ${event}`, async () => {
    const app = await startWithFundedChild();
    await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), "3 USDC", { as: "child" }));
    await interrupt(app, await reclaimChild(app));
    await app.start();
    await waitUntil(async () => (await app.getNode()).spendable.USDC !== "0");
    await assertCanPayExactly(app, 2);
  });
}

test("reclaiming an earlier day's funding does not raise the daily budget", async () => {
  const app = await startWithFundedChild();
  await chain.advanceTime(DAY_SECONDS + HOUR_SECONDS);
  await app.syncWithChain();
  await reclaimChild(app);
  await assertCanPayExactly(app, 5);
});

test("a reclaim leaves no credit behind when the outflow that it cancelled is a day old", async () => {
  const app = await startWithFundedChild();
  await chain.advanceTime(20 * HOUR_SECONDS);
  await app.syncWithChain();
  await reclaimChild(app);
  await assertCanPayExactly(app, 5);
  await chain.advanceTime(5 * HOUR_SECONDS);
  await app.syncWithChain();
  await app.callExpectingError("MANDATE_LIMIT", "sendPayment", buildPayment(generateAddress(), "1"));
});
