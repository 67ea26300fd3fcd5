// A setup whose amounts, account or daily limit change before it is mined.
import assert from "node:assert/strict";
import { acceptPrompt, declinePrompt, TestWallet } from "../support/browser-wallet.mjs";
import {
  auditAccessibility,
  fillFields,
  openNewPage,
  openDashboard,
  clickButton,
  waitForText,
  startBrowser,
} from "../support/browser.mjs";
import { contracts, startCompanion, startDevnet, test, UNSET, parseUsdc } from "../support/index.mjs";
import { setEtherBalance, SEPOLIA } from "../support/user.mjs";
import { createOwner, pauseMining, PERMIT, TRANSACTION, WRITE_ENABLED_OPTIONS } from "./owners.mjs";

const NO_DAILY_LIMIT = /^No daily limit/;
const [chain, browser] = await Promise.all([startDevnet({ chainId: SEPOLIA }), startBrowser()]);

/** The dashboard's setup page, with a wallet whose account has `usdcBalance`. */
async function openSetup(on = chain, usdcBalance = parseUsdc("40")) {
  const [app, owner] = await Promise.all([startCompanion(on, WRITE_ENABLED_OPTIONS), createOwner(on, usdcBalance)]);
  const wallet = new TestWallet(on, { signer: owner });
  return { app, owner, wallet, page: await openDashboard(browser, app, "/setup", { wallets: [wallet] }) };
}

async function reviewAmounts(page, capitalLimit, deposit) {
  await fillFields(page, { "Capital limit": capitalLimit, "Deposit now": deposit });
  await clickButton(page, "Review");
}

/** The signing link of the latest setup, in a new browser profile. */
async function openLink(app, wallet) {
  const page = await openNewPage(browser, { wallets: [wallet] });
  await page.goto((await app.callSuccessfully("getCapitalSetup")).url);
  return page;
}

/** The root's `{perDay, deposit}` on the chain, once `page` shows the budget. */
async function readTerms({ app, page }) {
  await waitForText(page, "Your budget is ready");
  const { tree, nodes } = await chain.readTree((await app.getNode()).vault);
  return { perDay: nodes[0].mandate.limits[0].perDay, deposit: tree.netDeposits };
}

const countTrees = (account) =>
  chain.readContract(contracts.Lens, "treesOf", account, 0n, 10n).then(({ length }) => length);

test("the setup form states the default daily limit, and the tree gets it", async () => {
  const fixture = await openSetup();
  const { page } = fixture;
  await waitForText(page, "Empty means a tenth of the capital limit, at least 1 USDC.");
  await reviewAmounts(page, "30", "5");
  await waitForText(page, "and 3 USDC a day");
  await clickButton(page, "Sign with wallet");
  assert.deepEqual(await readTerms(fixture), { perDay: parseUsdc("3"), deposit: parseUsdc("5") });
});

test("a link whose setup was changed says so, with the real terms, and signs nothing", async () => {
  const fixture = await openSetup();
  const { app, owner, wallet, page } = fixture;
  await reviewAmounts(page, "10", "5");
  await waitForText(page, "You deposit 5 USDC");
  const linkWallet = new TestWallet(chain, { signer: owner });
  const [earlyLink, lateLink] = [await openLink(app, linkWallet), await openLink(app, linkWallet)];
  await waitForText(lateLink, "You deposit 5 USDC");

  await clickButton(page, "Change the amounts");
  await page.getByLabel(NO_DAILY_LIMIT).check();
  await fillFields(page, { "Most in a day": "2" });
  await reviewAmounts(page, "30", "30");
  await waitForText(page, '"Most in a day" and "No daily limit" are both set.');
  await fillFields(page, { "Most in a day": "" });
  await clickButton(page, "Review");
  await waitForText(page, "with no daily limit");
  await earlyLink.reload();
  const replacementUrl = await earlyLink.getByRole("link", { name: "Open it" }).getAttribute("href");
  assert.equal(replacementUrl, (await app.callSuccessfully("getCapitalSetup")).url);

  await clickButton(page, "Sign with wallet");
  assert.deepEqual(await readTerms(fixture), { perDay: UNSET, deposit: parseUsdc("30") });
  await clickButton(lateLink, "Sign with wallet");
  await earlyLink.reload();
  for (const link of [lateLink, earlyLink]) {
    await link.getByRole("heading", { name: "Replaced" }).waitFor();
    const text = await link.getByRole("main").innerText();
    assert.match(text, /30 USDC.*no daily limit.*Another setup replaced this one/s);
    assert.doesNotMatch(text, /Done|\b5 USDC/);
  }
  assert.deepEqual(await auditAccessibility(lateLink), []);
  assert.deepEqual([wallet.prompts, linkWallet.prompts], [[PERMIT, TRANSACTION], []]);
});

