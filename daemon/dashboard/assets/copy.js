// Text with a button that copies it to the clipboard.
import { createButton } from "./controls.js";
import { createElement } from "./dom.js";
import { abbreviateHex } from "./format.js";
import { createIcon } from "./icons.js";

/**
 * Shows the address or hash `value` abbreviated, with a button that copies it in full.
 * @param {string} value
 * @param {string} [explorerUrl]
 */
export function createCopyableHex(value, explorerUrl) {
  const code = createElement("code", { title: value }, abbreviateHex(value));
  const label = explorerUrl
    ? createElement("a", { href: explorerUrl, target: "_blank", rel: "noreferrer" }, code)
    : code;
  return createElement("span.copyable", label, createCopyButton(value, `Copy ${abbreviateHex(value)}`));
}

/**
 * @param {string} value
 * @param {Api.DaemonStatus} status
 */
export const createCopyableAddress = (value, { explorer }) =>
  createCopyableHex(value, explorer && `${explorer}/address/${value}`);

/** @param {string} text */
export const createSnippet = (text) =>
  createElement("div.snippet", createElement("pre", text), createCopyButton(text, "Copy"));

/**
 * @param {string} text
 * @param {string} label
 */
function createCopyButton(text, label) {
  /** @param {HTMLElement} clickedButton */
  async function copyText(clickedButton) {
    await navigator.clipboard.writeText(text);
    clickedButton.replaceChildren(createIcon("tick"));
    setTimeout(() => clickedButton.replaceChildren(createIcon("copy")), 1500);
  }
  return createButton(createIcon("copy"), copyText, ".quiet", { "aria-label": label });
}
