//! Describes approvals to the owner.

use companion_core::action::{Action, TokenAmount};
use companion_core::approval::Approval;
use companion_core::names::format_path;
use companion_core::operation::Operation;
use companion_core::text::format_date;
use companion_core::tree::Tree;

use super::Presenter;
use crate::owner::{ApprovalSummary, Decisions};

impl Presenter {
    /// Describes `approval` of `operation`. `tree` names the token that a swap buys.
    pub fn describe_approval(
        &self,
        operation: &Operation,
        approval: &Approval,
        tree: Option<&Tree>,
    ) -> ApprovalSummary {
        let (amount, amount_display) =
            self.format_money(approval.message.get_amount().expect("an approval is of an amount"));
        let request = operation.purchase.as_ref().map(|purchase| &purchase.request);
        ApprovalSummary {
            approval_id: approval.id.clone(),
            state: approval.get_state().into(),
            summary: self.summarize_approval(operation, approval, tree),
            rule: approval.rule.clone(),
            node: format_path(&operation.header.actor).into(),
            kind: operation.header.kind.clone(),
            operation_key: operation.header.key.clone(),
            status: operation.get_status(),
            amount,
            amount_display,
            recipient: approval.recipient.map(|recipient| recipient.to_string()),
            url: request.map(|request| request.url.to_string()),
            method: request.map(|request| request.method.clone()),
            requested_at: format_date(approval.requested_at),
            expires_at: format_date(approval.expires_at),
            approval_url: self.format_approval_url(&approval.id),
            to_sign: Decisions { approve: approval.message.clone(), reject: operation.build_rejection(approval) },
        }
    }

    fn summarize_approval(&self, operation: &Operation, approval: &Approval, tree: Option<&Tree>) -> String {
        let show = |money: &TokenAmount| self.assets.format_amount(money.asset, money.amount);
        let amount = approval.message.get_amount().as_ref().map(show).unwrap_or_default();
        let host = operation.purchase.as_ref().map(|it| it.request.url.host_str().unwrap_or_default());
        let description = match (&operation.action, approval.recipient, host) {
            (Some(Action::Swap { sold, min_out }), ..) => {
                let pool = tree.map(|tree| tree.info.pool.clone()).unwrap_or_default();
                let bought = if pool.token0 == sold.asset { pool.token1 } else { pool.token0 };
                format!("swap {amount} for at least {}", self.assets.format_amount(bought, *min_out))
            }
            (Some(Action::AddLiquidity { maxima, .. }), ..) => {
                format!("deposit up to {amount} and {} as liquidity", show(&maxima[1]))
            }
            (_, Some(recipient), Some(host)) => format!("pay {amount} to {recipient} for content from {host}"),
            (_, Some(recipient), None) => format!("send {amount} to {recipient}"),
            (_, None, host) => format!("contact {} and pay it up to {amount}", host.unwrap_or_default()),
        };
        format!("\"{}\" wants to {description}.", format_path(&operation.header.actor))
    }
}
