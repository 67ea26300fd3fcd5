// A scripted model that speaks OpenAI Responses and Anthropic Messages, plain or streamed.
import { randomUUID } from "node:crypto";
import { readRequest, sendJson, startHttpServer } from "./http.mjs";
import { findConversationError, findUnsupportedParameter, signPrefix } from "./model-rules.mjs";

const APIS = {
  responses: { render: renderResponse, events: buildResponseEvents, error: (error) => ({ error }) },
  messages: { render: renderMessage, events: buildMessageEvents, error: (error) => ({ type: "error", error }) },
};

/**
 * `url` ends in `/v1`, as an upstream does. `requests` and `errors` are those of `createModelHandler`. With a `key`, a
 * request that lacks it gets a 401. With a `catalog`, `GET models` lists its `ids`, and `GET models/ID` also knows its
 * `aliases`. The other options are those of `createModelHandler`.
 */
export async function startModel({ script, key, catalog, ...options }) {
  const handler = createModelHandler(script, options);
  const server = await startHttpServer((incoming, response) => {
    const given = incoming.headers["x-api-key"] ?? incoming.headers.authorization?.replace("Bearer ", "");
    if (key && given !== key) return sendJson(response, 401, {});
    const isCatalogRequest = catalog && incoming.url.startsWith("/v1/models");
    return isCatalogRequest ? sendCatalog(incoming, response, catalog) : handler(incoming, response);
  });
  const { requests, errors } = handler;
  return { url: `${server.url}/v1`, origin: server.url, requests, errors, close: server.close };
}

/**
 * A Node or Express request handler. `script({api, url, headers, body, count})` may be async, and returns a part
 * (`text`, `createToolCall`, `THINKING`), a list of parts, `reply(...)` or `createHttpError(...)`; `api` is
 * `"responses"` or `"messages"`. `handler.requests` keeps what the script saw. A script that throws gives a 400, which
 * clients do not retry, and its error goes to `handler.errors`. So does a conversation that the provider would refuse;
 * see `findConversationError`.
 *
 * With `reasoning: "always"` every reply starts with `THINKING`. With `"unsupported"`, a request for reasoning gets a
 * 400.
 */
export function createModelHandler(script, { reasoning } = {}) {
  const requests = [];
  const errors = [];
  async function handleRequest(incoming, response) {
    const { url, headers } = incoming;
    const api = /\/(responses|messages)(\?|$)/.exec(url)?.[1];
    // Codex tries a WebSocket first, and on any other status retries it for six seconds.
    if (headers.upgrade) return sendJson(response, 426, {});
    if (!api || incoming.method !== "POST") return sendJson(response, 404, { error: { message: `no route ${url}` } });
    try {
      // Behind a paywall, Express has read the body already.
      const body = JSON.parse(incoming.body ?? (await readRequest(incoming)).body);
      const request = { api, url, headers, body, count: requests.length + 1 };
      const parameter = reasoning === "unsupported" && findUnsupportedParameter(request);
      if (parameter)
        return sendReply(response, request, createHttpError(400, "Not supported with this model.", {}, parameter));
      const conversationError = findConversationError(request);
      if (conversationError) throw new Error(conversationError);
      requests.push(request);
      sendReply(response, request, await script(request), reasoning === "always" ? [THINKING] : []);
    } catch (error) {
      errors.push(error);
      sendReply(response, { api }, createHttpError(400, `the script failed: ${error.message}`));
    }
  }
  return Object.assign(handleRequest, { requests, errors });
}

export const createTextPart = (text) => ({ text });

/** Codex's MCP namespace and Claude's name prefix are filled in from the request. String `input` is sent as is. */
export const createToolCall = (name, input = {}, { id = generateId("call"), namespace } = {}) => ({
  name,
  input,
  id,
  namespace,
});

/** A signed thinking block in Messages, and a reasoning item in Responses. It cannot be streamed. */
export const THINKING = { isThinking: true };

/** `stopReason` is spelled as in Messages. Responses renders `max_tokens` and `refusal` in its own way. */
export function createReply(parts, { inputTokens = 100, outputTokens = 10, stopReason } = {}) {
  return { parts: [parts].flat(), usage: { input_tokens: inputTokens, output_tokens: outputTokens }, stopReason };
}

/** `fields`, such as `code` and `param`, are added to the body's `error`. */
export function createHttpError(status, message = `HTTP ${status}`, headers = {}, fields = {}) {
  return { status, message, headers, fields };
}

/** A script that returns each step in turn and then repeats the last. A step is a reply, or a script of its own. */
export function createSequence(...steps) {
  return (request) => {
    const step = steps.length > 1 ? steps.shift() : steps[0];
    return typeof step === "function" ? step(request) : step;
  };
}

/** Every tool result in the conversation, as `{callId, text, json, isError}`. Only Messages reports `isError`. */
export function listToolResults(request) {
  return getHistory(request).filter(isToolResult).map(readToolResult);
}

/** The results that answer the model's latest turn; empty if that turn called no tool. */
export function listLastToolResults(request) {
  const items = getHistory(request);
  const lastTurn = items.findLastIndex((item) => item.role === "assistant" || item.type?.endsWith("_call"));
  const later = items.slice(lastTurn + 1);
  return later.filter(isToolResult).map(readToolResult);
}

/** The names of the tools on offer, without their namespaces. */
export function listToolNames({ body }) {
  return listOfferedTools(body)
    .flatMap((tool) => tool.tools ?? tool)
    .map((tool) => tool.name ?? tool.type);
}

