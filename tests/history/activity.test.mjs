// The activity, which needs no outside indexer.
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
  parseUsdc,
} from "../support/index.mjs";
import {
  listActivity,
  waitUntilConcluded,
  buildFetchArguments,
  mineUntil,
  PRICE,
  waitForTransactionHash,
} from "../support/outcomes.mjs";
import { startBehindProxy } from "../support/proxied.mjs";
import { openSeller } from "../support/sellers.mjs";

const chain = await startDevnet();
// Empty blocks would finalize a transaction while a test still hides its logs, or is about to revert it.
await chain.stopEmptyBlocks();

const pickFields = (item, ...names) => names.map((name) => item[name]);
const sendDirectTransfer = (vault, amount) => chain.owner.sendCall(chain.getToken("USDC"), "transfer", [vault, amount]);
const listDirectTransfers = async (app) =>
  (await listActivity(app, { type: "chain" })).filter(({ kind }) => kind === "received").map(({ amount }) => amount);

test("one record ties a purchase's request, approval, settlement and delivery together", async () => {
  const [app, seller] = [await startCompanion(chain), await openSeller(chain)];
  await app.createChild("buyer", "1 USDC", { approvalAbove: { USDC: "0.000001 USDC" } });
  const args = buildFetchArguments(`${seller.url}/report`, { as: "buyer" });
  const { approvalId } = await app.runOperation("awaiting_approval", "fetchPaid", args);
  await submitDecision(app, approvalId);
  await waitUntilConcluded(app, args);
  await waitForTransactionHash(app, args);

  const [record, ...others] = await listActivity(app, { nodeId: "buyer" });
  const [{ transactionHash, blockNumber }] = await chain.listTransfers({ to: seller.payTo });
  assert.deepEqual(others, []);
  assert.match(record.approvalRule, /approvalAbove/);
  assert.deepEqual(record, {
    ...record,
    type: "operation",
    kind: "fetchPaid",
    operationKey: args.operationKey,
    url: args.url,
    node: "buyer",
    caller: "root",
    approvalId,
    approvalState: "approved",
    status: "confirmed",
    amount: String(PRICE),
    recipient: seller.payTo,
    transactionHash,
    blockNumber: Number(blockNumber),
    delivery: "delivered",
    httpStatus: 200,
  });
});

test("refusals and other parties' transactions are listed in order, also those made while the daemon was down", async () => {
  const app = await startCompanion(chain);
  const { vault } = await app.getNode();
  await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), PRICE, { operationKey: "mine" }));
  await app.callExpectingError(
    "MANDATE_LIMIT",
    "sendPayment",
    buildPayment(generateAddress(), "101 USDC", { operationKey: "greedy" }),
  );
  await app.stop();
  const { transactionHash } = await sendDirectTransfer(vault, 7n);
  await sendDirectTransfer(vault, 0n);
  await app.start();
  await app.runOwnerAction("pause");
  await app.syncWithChain();

  await waitUntil(async () => {
    const [paid, refused, given, paused] = (await listActivity(app)).slice(-4);
    assert.deepEqual(pickFields(paid, "type", "operationKey"), ["operation", "mine"]);
    assert.deepEqual([refused.type, refused.operationKey, refused.error.code], ["refusal", "greedy", "MANDATE_LIMIT"]);
    assert.deepEqual(pickFields(given, "kind", "amount", "counterparty", "transactionHash"), [
      "received",
      "7",
      chain.owner.address,
      transactionHash,
    ]);
    assert.deepEqual(pickFields(paused, "type", "kind"), ["chain", "paused"]);
  });
  assert.deepEqual(await listActivity(app, { limit: 1 }), await listActivity(app));
});

