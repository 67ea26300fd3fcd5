// Each of the owner's actions, signed with a keystore.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { namehash, parseAbi, parseEther } from "viem";
import { generateAddress, buildPayment, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { listCodeBlocks, listCommands } from "../support/manual.mjs";
import { assertFailed, createUser, PASSWORD, SEPOLIA, User, createUserWithRoot } from "../support/user.mjs";

const chain = await startDevnet({ chainId: SEPOLIA });
const startUserWithBudget = async () => (await createUserWithRoot(chain)).start();
const getRootVault = async (user) => (await user.getNode()).vault;

test("create makes a tree with the label, mandate and gas that were asked for", async () => {
  const user = await createUser(chain);
  const operator = (await user.runCliSuccessfully(["prepare-root"])).stdout.trim();
  const options = ["--label", "team", "--gas", "0.5", "--mandate", { perDay: { USDC: "2 USDC" } }];
  const { stdout } = await user.runOwnerAction("create", "--limit", "8 USDC", "--funding", "3 USDC", ...options);
  assert.match(stdout, /You deposit 3 USDC[^]*at most 8 USDC[^]*2 USDC a day[^]*gets 0.5 ETH/);

  const root = await (await user.start()).getNode();
  const { tree } = await chain.readTree(root.vault);
  assert.deepEqual([tree.owner, tree.operator, tree.capitalLimit], [user.wallet.address, operator, parseUsdc(8)]);
  const { perDay } = await user.callSuccessfully("getEffectivePolicy");
  assert.deepEqual([root.label, perDay.USDC], ["team", "2000000"]);
  assert.equal(await chain.getBalance(root.vault), parseUsdc(3));
  assert.equal(await chain.owner.getBalance({ address: operator }), parseEther("0.5"));
});

test("fund stops at the capital limit, which limit raises and withdraw makes room under", async () => {
  const user = await startUserWithBudget();
  const [root, child, friend] = [
    await getRootVault(user),
    await user.createChild("analyst", "2 USDC"),
    generateAddress(),
  ];
  assertFailed(await user.runCli(["owner", "fund", "11 USDC", ...user.signing]), /10 USDC/, /companion owner limit/);
  assert.match((await user.runOwnerAction("limit", "21 USDC")).stdout, /at most 21 USDC/);
  assert.match((await user.runOwnerAction("fund", "11 USDC")).stdout, /You deposit 11 USDC/);
  assert.equal(await chain.getBalance(root), parseUsdc(19));

  assert.match((await user.runOwnerAction("withdraw", "4 USDC")).stdout, /4 USDC goes from "root" to your own wallet/);
  const { stdout } = await user.runOwnerAction("withdraw", "1.5 USDC", "--node", "analyst", "--to", friend);
  assert.match(stdout, /NOT the owner's wallet/);
  await user.runOwnerAction("fund", "5.5 USDC");
  const balances = await Promise.all(
    [root, child.vault, friend, user.wallet.address].map((it) => chain.getBalance(it)),
  );
  assert.deepEqual(balances, ["20.5", "0.5", "1.5", "77.5"].map(parseUsdc));
});

test("mandate sets and lifts limits, and adds a token that fund can then deposit", async () => {
  const user = await startUserWithBudget();
  const [payee, root] = [generateAddress(), await getRootVault(user)];
  await user.runOwnerAction("guardrails", { allowRecipients: ["*"] });
  const [line] = listCommands("limits.md", "Mandates");
  assert.equal((await user.runShellLine(`${line} --keystore owner.json --yes`)).code, 0);
  await user.callExpectingError("MANDATE_LIMIT", "sendPayment", buildPayment(payee, "3 USDC"));
  await user.runOperation("awaiting_approval", "sendPayment", buildPayment(payee, "2 USDC"));

  await user.runOwnerAction("mandate", { approvalAbove: { USDC: "none" }, maxPerAction: { USDT: "1 USDT" } });
  await user.callUntilConfirmed("sendPayment", buildPayment(payee, "2 USDC"));
  assert.equal(await chain.getBalance(payee), parseUsdc(2));
  await chain.owner.sendCall(chain.getToken("USDT"), "transfer", [user.wallet.address, parseUsdc(3)]);
  await user.runOwnerAction("fund", "3 USDT");
  assert.equal(await chain.getBalance(root, "USDT"), parseUsdc(3));
});

test("guardrails that are signed while the daemon is down are in force when it starts, at no gas", async () => {
  const user = await createUserWithRoot(chain);
  const [rules, nonce] = [
    user.writeFile("rules.json", listCodeBlocks("limits.md", "Guardrails", "json")[0]),
    await user.getNonce(),
  ];
  assert.match((await user.runOwnerAction("guardrails", `@${rules}`)).stdout, /These rules replace all guardrails/);
  assert.equal(await user.getNonce(), nonce);

  await (await user.start()).createChild("analyst", "1 USDC");
  await user.runOperation("awaiting_approval", "sendPayment", buildPayment(generateAddress(), "1 USDC"));
  await user.callExpectingError(
    "GUARDRAIL",
    "sendPayment",
    buildPayment(generateAddress(), "1 USDC", { as: "analyst" }),
  );
});

test("approve pays and reject does not", async () => {
  const user = await startUserWithBudget();
  const payee = generateAddress();
  const requestApproval = (amount) =>
    user.runOperation("awaiting_approval", "sendPayment", buildPayment(payee, amount));
  const [first, second] = [await requestApproval("1 USDC"), await requestApproval("2 USDC")];
  assert.match((await user.runOwnerAction("reject", second.approvalId)).stdout, /It is rejected/);
  assert.match(
    (await user.runOwnerAction("approve", first.approvalId)).stdout,
    new RegExp(`up to 1 USDC to ${payee}, once`),
  );
  await user.callUntilConfirmed("getOperationStatus", { operationKey: first.operationKey, waitSeconds: 60 });
  assertFailed(await user.runCli(["owner", "approve", second.approvalId, ...user.signing]), /already rejected/);
  assert.equal(await chain.getBalance(payee), parseUsdc(1));
});

test("pause stops a node until resume, and revoke for good", async () => {
  const user = await startUserWithBudget();
  const payee = generateAddress();
  await user.runOwnerAction("guardrails", { allowRecipients: [payee] });
  await user.createChild("analyst", "2 USDC");
  const buildAnalystPayment = () => buildPayment(payee, "0.5 USDC", { as: "analyst" });
  for (const node of [[], ["analyst"]]) {
    assert.match((await user.runOwnerAction("pause", ...node)).stdout, /can do nothing until you resume it/);
    await user.callExpectingError("NODE_INACTIVE", "sendPayment", buildAnalystPayment());
    await user.runOwnerAction("resume", ...node);
    await user.callUntilConfirmed("sendPayment", buildAnalystPayment());
  }
  assert.match((await user.runOwnerAction("revoke", "analyst")).stdout, /can never act again/);
  await user.runOwnerAction("resume", "analyst");
  await user.callExpectingError("NODE_INACTIVE", "sendPayment", buildAnalystPayment());
  assert.equal(await chain.getBalance(payee), parseUsdc(1));
});

test("rebind hands the tree to a new home's key, with gas, and disables the old children", async () => {
  const old = await startUserWithBudget();
  const [root, child] = [await getRootVault(old), await old.createChild("analyst", "2 USDC")];
  const user = new User(chain, old.wallet);
  assert.match(
    (await user.runOwnerAction("rebind", "--root", root)).stdout,
    /Every existing child is disabled for good/,
  );
  assert.equal((await (await user.start()).getNode("analyst")).state, "superseded");
  await user.callUntilConfirmed("reclaimAssets", { nodeId: "analyst" });
  assert.deepEqual([await chain.getBalance(root), await chain.getBalance(child.vault)], [parseUsdc(10), 0n]);
});

test("the manual's steps give a tree a pool to swap in", async () => {
  const user = await startUserWithBudget();
  for (const line of listCommands("swaps-and-names.md", "Swaps and liquidity")) {
    const result = await user.runShellLine(line.includes(" call ") ? line : `${line} --keystore owner.json --yes`);
    assert.equal(result.code, 0, result.output);
  }
  const root = await getRootVault(user);
  assert.equal(await chain.getBalance(root), parseUsdc("9.9"));
  assert.ok((await chain.getBalance(root, "DEMO-USD")) >= parseUsdc("0.098"));
});

test("name binds only a name that the owner has", async () => {
  const user = await startUserWithBudget();
  assertFailed(await user.runCli(["owner", "name", "team.eth", ...user.signing]), /own/);
  const registry = { address: chain.network.ensRegistry, abi: parseAbi(["function setOwner(bytes32, address)"]) };
  await chain.owner.sendCall(registry, "setOwner", [namehash("team.eth"), user.wallet.address]);
  const [root, nameOnChain] = [await getRootVault(user), async () => (await chain.readTree(root)).tree.ensName];
  assert.match((await user.runOwnerAction("name", "team.eth")).stdout, /loses its other records/);
  assert.equal(await nameOnChain(), "team.eth");
  await user.runOwnerAction("name", "");
  assert.equal(await nameOnChain(), "");
});

test("nothing is signed without a yes, the right password, or the owner's own keystore", async () => {
  const [user, stranger] = [await startUserWithBudget(), await createUser(chain)];
  const getNonces = () => Promise.all([user.getNonce(), stranger.getNonce()]);
  const before = await getNonces();
  const runWithdrawal = (keystore, options) =>
    user.runCli(["owner", "withdraw", "1 USDC", "--keystore", keystore], options);

  assertFailed(
    await runWithdrawal(user.keystore, { input: "n\n" }),
    /1 USDC goes from[^]*Sign\?[^]*nothing was signed/,
  );
  assertFailed(await runWithdrawal(user.keystore, { input: "" }), /no answer/);
  const env = { COMPANION_KEYSTORE_PASSWORD: "wrong" };
  assertFailed(await runWithdrawal(user.keystore, { input: "y\n", env }), /password is wrong/);
  assertFailed(await runWithdrawal(stranger.keystore, { input: "y\n" }), /is not the tree's owner/);
  assertFailed(await runWithdrawal(user.writeFile("notes.txt", "no keystore"), { input: "y\n" }), /notes\.txt/);
  assertFailed(await user.runCli(["owner", "withdraw", "1", ...user.signing]), /"1 USDC"/);
  assert.deepEqual(await getNonces(), before);
});

test("a keystore works in geth's spelling too, and with its password in a file or on a pipe", async () => {
  const user = await createUserWithRoot(chain);
  const geth = user.writeFile("geth.json", readFileSync(user.keystore, "utf8").replace('"Crypto"', '"crypto"'));
  const withdraw = ["owner", "withdraw", "1 USDC", "--yes", "--keystore", geth];
  const env = { COMPANION_KEYSTORE_PASSWORD: undefined };
  await user.runCliSuccessfully([...withdraw, "--password-file", user.writeFile("password", `${PASSWORD}\n`)], { env });
  const { json } = await user.runCliSuccessfully([...withdraw, "--json"], { env, input: `${PASSWORD}\n` });
  assert.equal((await chain.owner.getTransactionReceipt({ hash: json.transactions[0] })).status, "success");
  assert.equal(await chain.getBalance(user.wallet.address), parseUsdc(92));
});
