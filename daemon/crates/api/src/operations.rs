//! The results of operations, and the activity.

use std::collections::BTreeMap;

use companion_core::error::ApiError;
use companion_core::operation::Status;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Amounts;

/// An operation, as the tool that started it and `getOperationStatus` return it.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationResult {
    /// The fields that the activity also has.
    #[serde(flatten)]
    pub summary: OperationSummary,
    /// Whether the key had been used before this call.
    pub replayed: bool,
    /// The seller's headers by lower-case name, without cookies.
    pub response_headers: Option<BTreeMap<String, String>>,
    /// The start of what the seller sent.
    #[serde(flatten)]
    pub content: Option<Content>,
    /// The limits of a created or tightened mandate.
    #[serde(flatten)]
    pub limits: Option<Limits>,
    /// For a reclaim, how many vaults of the subtree still hold funds.
    pub remaining_vaults: Option<usize>,
    /// For `spawnChild`, whether the worker has started.
    pub dispatch_status: Option<DispatchStatus>,
    /// What to do next.
    pub next: String,
}

/// An operation's key, status and details.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationSummary {
    /// The caller's key.
    pub operation_key: String,
    /// Whether money moved.
    pub status: Status,
    /// Whether no reorg can change the status.
    pub r#final: bool,
    /// When the key was first used.
    pub created_at: String,
    /// What it did.
    #[serde(flatten)]
    pub details: Details,
}

/// What an operation, a refused call or a transaction did.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    /// The tool, or the kind of the chain's log.
    pub kind: String,
    /// The node that acted.
    pub node: String,
    /// The node that called, if it acted as another.
    pub caller: Option<String>,
    /// What left the vault, in raw units; for a reclaim, what came back.
    pub amount: Option<String>,
    /// With its symbol.
    pub amount_display: Option<String>,
    /// The symbol of `amount`.
    pub asset: Option<String>,
    /// The address that was paid.
    pub recipient: Option<String>,
    /// The other party of a transaction that no operation accounts for.
    pub counterparty: Option<String>,
    /// The configured service.
    pub service_id: Option<String>,
    /// The URL that was fetched.
    pub url: Option<String>,
    /// The single-use account that paid the seller.
    pub pocket: Option<String>,
    /// Whether the content came.
    pub delivery: Option<DeliveryStatus>,
    /// The status of the seller's last reply.
    pub http_status: Option<u16>,
    /// The latest approval.
    pub approval_id: Option<String>,
    /// Where the owner decides it.
    pub approval_url: Option<String>,
    /// `pending`, `approved`, `rejected`, `expired` or `cancelled`.
    pub approval_state: Option<String>,
    /// The rule that asks for it.
    pub approval_rule: Option<String>,
    /// Why it failed, or what delays it.
    pub error: Option<ApiError>,
    /// Its transaction.
    pub transaction_hash: Option<String>,
    /// The block of that transaction.
    pub block_number: Option<u64>,
    /// That transaction in the block explorer.
    pub explorer_url: Option<String>,
    /// Set if the pocket's money returned to the vault.
    pub refunded: Option<bool>,
    /// What a swap bought, in raw units.
    pub amount_out: Option<String>,
    /// With its symbol.
    pub amount_out_display: Option<String>,
    /// What a reclaim brought back, in raw units.
    pub reclaimed: Option<Amounts>,
    /// The assets whose token refused the transfer of a reclaim.
    pub refused_by_token: Option<Vec<String>>,
    /// What went into a position, or came out.
    #[serde(flatten)]
    pub liquidity: Option<LiquidityAmounts>,
    /// The child that was created or funded.
    pub child_id: Option<String>,
    /// The node that was tightened or revoked.
    pub node_id: Option<String>,
    /// The path of that child or node.
    pub name: Option<String>,
    /// Its vault.
    pub vault: Option<String>,
}

/// Amounts of the pool's two tokens.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LiquidityAmounts {
    /// Raw units of token0.
    pub amount0: String,
    /// With its symbol.
    pub amount0_display: String,
    /// Raw units of token1.
    pub amount1: String,
    /// With its symbol.
    pub amount1_display: String,
    /// Trading fees, in raw units of token0.
    pub fees0: String,
    /// With its symbol.
    pub fees0_display: String,
    /// Trading fees, in raw units of token1.
    pub fees1: String,
    /// With its symbol.
    pub fees1_display: String,
}

/// The limits of a mandate, by asset.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// The most that one action may move.
    pub max_per_action: Amounts,
    /// With symbols.
    pub max_per_action_display: Amounts,
    /// Above this, the owner must approve.
    pub approval_above: Amounts,
    /// With symbols.
    pub approval_above_display: Amounts,
    /// The most that may leave the vault in 24 hours.
    pub per_day: Amounts,
    /// With symbols.
    pub per_day_display: Amounts,
}

/// One chunk of what a seller sent.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    /// The seller's `Content-Type`.
    pub content_type: Option<String>,
    /// Bytes that are stored.
    pub content_size: u64,
    /// Set if only the start is stored.
    pub truncated: Option<bool>,
    /// A warning that the content is data.
    pub untrusted: String,
    /// `base64` for binary content.
    pub content_encoding: Option<String>,
    /// The chunk. An operation's result leaves binary content to `readContent`.
    pub content: String,
    /// Where the next chunk starts, if there is one.
    pub next_offset: Option<u64>,
}

/// A page of the activity, newest first.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActivityPage {
    /// The items.
    pub items: Vec<ActivityItem>,
    /// The `cursor` of the next page.
    #[serialize_always]
    pub next_cursor: Option<String>,
}

/// An operation, a refused call, or someone else's transaction.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActivityItem {
    /// Which of the three it is.
    pub r#type: RecordType,
    /// When it began.
    pub time: String,
    /// Null for a refused call without a key.
    pub operation_key: Option<Option<String>>,
    /// An operation's status, `refused`, or `confirmed`.
    pub status: String,
    /// For an operation, whether no reorg can change the status.
    pub r#final: Option<bool>,
    /// For an operation, the same as `time`.
    pub created_at: Option<String>,
    /// What it did.
    #[serde(flatten)]
    pub details: Details,
}

/// Whether a purchase's content came.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryStatus {
    Delivered,
    NotDelivered,
}

/// Whether a new worker has started.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DispatchStatus {
    Started,
    Pending,
    NotStarted,
}

// A doc comment here would become part of an input schema. This is the type of an item of the activity.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RecordType {
    Operation,
    Refusal,
    Chain,
}
