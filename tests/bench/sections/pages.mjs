// Every page of the dashboard, on a home with some nodes and some history.
import { startBrowser } from "../../support/browser.mjs";
import { makeHistory } from "../history.mjs";
import { sampleInterleaved, computeMedian, measureMedianTimes } from "../measure.mjs";
import { selectCount } from "../options.mjs";
import { discoverPages } from "../pages.mjs";
import { formatAmount, buildBelowLimitRow } from "../report.mjs";
import { drainOperations, populateTree, startDaemon, startNetwork } from "../world.mjs";

export const title = "Dashboard pages, with 32 nodes";
export const columns = ["Document and data served", "Full load in Chromium (no target)"];

export async function* measureSection() {
  const app = await startDaemon(await startNetwork());
  await populateTree(app, 31);
  await makeHistory(app);
  const pages = await discoverPages(await startBrowser(), app);
  await drainOperations(app);
  const serving = pages.map(({ replayRequests }) => replayRequests);
  const served = await measureMedianTimes(serving, { rounds: selectCount(51, 5), warmUp: 2 });
  const shown = await sampleInterleaved(pages, { rounds: selectCount(5, 1) }, ({ measurePageLoad }) =>
    measurePageLoad(),
  );
  for (const [index, { name }] of pages.entries()) {
    yield {
      ...buildBelowLimitRow(20, name, "ms", served[index]),
      peer: formatAmount(computeMedian(shown[index]), "ms"),
    };
  }
}
