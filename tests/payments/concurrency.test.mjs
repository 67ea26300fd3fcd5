// Many purchases at once: no paid download is queued, and connections stay below the limit of open files.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import {
  Companion,
  waitUntil,
  isRefusal,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
} from "../support/index.mjs";
import { buildFetchArguments, PRICE, listReceivedAmounts } from "../support/outcomes.mjs";
import { issueCredential } from "../support/requests.mjs";
import { openSeller } from "../support/sellers.mjs";
import { createDeferredStep } from "../support/workers.mjs";

const BUYERS = ["first", "second", "third", "fourth"];
const PURCHASES_PER_BUYER = 500;
/** Only one purchase in this many costs money, which spares the chain 2,000 settlements. */
const PAID_INTERVAL = 25;

const chain = await startDevnet();

const startWithFileLimit = (limits) =>
  Object.assign(new Companion(chain), { wrapper: ["prlimit", `--nofile=${limits}`] }).start();

test("twenty paid downloads are all read at once", async () => {
  // A chunk exceeds the socket buffers, so a write completes only if the daemon reads.
  const [app, chunk] = [await startCompanion(chain), Buffer.alloc(8 << 20)];
  const inProgress = [];
  const seller = await openSeller(chain, {
    async onPaid({ settlePayment, response }) {
      await settlePayment();
      response.write(chunk, () => inProgress.push(response));
    },
  });
  const purchases = Promise.all(
    Array.from({ length: 20 }, () =>
      app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url, { waitSeconds: 200 })),
    ),
  );
  purchases.catch(() => {});
  await waitUntil(() => assert.equal(inProgress.length, 20));
  for (const response of inProgress) response.end();
  for (const { delivery, contentSize } of await purchases)
    assert.deepEqual([delivery, contentSize], ["delivered", chunk.length]);
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), Array(20).fill(PRICE));
});

test("the daemon raises its soft limit of open files to the hard one", async () => {
  const app = await startWithFileLimit("256:1024");
  assert.match(readFileSync(`/proc/${app.process.pid}/limits`, "utf8"), /^Max open files +1024 +1024 /m);
});

/** The ways in which a buyer starts its purchases. Each function returns their first results. */
const CALL_PATTERNS = {
  "calls that wait": (call, purchases) => Promise.all(purchases.map((args) => call({ ...args, waitSeconds: 200 }))),
  async "calls that do not wait"(call, purchases) {
    const results = [];
    for (let index = 0; index < purchases.length; index += 50) {
      const batch = purchases.slice(index, index + 50);
      results.push(...(await Promise.all(batch.map((args) => call({ ...args, waitSeconds: 0 })))));
    }
    return results;
  },
};

for (const [pattern, startPurchases] of Object.entries(CALL_PATTERNS)) {
  test(`2,000 purchases by ${pattern}, within 1,024 open files, neither fail nor delay a sibling`, async () => {
    const [app, release] = [await startWithFileLimit("1024:1024"), createDeferredStep()];
    const tokens = {};
    for (const name of [...BUYERS, "sibling"]) {
      await app.createChild(name, "1 USDC");
      tokens[name] = await issueCredential(app, name);
    }
    const slowSeller = await openSeller(chain, {
      onUnpaid: ({ request, response, demandPayment }) =>
        release().then(() => (request.url === "/paid" ? demandPayment() : response.end("free"))),
    });
    let lastProgressAt = Date.now();
    const buyers = BUYERS.map(async (name) => {
      const fetchAsBuyer = (args) =>
        app.callTool("fetchPaid", args, { token: tokens[name] }).finally(() => (lastProgressAt = Date.now()));
      const purchases = Array.from({ length: PURCHASES_PER_BUYER }, (_, index) =>
        buildFetchArguments(`${slowSeller.url}/${index % PAID_INTERVAL ? "free" : "paid"}`),
      );
      const firstResults = await startPurchases(fetchAsBuyer, purchases);
      await release();
      const results = [];
      for (const [index, result] of firstResults.entries()) {
        const isOpen = !isRefusal(result) && result.delivery === undefined;
        results.push(isOpen ? await fetchAsBuyer({ ...purchases[index], waitSeconds: 200 }) : result);
      }
      return results;
    });
    const finished = Promise.all(buyers);
    finished.catch(() => {});
    await waitUntil(() => slowSeller.requests.length >= 100 && Date.now() - lastProgressAt > 2000);

    // The slow seller has answered nothing yet, so the sibling cannot have waited for a connection of the others.
    const [seller, payee, options] = [await openSeller(chain), generateAddress(), { token: tokens.sibling }];
    await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url), options);
    await app.callUntilConfirmed("sendPayment", buildPayment(payee, PRICE), options);
    assert.deepEqual(
      [await listReceivedAmounts(chain, seller.payTo), await listReceivedAmounts(chain, payee)],
      [[PRICE], [PRICE]],
    );

    release.open();
    let paidCount = 0;
    for (const results of await finished) {
      const admitted = results.filter((result) => !(isRefusal(result) && result.error.code === "RATE_LIMITED"));
      assert.ok(admitted.length > 0, "every buyer gets a share");
      assert.equal(
        admitted.find(({ delivery }) => delivery !== "delivered"),
        undefined,
      );
      paidCount += admitted.filter(({ amount }) => amount !== "0").length;
    }
    assert.deepEqual(await listReceivedAmounts(chain, slowSeller.payTo), Array(paidCount).fill(PRICE));
    assert.doesNotMatch(app.log, /Too many open files/);
  });
}
