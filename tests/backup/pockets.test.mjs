// A backup that was made during a purchase through a pocket is behind the chain, whatever happened next.
import assert from "node:assert/strict";
import { faults } from "../peers/rpc-proxy.mjs";
import { createCachingHandler } from "../peers/scripted-seller.mjs";
import { Companion, waitUntil, startDevnet, test, parseUsdc } from "../support/index.mjs";
import {
  assertNothingHeld,
  startOperation,
  waitUntilConcluded,
  buildFetchArguments,
  expireAndConclude,
  startUnansweredPurchase,
  MAX_VALIDITY_SECONDS,
  mineUntil,
  PRICE,
  listReceivedAmounts,
} from "../support/outcomes.mjs";
import { startBehindProxy, SEND } from "../support/proxied.mjs";
import { createBackup, restoreBackup } from "../support/recovery.mjs";
import { openMppSeller } from "../support/sellers.mjs";

const chain = await startDevnet();

/**
 * Starts a daemon that allows pockets, and a seller that queues each paid request in `waiting` until `resumeSales()`.
 */
async function startSlowSeller() {
  const [{ app, proxy }, cached, waiting] = [await startBehindProxy(chain), createCachingHandler(), []];
  await app.runOwnerAction("guardrails", { allowPockets: true });
  let handlePaidRequest = (paid) => waiting.push(paid);
  const seller = await openMppSeller(chain, { onPaid: (paid) => handlePaidRequest(paid) });
  return {
    app,
    proxy,
    seller,
    waiting,
    resumeSales: () => (handlePaidRequest = cached),
    args: buildFetchArguments(seller.url),
  };
}

/** Each function advances a purchase to the point at which the backup is made. */
const BACKUP_POINTS = {
  async "before the pocket is funded"({ app, proxy, args }) {
    proxy.setHook(SEND, faults.dropTransaction());
    await startOperation(app, "fetchPaid", args);
    await waitUntil(() => proxy.stats.calls[SEND] > 0);
  },
  "while the seller has the payment": ({ app, seller, args }) => startUnansweredPurchase(app, seller, args),
};

/** Mines until the seller has received the paid request, and returns that request. */
function waitForPaidRequest({ app, proxy, waiting }) {
  proxy.clearFaults();
  return mineUntil(app, () => waiting[0] ?? false);
}

/** What happens between the backup and the restore, and how the purchase must end. */
const SCENARIOS_AFTER_BACKUP = {
  "is cut off": [({ app }) => app.kill(), "confirmed"],
  "is cut off for longer than it is good": [
    ({ app }) => app.kill().then(() => chain.advanceTime(MAX_VALIDITY_SECONDS + 1)),
    "failed",
  ],
  "is completed": [
    async (fixture) => {
      const paid = await waitForPaidRequest(fixture);
      await fixture.resumeSales()(paid);
      await waitUntilConcluded(fixture.app, fixture.args);
    },
    "confirmed",
  ],
  "is refunded": [
    async (fixture) => {
      (await waitForPaidRequest(fixture)).response.writeHead(403).end();
      await expireAndConclude(fixture.app, fixture.args);
    },
    "failed",
  ],
};

for (const [backupPoint, reach] of Object.entries(BACKUP_POINTS)) {
  for (const [scenario, [happen, ends]] of Object.entries(SCENARIOS_AFTER_BACKUP)) {
    test(`a purchase that is backed up ${backupPoint}, and then ${scenario}, is ${ends} after a restore`, async () => {
      const fixture = await startSlowSeller();
      await reach(fixture);
      const backup = await createBackup(fixture.app);
      await happen(fixture);
      await fixture.app.kill();

      fixture.resumeSales();
      const app = new Companion(chain);
      await restoreBackup(app, backup);
      await app.start();
      const { status, delivery, pocket } = await waitUntilConcluded(app, fixture.args);
      const paid = ends === "confirmed" ? [PRICE] : [];
      assert.deepEqual([status, delivery], [ends, paid.length > 0 ? "delivered" : "not_delivered"]);
      assert.equal((await app.runOperation(ends, "fetchPaid", fixture.args)).replayed, true);
      assert.deepEqual(await listReceivedAmounts(chain, fixture.seller.payTo), paid);
      assert.equal(await chain.getBalance(pocket), 0n);
      assert.equal(await assertNothingHeld(app), parseUsdc("100") - (paid[0] ?? 0n));
    });
  }
}
