//! A tree of vaults as one block shows it.

use std::collections::HashMap;
use std::sync::Arc;

use alloy_primitives::{Address, B256, U256};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::{Code, Result};
use super::mandate::Mandate;
use super::names::{IDS_PER_TREE, NodeSelector, decode_label, format_path, get_root_id, is_within, join_path};
use super::text::quote_text;
use super::tree_info::{Holding, NodeInfo, Pool, Position, TreeInfo};

/// The deepest that a node can be; the root has depth 0.
pub const MAX_DEPTH: usize = 8;

/// Everything that the contracts know about one tree, read at one block.
#[derive(Clone, Debug)]
pub struct Tree {
    /// The block that it was read at.
    pub block: Block,
    /// The tree-level contract state.
    pub info: TreeInfo,
    /// Unchanged nodes are shared with the tree's other snapshots.
    nodes: Vec<Arc<Node>>,
    node_index: Arc<NodeIndex>,
}

#[derive(Clone, Debug, Default)]
struct NodeIndex {
    by_vault: HashMap<Address, usize>,
    by_path: HashMap<String, usize>,
}

/// The fields of a block header that the daemon uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// The block number.
    pub number: u64,
    /// Pins reads to this block.
    pub hash: B256,
    /// Unix seconds.
    pub timestamp: u64,
    /// Wei per gas.
    pub base_fee: u128,
}

/// A vault with its agent and mandate.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Decimal id. A reorg can change it, so nothing stores it.
    pub id: u64,
    /// Holds the tokens, and identifies the node permanently.
    pub vault: Address,
    /// The key that signs for it.
    pub agent: Address,
    /// Unique among its siblings.
    pub label: String,
    /// Labels below the root, joined by dots; empty for the root.
    pub path: String,
    /// Its own rights, before its ancestors'.
    pub mandate: Mandate,
    /// Its liquidity in the tree's pool.
    pub position: Position,
    parent: Option<usize>,
    stopped: Option<State>,
    holdings: Vec<(Address, Holding)>,
}

/// Whether a node can act. Later variants take precedence when several apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "NodeState")]
pub enum State {
    /// It can act.
    Active,
    /// The owner stopped it, and can resume it.
    Paused,
    /// Its mandate has expired.
    Expired,
    /// It was made under an earlier operator.
    Superseded,
    /// It was revoked permanently.
    Revoked,
    /// The owner exited the whole tree.
    Exited,
}

impl Tree {
    /// Builds the tree from the lens's pages. `None` if they do not describe one.
    pub fn new(block: Block, info: TreeInfo, views: Vec<NodeInfo>) -> Option<Self> {
        Self::from_partial_views(block, info, views).filter(Self::is_complete)
    }

    /// A tree that has only these nodes, which come in order and with their ancestors. It resolves their names, but its
    /// balance totals are incomplete.
    pub fn from_partial_views(block: Block, info: TreeInfo, views: impl IntoIterator<Item = NodeInfo>) -> Option<Self> {
        let empty = Self { block, info, nodes: Vec::new(), node_index: Arc::default() };
        empty.with_nodes(views).filter(|tree| !tree.nodes.is_empty())
    }

    /// This tree at a later block, given the nodes that are new or may differ. `None` if that does not describe it.
    pub fn with_updates(&self, block: Block, info: TreeInfo, views: Vec<NodeInfo>) -> Option<Self> {
        (info.root == self.info.root && info.epoch >= self.info.epoch && info.assets == self.info.assets)
            .then_some(())?;
        let mut tree = Self { block, info, ..self.clone() };
        // A new operator disables every descendant that there was.
        for node in tree.nodes.iter_mut().skip(1).filter(|_| tree.info.epoch > self.info.epoch) {
            Arc::make_mut(node).stopped = node.stopped.max(Some(State::Superseded));
        }
        tree.with_nodes(views).filter(Self::is_complete)
    }

    /// The node whose agent is the operator.
    pub fn get_root(&self) -> &Node {
        &self.nodes[0]
    }

