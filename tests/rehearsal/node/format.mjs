// The JSON-RPC forms of blocks, transactions, receipts and logs.
import { hexToBytes, keccak256, toHex, zeroHash } from "viem";
import { BLOCK_GAS_LIMIT, COINBASE } from "./executor.mjs";

const BLOOM_BYTE_COUNT = 256;

/** `block.transactions` holds `{transaction, receipt}`, both already in JSON-RPC form. */
export function formatBlock(blocks, { number, timestamp, baseFee, transactions }, includesTransactions) {
  return {
    number: toHex(number),
    hash: blocks.getHash(number),
    parentHash: blocks.getHash(number - 1),
    timestamp: toHex(timestamp),
    baseFeePerGas: toHex(baseFee),
    gasLimit: toHex(BLOCK_GAS_LIMIT),
    gasUsed: transactions.at(-1)?.receipt.cumulativeGasUsed ?? "0x0",
    logsBloom: computeBloom(transactions.flatMap(({ receipt }) => receipt.logs)),
    miner: COINBASE,
    difficulty: "0x0",
    nonce: "0x0000000000000000",
    extraData: "0x",
    size: "0x0",
    mixHash: zeroHash,
    sha3Uncles: zeroHash,
    stateRoot: zeroHash,
    transactionsRoot: zeroHash,
    receiptsRoot: zeroHash,
    uncles: [],
    transactions: transactions.map(({ transaction }) => (includesTransactions ? transaction : transaction.hash)),
  };
}

/** The transaction of a mempool entry. */
export function formatPendingTransaction({ transaction, hash, sender, maxFee }) {
  const { gasLimit, data, to = null, ...fields } = transaction.toJSON();
  const position = { blockHash: null, blockNumber: null, transactionIndex: null };
  return { ...fields, ...position, hash, from: sender, to, gas: gasLimit, gasPrice: toHex(maxFee), input: data };
}

/** `{transaction, receipt}` for the mempool `entry` that ran with `result` after the present `block.transactions`. */
export function formatMinedTransaction(blocks, block, entry, result) {
  const earlierReceipts = block.transactions.map(({ receipt }) => receipt);
  const firstLogIndex = earlierReceipts.reduce((count, { logs }) => count + logs.length, 0);
  const position = {
    blockHash: blocks.getHash(block.number),
    blockNumber: toHex(block.number),
    transactionIndex: toHex(earlierReceipts.length),
  };
  const uncappedPrice = BigInt(block.baseFee) + entry.priorityFee;
  const gasPrice = toHex(uncappedPrice < entry.maxFee ? uncappedPrice : entry.maxFee);
  const transaction = { ...formatPendingTransaction(entry), ...position, gasPrice };
  const logs = result.logs.map((log, index) => ({
    ...log,
    ...position,
    blockTimestamp: toHex(block.timestamp),
    transactionHash: entry.hash,
    logIndex: toHex(firstLogIndex + index),
    removed: false,
  }));
  const receipt = {
    ...position,
    transactionHash: entry.hash,
    type: transaction.type,
    from: transaction.from,
    to: transaction.to,
    contractAddress: result.createdAddress ?? null,
    status: result.error ? "0x0" : "0x1",
    gasUsed: toHex(result.gasUsed),
    cumulativeGasUsed: toHex(BigInt(earlierReceipts.at(-1)?.cumulativeGasUsed ?? 0) + result.gasUsed),
    effectiveGasPrice: gasPrice,
    logs,
    logsBloom: computeBloom(logs),
  };
  return { transaction, receipt };
}

/** The 2048-bit filter of the yellow paper, over the address and the topics of each log. */
function computeBloom(logs) {
  const bloom = new Uint8Array(BLOOM_BYTE_COUNT);
  for (const item of new Set(logs.flatMap(({ address, topics }) => [address, ...topics]))) {
    const digest = keccak256(hexToBytes(item), "bytes");
    for (const offset of [0, 2, 4]) {
      const bitIndex = ((digest[offset] << 8) | digest[offset + 1]) % (8 * BLOOM_BYTE_COUNT);
      bloom[BLOOM_BYTE_COUNT - 1 - (bitIndex >> 3)] |= 1 << (bitIndex & 7);
    }
  }
  return toHex(bloom);
}
