// Bare MCP and HTTP clients. A library's own cost would be added to both sides, and would hide their difference.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Agent, request } from "node:http";
import { createInterface } from "node:readline";
import { buildEnvironment } from "../support/process.mjs";
import { deferCleanup } from "../support/scope.mjs";

const HELLO = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "bench", version: "0" } };

/**
 * Spawns the STDIO server `{command, args, env?}` and performs the MCP handshake. `listedMs` is the time from the spawn
 * to the `tools/list` reply.
 */
export async function startMcp({ command, args, env }) {
  const settings = { env: buildEnvironment(env), stdio: ["pipe", "pipe", "inherit"] };
  const began = performance.now();
  const child = spawn(command, args, settings);
  const [waiting, exited] = [new Map(), once(child, "exit")];
  let lastId = 0;

  createInterface(child.stdout).on("line", (line) => {
    const message = JSON.parse(line);
    waiting.get(message.id)?.(message);
    waiting.delete(message.id);
  });
  child.on("close", () => waiting.forEach((answer) => answer({ error: `${command} ended` })));
  const sendMessage = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);

  async function sendRequest(method, params) {
    const { result, error } = await new Promise((resolve) => {
      waiting.set(++lastId, resolve);
      sendMessage({ id: lastId, method, params });
    });
    return result ?? assert.fail(`${method}: ${JSON.stringify(error)}`);
  }

  /** Calls a tool and returns the whole MCP result, even if it is an error. */
  const callRaw = (name, input = {}) => sendRequest("tools/call", { name, arguments: input });

  /** Calls a tool and returns the result's text. Fails on an error result, so that no measurement times a refusal. */
  async function callForText(name, input) {
    const { isError, content } = await callRaw(name, input);
    if (isError) assert.fail(`${name}: ${content[0].text}`);
    return content[0].text;
  }

  const callTool = async (name, input) => JSON.parse(await callForText(name, input));

  /** Runs an operation and asserts that it is confirmed. Generates an `operationKey` unless `input` has one. */
  async function callUntilConfirmed(name, input) {
    const result = await callTool(name, { operationKey: randomUUID(), ...input });
    if (result.status !== "confirmed") assert.fail(`${name}: ${JSON.stringify(result)}`);
    return result;
  }

  async function closeClient() {
    child.kill();
    await exited;
  }

  deferCleanup(closeClient);
  await sendRequest("initialize", HELLO);
  sendMessage({ method: "notifications/initialized" });
  const { tools } = await sendRequest("tools/list", {});
  const listedMs = performance.now() - began;
  return { pid: child.pid, tools, listedMs, callRaw, callForText, callTool, callUntilConfirmed, close: closeClient };
}

/** Opens the daemon's event stream and returns the response body. */
export async function openEvents({ origin, token }) {
  const { status, body } = await fetch(`${origin}/v1/events`, { headers: { authorization: `Bearer ${token}` } });
  assert.equal(status, 200);
  return body;
}

const agent = new Agent({ keepAlive: true });

/** Sends a GET, or a POST if there is a `body`, and returns the response's `{status, size}`. */
export function sendHttpRequest(url, { token, body } = {}) {
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  return new Promise((resolve, reject) => {
    request(url, { method: body ? "POST" : "GET", agent, headers }, (response) => {
      let size = 0;
      response.on("data", (chunk) => (size += chunk.length));
      response.on("end", () => resolve({ status: response.statusCode, size }));
    })
      .on("error", reject)
      .end(body);
  });
}

/** Sends a request, asserts HTTP 200, and returns the size of the response in bytes. */
export async function fetchByteCount(url, options) {
  const { status, size } = await sendHttpRequest(url, options);
  assert.equal(status, 200, url);
  return size;
}
