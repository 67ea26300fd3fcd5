// The overview's list of pending approvals, warnings and failures.
import { formatAmount, formatCount, formatIdentifier } from "./format.js";
import { getActivityState } from "./history.js";
import { createEmptyState, createList, createListItem, renderMessage } from "./ui.js";

const MAX_APPROVAL_ROWS = 3;

/** @type {Record<string, [Tone, string, string?]>} By warning kind: tone, title, and the related page's path. */
const WARNINGS = {
  chain: ["danger", "No connection to the chain"],
  journal: ["danger", "Nothing can be recorded"],
  guardrails_damaged: ["danger", "The guardrails are damaged", "/guardrails"],
  invalid_guardrail: ["warning", "A guardrail is invalid", "/guardrails"],
  low_disk: ["warning", "Low on disk space"],
  pruned_node: ["warning", "The RPC node lacks old logs"],
  history_gap: ["warning", "The history has a gap", "/activity"],
  low_gas: ["warning", "Low on network fees", "/control"],
  near_expiry: ["warning", "A mandate ends soon", "/control"],
  unknown_service: ["warning", "A guardrail names an unknown service", "/guardrails"],
};

/**
 * @param {Api.DaemonStatus} status
 * @param {Api.ActivityItem[]} recentActivity
 * @param {Api.WorkerSummary[]} workers
 * @param {Api.ApprovalSummary[]} approvals
 */
export function renderAttentionList({ pendingOperations: pendingCount, warnings }, recentActivity, workers, approvals) {
  const undeliveredCount = recentActivity.filter((activity) => getActivityState(activity) === "not_delivered").length;
  const failedWorkerCount = workers.filter((worker) => worker.state === "failed").length;
  const hiddenApprovalCount = approvals.length - MAX_APPROVAL_ROWS;
  const rows = [
    ...approvals.slice(0, MAX_APPROVAL_ROWS).map(renderApprovalRow),
    hiddenApprovalCount > 0 &&
      createAttentionRow("warning", `${hiddenApprovalCount} more to review`, null, "/approvals"),
    ...warnings.map(renderWarningRow),
    undeliveredCount > 0 &&
      createAttentionRow(
        "danger",
        `${formatCount(undeliveredCount, "purchase")} not delivered`,
        "The seller was paid.",
        "/activity?show=problems",
      ),
    failedWorkerCount > 0 &&
      createAttentionRow(
        "danger",
        `${formatCount(failedWorkerCount, "worker")} failed`,
        "Close it to take its money back.",
        "/workers",
      ),
    pendingCount > 0 &&
      createAttentionRow(
        "info",
        `${formatCount(pendingCount, "operation")} under way`,
        "No need to act.",
        "/activity?show=open",
      ),
  ];
  return createList(rows.filter(Boolean), createEmptyState("done", "All is well", "Nothing needs you right now."));
}

/** @param {Api.ApprovalSummary} approval */
function renderApprovalRow({ node, amountDisplay }) {
  return createAttentionRow(
    "warning",
    `Review ${formatAmount(amountDisplay)}`,
    `${node} waits for your approval.`,
    "/approvals",
  );
}

/**
 * A `kind` that is missing from `WARNINGS` is used as its own title.
 * @param {Api.Warning} warning
 */
function renderWarningRow({ kind, message }) {
  const [tone, title, href] = WARNINGS[kind] ?? ["warning", formatIdentifier(kind)];
  return createAttentionRow(tone, title, renderMessage(message), href);
}

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {Child} description
 * @param {string} [href]
 */
function createAttentionRow(tone, title, description, href) {
  const iconName = tone === "info" ? "clock" : "alert";
  return createListItem({ iconName, title, description }, `${href ? "a" : "div"}.${tone}`, { href });
}
