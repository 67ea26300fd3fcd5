// Every tool and command, as jobs `{name, covers, runJob, setUp?, tearDown?, repeats?}`. `runJob(home, round)` returns
// the size of its output in bytes; `setUp` and `tearDown` take the same arguments and are not timed. `covers` is the
// tool name or the subcommand. A home comes from `scale-home.mjs`. Each round runs the jobs in order.
import assert from "node:assert/strict";
import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { buildPayment } from "../support/companion.mjs";
import { generateAddress } from "../support/devnet.mjs";
import { buildSpawnArguments, createSubmitCall } from "../support/workers.mjs";
import { RESEARCH } from "./history.mjs";
import { getWorkerName } from "./scale-home.mjs";

const PAYEE = generateAddress();
const TRADE = { tokenIn: "USDC", amountIn: "100000" };
const DEPOSIT = { maxAmount0: "1000", maxAmount1: "1000" };
const BUDGET = ["--limit", "2 USDC", "--funding", "1 USDC", "--yes"];
const BACKUP_OPTIONS = { env: { COMPANION_BACKUP_PASSPHRASE: "a passphrase for the benchmark" }, timeoutMs: 1_800_000 };

/** An input is a value, or a function of the home and the round. */
const resolveInput = (input, home, round) => (typeof input === "function" ? input(home, round) : input);
const formatTitle = (name, note) => `\`${name}\`${note ? `, ${note}` : ""}`;

function defineToolJob(name, input, note) {
  const runJob = async (home, round) => (await home.mcp.callForText(name, resolveInput(input, home, round))).length;
  return { name: formatTitle(name, note), covers: name, runJob };
}

const defineReadJob = (...jobArguments) => ({ ...defineToolJob(...jobArguments), repeats: 10 });

function defineOperationJob(name, input) {
  const runJob = async (home, round) =>
    JSON.stringify(await home.mcp.callUntilConfirmed(name, resolveInput(input, home, round))).length;
  return { ...defineToolJob(name), runJob };
}

/**
 * Defines a job that runs `subcommand` with the arguments `more`. The command must succeed, unless `prints` is a
 * pattern that its output must match instead. Other options are those of `Companion.runCli`.
 */
function defineCommandJob(subcommand, more = [], { note, prints, ...options } = {}) {
  async function runJob(home, round) {
    const args = [...subcommand.split(" "), ...resolveInput(more, home, round)];
    const { output, stdout } = await home.app[prints ? "runCli" : "runCliSuccessfully"](args, options);
    if (prints) assert.match(output, prints);
    return stdout.length;
  }
  return { name: formatTitle(`companion ${subcommand}`, note), covers: subcommand, runJob };
}

const defineRefusedJob = (subcommand, more, prints) =>
  defineCommandJob(subcommand, more, { prints, note: "until a used home refuses it" });
const defineOwnerJob = (action, more = []) =>
  defineCommandJob(`owner ${action}`, (...at) => [...resolveInput(more, ...at), "--yes"]);

const getChildName = (round) => `child-${round}`;
const getBackupPath = ({ app }) => join(app.dir, "backup");

export const READ_JOBS = [
  defineReadJob("getTree"),
  defineReadJob("getTree", ({ lastNode }) => ({ query: lastNode }), "one node"),
  defineToolJob("visualizeTree"),
  defineToolJob("visualizeTree", ({ lastNode }) => ({ query: lastNode }), "one node"),
  defineReadJob("getEffectivePolicy", ({ lastNode }) => ({ nodeId: lastNode })),
  defineReadJob("checkPolicy", ({ lastNode }) => ({ asset: "USDC", amount: "1", recipient: PAYEE, as: lastNode })),
  defineReadJob("getCapitalActivity"),
  defineReadJob("getCapitalActivity", { nodeId: "g0" }, "a subtree"),
  { ...defineReadJob("getCapitalActivity", ({ lastNode }) => ({ nodeId: lastNode }), "a node with none"), repeats: 2 },
  { ...defineReadJob("getCapitalActivity", { type: "refusal" }, "a rare type"), repeats: 2 },
  defineReadJob("getOperationStatus", { operationKey: "purchase-0" }),
  defineReadJob("readContent", { operationKey: "purchase-0" }),
  defineReadJob("getPaymentServices"),
  defineReadJob("quoteSwap", TRADE),
  defineReadJob("listWorkers"),
  defineReadJob("getWorkerSetup"),
  defineReadJob("getCapitalSetup"),
  defineReadJob("continueCapitalSetup", { waitSeconds: 0 }),
];

