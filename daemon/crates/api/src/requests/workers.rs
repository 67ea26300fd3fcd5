//! The arguments of the tools that start and control workers.

use companion_core::restrictions::Restrictions;
use schemars::JsonSchema;
use serde::Deserialize;

/// Starts a worker: a sub-agent that works on a task by itself, with a new child vault that you fund and limits no wider
/// than yours. It sees nothing of your conversation, so give it the whole task. Get its result with waitWorker, and end
/// it with closeWorker, which returns what it has not spent.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SpawnChild {
    /// 1 to 31 lower-case letters, digits and hyphens, starting with a letter. Unique among siblings for ever.
    pub name: String,
    /// A symbol such as "USDC", or a token address.
    pub asset: String,
    /// Its budget: "1 USDC", or raw units such as "1000000".
    pub amount: String,
    pub restrictions: Option<Restrictions>,
    /// What it must do and report.
    pub task: String,
    /// One of the models that getWorkerSetup lists. Default: the first.
    pub model: Option<String>,
    /// A JSON Schema, in a string, that its result must conform to.
    pub output_schema: Option<String>,
}

/// Lists the workers below you, with their state, result and usage.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListWorkers {}

/// Waits until any one of these workers stops running, and returns the state and result of each. If timedOut is true,
/// call again.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WaitWorker {
    /// The workers: ids or dotted paths.
    pub node_ids: Vec<String>,
    /// How long to wait. Default 40, at most 280.
    pub wait_seconds: Option<u64>,
}

/// Sends a worker a message. One that is running reads it before its next step; one that has stopped starts a new turn.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MessageWorker {
    /// The worker: an id or a dotted path.
    pub node_id: String,
    /// What to tell it.
    pub message: String,
}

/// Stops a worker and all workers below it. They keep their funds, and messageWorker starts them again.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InterruptWorker {
    /// The worker: an id or a dotted path.
    pub node_id: String,
}

/// Ends a worker and all workers below it for good, with their tokens and waiting approvals, and takes back what they have not
/// spent. `remaining` is what their vaults still hold; calling again retries.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CloseWorker {
    /// The worker: an id or a dotted path.
    pub node_id: String,
    /// Whether to move their funds into your vault. Default: yes, if you have the capability "reclaim".
    pub reclaim: Option<bool>,
}

/// Hands in the result of your task, and ends your turn. It is the only way to finish.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubmitResult {
    /// Your report, or JSON if your instructions give a schema.
    pub output: String,
}

/// Says whether workers can run: the models and limits, and each thing that is missing with its cure.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetWorkerSetup {}
