// The conversations and parameters that the providers answer with HTTP 400.
import { createHash } from "node:crypto";

/** Returns the signature that binds a thinking block to `system`, `tools` and the first `messageCount` messages. */
export function signPrefix({ system, tools, messages }, messageCount) {
  const prefix = JSON.stringify([system, tools, messages.slice(0, messageCount)]);
  return createHash("sha256").update(prefix).digest("base64");
}

/** Returns why the provider would refuse the request's conversation, or `undefined`. */
export function findConversationError({ api, body }) {
  const errors = api === "messages" ? listMessagesErrors(body) : listResponsesErrors(body);
  return errors.next().value;
}

/** Returns `{param}` if the request needs a model that reasons. */
export function findUnsupportedParameter({ body }) {
  if (body.include?.includes("reasoning.encrypted_content")) return { param: "include" };
  return body.reasoning && { param: "reasoning.effort" };
}

function* listMessagesErrors(body) {
  const getBlocks = (index, type) => [body.messages[index]?.content ?? []].flat().filter((it) => it.type === type);
  if (body.messages.at(-1).role !== "user") yield "the conversation must end with a user message";
  for (const [index, { content }] of body.messages.entries()) {
    if (content.length === 0) yield `messages.${index}: content is empty`;
    for (const { signature } of getBlocks(index, "thinking")) {
      if (signature !== signPrefix(body, index)) yield `messages.${index}: the prefix of a thinking block has changed`;
    }
    const callIds = getBlocks(index - 1, "tool_use").map(({ id }) => id);
    const resultIds = getBlocks(index, "tool_result").map(({ tool_use_id }) => tool_use_id);
    if (String(callIds.sort()) !== String(resultIds.sort())) {
      yield `messages.${index}: tool_result ids [${resultIds}] do not match tool_use ids [${callIds}]`;
    }
  }
}

function* listResponsesErrors({ input, store }) {
  const items = Array.isArray(input) ? input : [];
  const hasItem = (type, callId) => items.some((item) => item.type === type && item.call_id === callId);
  for (const [index, { type, id, call_id, encrypted_content }] of items.entries()) {
    if (type === "function_call" && !hasItem("function_call_output", call_id)) yield `call ${call_id} has no output`;
    if (type === "function_call_output" && !hasItem("function_call", call_id)) yield `output ${call_id} has no call`;
    if (type !== "reasoning") continue;
    if (store === false && !encrypted_content) yield `reasoning item ${id} is not stored and has no encrypted_content`;
    const following = items.slice(index + 1).find((item) => item.type !== "reasoning");
    if (following?.type !== "function_call" && following?.role !== "assistant") {
      yield `reasoning item ${id} lacks its required following item`;
    }
  }
}
