// The limits of the public RPC nodes, for the RPC proxy. Third parties measured them; no vendor documents them.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { toHex } from "viem";
import { sendJson } from "../peers/http.mjs";
import { BLOCK_PARAMETER, countLogBlocks, faults, resolveBlockNumber, TransportFault } from "../peers/rpc-proxy.mjs";

const PRUNED_HISTORY = { error: { code: 4444, message: "pruned history unavailable" } };
const METHODS_BY_BLOCK = ["eth_getBlockByNumber", "eth_getBlockByHash", "eth_getBlockReceipts"];
const METHODS_BY_TRANSACTION = ["eth_getTransactionByHash", "eth_getTransactionReceipt"];

/** Every field of a profile. */
const UNLIMITED = {
  /** The delay of each HTTP request. */
  latencyMs: 0,
  /** The fraction of HTTP requests that get status 429. `seed` determines which. */
  rateLimitedShare: 0,
  seed: 1,
  maxBatchSize: Infinity,
  /** The most blocks in one `eth_getLogs`. A wider one gets `logRangeError`, with `logRangeHttpStatus`. */
  maxLogRange: Infinity,
  logRangeError: { code: -32701, message: "exceed maximum block range" },
  logRangeHttpStatus: 200,
  /** How many of the newest blocks have their logs, receipts and bodies. */
  retainedBlockCount: Infinity,
  /** What a request for an older block gets: `"error"` for error 4444, or `"empty"` for `[]` and `null`. */
  pruning: "error",
  /** How many of the newest blocks have their state. */
  retainedStateCount: Infinity,
};

const PUBLICNODE = {
  ...UNLIMITED,
  latencyMs: 50,
  rateLimitedShare: 0.02,
  maxLogRange: 50_000,
  logRangeError: { code: -32701, message: "exceed maximum block range: 50000" },
  retainedStateCount: 128,
};

/** The shares of HTTP 429, PublicNode's latency and its 128 states, which is geth's default, are assumptions. */
export const PUBLIC_NODE_PROFILES = {
  unlimited: UNLIMITED,
  "sepolia-publicnode": { ...PUBLICNODE, retainedBlockCount: 12_000 },
  /** It keeps 11 days of 200 ms blocks. */
  "base-sepolia-publicnode": { ...PUBLICNODE, retainedBlockCount: 11 * 86_400 * 5, pruning: "empty" },
  "base-sepolia-official": {
    ...UNLIMITED,
    latencyMs: 140,
    rateLimitedShare: 0.02,
    maxBatchSize: 10,
    maxLogRange: 200,
    logRangeError: { code: -32614, message: "eth_getLogs is limited to a 200 range" },
    logRangeHttpStatus: 413,
  },
};

/** The `limits` of `startRpcProxy`. A change to a field of `profile` applies from the next request. */
export class PublicNodeLimits {
  #requestCount = 0;
  /** How often each limit applied. */
  rejections = { rateLimit: 0, batchSize: 0, logRange: 0, pruned: 0 };

  constructor(profile) {
    this.profile = profile;
  }

  /** Delays an HTTP request with these `calls`, and throws a `TransportFault` if the node rejects all of it. */
  async admitRequest(calls) {
    const { latencyMs, rateLimitedShare, seed, maxBatchSize } = this.profile;
    const sample = createHash("sha256").update(`${seed}:${this.#requestCount++}`).digest().readUInt32BE() / 2 ** 32;
    if (latencyMs > 0) await sleep(latencyMs);
    if (sample < rateLimitedShare) {
      this.rejections.rateLimit++;
      faults.returnHttpStatus(429)();
    }
    if (calls.length > maxBatchSize) {
      this.rejections.batchSize++;
      rejectRequest(200, { code: -32014, message: `maximum ${maxBatchSize} calls in 1 batch` });
    }
  }

  /** The reply to one call. `node(method, params)` asks the node behind the proxy. */
  async forwardCall(node, method, params) {
    if (method === "web3_clientVersion") return { result: "Geth" };
    if (!/^(eth|net)_/.test(method) || method === "eth_sendTransaction") {
      return { error: { code: -32601, message: `the method ${method} does not exist/is not available` } };
    }
    if (method === "eth_getLogs") return this.#getLogs(node, params[0]);
    if (method in BLOCK_PARAMETER && method !== "eth_feeHistory") {
      const blockId = params[BLOCK_PARAMETER[method]] ?? "latest";
      if (await this.#isPruned(node, blockId, this.profile.retainedStateCount)) {
        return { error: { code: -32000, message: "historical state is not available" } };
      }
    }
    const { retainedBlockCount, pruning } = this.profile;
    if (METHODS_BY_BLOCK.includes(method) && (await this.#isPruned(node, params[0], retainedBlockCount))) {
      return pruning === "error" ? PRUNED_HISTORY : { result: null };
    }
    const reply = await node(method, params);
    // A pruned transaction has also left the node's index, so the node cannot tell it from an unknown one.
    const minedIn = METHODS_BY_TRANSACTION.includes(method) && reply.result?.blockNumber;
    return minedIn && (await this.#isPruned(node, minedIn, retainedBlockCount)) ? { result: null } : reply;
  }

  async #getLogs(node, filter) {
    const { maxLogRange, logRangeError, logRangeHttpStatus, retainedBlockCount, pruning } = this.profile;
    const blockCount = await countLogBlocks(node, filter);
    if (blockCount > maxLogRange) {
      this.rejections.logRange++;
      return logRangeHttpStatus === 200 ? { error: logRangeError } : rejectRequest(logRangeHttpStatus, logRangeError);
    }
    const firstBlockId = filter.blockHash ?? filter.fromBlock ?? "latest";
    if (!(await this.#isPruned(node, firstBlockId, retainedBlockCount))) return node("eth_getLogs", [filter]);
    if (pruning === "error") return PRUNED_HISTORY;
    const oldestNumber = await getOldestNumber(node, retainedBlockCount);
    const hasRetainedBlocks = (await resolveBlockNumber(node, firstBlockId)) + blockCount > oldestNumber;
    return hasRetainedBlocks ? node("eth_getLogs", [{ ...filter, fromBlock: toHex(oldestNumber) }]) : { result: [] };
  }

  async #isPruned(node, blockId, retainedCount) {
    if (retainedCount === Infinity || ["latest", "pending"].includes(blockId)) return false;
    const isPruned = (await resolveBlockNumber(node, blockId)) < (await getOldestNumber(node, retainedCount));
    if (isPruned) this.rejections.pruned++;
    return isPruned;
  }
}

async function getOldestNumber(node, retainedCount) {
  return Number((await node("eth_blockNumber", [])).result) - retainedCount + 1;
}

function rejectRequest(httpStatus, error) {
  throw new TransportFault((response) => sendJson(response, httpStatus, { jsonrpc: "2.0", id: null, error }));
}
