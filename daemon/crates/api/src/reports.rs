//! The replies of the routes that report on the daemon.

use companion_core::tree::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Amounts;

/// The daemon, its tree, and what needs the owner.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DaemonStatus {
    /// The daemon's version.
    pub version: String,
    /// The network's name.
    pub network: String,
    /// EIP-155.
    pub chain_id: u64,
    /// The controller's address.
    pub controller: String,
    /// The block explorer.
    pub explorer: Option<String>,
    /// Where the daemon listens.
    pub tools_origin: String,
    /// Whether it may sign.
    pub writes_enabled: bool,
    /// Whether it runs under `--dev`.
    pub dev: bool,
    /// The daemon's address.
    pub operator: String,
    /// The network's tokens.
    pub assets: Vec<AssetInfo>,
    /// The tree, once there is one.
    #[serde(flatten)]
    pub tree: Option<TreeStatus>,
    /// Operations whose status is `pending`.
    pub pending_operations: usize,
    /// Operations that wait for the owner.
    pub waiting_approvals: usize,
    /// Operations that are not final.
    pub open_operations: usize,
    /// What checkpoints cost, if the daemon sends them.
    pub checkpoints: Option<CheckpointStatus>,
    /// Older blocks whose logs are still to be read.
    pub history_backlog_blocks: u64,
    /// What needs the owner.
    pub warnings: Vec<Warning>,
}

/// The daemon's tree.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TreeStatus {
    /// The id of its root.
    pub root_id: String,
    /// The owner's address.
    pub owner: String,
    /// The root's state.
    pub state: State,
    /// Its nodes.
    pub node_count: u32,
    /// The block that was read.
    pub block_number: u64,
    /// What all vaults hold, in raw units.
    pub balances: Amounts,
    /// With symbols.
    pub balances_display: Amounts,
    /// The operator's ether.
    pub operator_gas_display: String,
}

/// A token.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AssetInfo {
    /// Its symbol.
    pub symbol: String,
    /// Its contract.
    pub address: String,
    /// Digits after the point.
    pub decimals: u8,
}

/// The gas of checkpoints.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckpointStatus {
    /// Gas used in the last 24 hours.
    pub gas_in_last_day: u64,
    /// The most that is used in 24 hours.
    pub daily_gas_limit: u64,
    /// Vaults that are due and beyond the limit.
    pub waiting_vaults: usize,
}

/// A condition that needs the owner.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Warning {
    /// Such as `low_gas`.
    pub kind: String,
    /// The condition and its remedy.
    pub message: String,
}

/// What was paid.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    /// The UTC date.
    pub today: String,
    /// For all time.
    pub by_node: Vec<NodeTotal>,
    /// For the last 30 days.
    pub by_day: Vec<DayTotal>,
}

/// What one node paid in one asset.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeTotal {
    /// Its name.
    pub node: String,
    /// The sum.
    #[serde(flatten)]
    pub total: Total,
}

/// What was paid in one asset on one day.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DayTotal {
    /// The UTC date.
    pub day: String,
    /// The sum.
    #[serde(flatten)]
    pub total: Total,
}

/// A sum of payments.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Total {
    /// In raw units.
    pub amount: String,
    /// With its symbol.
    pub amount_display: String,
    /// Its symbol.
    pub asset: String,
    /// Their number.
    pub payments: u64,
}

/// The credentials that work now, oldest first.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CredentialList {
    /// The credentials.
    pub credentials: Vec<CredentialSummary>,
}

/// A node's token or a dashboard session.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CredentialSummary {
    /// The start of its hash.
    pub id: String,
    /// `node` or `session`.
    pub r#type: String,
    /// The node that it acts as.
    #[serialize_always]
    pub node: Option<String>,
    /// Null if format version 1 issued it.
    #[serialize_always]
    pub created_at: Option<String>,
    /// Null for never.
    #[serialize_always]
    pub expires_at: Option<String>,
}

/// What issuing or revoking did. It is empty after `revokeAll`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CredentialChange {
    /// The node's name.
    pub node: Option<String>,
    /// Its id.
    pub node_id: Option<String>,
    /// The new token; null after a revocation.
    pub token: Option<Option<String>>,
}
