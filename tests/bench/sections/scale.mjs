// The same work on a small home and on a large one. Each has a chain of its own, so neither reads the other's blocks.
import { statSync } from "node:fs";
import { startBrowser } from "../../support/browser.mjs";
import { startMcp } from "../clients.mjs";
import { buildUntimedRow } from "../coverage.mjs";
import { copyHistory } from "../history.mjs";
import { COMMANDS, FINAL_JOBS, READ_JOBS, WRITE_JOBS } from "../jobs.mjs";
import {
  sampleInterleaved,
  computeMedian,
  computeMedians,
  createRange,
  readResidentMiB,
  measureDuration,
} from "../measure.mjs";
import { selectCount } from "../options.mjs";
import { formatAmount, buildGrowthLimitRow, buildGrowthRow, logProgress } from "../report.mjs";
import { openHome, createRecentEvent, startHome } from "../scale-home.mjs";
import { drainOperations, getLauncherCommand, measureStartTime } from "../world.mjs";

const SMALL_NODES = 17;
const NODES = Number(process.env.BENCH_NODES ?? selectCount(1000, 100));
const OPERATIONS = Number(process.env.BENCH_OPERATIONS ?? selectCount(1_000_000, 20_000));
const ROUNDS = selectCount(7, 2);
const MAX_SLOWDOWN = 2;
/** Caches fill further on a large journal, up to their fixed bounds. */
const MEMORY_GROWTH = 1.25;

export const title = `Scale: ${formatAmount(NODES)} nodes and ${formatAmount(OPERATIONS)} operations, copied from real rows in SQLite`;
export const columns = ["Large home", `Small home (${SMALL_NODES} nodes)`];

export async function* measureSection() {
  const homes = [await startHome(NODES, ROUNDS), await startHome(SMALL_NODES, ROUNDS)];
  const [large, small] = homes;
  const before = await measureMemoryAfterReads(large);
  logProgress("scale: copying operations");
  await copyHistory(large.app, large.actors, OPERATIONS);
  const journals = homes.map(({ app }) => statSync(app.getPath("journal.sqlite")).size / 2 ** 20);
  yield buildGrowthRow("Journal", "MiB", journals);
  const memory = [await measureMemoryAfterReads(large), before];
  yield buildGrowthLimitRow(
    MEMORY_GROWTH,
    "Memory after every read, beside the same tree before its history",
    "MiB",
    memory,
  );

  const starts = await sampleInterleaved(homes, { rounds: ROUNDS, warmUp: 1 }, ({ app }) => measureStartTime(app));
  yield buildGrowthLimitRow(MAX_SLOWDOWN, "`companion start`", "ms", starts.map(computeMedian));

  logProgress("scale: pages");
  const browser = await startBrowser();
  for (const home of homes) await openHome(home, browser);
  const definePageJob = ({ name }, index) => ({
    name: `Page ${name}`,
    repeats: 3,
    runJob: ({ pages }) => pages[index].replayRequests(),
  });
  yield* measureJobs(homes, large.pages.map(definePageJob), ROUNDS);
  logProgress("scale: tools");
  yield* measureJobs(homes, READ_JOBS, ROUNDS);
  yield* measureJobs(homes, WRITE_JOBS, ROUNDS);
  logProgress("scale: commands");
  for (const home of homes) home.lastEvent = await createRecentEvent(home.app);
  yield* measureJobs(homes, COMMANDS, ROUNDS);
  yield* measureJobs(homes, FINAL_JOBS, 1);
  const covered = [READ_JOBS, WRITE_JOBS, COMMANDS, FINAL_JOBS].flat().map(({ covers }) => covers);
  yield await buildUntimedRow(small, ["start", ...covered]);
}

async function measureMemoryAfterReads(home) {
  await home.app.restart();
  const mcp = await startMcp(getLauncherCommand(home.app));
  for (const round of createRange(3)) for (const job of READ_JOBS) await job.runJob({ ...home, mcp }, round);
  await mcp.close();
  return readResidentMiB(home.app.process.pid);
}

async function* measureJobs(homes, jobs, rounds) {
  const samples = new Map(jobs.map((job) => [job, homes.map(() => [])]));
  for (const round of createRange(rounds)) {
    for (const job of jobs) {
      const orderedHomes = round % 2 === 0 ? homes : homes.toReversed();
      for (const home of orderedHomes)
        samples.get(job)[homes.indexOf(home)].push(...(await sampleJob(job, home, round)));
    }
  }
  for (const [{ name }, results] of samples) {
    const row = buildGrowthLimitRow(MAX_SLOWDOWN, name, "ms", computeMedians(results, "ms"));
    const [large, small] = computeMedians(results, "bytes");
    const isExempt = !row.isMet && large > 0 && large >= MAX_SLOWDOWN * small;
    yield isExempt ? { ...row, target: `none: ${formatAmount(large / small)}× the output`, isMet: undefined } : row;
  }
}

async function sampleJob({ setUp, runJob, tearDown, repeats = 1 }, home, round) {
  const samples = [];
  await setUp?.(home, round);
  while (samples.length < repeats) {
    let bytes;
    const ms = await measureDuration(async () => (bytes = await runJob(home, round)));
    samples.push({ ms, bytes });
  }
  await tearDown?.(home, round);
  // One home's background work after a job must not slow the other home.
  await drainOperations(home.app);
  return samples;
}
