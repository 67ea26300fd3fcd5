// The Look up page: a read-only view of any tree on the chain.
import { fetchTree } from "../api.js";
import { createCopyableAddress } from "../copy.js";
import { createElement, patchChildren } from "../dom.js";
import { createForm, createInput } from "../forms.js";
import { createTreeGraph } from "../graph.js";
import { createNodePanel, listPublicProperties, renderCapabilities, renderNodeHeader } from "../node-panel.js";
import { readQuery, writeQuery } from "../query.js";
import { createEmptyState, createHeading, createPropertyList, renderAmount } from "../ui.js";

/**
 * @param {Api.DaemonStatus} status
 * @returns {Page}
 */
export function createLookupPage(status) {
  const hint = "Balances and mandates are public on the chain. Tasks, purchases and guardrails are not.";
  const result = createElement(
    "div.stack",
    createElement("div.card", createEmptyState("search", "Look at any tree", hint)),
  );
  const value = readQuery().query;
  const field = createInput("Id, vault address or ENS name", "query", { value, required: true });

  /** @param {FormValues} values */
  async function findTree({ query = "" }) {
    writeQuery("/lookup", { query });
    result.replaceChildren();
    result.replaceChildren(renderTree(await fetchTree(query), status));
  }

  const searchForm = createForm(field, "Look up", findTree, { inline: true });
  // Deferred, because `requestSubmit` does nothing until the form is attached to the document.
  if (value) setTimeout(() => searchForm.requestSubmit());
  return {
    content: [
      createHeading("Look up", "Read any tree on this network. Nothing here can change it."),
      searchForm,
      result,
    ],
  };
}

/**
 * @param {Api.TreePage} tree
 * @param {Api.DaemonStatus} status
 */
function renderTree(tree, status) {
  const panel = createNodePanel();
  /** @param {Api.TreeNode} node */
  const showNode = (node) =>
    patchChildren(
      panel,
      renderNodeHeader(node),
      createPropertyList([...listPublicProperties(node, status), ["May", renderCapabilities(node.authorizedActions)]]),
      createElement("h3", "The whole tree"),
      createPropertyList([
        ["Owner", createCopyableAddress(tree.owner, status)],
        ["Operator", createCopyableAddress(tree.operator, status)],
        ["Deposited", renderAmount(tree.netDepositsDisplay)],
        ["Capital limit", renderAmount(tree.capitalLimitDisplay)],
      ]),
    );
  const graph = createTreeGraph(showNode);
  graph.updateTree(tree);
  showNode(graph.getSelectedNode());
  return createElement("div.split", graph.element, panel);
}
