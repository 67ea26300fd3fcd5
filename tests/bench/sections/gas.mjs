// `gasUsed` of whole transactions that the daemon, or the official facilitator, sent to the devnet.
import { startOfficialSeller } from "../../peers/official-x402.mjs";
import { submitDecision } from "../../support/approvals.mjs";
import { startCompanion } from "../../support/companion.mjs";
import { generateAddress, startDevnet } from "../../support/devnet.mjs";
import { buildFetchArguments, mineUntil, getOperationStatus } from "../../support/outcomes.mjs";
import { registerCleanup } from "../../support/scope.mjs";
import { buildAtMostRow, buildRow } from "../report.mjs";

export const title = "Gas";
export const columns = ["Companion", "Closest system, as published"];

const MAX_DEPTH = 8;
const PER_DAY = { perDay: { USDC: "0.5 USDC" } };

export async function* measureSection() {
  const chain = await startDevnet();
  const app = await startCompanion(chain);
  const seller = await registerCleanup(startOfficialSeller({ ...chain, payTo: generateAddress() }));

  async function waitForReceipt(operation) {
    const started = await operation;
    const hash = await mineUntil(app, async () => (await getOperationStatus(app, started)).transactionHash ?? false);
    return chain.owner.getTransactionReceipt({ hash });
  }
  /** Returns the gas used without the calldata cost, which varies with the zero bytes in keys and signatures. */
  async function measureExecutionGas(operation) {
    const { gasUsed, transactionHash: hash } = await waitForReceipt(operation);
    const { input } = await chain.owner.getTransaction({ hash });
    return Buffer.from(input.slice(2), "hex").reduce((gas, byte) => gas - (byte === 0 ? 4 : 16), Number(gasUsed));
  }
  const measureGas = async (operation) => Number((await waitForReceipt(operation)).gasUsed);
  const measureChildGas = (name, restrictions) => measureGas(app.createChild(name, "1 USDC", restrictions));
  const buildPurchase = (as) => buildFetchArguments(`${seller.url}/paid`, { as });
  const measureSettlementGas = (as) => measureGas(app.callUntilConfirmed("fetchPaid", buildPurchase(as)));
  const measureSwapGas = (as) =>
    measureGas(app.callUntilConfirmed("swap", { as, tokenIn: "USDC", amountIn: "10000", minAmountOut: "9000" }));

  yield buildAtMostRow(250_000, "The first funded child of a tree", "", await measureChildGas("research"), 3_556_781);
  yield buildAtMostRow(250_000, "A later one", "", await measureChildGas("analysis"), 3_556_781);
  yield buildAtMostRow(275_000, "A funded child with `perDay`", "", await measureChildGas("budgeted", PER_DAY));

  const toEmptyPayee = await measureSettlementGas("analysis");
  const settlement = await measureSettlementGas("research");
  yield buildAtMostRow(125_000, "x402 settlement from a child of the root", "", settlement, 252_702);
  yield buildRow("The same, to a payee that has no USDC yet", "", toEmptyPayee);
  yield buildAtMostRow(130_000, "Settlement under `perDay`", "", await measureSettlementGas("budgeted"));

  await measureChildGas("approved", { ...PER_DAY, approvalAbove: { USDC: "0.000001 USDC" } });
  const large = buildPurchase("approved");
  await submitDecision(app, (await app.runOperation("awaiting_approval", "fetchPaid", large)).approvalId);
  yield buildAtMostRow(140_000, "Settlement under `perDay`, with an approval", "", await measureGas(large));

  const path = [];
  while (path.length < MAX_DEPTH) {
    const as = path.join(".") || undefined;
    await app.createChild("division", `${10 - path.length} USDC`, { capabilities: ["pay", "delegate"] }, { as });
    path.push("division");
  }
  const perLevel =
    ((await measureSettlementGas(path.join("."))) - (await measureSettlementGas(path[0]))) / (MAX_DEPTH - 1);
  yield buildAtMostRow(6000, `Each further level, from depth 1 to ${MAX_DEPTH}`, "", perLevel);

  await measureChildGas("exchange", { capabilities: ["swap"] });
  yield buildRow("The first swap of a pool, and of its trader", "", await measureSwapGas());
  yield buildAtMostRow(
    210_000,
    "A child's swap into an asset that it does not hold",
    "",
    await measureSwapGas("exchange"),
    293_281,
  );
  yield buildAtMostRow(210_000, "A child's later swap", "", await measureSwapGas("exchange"), 293_281);

  const unnamed = await measureExecutionGas(app.createChild("nameless", "1 USDC"));
  await app.runOwnerAction("name", "team.eth");
  const named = await measureExecutionGas(app.createChild("labelled", "1 USDC"));
  yield buildAtMostRow(0, "What an ENS name adds to a new child, calldata aside", "", named - unnamed);
}
