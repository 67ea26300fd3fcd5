// The Positions page: the tree's pool and each node's liquidity position.
import { openPoolDialog } from "../actions.js";
import { fetchTree, generateOperationKey, runOperation } from "../api.js";
import { createButton } from "../controls.js";
import { createElement, patchChildren } from "../dom.js";
import { formatFeePercent } from "../format.js";
import { openFormDialog } from "../forms.js";
import { createBadge, createCard, createEmptyState, createHeading, createPropertyList, renderAmounts } from "../ui.js";

/** @returns {Page} */
export function createPositionsPage() {
  const body = createElement("div.split");
  return {
    content: [
      createHeading("Positions", "Agents trade and provide liquidity only in the one Uniswap pool that you fix."),
      body,
    ],
    async refresh(status) {
      const { pool, nodes } = await fetchTree();
      const positionCards = nodes.map(renderPositionCard).filter(Boolean);
      const hint = "An agent that may provide liquidity can open one. It shows here with the fees that it earns.";
      const poolButton = createButton(pool ? "Change" : "Set the pool", () => openPoolDialog(status));
      patchChildren(
        body,
        createElement(
          "div.stack",
          positionCards.length > 0
            ? positionCards
            : createElement("div.card", createEmptyState("swap", "No open positions", hint)),
        ),
        createCard(
          "Pool",
          pool ? renderPoolProperties(pool, status) : createElement("p.muted", "There is none, so no agent can trade."),
          poolButton,
        ),
      );
    },
  };
}

/** @param {Api.TreeNode} node */
function renderPositionCard({ name, position, state, authorizedActions }) {
  if (!position) return null;
  /** @type {(label: string, toolName: OperationTool, effect: string) => HTMLElement} */
  const createActionButton = (label, toolName, effect) =>
    createButton(label, () => {
      const args = { as: name, operationKey: generateOperationKey() };
      openFormDialog(label, createElement("p", `${effect} into the vault of "${name}".`), "Confirm", () =>
        runOperation(toolName, args),
      );
    });
  const content = [
    createPropertyList([
      ["In the pool", renderAmounts([position.amount0Display, position.amount1Display])],
      ["Fees earned", renderAmounts([position.fees0Display, position.fees1Display])],
    ]),
    createElement(
      "div.row",
      authorizedActions.includes("collectFees") && createActionButton("Collect fees", "collectFees", "The fees go"),
      authorizedActions.includes("exit") &&
        createActionButton("Close the position", "closePosition", "At today's price, it all goes"),
    ),
  ];
  return createCard(name, content, createBadge(state));
}

/**
 * @param {Api.PoolSummary} pool
 * @param {Api.DaemonStatus} status
 */
function renderPoolProperties({ token0, token1, fee, tickLower, tickUpper }, { assets }) {
  const [decimals0, decimals1] = [token0, token1].map(
    (token) => assets.find((it) => it.symbol === token)?.decimals ?? 0,
  );
  // A tick is a factor of 1.0001 in raw token1 for one raw token0.
  const [lowerPrice, upperPrice] = [tickLower, tickUpper].map((tick) =>
    (1.0001 ** tick * 10 ** (decimals0 - decimals1)).toPrecision(4),
  );
  return createPropertyList([
    ["Tokens", `${token0} and ${token1}`],
    ["Fee", formatFeePercent(fee)],
    ["Price band", `${lowerPrice} to ${upperPrice} ${token1} for 1 ${token0}`],
  ]);
}
