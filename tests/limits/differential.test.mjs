// The daemon's policy against the contracts, over random trees, mandates, owner actions, times and actions.
//
// DIFFERENTIAL_TREES=100 makes a longer run. DIFFERENTIAL_SEED is the first tree's seed, and each tree takes the next,
// so `DIFFERENTIAL_SEED=N DIFFERENTIAL_TREES=1` replays the one that a failure names.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { settleThenDeliver, startScriptedSeller } from "../peers/scripted-seller.mjs";
import {
  createBudgetedChild,
  drawAction,
  drawChild,
  drawTransfer,
  getAvailableAmount,
  TOOLS,
} from "../support/differential/actions.mjs";
import { drawEvent, EVENTS } from "../support/differential/events.mjs";
import { findLimit, PAYEES, TIME_STEP_SECONDS } from "../support/differential/mandates.mjs";
import { World } from "../support/differential/world.mjs";
import {
  contracts,
  registerCleanup,
  REPOSITORY,
  runInScope,
  startDevnet,
  test,
  UNSET,
  parseUsdc,
} from "../support/index.mjs";

const DEFAULT_TREE_COUNT = 3;
const FIRST_SEED = Number(process.env.DIFFERENTIAL_SEED ?? 1);
const TREES = Number(process.env.DIFFERENTIAL_TREES ?? DEFAULT_TREE_COUNT);
const ACTIONS_PER_TREE = 80;
const MAX_DEPTH = 8;
const VERDICTS = ["allow", "ask", "deny"];
const [BLOCKED, , ...ALLOWED] = PAYEES;

/** Whether an action takes more than `perDay` out of its vault in 24 hours, with or without what reclaims cancel. */
function exceedsPerDay({ actor, outflows = [] }, world, { ignoresReclaims = false } = {}) {
  return outflows.some(({ asset, amount }) => {
    const spent = world.sumDailyOutflows(actor, asset) + (ignoresReclaims ? world.sumReclaimed(actor, asset) : 0n);
    return amount > 0n && amount + spent > (findLimit(actor.mandate, asset)?.perDay ?? UNSET);
  });
}

/**
 * The only reasons for which the daemon may be stricter than the contracts. The daemon must report the reason (`says`),
 * the test's own accounting must confirm it (`isApplicable`), and docs/limits.md must contain it (`documented`).
 */
const DAEMON_RULES = {
  "the 24-hour rule": {
    says: /^MANDATE_LIMIT .*\(perDay\)/,
    isApplicable: exceedsPerDay,
    documented: /at most `perDay` in any 24 hours/,
  },
  "money on hold": {
    says: /^INSUFFICIENT_VAULT_BALANCE .*on hold|^MANDATE_LIMIT .*\(perDay\)/,
    isApplicable: ({ actor, outflows }, world) =>
      outflows.some(({ asset, amount }) => {
        const held = world.sumUnsettled(actor, asset);
        return held > 0n && amount + held > actor.getHolding(asset).free;
      }),
    documented: /on hold/,
  },
  "a blocked recipient": {
    says: /^GUARDRAIL .*blockRecipients/,
    isApplicable: ({ terms }) => terms.payee === BLOCKED,
    documented: /`blockRecipients`/,
  },
  "an unlisted recipient": {
    says: /^ask .*allowRecipients/,
    isApplicable: ({ terms }) => !ALLOWED.includes(terms.payee),
    documented: /unlisted URL or recipient/,
  },
  gas: {
    says: /^INSUFFICIENT_GAS/,
    isApplicable: ({ actor, intent }, world) => intent && world.lacksGas(actor),
    documented: /`INSUFFICIENT_GAS`/,
  },
  "a child without a rule of an ancestor, which the chain applies anyway": {
    says: /^MANDATE_LIMIT (approvalAbove of none|payees goes beyond)/,
    isApplicable: ({ actor, mandate }) =>
      actor.lineage.some(
        ({ mandate: above }) =>
          (above.listsPayees && !mandate.listsPayees) ||
          mandate.limits.some((it) => it.approvalAbove === UNSET && findLimit(above, it.asset).approvalAbove !== UNSET),
      ),
    documented: /Asking for more than the parent has is an error/,
  },
  "maxima of liquidity that the vault lacks": {
    says: /^INSUFFICIENT_VAULT_BALANCE|^MANDATE_LIMIT .*\(perDay\)/,
    isApplicable: ({ tool, actor, outflows }) =>
      tool.endsWith("Position") && outflows.some(({ asset, amount }) => amount > actor.getHolding(asset).balance),
    documented: /both maxima in full/,
  },
  "a minimum far below the quote": {
    says: /^INVALID_ARGUMENT minAmountOut/,
    isApplicable: ({ args }) => 2n * args.minAmountOut < args.amountIn,
    documented: /below half the quote/,
  },
  "an amount of zero": {
    says: /^INVALID_ARGUMENT amount is zero/,
    isApplicable: ({ args }) => args.amount === 0n,
    documented: /allocation or swap of zero/,
  },
  "the name root": {
    says: /^INVALID_ARGUMENT The name "root"/,
    isApplicable: ({ actor, args }) => args.name === "root" && actor.index === 0,
    documented: /named `root`/,
  },
};

