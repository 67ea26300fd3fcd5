// What a node's own credential can and cannot reach.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { startMcpClient } from "../peers/mcp-client.mjs";
import {
  LAUNCHER,
  generateAddress,
  registerCleanup,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { issueCredential } from "../support/requests.mjs";

const chain = await startDevnet();

test("a node's credential can neither act on nor read its parent or siblings", async () => {
  const app = await startCompanion(chain);
  const everything = { capabilities: ["delegate", "pay", "restrict", "reclaim"] };
  const mine = await app.createChild("mine", "2 USDC", everything);
  const other = await app.createChild("other", "2 USDC", { approvalAbove: { USDC: "1 USDC" } });
  const [me, sibling] = [{ token: await issueCredential(app, "mine") }, { token: await issueCredential(app, "other") }];
  const payee = generateAddress();
  const purchase = { serviceId: "research", maxAmount: "10000" };
  await app.callUntilConfirmed("purchaseService", { ...purchase, operationKey: "secret-parent" });
  await app.callUntilConfirmed("purchaseService", { ...purchase, operationKey: "secret-sibling" }, sibling);
  const waiting = buildPayment(payee, "1.5 USDC", { operationKey: "secret-approval" });
  await app.runOperation("awaiting_approval", "sendPayment", waiting, sibling);

  for (const node of ["root", "other", other.vault, other.childId]) {
    for (const [tool, args] of [
      ["sendPayment", buildPayment(payee, "1", { as: node })],
      ["getOperationStatus", { as: node, operationKey: "secret-sibling" }],
      ["getCapitalActivity", { nodeId: node }],
      ["getEffectivePolicy", { nodeId: node }],
      ["allocateCapital", { operationKey: "gift", childId: node, asset: "USDC", amount: "1" }],
      ["tightenPolicy", { nodeId: node, restrictions: { capabilities: [] } }],
      ["revokeSubtree", { nodeId: node }],
      ["reclaimAssets", { nodeId: node }],
      ["swap", { operationKey: "swap", nodeId: node, tokenIn: "USDC", amountIn: "10000", minAmountOut: "9000" }],
    ]) {
      await app.callExpectingError("FORBIDDEN", tool, args, me);
    }
  }
  for (const operationKey of ["secret-parent", "secret-sibling"]) {
    await app.callExpectingError("NOT_FOUND", "getOperationStatus", { operationKey }, me);
    await app.callExpectingError("NOT_FOUND", "readContent", { operationKey }, me);
  }
  const readAccessibleData = async (who) => {
    const paths = ["/v1/approvals?all=true", "/v1/events?after=0&follow=false", "/v1/totals"];
    const replies = await Promise.all(paths.map((path) => app.sendHttp(path, who)));
    return JSON.stringify([
      replies.map(({ text }) => text),
      await app.callSuccessfully("getCapitalActivity", { limit: 100 }, who),
    ]);
  };
  assert.match(await readAccessibleData({}), /secret-parent/);
  assert.doesNotMatch(await readAccessibleData(me), /secret-/);
  for (const path of ["/v1/credentials", "/v1/login-codes"]) {
    assert.equal((await app.sendHttp(path, { ...me, json: { node: "root" } })).status, 403);
  }

  const sameKey = await app.callUntilConfirmed("purchaseService", { ...purchase, operationKey: "secret-sibling" }, me);
  assert.equal(sameKey.replayed, false, "keys are scoped to their caller");
  assert.deepEqual(
    [await chain.getBalance(mine.vault), await chain.getBalance(other.vault)],
    [parseUsdc("1.99"), parseUsdc("1.99")],
  );
  assert.equal(await chain.getBalance(payee), 0n);
});

test("a credential works in the launcher and for descendants, survives restarts, and can be revoked", async () => {
  const app = await startCompanion(chain);
  const team = await app.createChild("team", "2 USDC", { capabilities: ["delegate", "pay"] });
  const token = (await app.runCliSuccessfully(["token", "team"])).stdout.trim();
  const file = join(app.dir, "team.token");
  writeFileSync(file, `${token}\n`, { mode: 0o600 });
  const client = await registerCleanup(startMcpClient({ command: LAUNCHER, args: [app.home, "--token-file", file] }));
  const child = { operationKey: "buyer", name: "buyer", asset: "USDC", amount: "1 USDC" };
  const buyer = (await client.callTool("createChildVault", child)).json;

  await app.restart();
  await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), "0.25 USDC", { as: "buyer" }), { token });
  assert.deepEqual(
    [await chain.getBalance(team.vault), await chain.getBalance(buyer.vault)],
    [parseUsdc("1"), parseUsdc("0.75")],
  );

  await app.runCliSuccessfully(["token", "team", "--revoke"]);
  assert.equal((await client.callTool("getTree")).json.error.code, "UNAUTHORIZED");
  await app.restart();
  await app.callExpectingError("UNAUTHORIZED", "getTree", {}, { token });
});
