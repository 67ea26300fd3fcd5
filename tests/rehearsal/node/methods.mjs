// The JSON-RPC methods of the EthereumJS engine, with geth's results and errors.
import { createAddressFromString } from "@ethereumjs/util";
import { hexToBytes, pad, toHex } from "viem";
import { RpcError } from "./errors.mjs";
import { BLOCK_GAS_LIMIT } from "./executor.mjs";
import { formatBlock, formatPendingTransaction } from "./format.mjs";

const MAX_FEE_HISTORY_BLOCKS = 1024;

/** A function for each method, which takes the method's parameters. */
export function createMethods(engine) {
  const parseAddress = (address) => createAddressFromString(address.toLowerCase());
  function getBlock(blockId, includesTransactions) {
    const block = engine.blocks.findBlock(blockId);
    return block && formatBlock(engine.blocks, block, includesTransactions);
  }
  return {
    web3_clientVersion: () => "EthereumJS",
    net_version: () => String(engine.chainId),
    eth_chainId: () => toHex(engine.chainId),
    eth_accounts: () => [],
    eth_syncing: () => false,
    eth_blockNumber: () => toHex(engine.blocks.head.number),
    eth_getBlockByNumber: getBlock,
    eth_getBlockByHash: getBlock,
    eth_getBlockReceipts: (blockId) => engine.blocks.findBlock(blockId)?.transactions.map(({ receipt }) => receipt),
    eth_getTransactionReceipt: (hash) => engine.minedTransactionsByHash.get(hash)?.receipt,
    eth_getTransactionByHash(hash) {
      const entry = engine.mempool.findEntry(hash);
      return entry ? formatPendingTransaction(entry) : engine.minedTransactionsByHash.get(hash)?.transaction;
    },
    eth_getBalance: async (address, blockId) => toHex((await engine.getAccount(address, blockId)).balance),
    eth_getCode: async (address, blockId) => toHex(await engine.selectState(blockId).getCode(parseAddress(address))),
    async eth_getStorageAt(address, slot, blockId) {
      return toHex(pad(await engine.selectState(blockId).getStorage(parseAddress(address), hexToBytes(pad(slot)))));
    },
    async eth_getTransactionCount(address, blockId) {
      const { nonce } = await engine.getAccount(address, blockId);
      return toHex(blockId === "pending" ? engine.mempool.getPendingNonce(address, nonce) : nonce);
    },
    async eth_sendRawTransaction(rawTransaction) {
      const transaction = engine.executor.decodeTransaction(rawTransaction);
      const account = await engine.getAccount(transaction.getSenderAddress().toString(), "latest");
      return engine.mempool.addTransaction(transaction, account);
    },
    async eth_call(call, ...target) {
      const { error, returnData } = await engine.executor.runCall(call, await prepareCall(engine, ...target));
      if (error) throw error;
      return returnData;
    },
    async eth_estimateGas(call, ...target) {
      return toHex(await engine.executor.estimateGas(call, await prepareCall(engine, ...target)));
    },
    eth_simulateV1: (request, blockId) => simulateBlocks(engine, request, blockId),
    eth_getLogs: (filter) => getLogs(engine.blocks, filter),
    eth_feeHistory: (...params) => getFeeHistory(engine, ...params),
    anvil_setBalance: (address, balance) => engine.overrideHeadState({ [address]: { balance } }),
    anvil_setCode: (address, code) => engine.overrideHeadState({ [address]: { code } }),
    anvil_setStorageAt: (address, slot, value) =>
      engine.overrideHeadState({ [address]: { stateDiff: { [slot]: value } } }),
    anvil_dropTransaction(hash) {
      const entry = engine.mempool.findEntry(hash);
      if (entry) engine.mempool.removeEntry(entry);
      return entry?.hash;
    },
  };
}

/** Selects the state for a call at `blockId`, and returns the call's block context. */
async function prepareCall(engine, blockId, stateOverrides, blockOverrides) {
  await engine.selectState(blockId).applyOverrides(stateOverrides);
  return engine.executor.createContext(overrideBlock(engine.blocks.getBlock(blockId), blockOverrides));
}

/** As in geth, a call that names no fee runs with a base fee of 0. */
function overrideBlock(block, overrides) {
  const number = Number(overrides?.number ?? block.number);
  return { number, timestamp: Number(overrides?.time ?? block.timestamp), baseFee: 0, transactions: [] };
}

async function simulateBlocks(engine, { blockStateCalls }, blockId) {
  const state = engine.selectState(blockId);
  const simulatedBlocks = [];
  let block = engine.blocks.getBlock(blockId);
  for (const { blockOverrides, stateOverrides, calls = [] } of blockStateCalls) {
    block = overrideBlock({ number: block.number + 1, timestamp: block.timestamp + 12 }, blockOverrides);
    await state.applyOverrides(stateOverrides);
    const context = engine.executor.createContext(block);
    const results = [];
    for (const call of calls) {
      const { error, returnData, gasUsed, logs } = await engine.executor.runCall(call, context);
      results.push({ status: error ? "0x0" : "0x1", returnData, gasUsed: toHex(gasUsed), logs, error });
    }
    const gasUsed = toHex(results.reduce((sum, result) => sum + BigInt(result.gasUsed), 0n));
    simulatedBlocks.push({ ...formatBlock(engine.blocks, block, false), gasUsed, calls: results });
  }
  return simulatedBlocks;
}

function getLogs(blocks, { blockHash, fromBlock, toBlock, address, topics }) {
  if (blockHash && !blocks.findBlock(blockHash)) throw new RpcError("unknown block");
  const [firstNumber, lastNumber] = [fromBlock, toBlock].map((blockId) => blocks.resolveNumber(blockHash ?? blockId));
  if (firstNumber > lastNumber) throw new RpcError("invalid block range params", { code: -32602 });
  if (lastNumber > blocks.head.number) {
    throw new RpcError("block range extends beyond current head block", { code: -32602 });
  }
  const matchesAddress = createMatcher(address);
  const topicMatchers = (topics ?? []).map(createMatcher);
  return blocks
    .listTransactions(firstNumber, lastNumber)
    .flatMap(({ receipt }) => receipt.logs)
    .filter(
      (log) => matchesAddress(log.address) && topicMatchers.every((matches, index) => matches(log.topics[index])),
    );
}

/** `criterion` is one value, a list of alternatives, or empty to match any value that is present. */
function createMatcher(criterion) {
  const alternatives = new Set([criterion ?? []].flat().map((value) => value.toLowerCase()));
  return (value) => value !== undefined && (alternatives.size === 0 || alternatives.has(value));
}

/** Without `reward`, which the node adds for every engine. */
function getFeeHistory({ blocks }, requestedCount, newestBlockId) {
  const newest = blocks.getBlock(newestBlockId);
  const blockCount = Math.min(Number(requestedCount), newest.number + 1, MAX_FEE_HISTORY_BLOCKS);
  const oldestNumber = newest.number + 1 - blockCount;
  const history = Array.from({ length: blockCount }, (_, index) => blocks.getBlock(oldestNumber + index));
  const getGasUsed = ({ transactions }) => Number(transactions.at(-1)?.receipt.cumulativeGasUsed ?? 0);
  return {
    oldestBlock: toHex(oldestNumber),
    baseFeePerGas: [...history, newest].map(({ baseFee }) => toHex(baseFee)),
    gasUsedRatio: history.map((block) => getGasUsed(block) / Number(BLOCK_GAS_LIMIT)),
  };
}
