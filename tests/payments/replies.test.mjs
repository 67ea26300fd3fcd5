// Whatever a seller answers to a paid request, the chain decides the status, and one key is charged at most once.
import assert from "node:assert/strict";
import { decodeHeader, encodeHeader, sendJson } from "../peers/http.mjs";
import { startOfficialSeller } from "../peers/official-x402.mjs";
import { createCachingHandler } from "../peers/scripted-seller.mjs";
import { waitUntil, startCompanion, startDevnet, test } from "../support/index.mjs";
import {
  assertNothingHeld,
  startOperation,
  waitUntilConcluded,
  buildFetchArguments,
  expireAndConclude,
  PRICE,
  listReceivedAmounts,
  getOperationStatus,
} from "../support/outcomes.mjs";
import { openSeller } from "../support/sellers.mjs";

const chain = await startDevnet();
const app = await startCompanion(chain);

const defineScriptedSeller = (onPaid, more) => () => openSeller(chain, { onPaid, ...more });
const defineOfficialSeller = (route) => () =>
  openSeller(chain, { routes: { "GET /paid": route, "POST /paid": route } }, startOfficialSeller);
const listPaymentHeaders = (seller) => seller.requests.flatMap(({ headers }) => headers["payment-signature"] ?? []);
const sendServerError = (_request, response) => response.status(500).json({ error: "the handler broke" });
const createResponder =
  (status, body = {}) =>
  ({ response }) =>
    sendJson(response, status, body);
const createSettlingResponder = (answer) => async (paid) => {
  await paid.settlePayment();
  return answer(paid);
};
const destroyConnection = ({ response }) => response.destroy();
/** Returns a handler that calls `first` for the first paid request, and `later` for its repeats. */
const selectByAttempt = (first, later) => (paid) => (paid.count === 1 ? first : later)(paid);
const sendNonceUsed = ({ demandPayment }) => demandPayment("invalid_exact_evm_nonce_already_used");
const sendSettlementPending = ({ response }) => {
  const result = { success: false, errorReason: "settlement_pending", transaction: `0x${"ab".repeat(32)}` };
  sendJson(response, 402, {}, { "payment-response": encodeHeader(result) });
};
const settleLate = (seller) => seller.settlePayment(seller.payments[0]);

function createFirstReplyDropper() {
  const cached = createCachingHandler();
  return selectByAttempt((paid) => cached({ ...paid, deliverContent: () => destroyConnection(paid) }), cached);
}

