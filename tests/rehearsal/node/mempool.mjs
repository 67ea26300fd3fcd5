// Pending transactions, with geth's admission rules and error messages.
import { getCalldataFloorGas } from "@ethereumjs/tx";
import { bytesToHex } from "@ethereumjs/util";
import { RpcError } from "./errors.mjs";
import { BLOCK_GAS_LIMIT } from "./executor.mjs";

const REPLACEMENT_FEE_PERCENT = 110n;

/** An entry is `{transaction, hash, sender, maxFee, priorityFee}`, where `transaction` is the VM's. */
export class Mempool {
  /** In order of arrival. */
  #entriesBySenderAndNonce = new Map();

  /**
   * Adds `transaction`, or replaces the one with its nonce. `account` is the sender's at the head. Returns the hash.
   */
  addTransaction(transaction, account) {
    const { nonce, gasLimit, value, gasPrice } = transaction;
    const entry = {
      transaction,
      hash: bytesToHex(transaction.hash()),
      sender: transaction.getSenderAddress().toString(),
      maxFee: transaction.maxFeePerGas ?? gasPrice,
      priorityFee: transaction.maxPriorityFeePerGas ?? gasPrice,
    };
    const replaced = this.#entriesBySenderAndNonce.get(formatKey(entry.sender, nonce));
    const isRaised = (fee) =>
      entry[fee] > replaced[fee] && entry[fee] >= (replaced[fee] * REPLACEMENT_FEE_PERCENT) / 100n;
    const cost = gasLimit * entry.maxFee + value;
    if (replaced?.hash === entry.hash) throw new RpcError("already known");
    if (gasLimit > BLOCK_GAS_LIMIT) throw new RpcError("exceeds block gas limit");
    if (
      gasLimit < transaction.getIntrinsicGas() ||
      gasLimit < getCalldataFloorGas(transaction, transaction.getSenderAddress())
    ) {
      throw new RpcError("intrinsic gas too low");
    }
    if (nonce < account.nonce) throw new RpcError(`nonce too low: next nonce ${account.nonce}, tx nonce ${nonce}`);
    if (cost > account.balance) {
      throw new RpcError(`insufficient funds for gas * price + value: balance ${account.balance}, tx cost ${cost}`);
    }
    if (replaced && !["maxFee", "priorityFee"].every(isRaised))
      throw new RpcError("replacement transaction underpriced");
    this.#entriesBySenderAndNonce.set(formatKey(entry.sender, nonce), entry);
    return entry.hash;
  }

  removeEntry({ sender, transaction }) {
    this.#entriesBySenderAndNonce.delete(formatKey(sender, transaction.nonce));
  }

  /** Every entry, by nonce, so that each sender's are in executable order. */
  listEntries() {
    const entries = [...this.#entriesBySenderAndNonce.values()];
    return entries.sort((left, right) => Number(left.transaction.nonce - right.transaction.nonce));
  }

  findEntry(hash) {
    return this.listEntries().find((entry) => entry.hash === hash);
  }

  /** The first nonce from `minedNonce` on for which `sender` has no pending transaction. */
  getPendingNonce(sender, minedNonce) {
    let nonce = minedNonce;
    while (this.#entriesBySenderAndNonce.has(formatKey(sender, nonce))) nonce++;
    return nonce;
  }
}

const formatKey = (sender, nonce) => `${sender.toLowerCase()}:${nonce}`;
