// Delegation of funds and capabilities to children, and their revocation.
import assert from "node:assert/strict";
import { generateAddress, buildPayment, startCompanion, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { getOperator } from "../support/outcomes.mjs";

const chain = await startDevnet();
const DELEGATE = { capabilities: ["delegate", "pay"] };

test("a child gets its money and only the right to pay", async () => {
  const app = await startCompanion(chain);
  const { vault, childId } = await app.createChild("research", "2 USDC");
  await app.callUntilConfirmed("allocateCapital", { childId, asset: "usdc", amount: "500000" });

  assert.equal(await chain.getBalance(vault), parseUsdc("2.5"));
  const { nodes, owner, source } = await app.callSuccessfully("getTree");
  assert.equal(await chain.getBalance(nodes[0].vault), parseUsdc("97.5"));
  assert.equal(owner, chain.owner.address);
  assert.equal(source.blockHash, (await chain.owner.getBlock({ blockNumber: BigInt(source.blockNumber) })).hash);
  const { id, parentId, state, balances, spendable, authorizedActions } = nodes[1];
  assert.deepEqual(
    [id, parentId, state, balances.USDC, spendable.USDC, authorizedActions],
    [childId, nodes[0].id, "active", "2500000", "2500000", ["pay"]],
  );
  const below = { operationKey: "below", as: "research", name: "below", asset: "USDC", amount: "0" };
  assert.match((await app.callExpectingError("MANDATE_LIMIT", "createChildVault", below)).message, /delegate/);
});

test("a node answers to its id, its vault and its path", async () => {
  const app = await startCompanion(chain);
  await app.createChild("risk", "2 USDC", DELEGATE);
  const { vault, childId } = await app.createChild("trader", "1 USDC", undefined, { as: "risk" });
  const payee = generateAddress();
  for (const as of [childId, vault, vault.toLowerCase(), "risk.trader"]) {
    await app.callUntilConfirmed("sendPayment", buildPayment(payee, "0.1 USDC", { as }));
  }
  assert.equal(await chain.getBalance(vault), parseUsdc("0.6"));
});

test("a child cannot be given more rights than its parent has", async () => {
  const app = await startCompanion(chain);
  const expiresAt = (await chain.getTimestamp()) + 3600;
  const limits = { allowedAssets: ["USDC"], maxPerAction: { USDC: "1 USDC" }, payees: [generateAddress()], expiresAt };
  const { vault } = await app.createChild("parent", "2 USDC", { ...DELEGATE, ...limits });
  for (const restrictions of [
    { capabilities: ["pay", "swap"] },
    { allowedAssets: ["USDC", "USDT"] },
    { maxPerAction: { USDC: "1000001" } },
    { payees: [generateAddress()] },
    { expiresAt: expiresAt + 1 },
  ]) {
    const args = { operationKey: "wider", as: "parent", name: "wider", asset: "USDC", amount: "1", restrictions };
    assert.match((await app.callExpectingError("MANDATE_LIMIT", "createChildVault", args)).message, /"parent"/);
  }
  assert.equal((await chain.readTree(vault)).tree.nodeCount, 2);
});

test("tightening one node binds its whole subtree, for good", async () => {
  const app = await startCompanion(chain);
  await app.createChild("team", "5 USDC", DELEGATE);
  await app.createChild("buyer", "2 USDC", undefined, { as: "team" });
  const buildLimitArguments = (amount) => ({ nodeId: "team", restrictions: { maxPerAction: { USDC: amount } } });
  assert.equal((await app.callSuccessfully("tightenPolicy", buildLimitArguments("0.5 USDC"))).status, "confirmed");

  const payee = generateAddress();
  const tooMuch = buildPayment(payee, "500001", { as: "team.buyer" });
  assert.match((await app.callExpectingError("MANDATE_LIMIT", "sendPayment", tooMuch)).message, /0\.5 USDC.*"team"/);
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, "500000", { as: "team.buyer" }));
  assert.equal(await chain.getBalance(payee), parseUsdc("0.5"));

  const policy = await app.callSuccessfully("getEffectivePolicy", { nodeId: "team.buyer" });
  assert.deepEqual([policy.maxPerAction.USDC, policy.setBy.maxPerAction.USDC], ["500000", "team"]);
  assert.deepEqual((await app.getNode("team")).authorizedActions, ["delegate", "pay"]);
  await app.callExpectingError("MANDATE_LIMIT", "tightenPolicy", buildLimitArguments("0.6 USDC"));
});

