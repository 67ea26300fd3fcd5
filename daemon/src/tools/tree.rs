//! Reading trees: this daemon's, or any other on the chain.

use std::sync::Arc;

use alloy::primitives::{Address, U256};
use companion_api::presenter::Presenter;
use companion_api::requests::tree::*;
use companion_api::trees::{PoolSummary, PositionSummary, Source, TreeNode, TreePage};
use companion_core::action::TokenAmount;
use companion_core::error::{ApiError, Code, Result, build_argument_error};
use companion_core::names::IDS_PER_TREE;
use companion_core::policy::{EmptySpendingView, Policy};
use companion_core::text::quote_text;
use companion_core::tree::{Node, State, Tree};
use companion_platform::clock::get_unix_time;
use companion_runtime::Runtime;

use super::call::Call;
use super::table::RunTool;

/// About 25 KB, which fits a model's context.
const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 1000;

/// A subtree that a caller asked for.
pub(super) struct SubtreeView {
    pub(super) tree: Arc<Tree>,
    pub(super) subtree_root: Node,
    /// Whether it is within the caller's subtree, so that the daemon's spending view may be applied to it.
    is_own: bool,
}

impl RunTool for GetTree {
    type Output = TreePage;

    async fn run_tool(self, call: &Call) -> Result<TreePage> {
        let (runtime, view) =
            (call.get_runtime(), SubtreeView::resolve_query(call, self.query.or(self.root_id)).await?);
        let (tree, limit) = (&*view.tree, self.limit.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE));
        let first = parse_cursor(self.cursor)?.unwrap_or(0) as u64;
        let mut nodes = tree.iter_subtree(&view.subtree_root).skip_while(|node| node.id < first);
        let page: Vec<&Node> = nodes.by_ref().take(limit).collect();
        let (now, spendable) = view.get_spendable(runtime, &page);
        let (info, presenter) = (&tree.info, call.get_presenter());
        let [(capital_limit, capital_limit_display), (net_deposits, net_deposits_display)] =
            [info.capital_limit, info.net_deposits]
                .map(|amount| presenter.format_money(TokenAmount { asset: info.assets[0], amount }));
        Ok(TreePage {
            root_id: tree.get_root().id.to_string(),
            owner: info.owner.to_string(),
            operator: info.operator.to_string(),
            capital_limit,
            capital_limit_display,
            net_deposits,
            net_deposits_display,
            pool: tree.get_pool().ok().map(|pool| PoolSummary {
                token0: presenter.get_symbol(pool.token0),
                token1: presenter.get_symbol(pool.token1),
                fee: pool.fee,
                tick_lower: pool.tick_lower,
                tick_upper: pool.tick_upper,
            }),
            node_count: info.node_count,
            nodes: page
                .iter()
                .zip(spendable)
                .map(|(node, amounts)| describe_node(presenter, tree, node, now, amounts))
                .collect(),
            source: view.describe_source(runtime),
            next_cursor: nodes.next().map(|node| node.id.to_string()),
        })
    }
}

impl SubtreeView {
    /// The caller's subtree, or the one that a query names in this tree or any other.
    pub(super) async fn resolve_query(call: &Call, query: Option<String>) -> Result<Self> {
        let (query, runtime) = (query.filter(|query| !query.trim().is_empty()), call.get_runtime());
        let own = async {
            let mut context = call.load_context().await?;
            let top = match &query {
                Some(query) if is_external_query(query, &context.tree) => {
                    context.tree.resolve_node(query, &context.actor)?.clone()
                }
                Some(query) => call.resolve_node(&mut context, "query", query).await?,
                None => context.actor.clone(),
            };
            Ok(Self { is_own: top.is_within(&context.caller), tree: context.tree, subtree_root: top })
        };
        let (query, error) = match (own.await, &query) {
            (Err::<_, ApiError>(error), Some(query)) if error.code != Code::Forbidden => (query.trim(), error),
            (outcome, _) => return outcome,
        };
        let Some((tree, vault)) = runtime.chain.find_tree(query).await? else {
            let missing = Code::NotFound
                .with_message(format!("This chain has no node {}.", quote_text(query)), "Check it, and the network.");
            return Err(if error.code == Code::NotFound { error } else { missing });
        };
        Ok(Self { subtree_root: tree.require_node(vault)?.clone(), tree: Arc::new(tree), is_own: false })
    }