    /// Every node, parents before their children.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.nodes.iter().map(Arc::as_ref)
    }

    /// The node with this vault.
    pub fn find_node(&self, vault: Address) -> Option<&Node> {
        self.node_index.by_vault.get(&vault).map(|&index| &*self.nodes[index])
    }

    /// The node with this vault, or a `NOT_FOUND` error.
    pub fn require_node(&self, vault: Address) -> Result<&Node> {
        self.find_node(vault).ok_or_else(|| build_unknown_node_error(&vault.to_string()))
    }

    /// The node at a dotted path below the root.
    pub fn find_by_path(&self, path: &str) -> Option<&Node> {
        self.node_index.by_path.get(path).map(|&index| &*self.nodes[index])
    }

    /// The parent of `node`; `None` for the root.
    pub fn get_parent(&self, node: &Node) -> Option<&Node> {
        node.parent.map(|index| &*self.nodes[index])
    }

    /// The node, then each ancestor up to the root.
    pub fn iter_lineage<'t>(&'t self, node: &'t Node) -> impl Iterator<Item = &'t Node> {
        std::iter::successors(Some(node), |node| self.get_parent(node))
    }

    /// The node and its descendants.
    pub fn iter_subtree<'t>(&'t self, top: &'t Node) -> impl Iterator<Item = &'t Node> {
        self.nodes().filter(|node| node.is_within(top))
    }

    /// The child of the root whose subtree has this node. It shares one gas allowance.
    pub fn find_branch<'t>(&'t self, node: &'t Node) -> Option<&'t Node> {
        self.iter_lineage(node).find(|ancestor| ancestor.parent == Some(0))
    }

    /// The node's state, and the node on its lineage that causes it.
    pub fn get_state<'t>(&'t self, node: &'t Node, now: u64) -> (State, &'t Node) {
        let own_state = |node: &Node| {
            let expired = (now >= node.mandate.expires_at).then_some(State::Expired);
            node.stopped.max(expired).unwrap_or(State::Active)
        };
        let states = self.iter_lineage(node).map(|node| (own_state(node), node));
        states.max_by_key(|(state, _)| *state).unwrap_or((State::Active, node))
    }

    /// The node's mandate intersected with those of its ancestors.
    pub fn get_effective_mandate(&self, node: &Node) -> Mandate {
        self.iter_lineage(node)
            .skip(1)
            .fold(node.mandate.clone(), |mandate, ancestor| mandate.intersect_with_ancestor(&ancestor.mandate))
    }

    /// The total balance of `asset` over all vaults.
    pub fn sum_balances(&self, asset: Address) -> U256 {
        self.nodes.iter().fold(U256::ZERO, |sum, node| sum.saturating_add(node.get_holding(asset).balance))
    }

    /// The pool that the owner configured, or a `MARKET_LIMIT` error if there is none.
    pub fn get_pool(&self) -> Result<&Pool> {
        (!self.info.pool.manager.is_zero()).then_some(&self.info.pool).ok_or_else(|| {
            Code::MarketLimit.with_message("This tree has no pool.", "Ask the owner to run `companion owner pool`.")
        })
    }

    /// The node's ENS name, if the owner has bound one to the tree.
    pub fn get_ens_name(&self, node: &Node) -> Option<String> {
        let below = node.path.rsplit('.').filter(|label| !label.is_empty());
        let name = &self.info.ens_name;
        (!name.is_empty()).then(|| below.chain([name.as_str()]).collect::<Vec<_>>().join("."))
    }

    /// Finds a node by id, vault address, `root`, dotted path or ENS name. A path that leaves the subtree of `base`
    /// is also tried below `base`, so that an agent can name its own children.
    pub fn resolve_node(&self, text: &str, base: &Node) -> Result<&Node> {
        let found = match NodeSelector::from_text(text, &self.info) {
            NodeSelector::Id(id) => self.find_index(id).map(|index| &*self.nodes[index]),
            NodeSelector::Vault(vault) => self.find_node(vault),
            NodeSelector::Paths(paths) => {
                let absolute = paths.iter().find_map(|path| self.find_by_path(path));
                let relative = || self.find_by_path(&join_path(&base.path, paths.first()?));
                absolute.filter(|node| node.is_within(base)).or_else(relative).or(absolute)
            }
        };
        found.ok_or_else(|| build_unknown_node_error(text))
    }

    /// Replaces each known node and appends each new one. `None` if a view is inconsistent with the tree.
    fn with_nodes(mut self, views: impl IntoIterator<Item = NodeInfo>) -> Option<Self> {
        for view in views {
            let node = Arc::new(self.decode_node(view)?);
            match self.node_index.by_vault.get(&node.vault) {
                Some(&index) if self.nodes[index].id == node.id => self.nodes[index] = node,
                None if self.nodes.last().is_none_or(|last| last.id < node.id) => {
                    let node_index = Arc::make_mut(&mut self.node_index);
                    node_index.by_vault.insert(node.vault, self.nodes.len());
                    node_index.by_path.insert(node.path.clone(), self.nodes.len());
                    self.nodes.push(node);
                }
                _ => return None,
            }
        }
        Some(self)
    }

    fn decode_node(&self, view: NodeInfo) -> Option<Node> {
        let (label, id_of) = (decode_label(view.label), |index| get_root_id(self.info.number) + u64::from(index));
        let parent = if view.index == 0 { None } else { Some(self.find_index(id_of(view.parent_index))?) };
        let flags = [
            (self.info.exited && parent.is_none(), State::Exited),
            (view.revoked, State::Revoked),
            (view.superseded, State::Superseded),
            (view.paused, State::Paused),
        ];
        (view.index < self.info.node_count).then(|| Node {
            id: id_of(view.index),
            vault: view.vault,
            agent: view.agent,
            path: parent.map(|parent| join_path(&self.nodes[parent].path, &label)).unwrap_or_default(),
            label,
            mandate: view.mandate,
            position: view.position,
            parent,
            stopped: flags.into_iter().find_map(|(is_set, state)| is_set.then_some(state)),
            holdings: self.info.assets.iter().copied().zip(view.holdings).collect(),
        })
    }

    fn find_index(&self, id: u64) -> Option<usize> {
        self.nodes.binary_search_by_key(&id, |node| node.id).ok()
    }

    fn is_complete(&self) -> bool {
        self.nodes.len() == self.info.node_count as usize
    }
}

