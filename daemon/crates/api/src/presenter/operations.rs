//! Describes operations and chain logs.

use alloy::primitives::{Address, U256};
use companion_core::action::{Action, TokenAmount};
use companion_core::history::{ActivityKind, ChainEvent, ChainEventKind};
use companion_core::names::{decode_label, format_path, join_path};
use companion_core::operation::{Operation, OperationState, Status, Step};
use companion_core::text::format_date;
use companion_core::tree::{Node, Tree};

use super::{Presenter, hints};
use crate::operations::{Content, DeliveryStatus, Details, OperationResult, OperationSummary};

impl Presenter {
    /// The fields that come from `operation` alone.
    pub fn summarize_operation(&self, operation: &Operation) -> OperationSummary {
        let header = &operation.header;
        let mut details = Details {
            kind: header.kind.clone(),
            node: format_path(&header.actor).into(),
            caller: (header.caller != header.actor).then(|| format_path(&header.caller).into()),
            recipient: operation.get_recipient().map(|recipient| recipient.to_string()),
            error: hints::get_operation_error(operation),
            ..Details::default()
        };
        let free_purchase = operation.purchase.as_ref().filter(|_| operation.state == OperationState::Free);
        let zero_amount = free_purchase.map(|purchase| TokenAmount { amount: U256::ZERO, ..purchase.max_price });
        if let (&[money], _) | (&[], Some(money)) = (operation.get_outflows(), zero_amount) {
            self.set_amount(&mut details, money);
            details.asset = Some(self.get_symbol(money.asset));
        }
        if let Some(purchase) = &operation.purchase {
            details.service_id = purchase.service.as_ref().map(|service| service.id.clone());
            details.url = Some(purchase.request.url.to_string());
            details.pocket = purchase.ephemeral_account.as_ref().map(|account| account.address.to_string());
            details.http_status = purchase.delivery.as_ref().and_then(|delivery| delivery.http_status);
            details.delivery = match &purchase.delivery {
                Some(delivery) if delivery.delivered => Some(DeliveryStatus::Delivered),
                None if operation.get_next_step() != Step::Done => None,
                _ => Some(DeliveryStatus::NotDelivered),
            };
        }
        if let Some(approval) = operation.approvals.last() {
            details.approval_id = Some(approval.id.clone());
            details.approval_url = Some(self.format_approval_url(&approval.id));
            details.approval_state = Some(approval.get_state().into());
            details.approval_rule = Some(approval.rule.clone());
        }
        OperationSummary {
            operation_key: header.key.clone(),
            status: operation.get_status(),
            r#final: operation.is_final(),
            created_at: format_date(header.created_at),
            details,
        }
    }

    /// The summary of `operation`, extended with what `events`, the logs of its key, and `tree` show.
    pub fn describe_operation(
        &self,
        operation: &Operation,
        events: &[ChainEvent],
        tree: Option<&Tree>,
    ) -> OperationSummary {
        let mut summary = self.summarize_operation(operation);
        let details = &mut summary.details;
        if let Some(first) = events.first() {
            self.set_transaction(details, first);
        }
        let is_payment = |event: &&ChainEvent| {
            matches!(event.kind, ChainEventKind::Purchased | ChainEventKind::Controller(ActivityKind::Paid))
        };
        if let Some(payment) = events.iter().find(is_payment).filter(|_| operation.is_adopted()) {
            details.recipient = Some(payment.counterparty.to_string());
            details.asset = Some(self.get_symbol(payment.asset));
        }
        details.refunded = events.iter().any(|event| event.kind == ChainEventKind::Refunded).then_some(true);
        self.set_logged_amounts(details, events, tree);
        if let Some(node) = tree.and_then(|tree| find_target_node(operation, events, tree)) {
            let is_child = !matches!(operation.action, Some(Action::Tighten { .. } | Action::Revoke { .. }));
            *(if is_child { &mut details.child_id } else { &mut details.node_id }) = Some(node.id.to_string());
            details.name = Some(node.get_name().into());
            details.vault = Some(node.vault.to_string());
        }
        if operation.is_adopted() && details.refunded.is_some() {
            summary.status = Status::Failed;
            details.error = Some(hints::build_refunded_error());
        }
        summary
    }

    /// The whole result of a call: `summary`, the start of the `content`, and what to do next.
    pub fn build_result(
        &self,
        operation: &Operation,
        summary: OperationSummary,
        content: Option<Content>,
        replayed: bool,
    ) -> OperationResult {
        let limits = match &operation.action {
            Some(Action::Spawn { mandate, .. } | Action::Tighten { mandate, .. }) => Some(self.format_limits(mandate)),
            _ => None,
        };
        OperationResult {
            next: hints::describe_next_step(operation, &summary, content.as_ref(), replayed),
            response_headers: operation
                .get_delivery()
                .filter(|it| it.http_status.is_some())
                .map(|it| it.headers.clone()),
            summary,
            replayed,
            content,
            limits,
            remaining_vaults: None,
            dispatch_status: None,
        }
    }

