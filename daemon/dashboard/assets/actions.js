// The owner's actions as dialogs. Each collects parameters, shows the daemon's description, and prompts the wallet.
import { callTool, fetchJson, fetchTree } from "./api.js";
import { createButton, openDialog } from "./controls.js";
import { createElement } from "./dom.js";
import {
  CAPABILITY_LABELS,
  formatAmount,
  formatFeePercent,
  LIMIT_LABELS,
  parseList,
  stripSymbol,
  truncateEther,
} from "./format.js";
import {
  appendUnit,
  createCheckbox,
  createColumns,
  createForm,
  createInput,
  createSelect,
  createTextarea,
} from "./forms.js";
import { createRequestView } from "./request.js";
import { createNotice } from "./ui.js";

/** The largest `uint40` timestamp, which the contracts treat as no expiry. */
const MAX_EXPIRY = 2 ** 40 - 1;

/**
 * Opens a form with `fields`. On submit, creates an owner request for the result of `buildAction`, and shows it.
 * @param {string} title
 * @param {Child} fields
 * @param {(values: FormValues) => object | Promise<object>} buildAction
 */
export function openActionForm(title, fields, buildAction) {
  const dialogHandle = openDialog(
    title,
    createForm(fields, "Review", async (values) =>
      showRequestReview(dialogHandle, await fetchJson("/v1/requests", await buildAction(values))),
    ),
  );
}

/**
 * Creates an owner request for `action`, which needs no form input, and shows it for signing.
 * @param {object} action
 */
export async function startAction(action) {
  /** @type {Api.OwnerRequest} */
  const request = await fetchJson("/v1/requests", action);
  showRequestReview(openDialog(request.title), request);
}

/** @param {Api.DaemonStatus} status */
export async function openFundDialog(status) {
  const tree = await fetchTree();
  const netDeposits = formatAmount(tree.netDepositsDisplay);
  const depositSummary = `Deposited so far: ${netDeposits}, of at most ${formatAmount(tree.capitalLimitDisplay)}.`;
  const hint = `Optional. The daemon has ${truncateEther(status.operatorGasDisplay)}.`;
  const fields = [
    createElement("p.muted", depositSummary),
    createAmountFields(tree),
    createInput("Ether for network fees", "gas", { unit: "ETH", hint }),
  ];
  openActionForm("Add funds", fields, ({ amount, asset, gas }) => ({
    action: "fund",
    amount: appendUnit(amount, asset),
    asset,
    gas,
  }));
}

/** @param {string} [node] */
export async function openWithdrawDialog(node = "root") {
  const tree = await fetchTree();
  const vaultOptions = tree.nodes.map((it) => [
    it.name,
    `${it.name} (${formatAmount(Object.values(it.balancesDisplay)[0])})`,
  ]);
  openActionForm(
    "Withdraw",
    [createSelect("From", "node", vaultOptions, { value: node }), createAmountFields(tree), createRecipientField()],
    (values) => ({ ...values, action: "withdraw", amount: appendUnit(values.amount, values.asset) }),
  );
}

export async function openLimitDialog() {
  const [value, unit] = (await fetchTree()).capitalLimitDisplay.split(" ");
  const hint = "The most that your deposits, less withdrawals, may ever come to.";
  const field = createInput("Capital limit", "amount", { value, unit, hint, required: true });
  openActionForm("Change the capital limit", field, ({ amount }) => ({
    action: "limit",
    amount: appendUnit(amount, unit),
  }));
}