impl Node {
    /// Its index in creation order, by which the lens finds it.
    pub fn get_index(&self) -> u32 {
        (self.id % IDS_PER_TREE) as u32
    }

    /// The path, or `root`.
    pub fn get_name(&self) -> &str {
        format_path(&self.path)
    }

    /// Whether this is `top` or one of its descendants.
    pub fn is_within(&self, top: &Node) -> bool {
        is_within(&self.path, &top.path)
    }

    /// Whether this is a descendant of `top`.
    pub fn is_below(&self, top: &Node) -> bool {
        self.vault != top.vault && self.is_within(top)
    }

    /// The vault's holding of `asset`; zero for an unknown asset.
    pub fn get_holding(&self, asset: Address) -> Holding {
        self.holdings.iter().find(|(held, _)| *held == asset).map(|(_, holding)| *holding).unwrap_or_default()
    }

    /// Whether it has neither tokens nor liquidity.
    pub fn is_empty(&self) -> bool {
        self.position.liquidity == 0 && self.holdings.iter().all(|(_, holding)| holding.balance == U256::ZERO)
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

fn build_unknown_node_error(text: &str) -> super::error::ApiError {
    Code::NotFound.with_message(
        format!("This tree has no node {}.", quote_text(text)),
        "getTree lists the nodes. Use an id, a vault address, \"root\", or a dotted path such as \"risk.trader\".",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{EXPIRY, USDC, build_mandate, build_tree, get_vault};

    #[test]
    fn every_form_of_a_name_resolves() {
        let tree = build_tree(|_| {});
        for (base, name, expected) in [
            ("", "root", Some("")),
            ("", " Risk.Trader ", Some("risk.trader")),
            ("", "root.risk", Some("risk")),
            ("", "7000000002", Some("risk.trader")),
            ("", &get_vault(3).to_string(), Some("trader")),
            ("", "trader.risk.team.eth", Some("risk.trader")),
            ("", "trader", Some("trader")),
            ("risk", "trader", Some("risk.trader")),
            ("", "8000000002", None),
            ("", "", None),
        ] {
            let resolved = tree.resolve_node(name, tree.find_by_path(base).unwrap());
            assert_eq!(resolved.ok().map(|node| node.path.as_str()), expected, "{name} from {base}");
        }
    }

    #[test]
    fn the_most_severe_state_of_the_lineage_applies() {
        let tree = build_tree(|nodes| (nodes[1].revoked, nodes[2].paused, nodes[3].paused) = (true, true, true));
        for (path, now, expected) in [
            ("", EXPIRY - 1, (State::Active, "")),
            ("risk.trader", 0, (State::Revoked, "risk")),
            ("trader", 0, (State::Paused, "trader")),
            ("trader", EXPIRY, (State::Expired, "")),
        ] {
            let (state, cause) = tree.get_state(tree.find_by_path(path).unwrap(), now);
            assert_eq!((state, cause.path.as_str()), expected);
        }
    }

    #[test]
    fn the_effective_mandate_is_the_narrowest_and_keeps_its_own_daily_limit() {
        let tree = build_tree(|nodes| {
            nodes[1].mandate = build_mandate(10);
            nodes[1].mandate.limits.get_mut(&USDC).unwrap().per_day = Some(U256::ONE);
        });
        assert_eq!(tree.get_effective_mandate(tree.find_by_path("risk.trader").unwrap()), build_mandate(10));
    }

    #[test]
    fn a_new_epoch_supersedes_the_children_and_a_missing_node_is_detected() {
        let tree = build_tree(|_| {});
        let rebound = tree.with_updates(tree.block, TreeInfo { epoch: 1, ..tree.info.clone() }, Vec::new()).unwrap();
        let states: Vec<_> = rebound.nodes().map(|node| rebound.get_state(node, 0).0).collect();
        assert_eq!(states, [State::Active, State::Superseded, State::Superseded, State::Superseded]);
        assert!(tree.with_updates(tree.block, TreeInfo { node_count: 5, ..tree.info.clone() }, Vec::new()).is_none());
    }
}