// `meanwhile` runs once the seller has the payment. `sent` is the exact number of paid requests, where one is promised.
const PAID = { status: "confirmed", delivery: "delivered" };
const PAID_NOT_DELIVERED = { status: "confirmed", delivery: "not_delivered" };
const UNPAID = { status: "failed", delivery: "not_delivered" };
const DELIVERED_NOT_PAID = { status: "failed", delivery: "delivered" };
const ROWS = {
  "200 with a settlement": { seller: defineOfficialSeller({}), ends: PAID, sent: 1 },
  "200 with a false claim of success": {
    seller: defineScriptedSeller(({ deliverContent }) => deliverContent()),
    ends: DELIVERED_NOT_PAID,
    sent: 1,
  },
  "200 with a settlement that comes later": {
    seller: defineScriptedSeller(({ deliverContent }) => deliverContent()),
    meanwhile: settleLate,
    ends: PAID,
  },
  "200 with no result header": {
    seller: defineScriptedSeller(createSettlingResponder(createResponder(200))),
    ends: PAID,
  },
  "200 with a result header that denies the settlement": {
    seller: defineScriptedSeller(
      createSettlingResponder(({ setReceipt, response }) => {
        setReceipt({ success: false, errorReason: "unexpected_settle_error" });
        response.end("content");
      }),
    ),
    ends: PAID,
  },
  "302 to the content": {
    seller: defineScriptedSeller(
      createSettlingResponder(({ deliverContent }) =>
        deliverContent({ status: 302, headers: { location: "/content" } }),
      ),
      {
        onUnpaid: (unpaid) =>
          unpaid.request.url === "/content" ? unpaid.response.end("content") : unpaid.demandPayment(),
      },
    ),
    ends: PAID,
    sent: 1,
  },
  "302 to another paywall": {
    seller: defineOfficialSeller({ handler: (_request, response) => response.redirect("/paid?again") }),
    ends: PAID_NOT_DELIVERED,
    sent: 1,
  },
  "the handler's 500 before settlement": {
    seller: defineOfficialSeller({ handler: sendServerError }),
    method: "POST",
    ends: UNPAID,
    says: /HTTP 500/,
    sent: 1,
  },
  "the handler's 500, and the payment is then spent on something else": {
    seller: defineScriptedSeller(createResponder(500)),
    method: "POST",
    meanwhile: settleLate,
    ends: PAID_NOT_DELIVERED,
  },
  "the handler's 500 after an upfront settlement": {
    seller: defineOfficialSeller({ handler: sendServerError, paymentFlow: "upfront" }),
    ends: PAID_NOT_DELIVERED,
    says: /HTTP 500/,
  },
  "500 once, then the content": {
    seller: defineScriptedSeller(selectByAttempt(createResponder(500), createCachingHandler())),
    ends: PAID,
    sent: 2,
  },
  "402 because verification failed": {
    seller: defineScriptedSeller(({ demandPayment }) => demandPayment("insufficient_funds")),
    ends: UNPAID,
    says: /insufficient_funds/,
  },
  "402 because verification failed, and it settles all the same": {
    seller: defineScriptedSeller(({ demandPayment }) => demandPayment("insufficient_funds")),
    meanwhile: settleLate,
    ends: PAID_NOT_DELIVERED,
  },
  "402 with a higher price": {
    seller: defineScriptedSeller(({ demandPayment }) => demandPayment("No matching payment requirements"), {
      editOffer: (offer, { request }) =>
        void (request.headers["payment-signature"] && (offer.accepts[0].amount = "20000")),
    }),
    ends: UNPAID,
  },
  "402 settlement_pending, which settles later": {
    seller: defineScriptedSeller(sendSettlementPending),
    meanwhile: settleLate,
    ends: PAID_NOT_DELIVERED,
  },
  "402 settlement_pending, then the content": {
    seller: defineScriptedSeller(
      selectByAttempt(createSettlingResponder(sendSettlementPending), ({ deliverContent }) => deliverContent()),
    ),
    ends: PAID,
  },
  "402 settlement_pending, which never settles": {
    seller: defineScriptedSeller(sendSettlementPending),
    ends: UNPAID,
    says: /settlement_pending/,
  },
  "a bare 402 with a settlement": {
    seller: defineScriptedSeller(selectByAttempt(createSettlingResponder(createResponder(402)), sendNonceUsed)),
    ends: PAID_NOT_DELIVERED,
  },
  "a bare 402 without one": { seller: defineScriptedSeller(createResponder(402)), ends: UNPAID },
  "502 with a settlement": {
    seller: defineScriptedSeller(selectByAttempt(createSettlingResponder(createResponder(502)), sendNonceUsed)),
    ends: PAID_NOT_DELIVERED,
  },
  "502 without one": { seller: defineScriptedSeller(createResponder(502)), method: "POST", ends: UNPAID, sent: 1 },
  "412 permit2_allowance_required": {
    seller: defineScriptedSeller(createResponder(412, { error: "permit2_allowance_required" })),
    ends: UNPAID,
    says: /permit2_allowance_required/,
    sent: 1,
  },
  "a lost reply, then 402 for the used nonce": {
    seller: defineScriptedSeller(selectByAttempt(createSettlingResponder(destroyConnection), sendNonceUsed)),
    ends: PAID_NOT_DELIVERED,
  },
  "a lost reply, then the content from its cache": {
    seller: defineScriptedSeller(createFirstReplyDropper()),
    ends: PAID,
    sent: 2,
  },
  "a lost reply to a POST": {
    seller: defineScriptedSeller(createFirstReplyDropper()),
    method: "POST",
    ends: PAID_NOT_DELIVERED,
    sent: 1,
  },
  "a lost request": {
    seller: defineScriptedSeller(selectByAttempt(destroyConnection, createCachingHandler())),
    ends: PAID,
    sent: 2,
  },
  "half of the content": {
    seller: defineScriptedSeller(
      createSettlingResponder(({ response }) =>
        response.writeHead(200, { "content-length": 8 }).write("half", () => response.destroy()),
      ),
    ),
    method: "POST",
    ends: PAID_NOT_DELIVERED,
    says: /broke off/,
  },
};

