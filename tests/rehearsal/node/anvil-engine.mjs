// An engine on anvil, which mines only when it is told to.
import { toHex } from "viem";
import { callNode } from "../../peers/rpc-proxy.mjs";
import { RpcError } from "./errors.mjs";

/** anvil mines empty blocks one at a time, so a longer run is cut to this many. */
const MAX_SKIPPED_BLOCKS = 100;

/** A function `(method, params)` that returns the result, or throws anvil's error. */
export function createAnvilClient(anvilUrl) {
  return async (method, params) => {
    const { result, error } = await callNode(anvilUrl, method, params);
    if (error) throw new RpcError(error.message, error);
    return result;
  };
}

export class AnvilEngine {
  static async create({ anvilUrl }) {
    const engine = Object.assign(new AnvilEngine(), { callMethod: createAnvilClient(anvilUrl) });
    await engine.callMethod("evm_setIntervalMining", [0]);
    await engine.callMethod("evm_setAutomine", [false]);
    return engine;
  }

  async mineBlock({ timestamp, baseFee }) {
    await this.callMethod("anvil_setNextBlockBaseFeePerGas", [toHex(baseFee)]);
    await this.callMethod("evm_mine", [{ timestamp }]);
  }

  async skipBlocks(blockCount, header) {
    for (let index = 0; index < Math.min(blockCount, MAX_SKIPPED_BLOCKS); index++) await this.mineBlock(header);
  }
}
