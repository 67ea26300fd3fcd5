// Exits from the pages under Sepolia's gas rules, where an estimate is too low to close a position.
import assert from "node:assert/strict";
import { startRehearsal } from "../rehearsal/network.mjs";
import { assertVaultsEmpty, createUserWithBudget, enableLiquidity, openPosition, WAIT } from "../rehearsal/users.mjs";
import { TestWallet } from "../support/browser-wallet.mjs";
import { fillFields, openDashboard, clickButton, waitForText, signDialog, startBrowser } from "../support/browser.mjs";
import { contracts, generateAddress, test, parseUsdc } from "../support/index.mjs";
import { setEtherBalance } from "../support/user.mjs";
import { TRANSACTION } from "./owners.mjs";
import { openRecoveryPage, submitExit } from "./recovery-page.mjs";

const MAX_EXIT_GAS = 15_000_000;
const [chain, browser] = await Promise.all([
  startRehearsal("sepolia", { blockTimeMs: 250, profile: "unlimited" }),
  startBrowser(),
]);

/** A running daemon with 20 USDC, and a position in each of `childCount` children. Returns `{user, wallet, vaults}`. */
async function startWithPositions(childCount) {
  const user = await createUserWithBudget(chain);
  await enableLiquidity(user);
  await user.wallet.sendCall(contracts.DemoUsd, "faucet", [user.wallet.address, parseUsdc("1")]);
  await user.runOwnerAction("fund", "1 DEMO-USD");
  await user.start();
  await setEtherBalance(chain, (await user.callSuccessfully("getTree")).operator, "1");
  await user.refreshChainState();
  const restrictions = { capabilities: ["lpManage"], allowedAssets: ["USDC", "DEMO-USD"] };
  async function createMaker(_, index) {
    const name = `maker-${index}`;
    const { vault } = await user.createChild(name, "0.1 USDC", restrictions, WAIT);
    await user.callUntilConfirmed("allocateCapital", {
      childId: name,
      asset: "DEMO-USD",
      amount: "0.1 DEMO-USD",
      ...WAIT,
    });
    await openPosition(user, name);
    return vault;
  }
  const vaults = [
    (await user.getNode()).vault,
    ...(await Promise.all(Array.from({ length: childCount }, createMaker))),
  ];
  return { user, vaults, wallet: new TestWallet(chain, { signer: user.wallet }) };
}

/**
 * Asserts that `recipient` has the whole deposit, less the pool's rounding, and returns each transaction's gas limit.
 */
async function assertExited({ wallet, vaults }, recipient) {
  await assertVaultsEmpty(chain, vaults);
  assert.ok((await chain.getBalance(recipient)) >= parseUsdc("20") - BigInt(2 * vaults.length));
  const gasLimits = wallet.listParams(TRANSACTION).map(([{ gas }]) => Number(gas));
  for (const gasLimit of gasLimits) assert.ok(gasLimit <= MAX_EXIT_GAS, `gas limit ${gasLimit}`);
  return gasLimits;
}

for (const [behaviour, positionCount, transactionCount] of [
  ["closes a position in its first transaction", 1, 1],
  ["splits an exit whose positions exceed one transaction's gas", 11, 2],
]) {
  test(`recover.html ${behaviour}`, async () => {
    const [fixture, recipient] = [await startWithPositions(positionCount), generateAddress()];
    await fixture.user.stop();
    const page = await openRecoveryPage(browser, [fixture.wallet]);
    await waitForText(page, `Liquidity positions: ${positionCount}.`);
    await submitExit(page, recipient);
    await waitForText(page, `The tree has ended. ${recipient} received`);
    assert.equal((await assertExited(fixture, recipient)).length, transactionCount);
  });
}

test("the dashboard's exit gives the wallet enough gas to close a position", async () => {
  const [fixture, recipient] = [await startWithPositions(1), generateAddress()];
  const page = await openDashboard(browser, fixture.user, "/control", { wallets: [fixture.wallet] });
  await clickButton(page, "Exit");
  await fillFields(page, { "Send to": recipient });
  await page.getByRole("checkbox").check();
  await clickButton(page, "Review");
  await signDialog(page);
  assert.equal((await assertExited(fixture, recipient)).length, 1);
});