/** The contracts' refusals that a call of a tool can lead to. */
const CONTRACT_RULES = `TreeExited NodePaused NodeRevoked NodeSuperseded NodeExpired CapabilityMissing AssetNotAllowed
  AboveMaxPerAction AbovePerDay InsufficientBalance PayeeNotAllowed InvalidRecipient ApprovalRequired VaultExists TooDeep
  NotChild NotDescendant ExpiryPassed WiderCapabilities WiderExpiry WiderAssets WiderMaxPerAction WiderApprovalAbove
  WiderPerDay WiderPayees PayeeListRemoved NotInPool ZeroAmount OutsideBand OutputTooLow InputTooHigh PositionExists
  NoPosition PositionOutdated`.split(/\s+/);

const chain = await startDevnet();
const seller = await registerCleanup(
  startScriptedSeller({
    ...chain,
    editOffer({ accepts: [offer] }, { request }) {
      [, offer.payTo, offer.amount] = request.url.split("/");
    },
    onPaid: (paid) => (paid.request.url.endsWith("keep") ? paid.deliverContent() : settleThenDeliver(paid)),
  }),
);

/**
 * Submits `action` to the contracts and the daemon, and returns `{tool, ofContracts, ofDaemon, rule?, needsReclaim?}`.
 */
async function compareVerdicts(world, action) {
  const ofContracts = await world.getContractVerdict(action);
  const isPayment = action.tool === "fetchPaid" || (action.tool === "sendPayment" && action.args.amount > 0n);
  const predicted = isPayment && (await world.checkPolicy(action));
  const { result, ...ofDaemon } = await world.getDaemonVerdict(action);
  const seen = { tool: action.tool, ofContracts, ofDaemon };
  const about = inspect({ ...seen, as: action.actor.name, args: action.args }, { depth: 4 });

  const strictness = VERDICTS.indexOf(ofDaemon.verdict) - VERDICTS.indexOf(ofContracts.verdict);
  assert.ok(strictness >= 0, `the daemon allows more than the contracts: ${about}`);
  if (strictness > 0) {
    const reasonText = `${ofDaemon.code ?? "ask"} ${ofDaemon.reason}`;
    const matchesRule = ([, { says, isApplicable }]) => says.test(reasonText) && isApplicable(action, world);
    seen.rule = Object.entries(DAEMON_RULES).find(matchesRule)?.[0];
    assert.ok(seen.rule, `the daemon is stricter by no known rule: ${about}`);
  }
  if (ofDaemon.verdict !== "deny") {
    assert.ok(!exceedsPerDay(action, world), `the daemon allows more than perDay in 24 hours: ${about}`);
    seen.needsReclaim = exceedsPerDay(action, world, { ignoresReclaims: true });
  }
  if (isPayment) assert.equal(predicted, ofDaemon.verdict, `checkPolicy disagrees: ${about}`);
  if (result) await world.completeAction(action, result);
  return seen;
}

async function runTree(seed) {
  const [world, cases] = [await World.start(chain, seller, seed), []];
  const { random } = world;
  const runAction = async (action) => {
    cases.push(await compareVerdicts(world, action));
    world.steps++;
  };
  const applyEvent = async (event, ...args) => {
    const undo = await event(world, ...args);
    await world.syncWithChain();
    return undo;
  };
  const runActions = async (count) => {
    for (let done = 0; done < count; done++) await runAction(drawAction(world));
  };
  try {
    await world.app.runOwnerAction("guardrails", { blockRecipients: [BLOCKED], allowRecipients: ALLOWED });
    await chain.owner.sendCall(contracts.Controller, "setCapitalLimit", [world.root, UNSET]);
    for (const asset of world.assets) await EVENTS.fundRoot(world, asset);
    await applyEvent(EVENTS.changeMandate);
    const isDeep = seed % 3 === 0;
    for (let made = 0; made <= MAX_DEPTH; made++) {
      await runAction(drawChild(world, isDeep ? world.nodes.at(-1) : random.pickItem(world.nodes.slice(0, 3))));
    }
    while (world.steps < ACTIONS_PER_TREE) {
      const undo = await applyEvent(EVENTS[drawEvent(world)]);
      await runActions(5);
      if (undo) await applyEvent(undo);
    }
    for (const finalEvent of [EVENTS.rebindOperator, EVENTS.exitTree]) {
      await applyEvent(finalEvent);
      await runActions(finalEvent === EVENTS.exitTree ? 1 : 6);
    }
  } catch (error) {
    assert.fail(`seed ${seed}, action ${world.steps}: ${error.stack}`);
  }
  return cases;
}