    /// Describes a log that no operation accounts for. `path` is the path of its node.
    pub fn describe_chain_event(&self, event: &ChainEvent, path: &str) -> Details {
        let mut details = Details {
            kind: event.kind.format_name(),
            node: format_path(path).into(),
            counterparty: (!event.counterparty.is_zero()).then(|| event.counterparty.to_string()),
            ..Details::default()
        };
        if !event.asset.is_zero() {
            self.set_amount(&mut details, TokenAmount { asset: event.asset, amount: event.amount });
            details.asset = Some(self.get_symbol(event.asset));
        }
        self.set_transaction(&mut details, event);
        details
    }

    fn set_amount(&self, details: &mut Details, money: TokenAmount) {
        (details.amount, details.amount_display) = Some(self.format_money(money)).unzip();
    }

    fn set_transaction(&self, details: &mut Details, event: &ChainEvent) {
        details.transaction_hash = Some(event.transaction.to_string());
        details.block_number = Some(event.block);
        details.explorer_url = self.explorer.map(|explorer| format!("{explorer}/tx/{}", event.transaction));
    }

    /// Sets the amounts that are known only from the logs in `events`.
    fn set_logged_amounts(&self, details: &mut Details, events: &[ChainEvent], tree: Option<&Tree>) {
        use ActivityKind::{FeesCollected, LiquidityAdded, LiquidityRemoved, Reclaimed, SwapBought, SweepFailed};
        let select = |kinds: &'static [ActivityKind]| {
            events
                .iter()
                .filter(move |event| matches!(event.kind, ChainEventKind::Controller(kind) if kinds.contains(&kind)))
        };
        let sum =
            |kinds, asset: Address| select(kinds).filter(|it| it.asset == asset).map(|it| it.amount).sum::<U256>();
        let get_money = |event: &ChainEvent| TokenAmount { asset: event.asset, amount: event.amount };
        let is_deposit = select(&[LiquidityAdded]).next().is_some();
        if let Some(event) = events.iter().find(|event| event.kind.is_outflow() && !is_deposit) {
            self.set_amount(details, get_money(event));
        }
        (details.amount_out, details.amount_out_display) =
            select(&[SwapBought]).next().map(|event| self.format_money(get_money(event))).unzip();
        let Some(tree) = tree else { return };
        if select(&[Reclaimed, SweepFailed]).next().is_some() {
            let get_total = |&asset: &Address| TokenAmount { asset, amount: sum(&[Reclaimed], asset) };
            self.set_amount(details, get_total(&tree.info.assets[0]));
            details.reclaimed = Some(self.format_amounts(tree.info.assets.iter().map(get_total)).0);
            let failed: Vec<_> = select(&[SweepFailed]).map(|event| self.get_symbol(event.asset)).collect();
            details.refused_by_token = Some(failed).filter(|symbols| !symbols.is_empty());
        } else if select(&[LiquidityAdded, LiquidityRemoved, FeesCollected]).next().is_some() {
            // The owner may have changed the pool since, so the logs name the tokens where they can.
            let mut candidates =
                events.iter().map(|event| event.asset).chain([tree.info.pool.token0, tree.info.pool.token1]);
            let mut tokens = [events[0].asset, candidates.find(|token| *token != events[0].asset).unwrap_or_default()];
            tokens.sort();
            let kinds: &[_] = if is_deposit { &[LiquidityAdded] } else { &[LiquidityRemoved, FeesCollected] };
            let [amounts, fees] = [kinds, &[FeesCollected]].map(|kinds| tokens.map(|token| sum(kinds, token)));
            details.liquidity = Some(self.format_liquidity(tokens, amounts, fees));
        }
    }
}

/// The node that `operation` created, funded or restricted.
fn find_target_node<'t>(operation: &Operation, events: &[ChainEvent], tree: &'t Tree) -> Option<&'t Node> {
    match &operation.action {
        Some(Action::Spawn { label, .. }) if operation.get_status() == Status::Confirmed => {
            tree.find_by_path(&join_path(&operation.header.actor, &decode_label(*label)))
        }
        Some(
            Action::Allocate { child: vault, .. }
            | Action::Tighten { target: vault, .. }
            | Action::Revoke { target: vault },
        ) => tree.find_node(*vault),
        None => tree.find_node(
            events.iter().find(|it| it.kind == ChainEventKind::Controller(ActivityKind::Spawned))?.counterparty,
        ),
        _ => None,
    }
}
