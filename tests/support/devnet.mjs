// A local chain, and direct access to it without a daemon.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { erc20Abi, getAddress, toHex } from "viem";
import { getAnvilAccount, createChainClient } from "../peers/chain.mjs";
import { contracts, NETWORKS } from "./contracts.mjs";
import { COMPANION, Process } from "./process.mjs";

/** The first start on a machine installs the chain's packages. */
export const INSTALL_MS = 600_000;

/** Generates an address with no funds, so its balance is exactly what one test paid it. */
export const generateAddress = () => getAddress(toHex(randomBytes(20)));

/** Runs `companion devnet`. Returns the result of `connectChain`, with `process`. */
export async function startDevnet({ chainId, blockTime, bare = false } = {}) {
  const flags = [chainId && ["--chain-id", chainId], blockTime && ["--block-time", blockTime], bare && "--bare"];
  const devnet = new Process(COMPANION, ["devnet", "--port", 0, ...flags.filter(Boolean).flat()]);
  await devnet.waitForOutput(/^ready$/m, { timeoutMs: INSTALL_MS });
  const [rpcUrl] = await devnet.waitForOutput(/http:\/\/127\.0\.0\.1:\d+/);
  return { ...connectChain({ rpcUrl, chainId }), process: devnet };
}

/**
 * Connects to a running devnet. The result has `rpcUrl`, `chainId` and `usdc`, so it can be spread into a peer's
 * options.
 */
export function connectChain({ rpcUrl, chainId = 31337 }) {
  const network = NETWORKS.find((known) => known.chainId === chainId) ?? NETWORKS[0];
  const tokens = Object.fromEntries(network.assets.map(({ symbol, address }) => [symbol, address]));
  tokens["DEMO-USD"] = contracts.DemoUsd.address;
  const owner = createWallet({ rpcUrl, chainId, ...getAnvilAccount(0) });
  const callRpc = (method, ...params) => owner.request({ method, params });
  const readContract = ({ address, abi }, functionName, ...args) =>
    owner.readContract({ address, abi, functionName, args });
  const getToken = (asset) => ({ address: tokens[asset] ?? asset, abi: erc20Abi });
  const mineBlocks = (blocks = 1) => callRpc("anvil_mine", toHex(blocks), "0x0");
  return {
    rpcUrl,
    chainId,
    network,
    tokens,
    usdc: tokens.USDC,
    /** The EIP-712 domain of intents and of the owner's messages. */
    domain: { name: "Companion", version: "1", chainId, verifyingContract: contracts.Controller.address },
    /** anvil's account 0, which owns every `--dev` root; see `createWallet`. */
    owner,
    /** The wallet of an anvil account, by index, or of a private key. */
    createWallet: (indexOrKey) =>
      createWallet({
        rpcUrl,
        chainId,
        key: typeof indexOrKey === "number" ? getAnvilAccount(indexOrKey).key : indexOrKey,
      }),
    callRpc,
    readContract,
    getToken,
    /** Returns the balance of `address` in raw units, as a bigint. `asset` is a symbol or a token address. */
    getBalance: (address, asset = "USDC") => readContract(getToken(asset), "balanceOf", address),
    /** The `Transfer` logs that match `{from?, to?}`. */
    listTransfers: (args, asset = "USDC") =>
      owner.getContractEvents({ ...getToken(asset), eventName: "Transfer", args, fromBlock: 0n }),
    /** The lens's `{tree, nodes}` for the tree that has this vault. */
    async readTree(vault) {
      const number = await readContract(contracts.Lens, "treeOfVault", getAddress(vault));
      const nodes = [];
      for (;;) {
        const [tree, page] = await readContract(contracts.Lens, "readTree", number, nodes.length, 100);
        if (nodes.push(...page) >= tree.nodeCount) return { tree, nodes };
      }
    },
    /** How many transactions an account has sent, with those that are not yet mined. */
    getPendingNonce: (address) => owner.getTransactionCount({ address, blockTag: "pending" }),
    getTimestamp: async () => Number((await owner.getBlock()).timestamp),
    mineBlocks,
    /** Permanently advances the chain's clock by `seconds`, which affects every daemon on the chain. */
    async advanceTime(seconds) {
      await callRpc("evm_increaseTime", toHex(seconds));
      await mineBlocks();
    },
    /**
     * Permanently stops interval mining. Only transactions and `mineBlocks` then create blocks, so neither finality nor
     * the base fee changes with time.
     */
    async stopEmptyBlocks() {
      await callRpc("evm_setIntervalMining", 0);
      await callRpc("evm_setAutomine", true);
    },
    /** Finalizes every existing block. The finalized block is two behind the head. */
    finalizeBlocks: () => mineBlocks(3),
  };
}

/**
 * A viem client with `address`, `key`, and `sendCall(contract, functionName, args, {value})`, which returns the
 * receipt.
 */
function createWallet({ rpcUrl, chainId, key }) {
  const client = createChainClient({ rpcUrl, chainId, key });
  async function sendCall({ address, abi }, functionName, args = [], options = {}) {
    const hash = await client.writeContract({ address, abi, functionName, args, ...options });
    const receipt = await client.waitForTransactionReceipt({ hash });
    assert.equal(receipt.status, "success", `${functionName} reverted`);
    return receipt;
  }
  return { ...client, address: client.account.address, key, sendCall };
}
