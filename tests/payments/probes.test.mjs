// The unpaid request: its errors, what changes while it is in flight, and its repeat after an approval.
import assert from "node:assert/strict";
import { submitDecision, generateAddress, buildPayment, startCompanion, startDevnet, test } from "../support/index.mjs";
import {
  assertNothingHeld,
  waitUntilConcluded,
  buildFetchArguments,
  PRICE,
  listReceivedAmounts,
} from "../support/outcomes.mjs";
import { openSeller, openSite } from "../support/sellers.mjs";

const chain = await startDevnet();
const app = await startCompanion(chain);
await app.createChild("careful", "1 USDC", { approvalAbove: { USDC: "0.001 USDC" } });

const assertKeyUnused = (daemon, { operationKey, as }) =>
  daemon.callExpectingError("NOT_FOUND", "getOperationStatus", { operationKey, as });

/** A seller that answers its first `errorCount` unpaid requests with `status`. */
function openFailingSeller(errorCount, status, headers) {
  return openSeller(chain, {
    onUnpaid: ({ count, response, demandPayment }) =>
      count > errorCount
        ? demandPayment()
        : response.writeHead(status, headers).end(`Try later. ${"x".repeat(50_000)}`),
  });
}

for (const [method, status, retryAfter, shownDelay = retryAfter] of [
  ["GET", 404],
  ["GET", 401],
  ["GET", 500],
  ["GET", 429, "3600"],
  ["GET", 503, "Fri, 01 Jan 2100 00:00:00 GMT", "\\d{9,} s"],
  ["POST", 400],
  ["POST", 429, "1"],
]) {
  test(`${status} to an unpaid ${method} is a refusal that quotes the seller, and the key stays free`, async () => {
    const seller = await openFailingSeller(1, status, retryAfter && { "retry-after": retryAfter });
    const args = buildFetchArguments(seller.url, { method });
    const { message, hint } = await app.callExpectingError("SELLER_UNAVAILABLE", "fetchPaid", args);
    assert.match(message, new RegExp(`${status}.*Try later`));
    assert.ok(message.length < 8000, `${message.length} characters`);
    if (retryAfter) assert.match(`${message} ${hint}`, new RegExp(`Retry-After.*${shownDelay}`));
    assert.equal(seller.requests.length, 1);
    await assertKeyUnused(app, args);

    assert.equal((await app.callUntilConfirmed("fetchPaid", args)).replayed, false);
    assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
  });
}

test("a short Retry-After on a GET is waited for twice, and no more", async () => {
  const [recovering, overloaded] = await Promise.all(
    [2, 3].map((count) => openFailingSeller(count, 429, { "retry-after": "1" })),
  );
  const startedAt = Date.now();
  await app.callUntilConfirmed("fetchPaid", buildFetchArguments(recovering.url));
  assert.ok(Date.now() - startedAt >= 2000, "both waits were observed");
  assert.deepEqual(await listReceivedAmounts(chain, recovering.payTo), [PRICE]);
  await app.callExpectingError("SELLER_UNAVAILABLE", "fetchPaid", buildFetchArguments(overloaded.url));
  assert.equal(overloaded.requests.length, 3);
});

for (const [form, body] of [
  ["an error field", '{"error": "quota exceeded"}'],
  ["a nested error", '{"error": {"message": "quota exceeded"}}'],
  ["plain text", "quota exceeded"],
  ["an empty list of offers", '{"x402Version": 1, "accepts": [], "error": "quota exceeded"}'],
]) {
  test(`a 402 with ${form} and no offer gives the seller's reason, and no hint about maxAmount`, async () => {
    const site = await openSite((response) => response.writeHead(402).end(body));
    const { message, hint } = await app.callExpectingError(
      "NO_USABLE_OFFER",
      "fetchPaid",
      buildFetchArguments(site.url),
    );
    assert.match(message, /quota exceeded/);
    assert.doesNotMatch(hint, /maxAmount/);
  });
}

test("the hint names maxAmount only when the price is the cause", async () => {
  const getHint = async (options) =>
    (
      await app.callExpectingError(
        "NO_USABLE_OFFER",
        "fetchPaid",
        buildFetchArguments((await openSeller(chain, options)).url),
      )
    ).hint;
  assert.match(await getHint({ amount: PRICE + 1n }), /maxAmount/);
  assert.doesNotMatch(await getHint({ editOffer: ({ accepts }) => void (accepts[0].scheme = "upto") }), /maxAmount/);
});

test("an offer that declares POST is refused for a GET before signing, and paid for a POST", async () => {
  const extensions = { bazaar: { info: { input: { type: "http", method: "POST", bodyType: "json" } } } };
  const seller = await openSeller(chain, { editOffer: (offer) => ({ ...offer, extensions }) });
  const args = buildFetchArguments(seller.url);
  const { message, hint } = await app.callExpectingError("NO_USABLE_OFFER", "fetchPaid", args);
  assert.match(`${message} ${hint}`, /use POST/i);
  assert.equal(seller.requests.length, 1);
  await app.callUntilConfirmed("fetchPaid", { ...args, body: "{}" });
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
});

