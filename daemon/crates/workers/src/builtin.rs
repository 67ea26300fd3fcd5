//! The built-in harness: a loop over a model's HTTP API, with the finance tools and no shell.

use companion_core::text::quote_text;

use super::model_client::{Response, send_paid, send_unpaid};
use super::providers::{self, MAX_OUTPUT_TOKENS, RequestError, StopReason};
use super::record::TranscriptEntry;
use super::session::{Turn, TurnOutcome};

/// The kind of the operations that pay for model calls, and their service's id.
pub(super) const INFERENCE: &str = "inference";
/// How many consecutive truncated responses are followed by `CONTINUE_PROMPT`.
const MAX_CONTINUATIONS: usize = 2;
const CONTINUE_PROMPT: &str =
    "Your answer reached the output limit and was cut off, so none of its tool calls was made. Go on, more briefly.";
/// Far above the number of tool calls in a real response.
const MAX_CALLS_PER_REPLY: usize = 64;

pub(super) async fn run_turn(turn: &Turn<'_>) -> Result<TurnOutcome, TurnOutcome> {
    let (supervisor, path) = (&turn.session.supervisor, &turn.session.path);
    let mut history = supervisor.load_transcript(path).await?;
    let conversation_start = turn.record.conversation_start.unwrap_or(0).min(history.len());
    history.drain(..conversation_start);
    fill_missing_results(turn, &mut history);
    let mut number = turn.record.call_number;
    let mut must_pay = false;
    let mut continuation_count = 0;
    loop {
        history.extend(turn.take_messages(usize::MAX).into_iter().map(|text| TranscriptEntry::Message { text }));
        turn.begin_model_call()?;
        let asks_for_reasoning = supervisor.setup.is_reasoning_enabled(&turn.record.model);
        let request =
            serde_json::to_vec(&providers::build_request(turn, &history, asks_for_reasoning)).expect("it is JSON");
        let mut response = if must_pay { Response::PaymentRequired } else { send_unpaid(turn, &request).await? };
        must_pay = matches!(response, Response::PaymentRequired);
        if must_pay {
            response = send_paid(turn, request, number).await.inspect_err(|_| turn.cancel_model_call())?;
        }
        number += 1;
        supervisor.update_record(path, |record| record.call_number = number);
        let body = match response {
            Response::Body(body) => body,
            Response::Rejected(RequestError::ReasoningUnsupported) if asks_for_reasoning => {
                turn.cancel_model_call();
                supervisor.setup.disable_reasoning(&turn.record.model);
                continue;
            }
            Response::Rejected(RequestError::ContextFull) => {
                return Ok(end_conversation(turn, conversation_start + history.len()));
            }
            _ => {
                return Ok(TurnOutcome::from_failure(
                    "The model endpoint refuses the request's reasoning fields, also without them.",
                ));
            }
        };
        let reply = providers::parse_reply(turn, &body)
            .ok_or_else(|| TurnOutcome::from_failure("The model endpoint's answer is malformed."))?;
        turn.count_tokens(&reply.input_tokens, &reply.output_tokens)?;
        turn.record_entry(&reply.entry);
        history.push(reply.entry.clone());
        let TranscriptEntry::Model { text, calls, .. } = reply.entry else {
            unreachable!("a reply is a model's entry")
        };
        match reply.stop_reason {
            StopReason::Complete => continuation_count = 0,
            StopReason::MaxTokens if continuation_count < MAX_CONTINUATIONS => {
                continuation_count += 1;
                let prompt = TranscriptEntry::Message { text: CONTINUE_PROMPT.into() };
                turn.record_entry(&prompt);
                history.push(prompt);
                continue;
            }
            StopReason::MaxTokens => {
                let answer_count = MAX_CONTINUATIONS + 1;
                return Ok(TurnOutcome::from_failure(format!(
                    "{answer_count} answers in a row were cut off at max_tokens, {MAX_OUTPUT_TOKENS}."
                )));
            }
            StopReason::Refusal if text.is_empty() => {
                return Ok(TurnOutcome::from_failure("The model ended with a refusal, and gave no reason."));
            }
            StopReason::Refusal => {
                return Ok(TurnOutcome::from_failure(format!("The model ended with a refusal: {}", quote_text(&text))));
            }
            StopReason::ContextFull => return Ok(end_conversation(turn, conversation_start + history.len())),
        }
        if calls.is_empty() && turn.get_inbox().is_empty() {
            return Ok(TurnOutcome::from_missing_result(&text));
        }
        for call in calls.into_iter().take(MAX_CALLS_PER_REPLY) {
            let answer = turn.call_tool(call).await;
            history.push(answer.entry);
            if let Some(end) = answer.turn_outcome {
                return Ok(end);
            }
        }
        fill_missing_results(turn, &mut history);
    }
}

/// Adds an error result for each tool call without one, since providers reject such a conversation.
fn fill_missing_results(turn: &Turn<'_>, history: &mut Vec<TranscriptEntry>) {
    let Some(last) = history.iter().rposition(|entry| matches!(entry, TranscriptEntry::Model { .. })) else { return };
    let TranscriptEntry::Model { calls, .. } = history[last].clone() else { return };
    let answered = history[last..].iter().filter(|entry| matches!(entry, TranscriptEntry::Tool { .. })).count();
    for call in calls.into_iter().skip(answered) {
        let result = "This call was cut short or never made. If it has an operationKey, getOperationStatus says which."
            .to_owned();
        let entry = TranscriptEntry::Tool { call, result, is_error: true };
        turn.record_entry(&entry);
        history.push(entry);
    }
}

/// Fails a worker whose context is full. Its next message begins a new conversation, with its task, after the first
/// `transcript_length` items.
fn end_conversation(turn: &Turn<'_>, transcript_length: usize) -> TurnOutcome {
    turn.session.supervisor.update_record(&turn.session.path, |record| {
        record.conversation_start = Some(transcript_length);
        record.inbox.insert(0, record.task.clone());
    });
    TurnOutcome::from_failure(
        "The model's context window is full. A message starts a new conversation, with the task and the operations made so far.",
    )
}
