// One small read at a time, from writing the MCP request to having its result.
import { startMcp } from "../clients.mjs";
import { sampleInterleaved, computeMedian, computePercentile, readResidentMiB, measureDuration } from "../measure.mjs";
import { selectCount } from "../options.mjs";
import { buildRow, buildSpeedupRow } from "../report.mjs";
import {
  getLauncherCommand,
  buildNodeProxy,
  buildNodeWallet,
  startDaemon,
  startNetwork,
  readTreeOnChain,
} from "../world.mjs";

export const title = "Reads";

/**
 * The number of consecutive calls to one side. With single calls, one side's garbage collection would run during the
 * other's.
 */
const CALLS_PER_BATCH = 100;

export async function* measureSection() {
  const network = await startNetwork();
  const app = await startDaemon(network);
  await app.createChild("research", "1 USDC");
  const { number } = await readTreeOnChain(app);
  const servers = [
    getLauncherCommand(app),
    await buildNodeProxy(app),
    await buildNodeProxy(app, "http"),
    await buildNodeWallet(network),
  ];
  const [ours, proxy, tunedProxy, wallet] = await Promise.all(servers.map(startMcp));

  async function measureReads(sides, calls, rounds) {
    const turns = await sampleInterleaved(sides, rounds, async (side) => {
      const [times, input] = [[], side === wallet ? { tree: number } : {}];
      while (times.length < calls) times.push(await measureDuration(() => side.callForText("getTree", input)));
      return times;
    });
    return turns.map((times) => times.flat());
  }

  const times = await measureReads([ours, proxy, tunedProxy], CALLS_PER_BATCH, {
    rounds: selectCount(100, 5),
    warmUp: selectCount(20, 2),
  });
  const [medians, tails] = [times.map(computeMedian), times.map((it) => computePercentile(it, 99))];
  yield buildSpeedupRow(2, "`getTree` of 2 nodes beside the proxy, median", "ms", medians[0], medians[1]);
  yield buildSpeedupRow(2, "The same, p99", "ms", tails[0], tails[1]);
  yield buildRow("Beside a proxy on `node:http` in place of `fetch`, median", "ms", medians[0], medians[2]);
  yield buildRow("The same, p99", "ms", tails[0], tails[2]);
  yield buildRow(
    "Memory of launcher and proxy after those reads",
    "MiB",
    readResidentMiB(ours.pid),
    readResidentMiB(proxy.pid),
  );

  const direct = await measureReads([ours, wallet], 20, { rounds: selectCount(15, 2), warmUp: selectCount(5, 1) });
  yield buildRow("Beside the wallet, which asks the RPC node each time, median", "ms", ...direct.map(computeMedian));
}
