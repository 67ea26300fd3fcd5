// A tree too large to read whole at each block, of which the daemon and the owner's commands read only a part.
import assert from "node:assert/strict";
import { decodeFunctionData } from "viem";
import { faults } from "../peers/rpc-proxy.mjs";
import { createRandom } from "../support/differential/dice.mjs";
import {
  contracts,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { listActivity, buildFetchArguments, PRICE } from "../support/outcomes.mjs";
import { startBehindProxy } from "../support/proxied.mjs";
import { openSeller } from "../support/sellers.mjs";

const chain = await startDevnet();
const LEAVES = Array.from({ length: 80 }, (_, index) => `team.n${index}`);
const RESTRICTIONS = { capabilities: ["delegate", "pay", "lpManage"] };

const sendDirectTransfer = (vault, asset = "USDC") =>
  chain.owner.sendCall(chain.getToken(asset), "transfer", [vault, 7n]);
const callAsOwner = (action, ...args) => chain.owner.sendCall(contracts.Controller, action, args);

async function startLargeTree() {
  const { app, proxy } = await startBehindProxy(chain);
  await app.createChild("team", "90 USDC", RESTRICTIONS);
  await Promise.all(LEAVES.map((path) => app.createChild(path.split(".")[1], "1 USDC", RESTRICTIONS, { as: "team" })));
  // Once every operation is final, no vault is read because of a pending operation.
  await chain.finalizeBlocks();
  await app.syncWithChain();
  proxy.resetStats();
  return { app, proxy };
}

/** Counts the requests for the first page of nodes, each of which starts a full read of the tree. */
function countFullReads({ log }) {
  const toLens = log.filter(({ method, params }) => method === "eth_call" && isLens(params[0].to));
  const calls = toLens.map(({ params }) => decodeFunctionData({ ...contracts.Lens, data: params[0].data }));
  return calls.filter(({ functionName, args }) => functionName === "readTree" && args[1] === 0 && args[2] > 1).length;
}

const isLens = (address) => address.toLowerCase() === contracts.Lens.address.toLowerCase();

/** Compares the daemon's tree with a full read by another daemon, which has no cached state for it. */
async function assertCurrent(app, stranger, step) {
  await app.refreshChainState();
  const own = await app.callSuccessfully("getTree", { limit: 1000 });
  const read = await stranger.callSuccessfully("getTree", { query: own.rootId, limit: 1000 });
  assert.deepEqual({ ...own, source: undefined }, { ...read, source: undefined }, step);
}

test("after random changes by anyone, the parts that were read add up to the whole tree", async () => {
  const [{ app, proxy }, stranger, random] = [
    await startLargeTree(),
    await startCompanion(chain),
    createRandom("parts"),
  ];
  const { nodes } = await app.callSuccessfully("getTree", { query: "team", limit: 1000 });
  const [permanentNodes, revocableNodes] = [nodes.slice(1, 21), nodes.slice(21)];
  const changes = {
    sendDirectTransfer: () => sendDirectTransfer(random.pickItem(nodes).vault, random.pickItem(["USDC", "USDT"])),
    pauseNode: () => callAsOwner("setPaused", random.pickItem(revocableNodes).vault, random.drawBoolean(0.7)),
    revokeNode: () => callAsOwner("revoke", random.pickItem(revocableNodes).vault),
    withdrawFunds: () => callAsOwner("withdraw", random.pickItem(nodes).vault, chain.usdc, 1n, generateAddress()),
    sendPayment: () =>
      app.callUntilConfirmed(
        "sendPayment",
        buildPayment(random.pickItem(nodes).vault, "5", { as: random.pickItem(permanentNodes).name }),
      ),
    createChild: (step) =>
      app.createChild(`child-${step}`, "9", undefined, { as: random.pickItem(permanentNodes).name }),
    allocateCapital: () =>
      app.callUntilConfirmed("allocateCapital", {
        as: "team",
        childId: permanentNodes[0].id,
        asset: "USDC",
        amount: "3",
      }),
    tightenPolicy: () =>
      app.callUntilConfirmed("tightenPolicy", {
        nodeId: random.pickItem(revocableNodes).id,
        restrictions: { capabilities: ["pay"] },
      }),
    reclaimAssets: () => app.callUntilConfirmed("reclaimAssets", { nodeId: revocableNodes[0].id }),
  };
  const steps = Object.keys(changes).concat(Array.from({ length: 21 }, () => random.pickItem(Object.keys(changes))));
  for (const [step, change] of steps.entries()) {
    await changes[change](step);
    await assertCurrent(app, stranger, `${step}: ${change}`);
  }
  assert.ok(countFullReads(proxy) < steps.length / 3, `${countFullReads(proxy)} whole reads`);

  const token = generateAddress();
  await chain.callRpc("anvil_setCode", token, await chain.owner.getCode(contracts.DemoUsd));
  await app.runOwnerAction("mandate", { maxPerAction: { [token]: "1000000" } });
  await assertCurrent(app, stranger, "a new asset");
  await app.runOwnerAction("rebind", generateAddress());
  await assertCurrent(app, stranger, "a new epoch");
});

test("what changes without a log that names the vault is seen: a position's fees, and a new day", async () => {
  const [{ app }, stranger] = [await startLargeTree(), await startCompanion(chain)];
  await app.createChild("maker", "1 USDC", RESTRICTIONS);
  await chain.owner.sendCall(contracts.DemoUsd, "faucet", [(await app.getNode("maker")).vault, parseUsdc("1")]);
  await app.callUntilConfirmed("openPosition", { as: "maker", maxAmount0: "1000000", maxAmount1: "1000000" });
  await app.createChild("daily", "3 USDC", { perDay: { USDC: "1 USDC" } });
  await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), "1 USDC", { as: "daily" }));
  await chain.finalizeBlocks();
  await app.syncWithChain();

  await app.callUntilConfirmed("swap", { tokenIn: "USDC", amountIn: "5 USDC", minAmountOut: "4 DEMO-USD" });
  await chain.advanceTime(25 * 3600);
  await assertCurrent(app, stranger);
  const { fees0, fees1 } = (await app.getNode("maker")).position;
  assert.ok(BigInt(fees0) + BigInt(fees1) > 0n);
  assert.equal((await app.getNode("daily")).spendable.USDC, String(parseUsdc("1")));
});

