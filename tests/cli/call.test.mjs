// The exit code of `companion call`.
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
import { waitUntilConcluded } from "../support/outcomes.mjs";

const chain = await startDevnet();

test("call exits with 1 for a refusal or a failed operation, and prints the result either way", async () => {
  const app = await startCompanion(chain);
  await app.runOwnerAction("mandate", { approvalAbove: { USDC: "1 USDC" } });
  async function assertExitCode(expectedCode, expectedOutcome, tool, args) {
    const { code, json, output } = await app.runCli(["call", tool, JSON.stringify(args)]);
    assert.deepEqual([code, json.status ?? json.error.code], [expectedCode, expectedOutcome], output);
    return json;
  }
  const payee = generateAddress();
  await assertExitCode(0, "confirmed", "sendPayment", buildPayment(payee, "1 USDC"));
  await assertExitCode(1, "MANDATE_LIMIT", "sendPayment", buildPayment(payee, "101 USDC"));

  const args = buildPayment(payee, "2 USDC");
  const { approvalId } = await assertExitCode(0, "awaiting_approval", "sendPayment", args);
  await submitDecision(app, approvalId, "reject");
  await waitUntilConcluded(app, args);
  await assertExitCode(1, "failed", "sendPayment", args);
  await assertExitCode(1, "failed", "getOperationStatus", { operationKey: args.operationKey });
  assert.equal(await chain.getBalance(payee), parseUsdc(1));
});
