//! The persisted state of a worker.

use alloy::primitives::B256;
use companion_api::workers::{Inference, State, Usage, WorkerSummary};
use companion_core::operation::OperationHeader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The durable record of one worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The path of its node.
    pub path: String,
    /// The operation that funds it.
    pub funding: OperationHeader,
    /// The task text.
    pub task: String,
    /// Its model.
    pub model: String,
    /// The harness that it runs in. Its transcript is not valid for another one.
    pub inference: Inference,
    /// The JSON Schema that its result must conform to.
    pub output_schema: Option<Value>,
    /// Set, durably, before its model first sees the task.
    pub is_dispatched: bool,
    /// Its life-cycle state.
    pub state: State,
    /// Its latest result.
    pub output: Option<Value>,
    /// Why it is interrupted or failed.
    pub error: Option<String>,
    /// Its own total usage, without descendants.
    pub usage: Usage,
    /// For a top-level worker: the usage of its whole subtree that counts against `workerLimits`.
    pub allowance_used: Usage,
    /// Numbers its model calls, so that each is paid for once.
    pub call_number: u64,
    /// The id of its Codex thread.
    pub thread_id: Option<String>,
    /// The operation whose approval it waits for.
    #[serde(rename = "parkedOn")]
    pub pending_approval: Option<PendingApproval>,
    /// Messages that its model has not seen.
    pub inbox: Vec<String>,
    /// Its balances when it first ran. Stored because the system prompt states them and must not change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starting_funds: Option<String>,
    /// The number of transcript items before its current conversation, which began when the model's context was full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation_start: Option<usize>,
}

/// An operation that waits for the owner's approval.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingApproval {
    /// Its `operationKey`.
    pub key: String,
    /// Whether it pays for a model call, whose outcome is not reported to the model.
    pub is_inference: bool,
}

/// One item of a transcript.
#[allow(missing_docs)]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum TranscriptEntry {
    /// A message to the model.
    Message { text: String },
    /// A model response. `raw` is the provider's own format, which must be sent back unchanged. `prefix` is a hash of
    /// the system prompt and tools of the request.
    Model {
        text: String,
        calls: Vec<ToolCall>,
        raw: Vec<Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schemars(with = "Option<String>")]
        prefix: Option<B256>,
    },
    /// The result of a tool call or a shell command.
    Tool { call: ToolCall, result: String, is_error: bool },
}

/// A model's call of a tool.
#[allow(missing_docs)]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

impl Record {
    /// The on-chain key of its allocation.
    pub fn get_funding_id(&self) -> B256 {
        self.funding.id
    }

    /// What tools return for this worker, whose node has `node_id`.
    pub fn build_summary(&self, node_id: Option<u64>) -> WorkerSummary {
        WorkerSummary {
            node_id: node_id.map(|id| id.to_string()),
            name: self.path.clone(),
            state: self.state,
            model: self.model.clone(),
            task: self.task.chars().take(200).collect(),
            output: self.output.clone().unwrap_or_default(),
            error: self.error.clone(),
            usage: self.usage,
        }
    }
}