for (const [fault, hook] of [
  ["hides", faults.returnResult([])],
  ["refuses", faults.returnError("logs are not served")],
  ["never sends", faults.withholdReply()],
]) {
  test(`a change is seen through a node that ${fault} the logs`, async () => {
    const { app, proxy } = await startLargeTree();
    const { vault } = await app.getNode(LEAVES[5]);
    proxy.setHook("eth_getLogs", hook);
    await sendDirectTransfer(vault);
    await app.syncWithChain();
    assert.equal((await app.getNode(LEAVES[5])).balances.USDC, String(await chain.getBalance(vault)));
  });
}

test("an owner's command finds a node by each of its names, without reading the tree", async () => {
  const { app, proxy } = await startLargeTree();
  const { nodes } = await app.callSuccessfully("getTree", { limit: 1000 });
  const chosen = nodes.slice(-5);
  const foreign = (await (await startCompanion(chain)).getNode()).vault;
  await app.runOwnerAction("name", "team.eth");
  await app.stop();
  proxy.resetStats();

  const [byId, byVault, byPath, byRoot, byEns] = chosen;
  const names = [
    byId.id,
    byVault.vault,
    byPath.name.toUpperCase(),
    `root.${byRoot.name}`,
    `${byEns.label}.team.team.eth`,
  ];
  for (const name of names) await app.runOwnerAction("pause", name);
  const paused = (await chain.readTree(byId.vault)).nodes.filter((node) => node.paused);
  assert.deepEqual(
    paused.map(({ vault }) => vault),
    chosen.map(({ vault }) => vault),
  );
  for (const name of ["team.absent", byId.label, String(BigInt(byEns.id) + 1n), foreign]) {
    assert.match((await app.runCli(["owner", "pause", name, "--yes"])).stderr, /has no node/, name);
  }
  const { stdout } = await app.runOwnerAction("guardrails", { nodes: { [byPath.name]: {}, "team.absent": {} } });
  assert.deepEqual(stdout.match(/No node is named "[^"]*"/g), ['No node is named "team.absent"']);
  assert.equal(countFullReads(proxy), 0);
});

test("the activity has the tree's own transfers and no one else's", async () => {
  const [{ app }, stranger] = [await startLargeTree(), await startCompanion(chain)];
  const { vault } = await app.getNode(LEAVES[0]);
  const seller = await openSeller(chain, { payTo: vault });
  const before = (await listActivity(app, { type: "chain" })).length;
  for (const buy of [
    () => stranger.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url)),
    () => stranger.callUntilConfirmed("purchaseService", { serviceId: "research", maxAmount: PRICE }),
    () => sendDirectTransfer(generateAddress()),
  ]) {
    await buy();
    await app.refreshChainState();
  }
  assert.ok(
    (await app.callUntilConfirmed("purchaseService", { serviceId: "research", maxAmount: PRICE })).transactionHash,
  );
  assert.deepEqual(
    (await listActivity(app, { type: "chain" })).slice(before).map(({ kind, node, amount }) => [kind, node, amount]),
    [["received", LEAVES[0], String(PRICE)]],
  );
});

// This test runs last, because it stops the mining of empty blocks.
test("a reorg takes another party's change back", async () => {
  const [{ app }, stranger] = [await startLargeTree(), await startCompanion(chain)];
  const [first, second] = [await app.getNode(LEAVES[1]), await app.getNode(LEAVES[2])];
  await chain.stopEmptyBlocks();
  const fork = await chain.callRpc("evm_snapshot");
  await sendDirectTransfer(first.vault);
  await assertCurrent(app, stranger);
  await chain.callRpc("evm_revert", fork);
  await sendDirectTransfer(second.vault);
  await chain.advanceTime(60);
  await app.syncWithChain();
  await assertCurrent(app, stranger);
  assert.equal((await app.getNode(LEAVES[1])).balances.USDC, first.balances.USDC);
});
