// Executes the steps of an owner request with the wallet. The daemon derives each next step from the chain's state.
import { fetchJson, hasCode } from "./api.js";
import { sleep } from "./live.js";
import { DECLINED } from "./wallet-errors.js";

/** @import { Wallet } from "./wallet.js" */
/** @typedef {WalletAnswer & { isPrompting?: boolean }} SavedAnswer */

const POLL_MS = 500;
const DEPLOYMENT_PROMPT = "Your smart account is not deployed on this network yet. An empty transaction deploys it.";

/**
 * @typedef {object} RequestObserver
 * @property {() => void} onUpdate The daemon has replied, and `request` is its reply.
 * @property {(description: string) => void} onWaiting A transaction is pending.
 * @property {(description: string) => void} onPrompt The wallet is about to prompt.
 * @property {() => boolean} isVisible Whether the request is still on screen. No prompt opens otherwise.
 */

export class RequestDriver {
  request;
  #observer;
  /** The wallet's answer is stored until the daemon has it, so a reload or a restart of the daemon loses no hash. */
  #storageKey;
  /** Whether the owner saw `request.lastAttempt` before choosing to sign. No attempt is repeated otherwise. */
  #isRetryConfirmed = false;

  /**
   * @param {Api.OwnerRequest} request
   * @param {RequestObserver} observer
   */
  constructor(request, observer) {
    this.request = request;
    this.#observer = observer;
    this.#storageKey = `companion.request.${request.id}`;
  }

  /** @returns {SavedAnswer | null} */
  loadAnswer() {
    return JSON.parse(localStorage.getItem(this.#storageKey) ?? "null");
  }

  deleteAnswer() {
    localStorage.removeItem(this.#storageKey);
  }

  /**
   * Waits for the transaction that was sent earlier, if any, without the wallet.
   * @param {WalletAnswer} answer
   */
  resumeRequest({ account, transactionHash }) {
    return transactionHash ? this.#reportTransaction(account, transactionHash) : this.#advanceRequest({ account });
  }

  /**
   * Prompts for each step, until the request ends or a transaction is cancelled, reverts or is dropped.
   * @param {() => Promise<Wallet>} connectWallet
   */
  async signSteps(connectWallet) {
    this.#isRetryConfirmed = Boolean(this.request.lastAttempt);
    const savedAnswer = this.loadAnswer();
    if (savedAnswer?.transactionHash && (await this.resumeRequest(savedAnswer)).type === "done") return;
    const wallet = await connectWallet();
    let step = await this.#advanceRequest({ account: wallet.account });
    while (step.type !== "done" && this.#canPrompt()) {
      this.#observer.onPrompt(step.words);
      step = await (step.type === "signature"
        ? this.#signMessage(wallet, /** @type {TypedData} */ (step.typedData))
        : this.#sendTransaction(wallet, step.transaction));
    }
  }

  #canPrompt() {
    return this.#observer.isVisible() && (!this.request.lastAttempt || this.#isRetryConfirmed);
  }

  /**
   * @param {Wallet} wallet
   * @param {TypedData} typedData
   */
  async #signMessage(wallet, typedData) {
    const { account } = wallet;
    const signature = await wallet.signTypedData(typedData);
    if (!(await wallet.needsDeployment(signature))) return this.#advanceRequest({ account, signature });
    this.#observer.onPrompt(DEPLOYMENT_PROMPT);
    await wallet.deployAccount();
    return this.#advanceRequest({ account });
  }

  /**
   * @param {Wallet} wallet
   * @param {Api.TransactionRequest} transaction
   */
  async #sendTransaction(wallet, transaction) {
    const { account } = wallet;
    this.#saveAnswer({ account, isPrompting: true });
    const transactionHash = await wallet.sendTransaction(transaction).catch(async (error) => {
      this.#saveAnswer({ account });
      // A failure to report the rejection is ignored, so that the wallet's `error` is the one shown.
      if (hasCode(error, DECLINED)) await this.#sendAnswer({ account, declined: true }).catch(() => {});
      throw error;
    });
    return this.#reportTransaction(account, transactionHash);
  }

  /**
   * @param {string} account
   * @param {string} transactionHash
   */
  async #reportTransaction(account, transactionHash) {
    this.#isRetryConfirmed = false;
    this.#saveAnswer({ account, transactionHash });
    const step = await this.#sendAnswer({ account, transactionHash }).catch((error) => {
      // With any error code but these two, the daemon has recorded `transactionHash`, so it need not be resent.
      if (!hasCode(error, "DAEMON_UNAVAILABLE") && !hasCode(error, "CHAIN_UNAVAILABLE")) this.#saveAnswer({ account });
      throw error;
    });
    this.#saveAnswer({ account });
    return this.#waitForStep(account, step);
  }

  /** @param {WalletAnswer} answer */
  async #advanceRequest(answer) {
    return this.#waitForStep(answer.account, await this.#sendAnswer(answer));
  }

  /**
   * Polls the daemon while `step` is `waiting`, and returns the first step that is not.
   * @param {string} account
   * @param {Api.Step} step
   */
  async #waitForStep(account, step) {
    while (step.type === "waiting") {
      this.#isRetryConfirmed = false;
      this.#observer.onWaiting(step.words);
      await sleep(POLL_MS);
      step = await this.#sendAnswer({ account });
    }
    return step;
  }

  /** @param {WalletAnswer} answer */
  async #sendAnswer(answer) {
    this.request = await fetchJson(`/v1/requests/${this.request.id}`, answer);
    this.#observer.onUpdate();
    return this.request.step ?? /** @type {Api.Step} */ ({ type: "done" });
  }

  /** @param {SavedAnswer} answer */
  #saveAnswer(answer) {
    localStorage.setItem(this.#storageKey, JSON.stringify(answer));
  }
}
