// A JSON-RPC proxy that makes anvil behave like an unreliable public node.
import { keccak256, toHex } from "viem";
import { readRequest, sendJson, startHttpServer, startServerOnReservedPort } from "./http.mjs";

/** The index of the block parameter of each method that reads state. */
export const BLOCK_PARAMETER = {
  eth_call: 1,
  eth_estimateGas: 1,
  eth_feeHistory: 1,
  eth_getBalance: 1,
  eth_getCode: 1,
  eth_getStorageAt: 2,
  eth_getTransactionCount: 1,
  eth_simulateV1: 1,
};

/**
 * `setHook(method, hook, {times})` sets the hook for a method, or for `"*"`, every method without its own. A hook is
 * `({method, params, count, forward}) => reply`, where a reply is `{result}` or `{error}` and `forward(params?)` asks
 * the node; see `faults`. `setLag(blocks)` and `capLogs(blocks)` apply beneath the hooks. `clearFaults()` undoes all
 * three, and `removeHook(method)` one hook. `stats` holds `roundTrips` and `calls` by method, and `log` every `{method,
 * params}`. `limits`, such as a `PublicNodeLimits`, sees each HTTP request first, and each call just before the node
 * does.
 */
export async function startRpcProxy({ rpcUrl, limits, port: requestedPort }) {
  const hooks = new Map();
  const stats = { roundTrips: 0, calls: {} };
  const log = [];
  let lagBlocks = 0;
  let logCap;

  const callUpstream = (method, params) => callNode(rpcUrl, method, params);
  const node = limits ? (method, params) => limits.forwardCall(callUpstream, method, params) : callUpstream;

  async function forwardWithLimits(method, params) {
    if (method === "eth_getLogs" && logCap && (await countLogBlocks(node, params[0])) > logCap.blocks) {
      return { error: logCap.error };
    }
    return lagBlocks > 0 ? callLaggingNode(node, lagBlocks, method, params) : node(method, params);
  }

  async function answerCall({ id, method, params = [] }) {
    const forwardCall = (changed = params) => forwardWithLimits(method, changed);
    const entry = [method, "*"].map((key) => hooks.get(key)).find((hook) => hook && hook.count < hook.times);
    const reply = await (entry
      ? entry.hook({ method, params, count: ++entry.count, forward: forwardCall })
      : forwardCall());
    return { jsonrpc: "2.0", id, ...reply };
  }

  async function handleRequest(request, response) {
    try {
      const message = JSON.parse((await readRequest(request)).body);
      const calls = [message].flat();
      stats.roundTrips++;
      for (const { method, params } of calls) {
        stats.calls[method] = (stats.calls[method] ?? 0) + 1;
        log.push({ method, params });
      }
      await limits?.admitRequest(calls);
      const replies = [];
      // The calls run in order, because a batch of transactions has consecutive nonces.
      for (const call of calls) replies.push(await answerCall(call));
      sendJson(response, 200, Array.isArray(message) ? replies : replies[0]);
    } catch (error) {
      if (error instanceof TransportFault) error.apply(response);
      else sendJson(response, 502, { error: error.message });
    }
  }

  let server = await (requestedPort
    ? startHttpServer(handleRequest, requestedPort)
    : startServerOnReservedPort(handleRequest));
  const { url, port } = server;
  async function stopListening() {
    const closing = server?.close();
    server = undefined;
    await closing;
  }
  return {
    url,
    stats,
    log,
    setHook(method, hook, { times = Infinity } = {}) {
      hooks.set(method, { hook, times, count: 0 });
    },
    removeHook(method) {
      hooks.delete(method);
    },
    setLag(blocks) {
      lagBlocks = blocks;
    },
    capLogs(blocks, error = { code: -32602, message: `block range exceeds the limit of ${blocks}` }) {
      logCap = blocks ? { blocks, error } : undefined;
    },
    clearFaults() {
      hooks.clear();
      lagBlocks = 0;
      logCap = undefined;
    },
    resetStats() {
      Object.assign(stats, { roundTrips: 0, calls: {} });
      log.length = 0;
    },
    stopListening,
    async startListening() {
      server ??= await startHttpServer(handleRequest, port);
    },
    close: stopListening,
  };
}

