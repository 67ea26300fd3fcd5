// The Guardrails page: the owner's rules on domains, recipients and services.
import { openActionForm } from "../actions.js";
import { callTool, fetchJson, fetchTree } from "../api.js";
import { createButton, openDialog } from "../controls.js";
import { createElement, patchChildren } from "../dom.js";
import { parseList } from "../format.js";
import { appendUnit, createColumns, createForm, createInput, createSelect, createTextarea } from "../forms.js";
import {
  createCard,
  createHeading,
  createList,
  createListItem,
  createNotice,
  createPropertyList,
  renderAmount,
  renderMessage,
} from "../ui.js";

/** @type {[RuleList, string, string?][]} Each list's key, label, and text for its default at the root. */
const RULE_LISTS = [
  ["allowDomains", "Allowed sites", "None yet"],
  ["blockDomains", "Blocked sites"],
  ["allowRecipients", "Allowed recipients", "Those that an allowed site names"],
  ["blockRecipients", "Blocked recipients"],
  ["allowServices", "Allowed services", "All that are configured"],
  ["blockServices", "Blocked services"],
];

/** @type {Record<string, string>} */
const UNLISTED_LABELS = { ask: "Ask me first", deny: "Refuse it" };

/** @type {Record<Api.PolicyDecision, [Tone, string]>} */
const DECISION_NOTICES = {
  allow: ["good", "Allowed."],
  ask: ["warning", "You would be asked."],
  deny: ["danger", "Refused."],
};

/**
 * @param {Api.DaemonStatus} status
 * @returns {Page}
 */
export function createGuardrailsPage(status) {
  const ruleCards = createElement("div.stack");
  const services = createElement("div.stack");
  const description = "Where your agents may send requests and money. The daemon enforces these on top of the mandate.";
  return {
    content: [
      createHeading("Guardrails", description, createButton("Rules for one agent", openAgentSelector)),
      createElement(
        "div.split",
        createElement("div.stack", ruleCards, services),
        createCard("Try a payment", createPolicyCheckForm(status)),
      ),
    ],
    async refresh() {
      /** @type {[Api.GuardrailStatus, Api.ServiceList]} */
      const [{ inForce, problem }, serviceList] = await Promise.all([
        fetchJson("/v1/guardrails"),
        callTool("getPaymentServices"),
      ]);
      const ruleSets = Object.entries({ root: {}, .../** @type {Record<string, RuleSet>} */ (inForce) });
      patchChildren(
        ruleCards,
        problem ? createDamageCard(problem) : ruleSets.map(([node, ruleSet]) => renderRuleCard(node, ruleSet)),
      );
      const emptyState = createElement(
        "p.muted",
        "None. Add them as ",
        createElement("code", "paymentServices"),
        " in the config file.",
      );
      patchChildren(
        services,
        createCard("Configured services", createList(serviceList.services.map(renderServiceRow), emptyState)),
      );
    },
  };
}

/** @param {string} problem Why the stored rules are not in force. */
function createDamageCard(problem) {
  return createCard("The guardrails are damaged", [
    createElement("p", renderMessage(problem)),
    createElement("p.muted", "Every payment is blocked until you sign the rules again."),
    createElement(
      "div.row",
      createButton("Sign the rules again", () => openRuleEditor("root"), ".primary"),
    ),
  ]);
}

/** @param {Api.PaymentService} service */
function renderServiceRow({ id, url, maxAmountDisplay }) {
  const end = createElement("span", "up to ", renderAmount(maxAmountDisplay));
  return createListItem({ title: id, description: createElement("div.clip", { title: url }, url), end });
}

/** @param {string} node */
const formatScope = (node) => (node === "root" ? "All agents" : `${node} and below`);

/**
 * @param {string} node
 * @param {RuleSet} ruleSet
 */
function renderRuleCard(node, ruleSet) {
  const isRoot = node === "root";
  /** @type {[string, Child][]} */
  const lists = RULE_LISTS.map(([name, label, rootDefault]) => {
    const listEntries = ruleSet[name]?.map((entry) =>
      createElement("div", entry === "*" ? "Any" : createElement("code", entry)),
    );
    return [label, listEntries?.length === 0 ? "None" : (listEntries ?? (isRoot && rootDefault))];
  });
  const allowsEphemeralAccounts = ruleSet.allowPockets ?? (isRoot ? false : undefined);
  const rows = createPropertyList([
    ...lists,
    ["Anything else", UNLISTED_LABELS[ruleSet.unlisted ?? (isRoot ? "ask" : "")]],
    [
      "One-use accounts",
      allowsEphemeralAccounts !== undefined && (allowsEphemeralAccounts ? "Allowed" : "Not allowed"),
    ],
  ]);
  return createCard(
    formatScope(node),
    rows,
    createButton("Edit", () => openRuleEditor(node)),
  );
}

