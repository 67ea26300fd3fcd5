// The built-in harness: no Docker, and inference that a worker pays for itself.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createToolCall, listToolResults } from "../peers/model.mjs";
import { submitDecision, waitUntil, generateAddress, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { PRICE } from "../support/outcomes.mjs";
import {
  DELEGATING,
  createDeferredStep,
  getLastResult,
  createPaymentCall,
  PROVIDERS,
  createSpawnCall,
  startPayingTeam,
  startTeam,
  createSubmitCall,
} from "../support/workers.mjs";

const chain = await startDevnet();

for (const inference of PROVIDERS) {
  test(`${inference}: three levels of workers pay for their own inference, and one stops when its vault is dry`, async () => {
    const buildManagerSteps = (name, path, amount) => [
      createSpawnCall(name, amount, { restrictions: DELEGATING }),
      createToolCall("waitWorker", { nodeIds: [path], waitSeconds: 120 }),
      (request) => {
        const [{ state, output }] = getLastResult(request).json.workers;
        return createSubmitCall(`${name} ${state}, ${output}`);
      },
    ];
    const { app, sumPayments } = await startPayingTeam(chain, inference, {
      top: buildManagerSteps("mid", "top.mid", "0.5 USDC"),
      "top.mid": buildManagerSteps("low", "top.mid.low", "0.025 USDC"),
      "top.mid.low": [() => createToolCall("getEffectivePolicy")],
    });
    await app.spawnWorker("top", "1 USDC", { restrictions: DELEGATING });
    assert.equal((await app.waitForWorkerStop("top", "completed")).output, "mid completed, low failed, null");
    const low = await app.getWorker("top.mid.low");
    assert.match(low.error, /^INSUFFICIENT_VAULT_BALANCE/);
    assert.equal(low.usage.modelCalls, 2);

    const paid = await Promise.all(["root", "top", "top.mid", "top.mid.low"].map(sumPayments));
    assert.deepEqual(paid, [0n, 3n * PRICE, 3n * PRICE, 2n * PRICE]);
    assert.equal(app.model.requests.length, 8);
    await app.callSuccessfully("closeWorker", { nodeId: "top" });
    assert.equal(await chain.getBalance((await app.getNode()).vault), parseUsdc("100") - 8n * PRICE);
  });

  test(`${inference}: every call of an answer gets its result, also a malformed or unknown one`, async () => {
    const calls = [
      createToolCall("getTree"),
      createToolCall("getTree", "{broken"),
      createToolCall("exec_command", { cmd: "id" }),
    ];
    const app = await startTeam(chain, inference, { clumsy: [calls, createSubmitCall("ok")] });
    await app.spawnWorker("clumsy");
    await app.waitForWorkerStop("clumsy", "completed");
    assert.deepEqual(
      listToolResults(app.listModelRequests("clumsy")[1]).map(({ callId, json }) => [callId, json.error?.code]),
      [undefined, "INVALID_ARGUMENT", "UNKNOWN_TOOL"].map((code, index) => [calls[index].id, code]),
    );
  });
}

test("a model call that needs approval parks its worker, and is paid once across a restart", async () => {
  const { app, sumPayments } = await startPayingTeam(chain, "openai", { thrifty: [createSubmitCall("ok")] });
  await app.spawnWorker("thrifty", "1 USDC", { restrictions: { approvalAbove: { USDC: "0.001 USDC" } } });
  await app.waitForWorkerStop("thrifty", "awaiting_approval");
  await app.kill();
  await app.start();
  const { items } = await app.callSuccessfully("getCapitalActivity", { nodeId: "thrifty", type: "operation" });
  await submitDecision(app, items.find(({ kind }) => kind === "inference").approvalId);
  const { usage } = await app.waitForWorkerState("thrifty", "completed");
  assert.deepEqual([await sumPayments("thrifty"), app.model.requests.length, usage.modelCalls], [PRICE, 1, 1]);
});

test("a worker that ran dry goes on once it is funded and told to", async () => {
  const { app, sumPayments } = await startPayingTeam(chain, "openai", { poor: [createSubmitCall("ok")] });
  await app.spawnWorker("poor", "0");
  await app.waitForWorkerStop("poor", "failed");
  await app.callUntilConfirmed("allocateCapital", { childId: "poor", asset: "USDC", amount: PRICE });
  await app.callSuccessfully("messageWorker", { nodeId: "poor", message: "Go on." });
  await app.waitForWorkerStop("poor", "completed");
  assert.equal(await sumPayments("poor"), PRICE);
});

test("a model call above the worker's cap is not bought", async () => {
  const { app, sumPayments } = await startPayingTeam(chain, "openai", { capped: [createSubmitCall("ok")] });
  await app.spawnWorker("capped", "1 USDC", { restrictions: { maxPerAction: { USDC: "0.001 USDC" } } });
  assert.match((await app.waitForWorkerStop("capped", "failed")).error, /^MANDATE_LIMIT/);
  assert.deepEqual([await sumPayments("capped"), app.model.requests], [0n, []]);
});

test("50 workers run at once in under 150 MiB of daemon memory", async (context) => {
  const [payee, allRunning] = [generateAddress(), createDeferredStep()];
  const steps = { "*": [() => createToolCall("getTree"), allRunning, () => createSubmitCall("ok")] };
  const app = await startTeam(chain, "anthropic", steps, { config: { workerLimits: { workers: 50 } } });
  const names = Array.from({ length: 50 }, (_, index) => `w${index}`);
  await Promise.all(names.map((name) => app.spawnWorker(name, "1 USDC", { waitSeconds: 200 })));
  const areAllInState = async (state) =>
    (await app.callSuccessfully("listWorkers")).workers.filter((it) => it.state === state).length === 50;
  await waitUntil(() => app.model.requests.length === 100);
  assert.ok(await areAllInState("running"));
  allRunning.open(createPaymentCall(payee, "0.01 USDC", { waitSeconds: 200 }));
  await waitUntil(() => areAllInState("completed"), { everyMs: 250 });
  assert.equal(await chain.getBalance(payee), parseUsdc("0.5"));

  const peakMiB = /VmHWM:\s+(\d+) kB/.exec(readFileSync(`/proc/${app.process.pid}/status`, "utf8"))[1] / 1024;
  context.diagnostic(`peak resident memory: ${peakMiB.toFixed(1)} MiB`);
  assert.ok(peakMiB < 150, `${peakMiB} MiB`);
});
