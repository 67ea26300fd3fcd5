// Which requests the daemon's HTTP server accepts.
import assert from "node:assert/strict";
import { get } from "node:http";
import { generateAddress, buildPayment, startCompanion, startDevnet, test } from "../support/index.mjs";
import { BAD_ARGUMENTS } from "../support/requests.mjs";

const chain = await startDevnet();

test("tools, MCP and events need the token", async () => {
  const app = await startCompanion(chain);
  for (const token of [null, "0".repeat(64)]) {
    for (const [path, json] of [["/v1/tools"], ["/v1/events"], ["/v1/tools/getTree", {}], ["/mcp", {}]]) {
      const reply = await app.sendHttp(path, { token, json });
      assert.deepEqual([path, reply.status, reply.json.error.code], [path, 401, "UNAUTHORIZED"]);
    }
  }
  assert.equal((await app.sendHttp("/health", { token: null })).json.status, "ok");
});

test("a foreign Host or Origin gets nothing, even with the token", async () => {
  const app = await startCompanion(chain);
  const { port } = new URL(app.origin);
  const getStatus = (path, headers) =>
    new Promise((resolve, reject) => {
      const options = { agent: false, headers: { authorization: `Bearer ${app.token}`, ...headers } };
      get(new URL(path, app.origin), options, (reply) => resolve(reply.destroy().statusCode)).on("error", reject);
    });
  for (const path of ["/", "/health", "/v1/tools", "/v1/events", "/mcp"]) {
    for (const headers of [
      { host: `rebound.invalid:${port}` },
      { host: `localhost.rebound.invalid:${port}` },
      { origin: "http://rebound.invalid" },
      { origin: chain.rpcUrl },
      { origin: "null" },
    ]) {
      assert.equal(await getStatus(path, headers), 403, `${path} ${JSON.stringify(headers)}`);
    }
  }
  assert.equal(await getStatus("/v1/tools", { origin: app.origin }), 200);
  assert.equal(await getStatus("/v1/tools", { host: `localhost:${port}` }), 200);
});

test("a body that is not JSON, or is too large, is refused", async () => {
  const app = await startCompanion(chain);
  for (const body of ["{", "[]", "[".repeat(100_000), BAD_ARGUMENTS.oversized]) {
    const { status, json } = await app.sendHttp("/v1/tools/getTree", { method: "POST", body });
    assert.deepEqual([status, json.error.code], [400, "INVALID_ARGUMENT"]);
  }
});

test("an unknown or malformed query parameter is refused on every route, before it has any effect", async () => {
  const app = await startCompanion(chain);
  const readRoutes = ["tools", "totals", "events", "approvals", "approvals/any", "status", "guardrails", "credentials"];
  const otherReadRoutes = ["clients", "requests/any", "workers/root/transcript", "proof"];
  const args = buildPayment(generateAddress(), "1 USDC");
  const requests = [
    ...[...readRoutes, ...otherReadRoutes].map((route) => [route]),
    ...["refresh", "login-codes", "login", "logout"].map((route) => [route, {}]),
    ["tools/sendPayment", args],
    ["credentials", { node: "root" }],
    ["requests", { action: "pause" }],
  ];
  for (const [route, json] of requests) {
    const reply = await app.sendHttp(`/v1/${route}?from=2020-01-01`, { json });
    assert.deepEqual([route, reply.status, reply.json?.error?.code], [route, 400, "INVALID_ARGUMENT"]);
    assert.match(reply.json.error.message, /from/, route);
  }
  for (const path of ["totals?node=root&to=1", "approvals?all=perhaps", "events?after=first", "status?node=root"]) {
    assert.equal((await app.sendHttp(`/v1/${path}`)).json?.error?.code, "INVALID_ARGUMENT", path);
  }
  assert.equal((await app.sendHttp("/v1/totals?node=root")).status, 200);
  assert.equal(await chain.getBalance(args.recipient), 0n);
});

test("the token rotates without failing a call, and does not outlive a restart", async () => {
  const app = await startCompanion(chain);
  const first = app.token;
  for (let round = 0; round < 5; round++) {
    const previous = app.token;
    process.kill(app.process.pid, "SIGHUP");
    // Each call reads the file first, as a client does.
    while (app.token === previous) await app.callSuccessfully("getPaymentServices");
    await app.callSuccessfully("getPaymentServices", {}, { token: previous });
  }
  const last = app.token;
  await app.restart();
  for (const token of [first, last]) await app.callExpectingError("UNAUTHORIZED", "getTree", {}, { token });
  await app.callSuccessfully("getTree");
});
