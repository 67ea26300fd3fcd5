// Many children at once, on a chain that makes blocks by the clock.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { runInScope } from "../../support/scope.mjs";
import { waitUntil } from "../../support/wait.mjs";
import { startMcp } from "../clients.mjs";
import { createRange, measureDuration } from "../measure.mjs";
import { selectCount } from "../options.mjs";
import { buildAtMostRow, buildRow } from "../report.mjs";
import { getLauncherCommand, startDaemon, startNetwork, readTreeOnChain } from "../world.mjs";

export const title = "A burst";

const CHILDREN = 100;
const BLOCK_SECONDS = 2;

export async function* measureSection() {
  const [trials, count] = [[], selectCount(4, 1)];
  for (const index of createRange(count)) trials.push(await runInScope(() => runBurst(index / count)));
  const getMaximum = (field) => Math.max(...trials.map((trial) => trial[field]));
  const work = `Blocks for ${CHILDREN} children requested at once, ${BLOCK_SECONDS} s each, worst of ${count}`;
  yield buildAtMostRow(4, work, "", getMaximum("blocks"));
  yield buildRow("Until every caller has its answer", "s", getMaximum("ms") / 1000);
  yield buildRow("Transactions", "", getMaximum("transactions"));
}

/** The requests go out at `phase`, from 0 to 1, between two blocks. */
async function runBurst(phase) {
  const network = await startNetwork();
  const [{ chain }, app] = [network, await startDaemon(network)];
  const ours = await startMcp(getLauncherCommand(app));
  const getHeadNumber = async () => Number(await chain.owner.getBlockNumber());
  await chain.callRpc("evm_setIntervalMining", BLOCK_SECONDS);
  const before = await getHeadNumber();
  await waitUntil(async () => (await getHeadNumber()) > before);
  await sleep(phase * BLOCK_SECONDS * 1000);

  const createChild = (index) =>
    ours.callUntilConfirmed("createChildVault", { name: `c${index}`, asset: "USDC", amount: "0.5 USDC" });
  const first = await getHeadNumber();
  const ms = await measureDuration(() => Promise.all(createRange(CHILDREN).map(createChild)));
  const blocks = (await getHeadNumber()) - first;
  const tree = await readTreeOnChain(app);
  assert.equal(tree.nodeCount, CHILDREN + 1);
  return { ms, blocks, transactions: await chain.owner.getTransactionCount({ address: tree.operator }) };
}
