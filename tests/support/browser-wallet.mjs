// A browser wallet that announces itself through EIP-6963, and signs with a real key outside the page. It follows
// MetaMask: the page's account and network change only through a request, a transaction's `nonce` is ignored and its
// `gas` is used, and a replaced transaction is never reported to the page.
import assert from "node:assert/strict";
import { isAddressEqual, toHex } from "viem";

const createRejectionError = () => Object.assign(new Error("User rejected the request."), { code: 4001 });

/** Steps for `TestWallet.scriptPrompts`. */
export const acceptPrompt = (confirm) => confirm();
export const declinePrompt = () => Promise.reject(createRejectionError());

/**
 * Creates a prompt whose answer never reaches the page. `opened` resolves with its `confirm`, which the test may call.
 */
export function createPendingPrompt() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return Object.assign((confirm) => new Promise(() => open(confirm)), { opened });
}

const READS = [
  "eth_call",
  "eth_estimateGas",
  "eth_getCode",
  "eth_getTransactionByHash",
  "eth_getTransactionCount",
  "eth_getTransactionReceipt",
];
const CONNECTION_REQUESTS = [
  "eth_requestAccounts",
  "wallet_requestPermissions",
  "wallet_addEthereumChain",
  "wallet_switchEthereumChain",
];
let installed = 0;

export class TestWallet {
  /** The method of each request to sign or send, regardless of its outcome. */
  prompts = [];
  /** Every request of a page, as `{method, params}`. */
  requests = [];
  /** The hash that was reported for each transaction. */
  hashes = [];
  /** Whether its user agrees to add or switch a network. */
  switches = true;
  /** Whether error 4902 is nested in an internal error, as MetaMask's mobile app does. */
  nestsErrors = false;
  /** Whether an earlier request waits in the wallet's window, so that connection requests get error -32002. */
  hasOpenRequest = false;
  /** The account that the page is connected to. It stays when `signer` changes, until the page asks for permissions. */
  connectedSigner;
  #steps = [];

  /** `signer` is the selected account, one of `chain.wallet`. `chainId` is the selected and only known network. */
  constructor(chain, { signer = chain.owner, chainId = chain.chainId, name = "Test Wallet" } = {}) {
    Object.assign(this, { chain, signer, chainId, name, knownChains: new Set([chainId]) });
  }

  /** Selects `signer`, and connects the page to it from the wallet's side. */
  connectAccount(signer) {
    this.signer = this.connectedSigner = signer;
  }

  /** The `params` of each request with this `method`. */
  listParams(method) {
    return this.requests.filter((request) => request.method === method).map(({ params }) => params);
  }

  /** Replaces the latest transaction, which is pending, with the same one at a higher fee. Returns the new hash. */
  speedUpTransaction() {
    return this.#replaceTransaction(({ to, input, value, gas }) => ({ to, data: input, value, gas }));
  }

  /** Replaces the latest transaction, which is pending, with an empty one to its sender. Returns the new hash. */
  cancelTransaction() {
    return this.#replaceTransaction(({ from }) => ({ to: from, value: 0n, gas: 21_000n }));
  }

  /** Scripts the next prompts. A step gets `confirm`, which signs, and returns what the page is to get. */
  scriptPrompts(...steps) {
    this.#steps.push(...steps);
  }

  async installInContext(context) {
    const bridge = `testWallet${++installed}`;
    const serializeError = ({ code = -32603, message, data }) => ({ error: { code, message, data } });
    await context.exposeFunction(bridge, (call) =>
      this.#handleRequest(call).then((result) => ({ result }), serializeError),
    );
    await context.addInitScript(announceProvider, { bridge, name: this.name });
  }