async function openAgentSelector() {
  const names = (await fetchTree()).nodes.slice(1).map(({ name }) => name);
  const agentForm = createForm(createSelect("Agent", "node", names), "Next", ({ node = "" }) =>
    openRuleEditor(node).then(closeDialog),
  );
  const { closeDialog } = openDialog(
    "Rules for one agent",
    names.length > 0 ? agentForm : createNotice("info", "There is no sub-agent yet."),
  );
}

/**
 * Parses `text` as a `RuleSet`. Returns an empty one if `text`, from a damaged file, has another shape.
 * @param {string} text
 * @returns {RuleSet}
 */
function parseRules(text) {
  /** @param {RuleSet} ruleSet */
  const hasValidLists = (ruleSet) => RULE_LISTS.every(([name]) => Array.isArray(ruleSet[name] ?? []));
  try {
    const rules = JSON.parse(text);
    return [rules, ...Object.values(rules.nodes ?? {})].every(hasValidLists) ? rules : {};
  } catch {
    return {};
  }
}

/** @param {string} node */
async function openRuleEditor(node) {
  /** @type {Api.GuardrailStatus} */
  const { rules: storedRules, version, problem } = await fetchJson("/v1/guardrails");
  const { nodes = {}, ...rootRules } = parseRules(storedRules);
  const ruleSet = (node === "root" ? rootRules : nodes[node]) ?? {};
  const lists = RULE_LISTS.map(([name, label]) => {
    const isEmptyAllowlist = name.startsWith("allow") && ruleSet[name]?.length === 0;
    return createTextarea(label, name, {
      value: isEmptyAllowlist ? "none" : ruleSet[name]?.join("\n"),
      spellcheck: "false",
    });
  });
  const inheritOption = ["", node === "root" ? "Default" : "As above it"];
  const ephemeralAccountHint =
    "Some sellers refuse a vault as payer. The exact price then goes through a one-use account.";
  const damageWarning = "This is what could be read from the damaged file. It may have been altered: check every rule.";
  const fields = [
    problem && createNotice("warning", damageWarning),
    createElement(
      "p.muted",
      'One entry a line; * means any. A site covers its subdomains. Write "none" to allow nothing.',
    ),
    [0, 2, 4].map((startIndex) => createColumns(lists.slice(startIndex, startIndex + 2))),
    createSelect("Anything else", "unlisted", [inheritOption, ...Object.entries(UNLISTED_LABELS)], {
      value: ruleSet.unlisted,
    }),
    createSelect("One-use accounts", "pockets", [inheritOption, ["true", "Allowed"], ["false", "Not allowed"]], {
      value: String(ruleSet.allowPockets),
      hint: ephemeralAccountHint,
    }),
  ];
  openActionForm(`Guardrails: ${formatScope(node)}`, fields, (values) => {
    const listEntries = RULE_LISTS.map(([name]) => [name, values[name] === "none" ? [] : parseList(values[name])]);
    const allowPockets = values.pockets && values.pockets === "true";
    const editedRules = { ...Object.fromEntries(listEntries), unlisted: values.unlisted, allowPockets };
    const nodeEntries = Object.entries(node === "root" ? nodes : { ...nodes, [node]: editedRules });
    const nonEmptyNodeEntries = nodeEntries.filter(([, rules]) => JSON.stringify(rules) !== "{}");
    const rules = {
      ...(node === "root" ? editedRules : rootRules),
      nodes: nonEmptyNodeEntries.length > 0 ? Object.fromEntries(nonEmptyNodeEntries) : undefined,
    };
    return { action: "guardrails", rules: JSON.stringify(rules), replaces: version };
  });
}

/** @param {Api.DaemonStatus} status */
function createPolicyCheckForm({ assets: [{ symbol: asset }] }) {
  const decisionContainer = createElement("div.stack", { role: "status" });
  const fields = [
    createInput("Site or recipient", "target", { required: true, placeholder: "https://… or 0x…" }),
    createColumns(
      createInput("Amount", "amount", { unit: asset, required: true }),
      createInput("Agent", "as", { placeholder: "root" }),
    ),
  ];
  const checkForm = createForm(fields, "Check", async ({ target = "", amount, as }) => {
    patchChildren(decisionContainer);
    const destination = target.startsWith("0x") ? { recipient: target } : { url: target };
    const { decision, rule } = await callTool("checkPolicy", {
      asset,
      amount: appendUnit(amount, asset),
      as,
      ...destination,
    });
    const [tone, decisionLabel] = DECISION_NOTICES[decision];
    patchChildren(decisionContainer, createNotice(tone, createElement("strong", decisionLabel), " ", rule));
  });
  return [
    createElement("p.muted", "See what the rules would say. Nothing is paid, and nobody is contacted."),
    checkForm,
    decisionContainer,
  ];
}