/** For most models of its catalogue, Codex lists the tools in an input item. */
function listOfferedTools({ tools = [], input }) {
  return [...tools, ...[input].flat().flatMap((item) => (item?.type === "additional_tools" ? item.tools : []))];
}

function getHistory({ api, body }) {
  if (api === "responses") return Array.isArray(body.input) ? body.input : [];
  return body.messages.flatMap(({ role, content }) => [content].flat().map((block) => ({ role, ...block })));
}

function isToolResult({ type }) {
  return type === "tool_result" || type?.endsWith("_call_output");
}

function readToolResult(item) {
  const blocks = [item.output ?? item.content ?? ""].flat();
  const texts = blocks.map((block) => (typeof block === "string" ? block : (block.text ?? "")));
  // Codex puts a line of timing before the output.
  const json = texts.map((part) => parseJson(part.replace(/^Wall time:.*\nOutput:\s*/, ""))).find(Boolean);
  return { callId: item.call_id ?? item.tool_use_id, text: texts.join("\n"), json, isError: item.is_error };
}

function sendCatalog({ url }, response, { ids, aliases = [] }) {
  const id = /^\/v1\/models\/([^?]+)/.exec(url)?.[1];
  if (!id) return sendJson(response, 200, { data: ids.map((id) => ({ id })), has_more: false });
  if ([...ids, ...aliases].includes(decodeURIComponent(id))) return sendJson(response, 200, { id });
  return sendJson(response, 404, { error: { code: "model_not_found", message: "The model does not exist." } });
}

function sendReply(response, { api, body }, answer, leadingParts = []) {
  const { render, events, error } = APIS[api];
  if (answer.status) {
    const { status, message, headers, fields } = answer;
    return sendJson(response, status, error({ type: "api_error", message, ...fields }), headers);
  }
  const { parts, ...outcome } = answer.parts ? answer : createReply(answer);
  const result = render({ ...outcome, parts: [...leadingParts, ...parts] }, body);
  if (body.stream !== true) return sendJson(response, 200, result);
  const stream = events(result).map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
  response.writeHead(200, { "content-type": "text/event-stream" }).end(stream.join(""));
}

function renderResponse({ parts, usage, stopReason }, { model, tools = [], include = [] }) {
  const output = parts.map(({ text, name, input, id, namespace, isThinking }) => {
    if (isThinking) {
      const encrypted_content = include.includes("reasoning.encrypted_content") ? generateId("encrypted") : undefined;
      return { type: "reasoning", id: generateId("rs"), summary: [], encrypted_content };
    }
    if (!name) {
      const content = [
        stopReason === "refusal" ? { type: "refusal", refusal: text } : { type: "output_text", text, annotations: [] },
      ];
      return { type: "message", id: generateId("msg"), status: "completed", role: "assistant", content };
    }
    return {
      type: "function_call",
      id: generateId("fc"),
      status: "completed",
      call_id: id,
      namespace: namespace ?? tools.find((group) => group.tools?.some((tool) => tool.name === name))?.name,
      name,
      arguments: typeof input === "string" ? input : JSON.stringify(input),
    };
  });
  const totals = { ...usage, total_tokens: usage.input_tokens + usage.output_tokens };
  const result = { id: generateId("resp"), object: "response", status: "completed", model, output, usage: totals };
  if (stopReason !== "max_tokens") return result;
  if (output.at(-1)?.status) output.at(-1).status = "incomplete";
  return { ...result, status: "incomplete", incomplete_details: { reason: "max_output_tokens" } };
}

function buildResponseEvents(response) {
  return [
    { type: "response.created", response: { ...response, status: "in_progress", output: [], usage: null } },
    ...response.output.map((item, index) => ({ type: "response.output_item.done", output_index: index, item })),
    { type: "response.completed", response },
  ];
}

function renderMessage({ parts, usage, stopReason }, body) {
  const { model, tools = [] } = body;
  const content = parts.map(({ text, name, input, id, isThinking }) => {
    if (isThinking) return { type: "thinking", thinking: "", signature: signPrefix(body, body.messages.length) };
    if (!name) return { type: "text", text };
    return { type: "tool_use", id, name: tools.find((tool) => tool.name.endsWith(`__${name}`))?.name ?? name, input };
  });
  const defaultStopReason = parts.some((part) => part.name) ? "tool_use" : "end_turn";
  const stop = { stop_reason: stopReason ?? defaultStopReason, stop_sequence: null };
  return { id: generateId("msg"), type: "message", role: "assistant", model, content, ...stop, usage };
}

function buildMessageEvents(message) {
  const { content, stop_reason, usage } = message;
  const blocks = content.flatMap((block, index) => {
    const [empty, delta] =
      block.type === "text"
        ? [{ text: "" }, { type: "text_delta", text: block.text }]
        : [{ input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(block.input) }];
    return [
      { type: "content_block_start", index, content_block: { ...block, ...empty } },
      { type: "content_block_delta", index, delta },
      { type: "content_block_stop", index },
    ];
  });
  const start = { ...message, content: [], stop_reason: null, usage: { ...usage, output_tokens: 0 } };
  return [
    { type: "message_start", message: start },
    ...blocks,
    { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage },
    { type: "message_stop" },
  ];
}

function generateId(prefix) {
  return `${prefix}_${randomUUID().replaceAll("-", "")}`;
}

function parseJson(source) {
  try {
    return JSON.parse(source);
  } catch {
    return undefined;
  }
}
