//! The two request formats of the built-in harness: Anthropic Messages and OpenAI Responses.

use alloy::primitives::{B256, keccak256};
use companion_api::workers::Inference;
use serde_json::{Value, json};

use super::record::{ToolCall, TranscriptEntry};
use super::session::Turn;

pub(super) const MAX_OUTPUT_TOKENS: u32 = 16_000;

/// One parsed model response.
pub(super) struct Reply {
    pub(super) entry: TranscriptEntry,
    pub(super) input_tokens: Value,
    pub(super) output_tokens: Value,
    pub(super) stop_reason: StopReason,
}

/// Why a model stopped.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StopReason {
    /// It finished its response, or called a tool.
    Complete,
    MaxTokens,
    Refusal,
    ContextFull,
}

/// A provider error that the harness handles.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RequestError {
    /// The model has no reasoning, and refuses the fields that ask for it.
    ReasoningUnsupported,
    ContextFull,
}

/// Hashes the system prompt and tools, which precede the messages in each request of `turn`.
pub(super) fn hash_prefix(turn: &Turn<'_>) -> B256 {
    keccak256(json!([turn.system_prompt, turn.tools]).to_string())
}

/// Reads the body of a provider's 400 or 413. Anthropic gives no code for a full context, so its text decides.
pub(super) fn classify_error(body: &Value) -> Option<RequestError> {
    let get_field = |name: &str| body["error"][name].as_str().unwrap_or_default();
    if get_field("param") == "include" || get_field("param").starts_with("reasoning") {
        return Some(RequestError::ReasoningUnsupported);
    }
    let is_full = get_field("code") == "context_length_exceeded"
        || get_field("type") == "request_too_large"
        || get_field("message").contains("prompt is too long");
    is_full.then_some(RequestError::ContextFull)
}

pub(super) fn get_route(inference: Inference) -> &'static str {
    if inference == Inference::Anthropic { "messages" } else { "responses" }
}

/// Builds a request body with the whole `history`, since neither provider is asked to store state.
pub(super) fn build_request(turn: &Turn<'_>, history: &[TranscriptEntry], asks_for_reasoning: bool) -> Value {
    let (model, effort) = (&turn.record.model, &turn.session.supervisor.setup.effort);
    let tools = turn.tools.iter().map(|tool| (&tool["name"], &tool["description"], &tool["inputSchema"]));
    if turn.record.inference == Inference::Anthropic {
        let tools: Value = tools
            .map(
                |(name, description, schema)| json!({"name": name, "description": description, "input_schema": schema}),
            )
            .collect();
        let mut body = json!({"model": model, "max_tokens": MAX_OUTPUT_TOKENS, "system": turn.system_prompt, "tools": tools, "messages": build_anthropic_messages(history, hash_prefix(turn))});
        effort.iter().for_each(|effort| body["output_config"] = json!({ "effort": effort }));
        return body;
    }
    let function = |(name, description, schema)| json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": false});
    let input = history.iter().flat_map(|entry| match entry {
        TranscriptEntry::Message { text } => vec![json!({"role": "user", "content": text})],
        // OpenAI rejects a reasoning item that is not followed by its output item.
        TranscriptEntry::Model { raw, .. } => {
            raw[..raw.iter().rposition(|item| item["type"] != "reasoning").map_or(0, |last| last + 1)].to_vec()
        }
        TranscriptEntry::Tool { call, result, .. } => {
            vec![json!({"type": "function_call_output", "call_id": call.id, "output": result})]
        }
    });
    let mut body = json!({
    "model": model,
    "max_output_tokens": MAX_OUTPUT_TOKENS,
    "instructions": turn.system_prompt,
    "tools": tools.map(function).collect::<Value>(),
    "input": input.collect::<Value>(),
    "store": false,
    });
    if asks_for_reasoning {
        body["include"] = json!(["reasoning.encrypted_content"]);
        effort.iter().for_each(|effort| body["reasoning"] = json!({ "effort": effort }));
    }
    body
}

