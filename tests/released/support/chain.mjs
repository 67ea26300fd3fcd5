// Records a chain as signed transactions, and replays them on a new devnet. No third-party bytecode is recorded.
import assert from "node:assert/strict";
import { parseTransaction, recoverTransactionAddress, toHex } from "viem";
import { startDevnet } from "../../support/devnet.mjs";
import { setEtherBalance } from "../../support/user.mjs";

/** The journal stores block numbers, so the recording starts above the height of any devnet's genesis. */
const FIRST_BLOCK_NUMBER = 1000;
/**
 * 2100-01-01. The daemon uses the chain's clock where that is ahead of the system's, so no recorded deadline depends
 * on the date on which a test runs.
 */
export const FIRST_TIMESTAMP = 4_102_444_800;

/** Starts a devnet without Companion's contracts, whose clock moves only by `advanceClock`. */
export async function startFrozenChain() {
  const chain = await startDevnet({ bare: true });
  await chain.stopEmptyBlocks();
  const height = Number(await chain.owner.getBlockNumber());
  assert.ok(height < FIRST_BLOCK_NUMBER - 1, `the genesis height ${height} overlaps the recorded blocks`);
  await chain.callRpc("anvil_setBlockTimestampInterval", 0);
  await chain.callRpc("evm_setNextBlockTimestamp", FIRST_TIMESTAMP);
  await chain.callRpc("anvil_mine", toHex(FIRST_BLOCK_NUMBER - 1 - height));
  return chain;
}

/** Mines one block whose timestamp is `seconds` after that of the head. */
export async function advanceClock(chain, seconds) {
  await chain.callRpc("evm_setNextBlockTimestamp", (await chain.getTimestamp()) + seconds);
  await chain.callRpc("evm_mine");
}

/** Returns the blocks that were mined since `startFrozenChain`. */
export async function recordBlocks(chain) {
  const recordTransaction = async (hash) => ({
    status: (await chain.owner.getTransactionReceipt({ hash })).status,
    raw: await chain.callRpc("eth_getRawTransactionByHash", hash),
  });
  const head = Number(await chain.owner.getBlockNumber());
  const blocks = [];
  for (let number = FIRST_BLOCK_NUMBER; number <= head; number++) {
    const block = await chain.owner.getBlock({ blockNumber: BigInt(number) });
    blocks.push({
      number,
      timestamp: Number(block.timestamp),
      baseFee: Number(block.baseFeePerGas),
      transactions: await Promise.all(block.transactions.map(recordTransaction)),
    });
  }
  return blocks;
}

/**
 * Mines the result of `recordBlocks` on a new frozen chain. Transaction hashes are reproduced; block hashes are not.
 */
export async function replayBlocks(chain, blocks) {
  await prepareSenders(chain, blocks);
  await chain.callRpc("evm_setAutomine", false);
  for (const { number, timestamp, baseFee, transactions } of blocks) {
    await chain.callRpc("evm_setNextBlockTimestamp", timestamp);
    await chain.callRpc("anvil_setNextBlockBaseFeePerGas", toHex(baseFee));
    const statusByHash = new Map();
    for (const { raw, status } of transactions) {
      statusByHash.set(await chain.callRpc("eth_sendRawTransaction", raw), status);
    }
    await chain.callRpc("evm_mine");
    for (const [hash, status] of statusByHash) {
      const receipt = await chain.owner.getTransactionReceipt({ hash });
      assert.deepEqual([Number(receipt.blockNumber), receipt.status], [number, status], `replay of ${hash} diverged`);
    }
  }
  await chain.callRpc("evm_setAutomine", true);
}

/** Gives each sender ether and its first recorded nonce, whatever the devnet's genesis did with that account. */
async function prepareSenders(chain, blocks) {
  const senders = new Set();
  for (const { raw } of blocks.flatMap((block) => block.transactions)) {
    const sender = await recoverTransactionAddress({ serializedTransaction: raw });
    if (senders.has(sender)) continue;
    senders.add(sender);
    await chain.callRpc("anvil_setNonce", sender, toHex(parseTransaction(raw).nonce ?? 0));
    await setEtherBalance(chain, sender, "10000");
  }
}
