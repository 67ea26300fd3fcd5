// recover.html, as a static file, with no daemon.
import assert from "node:assert/strict";
import { getContractAddress, maxUint40, pad, stringToHex, toHex, zeroAddress, zeroHash } from "viem";
import { acceptPrompt, declinePrompt, TestWallet } from "../support/browser-wallet.mjs";
import { auditAccessibility, fillFields, clickButton, waitForText, startBrowser } from "../support/browser.mjs";
import { NETWORKS } from "../support/contracts.mjs";
import { contracts, generateAddress, startCompanion, startDevnet, test, UNSET, parseUsdc } from "../support/index.mjs";
import { SEPOLIA } from "../support/user.mjs";
import { createOwner, pauseMining, TRANSACTION } from "./owners.mjs";
import { openRecoveryPage, RECOVERY_HTML, submitExit } from "./recovery-page.mjs";

const ROOT_FIELD = "Or open a tree by its root's id or a vault's address";
const [chain, browser] = await Promise.all([startDevnet({ chainId: SEPOLIA }), startBrowser()]);
let treeCount = 0;

/** Creates an empty tree directly on the chain. Returns its root. */
async function createTree(owner, operator = generateAddress()) {
  const limits = [{ asset: chain.usdc, maxPerAction: 1n, approvalAbove: UNSET, perDay: UNSET }];
  const { logs } = await owner.sendCall(contracts.Controller, "createTree", [
    {
      salt: toHex(++treeCount, { size: 32 }),
      label: stringToHex("root", { size: 32 }),
      operator,
      token: chain.usdc,
      capitalLimit: parseUsdc("10"),
      funding: 0n,
      mandate: { capabilities: 0, expiresAt: Number(maxUint40), limits, listsPayees: false, payees: [] },
      permit: { deadline: 0n, v: 0, r: zeroHash, s: zeroHash },
    },
  ]);
  return `0x${logs[0].topics[2].slice(-40)}`;
}

/** The page, connected to a new owner whose only tree holds `balance`. */
async function openWithTree(balance = parseUsdc("3")) {
  const owner = await createOwner(chain);
  const root = await createTree(owner);
  await owner.sendCall(chain.getToken("USDC"), "transfer", [root, balance]);
  const wallet = new TestWallet(chain, { signer: owner });
  const page = await openRecoveryPage(browser, [wallet]);
  await waitForText(page, "Connected as");
  return { owner, root, wallet, page };
}

/** A token that has no symbol and that no tree lists, of which `holder` has `amount`. */
async function createUnlistedToken(on, holder, amount) {
  const token = { ...contracts.DemoUsd, address: generateAddress() };
  await on.callRpc("anvil_setCode", token.address, await on.owner.getCode(contracts.DemoUsd));
  await on.owner.sendCall(token, "faucet", [holder, amount]);
  return token.address;
}

test("recover.html names the contracts and networks of this build", () => {
  const lines = [
    ...["Controller", "Lens"].map((name) => `const ${name.toUpperCase()} = "${contracts[name].address}";`),
    ...NETWORKS.slice(1).flatMap(({ chainId, rpcUrl }) => [`${chainId}: {`, `rpcUrl: "${rpcUrl}"`]),
  ];
  for (const line of lines) assert.ok(RECOVERY_HTML.includes(line), `daemon/dashboard/recover.html must say: ${line}`);
});

