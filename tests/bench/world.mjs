// The chain, the daemon and the baseline that the sections measure.
import { watch } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { getAnvilAccount } from "../peers/chain.mjs";
import { startCompanion } from "../support/companion.mjs";
import { contracts } from "../support/contracts.mjs";
import { startDevnet } from "../support/devnet.mjs";
import { mineUntil } from "../support/outcomes.mjs";
import { LAUNCHER } from "../support/process.mjs";
import { registerCleanup, createTempDirectory } from "../support/scope.mjs";
import { runInParallel, createRange } from "./measure.mjs";
import { options } from "./options.mjs";
import { startRpcLink } from "./rpc-link.mjs";

const GROUP_SIZE = 16;

/**
 * Starts a devnet and returns the `rpcUrl` that both sides use. That URL is a proxy, `link`, if a delay is configured
 * or `counts` is set to count round trips. Other options are those of `startDevnet`.
 */
export async function startNetwork({ counts = false, ...devnet } = {}) {
  const chain = await startDevnet(devnet);
  const link = (counts || options.rpcDelayMs > 0) && (await registerCleanup(startRpcLink(chain, options.rpcDelayMs)));
  return { chain, link, rpcUrl: link ? link.url : chain.rpcUrl };
}

/** A `--dev` daemon with a new home and root. */
export const startDaemon = ({ chain, rpcUrl }) => startCompanion(chain, { config: { rpcUrl } });

/** Returns the command of Companion's MCP server, for `startMcp`. */
export const getLauncherCommand = (app) => ({ command: LAUNCHER, args: [app.home] });

/** Builds the standalone Node server, which signs with its own key. The devnet funds that key with USDC. */
export function buildNodeWallet({ chain: { chainId, usdc }, rpcUrl }) {
  const abi = contracts.Lens.abi.filter(({ name }) => name === "readTree");
  return bundleServer("wallet", {
    rpcUrl,
    chainId,
    usdc,
    key: getAnvilAccount(1).key,
    lens: { ...contracts.Lens, abi },
  });
}

/** Builds the Node equivalent of the launcher. `client` is `"fetch"` or `"http"`. */
export const buildNodeProxy = ({ origin, token }, client = "fetch") => bundleServer("proxy", { origin, token, client });

async function bundleServer(name, settings) {
  const outfile = join(createTempDirectory(), `${name}.mjs`);
  const entryPoints = [fileURLToPath(new URL(`baseline/${name}.mjs`, import.meta.url))];
  await build({ entryPoints, outfile, bundle: true, minify: true, platform: "node", format: "esm" });
  return { command: process.execPath, args: [outfile], env: { BASELINE: JSON.stringify(settings) } };
}

/** Grows a new tree to `count` nodes: groups `g0`, `g1`… under the root, each with children `n1`, `n2`… */
export async function populateTree(app, count) {
  const createChild = (name, amount, more) =>
    app.createChild(name, amount, { capabilities: ["pay", "delegate"] }, { waitSeconds: 280, ...more });
  const isGroup = (index) => index % GROUP_SIZE === 0;
  const [groups, leaves] = [true, false].map((wanted) => createRange(count - 1).filter((it) => isGroup(it) === wanted));
  const getGroupName = (index) => `g${Math.floor(index / GROUP_SIZE)}`;
  await runInParallel(groups.length, 200, (at) => createChild(getGroupName(groups[at]), "0.5 USDC"));
  await runInParallel(leaves.length, 200, (at) =>
    createChild(`n${leaves[at] % GROUP_SIZE}`, "0.02 USDC", { as: getGroupName(leaves[at]) }),
  );
  await drainOperations(app);
}

/** Lists every node of the tree, in creation order. */
export async function listAllNodes(app) {
  const nodes = [];
  let cursor;
  do {
    const page = await app.callSuccessfully("getTree", { limit: 1000, cursor });
    nodes.push(...page.nodes);
    cursor = page.nextCursor;
  } while (cursor);
  return nodes;
}

/** Reads the daemon's tree directly from the chain. */
export const readTreeOnChain = async (app) => (await app.chain.readTree((await app.getNode()).vault)).tree;

/** Mines until every operation is final, so that the daemon has nothing left to do while something else is timed. */
export function drainOperations(app) {
  return mineUntil(app, async () => {
    const { openOperations, waitingApprovals } = (await app.sendHttp("/v1/status")).json;
    return openOperations === waitingApprovals;
  });
}

/** Stops the daemon, starts it again, and returns the milliseconds from the spawn until its ready file exists. */
export async function measureStartTime(app, startOptions) {
  await app.stop();
  const watcher = watch(app.home);
  const ready = new Promise((resolve) =>
    watcher.on(
      "change",
      (_event, name) => name === "mcp-ready.json" && app.hasFile(name) && resolve(performance.now()),
    ),
  );
  const began = performance.now();
  try {
    await app.start(startOptions);
    return (await ready) - began;
  } finally {
    watcher.close();
  }
}
