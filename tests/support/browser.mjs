// Chromium from PATH, or from CHROMIUM, which can reach only this machine.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { deferCleanup, registerCleanup } from "./scope.mjs";
import { TIMEOUT_MS } from "./wait.mjs";

/** A name that leads to this machine, as one does after DNS rebinding. */
export const REBOUND_HOST = "rebound.test";

/** Launches Chromium. Start one browser per test file. */
export function startBrowser() {
  const listPathCandidates = (name) => process.env.PATH.split(delimiter).map((directory) => join(directory, name));
  const executablePath =
    process.env.CHROMIUM ?? ["chromium", "chromium-browser"].flatMap(listPathCandidates).find(existsSync);
  assert.ok(executablePath, "Install chromium, or set CHROMIUM to its path.");
  const hosts = `MAP ${REBOUND_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost`;
  const args = ["--disable-gpu", "--disable-quic", `--host-resolver-rules=${hosts}`];
  return registerCleanup(chromium.launch({ executablePath, args }));
}

/**
 * Opens a page in a new profile with these `wallets`; other options are those of Playwright's context. The test fails
 * if `page.faults` is not empty when it ends: it collects uncaught errors and content security policy violations.
 */
export async function openNewPage(browser, { wallets = [], ...options } = {}) {
  const context = await registerCleanup(
    browser.newContext({ locale: "en-US", viewport: { width: 1280, height: 800 }, ...options }),
  );
  context.setDefaultTimeout(TIMEOUT_MS);
  const faults = [];
  context.on("weberror", (event) => faults.push(event.error().stack || String(event.error())));
  await context.exposeFunction("reportViolation", (violation) => faults.push(violation));
  await context.addInitScript(() =>
    addEventListener("securitypolicyviolation", (it) =>
      window.reportViolation(`${it.violatedDirective} ${it.blockedURI}`),
    ),
  );
  for (const wallet of wallets) await wallet.installInContext(context);
  deferCleanup(() => assert.deepEqual(faults, []));
  return Object.assign(await context.newPage(), { faults });
}

/** The link that `companion dashboard` opens. */
export const createLoginUrl = async (app) => (await app.sendHttp("/v1/login-codes", { json: {} })).json.url;

/** A signed-in page of a daemon's dashboard, at `path`. */
export async function openDashboard(browser, app, path = "/", options = {}) {
  const page = await openNewPage(browser, { baseURL: app.origin, ...options });
  await page.goto(await createLoginUrl(app));
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  if (path !== "/") await page.goto(path);
  return page;
}

/** Clicks the button whose name is exactly `name`, within `scope` (a page or a locator). */
export const clickButton = (scope, name) => scope.getByRole("button", { name, exact: true }).click();

/** Waits until `text` is visible in `scope`. The timeout error includes the text that is visible instead. */
export async function waitForText(scope, text) {
  const match = scope.getByText(text).filter({ visible: true }).first();
  await match.waitFor().catch(async (cause) => {
    const shownText = await match.page().locator("body").innerText();
    throw new Error(`${cause.message}\nThe page shows: ${shownText.replaceAll(/\n+/g, " | ")}`);
  });
}

/** Fills the fields in `scope` from `values`, a map from label to text. */
export async function fillFields(scope, values) {
  for (const [label, value] of Object.entries(values)) await scope.getByLabel(label, { exact: true }).fill(value);
}

/** Waits until no dialog is left. Behind an open one the page is updated, but what is typed into it gets lost. */
export const waitForDialogClose = (page) => page.locator("dialog").first().waitFor({ state: "detached" });

/** Chooses a `TestWallet` where the page offers several. */
export const selectWallet = (scope, { name }) => scope.getByLabel("Sign with").selectOption({ label: name });

/** Signs what the open dialog shows, and closes it. */
export async function signDialog(page) {
  await clickButton(page, "Sign with wallet");
  await clickButton(page, "Back to the page");
  await waitForDialogClose(page);
}

/** Returns every axe-core violation, of any impact, and whether the page scrolls horizontally. */
export async function auditAccessibility(page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  return page.evaluate(async () => {
    const { violations } = await window.axe.run({ preload: false, resultTypes: ["violations"] });
    const findings = violations.map(({ id, impact, nodes }) => `${impact} ${id}: ${nodes[0].html.slice(0, 200)}`);
    const tooWide = [document.documentElement, ...document.querySelectorAll("dialog")].filter(
      (element) => element.scrollWidth > element.clientWidth,
    );
    return [...findings, ...tooWide.map(({ localName }) => `${localName} scrolls sideways`)];
  });
}
