// The card of one approval request, which the owner approves or rejects with a wallet signature.
import { fetchJson } from "./api.js";
import { createButton, runExclusive } from "./controls.js";
import { createElement, patchChildren } from "./dom.js";
import { formatDateTime, formatRelativeTime } from "./format.js";
import { requestRefresh } from "./live.js";
import { createBadge, createNotice, createPropertyList, renderAmount, renderError, renderUntrustedText } from "./ui.js";
import { createWalletSelector } from "./wallet.js";

/** @type {Record<string, [Tone, string]>} By the approval's `state`, or by its operation's `status` once approved. */
const OUTCOMES = {
  rejected: ["neutral", "You rejected it. No money moved."],
  expired: ["neutral", "It expired without an answer. No money moved."],
  cancelled: ["neutral", "It was cancelled, because the agent was closed or revoked. No money moved."],
  pending: ["info", "You approved it. It is on its way."],
  awaiting_approval: ["info", "You approved this step. Another one needs your approval too."],
  confirmed: ["good", "You approved it, and it went through."],
  failed: ["warning", "You approved it, but it did not go through. No money moved."],
};

/** @param {string} id */
export const fetchApproval = (id) => /** @type {Promise<Api.SignableApproval>} */ (fetchJson(`/v1/approvals/${id}`));

/** @param {Api.SignableApproval} approval */
export function createApprovalView(approval) {
  const { approvalId, typedData } = approval;
  const walletSelector = createWalletSelector(approval.wallet, approval.owner);
  const details = createElement("div.stack");
  const progress = createElement("div.stack", { role: "status", tabindex: -1 });
  const buttons = createElement("div.row.decision");
  const controls = createElement("div.stack", walletSelector.element, buttons);
  buttons.append(
    createButton("Reject", () => submitDecision("reject")),
    createButton("Approve", () => submitDecision("approve"), ".primary"),
  );

  /** @param {"approve" | "reject"} decision */
  function submitDecision(decision) {
    return runExclusive([buttons], async () => {
      patchChildren(progress, createNotice("info", "Confirm in your wallet. Signing costs nothing."));
      try {
        const signature = await (
          await walletSelector.connect()
        ).signTypedData(/** @type {TypedData} */ (typedData[decision]));
        updateApproval(await fetchJson(`/v1/approvals/${approvalId}`, { decision, signature }));
        progress.focus();
      } catch (error) {
        patchChildren(progress, renderError(error));
      }
      requestRefresh();
    });
  }

  /** @param {Api.ApprovalSummary} latestApproval */
  function updateApproval(latestApproval) {
    const isOpen = latestApproval.state === "pending";
    // A stale response that was in flight during the decision must not show the buttons again.
    if (isOpen && controls.hidden) return;
    controls.hidden = !isOpen;
    patchChildren(details, renderApprovalDetails(latestApproval));
    if (!isOpen)
      patchChildren(
        progress,
        createNotice(...OUTCOMES[latestApproval.state === "approved" ? latestApproval.status : latestApproval.state]),
      );
  }

  updateApproval(approval);
  return {
    element: createElement("article.card.stack", { "aria-label": approval.summary }, details, progress, controls),
    updateApproval,
  };
}

/** @param {Api.ApprovalSummary} approval */
function renderApprovalDetails({ state, node, amountDisplay, summary, recipient, url, method, rule, ...approval }) {
  const isMaxAmount = Boolean(url && !recipient);
  const isPayment = Boolean(url ?? recipient);
  return [
    createElement(
      "div.stack.tight",
      createElement(
        "div.row.spread",
        createElement(
          "span.muted",
          createElement("strong", node),
          ` asks to ${isPayment ? "pay" : "trade"}${isMaxAmount ? " up to" : ""}`,
        ),
        createBadge(state === "pending" ? "awaiting_approval" : state),
      ),
      createElement("p.figure.large", renderAmount(amountDisplay)),
      !isPayment && createElement("p", summary),
    ),
    createPropertyList([
      [
        "To",
        recipient
          ? createElement("code", recipient)
          : isMaxAmount && "Whoever the site names. It has not been contacted yet.",
      ],
      ["Site", url && createElement("strong", new URL(url).host)],
      ["Request", url && createElement("code", `${method} ${url}`)],
      ["Why it asks", rule],
      ["Asked", formatRelativeTime(approval.requestedAt)],
      ["Expires", state === "pending" && formatDateTime(approval.expiresAt)],
    ]),
    renderUntrustedText("The agent's own label. Nobody has checked it.", approval.operationKey),
  ];
}
