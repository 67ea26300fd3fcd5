// The owner's rules on domains, services and recipients.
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
import { buildFetchArguments } from "../support/outcomes.mjs";
import { openSeller } from "../support/sellers.mjs";
import { assertFailed } from "../support/user.mjs";

const chain = await startDevnet({ chainId: 11155111 });

const fetchFrom = (seller, more) => buildFetchArguments(seller.url, { operationKey: "fetch", ...more });

test("outside --dev only paymentServices are allowed, and the owner is asked about the rest", async () => {
  const [payTo, stranger] = [generateAddress(), generateAddress()];
  const seller = await openSeller(chain, { payTo });
  const paymentServices = [{ id: "report", url: seller.url, payTo, maxAmount: "10000" }];
  const app = await startCompanion(chain, { config: { paymentServices } });
  await app.restart({ flags: ["--enable-sepolia-writes"] });

  await app.callUntilConfirmed("purchaseService", { serviceId: "report", maxAmount: "10000" });
  assert.equal(await chain.getBalance(payTo), parseUsdc("0.01"));
  const { decision } = await app.callSuccessfully("checkPolicy", {
    asset: "USDC",
    amount: "1",
    url: "https://seller.invalid/",
  });
  assert.equal(decision, "ask");

  const args = buildPayment(stranger, "1 USDC");
  const { approvalId } = await app.runOperation("awaiting_approval", "sendPayment", args);
  assert.equal(await chain.getBalance(stranger), 0n);
  await submitDecision(app, approvalId);
  await app.callUntilConfirmed("sendPayment", args);
  assert.equal(await chain.getBalance(stranger), parseUsdc("1"));
  await app.runOperation("awaiting_approval", "sendPayment", buildPayment(stranger, "1 USDC"));

  await app.createChild("child", "0");
  assert.equal(
    (await app.callSuccessfully("getEffectivePolicy", { nodeId: "child" })).gasAllowanceLeftDisplay,
    "0.005 ETH",
  );
});

test("an unlisted host is not even contacted until the owner allows it", async () => {
  const seller = await openSeller(chain);
  const app = await startCompanion(chain);
  await app.runOwnerAction("guardrails", { allowDomains: [] });
  const { approvalId } = await app.runOperation("awaiting_approval", "fetchPaid", fetchFrom(seller));
  await app.syncWithChain();
  assert.deepEqual(seller.requests, []);

  await submitDecision(app, approvalId);
  await app.callUntilConfirmed("fetchPaid", fetchFrom(seller));
  assert.equal(await chain.getBalance(seller.payTo), parseUsdc("0.01"));
});

test("a block outranks an allowance, and rules for a subtree bind only that subtree", async () => {
  const seller = await openSeller(chain);
  const [friend, foe] = [generateAddress(), generateAddress()];
  const app = await startCompanion(chain);
  await app.createChild("strict", "2 USDC", { capabilities: ["delegate", "pay"] });
  await app.createChild("inner", "1 USDC", undefined, { as: "strict" });
  await app.createChild("strict-not", "1 USDC");
  await app.runOwnerAction("guardrails", {
    blockRecipients: [foe],
    blockServices: ["premium"],
    nodes: { strict: { allowRecipients: [friend, foe], blockDomains: ["127.0.0.1"], unlisted: "deny" } },
  });
  await app.restart();

  const as = "strict.inner";
  for (const [tool, args, rule] of [
    ["sendPayment", buildPayment(foe, "1"), /blockRecipients.*"root"/],
    ["sendPayment", buildPayment(foe, "1", { as }), /blockRecipients.*"root"/],
    ["sendPayment", buildPayment(seller.payTo, "1", { as }), /allowRecipients.*"strict"/],
    ["fetchPaid", fetchFrom(seller, { as }), /blockDomains.*"strict"/],
    ["purchaseService", { operationKey: "premium", serviceId: "premium", maxAmount: "1 USDC" }, /blockServices/],
  ]) {
    assert.match((await app.callExpectingError("GUARDRAIL", tool, args)).message, rule);
  }
  assert.deepEqual(seller.requests, []);

  await app.callUntilConfirmed("sendPayment", buildPayment(friend, "1", { as }));
  await app.callUntilConfirmed("fetchPaid", fetchFrom(seller, { as: "strict-not" }));
  const balances = await Promise.all([friend, foe, seller.payTo].map((address) => chain.getBalance(address)));
  assert.deepEqual(balances, [1n, 0n, parseUsdc("0.01")]);
});

