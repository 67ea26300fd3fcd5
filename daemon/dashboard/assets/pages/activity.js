// The Activity page: operations, refusals and chain events, with filters and a CSV export.
import { callTool, fetchTree } from "../api.js";
import { createButton } from "../controls.js";
import { downloadCsv } from "../csv.js";
import { createElement, patchChildren } from "../dom.js";
import { formatCount } from "../format.js";
import { createColumns, createInput, createSelect, getFormValues } from "../forms.js";
import { getActivityState, isPayment, renderActivityRow } from "../history.js";
import { requestRefresh } from "../live.js";
import { readQuery, writeQuery } from "../query.js";
import { createEmptyState, createHeading, createList } from "../ui.js";

const PAGE_SIZE = 100;

/** @type {Record<string, [string, (activity: Api.ActivityItem) => boolean]>} */
const VIEWS = {
  "": ["Everything", () => true],
  payments: ["Payments", (activity) => activity.type !== "refusal" && isPayment(activity)],
  open: ["Under way", ({ status }) => status === "pending" || status === "awaiting_approval"],
  problems: [
    "Refused or failed",
    (activity) => ["refused", "failed", "not_delivered"].includes(getActivityState(activity)),
  ],
  chain: ["Not through this daemon", ({ type }) => type === "chain"],
};

/** @returns {Page} */
export function createActivityPage() {
  const filters = createElement("form.filters", { role: "search" });
  const results = createElement("div.card.stack");
  /** @type {Api.ActivityItem[]} */
  let items = [];
  let pageCount = 1;
  let hasOlderItems = false;
  let filterValues = readQuery();

  function filterItems() {
    const { show = "", text = "" } = filterValues;
    const isShown = (VIEWS[show] ?? VIEWS[""])[1];
    return items.filter(
      (it) => isShown(it) && JSON.stringify(Object.values(it)).toLowerCase().includes(text.toLowerCase()),
    );
  }

  function loadOlderItems() {
    pageCount += 1;
    requestRefresh();
  }

  function renderResults() {
    const matchingItems = filterItems();
    const emptyState = createEmptyState(
      "search",
      "Nothing matches",
      "Change the filters, or come back once your agents have been at work.",
    );
    const loadedCount = formatCount(items.length, "item");
    const countSummary = `${matchingItems.length} of ${hasOlderItems ? "the latest " : ""}${loadedCount}`;
    patchChildren(
      results,
      createList(matchingItems.map(renderActivityRow), emptyState),
      createElement(
        "div.row.spread",
        createElement("span.muted.small", countSummary),
        hasOlderItems && createButton("Load older", loadOlderItems),
      ),
    );
  }

  filters.onsubmit = (event) => event.preventDefault();
  filters.oninput = () => {
    filterValues = getFormValues(filters);
    writeQuery("/activity", filterValues);
    renderResults();
    requestRefresh();
  };

  const description = "Every payment, refusal and change, newest first. Choose one for its receipt.";
  const exportButton = createButton("Export CSV", () => downloadCsv(filterItems()));
  return {
    content: [createHeading("Activity", description, exportButton), filters, results],
    async refresh() {
      if (!filters.hasChildNodes()) filters.append(createFilterFields(await fetchTree(), filterValues));
      const loadedItems = [];
      let cursor;
      do {
        /** @type {Api.ActivityPage} */
        const page = await callTool("getCapitalActivity", { nodeId: filterValues.node, cursor, limit: PAGE_SIZE });
        loadedItems.push(...page.items);
        cursor = page.nextCursor;
      } while (cursor && loadedItems.length < pageCount * PAGE_SIZE);
      [items, hasOlderItems] = [loadedItems, Boolean(cursor)];
      renderResults();
    },
  };
}

/**
 * @param {Api.TreePage} tree
 * @param {FormValues} values
 */
function createFilterFields({ nodes }, { show, node, text }) {
  const views = Object.entries(VIEWS).map(([name, [label]]) => [name, label]);
  return createColumns(
    createSelect("Show", "show", views, { value: show }),
    createSelect("Agent", "node", [["", "All agents"], ...nodes.slice(1).map(({ name }) => name)], { value: node }),
    createInput("Search", "text", { type: "search", value: text, placeholder: "Address, site or label" }),
  );
}
