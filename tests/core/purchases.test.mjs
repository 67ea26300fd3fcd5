// Purchases from x402 sellers, each paid exactly once.
import assert from "node:assert/strict";
import { readRequest, startHttpServer } from "../peers/http.mjs";
import { startOfficialSeller } from "../peers/official-x402.mjs";
import { startPythonFacilitator } from "../peers/python.mjs";
import { generateAddress, registerCleanup, startCompanion, startDevnet, test, parseUsdc } from "../support/index.mjs";

const chain = await startDevnet();
const PURCHASE = { as: "buyer", operationKey: "report", serviceId: "report", maxAmount: "0.01 USDC" };

/** A daemon whose child `buyer` has 1 USDC, and whose service `report` is the official seller. */
async function startFixture(options) {
  const payTo = generateAddress();
  const seller = await registerCleanup(startOfficialSeller({ ...chain, payTo, ...options }));
  const paymentServices = [{ id: "report", url: `${seller.url}/paid`, payTo, maxAmount: "0.01 USDC" }];
  const app = await startCompanion(chain, { config: { paymentServices } });
  const { vault } = await app.createChild("buyer", "1 USDC");
  return { app, seller, vault, payTo };
}

async function assertPaidOnce({ vault, payTo }, result) {
  const transfers = await chain.listTransfers({ to: payTo });
  assert.deepEqual(
    transfers.map(({ args, transactionHash }) => [args.from, args.value, transactionHash]),
    [[vault, parseUsdc("0.01"), result.transactionHash]],
  );
  assert.equal(await chain.getBalance(vault), parseUsdc("0.99"));
  assert.deepEqual([result.delivery, JSON.parse(result.content).content], ["delivered", "paid content"]);
}

test("the official seller and facilitator are paid from a child's vault", async () => {
  const world = await startFixture();
  const { services } = await world.app.callSuccessfully("getPaymentServices");
  assert.equal(services.find(({ id }) => id === "report").payTo, world.payTo);
  const result = await world.app.callUntilConfirmed("purchaseService", PURCHASE);
  await assertPaidOnce(world, result);
  assert.ok(result.untrusted);
  assert.equal(world.seller.facilitator.requests.at(-1).reply.transaction, result.transactionHash);
});

test("the Python facilitator settles from a child's vault", async () => {
  const facilitator = await registerCleanup(startPythonFacilitator(chain));
  const world = await startFixture({ facilitatorUrl: facilitator.url });
  await assertPaidOnce(world, await world.app.callUntilConfirmed("purchaseService", PURCHASE));
});

test("the same key returns the stored result and moves nothing, also after a restart", async () => {
  const world = await startFixture();
  const { app, seller } = world;
  const first = await app.callUntilConfirmed("purchaseService", PURCHASE);
  const contacts = seller.requests.length;
  assert.equal(first.replayed, false);

  const respelled = { ...PURCHASE, as: world.vault, maxAmount: "10000", waitSeconds: 5 };
  const again = await app.callUntilConfirmed("purchaseService", respelled);
  assert.equal(again.replayed, true);
  assert.match(again.next, /first used.*new key/);
  await app.restart();
  const later = await app.callUntilConfirmed("purchaseService", PURCHASE);
  const statusResult = await app.callSuccessfully("getOperationStatus", { operationKey: "report" });
  for (const result of [again, later, statusResult]) await assertPaidOnce(world, result);
  assert.equal(seller.requests.length, contacts);
});

test("50 racing calls with one key buy once", async () => {
  const world = await startFixture();
  const results = await Promise.all(
    Array.from({ length: 50 }, () => world.app.callUntilConfirmed("purchaseService", PURCHASE)),
  );
  assert.equal(results.filter(({ replayed }) => !replayed).length, 1);
  assert.equal(new Set(results.map(({ transactionHash, content }) => transactionHash + content)).size, 1);
  await assertPaidOnce(world, results[0]);
});

test("50 racing calls with one key fund one child", async () => {
  const app = await startCompanion(chain);
  const createChild = () => app.createChild("only", "1 USDC", undefined, { operationKey: "only" });
  const vaults = new Set((await Promise.all(Array.from({ length: 50 }, createChild))).map(({ vault }) => vault));
  assert.equal(vaults.size, 1);
  assert.equal(await chain.getBalance([...vaults][0]), parseUsdc("1"));
  assert.equal(await chain.getBalance((await app.getNode()).vault), parseUsdc("99"));
});

test("the same key with other arguments is a conflict", async () => {
  const world = await startFixture();
  const result = await world.app.callUntilConfirmed("purchaseService", PURCHASE);
  for (const [tool, args] of [
    ["purchaseService", { ...PURCHASE, maxAmount: "0.02 USDC" }],
    ["purchaseService", { ...PURCHASE, serviceId: "research" }],
    ["purchaseService", { ...PURCHASE, as: undefined }],
    ["sendPayment", { as: "buyer", operationKey: "report", recipient: world.payTo, asset: "USDC", amount: "10000" }],
  ]) {
    await world.app.callExpectingError("OPERATION_CONFLICT", tool, args);
  }
  await assertPaidOnce(world, result);
  assert.equal(await chain.getBalance((await world.app.getNode()).vault), parseUsdc("99"));
});

test("a price above the caller's maximum is refused, and the key stays unused", async () => {
  const world = await startFixture();
  const refusal = await world.app.callExpectingError("NO_USABLE_OFFER", "purchaseService", {
    ...PURCHASE,
    maxAmount: "9999",
  });
  assert.match(refusal.message, /0\.01 USDC/);
  assert.deepEqual(world.seller.facilitator.requests, []);
  await assertPaidOnce(world, await world.app.callUntilConfirmed("purchaseService", PURCHASE));
});

test("the demo seller answers a resent payment again, also after a restart, and charges once", async () => {
  const app = await startCompanion(chain);
  const { url, payTo } = (await app.callSuccessfully("getPaymentServices")).services.find(({ id }) => id === "market");
  let headers;
  // A relay in front of the seller shows this test the payment.
  const relay = await registerCleanup(
    startHttpServer(async (request, response) => {
      const signature = (await readRequest(request)).headers["payment-signature"];
      headers = signature && { "payment-signature": signature };
      const reply = await fetch(url, { headers });
      response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(await reply.text());
    }),
  );
  const { content } = await app.callUntilConfirmed("fetchPaid", { url: relay.url, maxAmount: "0.03 USDC" });

  const resendPayment = async () => (await fetch(url, { headers: { ...headers, connection: "close" } })).text();
  assert.deepEqual(await Promise.all([resendPayment(), resendPayment(), resendPayment()]), [content, content, content]);
  await app.restart();
  assert.equal(await resendPayment(), content);
  assert.equal((await fetch(url.replace("market", "premium"), { headers })).status, 402);
  assert.equal(await chain.getBalance(payTo), parseUsdc("0.03"));
});
