// Purchases from the sellers that the protocols' own authors publish, unmodified.
import assert from "node:assert/strict";
import { decodeHeader } from "../peers/http.mjs";
import { LEGACY_CHAIN_ID, startLegacySeller } from "../peers/legacy-x402.mjs";
import { startMppxSeller } from "../peers/mppx.mjs";
import { startOfficialSeller } from "../peers/official-x402.mjs";
import { startPymppSeller, startPythonSeller } from "../peers/python.mjs";
import { startCompanion, startDevnet, test } from "../support/index.mjs";
import { buildFetchArguments, PRICE, listReceivedAmounts } from "../support/outcomes.mjs";
import { openSeller } from "../support/sellers.mjs";

const chain = await startDevnet({ chainId: LEGACY_CHAIN_ID });
const app = await startCompanion(chain);
const { vault } = await app.createChild("pockets", "1 USDC");
await app.createChild("plain", "1 USDC");
await app.runOwnerAction("guardrails", { nodes: { pockets: { allowPockets: true } } });

const openPeerSeller = (start, options) => openSeller(chain, options, start);

for (const [name, start, header, options] of [
  ["the x402 v2 TypeScript seller", startOfficialSeller, "payment-signature"],
  ["the x402 v2 Python seller", startPythonSeller, "payment-signature"],
  ["the legacy x402 v1 seller", startLegacySeller, "x-payment"],
  ["mppx", startMppxSeller, "authorization"],
  ["mppx without its x402 offer", startMppxSeller, "authorization", { mppOnly: true }],
  ["pympp", startPymppSeller, "authorization"],
]) {
  const isMpp = header === "authorization";
  test(`${name} sells a GET and a POST to ${isMpp ? "a pocket" : "a vault"}`, async () => {
    const seller = await openPeerSeller(start, options);
    const before = await chain.getBalance(vault);
    for (const request of [{ method: "GET" }, { method: "POST", body: '{"question": "größe?"}' }]) {
      const result = await app.callUntilConfirmed(
        "fetchPaid",
        buildFetchArguments(`${seller.url}/paid`, { as: "pockets", ...request }),
      );
      assert.deepEqual([result.delivery, result.httpStatus, result.amount], ["delivered", 200, String(PRICE)]);
      assert.deepEqual(JSON.parse(result.content), { content: "paid content", body: "", ...request });
      assert.ok(seller.requests.at(-1).headers[header]);

      const { args } = (await chain.listTransfers({ to: seller.payTo })).at(-1);
      assert.equal(args.from, isMpp ? result.pocket : vault);
      if (isMpp) assert.equal(await chain.getBalance(result.pocket), 0n);
    }
    assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE, PRICE]);
    assert.equal(await chain.getBalance(vault), before - 2n * PRICE);
    assert.equal(seller.requests.length, 4);
  });
}

test("without the owner's opt-in an MPP seller is not paid, and the refusal says what it takes", async () => {
  for (const options of [{}, { mppOnly: true }]) {
    const seller = await openPeerSeller(startMppxSeller, options);
    const refusal = await app.callExpectingError(
      "NO_USABLE_OFFER",
      "fetchPaid",
      buildFetchArguments(`${seller.url}/paid`, { as: "plain" }),
    );
    assert.match(refusal.message, /allowPockets.*companion owner guardrails/);
    assert.equal(seller.requests.length, 1);
  }
});

test("a seller that requires a payment identifier gets one for each key", async () => {
  const seller = await openPeerSeller(startOfficialSeller, {
    routes: { "GET /paid": { paymentIdentifier: "required" } },
  });
  const identifiers = new Set();
  for (let round = 0; round < 2; round++) {
    assert.equal(
      (await app.callUntilConfirmed("fetchPaid", buildFetchArguments(`${seller.url}/paid`))).delivery,
      "delivered",
    );
    const { info } = decodeHeader(seller.requests.at(-1).headers["payment-signature"]).extensions["payment-identifier"];
    assert.match(info.id, /^[\w-]{16,128}$/);
    identifiers.add(info.id);
  }
  assert.equal(identifiers.size, 2);
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE, PRICE]);
});
