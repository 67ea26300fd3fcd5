// The world state at every block, without a trie: no client of the rehearsal asks for a state root or a proof.
import { OriginalStorageCache } from "@ethereumjs/statemanager";
import { Account, bigIntToUnpaddedBytes, bytesToHex, createAddressFromString, hexToBytes } from "@ethereumjs/util";
import { keccak256, pad } from "viem";

const EMPTY_BYTES = new Uint8Array();

/** Every value that each key has had, by block number. */
export class StateHistory {
  #versionsByKey = new Map();

  getValue(key, blockNumber) {
    return this.#versionsByKey.get(key)?.findLast((version) => version.blockNumber <= blockNumber)?.value;
  }

  /** Stores the changes of `overlay` as of `blockNumber`, which must not precede an earlier commit. */
  commitOverlay(overlay, blockNumber) {
    for (const [key, value] of overlay.changes) {
      if (!this.#versionsByKey.has(key)) this.#versionsByKey.set(key, []);
      this.#versionsByKey.get(key).push({ blockNumber, value });
    }
  }
}

/** An EthereumJS state manager that reads one block of a `StateHistory` and keeps its writes in `changes`. */
export class StateOverlay {
  originalStorageCache = new OriginalStorageCache((address, slot) => this.getStorage(address, slot));
  #undoLog = [];
  #checkpoints = [];

  constructor(history) {
    this.history = history;
    this.reset(0);
  }

  /** Discards `changes`, and reads the state after `blockNumber` from now on. */
  reset(blockNumber) {
    Object.assign(this, { blockNumber, changes: new Map(), addressesWithReplacedStorage: new Set() });
    this.#undoLog.length = 0;
    return this;
  }

  /** Applies a state override set, as `eth_call` takes it: `{[address]: {balance, nonce, code, state, stateDiff}}`. */
  async applyOverrides(overrides) {
    for (const [hexAddress, { balance, nonce, code, state, stateDiff }] of Object.entries(overrides ?? {})) {
      const address = createAddressFromString(hexAddress.toLowerCase());
      if (balance !== undefined) await this.modifyAccountFields(address, { balance: BigInt(balance) });
      if (nonce !== undefined) await this.modifyAccountFields(address, { nonce: BigInt(nonce) });
      if (code !== undefined) await this.putCode(address, hexToBytes(code));
      if (state) this.addressesWithReplacedStorage.add(address.toString());
      for (const [slot, value] of Object.entries(state ?? stateDiff ?? {})) {
        await this.putStorage(address, hexToBytes(pad(slot)), bigIntToUnpaddedBytes(BigInt(value)));
      }
    }
  }

  async getAccount(address) {
    const fields = this.#readValue(`account:${address}`);
    return fields && new Account(fields.nonce, fields.balance, undefined, fields.codeHash);
  }

  async putAccount(address, account) {
    const fields = account && { nonce: account.nonce, balance: account.balance, codeHash: account.codeHash };
    this.#writeValue(`account:${address}`, fields);
  }

  deleteAccount(address) {
    return this.putAccount(address, undefined);
  }

  async modifyAccountFields(address, fields) {
    await this.putAccount(address, Object.assign((await this.getAccount(address)) ?? new Account(), fields));
  }

  async getCode(address) {
    return this.#readValue(`code:${address}`) ?? EMPTY_BYTES;
  }

  async putCode(address, code) {
    this.#writeValue(`code:${address}`, code);
    await this.modifyAccountFields(address, { codeHash: keccak256(code, "bytes") });
  }

  async getStorage(address, slot) {
    const key = `storage:${address}:${bytesToHex(slot)}`;
    const isReplaced = this.addressesWithReplacedStorage.has(address.toString());
    return (isReplaced ? this.changes.get(key) : this.#readValue(key)) ?? EMPTY_BYTES;
  }

  async putStorage(address, slot, value) {
    this.#writeValue(`storage:${address}:${bytesToHex(slot)}`, value);
  }

  /** The EVM clears only accounts that the current transaction created, whose slots are all in `changes`. */
  async clearStorage(address) {
    const prefix = `storage:${address}:`;
    for (const key of this.changes.keys()) if (key.startsWith(prefix)) this.#writeValue(key, EMPTY_BYTES);
  }

  async checkpoint() {
    this.#checkpoints.push(this.#undoLog.length);
  }

  async commit() {
    this.#checkpoints.pop();
  }

  async revert() {
    for (const { key, wasChanged, value } of this.#undoLog.splice(this.#checkpoints.pop()).reverse()) {
      if (wasChanged) this.changes.set(key, value);
      else this.changes.delete(key);
    }
  }

  #readValue(key) {
    return this.changes.has(key) ? this.changes.get(key) : this.history.getValue(key, this.blockNumber);
  }

  #writeValue(key, value) {
    this.#undoLog.push({ key, wasChanged: this.changes.has(key), value: this.changes.get(key) });
    this.changes.set(key, value);
  }
}