    /// Describes the block at which the tree was read.
    pub(super) fn describe_source(&self, runtime: &Runtime) -> Source {
        let block = &self.tree.block;
        let is_stale =
            self.is_own && runtime.ledger.read_state(|ledger| ledger.get_fresh_tree(get_unix_time()).is_err());
        let chain_id = runtime.chain.network.chain_id;
        Source {
            chain_id,
            block_number: block.number,
            block_hash: block.hash.to_string(),
            timestamp: block.timestamp,
            stale: is_stale,
        }
    }

    /// Returns the current time, and each node's spendable amount of each asset, which is zero during an outage.
    fn get_spendable(&self, runtime: &Runtime, nodes: &[&Node]) -> (u64, Vec<Vec<TokenAmount>>) {
        runtime.ledger.read_state(|ledger| {
            let fresh = ledger.get_fresh_tree(get_unix_time()).ok();
            let policy = match fresh {
                _ if !self.is_own => {
                    Some(Policy { spending: &EmptySpendingView, ..ledger.build_policy(&self.tree, get_unix_time()) })
                }
                fresh => fresh.map(|tree| ledger.build_policy(tree, get_unix_time())),
            };
            let of_node = |node: &&Node| {
                let current = policy.as_ref().and_then(|policy| Some((policy, policy.tree.find_node(node.vault)?)));
                let amount =
                    |asset| current.map_or(U256::ZERO, |(policy, node)| policy.get_spendable_amount(node, asset));
                self.tree.info.assets.iter().map(|&asset| TokenAmount { asset, amount: amount(asset) }).collect()
            };
            (ledger.get_current_time(get_unix_time()), nodes.iter().map(of_node).collect())
        })
    }
}

/// Returns the balance of `node`'s vault for each of the tree's assets.
pub(super) fn get_balances<'t>(tree: &'t Tree, node: &'t Node) -> impl Iterator<Item = TokenAmount> + 't {
    tree.info.assets.iter().map(|&asset| TokenAmount { asset, amount: node.get_holding(asset).balance })
}

pub(super) fn parse_cursor(cursor: Option<String>) -> Result<Option<i64>> {
    let build_error = |_| {
        build_argument_error("cursor is not one that a result gave.", "Pass nextCursor unchanged, or leave it out.")
    };
    cursor.filter(|text| !text.is_empty()).map(|text| text.parse().map_err(build_error)).transpose()
}

/// Whether `query` is an address or another tree's id. Resolving it skips the refresh that finds new own nodes.
fn is_external_query(query: &str, tree: &Tree) -> bool {
    query.trim().parse::<u64>().is_ok_and(|id| id / IDS_PER_TREE != u64::from(tree.info.number))
        || query.trim().parse::<Address>().is_ok()
}

fn describe_node(presenter: &Presenter, tree: &Tree, node: &Node, now: u64, spendable: Vec<TokenAmount>) -> TreeNode {
    let (state, _) = tree.get_state(node, now);
    let (balances, balances_display) = presenter.format_amounts(get_balances(tree, node));
    let (spendable, spendable_display) = presenter.format_amounts(spendable);
    let is_allowed = |capability: &_| {
        state == State::Active && tree.iter_lineage(node).all(|it| it.mandate.capabilities.contains(capability))
    };
    let tokens = [tree.info.pool.token0, tree.info.pool.token1];
    TreeNode {
        id: node.id.to_string(),
        name: node.get_name().into(),
        label: node.label.clone(),
        ens_name: tree.get_ens_name(node).filter(|_| state < State::Superseded),
        parent_id: tree.get_parent(node).map(|parent| parent.id.to_string()),
        vault: node.vault.to_string(),
        agent: node.agent.to_string(),
        state,
        balances,
        balances_display,
        spendable,
        spendable_display,
        authorized_actions: node.mandate.capabilities.iter().copied().filter(is_allowed).collect(),
        position: Some(&node.position).filter(|it| it.liquidity > 0).map(|it| PositionSummary {
            liquidity: it.liquidity.to_string(),
            amounts: presenter.format_liquidity(tokens, [it.amount0, it.amount1], [it.fees0, it.fees1]),
        }),
    }
}