for (const [reply, { seller: start, method, meanwhile, ends, says, sent }] of Object.entries(ROWS)) {
  test(`${reply}: ${ends.status}, ${ends.delivery}`, async () => {
    const [seller, before] = [await start(), await assertNothingHeld(app)];
    const args = await startOperation(app, "fetchPaid", buildFetchArguments(`${seller.url}/paid`, { method }));
    const isPaid = ends.status === "confirmed";
    if (meanwhile || !isPaid) {
      await waitUntil(async () => {
        const { error, delivery } = await getOperationStatus(app, args);
        return Boolean(error ?? delivery);
      });
      await chain.finalizeBlocks();
      await app.syncWithChain();
      assert.equal((await getOperationStatus(app, args)).status, "pending", "the seller can still settle");
      assert.equal(BigInt((await app.getNode()).spendable.USDC), before - PRICE, "so the price is on hold");
      await meanwhile?.(seller);
    }

    const { status, delivery, error } = await (isPaid ? waitUntilConcluded : expireAndConclude)(app, args);
    assert.deepEqual({ status, delivery }, ends);
    assert.equal(error === undefined, ends === PAID);
    if (says) assert.match(error.message, says);

    const contacts = seller.requests.length;
    const retry = await app.callSuccessfully("fetchPaid", args);
    assert.deepEqual([retry.status, retry.delivery, retry.replayed], [status, delivery, true]);
    assert.equal(seller.requests.length, contacts);
    assert.equal(new Set(listPaymentHeaders(seller)).size, 1, "one signature, however often it is sent");
    if (sent) assert.equal(listPaymentHeaders(seller).length, sent);
    assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), isPaid ? [PRICE] : []);
    assert.equal(await assertNothingHeld(app), isPaid ? before - PRICE : before);
  });
}

test("a payment that has failed can no longer be settled", async () => {
  const seller = await defineScriptedSeller(createResponder(403))();
  const args = await startOperation(app, "fetchPaid", buildFetchArguments(seller.url));
  await waitUntil(() => seller.payments.length > 0);
  assert.equal((await expireAndConclude(app, args)).status, "failed");
  await assert.rejects(settleLate(seller), /expired/);
});

test("the official seller refuses a settled payment, and a retry does not send it again", async () => {
  const seller = await defineOfficialSeller({})();
  const args = buildFetchArguments(`${seller.url}/paid`);
  const { content } = await app.callUntilConfirmed("fetchPaid", args);
  const again = await fetch(args.url, { headers: { "payment-signature": listPaymentHeaders(seller)[0] } });
  assert.match(decodeHeader(again.headers.get("payment-required")).error, /nonce_already_used/);
  assert.equal((await app.callUntilConfirmed("fetchPaid", args)).content, content);
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
});

for (const [method, httpStatus] of [
  ["POST", 400],
  ["POST", 500],
  ["GET", 422],
]) {
  test(`${httpStatus} to a paid ${method} returns without a wait, and says what a corrected request costs`, async () => {
    const seller = await defineScriptedSeller(createResponder(httpStatus, { error: "prompt is missing" }))();
    const args = buildFetchArguments(seller.url, { method, waitSeconds: 280 });
    const result = await app.runOperation("pending", "fetchPaid", args, { signal: AbortSignal.timeout(60_000) });
    assert.deepEqual([result.delivery, result.httpStatus], ["not_delivered", httpStatus]);
    assert.match(result.content, /prompt is missing/);
    const validBefore = new Date(Number(seller.payments[0].payload.authorization.validBefore) * 1000);
    assert.ok(result.next.includes(validBefore.toISOString().slice(11, 16)), result.next);
    assert.match(result.next, /0\.01 USDC/);
    assert.doesNotMatch(result.next, /never with a new one/);

    // A repeated call waits, so it observes the settlement that follows.
    const [repeat] = await Promise.all([app.callSuccessfully("fetchPaid", args), settleLate(seller)]);
    assert.deepEqual([repeat.status, repeat.delivery], ["confirmed", "not_delivered"]);
    assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
  });
}
