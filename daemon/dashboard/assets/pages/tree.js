// The Tree page: the graph, and the selected node's limits with the ancestor that set each.
import { openWithdrawDialog, startAction } from "../actions.js";
import { callTool, fetchTree, generateOperationKey, runOperation } from "../api.js";
import { createButton } from "../controls.js";
import { createCopyableHex } from "../copy.js";
import { createElement, patchChildren } from "../dom.js";
import { formatDateTime, isZeroAmount, LIMIT_LABELS, truncateEther } from "../format.js";
import { appendUnit, createNewAgentFields, openFormDialog } from "../forms.js";
import { createTreeGraph } from "../graph.js";
import { requestRefresh } from "../live.js";
import { createNodePanel, listPublicProperties, renderCapabilities, renderNodeHeader } from "../node-panel.js";
import { readQuery, writeQuery } from "../query.js";
import { createHeading, createNotice, createPropertyList, renderAmount, renderAmounts } from "../ui.js";

/** @returns {Page} */
export function createTreePage() {
  const panel = createNodePanel();
  const graph = createTreeGraph(({ name }) => {
    writeQuery("/tree", { node: name });
    panel.scrollIntoView({ block: "nearest", behavior: "smooth" });
    requestRefresh();
  }, readQuery().node);
  const description = "Each agent has a vault of its own. A limit on one agent also binds every agent below it.";
  return {
    content: [createHeading("Tree", description), createElement("div.split", graph.element, panel)],
    async refresh(status) {
      graph.updateTree(await fetchTree());
      const node = graph.getSelectedNode();
      const policy = await callTool("getEffectivePolicy", { nodeId: node.id }).catch((error) => {
        // Replace the previously selected node's details even though the policy is unavailable.
        patchChildren(panel, renderNodeHeader(node), createPropertyList(listPublicProperties(node, status)));
        throw error;
      });
      const stateSourceName = policy.setBy.state;
      const isOnHold = !Object.values(policy.onHoldDisplay).every(isZeroAmount);
      patchChildren(
        panel,
        renderNodeHeader(node),
        stateSourceName &&
          stateSourceName !== node.name &&
          createNotice("neutral", `It is ${node.state} because "${stateSourceName}" is.`),
        renderNodeActions(node, status, stateSourceName),
        createPropertyList([
          ["On its way out", isOnHold && renderAmounts(policy.onHoldDisplay)],
          ...listPublicProperties(node, status),
        ]),
        createElement("h3", "Limits"),
        createPropertyList(listLimitProperties(policy, node)),
      );
    },
  };
}

/**
 * @param {Api.TreeNode} node
 * @param {Api.DaemonStatus} status
 * @param {string} [stateSourceName] The name of the node from which `state` is inherited.
 */
function renderNodeActions({ name: node, state, parentId, authorizedActions }, { assets: [usdc] }, stateSourceName) {
  const isRevocable = state === "active" || state === "paused";
  return createElement(
    "div.row",
    state === "active" && createButton("Pause", () => startAction({ action: "pause", node })),
    state === "paused" &&
      stateSourceName === node &&
      createButton("Resume", () => startAction({ action: "resume", node })),
    createButton("Withdraw", () => openWithdrawDialog(node)),
    authorizedActions.includes("delegate") &&
      createButton("Add a sub-agent", () => openAddChildDialog(node, usdc.symbol)),
    isRevocable && parentId && createButton("Revoke", () => startAction({ action: "revoke", node }), ".danger"),
    createElement("a", { href: `/activity?node=${node}` }, "Activity"),
  );
}

/**
 * @param {string} parent
 * @param {string} asset
 */
function openAddChildDialog(parent, asset) {
  const operationKey = generateOperationKey();
  const fields = [
    createElement("p.muted", `It gets a vault of its own, funded from "${parent}", and may only pay.`),
    createNewAgentFields(asset),
  ];
  openFormDialog("Add a sub-agent", fields, "Add", ({ name, amount }) =>
    runOperation("createChildVault", { operationKey, as: parent, name, asset, amount: appendUnit(amount, asset) }),
  );
}

/**
 * @param {Api.EffectivePolicy} policy
 * @param {Api.TreeNode} node
 * @returns {[string, Child][]}
 */
function listLimitProperties({ setBy, capabilities, payees, expiresAt, ...policy }, node) {
  /** @param {string} [name] */
  const renderLimitSource = (name) =>
    name && createElement("span.muted.small", ` set ${name === node.name ? "here" : `by ${name}`}`);
  /** @type {[string, Child][]} */
  const assetLimitRows = LIMIT_LABELS.map(([name, label]) => {
    const lines = Object.entries(policy[`${name}Display`]).map(([symbol, display]) =>
      createElement("div", renderAmount(display), renderLimitSource(setBy[name][symbol])),
    );
    return [
      label,
      lines.length > 0 ? lines : { maxPerAction: "Nothing", perDay: "No limit", approvalAbove: "Never" }[name],
    ];
  });
  const allowedPayees =
    payees?.length === 0 ? "Nobody" : payees?.map((payee) => createElement("div", createCopyableHex(payee)));
  return [
    ...assetLimitRows,
    ["May", [renderCapabilities(capabilities), renderLimitSource(setBy.capabilities)]],
    ["Payees", allowedPayees ? [allowedPayees, renderLimitSource(setBy.payees)] : "Any that the guardrails allow"],
    ["Rights end", expiresAt ? [formatDateTime(expiresAt * 1000), renderLimitSource(setBy.expiresAt)] : "Never"],
    ["Fee allowance", truncateEther(policy.gasAllowanceLeftDisplay)],
  ];
}
