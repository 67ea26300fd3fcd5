// The HTTP around a payment: what is sent, where, and how often.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createCachingHandler } from "../peers/scripted-seller.mjs";
import { waitUntil, generateAddress, startCompanion, startDevnet, test } from "../support/index.mjs";
import {
  assertNothingHeld,
  waitUntilConcluded,
  buildFetchArguments,
  startUnansweredPurchase,
  PRICE,
  listReceivedAmounts,
} from "../support/outcomes.mjs";
import { getLocalhostUrl, openContentSeller, openRedirect, openSeller, openSite } from "../support/sellers.mjs";

// A test network's id, so that a daemon can also run without the allowances of --dev.
const chain = await startDevnet({ chainId: 11155111 });
const app = await startCompanion(chain);

test("a free URL costs nothing", async () => {
  const before = await assertNothingHeld(app);
  const site = await openSite();
  const { amount, httpStatus, delivery, content } = await app.callUntilConfirmed(
    "fetchPaid",
    buildFetchArguments(site.url),
  );
  assert.deepEqual([amount, httpStatus, delivery, content], ["0", 200, "delivered", "free content"]);
  assert.equal(site.requests.length, 1);
  assert.equal(await assertNothingHeld(app), before);
});

test("the paid request repeats the first one's bytes, for any method", async () => {
  const body = randomBytes(100_000);
  for (const method of ["POST", "PUT", "PATCH", "DELETE"]) {
    const seller = await openSeller(chain);
    const request = { method, headers: { "X-Api-Key": "mine" }, bodyBase64: body.toString("base64") };
    await app.callUntilConfirmed("fetchPaid", buildFetchArguments(`${seller.url}/a%2Fb?q=1+2&q=%C3%A9`, request));
    const [first, paid] = seller.requests;
    assert.deepEqual(
      [first.method, first.url, first.headers["x-api-key"], first.body],
      [method, "/a%2Fb?q=1+2&q=%C3%A9", "mine", body],
    );
    assert.deepEqual(paid, {
      ...first,
      headers: { ...first.headers, "payment-signature": paid.headers["payment-signature"] },
    });
  }
});

test("a request that the caller may not make is refused before any contact", async () => {
  const site = await openSite();
  for (const wrong of [
    { method: "CONNECT" },
    { headers: { host: "localhost" } },
    { headers: { "Payment-Signature": "forged" } },
    { headers: { "x-note": "one\r\nx-other: two" } },
    { body: "a", bodyBase64: "YQ==" },
    { url: site.url.replace("//", "//user:secret@") },
    { url: site.url.replace("http", "ftp") },
    { url: `${site.url}/${"a".repeat(9000)}` },
  ]) {
    await app.callExpectingError("INVALID_ARGUMENT", "fetchPaid", buildFetchArguments(site.url, wrong));
  }
  assert.deepEqual(site.requests, []);
});

test("a POST that gets no answer is not sent again, also not by a retry", async () => {
  const site = await openSite((response) => response.destroy());
  const args = buildFetchArguments(site.url, { body: "order" });
  for (const replayed of [false, true]) {
    const result = await app.runOperation("failed", "fetchPaid", args);
    assert.equal(result.replayed, replayed);
    assert.match(result.error.hint, /may have had its effect/);
  }
  assert.equal(site.requests.length, 1);
});

test("after a crash a paid GET is sent again with the same signature, and a POST is not", async () => {
  const crashing = await startCompanion(chain);
  for (const [method, sent, delivery] of [
    ["GET", 2, "delivered"],
    ["POST", 1, "not_delivered"],
  ]) {
    const cached = createCachingHandler();
    const seller = await openSeller(chain, {
      onPaid: (paid) => cached(paid.count > 1 ? paid : { ...paid, deliverContent: () => {} }),
    });
    const args = await startUnansweredPurchase(crashing, seller, buildFetchArguments(seller.url, { method }));
    await waitUntil(() => seller.settlements.length > 0);
    await crashing.kill();
    await crashing.start();
    const result = await waitUntilConcluded(crashing, args);
    assert.deepEqual([result.status, result.delivery], ["confirmed", delivery]);
    assert.deepEqual(seller.payments, Array(sent).fill(seller.payments[0]));
    assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
  }
});

