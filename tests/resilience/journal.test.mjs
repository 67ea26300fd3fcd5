// A journal that is lost or damaged.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { faults } from "../peers/rpc-proxy.mjs";
import {
  waitUntil,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import {
  listActivity,
  assertNothingHeld,
  buildFetchArguments,
  startUnansweredPurchase,
  MAX_VALIDITY_SECONDS,
  mineUntil,
  PRICE,
  listReceivedAmounts,
  getOperationStatus,
  waitForTransactionHash,
} from "../support/outcomes.mjs";
import { startBehindProxy } from "../support/proxied.mjs";
import { listJournalFiles, deleteJournal } from "../support/recovery.mjs";
import { openMppSeller, openSeller } from "../support/sellers.mjs";

const chain = await startDevnet();

async function restartWithoutJournal(app) {
  await deleteJournal(app);
  await app.start();
}

test("with the journal gone, the daemon says so, rebuilds the history and repeats no key", async () => {
  const [app, seller] = [await startCompanion(chain), await openSeller(chain)];
  const calls = [
    ["createChildVault", { operationKey: "child", name: "child", asset: "USDC", amount: "1 USDC" }],
    ["allocateCapital", { operationKey: "more", childId: "child", asset: "USDC", amount: "2 USDC" }],
    ["sendPayment", buildPayment(generateAddress(), PRICE)],
    ["fetchPaid", buildFetchArguments(seller.url, { as: "child" })],
  ];
  const hashes = [];
  for (const [tool, args] of calls) {
    await app.callUntilConfirmed(tool, args);
    hashes.push(await waitForTransactionHash(app, args));
  }
  await restartWithoutJournal(app);
  assert.match(app.process.stderr, /journal is gone/);

  for (const [index, [tool, args]] of calls.entries()) {
    const { replayed, transactionHash, next } = await app.callUntilConfirmed(tool, args);
    assert.deepEqual([replayed, transactionHash], [true, hashes[index]]);
    assert.match(next, /lost with the journal/);
  }
  assert.equal(seller.requests.length, 2);
  assert.deepEqual(
    [await assertNothingHeld(app), await assertNothingHeld(app, "child")],
    [parseUsdc("96.99"), parseUsdc("2.99")],
  );
  const rebuilt = (await listActivity(app)).map(({ transactionHash }) => transactionHash);
  assert.deepEqual(
    rebuilt.filter((hash) => hashes.includes(hash)),
    hashes,
  );
});

test("with the journal gone, a key's log refuses a repeat with other terms, and still replays its own", async () => {
  const [app, seller, other] = [await startCompanion(chain), await openSeller(chain), generateAddress()];
  const [transfer, purchase] = [buildPayment(generateAddress(), PRICE), buildFetchArguments(seller.url)];
  await app.callUntilConfirmed("sendPayment", transfer);
  await app.callUntilConfirmed("fetchPaid", purchase);
  await restartWithoutJournal(app);

  for (const [tool, args] of [
    ["sendPayment", { ...transfer, recipient: other }],
    ["sendPayment", { ...transfer, amount: 2n * PRICE }],
    ["sendPayment", buildPayment(seller.payTo, PRICE, { operationKey: purchase.operationKey })],
    ["fetchPaid", { ...purchase, maxAmount: PRICE - 1n }],
    ["fetchPaid", { ...purchase, operationKey: transfer.operationKey }],
    ["createChildVault", { operationKey: transfer.operationKey, name: "child", asset: "USDC", amount: PRICE }],
  ]) {
    await app.callExpectingError("OPERATION_CONFLICT", tool, args);
  }
  assert.equal((await app.callUntilConfirmed("sendPayment", transfer)).replayed, true);
  assert.equal((await app.callUntilConfirmed("fetchPaid", purchase)).replayed, true);
  assert.equal(await assertNothingHeld(app), parseUsdc("100") - 2n * PRICE);
});

test("with the journal gone and no logs to be had, a key still pays once, also with other arguments", async () => {
  const [{ app, proxy }, seller] = [await startBehindProxy(chain), await openSeller(chain)];
  const [transfer, purchase, other] = [
    buildPayment(generateAddress(), PRICE),
    buildFetchArguments(seller.url),
    generateAddress(),
  ];
  await app.callUntilConfirmed("sendPayment", transfer);
  await app.callUntilConfirmed("fetchPaid", purchase);
  proxy.setHook("eth_getLogs", faults.returnError("the method is not available"));
  await restartWithoutJournal(app);

  await app.callExpectingError("KEY_ALREADY_USED", "sendPayment", transfer);
  await app.callExpectingError(
    "KEY_ALREADY_USED",
    "sendPayment",
    buildPayment(other, PRICE, { operationKey: purchase.operationKey }),
  );
  for (const args of [transfer, purchase]) {
    const { status, kind } = await getOperationStatus(app, args);
    assert.deepEqual([status, kind], ["confirmed", "unknown"]);
  }
  await app.callExpectingError("KEY_ALREADY_USED", "fetchPaid", purchase);
  assert.deepEqual([await listReceivedAmounts(chain, transfer.recipient), seller.payments.length], [[PRICE], 1]);
  assert.deepEqual(await listReceivedAmounts(chain, other), []);
  assert.equal(await assertNothingHeld(app), parseUsdc("100") - 2n * PRICE);
});

test("with the journal gone, an authorization still in a seller's hands and its retry pay once", async () => {
  const seller = await openSeller(chain, {
    onPaid: async ({ count, settlePayment, deliverContent }) =>
      count > 1 && deliverContent({ transaction: await settlePayment() }),
  });
  const app = await startCompanion(chain);
  const args = await startUnansweredPurchase(app, seller, buildFetchArguments(seller.url));
  await restartWithoutJournal(app);
  assert.equal((await app.callUntilConfirmed("fetchPaid", args)).delivery, "delivered");
  await assert.rejects(seller.settlePayment(seller.payments[0]));
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
});

test("with the journal gone, money left in a pocket still goes back to the vault", async () => {
  const app = await startCompanion(chain);
  await app.runOwnerAction("guardrails", { allowPockets: true });
  const seller = await openMppSeller(chain, { onPaid: () => {} });
  const args = await startUnansweredPurchase(app, seller, buildFetchArguments(seller.url));
  await restartWithoutJournal(app);
  await chain.advanceTime(MAX_VALIDITY_SECONDS + 1);
  await mineUntil(app, async () => (await assertNothingHeld(app)) === parseUsdc("100"));
  await waitUntil(async () => (await app.callSuccessfully("fetchPaid", args)).refunded === true);
  assert.deepEqual([seller.payments.length, await listReceivedAmounts(chain, seller.payTo)], [1, []]);
});

test("a damaged journal stops the daemon with the cure, and is left as it is", async () => {
  const app = await startCompanion(chain);
  const args = buildPayment(generateAddress(), PRICE);
  await app.callUntilConfirmed("sendPayment", args);
  await app.stop();
  const [journal, log] = listJournalFiles(app);
  const intactJournal = readFileSync(journal);
  assert.ok(!existsSync(log) || readFileSync(log).length === 0, "a clean stop leaves the whole journal in one file");
  for (const damaged of [
    Buffer.from(intactJournal).fill("x", 0, 100),
    Buffer.from(intactJournal).fill("x", 100),
    intactJournal.subarray(0, 1000),
  ]) {
    writeFileSync(journal, damaged);
    const { code, stderr } = await app.runCli(["start", app.configFile, "--dev"]);
    assert.equal(code, 1, stderr);
    assert.match(stderr, /journal\.sqlite.*nothing was changed.*companion restore/s);
    assert.deepEqual(readFileSync(journal), damaged);
    assert.equal(existsSync(app.getPath("mcp-ready.json")), false);
  }
  await restartWithoutJournal(app);
  assert.equal((await app.callUntilConfirmed("sendPayment", args)).replayed, true);
  assert.deepEqual(await listReceivedAmounts(chain, args.recipient), [PRICE]);
});
