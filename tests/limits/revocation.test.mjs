// How credentials and dashboard sessions end: at sign-out, by revocation, by expiry, and with their node.
import assert from "node:assert/strict";
import { signDecision } from "../support/approvals.mjs";
import {
  waitUntil,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { getOperator, getOperationStatus } from "../support/outcomes.mjs";
import { issueCredential } from "../support/requests.mjs";
import { DAY_SECONDS, HOUR_SECONDS } from "../support/schedules.mjs";
import { assertFailed } from "../support/user.mjs";

const chain = await startDevnet();

/** Signs in as the dashboard does, and returns the call options of that session. */
async function openSession(app) {
  const code = new URL((await app.runCliSuccessfully(["dashboard", "--json"])).json.url).hash.slice(1);
  const { headers, json } = await app.sendHttp("/v1/login", { token: null, json: { code } });
  const [cookie] = headers.get("set-cookie").split(";");
  return { token: null, headers: { cookie, "x-companion-session": json.session } };
}

/** Funds a child with 1 USDC, and returns the call options of a token that `companion token` issues with `flags`. */
async function createAgent(app, name, ...flags) {
  await app.createChild(name, "1 USDC");
  return { token: (await app.runCliSuccessfully(["token", name, ...flags])).stdout.trim() };
}

const listCredentials = async (app) => (await app.runCliSuccessfully(["token", "--list", "--json"])).json.credentials;

async function assertAccepted(app, options) {
  const args = buildPayment(generateAddress(), "1");
  await app.callUntilConfirmed("sendPayment", args, options);
  assert.equal(await chain.getBalance(args.recipient), 1n);
}

async function assertRejected(app, options) {
  const args = buildPayment(generateAddress(), "1");
  const { hint } = await app.callExpectingError("UNAUTHORIZED", "sendPayment", args, options);
  assert.equal((await app.sendHttp("/v1/totals", options)).status, 401);
  assert.equal(await chain.getBalance(args.recipient), 0n);
  if (!options.token) return;
  assert.match(hint, /ask the owner for a new token/i);
  assert.doesNotMatch(hint, /root-session/);
}

test("signing out ends that session in the daemon, also for a copy and after a restart", async () => {
  const app = await startCompanion(chain);
  const [ended, other] = [await openSession(app), await openSession(app)];
  await assertAccepted(await app.restart(), ended);

  assert.equal((await app.sendHttp("/v1/logout", { ...ended, json: {} })).status, 200);
  await assertRejected(app, ended);
  await app.kill();
  await assertRejected(await app.start(), ended);
  await assertAccepted(app, other);
  assert.equal((await listCredentials(app)).length, 1);
});

test("token --list shows each node token and session, and no secret", async () => {
  const app = await startCompanion(chain);
  assert.deepEqual(await listCredentials(app), []);
  const agents = [
    await createAgent(app, "permanent"),
    await createAgent(app, "hourly", "--expires", "2h"),
    await createAgent(app, "weekly", "--expires", "7d"),
  ];
  const session = await openSession(app);

  const credentials = await listCredentials(await app.restart());
  const summarizeCredential = ({ type, node, createdAt, expiresAt }) => [
    type === "session" ? type : node,
    expiresAt && (Date.parse(expiresAt) - Date.parse(createdAt)) / 1000,
  ];
  assert.deepEqual(Object.fromEntries(credentials.map(summarizeCredential)), {
    permanent: null,
    hourly: 2 * HOUR_SECONDS,
    weekly: 7 * DAY_SECONDS,
    session: 7 * DAY_SECONDS,
  });
  assert.equal(new Set(credentials.map(({ id }) => id)).size, 4);
  assert.deepEqual((await app.sendHttp("/v1/credentials")).json, { credentials });

  const { stdout } = await app.runCliSuccessfully(["token", "--list"]);
  for (const name of ["permanent", "hourly", "weekly", "session"]) assert.ok(stdout.includes(name), stdout);
  for (const secret of [...agents.map(({ token }) => token), session.headers["x-companion-session"]]) {
    assert.ok(!(stdout + JSON.stringify(credentials)).includes(secret));
  }
});

test("token --revoke-all ends every node token and session, and the owner can issue new ones", async () => {
  const app = await startCompanion(chain);
  const callers = [await createAgent(app, "first"), await createAgent(app, "second"), await openSession(app)];
  assert.equal((await app.sendHttp("/v1/credentials", { ...callers[0], json: { revokeAll: true } })).status, 403);
  for (const options of callers) await assertAccepted(app, options);

  await app.runCliSuccessfully(["token", "--revoke-all"]);
  for (const options of callers) await assertRejected(app, options);
  await app.kill();
  await app.start();
  for (const options of callers) await assertRejected(app, options);
  assert.deepEqual(await listCredentials(app), []);
  await assertAccepted(app, { token: await issueCredential(app, "first") });
  await assertAccepted(app, await openSession(app));
});

test("a token ends at its expiry, also across a restart, and a malformed expiry issues none", async () => {
  const app = await startCompanion(chain);
  const longLived = await createAgent(app, "agent", "--expires", "2h");
  const shortLived = { token: (await app.runCliSuccessfully(["token", "agent", "--expires", "1s"])).stdout.trim() };
  await waitUntil(async () => (await app.sendHttp("/v1/totals", shortLived)).status === 401);
  await assertRejected(app, shortLived);
  await assertRejected(await app.restart(), shortLived);
  await assertAccepted(app, longLived);

  for (const duration of ["soon", "0s", "2"]) {
    assert.notEqual((await app.runCli(["token", "agent", "--expires", duration])).code, 0, duration);
  }
  for (const json of [{ node: "agent", expiresInSeconds: 0 }, { node: "agent", revokeAll: true }, {}]) {
    assert.equal((await app.sendHttp("/v1/credentials", { json })).status, 400, JSON.stringify(json));
  }
  assert.equal((await listCredentials(app)).length, 1);
});

/** Each function permanently ends the node `team` and its subtree. */
const TERMINATIONS = {
  "its parent revokes it": (app) => app.callUntilConfirmed("revokeSubtree", { nodeId: "team" }),
  "the owner revokes it": (app) => app.runOwnerAction("revoke", "team"),
  async "the owner revokes it while the daemon is stopped"(app) {
    await app.stop();
    await app.runOwnerAction("revoke", "team");
    await app.start();
  },
  "a rebind supersedes it": async (app) => app.runOwnerAction("rebind", await getOperator(app)),
};

for (const [cause, terminate] of Object.entries(TERMINATIONS)) {
  test(`the tokens and waiting approvals of a subtree end when ${cause}`, async () => {
    const app = await startCompanion(chain);
    await app.createChild("team", "4 USDC", { capabilities: ["delegate", "pay"], approvalAbove: { USDC: "0.5 USDC" } });
    await app.createChild("member", "2 USDC", undefined, { as: "team" });
    const payee = generateAddress();
    const members = [];
    for (const node of ["team", "team.member"]) {
      const options = { token: await issueCredential(app, node) };
      const waiting = await app.runOperation(
        "awaiting_approval",
        "sendPayment",
        buildPayment(payee, "1 USDC"),
        options,
      );
      const { signature } = await signDecision(app, waiting.approvalId);
      members.push({ node, options, signature, ...waiting });
    }
    await terminate(app);
    await app.syncWithChain();

    for (const { node, options, approvalId, operationKey, signature } of members) {
      await assertRejected(app, options);
      const route = `/v1/approvals/${approvalId}`;
      await waitUntil(async () => assert.equal((await app.sendHttp(route)).json.state, "cancelled"));
      const { status, error } = await app.callSuccessfully("getOperationStatus", { as: node, operationKey });
      assert.deepEqual([status, error.code], ["failed", "NODE_INACTIVE"]);
      const late = await app.sendHttp(route, { json: { decision: "approve", signature } });
      assert.equal(late.json.error?.code, "ALREADY_DECIDED");
      assertFailed(await app.runCli(["token", node]), /revoked|superseded/);
    }
    assert.deepEqual((await app.sendHttp("/v1/approvals")).json.approvals, []);
    assert.deepEqual(await listCredentials(app), []);
    await assertRejected(await app.restart(), members[0].options);
    assert.equal(await chain.getBalance(payee), 0n);
  });
}

test("a pause, and the revocation of a sibling, end neither a token nor a waiting approval", async () => {
  const app = await startCompanion(chain);
  await app.runOwnerAction("mandate", { approvalAbove: { USDC: "0.1 USDC" } });
  const agent = await createAgent(app, "team-b");
  await app.createChild("team", "0");
  const args = buildPayment(generateAddress(), "0.5 USDC", { as: "team-b" });
  const { approvalId } = await app.runOperation("awaiting_approval", "sendPayment", args);

  await app.runOwnerAction("pause", "team-b");
  await app.runOwnerAction("revoke", "team");
  await app.callExpectingError("NODE_INACTIVE", "sendPayment", buildPayment(generateAddress(), "1"), agent);
  assert.equal((await getOperationStatus(app, args)).status, "awaiting_approval");
  await app.runOwnerAction("resume", "team-b");
  await app.runOwnerAction("approve", approvalId);
  await app.callUntilConfirmed("sendPayment", args);
  assert.equal(await chain.getBalance(args.recipient), parseUsdc("0.5"));
  await assertAccepted(app, agent);
});
