// Each paying node has a cookie jar for each origin, which no model sees.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { startCompanion, startDevnet, test } from "../support/index.mjs";
import {
  listActivity,
  buildFetchArguments,
  PRICE,
  listReceivedAmounts,
  getOperationStatus,
} from "../support/outcomes.mjs";
import { issueCredential } from "../support/requests.mjs";
import { getLocalhostUrl, openRedirect, openSeller, openSite } from "../support/sellers.mjs";
import { findFilesContaining } from "./stored-data.mjs";

const chain = await startDevnet();

const getCookies = ({ requests }) => requests.map(({ headers }) => headers.cookie);

/** A seller whose paid reply sets the cookie `pass`, with which later pages are free. */
async function openPassSeller() {
  const pass = randomUUID();
  const seller = await openSeller(chain, {
    onUnpaid: ({ request, response, demandPayment }) =>
      request.headers.cookie?.includes(`pass=${pass}`) ? response.end("page") : demandPayment(),
    onPaid: async ({ settlePayment, deliverContent }) =>
      deliverContent({
        transaction: await settlePayment(),
        headers: { "set-cookie": `pass=${pass}; Path=/; HttpOnly` },
      }),
  });
  return { ...seller, pass };
}

/** A free site that sets the cookie in the query parameter `set`. */
function openCookieSite() {
  return openSite((response, { url }) => {
    response.writeHead(200, { "set-cookie": new URLSearchParams(url.split("?")[1]).getAll("set") }).end();
  });
}

test("a pass buys three pages for one price, across a crash, and is readable nowhere", async () => {
  const [app, seller] = [await startCompanion(chain), await openPassSeller()];
  const fetchPage = (number) =>
    app.callUntilConfirmed("fetchPaid", buildFetchArguments(`${seller.url}/pages/${number}`));
  const results = [await fetchPage(1), await fetchPage(2)];
  await app.kill();
  await app.start();
  results.push(await fetchPage(3));
  assert.deepEqual(
    results.map(({ amount }) => amount),
    [String(PRICE), "0", "0"],
  );
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);

  const visible = [results, await getOperationStatus(app, results[0]), await listActivity(app), app.log];
  assert.ok(!JSON.stringify(visible).includes(seller.pass));
  await app.stop();
  assert.deepEqual(findFilesContaining(app, seller.pass), []);
});

test("a pass belongs to the node that paid, whoever calls", async () => {
  const [app, seller] = [await startCompanion(chain), await openPassSeller()];
  await Promise.all([app.createChild("reader", "1 USDC"), app.createChild("sibling", "1 USDC")]);
  const getCost = async (more, options) =>
    (await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url, more), options)).amount;
  assert.equal(await getCost({ as: "reader" }), String(PRICE));
  assert.equal(await getCost({}, { token: await issueCredential(app, "reader") }), "0");
  assert.deepEqual([await getCost({ as: "sibling" }), await getCost()], [String(PRICE), String(PRICE)]);
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE, PRICE, PRICE]);
});

test("a cookie goes to no other port or host name, and does not follow a redirect there", async () => {
  const [app, other] = [await startCompanion(chain), await openSite()];
  const site = await openSite((response, { url }) => {
    if (url === "/away") response.writeHead(302, { location: other.url }).end();
    else response.writeHead(200, { "set-cookie": "id=1" }).end();
  });
  const inbound = await openRedirect(site.url);
  for (const url of [site.url, other.url, getLocalhostUrl(site), `${site.url}/away`, inbound.url]) {
    await app.callUntilConfirmed("fetchPaid", buildFetchArguments(url));
  }
  assert.deepEqual(getCookies(site), [undefined, undefined, "id=1", "id=1"]);
  assert.deepEqual([...getCookies(other), ...getCookies(inbound)], [undefined, undefined, undefined]);
});

test("cookies from a redirect and from a 402 reach the paid request", async () => {
  const app = await startCompanion(chain);
  const seller = await openSeller(chain, {
    onUnpaid({ request, response, demandPayment }) {
      if (request.url === "/") return response.writeHead(302, { location: "/paid", "set-cookie": "visit=1" }).end();
      response.setHeader("set-cookie", "quote=2");
      return demandPayment();
    },
  });
  await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url));
  assert.deepEqual(getCookies(seller).at(-1).split("; ").sort(), ["quote=2", "visit=1"]);
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
});

test("a cookie is replaced, expired and confined to its path as the seller says", async () => {
  const [app, site] = [await startCompanion(chain), await openCookieSite()];
  for (const [setCookie, path, expected] of [
    ["id=1", "/", "id=1"],
    ["id=2", "/", "id=2"],
    ["id=; Max-Age=0", "/", undefined],
    ["id=3; Expires=Thu, 01 Jan 2015 00:00:00 GMT", "/", undefined],
    ["id=4; Path=/docs", "/docs/1", "id=4"],
    ["id=4; Path=/docs", "/other", undefined],
  ]) {
    await app.callUntilConfirmed("fetchPaid", buildFetchArguments(`${site.url}/?set=${encodeURIComponent(setCookie)}`));
    await app.callUntilConfirmed("fetchPaid", buildFetchArguments(site.url + path));
    assert.equal(getCookies(site).at(-1), expected, `${setCookie}, at ${path}`);
  }
});
