// Random actions of agents. Most are close to a limit, on one side or the other.
//
// An action is `{actor, tool, args, intent}`: a call of a tool, and the same for the contracts. One that spends has
// `outflows`, and one that the owner could approve has the `terms` to sign.
import { encodeAbiParameters, parseAbiParameters, stringToHex, zeroAddress } from "viem";
import { UNSET, parseUsdc } from "../contracts.mjs";
import {
  getCapabilityBit,
  intersectMandates,
  getMinimum,
  findLimit,
  drawNarrowerMandate,
  drawExceedingMandate,
  PAYEES,
  toRestrictions,
} from "./mandates.mjs";

const MANDATE =
  "(uint8 capabilities, uint40 expiresAt, (address asset, uint96 maxPerAction, uint96 approvalAbove, uint96 perDay)[] " +
  "limits, bool listsPayees, address[] payees)";
/** The parameters of each `Action` of the contracts, in their order. */
const INTENTS = {
  createChildVault: `bytes32, address, address, uint256, ${MANDATE}`,
  allocateCapital: "address, address, uint256",
  sendPayment: "address, address, uint256",
  tightenPolicy: `address, ${MANDATE}`,
  revokeSubtree: "address",
  reclaimAssets: "address[]",
  swap: "address, uint256, uint256",
  openPosition: "uint256, uint256, uint128",
  increasePosition: "uint256, uint256, uint128",
  collectFees: "uint256, uint256",
  closePosition: "uint256, uint256",
};
const ROUTES = { x402: 0, transfer: 1, swap: 2, liquidity: 3 };
const WEIGHTS = {
  sendPayment: 7,
  fetchPaid: 7,
  createChildVault: 6,
  allocateCapital: 4,
  tightenPolicy: 6,
  revokeSubtree: 1,
  reclaimAssets: 2,
  swap: 5,
  openPosition: 2,
  increasePosition: 1,
  collectFees: 1,
  closePosition: 1,
};

export const TOOLS = Object.keys(WEIGHTS);

export function drawAction(world) {
  const isInvested = world.nodes.some((node) => node.isActive && hasPosition(node));
  const ofPositions = isInvested ? { increasePosition: 5, collectFees: 2 } : { openPosition: 6 };
  return DRAWS[world.random.pickWeighted({ ...WEIGHTS, ...ofPositions })](world);
}

/** Draws an allocation to a child, a payment or a reclaim. */
export function drawTransfer(world) {
  return DRAWS[world.random.pickWeighted({ allocateCapital: 5, sendPayment: 3, reclaimAssets: 3 })](world);
}

/** An empty child that has its parent's rights and, for USDC, `perDay`. */
export function createBudgetedChild(world, actor, perDay) {
  const [bound, asset] = [getEffectiveMandate(actor), world.chain.usdc];
  const mandate = { ...bound, limits: [{ ...findLimit(bound, asset), perDay }] };
  return buildChildAction(world, actor, `n${world.steps}`, mandate, asset, 0n);
}

/** Draws a child creation that should succeed and may delegate, so that later actions have a tree to act in. */
export function drawChild(world, actor) {
  const [bound, asset] = [getEffectiveMandate(actor), world.chain.usdc];
  const mandate = drawNarrowerMandate(world.random, bound, world.now);
  mandate.capabilities |= bound.capabilities & getCapabilityBit("delegate");
  const amount = findLimit(mandate, asset) ? getAvailableAmount(world, actor, asset) / 3n : 0n;
  return buildChildAction(world, actor, `n${world.steps}`, mandate, asset, amount);
}

