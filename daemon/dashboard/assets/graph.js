// A searchable graph of a tree's nodes, one of which is selected.
import { createButton } from "./controls.js";
import { createElement, patchChildren } from "./dom.js";
import { formatCount } from "./format.js";
import { createBadge, renderAmounts } from "./ui.js";

/** The number of children that a node shows until the user expands it. */
const INITIAL_CHILD_LIMIT = 12;
const CHILD_LIMIT_INCREMENT = 100;

/**
 * @param {(node: Api.TreeNode) => void} onSelect
 * @param {string} [selectedName]
 */
export function createTreeGraph(onSelect, selectedName) {
  const searchInput = createElement("input", {
    type: "search",
    placeholder: "Find by name or address",
    "aria-label": "Find an agent",
  });
  const graphContainer = createElement("div.graph");
  const sourceCaption = createElement("p.muted.small");
  /** @type {Map<string, number>} */
  const childLimits = new Map();
  /** @type {Api.TreeNode[]} */
  let nodes = [];
  const getSelectedNode = () => nodes.find((node) => node.name === selectedName) ?? nodes[0];

  /** Groups the nodes that match the search, and their ancestors, by `parentId`. Siblings are in reverse order. */
  function groupMatchesByParent() {
    const searchText = searchInput.value.trim().toLowerCase();
    /** @type {Map<string | null, Api.TreeNode[]>} */
    const childrenByParent = new Map();
    // `nodes` lists parents before children, so reverse iteration visits every child before its parent.
    for (const node of nodes.toReversed()) {
      const isMatch = node.name.includes(searchText) || node.vault.toLowerCase() === searchText;
      if (!isMatch && !childrenByParent.has(node.id)) continue;
      const siblings = childrenByParent.get(node.parentId) ?? [];
      siblings.push(node);
      childrenByParent.set(node.parentId, siblings);
    }
    return childrenByParent;
  }

  /**
   * @param {Api.TreeNode} node
   * @param {ReturnType<typeof groupMatchesByParent>} childrenByParent
   * @returns {HTMLElement}
   */
  function renderSubtree(node, childrenByParent) {
    const childNodes = childrenByParent.get(node.id) ?? [];
    const limit = childLimits.get(node.id) ?? INITIAL_CHILD_LIMIT;
    function raiseChildLimit() {
      childLimits.set(node.id, limit + CHILD_LIMIT_INCREMENT);
      renderGraph();
    }
    const moreButton =
      childNodes.length > limit &&
      createElement("li", createButton(`${childNodes.length - limit} more`, raiseChildLimit));
    const childElements = childNodes
      .slice(-limit)
      .reverse()
      .map((child) => renderSubtree(child, childrenByParent));
    return createElement(
      "li",
      { "data-key": node.vault },
      renderNode(node),
      childNodes.length > 0 && createElement("ul", childElements, moreButton),
    );
  }

  /** @param {Api.TreeNode} node */
  function renderNode(node) {
    function handleClick() {
      selectedName = node.name;
      renderGraph();
      onSelect(node);
    }
    const isActive = node.state === "active";
    return createElement(
      isActive ? "button.node" : "button.node.inactive",
      {
        type: "button",
        title: node.name,
        "aria-pressed": String(node.name === getSelectedNode().name),
        onclick: handleClick,
      },
      createElement("span.row.spread", createElement("strong.clip", node.label), !isActive && createBadge(node.state)),
      renderAmounts(node.balancesDisplay),
    );
  }

  function renderGraph() {
    searchInput.hidden = nodes.length <= INITIAL_CHILD_LIMIT;
    patchChildren(graphContainer, createElement("ul", renderSubtree(nodes[0], groupMatchesByParent())));
  }

  /** @param {Api.TreePage} tree */
  function updateTree(tree) {
    nodes = tree.nodes;
    renderGraph();
    const block = `block ${tree.source.blockNumber.toLocaleString("en-US")}`;
    patchChildren(
      sourceCaption,
      `${formatCount(nodes.length, "vault")}, read at ${block}${tree.source.stale ? ", which is out of date" : ""}.`,
    );
  }

  searchInput.oninput = renderGraph;
  return {
    element: createElement("section.card.stack", { "aria-label": "Graph" }, searchInput, graphContainer, sourceCaption),
    updateTree,
    getSelectedNode,
  };
}
