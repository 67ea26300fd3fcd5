// Reads all that a home stores, through the daemon's public interface.
import assert from "node:assert/strict";
import { listActivity } from "../../support/outcomes.mjs";
import { parseJsonLines } from "../../support/process.mjs";
import { issueCredential } from "../../support/requests.mjs";

/** Sends the calls of `calls.json` with the credential of their original caller. */
export class Client {
  /** `tokens` maps node names to bearer tokens. A caller without one is issued a new token. */
  constructor(app, tokens = {}) {
    this.app = app;
    this.tokens = { ...tokens };
  }

  /** Sends `call`, with `overrides` merged into its arguments, and returns the result or the `{error}`. */
  async sendCall(call, overrides) {
    const token = call.caller === "root" ? this.app.token : await this.#getToken(call.caller);
    return this.app.callTool(call.tool, { ...call.arguments, ...overrides }, { token });
  }

  getStatus(call) {
    return this.#readOperation("getOperationStatus", call);
  }

  /** Returns every page of `readContent`. */
  async readContent(call) {
    const pages = [];
    for (let offset = 0; offset !== undefined; offset = pages.at(-1).nextOffset) {
      pages.push(await this.#readOperation("readContent", call, { offset }));
    }
    return pages;
  }

  #readOperation(tool, { caller, arguments: { operationKey, as } }, extraArguments) {
    return this.sendCall({ caller, tool, arguments: { operationKey, as, ...extraArguments } });
  }

  async #getToken(node) {
    return (this.tokens[node] ??= await issueCredential(this.app, node));
  }
}

export async function getJson(app, path) {
  const { status, json, text } = await app.sendHttp(path);
  assert.equal(status, 200, `GET ${path} answered HTTP ${status}: ${text}`);
  return json;
}

/** Returns the structure of `views.json`, for `calls` and the owner requests in `requestIds`. */
export async function readViews(client, calls, requestIds) {
  const { app } = client;
  const views = { operations: {}, contents: {}, approvals: {}, workers: {}, transcripts: {}, requests: {} };
  // Reading a key that only the chain knows would add its record to the journal.
  for (const call of calls.filter(({ record }) => record !== "lost")) {
    const operation = await client.getStatus(call);
    views.operations[call.name] = operation;
    if (operation.contentSize > 0) views.contents[call.name] = await client.readContent(call);
  }
  for (const { approvalId } of (await getJson(app, "/v1/approvals?all=true")).approvals) {
    views.approvals[approvalId] = await getJson(app, `/v1/approvals/${approvalId}`);
  }
  for (const worker of (await app.callSuccessfully("listWorkers")).workers) {
    views.workers[worker.name] = worker;
    if (worker.nodeId) views.transcripts[worker.name] = await getJson(app, `/v1/workers/${worker.name}/transcript`);
  }
  for (const id of requestIds) views.requests[id] = await getJson(app, `/v1/requests/${id}`);
  return {
    ...views,
    nodes: (await app.callSuccessfully("getTree")).nodes,
    guardrails: await getJson(app, "/v1/guardrails"),
    totals: await getJson(app, "/v1/totals"),
    operationHistory: await listActivity(app, { type: "operation" }),
    refusalHistory: await listActivity(app, { type: "refusal" }),
    chainHistory: await listActivity(app, { type: "chain" }),
    events: parseJsonLines((await app.runCliSuccessfully(["events", "--after", 0])).stdout),
  };
}
