// Requests that are too large, too deep or too many are refused, and cost no other caller anything.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { Readable } from "node:stream";
import {
  submitDecision,
  waitUntil,
  isRefusal,
  LAUNCHER,
  generateAddress,
  parseJson,
  buildPayment,
  Process,
  startCompanion,
  startDevnet,
  test,
} from "../support/index.mjs";
import { listActivity } from "../support/outcomes.mjs";
import { BAD_ARGUMENTS, issueCredential, MAX_BODY_BYTES } from "../support/requests.mjs";

const CALLS_AT_ONCE = 512;
const REFUSALS_PER_MINUTE = 600;
const MCP_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };

const chain = await startDevnet();
const app = await startCompanion(chain);

const createArray = (count, make) => Array.from({ length: count }, make);
const formatToolCall = (id, args) =>
  `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"getTree","arguments":${args}}}`;

/** Creates a child with 1 USDC, and returns the call options with its token. */
async function createCaller(name, restrictions) {
  await app.createChild(name, "1 USDC", restrictions);
  return { token: await issueCredential(app, name) };
}

async function assertPays(options) {
  const payee = generateAddress();
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, "5", { waitSeconds: 120 }), options);
  assert.equal(await chain.getBalance(payee), 5n);
}

for (const [fault, body] of Object.entries(BAD_ARGUMENTS)) {
  test(`a request that is ${fault} is refused on every route, in few words`, async () => {
    const withoutToken = ["/v1/login", "/v1/approvals/any", "/v1/requests/any"];
    for (const path of ["/v1/tools/getTree", "/v1/guardrails", "/v1/requests", "/v1/credentials", ...withoutToken]) {
      const token = withoutToken.includes(path) ? null : app.token;
      const { json, text } = await app.sendHttp(path, { method: "POST", body, token });
      assert.equal(json.error.code, "INVALID_ARGUMENT", path);
      assert.ok(text.length < 1000, `${path} answered with ${text.length} characters`);
    }
    const callOverMcp = (args) =>
      app.sendHttp("/mcp", { method: "POST", body: formatToolCall(1, args), headers: MCP_HEADERS });
    const { status, text } = await callOverMcp(body);
    assert.ok(status >= 400 && status < 500 && text.length < 1000, `/mcp answered ${status}: ${text.slice(0, 200)}`);
    assert.equal((await callOverMcp("{}")).json.result.isError, false);
  });

  test(`the launcher answers a call that is ${fault} with an error, and goes on`, async () => {
    const launcher = new Process(LAUNCHER, [app.home]);
    const listReplies = () => launcher.stdout.split("\n").map(parseJson).filter(Boolean);
    async function sendLine(line) {
      const seen = listReplies().length;
      launcher.stdin.write(`${line}\n`);
      return launcher.waitUntil(() => listReplies()[seen]);
    }
    const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "test", version: "0" } };
    await sendLine(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params }));
    launcher.stdin.write('{"jsonrpc":"2.0","method":"notifications/initialized"}\n');
    const { error, result } = await sendLine(formatToolCall(2, body));
    assert.ok(error ?? result.isError);
    assert.doesNotMatch(JSON.stringify(error ?? result), /DAEMON_UNAVAILABLE/);
    assert.equal((await sendLine(formatToolCall(3, "{}"))).result.isError, false);
  });
}

test("a body without end is cut off", async () => {
  for (const path of ["/v1/tools/getTree", "/mcp"]) {
    const chunk = Buffer.alloc(1 << 16, " ");
    const maxUploadBytes = 32 * MAX_BODY_BYTES;
    let sent = 0;
    const body = Readable.from(
      (function* () {
        for (; sent < maxUploadBytes; sent += chunk.length) yield chunk;
      })(),
    );
    const headers = { ...MCP_HEADERS, authorization: `Bearer ${app.token}` };
    const upload = body.pipe(request(app.origin + path, { method: "POST", headers }));
    // The client gets either the refusal or a connection reset that arrives before it.
    await once(upload, "response").catch(() => {});
    upload.on("error", () => {}).destroy();
    assert.ok(sent < maxUploadBytes, `${path} took all ${sent} bytes`);
  }
  await assertPays();
});

