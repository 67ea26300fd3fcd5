// A Safe as the owner.
import assert from "node:assert/strict";
import { TestWallet } from "../support/browser-wallet.mjs";
import {
  fillFields,
  openNewPage,
  openDashboard,
  clickButton,
  waitForText,
  signDialog,
  startBrowser,
} from "../support/browser.mjs";
import {
  waitUntil,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { SEPOLIA } from "../support/user.mjs";
import { fundAccount, PERMIT, TRANSACTION, WRITE_ENABLED_OPTIONS } from "./owners.mjs";
import { openRecoveryPage, submitExit } from "./recovery-page.mjs";
import { deploySafeContracts, Safe } from "./safe.mjs";

const [chain, browser] = await Promise.all([startDevnet({ chainId: SEPOLIA }), startBrowser()]);
const safeContracts = await deploySafeContracts(chain);

/** A daemon whose root a new Safe has funded with 5 USDC through the setup link. */
async function setUpWithSafe({ isDeployed = true } = {}) {
  const [app, safe] = await Promise.all([
    startCompanion(chain, WRITE_ENABLED_OPTIONS),
    Safe.predictDeployment(safeContracts),
  ]);
  if (isDeployed) await safe.deployProxy();
  await fundAccount(chain, safe.address);
  const wallet = new TestWallet(chain, { signer: safe });
  const restrictions = { perDay: { USDC: "none" }, approvalAbove: { USDC: "0.5 USDC" } };
  const amounts = { budgetRaw: "10 USDC", fundingRaw: "5 USDC", restrictions };
  const { url } = await app.callSuccessfully("prepareRootSetup", { ...amounts, openBrowser: false });
  const page = await openNewPage(browser, { wallets: [wallet] });
  await page.goto(url);
  await clickButton(page, "Sign with wallet");
  await waitForText(page, "Done.");
  await app.callSuccessfully("continueCapitalSetup");
  const { vault } = await app.getNode();
  assert.deepEqual(
    [(await chain.readTree(vault)).tree.owner, await chain.getBalance(vault)],
    [safe.address, parseUsdc("5")],
  );
  return { app, safe, wallet, vault };
}

test("a Safe sets up, deposits, and withdraws once although the page only learns a safeTxHash", async () => {
  const { app, safe, wallet, vault } = await setUpWithSafe();
  const page = await openDashboard(browser, app, "/control", { wallets: [wallet] });
  await clickButton(page, "Add funds");
  await fillFields(page, { Amount: "3" });
  await clickButton(page, "Review");
  await signDialog(page);
  assert.deepEqual(
    [await chain.getBalance(vault), await chain.getBalance(safe.address)],
    [parseUsdc("8"), parseUsdc("12")],
  );

  const recipient = generateAddress();
  safe.executesAtOnce = false;
  await clickButton(page, "Withdraw");
  await fillFields(page, { Amount: "2", "Send to": recipient });
  await clickButton(page, "Review");
  await clickButton(page, "Sign with wallet");
  await waitForText(page, "Your transaction is on its way.");
  assert.equal(await chain.getBalance(recipient), 0n);
  await safe.executeQueued();
  await waitForText(page, "Done.");
  await page.getByTitle(safe.executionHashes.at(-1)).waitFor();
  assert.equal(await chain.callRpc("eth_getTransactionReceipt", wallet.hashes.at(-1)), null);
  assert.equal(await chain.getBalance(recipient), parseUsdc("2"));
  assert.deepEqual(wallet.prompts, Array(5).fill(TRANSACTION), "two allowances, two deposits and a withdrawal");
});

test("a Safe signs guardrails and an approval by ERC-1271, and both hold after a restart", async () => {
  const { app, wallet } = await setUpWithSafe();
  const [payee, blockedPayee] = [generateAddress(), generateAddress()];
  const page = await openDashboard(browser, app, "/guardrails", { wallets: [wallet] });
  await clickButton(page, "Edit");
  await fillFields(page, { "Allowed recipients": payee, "Blocked recipients": blockedPayee });
  await clickButton(page, "Review");
  await signDialog(page);
  await app.restart();
  await app.callExpectingError("GUARDRAIL", "sendPayment", buildPayment(blockedPayee, "0.1 USDC"));
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, "0.1 USDC"));

  const { approvalUrl } = await app.runOperation("awaiting_approval", "sendPayment", buildPayment(payee, "1 USDC"));
  await page.goto(approvalUrl);
  await clickButton(page, "Approve");
  await waitForText(page, "You approved it, and it went through.");
  assert.deepEqual([await chain.getBalance(payee), await chain.getBalance(blockedPayee)], [parseUsdc("1.1"), 0n]);
});

test("a Safe that has no code yet is deployed by an empty transaction, and then sets up", async () => {
  const { wallet } = await setUpWithSafe({ isDeployed: false });
  assert.deepEqual(wallet.prompts, [PERMIT, TRANSACTION, TRANSACTION, TRANSACTION]);
});

test("a Safe pauses and exits through recover.html", async () => {
  const { app, safe, wallet, vault } = await setUpWithSafe();
  await app.stop();
  const page = await openRecoveryPage(browser, [wallet]);
  await clickButton(page, "Pause");
  await waitForText(page, "The tree is paused.");
  assert.equal((await chain.readTree(vault)).nodes[0].paused, true);

  safe.executesAtOnce = false;
  await submitExit(page, safe.address);
  await waitUntil(() => wallet.hashes.length === 4);
  await waitForText(page, `Waiting for ${wallet.hashes.at(-1)}`);
  await safe.executeQueued();
  await waitForText(page, `${safe.address} received 5.00 USDC.`);
  assert.equal(await chain.getBalance(safe.address), parseUsdc("20"));
});
