// A long mixed workload. Memory and file handles must not grow, and the journal must agree with the chain.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { submitDecision } from "../../support/approvals.mjs";
import { buildPayment } from "../../support/companion.mjs";
import { listActivity } from "../../support/outcomes.mjs";
import { runInScope } from "../../support/scope.mjs";
import { fetchByteCount, openEvents, startMcp } from "../clients.mjs";
import { computeMedians, countOpenFiles, createRange, readResidentMiB } from "../measure.mjs";
import { selectCount } from "../options.mjs";
import { formatAmount, buildAtMostRow, buildRow, buildGrowthLimitRow, logProgress } from "../report.mjs";
import { CONTENT, PRICE, startSeller } from "../seller.mjs";
import { drainOperations, getLauncherCommand, startDaemon, startNetwork } from "../world.mjs";

const MINUTES = Number(process.env.BENCH_SOAK_MINUTES ?? selectCount(20, 0.5));
const AGENTS = createRange(4).map((index) => `agent-${index}`);
const SAMPLES = 200;
const PAUSE_MS = 50;
const MAX_GROWTH_RATIO = 1.1;

export const title = `A soak of ${MINUTES} minutes`;
export const columns = ["Last quarter", "Second quarter"];

export async function* measureSection() {
  assert.ok(MINUTES > 0, "BENCH_SOAK_MINUTES must be a positive number.");
  const network = await startNetwork();
  const [app, seller] = [await startDaemon(network), await startSeller(network.chain)];
  const rights = { capabilities: ["pay", "swap"], approvalAbove: { USDC: "0.001 USDC" } };
  for (const name of AGENTS) await app.createChild(name, "20 USDC", rights);
  const mcp = await startMcp(getLauncherCommand(app));
  const paid = new Set();
  const tasks = createTasks({ app, mcp, seller, paid });

  const samples = [];
  let calls = 0;
  async function runTasks(as, first) {
    for (let turn = first; samples.length < SAMPLES; turn++, calls++) {
      await tasks[turn % tasks.length](as);
      await sleep(PAUSE_MS);
    }
  }
  async function sampleResources() {
    while (samples.length < SAMPLES) {
      await sleep((MINUTES * 60_000) / SAMPLES);
      const { pid } = app.process;
      samples.push({ memory: readResidentMiB(pid), files: countOpenFiles(pid), launcher: readResidentMiB(mcp.pid) });
      if (samples.length % 20 === 0) logProgress(`soak: ${calls} chores, ${JSON.stringify(samples.at(-1))}`);
    }
  }
  await Promise.all([sampleResources(), ...AGENTS.map((as, index) => runTasks(as, 3 * index))]);
  await drainOperations(app);

  const quarters = [samples.slice((SAMPLES * 3) / 4), samples.slice(SAMPLES / 4, SAMPLES / 2)];
  yield buildGrowthLimitRow(MAX_GROWTH_RATIO, "The daemon's memory", "MiB", computeMedians(quarters, "memory"));
  yield buildGrowthLimitRow(MAX_GROWTH_RATIO, "Its file handles", "", computeMedians(quarters, "files"));
  yield buildGrowthLimitRow(MAX_GROWTH_RATIO, "The launcher's memory", "MiB", computeMedians(quarters, "launcher"));
  yield buildRow("Chores in the whole run", "", calls);
  yield* reconcileJournal(app, seller.payTo, paid);
}

/** The key of each payment to the seller that a caller saw confirmed goes into `paid`. */
function createTasks({ app, mcp, seller, paid }) {
  async function callUntilConfirmed(tool, input) {
    const result = await mcp.callUntilConfirmed(tool, input);
    if (result.recipient === seller.payTo) paid.add(result.operationKey);
    return result;
  }
  const buildPurchase = (as) => ({ as, operationKey: randomUUID(), url: `${seller.url}/settled/`, maxAmount: PRICE });

  async function buyTwiceWithOneKey(as) {
    const input = buildPurchase(as);
    const results = await Promise.all([callUntilConfirmed("fetchPaid", input), callUntilConfirmed("fetchPaid", input)]);
    for (const { content } of results) assert.equal(content, CONTENT);
  }
  async function payWithApproval(as) {
    const input = buildPayment(seller.payTo, "1001", { as });
    await submitDecision(app, (await mcp.callTool("sendPayment", input)).approvalId);
    await callUntilConfirmed("sendPayment", input);
  }
  const dropEventStream = async () => (await openEvents(app)).cancel();
  return [
    (as) => callUntilConfirmed("fetchPaid", buildPurchase(as)),
    () => mcp.callForText("getTree"),
    (as) => callUntilConfirmed("sendPayment", buildPayment(seller.payTo, "7", { as })),
    (as) => mcp.callForText("getCapitalActivity", { as }),
    buyTwiceWithOneKey,
    async (as) => assert.ok((await mcp.callRaw("sendPayment", buildPayment(seller.payTo, "99 USDC", { as }))).isError),
    (as) => callUntilConfirmed("swap", { as, tokenIn: "USDC", amountIn: "1000", minAmountOut: "900" }),
    () => runInScope(async () => (await startMcp(getLauncherCommand(app))).callForText("getEffectivePolicy")),
    (as) => callUntilConfirmed("allocateCapital", { childId: as, asset: "USDC", amount: "1000" }),
    dropEventStream,
    payWithApproval,
    () => fetchByteCount(`${app.origin}/v1/totals`, { token: app.token }),
    () => mcp.callForText("visualizeTree"),
  ];
}

async function* reconcileJournal(app, payee, paid) {
  const { chain } = app;
  const { nodes } = await app.callSuccessfully("getTree");
  const vaults = Object.fromEntries(nodes.map(({ name, vault }) => [name, vault]));
  const transfers = await chain.listTransfers({ to: payee });
  const operations = await listActivity(app, { type: "operation" });
  const recorded = operations.filter(({ recipient, status }) => recipient === payee && status === "confirmed");

  const onChain = transfers.map(({ transactionHash, args }) => `${transactionHash} ${args.from} ${args.value}`);
  const inJournal = recorded.map((it) => `${it.transactionHash} ${vaults[it.node]} ${it.amount}`);
  yield buildAtMostRow(
    0,
    `Of ${formatAmount(onChain.length)} payments, on the chain or in the journal alone`,
    "",
    countUnmatched(onChain, inJournal),
  );
  const keys = recorded.map(({ operationKey }) => operationKey);
  yield buildAtMostRow(0, "Payments that callers saw otherwise than the journal", "", countUnmatched([...paid], keys));
  const unfinished = operations.filter(({ status, final }) => status !== "confirmed" || !final);
  yield buildAtMostRow(
    0,
    `Of ${formatAmount(operations.length)} operations, not confirmed and final`,
    "",
    unfinished.length,
  );

  const balances = await Promise.all(nodes.map(({ vault }) => chain.getBalance(vault)));
  const wrong = nodes.filter(({ spendable }, index) => BigInt(spendable.USDC) !== balances[index]);
  yield buildAtMostRow(0, "Vaults whose spendable amount is not their balance on the chain", "", wrong.length);
}

/** Counts the items of `left` and `right` that have no match in the other list. */
function countUnmatched(left, right) {
  const surplus = new Map();
  for (const item of left) surplus.set(item, (surplus.get(item) ?? 0) + 1);
  for (const item of right) surplus.set(item, (surplus.get(item) ?? 0) - 1);
  return [...surplus.values()].reduce((sum, count) => sum + Math.abs(count), 0);
}
