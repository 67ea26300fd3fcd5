// A home for the jobs of the scale section, with every node and operation that they refer to.
import assert from "node:assert/strict";
import { join } from "node:path";
import { Companion } from "../support/companion.mjs";
import { exportMnemonic } from "../support/outcomes.mjs";
import { User } from "../support/user.mjs";
import { createDeferredStep, waitForever, startTeam } from "../support/workers.mjs";
import { openEvents, startMcp } from "./clients.mjs";
import { makeHistory, RESEARCH } from "./history.mjs";
import { createRange } from "./measure.mjs";
import { discoverPages } from "./pages.mjs";
import { logProgress } from "./report.mjs";
import { listAllNodes, populateTree, getLauncherCommand, startNetwork } from "./world.mjs";

export const getWorkerName = (round) => `worker-${round}`;

/**
 * `lastNode` and `lateLeaves` are the tree's last nodes, which a search reaches last. `lastNode` is not among the
 * `actors`, so a search for its activity never fills a page and cannot stop early. `answers` has a deferred model step
 * for each round's worker.
 */
export async function startHome(nodeCount, rounds) {
  logProgress(`scale: growing ${nodeCount} nodes`);
  const { chain, rpcUrl } = await startNetwork();
  const answers = createRange(rounds).map(createDeferredStep);
  const steps = Object.fromEntries(answers.map((answer, round) => [getWorkerName(round), [answer, waitForever]]));
  // This user's HOME and stub programs isolate the commands from the machine's own MCP clients, systemd and Docker.
  const user = new User(chain, chain.createWallet(0));
  const env = { ...user.env, DOCKER_HOST: `unix://${join(user.dir, "no-docker")}` };
  const app = await startTeam(chain, "anthropic", steps, { config: { rpcUrl }, env });
  await populateTree(app, nodeCount);
  await makeHistory(app);

  const nodes = await listAllNodes(app);
  const leaves = nodes.map(({ name }) => name).filter((name) => name.includes("."));
  const [lastNode, ...lateLeaves] = leaves.toReversed().slice(0, rounds + 1);
  assert.equal(lateLeaves.length, rounds, "BENCH_NODES leaves too few nodes to revoke one in each round.");
  const actors = nodes.filter(({ name }) => name !== "root" && name !== lastNode);
  const wordsFile = user.writeFile("words", await exportMnemonic(app));
  return { app, actors, lastNode, lateLeaves, answers, wordsFile, spare: new Companion() };
}

/** Adds the state that does not survive a restart of the daemon. */
export async function openHome(home, browser) {
  const { app } = home;
  home.mcp = await startMcp(getLauncherCommand(app));
  home.pages = await discoverPages(browser, app);
  home.serviceUrl = (await app.callUntilConfirmed("purchaseService", RESEARCH)).url;
}

/** Causes an event and returns its id. */
export async function createRecentEvent(app) {
  const events = await openEvents(app);
  await app.callExpectingError("INVALID_ARGUMENT", "sendPayment", {});
  let text = "";
  for await (const chunk of events.pipeThrough(new TextDecoderStream())) {
    const [, id] = /^id: ?(\d+)\n/m.exec((text += chunk)) ?? [];
    if (id) return id;
  }
  assert.fail(`The events ended with no id: ${text}`);
}
