// The Approvals page: pending approval requests and recent decisions.
import { fetchJson } from "../api.js";
import { createApprovalView, fetchApproval } from "../approval.js";
import { createElement, patchChildren } from "../dom.js";
import { formatDestination, formatRelativeTime } from "../format.js";
import {
  createBadge,
  createCard,
  createEmptyState,
  createHeading,
  createList,
  createListItem,
  renderAmount,
} from "../ui.js";

/** @returns {Page} */
export function createApprovalsPage() {
  const pendingCards = createElement("div.stack");
  const decidedContainer = createElement("div.stack");
  const hint = "A payment above your threshold, or to someone you have not allowed, shows up here at once.";
  const emptyState = createElement("div.card", createEmptyState("done", "Nothing waits for you", hint));
  /**
   * Views by `approvalId`. A decided card is not removed, so that no other card shifts under the pointer.
   * @type {Map<string, ReturnType<typeof createApprovalView>>}
   */
  const views = new Map();
  const description = "Your wallet's signature allows exactly one action. An agent cannot give it for you.";
  return {
    content: [
      createHeading("Approvals", description),
      createElement("div.split", createElement("div.stack", emptyState, pendingCards), decidedContainer),
    ],
    async refresh() {
      /** @type {Api.ApprovalList} */
      const { approvals } = await fetchJson("/v1/approvals?all=true");
      for (const approval of approvals) {
        const id = approval.approvalId;
        if (approval.state === "pending" && !views.has(id)) {
          const view = createApprovalView(await fetchApproval(id));
          views.set(id, view);
          pendingCards.append(view.element);
          emptyState.hidden = true;
        }
        views.get(id)?.updateApproval(approval);
      }
      const decidedApprovals = approvals.filter(({ state }) => state !== "pending");
      patchChildren(
        decidedContainer,
        createCard(
          "Decided",
          createList(decidedApprovals.map(renderDecidedRow), createElement("p.muted", "None yet.")),
        ),
      );
    },
  };
}

/** @param {Api.ApprovalSummary} approval */
function renderDecidedRow(approval) {
  const { approvalId, node, amountDisplay, state, requestedAt } = approval;
  const description = [formatDestination(approval), formatRelativeTime(requestedAt)].filter(Boolean).join(" · ");
  const parts = { key: approvalId, title: node, description, end: [renderAmount(amountDisplay), createBadge(state)] };
  return createListItem(parts, "a", { href: `/approve/${approvalId}` });
}
