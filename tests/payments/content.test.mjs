// What a buyer gets of a reply: its headers, its text in any charset, and the start of a body that is cut or too large.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import { createCachingHandler } from "../peers/scripted-seller.mjs";
import { startCompanion, startDevnet, test } from "../support/index.mjs";
import { buildFetchArguments, PRICE, listReceivedAmounts, getOperationStatus } from "../support/outcomes.mjs";
import { openContentSeller, openSeller, openSite } from "../support/sellers.mjs";
import { readWholeContent } from "./stored-data.mjs";

const MAX_CONTENT_BYTES = 32 << 20;
const EVENTS = Array.from({ length: 10 }, (_, index) => `data: event ${index}\n\n`).join("");

const chain = await startDevnet();
const app = await startCompanion(chain);

/** Buys `content` from a new seller, which must be paid once and for one request. */
async function buyContent(content, more) {
  const seller = await openContentSeller(chain, content);
  const result = await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url, more));
  assert.deepEqual([seller.payments.length, await listReceivedAmounts(chain, seller.payTo)], [1, [PRICE]]);
  return result;
}

function abortStream(response) {
  response.writeHead(200, { "content-type": "text/event-stream" }).write(EVENTS, () => response.destroy());
}

test("a 202 gives its headers without cookies, and next names the Location, also after a restart", async () => {
  const expected = {
    location: "/jobs/1",
    link: '</jobs/1/log>; rel="monitor"',
    "retry-after": "30",
    "content-disposition": 'attachment; filename="report.csv"',
    "x-request-id": "abc",
  };
  const headers = Object.fromEntries(Object.entries(expected).map(([name, value]) => [name.toUpperCase(), value]));
  const seller = await openContentSeller(chain, {
    status: 202,
    body: "",
    headers: { ...headers, "Set-Cookie": "a=b" },
  });
  const restarting = await startCompanion(chain);
  const first = await restarting.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url, { body: "order" }));
  await restarting.restart();
  for (const { responseHeaders, delivery, next } of [first, await getOperationStatus(restarting, first)]) {
    assert.deepEqual(responseHeaders, { ...responseHeaders, ...expected });
    assert.deepEqual([delivery, responseHeaders["set-cookie"]], ["delivered", undefined]);
    assert.match(next, /\/jobs\/1/);
  }
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
});

test("free content and an error reply give their headers too", async () => {
  const site = await openSite((response) => response.writeHead(200, { link: "</2>; rel=next" }).end("page 1"));
  assert.equal(
    (await app.callUntilConfirmed("fetchPaid", buildFetchArguments(site.url))).responseHeaders.link,
    "</2>; rel=next",
  );
  const { responseHeaders } = await buyContent({ status: 503, headers: { "retry-after": "60" } }, { method: "POST" });
  assert.equal(responseHeaders["retry-after"], "60");
});

test("50 KiB of headers do not flood the result, nor displace the Location", async () => {
  const padding = Array.from({ length: 50 }, (_, index) => [`a-padding-${index}`, "x".repeat(1000)]);
  const result = await buyContent({
    status: 202,
    body: "",
    headers: { ...Object.fromEntries(padding), location: "/1" },
  });
  assert.equal(result.responseHeaders.location, "/1");
  assert.ok(JSON.stringify(result).length < 12_000, `${JSON.stringify(result).length} characters`);
});

for (const [contentType, text, body] of [
  ["text/csv; charset=iso-8859-1", "Größe;Café\n", Buffer.from("Größe;Café\n", "latin1")],
  ['text/plain;CHARSET="Windows-1252"', "5 €", Buffer.from([0x35, 0x20, 0x80])],
  ["text/plain; charset=utf-16le", "支払い 😀", Buffer.from("支払い 😀", "utf16le")],
  ["text/html; charset=shift_jis", "日本", Buffer.from([0x93, 0xfa, 0x96, 0x7b])],
  ["text/plain; charset=utf-8", "\x1b[31mrot\x1b[0m é", Buffer.from("\x1b[31mrot\x1b[0m é")],
  ["text/plain; charset=unknown", "é", Buffer.from("é")],
]) {
  test(`${contentType} is given as text`, async () => {
    const { content, contentEncoding } = await buyContent({ body, headers: { "content-type": contentType } });
    assert.deepEqual([content, contentEncoding], [text, undefined]);
  });
}