/** Buys, with the owner's approval, from a seller whose offers after the first have the fields of `change`. */
async function buyAfterApproval(method, change) {
  const seller = await openSeller(chain, {
    editOffer({ accepts: [terms] }, { count }) {
      Object.assign(terms, { extra: { ...terms.extra, quote: count } }, count > 1 && change);
    },
  });
  const args = buildFetchArguments(seller.url, { as: "careful", method, maxAmount: "0.05 USDC" });
  const { approvalId } = await app.runOperation("awaiting_approval", "fetchPaid", args);
  await submitDecision(app, approvalId);
  return {
    seller,
    result: await app.callSuccessfully("getOperationStatus", {
      as: args.as,
      operationKey: args.operationKey,
      waitSeconds: 60,
    }),
  };
}

for (const [method, price] of [
  ["GET", PRICE],
  ["POST", PRICE],
  ["GET", 500n],
]) {
  test(`after an approval a ${method} pays the seller's new quote, at ${price} of the approved ${PRICE}`, async () => {
    const { seller, result } = await buyAfterApproval(method, { amount: String(price) });
    assert.deepEqual([result.status, result.delivery, result.amount], ["confirmed", "delivered", String(price)]);
    assert.deepEqual(
      seller.payments.map(({ accepted }) => accepted.extra.quote),
      [2],
    );
    assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [price]);
  });
}

for (const [name, change] of [
  ["a higher price", { amount: String(PRICE + 1n) }],
  // The chain checks the owner's signature against the exact amount.
  ["a lower price that still needs approval", { amount: String(PRICE - 1n) }],
  ["another payee", { payTo: generateAddress() }],
]) {
  test(`${name} after an approval is not signed`, async () => {
    const balanceBefore = await assertNothingHeld(app, "careful");
    const { seller, result } = await buyAfterApproval("GET", change);
    assert.deepEqual([result.status, result.error?.code, seller.payments], ["failed", "APPROVAL_EXPIRED", []]);
    assert.equal(await assertNothingHeld(app, "careful"), balanceBefore);
  });
}

/** Starts the third purchase of a new daemon's `buyer` at one seller, which holds that `unpaid` request. */
async function holdThirdProbe() {
  const daemon = await startCompanion(chain);
  await daemon.createChild("buyer", "1 USDC", { perDay: { USDC: "0.5 USDC" } });
  let onHeld;
  const held = new Promise((resolve) => (onHeld = resolve));
  const seller = await openSeller(chain, {
    onUnpaid: (unpaid) => (unpaid.count === 3 ? onHeld(unpaid) : unpaid.demandPayment()),
  });
  const [first, second, args] = [1, 2, 3].map(() => buildFetchArguments(seller.url, { as: "buyer" }));
  await daemon.callUntilConfirmed("fetchPaid", first);
  await waitUntilConcluded(daemon, await daemon.callUntilConfirmed("fetchPaid", second));
  const answer = daemon.callTool("fetchPaid", args).catch(() => {});
  return { daemon, seller, args, answer, unpaid: await held };
}

test("a crash during the unpaid request leaves the key unused, also at a seller whose terms repeat", async () => {
  const { daemon, seller, args } = await holdThirdProbe();
  // A refusal is answered once every earlier write is on the disk.
  await daemon.callExpectingError("INVALID_ARGUMENT", "sendPayment", {});
  await daemon.kill();
  await daemon.start();
  await assertKeyUnused(daemon, args);
  assert.equal((await daemon.callUntilConfirmed("fetchPaid", args)).replayed, false);
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE, PRICE, PRICE]);
});

test("a seller whose terms have repeated is paid what it asks now", async () => {
  const { seller, answer, unpaid } = await holdThirdProbe();
  unpaid.offer.accepts[0].amount = "9";
  unpaid.demandPayment();
  assert.deepEqual([(await answer).amount, await listReceivedAmounts(chain, seller.payTo)], ["9", [PRICE, PRICE, 9n]]);
});

for (const [change, cause, applyChange] of [
  ["the price rises above maxAmount", /maxAmount/, ({ unpaid }) => (unpaid.offer.accepts[0].amount = "10001")],
  [
    "the owner pauses the buyer",
    /paused/,
    ({ daemon }) => daemon.runOwnerAction("pause", "buyer").then(() => daemon.syncWithChain()),
  ],
  [
    "the owner blocks the payee",
    /blockRecipients/,
    ({ daemon, seller }) => daemon.runOwnerAction("guardrails", { blockRecipients: [seller.payTo] }),
  ],
  [
    "another payment uses up perDay",
    /perDay/,
    ({ daemon }) =>
      daemon.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), "0.48 USDC", { as: "buyer" })),
  ],
]) {
  test(`nothing is signed if ${change} during the unpaid request`, async () => {
    const purchase = await holdThirdProbe();
    await applyChange(purchase);
    purchase.unpaid.demandPayment();
    assert.match((await purchase.answer).error.message, cause);
    assert.equal(purchase.seller.payments.length, 2);
  });
}
