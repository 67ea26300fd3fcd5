// How fast invalid requests are refused, and how much one node's request flood slows its sibling.
import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { buildPayment } from "../../support/companion.mjs";
import { generateAddress } from "../../support/devnet.mjs";
import { BAD_ARGUMENTS, issueCredential } from "../../support/requests.mjs";
import { deferCleanup } from "../../support/scope.mjs";
import { fetchByteCount, sendHttpRequest } from "../clients.mjs";
import { measureMedianTimes, readResidentMiB } from "../measure.mjs";
import { selectCount } from "../options.mjs";
import { formatAmount, buildRow, buildBelowLimitRow } from "../report.mjs";
import { drainOperations, startDaemon, startNetwork } from "../world.mjs";

export const title = "Bad requests and floods";
export const columns = ["Companion", "With no flood"];

/** More than the daemon lets one caller have in progress. */
const CONCURRENCY = 600;
const PAYEE = generateAddress();
const FLOODS = {
  reads: { tool: "getTree", input: {} },
  "refused payments": { tool: "sendPayment", input: buildPayment(PAYEE, "99 USDC"), isKeyed: true },
  payments: { tool: "sendPayment", input: buildPayment(PAYEE, "1"), isKeyed: true },
};

export async function* measureSection() {
  const app = await startDaemon(await startNetwork());
  for (const name of ["noisy", "quiet"]) await app.createChild(name, "1 USDC");
  const [noisy, quiet] = [await issueCredential(app, "noisy"), await issueCredential(app, "quiet")];
  const getToolUrl = (tool) => `${app.origin}/v1/tools/${tool}`;

  for (const [name, body] of Object.entries(BAD_ARGUMENTS)) {
    const sendInvalidRequest = async () =>
      assert.equal((await sendHttpRequest(getToolUrl("getTree"), { token: noisy, body })).status, 400);
    const [ms] = await measureMedianTimes([sendInvalidRequest], { rounds: selectCount(21, 3) });
    yield buildBelowLimitRow(50, `Refusing a request that is ${name}`, "ms", ms);
  }

  const readTree = () => fetchByteCount(getToolUrl("getTree"), { token: quiet, body: "{}" });
  const sendPayment = () =>
    app.callUntilConfirmed("sendPayment", buildPayment(PAYEE, "1", { waitSeconds: 280 }), { token: quiet });
  const sampleLatencies = () => measureMedianTimes([readTree, sendPayment], { rounds: selectCount(11, 2) });
  const baseline = await sampleLatencies();
  for (const [name, { tool, ...flood }] of Object.entries(FLOODS)) {
    const workerData = { url: getToolUrl(tool), token: noisy, width: CONCURRENCY, ...flood };
    const flooder = new Worker(new URL("../flooder.mjs", import.meta.url), { workerData });
    deferCleanup(() => flooder.terminate());
    await sleep(2000);
    const [readMs, payMs] = await sampleLatencies();
    flooder.postMessage("stop");
    const [statuses] = await once(flooder, "message");
    const answers = Object.entries(statuses).map(([status, count]) => `${formatAmount(count)} × HTTP ${status}`);
    yield buildBelowLimitRow(
      100,
      `A sibling's read while one node keeps ${CONCURRENCY} ${name} going (${answers.join(", ")})`,
      "ms",
      readMs,
      baseline[0],
    );
    yield buildBelowLimitRow(5000, "Its payment, until confirmed", "ms", payMs, baseline[1]);
    await drainOperations(app);
  }
  yield buildRow("Memory afterwards", "MiB", readResidentMiB(app.process.pid));
}