/** Makes an approval for the owner to decide. */
async function requestApproval(home) {
  const text = await home.mcp.callForText("sendPayment", buildPayment(PAYEE, "2", { as: "careful" }));
  home.approvalId = JSON.parse(text).approvalId ?? assert.fail(text);
  return text.length;
}

/** The model's reply is withheld until timing starts. Otherwise the worker would end before `waitWorker` is called. */
const waiting = {
  ...defineToolJob("waitWorker", {}, "from the model's call of `submitResult`"),
  setUp: ({ app }, round) => app.waitForModelRequest(getWorkerName(round)),
  async runJob({ mcp, answers }, round) {
    answers[round].open(createSubmitCall("Done."));
    const text = await mcp.callForText("waitWorker", { nodeIds: [getWorkerName(round)] });
    assert.match(text, /Done\./);
    return text.length;
  },
};

const selling = {
  ...defineCommandJob("seller", [], { note: "until it is ready" }),
  async runJob(home) {
    home.seller = home.app.spawnCli(["seller"]);
    await home.seller.waitForOutput(/INFO ready/, { everyMs: 1 });
    return home.seller.stdout.length;
  },
  tearDown: ({ seller }) => seller.close(),
};

export const WRITE_JOBS = [
  defineOperationJob("createChildVault", (_, round) => ({ name: getChildName(round), asset: "USDC", amount: "1000" })),
  defineOperationJob("allocateCapital", (_, round) => ({
    childId: getChildName(round),
    asset: "USDC",
    amount: "1000",
  })),
  defineOperationJob("tightenPolicy", (_, round) => ({
    nodeId: getChildName(round),
    restrictions: { maxPerAction: { USDC: "0.00001 USDC" } },
  })),
  defineOperationJob("revokeSubtree", (_, round) => ({ nodeId: getChildName(round) })),
  defineOperationJob("reclaimAssets", (_, round) => ({ nodeId: getChildName(round) })),
  defineOperationJob("purchaseService", RESEARCH),
  defineOperationJob("fetchPaid", ({ serviceUrl }) => ({ url: serviceUrl, maxAmount: RESEARCH.maxAmount })),
  defineOperationJob("sendPayment", { recipient: PAYEE, asset: "USDC", amount: "1" }),
  {
    // Both homes fill a page of this size, so a larger output cannot exempt the row from its target.
    ...defineToolJob("getTree", { limit: 10 }, "10 nodes, straight after a confirmed payment"),
    setUp: ({ mcp }) => mcp.callUntilConfirmed("sendPayment", buildPayment(PAYEE, "1")),
  },
  defineOperationJob("swap", { ...TRADE, minAmountOut: "90000" }),
  defineOperationJob("openPosition", DEPOSIT),
  defineOperationJob("increasePosition", DEPOSIT),
  defineOperationJob("collectFees"),
  defineOperationJob("closePosition"),
  defineOperationJob("spawnChild", (_, round) => buildSpawnArguments(getWorkerName(round), "1000")),
  waiting,
  defineToolJob("messageWorker", (_, round) => ({ nodeId: getWorkerName(round), message: "Go on." })),
  {
    ...defineToolJob("interruptWorker", (_, round) => ({ nodeId: getWorkerName(round) })),
    setUp: ({ app }, round) => app.waitForModelRequest(getWorkerName(round), 2),
  },
  defineToolJob("closeWorker", (_, round) => ({ nodeId: getWorkerName(round) })),
  {
    ...defineToolJob("prepareRootSetup", {}, "until a used home refuses it"),
    async runJob({ mcp }) {
      const { content } = await mcp.callRaw("prepareRootSetup", {
        budgetRaw: "2 USDC",
        fundingRaw: "1 USDC",
        openBrowser: false,
      });
      assert.match(content[0].text, /already has a budget/);
      return content[0].text.length;
    },
  },
];

