// Runs the sections in turn. Tables go to standard output, and progress to standard error.
import { availableParallelism, cpus, loadavg } from "node:os";
import { options } from "./options.mjs";

// After the options, so that --help needs no installed package.
const { formatLogs } = await import("../support/process.mjs");
const { runInScope } = await import("../support/scope.mjs");
const { printTable, logProgress } = await import("./report.mjs");

const conditions = [
  `${availableParallelism()} cores of ${cpus()[0].model.trim()}`,
  `load ${loadavg()[0].toFixed(1)} at the start`,
  `Node ${process.versions.node}`,
  options.rpcDelayMs > 0 && `${options.rpcDelayMs} ms added to each RPC round trip`,
  options.quick && "a quick run with small counts",
];
console.log(`${conditions.filter(Boolean).join("; ")}.`);

for (const name of options.sections) {
  logProgress(name);
  const section = await import(`./sections/${name}.mjs`);
  const rows = [];
  await runInScope(async () => {
    try {
      for await (const row of section.measureSection()) rows.push(row);
    } catch (error) {
      console.error(`${name} broke off:`, error, `\n${formatLogs(15)}`);
      rows.push({ work: "The section broke off here", ours: "", isMet: false });
      process.exitCode = 1;
    }
  });
  printTable(section, rows);
  if (options.check && rows.some(({ isMet }) => isMet === false)) process.exitCode = 1;
}
// Idle connections would keep the process for some seconds more.
process.stdout.write("", () => process.exit());
