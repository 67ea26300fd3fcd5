// The built-in harness under the providers' rules: replayed reasoning, stop reasons, rate limits and a full context.
import assert from "node:assert/strict";
import { createHttpError, createReply, createTextPart, createToolCall } from "../peers/model.mjs";
import { submitDecision, generateAddress, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { listReceivedAmounts } from "../support/outcomes.mjs";
import { createPaymentCall, PROVIDERS, startTeam, createSubmitCall, getRequestText } from "../support/workers.mjs";

const chain = await startDevnet();

const createTruncatedReply = (...parts) => createReply(parts, { stopReason: "max_tokens" });
const getPrefix = ({ body }) => JSON.stringify([body.system ?? body.instructions, body.tools]);
const countReasoning = (request) => getRequestText(request).match(/"type":"(thinking|reasoning)"/g)?.length ?? 0;

/** Messages a stopped worker, which must then complete, and returns its last request. */
async function resumeWorker(app, name) {
  await app.callSuccessfully("messageWorker", { nodeId: name, message: "Go on." });
  await app.waitForWorkerStop(name, "completed");
  return app.listModelRequests(name).at(-1);
}

/** Each provider's ways of reporting a full context. */
const FULL_CONTEXT = {
  anthropic: {
    "HTTP 400": createHttpError(400, "prompt is too long: 1000001 tokens > 1000000 maximum"),
    "a stop reason": createReply(createTextPart("The sum is"), { stopReason: "model_context_window_exceeded" }),
  },
  openai: { "HTTP 400": createHttpError(400, "Your input is too large.", {}, { code: "context_length_exceeded" }) },
};

for (const inference of PROVIDERS) {
  test(`${inference}: the prefix and all reasoning outlast spending, an approval, a top-up and a restart`, async () => {
    const payee = generateAddress();
    const payments = [
      createPaymentCall(payee, "0.1 USDC"),
      createPaymentCall(payee, "0.5 USDC", { operationKey: "large" }),
    ];
    const app = await startTeam(chain, inference, { spender: [...payments, () => createSubmitCall("ok")] });
    await app.spawnWorker("spender", "1 USDC", { restrictions: { approvalAbove: { USDC: "0.2 USDC" } } });
    await app.waitForWorkerStop("spender", "awaiting_approval");
    await submitDecision(
      app,
      (await app.callSuccessfully("getOperationStatus", { as: "spender", operationKey: "large" })).approvalId,
    );
    await app.waitForWorkerState("spender", "completed");
    await app.callUntilConfirmed("allocateCapital", { childId: "spender", asset: "USDC", amount: "1 USDC" });
    await app.restart();
    await resumeWorker(app, "spender");

    const requests = app.listModelRequests("spender");
    assert.equal(new Set(requests.map(getPrefix)).size, 1);
    assert.deepEqual(requests.map(countReasoning), [0, 1, 2, 3]);
    assert.deepEqual(await listReceivedAmounts(chain, payee), [parseUsdc("0.1"), parseUsdc("0.5")]);
  });

  test(`${inference}: a worker resumes after its tools have changed, and again after that`, async () => {
    const app = await startTeam(chain, inference, { clerk: [createToolCall("getTree"), () => createSubmitCall("ok")] });
    await app.spawnWorker("clerk");
    await app.waitForWorkerStop("clerk", "completed");
    await app.callUntilConfirmed("tightenPolicy", { nodeId: "clerk", restrictions: { capabilities: [] } });
    assert.ok(!(await resumeWorker(app, "clerk")).body.tools.some(({ name }) => name === "sendPayment"));
    await app.restart();
    assert.ok(countReasoning(await resumeWorker(app, "clerk")) > 0, "reasoning under the new prefix is replayed");
  });

  test(`${inference}: a tool call that max_tokens cut is not run, and the model goes on`, async () => {
    const payee = generateAddress();
    const steps = [
      createTruncatedReply(createPaymentCall(payee, "0.1 USDC")),
      createTruncatedReply(),
      createPaymentCall(payee, "0.2 USDC"),
      createSubmitCall("ok"),
    ];
    const app = await startTeam(chain, inference, { verbose: steps });
    await app.spawnWorker("verbose");
    await app.waitForWorkerStop("verbose", "completed");
    assert.deepEqual(await listReceivedAmounts(chain, payee), [parseUsdc("0.2")]);
  });

  test(`${inference}: three replies cut while reasoning fail the worker by name, and it resumes`, async () => {
    const app = await startTeam(chain, inference, {
      verbose: [createTruncatedReply(), createTruncatedReply(), createTruncatedReply(), createSubmitCall("ok")],
    });
    await app.spawnWorker("verbose");
    const { error, usage } = await app.waitForWorkerStop("verbose", "failed");
    assert.match(error, /max_tokens/);
    assert.equal(usage.modelCalls, 3);
    await resumeWorker(app, "verbose");
  });

  test(`${inference}: a refusal is named with its text, and the worker resumes`, async () => {
    const refusal = createReply(createTextPart("I cannot help with that."), { stopReason: "refusal" });
    const app = await startTeam(chain, inference, { cautious: [refusal, createSubmitCall("ok")] });
    await app.spawnWorker("cautious");
    assert.match((await app.waitForWorkerStop("cautious", "failed")).error, /refus.*I cannot help with that/);
    await resumeWorker(app, "cautious");
  });

  for (const [signal, fullContext] of Object.entries(FULL_CONTEXT[inference])) {
    test(`${inference}: after a full context, as ${signal}, a new conversation lists what was paid`, async () => {
      const payee = generateAddress();
      const steps = [
        [createTextPart("An early remark."), createPaymentCall(payee, "0.1 USDC")],
        fullContext,
        () => createSubmitCall("ok"),
      ];
      const app = await startTeam(chain, inference, { reader: steps });
      await app.spawnWorker("reader");
      assert.match((await app.waitForWorkerStop("reader", "failed")).error, /context/);
      await app.restart();

      const conversation = getRequestText(await resumeWorker(app, "reader"));
      assert.match(conversation, /The task of reader.*"operationKey":"pay".*"status":"confirmed".*Go on\./);
      assert.doesNotMatch(conversation, /An early remark/);
      assert.doesNotMatch(getRequestText(await resumeWorker(app, "reader")), /An early remark/);
      assert.match(JSON.stringify(await app.getTranscript("reader")), /An early remark/);
      assert.deepEqual(await listReceivedAmounts(chain, payee), [parseUsdc("0.1")]);
    });
  }

  test(`${inference}: an overload is retried beyond three times, other 5xx three times, and a 402 never`, async () => {
    const createBusyError = (status) => createHttpError(status, "busy", { "retry-after": "0" });
    const app = await startTeam(chain, inference, {
      overloaded: [...[429, 503, 529, 429, 503].map(createBusyError), createSubmitCall("ok")],
      broken: [createBusyError(500)],
      unpaid: [createBusyError(402)],
    });
    await Promise.all(["overloaded", "broken", "unpaid"].map((name) => app.spawnWorker(name)));
    assert.equal((await app.waitForWorkerStop("overloaded", "completed")).usage.modelCalls, 1);
    assert.match((await app.waitForWorkerStop("broken", "failed")).error, /HTTP 500/);
    assert.match((await app.waitForWorkerStop("unpaid", "failed")).error, /HTTP 402/);
    assert.deepEqual([app.listModelRequests("broken").length, app.listModelRequests("unpaid").length], [4, 1]);
  });
}

test("a worker waits out 10 s of overload, with or without Retry-After, and a longer wait can be interrupted", async () => {
  function failFor10Seconds(error) {
    let firstRequestAt;
    return () => (Date.now() - (firstRequestAt ??= Date.now()) < 9900 ? error : createSubmitCall("ok"));
  }
  const app = await startTeam(chain, "anthropic", {
    advised: [failFor10Seconds(createHttpError(429, "busy", { "retry-after": "10" }))],
    unadvised: [failFor10Seconds(createHttpError(529))],
    delayed: [createHttpError(429, "busy", { "retry-after": "240" }), createSubmitCall("ok")],
  });
  await Promise.all(["advised", "unadvised", "delayed"].map((name) => app.spawnWorker(name)));
  await app.waitForWorkerStop("advised", "completed");
  await app.waitForWorkerStop("unadvised", "completed");
  assert.deepEqual([app.listModelRequests("advised").length, app.listModelRequests("delayed").length], [2, 1]);
  assert.equal((await app.callSuccessfully("interruptWorker", { nodeId: "delayed" })).workers[0].state, "interrupted");
  await resumeWorker(app, "delayed");
});

for (const reasoningEffort of [undefined, "high"]) {
  test(`openai: a model without reasoning works with reasoningEffort ${reasoningEffort}`, async () => {
    const payee = generateAddress();
    const options = { config: { reasoningEffort }, modelOptions: { reasoning: "unsupported" } };
    const app = await startTeam(
      chain,
      "openai",
      { plain: [createPaymentCall(payee, "0.1 USDC"), () => createSubmitCall("ok")] },
      options,
    );
    await app.spawnWorker("plain");
    assert.equal((await app.waitForWorkerStop("plain", "completed")).usage.modelCalls, 2);
    await resumeWorker(app, "plain");
    assert.deepEqual(await listReceivedAmounts(chain, payee), [parseUsdc("0.1")]);
  });
}
