// Bar charts of payment totals.
import { createElement, createSvgElement } from "./dom.js";
import { formatAmount, formatCount, formatRawUnits, sumRawAmounts } from "./format.js";

const DAY_COUNT = 30;
const DAY_MS = 86_400_000;

/**
 * @param {Api.Totals} totals
 * @param {Api.AssetInfo} asset
 */
export function renderSpendingChart({ today, byDay }, asset) {
  const days = Array.from({ length: DAY_COUNT }, (_, index) => {
    const date = new Date(Date.parse(today) - (DAY_COUNT - 1 - index) * DAY_MS);
    const total = byDay.find((it) => it.asset === asset.symbol && date.toISOString().startsWith(it.day));
    const label = date.toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
    return { label, raw: total?.amount ?? "0", payments: total?.payments ?? 0 };
  });
  const axisMaximum = roundUpAxisMaximum(Math.max(...days.map(({ raw }) => Number(raw))));
  /** @param {bigint} raw */
  const formatRawAmount = (raw) => formatAmount(formatRawUnits(raw, asset));
  const bars = days.map(({ label, raw, payments }, index) => {
    const height = raw === "0" ? 0 : Math.max(1, (100 * Number(raw)) / axisMaximum);
    const column = { x: `${((index + 0.15) * 100) / DAY_COUNT}%`, width: `${70 / DAY_COUNT}%`, rx: 2 };
    return createSvgElement(
      "g",
      createSvgElement("title", `${label}: ${formatRawAmount(BigInt(raw))} in ${formatCount(payments, "payment")}`),
      createSvgElement("rect.slot", { ...column, height: "100%" }),
      createSvgElement("rect.bar", { ...column, y: `${100 - height}%`, height: `${height}%` }),
    );
  });
  const gridLines = ["0%", "50%", "100%"].map((y) => createSvgElement("line", { x2: "100%", y1: y, y2: y }));
  const summary = `${formatRawAmount(sumRawAmounts(days.map(({ raw }) => raw)))} paid in the last ${DAY_COUNT} days`;
  return createElement(
    "div.chart",
    createElement(
      "div.scale",
      ...[axisMaximum, axisMaximum / 2, 0].map((raw) =>
        createElement("span", formatRawAmount(BigInt(raw)).split(" ")[0]),
      ),
    ),
    createSvgElement("svg", { role: "img", "aria-label": summary }, gridLines, bars),
    createElement(
      "div.days.row.spread",
      createElement("span", days[0].label),
      createElement("span", days[DAY_COUNT / 2].label),
      createElement("span", "Today"),
    ),
  );
}

/**
 * Creates a horizontal bar whose width is the fraction `share` of its container.
 * @param {number} share From 0 to 1.
 */
export const createShareBar = (share) =>
  createSvgElement(
    "svg.share",
    { "aria-hidden": "true" },
    createSvgElement("rect.bar", { width: `${100 * share}%`, height: "100%" }),
  );

/**
 * Rounds `value` up to 1, 2, 4, 6 or 8 times a power of ten, so that the axis midpoint is a round number too.
 * @param {number} value
 */
function roundUpAxisMaximum(value) {
  const magnitude = 10 ** Math.max(1, Math.floor(Math.log10(value)));
  return magnitude * ([1, 2, 4, 6, 8].find((factor) => factor * magnitude >= value) ?? 10);
}