test("while the deposit is pending, neither other amounts nor another account make a second tree", async () => {
  const [fixture, otherOwner] = [await openSetup(), await createOwner(chain)];
  const { app, owner, page } = fixture;
  await reviewAmounts(page, "10", "5");
  const resumeMining = await pauseMining(chain);
  await clickButton(page, "Sign with wallet");
  await waitForText(page, "Your transaction is on its way.");

  const otherWallet = new TestWallet(chain, { signer: otherOwner });
  const link = await openLink(app, otherWallet);
  await clickButton(link, "Sign with wallet");
  await waitForText(link.locator(".notice.danger"), owner.address);

  await clickButton(page, "Change the amounts");
  await reviewAmounts(page, "30", "30");
  await waitForText(page.getByRole("alert"), link.url());
  await clickButton(page, "Keep the earlier amounts");
  await waitForText(page, "You deposit 5 USDC");
  await resumeMining();
  assert.deepEqual(await readTerms(fixture), { perDay: parseUsdc("1"), deposit: parseUsdc("5") });
  assert.deepEqual([await countTrees(owner.address), await countTrees(otherOwner.address)], [1, 0]);
  assert.deepEqual(otherWallet.prompts, []);
});

test("a setup whose deposit was declined can be changed at once", async () => {
  const fixture = await openSetup();
  const { wallet, page } = fixture;
  await reviewAmounts(page, "10", "5");
  wallet.scriptPrompts(acceptPrompt, declinePrompt);
  await clickButton(page, "Sign with wallet");
  await waitForText(page, "You declined in the wallet.");
  await clickButton(page, "Change the amounts");
  await reviewAmounts(page, "10", "4");
  await clickButton(page, "Sign with wallet");
  assert.deepEqual(await readTerms(fixture), { perDay: parseUsdc("1"), deposit: parseUsdc("4") });
});

test("a lack of USDC or ether is found before any deployment, and the form keeps its values", async () => {
  const bareChain = await startDevnet({ chainId: SEPOLIA, bare: true });
  const { owner, wallet, page } = await openSetup(bareChain, parseUsdc("2"));
  const values = { "Capital limit": "10", "Deposit now": "5", "Most in a day": "2.5", "Ask me above": "0.5" };
  await fillFields(page, values);
  await page.getByLabel(/^Afterwards/).uncheck();
  await clickButton(page, "Review");
  await clickButton(page, "Sign with wallet");
  await waitForText(page, "has only 2 USDC");

  await page.reload();
  await clickButton(page, "Change the amounts");
  for (const [label, value] of Object.entries(values)) {
    assert.equal(await page.getByLabel(label, { exact: true }).inputValue(), value);
  }
  assert.equal(await page.getByLabel(/^Afterwards/).isChecked(), false);
  await setEtherBalance(bareChain, owner.address, "0.001");
  await reviewAmounts(page, "10", "2");
  await clickButton(page, "Sign with wallet");
  await waitForText(page.locator(".notice.danger"), "0.001 ETH");
  assert.deepEqual([wallet.prompts, await bareChain.getPendingNonce(owner.address)], [[], 0]);
});
