// The Overview page: balances, spending, recent activity, and items that need the owner's attention.
import { openFundDialog } from "../actions.js";
import { callTool, fetchJson, fetchTree } from "../api.js";
import { renderAttentionList } from "../attention.js";
import { createShareBar, renderSpendingChart } from "../chart.js";
import { createButton } from "../controls.js";
import { createElement, patchChildren } from "../dom.js";
import { formatAmount, formatCount, formatRawUnits, sumRawAmounts } from "../format.js";
import { renderActivityRow } from "../history.js";
import { createCard, createEmptyState, createHeading, createList, renderAmount } from "../ui.js";

const MAX_ROWS = 6;

/**
 * @param {Api.DaemonStatus} status
 * @returns {Page}
 */
export function createOverviewPage(status) {
  const body = createElement("div.stack");
  const fundButton = createButton("Add funds", () => openFundDialog(status));
  return {
    content: [
      createHeading("Overview", "What your agents hold, what they spend, and what needs you.", fundButton),
      body,
    ],
    async refresh(latestStatus) {
      status = latestStatus;
      fundButton.hidden = status.state === "exited";
      /** @type {[Api.TreePage, Api.Totals, Api.ActivityPage, Api.WorkerReport, Api.ApprovalList]} */
      const [tree, totals, { items }, { workers }, { approvals }] = await Promise.all([
        fetchTree(),
        fetchJson("/v1/totals"),
        callTool("getCapitalActivity", { limit: 50 }),
        callTool("listWorkers"),
        fetchJson("/v1/approvals"),
      ]);
      const [usdc] = status.assets;
      const recentActivity = createList(
        items.slice(0, MAX_ROWS).map(renderActivityRow),
        createElement("p.muted", "Nothing has happened yet."),
      );
      patchChildren(
        body,
        createElement("div.columns", renderMetrics(status, tree, totals)),
        createElement(
          "div.split.level",
          createCard(
            "Spending",
            renderSpending(totals, usdc),
            createElement("span.muted.small", `${usdc.symbol} a day (UTC)`),
          ),
          createCard("Needs attention", renderAttentionList(status, items, workers, approvals)),
        ),
        createElement(
          "div.split.level",
          createCard("Recent activity", recentActivity, createElement("a", { href: "/activity" }, "See all")),
          createCard("Paid by agent", renderTopSpenders(totals, usdc), createElement("span.muted.small", "All time")),
        ),
      );
    },
  };
}

/**
 * @param {Api.Totals} totals
 * @param {Api.AssetInfo} asset
 */
function renderSpending(totals, asset) {
  if (totals.byDay.some((day) => day.asset === asset.symbol)) return renderSpendingChart(totals, asset);
  const link = createElement("a.button", { href: "/connect" }, "Connect an agent");
  return createEmptyState(
    "activity",
    "No payments in the last 30 days",
    "Ask a connected agent to buy something.",
    link,
  );
}

/**
 * @param {Api.DaemonStatus} status
 * @param {Api.TreePage} tree
 * @param {Api.Totals} totals
 */
function renderMetrics({ assets }, { nodes, pool }, { today, byDay }) {
  const todayTotals = byDay.filter(({ day }) => day === today);
  /** @type {(node: Api.TreeNode, symbol: string) => (string | undefined)[]} */
  const listHoldings = ({ balances, position }, symbol) => [
    balances[symbol],
    ...(symbol === pool?.token0 ? [position?.amount0, position?.fees0] : []),
    ...(symbol === pool?.token1 ? [position?.amount1, position?.fees1] : []),
  ];
  /**
   * @param {string} label
   * @param {string} description
   * @param {(symbol: string) => (string | undefined)[]} getRawAmounts
   */
  function renderTotal(label, description, getRawAmounts) {
    const [primaryTotal, ...otherTotals] = assets.map((asset) => ({
      asset,
      raw: sumRawAmounts(getRawAmounts(asset.symbol)),
    }));
    const otherLines = otherTotals
      .filter(({ raw }) => raw > 0n)
      .map(({ asset, raw }) => `+ ${formatAmount(formatRawUnits(raw, asset))}`);
    return createMetricCard(label, renderAmount(formatRawUnits(primaryTotal.raw, primaryTotal.asset)), [
      otherLines.map((line) => createElement("div", line)),
      description,
    ]);
  }
  const paymentCount = todayTotals.reduce((sum, day) => sum + day.payments, 0);
  const activeCount = nodes.filter((node) => node.state === "active").length;
  return [
    renderTotal("At risk", "All that the vaults hold", (symbol) => nodes.flatMap((node) => listHoldings(node, symbol))),
    renderTotal("Spendable now", "What the limits leave free", (symbol) => nodes.map((node) => node.spendable[symbol])),
    renderTotal("Spent today", formatCount(paymentCount, "payment"), (symbol) =>
      todayTotals.filter(({ asset }) => asset === symbol).map((day) => day.amount),
    ),
    createMetricCard(
      "Active agents",
      String(activeCount),
      createElement("a", { href: "/tree" }, `${formatCount(nodes.length, "vault")} in the tree`),
    ),
  ];
}

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} description
 */
function createMetricCard(label, value, description) {
  const parts = [
    createElement("span.muted", label),
    createElement("p.figure", value),
    createElement("div.muted.small", description),
  ];
  return createElement("div.card.stack.tight", { role: "group", "aria-label": label }, parts);
}

/**
 * @param {Api.Totals} totals
 * @param {Api.AssetInfo} asset
 */
function renderTopSpenders({ byNode }, { symbol }) {
  const sortedTotals = byNode
    .filter(({ asset }) => asset === symbol)
    .sort((a, b) => Number(b.amount) - Number(a.amount));
  if (sortedTotals.length === 0) return createElement("p.muted", "No agent has paid anything yet.");
  return sortedTotals.slice(0, MAX_ROWS).map((total) => {
    const link = createElement("a.clip", { href: `/activity?node=${total.node}` }, total.node);
    const share = Number(total.amount) / Number(sortedTotals[0].amount);
    return createElement(
      "div",
      createElement("div.row.spread", link, renderAmount(total.amountDisplay)),
      createShareBar(share || 0),
    );
  });
}
