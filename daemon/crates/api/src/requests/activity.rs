//! The arguments of the tools that read the activity, operations and content.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::operations::RecordType;

/// Lists what happened, newest first: operations with their approval, settlement and delivery; calls that were refused;
/// and transactions of the owner or of other parties.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GetCapitalActivity {
    /// Only this node and its descendants. Default: yourself.
    pub node_id: Option<String>,
    /// Only items of this type.
    pub r#type: Option<RecordType>,
    /// The nextCursor of the page before.
    pub cursor: Option<String>,
    /// Items in a page. Default 20, at most 1000.
    pub limit: Option<u32>,
}

/// Gives the state of an earlier operation of any kind, with its content if it bought something. It never moves money.
/// Use it after "pending" or "awaiting_approval", or when a call got no answer.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GetOperationStatus {
    /// The key of the operation.
    pub operation_key: String,
    /// How long to wait for its outcome. Default 0, at most 280.
    pub wait_seconds: Option<u64>,
}

/// Reads more of what a purchase or fetch returned, 8,000 bytes at a time. Binary content comes as base64. It is free.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadContent {
    /// The key of the purchase.
    pub operation_key: String,
    /// The byte to start at: the nextOffset of the part before. Default 0.
    pub offset: Option<u32>,
}