/// Parses a response `body`. Returns `None` if it is not in the provider's format.
pub(super) fn parse_reply(turn: &Turn<'_>, body: &[u8]) -> Option<Reply> {
    let mut body: Value = serde_json::from_slice(body).ok()?;
    let Value::Array(mut raw) =
        body.get_mut(if turn.record.inference == Inference::Anthropic { "content" } else { "output" })?.take()
    else {
        return None;
    };
    let has_refusal =
        |item: &Value| item["content"].as_array().is_some_and(|parts| parts.iter().any(|it| it["type"] == "refusal"));
    let stop_reason = match body["stop_reason"].as_str().or(body["incomplete_details"]["reason"].as_str()) {
        Some("refusal" | "content_filter") => StopReason::Refusal,
        Some("model_context_window_exceeded") => StopReason::ContextFull,
        Some("max_tokens" | "max_output_tokens") => StopReason::MaxTokens,
        _ if body["status"] == "incomplete" => StopReason::MaxTokens,
        _ if raw.iter().any(has_refusal) => StopReason::Refusal,
        _ => StopReason::Complete,
    };
    if stop_reason != StopReason::Complete {
        // A truncated call may have wrong arguments, and unfinished reasoning cannot be sent back.
        let is_unfinished = |item: &Value| {
            matches!(item["type"].as_str(), Some("tool_use" | "function_call" | "thinking" | "redacted_thinking"))
        };
        raw.retain(|item| !is_unfinished(item) && item["text"] != "");
    }
    let (mut text, mut calls) = (String::new(), Vec::new());
    let string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for item in &raw {
        match item["type"].as_str()? {
            "text" => text += &string(&item["text"]),
            "message" => text.extend(
                item["content"].as_array()?.iter().map(|part| string(&part["text"]) + &string(&part["refusal"])),
            ),
            "tool_use" => calls.push(ToolCall {
                id: string(&item["id"]),
                name: string(&item["name"]),
                arguments: item["input"].clone(),
            }),
            // The tools parse JSON inside a string, and return an error if it is malformed.
            "function_call" => calls.push(ToolCall {
                id: string(&item["call_id"]),
                name: string(&item["name"]),
                arguments: item["arguments"].clone(),
            }),
            _ => {}
        }
    }
    let usage = &body["usage"];
    let input: u64 = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]
        .iter()
        .filter_map(|name| usage[name].as_u64())
        .fold(0, u64::saturating_add);
    Some(Reply {
        entry: TranscriptEntry::Model { text, calls, raw, prefix: Some(hash_prefix(turn)) },
        stop_reason,
        input_tokens: input.into(),
        output_tokens: usage["output_tokens"].clone(),
    })
}

/// Anthropic requires all tool results of one response in one user message. It rejects a thinking block made under
/// another system prompt or other tools than those with the hash `current_prefix`.
fn build_anthropic_messages(history: &[TranscriptEntry], current_prefix: B256) -> Vec<Value> {
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    for entry in history {
        let (role, blocks) = match entry {
            TranscriptEntry::Message { text } => ("user", vec![json!({"type": "text", "text": text})]),
            TranscriptEntry::Model { raw, prefix, .. } => {
                let is_thinking =
                    |block: &Value| matches!(block["type"].as_str(), Some("thinking" | "redacted_thinking"));
                (
                    "assistant",
                    raw.iter()
                        .filter(|block| *prefix == Some(current_prefix) || !is_thinking(block))
                        .cloned()
                        .collect(),
                )
            }
            TranscriptEntry::Tool { call, result, is_error } => (
                "user",
                vec![json!({"type": "tool_result", "tool_use_id": call.id, "content": result, "is_error": is_error})],
            ),
        };
        match messages.last_mut().filter(|(last, _)| *last == role) {
            _ if blocks.is_empty() => {}
            Some((_, content)) => content.extend(blocks),
            None => messages.push((role, blocks)),
        }
    }
    messages.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}
