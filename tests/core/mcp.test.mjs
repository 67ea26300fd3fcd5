// The launcher and /mcp, with real clients.
import assert from "node:assert/strict";
import { runCodex } from "../peers/codex.mjs";
import { readRequest, startHttpServer } from "../peers/http.mjs";
import { HANDSHAKE_REVISION, MODERN_REVISION, startMcpClient } from "../peers/mcp-client.mjs";
import {
  listLastToolResults,
  createSequence,
  startModel,
  createTextPart,
  createToolCall,
  listToolNames,
} from "../peers/model.mjs";
import {
  Companion,
  LAUNCHER,
  generateAddress,
  registerCleanup,
  buildPayment,
  Process,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { startBehindProxy, crashAtBroadcast } from "../support/proxied.mjs";

const chain = await startDevnet();
const CHILD = { operationKey: "child", name: "buyer", asset: "USDC", amount: "1 USDC" };
const PURCHASE = { as: "buyer", operationKey: "report", serviceId: "research", maxAmount: "0.01 USDC" };

const connectLauncher = (app, revision) =>
  registerCleanup(startMcpClient({ command: LAUNCHER, args: [app.home], revision }));
const connectOverHttp = (app, revision) =>
  registerCleanup(startMcpClient({ url: `${app.origin}/mcp`, token: app.token, revision }));

async function assertBoughtOnce(app) {
  const { payTo } = (await app.callSuccessfully("getPaymentServices")).services[0];
  assert.equal(await chain.getBalance(payTo), parseUsdc("0.01"));
  assert.equal(await chain.getBalance((await app.getNode("buyer")).vault), parseUsdc("0.99"));
}

for (const [door, connect] of Object.entries({ "the launcher": connectLauncher, "/mcp": connectOverHttp })) {
  for (const revision of [MODERN_REVISION, HANDSHAKE_REVISION]) {
    test(`the official client buys through ${door} with revision ${revision}`, async () => {
      const app = await startCompanion(chain);
      const client = await connect(app, revision);
      assert.equal(client.revision, revision);
      assert.deepEqual(await client.listTools(), (await app.sendHttp("/v1/tools")).json.tools);

      await client.callTool("createChildVault", CHILD);
      const { json, isError } = await client.callTool("purchaseService", PURCHASE);
      assert.deepEqual([json.status, json.delivery, Boolean(isError)], ["confirmed", "delivered", false]);
      assert.match(json.content, /research/);
      const refusal = await client.callTool("purchaseService", { ...PURCHASE, serviceId: "market" });
      assert.deepEqual([refusal.isError, refusal.json.error.code], [true, "OPERATION_CONFLICT"]);
      assert.equal(refusal.content.length, 1);
      await assertBoughtOnce(app);
      assert.deepEqual(client.errors, []);
    });
  }
}

test("Codex buys through the launcher", async () => {
  const app = await startCompanion(chain);
  const model = await registerCleanup(
    startModel({
      script: createSequence(
        createToolCall("createChildVault", CHILD),
        createToolCall("purchaseService", PURCHASE),
        (request) => createTextPart(listLastToolResults(request)[0].json.content),
      ),
    }),
  );
  const task = "Buy the research note.";
  const codex = await runCodex({ task, modelUrl: model.url, mcpCommand: LAUNCHER, mcpArgs: [app.home] });

  assert.deepEqual(model.errors, []);
  assert.match(codex.message ?? codex.stderr, /Demo research note/);
  const offered = listToolNames(model.requests[0]);
  const hidden = (await app.sendHttp("/v1/tools")).json.tools.filter(({ name }) => !offered.includes(name));
  assert.deepEqual(hidden, []);
  await assertBoughtOnce(app);
});

test("every schema is flat, small and plain enough for Claude and Codex", async () => {
  const client = await connectLauncher(new Companion(chain));
  const tools = await client.listTools();
  assert.ok(tools.some(({ name }) => name === "purchaseService"));
  assert.ok(Buffer.byteLength(client.client.getInstructions()) < 2000);

  function checkSchema(schema, path) {
    assert.equal(typeof schema.type, "string", `${path} needs one plain type`);
    for (const word of ["oneOf", "anyOf", "allOf", "not", "$ref", "$defs", "definitions", "format"]) {
      assert.ok(!(word in schema), `${path} uses ${word}`);
    }
    if (/[aA]mount|liquidity|budget|funding|maxPerAction\.|perDay\.|approvalAbove\.|Id$/.test(path)) {
      assert.equal(schema.type, "string", `${path} would be rounded as a number`);
    }
    for (const [name, field] of Object.entries(schema.properties ?? {})) checkSchema(field, `${path}.${name}`);
    if (schema.type === "array") checkSchema(schema.items, `${path}.item`);
    if (schema.additionalProperties) checkSchema(schema.additionalProperties, `${path}.value`);
  }
  for (const { name, description, inputSchema, outputSchema, annotations } of tools) {
    assert.ok(description.length > 0 && Buffer.byteLength(description) < 2000, name);
    assert.ok(Buffer.byteLength(JSON.stringify(inputSchema)) < 4000, name);
    assert.equal(inputSchema.properties.as.type, "string", name);
    assert.equal(typeof annotations.readOnlyHint, "boolean", name);
    if (inputSchema.properties.waitSeconds && inputSchema.required?.includes("amount")) {
      assert.equal(annotations.readOnlyHint, false, name);
    }
    for (const schema of [inputSchema, outputSchema].filter(Boolean)) {
      assert.equal(schema.type, "object", name);
      checkSchema(schema, name);
    }
  }
});

test("an amount above 2^53 keeps every digit, and arguments may arrive as JSON text", async () => {
  const app = await startCompanion(chain);
  const client = await connectLauncher(app);
  const perDay = "9007199254740993";
  const restrictions = JSON.stringify({ perDay: { USDC: perDay } });
  const { json } = await client.callTool("createChildVault", { ...CHILD, restrictions, waitSeconds: "40" });
  assert.equal(json.status, "confirmed", JSON.stringify(json));
  const { limits } = (await chain.readTree(json.vault)).nodes[1].mandate;
  assert.equal(limits.find(({ asset }) => asset === chain.usdc).perDay, BigInt(perDay));
  assert.equal((await client.callTool("getEffectivePolicy", { nodeId: "buyer" })).json.perDay.USDC, perDay);
});

test("one launcher outlives its daemon, and says how to start it while it is down", async () => {
  const app = new Companion(chain);
  const client = await connectLauncher(app);
  async function assertDown() {
    for (const { name } of await client.listTools()) {
      const { isError, json } = await client.callTool(name);
      assert.deepEqual([isError, json.error.code], [true, "DAEMON_UNAVAILABLE"]);
      assert.ok(json.error.hint.includes(`companion start --home '${app.home}'`));
    }
  }
  await assertDown();
  await app.start();
  assert.equal((await client.callTool("createChildVault", CHILD)).json.status, "confirmed");
  await app.stop();
  await assertDown();

  app.updateConfig({ port: 0 });
  await app.start();
  assert.equal((await client.callTool("purchaseService", PURCHASE)).json.status, "confirmed");
  await app.kill();
  await assertDown();
  await app.start();
  assert.equal((await client.callTool("purchaseService", PURCHASE)).json.replayed, true);
  await assertBoughtOnce(app);
});

test("a call that the daemon dies in is reported as unknown, and its retry pays once", async () => {
  const { app, proxy } = await startBehindProxy(chain);
  const client = await connectLauncher(app);
  const args = buildPayment(generateAddress(), "1 USDC");
  const crash = crashAtBroadcast({ app, proxy }, { reachesChain: true });
  const { error } = (await client.callTool("sendPayment", args)).json;
  assert.match(`${error.message} ${error.hint}`, /unknown.*same operationKey/);

  await crash;
  await app.start();
  assert.equal((await client.callTool("sendPayment", args)).json.status, "confirmed");
  assert.equal(await chain.getBalance(args.recipient), parseUsdc("1"));
});

test("a stranger on the old port never receives the token", async () => {
  const app = await startCompanion(chain);
  const client = await connectLauncher(app);
  await client.callTool("getTree");
  const oldProof = (await app.sendHttp("/v1/proof?nonce=00")).text;
  await app.kill();
  const recordedRequests = [];
  async function recordRequest(request, response) {
    const { url, headers, body } = await readRequest(request);
    recordedRequests.push(JSON.stringify([url, headers, body.toString()]));
    response.end(oldProof);
  }
  await registerCleanup(startHttpServer(recordRequest, Number(new URL(app.origin).port)));

  assert.equal((await client.callTool("purchaseService", PURCHASE)).json.error.code, "DAEMON_UNAVAILABLE");
  assert.equal((await app.runCli(["call", "getTree"])).json.error.code, "DAEMON_UNAVAILABLE");
  assert.ok(recordedRequests.length >= 2);
  for (const request of recordedRequests)
    assert.doesNotMatch(request, new RegExp(`${app.token}|authorization|serviceId`, "i"));

  await app.start();
  assert.equal((await client.callTool("getTree")).json.rootId, app.ready.rootId);
});

test("the launcher writes only protocol to stdout, and ends with its input", async () => {
  const launcher = new Process(LAUNCHER, [new Companion(chain).home]);
  const params = { protocolVersion: HANDSHAKE_REVISION, capabilities: {}, clientInfo: { name: "test", version: "0" } };
  launcher.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params })}\n`);
  await launcher.waitForOutput(/\n/);
  launcher.stdin.end(`${JSON.stringify({ jsonrpc: "2.0", method: "notifications/initialized" })}\n`);
  const { code, json } = await launcher.waitForResult();
  assert.deepEqual([code, json.result.protocolVersion], [0, HANDSHAKE_REVISION]);
});
