// ENS names, through an ordinary client and the real registry code.
import assert from "node:assert/strict";
import { EnsPlugin, JsonRpcProvider, Network } from "ethers";
import { namehash, parseAbi } from "viem";
import {
  deferCleanup,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";

const chain = await startDevnet();
const registry = { address: chain.network.ensRegistry, abi: parseAbi(["function setOwner(bytes32, address)"]) };
const network = new Network("devnet", chain.chainId).attachPlugin(new EnsPlugin(registry.address, chain.chainId));
const ethers = new JsonRpcProvider(chain.rpcUrl, network, { staticNetwork: network, cacheTimeout: -1 });
ethers.disableCcipRead = true;
deferCleanup(() => ethers.destroy());

/** A tree named team.eth, with the grandchild trader.risk.team.eth. */
async function createNamedTree() {
  const app = await startCompanion(chain);
  const risk = await app.createChild("risk", "2 USDC", { capabilities: ["delegate", "pay"] });
  await app.runOwnerAction("name", "team.eth");
  const trader = await app.createChild("trader", "1 USDC", undefined, { as: "risk" });
  return { app, risk, trader };
}

test("ethers resolves a grandchild's name until its subtree is revoked", async () => {
  const { app, risk, trader } = await createNamedTree();
  const resolveNames = () =>
    Promise.all(["team.eth", "risk.team.eth", "trader.risk.team.eth"].map((name) => ethers.resolveName(name)));
  const root = await app.getNode();
  assert.deepEqual(await resolveNames(), [root.vault, risk.vault, trader.vault]);
  assert.equal(await ethers.resolveName("trader.team.eth"), null);

  await app.callUntilConfirmed("revokeSubtree", { nodeId: "risk" });
  assert.deepEqual(await resolveNames(), [root.vault, null, null]);
  assert.equal((await app.getNode("risk.trader")).ensName, null);
});

test("tools accept and show names, also from another daemon", async () => {
  const { app, trader } = await createNamedTree();
  const name = "trader.risk.team.eth";
  assert.equal((await app.getNode("risk.trader")).ensName, name);
  await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), "0.25 USDC", { as: name }));
  assert.equal(await chain.getBalance(trader.vault), parseUsdc("0.75"));

  const stranger = await startCompanion(chain);
  assert.equal((await stranger.callSuccessfully("getTree", { query: name })).nodes[0].vault, trader.vault);
  await stranger.callExpectingError("NOT_FOUND", "sendPayment", buildPayment(generateAddress(), "1", { as: name }));
});

// This test runs last, because it transfers team.eth to another owner.
test("losing the name affects neither funds nor rights", async () => {
  const { app, trader } = await createNamedTree();
  await chain.owner.sendCall(registry, "setOwner", [namehash("team.eth"), generateAddress()]);
  assert.equal(await ethers.resolveName("trader.risk.team.eth"), null);
  await app.syncWithChain();
  assert.equal((await app.getNode("risk.trader")).ensName, null);

  await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), "0.25 USDC", { as: "risk.trader" }));
  assert.equal(await chain.getBalance(trader.vault), parseUsdc("0.75"));
  assert.equal((await app.callUntilConfirmed("reclaimAssets", { nodeId: "risk" })).amount, "1750000");
});
