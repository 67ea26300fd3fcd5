// Buttons that cannot be triggered concurrently, and modal dialogs.
import { createElement } from "./dom.js";
import { createIcon } from "./icons.js";
import { renderError } from "./ui.js";

/**
 * Creates a button that runs `task`. It ignores clicks while `task` runs, and the second click of a double click.
 * An error from `task` is shown in a dialog.
 * @param {Child} label
 * @param {(button: HTMLElement) => unknown} task
 * @param {string} [classSelector] Classes, such as `.primary`.
 * @param {Attributes} [attributes]
 */
export function createButton(label, task, classSelector = "", attributes = {}) {
  /** @param {MouseEvent} event */
  async function handleClick({ currentTarget, detail }) {
    const clickedButton = /** @type {HTMLElement} */ (currentTarget);
    if (detail > 1) return;
    await runExclusive([clickedButton], () => task(clickedButton)).catch((error) =>
      openDialog("That did not work", renderError(error)),
    );
  }
  return createElement(`button.button${classSelector}`, { type: "button", onclick: handleClick, ...attributes }, label);
}

/**
 * Runs `task` with `controls` marked as busy, or does nothing if one already is. The mark is `aria-disabled`,
 * because `disabled` would remove the focus.
 * @param {Element[]} controls
 * @param {() => unknown} task
 */
export async function runExclusive(controls, task) {
  if (controls.some((control) => control.hasAttribute("aria-disabled"))) return;
  for (const control of controls) control.setAttribute("aria-disabled", "true");
  try {
    await task();
  } finally {
    for (const control of controls) control.removeAttribute("aria-disabled");
  }
}

/**
 * Opens a modal dialog. The returned `setContent` replaces its body.
 * @param {string} title
 * @param {...Child} content
 */
export function openDialog(title, ...content) {
  const closeDialog = () => element.close();
  const body = createElement("div.stack", content);
  const closeButton = createButton(createIcon("close"), closeDialog, ".quiet", { "aria-label": "Close" });
  const element = createElement(
    "dialog",
    { "aria-label": title },
    createElement("header.row.spread", createElement("h2", title), closeButton),
    body,
  );
  /** @param {...Child} content */
  function setContent(...content) {
    body.replaceChildren(createElement("div.stack", content));
    /** @type {HTMLElement} */ (body.querySelector("input, select, textarea, .primary") ?? closeButton).focus();
  }
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  setContent(content);
  return { setContent, closeDialog };
}
