//! Payment through an ephemeral account. Its funds end with the seller or back in the vault, even after a crash.

use alloy_primitives::{Address, B256, keccak256};

use super::Ledger;
use crate::action::Action;
use crate::approval::Subject;
use crate::authorization::{AuthorizationState, ReplayKey, TrackedAuthorization};
use crate::error::{Code, Result};
use crate::mandate::NEVER;
use crate::operation::{Operation, Step};
use crate::purchase::{AuthorizationSpec, Delivery, EphemeralAccount};

impl Ledger {
    /// After a seller rejected the vault's authorization, reuses its key and hold to fund the ephemeral account at
    /// `address`.
    pub fn switch_to_ephemeral_account(&mut self, id: B256, address: Address, unix_time: u64) -> Result<()> {
        let too_late =
            || Code::NotDelivered.with_message("The payment can no longer change its route.", "Wait for its end.");
        let operation = self
            .get_operation(id)
            .filter(|operation| operation.get_ephemeral_account().is_none())
            .ok_or_else(too_late)?
            .clone();
        let (Some(Action::Authorize { price, .. }), Some(spend)) =
            (&operation.action, operation.get_vault_authorization())
        else {
            return Err(too_late());
        };
        // An approval names its route, so it would not cover the transfer.
        if spend.state != AuthorizationState::Open || operation.find_granted_approval(Subject::Amount).is_some() {
            return Err(too_late());
        }
        let tree = self.get_fresh_tree(unix_time)?.clone();
        let (policy, action) = (self.build_policy(&tree, unix_time), Action::Pay { payee: address, price: *price });
        policy.check_gas(tree.require_node(operation.header.vault)?, &action)?;
        let gas_reserved = policy.estimate_gas_cost(&action);
        let deadline = spend.deadline.max(policy.now + self.rules.intent_window);
        let refused =
            Some(TrackedAuthorization { replay_key: ReplayKey { token_only: true, ..spend.replay_key }, ..*spend });
        self.update_operation(id, |operation| {
            let (Some(admission), Some(purchase)) = (operation.state.as_admission_mut(), &mut operation.purchase)
            else {
                return;
            };
            (admission.spend.deadline, admission.gas_reserved) = (deadline, gas_reserved);
            purchase.ephemeral_account = Some(EphemeralAccount { address, refused, payment: None, refund: None });
            operation.action = Some(action);
        });
        Ok(())
    }

    /// Adds the authorization from a funded ephemeral account to the seller. If the offer has expired meanwhile, the
    /// authorization lapses unsent.
    pub fn pay_from_ephemeral_account(&mut self, id: B256, spec: AuthorizationSpec, unix_time: u64) {
        let AuthorizationSpec { nonce, expires_at } = spec;
        if self.find_at_step(id, Step::PayFromEphemeralAccount).is_none() {
            return;
        }
        let now = self.get_current_time(unix_time);
        self.update_operation(id, |operation| {
            let Some(purchase) = &mut operation.purchase else { return };
            let (Some(account), Some(terms)) = (&mut purchase.ephemeral_account, &purchase.terms) else { return };
            // It is watched even if it is too late to send, since a journal from a backup may have missed its use.
            account.payment =
                Some(TrackedAuthorization::new(account.address, nonce, expires_at.min(now + terms.window)));
            if now >= expires_at {
                purchase.delivery = Some(Delivery::default());
                let message = "The seller's offer ran out before the pocket was funded.";
                operation.last_error =
                    Some(Code::NotDelivered.with_message(message, "Try again with a new operationKey."));
            }
        });
    }
}

/// The refund that the operator should relay now.
pub fn get_due_refund(operation: &Operation) -> Option<&TrackedAuthorization> {
    let account = operation.get_ephemeral_account()?;
    let is_unspent = account.payment.is_none_or(|authorization| !authorization.is_used())
        && account.refused.is_none_or(|authorization| !authorization.is_used());
    let is_funded = operation.is_funded();
    account.refund.as_ref().filter(|refund| is_funded && is_unspent && refund.state == AuthorizationState::Open)
}

/// The ephemeral account holds the price exactly once, so a refund need not wait for finality: it and the payment
/// cannot both succeed.
pub(super) fn schedule_refund(operation: &mut Operation) {
    let id = operation.header.id;
    let Some(account) = operation.purchase.as_mut().and_then(|purchase| purchase.ephemeral_account.as_mut()) else {
        return;
    };
    if account.payment.is_some_and(|authorization| {
        matches!(authorization.state, AuthorizationState::Lapsed | AuthorizationState::Void)
    }) {
        account.refund.get_or_insert(build_refund_authorization(account.address, id));
    }
}

/// The only authorization by which `ephemeral_account` ever refunds the vault.
pub fn build_refund_authorization(ephemeral_account: Address, id: B256) -> TrackedAuthorization {
    TrackedAuthorization::new(ephemeral_account, keccak256([b"refund", &id[..]].concat()), NEVER)
}
