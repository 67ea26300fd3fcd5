//! One worker's task, from its allocation to its result: what both harnesses share.

use std::sync::Arc;
use std::time::Duration;

use alloy::primitives::{Address, B256};
use companion_api::workers::{State, Usage};
use companion_core::error::{ApiError, Code};
use companion_core::history::Event;
use companion_core::operation::{Operation, OperationHeader, Status};
use companion_core::text::quote_text;
use companion_runtime::Runtime;
use companion_store::journal::Write;
use serde_json::{Value, json};

use super::record::{PendingApproval, Record, ToolCall, TranscriptEntry};
use super::{Control, Supervisor, ToolReply, TurnEnd, builtin, codex, prompts};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3600);
/// Characters of a model's or a tool's text in an event. The transcript has all of it.
const MAX_EVENT_TEXT_CHARS: usize = 2000;

pub(super) struct Session {
    pub(super) supervisor: Arc<Supervisor>,
    pub(super) path: String,
    pub(super) control: Arc<Control>,
}

/// How a turn, or a whole session, ends.
#[derive(Debug)]
pub(super) enum TurnOutcome {
    Submitted,
    AwaitingApproval(PendingApproval),
    Stopped(State, String),
    /// Its allocation was refused, so there never was a worker.
    Unfunded,
}

/// What a harness needs for one turn.
pub(super) struct Turn<'s> {
    pub(super) session: &'s Session,
    pub(super) record: Record,
    pub(super) vault: Address,
    pub(super) system_prompt: String,
    pub(super) tools: Vec<&'static Value>,
}

/// A tool's result, and whether the turn ends with it.
pub(super) struct ToolOutcome {
    pub(super) entry: TranscriptEntry,
    pub(super) turn_outcome: Option<TurnOutcome>,
}

impl Session {
    pub(super) fn new(supervisor: Arc<Supervisor>, path: String, control: Arc<Control>) -> Self {
        Self { supervisor, path, control }
    }

    pub(super) async fn run_session(self) -> TurnOutcome {
        loop {
            let end = match self.run_until_stopped(self.prepare_turn()).await {
                Ok(turn) if self.supervisor.setup.uses_codex() => codex::run_turn(&turn).await,
                Ok(turn) => self.run_until_stopped(builtin::run_turn(&turn)).await,
                Err(end) => Err(end),
            };
            let (Ok(end) | Err(end)) = end;
            let TurnOutcome::AwaitingApproval(approval) = end else { return end };
            self.supervisor.update_record(&self.path, |record| {
                record.pending_approval = Some(approval);
                self.supervisor.set_state(record, State::AwaitingApproval);
            });
        }
    }

    pub(super) fn get_runtime(&self) -> &Arc<Runtime> {
        &self.supervisor.runtime
    }

