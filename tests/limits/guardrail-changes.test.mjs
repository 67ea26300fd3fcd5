// Replacing the guardrails: who may, which version a signature replaces, and what a damaged file blocks.
import assert from "node:assert/strict";
import { damageGuardrails, GUARDRAIL_DAMAGE, signGuardrails } from "../support/guardrails.mjs";
import { generateAddress, buildPayment, startCompanion, startDevnet, test } from "../support/index.mjs";
import { buildFetchArguments } from "../support/outcomes.mjs";
import { openSeller } from "../support/sellers.mjs";
import { assertFailed } from "../support/user.mjs";

const chain = await startDevnet();

const getGuardrails = async (app) => (await app.sendHttp("/v1/guardrails")).json;

/** Plans a change as the dashboard does, and returns the HTTP reply. */
function planChange(app, rules, replaces) {
  return app.sendHttp("/v1/requests", { json: { action: "guardrails", rules: JSON.stringify(rules), replaces } });
}

/** Opens the wallet prompt of a planned change. Returns its `typedData`, and `submitSignature()` for the HTTP reply. */
async function openPrompt(app, { json: { id } }) {
  const advanceRequest = (fields) =>
    app.sendHttp(`/v1/requests/${id}`, { json: { account: chain.owner.address, ...fields } });
  const { typedData } = (await advanceRequest()).json.step;
  const signature = await chain.owner.signTypedData({ ...typedData, domain: chain.domain });
  return { typedData, submitSignature: () => advanceRequest({ signature }) };
}

function assertStale({ status, json }) {
  assert.deepEqual([status, json.error?.code], [409, "GUARDRAILS_CHANGED"]);
}

/** Asserts that a payment to `blocked` is refused, and that one to `allowed` arrives. */
async function assertBlocksOnly(app, blocked, allowed) {
  await app.callExpectingError("GUARDRAIL", "sendPayment", buildPayment(blocked, "1"));
  await app.callUntilConfirmed("sendPayment", buildPayment(allowed, "1"));
  assert.deepEqual([await chain.getBalance(blocked), await chain.getBalance(allowed)], [0n, 1n]);
}

test("no bearer token can change a guardrail, nor bring back one that the owner replaced", async () => {
  const app = await startCompanion(chain);
  const blockedRecipient = generateAddress();
  const postGuardrails = async (json) => (await app.sendHttp("/v1/guardrails", { json })).status;
  const lenient = await signGuardrails(app, {}, { issuedAt: Date.now() - 1000 });
  assert.equal(await postGuardrails(lenient), 200);
  const strict = await signGuardrails(app, { blockRecipients: [blockedRecipient] });
  assert.equal(await postGuardrails(strict), 200);

  const later = strict.issuedAt + 1;
  assert.equal(await postGuardrails({ rules: "{}", issuedAt: later }), 400);
  for (const forgery of [
    { rules: "{}", issuedAt: later, signature: "0x" },
    await signGuardrails(app, {}, { signer: chain.createWallet(1), issuedAt: later }),
    { ...strict, rules: "{}", issuedAt: later },
    { ...lenient, issuedAt: later },
    lenient,
  ]) {
    assert.equal(await postGuardrails(forgery), 403);
  }
  const { id } = (await planChange(app, {})).json;
  const answer = { account: chain.owner.address, signature: lenient.signature };
  assert.equal((await app.sendHttp(`/v1/requests/${id}`, { json: answer })).status, 403);
  await app.callExpectingError("GUARDRAIL", "sendPayment", buildPayment(blockedRecipient, "1"));
});

for (const [order, arrange] of [
  ["the order of planning", (prompts) => prompts],
  ["the reverse order", (prompts) => prompts.toReversed()],
]) {
  test(`of two changes to one version that are signed in ${order}, the second is refused`, async () => {
    const app = await startCompanion(chain);
    await app.runOwnerAction("guardrails", {});
    const { version } = await getGuardrails(app);
    const prompts = [];
    for (const blocked of [generateAddress(), generateAddress()]) {
      prompts.push({ blocked, ...(await openPrompt(app, await planChange(app, { blockRecipients: [blocked] }))) });
    }
    const [first, second] = arrange(prompts);
    assert.deepEqual(
      [first.typedData.primaryType, Number(first.typedData.message.replaces)],
      ["GuardrailChange", version],
    );

    assert.equal((await first.submitSignature()).status, 200);
    assertStale(await second.submitSignature());
    await assertBlocksOnly(await app.restart(), first.blocked, second.blocked);
  });
}

