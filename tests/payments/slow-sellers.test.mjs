// A paid reply is awaited for longer than the 120 s that an unpaid one gets. This file really waits, once.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startDevnet, test } from "../support/index.mjs";
import { buildFetchArguments, PRICE, listReceivedAmounts } from "../support/outcomes.mjs";
import { openSeller } from "../support/sellers.mjs";
import { startPayingTeam, createSubmitCall } from "../support/workers.mjs";

const DELAY_MS = 130_000;
const CHUNK_COUNT = 13;
const CONTENT = "x".repeat(CHUNK_COUNT);

const chain = await startDevnet();

const SLOW_HANDLERS = [
  async function settleThenWait({ settlePayment, response }) {
    await settlePayment();
    await sleep(DELAY_MS);
    response.end(CONTENT);
  },
  async function waitThenSettle({ settlePayment, response }) {
    await sleep(DELAY_MS);
    await settlePayment();
    response.end(CONTENT);
  },
  async function streamSlowly({ settlePayment, response }) {
    await settlePayment();
    for (const chunk of CONTENT) {
      response.write(chunk);
      await sleep(DELAY_MS / CHUNK_COUNT);
    }
    response.end();
  },
];

test("paid replies, a paid stream and a paid model call that each take 130 s are delivered", async () => {
  const { app, sumPayments } = await startPayingTeam(chain, "anthropic", {
    thinker: [() => sleep(DELAY_MS, createSubmitCall("ok"))],
  });
  await app.spawnWorker("thinker");
  await app.waitForModelRequest("thinker");
  const seller = await openSeller(chain, { onPaid: (paid) => SLOW_HANDLERS[paid.request.url.slice(1)](paid) });
  await Promise.all(
    SLOW_HANDLERS.map(async ({ name }, index) => {
      const args = buildFetchArguments(`${seller.url}/${index}`, { method: "POST", waitSeconds: 280 });
      const { delivery, content } = await app.callUntilConfirmed("fetchPaid", args);
      assert.deepEqual([delivery, content], ["delivered", CONTENT], name);
    }),
  );
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE, PRICE, PRICE]);
  await app.waitForWorkerStop("thinker", "completed");
  assert.deepEqual([await sumPayments("thinker"), app.model.requests.length], [PRICE, 1]);
});