    /// Runs `work`, and cancels it if the supervisor stops the worker. Operations that it submitted continue.
    pub(super) async fn run_until_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, TurnOutcome>>,
    ) -> Result<T, TurnOutcome> {
        let mut stop = self.control.stop.subscribe();
        let stopped = async { stop.wait_for(Option::is_some).await.ok().and_then(|stop| stop.clone()) };
        tokio::select! {
            biased;
            Some((state, reason)) = stopped => Err(TurnOutcome::Stopped(state, reason)),
            outcome = work => outcome,
        }
    }

    /// Waits for the worker's funding or pending approval, and durably marks it as running before any model call.
    async fn prepare_turn(&self) -> Result<Turn<'_>, TurnOutcome> {
        let (supervisor, runtime) = (&self.supervisor, self.get_runtime());
        let record = supervisor.get_record(&self.path).ok_or(TurnOutcome::Unfunded)?;
        runtime.polls.wait_for_tree().await;
        if record.state == State::Starting {
            match self.wait_for_operation(record.funding.clone()).await? {
                Some(operation) if operation.get_status() == Status::Confirmed => {}
                Some(_) => return Err(TurnOutcome::from_failure("Its allocation failed, so it never started.")),
                None => return Err(TurnOutcome::Unfunded),
            }
        }
        let tree = runtime.ledger.get_tree()?;
        let node =
            tree.find_by_path(&self.path).ok_or_else(|| TurnOutcome::from_failure("Its node is not on the chain."))?;
        let mut approval_message = None;
        if let Some(PendingApproval { key, is_inference }) = &record.pending_approval
            && let header = self.build_header(node.vault, key, "unknown")
            // The worker may have joined an operation that an ancestor began for it.
            && let header = runtime.operations.find_other_caller_header(&header).await.ok().flatten().unwrap_or(header)
            && let Some(operation) = self.wait_for_operation(header).await?
            && !is_inference
        {
            approval_message =
                Some(prompts::format_approval_outcome(&supervisor.get_host().build_result(&operation).await?));
        }
        let resume = |record: &mut Record| {
            record.inbox.splice(0..0, approval_message);
            (record.is_dispatched, record.pending_approval) = (true, None);
            record.starting_funds.get_or_insert_with(|| prompts::describe_funds(runtime, &tree, node));
            if record.state != State::Running {
                supervisor.set_state(record, State::Running);
            }
            record.clone()
        };
        let record = supervisor.update_record(&self.path, resume).ok_or(TurnOutcome::Unfunded)?;
        runtime.journal.flush_writes().await?;
        let instructions = prompts::build_system_prompt(runtime, &tree, node, &record, &supervisor.setup);
        Ok(Turn {
            session: self,
            vault: node.vault,
            system_prompt: instructions,
            tools: self.supervisor.get_host().list_tools(&tree.get_effective_mandate(node)),
            record,
        })
    }

    /// Waits until the operation with `header` has an outcome. Returns `None` if its key is unused.
    async fn wait_for_operation(&self, header: OperationHeader) -> Result<Option<Arc<Operation>>, TurnOutcome> {
        loop {
            match self.get_runtime().operations.find_operation(header.clone(), LOOKUP_TIMEOUT).await {
                Ok(Some(operation)) if !operation.has_result() => {}
                Ok(found) => return Ok(found),
                // The key's state is unknown, and may have to be read from the chain, so retry.
                Err(error) if matches!(error.code, Code::ChainUnavailable | Code::JournalUnavailable) => {
                    self.get_runtime().polls.wait_for_recovery().await
                }
                // Any other error is a refusal of the operation itself, which leaves its key unused.
                Err(_) => return Ok(None),
            }
        }
    }

    /// Builds the operation header for `key`, with the worker as both caller and actor.
    pub(super) fn build_header(&self, vault: Address, key: &str, kind: &str) -> OperationHeader {
        let (id, path) = (self.get_runtime().keys.derive_operation_id(vault, key), self.path.clone());
        let fingerprint = B256::right_padding_from(kind.as_bytes());
        OperationHeader {
            id,
            key: key.into(),
            kind: kind.into(),
            fingerprint,
            caller: path.clone(),
            actor: path,
            vault,
            created_at: self.get_runtime().ledger.get_policy_time(),
        }
    }
}