test("with the daemon stopped, recover.html pauses a tree and empties it, and goes on after a break", async () => {
  const devnet = await startDevnet();
  const app = await startCompanion(devnet);
  const names = Array.from({ length: 41 }, (_, index) => `child-${index}`);
  const children = await Promise.all(names.map((name) => app.createChild(name, "1 USDC")));
  await app.runOwnerAction("fund", "5 DEMO-USD");
  await app.callUntilConfirmed("openPosition", { maxAmount0: "2000000", maxAmount1: "2000000" });
  await app.stop();
  const readTree = () => devnet.readTree(children[0].vault);
  const before = await readTree();
  const unlistedToken = await createUnlistedToken(devnet, before.nodes[1].vault, 7n);
  const held = before.nodes.reduce((sum, node) => sum + node.holdings[0].balance, 0n);

  const [wallet, recipient] = [new TestWallet(devnet), generateAddress()];
  const page = await openRecoveryPage(browser, [wallet]);
  await waitForText(page, "Vaults: 42. Liquidity positions: 1.");
  assert.equal(parseUsdc(/([\d.]+) USDC/.exec(await page.locator(".held").innerText())[1]), held);
  assert.deepEqual(await auditAccessibility(page), []);
  await clickButton(page, "Pause");
  await waitForText(page, "The tree is paused.");
  assert.equal((await readTree()).nodes[0].paused, true);

  wallet.scriptPrompts(acceptPrompt, declinePrompt);
  await submitExit(page, recipient, unlistedToken);
  await waitForText(page, "You declined in the wallet.");
  assert.match(await page.getByRole("heading", { level: 2 }).innerText(), /ended$/);
  assert.match(await page.locator(".held").innerText(), /^2\.00 USDC/);
  assert.equal(await page.getByRole("button", { name: "Resume" }).count(), 0);
  await page.reload();
  await clickButton(page, "Connect Test Wallet");
  await submitExit(page, recipient);
  await waitForText(page, `The tree has ended. ${recipient} received 2.00 USDC. No vault holds USDC`);

  const { tree, nodes } = await readTree();
  assert.ok(tree.exited && nodes.every((it) => !it.position.liquidity && it.holdings.every(({ balance }) => !balance)));
  // The pool rounds a position down.
  assert.ok((await devnet.getBalance(recipient)) >= parseUsdc("100") - 2n);
  assert.equal(await devnet.getBalance(recipient, unlistedToken), 7n);
  assert.equal(wallet.prompts.length, 4, "a pause, two pages, and the one that was declined");
  assert.deepEqual(page.requestedUrls, new Set([page.url()]));
});

test("recover.html offers a way on from no wallet, an open request, another network and another account", async () => {
  await waitForText(await openRecoveryPage(browser, []), "No wallet was found.");
  const owner = await createOwner(chain);
  const root = await createTree(owner);
  const wallet = new TestWallet(chain, { chainId: 1, signer: await createOwner(chain) });
  Object.assign(wallet, { hasOpenRequest: true, nestsErrors: true });
  const page = await openRecoveryPage(browser, [wallet]);
  await waitForText(page, "The wallet already has a request open.");
  wallet.hasOpenRequest = false;
  await clickButton(page, "Connect Test Wallet");
  await waitForText(page, "Companion is not on chain 1.");
  await clickButton(page, "Switch to Sepolia");
  await waitForText(page, "owns no tree on Sepolia.");
  assert.equal(wallet.listParams("wallet_addEthereumChain")[0][0].chainName, "Sepolia");
  wallet.signer = owner;
  await clickButton(page, "Use another account");
  await waitForText(page, `Root: ${root}`);

  wallet.chainId = 1;
  wallet.connectAccount(chain.owner);
  await clickButton(page, "Pause");
  await waitForText(page, `Select ${owner.address} in the wallet`);
  assert.deepEqual([wallet.chainId, wallet.prompts], [SEPOLIA, []]);
  wallet.signer = owner;
  await clickButton(page, "Pause");
  await waitForText(page, "The tree is paused.");
  assert.equal((await chain.readTree(root)).nodes[0].paused, true);
});

test("recover.html shows only the owner's trees, searches the newest first, and opens one by its root", async () => {
  const [owner, stranger] = [await createOwner(chain), await createOwner(chain)];
  const oldRoot = await createTree(owner);
  let strangerRoot;
  for (let index = 0; index < 200; index++) strangerRoot = await createTree(stranger, owner.address);
  const newRoot = await createTree(owner);
  const wallet = new TestWallet(chain, { signer: owner });
  const page = await openRecoveryPage(browser, [wallet]);
  const listRoots = async () => (await page.locator("section .muted").allInnerTexts()).map((text) => text.slice(-42));
  await waitForText(page, "Connected as");
  assert.deepEqual(await listRoots(), [newRoot]);
  assert.ok(wallet.listParams("eth_call").length < 50, "only the first page of the list is read");
  await clickButton(page, "Search further");
  await waitForText(page, oldRoot);
  assert.deepEqual(await listRoots(), [newRoot, oldRoot]);

  const oldNumber = (await chain.readTree(oldRoot)).tree.number;
  for (const [reference, expectedStatus, expectedRoots] of [
    [strangerRoot, `belongs to ${stranger.address}`, [newRoot]],
    [generateAddress(), "is in no tree on Sepolia", [newRoot]],
    ["9999999999999999999", "is in no tree on Sepolia", [newRoot]],
    [oldRoot, `Tree ${oldNumber} is open.`, [newRoot, oldRoot]],
    [`${oldNumber}000000000`, `Tree ${oldNumber} is open.`, [newRoot, oldRoot]],
  ]) {
    await clickButton(page, "Connect Test Wallet");
    await waitForText(page, "Connected as");
    await fillFields(page, { [ROOT_FIELD]: reference });
    await clickButton(page, "Open the tree");
    await waitForText(page, expectedStatus);
    assert.deepEqual(await listRoots(), expectedRoots);
  }
});