const DRAWS = {
  sendPayment(world) {
    const actor = drawActor(world, "pay");
    const [payee, asset] = [drawPayee(world, actor), drawAsset(world, actor)];
    const amount = drawAmount(world, actor, asset);
    return {
      ...buildRelayedAction(actor, "sendPayment", { recipient: payee, asset, amount }, [payee, asset, amount]),
      ...buildSpending("transfer", asset, amount, { payee }),
    };
  },

  fetchPaid(world) {
    const [actor, asset] = [
      drawActor(world, "pay", (node) => getAvailableAmount(world, node, world.chain.usdc) > 0n),
      world.chain.usdc,
    ];
    const [payee, amount] = [drawPayee(world, actor), drawAmount(world, actor, asset)];
    const staysUnsettled = world.random.drawBoolean(0.4);
    const url = `${world.seller.url}/${payee}/${amount}/${staysUnsettled ? "keep" : "settle"}`;
    const action = { actor, tool: "fetchPaid", args: { url, maxAmount: amount }, staysUnsettled };
    return { ...action, ...buildSpending("x402", asset, amount, { payee }) };
  },

  createChildVault(world) {
    const { random, nodes } = world;
    const odd = random.pickWeighted({ none: 14, root: 1, taken: 2, deepest: 1 });
    const deepest = nodes.reduce((one, other) => (other.lineage.length > one.lineage.length ? other : one));
    const sibling = random.pickItem(nodes.slice(1));
    const parent = { root: nodes[0], taken: sibling?.lineage[1], deepest }[odd] ?? drawActor(world, "delegate");
    const name = { root: "root", taken: sibling?.name }[odd] ?? `n${world.steps}`;
    const asset = drawAsset(world, parent);
    const mandate = drawMandate(world, getEffectiveMandate(parent), odd === "none" ? 0.6 : 0);
    return buildChildAction(world, parent, name, mandate, asset, drawAmount(world, parent, asset, 0.2));
  },

  allocateCapital(world) {
    const isChildOf = (parent) => (node) => node.isActive && node.lineage[1] === parent;
    const actor = drawActor(world, "delegate", (node) => canSpend(world, node) && world.nodes.some(isChildOf(node)));
    const child = world.random.pickPreferred(world.nodes, isChildOf(actor), 0.7);
    const asset = drawAsset(world, actor);
    const amount = drawAmount(world, actor, asset);
    const args = { childId: child.vault, asset, amount };
    return {
      ...buildRelayedAction(actor, "allocateCapital", args, [child.vault, asset, amount]),
      outflows: [{ asset, amount }],
    };
  },

  tightenPolicy(world) {
    const actor = drawActor(world, "restrict");
    const { vault, mandate: current } = world.random.pickPreferred(world.nodes, (node) => node.lineage.includes(actor));
    const mandate = drawMandate(world, current, 0.7);
    // Restricting the root often would soon leave it unable to act.
    if (vault === world.root) mandate.expiresAt = Math.max(mandate.expiresAt, current.expiresAt);
    return buildRelayedAction(actor, "tightenPolicy", { nodeId: vault, restrictions: toRestrictions(mandate) }, [
      vault,
      mandate,
    ]);
  },

  revokeSubtree(world) {
    const { actor, target } = drawActorAndDescendant(world, "restrict");
    return buildRelayedAction(actor, "revokeSubtree", { nodeId: target.vault }, [target.vault]);
  },

  reclaimAssets(world) {
    const { actor, target } = drawActorAndDescendant(world, "reclaim");
    const subtree = world.nodes.filter((node) => node.lineage.includes(target)).map(({ vault }) => vault);
    return buildRelayedAction(actor, "reclaimAssets", { nodeId: target.vault }, [subtree]);
  },

  swap(world) {
    const actor = drawActor(world, "swap", (node) =>
      listPoolTokens(world).some((it) => getAvailableAmount(world, node, it) > 0n),
    );
    const tokenIn = drawAsset(world, actor, listPoolTokens(world));
    const amountIn = drawAmount(world, actor, tokenIn, 0.35);
    // The pool gives about 99.7 for 100.
    const minAmountOut = (amountIn * world.random.pickItem([90n, 90n, 90n, 90n, 90n, 102n, 30n])) / 100n;
    return {
      ...buildRelayedAction(actor, "swap", { tokenIn, amountIn, minAmountOut }, [tokenIn, amountIn, minAmountOut]),
      ...buildSpending("swap", tokenIn, amountIn, { counterAmount: minAmountOut }),
    };
  },

  openPosition: (world) => drawDeposit(world, "openPosition", (node) => hasBoth(world, node)),
  increasePosition: (world) => drawDeposit(world, "increasePosition", hasPosition),
  collectFees: (world) => drawWithdrawal(world, "collectFees", "collectFees"),
  closePosition: (world) => drawWithdrawal(world, "closePosition", "exit"),
};

function buildChildAction(world, actor, name, mandate, asset, amount) {
  const args = { name, asset, amount, restrictions: toRestrictions(mandate) };
  const values = [stringToHex(name, { size: 32 }), world.chain.owner.address, asset, amount, mandate];
  return { ...buildRelayedAction(actor, "createChildVault", args, values), outflows: [{ asset, amount }], mandate };
}

function drawDeposit(world, tool, predicate) {
  const actor = drawActor(world, "lpManage", predicate);
  const outflows = listPoolTokens(world).map((asset) => ({ asset, amount: drawAmount(world, actor, asset, 0.15) }));
  if (world.random.drawBoolean(0.15)) outflows[0].amount = actor.getHolding(outflows[0].asset).balance + 1n;
  const [maxAmount0, maxAmount1] = outflows.map(({ amount }) => amount);
  const liquidity = world.random.pickItem([0n, 0n, 0n, 0n, 0n, 1000n, 10n ** 15n]);
  return {
    ...buildRelayedAction(actor, tool, { maxAmount0, maxAmount1, liquidity: liquidity || undefined }, [
      maxAmount0,
      maxAmount1,
      liquidity,
    ]),
    ...buildSpending("liquidity", outflows[0].asset, maxAmount0, { counterAmount: maxAmount1 }),
    outflows,
  };
}