test("a paywall behind a redirect is paid where it stands, and the caller's headers stay with their origin", async () => {
  const seller = await openSeller(chain);
  const site = await openRedirect(`${seller.url}/moved`, 307);
  await app.callUntilConfirmed(
    "fetchPaid",
    buildFetchArguments(site.url, { headers: { authorization: "Bearer mine" }, body: "order" }),
  );
  assert.deepEqual(
    site.requests.map(({ headers }) => headers.authorization),
    ["Bearer mine"],
  );
  const seen = seller.requests.map(({ method, url, headers, body }) => [
    method,
    url,
    headers.authorization,
    String(body),
  ]);
  assert.deepEqual(seen, Array(2).fill(["POST", "/moved", undefined, "order"]));
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
});

test("a payment never follows a redirect, and neither does a paid POST", async () => {
  for (const [status, delivery, followed] of [
    [303, "delivered", ["GET"]],
    [307, "not_delivered", []],
  ]) {
    const site = await openSite();
    const seller = await openContentSeller(chain, { status, headers: { location: site.url } });
    assert.equal(
      (await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url, { body: "order" }))).delivery,
      delivery,
    );
    assert.deepEqual(
      site.requests.map(({ method }) => method),
      followed,
    );
    assert.ok(site.requests.every(({ headers }) => !headers["payment-signature"]));
    assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
  }
});

test("a redirect loop ends", async () => {
  const site = await openRedirect("/again");
  assert.match(
    (await app.callExpectingError("SELLER_UNAVAILABLE", "fetchPaid", buildFetchArguments(site.url))).message,
    /more than 5 times/,
  );
  assert.equal(site.requests.length, 6);
});

test("guardrails apply to each hop, before and after a payment", async () => {
  const [guarded, target] = [await startCompanion(chain), await openSite()];
  for (const rules of [{ allowDomains: ["127.0.0.1"] }, { blockDomains: ["localhost"] }]) {
    await guarded.runOwnerAction("guardrails", rules);
    await guarded.callExpectingError(
      "GUARDRAIL",
      "fetchPaid",
      buildFetchArguments((await openRedirect(getLocalhostUrl(target))).url),
    );
    const seller = await openContentSeller(chain, { status: 302, headers: { location: getLocalhostUrl(target) } });
    const { delivery, error } = await guarded.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url));
    assert.deepEqual([delivery, error.code], ["not_delivered", "GUARDRAIL"]);
  }
  assert.deepEqual(target.requests, []);
});

test("outside --dev no guardrail opens this machine, in any spelling or by a service's redirect", async () => {
  const target = await openSite();
  const service = await openRedirect(target.url);
  const paymentServices = [{ id: "moved", url: service.url, payTo: generateAddress(), maxAmount: "10000" }];
  const strict = await startCompanion(chain, { config: { paymentServices } });
  await strict.runOwnerAction("guardrails", { allowDomains: ["*"] });
  await strict.restart({ flags: ["--enable-sepolia-writes"] });
  for (const host of ["127.0.0.1", "localhost", "LOCALHOST.", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]) {
    for (const scheme of ["http", "https"]) {
      const { message } = await strict.callExpectingError(
        "GUARDRAIL",
        "fetchPaid",
        buildFetchArguments(`${scheme}://${host}:${target.port}/`),
      );
      assert.match(message, /never contacted/);
    }
  }
  await strict.callExpectingError("GUARDRAIL", "purchaseService", {
    operationKey: "moved",
    serviceId: "moved",
    maxAmount: "10000",
  });
  await strict.callExpectingError("GUARDRAIL", "fetchPaid", buildFetchArguments(`${service.url}/other`));
  assert.deepEqual([service.requests.length, target.requests.length], [1, 0]);
});