test("recover.html refuses our contracts, tokens and vaults as the recipient", async () => {
  const { root, wallet, page } = await openWithTree();
  const unlistedToken = await createUnlistedToken(chain, root, 1n);
  const names = [...Object.keys(NETWORKS[1].contracts), "PoolSeeder"];
  const recipients = new Set([
    ...names.map((name) => contracts[name].address),
    getContractAddress({ from: contracts.Controller.address, nonce: 1n }),
    ...NETWORKS.flatMap(({ assets, poolManager }) => [poolManager, ...assets.map(({ address }) => address)]),
    "0x4e59b44847b379578588920cA78FbF26c0B4956C",
    "0xcA11bde05977b3631167028862bE2a173976CA11",
    zeroAddress,
    unlistedToken,
    root,
  ]);
  for (const recipient of recipients) {
    await submitExit(page, recipient, unlistedToken);
    await waitForText(
      page,
      `${recipient} is a token, a vault or another address from which the money cannot be recovered.`,
    );
  }
  assert.deepEqual([wallet.prompts, await chain.getBalance(root)], [[], parseUsdc("3")]);
});

test("recover.html reports only what moved, and names the tokens that it checked", async () => {
  const { root, wallet, page } = await openWithTree(0n);
  const recipient = generateAddress();
  const unlistedToken = await createUnlistedToken(chain, root, parseUsdc("7"));
  await submitExit(page, recipient);
  await waitForText(page, "The tree has ended. No money was moved. No vault holds USDC, USDT, DEMO-USD or a position.");
  await waitForText(page, "Other tokens are checked only if you enter their addresses.");
  assert.equal((await chain.readTree(root)).tree.exited, true);

  const mistypedToken = generateAddress();
  await submitExit(page, recipient, mistypedToken);
  await waitForText(page, `${mistypedToken} is not a token on Sepolia.`);
  await submitExit(page, recipient);
  await waitForText(page, "No money was moved.");
  assert.deepEqual(wallet.prompts, [TRANSACTION]);

  // A token of the network that the tree's mandate never listed is collected without being named.
  await chain.owner.sendCall(contracts.DemoUsd, "faucet", [root, parseUsdc("2")]);
  await submitExit(page, recipient, unlistedToken);
  await waitForText(page, `${recipient} received 2.00 DEMO-USD, 7000000 units of ${unlistedToken}.`);
  const balances = await Promise.all(["DEMO-USD", unlistedToken].map((token) => chain.getBalance(recipient, token)));
  assert.deepEqual(balances, [parseUsdc("2"), parseUsdc("7")]);
});

test("recover.html says what stays in the vaults when a token does not move", async () => {
  const { root, page } = await openWithTree();
  const [recipient, frozenToken] = [generateAddress(), generateAddress()];
  // Answers `balanceOf` with 5 for the root and 0 for others, and reverts for every other selector.
  const code = `0x5f3560e01c6370a0823114601157 5f5ffd 5b 6004357f${pad(root).slice(2)}14600502 5f52 60205ff3`;
  await chain.callRpc("anvil_setCode", frozenToken, code.replaceAll(" ", ""));
  await submitExit(page, recipient, frozenToken);
  await waitForText(page, `its vaults still hold 5 units of ${frozenToken}. ${recipient} received 3.00 USDC.`);
  assert.equal(await chain.getBalance(recipient), parseUsdc("3"));
});

test("recover.html follows an exit that is cancelled, and then one that is sped up", async () => {
  const { root, wallet, page } = await openWithTree();
  const recipient = generateAddress();
  await pauseMining(chain);
  await submitExit(page, recipient);
  await waitForText(page, "Waiting for 0x");
  await wallet.cancelTransaction();
  await chain.mineBlocks();
  await waitForText(page, "The transaction was cancelled or replaced in the wallet");
  assert.deepEqual([(await chain.readTree(root)).tree.exited, await chain.getBalance(root)], [false, parseUsdc("3")]);

  await submitExit(page, recipient);
  await waitForText(page, "Waiting for 0x");
  await wallet.speedUpTransaction();
  await chain.mineBlocks();
  await waitForText(page, `${recipient} received 3.00 USDC.`);
  assert.deepEqual([await chain.getBalance(recipient), wallet.prompts.length], [parseUsdc("3"), 2]);
});
