// A burst of requests is batched into shared transactions. A wallet that waits for each transaction needs a block for
// each request.
import assert from "node:assert/strict";
import { waitUntil, startCompanion, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { startOperation, getOperator, getOperationStatus } from "../support/outcomes.mjs";

/**
 * If this is set, blocks are mined on a timer. Otherwise each block waits for the daemon, so that a busy machine cannot
 * fail the test.
 */
const BLOCK_SECONDS = Number(process.env.COMPANION_BLOCK_SECONDS ?? 0);

const chain = await startDevnet();

test("100 children requested at once are confirmed within 4 blocks", async (context) => {
  const app = await startCompanion(chain);
  const operator = await getOperator(app);
  await chain.callRpc("evm_setIntervalMining", BLOCK_SECONDS);
  const [firstBlock, began] = [Number(await chain.owner.getBlockNumber()), Date.now()];
  const buildChildArguments = (_, index) => ({
    operationKey: `c${index}`,
    name: `c${index}`,
    asset: "USDC",
    amount: "0.5 USDC",
  });
  const requests = await Promise.all(
    Array.from({ length: 100 }, buildChildArguments).map((args) => startOperation(app, "createChildVault", args)),
  );

  if (!BLOCK_SECONDS) await mineWhenPoolIsFull(app, operator, requests.length);
  await Promise.all(requests.map((args) => app.callUntilConfirmed("createChildVault", args)));
  const [blocks, seconds] = [Number(await chain.owner.getBlockNumber()) - firstBlock, (Date.now() - began) / 1000];
  const transactions = await chain.owner.getTransactionCount({ address: operator });
  context.diagnostic(`${blocks} blocks, ${transactions} transactions, ${seconds} s`);
  assert.ok(blocks <= 4, `${blocks} blocks`);

  for (const args of requests)
    assert.equal(await chain.getBalance((await getOperationStatus(app, args)).vault), parseUsdc("0.5"));
  assert.equal(await chain.getBalance((await app.getNode()).vault), parseUsdc("50"));
});

/** Mines a block whenever the pool has every child that is left, or all the transactions that it guarantees. */
async function mineWhenPoolIsFull(app, operator, count) {
  const { vault } = await app.getNode();
  for (let left = count; left > 0; left = count + 1 - (await chain.readTree(vault)).tree.nodeCount) {
    await waitUntil(async () => {
      const pool = Object.values((await chain.callRpc("txpool_content")).pending[operator.toLowerCase()] ?? {});
      const intents = pool.flatMap(({ input }) => input.match(new RegExp(vault.slice(2), "gi")) ?? []);
      return pool.length === 16 || intents.length >= left;
    });
    await chain.mineBlocks();
  }
}