test("a revoked subtree can spend nothing, and all its money comes back", async () => {
  const app = await startCompanion(chain);
  const team = await app.createChild("team", "5 USDC", DELEGATE);
  const buyer = await app.createChild("buyer", "2 USDC", undefined, { as: "team" });
  await app.callUntilConfirmed("revokeSubtree", { nodeId: "team" });

  await app.callExpectingError(
    "NODE_INACTIVE",
    "sendPayment",
    buildPayment(generateAddress(), "1", { as: "team.buyer" }),
  );
  const { state, spendable } = await app.getNode("team.buyer");
  assert.deepEqual([state, spendable.USDC], ["revoked", "0"]);

  assert.equal((await app.callUntilConfirmed("reclaimAssets", { nodeId: "team" })).amount, "5000000");
  const vaults = [(await app.getNode()).vault, team.vault, buyer.vault];
  assert.deepEqual(await Promise.all(vaults.map((vault) => chain.getBalance(vault))), [parseUsdc("100"), 0n, 0n]);
  const again = { operationKey: "again", name: "team", asset: "USDC", amount: "0" };
  assert.match((await app.callExpectingError("INVALID_ARGUMENT", "createChildVault", again)).message, /taken/);
});

test("a wrong argument, amount or node is named with its cure, and changes nothing", async () => {
  const app = await startCompanion(chain);
  const payee = generateAddress();
  const good = buildPayment(payee, "1 USDC");
  const child = { operationKey: good.operationKey, name: "child", asset: "USDC", amount: "1" };
  const mistyped = chain.owner.address.replace("f39F", "F39f");
  const operator = await getOperator(app);
  const nonce = await chain.getPendingNonce(operator);

  for (const [code, tool, args, expected] of [
    ["INVALID_ARGUMENT", "sendPayment", { ...good, amount: "0.01" }, /amount.*"0\.01 USDC".*"10000"/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, amount: "0.0000001 USDC" }, /amount.*6 decimals/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, amount: "1 USDT" }, /amount.*USDC/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, amount: "-1" }, /amount/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, amount: "0" }, /amount/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, amount: "9".repeat(80) }, /amount.*too large/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, amount: 0.5 }, /amount/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, amount: undefined }, /amount/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, ammount: "1" }, /ammount/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, asset: "DOGE" }, /asset.*DOGE.*USDC/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, recipient: "bob" }, /recipient.*bob/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, recipient: mistyped }, /recipient.*checksum/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, operationKey: undefined }, /operationKey/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, operationKey: "k".repeat(129) }, /operationKey.*128/],
    ["INVALID_ARGUMENT", "sendPayment", { ...good, waitSeconds: -1 }, /waitSeconds/],
    ["INVALID_ARGUMENT", "createChildVault", { ...child, name: "Bad Name" }, /name/],
    ["INVALID_ARGUMENT", "createChildVault", { ...child, restrictions: { capabilities: ["fly"] } }, /fly.*pay/],
    ["INVALID_ARGUMENT", "createChildVault", { ...child, restrictions: { expiresAt: 1 } }, /expiresAt/],
    ["INVALID_ARGUMENT", "createChildVault", { ...child, restrictions: { expiresAt: Date.now() } }, /milliseconds/],
    ["NOT_FOUND", "sendPayment", { ...good, as: "nobody" }, /nobody.*getTree/],
    ["NOT_FOUND", "revokeSubtree", { nodeId: "nobody" }, /nodeId.*nobody/],
    ["NOT_FOUND", "purchaseService", { operationKey: "k", serviceId: "none", maxAmount: "1" }, /none.*research/],
    ["UNKNOWN_TOOL", "stealMoney", {}, /stealMoney/],
  ]) {
    const { message, hint } = await app.callExpectingError(code, tool, args);
    assert.ok(hint, message);
    assert.match(`${message} ${hint}`, expected);
  }

  assert.equal(await chain.getPendingNonce(operator), nonce);
  assert.equal((await app.callUntilConfirmed("sendPayment", good)).replayed, false, "refusals leave the key unused");
  assert.equal(await chain.getBalance(payee), parseUsdc("1"));
});

test("a refusal is recorded in the activity", async () => {
  const app = await startCompanion(chain);
  await app.createChild("small", "1 USDC");
  const args = buildPayment(generateAddress(), "2 USDC", { as: "small" });
  assert.match(
    (await app.callExpectingError("INSUFFICIENT_VAULT_BALANCE", "sendPayment", args)).message,
    /"small".*1 USDC/,
  );
  const { items } = await app.callSuccessfully("getCapitalActivity", { nodeId: "small", type: "refusal" });
  assert.deepEqual(
    items.map(({ operationKey, error }) => [operationKey, error.code]),
    [[args.operationKey, "INSUFFICIENT_VAULT_BALANCE"]],
  );
});
