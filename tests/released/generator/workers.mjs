// The workers of the scenario. `support/model.mjs` chooses each worker's behavior by its name.
import assert from "node:assert/strict";
import { waitUntil } from "../../support/wait.mjs";
import { buildSpawnArguments } from "../../support/workers.mjs";
import { WORKER_PAYMENT } from "../support/model.mjs";
import { defineCall } from "./recorder.mjs";

export function defineWorker(name, args) {
  return defineCall(`spawn-${name}`, "spawnChild", buildSpawnArguments(name, "1 USDC", args));
}

function waitForState(app, name, state) {
  return waitUntil(async () => {
    const worker = (await app.callSuccessfully("listWorkers")).workers.find((candidate) => candidate.name === name);
    assert.equal(worker.state, state, JSON.stringify(worker));
  });
}

export async function recordWorker(recorder, name, state, args) {
  await recorder.recordCall(defineWorker(name, args));
  await waitForState(recorder.app, name, state);
}

export async function recordFinishedWorkers(recorder) {
  const { app } = recorder;
  await recordWorker(recorder, "closed", "completed");
  await app.callSuccessfully("closeWorker", { nodeId: "closed" });

  app.updateConfig({ inference: "anthropic" });
  await app.restart();
  const outputSchema = JSON.stringify({ type: "object", required: ["worker"] });
  await recordWorker(recorder, "completed", "completed", { outputSchema, model: app.config.models[0] });
  await recordWorker(recorder, "metered", "completed");
  await recordWorker(recorder, "failed", "failed");
  await recordWorker(recorder, "interrupted", "running");
  await app.callSuccessfully("interruptWorker", { nodeId: "interrupted" });
}

/** One worker waits for the approval of a tool call, and one for that of a model call. */
export async function recordWaitingWorkers(recorder) {
  const restrictions = { approvalAbove: { USDC: "0.005 USDC" } };
  await recordWorker(recorder, "payer", "awaiting_approval", { restrictions });
  const { operationKey, recipient, amount } = WORKER_PAYMENT;
  recorder.calls.push({
    ...defineCall(operationKey, "sendPayment", WORKER_PAYMENT),
    caller: "payer",
    payee: recipient,
    amount,
  });
  await recordWorker(recorder, "metered-waiting", "awaiting_approval", { restrictions });
}
