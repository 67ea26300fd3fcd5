// Secrets for sellers: a caller's own are never stored readable, and the owner's never reach a model.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { sendJson } from "../peers/http.mjs";
import { createToolCall } from "../peers/model.mjs";
import { Companion, submitDecision, startCompanion, startDevnet, test } from "../support/index.mjs";
import {
  listActivity,
  waitUntilConcluded,
  buildFetchArguments,
  PRICE,
  listReceivedAmounts,
} from "../support/outcomes.mjs";
import { createBackup, restoreBackup } from "../support/recovery.mjs";
import { getLocalhostUrl, openContentSeller, openSeller, openSite } from "../support/sellers.mjs";
import { writeSecretFile, startTeam, createSubmitCall } from "../support/workers.mjs";
import { findFilesContaining, readWholeContent } from "./stored-data.mjs";

const SECRET = `made-up-${randomUUID()}`;
const REQUEST = { headers: { authorization: `Bearer ${SECRET}` }, body: `{"password":"${SECRET}"}` };

const chain = await startDevnet();

const getApiKeys = ({ requests }) => requests.map(({ headers }) => headers["x-api-key"]);

/** A daemon that sends `SECRET` as `x-api-key` to `origin`. The value's file, `valueFile`, is outside the home. */
async function startWithCredential(origin, config) {
  const sellerCredentials = [{ origin, header: "X-Api-Key", valueFile: "../seller.key" }];
  const app = new Companion(chain, { config: { sellerCredentials, ...config } });
  writeSecretFile(`${SECRET}\n`, app.dir, "seller.key");
  return app.start();
}

test("a caller's headers and body are readable in no file or backup, and are still sent after a restart", async () => {
  const [app, seller] = [await startCompanion(chain), await openSeller(chain)];
  await app.createChild("careful", "1 USDC", { approvalAbove: { USDC: "0.001 USDC" } });
  const paid = buildFetchArguments(seller.url, REQUEST);
  await app.callUntilConfirmed("fetchPaid", paid);
  await app.callExpectingError(
    "NO_USABLE_OFFER",
    "fetchPaid",
    buildFetchArguments(seller.url, { ...REQUEST, maxAmount: "1" }),
  );
  const waiting = buildFetchArguments(seller.url, { ...REQUEST, as: "careful", waitSeconds: 0 });
  await app.callSuccessfully("fetchPaid", waiting);
  const { approvalId } = await app.runOperation("awaiting_approval", "fetchPaid", { ...waiting, waitSeconds: 5 });
  await app.kill();
  assert.deepEqual(findFilesContaining(app, SECRET), []);

  await app.start();
  await submitDecision(app, approvalId);
  await waitUntilConcluded(app, waiting);
  const { headers, body } = seller.requests.at(-1);
  assert.deepEqual([headers.authorization, String(body)], [REQUEST.headers.authorization, REQUEST.body]);
  assert.ok(!JSON.stringify([await listActivity(app), app.log]).includes(SECRET));
  await app.stop();

  const restored = new Companion(chain);
  await restoreBackup(restored, await createBackup(app));
  assert.deepEqual(findFilesContaining(restored, SECRET), []);
  await restored.start();
  assert.equal((await restored.callUntilConfirmed("fetchPaid", paid)).replayed, true);
  await restored.callExpectingError("OPERATION_CONFLICT", "fetchPaid", {
    ...paid,
    headers: { authorization: "Bearer other" },
  });
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE, PRICE]);
});

test("the headers of a worker's tool call are readable in no file", async () => {
  const seller = await openSeller(chain);
  const purchase = createToolCall("fetchPaid", buildFetchArguments(seller.url, { ...REQUEST, maxAmount: "0.01 USDC" }));
  const app = await startTeam(chain, "anthropic", { buyer: [purchase, createSubmitCall("ok")] });
  await app.spawnWorker("buyer");
  await app.waitForWorkerStop("buyer", "completed");
  await app.stop();
  assert.deepEqual(findFilesContaining(app, SECRET), []);
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
});

