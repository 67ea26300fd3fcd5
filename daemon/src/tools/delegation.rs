//! Tools that delegate funds and rights to descendants, and reclaim them.

use alloy::primitives::B256;
use companion_api::operations::OperationResult;
use companion_api::requests::delegation::*;
use companion_core::action::{Action, TokenAmount};
use companion_core::error::Result;
use companion_core::evidence::LogPattern;
use companion_core::names::{decode_label, encode_label, join_path};
use companion_core::operation::Operation;
use companion_core::restrictions::{MandateChanges, Restrictions};
use companion_core::tree::{Node, Tree};
use serde::Serialize;
use serde_json::json;

use super::call::{Call, CallContext, require_nonzero};
use super::table::RunTool;

/// Vaults that one reclaim empties, within the gas of one transaction.
const MAX_RECLAIM_TARGETS: usize = 60;
/// Closing a position may take a million gas, so one reclaim closes no more than this many.
const MAX_RECLAIM_POSITIONS: usize = 6;

/// The normalised arguments for a new child, which are part of the idempotency fingerprint.
#[derive(Serialize)]
pub(super) struct NewChild {
    pub(super) label: B256,
    funds: TokenAmount,
    changes: MandateChanges,
}

impl RunTool for CreateChildVault {
    type Output = OperationResult;

    async fn run_tool(self, call: &Call) -> Result<OperationResult> {
        let (child, context) = (NewChild::from_arguments(self, call)?, call.load_context().await?);
        call.run_operation(&context, &child, child.get_log_pattern(&context), async |header| {
            Ok(Operation::new(header, Some(child.build_action(call, &context)?), None))
        })
        .await
    }
}

impl NewChild {
    pub(super) fn from_arguments(arguments: CreateChildVault, call: &Call) -> Result<Self> {
        Ok(Self {
            label: encode_label(&arguments.name).map_err(|error| error.with_argument_name("name"))?,
            funds: call.parse_money(("asset", &arguments.asset), ("amount", &arguments.amount))?,
            changes: parse_changes(call, &arguments.restrictions.unwrap_or_default())?,
        })
    }

    pub(super) fn get_log_pattern(&self, context: &CallContext) -> LogPattern {
        LogPattern::from_spawn(&context.tree, &join_path(&context.actor.path, &decode_label(self.label)), self.funds)
    }
    pub(super) fn build_action(&self, call: &Call, CallContext { tree, actor, .. }: &CallContext) -> Result<Action> {
        let mandate =
            self.changes.build_child_mandate(&tree.get_effective_mandate(actor), call.get_runtime().get_assets())?;
        let agent = call.get_runtime().keys.derive_child_agent(actor.vault, &decode_label(self.label), tree.info.epoch);
        Ok(Action::Spawn { label: self.label, agent, funds: self.funds, mandate })
    }
}

impl RunTool for AllocateCapital {
    type Output = OperationResult;

    async fn run_tool(self, call: &Call) -> Result<OperationResult> {
        let funds = require_nonzero("amount", call.parse_money(("asset", &self.asset), ("amount", &self.amount))?)?;
        let mut context = call.load_context().await?;
        let child = call.resolve_node(&mut context, "childId", &self.child_id).await?.vault;
        call.run_action(&context, Action::Allocate { child, funds }).await
    }
}

impl RunTool for TightenPolicy {
    type Output = OperationResult;

    async fn run_tool(self, call: &Call) -> Result<OperationResult> {
        let (changes, mut context) = (parse_changes(call, &self.restrictions)?, call.load_context().await?);
        let target = call.resolve_node(&mut context, "nodeId", &self.node_id).await?.vault;
        let plan = async |header| {
            // Omitted restrictions keep their values, so they must be read from the current mandate.
            let tree = refresh_tree(call).await?;
            let mandate = changes
                .apply_to_mandate(tree.require_node(target)?.mandate.clone(), call.get_runtime().get_assets())?;
            Ok(Operation::new(header, Some(Action::Tighten { target, mandate }), None))
        };
        call.run_operation(&context, json!([target, changes]), LogPattern::from_tightening(target), plan).await
    }
}

impl RunTool for RevokeSubtree {
    type Output = OperationResult;

    async fn run_tool(self, call: &Call) -> Result<OperationResult> {
        let mut context = call.load_context().await?;
        let target = call.resolve_node(&mut context, "nodeId", &self.node_id).await?.vault;
        call.run_action(&context, Action::Revoke { target }).await
    }
}

impl RunTool for ReclaimAssets {
    type Output = OperationResult;

    async fn run_tool(self, call: &Call) -> Result<OperationResult> {
        let mut context = call.load_context().await?;
        let top = call.resolve_node(&mut context, "nodeId", &self.node_id).await?;
        let is_holding = |node: &&Node| !node.is_empty();
        let plan = async |header| {
            let tree = refresh_tree(call).await?;
            let below = tree.iter_subtree(&top).filter(|node| node.vault != top.vault).filter(is_holding);
            let mut position_count = 0;
            let fitting = [tree.require_node(top.vault)?].into_iter().chain(below).take_while(|node| {
                position_count += usize::from(node.position.liquidity > 0);
                position_count <= MAX_RECLAIM_POSITIONS
            });
            let targets = fitting.take(MAX_RECLAIM_TARGETS).map(|node| node.vault).collect();
            Ok(Operation::new(header, Some(Action::Reclaim { targets }), None))
        };
        let result = call.run_operation(&context, top.vault, LogPattern::from_reclaim(top.vault), plan).await?;
        let remaining_count = call.get_runtime().ledger.get_tree()?.iter_subtree(&top).filter(is_holding).count();
        Ok(OperationResult { remaining_vaults: Some(remaining_count), ..result })
    }
}

async fn refresh_tree(call: &Call) -> Result<std::sync::Arc<Tree>> {
    call.get_runtime().polls.refresh_snapshot().await;
    call.get_runtime().ledger.get_tree()
}

fn parse_changes(call: &Call, restrictions: &Restrictions) -> Result<MandateChanges> {
    restrictions
        .parse_changes(call.get_runtime().get_assets())
        .map_err(|error| error.with_argument_name("restrictions"))
}
