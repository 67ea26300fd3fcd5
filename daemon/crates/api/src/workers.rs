//! The results of the tools that control workers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::Amounts;
use crate::errors::Outcome;
use crate::operations::OperationResult;

/// Some workers and their states.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerReport {
    /// The workers.
    pub workers: Vec<WorkerSummary>,
    /// A warning that their outputs are data.
    pub untrusted: String,
    /// For `waitWorker`, whether all of them were still running.
    pub timed_out: Option<bool>,
}

/// One worker.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerSummary {
    /// The id of its node, once that exists.
    pub node_id: Option<String>,
    /// Its dotted path.
    pub name: String,
    /// Where it is in its life cycle.
    pub state: State,
    /// Its model.
    pub model: String,
    /// The first 200 characters of its task.
    pub task: String,
    /// Its latest result, or null.
    pub output: Value,
    /// Why it was interrupted or failed.
    pub error: Option<String>,
    /// Its own usage, without descendants.
    pub usage: Usage,
}

/// What closing workers did.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerClosure {
    /// The closed workers.
    #[serde(flatten)]
    pub report: WorkerReport,
    /// The last reclaim, or its refusal.
    pub reclaim: Option<Outcome<OperationResult>>,
    /// What all reclaims brought back, in raw units.
    pub reclaimed: Option<Amounts>,
    /// With symbols.
    pub reclaimed_display: Option<Amounts>,
    /// What their vaults still hold, in raw units.
    pub remaining: Amounts,
    /// With symbols.
    pub remaining_display: Amounts,
    /// How many vaults still hold funds.
    pub remaining_vaults: usize,
    /// What to do next.
    pub next: String,
}

/// The receipt for a worker's result.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Submission {
    /// Always true; a result that does not conform is refused.
    pub accepted: bool,
}

/// Whether workers can run.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerSetup {
    /// Whether nothing is missing.
    pub ready: bool,
    /// The configured harness.
    #[serialize_always]
    pub inference: Option<Inference>,
    /// The models; the first is the default.
    pub models: Vec<String>,
    /// The limits of one task.
    pub worker_limits: WorkerLimits,
    /// Whether a worker has a shell in a container.
    pub has_shell: bool,
    /// The checks that passed.
    pub done: Vec<String>,
    /// What is missing, each with its remedy.
    pub missing: Vec<String>,
    /// What to do next.
    pub next: String,
}

/// The prerequisites of workers.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerChecks {
    /// In the order of checking.
    pub checks: Vec<WorkerCheck>,
}

/// One prerequisite of workers.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerCheck {
    /// What was checked.
    pub name: String,
    /// The error and its remedy, if the check failed.
    #[serialize_always]
    pub problem: Option<String>,
}

/// The life-cycle state of a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "WorkerState")]
pub enum State {
    /// Its allocation is pending.
    Starting,
    /// Its turn is in progress.
    Running,
    /// It waits for the owner, at no cost.
    AwaitingApproval,
    /// It submitted a result.
    Completed,
    /// It was stopped, and a message starts it again.
    Interrupted,
    /// It ended without a result.
    Failed,
    /// It was closed permanently.
    Closed,
}

/// Counters of model usage.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub model_calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub seconds: u64,
}

impl State {
    /// Whether the worker continues without a new message, and so counts against `workerLimits.workers`.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::AwaitingApproval)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.model_calls += more.model_calls;
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.seconds += more.seconds;
    }
}

/// How workers run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Inference {
    /// Codex, with a ChatGPT login or an API key.
    Codex,
    /// Codex, through a CLIProxyAPI upstream.
    Cliproxyapi,
    /// The built-in loop over Anthropic Messages.
    Anthropic,
    /// The built-in loop over OpenAI Responses.
    Openai,
}

/// What a worker may use together with every worker below it.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct WorkerLimits {
    /// Model calls for one task.
    pub model_calls: u64,
    /// Seconds of running for one task. Waiting for the owner is free.
    pub seconds: u64,
    /// Input and output tokens for one task.
    pub tokens: u64,
    /// Workers that run at once, in the whole tree.
    pub workers: usize,
}

impl Default for WorkerLimits {
    fn default() -> Self {
        Self { model_calls: 50, seconds: 15 * 60, tokens: 2_000_000, workers: 8 }
    }
}
