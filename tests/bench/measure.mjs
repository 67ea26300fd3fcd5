// Timing, statistics, and process metrics from Linux's /proc.
import { readdirSync, readFileSync } from "node:fs";

/** Returns the percentile `percent` of `values`, by the nearest-rank method. */
export function computePercentile(values, percent) {
  return values.toSorted((a, b) => a - b)[Math.ceil((values.length * percent) / 100) - 1];
}

export const computeMedian = (values) => computePercentile(values, 50);

export const createRange = (count) => Array.from({ length: count }, (_, index) => index);

/** Returns the duration of `action` in milliseconds. */
export async function measureDuration(action) {
  const startedAt = performance.now();
  await action();
  return performance.now() - startedAt;
}

/**
 * Returns each side's results of `sample(side, round)`. The sides alternate in a rotating order, so that a change in
 * the machine's load affects all equally. The results of the `warmUp` rounds are dropped.
 */
export async function sampleInterleaved(sides, { rounds, warmUp = 0 }, sample) {
  const results = sides.map(() => []);
  for (const round of createRange(warmUp + rounds)) {
    for (const turn of createRange(sides.length)) {
      const index = (round + turn) % sides.length;
      const result = await sample(sides[index], round);
      if (round >= warmUp) results[index].push(result);
    }
  }
  return results;
}

/** Returns each action's median duration in milliseconds; see `sampleInterleaved`. */
export const measureMedianTimes = async (actions, rounds) =>
  (await sampleInterleaved(actions, rounds, measureDuration)).map(computeMedian);

/** The median of one field of each side's results. */
export const computeMedians = (results, field) =>
  results.map((samples) => computeMedian(samples.map((sample) => sample[field])));

/** Runs `action(index)` `count` times, with at most `concurrency` calls in progress. */
export async function runInParallel(count, concurrency, action) {
  let next = 0;
  await Promise.all(
    createRange(concurrency).map(async () => {
      while (next < count) await action(next++);
    }),
  );
}

/** Resident memory, with the pages of the program's own file. */
export const readResidentMiB = (pid) =>
  Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;

export const countOpenFiles = (pid) => readdirSync(`/proc/${pid}/fd`).length;

/** User and system time of all threads, to the 10 ms in which Linux reports it. */
export function readCpuMs(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
  return (Number(fields[11]) + Number(fields[12])) * 10;
}
