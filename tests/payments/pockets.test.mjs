// A pocket's money ends with the seller or back in the vault, whatever crashes.
import assert from "node:assert/strict";
import { settleThenDeliver, createCachingHandler } from "../peers/scripted-seller.mjs";
import { waitUntil, startDevnet, test } from "../support/index.mjs";
import {
  assertNothingHeld,
  startOperation,
  waitUntilConcluded,
  buildFetchArguments,
  expireAndConclude,
  MAX_VALIDITY_SECONDS,
  PRICE,
  listReceivedAmounts,
  getOperationStatus,
} from "../support/outcomes.mjs";
import { startBehindProxy, crashAtBroadcast, SEND } from "../support/proxied.mjs";
import { openMppSeller, openSeller } from "../support/sellers.mjs";

const chain = await startDevnet();
const { app, proxy } = await startBehindProxy(chain);
const { vault } = await app.getNode();
await app.runOwnerAction("guardrails", { allowPockets: true, nodes: { plain: { allowPockets: false } } });
await app.createChild("plain", "1 USDC");
await app.stop();

const getPayer = (payment) => payment.payload.authorization.from;
const rejectSignature = ({ demandPayment }) => demandPayment("invalid_exact_evm_signature");
const rejectContractPayers = async (paid) =>
  (await chain.owner.getCode({ address: getPayer(paid.payment) })) ? rejectSignature(paid) : settleThenDeliver(paid);

/**
 * Defines a test that runs `body` with a running daemon, and asserts on chain that the returned purchase has
 * `expectedOutcome`.
 */
function definePocketTest(name, expectedOutcome, body) {
  test(name, async () => {
    proxy.clearFaults();
    await app.start();
    const before = await assertNothingHeld(app);
    const { seller, result } = await body();
    assert.deepEqual([result.status, result.delivery], expectedOutcome);
    const isPaid = result.status === "confirmed";
    assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), isPaid ? [PRICE] : []);
    assert.equal(await chain.getBalance(result.pocket), 0n);
    assert.equal(await assertNothingHeld(app), isPaid ? before - PRICE : before);
  });
}

// Each crash point returns the seller's `onPaid`, and a `crash` promise if the crash completes after the daemon exits.
const defineBroadcastCrash = (number, reachesChain) => () => ({
  crash: crashAtBroadcast({ app, proxy }, { number, reachesChain }),
});
const definePaidRequestCrash = (isSettled) => () => {
  const [cached, kill] = [createCachingHandler(), () => app.kill()];
  return {
    onPaid: (paid) => (paid.count > 1 ? cached(paid) : isSettled ? cached({ ...paid, deliverContent: kill }) : kill()),
  };
};
const defineRefundCrash = (reachesChain) => () => ({
  ...defineBroadcastCrash(2, reachesChain)(),
  onPaid: ({ response }) => chain.advanceTime(MAX_VALIDITY_SECONDS + 1).then(() => response.writeHead(403).end()),
});

const DELIVERED_OUTCOME = ["confirmed", "delivered"];
const UNSPENT = ["failed", "not_delivered"];
for (const [step, point, expectedOutcome, { isLong, method } = {}] of [
  ["before the funding is broadcast", defineBroadcastCrash(1, false), DELIVERED_OUTCOME],
  [
    "before the funding is broadcast, for longer than it is good",
    defineBroadcastCrash(1, false),
    UNSPENT,
    { isLong: true },
  ],
  ["after the funding is broadcast", defineBroadcastCrash(1, true), DELIVERED_OUTCOME],
  [
    "after the funding is broadcast, for longer than the offer is good",
    defineBroadcastCrash(1, true),
    UNSPENT,
    { isLong: true },
  ],
  ["before the seller settles", definePaidRequestCrash(false), DELIVERED_OUTCOME],
  [
    "before the seller settles, for longer than the payment is good",
    definePaidRequestCrash(false),
    UNSPENT,
    { isLong: true },
  ],
  ["before the seller settles a POST", definePaidRequestCrash(false), UNSPENT, { isLong: true, method: "POST" }],
  ["after the seller settles", definePaidRequestCrash(true), DELIVERED_OUTCOME],
  ["after the seller settles a POST", definePaidRequestCrash(true), ["confirmed", "not_delivered"], { method: "POST" }],
  ["before the refund is broadcast", defineRefundCrash(false), UNSPENT],
  ["after the refund is broadcast", defineRefundCrash(true), UNSPENT],
]) {
  definePocketTest(`a crash ${step} strands nothing`, expectedOutcome, async () => {
    const { onPaid, crash } = point();
    const seller = await openMppSeller(chain, { onPaid });
    const args = buildFetchArguments(seller.url, { method });
    // The seller's error is returned before the refund begins. Every other crash cuts the call off.
    await app.callTool("fetchPaid", args).catch(() => {});
    await Promise.all([app.process.exited, crash]);
    if (isLong) await chain.advanceTime(MAX_VALIDITY_SECONDS + 1);
    await app.start();
    return { seller, result: await waitUntilConcluded(app, args) };
  });
}