test("a change that names a replaced version is refused when it is planned, and when it is sent signed", async () => {
  const app = await startCompanion(chain);
  const [blocked, allowed] = [generateAddress(), generateAddress()];
  const postGuardrails = (json) => app.sendHttp("/v1/guardrails", { json });
  assert.equal((await getGuardrails(app)).version, 0);
  assert.equal(
    (await postGuardrails(await signGuardrails(app, { blockRecipients: [blocked] }, { replaces: 0 }))).status,
    200,
  );
  const { version } = await getGuardrails(app);
  assert.ok(version > 0);

  assertStale(await planChange(app, {}, 0));
  const stale = await signGuardrails(app, {}, { replaces: 0 });
  assertStale(await postGuardrails(stale));
  assert.equal((await postGuardrails({ ...stale, replaces: version })).status, 403, "the signature covers the version");
  assert.equal((await getGuardrails(await app.restart())).version, version);
  await assertBlocksOnly(app, blocked, allowed);
  assert.equal((await planChange(app, {}, version)).status, 200);
});

test("a command whose prompt is answered after another change fails, and keeps that change", async () => {
  const app = await startCompanion(chain);
  const [blocked, allowed] = [generateAddress(), generateAddress()];
  const command = app.spawnCli(["owner", "guardrails", JSON.stringify({ blockRecipients: [allowed] })]);
  await command.waitForOutput(/Sign\?/);
  await app.runOwnerAction("guardrails", { blockRecipients: [blocked] });
  command.stdin.end("y\n");
  assertFailed(await command.waitForResult(), /GUARDRAILS_CHANGED/);
  await assertBlocksOnly(app, blocked, allowed);
});

for (const [description, damage] of Object.entries(GUARDRAIL_DAMAGE)) {
  test(`a guardrails file that is ${description} is named as the cause until the owner signs again`, async () => {
    const [app, seller, payee] = [await startCompanion(chain), await openSeller(chain), generateAddress()];
    await app.runOwnerAction("guardrails", { blockRecipients: [payee] });
    await damageGuardrails(app, damage);
    await app.start();

    for (const [tool, args] of [
      ["sendPayment", buildPayment(payee, "1")],
      ["sendPayment", buildPayment(generateAddress(), "1")],
      ["fetchPaid", buildFetchArguments(seller.url)],
      ["purchaseService", { operationKey: "service", serviceId: "research", maxAmount: "10000" }],
    ]) {
      const { message } = await app.callExpectingError("GUARDRAIL", tool, args);
      assert.match(message, /guardrails\.json.*damaged/);
      assert.doesNotMatch(message, /blockDomains|blockRecipients/);
    }
    const { decision, rule } = await app.callSuccessfully("checkPolicy", {
      asset: "USDC",
      amount: "1",
      recipient: payee,
    });
    assert.deepEqual([decision, /guardrails\.json/.test(rule)], ["deny", true]);
    assert.deepEqual(seller.requests, []);
    assert.deepEqual(await app.listWarnings(), ["guardrails_damaged"]);
    assert.match(app.log, /companion owner guardrails/);

    const { version, problem, rules } = await getGuardrails(app);
    assert.deepEqual([version, rules], [0, "{}"]);
    assert.match(problem, /guardrails\.json/);
    const prompt = await openPrompt(app, await planChange(app, {}, version));
    assert.equal((await prompt.submitSignature()).status, 200);
    assert.deepEqual(await app.listWarnings(), []);
    await app.callUntilConfirmed("sendPayment", buildPayment(payee, "1"));
    assert.equal(await chain.getBalance(payee), 1n);
  });
}
