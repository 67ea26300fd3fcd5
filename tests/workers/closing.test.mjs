// Closing a worker returns all its money or says what remains, and ends its credentials and requests.
import assert from "node:assert/strict";
import {
  submitDecision,
  waitUntil,
  generateAddress,
  buildPayment,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { issueCredential } from "../support/requests.mjs";
import { DELEGATING, waitForever, createPaymentCall, startTeam } from "../support/workers.mjs";

const chain = await startDevnet();

const startIdleTeam = () => startTeam(chain, "openai", { "*": [waitForever] });

/** Checks the result of a `closeWorker` that left 1 USDC in `vault`. */
async function assertUnreclaimed({ workers, remaining, remainingDisplay, remainingVaults, next }, vault) {
  assert.deepEqual(
    [workers[0].state, remaining.USDC, remainingDisplay.USDC, remainingVaults],
    ["closed", "1000000", "1 USDC", 1],
  );
  assert.match(next, /closeWorker|reclaimAssets/);
  assert.equal(await chain.getBalance(vault), parseUsdc("1"));
}

/** Closes `nodeId` as the root, which must get `amount` USDC back and leave nothing. */
async function assertReclaims(app, nodeId, amount) {
  const { vault } = await app.getNode();
  const balanceBefore = await chain.getBalance(vault);
  const { reclaim, reclaimed, reclaimedDisplay, remaining, remainingVaults } = await app.callSuccessfully(
    "closeWorker",
    { nodeId },
  );
  assert.equal(await chain.getBalance(vault), balanceBefore + parseUsdc(amount));
  assert.deepEqual(
    [reclaim.status, reclaimed.USDC, reclaimedDisplay.USDC, remaining.USDC ?? "0", remainingVaults],
    ["confirmed", String(parseUsdc(amount)), `${amount} USDC`, "0", 0],
  );
}

test("closing without a reclaim says what remains, and a second call returns it", async () => {
  const app = await startIdleTeam();
  const { vault } = await app.spawnWorker("idle");
  await assertUnreclaimed(await app.callSuccessfully("closeWorker", { nodeId: "idle", reclaim: false }), vault);
  await app.restart();
  await assertReclaims(app, "idle", "1");
});

test("a caller that lacks the reclaim capability is told what remains, and an ancestor gets it", async () => {
  const app = await startIdleTeam();
  await app.createChild("manager", "2 USDC", { capabilities: ["pay", "delegate"] });
  const { vault } = await app.spawnWorker("idle", "1 USDC", { as: "manager" });
  const options = { token: await issueCredential(app, "manager") };
  await assertUnreclaimed(await app.callSuccessfully("closeWorker", { nodeId: "manager.idle" }, options), vault);
  await assertReclaims(app, "manager.idle", "1");
});

test("closing while the tree is paused reports the refusal, and is retried after the resume", async () => {
  const app = await startIdleTeam();
  const { vault } = await app.spawnWorker("idle");
  await app.runOwnerAction("pause");
  await app.syncWithChain();
  const result = await app.callSuccessfully("closeWorker", { nodeId: "idle" });
  await assertUnreclaimed(result, vault);
  assert.equal(result.reclaim.error.code, "NODE_INACTIVE");
  await app.runOwnerAction("resume");
  await app.syncWithChain();
  await assertReclaims(app, "idle", "1");
});

test("closing a worker that is itself paused returns its money", async () => {
  const app = await startIdleTeam();
  await app.spawnWorker("idle");
  await app.runOwnerAction("pause", "idle");
  await app.syncWithChain();
  await assertReclaims(app, "idle", "1");
});

test("closing a worker with 70 vaults below it returns all their money", async () => {
  const app = await startTeam(chain, "openai", { "*": [waitForever] }, { config: { childGasWei: String(10n ** 18n) } });
  await app.spawnWorker("lead", "8 USDC", { restrictions: DELEGATING });
  const options = { as: "lead", waitSeconds: 200 };
  await Promise.all(
    Array.from({ length: 70 }, (_, index) => app.createChild(`v${index}`, "0.1 USDC", undefined, options)),
  );
  await assertReclaims(app, "lead", "8");
});

for (const tool of ["closeWorker", "revokeSubtree"]) {
  const endSubtree = (app, nodeId) =>
    app.callSuccessfully(tool, { nodeId, ...(tool === "closeWorker" && { reclaim: false }) });

  test(`${tool} ends the tokens of the subtree, also after a restart, and no others`, async () => {
    const [app, payee] = [await startIdleTeam(), generateAddress()];
    await app.spawnWorker("lead", "2 USDC", { restrictions: DELEGATING });
    await app.createChild("below", "1 USDC", undefined, { as: "lead" });
    await app.createChild("leader", "1 USDC");
    const tokens = await Promise.all(["lead", "lead.below"].map((name) => issueCredential(app, name)));
    const siblingToken = await issueCredential(app, "leader");
    async function assertTokensEnded() {
      for (const token of tokens)
        await app.callExpectingError("UNAUTHORIZED", "sendPayment", buildPayment(payee, "1 USDC"), { token });
      await app.callSuccessfully("getTree", {}, { token: siblingToken });
    }
    await endSubtree(app, "lead");
    await assertTokensEnded();
    await app.restart();
    await assertTokensEnded();
    assert.equal(await chain.getBalance(payee), 0n);
  });

  test(`${tool} cancels the worker's waiting approval, so that it can no longer be paid`, async () => {
    const payee = generateAddress();
    const app = await startTeam(chain, "openai", { careful: [createPaymentCall(payee, "0.5 USDC")] });
    await app.spawnWorker("careful", "1 USDC", { restrictions: { approvalAbove: { USDC: "0.1 USDC" } } });
    await app.waitForWorkerStop("careful", "awaiting_approval");
    const getOperation = () => app.callSuccessfully("getOperationStatus", { as: "careful", operationKey: "pay" });
    await endSubtree(app, "careful");
    await waitUntil(async () => (await getOperation()).status !== "awaiting_approval");

    const { status, error, approvalId, approvalState } = await getOperation();
    assert.deepEqual([status, error.code, approvalState], ["failed", "NODE_INACTIVE", "cancelled"]);
    assert.equal((await submitDecision(app, approvalId)).error.code, "ALREADY_DECIDED");
    await app.syncWithChain();
    assert.deepEqual([await chain.getBalance(payee), app.listModelRequests("careful").length], [0n, 1]);
  });
}
