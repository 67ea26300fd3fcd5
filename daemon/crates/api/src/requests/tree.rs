//! The arguments of the tools that read trees and policies.

use schemars::JsonSchema;
use serde::Deserialize;

/// Draws the tree for the user: a PNG, a Markdown link to its file, and Mermaid. Put the link in your reply, since some
/// clients do not show the image. To read balances yourself, use getTree.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VisualizeTree {
    /// A node: an id, a vault address, "root", a dotted path or an ENS name. Default: your own.
    pub query: Option<String>,
    /// The same as query.
    pub root_id: Option<String>,
    /// The nextCursor of the picture before. One picture has at most 500 nodes.
    pub cursor: Option<String>,
}

/// Shows the limits in force for a node, which ancestor set each one, what it can spend right now, the owner's
/// guardrails, and its gas allowance. Use it to understand a refusal or before you hand limits down.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GetEffectivePolicy {
    /// Yourself or a descendant: an id or a dotted path. Default: yourself.
    pub node_id: Option<String>,
}

/// Says whether a payment would be allowed, would need the owner's approval (ask), or would be denied, and by which
/// rule. It moves nothing and contacts nobody.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CheckPolicy {
    /// A symbol such as "USDC", or a token address.
    pub asset: String,
    /// "0.01 USDC", or raw units such as "10000".
    pub amount: String,
    /// The address that would be paid.
    pub recipient: Option<String>,
    /// The URL that would be fetched.
    pub url: Option<String>,
}

/// Lists the vaults (nodes) of your budget: each one's state, balances, what it can spend right now, and its rights.
/// Start here. Amounts are raw units, with a Display field beside them. With query it shows another node's subtree, or
/// any public tree.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GetTree {
    /// A node: an id, a vault address, "root", a dotted path or an ENS name. Default: your own.
    pub query: Option<String>,
    /// The same as query.
    pub root_id: Option<String>,
    /// The nextCursor of the page before.
    pub cursor: Option<String>,
    /// Nodes in a page. Default 50, at most 1000.
    pub limit: Option<usize>,
}