/** @param {Api.DaemonStatus} status */
export async function openMandateDialog(status) {
  const policy = await callTool("getEffectivePolicy");
  const symbols = [...new Set([...status.assets.map((asset) => asset.symbol), ...policy.allowedAssets])];
  const expiry = policy.expiresAt ? new Date(policy.expiresAt * 1000).toISOString().slice(0, 10) : undefined;
  const payees = policy.payees ? policy.payees.join("\n") : "*";
  const capabilityFields = Object.entries(CAPABILITY_LABELS).map(([name, label]) =>
    createCheckbox(label, name, { checked: policy.capabilities.some((capability) => capability === name) }),
  );
  const limitFields = symbols.map((symbol) => {
    const fields = LIMIT_LABELS.map(([name, label]) =>
      createInput(label, `${name} ${symbol}`, { unit: "", value: stripSymbol(policy[`${name}Display`][symbol]) }),
    );
    return createElement("fieldset", createElement("legend", symbol), createColumns(fields));
  });
  const fields = [
    createElement(
      "fieldset",
      createElement("legend", "Your agents may"),
      createElement("div.columns.checks", capabilityFields),
    ),
    limitFields,
    createElement(
      "p.muted.small",
      "A token with an empty first field cannot be used. Other empty fields mean no limit.",
    ),
    createInput("Rights end on", "expiry", { type: "date", value: expiry, hint: "At 00:00 UTC. Empty means never." }),
    createTextarea("They may pay", "payees", { value: payees, hint: "Addresses, one a line, or * for anyone." }),
  ];
  openActionForm("Change the mandate", fields, (values) => {
    const allowedAssets = symbols.filter((symbol) => LIMIT_LABELS.some(([name]) => values[`${name} ${symbol}`]));
    const amounts = LIMIT_LABELS.map(([name]) => {
      const defaultLimit = name === "maxPerAction" ? "0" : "none";
      const amountEntries = allowedAssets.map((symbol) => [
        symbol,
        appendUnit(values[`${name} ${symbol}`], symbol) ?? defaultLimit,
      ]);
      return [name, Object.fromEntries(amountEntries)];
    });
    const capabilities = Object.keys(CAPABILITY_LABELS).filter((name) => values[name]);
    const newExpiry = values.expiry ? Date.parse(values.expiry) / 1000 : MAX_EXPIRY;
    // An unchanged date is omitted, so that the stored expiry keeps its time of day.
    const expiresAt = values.expiry === expiry ? undefined : newExpiry;
    const mandateFields = { capabilities, allowedAssets, expiresAt, payees: parseList(values.payees) ?? [] };
    return { action: "mandate", mandate: { ...mandateFields, ...Object.fromEntries(amounts) } };
  });
}

export async function openRevokeDialog() {
  const revocableNodes = (await fetchTree()).nodes.filter((node) => node.parentId && node.state !== "revoked");
  if (revocableNodes.length === 0)
    return void openDialog("Revoke an agent", createNotice("info", "There is no sub-agent to revoke."));
  const names = revocableNodes.map((node) => node.name);
  openActionForm("Revoke an agent", createSelect("Agent", "node", names), ({ node }) => ({ action: "revoke", node }));
}

export function openRebindDialog() {
  const fields = [
    createInput("New operator", "operator", { hint: "An address. Empty means this daemon's key." }),
    createInput("Ether for network fees", "gas", { unit: "ETH", value: "0.01", required: true }),
  ];
  openActionForm("Replace the operator", fields, (values) => ({ ...values, action: "rebind" }));
}

export function openNameDialog() {
  const field = createInput("ENS name", "name", {
    hint: "One that you own, such as team.eth. Empty removes the name.",
  });
  openActionForm("Name the tree", field, ({ name = "" }) => ({ action: "name", name }));
}

/** @param {Api.DaemonStatus} status */
export function openPoolDialog({ assets: [usdc, ...otherAssets] }) {
  const feeOptions = [100, 500, 3000, 10000].map((fee) => [String(fee), formatFeePercent(fee)]);
  const symbols = otherAssets.map((asset) => asset.symbol);
  const fields = [
    createColumns(
      createSelect(`Trade ${usdc.symbol} for`, "asset", symbols, { value: "DEMO-USD" }),
      createSelect("Pool fee", "fee", feeOptions, { value: "3000" }),
    ),
    createColumns(
      createInput("Fair price", "price", { unit: `for 1 ${usdc.symbol}`, value: 1, required: true }),
      createInput("Band around it", "band", { unit: "%", value: 2, required: true }),
    ),
  ];
  openActionForm("Set the pool", fields, ({ asset, fee, price, band }) => {
    return { action: "pool", asset, fee: Number(fee), price: Number(price), band: Number(band) };
  });
}

export function openExitDialog() {
  const fields = [
    createNotice("warning", "This ends the tree for good. To stop your agents only for now, pause them."),
    createRecipientField(),
    createInput("Other tokens to collect", "tokens", {
      hint: "Optional. Addresses of tokens that someone sent to a vault.",
    }),
    createCheckbox("I understand that this cannot be undone", "understood", { required: true }),
  ];
  openActionForm("Stop everything and take the money back", fields, ({ to, tokens }) => {
    return { action: "exit", to, tokens: parseList(tokens) };
  });
}

/**
 * @param {ReturnType<typeof openDialog>} open
 * @param {Api.OwnerRequest} request
 */
function showRequestReview({ setContent, closeDialog }, request) {
  setContent(
    createRequestView(request, () => [
      createNotice("good", "Done."),
      createElement("div.row.decision", createButton("Back to the page", closeDialog)),
    ]),
  );
}

/** @param {Api.TreePage} tree */
function createAmountFields({ nodes: [root] }) {
  return createColumns(
    createInput("Amount", "amount", { unit: "", required: true }),
    createSelect("Token", "asset", Object.keys(root.balances)),
  );
}

function createRecipientField() {
  return createInput("Send to", "to", { hint: "An address. Empty means your own wallet." });
}