impl Turn<'_> {
    /// The messages that the model has not seen.
    pub(super) fn get_inbox(&self) -> Vec<String> {
        let workers = self.session.supervisor.workers.lock();
        workers.get(&self.session.path).map(|worker| worker.record.inbox.clone()).unwrap_or_default()
    }

    /// Moves the oldest messages, at most `max_count`, from the inbox to the transcript.
    pub(super) fn take_messages(&self, max_count: usize) -> Vec<String> {
        let mut messages = self.get_inbox();
        messages.truncate(max_count);
        if !messages.is_empty() {
            self.session
                .supervisor
                .update_record(&self.session.path, |record| drop(record.inbox.drain(..messages.len())));
        }
        messages.iter().for_each(|text| self.record_entry(&TranscriptEntry::Message { text: text.clone() }));
        messages
    }

    /// Counts a model call, or ends the turn if the allowance is exhausted.
    pub(super) fn begin_model_call(&self) -> Result<(), TurnOutcome> {
        Ok(self.session.supervisor.add_usage(&self.session.path, Usage { model_calls: 1, ..Usage::default() })?)
    }

    /// Decrements the count of model calls, for a call that was counted but never made.
    pub(super) fn cancel_model_call(&self) {
        self.session.supervisor.refund_call(&self.session.path);
    }

    /// Ends the turn if another model call would be refused.
    pub(super) fn check_allowance(&self) -> Result<(), TurnOutcome> {
        let supervisor = &self.session.supervisor;
        Ok(supervisor.check_allowance(&supervisor.workers.lock(), &self.session.path)?)
    }

    pub(super) fn count_tokens(&self, input: &Value, output: &Value) -> Result<(), TurnOutcome> {
        let usage = Usage {
            input_tokens: input.as_u64().unwrap_or(0),
            output_tokens: output.as_u64().unwrap_or(0),
            ..Usage::default()
        };
        Ok(self.session.supervisor.add_usage(&self.session.path, usage)?)
    }

    /// Runs a tool as the worker's node.
    pub(super) async fn call_tool(&self, call: ToolCall) -> ToolOutcome {
        let host = self.session.supervisor.get_host();
        let ToolReply { json, is_error, turn_end } =
            host.call_tool(self.vault, call.name.clone(), call.arguments.clone()).await;
        let entry = TranscriptEntry::Tool { call, result: json, is_error };
        self.record_entry(&entry);
        let turn_outcome = turn_end.map(|end| match end {
            TurnEnd::Submitted => TurnOutcome::Submitted,
            TurnEnd::AwaitingApproval(key) => {
                TurnOutcome::AwaitingApproval(PendingApproval { key, is_inference: false })
            }
        });
        ToolOutcome { entry, turn_outcome }
    }

    /// Appends `entry` to the transcript and to the event stream.
    pub(super) fn record_entry(&self, entry: &TranscriptEntry) {
        let (path, truncate) =
            (&self.session.path, |text: &str| text.chars().take(MAX_EVENT_TEXT_CHARS).collect::<String>());
        let (kind, details) = match entry {
            TranscriptEntry::Message { text } => ("message", json!({"node": path, "text": truncate(text)})),
            TranscriptEntry::Model { text, calls, .. } => {
                ("model", json!({"node": path, "text": truncate(text), "toolCalls": calls.len()}))
            }
            TranscriptEntry::Tool { call, result, is_error } => (
                "tool",
                json!({"node": path, "tool": truncate(&call.name), "result": truncate(result), "isError": is_error}),
            ),
        };
        let event = Event { kind, scope: path.clone(), details };
        self.session
            .get_runtime()
            .journal
            .enqueue_writes([Write::Transcript(path.clone(), json!(entry)), Write::Event(event)]);
    }
}

impl TurnOutcome {
    pub(super) fn from_failure(reason: impl Into<String>) -> Self {
        Self::Stopped(State::Failed, reason.into())
    }

    /// The failure of a turn that ended without `submitResult`. The model is not prompted again, since it could
    /// repeat its operations.
    pub(super) fn from_missing_result(last_message: &str) -> Self {
        Self::from_failure(format!(
            "It ended without calling submitResult. Its last words: {}",
            quote_text(last_message)
        ))
    }
}

impl From<ApiError> for TurnOutcome {
    fn from(error: ApiError) -> Self {
        Self::from_failure(format!("{}: {}", error.code, error.message))
    }
}

impl From<anyhow::Error> for TurnOutcome {
    fn from(error: anyhow::Error) -> Self {
        Self::from_failure(format!("{error:#}"))
    }
}
