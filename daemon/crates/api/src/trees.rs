//! The results of the tools that read trees, policies and prices.

use std::collections::BTreeSet;

use companion_core::error::Code;
use companion_core::mandate::Capability;
use companion_core::tree::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::Amounts;
use crate::operations::{Limits, LiquidityAmounts};

/// A tree, with one page of its nodes.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TreePage {
    /// The id of its root.
    pub root_id: String,
    /// The owner's address.
    pub owner: String,
    /// The address of the root's agent.
    pub operator: String,
    /// The most that may be deposited, less withdrawals, in raw USDC.
    pub capital_limit: String,
    /// With its symbol.
    pub capital_limit_display: String,
    /// Deposits less withdrawals, in raw USDC.
    pub net_deposits: String,
    /// With its symbol.
    pub net_deposits_display: String,
    /// The pool that agents may trade in.
    pub pool: Option<PoolSummary>,
    /// Nodes in the whole tree.
    pub node_count: u32,
    /// Parents come before their children.
    pub nodes: Vec<TreeNode>,
    /// The block that was read.
    pub source: Source,
    /// The `cursor` of the next page.
    #[serialize_always]
    pub next_cursor: Option<String>,
}

/// A Uniswap pool with the owner's price band.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolSummary {
    /// The symbol of its first token.
    pub token0: String,
    /// The symbol of its second token.
    pub token1: String,
    /// In millionths.
    pub fee: u32,
    /// The band's lower tick.
    pub tick_lower: i32,
    /// The band's upper tick.
    pub tick_upper: i32,
}

/// One vault.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TreeNode {
    /// A decimal id.
    pub id: String,
    /// Its dotted path, or `root`.
    pub name: String,
    /// The last part of its path.
    pub label: String,
    /// Its ENS name.
    #[serialize_always]
    pub ens_name: Option<String>,
    /// Null for the root.
    #[serialize_always]
    pub parent_id: Option<String>,
    /// The address that holds its tokens.
    pub vault: String,
    /// The key that signs for it.
    pub agent: String,
    /// Whether it can act.
    pub state: State,
    /// What it holds, in raw units.
    pub balances: Amounts,
    /// With symbols.
    pub balances_display: Amounts,
    /// What it can spend now, in raw units.
    pub spendable: Amounts,
    /// With symbols.
    pub spendable_display: Amounts,
    /// The capabilities that it can use now.
    pub authorized_actions: Vec<Capability>,
    /// Its liquidity position.
    #[serialize_always]
    pub position: Option<PositionSummary>,
}

/// A liquidity position.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PositionSummary {
    /// Uniswap liquidity units.
    pub liquidity: String,
    /// Its value and its uncollected fees.
    #[serde(flatten)]
    pub amounts: LiquidityAmounts,
}

/// The block at which a tree was read.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// EIP-155.
    pub chain_id: u64,
    /// Its height.
    pub block_number: u64,
    /// Its hash.
    pub block_hash: String,
    /// Unix seconds.
    pub timestamp: u64,
    /// Whether the chain could not be read since.
    pub stale: bool,
}

/// A picture of a tree.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Diagram {
    /// The image in base64. Over MCP it is an image block instead.
    // The launcher takes it from the first field.
    pub png: String,
    /// A Markdown link to the file.
    pub link: String,
    /// The file.
    pub path: String,
    /// The same tree in Mermaid.
    pub mermaid: String,
    /// The `cursor` of the next picture.
    pub next_cursor: Option<String>,
    /// The block that was read.
    pub source: Source,
}

/// The limits in force for a node.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EffectivePolicy {
    /// Its id.
    pub node_id: String,
    /// Its dotted path, or `root`.
    pub name: String,
    /// Its vault.
    pub vault: String,
    /// Whether it can act.
    pub state: State,
    /// What it may do.
    pub capabilities: BTreeSet<Capability>,
    /// The symbols of the assets that it may move.
    pub allowed_assets: Vec<String>,
    /// Unix seconds; null for never.
    #[serialize_always]
    pub expires_at: Option<u64>,
    /// As a date, or `never`.
    pub expires_at_display: String,
    /// The only addresses that it may pay; null for any.
    #[serialize_always]
    pub payees: Option<Vec<String>>,
    /// Its limits.
    #[serde(flatten)]
    pub limits: Limits,
    /// The node that set each limit.
    pub set_by: LimitSources,
    /// What it holds, in raw units.
    pub balances: Amounts,
    /// With symbols.
    pub balances_display: Amounts,
    /// What it can spend now, in raw units.
    pub spendable: Amounts,
    /// With symbols.
    pub spendable_display: Amounts,
    /// What signed operations may still take, in raw units.
    pub on_hold: Amounts,
    /// With symbols.
    pub on_hold_display: Amounts,
    /// What counts against `perDay`, in raw units.
    pub spent_in_last_day: Amounts,
    /// With symbols.
    pub spent_in_last_day_display: Amounts,
    /// Wei; null for the root, which has no allowance.
    #[serialize_always]
    pub gas_allowance_left: Option<String>,
    /// In ether.
    pub gas_allowance_left_display: Option<String>,
    /// The rule sets that bind it, by the node that each was set for.
    pub guardrails: Value,
}

/// For each limit, the name of the highest node that has its value.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LimitSources {
    /// The node that makes it inactive.
    pub state: Option<String>,
    /// Of `capabilities`.
    pub capabilities: String,
    /// Of `expiresAt`.
    pub expires_at: String,
    /// Of `payees`.
    pub payees: Option<String>,
    /// By asset.
    pub max_per_action: Amounts,
    /// By asset.
    pub approval_above: Amounts,
    /// By asset.
    pub per_day: Amounts,
}

/// How the policy would decide a payment.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyCheck {
    /// The error code of a denial.
    pub code: Option<Code>,
    /// The decision.
    pub decision: PolicyDecision,
    /// The rule that decides.
    pub rule: String,
}

/// The price of a swap.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SwapQuote {
    /// What is sold, in raw units.
    pub amount_in: String,
    /// With its symbol.
    pub amount_in_display: String,
    /// What it buys, in raw units.
    pub amount_out: String,
    /// With its symbol.
    pub amount_out_display: String,
    /// The symbol of what it buys.
    pub token_out: String,
    /// How far it moves the pool's price.
    pub price_impact_percent: f64,
}

/// The sellers that the owner has configured.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceList {
    /// The services.
    pub services: Vec<PaymentService>,
}

/// One configured seller.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PaymentService {
    /// The `serviceId` of `purchaseService`.
    pub id: String,
    /// Its endpoint.
    pub url: String,
    /// The only address that it may be paid at.
    pub pay_to: Option<String>,
    /// The symbol of its price.
    pub asset: String,
    /// The most that it may charge, in raw units.
    pub max_amount: String,
    /// With its symbol.
    pub max_amount_display: String,
}

/// `ask` means that the owner must approve.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PolicyDecision {
    Allow,
    Ask,
    Deny,
}
