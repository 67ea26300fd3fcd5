// Runs transactions and calls in the EthereumJS VM, with the gas rules of one hardfork.
import { createBlock } from "@ethereumjs/block";
import { createCustomCommon, Mainnet } from "@ethereumjs/common";
import { createFeeMarket1559Tx, createTxFromRLP } from "@ethereumjs/tx";
import { bytesToHex, createAddressFromString, hexToBytes, KECCAK256_NULL } from "@ethereumjs/util";
import { createVM, runTx } from "@ethereumjs/vm";
import { zeroAddress } from "viem";
import { RpcError } from "./errors.mjs";

export const BLOCK_GAS_LIMIT = 200_000_000n;
export const COINBASE = "0x000000000000000000000000000000000000c01b";
/** geth's default `--rpc.gascap`. */
const RPC_GAS_CAP = 50_000_000n;
/** EIP-7825. Under EIP-8037 it bounds execution gas only, and the VM applies it. */
const TRANSACTION_GAS_CAP = 2n ** 24n;
/** An estimate exceeds the lowest sufficient limit by at most this fraction, as in geth. */
const ESTIMATE_ERROR_RATIO = 0.015;

export class Executor {
  /** `state` is the `StateOverlay` that every execution reads and writes. */
  static async create({ chainId, hardfork }, state) {
    const common = createCustomCommon({ chainId }, Mainnet, { hardfork });
    const vm = await createVM({ common, stateManager: state });
    const callGasCap = common.isActivatedEIP(8037) ? RPC_GAS_CAP : TRANSACTION_GAS_CAP;
    return Object.assign(new Executor(), { common, vm, state, callGasCap });
  }

  decodeTransaction(rawTransaction) {
    try {
      const transaction = createTxFromRLP(hexToBytes(rawTransaction), { common: this.common });
      transaction.getSenderAddress();
      return transaction;
    } catch (error) {
      throw new RpcError(`invalid transaction: ${error.message}`);
    }
  }

  /** The VM's form of a block of the `BlockStore`. */
  createContext({ number, timestamp, baseFee }) {
    const header = { number, timestamp, baseFeePerGas: baseFee, gasLimit: BLOCK_GAS_LIMIT, coinbase: COINBASE };
    return createBlock(
      { header: { ...header, slotNumber: this.common.isActivatedEIP(7843) ? number : undefined } },
      { common: this.common },
    );
  }

  /** Returns `{error, returnData, gasUsed, peakGas, logs, createdAddress}`. Throws if `transaction` is invalid. */
  async runTransaction(transaction, context, options) {
    const result = await runTx(this.vm, { tx: transaction, block: context, ...options });
    const { exceptionError, returnValue, logs = [] } = result.execResult;
    const returnData = bytesToHex(returnValue);
    return {
      error: exceptionError && convertEvmError(exceptionError, returnData),
      returnData,
      gasUsed: result.totalGasSpent,
      peakGas: result.totalGasSpent + result.gasRefund,
      createdAddress: result.createdAddress?.toString(),
      logs: logs.map(([address, topics, data]) => ({
        address: bytesToHex(address),
        topics: topics.map(bytesToHex),
        data: bytesToHex(data),
      })),
    };
  }

  /** Runs an unsigned `call` without fees, and leaves its writes in the state. The base fee of `context` must be 0. */
  async runCall(call, context, gasLimit = this.#getGasLimit(call)) {
    const sender = createAddressFromString((call.from ?? zeroAddress).toLowerCase());
    const { to, value, accessList } = call;
    const fields = { to: to ?? undefined, value, accessList, data: call.input ?? call.data, gasLimit };
    const transaction = createFeeMarket1559Tx(fields, { common: this.common, freeze: false });
    transaction.getSenderAddress = () => sender;
    const account = await this.state.getAccount(sender);
    if ((account?.balance ?? 0n) < transaction.value) throw new RpcError("insufficient funds for gas * price + value");
    // A contract may be the sender of a call, but the VM applies EIP-3607 to the sender's code hash.
    if (account?.isContract()) await this.state.modifyAccountFields(sender, { codeHash: KECCAK256_NULL });
    try {
      return await this.runTransaction(transaction, context, { skipNonce: true });
    } catch (error) {
      if (!error.message.includes("INTRINSIC_GAS_TOO_LOW")) throw error;
      return { error: new RpcError("intrinsic gas too low"), returnData: "0x", gasUsed: 0n, logs: [] };
    }
  }

  /** The lowest gas limit at which `call` does not fail, by geth's search. Leaves the state unchanged. */
  async estimateGas(call, context) {
    const simulateCall = async (gasLimit) => {
      await this.state.checkpoint();
      return this.runCall(call, context, gasLimit).finally(() => this.state.revert());
    };
    let sufficient = this.#getGasLimit(call);
    const { error, gasUsed, peakGas } = await simulateCall(sufficient);
    if (error) throw error.code === 3 ? error : new RpcError(`gas required exceeds allowance (${sufficient})`);
    if ((call.input ?? call.data ?? "0x") === "0x" && !(await simulateCall(gasUsed)).error) return gasUsed;
    let insufficient = gasUsed - 1n;
    // Most calls need their peak gas, a call stipend, and the 1/64 that a caller retains.
    let candidate = ((peakGas + 2300n) * 64n) / 63n;
    while (Number(sufficient - insufficient) / Number(sufficient) >= ESTIMATE_ERROR_RATIO) {
      if (candidate < sufficient) {
        if ((await simulateCall(candidate)).error) insufficient = candidate;
        else sufficient = candidate;
      }
      candidate = getMinimum((insufficient + sufficient) / 2n, 2n * insufficient);
    }
    return sufficient;
  }

  #getGasLimit(call) {
    return getMinimum(BigInt(call.gas ?? this.callGasCap), this.callGasCap);
  }
}

const getMinimum = (left, right) => (left < right ? left : right);

function convertEvmError({ error }, returnData) {
  return error === "revert" ? new RpcError("execution reverted", { code: 3, data: returnData }) : new RpcError(error);
}
