// The owner's browser wallet, found through EIP-6963.
import { DashboardError, hasCode } from "./api.js";
import { createElement } from "./dom.js";
import { abbreviateHex, formatNetworkName } from "./format.js";
import { createSelect } from "./forms.js";
import { sleep } from "./live.js";
import { serializeTypedData } from "./typed-data.js";
import { convertProviderError, DECLINED, hasProviderCode, PROMPT_OPEN, UNKNOWN_CHAIN } from "./wallet-errors.js";

const WALLET_STORAGE_KEY = "companion.wallet";
/** The hex length of a key's signature: `0x`, r, s and v. */
const ECDSA_SIGNATURE_LENGTH = 132;
const DEPLOYMENT_TIMEOUT_MS = 180_000;
const DEPLOYMENT_POLL_MS = 1000;

/** @type {Map<string, AnnouncedWallet>} */
const announcedWallets = new Map();
addEventListener("eip6963:announceProvider", ({ detail }) => announcedWallets.set(detail.info.rdns, detail));
dispatchEvent(new Event("eip6963:requestProvider"));

/**
 * Creates a wallet selector, which is visible only with several wallets, and functions that connect the selected one.
 * @param {Api.WalletNetwork} network
 * @param {string | null} owner The account that must sign, if that is fixed.
 */
export function createWalletSelector(network, owner) {
  const element = createElement("div.stack");
  // A page may have several selectors, and each must sign with the wallet that it shows.
  let selectedRdns = localStorage.getItem(WALLET_STORAGE_KEY);
  function listWallets() {
    const wallets = [...(network.dev ? [createDevWallet(network.dev)] : []), ...announcedWallets.values()];
    return { wallets, selectedWallet: wallets.find(({ info }) => info.rdns === selectedRdns) ?? wallets.at(0) };
  }
  function renderSelector() {
    const { wallets, selectedWallet } = listWallets();
    const choices = wallets.map(({ info }) => [info.rdns, info.name]);
    if (wallets.length > 1)
      element.replaceChildren(createSelect("Sign with", "wallet", choices, { value: selectedWallet?.info.rdns }));
  }
  element.onchange = ({ target }) => {
    selectedRdns = /** @type {HTMLSelectElement} */ (target).value;
    localStorage.setItem(WALLET_STORAGE_KEY, selectedRdns);
  };
  // A wallet may announce itself late.
  addEventListener("eip6963:announceProvider", renderSelector);
  renderSelector();
  function createWallet() {
    const { selectedWallet } = listWallets();
    if (selectedWallet) return new Wallet(selectedWallet.provider, network);
    throw new DashboardError(
      "This browser has no wallet.",
      "Install or unlock a wallet extension, then reload. In a terminal, `companion owner` can sign with a keystore.",
    );
  }
  return {
    element,
    connect: () => createWallet().connect(owner),
    changeAccount: () => createWallet().changeAccount(),
  };
}

/** A wallet provider bound to one account and one network, both of which it verifies before each prompt. */
export class Wallet {
  account = "";
  #provider;
  #network;

  /**
   * @param {AnnouncedWallet["provider"]} provider
   * @param {Api.WalletNetwork} network
   */
  constructor(provider, network) {
    this.#provider = provider;
    this.#network = network;
  }

  /** @param {string | null} owner */
  async connect(owner) {
    /** @type {string[]} */
    const accounts = await this.#callProvider("eth_requestAccounts");
    if (accounts.length === 0) throw new DashboardError("The wallet shares no account.", "Unlock it, and try again.");
    this.account = owner ?? accounts[0];
    await this.#ensureAccountAndChain();
    return this;
  }

  /**
   * Opens the wallet's account picker, which `eth_requestAccounts` skips once an account is connected.
   * @returns {Promise<string>} The account that is connected afterwards.
   */
  async changeAccount() {
    await this.#requestPermissions();
    return (await this.connect(null)).account;
  }

  /**
   * @param {TypedData} typedData
   * @returns {Promise<string>}
   */
  async signTypedData(typedData) {
    await this.#ensureAccountAndChain();
    return this.#callProvider("eth_signTypedData_v4", this.account, serializeTypedData(typedData));
  }

