// A temporary journal failure returns errors, and is never interpreted as a missing record.
import assert from "node:assert/strict";
import { faults, startRpcProxy } from "../peers/rpc-proxy.mjs";
import {
  waitUntil,
  generateAddress,
  registerCleanup,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { executeSql } from "../support/journal.mjs";
import { startOperation, waitUntilConcluded, mineUntil, PRICE, listReceivedAmounts } from "../support/outcomes.mjs";
import { SEND } from "../support/proxied.mjs";
import { buildSpawnArguments, startTeam, createSubmitCall } from "../support/workers.mjs";

const chain = await startDevnet();

/** Makes every read and write of operations fail in the running daemon. Returns the function that undoes it. */
async function hideRecords(app) {
  await executeSql(app, "ALTER TABLE records RENAME TO hidden_records");
  return () => executeSql(app, "ALTER TABLE hidden_records RENAME TO records");
}

test("a used key is not called unused while its record cannot be read", async () => {
  const app = await startCompanion(chain);
  const args = buildPayment(generateAddress(), PRICE);
  await waitUntilConcluded(app, await app.callUntilConfirmed("sendPayment", args));
  await app.restart();

  const restoreRecords = await hideRecords(app);
  await app.callExpectingError("JOURNAL_UNAVAILABLE", "getOperationStatus", { operationKey: args.operationKey });
  await app.callExpectingError("JOURNAL_UNAVAILABLE", "sendPayment", args);
  await restoreRecords();
  assert.equal((await waitUntil(() => app.callUntilConfirmed("sendPayment", args))).replayed, true);
  assert.deepEqual(await listReceivedAmounts(chain, args.recipient), [PRICE]);
});

test("a worker whose funding is confirmed while the journal fails is kept, and runs once it works again", async () => {
  const proxy = await registerCleanup(startRpcProxy(chain));
  const app = await startTeam(
    chain,
    "anthropic",
    { late: [createSubmitCall("ok")] },
    { config: { rpcUrl: proxy.url } },
  );
  const { vault: root } = await app.getNode();
  proxy.resetStats();
  proxy.setHook(SEND, faults.dropTransaction());
  await startOperation(app, "spawnChild", buildSpawnArguments("late", "1 USDC"));
  const { params } = await waitUntil(() => proxy.log.find(({ method }) => method === SEND) ?? false);

  const restoreRecords = await hideRecords(app);
  await chain.callRpc(SEND, ...params);
  proxy.clearFaults();
  await mineUntil(app, async () => (await app.sendHttp("/health")).json.status === "degraded");
  await chain.finalizeBlocks();
  await app.syncWithChain();
  assert.deepEqual([(await app.getWorker("late"))?.state, app.model.requests], ["starting", []]);

  await restoreRecords();
  assert.equal((await app.waitForWorkerState("late", "completed")).output, "ok");
  assert.deepEqual([app.model.requests.length, await chain.getBalance(root)], [1, parseUsdc(99)]);
});
