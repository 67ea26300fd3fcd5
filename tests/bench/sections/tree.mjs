// Reading and drawing large trees.
import assert from "node:assert/strict";
import { runInScope } from "../../support/scope.mjs";
import { startMcp } from "../clients.mjs";
import { sampleInterleaved, computeMedian, measureMedianTimes, measureDuration } from "../measure.mjs";
import { selectCount } from "../options.mjs";
import { buildAtMostRow, buildRow, buildBelowLimitRow } from "../report.mjs";
import {
  populateTree,
  getLauncherCommand,
  buildNodeWallet,
  startDaemon,
  startNetwork,
  readTreeOnChain,
} from "../world.mjs";

export const title = "Trees";

const NODES = 256;
const DRAWN_NODES = 32;

export async function* measureSection() {
  yield* await runInScope(measureReading);
  yield* await runInScope(measureDrawing);
}

async function measureReading() {
  const network = await startNetwork({ counts: true });
  const [app, stranger] = [await startDaemon(network), await startDaemon(network)];
  await populateTree(app, NODES);
  const { id, vault } = await app.getNode();
  const { number } = await readTreeOnChain(app);
  const servers = [getLauncherCommand(app), getLauncherCommand(stranger), await buildNodeWallet(network)];
  const [ours, other, wallet] = await Promise.all(servers.map(startMcp));
  const createReader = (side, input) => async () =>
    assert.equal((await side.callTool("getTree", { ...input, limit: NODES })).nodes.length, NODES);
  const [warm, direct] = [createReader(ours), createReader(wallet, { tree: number })];
  const [byId, byVault] = [id, vault].map((query) => createReader(other, { query }));

  const { link } = network;
  /** Counting round trips suspends the link, so the daemons must resynchronize before the next count. */
  async function countRoundTrips(action) {
    await Promise.all([app, stranger].map((it) => it.sendHttp("/v1/refresh", { json: {} })));
    return link.countRoundTrips(action);
  }
  const rows = [
    buildAtMostRow(
      2,
      `RPC round trips of \`getTree\`, ${NODES} nodes, cold, by id`,
      "",
      await countRoundTrips(byId),
      await countRoundTrips(direct),
    ),
    buildAtMostRow(2, "The same, by vault address", "", await countRoundTrips(byVault)),
    buildAtMostRow(0, "The same, warm", "", await countRoundTrips(warm), await countRoundTrips(direct)),
  ];
  const times = await measureMedianTimes([warm, byId, direct], { rounds: selectCount(21, 3), warmUp: 2 });
  rows.push(buildRow("Its time, warm", "ms", times[0], times[2]), buildRow("Its time, cold", "ms", times[1], times[2]));
  await Promise.all([app.stop(), stranger.stop()]);
  const fromStart = await link.countRoundTrips(() => app.start().then(warm));
  return [...rows, buildRow("Round trips from a daemon's spawn to its own tree, with all its checks", "", fromStart)];
}

async function measureDrawing() {
  const app = await startDaemon(await startNetwork());
  await populateTree(app, DRAWN_NODES);
  const ours = await startMcp(getLauncherCommand(app));
  // Each picture is of a new block, so that none could come from a cache.
  const [times] = await sampleInterleaved([ours], { rounds: selectCount(22, 4) }, async () => {
    await app.syncWithChain();
    return measureDuration(() => ours.callForText("visualizeTree"));
  });
  return [
    buildBelowLimitRow(100, `\`visualizeTree\` of ${DRAWN_NODES} nodes`, "ms", computeMedian(times.slice(1))),
    buildBelowLimitRow(100, "The same, a daemon's first", "ms", times[0]),
  ];
}
