// Every page, empty and full, passes axe-core and fits its window. SCREENSHOTS names a directory for pictures of them.
import assert from "node:assert/strict";
import { join } from "node:path";
import { createTextPart, createToolCall } from "../peers/model.mjs";
import {
  auditAccessibility,
  waitForDialogClose,
  fillFields,
  openNewPage,
  openDashboard,
  clickButton,
  waitForText,
  startBrowser,
} from "../support/browser.mjs";
import { submitDecision, generateAddress, buildPayment, startCompanion, startDevnet, test } from "../support/index.mjs";
import { waitForever, startTeam, createSubmitCall } from "../support/workers.mjs";

const [chain, browser] = await Promise.all([startDevnet(), startBrowser()]);
const PAGES = [
  "Overview",
  "Tree",
  "Activity",
  "Approvals",
  "Workers",
  "Positions",
  "Guardrails",
  "Control",
  "Connect",
  "Look up",
];
const [WIDE, NARROW] = [
  { width: 1280, height: 800 },
  { width: 360, height: 740 },
];
const DISPLAY_VARIANTS = [
  ["wide", WIDE, "light"],
  ["narrow", NARROW, "dark"],
];
// Layout depends on the width and colours on the scheme, so only screenshots need the other two combinations.
if (process.env.SCREENSHOTS) DISPLAY_VARIANTS.push(["narrow", NARROW, "light"], ["wide", WIDE, "dark"]);

/** Audits the page's current content in each of `DISPLAY_VARIANTS`. */
async function auditViewports(page, name) {
  for (const [width, viewport, colorScheme] of DISPLAY_VARIANTS) {
    const variantName = `${name}-${width}-${colorScheme}`.toLowerCase().replaceAll(" ", "");
    await Promise.all([page.setViewportSize(viewport), page.emulateMedia({ colorScheme })]);
    const fullPage = (await page.getByRole("dialog").count()) === 0;
    if (process.env.SCREENSHOTS)
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${variantName}.png`), fullPage });
    assert.deepEqual(await auditAccessibility(page), [], variantName);
  }
}

/** The heading gets the focus once the page is drawn, which also tells it from the same page before the click. */
async function visitPage(page, name) {
  await page.getByRole("navigation").getByRole("link", { name }).click();
  await page.getByRole("heading", { name, level: 1 }).and(page.locator(":focus")).waitFor();
}

async function auditPages(page, state, names = PAGES) {
  for (const name of names) {
    await visitPage(page, name);
    assert.deepEqual(await page.locator("main > [role=status] .danger").allInnerTexts(), []);
    await auditViewports(page, `${state}-${name}`);
  }
}

/** Starts a daemon with workers, purchases and pending approvals, so that every page has content. */
async function startBusyTeam() {
  const buildPurchaseCall = (serviceId) =>
    createToolCall("purchaseService", { operationKey: serviceId, serviceId, maxAmount: "0.05 USDC" });
  const app = await startTeam(chain, "anthropic", {
    analyst: [
      [createTextPart("I will start with the research feed."), buildPurchaseCall("research")],
      [createTextPart("Now the prices."), buildPurchaseCall("market")],
      createSubmitCall("Demand is up, and prices are flat. I spent 0.04 USDC."),
    ],
    scout: [[createTextPart("Looking for sellers."), createToolCall("getPaymentServices")], waitForever],
  });
  const manager = { capabilities: ["pay", "delegate"], maxPerAction: { USDC: "10 USDC" } };
  await app.spawnWorker("analyst", "2 USDC", { task: "Summarise this week's market for GPU rentals." });
  await app.spawnWorker("scout", "1 USDC", { task: "Find three sellers of weather data, and compare their prices." });
  await app.createChild("research", "25 USDC", { ...manager, approvalAbove: { USDC: "0.5 USDC" } });
  await app.createChild("operations", "20 USDC", manager);
  await app.createChild("papers", "5 USDC", { perDay: { USDC: "2 USDC" } }, { as: "research" });
  await app.createChild("datasets", "8 USDC", {}, { as: "research" });
  await app.createChild("a-name-that-is-as-long-as-it-ma", "3 USDC", {}, { as: "operations" });
  await app.runOwnerAction("pause", "research.datasets");
  await app.runOwnerAction("guardrails", {
    blockDomains: ["ads.example"],
    nodes: { research: { blockRecipients: [generateAddress()] } },
  });
  await app.runOwnerAction("fund", "5 DEMO-USD");
  await app.callUntilConfirmed("openPosition", { maxAmount0: "5000000", maxAmount1: "5000000" });
  await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), "4.2 USDC", { as: "operations" }));
  await app.callExpectingError(
    "MANDATE_LIMIT",
    "sendPayment",
    buildPayment(generateAddress(), "12 USDC", { as: "operations" }),
  );
  const requestApproval = (tool, args) =>
    app.runOperation("awaiting_approval", tool, { as: "research.papers", ...args });
  await submitDecision(
    app,
    (await requestApproval("sendPayment", buildPayment(generateAddress(), "0.75 USDC"))).approvalId,
  );
  const waiting = await requestApproval("purchaseService", {
    operationKey: "premium-report",
    serviceId: "premium",
    maxAmount: "1 USDC",
  });
  await app.waitForWorkerStop("analyst", "completed");
  return { app, waiting };
}

test("the pages before there is a budget are accessible, wide and narrow", async () => {
  const app = await startCompanion(chain, { flags: [] });
  const page = await openDashboard(browser, app);
  await auditPages(page, "rootless", ["Overview", "Setup", "Connect"]);
  const { url } = await app.callSuccessfully("prepareRootSetup", {
    budgetRaw: "10 USDC",
    fundingRaw: "5 USDC",
    openBrowser: false,
  });
  const stranger = await openNewPage(browser);
  await stranger.goto(url);
  await clickButton(stranger, "Sign with wallet");
  await waitForText(stranger, "This browser has no wallet.");
  await auditViewports(stranger, "rootless-sign");
  await stranger.goto(app.origin);
  await waitForText(stranger, "The dashboard is private");
  await auditViewports(stranger, "rootless-signed-out");
});

test("the pages of an unused budget are accessible, wide and narrow", async () => {
  await auditPages(await openDashboard(browser, await startCompanion(chain)), "empty");
});

test("the pages and dialogs of a busy tree are accessible, wide and narrow", async () => {
  const { app, waiting } = await startBusyTeam();
  const page = await openDashboard(browser, app);
  await auditPages(page, "full", PAGES.slice(0, 7));
  for (const [name, opener, awaited] of [
    ["Activity", /^Purchase · market/, "What the seller sent"],
    ["Workers", "Start a task", "Budget"],
    ["Guardrails", "Edit", "Allowed sites"],
    ["Control", "Change: Mandate", "Your agents may"],
    ["Overview", "Pause all", "Sign with wallet"],
  ]) {
    await visitPage(page, name);
    await page.getByRole("button", { name: opener }).first().click();
    await waitForText(page.getByRole("dialog"), awaited);
    await auditViewports(page, `dialog-${name}`);
    await page.keyboard.press("Escape");
    await waitForDialogClose(page);
  }
  await visitPage(page, "Look up");
  await fillFields(page, { "Id, vault address or ENS name": app.ready.rootId });
  await clickButton(page, "Look up");
  await waitForText(page, "The whole tree");
  await auditViewports(page, "full-Look up");
  await page.goto(waiting.approvalUrl);
  await waitForText(page, "0.80 USDC");
  await auditViewports(page, "full-approve");
});
