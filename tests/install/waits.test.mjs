// Claude Desktop cancels a call after 60 s, so the launcher neither offers nor makes a longer wait for it.
import assert from "node:assert/strict";
import {
  parseJsonLines,
  LAUNCHER,
  generateAddress,
  buildPayment,
  Process,
  startCompanion,
  startDevnet,
  test,
} from "../support/index.mjs";

const chain = await startDevnet();
const app = await startCompanion(chain);

/** Starts a launcher as the client `name`, and returns a function that sends a request and returns its result. */
async function connectClient(name) {
  const launcher = new Process(LAUNCHER, [app.home]);
  const sendMessage = (message) => launcher.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  let lastId = 0;
  async function sendRequest(method, params) {
    const id = ++lastId;
    sendMessage({ id, method, params });
    const findReply = () => parseJsonLines(launcher.stdout).find((reply) => reply.id === id);
    return (await launcher.waitUntil(findReply, { timeoutMs: 120_000, everyMs: 250 })).result;
  }
  await sendRequest("initialize", {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name, version: "1" },
  });
  sendMessage({ method: "notifications/initialized" });
  return sendRequest;
}

for (const [name, maxSeconds] of [
  ["claude-ai", 50],
  ["claude-code", 280],
]) {
  test(`every tool offers ${name} a wait of at most ${maxSeconds} s`, async () => {
    const sendRequest = await connectClient(name);
    const { tools } = await sendRequest("tools/list", {});
    const descriptions = tools.flatMap(({ inputSchema }) => inputSchema.properties?.waitSeconds?.description ?? []);
    assert.deepEqual([...new Set(descriptions.map((text) => /at most (\d+)/.exec(text)[1]))], [String(maxSeconds)]);
  });
}

test("a wait of 280 s from claude-ai ends early, with the operation still open", async () => {
  await app.createChild("careful", "1 USDC", { approvalAbove: { USDC: "0.1 USDC" } });
  const args = buildPayment(generateAddress(), "0.5 USDC", { as: "careful", waitSeconds: 0 });
  await app.runOperation("awaiting_approval", "sendPayment", args);
  const sendRequest = await connectClient("claude-ai");
  const { content } = await sendRequest("tools/call", {
    name: "getOperationStatus",
    arguments: { operationKey: args.operationKey, as: "careful", waitSeconds: 280 },
  });
  assert.equal(JSON.parse(content[0].text).status, "awaiting_approval");
});
