// Weakens each check in src/ in turn, and requires a test to fail. Compiling is slow, so all mutants go into one copy
// of the source, each behind a switch that `block.coinbase` turns on.
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

const COPY = "out/mutants";

/** Statements that enforce or record a rule without reverting by themselves. */
const STEP = new RegExp(
  String.raw`(?<=^ +|^ +if \(.*\) )(` +
    [
      String.raw`([\w.]+\.)?_?(check\w+|startSchedules|advance|enter|closePosition|slotOf)\(.*\)`,
      String.raw`Schedules\.\w+\(.*\)`,
      String.raw`revert IErrors\.\w+\(.*\)`,
      String.raw`.*(\.usedKeys\[.*|\.revoked|\.paused|\.exited|needsApproval|\.listsPayees|\.netDeposits) \+?= .*`,
      String.raw`(\+\+|--).*\.(epoch|openPositions)`,
      String.raw`delete .*`,
      String.raw`EXPECTED.*tstore\(0\)`,
    ].join("|") +
    ");$",
  "gm",
);
/** The condition of an `if` that reverts. */
const GUARD = /(?<=\bif \()([^;{]*?)(?=\)\s*\{?\s*revert IErrors)/g;
const BOUNDARY = { " > ": " >= ", " >= ": " > ", " < ": " <= ", " <= ": " < " };

const mutants = [];

function addMutant(file, description) {
  mutants.push({ id: mutants.length + 1, description: `${file}: ${description.replace(/\s+/g, " ")}` });
  return `uint160(address(block.coinbase)) == ${mutants.length}`;
}

/** The condition removed, without each of its alternatives, and with each bound off by one. */
function weakenings(condition) {
  const alternatives = /\([^)]*\|\|/.test(condition) ? [] : condition.split(" || ");
  const partial = alternatives.length < 2 ? [] : alternatives.map((_, i) => alternatives.toSpliced(i, 1).join(" || "));
  // One unit of gas more or less changes no rule.
  const bounds = condition.includes("gasleft()") ? [] : [...condition.matchAll(/ [<>]=? /g)];
  const shifted = bounds.map(
    ({ 0: operator, index }) => condition.slice(0, index) + BOUNDARY[operator] + condition.slice(index + operator.length),
  );
  return ["false", ...partial, ...shifted];
}

function instrument(file, source) {
  const guarded = source.replace(GUARD, (condition) =>
    weakenings(condition).reduce(
      (rest, weaker) => `${addMutant(file, `if (${condition}) -> if (${weaker})`)} ? (${weaker}) : ${rest}`,
      `(${condition})`,
    ),
  );
  const stepped = guarded.replace(STEP, (statement, _, ...match) => {
    const before = guarded.slice(0, match.at(-2));
    const alreadyCovered = statement.startsWith("revert") && /coinbase[^;{]*\{?\s*$/.test(before);
    return alreadyCovered ? statement : `{ if (!(${addMutant(file, `without ${statement}`)})) ${statement} }`;
  });
  return stepped.replaceAll(/\bpure\b/g, "view");
}

function prepare() {
  for (const directory of ["src", "test", "tools"]) {
    rmSync(join(COPY, directory), { recursive: true, force: true });
    cpSync(directory, join(COPY, directory), { recursive: true });
  }
  cpSync("foundry.toml", join(COPY, "foundry.toml"));
  rmSync(join(COPY, "node_modules"), { force: true });
  symlinkSync(resolve("node_modules"), join(COPY, "node_modules"));
  // The first does not run this source, and the second would fail because of the switches.
  for (const test of ["Artifacts", "Gas"]) rmSync(join(COPY, "test", `${test}.t.sol`));

  for (const file of readdirSync("src", { recursive: true }).sort()) {
    if (!file.endsWith(".sol") || file.startsWith("demo") || file === "Interface.sol") continue;
    writeFileSync(join(COPY, "src", file), instrument(file, readFileSync(join("src", file), "utf8")));
  }
}

function passes(id, filter) {
  const env = { ...process.env, FOUNDRY_BLOCK_COINBASE: `0x${id.toString(16).padStart(40, "0")}` };
  const args = ["test", "--fail-fast", "--threads", "1", filter, "StolenKeys"];
  const { status, stdout, stderr } = spawnSync("forge", args, { cwd: COPY, env, encoding: "utf8", maxBuffer: 2 ** 28 });
  if (status !== 0 && (id === 0 || !stdout.includes("[FAIL"))) throw new Error(`forge failed:\n${stdout}${stderr}`);
  return status === 0;
}

/** The slow suite runs only when the rest has found nothing. */
const survives = (id) => passes(id, "--no-match-contract") && passes(id, "--match-contract");

mkdirSync(COPY, { recursive: true });
prepare();
survives(0);

const chosen = mutants.filter(({ description }) => new RegExp(process.argv[2] ?? "").test(description));
let survivors = 0;
for (const { id, description } of chosen) {
  const survived = survives(id);
  if (survived) survivors += 1;
  console.log(`${survived ? "SURVIVED" : "caught  "} ${description}`);
}
console.log(`${chosen.length - survivors} of ${chosen.length} mutants caught`);
process.exitCode = survivors === 0 ? 0 : 1;
