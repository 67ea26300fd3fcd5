// A worker's lifecycle on both harnesses: funding, running, messages, waiting for approval and closing.
import assert from "node:assert/strict";
import { createReply, createTextPart, createToolCall, listToolNames, listToolResults } from "../peers/model.mjs";
import { submitDecision, waitUntil, generateAddress, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { listReceivedAmounts } from "../support/outcomes.mjs";
import {
  buildSpawnArguments,
  DELEGATING,
  createDeferredStep,
  waitForever,
  HARNESSES,
  getLastResult,
  createPaymentCall,
  createShellCall,
  createSpawnCall,
  startTeam,
  createSubmitCall,
  getRequestText,
} from "../support/workers.mjs";

const chain = await startDevnet();
const createPurchaseCall = () =>
  createToolCall("purchaseService", { operationKey: "buy", serviceId: "research", maxAmount: "0.01 USDC" });

test("a Codex worker runs a command, reads its tree, buys and reports, and the root gets 9.99 back", async () => {
  const submitReport = (request) => {
    const [command, tree, purchase] = listToolResults(request);
    const balance = tree.json.nodes.find((node) => node.name === "scout").balances.USDC;
    return createSubmitCall(`${command.text.trim().split("\n").at(-1)} ${balance} ${purchase.json.delivery}`);
  };
  const app = await startTeam(chain, "codex", {
    scout: [createShellCall("echo $((6 * 7))"), createToolCall("getTree"), createPurchaseCall(), submitReport],
  });
  const root = (await app.getNode()).vault;
  const restrictions = { maxPerAction: { USDC: "0.01 USDC" } };
  const { vault, dispatchStatus } = await app.spawnWorker("scout", "10 USDC", { restrictions });
  assert.equal(dispatchStatus, "started");

  const { output, usage } = await app.waitForWorkerStop("scout", "completed");
  assert.equal(output, "42 10000000 delivered");
  assert.deepEqual([usage.modelCalls, usage.inputTokens, usage.outputTokens], [4, 400, 40]);
  assert.deepEqual([await chain.getBalance(root), await chain.getBalance(vault)], [parseUsdc("90"), parseUsdc("9.99")]);

  const { workers } = await app.callSuccessfully("closeWorker", { nodeId: "scout" });
  assert.deepEqual([workers[0].state, workers[0].output], ["closed", output]);
  assert.deepEqual([await chain.getBalance(root), await chain.getBalance(vault)], [parseUsdc("99.99"), 0n]);
  await app.callExpectingError("INVALID_ARGUMENT", "messageWorker", { nodeId: "scout", message: "More." });
  await app.waitForCleanup();
});

test("a worker that is closed just as it submits stays closed", async () => {
  const app = await startTeam(chain, "codex", { prompt: [createSubmitCall("ok")] });
  await app.spawnWorker("prompt");
  await waitUntil(async () => (await app.getWorker("prompt")).output);
  assert.equal((await app.callSuccessfully("closeWorker", { nodeId: "prompt" })).workers[0].state, "closed");
});

for (const inference of HARNESSES) {
  test(`${inference}: a worker with pay and swap buys a result and swaps, and cannot swap back`, async () => {
    const createSwapCall = (tokenIn, amountIn, minAmountOut) =>
      createToolCall("swap", { operationKey: tokenIn, tokenIn, amountIn, minAmountOut });
    const createReverseSwapCall = (request) =>
      createSwapCall("DEMO-USD", getLastResult(request).json.amountOut, "9000");
    const app = await startTeam(chain, inference, {
      trader: [
        createPurchaseCall(),
        createSwapCall("USDC", "10000", "9000"),
        createReverseSwapCall,
        createSubmitCall("ok"),
      ],
    });
    const restrictions = {
      capabilities: ["pay", "swap"],
      allowedAssets: ["USDC", "DEMO-USD"],
      maxPerAction: { USDC: "10000", "DEMO-USD": "0" },
    };
    const { vault } = await app.spawnWorker("trader", "10 USDC", { restrictions });
    await app.waitForWorkerStop("trader", "completed");

    const [bought, swapped, reversed] = listToolResults(app.listModelRequests("trader").at(-1)).map(({ json }) => json);
    assert.deepEqual(
      [bought.delivery, swapped.status, reversed.error.code],
      ["delivered", "confirmed", "MANDATE_LIMIT"],
    );
    assert.equal(await chain.getBalance(vault), parseUsdc("9.98"));
    assert.equal(await chain.getBalance(vault, "DEMO-USD"), BigInt(swapped.amountOut));
    assert.ok(BigInt(swapped.amountOut) >= 9000n);
  });

  test(`${inference}: a worker is told who it is, gets only its tools, and starts once for one key`, async () => {
    const app = await startTeam(
      chain,
      inference,
      { clerk: [createSubmitCall("ok")] },
      { config: { reasoningEffort: "high" } },
    );
    const payee = generateAddress();
    const args = buildSpawnArguments("clerk", "2 USDC", {
      restrictions: { maxPerAction: { USDC: "0.25 USDC" }, payees: [payee] },
    });
    const spawns = await Promise.all([1, 2, 3].map(() => app.callUntilConfirmed("spawnChild", args)));
    await app.waitForWorkerStop("clerk", "completed");
    await app.restart();
    assert.equal((await app.callUntilConfirmed("spawnChild", args)).replayed, true);
    await app.callExpectingError("OPERATION_CONFLICT", "spawnChild", { ...args, task: "Another task." });

    const [request, ...others] = app.listModelRequests("clerk");
    assert.deepEqual([others, await chain.getBalance(spawns[0].vault)], [[], parseUsdc("2")]);
    for (const fact of [args.task, spawns[0].vault, "2 USDC", "0.25 USDC", payee, '"effort":"high"', "cannot act as"]) {
      assert.ok(getRequestText(request).includes(fact), fact);
    }
    const common = ["getTree", "getEffectivePolicy", "getCapitalActivity", "getOperationStatus", "submitResult"];
    const paying = ["checkPolicy", "getPaymentServices", "purchaseService", "fetchPaid", "readContent", "sendPayment"];
    const shells = inference === "codex" ? ["exec_command", "write_stdin"] : [];
    assert.deepEqual(listToolNames(request).sort(), [...common, ...paying, ...shells].sort());
  });

  test(`${inference}: a result must conform to its schema, and outlasts a crash with its transcript`, async () => {
    const steps = [
      createReply([createTextPart("Thinking."), createSubmitCall('{"price": "low"}')], { inputTokens: 7 }),
      createSubmitCall('{"price": 3}'),
    ];
    const app = await startTeam(chain, inference, { judge: steps });
    const schema = { type: "object", properties: { price: { type: "number" } }, required: ["price"] };
    await app.callExpectingError(
      "INVALID_ARGUMENT",
      "spawnChild",
      buildSpawnArguments("judge", "0", { outputSchema: '{"type": 5}' }),
    );
    await app.spawnWorker("judge", "0", { outputSchema: JSON.stringify(schema) });
    const before = await app.waitForWorkerStop("judge", "completed");
    assert.deepEqual([before.output, before.usage.inputTokens], [{ price: 3 }, 107]);
    assert.match(getLastResult(app.listModelRequests("judge")[1]).json.error.message, /does not conform.*price/);

    await app.kill();
    await app.start();
    assert.deepEqual(await app.getWorker("judge"), before);
    const transcript = await app.getTranscript("judge");
    const texts = transcript.map((entry) => entry.text).filter(Boolean);
    const refusals = transcript.filter(({ type }) => type === "tool").map(({ isError }) => isError);
    assert.deepEqual([...texts, ...refusals], ["The task of judge.", "Thinking.", true, false]);
    const events = (await app.listEvents()).filter(({ node }) => node === "judge");
    assert.ok(events.some((event) => event.type === "model" && event.text === "Thinking."));
    assert.ok(events.some((event) => event.type === "tool" && event.tool === "submitResult"));
    assert.equal(events.findLast(({ type }) => type === "worker").state, "completed");
  });

  test(`${inference}: a message steers a running worker, and starts a new turn for one that is done`, async () => {
    const first = createDeferredStep();
    const createAnswerStep = (word) => (request) =>
      getRequestText(request).includes(word) ? createSubmitCall(word) : createToolCall("getTree");
    let next = createAnswerStep("Look north.");
    const app = await startTeam(chain, inference, { guide: [first, (request) => next(request)] });
    await app.spawnWorker("guide");
    await app.waitForModelRequest("guide");
    assert.equal((await app.callSuccessfully("waitWorker", { nodeIds: ["guide"], waitSeconds: 0 })).timedOut, true);
    await app.callSuccessfully("messageWorker", { nodeId: "guide", message: "Look north." });
    // A result that was written before the message came must not make it vanish.
    first.open(createSubmitCall("too early"));
    assert.equal((await app.waitForWorkerStop("guide", "completed")).output, "Look north.");

    next = createAnswerStep("Now south.");
    await app.callSuccessfully("messageWorker", { nodeId: "guide", message: "Now south." });
    const { output, usage } = await app.waitForWorkerStop("guide", "completed");
    assert.equal(output, "Now south.");
    assert.equal(usage.modelCalls, app.listModelRequests("guide").length);
    const conversation = getRequestText(app.listModelRequests("guide").at(-1));
    for (const once of ["The task of guide.", "Look north.", "Now south."]) {
      assert.equal(conversation.split(`"text":"`).filter((part) => part.split('"')[0].endsWith(once)).length, 1, once);
    }
  });

  test(`${inference}: workers start workers, and interrupting or closing one covers its subtree`, async () => {
    const createWaitCall = () => createToolCall("waitWorker", { nodeIds: ["lead.aide"], waitSeconds: 280 });
    const relayResult = (request) => createSubmitCall(`aide says ${getLastResult(request).json.workers[0].output}`);
    const app = await startTeam(chain, inference, {
      lead: [createSpawnCall("aide", "1 USDC"), createWaitCall, createWaitCall, relayResult],
      "lead.aide": [waitForever, createSubmitCall("hello")],
    });
    const root = (await app.getNode()).vault;
    await app.spawnWorker("lead", "3 USDC", { restrictions: DELEGATING });
    await Promise.all([app.waitForModelRequest("lead", 2), app.waitForModelRequest("lead.aide")]);
    const listStates = ({ workers }) => workers.map(({ name, state }) => `${name} ${state}`);
    assert.deepEqual(listStates(await app.callSuccessfully("interruptWorker", { nodeId: "lead" })), [
      "lead interrupted",
      "lead.aide interrupted",
    ]);
    await app.waitForCleanup();

    await app.callSuccessfully("messageWorker", { nodeId: "lead.aide", message: "Go on." });
    await app.callSuccessfully("messageWorker", { nodeId: "lead", message: "Go on." });
    assert.equal((await app.waitForWorkerStop("lead", "completed")).output, "aide says hello");
    await app.callSuccessfully("closeWorker", { nodeId: "lead.aide", reclaim: false });
    assert.equal(await chain.getBalance(root), parseUsdc("97"));
    assert.deepEqual(listStates(await app.callSuccessfully("closeWorker", { nodeId: "lead" })), [
      "lead closed",
      "lead.aide closed",
    ]);
    assert.equal(await chain.getBalance(root), parseUsdc("100"));
  });

  for (const [decision, status, paid] of [
    ["approve", "confirmed", [parseUsdc("0.5")]],
    ["reject", "failed", []],
  ]) {
    test(`${inference}: a worker is parked at no cost across a restart, and goes on after "${decision}"`, async () => {
      const payee = generateAddress();
      const check = createToolCall("getOperationStatus", { operationKey: "pay" });
      const steps = [
        createPaymentCall(payee, "0.5 USDC"),
        check,
        (request) => createSubmitCall(getLastResult(request).json.status),
      ];
      const app = await startTeam(chain, inference, { careful: steps });
      await app.spawnWorker("careful", "1 USDC", { restrictions: { approvalAbove: { USDC: "0.1 USDC" } } });
      const awaitingApproval = await app.waitForWorkerStop("careful", "awaiting_approval");
      await app.waitForCleanup();
      await app.kill();
      await app.start();
      assert.deepEqual(
        [await app.getWorker("careful"), app.listModelRequests("careful").length],
        [awaitingApproval, 1],
      );

      const { approvalId } = await app.callSuccessfully("getOperationStatus", { as: "careful", operationKey: "pay" });
      await submitDecision(app, approvalId, decision);
      assert.equal((await app.waitForWorkerState("careful", "completed")).output, status);
      assert.match(
        getRequestText(app.listModelRequests("careful")[1]),
        new RegExp(`owner decided.*"status":"${status}"`),
      );
      assert.deepEqual(await listReceivedAmounts(chain, payee), paid);
    });
  }
}
