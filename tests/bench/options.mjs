// The command line of scripts/bench.
import { parseArgs } from "node:util";

/** Each section is a module in sections/. */
const SECTIONS = {
  gas: "whole transactions, through the daemon",
  launcher: "from spawn to tools/list, and memory",
  reads: "a read through launcher and daemon",
  purchases: "from a 402 to the paid request, purchases a second, RPC round trips",
  tree: "getTree of 256 nodes, and visualizeTree of 32",
  burst: "100 children at once, with 2 s blocks",
  daemon: "from start to ready, idle memory and idle CPU",
  pages: "every page of the dashboard",
  floods: "oversized, nested and flooding requests",
  scale: "every tool, command and page, on a small home and a large one",
  soak: "mixed work for BENCH_SOAK_MINUTES (default 20)",
};
const LONG_SECTIONS = ["scale", "soak"];

const USAGE = `usage: scripts/bench [SECTION...] [--quick] [--rpc-delay MS] [--check]

${Object.entries(SECTIONS)
  .map(([name, about]) => `  ${name.padEnd(11)}${about}`)
  .join("\n")}

Without a SECTION it runs all but ${LONG_SECTIONS.join(" and ")}; "all" runs those too.

  --quick         Small counts and short runs: it tries the script, and its figures mean little
  --rpc-delay MS  Add this to each round trip to the RPC node, such as 50
  --check         Exit with 1 if a target is not met

COMPANION_BIN_DIR names binaries to measure in place of a fresh release build.
BENCH_NODES and BENCH_OPERATIONS set the size of the large home.`;

function parseOptions() {
  const flag = { type: "boolean", default: false };
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { quick: flag, check: flag, help: { ...flag, short: "h" }, "rpc-delay": { type: "string", default: "0" } },
  });
  if (values.help) exitWithMessage(0, USAGE);
  const names = Object.keys(SECTIONS);
  const named = positionals.flatMap((name) => (name === "all" ? names : [name]));
  for (const name of named) if (!names.includes(name)) throw new Error(`There is no section named ${name}.`);
  if (!/^\d+$/.test(values["rpc-delay"])) throw new Error("--rpc-delay takes whole milliseconds.");
  const sections = named.length > 0 ? named : names.filter((name) => !LONG_SECTIONS.includes(name));
  return { ...values, sections, rpcDelayMs: Number(values["rpc-delay"]) };
}

function exitWithMessage(code, text) {
  (code === 0 ? console.log : console.error)(text);
  process.exit(code);
}

export const options = (() => {
  try {
    return parseOptions();
  } catch (error) {
    return exitWithMessage(2, `${error.message}\n\n${USAGE}`);
  }
})();

/** Returns `quick` under `--quick`, and otherwise `full`. */
export const selectCount = (full, quick) => (options.quick ? quick : full);
