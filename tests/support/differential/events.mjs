// Events between the agents' actions: owner actions, elapsed time and exhausted gas.
import { parseEther, toHex } from "viem";
import { contracts, parseUsdc } from "../contracts.mjs";
import { drawNarrowerMandate, TIME_STEP_SECONDS, buildWidestMandate } from "./mandates.mjs";

const NO_PERMIT = { deadline: 0n, v: 0, r: toHex(0, { size: 32 }), s: toHex(0, { size: 32 }) };
const WEIGHTS = {
  advanceTime: 6,
  changeMandate: 4,
  fundRoot: 4,
  withdrawFunds: 2,
  sendDirectTransfer: 2,
  pauseNode: 2,
  moveTickRange: 2,
  exhaustGas: 2,
  revokeNode: 1,
};

export const drawEvent = (world) => world.random.pickWeighted(WEIGHTS);

const callAsOwner = ({ chain }, name, ...args) => chain.owner.sendCall(contracts.Controller, name, args);

/** Each event may return a function that undoes it, so that the tree does not stay blocked. */
export const EVENTS = {
  advanceTime: (world) => world.advanceTime(world.random.pickItem([1, 5, 8, 13]) * TIME_STEP_SECONDS),

  async changeMandate(world) {
    await callAsOwner(
      world,
      "setRootMandate",
      world.root,
      drawNarrowerMandate(
        world.random,
        buildWidestMandate(world.assets, world.now),
        world.now + 100 * TIME_STEP_SECONDS,
      ),
    );
  },

  async fundRoot(world, asset = world.random.pickItem(world.assets)) {
    const { chain, root } = world;
    await chain.owner.sendCall(chain.getToken(asset), "approve", [contracts.Controller.address, parseUsdc(30)]);
    await callAsOwner(world, "fund", root, asset, parseUsdc(30), NO_PERMIT);
  },

  async withdrawFunds(world) {
    const [node, asset] = [world.random.pickItem(world.nodes), world.random.pickItem(world.assets)];
    const amount = (node.getHolding(asset).balance * 9n) / 10n;
    await callAsOwner(world, "withdraw", node.vault, asset, amount, world.chain.owner.address);
  },

  async sendDirectTransfer({ chain, random, nodes, assets }) {
    await chain.owner.sendCall(chain.getToken(random.pickItem(assets)), "transfer", [
      random.pickItem(nodes).vault,
      parseUsdc(4),
    ]);
  },

  async pauseNode(world) {
    const { vault } = world.random.pickItem(world.nodes.slice(0, 5));
    await callAsOwner(world, "setPaused", vault, true);
    return () => callAsOwner(world, "setPaused", vault, false);
  },

  /** Moves the tick range away from the price. The undo function restores it with another width. */
  async moveTickRange(world) {
    const setTickRange = (tickLower, tickUpper) =>
      callAsOwner(world, "setPool", world.root, { ...world.tree.pool, tickLower, tickUpper });
    const width = world.random.pickItem([180, 240, 300]);
    await setTickRange(600, 1200);
    return () => setTickRange(-width, width);
  },

  async exhaustGas(world) {
    const setEther = (ether) => world.chain.callRpc("anvil_setBalance", world.tree.operator, toHex(parseEther(ether)));
    const setAllowance = (childGasWei) => (world.app.updateConfig({ childGasWei }), world.app.restart());
    const isOfOperator = world.random.drawBoolean(0.5);
    await (isOfOperator ? setEther("0") : setAllowance("0"));
    world.lacksGas = (actor) => isOfOperator || actor.vault !== world.root;
    return async () => {
      await (isOfOperator ? setEther("10") : setAllowance(undefined));
      world.lacksGas = () => false;
    };
  },

  async revokeNode(world) {
    if (world.nodes.length > 1) await callAsOwner(world, "revoke", world.random.pickItem(world.nodes.slice(1)).vault);
  },

  async rebindOperator(world) {
    await callAsOwner(world, "rebind", world.root, world.tree.operator);
  },

  async exitTree(world) {
    await callAsOwner(world, "exit", world.root, world.chain.owner.address, [], 0, 1);
  },
};