/** Reports how often each of `expected` occurs in `values`, and returns an error message if too few of them occur. */
function findCoverageGaps(context, what, values, expected, share = 1) {
  const counts = expected.map((name) => [name, values.filter((value) => value === name).length]);
  context.diagnostic(`${what}: ${counts.map((count) => count.join(" ")).join(", ")}`);
  const missing = counts.filter(([, count]) => count === 0).map(([name]) => name);
  return missing.length > (1 - share) * expected.length ? [`${what} lack ${missing.join(", ")}`] : [];
}

test(
  "the daemon allows nothing that the contracts refuse, and refuses more only by a rule of its own",
  { timeout: TREES * 120_000 },
  async (context) => {
    const cases = [];
    for (let seed = FIRST_SEED; seed < FIRST_SEED + TREES; seed++)
      cases.push(...(await runInScope(() => runTree(seed))));

    const verdicts = cases.map(({ ofContracts, ofDaemon }) => `${ofContracts.verdict}/${ofDaemon.verdict}`);
    const reasons = cases.map(({ ofContracts }) => ofContracts.reason);
    const rules = cases.map(({ rule }) => rule);
    const listToolsWithVerdict = (verdict) =>
      cases.filter(({ ofDaemon }) => ofDaemon.verdict === verdict).map(({ tool }) => tool);
    const digest = createHash("sha256").update(String([verdicts, reasons, rules]));
    context.diagnostic(
      `${cases.length} actions from seed ${FIRST_SEED}, with the digest ${digest.digest("hex").slice(0, 8)}`,
    );
    const coverageErrors = [
      findCoverageGaps(context, "agreements", verdicts, ["allow/allow", "ask/ask", "deny/deny"]),
      findCoverageGaps(
        context,
        "stricter verdicts of the daemon",
        verdicts,
        ["allow/ask", "allow/deny", "ask/deny"],
        0.6,
      ),
      findCoverageGaps(context, "allowed tools", listToolsWithVerdict("allow"), TOOLS, 0.8),
      findCoverageGaps(context, "denied tools", listToolsWithVerdict("deny"), TOOLS, 0.9),
      findCoverageGaps(context, "rules of the contracts", reasons, CONTRACT_RULES, 0.8),
      findCoverageGaps(context, "rules of the daemon", rules, Object.keys(DAEMON_RULES), 0.6),
    ];
    if (TREES >= DEFAULT_TREE_COUNT) assert.deepEqual(coverageErrors.flat(), []);
  },
);

test("under perDay, each vault can spend exactly what its outflows and reclaims leave", async (context) => {
  const [world, cases] = [await World.start(chain, seller, FIRST_SEED), []];
  const runAction = async (action) => {
    cases.push(await compareVerdicts(world, action));
    world.steps++;
    const { nodes } = await world.app.callSuccessfully("getTree");
    assert.deepEqual(
      Object.fromEntries(nodes.map(({ vault, spendable }) => [vault, BigInt(spendable.USDC)])),
      Object.fromEntries(world.nodes.map((node) => [node.vault, getAvailableAmount(world, node, chain.usdc)])),
      `seed ${FIRST_SEED}, after action ${world.steps}, ${action.tool} as ${action.actor.name}`,
    );
  };
  await world.app.runOwnerAction("mandate", { perDay: { USDC: "8 USDC" } });
  await world.syncWithChain();
  for (const [parentIndex, perDay] of [
    [0, parseUsdc(3)],
    [0, UNSET],
    [1, parseUsdc(1)],
  ]) {
    await runAction(createBudgetedChild(world, world.nodes[parentIndex], perDay));
  }
  while (world.steps < 2 * ACTIONS_PER_TREE) {
    for (let count = 0; count < 6; count++) await runAction(drawTransfer(world));
    await world.advanceTime(world.random.pickItem([1, 1, 2, 5]) * TIME_STEP_SECONDS);
    await world.syncWithChain();
  }

  const outcomes = cases.map(({ rule, needsReclaim }) => (needsReclaim ? "allowed by a reclaim" : rule));
  assert.deepEqual(findCoverageGaps(context, "outcomes", outcomes, ["allowed by a reclaim", "the 24-hour rule"]), []);
});

test("the manual has every rule by which the daemon refuses more than the contracts", () => {
  const manual = readFileSync(join(REPOSITORY, "docs/limits.md"), "utf8").replaceAll("*", "").replace(/\s+/g, " ");
  const missing = Object.keys(DAEMON_RULES).filter((name) => !DAEMON_RULES[name].documented.test(manual));
  assert.deepEqual(missing, []);
});
