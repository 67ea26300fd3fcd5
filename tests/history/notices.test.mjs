// `notifyCommand` runs for what needs the owner, with the event on its standard input.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createHttpError } from "../peers/model.mjs";
import {
  waitUntil,
  parseJsonLines,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  createTempDirectory,
  test,
} from "../support/index.mjs";
import { buildFetchArguments, getOperator, PRICE } from "../support/outcomes.mjs";
import { openSeller } from "../support/sellers.mjs";
import { startTeam } from "../support/workers.mjs";

const chain = await startDevnet();

/**
 * Creates a `notifyCommand` that records its input. `waitForNotice(type)` waits for the next notice and asserts its
 * type.
 */
function createNoticeRecorder() {
  const file = join(createTempDirectory(), "notices");
  const listNotices = () => parseJsonLines(existsSync(file) ? readFileSync(file, "utf8") : "");
  let taken = 0;
  async function waitForNotice(type) {
    const notice = await waitUntil(() => listNotices()[taken] ?? false);
    taken++;
    assert.equal(notice.type, type, JSON.stringify(notice));
    return notice;
  }
  return { notifyCommand: `cat >> '${file}'`, waitForNotice };
}

async function requestApproval(app, operationKey) {
  return (
    await app.runOperation("awaiting_approval", "sendPayment", buildPayment(generateAddress(), PRICE, { operationKey }))
  ).approvalUrl;
}

test("the owner hears of approvals, undelivered purchases, near expiry, failed workers and low gas, and of nothing else", async () => {
  const { notifyCommand, waitForNotice } = createNoticeRecorder();
  const app = await startTeam(chain, "anthropic", { doomed: [createHttpError(400)] }, { config: { notifyCommand } });
  await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), PRICE));

  const onPaid = ({ settlePayment, response }) => settlePayment().then(() => response.writeHead(403).end());
  const seller = await openSeller(chain, { onPaid });
  await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url, { operationKey: "lost" }));
  assert.equal((await waitForNotice("paid_not_delivered")).operationKey, "lost");

  await app.createChild("brief", "1 USDC", { expiresAt: (await chain.getTimestamp()) + 3600 });
  assert.equal((await waitForNotice("near_expiry")).node, "brief");

  await app.spawnWorker("doomed", "0");
  assert.match(JSON.stringify(await waitForNotice("worker_failed")), /doomed/);

  await app.runOwnerAction("guardrails", { allowRecipients: [] });
  const approvalUrl = await requestApproval(app, "$(false); `false`");
  const asked = await waitForNotice("approval_requested");
  assert.deepEqual([asked.approvalUrl, asked.operationKey], [approvalUrl, "$(false); `false`"]);

  const operator = await getOperator(app);
  await chain.callRpc("anvil_setBalance", operator, "0x0");
  await app.syncWithChain();
  assert.ok((await waitForNotice("low_gas")).message.includes(operator));
});

test("a command that fails or cannot be run stops no work", async () => {
  const app = await startCompanion(chain);
  await app.runOwnerAction("guardrails", { allowRecipients: [] });
  for (const [notifyCommand, complaint] of [
    ["exit 3", /notifyCommand failed/],
    [[app.getPath("missing")], /notifyCommand cannot be run/],
  ]) {
    app.updateConfig({ notifyCommand });
    await app.restart();
    await requestApproval(app, String(complaint));
    await app.process.waitForOutput(complaint);
    await app.callUntilConfirmed("purchaseService", { serviceId: "research", maxAmount: PRICE });
  }
});

test("a notice that a crash interrupted is given after the restart", async () => {
  const { notifyCommand, waitForNotice } = createNoticeRecorder();
  const app = await startCompanion(chain, { config: { notifyCommand: "echo notifying >&2; exec sleep 30" } });
  await app.runOwnerAction("guardrails", { allowRecipients: [] });
  await requestApproval(app, "interrupted");
  await app.process.waitForOutput(/notifying/);
  await app.kill();
  app.updateConfig({ notifyCommand });
  await app.start();
  assert.equal((await waitForNotice("approval_requested")).operationKey, "interrupted");
});
