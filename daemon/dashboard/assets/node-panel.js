// The details panel of the node that is selected in a graph.
import { createCopyableAddress } from "./copy.js";
import { createElement } from "./dom.js";
import { CAPABILITY_LABELS } from "./format.js";
import { createBadge, renderAmounts } from "./ui.js";

export const createNodePanel = () => createElement("section.card.stack", { "aria-label": "The chosen agent" });

/**
 * Renders the name, state and balances of `node`.
 * @param {Api.TreeNode} node
 */
export const renderNodeHeader = (node) => [
  createElement(
    "header.row.spread",
    createElement("h2.clip", { title: node.name }, node.name),
    createBadge(node.state),
  ),
  createElement("div.figure", renderAmounts(node.balancesDisplay)),
];

/**
 * Lists the properties of `node` that are public on chain, as rows for `createPropertyList`.
 * @param {Api.TreeNode} node
 * @param {Api.DaemonStatus} status
 * @returns {[string, Child][]}
 */
export const listPublicProperties = (node, status) => [
  ["Can spend now", renderAmounts(node.spendableDisplay)],
  ["In the pool", node.position && renderAmounts([node.position.amount0Display, node.position.amount1Display])],
  ["Vault", createCopyableAddress(node.vault, status)],
  ["Id", node.id],
  ["ENS name", node.ensName],
];

/** @param {string[]} capabilities */
export function renderCapabilities(capabilities) {
  const chips = capabilities.map((name) => createElement("span.badge.neutral", CAPABILITY_LABELS[name]));
  return chips.length > 0 ? createElement("div.chips", chips) : "Nothing";
}
