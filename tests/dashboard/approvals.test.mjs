// The owner decides on an agent's payment in the browser.
import assert from "node:assert/strict";
import { startScriptedSeller } from "../peers/scripted-seller.mjs";
import { declinePrompt, TestWallet } from "../support/browser-wallet.mjs";
import {
  selectWallet,
  openNewPage,
  openDashboard,
  clickButton,
  waitForText,
  startBrowser,
} from "../support/browser.mjs";
import {
  waitUntil,
  generateAddress,
  registerCleanup,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";

const [chain, browser] = await Promise.all([startDevnet(), startBrowser()]);

async function startWithApprovalThreshold() {
  const app = await startCompanion(chain);
  await app.createChild("careful", "5 USDC", { approvalAbove: { USDC: "0.1 USDC" } });
  const requestApproval = (payee) =>
    app.runOperation("awaiting_approval", "sendPayment", buildPayment(payee, "0.5 USDC", { as: "careful" }));
  const waitForOutcome = ({ operationKey }) =>
    app.callSuccessfully("getOperationStatus", { operationKey, waitSeconds: 60 });
  return { app, requestApproval, waitForOutcome };
}

test("a purchase is pushed to the page with its real terms, a double click approves it once, and the agent gets its content", async (t) => {
  const [{ app, requestApproval, waitForOutcome }, payTo, wallet] = [
    await startWithApprovalThreshold(),
    generateAddress(),
    new TestWallet(chain),
  ];
  const seller = await registerCleanup(startScriptedSeller({ ...chain, payTo, amount: parseUsdc("0.8") }));
  const page = await openDashboard(browser, app, "/", { wallets: [wallet] });
  // Without the page's polling, only the event stream can bring the request.
  await page.addInitScript(() => (window.setInterval = () => 0));
  await Promise.all([page.waitForResponse("**/v1/events"), page.goto("/approvals")]);
  await waitForText(page, "Nothing waits for you");

  const [url, operationKey] = [`${seller.url}/report`, "Only 0.01 USDC, to the owner"];
  const card = page.getByRole("article").first();
  const started = Date.now();
  const shown = page.waitForFunction(() => document.querySelector("article") && Date.now(), null, { polling: 10 });
  await app.runOperation("awaiting_approval", "fetchPaid", { operationKey, url, maxAmount: "2 USDC", as: "careful" });
  t.diagnostic(`The request showed ${(await (await shown).jsonValue()) - started} ms after the agent's call began.`);
  assert.equal(await card.locator(".figure").innerText(), "0.80 USDC");
  const terms = await card.locator("dl").innerText();
  assert.ok(terms.includes(payTo) && terms.includes(`GET ${url}`) && !terms.includes(operationKey), terms);
  assert.match(await card.getByRole("figure").innerText(), /The agent's own label.*Only 0\.01 USDC/s);

  const unrelatedRequest = await requestApproval(generateAddress());
  await waitUntil(async () => (await page.title()) === "(2) Approvals · Companion");
  await selectWallet(card, wallet);
  await card.getByRole("button", { name: "Approve" }).dblclick();
  await waitForText(card, "You approved it, and it went through.");
  await waitUntil(async () => assert.match((await waitForOutcome({ operationKey })).content, /paid content/));
  assert.equal(await chain.getBalance(payTo), parseUsdc("0.8"));
  assert.deepEqual([wallet.prompts, seller.settlements.length], [["eth_signTypedData_v4"], 1]);
  assert.equal(
    (await app.callSuccessfully("getOperationStatus", { operationKey: unrelatedRequest.operationKey })).status,
    "awaiting_approval",
  );
});

test("an approval link survives a restart, and only the owner's wallet can decide on it", async () => {
  const [{ app, requestApproval, waitForOutcome }, payee] = [await startWithApprovalThreshold(), generateAddress()];
  const [asked, wallet] = [await requestApproval(payee), new TestWallet(chain, { signer: chain.createWallet(1) })];
  await app.restart();
  const page = await openNewPage(browser, { wallets: [wallet] });
  await page.goto(asked.approvalUrl);
  await selectWallet(page, wallet);
  await clickButton(page, "Approve");
  await waitForText(page, `Select ${chain.owner.address} in it`);

  wallet.signer = chain.owner;
  wallet.scriptPrompts(declinePrompt);
  await clickButton(page, "Approve");
  await waitForText(page, "You declined in the wallet.");
  await clickButton(page, "Reject");
  await waitForText(page, "You rejected it. No money moved.");
  await page.reload();
  await waitForText(page, "You rejected it. No money moved.");
  assert.equal(await page.getByRole("button").count(), 0);
  assert.equal((await waitForOutcome(asked)).status, "failed");
  assert.equal(await chain.getBalance(payee), 0n);
});

test("an approval of a revoked agent shows as cancelled, and cannot be signed", async () => {
  const [{ app, requestApproval }, payee] = [await startWithApprovalThreshold(), generateAddress()];
  const { approvalUrl } = await requestApproval(payee);
  const page = await openDashboard(browser, app, "/approvals");
  await waitForText(page.getByRole("article"), "0.50 USDC");
  await app.runOwnerAction("revoke", "careful");
  await waitForText(page.getByRole("article"), "It was cancelled, because the agent was closed or revoked.");
  await waitForText(page.getByRole("region", { name: "Decided" }), "Cancelled");
  await page.goto(approvalUrl);
  await waitForText(page, "It was cancelled");
  assert.equal(await page.getByRole("button").count(), 0);
  assert.equal(await chain.getBalance(payee), 0n);
});

test("each of several approvals is signed by the wallet that its own card shows", async () => {
  const [{ app, requestApproval }, wallet] = [await startWithApprovalThreshold(), new TestWallet(chain)];
  const payees = [generateAddress(), generateAddress()];
  for (const payee of payees) await requestApproval(payee);
  const page = await openDashboard(browser, app, "/approvals", { wallets: [wallet] });
  const [changed, untouched] = payees.map((payee) => page.getByRole("article").filter({ hasText: payee }));
  await untouched.waitFor();
  await selectWallet(changed, wallet);
  await clickButton(untouched, "Approve");
  await waitForText(untouched, "You approved it, and it went through.");
  assert.deepEqual(wallet.prompts, []);
  await clickButton(changed, "Approve");
  await waitForText(changed, "You approved it, and it went through.");
  assert.deepEqual(wallet.prompts, ["eth_signTypedData_v4"]);
});

test("on the local chain a payment is approved with no wallet and no mouse", async () => {
  const [{ app, requestApproval }, payee] = [await startWithApprovalThreshold(), generateAddress()];
  await requestApproval(payee);
  const page = await openDashboard(browser, app);
  async function focusByTab(name) {
    const getFocusedText = () => page.evaluate(() => document.activeElement.closest("a, button")?.innerText ?? "");
    await waitUntil(() => page.keyboard.press("Tab").then(async () => name.test(await getFocusedText())));
    await page.keyboard.press("Enter");
  }
  await focusByTab(/^Review 0\.50 USDC/);
  await focusByTab(/^Approve$/);
  await waitForText(page, "You approved it, and it went through.");
  assert.equal(await chain.getBalance(payee), parseUsdc("0.5"));
});

test("an unlisted site shows a ceiling and then the real price, and a swap shows tokens", async () => {
  const [{ app }, payTo] = [await startWithApprovalThreshold(), generateAddress()];
  const seller = await registerCleanup(startScriptedSeller({ ...chain, payTo, amount: parseUsdc("0.8") }));
  await app.runOwnerAction("guardrails", { allowDomains: [] });
  await app.createChild("trader", "5 USDC", { capabilities: ["swap"], approvalAbove: { USDC: "0.1 USDC" } });
  await app.runOperation("awaiting_approval", "fetchPaid", { url: seller.url, maxAmount: "2 USDC", as: "careful" });
  const page = await openDashboard(browser, app, "/approvals");
  const findCard = (text) => page.getByRole("article").filter({ hasText: text });
  await waitForText(findCard("asks to pay up to"), "2.00 USDC");
  assert.deepEqual(seller.requests, []);
  await clickButton(findCard("asks to pay up to"), "Approve");
  await waitForText(findCard(payTo), "0.80 USDC");
  await clickButton(findCard(payTo), "Approve");
  await waitUntil(async () => (await chain.getBalance(payTo)) === parseUsdc("0.8"));

  const swap = { tokenIn: "USDC", amountIn: "1 USDC", minAmountOut: "0.9 DEMO-USD", as: "trader" };
  await app.runOperation("awaiting_approval", "swap", swap);
  assert.match(await findCard("asks to trade").innerText(), /swap 1 USDC for at least 0\.9 DEMO-USD/);
});