test("a domain entry that no host can match is refused in every list, and the rules in force stay", async () => {
  const app = await startCompanion(chain);
  await app.runOwnerAction("guardrails", { blockDomains: ["Kept.test.", "*.ads.test", "bücher.test", "my_host.test"] });
  const before = (await app.sendHttp("/v1/guardrails")).json;
  for (const domain of ["b.test;", "a.test,b.test", '"b.test"', "b..test", ".b.test", "b.test!", "(b.test)", ""]) {
    const lists = [
      { blockDomains: [domain] },
      { allowDomains: [domain] },
      { nodes: { a: { blockDomains: [domain] } } },
    ];
    for (const rules of lists) {
      const { json } = await app.sendHttp("/v1/requests", {
        json: { action: "guardrails", rules: JSON.stringify(rules) },
      });
      assert.equal(json.error?.code, "INVALID_ARGUMENT", JSON.stringify(rules));
      assert.match(json.error.message, /is not a domain/);
    }
  }
  assertFailed(await app.runCli(["owner", "guardrails", '{"blockDomains": ["b.test;"]}', "--yes"]), /b\.test;/);
  assert.deepEqual((await app.sendHttp("/v1/guardrails")).json, before);
});

test("allowServices and blockServices match a service id in any case", async () => {
  const app = await startCompanion(chain);
  const { vault } = await app.getNode();
  const createOrder = (serviceId) => ({ operationKey: serviceId, serviceId, maxAmount: "1 USDC" });
  await app.runOwnerAction("guardrails", {
    allowServices: ["Research", "premium"],
    blockServices: ["PREMIUM"],
    unlisted: "deny",
  });
  await app.callUntilConfirmed("purchaseService", createOrder("research"));
  assert.match(
    (await app.callExpectingError("GUARDRAIL", "purchaseService", createOrder("market"))).message,
    /allowServices/,
  );
  assert.match(
    (await app.callExpectingError("GUARDRAIL", "purchaseService", createOrder("premium"))).message,
    /blockServices/,
  );
  assert.equal(await chain.getBalance(vault), parseUsdc("99.99"));
  assert.deepEqual(await app.listWarnings(), []);
});

test("a redirect within one origin does not reach a blocked service", async () => {
  const seller = await openSeller(chain, {
    onUnpaid: ({ request, response, demandPayment }) =>
      request.url === "/premium" ? demandPayment() : response.writeHead(307, { location: "/premium" }).end(),
  });
  const createService = (id) => ({ id, url: `${seller.url}/${id}`, payTo: seller.payTo, maxAmount: "10000" });
  const app = await startCompanion(chain, { config: { paymentServices: ["basic", "premium"].map(createService) } });
  await app.runOwnerAction("guardrails", { blockServices: ["premium"], allowDomains: [] });

  const order = { operationKey: "service", serviceId: "basic", maxAmount: "10000" };
  assert.match((await app.callExpectingError("GUARDRAIL", "purchaseService", order)).message, /blockServices/);

  const approved = buildFetchArguments(`${seller.url}/other`);
  await submitDecision(app, (await app.runOperation("awaiting_approval", "fetchPaid", approved)).approvalId);
  const { error } = await app.runOperation("failed", "fetchPaid", approved);
  assert.equal(error.code, "GUARDRAIL");
  assert.match(error.message, /blockServices/);

  assert.deepEqual(
    seller.requests.map(({ url }) => url),
    ["/basic", "/other"],
  );
  assert.equal(await chain.getBalance(seller.payTo), 0n);
});