test("a node's calls beyond its share are refused, and its sibling and the root still pay", async () => {
  const [noisy, quiet] = [
    await createCaller("waiter", { approvalAbove: { USDC: "0" } }),
    await createCaller("bystander"),
  ];
  const waiting = await app.runOperation(
    "awaiting_approval",
    "sendPayment",
    buildPayment(generateAddress(), "2"),
    noisy,
  );
  const [surplus, answers] = [20, []];
  const wait = { operationKey: waiting.operationKey, waitSeconds: 280 };
  const calls = createArray(CALLS_AT_ONCE + surplus, async () =>
    answers.push(await app.callTool("getOperationStatus", wait, noisy)),
  );

  await waitUntil(() => answers.length >= surplus);
  await Promise.all([assertPays(quiet), assertPays()]);
  assert.deepEqual(
    answers.map(({ error }) => error?.code),
    createArray(surplus, () => "RATE_LIMITED"),
  );

  await submitDecision(app, waiting.approvalId, "reject");
  await Promise.all(calls);
  await app.callSuccessfully("getTree", {}, noisy);
});

test("calls that wait for a node's rate limit count towards its share", async () => {
  const noisy = await createCaller("poller");
  // Pipelined requests exceed the rate however slow this process is. The daemon serves one at a time on each socket.
  const { host, hostname, port } = new URL(app.origin);
  const headers = `Host: ${host}\r\nAuthorization: Bearer ${noisy.token}\r\nContent-Type: application/json`;
  const call = `POST /v1/tools/getPaymentServices HTTP/1.1\r\n${headers}\r\nContent-Length: 2\r\n\r\n{}`;
  const errorCodes = new Set();
  const sockets = createArray(CALLS_AT_ONCE + 200, () => {
    const socket = connect(port, hostname, () => socket.write(call.repeat(40)));
    return socket.on("data", (data) => {
      for (const [, code] of String(data).matchAll(/"code":"(\w+)"/g)) errorCodes.add(code);
    });
  });
  await waitUntil(() => errorCodes.size > 0, { timeoutMs: 120_000 }).finally(() =>
    sockets.forEach((socket) => socket.destroy()),
  );
  assert.deepEqual([...errorCodes], ["RATE_LIMITED"]);
  await waitUntil(async () => !isRefusal(await app.callTool("getPaymentServices", {}, noisy)));
  await assertPays(noisy);
});

test("a sibling pays while one node never stops paying", async () => {
  const [noisy, quiet] = [await createCaller("spender"), await createCaller("neighbour")];
  const payee = generateAddress();
  let [isFlooding, confirmed] = [true, 0n];
  const flood = createArray(64, async () => {
    for (; isFlooding; confirmed++)
      await app.callUntilConfirmed("sendPayment", buildPayment(payee, "1", { waitSeconds: 120 }), noisy);
  });
  try {
    await waitUntil(() => confirmed > 0n);
    await assertPays(quiet);
  } finally {
    isFlooding = false;
    await Promise.all(flood);
  }
  assert.equal(await chain.getBalance(payee), confirmed);
});

test("a flood of refusals does not fill the journal, nor crowd out another node's", async () => {
  const [noisy, quiet] = [await createCaller("looper"), await createCaller("witness")];
  const payee = generateAddress();
  const assertOverspendRefused = async (options) =>
    assert.ok(isRefusal(await app.callTool("sendPayment", buildPayment(payee, "2 USDC"), options)));
  const listRecordedRefusals = (nodeId) => listActivity(app, { nodeId, type: "refusal" });

  // The allowance is for each minute of the clock, so one minute must see more calls than that.
  const getCurrentMinute = () => Math.floor(Date.now() / 60_000);
  const first = getCurrentMinute();
  let sent = 0;
  const computeAllowance = () => (getCurrentMinute() - first + 1) * REFUSALS_PER_MINUTE;
  await Promise.all(
    createArray(16, async () => {
      for (; sent <= computeAllowance(); sent++) await assertOverspendRefused(noisy);
    }),
  );
  const allowed = computeAllowance();
  await assertOverspendRefused(quiet);
  assert.ok((await listRecordedRefusals("looper")).length <= allowed);
  assert.equal((await listRecordedRefusals("witness")).length, 1);
  assert.equal(await chain.getBalance(payee), 0n);
});