  /**
   * Whether `signature` is from a smart account that has no code yet (ERC-6492), so that no contract can verify it.
   * @param {string} signature
   */
  async needsDeployment(signature) {
    return signature.length > ECDSA_SIGNATURE_LENGTH && !(await this.#hasCode());
  }

  /** Sends an empty transaction, with which a wallet deploys its smart account, and waits for the code. */
  async deployAccount() {
    await this.sendTransaction({ to: this.account, data: "0x", value: "0x0" });
    const deadline = Date.now() + DEPLOYMENT_TIMEOUT_MS;
    while (!(await this.#hasCode())) {
      if (Date.now() > deadline) {
        throw new DashboardError(
          "The smart account is still not deployed.",
          "Activate it in the wallet, and try again.",
        );
      }
      await sleep(DEPLOYMENT_POLL_MS);
    }
  }

  /**
   * @param {Api.TransactionRequest} transaction
   * @returns {Promise<string>} The transaction hash.
   */
  async sendTransaction(transaction) {
    await this.#ensureAccountAndChain();
    return this.#callProvider("eth_sendTransaction", { ...transaction, from: this.account, chainId: this.#chainId });
  }

  get #chainId() {
    return `0x${this.#network.chainId.toString(16)}`;
  }

  async #hasCode() {
    return (await this.#callProvider("eth_getCode", this.account, "latest")) !== "0x";
  }

  /** Runs before each prompt, because the user can change the account or the chain at any time. */
  async #ensureAccountAndChain() {
    await this.#ensureAccount();
    if (await this.#isOnChain()) return;
    await this.#switchChain().catch(rethrowOpenPrompt);
    if (await this.#isOnChain()) return;
    const expected = `${formatNetworkName(this.#network.network)} (chain ${this.#network.chainId})`;
    throw new DashboardError("The wallet is on another network.", `Switch it to ${expected}, and try again.`);
  }

  async #ensureAccount() {
    /** @param {string} account */
    const isExpected = (account) => account.toLowerCase() === this.account.toLowerCase();
    if ((await this.#callProvider("eth_accounts")).some(isExpected)) return;
    await this.#requestPermissions();
    /** @type {string[]} */
    const accounts = await this.#callProvider("eth_accounts");
    if (accounts.some(isExpected)) return;
    const connected = accounts.length > 0 ? abbreviateHex(accounts[0]) : "no account";
    throw new DashboardError(`The wallet has ${connected} connected.`, `Select ${this.account} in it, and try again.`);
  }

  /** A wallet that lacks this method (EIP-2255) shares its selected account instead, so other errors are ignored. */
  async #requestPermissions() {
    await this.#callProvider("wallet_requestPermissions", { eth_accounts: {} }).catch((error) => {
      if (hasCode(error, DECLINED)) throw error;
      rethrowOpenPrompt(error);
    });
  }

  async #isOnChain() {
    return Number(await this.#callProvider("eth_chainId")) === this.#network.chainId;
  }

  async #switchChain() {
    const chainId = this.#chainId;
    const { network, rpcUrl, dev } = this.#network;
    const requestSwitch = () => this.#callProvider("wallet_switchEthereumChain", { chainId });
    await requestSwitch().catch(async (error) => {
      if (!hasProviderCode(error, UNKNOWN_CHAIN)) throw error;
      const nativeCurrency = { name: "Ether", symbol: "ETH", decimals: 18 };
      const chain = {
        chainId,
        chainName: formatNetworkName(network),
        rpcUrls: [dev?.rpcUrl ?? rpcUrl],
        nativeCurrency,
      };
      await this.#callProvider("wallet_addEthereumChain", chain);
      if (!(await this.#isOnChain())) await requestSwitch();
    });
  }

  /**
   * @param {string} method
   * @param {...unknown} params
   */
  #callProvider(method, ...params) {
    return this.#provider.request({ method, params }).catch((error) => {
      throw convertProviderError(error);
    });
  }
}

/** @param {unknown} error */
function rethrowOpenPrompt(error) {
  if (hasCode(error, PROMPT_OPEN)) throw error;
}

/**
 * Creates a wallet that signs with the local chain's unlocked `account` through `rpcUrl`.
 * @param {Api.DevAccount} dev
 * @returns {AnnouncedWallet}
 */
function createDevWallet({ rpcUrl, account }) {
  /** @type {AnnouncedWallet["provider"]["request"]} */
  async function handleRequest({ method, params = [] }) {
    if (method === "eth_accounts" || method === "eth_requestAccounts") return [account];
    if (method === "eth_signTypedData_v4") params = [params[0], JSON.parse(String(params[1]))];
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
    const response = await fetch(rpcUrl, { method: "POST", headers: { "content-type": "application/json" }, body });
    const { result, error } = await response.json();
    if (error) throw new DashboardError(`The local chain refused: ${error.message}`);
    return result;
  }
  return {
    info: { rdns: "companion.dev", name: "The local chain's test account" },
    provider: { request: handleRequest },
  };
}
