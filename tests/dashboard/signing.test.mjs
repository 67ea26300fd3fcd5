// The wallet page, when a transaction that must not be repeated is replaced, declined, or never reported.
import assert from "node:assert/strict";
import { acceptPrompt, declinePrompt, createPendingPrompt, TestWallet } from "../support/browser-wallet.mjs";
import {
  selectWallet,
  fillFields,
  openNewPage,
  openDashboard,
  clickButton,
  waitForText,
  startBrowser,
} from "../support/browser.mjs";
import { generateAddress, startCompanion, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { pauseMining, PERMIT, TRANSACTION } from "./owners.mjs";

const [chain, browser] = await Promise.all([startDevnet(), startBrowser()]);

/** The signing page of an owner's `action`, with a wallet of its own. */
async function openRequest(app, action) {
  const wallet = new TestWallet(chain);
  const { url } = (await app.sendHttp("/v1/requests", { json: action })).json;
  const page = await openNewPage(browser, { wallets: [wallet] });
  await page.goto(url);
  await selectWallet(page, wallet);
  return { wallet, page };
}

/** The page of a withdrawal of 1 USDC to a new address. */
async function openWithdrawal() {
  const [app, to] = [await startCompanion(chain), generateAddress()];
  return { app, to, ...(await openRequest(app, { action: "withdraw", amount: "1 USDC", to })) };
}

/** The page of a deposit of 3 USDC into a root that holds 100. */
async function openDeposit() {
  const app = await startCompanion(chain);
  await app.runOwnerAction("limit", "200 USDC");
  return { app, vault: (await app.getNode()).vault, ...(await openRequest(app, { action: "fund", amount: "3 USDC" })) };
}

async function signUntilPending(page) {
  await clickButton(page, "Sign with wallet");
  await waitForText(page, "Your transaction is on its way.");
}

test("a withdrawal that was sent while the daemon was down is not sent again", async () => {
  const { app, to, wallet, page } = await openWithdrawal();
  wallet.scriptPrompts((confirm) => app.kill().then(confirm));
  await clickButton(page, "Sign with wallet");
  await waitForText(page, "The daemon does not answer.");
  await app.start();
  await page.reload();
  await waitForText(page, "Done.");
  assert.deepEqual([await chain.getBalance(to), wallet.prompts.length], [parseUsdc("1"), 1]);
});

test("a page that was closed during a prompt warns, and finds a withdrawal that was mined unreported", async () => {
  const { app, to, wallet, page } = await openWithdrawal();
  const [abandonedPrompt, confirmedPrompt] = [createPendingPrompt(), createPendingPrompt()];
  wallet.scriptPrompts(abandonedPrompt, confirmedPrompt);
  await clickButton(page, "Sign with wallet");
  await abandonedPrompt.opened;
  await page.reload();
  await waitForText(page, "This page was closed while your wallet was asking.");

  await clickButton(page, "Sign with wallet");
  const hash = await confirmedPrompt.opened.then(acceptPrompt);
  assert.equal(await page.getByRole("status").innerText(), "Confirm in your wallet: Send the transaction.");
  await chain.owner.waitForTransactionReceipt({ hash });
  await app.restart();
  await page.reload();
  await waitForText(page, "Done.");
  await page.getByTitle(hash).waitFor();
  assert.deepEqual([await chain.getBalance(to), wallet.prompts.length], [parseUsdc("1"), 2]);
});

test("a withdrawal that is sped up in the wallet is done once, under the hash that was mined", async () => {
  const { to, wallet, page } = await openWithdrawal();
  await pauseMining(chain);
  await signUntilPending(page);
  const minedHash = await wallet.speedUpTransaction();
  await chain.mineBlocks();
  await waitForText(page, "Done.");
  await page.getByTitle(minedHash).waitFor();
  assert.equal(await page.getByTitle(wallet.hashes[0]).count(), 0);
  assert.deepEqual([await chain.getBalance(to), wallet.prompts], [parseUsdc("1"), [TRANSACTION]]);
});

test("a deposit that is cancelled in the wallet says so, and is sent again only when the owner asks", async () => {
  const { vault, wallet, page } = await openDeposit();
  const resumeMining = await pauseMining(chain);
  await signUntilPending(page);
  await wallet.cancelTransaction();
  await resumeMining();
  await waitForText(page, "The transaction was cancelled in the wallet.");
  assert.deepEqual([await chain.getBalance(vault), wallet.prompts], [parseUsdc("100"), [PERMIT, TRANSACTION]]);

  await clickButton(page, "Sign with wallet");
  await waitForText(page, "Done.");
  assert.deepEqual(
    [await chain.getBalance(vault), wallet.prompts],
    [parseUsdc("103"), [PERMIT, TRANSACTION, TRANSACTION]],
  );
});

test("a withdrawal that reverts says so, and is not sent again by itself", async () => {
  const { to, wallet, page } = await openWithdrawal();
  // The user lowers the gas limit in the wallet's prompt.
  wallet.scriptPrompts(() => {
    const [{ to: controller, data }] = wallet.listParams(TRANSACTION).at(-1);
    return chain.owner.sendTransaction({ to: controller, data, gas: 30_000n });
  });
  await clickButton(page, "Sign with wallet");
  await waitForText(page, "The transaction failed on the chain.");
  assert.deepEqual([await chain.getBalance(to), wallet.prompts.length], [0n, 1]);
  await clickButton(page, "Sign with wallet");
  await waitForText(page, "Done.");
  assert.equal(await chain.getBalance(to), parseUsdc("1"));
});

test("a declined deposit is not done when another tab's deposit uses its permit's nonce", async () => {
  const { app, vault, wallet, page } = await openDeposit();
  wallet.scriptPrompts(acceptPrompt, declinePrompt);
  await clickButton(page, "Sign with wallet");
  await waitForText(page, "You declined in the wallet.");
  const { page: otherPage } = await openRequest(app, { action: "fund", amount: "1 USDC" });
  await clickButton(otherPage, "Sign with wallet");
  await waitForText(otherPage, "Done.");
  assert.equal(await chain.getBalance(vault), parseUsdc("101"));

  await clickButton(page, "Sign with wallet");
  await waitForText(page, "Done.");
  assert.equal(await chain.getBalance(vault), parseUsdc("104"));
  assert.deepEqual(wallet.prompts, [PERMIT, TRANSACTION, PERMIT, TRANSACTION]);
});

test("a withdrawal that is repeated after a reload, while it is pending, resumes the first", async () => {
  const [app, to, wallet] = [await startCompanion(chain), generateAddress(), new TestWallet(chain)];
  const page = await openDashboard(browser, app, "/control", { wallets: [wallet] });
  async function reviewWithdrawal() {
    await clickButton(page, "Withdraw");
    await fillFields(page, { Amount: "1", "Send to": to });
    await clickButton(page, "Review");
  }
  const resumeMining = await pauseMining(chain);
  await reviewWithdrawal();
  await selectWallet(page, wallet);
  await signUntilPending(page);
  await page.reload();
  await reviewWithdrawal();
  await waitForText(page, "You already sent this.");
  await waitForText(page, "Your transaction is on its way.");
  await resumeMining();
  await waitForText(page, "Done.");
  assert.deepEqual([await chain.getBalance(to), wallet.prompts], [parseUsdc("1"), [TRANSACTION]]);
});
