// Mandates, holds and gas.
import assert from "node:assert/strict";
import { id } from "ethers";
import {
  waitUntil,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  impersonateOperator,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { getOperator } from "../support/outcomes.mjs";
import { openSeller } from "../support/sellers.mjs";

const chain = await startDevnet();

test("a token that returns no value, like USDT, is paid", async () => {
  const app = await startCompanion(chain);
  const payee = generateAddress();
  await app.runOwnerAction("fund", "5 USDT");
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, "1.5 USDT", { asset: "USDT" }));
  assert.deepEqual([await chain.getBalance(payee, "USDT"), await chain.getBalance(payee)], [parseUsdc("1.5"), 0n]);
});

test("a payee list binds transfers, purchases and descendants", async () => {
  const [listed, stranger] = [generateAddress(), generateAddress()];
  const seller = await openSeller(chain, { payTo: stranger });
  const app = await startCompanion(chain);
  await app.createChild("team", "2 USDC", { capabilities: ["delegate", "pay"], payees: [listed] });
  await app.createChild("buyer", "1 USDC", undefined, { as: "team" });
  for (const as of ["team", "team.buyer"]) {
    await app.callExpectingError("MANDATE_LIMIT", "sendPayment", buildPayment(stranger, "1", { as }));
    await app.callExpectingError("MANDATE_LIMIT", "fetchPaid", {
      as,
      operationKey: as,
      url: seller.url,
      maxAmount: "10000",
    });
    await app.callUntilConfirmed("sendPayment", buildPayment(listed, "1", { as }));
  }
  assert.deepEqual(seller.payments, []);
  assert.deepEqual([await chain.getBalance(listed), await chain.getBalance(stranger)], [2n, 0n]);
});

test("checkPolicy says allow, ask or deny with the rule, and moves nothing", async () => {
  const app = await startCompanion(chain);
  const recipient = generateAddress();
  const limits = { maxPerAction: { USDC: "0.5 USDC" }, approvalAbove: { USDC: "0.1 USDC" }, payees: [recipient] };
  const { vault } = await app.createChild("careful", "1 USDC", limits);
  for (const [args, decision, rule] of [
    [{ amount: "100000", recipient }, "allow", /./],
    [{ amount: "100001", recipient }, "ask", /0\.1 USDC.*approvalAbove.*"careful"/],
    [{ amount: "500000" }, "ask", /approvalAbove/],
    [{ amount: "500001", recipient }, "deny", /0\.5 USDC.*maxPerAction.*"careful"/],
    [{ amount: "100001", recipient: generateAddress() }, "deny", /payees/],
  ]) {
    const result = await app.callSuccessfully("checkPolicy", { as: "careful", asset: "USDC", ...args });
    assert.equal(result.decision, decision, result.rule);
    assert.match(result.rule, rule);
  }
  assert.deepEqual((await app.sendHttp("/v1/approvals")).json.approvals, []);
  assert.equal(await chain.getBalance(vault), parseUsdc("1"));
});

test("with the daemon bypassed, the chain holds a stolen key to the same limits on both routes", async () => {
  const app = await startCompanion(chain);
  const payee = generateAddress();
  const limits = { maxPerAction: { USDC: "3 USDC" }, perDay: { USDC: "4 USDC" }, payees: [payee] };
  await app.runOwnerAction("mandate", limits);
  const thief = await impersonateOperator(app);
  async function simulateTheft(changes) {
    const theft = { key: id("theft"), payee, amount: parseUsdc("3"), ...changes };
    return [await thief.simulateTransfer(theft), await thief.simulateX402Payment(theft)];
  }
  const refusedByToken = "FiatTokenV2: invalid signature";
  assert.deepEqual(await simulateTheft({}), ["paid", "paid"]);
  assert.deepEqual(await simulateTheft({ amount: parseUsdc("3.000001") }), ["AboveMaxPerAction", refusedByToken]);
  assert.deepEqual(await simulateTheft({ payee: thief.address }), ["PayeeNotAllowed", refusedByToken]);
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, "2 USDC"));
  assert.deepEqual(await simulateTheft({}), ["AbovePerDay", refusedByToken]);
});

test("a signed payment holds its money until it settles, also across a restart", async () => {
  const payee = generateAddress();
  const seller = await openSeller(chain, { payTo: payee, amount: parseUsdc("0.8"), instant: true });
  const app = await startCompanion(chain);
  await app.createChild("buyer", "1 USDC");
  const purchase = { as: "buyer", operationKey: "held", url: seller.url, maxAmount: "1 USDC" };
  await app.runOperation("pending", "fetchPaid", { ...purchase, waitSeconds: 0 });
  await waitUntil(() => seller.payments.length > 0);
  await app.restart();

  const { balances, spendable } = await app.getNode("buyer");
  assert.deepEqual([balances.USDC, spendable.USDC], ["1000000", "200000"]);
  const tooMuch = buildPayment(payee, "200001", { as: "buyer" });
  assert.match(
    (await app.callExpectingError("INSUFFICIENT_VAULT_BALANCE", "sendPayment", tooMuch)).message,
    /0\.8 USDC.*hold/,
  );
  await seller.settlePayment(seller.payments[0]);
  await app.callUntilConfirmed("fetchPaid", purchase);
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, "200000", { as: "buyer" }));
  assert.equal(await chain.getBalance(payee), parseUsdc("1"));
});

test("a looping subtree uses up only its own gas allowance, and a restart gives it no more", async () => {
  const { maxFeePerGas } = await chain.owner.estimateFeesPerGas();
  const allowance = 1_000_000n * maxFeePerGas;
  const app = await startCompanion(chain, { config: { childGasWei: String(allowance) } });
  await app.createChild("loop", "1 USDC", { capabilities: ["delegate", "pay"] });
  await app.createChild("inner", "0.5 USDC", undefined, { as: "loop" });
  await app.createChild("sibling", "1 USDC");
  const payee = generateAddress();
  const sendPayment = (as) => app.callTool("sendPayment", buildPayment(payee, "1", { as }));
  const getOperatorBalance = async () => chain.owner.getBalance({ address: await getOperator(app) });
  const before = await getOperatorBalance();

  let [paid, result] = [0n, await sendPayment("loop.inner")];
  while (result.status === "confirmed" && paid++ < 100n) result = await sendPayment("loop.inner");
  assert.equal(result.error?.code, "INSUFFICIENT_GAS");
  assert.match(`${result.error.message} ${result.error.hint}`, /"loop".*childGasWei/);
  assert.ok(paid > 0n && before - (await getOperatorBalance()) <= allowance);
  assert.equal(await chain.getBalance(payee), paid);

  await app.restart();
  assert.equal((await sendPayment("loop.inner")).error?.code, "INSUFFICIENT_GAS");
  assert.equal((await sendPayment("sibling")).status, "confirmed");
  assert.equal((await sendPayment("root")).status, "confirmed");
  await app.callUntilConfirmed("purchaseService", { as: "loop.inner", serviceId: "research", maxAmount: "10000" });
});
