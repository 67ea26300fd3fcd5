// What a restored home shows of the time after its backup.
import assert from "node:assert/strict";
import {
  Companion,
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
  waitUntilConcluded,
  buildFetchArguments,
  PRICE,
  listReceivedAmounts,
  waitForTransactionHash,
} from "../support/outcomes.mjs";
import { createBackup, restoreBackup } from "../support/recovery.mjs";
import { openSeller } from "../support/sellers.mjs";

const chain = await startDevnet();

async function listRowsOfTransaction(app, hash) {
  return (await listActivity(app)).filter(({ transactionHash }) => transactionHash === hash);
}

for (const backupPoint of ["before", "after"]) {
  test(`a call that is repeated ${backupPoint} the restored history is read has one row, and counts once`, async () => {
    const [original, seller] = [await startCompanion(chain), await openSeller(chain)];
    const backup = await createBackup(original);
    const calls = [
      ["fetchPaid", buildFetchArguments(seller.url)],
      ["sendPayment", buildPayment(generateAddress(), PRICE)],
      ["createChildVault", { operationKey: "child", name: "child", asset: "USDC", amount: "1 USDC" }],
    ];
    const hashes = [];
    for (const [tool, args] of calls)
      hashes.push(await waitForTransactionHash(original, await original.callUntilConfirmed(tool, args)));
    await original.kill();

    const app = new Companion(chain);
    await restoreBackup(app, backup);
    await app.start();
    if (backupPoint === "after")
      await waitUntil(async () => (await listRowsOfTransaction(app, hashes.at(-1))).length > 0);
    for (const [tool, args] of calls) assert.equal((await app.callUntilConfirmed(tool, args)).replayed, true);
    await waitUntilConcluded(app, calls.at(-1)[1]);
    await app.restart();

    const { stdout: csv } = await app.runCliSuccessfully(["activity", "--csv"]);
    for (const hash of hashes) {
      const rows = await listRowsOfTransaction(app, hash);
      assert.equal(rows.length, 1, JSON.stringify(rows));
      assert.equal(csv.split("\n").filter((line) => line.includes(hash)).length, 1);
    }
    const [{ amount, payments }] = (await app.sendHttp("/v1/totals")).json.byNode;
    assert.deepEqual([amount, payments], [String(2n * PRICE), 2]);
    assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
  });
}

test("restore names each waiting approval that it drops, the activity keeps a row, and the key asks again", async () => {
  const original = await startCompanion(chain);
  await original.runOwnerAction("mandate", { approvalAbove: { USDC: "1 USDC" } });
  const payee = generateAddress();
  const paid = await original.callUntilConfirmed("sendPayment", buildPayment(payee, "1 USDC"));
  const waiting = [buildPayment(payee, "2 USDC"), buildPayment(payee, "3 USDC")];
  for (const args of waiting) await original.runOperation("awaiting_approval", "sendPayment", args);
  const backup = await createBackup(original);
  await original.kill();

  const app = new Companion(chain);
  const { output } = await restoreBackup(app, backup);
  const droppedKeys = waiting.map(({ operationKey }) => operationKey);
  for (const key of droppedKeys) assert.ok(output.includes(key), output);
  assert.ok(!output.includes(paid.operationKey), output);

  const rows = await listActivity(await app.start(), { type: "refusal" });
  assert.deepEqual(rows.map(({ operationKey }) => operationKey).sort(), droppedKeys.toSorted());
  assert.deepEqual((await app.sendHttp("/v1/approvals")).json.approvals, []);
  await app.runOperation("awaiting_approval", "sendPayment", waiting[0]);
  assert.equal(await chain.getBalance(payee), parseUsdc(1));
});

for (const daemonState of ["running", "stopped"]) {
  test(`a backup of a ${daemonState} --dev daemon restores with its chain`, async () => {
    const original = await startCompanion();
    const { vault } = await original.createChild("saved", "2 USDC");
    const args = buildPayment(generateAddress(), "0.5 USDC", { as: "saved" });
    await original.callUntilConfirmed("sendPayment", args);
    if (daemonState === "stopped") await original.stop();
    const backup = await createBackup(original);
    await original.stop();

    const app = new Companion();
    await restoreBackup(app, backup);
    await app.start();
    assert.equal(app.ready.rootId, original.ready.rootId);
    assert.equal((await app.callUntilConfirmed("sendPayment", args)).replayed, true);
    await app.callUntilConfirmed("sendPayment", buildPayment(args.recipient, "0.25 USDC", { as: "saved" }));
    assert.deepEqual(
      [await app.chain.getBalance(vault), await app.chain.getBalance(args.recipient)],
      ["1.25", "0.75"].map(parseUsdc),
    );
  });
}
