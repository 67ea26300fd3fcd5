// Shows an owner's request: its terms, its progress and its outcome.
import { createButton, runExclusive } from "./controls.js";
import { createCopyableHex } from "./copy.js";
import { createElement, patchChildren } from "./dom.js";
import { formatNetworkName } from "./format.js";
import { requestRefresh } from "./live.js";
import { RequestDriver } from "./request-driver.js";
import { createNotice, createPropertyList, renderError, renderMessage } from "./ui.js";
import { createWalletSelector } from "./wallet.js";

/** Messages by the request's `lastAttempt`. */
const FAILED_ATTEMPTS = {
  cancelled: "The transaction was cancelled in the wallet. ",
  reverted: "The transaction failed on the chain. ",
  dropped: "The network dropped the transaction. ",
};

/**
 * Creates the view of `initialRequest`: its description, its progress, and the button that signs it.
 * @param {Api.OwnerRequest} initialRequest
 * @param {() => Child} renderCompletion Returns the content to show once the request is done.
 * @param {(title: string) => void} [onTitle] Gets the title when the request ends, since a replaced one has another.
 */
export function createRequestView(initialRequest, renderCompletion, onTitle) {
  const walletSelector = createWalletSelector(initialRequest.wallet, initialRequest.owner);
  const terms = createElement("div.stack");
  const progress = createElement("div.stack", { role: "status" });
  /** @type {HTMLElement} */
  const buttons = createElement(
    "div.row.decision",
    !initialRequest.owner && createButton("Use another account", () => runTask(changeAccount)),
    createButton("Sign with wallet", () => runTask(signSteps), ".primary"),
  );
  const controls = createElement("div.stack", walletSelector.element, buttons);
  const element = createElement("div.stack", terms, initialRequest.resumed && renderResumption(), progress, controls);
  const driver = new RequestDriver(initialRequest, {
    onUpdate: () => patchChildren(terms, renderTerms(driver.request)),
    onWaiting: (description) => patchChildren(progress, createNotice("info", description)),
    onPrompt: (description) =>
      patchChildren(progress, createNotice("info", createElement("strong", "Confirm in your wallet: "), description)),
    isVisible: () => element.isConnected,
  });

  async function signSteps() {
    patchChildren(progress, createNotice("info", "Waiting for your wallet…"));
    await driver.signSteps(walletSelector.connect);
    return renderLastAttempt(driver.request);
  }

  async function changeAccount() {
    patchChildren(progress, createNotice("info", "Choose the account in your wallet."));
    return createNotice("info", renderMessage(`${await walletSelector.changeAccount()} is connected.`));
  }

  /** @param {import("./request-driver.js").SavedAnswer} answer */
  async function resumeRequest(answer) {
    await driver.resumeRequest(answer);
    const hint = "If you confirmed there, look at the wallet's activity before you sign again.";
    return [
      renderLastAttempt(driver.request),
      answer.isPrompting &&
        createNotice("warning", createElement("strong", "This page was closed while your wallet was asking. "), hint),
    ];
  }

  /**
   * @param {() => Promise<Child>} task Returns what to show if the request is still open.
   * @returns {Promise<void>}
   */
  function runTask(task) {
    return runExclusive([buttons], async () => {
      patchChildren(progress, await task().catch(renderError));
      if (driver.request.remaining === 0) showOutcome();
    });
  }

  function showOutcome() {
    const { state, title, warning, replacedBy } = driver.request;
    const outcome = state === "replaced" ? renderReplacement(replacedBy) : renderCompletion();
    driver.deleteAnswer();
    controls.remove();
    progress.replaceChildren(
      createElement("div.stack", warning && createNotice("warning", renderMessage(warning)), outcome),
    );
    progress.querySelector("button")?.focus();
    onTitle?.(title);
    requestRefresh();
  }

  patchChildren(terms, renderTerms(initialRequest));
  patchChildren(progress, renderLastAttempt(initialRequest));
  const { remaining, resumed, owner } = initialRequest;
  const pendingAnswer = driver.loadAnswer() ?? (resumed && owner && { account: owner });
  if (remaining === 0) showOutcome();
  else if (pendingAnswer) void runTask(() => resumeRequest(pendingAnswer));
  return element;
}

/** @param {Api.OwnerRequest} request */
function renderTerms({ state, words, owner, transactions, wallet: { network, explorer, dev } }) {
  /** @param {string} hash */
  const createLink = (hash) =>
    createElement("div", createCopyableHex(hash, explorer && !dev ? `${explorer}/tx/${hash}` : undefined));
  return [
    createElement("ul.words", ...words.map((line) => createElement("li", renderMessage(line)))),
    createPropertyList([
      ["Network", formatNetworkName(network)],
      [
        "Signed by",
        state !== "replaced" && (owner ? createCopyableHex(owner) : "The account that is connected in your wallet"),
      ],
      ["Transactions", transactions.length > 0 && transactions.map(createLink)],
    ]),
  ];
}

/** @param {Api.OwnerRequest} request */
function renderLastAttempt({ lastAttempt }) {
  const hint = "This step was not carried out. Sign again if you still want it.";
  return lastAttempt && createNotice("warning", createElement("strong", FAILED_ATTEMPTS[lastAttempt]), hint);
}

function renderResumption() {
  return createNotice(
    "warning",
    createElement("strong", "You already sent this. "),
    "This is that request, so it is not sent twice.",
  );
}

/** @param {Api.OwnerRequest["replacedBy"]} replacedBy */
function renderReplacement(replacedBy) {
  return createNotice(
    "warning",
    createElement("strong", "Another setup replaced this one. "),
    "The terms above are those of the other setup. ",
    replacedBy && createElement("a", { href: replacedBy }, "Open it"),
  );
}
