// Rows and tables. A row is `{work, ours, peer?, ratio?, target?, isMet?}`. `isMet` is a boolean, and the other fields
// are text.

export const logProgress = (text) => console.error(`[${Math.round(process.uptime())} s] ${text}`);

/** Formats `value` with three significant digits, or with all digits of its integer part if that has more. */
export function formatAmount(value, unit = "") {
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return `${value.toLocaleString("en-US", digits)} ${unit}`.replace(" %", "%").trim();
}

/** Builds a row with no target. Unless `isMoreBetter`, the ratio is `peer / ours`. */
export function buildRow(work, unit, ours, peer, { isMoreBetter = false } = {}) {
  if (peer === undefined) return { work, ours: formatAmount(ours, unit) };
  const factor = isMoreBetter ? ours / peer : peer / ours;
  const ratio = Number.isFinite(factor) ? `${formatAmount(factor)}×` : "";
  return { work, ours: formatAmount(ours, unit), peer: formatAmount(peer, unit), factor, ratio };
}

/** Builds a row whose target is that our measurement is `times` better than the peer's. */
export function buildSpeedupRow(times, ...rowArguments) {
  const row = buildRow(...rowArguments);
  return { ...row, target: `${times}×`, isMet: row.factor >= times };
}

/** Builds a row with two of our measurements and the ratio `after / before`. */
export function buildGrowthRow(work, unit, [after, before]) {
  return {
    work,
    ours: formatAmount(after, unit),
    peer: formatAmount(before, unit),
    ratio: `${formatAmount(after / before)}×`,
  };
}

export function buildGrowthLimitRow(times, work, unit, [after, before]) {
  return {
    ...buildGrowthRow(work, unit, [after, before]),
    target: `at most ${times}×`,
    isMet: after <= times * before,
  };
}

export function buildAtMostRow(limit, work, unit, ours, peer) {
  return { ...buildRow(work, unit, ours, peer), target: `at most ${formatAmount(limit, unit)}`, isMet: ours <= limit };
}

export function buildBelowLimitRow(limit, work, unit, ours, peer) {
  return { ...buildRow(work, unit, ours, peer), target: `under ${formatAmount(limit, unit)}`, isMet: ours < limit };
}

/** `section` has a `title`, and may have `columns`: the headings of our figure and of the peer's. */
export function printTable({ title, columns = ["Companion", "Node baseline"] }, rows) {
  const formatLine = (cells) => `| ${cells.map((cell) => cell ?? "").join(" | ")} |`;
  const verdict = { true: "yes", false: "**no**" };
  const lines = [
    formatLine(["Work", ...columns, "Ratio", "Target", "Met"]),
    "|---|--:|--:|--:|---|---|",
    ...rows.map(({ work, ours, peer, ratio, target, isMet }) =>
      formatLine([work, ours, peer, ratio, target, verdict[isMet]]),
    ),
  ];
  console.log(`\n### ${title}\n\n${lines.join("\n")}`);
}
