// Recovery of the funds when the daemon is unavailable or its key is stolen.
import assert from "node:assert/strict";
import { parseAbi } from "viem";
import { generateAddress, buildPayment, startDevnet, impersonateOperator, test, parseUsdc } from "../support/index.mjs";
import { listCommands } from "../support/manual.mjs";
import { assertFailed, SEPOLIA, User, createUserWithRoot } from "../support/user.mjs";

const chain = await startDevnet({ chainId: SEPOLIA });
const issuer = {
  address: chain.usdc,
  abi: parseAbi(["function pause()", "function unpause()"]),
};

test("with the daemon stopped, the owner empties a 300-node tree in which one token is frozen", async () => {
  const user = await createUserWithRoot(chain, { config: { childGasWei: "1000000000000000000" } });
  await chain.owner.sendCall(chain.getToken("USDT"), "transfer", [user.wallet.address, parseUsdc(10)]);
  await user.runOwnerAction("mandate", { maxPerAction: { USDT: "10 USDT" } });
  await user.runOwnerAction("fund", "10 USDT", "--gas", "1");
  await user.start();
  const root = await user.getNode();
  const createChild = (name, asset, amount, more) =>
    user.createChild(name, `${amount} ${asset}`, { capabilities: ["delegate"] }, { asset, waitSeconds: 200, ...more });
  await createChild("desk", "USDT", "5");
  // Both tokens are on every page of the exit, and at two depths.
  const createLeaf = (_, index) =>
    index % 2 ? createChild(`n${index}`, "USDC", "0.01") : createChild(`n${index}`, "USDT", "0.01", { as: "desk" });
  await Promise.all(Array.from({ length: 298 }, createLeaf));
  await user.kill();
  assert.equal((await chain.readTree(root.vault)).nodes.length, 300);

  const [elsewhere, safe] = [new User(chain, user.wallet), generateAddress()];
  await chain.owner.sendCall(issuer, "pause");
  const frozen = await elsewhere.runCli(["owner", "exit", "--root", root.id, "--to", safe, ...user.signing]);
  await chain.owner.sendCall(issuer, "unpause");
  assert.match(frozen.output, /10 USDC[^\n]*(stay|left|remain)/);
  assert.deepEqual([await chain.getBalance(safe, "USDT"), await chain.getBalance(safe)], [parseUsdc(10), 0n]);
  assert.ok((await chain.readTree(root.vault)).tree.exited);

  const unfrozenExit = await elsewhere.runOwnerAction("exit", "--root", root.vault, "--to", safe);
  assert.doesNotMatch(unfrozenExit.output, /stay|remain/);
  assert.equal(await chain.getBalance(safe), parseUsdc(10));
});

test("exit sweeps a stray token on request, and afterwards commands say to use a new home", async () => {
  const user = await (await createUserWithRoot(chain)).start();
  const { vault } = await user.getNode();
  await chain.owner.sendCall(chain.getToken("USDT"), "transfer", [vault, parseUsdc(1)]);
  await user.runOwnerAction("exit", "--token", chain.tokens.USDT);
  assert.equal(await chain.getBalance(user.wallet.address), parseUsdc(100));
  assert.equal(await chain.getBalance(user.wallet.address, "USDT"), parseUsdc(1));
  assertFailed(await user.runCli(["owner", "fund", "1 USDC", ...user.signing]), /exited/, /--home/);
});

test("the manual's steps for a stolen key lock the thief out and regain every vault of a tightened root", async () => {
  const user = await (await createUserWithRoot(chain)).start();
  const [root, child] = [await user.getNode(), await user.createChild("analyst", "3 USDC")];
  const thief = await impersonateOperator(user);
  const simulateTheft = () =>
    thief.simulateTransfer({ key: `0x${"11".repeat(32)}`, payee: generateAddress(), amount: parseUsdc(1) });
  assert.equal(await simulateTheft(), "paid");
  assertFailed(await user.runCli(["owner", "rebind", ...user.signing]), /--home/);
  // The old home holds the stolen key, so its daemon can sign what the thief would.
  const expiresAt = (await chain.getTimestamp()) + 60;
  const restrictions = { capabilities: [], allowedAssets: [], payees: [thief.address], expiresAt };
  await user.callUntilConfirmed("tightenPolicy", { nodeId: "root", restrictions });
  await chain.advanceTime(61);

  for (const line of listCommands("recovery.md", "A key is stolen")) {
    const expiry = String((await chain.getTimestamp()) + 86_400);
    const typed = line.replace("ROOT", root.id).replace("CHILD", "analyst").replace("EXPIRY", expiry);
    if (line.startsWith("companion start")) {
      await user.spawnShellLine(typed).waitForOutput(/INFO ready/);
    } else if (line.startsWith("companion owner")) {
      await user.signOnPage(user.spawnShellLine(typed));
    } else {
      assert.equal((await user.runShellLine(typed)).json.status, "confirmed");
    }
    assert.notEqual(await simulateTheft(), "paid", `after ${line}`);
  }
  assert.deepEqual([await chain.getBalance(root.vault), await chain.getBalance(child.vault)], [parseUsdc(10), 0n]);
  const { mandate } = (await chain.readTree(root.vault)).nodes[0];
  assert.deepEqual([mandate.listsPayees, mandate.limits[0].maxPerAction > 0n], [false, true]);

  await user.syncWithChain();
  const { error } = await user.callTool("sendPayment", buildPayment(generateAddress(), "1 USDC"));
  assert.match(error.message, /operator|key/, "the old home cannot act either");
});
