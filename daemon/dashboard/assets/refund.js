// Closes a worker, and reports the funds that its refund did not reclaim.
import { callTool } from "./api.js";
import { openDialog } from "./controls.js";
import { createElement } from "./dom.js";
import { formatCount, isZeroAmount, sumDisplayAmounts } from "./format.js";
import { openFormDialog } from "./forms.js";
import { requestRefresh } from "./live.js";
import { createNotice, createPropertyList, renderAmounts, renderMessage } from "./ui.js";

/**
 * The total balances of a subtree, and the number of its vaults that hold a token or a position.
 * @param {Api.TreePage} subtree
 */
export function sumSubtree({ nodes }) {
  const symbols = Object.keys(nodes[0].balancesDisplay);
  const fundedNodes = nodes.filter((node) => node.position ?? !Object.values(node.balancesDisplay).every(isZeroAmount));
  return {
    balancesDisplay: symbols.map((symbol) => sumDisplayAmounts(nodes.map((node) => node.balancesDisplay[symbol]))),
    vaultCount: fundedNodes.length,
  };
}

/** @param {string} nodeId */
export function openCloseWorkerDialog(nodeId) {
  const effect = `"${nodeId}" and the workers below it end for good. What they have not spent comes back to the root.`;
  openFormDialog("Close the worker", createElement("p", effect), "Close it", () => requestRefund(nodeId));
}

/**
 * Closes the worker if it is not closed yet, and reclaims its funds. A dialog reports any that remain.
 * @param {string} nodeId
 */
export async function requestRefund(nodeId) {
  const { remainingDisplay, remainingVaults, reclaim } = await callTool("closeWorker", { nodeId }).finally(
    requestRefresh,
  );
  if (remainingVaults === 0) return;
  const cause = reclaim?.error?.message ?? (!reclaim && 'The root\'s mandate lacks "Take funds back".');
  openDialog(
    "The refund is incomplete",
    createNotice("warning", `"${nodeId}" is closed, but funds remain in ${formatCount(remainingVaults, "vault")}.`),
    createPropertyList([
      ["Left", renderAmounts(remainingDisplay)],
      ["Cause", cause && renderMessage(cause)],
    ]),
    createElement(
      "p",
      'Remove the cause and choose "Retry the refund", or withdraw under ',
      createElement("a", { href: "/control" }, "Control"),
      ".",
    ),
  );
}
