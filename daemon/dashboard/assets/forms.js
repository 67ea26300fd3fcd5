// Forms and their fields.
import { openDialog, runExclusive } from "./controls.js";
import { createElement, patchChildren } from "./dom.js";
import { requestRefresh } from "./live.js";
import { renderError } from "./ui.js";

let fieldCount = 0;

/**
 * Creates a form that calls `onSubmit`, ignores submissions while that runs, and shows the error that it throws.
 * @param {Child} fields
 * @param {string} label The text of the submit button.
 * @param {(values: FormValues, form: HTMLFormElement) => unknown} onSubmit
 * @param {{ inline?: boolean }} [options] `inline` puts the button beside the fields.
 */
export function createForm(fields, label, onSubmit, { inline = false } = {}) {
  const errorContainer = createElement("div.stack", { role: "alert" });
  const submitButton = createElement("button.button.primary", label);
  const parts = inline
    ? [createElement("div.search", fields, submitButton), errorContainer]
    : [fields, errorContainer, createElement("div.row", submitButton)];
  const element = createElement("form.stack", { autocomplete: "off" }, parts);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    patchChildren(errorContainer);
    runExclusive([submitButton], () => onSubmit(getFormValues(element), element)).catch((error) =>
      patchChildren(errorContainer, renderError(error)),
    );
  });
  return element;
}

/**
 * Opens a form in a dialog, which closes once `onSubmit` has succeeded.
 * @param {string} title
 * @param {Child} fields
 * @param {string} label
 * @param {(values: FormValues) => Promise<unknown>} onSubmit
 */
export function openFormDialog(title, fields, label, onSubmit) {
  const { closeDialog } = openDialog(
    title,
    createForm(fields, label, async (values) => {
      await onSubmit(values).finally(requestRefresh);
      closeDialog();
    }),
  );
}

/**
 * @param {HTMLFormElement} element
 * @returns {FormValues}
 */
export function getFormValues(element) {
  const fieldEntries = [...new FormData(element)].map(([name, value]) => [name, String(value).trim()]);
  return Object.fromEntries(fieldEntries.filter(([, value]) => value));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Attributes & { hint?: string, unit?: string }} [options] With `unit`, it accepts only a decimal number.
 */
export function createInput(label, name, { hint, unit, ...attributes } = {}) {
  const decimalAttributes = {
    inputmode: "decimal",
    pattern: String.raw`\s*\d*\.?\d+\s*`,
    title: "A number, such as 2.50",
  };
  const control = createElement(
    "input",
    { name, spellcheck: "false" },
    unit !== undefined && decimalAttributes,
    attributes,
  );
  return createField(label, control, hint, unit);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Attributes & { hint?: string, value?: string }} [options]
 */
export function createTextarea(label, name, { hint, value, ...attributes } = {}) {
  return createField(label, createElement("textarea", { name, rows: 2, ...attributes }, value), hint);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {(string | string[])[]} choices Values, or pairs of a value and its label.
 * @param {{ hint?: string, value?: string }} [options]
 */
export function createSelect(label, name, choices, { hint, value } = {}) {
  const pairs = choices.map((choice) => (typeof choice === "string" ? [choice, choice] : choice));
  const options = pairs.map(([key, text]) => createElement("option", { value: key, selected: key === value }, text));
  return createField(label, createElement("select", { name }, options), hint);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Attributes} [attributes]
 */
export const createCheckbox = (label, name, attributes = {}) =>
  createElement("label.check", createElement("input", { type: "checkbox", name, ...attributes }), label);

/**
 * Creates the inputs `name` and `amount` for a new agent, whose budget is in `unit`.
 * @param {string} unit
 */
export function createNewAgentFields(unit) {
  const nameOptions = { pattern: String.raw`[a-z][a-z0-9\-]{0,30}`, hint: "Lower case, digits and hyphens." };
  return createColumns(
    createInput("Name", "name", { required: true, ...nameOptions }),
    createInput("Budget", "amount", { unit, required: true }),
  );
}

/**
 * Lays out `fields` in columns, which wrap on a narrow viewport.
 * @param {...Child} fields
 */
export const createColumns = (...fields) => createElement("div.columns", fields);

/**
 * Appends `unit` to `number`, because the daemon parses a number without a symbol as raw units.
 * @param {string | undefined} number
 * @param {string | undefined} unit
 */
export const appendUnit = (number, unit) => number && `${number} ${unit}`;

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 * @param {string} [unit]
 */
function createField(label, control, hint, unit) {
  const id = (control.id = `field-${++fieldCount}`);
  const descriptionIds = [unit && `${id}-unit`, hint && `${id}-hint`].filter(Boolean);
  if (descriptionIds.length > 0) control.setAttribute("aria-describedby", descriptionIds.join(" "));
  return createElement(
    "div.field",
    createElement("label", { for: id }, label),
    unit ? createElement("div.with-unit", control, createElement("span", { id: `${id}-unit` }, unit)) : control,
    hint && createElement("p.muted.small", { id: `${id}-hint` }, hint),
  );
}
