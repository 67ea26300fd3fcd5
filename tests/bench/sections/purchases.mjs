// Purchases through MCP, timed at the seller.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { MAX_VALIDITY_SECONDS } from "../../support/outcomes.mjs";
import { runInScope } from "../../support/scope.mjs";
import { startMcp } from "../clients.mjs";
import { readCpuMs, runInParallel, sampleInterleaved, computeMedians, measureDuration } from "../measure.mjs";
import { selectCount } from "../options.mjs";
import { buildAtMostRow, buildRow, logProgress, buildSpeedupRow } from "../report.mjs";
import { CONTENT, PRICE, startSeller } from "../seller.mjs";
import { drainOperations, getLauncherCommand, buildNodeWallet, startDaemon, startNetwork } from "../world.mjs";

export const title = "Purchases";

const CONCURRENCY = 64;
/** Lets one side's work after a purchase end before the other side's begins. */
const PAUSE_MS = 20;
/** Longer than one block, like the interval between two polls of a public node. */
const SILENCE_MS = 5000;

export async function* measureSection() {
  yield* await runInScope(measureLatencies);
  yield* await runInScope(measureThroughput);
  yield* await runInScope(measureRoundTrips);
}

async function startMarket(options) {
  const network = await startNetwork(options);
  const [app, seller] = [await startDaemon(network), await startSeller(network.chain)];
  await app.createChild("buyer", "50 USDC");
  const servers = [getLauncherCommand(app), await buildNodeWallet(network)];
  return { ...network, app, seller, servers, sides: await Promise.all(servers.map(startMcp)) };
}

/**
 * Buys `url` and resolves when the caller has the content. If the daemon replies without it, the call is repeated, and
 * that time is included.
 */
async function buyContent(side, url, more) {
  const operationKey = randomUUID();
  let result = await side.callTool("fetchPaid", { operationKey, url, maxAmount: PRICE, as: "buyer", ...more });
  while (result.status === "pending" && !result.delivery)
    result = await side.callTool("getOperationStatus", { operationKey });
  assert.equal(result.content, CONTENT, JSON.stringify(result));
}

/** Starts a purchase that the seller settles. `paid` resolves at the paid request, and `ended` with the content. */
function startSale(side, seller) {
  const path = `/settled/${randomUUID()}`;
  const [paid, ended] = [seller.watchPath(path), buyContent(side, seller.url + path)];
  return { paid: Promise.race([paid, ended]), ended };
}

async function measureSale(side, seller) {
  await sleep(PAUSE_MS);
  const calledAt = performance.now();
  const { paid, ended } = startSale(side, seller);
  const { demandedAt, paidAt } = await paid;
  await ended;
  return { signing: paidAt - demandedAt, untilPaid: paidAt - calledAt, whole: performance.now() - calledAt };
}

async function measureLatencies() {
  const { app, seller, servers, sides } = await startMarket();
  const warm = await sampleInterleaved(sides, { rounds: selectCount(200, 15), warmUp: selectCount(100, 5) }, (it) =>
    measureSale(it, seller),
  );
  await drainOperations(app);
  const first = await sampleInterleaved(servers, { rounds: selectCount(15, 3) }, async (server) => {
    if (server === servers[0]) await app.restart();
    const side = await startMcp(server);
    // No agent buys in the instant of its start, and until then Node may still be compiling.
    await sleep(300);
    const sale = await measureSale(side, seller);
    await Promise.all([side.close(), drainOperations(app)]);
    return sale;
  });
  return [
    buildRow("From the 402 to the paid request, warm", "ms", ...computeMedians(warm, "signing")),
    buildRow("The same, first of a new process", "ms", ...computeMedians(first, "signing")),
    buildRow("From the tool call to the paid request, warm", "ms", ...computeMedians(warm, "untilPaid")),
    buildRow("The same, first of a new process", "ms", ...computeMedians(first, "untilPaid")),
    buildRow(
      "A whole purchase with its settlement, which only Companion checks",
      "ms",
      ...computeMedians(warm, "whole"),
    ),
  ];
}

async function measureThroughput() {
  logProgress("purchases: throughput");
  const { app, chain, seller, sides } = await startMarket();
  const count = selectCount(2000, 256);
  const results = await sampleInterleaved(sides, { rounds: selectCount(5, 1), warmUp: 1 }, async (side) => {
    const isOurs = side === sides[0];
    const readTotalCpuMs = () => readCpuMs(side.pid) + (isOurs ? readCpuMs(app.process.pid) : 0);
    const before = readTotalCpuMs();
    const ms = await measureDuration(() =>
      runInParallel(count, CONCURRENCY, () => buyContent(side, seller.url, { waitSeconds: 0 })),
    );
    const result = { rate: (count * 1000) / ms, cpu: (readTotalCpuMs() - before) / count };
    // This seller never settles, and the daemon would watch the open authorizations during the peer's turn.
    if (isOurs) await chain.advanceTime(MAX_VALIDITY_SECONDS + 1).then(() => drainOperations(app));
    return result;
  });
  return [
    buildSpeedupRow(2, `Purchases a second, ${CONCURRENCY} at once`, "", ...computeMedians(results, "rate"), {
      isMoreBetter: true,
    }),
    buildRow("CPU time for each of those, launcher and daemon together", "ms", ...computeMedians(results, "cpu")),
  ];
}

async function measureRoundTrips() {
  const { link, seller, sides } = await startMarket({ counts: true });
  async function countRoundTrips(side, linkOptions) {
    let sale;
    const trips = await link.countRoundTrips(() => (sale = startSale(side, seller)).paid, linkOptions);
    await sale.ended;
    return trips;
  }
  const measureMaxRoundTrips = async (rounds, linkOptions) =>
    (await sampleInterleaved(sides, { rounds }, (side) => countRoundTrips(side, linkOptions))).map((trips) =>
      Math.max(...trips),
    );
  return [
    buildAtMostRow(
      0,
      "RPC round trips between the call and its paid request",
      "",
      ...(await measureMaxRoundTrips(selectCount(10, 2))),
    ),
    buildAtMostRow(
      0,
      `The same, after ${SILENCE_MS / 1000} s without a poll`,
      "",
      ...(await measureMaxRoundTrips(1, { silenceMs: SILENCE_MS })),
    ),
  ];
}