/** Makes one call, and returns `{result}` or `{error}`. */
export async function callNode(rpcUrl, method, params) {
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
  const response = await fetch(rpcUrl, { method: "POST", headers: { "content-type": "application/json" }, body });
  const { result, error } = await response.json();
  return error ? { error } : { result };
}

/** Predefined hooks. Those that act on the connection or the HTTP status affect the whole batch. */
export const faults = {
  /** Destroys the connection without forwarding the call. */
  dropConnection: () => () => destroyConnection(),
  /** Forwards the call, and then destroys the connection. */
  dropReply: () => (call) => call.forward().then(destroyConnection),
  /** Accepts a raw transaction and discards it, as a full mempool does. */
  dropTransaction: () => (call) => ({ result: keccak256(call.params[0]) }),
  withholdReply: () => () => new Promise(() => {}),
  returnResult: (result) => () => ({ result }),
  /** Replaces a successful result with `change(result, params)`. */
  rewriteResult: (change) => async (call) => {
    const reply = await call.forward();
    return reply.error ? reply : { result: await change(reply.result, call.params) };
  },
  returnError(message, code = -32000) {
    return () => ({ error: { code, message } });
  },
  returnHttpStatus: (status, headers) => () => {
    throw new TransportFault((response) => response.writeHead(status, headers).end(`HTTP ${status}`));
  },
};

/** Thrown to answer a whole HTTP request with `apply(response)`. */
export class TransportFault extends Error {
  constructor(apply) {
    super("injected transport fault");
    this.apply = apply;
  }
}

function destroyConnection() {
  throw new TransportFault((response) => response.destroy());
}

/**
 * Answers as a node that has not yet seen the last `setLag` blocks. Like geth, it hides their logs without an error.
 */
async function callLaggingNode(node, lag, method, params) {
  const head = Math.max(0, Number((await node("eth_blockNumber", [])).result) - lag);
  const isAfterHead = (number) => Number(number ?? 0) > head;
  const resolveBlock = async (block) => {
    const number = await resolveBlockNumber(node, block);
    return typeof block === "string" && !block.startsWith("0x") ? Math.min(number, head) : number;
  };
  if (method === "eth_blockNumber") return { result: toHex(head) };
  if (method === "eth_getBlockByNumber" || method === "eth_getBlockReceipts") {
    const number = await resolveBlock(params[0]);
    return number <= head ? node(method, params.with(0, toHex(number))) : { result: null };
  }
  if (method in BLOCK_PARAMETER) {
    const index = BLOCK_PARAMETER[method];
    const number = await resolveBlock(params[index] ?? "latest");
    if (number <= head) return node(method, Object.assign([...params], { [index]: toHex(number) }));
    return { error: { code: -32000, message: "header not found" } };
  }
  const reply = await node(method, params);
  if (!reply.result) return reply;
  if (method === "eth_getLogs") return { result: reply.result.filter((entry) => !isAfterHead(entry.blockNumber)) };
  return isAfterHead(reply.result.blockNumber ?? reply.result.number) ? { result: null } : reply;
}

/** The number of blocks that a log filter covers, both ends included. */
export async function countLogBlocks(node, { blockHash, fromBlock = "latest", toBlock = "latest" }) {
  return blockHash ? 1 : (await resolveBlockNumber(node, toBlock)) - (await resolveBlockNumber(node, fromBlock)) + 1;
}

/** Reads a tag, a number, a hash or an EIP-1898 object. An unknown block is infinitely far ahead. */
export async function resolveBlockNumber(node, block) {
  const id = block.blockHash ?? block.blockNumber ?? block;
  const isHash = id.length === 66;
  if (id.startsWith("0x") && !isHash) return Number(id);
  const { result } = await node(isHash ? "eth_getBlockByHash" : "eth_getBlockByNumber", [id, false]);
  return Number(result?.number ?? Infinity);
}
