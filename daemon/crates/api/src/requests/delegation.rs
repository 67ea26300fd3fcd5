//! The arguments of the tools that delegate and reclaim.

use companion_core::restrictions::Restrictions;
use schemars::JsonSchema;
use serde::Deserialize;

/// Creates a child vault and moves part of your budget into it, with limits no wider than yours. No model runs: you
/// spend from it by passing its name in `as`. To start a sub-agent that works by itself, use spawnChild.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CreateChildVault {
    /// 1 to 31 lower-case letters, digits and hyphens, starting with a letter. Unique among siblings for ever.
    pub name: String,
    /// A symbol such as "USDC", or a token address.
    pub asset: String,
    /// "1 USDC", or raw units such as "1000000". It may be "0".
    pub amount: String,
    pub restrictions: Option<Restrictions>,
}

/// Moves more of your budget into one of your direct children.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AllocateCapital {
    /// The child: an id or a dotted path.
    pub child_id: String,
    /// A symbol such as "USDC", or a token address.
    pub asset: String,
    /// "1 USDC", or raw units such as "1000000".
    pub amount: String,
}

/// Narrows the limits of yourself or a descendant, and so of its whole subtree. This cannot be undone: below the root,
/// limits never widen again.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TightenPolicy {
    /// The node: an id or a dotted path.
    pub node_id: String,
    pub restrictions: Restrictions,
}

/// Ends a descendant and its whole subtree for good, and stops their workers. Their funds stay in their vaults until
/// you call reclaimAssets.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RevokeSubtree {
    /// The descendant: an id or a dotted path.
    pub node_id: String,
}

/// Moves everything that a descendant and its subtree hold back into your vault, closing their liquidity positions. It
/// works on active, expired and revoked nodes, 60 vaults at a time; remainingVaults says whether to call again.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReclaimAssets {
    /// The descendant: an id or a dotted path.
    pub node_id: String,
}