function drawWithdrawal(world, tool, capability) {
  const [actor, minAmount0Out] = [
    drawActor(world, capability, hasPosition),
    world.random.pickItem([0n, 0n, 1n, parseUsdc(500)]),
  ];
  return buildRelayedAction(actor, tool, { minAmount0Out }, [minAmount0Out, 0n]);
}

function buildRelayedAction(actor, tool, args, values) {
  const params = encodeAbiParameters(parseAbiParameters(`(${INTENTS[tool]})`), [values]);
  return { actor, tool, args, intent: { action: Object.keys(INTENTS).indexOf(tool), params } };
}

function buildSpending(route, asset, amount, { payee = zeroAddress, counterAmount = 0n }) {
  return { outflows: [{ asset, amount }], terms: { route: ROUTES[route], asset, payee, amount, counterAmount } };
}

function drawActor(world, capability, predicate = (node) => canSpend(world, node)) {
  const isAble = (node) => node.isActive && getEffectiveMandate(node).capabilities & getCapabilityBit(capability);
  const holder = world.nodes.find(
    (node) => isAble(node) && predicate(node) && world.sumUnsettled(node, world.chain.usdc) > 0n,
  );
  if (holder && world.random.drawBoolean(0.4)) return holder;
  if (world.random.drawBoolean(0.05))
    return world.random.pickPreferred(world.nodes, (node) => node.isActive && !isAble(node));
  return world.random.pickPreferred(world.nodes, (node) => isAble(node) && predicate(node), 0.88);
}

function drawActorAndDescendant(world, capability) {
  const isBelow = (node, top) => node.lineage.indexOf(top) > 0;
  const actor = drawActor(world, capability, (top) => world.nodes.some((node) => isBelow(node, top)));
  return { actor, target: world.random.pickPreferred(world.nodes, (node) => isBelow(node, actor), 0.7) };
}

function drawPayee({ random, nodes }, actor) {
  const { listsPayees, payees } = getEffectiveMandate(actor);
  if (random.drawBoolean(0.08)) return random.pickItem([zeroAddress, actor.vault, random.pickItem(nodes).vault]);
  return random.pickPreferred(PAYEES, (payee) => !listsPayees || payees.includes(payee), 0.7);
}

function drawAsset(world, actor, preferred = world.assets) {
  return world.random.pickPreferred(
    world.assets,
    (asset) => preferred.includes(asset) && getAvailableAmount(world, actor, asset) > 0n,
  );
}

function drawMandate({ random, assets, now }, bound, overreach) {
  const mandate = drawNarrowerMandate(random, bound, now);
  return random.drawBoolean(overreach) ? drawExceedingMandate(random, mandate, bound, assets, now) : mandate;
}

/** Draws an amount that is well within every limit, exactly at one of the lowest limits, or one unit above it. */
function drawAmount(world, actor, asset, atEdge = 0.5) {
  const { random } = world;
  if (random.drawBoolean(0.05)) return 0n;
  if (!random.drawBoolean(atEdge))
    return getAvailableAmount(world, actor, asset) / random.pickItem([2n, 5n, 10n]) || 1000n;
  const threshold = findLimit(getEffectiveMandate(actor), asset)?.approvalAbove ?? UNSET;
  const nearest = listThresholds(world, actor, asset).slice(0, 2);
  return random.pickItem(threshold < nearest[0] ? [threshold, ...nearest] : nearest) + random.pickItem([0n, 1n, 1n]);
}

/** Lists the amounts above which a limit or balance check refuses, in ascending order. */
function listThresholds(world, actor, asset) {
  const { balance, free } = actor.getHolding(asset);
  const perDay = findLimit(actor.mandate, asset)?.perDay ?? UNSET;
  const all = [
    findLimit(getEffectiveMandate(actor), asset)?.maxPerAction ?? 0n,
    balance,
    free,
    balance - world.sumUnsettled(actor, asset),
    perDay === UNSET ? balance : perDay - world.sumDailyOutflows(actor, asset),
  ];
  return [...new Set(all.map((amount) => (amount < 0n ? 0n : amount)))].sort((one, other) => Number(one - other));
}

export const getAvailableAmount = (world, actor, asset) => getMinimum(listThresholds(world, actor, asset));
const canSpend = (world, node) => world.assets.some((asset) => getAvailableAmount(world, node, asset) > 0n);
const getEffectiveMandate = (node) => intersectMandates(node.lineage.map(({ mandate }) => mandate));
const listPoolTokens = ({ tree: { pool } }) => [pool.token0, pool.token1];
const hasPosition = (node) => node.position.liquidity > 0n;
const hasBoth = (world, node) => listPoolTokens(world).every((token) => getAvailableAmount(world, node, token) > 0n);
