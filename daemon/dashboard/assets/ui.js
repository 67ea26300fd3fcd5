// Presentational components that the pages share.
import { DashboardError } from "./api.js";
import { createElement } from "./dom.js";
import { formatAmount, formatAsText, formatDateTime, formatIdentifier, isZeroAmount } from "./format.js";
import { createIcon } from "./icons.js";

/** @import { Icon } from "./icons.js" */

/** @type {[Tone, string[]][]} */
const TONES = [
  ["good", ["active", "confirmed", "approved", "completed"]],
  ["warning", ["paused", "awaiting_approval", "interrupted", "not_delivered"]],
  ["danger", ["failed", "refused", "rejected"]],
  ["info", ["pending", "running", "starting"]],
];

/** @type {Record<Tone, Icon>} */
const NOTICE_ICONS = { good: "done", warning: "alert", danger: "alert", info: "info", neutral: "info" };

/** @param {string} state */
export const getStateTone = (state) => TONES.find(([, states]) => states.includes(state))?.[0] ?? "neutral";

/** @param {string} state */
export const createBadge = (state) => createElement(`span.badge.${getStateTone(state)}`, formatIdentifier(state));

export const createBrandLink = () =>
  createElement(
    "a.brand",
    { href: "/" },
    createElement("img", { src: "/assets/icon.svg", alt: "", width: 26, height: 26 }),
    "Companion",
  );

/**
 * @param {string} title
 * @param {string} description
 * @param {...Child} actions
 */
export function createHeading(title, description, ...actions) {
  return createElement(
    "header.heading.row.spread",
    createElement("div", createElement("h1", { tabindex: -1 }, title), createElement("p.muted", description)),
    actions,
  );
}

/**
 * @param {string} title
 * @param {Child} content
 * @param {Child} [aside] Shown beside the title.
 */
export function createCard(title, content, aside) {
  return createElement(
    "section.card.stack",
    { "aria-label": title },
    createElement("header.row.spread", createElement("h2", title), aside),
    content,
  );
}

/**
 * @param {Icon} iconName
 * @param {string} title
 * @param {string} hint
 * @param {Child} [action]
 */
export function createEmptyState(iconName, title, hint, action) {
  return createElement(
    "div.empty",
    createIcon(iconName),
    createElement("strong", title),
    createElement("p.muted", renderMessage(hint)),
    action,
  );
}

/**
 * @param {Tone} tone
 * @param {...Child} content
 */
export const createNotice = (tone, ...content) =>
  createElement(`div.notice.${tone}`, createIcon(NOTICE_ICONS[tone]), createElement("div", content));

/**
 * Renders the message and hint of `error`, which may be any value because wallets throw plain objects.
 * @param {any} error
 */
export function renderError(error) {
  const hint = error instanceof DashboardError && error.hint;
  return createNotice(
    "danger",
    createElement("strong", renderMessage(String(error?.message ?? error))),
    hint && createElement("p", renderMessage(hint)),
  );
}

/**
 * Renders `text` with backtick spans and addresses as code, and UTC timestamps in the browser's time zone.
 * @param {string} text
 */
export function renderMessage(text) {
  return text.split(/(`[^`]+`|0x[0-9a-fA-F]{40}\b|\d{4}-\d\d-\d\dT[\d:]{8}Z)/).map((part, index) => {
    if (index % 2 === 0) return part;
    return part.endsWith("Z") ? formatDateTime(part) : createElement("code", part.replaceAll("`", ""));
  });
}

/**
 * Creates a description list from `rows` of a name and a value. A row without a value is omitted.
 * @param {[string, Child][]} rows
 */
export function createPropertyList(rows) {
  const nonEmptyRows = rows.filter(([, value]) => value);
  return createElement(
    "dl.facts",
    ...nonEmptyRows.map(([name, value]) => createElement("div", createElement("dt", name), createElement("dd", value))),
  );
}

/** @param {string} display In the daemon's display format: `0.5 USDC`. */
export function renderAmount(display) {
  const [number, symbol] = formatAmount(display).split(" ");
  const centsEndIndex = number.indexOf(".") + 3;
  return createElement(
    "span.amount",
    number.slice(0, centsEndIndex),
    createElement("span.fine", number.slice(centsEndIndex)),
    " ",
    createElement("span.unit", symbol),
  );
}

/**
 * Renders one line for each non-zero amount in `displays`, or the first amount if all are zero.
 * @param {Api.Amounts | string[]} displays
 */
export function renderAmounts(displays) {
  const allDisplays = Object.values(displays);
  const nonZeroDisplays = allDisplays.filter((display) => !isZeroAmount(display));
  return (nonZeroDisplays.length > 0 ? nonZeroDisplays : allDisplays.slice(0, 1)).map((display) =>
    createElement("div", renderAmount(display)),
  );
}

/**
 * Renders `content` from an agent, a model or a seller in a box captioned `source`, distinct from the page's own text.
 * @param {string} source
 * @param {unknown} content
 */
export function renderUntrustedText(source, content) {
  return createElement(
    "figure.outside",
    createElement("figcaption", source),
    createElement("pre", { tabindex: 0 }, formatAsText(content)),
  );
}

/**
 * @param {Child[]} items
 * @param {Child} [fallback] Returned if `items` is empty.
 */
export const createList = (items, fallback) => (items.length > 0 ? createElement("ul.list", items) : fallback);

/**
 * Creates a list item. With a `key`, `patchChildren` reuses its element when siblings are inserted or removed.
 * @param {{ key?: string, iconName?: Icon, title: Child, description?: Child, end?: Child }} parts
 * @param {string} [selector]
 * @param {Attributes} [attributes]
 */
export function createListItem({ key, iconName, title, description, end }, selector = "div", attributes = {}) {
  const text = createElement(
    "span.about",
    createElement("span", title),
    description && createElement("span.muted.small", description),
  );
  const row = createElement(
    `${selector}.item`,
    attributes,
    iconName && createIcon(iconName),
    text,
    end && createElement("span.end", end),
  );
  return createElement("li", { "data-key": key }, row);
}