for (const [limit, impose] of [
  ["an error", (proxy) => proxy.capLogs(5)],
  [
    "HTTP 413",
    (proxy) =>
      proxy.setHook("eth_getLogs", (call) =>
        call.params[0].toBlock - call.params[0].fromBlock < 5 ? call.forward() : faults.returnHttpStatus(413)(),
      ),
  ],
]) {
  test(`history catches up through a node that answers more than 5 blocks of logs with ${limit}`, async () => {
    const { app, proxy } = await startBehindProxy(chain);
    const { vault } = await app.getNode();
    await app.stop();
    for (const amount of [1n, 2n, 3n]) await sendDirectTransfer(vault, amount).then(() => chain.mineBlocks(40));
    impose(proxy);
    await app.start();
    await waitUntil(async () => assert.deepEqual(await listDirectTransfers(app), ["1", "2", "3"]));
  });
}

test("logs that a lagging node hid without an error are found later", async () => {
  const { app, proxy } = await startBehindProxy(chain);
  await app.callSuccessfully("getCapitalActivity");
  proxy.setHook("eth_getLogs", faults.returnResult([]));
  const args = buildPayment(generateAddress(), PRICE);
  assert.equal((await app.callUntilConfirmed("sendPayment", args)).transactionHash, undefined);
  proxy.clearFaults();
  const [{ transactionHash }] = await chain.listTransfers({ to: args.recipient });
  await chain.finalizeBlocks();
  assert.equal(await waitForTransactionHash(app, args), transactionHash);
});

test("activity prints JSON, totals by node, and CSV that a spreadsheet cannot mistake for a formula", async () => {
  const app = await startCompanion(chain);
  await app.createChild("buyer", "1 USDC");
  const keys = ['=1+1, "quoted"', "plain"];
  for (const operationKey of keys)
    await app.callUntilConfirmed(
      "sendPayment",
      buildPayment(generateAddress(), "0.25 USDC", { as: "buyer", operationKey }),
    );
  await app.callUntilConfirmed("purchaseService", {
    operationKey: "bought",
    serviceId: "market",
    maxAmount: "0.03 USDC",
  });
  for (const operationKey of keys) await waitForTransactionHash(app, { operationKey });
  const printActivity = (...args) => app.runCliSuccessfully(["activity", ...args]);

  const { items } = (await printActivity("buyer", "--json")).json;
  assert.deepEqual(items.map(({ operationKey }) => operationKey).sort(), keys);
  assert.match((await printActivity()).stdout, /buyer.*0\.25 USDC/);

  await waitUntil(async () => {
    const totals = (await printActivity("--totals", "--json")).json.totals.map((total) =>
      pickFields(total, "node", "amount", "payments"),
    );
    assert.deepEqual(totals.sort(), [
      ["buyer", String(parseUsdc("0.5")), 2],
      ["root", String(parseUsdc("0.03")), 1],
    ]);
  });
  const sumDailyTotals = async (query) => {
    const { byDay } = (await app.sendHttp(`/v1/totals${query}`)).json;
    return byDay.reduce((sum, { amount }) => sum + BigInt(amount), 0n);
  };
  assert.deepEqual(
    [await sumDailyTotals(""), await sumDailyTotals("?node=buyer")],
    [parseUsdc("0.53"), parseUsdc("0.5")],
  );
  assert.match((await printActivity("--totals")).stdout, /buyer.*0\.5 USDC/);

  const [header, ...rows] = (await printActivity("buyer", "--csv")).stdout.trimEnd().split(/\r?\n/);
  assert.match(header, /operationKey.*transactionHash|transactionHash.*operationKey/);
  assert.equal(rows.length, 2);
  assert.match(rows.join("\n"), /"'=1\+1, ""quoted"""/);
  for (const { transactionHash } of items) assert.ok(rows.some((row) => row.includes(transactionHash)));
});

test("a reorg takes another party's transaction out of the activity", async () => {
  const app = await startCompanion(chain);
  const { vault } = await app.getNode();
  const fork = await chain.callRpc("evm_snapshot");
  await sendDirectTransfer(vault, 1n);
  await waitUntil(async () => assert.deepEqual(await listDirectTransfers(app), ["1"]));
  await chain.callRpc("evm_revert", fork);
  await sendDirectTransfer(vault, 2n);
  await mineUntil(app, async () => assert.deepEqual(await listDirectTransfers(app), ["2"]));
});
