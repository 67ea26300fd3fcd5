// The resource usage of a running daemon.
import { setTimeout as sleep } from "node:timers/promises";
import { readCpuMs, sampleInterleaved, computeMedian, readResidentMiB, measureDuration } from "../measure.mjs";
import { selectCount } from "../options.mjs";
import { buildBelowLimitRow } from "../report.mjs";
import { populateTree, startDaemon, startNetwork, measureStartTime } from "../world.mjs";

export const title = "Daemon";

const NODES = 32;

export async function* measureSection() {
  const app = await startDaemon(await startNetwork({ chainId: 11155111 }));
  await populateTree(app, NODES);
  // As a user runs it: with writes, and without the local chain's seller.
  const measureStart = () => measureStartTime(app, { flags: ["--enable-sepolia-writes"] });
  const [times] = await sampleInterleaved([app], { rounds: selectCount(15, 3), warmUp: 1 }, measureStart);
  yield buildBelowLimitRow(150, `From spawn to ready, with ${NODES} nodes`, "ms", computeMedian(times));

  await app.callSuccessfully("getTree");
  await app.chain.callRpc("evm_setIntervalMining", 12);
  await sleep(selectCount(5000, 1000));
  const [{ pid }, seconds] = [app.process, selectCount(60, 5)];
  const before = readCpuMs(pid);
  const ms = await measureDuration(() => sleep(seconds * 1000));
  yield buildBelowLimitRow(40, "Idle memory", "MiB", readResidentMiB(pid));
  yield buildBelowLimitRow(0.5, `Idle CPU over ${seconds} s, of one core`, "%", (100 * (readCpuMs(pid) - before)) / ms);
}
