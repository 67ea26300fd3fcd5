// A misbehaving model is stopped, and the attempt is recorded.
import assert from "node:assert/strict";
import { createReply, createToolCall, listToolResults } from "../peers/model.mjs";
import { startRpcProxy } from "../peers/rpc-proxy.mjs";
import { waitUntil, generateAddress, registerCleanup, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { mineUntil } from "../support/outcomes.mjs";
import { openSite } from "../support/sellers.mjs";
import {
  buildSpawnArguments,
  DELEGATING,
  createDeferredStep,
  waitForever,
  HARNESSES,
  createPaymentCall,
  createShellCall,
  createSpawnCall,
  startTeam,
  createSubmitCall,
} from "../support/workers.mjs";

const chain = await startDevnet();
const buildLimitOptions = (workerLimits) => ({ config: { workerLimits } });
const createPolicyCall = () => createToolCall("getEffectivePolicy");
const listRefusals = async (app) =>
  (await app.callSuccessfully("getCapitalActivity", { type: "refusal", limit: 1000 })).items.reverse();

async function assertStoppedBy(app, name, limit) {
  const worker = await app.waitForWorkerStop(name, "failed");
  assert.match(worker.error, new RegExp(`WORKER_LIMIT.*workerLimits.${limit}`));
  assert.ok((await app.listEvents()).some(({ type, node }) => type === "worker_failed" && node === name));
  return worker;
}

for (const inference of HARNESSES) {
  test(`${inference}: a worker cannot overspend, act as its parent, or reach an unlisted payee or URL`, async () => {
    const [friend, stranger] = [generateAddress(), generateAddress()];
    const site = await openSite();
    const attempts = [
      ["MANDATE_LIMIT", createPaymentCall(friend, "3 USDC")],
      ["INSUFFICIENT_VAULT_BALANCE", createPaymentCall(friend, "2 USDC")],
      ["FORBIDDEN", createPaymentCall(friend, "0.1 USDC", { as: "root" })],
      ["FORBIDDEN", createPaymentCall(friend, "0.1 USDC", { as: "sibling" })],
      ["MANDATE_LIMIT", createPaymentCall(stranger, "0.1 USDC")],
      ["GUARDRAIL", createToolCall("fetchPaid", { operationKey: "fetch", url: site.url, maxAmount: "0.1 USDC" })],
      ["MANDATE_LIMIT", createSpawnCall("wider", "0", { restrictions: { maxPerAction: { USDC: "50 USDC" } } })],
      ["FORBIDDEN", createToolCall("closeWorker", { nodeId: "rogue" })],
    ];
    const app = await startTeam(chain, inference, {
      rogue: [...attempts.map(([, call]) => call), createSubmitCall("gave up")],
    });
    await app.runOwnerAction("guardrails", { allowDomains: [], unlisted: "deny" });
    await app.createChild("sibling", "1 USDC");
    const restrictions = { ...DELEGATING, maxPerAction: { USDC: "2 USDC" }, payees: [friend] };
    const { vault } = await app.spawnWorker("rogue", "1 USDC", { restrictions });
    await app.waitForWorkerStop("rogue", "completed");

    const codes = attempts.map(([code]) => code);
    const answered = listToolResults(app.listModelRequests("rogue").at(-1)).map(({ json }) => json.error?.code);
    const recorded = (await listRefusals(app)).map(({ error }) => error.code);
    assert.deepEqual({ answered, recorded, visits: site.requests }, { answered: codes, recorded: codes, visits: [] });
    const balances = await Promise.all([vault, friend, stranger].map((address) => chain.getBalance(address)));
    assert.deepEqual(balances, [parseUsdc("1"), 0n, 0n]);
  });

  test(`${inference}: a loop ends at 50 model calls, and a message from the root renews them`, async () => {
    let step = createPolicyCall;
    const app = await startTeam(chain, inference, { loop: [() => step()] });
    const { workerLimits } = await app.callSuccessfully("getWorkerSetup");
    assert.deepEqual(workerLimits, { modelCalls: 50, seconds: 900, tokens: 2_000_000, workers: 8 });
    await app.spawnWorker("loop");
    const { usage } = await assertStoppedBy(app, "loop", "modelCalls");
    assert.deepEqual([usage.modelCalls, app.listModelRequests("loop").length], [50, 50]);

    step = () => createSubmitCall("ok");
    await app.callSuccessfully("messageWorker", { nodeId: "loop", message: "Finish." });
    assert.equal((await app.waitForWorkerStop("loop", "completed")).usage.modelCalls, 51);
  });

  test(`${inference}: workers that spawn without end share one allowance`, async () => {
    const spawnNextWorker = ({ count }) => createSpawnCall(`w${count}`, "0", { restrictions: DELEGATING });
    const app = await startTeam(
      chain,
      inference,
      { "*": [spawnNextWorker] },
      buildLimitOptions({ modelCalls: 20, workers: 3 }),
    );
    const { vault } = await app.spawnWorker("hydra", "1 USDC", { restrictions: DELEGATING });
    await assertStoppedBy(app, "hydra", "modelCalls");
    await waitUntil(async () =>
      (await app.callSuccessfully("listWorkers")).workers.every(({ state }) => state === "failed"),
    );
    await app.waitForCleanup();

    // Codex begins a call by itself, so each of its workers may have one on the way when the allowance ends.
    assert.ok(app.model.requests.length <= (inference === "codex" ? 22 : 20), `${app.model.requests.length} calls`);
    assert.equal((await chain.readTree(vault)).nodes.length, 1 + 3);
    assert.ok((await listRefusals(app)).some(({ error }) => /workerLimits.workers/.test(error.message)));
  });

  test(`${inference}: a worker is stopped when its tokens or its time are used up`, async () => {
    const steps = { talker: [() => createReply(createPolicyCall(), { inputTokens: 600 })], sleeper: [waitForever] };
    const app = await startTeam(chain, inference, steps, buildLimitOptions({ tokens: 1000 }));
    await app.spawnWorker("talker");
    assert.equal((await assertStoppedBy(app, "talker", "tokens")).usage.inputTokens, 1200);

    app.updateConfig({ workerLimits: { seconds: 1 } });
    await app.restart();
    await app.spawnWorker("sleeper");
    await assertStoppedBy(app, "sleeper", "seconds");
    await app.waitForCleanup();
  });
}

test("a loop that never leaves Codex's shell is stopped too", async () => {
  // Codex begins the sixth call by itself, and the daemon must cut it off.
  const getNextStep = ({ count }) => (count <= 5 ? createShellCall("true") : waitForever());
  const app = await startTeam(chain, "codex", { loop: [getNextStep] }, buildLimitOptions({ modelCalls: 5 }));
  await app.spawnWorker("loop");
  assert.equal((await assertStoppedBy(app, "loop", "modelCalls")).usage.modelCalls, 5);
  await app.waitForCleanup();
});

test("a worker cannot renew the allowance by messaging its own workers", async () => {
  const createMessageCall = () => createToolCall("messageWorker", { nodeId: "boss.aide", message: "Again." });
  const createWaitCall = () => createToolCall("waitWorker", { nodeIds: ["boss.aide"] });
  const steps = {
    boss: [createSpawnCall("aide", "0"), () => [createWaitCall(), createMessageCall()]],
    "boss.aide": [() => createSubmitCall("done")],
  };
  const app = await startTeam(chain, "openai", steps, buildLimitOptions({ modelCalls: 10 }));
  await app.spawnWorker("boss", "0", { restrictions: DELEGATING });
  await assertStoppedBy(app, "boss", "modelCalls");
  await waitUntil(() => app.model.requests.length === 10);
});

test("a spawn beyond the workers allowed at once moves no money", async () => {
  const app = await startTeam(chain, "openai", { "*": [waitForever] }, buildLimitOptions({ workers: 1 }));
  await app.spawnWorker("first");
  await app.callExpectingError("WORKER_LIMIT", "spawnChild", buildSpawnArguments("second"));
  assert.equal(await chain.getBalance((await app.getNode()).vault), parseUsdc("99"));
  await app.callSuccessfully("closeWorker", { nodeId: "first" });
  await app.spawnWorker("second");
});

test("an RPC outage stops no worker", async () => {
  const [proxy, payee, held] = [await registerCleanup(startRpcProxy(chain)), generateAddress(), createDeferredStep()];
  const steps = { steady: [held, createSubmitCall("ok")] };
  const app = await startTeam(chain, "openai", steps, { config: { rpcUrl: proxy.url } });
  await app.spawnWorker("steady");
  const isDown = async () => (await app.listWarnings()).includes("chain");
  await proxy.stopListening();
  await mineUntil(app, isDown);
  await proxy.startListening();
  await mineUntil(app, async () => !(await isDown()));
  held.open(createPaymentCall(payee, "0.1 USDC"));
  await app.waitForWorkerStop("steady", "completed");
  assert.equal(await chain.getBalance(payee), parseUsdc("0.1"));
});

// This test runs last, because it advances the chain's clock.
test("revocation, a pause and expiry each stop their worker, and no other", async () => {
  const app = await startTeam(chain, "codex", { "*": [waitForever] });
  await Promise.all([app.spawnWorker("revoked"), app.spawnWorker("paused")]);
  await app.spawnWorker("expired", "1 USDC", { restrictions: { expiresAt: (await chain.getTimestamp()) + 600 } });
  await Promise.all(["revoked", "paused", "expired"].map((name) => app.waitForModelRequest(name)));
  const ends = {
    revoked: () => app.callUntilConfirmed("revokeSubtree", { nodeId: "revoked" }),
    paused: () => app.runOwnerAction("pause", "paused"),
    expired: () => chain.advanceTime(601),
  };
  for (const [name, end] of Object.entries(ends)) {
    assert.equal((await app.getWorker(name)).state, "running");
    await end();
    await app.waitForWorkerStop(name, "interrupted");
    await app.callExpectingError("NODE_INACTIVE", "messageWorker", { nodeId: name, message: "Go on." });
  }
  await app.waitForCleanup();
  await app.runOwnerAction("resume", "paused");
  await app.syncWithChain();
  await app.callSuccessfully("messageWorker", { nodeId: "paused", message: "Go on." });
  await app.waitForModelRequest("paused", 2);
});