test("the owner's credential overrides the caller's header, in fetchPaid and purchaseService, and is not stored", async () => {
  const seller = await openSeller(chain);
  const paymentServices = [{ id: "report", url: `${seller.url}/report`, payTo: seller.payTo, maxAmount: "0.01 USDC" }];
  const app = await startWithCredential(seller.url, { paymentServices });
  await app.callUntilConfirmed(
    "fetchPaid",
    buildFetchArguments(seller.url, { headers: { "x-api-key": "the caller's" } }),
  );
  await app.callUntilConfirmed("purchaseService", { serviceId: "report", maxAmount: "0.01 USDC" });
  assert.deepEqual(getApiKeys(seller), Array(4).fill(SECRET));
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE, PRICE]);
  await app.stop();
  assert.deepEqual(findFilesContaining(app, SECRET), []);
});

test("the owner's credential goes to its origin alone, also after a redirect", async () => {
  const other = await openSeller(chain);
  const site = await openSite((response, { url }) => {
    const location = { "/here": "/", "/away": other.url }[url];
    response.writeHead(location ? 307 : 200, location && { location }).end();
  });
  const app = await startWithCredential(site.url);
  for (const url of [`${site.url}/here`, `${site.url}/away`, getLocalhostUrl(site), other.url]) {
    await app.callUntilConfirmed("fetchPaid", buildFetchArguments(url));
  }
  assert.deepEqual(getApiKeys(site), [SECRET, SECRET, SECRET, undefined]);
  assert.deepEqual(getApiKeys(other), Array(4).fill(undefined));
});

test("the value's file is read at each request, and a missing one stops the request", async () => {
  const site = await openSite();
  const app = await startWithCredential(site.url);
  await app.callUntilConfirmed("fetchPaid", buildFetchArguments(site.url));
  const valueFile = writeSecretFile("rotated-value", app.dir, "seller.key");
  await app.callUntilConfirmed("fetchPaid", buildFetchArguments(site.url));
  rmSync(valueFile);
  assert.match((await app.callTool("fetchPaid", buildFetchArguments(site.url))).error.message, /sellerCredentials/);
  assert.deepEqual(getApiKeys(site), [SECRET, "rotated-value"]);
});

test("a credential that the seller echoes is redacted in the headers, and across the parts of the content", async () => {
  const padding = "x".repeat(7990);
  const seller = await openContentSeller(chain, { body: padding + SECRET, headers: { "x-echo": `key ${SECRET}` } });
  const app = await startWithCredential(seller.url);
  const result = await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url));
  assert.equal(result.responseHeaders["x-echo"], "key [redacted]");
  assert.equal(String(await readWholeContent(app, result)), `${padding}[redacted]`);
  await app.stop();
  assert.deepEqual(findFilesContaining(app, SECRET), []);
});

test("a credential that the seller echoes is redacted in every error", async () => {
  const error = `the key ${SECRET} has expired`;
  const seller = await openSeller(chain, {
    onUnpaid: ({ request, response, demandPayment }) =>
      request.url === "/paid" ? demandPayment() : sendJson(response, Number(request.url.slice(1)), { error }),
    onPaid: ({ demandPayment }) => demandPayment(error),
  });
  const app = await startWithCredential(seller.url);
  for (const path of ["/401", "/402", "/paid"]) {
    const result = await app.callTool("fetchPaid", buildFetchArguments(seller.url + path, { method: "POST" }));
    assert.match(result.error.message, /the key \[redacted\] has expired/, path);
    assert.ok(!JSON.stringify(result).includes(SECRET), path);
  }
});

test("an entry that could not work as written is refused at the start", async () => {
  const entry = { origin: (await openSite()).url, header: "x-api-key", valueFile: writeSecretFile(SECRET) };
  for (const change of [
    { origin: "localhost" },
    { origin: `${entry.origin}/path` },
    { header: "x api key" },
    { header: "host" },
  ]) {
    const app = new Companion(chain, { config: { sellerCredentials: [{ ...entry, ...change }] } });
    await assert.rejects(app.start(), /sellerCredentials/, JSON.stringify(change));
  }
});
