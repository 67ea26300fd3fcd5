// An engine on the EthereumJS VM: it has the gas rules of any hardfork, and appends any number of empty blocks at once.
import { gunzipSync } from "node:zlib";
import { Account, createAddressFromString } from "@ethereumjs/util";
import { hexToBytes } from "viem";
import { createAnvilClient } from "./anvil-engine.mjs";
import { BlockStore } from "./blocks.mjs";
import { RpcError } from "./errors.mjs";
import { BLOCK_GAS_LIMIT, Executor } from "./executor.mjs";
import { formatMinedTransaction } from "./format.mjs";
import { Mempool } from "./mempool.mjs";
import { createMethods } from "./methods.mjs";
import { StateHistory, StateOverlay } from "./state.mjs";

/** Its methods share one `StateOverlay`, so the caller must not run two at once. */
export class EthereumJsEngine {
  history = new StateHistory();
  state = new StateOverlay(this.history);
  mempool = new Mempool();
  minedTransactionsByHash = new Map();
  methods = createMethods(this);

  /** The genesis block has the accounts of the anvil at `anvilUrl`, which is not needed afterwards. */
  static async create({ anvilUrl, chainId, hardfork, finalityDepth, baseFee }) {
    const engine = new EthereumJsEngine();
    engine.chainId = chainId;
    engine.blocks = new BlockStore({ timestamp: Math.floor(Date.now() / 1000), baseFee }, finalityDepth);
    engine.executor = await Executor.create({ chainId, hardfork }, engine.state);
    await engine.overrideHeadState(await fetchAccounts(anvilUrl));
    return engine;
  }

  callMethod(method, params) {
    if (Object.hasOwn(this.methods, method)) return this.methods[method](...params);
    throw new RpcError(`the method ${method} does not exist/is not available`, { code: -32601 });
  }

  /** Mines one block with the executable transactions of the mempool. */
  async mineBlock({ timestamp, baseFee }) {
    const block = { number: this.blocks.head.number + 1, timestamp, baseFee, transactions: [] };
    const entries = this.mempool.listEntries();
    const context = entries.length > 0 && this.executor.createContext(block);
    let remainingGas = BLOCK_GAS_LIMIT;
    this.state.reset(this.blocks.head.number);
    for (const entry of entries) {
      const { nonce, gasLimit, value } = entry.transaction;
      const account = await this.#readAccount(entry.sender);
      if (nonce !== account.nonce || entry.maxFee < baseFee || gasLimit > remainingGas) continue;
      this.mempool.removeEntry(entry);
      if (gasLimit * entry.maxFee + value > account.balance) continue;
      const result = await this.executor.runTransaction(entry.transaction, context);
      const mined = formatMinedTransaction(this.blocks, block, entry, result);
      block.transactions.push(mined);
      this.minedTransactionsByHash.set(entry.hash, mined);
      remainingGas -= result.gasUsed;
    }
    this.history.commitOverlay(this.state, block.number);
    this.blocks.appendBlock(block);
  }

  /** Appends `blockCount` empty blocks, the last of which has `timestamp`. */
  skipBlocks(blockCount, { timestamp, baseFee }) {
    this.blocks.appendBlock({ number: this.blocks.head.number + blockCount, timestamp, baseFee, transactions: [] });
  }

  /** Points `state` at the block `blockId`, and returns it. */
  selectState(blockId) {
    return this.state.reset(this.blocks.getBlock(blockId).number);
  }

  getAccount(address, blockId) {
    this.selectState(blockId);
    return this.#readAccount(address);
  }

  /** Changes the state of the head block in place; see `StateOverlay.applyOverrides`. */
  async overrideHeadState(overrides) {
    await this.selectState("latest").applyOverrides(overrides);
    this.history.commitOverlay(this.state, this.blocks.head.number);
  }

  async #readAccount(address) {
    return (await this.state.getAccount(createAddressFromString(address.toLowerCase()))) ?? new Account();
  }
}

/** Every account of an anvil, as a state override set. */
async function fetchAccounts(anvilUrl) {
  const dump = await createAnvilClient(anvilUrl)("anvil_dumpState", []);
  const accounts = Object.entries(JSON.parse(gunzipSync(hexToBytes(dump))).accounts);
  return Object.fromEntries(accounts.map(([address, fields]) => [address, { ...fields, stateDiff: fields.storage }]));
}
