// From an empty home to a funded root, through a browser wallet, on a rehearsal of Sepolia.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startRpcProxy } from "../peers/rpc-proxy.mjs";
import { acceptPrompt, declinePrompt, createPendingPrompt, TestWallet } from "../support/browser-wallet.mjs";
import {
  auditAccessibility,
  selectWallet,
  fillFields,
  openNewPage,
  openDashboard,
  clickButton,
  waitForText,
  startBrowser,
} from "../support/browser.mjs";
import {
  Companion,
  contracts,
  waitUntil,
  registerCleanup,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { SEPOLIA } from "../support/user.mjs";
import { createOwner, pauseMining, PERMIT, TRANSACTION, WRITE_ENABLED_OPTIONS } from "./owners.mjs";

const [chain, browser] = await Promise.all([startDevnet({ chainId: SEPOLIA }), startBrowser()]);

/** Prepares a setup as an assistant does in the chat, and opens the returned link. */
async function startSetup({ on = chain, ...walletOptions } = {}) {
  const [app, owner] = await Promise.all([startCompanion(on, WRITE_ENABLED_OPTIONS), createOwner(on)]);
  const wallet = new TestWallet(on, { signer: owner, ...walletOptions });
  const amounts = { budgetRaw: "10 USDC", fundingRaw: "5 USDC", test: { amount: "1 USDC" } };
  const { url } = await app.callSuccessfully("prepareRootSetup", { ...amounts, openBrowser: false });
  const page = await openNewPage(browser, { wallets: [wallet] });
  await page.goto(url);
  const signWithWallet = () => clickButton(page, "Sign with wallet");
  async function isComplete() {
    await waitForText(page, "Done.");
    const { stage, test: child } = await app.callSuccessfully("continueCapitalSetup", { waitSeconds: 60 });
    assert.deepEqual([stage, child.status], ["complete", "confirmed"]);
    const { tree } = await on.readTree(child.vault);
    assert.equal(tree.owner, owner.address);
    assert.equal(tree.capitalLimit, parseUsdc("10"));
    const balances = await Promise.all([owner.address, tree.root, child.vault].map((it) => on.getBalance(it)));
    assert.deepEqual(balances, [parseUsdc("15"), parseUsdc("4"), parseUsdc("1")]);
  }
  return { app, owner, wallet, page, signWithWallet, isComplete };
}

test("a permit and one transaction lead from an empty home to a funded root and a confirmed test child", async () => {
  const { wallet, page, isComplete } = await startSetup();
  await waitForText(page, "You deposit 5 USDC into a new vault that you own.");
  await waitForText(page, "They may move up to 10 USDC at a time, and 1 USDC a day.");
  assert.deepEqual(await auditAccessibility(page), []);
  await page.getByRole("button", { name: "Sign with wallet" }).dblclick();
  await isComplete();
  await page.reload();
  await isComplete();
  assert.deepEqual(wallet.prompts, [PERMIT, TRANSACTION]);
  const { value, deadline } = JSON.parse(wallet.listParams(PERMIT)[0][1]).message;
  assert.equal(value, "5000000");
  assert.ok(parseInt(deadline, 10) > Date.now() / 1000, deadline);
});

test("setup goes on after a rejection, a reload and a restart at each step, and deposits once", async () => {
  const { app, wallet, page, signWithWallet, isComplete } = await startSetup();
  async function restartAndReload() {
    await app.kill();
    await app.start();
    await page.reload();
  }

  wallet.scriptPrompts(declinePrompt);
  await signWithWallet();
  await waitForText(page, "You declined in the wallet.");
  await restartAndReload();

  wallet.scriptPrompts(acceptPrompt, declinePrompt);
  await signWithWallet();
  await waitForText(page, "You declined in the wallet.");
  await restartAndReload();

  const abandoned = createPendingPrompt();
  wallet.scriptPrompts(abandoned);
  await signWithWallet();
  await abandoned.opened;
  await page.reload();
  await waitForText(page, "This page was closed while your wallet was asking.");

  wallet.scriptPrompts((confirm) => app.kill().then(confirm));
  await signWithWallet();
  await waitForText(page, "The daemon does not answer.");
  await restartAndReload();
  await isComplete();
  assert.deepEqual(wallet.prompts, [PERMIT, PERMIT, TRANSACTION, TRANSACTION, TRANSACTION]);
});

test("a deposit that is still pending, and whose hash was lost with the page, is not sent again", async () => {
  const slow = await startDevnet({ chainId: SEPOLIA });
  const { wallet, page, signWithWallet, isComplete } = await startSetup({ on: slow });
  const resumeMining = await pauseMining(slow);
  const deposit = createPendingPrompt();
  wallet.scriptPrompts(acceptPrompt, deposit);
  await signWithWallet();
  await deposit.opened.then(acceptPrompt);
  await page.evaluate(() => localStorage.clear());
  await page.reload();
  await signWithWallet();
  await waitForText(page, "Your transaction is on its way.");
  await resumeMining();
  await isComplete();
  assert.deepEqual(wallet.prompts, [PERMIT, TRANSACTION]);
});

test("nothing is signed on the wrong chain or with the wrong account, and the same link then works", async () => {
  const { owner, wallet, page, signWithWallet, isComplete } = await startSetup({
    chainId: 1,
    signer: await createOwner(chain, 1n),
  });
  wallet.nestsErrors = true;
  wallet.hasOpenRequest = true;
  await signWithWallet();
  await waitForText(page, "The wallet already has a request open.");

  wallet.hasOpenRequest = false;
  wallet.switches = false;
  await signWithWallet();
  await waitForText(page, `Switch it to Sepolia (chain ${SEPOLIA})`);

  wallet.switches = true;
  await signWithWallet();
  await waitForText(page, "has only 0.000001 USDC, and this needs 5 USDC");
  assert.deepEqual([wallet.chainId, wallet.prompts], [SEPOLIA, []]);

  const other = await createOwner(chain);
  wallet.signer = owner;
  await clickButton(page, "Use another account");
  await waitForText(page, `${owner.address} is connected.`);
  wallet.scriptPrompts((confirm) => confirm().finally(() => wallet.connectAccount(other)));
  await signWithWallet();
  await waitForText(page, `Select ${owner.address} in it`);

  wallet.connectAccount(owner);
  await signWithWallet();
  await isComplete();
  assert.deepEqual(wallet.prompts, [PERMIT, TRANSACTION]);
  assert.equal(await chain.getBalance(other.address), parseUsdc("20"));
});

test("on a network without the contracts, setup says what they cost and deploys them first", async () => {
  const bare = await startDevnet({ chainId: SEPOLIA, bare: true });
  const { wallet, page, signWithWallet, isComplete } = await startSetup({ on: bare });
  assert.equal(await bare.owner.getCode(contracts.Controller), undefined);
  await waitForText(page, /lacks 6 of the contracts .* costs about \d+ gas, now [\d.]+ ETH/);
  await signWithWallet();
  await isComplete();
  assert.deepEqual(wallet.prompts, [...Array(6).fill(TRANSACTION), PERMIT, TRANSACTION]);
});

test("the dashboard's own setup has no default amounts, survives a reload, and runs the test", async () => {
  const [app, owner] = await Promise.all([startCompanion(chain, WRITE_ENABLED_OPTIONS), createOwner(chain)]);
  const [wallet, unused] = [new TestWallet(chain, { signer: owner }), new TestWallet(chain, { name: "Another" })];
  const page = await openDashboard(browser, app, "/", { wallets: [unused, wallet] });
  await page.getByRole("link", { name: "Set up a budget" }).click();
  for (const label of ["Capital limit", "Deposit now"]) assert.equal(await page.getByLabel(label).inputValue(), "");
  await fillFields(page, { "Capital limit": "10", "Deposit now": "12", "Most in a day": "2.5" });
  await clickButton(page, "Review");
  await waitForText(page, "The funding, 12 USDC, is above the capital limit, 10 USDC.");
  await fillFields(page, { "Deposit now": "5" });
  await clickButton(page, "Review");
  await waitForText(page, "and 2.5 USDC a day");
  await page.reload();
  await selectWallet(page, wallet);
  await clickButton(page, "Sign with wallet");
  await waitForText(page, 'The test agent "test" was created');
  assert.deepEqual(await auditAccessibility(page), []);
  const { nodes } = await chain.readTree((await app.getNode("test")).vault);
  assert.deepEqual(nodes[0].holdings, [{ balance: parseUsdc("5"), free: parseUsdc("2.5") }]);
  assert.deepEqual([wallet.prompts, unused.prompts], [[PERMIT, TRANSACTION], []]);
});

test("with a root, the setup page does not wait for the saved test, runs it once, and shows its result on every visit", async () => {
  const { app, page: walletPage, signWithWallet, isComplete } = await startSetup();
  await signWithWallet();
  await waitForText(walletPage, "Done.");
  const page = await openDashboard(browser, app);
  const held = [];
  await page.route("**/continueCapitalSetup", (route) => held.push(route), { times: 1 });
  await page.goto("/setup");
  await waitForText(page, "Your budget is ready");
  await waitUntil(() => held.length > 0);
  await page.getByRole("link", { name: "Connect an agent" }).click();
  await page.getByRole("heading", { name: "Connect", level: 1 }).waitFor();
  await held[0].abort();

  await page.goBack();
  await waitForText(page, 'The test agent "test" was created');
  await page.reload();
  await waitForText(page, 'The test agent "test" was created');
  await isComplete();
});

test("`companion setup` and `companion owner` work through the wallet page with no daemon running", async () => {
  const proxy = await registerCleanup(startRpcProxy(chain));
  // The page asks again when the daemon has attached the new root, and is still reading its first snapshot.
  proxy.setHook("eth_getTransactionReceipt", (call) =>
    proxy.stats.calls.eth_getBalance ? call.forward() : { result: null },
  );
  proxy.setHook("eth_getBalance", (call) => sleep(1000).then(() => call.forward()), { times: 1 });
  const [app, owner] = [
    new Companion(chain, { ...WRITE_ENABLED_OPTIONS, config: { rpcUrl: proxy.url } }),
    await createOwner(chain),
  ];
  const wallet = new TestWallet(chain, { signer: owner });
  const page = await openNewPage(browser, { wallets: [wallet] });
  async function openCommandPage(args, input) {
    const command = app.spawnCli(args, { input, env: { BROWSER: "true" } });
    await page.goto((await command.waitForOutput(/http:\S+\/sign\/\w+/))[0]);
    return command;
  }
  async function finishCommand(command) {
    await clickButton(page, "Sign with wallet");
    await waitForText(page, "Done.");
    assert.equal((await command.exited).code, 0, command.output);
  }
  await finishCommand(await openCommandPage(["setup"], "10\n5\n"));
  assert.equal(await chain.getBalance(owner.address), parseUsdc("15"));

  const withdrawal = await openCommandPage(["owner", "withdraw", "2 USDC"], "");
  wallet.connectAccount(chain.owner);
  await clickButton(page, "Sign with wallet");
  await waitForText(page, `Select ${owner.address} in it`);
  wallet.signer = owner;
  await finishCommand(withdrawal);
  assert.equal(await chain.getBalance(owner.address), parseUsdc("17"));
  assert.deepEqual(wallet.prompts, [PERMIT, TRANSACTION, TRANSACTION]);
});
