// Only the owner's signature lets a large payment through, and only that one payment.
import assert from "node:assert/strict";
import { id } from "ethers";
import { startOfficialSeller } from "../peers/official-x402.mjs";
import {
  submitDecision,
  waitUntil,
  isRefusal,
  generateAddress,
  registerCleanup,
  buildPayment,
  signDecision,
  startCompanion,
  startDevnet,
  impersonateOperator,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { getOperator } from "../support/outcomes.mjs";
import { issueCredential } from "../support/requests.mjs";

const chain = await startDevnet();
const THRESHOLD = { approvalAbove: { USDC: "0.1 USDC" } };

/** Starts a daemon whose child "careful" has 1 USDC and needs approval above 0.1 USDC. */
async function startWithApprovalThreshold() {
  const app = await startCompanion(chain);
  const { vault } = await app.createChild("careful", "1 USDC", THRESHOLD);
  const payee = generateAddress();
  async function requestApproval(amount = "0.5 USDC") {
    const args = buildPayment(payee, amount, { as: "careful" });
    const { approvalId, approvalUrl } = await app.runOperation("awaiting_approval", "sendPayment", args);
    const waitForOutcome = () =>
      app.callSuccessfully("getOperationStatus", { operationKey: args.operationKey, waitSeconds: 60 });
    return { args, approvalId, approvalUrl, waitForOutcome };
  }
  return { app, vault, payee, requestApproval };
}

test("an approved x402 payment settles through the official facilitator, and its approval serves nothing else", async () => {
  const payee = generateAddress();
  const seller = await registerCleanup(
    startOfficialSeller({ ...chain, payTo: payee, routes: { "GET /": { amount: "500000" } } }),
  );
  const app = await startCompanion(chain);
  await app.runOwnerAction("mandate", THRESHOLD);
  const purchase = { operationKey: "report", url: seller.url, maxAmount: "1 USDC" };
  const { approvalId } = await app.runOperation("awaiting_approval", "fetchPaid", purchase);
  assert.deepEqual(seller.facilitator.requests, []);

  const { message, signature } = await signDecision(app, approvalId);
  const approved = {
    key: message.key,
    payee,
    amount: parseUsdc("0.5"),
    approval: { expiry: message.expiry, signature },
  };
  const thief = await impersonateOperator(app);
  assert.equal(await thief.simulateX402Payment(approved), "paid");
  for (const change of [
    { approval: undefined },
    { key: id("another") },
    { payee: thief.address },
    { amount: parseUsdc("0.500001") },
    { amount: parseUsdc("0.499999") },
  ]) {
    assert.equal(await thief.simulateX402Payment({ ...approved, ...change }), "FiatTokenV2: invalid signature");
  }
  assert.equal(await thief.simulateTransfer(approved), "BadApproval");
  const duplicate = await app.runOperation("awaiting_approval", "fetchPaid", { ...purchase, operationKey: "twin" });
  assert.equal((await submitDecision(app, duplicate.approvalId, "approve", { signature })).error.code, "FORBIDDEN");

  await submitDecision(app, approvalId, "approve", { signature });
  await waitUntil(async () => (await chain.getBalance(payee)) === parseUsdc("0.5"));
  const result = await app.callUntilConfirmed("fetchPaid", purchase);
  assert.equal(result.delivery, "delivered");
  assert.equal(seller.facilitator.requests.at(-1).reply.transaction, result.transactionHash);
  assert.equal(await thief.simulateX402Payment(approved), "FiatTokenV2: authorization is used or canceled");
  assert.equal(await thief.simulateTransfer(approved), "KeyUsed");
});

test("no bearer token can approve or reject", async () => {
  const { app, payee, requestApproval } = await startWithApprovalThreshold();
  const { approvalId } = await requestApproval();
  const path = `/v1/approvals/${approvalId}`;
  for (const [decision, opposite] of [
    ["approve", "reject"],
    ["reject", "approve"],
  ]) {
    assert.equal((await app.sendHttp(path, { json: { decision } })).status, 400);
    for (const { signature } of [
      { signature: "0x" },
      await signDecision(app, approvalId, decision, chain.createWallet(1)),
      await signDecision(app, approvalId, opposite),
    ]) {
      assert.equal(
        (await submitDecision(app, approvalId, decision, { signature, token: app.token })).error.code,
        "FORBIDDEN",
      );
    }
  }
  assert.equal((await app.sendHttp(path)).json.state, "pending");
  assert.equal(await chain.getBalance(payee), 0n);
});

test("a request survives a crash, is listed for the owner, and goes on by itself once approved", async () => {
  const { app, payee, requestApproval } = await startWithApprovalThreshold();
  const { args, approvalId, approvalUrl } = await requestApproval();
  await app.kill();
  await app.start();

  assert.equal((await app.runOperation("awaiting_approval", "sendPayment", args)).approvalUrl, approvalUrl);
  assert.equal((await app.sendHttp(approvalUrl, { token: null })).status, 200);
  const { stdout } = await app.runCliSuccessfully(["approvals"]);
  for (const part of [approvalId, "careful", "0.5 USDC", payee]) assert.ok(stdout.includes(part), stdout);
  assert.equal((await app.runCliSuccessfully(["approvals", "--json"])).json.approvals[0].amount, "500000");

  const { output } = await app.runOwnerAction("approve", approvalId);
  assert.ok(output.includes(`send 0.5 USDC to ${payee}`), output);
  await waitUntil(async () => (await chain.getBalance(payee)) === parseUsdc("0.5"));
  assert.deepEqual((await app.runCliSuccessfully(["approvals", "--json"])).json.approvals, []);
});

test("a rejected request never touches the chain, and stays rejected", async () => {
  const { app, payee, requestApproval } = await startWithApprovalThreshold();
  const operator = await getOperator(app);
  const before = await chain.getPendingNonce(operator);
  const { args, approvalId, waitForOutcome } = await requestApproval();
  await app.runOwnerAction("reject", approvalId);
  const { status, error } = await waitForOutcome();
  assert.deepEqual([status, error.code], ["failed", "APPROVAL_REJECTED"]);

  await app.restart();
  assert.equal((await submitDecision(app, approvalId)).error.code, "ALREADY_DECIDED");
  await app.runOperation("failed", "sendPayment", args);
  assert.deepEqual([await chain.getPendingNonce(operator), await chain.getBalance(payee)], [before, 0n]);
});

test("racing decisions have one winner, and the payment follows it", async () => {
  const { app, payee, requestApproval } = await startWithApprovalThreshold();
  const { approvalId, waitForOutcome } = await requestApproval();
  const replies = await Promise.all(
    ["approve", "reject", "approve", "reject"].map((it) => submitDecision(app, approvalId, it)),
  );
  const states = new Set(replies.map(({ state }) => state).filter(Boolean));
  assert.equal(states.size, 1);
  const expected = states.has("approved") ? ["confirmed", parseUsdc("0.5")] : ["failed", 0n];
  assert.deepEqual([(await waitForOutcome()).status, await chain.getBalance(payee)], expected);
});

test("waiting holds nothing, and an approval runs the policy again", async () => {
  const { app, payee, requestApproval } = await startWithApprovalThreshold();
  const [first, second] = [await requestApproval("0.7 USDC"), await requestApproval("0.7 USDC")];
  assert.equal((await app.getNode("careful")).spendable.USDC, "1000000");
  await submitDecision(app, first.approvalId);
  assert.equal((await first.waitForOutcome()).status, "confirmed");

  await submitDecision(app, second.approvalId);
  const { status, approvalState, error } = await second.waitForOutcome();
  assert.deepEqual([status, approvalState, error.code], ["failed", "approved", "INSUFFICIENT_VAULT_BALANCE"]);
  assert.equal(await chain.getBalance(payee), parseUsdc("0.7"));
});

test("a flood of requests from one node is capped, and others can still ask", async () => {
  const { app, payee, requestApproval } = await startWithApprovalThreshold();
  await app.createChild("flooder", "1 USDC", THRESHOLD);
  const token = await issueCredential(app, "flooder");
  const requestPayment = () => app.callTool("sendPayment", buildPayment(payee, "0.5 USDC"), { token });
  const results = await Promise.all(Array.from({ length: 40 }, requestPayment));
  const waiting = results.filter((result) => !isRefusal(result));
  assert.equal(waiting.length, 20);
  assert.deepEqual(new Set(results.filter(isRefusal).map(({ error }) => error.code)), new Set(["RATE_LIMITED"]));
  await requestApproval();

  await app.restart();
  assert.equal((await requestPayment()).error.code, "RATE_LIMITED");
  await submitDecision(app, waiting[0].approvalId, "reject");
  assert.equal((await requestPayment()).status, "awaiting_approval");
});

// This test runs last, because it advances the chain's clock.
test("a request that the owner ignores for a day expires for good", async () => {
  const { app, payee, requestApproval } = await startWithApprovalThreshold();
  const { approvalId, waitForOutcome } = await requestApproval();
  await chain.advanceTime(24 * 3600 + 60);
  const { status, error } = await waitForOutcome();
  assert.deepEqual([status, error?.code], ["failed", "APPROVAL_EXPIRED"]);
  assert.equal((await submitDecision(app, approvalId)).error.code, "ALREADY_DECIDED");
  assert.equal(await chain.getBalance(payee), 0n);
});
