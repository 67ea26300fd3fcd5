// An operationKey belongs to the paying node, whether that node or an ancestor makes the call.
import assert from "node:assert/strict";
import {
  submitDecision,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { buildFetchArguments, PRICE, listReceivedAmounts } from "../support/outcomes.mjs";
import { deleteJournal } from "../support/recovery.mjs";
import { issueCredential } from "../support/requests.mjs";
import { openSeller } from "../support/sellers.mjs";

const PAYER = "team.buyer";
const CALLER_NAMES = ["root", "team", PAYER];

const chain = await startDevnet();

/** A daemon with the node `PAYER`, and `callAsPayer(callerName, tool, args)`, which acts for it with any credential. */
async function startFixture(restrictions) {
  const app = await startCompanion(chain);
  const capabilities = ["delegate", "pay"];
  await app.createChild("team", "10 USDC", { capabilities });
  const { vault } = await app.createChild("buyer", "5 USDC", { capabilities, ...restrictions }, { as: "team" });
  const tokens = {};
  async function callAsPayer(callerName, tool, args) {
    const token = callerName === "root" ? app.token : (tokens[callerName] ??= await issueCredential(app, callerName));
    return app.callTool(tool, { ...args, as: callerName === PAYER ? undefined : vault }, { token });
  }
  async function restartWithoutJournal() {
    await deleteJournal(app);
    for (const name of CALLER_NAMES) delete tokens[name];
    await app.start();
  }
  return { app, vault, callAsPayer, restartWithoutJournal };
}

for (const firstCaller of CALLER_NAMES) {
  test(`a key that ${firstCaller} used for a node replays or conflicts for every caller`, async () => {
    const [{ app, vault, callAsPayer }, seller] = [await startFixture(), await openSeller(chain)];
    const allocation = { operationKey: "allocate", childId: `${PAYER}.helper`, asset: "USDC", amount: PRICE };
    const calls = [
      ["sendPayment", buildPayment(generateAddress(), PRICE), { recipient: generateAddress() }],
      ["fetchPaid", buildFetchArguments(seller.url), { url: `${seller.url}/other` }],
      ["createChildVault", { operationKey: "create", name: "helper", asset: "USDC", amount: PRICE }, { name: "other" }],
      ["allocateCapital", allocation, { amount: 2n * PRICE }],
    ];
    for (const [tool, args, changes] of calls) {
      const original = await callAsPayer(firstCaller, tool, args);
      assert.deepEqual([original.status, original.replayed], ["confirmed", false], JSON.stringify(original));
      if (tool === "fetchPaid") await app.restart();
      for (const caller of CALLER_NAMES) {
        const { status, replayed, transactionHash, content } = await callAsPayer(caller, tool, args);
        const expected = ["confirmed", true, original.transactionHash, original.content];
        assert.deepEqual([status, replayed, transactionHash, content], expected, `${tool} by ${caller}`);
        const conflict = await callAsPayer(caller, tool, { ...args, ...changes });
        assert.equal(conflict.error?.code, "OPERATION_CONFLICT", `${tool} by ${caller}`);
        const found = await callAsPayer(caller, "getOperationStatus", { operationKey: args.operationKey });
        assert.equal(found.transactionHash, original.transactionHash, `the status of ${tool} for ${caller}`);
      }
    }
    assert.equal(seller.payments.length, 1);
    assert.equal(await chain.getBalance(vault), parseUsdc(5) - BigInt(calls.length) * PRICE);
  });

  test(`with the journal gone, a key that ${firstCaller} used for a node pays for no caller again`, async () => {
    const { callAsPayer, restartWithoutJournal } = await startFixture();
    const args = buildPayment(generateAddress(), PRICE);
    assert.equal((await callAsPayer(firstCaller, "sendPayment", args)).status, "confirmed");
    for (const caller of CALLER_NAMES) {
      await restartWithoutJournal();
      const { status, replayed } = await callAsPayer(caller, "sendPayment", args);
      assert.deepEqual([status, replayed], ["confirmed", true], caller);
    }
    assert.deepEqual(await listReceivedAmounts(chain, args.recipient), [PRICE]);
  });
}

test("callers that race with one key for one node make one payment", async () => {
  const { callAsPayer } = await startFixture();
  const payee = generateAddress();
  const payments = Array.from({ length: 10 }, () => buildPayment(payee, PRICE));
  const calls = payments.flatMap((args) => CALLER_NAMES.map((caller) => callAsPayer(caller, "sendPayment", args)));
  const results = await Promise.all(calls);
  assert.deepEqual([...new Set(results.map(({ status }) => status))], ["confirmed"]);
  assert.equal(await chain.getBalance(payee), BigInt(payments.length) * PRICE);
});

test("callers that repeat a waiting payment share its one approval", async () => {
  const { app, callAsPayer } = await startFixture({ approvalAbove: { USDC: "0" } });
  const args = buildPayment(generateAddress(), PRICE);
  const { approvalId } = await callAsPayer(PAYER, "sendPayment", args);
  assert.equal((await callAsPayer("root", "sendPayment", args)).approvalId, approvalId);
  assert.equal((await app.sendHttp("/v1/approvals")).json.approvals.length, 1);
  await submitDecision(app, approvalId);
  assert.equal((await callAsPayer("team", "sendPayment", args)).status, "confirmed");
  assert.deepEqual(await listReceivedAmounts(chain, args.recipient), [PRICE]);
});

test("the status of a key that only a descendant used names that node, and the key is free for another payer", async () => {
  const { app, callAsPayer } = await startFixture();
  const args = buildPayment(generateAddress(), PRICE);
  await callAsPayer(PAYER, "sendPayment", args);
  const { message, hint } = await app.callExpectingError("NOT_FOUND", "getOperationStatus", {
    operationKey: args.operationKey,
  });
  assert.match(message, /team\.buyer/);
  assert.match(`${message} ${hint}`, /\bas\b/);
  assert.doesNotMatch(`${message} ${hint}`, /nothing was signed|unused/);

  assert.equal((await app.callUntilConfirmed("sendPayment", args)).replayed, false);
  assert.deepEqual(await listReceivedAmounts(chain, args.recipient), [PRICE, PRICE]);
});
