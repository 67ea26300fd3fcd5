// Formatting and parsing of amounts, times and the daemon's identifiers.

/** @type {Record<string, string>} */
export const CAPABILITY_LABELS = {
  pay: "Pay",
  delegate: "Fund sub-agents",
  restrict: "Restrict sub-agents",
  reclaim: "Take funds back",
  swap: "Swap tokens",
  lpManage: "Provide liquidity",
  collectFees: "Collect fees",
  exit: "Close positions",
};

/** @type {[LimitName, string][]} */
export const LIMIT_LABELS = [
  ["maxPerAction", "Most at a time"],
  ["perDay", "Most in a day"],
  ["approvalAbove", "Ask me above"],
];

/**
 * Converts `raw` units of an asset to the daemon's display format, such as `0.5 USDC`.
 * @param {bigint} raw
 * @param {Pick<Api.AssetInfo, "decimals" | "symbol">} asset
 */
export function formatRawUnits(raw, { decimals, symbol }) {
  const digits = raw.toString().padStart(decimals + 1, "0");
  const decimalPointIndex = digits.length - decimals;
  const decimal = `${digits.slice(0, decimalPointIndex)}.${digits.slice(decimalPointIndex)}`;
  return `${decimal.replace(/\.?0*$/, "")} ${symbol}`;
}

/**
 * Returns the numeric part of `display`: `1200.5` for `1200.5 USDC`.
 * @param {string} [display]
 */
export const stripSymbol = (display) => display?.split(" ")[0];

/** @param {string} display */
export const isZeroAmount = (display) => stripSymbol(display) === "0";

/**
 * Formats `display` with digit grouping and at least two decimals, without rounding: `1,200.50 USDC`.
 * @param {string} display
 */
export function formatAmount(display) {
  const [number, symbol] = display.split(" ");
  const [integerPart, fraction = ""] = number.split(".");
  return `${BigInt(integerPart).toLocaleString("en-US")}.${fraction.padEnd(2, "0")} ${symbol}`;
}

/**
 * Truncates the ether amount `display` to six decimals.
 * @param {string} [display]
 */
export const truncateEther = (display) => display?.replace(/(?<=\.\d{6})\d+/, "");

/**
 * Sums `displays`, which are amounts of one asset: `0.5 USDC` and `2 USDC` give `2.5 USDC`.
 * @param {string[]} displays At least one.
 */
export function sumDisplayAmounts(displays) {
  const parts = displays.map((display) => display.split(" ")[0].split("."));
  const decimals = parts.reduce((maximum, [, fraction = ""]) => Math.max(maximum, fraction.length), 0);
  const rawAmounts = parts.map(([integerPart, fraction = ""]) => integerPart + fraction.padEnd(decimals, "0"));
  return formatRawUnits(sumRawAmounts(rawAmounts), { decimals, symbol: displays[0].split(" ")[1] });
}

/** @param {(string | undefined)[]} rawAmounts */
export const sumRawAmounts = (rawAmounts) => rawAmounts.reduce((total, raw) => total + BigInt(raw ?? 0), 0n);

/**
 * @param {number} number
 * @param {string} noun
 */
export const formatCount = (number, noun) => `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string} hex */
export const abbreviateHex = (hex) => `${hex.slice(0, 6)}…${hex.slice(-4)}`;

/**
 * Returns the host of `url`, or else the abbreviated `recipient`.
 * @param {{ url?: string, recipient?: string }} spend
 */
export const formatDestination = ({ url, recipient }) =>
  url ? new URL(url).host : recipient && abbreviateHex(recipient);

/** @param {number} fee A pool's fee, in millionths. */
export const formatFeePercent = (fee) => `${fee / 10_000}%`;

/** @param {unknown} content */
export const formatAsText = (content) => (typeof content === "string" ? content : JSON.stringify(content, null, 2));

/** @param {string | number} time */
export const formatDateTime = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {string} time */
export function formatRelativeTime(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : formatDateTime(time);
}

/**
 * Converts `name`, such as `awaiting_approval` or `capitalLimitSet`, to sentence case.
 * @param {string} name
 */
export function formatIdentifier(name) {
  const spaced = name.replace(/[_-]|(?=[A-Z])/g, " ").toLowerCase();
  return spaced[0].toUpperCase() + spaced.slice(1);
}

/** @param {string} network */
export const formatNetworkName = (network) =>
  network === "dev" ? "Local chain" : network.split("-").map(formatIdentifier).join(" ");

/**
 * Splits `text` at commas and whitespace, and drops empty entries.
 * @param {string} [text]
 */
export const parseList = (text) => text?.split(/[\s,]+/).filter(Boolean);