for (const [charset, encoding, text] of [
  ["iso-8859-1", "latin1", "Größe;".repeat(5000)],
  ["utf-16le", "utf16le", "aé😀".repeat(5001)],
]) {
  test(`large text in ${charset} is read in parts without a broken character`, async () => {
    const headers = { "content-type": `text/plain; charset=${charset}` };
    const result = await buyContent({ body: Buffer.from(text, encoding), headers });
    assert.equal(String(await readWholeContent(app, result)), text);
  });
}

for (const [kind, body, headers] of [
  ["large text", Buffer.from("aé支😀".repeat(10_000)), { "content-type": "text/plain" }],
  ["large binary", randomBytes(100_000), { "content-type": "image/png" }],
  ["small binary", Buffer.alloc(200, Buffer.from([0x89, 0x00, 0xff])), { "content-type": "image/png" }],
  ["large compressed", Buffer.from("squeeze ".repeat(10_000)), { "content-encoding": "gzip" }],
]) {
  test(`${kind} content is stored whole, and next says how to read it`, async () => {
    const result = await buyContent({ body: headers["content-encoding"] ? gzipSync(body) : body, headers });
    assert.equal(result.contentSize, body.length);
    assert.ok(Buffer.byteLength(JSON.stringify(result)) < 10_000);
    assert.equal(result.content === "", kind.endsWith("binary"));
    assert.match(result.next, /readContent/);
    assert.deepEqual(await readWholeContent(app, result), body);
  });
}

for (const method of ["POST", "GET"]) {
  test(`a stream that is cut after a paid ${method} keeps its events, marked as truncated`, async () => {
    const seller = await openSeller(chain, {
      onPaid: ({ count, settlePayment, response, demandPayment }) =>
        count > 1 ? demandPayment("nonce_already_used") : settlePayment().then(() => abortStream(response)),
    });
    const result = await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url, { method }));
    for (const { content, truncated, delivery } of [result, await getOperationStatus(app, result)]) {
      assert.deepEqual([content, truncated, delivery], [EVENTS, true, "not_delivered"]);
    }
    assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
  });
}

test("a cut stream is kept when the resends get no reply, and replaced when one gets all of it", async () => {
  const whole = `${EVENTS}data: end\n\n`;
  for (const [answerResend, expected] of [
    [(response) => response.destroy(), [EVENTS, true, "not_delivered"]],
    [(response) => response.end(whole), [whole, undefined, "delivered"]],
  ]) {
    const settleOnce = createCachingHandler();
    const seller = await openSeller(chain, {
      onPaid: (paid) =>
        settleOnce({ ...paid, deliverContent: () => (paid.count > 1 ? answerResend : abortStream)(paid.response) }),
    });
    const { content, truncated, delivery } = await app.callUntilConfirmed(
      "fetchPaid",
      buildFetchArguments(seller.url, { waitSeconds: 120 }),
    );
    assert.deepEqual([content, truncated, delivery], expected);
    assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
  }
});

test("a free stream that is cut keeps its events too", async () => {
  const result = await app.callUntilConfirmed(
    "fetchPaid",
    buildFetchArguments((await openSite(abortStream)).url, { method: "POST" }),
  );
  assert.deepEqual([result.content, result.truncated, result.delivery], [EVENTS, true, "not_delivered"]);
});

test("41 MB of paid content keeps its start, is not requested again, and is not blamed on the seller", async () => {
  const body = Buffer.alloc(41_000_000, "0123456789");
  const result = await buyContent({ body, headers: { "content-length": body.length } });
  assert.deepEqual([result.truncated, result.error.code], [true, "CONTENT_NOT_STORED"]);
  assert.match(result.content, /^0123456789/);
  assert.match(result.error.message, /32 MiB/);
  assert.doesNotMatch(JSON.stringify([result.error, result.next]), /did not deliver|broke off/);
});

test("32 MiB of free content is stored, and more is refused, also when it is small on the wire or endless", async () => {
  const openGzipSite = (size) =>
    openSite((response) => response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(Buffer.alloc(size))));
  const whole = await app.callUntilConfirmed(
    "fetchPaid",
    buildFetchArguments((await openGzipSite(MAX_CONTENT_BYTES)).url),
  );
  assert.deepEqual([whole.contentSize, whole.truncated], [MAX_CONTENT_BYTES, undefined]);

  const endless = await openSite(function writeForever(response) {
    response.write(Buffer.alloc(1 << 20), (error) => error || writeForever(response));
  });
  for (const site of [await openGzipSite(MAX_CONTENT_BYTES + 1), endless]) {
    await app.callExpectingError("CONTENT_NOT_STORED", "fetchPaid", buildFetchArguments(site.url));
    assert.equal(site.requests.length, 1);
  }
});
