// What a rehearsal node does with either engine: its clock, its fees, interval mining and the test controls.
import { toHex } from "viem";
import { RpcError } from "./errors.mjs";

/** After a delay, the node still mines the slots of this many milliseconds, and misses earlier ones. */
const MAX_CATCH_UP_MS = 1000;

/**
 * An engine has `callMethod(method, params)`, `mineBlock(header)` and `skipBlocks(blockCount, header)`, where `header`
 * is `{timestamp, baseFee}`. The node runs one of them at a time, so no read observes a block that is half mined.
 */
export class RehearsalNode {
  #queue = Promise.resolve();
  #clockOffsetSeconds = 0;
  #lastTimestamp = 0;
  #miningTimer;
  #isAutomining = false;

  #methods = {
    eth_maxPriorityFeePerGas: () => toHex(this.priorityFee),
    eth_gasPrice: () => toHex(this.baseFee + this.priorityFee),
    eth_feeHistory: async (blockCount, newestBlockId, percentiles) => {
      const history = await this.engine.callMethod("eth_feeHistory", [blockCount, newestBlockId, []]);
      const rewards = percentiles?.map(() => toHex(this.priorityFee));
      return { ...history, reward: rewards && history.gasUsedRatio.map(() => rewards) };
    },
    eth_sendRawTransaction: async (rawTransaction) => {
      const hash = await this.engine.callMethod("eth_sendRawTransaction", [rawTransaction]);
      if (this.#isAutomining) await this.#mineBlock();
      return hash;
    },
    evm_mine: () => this.#mineBlock(),
    anvil_mine: async (blockCount = 1) => {
      await this.#mineBlock();
      if (blockCount > 1) await this.engine.skipBlocks(blockCount - 1, this.#createHeader());
    },
    /** Unlike anvil's, this base fee stays until it is set again. */
    anvil_setNextBlockBaseFeePerGas: (baseFee) => void (this.baseFee = Number(baseFee)),
    evm_increaseTime: (seconds) => (this.#clockOffsetSeconds += Number(seconds)),
    evm_setAutomine: (isEnabled) => void (this.#isAutomining = isEnabled),
    evm_setIntervalMining: (seconds) => this.#setMiningInterval(Math.round(seconds * 1000)),
    rehearsal_skipBlocks: (blockCount, seconds) => {
      this.#clockOffsetSeconds += seconds;
      return this.engine.skipBlocks(blockCount, this.#createHeader());
    },
  };

  constructor(engine, { blockTimeMs, baseFee, priorityFee }) {
    Object.assign(this, { engine, baseFee, priorityFee });
    this.#setMiningInterval(blockTimeMs);
  }

  /** The JSON-RPC response to one call. */
  async answerCall({ id, method, params = [] }) {
    const isOwnMethod = Object.hasOwn(this.#methods, method);
    const runMethod = () => (isOwnMethod ? this.#methods[method](...params) : this.engine.callMethod(method, params));
    try {
      return { jsonrpc: "2.0", id, result: (await this.#enqueueTask(runMethod)) ?? null };
    } catch (error) {
      if (error instanceof RpcError) return { jsonrpc: "2.0", id, error };
      console.error(method, error);
      return { jsonrpc: "2.0", id, error: new RpcError(error.message, { code: -32603 }) };
    }
  }

  #enqueueTask(task) {
    const result = this.#queue.then(task);
    this.#queue = result.catch(() => {});
    return result;
  }

  #createHeader(timeMs = Date.now()) {
    this.#lastTimestamp = Math.max(this.#lastTimestamp, Math.floor(timeMs / 1000) + this.#clockOffsetSeconds);
    return { timestamp: this.#lastTimestamp, baseFee: this.baseFee };
  }

  #mineBlock(timeMs) {
    return this.engine.mineBlock(this.#createHeader(timeMs));
  }

  /** Mines at each multiple of `intervalMs` on the system clock; 0 stops that. */
  #setMiningInterval(intervalMs) {
    clearTimeout(this.#miningTimer);
    this.#miningTimer = undefined;
    if (intervalMs === 0) return;
    const scheduleSlot = (earliestMs) => {
      const slotMs = Math.ceil(earliestMs / intervalMs) * intervalMs;
      const mineSlot = async () => {
        if (this.#miningTimer !== timer) return;
        await this.#mineBlock(slotMs);
        scheduleSlot(Math.max(slotMs + 1, Date.now() - MAX_CATCH_UP_MS));
      };
      const timer = setTimeout(() => this.#enqueueTask(mineSlot).catch(exitWithError), slotMs - Date.now());
      this.#miningTimer = timer;
    };
    scheduleSlot(Date.now());
  }
}

function exitWithError(error) {
  console.error("cannot mine a block:", error);
  process.exit(1);
}
