//! One turn of a worker, in Codex's app-server protocol.

use std::time::Duration;

use anyhow::Result;
use companion_core::text::quote_text;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::ENVIRONMENT_ID;
use super::process::AppServer;
use super::relay::Relay;
use crate::record::{Record, ToolCall, TranscriptEntry};
use crate::session::{ToolOutcome, Turn, TurnOutcome};

/// Codex forwards a tool call before the end of the model's response, which reports the token usage.
const USAGE_GRACE_PERIOD: Duration = Duration::from_millis(250);
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Conversation<'c> {
    turn: &'c Turn<'c>,
    server: &'c mut AppServer,
    thread_id: String,
    /// Null until the turn has begun.
    turn_id: Value,
    /// Messages sent to Codex that its model has not read. They stay in the inbox, since Codex drops them at turn end.
    unread_count: usize,
    last_message: String,
}

impl<'c> Conversation<'c> {
    pub(super) fn new(turn: &'c Turn<'c>, server: &'c mut AppServer) -> Self {
        Self {
            turn,
            server,
            thread_id: String::new(),
            turn_id: Value::Null,
            unread_count: 0,
            last_message: String::new(),
        }
    }

    pub(super) async fn run_turn(mut self, relay: &mut Relay) -> Result<TurnOutcome, TurnOutcome> {
        let session = self.turn.session;
        let end = session.run_until_stopped(self.run_event_loop(relay)).await;
        if matches!(end, Ok(TurnOutcome::Submitted | TurnOutcome::AwaitingApproval(_))) {
            sleep(USAGE_GRACE_PERIOD).await;
        }
        if !self.turn_id.is_null() {
            // The turn may have ended already. In both cases the conversation is then fully persisted.
            let ids = json!({"threadId": self.thread_id, "turnId": self.turn_id});
            let _ = timeout(INTERRUPT_TIMEOUT, self.server.send_request("turn/interrupt", ids)).await;
        }
        for message in self.server.take_backlog() {
            self.record_notification(&message)?;
        }
        end
    }

    async fn run_event_loop(&mut self, relay: &mut Relay) -> Result<TurnOutcome, TurnOutcome> {
        self.thread_id = self.open_thread().await?;
        self.start_turn().await?;
        let (turn, mut calls) = (self.turn, FuturesUnordered::new());
        loop {
            tokio::select! {
                biased;
                // Codex does not report an exited container, and would report the turn as completed.
                _ = &mut relay.task => return Ok(TurnOutcome::from_failure("Its container or Codex ended before its turn was over.")),
                Some((request, ToolOutcome { entry, turn_outcome: end })) = calls.next() => match end {
                    Some(end) => return Ok(end),
                    None => self.send_tool_result(request, entry).await?,
                },
                () = turn.session.control.inbox_changed.notified() => self.forward_messages().await,
                message = self.server.receive_message() => {
                    let mut message = message?;
                    if message["method"] == "item/tool/call" {
                        let (request, call) = (message["id"].take(), parse_tool_call(&message["params"]));
                        calls.push(async move { (request, turn.call_tool(call).await) });
                    } else if let Some(end) = self.handle_message(&message).await? {
                        return Ok(end);
                    }
                }
            }
        }
    }

    async fn open_thread(&mut self) -> Result<String> {
        let turn = self.turn;
        let (supervisor, path) = (&turn.session.supervisor, &turn.session.path);
        let mut parameters = json!({
            "model": turn.record.model,
            "approvalPolicy": "never",
            "sandbox": "read-only",
            "baseInstructions": turn.system_prompt,
        });
        if let Some(thread) = &turn.record.thread_id {
            (parameters["threadId"], parameters["excludeTurns"]) = (json!(thread), json!(true));
            match self.server.send_request("thread/resume", parameters.clone()).await {
                // Codex was killed before it saved anything, so the new thread needs the task.
                Err(error) if error.to_string().contains("no rollout found") => {
                    supervisor.update_record(path, restore_task);
                }
                resumed => return resumed.map(|_| thread.clone()),
            }
        }
        parameters["environments"] = build_environments();
        parameters["dynamicTools"] = turn.tools.iter().copied().map(build_dynamic_tool).collect();
        let thread = get_string(&self.server.send_request("thread/start", parameters).await?["thread"]["id"]);
        supervisor.update_record(path, |record| record.thread_id = Some(thread.clone()));
        Ok(thread)
    }

    async fn start_turn(&mut self) -> Result<(), TurnOutcome> {
        self.turn.begin_model_call()?;
        let input = self.collect_new_input();
        let parameters = json!({
            "threadId": self.thread_id,
            "input": input,
            "environments": build_environments(),
            // The container is the sandbox.
            "sandboxPolicy": {"type": "externalSandbox", "networkAccess": "restricted"},
            "effort": self.turn.session.supervisor.setup.effort,
        });
        self.turn_id = self.server.send_request("turn/start", parameters).await?["turn"]["id"].take();
        Ok(())
    }