  async #replaceTransaction(selectFields) {
    const pending = await this.connectedSigner.getTransaction({ hash: this.hashes.at(-1) });
    return this.connectedSigner.sendTransaction({
      ...selectFields(pending),
      nonce: pending.nonce,
      maxFeePerGas: pending.maxFeePerGas * 2n + 1n,
      maxPriorityFeePerGas: pending.maxPriorityFeePerGas * 2n + 1n,
    });
  }

  async #handleRequest({ method, params = [] }) {
    this.requests.push({ method, params });
    if (READS.includes(method))
      return this.chainId === this.chain.chainId ? this.chain.callRpc(method, ...params) : "0x";
    if (this.hasOpenRequest && CONNECTION_REQUESTS.includes(method)) {
      throw { code: -32002, message: `Request of type '${method}' already pending for origin. Please wait.` };
    }
    switch (method) {
      case "eth_requestAccounts":
        this.connectedSigner ??= this.signer;
        return this.#listAccounts();
      case "wallet_requestPermissions":
        assert.deepEqual(params, [{ eth_accounts: {} }]);
        this.connectedSigner = this.signer;
        return [{ parentCapability: "eth_accounts" }];
      case "eth_accounts":
        return this.#listAccounts();
      case "eth_chainId":
        return toHex(this.chainId);
      case "wallet_addEthereumChain":
        this.knownChains.add(Number(params[0].chainId));
        return null;
      case "wallet_switchEthereumChain":
        return this.#switchChain(Number(params[0].chainId));
      case "eth_signTypedData_v4":
        return this.#signTypedData(params[0], JSON.parse(params[1]));
      case "eth_sendTransaction":
        return this.#sendTransaction(params[0]);
      default:
        throw { code: 4200, message: `${method} is not supported.` };
    }
  }

  #listAccounts() {
    return this.connectedSigner ? [this.connectedSigner.address.toLowerCase()] : [];
  }

  #switchChain(chainId) {
    if (!this.switches) throw createRejectionError();
    if (!this.knownChains.has(chainId)) {
      const error = { code: 4902, message: "Unrecognized chain ID." };
      throw this.nestsErrors ? { code: -32603, message: error.message, data: { originalError: error } } : error;
    }
    this.chainId = chainId;
    return null;
  }

  #signTypedData(account, typedData) {
    // Real wallets hash an empty domain without this.
    assert.ok(typedData.types.EIP712Domain, "The typed data does not describe its domain.");
    for (const { name, type } of typedData.types[typedData.primaryType]) {
      // MetaMask shows a value as it is written, and reads a hex deadline as a date in 1970.
      if (/^uint\d*$/.test(type)) assert.match(typedData.message[name], /^\d+$/, `${name} is not a decimal string.`);
    }
    return this.#showPrompt("eth_signTypedData_v4", account, typedData.domain.chainId, (signer) =>
      signer.signTypedData(typedData),
    );
  }

  #sendTransaction({ from, chainId, to, data, value = 0, gas }) {
    return this.#showPrompt("eth_sendTransaction", from, chainId, async (signer) => {
      const hash = await signer.sendTransaction({ to, data, value: BigInt(value), gas: gas && BigInt(gas) });
      this.hashes.push(hash);
      return hash;
    });
  }

  #showPrompt(method, account, chainId, confirm) {
    const signer = this.connectedSigner;
    this.prompts.push(method);
    assert.ok(signer && isAddressEqual(account, signer.address), "That account is not connected.");
    assert.deepEqual([Number(chainId), this.chainId], [this.chain.chainId, this.chain.chainId], "Wrong network.");
    return (this.#steps.shift() ?? acceptPrompt)(() => confirm(signer));
  }
}

/** Runs in the page. */
function announceProvider({ bridge, name }) {
  async function request(call) {
    const { result, error } = await window[bridge](call);
    if (error) throw error;
    return result;
  }
  const info = { uuid: bridge, name, icon: "data:,", rdns: `test.${bridge}` };
  const detail = Object.freeze({ info, provider: { request } });
  const dispatchAnnouncement = () => dispatchEvent(new CustomEvent("eip6963:announceProvider", { detail }));
  addEventListener("eip6963:requestProvider", dispatchAnnouncement);
  dispatchAnnouncement();
}