export const COMMANDS = [
  defineCommandJob("status"),
  defineCommandJob("tree"),
  defineCommandJob("call getEffectivePolicy"),
  defineCommandJob("activity"),
  defineCommandJob("activity --totals"),
  defineCommandJob("activity --csv --limit 50"),
  defineCommandJob("approvals --all"),
  defineCommandJob("events --after", ({ lastEvent }) => [lastEvent]),
  defineCommandJob("dashboard --no-open"),
  defineCommandJob("token", ({ lastNode }) => [lastNode]),
  defineCommandJob("token --list"),
  defineCommandJob("token --revoke", ({ lastNode }) => [lastNode]),
  defineCommandJob("prepare-root"),
  defineCommandJob("key export --yes"),
  defineRefusedJob("key import", ({ wordsFile }) => [wordsFile], /a daemon is already running/),
  defineRefusedJob("setup", BUDGET, /already has a budget/),
  defineRefusedJob("owner create", BUDGET, /already has root/),
  // Without --keep the command creates its own home.
  defineRefusedJob("demo --keep", [], /already in use/),
  defineCommandJob("mcp settings"),
  defineCommandJob("mcp install"),
  defineCommandJob("mcp verify"),
  defineCommandJob("service install", [], { note: "with a stand-in for `systemctl`" }),
  // The command has finished with the home when it prints this, and the remaining time is Docker's.
  defineCommandJob("worker-image", ["codex", "0"], {
    prints: /Docker cannot be reached/,
    note: "until it looks for Docker",
  }),
  selling,
  // Mining advances the chain's clock, which may fail one of the command's checks.
  defineCommandJob("doctor", [], { prints: /^ok +binding/m }),
  defineCommandJob("check-codex", [], { note: "for built-in workers" }),
  defineCommandJob("deploy --yes", [], { note: "with nothing missing" }),
  defineOwnerJob("limit", (_, round) => [`${2000 + round} USDC`]),
  defineOwnerJob("fund", ["1 USDC"]),
  defineOwnerJob("withdraw", ["1 USDC"]),
  defineOwnerJob("mandate", (_, round) => [JSON.stringify({ maxPerAction: { USDT: `${200 + round} USDT` } })]),
  defineOwnerJob("pause", ({ lastNode }) => [lastNode]),
  defineOwnerJob("resume", ({ lastNode }) => [lastNode]),
  defineOwnerJob("revoke", ({ lateLeaves }, round) => [lateLeaves[round]]),
  defineOwnerJob("pool", (_, round) => ["--band", 3 + round]),
  { ...defineToolJob("sendPayment", {}, "until it awaits approval"), runJob: requestApproval },
  defineOwnerJob("reject", ({ approvalId }) => [approvalId]),
  { ...defineOwnerJob("approve", ({ approvalId }) => [approvalId]), setUp: requestApproval },
];

/** Jobs that move the whole journal, or after which the others would not work. The last ends the tree. */
export const FINAL_JOBS = [
  {
    ...defineCommandJob("backup"),
    async runJob(home) {
      await home.app.runCliSuccessfully(["backup", getBackupPath(home)], BACKUP_OPTIONS);
      return statSync(getBackupPath(home)).size;
    },
  },
  {
    ...defineCommandJob("restore"),
    async runJob(home) {
      await home.spare.runCliSuccessfully(["restore", getBackupPath(home)], BACKUP_OPTIONS);
      return statSync(home.spare.getPath("journal.sqlite")).size;
    },
    tearDown: (home) => [getBackupPath(home), home.spare.home].forEach((path) => rmSync(path, { recursive: true })),
  },
  { ...defineOwnerJob("name", ["team.eth"]), repeats: 7 },
  { ...defineOwnerJob("guardrails", ["{}"]), repeats: 7 },
  { ...defineOwnerJob("rebind", () => [generateAddress()]), repeats: 7 },
  defineOwnerJob("exit"),
];
