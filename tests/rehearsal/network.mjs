// A rehearsal of a public network on loopback: a node with its rules, behind a proxy with a public node's limits.
//
//   const chain = await startRehearsal("sepolia");
//   const user = await (await userWithBudget(chain)).start(); // the daemon uses chain.rpcUrl, the proxy
//   await chain.advanceTime(30 * DAY_SECONDS);                // and 216,000 blocks
//   chain.proxy.profile.pruning = "empty";
import { fileURLToPath } from "node:url";
import { parseAbi } from "viem";
import { startRpcProxy } from "../peers/rpc-proxy.mjs";
import { connectChain, startDevnet } from "../support/devnet.mjs";
import { Process } from "../support/process.mjs";
import { registerCleanup } from "../support/scope.mjs";
import { NETWORK_PARAMETERS } from "./networks.mjs";
import { PUBLIC_NODE_PROFILES, PublicNodeLimits } from "./public-node.mjs";

export const DAY_SECONDS = 86_400;

const NODE_SCRIPT = fileURLToPath(new URL("node/main.mjs", import.meta.url));
const MINT_ABI = parseAbi(["function mint(address to, uint256 amount)"]);
const MAX_DEFAULT_BLOCK_TIME_MS = 1000;

/**
 * Starts `"sepolia"` or `"base-sepolia"`, which ends with the current test or file. Returns the result of
 * `connectChain`, except that `rpcUrl` is the proxy's. The wallets and controls of the result use `nodeUrl`, and so
 * have no limits.
 *
 * Options:
 * - `bare`: leaves out Companion's contracts and the seeded demo pool.
 * - `profile`, `limits` and `port`: see `startPublicNode`.
 * - Any field of `NETWORK_PARAMETERS`. On Sepolia `blockTimeMs` defaults to 1000, not 12,000.
 */
export async function startRehearsal(networkName, { bare, limits, port, ...overrides } = {}) {
  const network = NETWORK_PARAMETERS[networkName];
  const blockTimeMs = Math.min(network.blockTimeMs, MAX_DEFAULT_BLOCK_TIME_MS);
  const parameters = { ...network, blockTimeMs, ...overrides };
  const nodeUrl = await startNode(parameters, bare);
  const chain = connectChain({ rpcUrl: nodeUrl, chainId: network.chainId });
  const startProxy = (options) => startPublicNode(nodeUrl, { profile: parameters.profile, ...options });
  const proxy = await startProxy({ limits, port });
  return {
    ...chain,
    rpcUrl: proxy.url,
    nodeUrl,
    proxy,
    /** Another proxy before the same node; see `startPublicNode`. */
    startProxy,
    /**
     * Moves the clock forward, and appends the empty blocks that the real network makes in that time. The `anvil`
     * engine appends at most 100; pass `engine: "ethereumjs"` for a long history of Base Sepolia.
     */
    advanceTime: (seconds) =>
      chain.callRpc("rehearsal_skipBlocks", Math.ceil((seconds * 1000) / network.blockTimeMs), seconds),
    finalizeBlocks: () => chain.mineBlocks(parameters.finalityDepth + 1),
    /** Transactions stay pending until `mineBlocks` or `resumeMining`. */
    pauseMining: () => chain.callRpc("evm_setIntervalMining", 0),
    resumeMining: () => chain.callRpc("evm_setIntervalMining", parameters.blockTimeMs / 1000),
    /** `amount` is in raw units. */
    mintUsdc: (address, amount) =>
      chain.owner.sendCall({ address: chain.usdc, abi: MINT_ABI }, "mint", [address, amount]),
  };
}

/**
 * An RPC proxy with the limits of `PUBLIC_NODE_PROFILES[profile]`, of which `limits` overrides fields. Returns what
 * `startRpcProxy` does, and the `profile` and `rejections` of its `PublicNodeLimits`.
 */
async function startPublicNode(nodeUrl, { profile: profileName, limits: overrides, port }) {
  const limits = new PublicNodeLimits({ ...PUBLIC_NODE_PROFILES[profileName], ...overrides });
  const proxy = await registerCleanup(startRpcProxy({ rpcUrl: nodeUrl, limits, port }));
  return { ...proxy, profile: limits.profile, rejections: limits.rejections };
}

/** `companion devnet` installs the third-party contracts for both engines. Returns the node's URL. */
async function startNode(parameters, bare) {
  const devnet = await startDevnet({ chainId: parameters.chainId, bare });
  const node = new Process(process.execPath, [NODE_SCRIPT, JSON.stringify({ ...parameters, anvilUrl: devnet.rpcUrl })]);
  const [, nodeUrl] = await node.waitForOutput(/^listening on (\S+)\n/m);
  if (parameters.engine !== "anvil") await devnet.process.close();
  return nodeUrl;
}