definePocketTest("a refund counts as no payment in the totals", UNSPENT, async () => {
  const listTotals = async () => (await app.sendHttp("/v1/totals")).json.byNode.filter(({ amount }) => amount !== "0");
  const before = await listTotals();
  const seller = await openMppSeller(chain, { onPaid: ({ response }) => response.writeHead(403).end() });
  const args = await startOperation(app, "fetchPaid", buildFetchArguments(seller.url));
  await waitUntil(() => seller.payments.length > 0);
  const result = await expireAndConclude(app, args);
  assert.match(result.error.message, /back in the vault/);
  assert.deepEqual(await listReceivedAmounts(chain, result.pocket), [PRICE]);
  assert.deepEqual(await listTotals(), before);
  return { seller, result };
});

definePocketTest("an x402 seller that refuses the vault is paid from a pocket", DELIVERED_OUTCOME, async () => {
  const seller = await openSeller(chain, { onPaid: rejectContractPayers });
  const result = await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url));
  assert.deepEqual(seller.payments.map(getPayer), [vault, result.pocket]);
  await assert.rejects(seller.settlePayment(seller.payments[0]), "the vault's signature died with the funding");
  return { seller, result };
});

definePocketTest(
  "a seller that refuses the vault and settles all the same is paid once",
  ["confirmed", "not_delivered"],
  async () => {
    const seller = await openSeller(chain, { onPaid: rejectSignature });
    // The seller wins the race against the funding.
    proxy.setHook(SEND, (call) => seller.settlePayment(seller.payments[0]).then(() => call.forward()), {
      times: 1,
    });
    const result = await waitUntilConcluded(
      app,
      await startOperation(app, "fetchPaid", buildFetchArguments(seller.url)),
    );
    assert.deepEqual(await listReceivedAmounts(chain, result.pocket), []);
    return { seller, result };
  },
);

test("a seller that has refused a vault gets a pocket at once the next time", async () => {
  await app.start();
  const seller = await openSeller(chain, { onPaid: rejectContractPayers });
  const first = await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url));
  const second = await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url));
  assert.notEqual(first.pocket, second.pocket);
  assert.deepEqual(seller.payments.map(getPayer), [vault, first.pocket, second.pocket]);
});

test("without the opt-in, a seller that refuses the vault gets no pocket, and the error says what it takes", async () => {
  await app.start();
  const seller = await openSeller(chain, { onPaid: rejectContractPayers });
  const args = await startOperation(app, "fetchPaid", buildFetchArguments(seller.url, { as: "plain" }));
  await waitUntil(async () => assert.match((await getOperationStatus(app, args)).error.message, /allowPockets/));
  const { status, pocket, error } = await expireAndConclude(app, args);
  assert.deepEqual([status, pocket], ["failed", undefined]);
  assert.match(error.message, /allowPockets/);
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), []);
});

test("a payee list rules pockets out, and limits bind a pocket as they do the vault", async () => {
  await app.start();
  const seller = await openMppSeller(chain);
  await app.createChild("listed", "1 USDC", { payees: [seller.payTo] });
  await app.createChild("capped", "1 USDC", { maxPerAction: { USDC: "0.009999 USDC" } });
  assert.match(
    (await app.callExpectingError("NO_USABLE_OFFER", "fetchPaid", buildFetchArguments(seller.url, { as: "listed" })))
      .message,
    /payee list/,
  );
  await app.callExpectingError("MANDATE_LIMIT", "fetchPaid", buildFetchArguments(seller.url, { as: "capped" }));
  assert.deepEqual(seller.payments, []);
});