    async fn send_tool_result(&mut self, request: Value, entry: TranscriptEntry) -> Result<(), TurnOutcome> {
        // The tool result would trigger another model call.
        self.turn.check_allowance()?;
        let TranscriptEntry::Tool { result, is_error, .. } = entry else { unreachable!("an answer is a tool's entry") };
        let content = json!({"success": !is_error, "contentItems": [{"type": "inputText", "text": result}]});
        Ok(self.server.send_message(json!({"id": request, "result": content})).await?)
    }

    /// Sends new inbox messages to the running turn. If it has just ended, they remain for the next turn.
    async fn forward_messages(&mut self) {
        let input = self.collect_new_input();
        if !input.is_empty() {
            let parameters = json!({"threadId": self.thread_id, "expectedTurnId": self.turn_id, "input": input});
            let _ = self.server.send_request("turn/steer", parameters).await;
        }
    }

    fn collect_new_input(&mut self) -> Vec<Value> {
        let messages = self.turn.get_inbox().into_iter().skip(self.unread_count);
        let input: Vec<Value> = messages.map(|text| json!({"type": "text", "text": text})).collect();
        self.unread_count += input.len();
        input
    }

    /// Handles any `message` from Codex except a tool call. Returns the outcome if the turn has ended.
    async fn handle_message(&mut self, message: &Value) -> Result<Option<TurnOutcome>, TurnOutcome> {
        let (request, ended) = (&message["id"], &message["params"]["turn"]);
        match message["method"].as_str().unwrap_or_default() {
            _ if !request.is_null() => {
                let error = json!({"code": -32601, "message": "Not available to a worker."});
                self.server.send_message(json!({"id": request, "error": error})).await?;
            }
            // The one notification that ends every step, with or without usage. The next call begins at once.
            "account/rateLimits/updated" => self.turn.begin_model_call()?,
            "turn/completed" if ended["id"] == self.turn_id => {
                if let Some(error) = ended["error"]["message"].as_str() {
                    let error = self.turn.session.supervisor.setup.redact_token(error);
                    return Ok(Some(TurnOutcome::from_failure(format!("Codex failed: {}", quote_text(&error)))));
                }
                self.turn.cancel_model_call();
                return Ok(Some(TurnOutcome::from_missing_result(&self.last_message)));
            }
            _ => self.record_notification(message)?,
        }
        Ok(None)
    }

    /// Records the token usage or the transcript entry in a notification.
    fn record_notification(&mut self, message: &Value) -> Result<(), TurnOutcome> {
        let (turn, params) = (self.turn, &message["params"]);
        let (item, usage) = (&params["item"], &params["tokenUsage"]["last"]);
        match (message["method"].as_str().unwrap_or_default(), item["type"].as_str()) {
            // A resumed thread repeats the usage of its last turn.
            _ if params["turnId"] != self.turn_id => {}
            ("thread/tokenUsage/updated", _) => turn.count_tokens(&usage["inputTokens"], &usage["outputTokens"])?,
            ("item/completed", Some("userMessage")) => {
                let seen = item["content"].as_array().map_or(0, Vec::len).min(self.unread_count);
                self.unread_count -= turn.take_messages(seen).len();
            }
            ("item/completed", Some("agentMessage")) => {
                self.last_message = get_string(&item["text"]);
                turn.record_entry(&TranscriptEntry::Model {
                    text: self.last_message.clone(),
                    calls: Vec::new(),
                    raw: Vec::new(),
                    prefix: None,
                });
            }
            ("item/completed", Some("commandExecution")) => {
                let arguments = json!({"command": item["command"]});
                let call = ToolCall { id: get_string(&item["id"]), name: "shell".into(), arguments };
                let (result, is_error) = (get_string(&item["aggregatedOutput"]), item["exitCode"] != 0);
                turn.record_entry(&TranscriptEntry::Tool { call, result, is_error });
            }
            _ => {}
        }
        Ok(())
    }
}

fn restore_task(record: &mut Record) {
    if !record.inbox.contains(&record.task) {
        record.inbox.insert(0, record.task.clone());
    }
}

fn build_dynamic_tool(tool: &Value) -> Value {
    let (name, description, schema) = (&tool["name"], &tool["description"], &tool["inputSchema"]);
    json!({"type": "function", "name": name, "description": description, "inputSchema": schema})
}

fn parse_tool_call(params: &Value) -> ToolCall {
    ToolCall {
        id: get_string(&params["callId"]),
        name: get_string(&params["tool"]),
        arguments: params["arguments"].clone(),
    }
}

fn build_environments() -> Value {
    json!([{"environmentId": ENVIRONMENT_ID, "cwd": "/work"}])
}

fn get_string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
