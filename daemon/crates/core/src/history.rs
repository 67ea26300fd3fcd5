//! Chain logs and the daemon's own events.

use alloy_primitives::{Address, B256, U256};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::names::format_path;

/// One log of the controller or of a token that concerns the tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChainEvent {
    /// Its block's height.
    pub block: u64,
    /// Its index in that block.
    pub log_index: u64,
    /// Its block's timestamp.
    pub time: u64,
    /// Its transaction.
    pub transaction: B256,
    /// The vault that acted or was acted on.
    pub vault: Address,
    /// The operation's on-chain key; zero for the owner's actions and for direct transfers.
    pub key: B256,
    /// The type of the log.
    pub kind: ChainEventKind,
    /// The other party of the transfer or action.
    pub counterparty: Address,
    /// The token, or zero.
    pub asset: Address,
    /// Raw units.
    pub amount: U256,
}

/// The type of a `ChainEvent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChainEventKind {
    /// An EIP-3009 authorization of the vault was settled.
    Purchased,
    /// Someone sent tokens straight to the vault.
    Received,
    /// An ephemeral account returned its funds to the vault.
    Refunded,
    /// The controller emitted an activity log.
    Controller(ActivityKind),
}

/// What the controller logged. The variants' names are stored in the journal and shown in the activity.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ActivityKind {
    Created,
    Funded,
    Spawned,
    Allocated,
    Paid,
    Tightened,
    Revoked,
    Reclaimed,
    Withdrawn,
    Paused,
    Resumed,
    MandateSet,
    CapitalLimitSet,
    Rebound,
    Exited,
    SweepFailed,
    PoolSet,
    SwapSold,
    SwapBought,
    LiquidityAdded,
    LiquidityRemoved,
    FeesCollected,
}

/// An entry of the event stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Its `type`.
    pub kind: &'static str,
    /// The path of the node that it is private to, and so to that node's ancestors.
    pub scope: String,
    /// Its other fields.
    pub details: Value,
}

/// The event types that run `notifyCommand`.
pub const NOTIFIED_EVENTS: [&str; 5] =
    ["approval_requested", "low_gas", "near_expiry", "paid_not_delivered", "worker_failed"];

impl ChainEventKind {
    /// Whether it counts against the vault's `perDay`.
    pub fn is_outflow(self) -> bool {
        use ActivityKind::{Allocated, LiquidityAdded, Paid, Spawned, SwapSold};
        matches!(self, Self::Purchased | Self::Controller(Spawned | Allocated | Paid | SwapSold | LiquidityAdded))
    }

    /// The kind's name in camel case, like the names of tools.
    pub fn format_name(self) -> String {
        let mut name = match self {
            Self::Controller(kind) => format!("{kind:?}"),
            other => format!("{other:?}"),
        };
        name[..1].make_ascii_lowercase();
        name
    }
}

impl ChainEvent {
    /// Builds the event stream entry for a log that no operation accounts for. `path` is the path of its node.
    pub fn to_event(&self, path: &str) -> Event {
        let details = json!({
            "kind": self.kind.format_name(),
            "node": format_path(path),
            "counterparty": self.counterparty.to_string(),
            "asset": self.asset.to_string(),
            "amount": self.amount.to_string(),
            "transactionHash": self.transaction,
            "blockNumber": self.block,
        });
        Event { kind: "chain", scope: path.to_owned(), details }
    }
}
