// The Setup page, which creates the root. It calls the same tools as an MCP client, so either can resume a setup.
import { callTool, DashboardError, fetchJson } from "../api.js";
import { createButton } from "../controls.js";
import { createElement } from "../dom.js";
import { appendUnit, createCheckbox, createColumns, createForm, createInput } from "../forms.js";
import { requestRefresh } from "../live.js";
import { createRequestView } from "../request.js";
import { createCard, createHeading, createNotice } from "../ui.js";

const STAGES = /** @type {const} */ (["Amounts", "Sign", "Ready"]);
/** The storage key of the form's values, so that "Change the amounts" has them after a reload too. */
const FORM_STORAGE_KEY = "companion.setup";

/**
 * @param {Api.DaemonStatus} status
 * @returns {Page}
 */
export function createSetupPage(status) {
  const body = createElement("div.stack.measure");
  /** @type {(typeof STAGES)[number] | undefined} */
  let stage;
  let isTestDue = true;

  /**
   * @param {(typeof STAGES)[number]} nextStage
   * @param {HTMLElement} content
   */
  function showStage(nextStage, content) {
    stage = nextStage;
    const steps = STAGES.map((name) => createElement("li", { "aria-current": name === stage && "step" }, name));
    body.replaceChildren(createElement("ol.steps", steps), content);
  }

  /** @param {string} [url] The link of the setup that is being changed. */
  function showForm(url) {
    const backButton = url && createButton("Keep the earlier amounts", () => showSigningStage(url));
    showStage(
      "Amounts",
      createCard("How much may be at risk?", createAmountsForm(status, loadValues(url), showSigningStage), backButton),
    );
  }

  /** @param {string} url */
  async function showSigningStage(url) {
    /** @type {Api.OwnerRequest} */
    const request = await fetchJson(`/v1/requests/${url.split("/").at(-1)}`);
    const view = createRequestView(request, () =>
      createNotice("info", "Signed. Waiting for the network to show your vault…"),
    );
    showStage(
      "Sign",
      createCard(
        "What you are signing",
        view,
        createButton("Change the amounts", () => showForm(url)),
      ),
    );
    requestRefresh();
  }

  /** Runs the saved test, if there is one and it has not run, and shows its result. */
  async function runTest() {
    isTestDue = false;
    try {
      const { test } = await callTool("continueCapitalSetup", { waitSeconds: 1 });
      isTestDue = test !== undefined && "status" in test && test.status === "pending";
      if (test) showStage("Ready", renderReadyCard(test));
    } catch {
      // The next refresh retries the test, and reports the error if the daemon is unavailable.
      isTestDue = true;
    }
  }

  return {
    content: [
      createHeading("Setup", "Your wallet owns the vault. Agents get only the rights that you sign here."),
      body,
    ],
    async refresh({ rootId }) {
      if (rootId) {
        if (stage !== "Ready") showStage("Ready", renderReadyCard());
        // Not awaited: the test takes at least one block, and would delay both rendering and navigation.
        if (isTestDue) void runTest();
      } else if (!stage) {
        const { url } = await callTool("getCapitalSetup");
        await (url ? showSigningStage(url) : showForm());
      }
    },
  };
}

/**
 * The values from which this browser prepared the setup at `url`, or else those of an empty form.
 * @param {string} [url]
 * @returns {FormValues}
 */
function loadValues(url) {
  const saved = JSON.parse(localStorage.getItem(FORM_STORAGE_KEY) ?? "null");
  return saved && saved.url === url ? saved.values : { test: "on" };
}

/**
 * @param {Api.DaemonStatus} status
 * @param {FormValues} initialValues
 * @param {(url: string) => Promise<void>} onPrepared
 */
function createAmountsForm({ assets: [{ symbol: unit }] }, initialValues, onPrepared) {
  /** @type {(label: string, name: string, hint: string, required?: boolean) => HTMLElement} */
  const createAmountField = (label, name, hint, required) =>
    createInput(label, name, { unit, hint, required, value: initialValues[name] });
  /** @type {(label: string, name: string) => HTMLElement} */
  const createOptionField = (label, name) => createCheckbox(label, name, { checked: Boolean(initialValues[name]) });
  const perDayHint = `Empty means a tenth of the capital limit, at least 1 ${unit}. It holds even if a key is stolen.`;
  const fields = [
    createElement(
      "p.muted",
      `This is a test network, so use test ${unit} and test ether from a faucet. They have no value.`,
    ),
    createColumns(
      createAmountField("Capital limit", "limit", "The most that you can ever have deposited.", true),
      createAmountField("Deposit now", "funding", "Agents can never lose more than you deposit.", true),
    ),
    createColumns(
      createAmountField("Most in a day", "perDay", perDayHint),
      createAmountField("Ask me above", "approvalAbove", "Optional. Larger payments wait for your signature."),
    ),
    createOptionField("No daily limit: agents may spend the whole deposit at once", "noDailyLimit"),
    createOptionField("Afterwards, create an empty test agent to check that all works", "test"),
  ];
  return createForm(fields, "Review", async (values) => {
    if (values.noDailyLimit && values.perDay) {
      throw new DashboardError('"Most in a day" and "No daily limit" are both set.', "Clear one of them.");
    }
    const perDay = values.noDailyLimit ? "none" : appendUnit(values.perDay, unit);
    const approvalAbove = appendUnit(values.approvalAbove, unit);
    const { url } = await callTool("prepareRootSetup", {
      budgetRaw: appendUnit(values.limit, unit),
      fundingRaw: appendUnit(values.funding, unit),
      restrictions: { perDay: perDay && { [unit]: perDay }, approvalAbove: approvalAbove && { [unit]: approvalAbove } },
      test: values.test && {},
      openBrowser: false,
    });
    localStorage.setItem(FORM_STORAGE_KEY, JSON.stringify({ url, values }));
    await onPrepared(url);
  });
}

/** @param {Partial<Api.OperationResult>} [test] */
function renderReadyCard(test) {
  return createCard("Your budget is ready", [
    test?.status === "confirmed" && createNotice("good", `The test agent "${test.name}" was created, so all works.`),
    test?.status === "pending" && createNotice("info", "The test agent is being created…"),
    test?.error && createNotice("warning", `The test did not run: ${test.error.message}`),
    createElement(
      "p.muted",
      "Back up the daemon's key with ",
      createElement("code", "companion key export"),
      ", then connect your assistant.",
    ),
    createElement(
      "div.row",
      createElement("a.button.primary", { href: "/connect" }, "Connect an agent"),
      createElement("a.button", { href: "/" }, "Overview"),
    ),
  ]);
}
