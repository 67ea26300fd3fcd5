//! One journalled request to move money or change rights. Its status follows from what the chain has shown.

mod state;

use std::sync::Arc;

use alloy_primitives::{Address, B256};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::state::{Admission, OperationState};
use super::action::{Action, TokenAmount};
use super::approval::{Approval, OwnerMessage, Rejection, Subject};
use super::authorization::{AuthorizationState, TrackedAuthorization};
use super::error::ApiError;
use super::evidence::Evidence;
use super::purchase::{Delivery, EphemeralAccount, Purchase, Terms};

/// The record of one `operationKey`. The journal stores it as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    /// The immutable identity of the request.
    #[serde(rename = "claim")]
    pub header: OperationHeader,
    /// The vault's action. A purchase has none until an offer is accepted.
    pub action: Option<Action>,
    /// Set for a purchase.
    pub purchase: Option<Purchase>,
    /// The caller's own deadline.
    pub not_after: Option<u64>,
    /// The approval requests, oldest first.
    pub approvals: Vec<Approval>,
    /// Whether it has been signed, or has ended without a signature.
    #[serde(flatten)]
    pub state: OperationState,
    /// The latest error that prevents progress.
    #[serde(rename = "trouble")]
    pub last_error: Option<ApiError>,
}

/// The part of an operation that never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperationHeader {
    /// The on-chain key: an HMAC of the caller and `key`.
    pub id: B256,
    /// The caller's `operationKey`.
    pub key: String,
    /// The tool.
    pub kind: String,
    /// A hash of the normalised arguments, to tell a retry from a conflict.
    pub fingerprint: B256,
    /// The path of the node whose credential was used. Only it and its ancestors may read the operation.
    pub caller: String,
    /// The path of the node that acts.
    pub actor: String,
    /// The vault that acts.
    pub vault: Address,
    /// Unix seconds.
    pub created_at: u64,
}

/// The operation status that callers see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "OperationStatus")]
pub enum Status {
    /// Nothing is signed; it continues automatically once the owner approves.
    AwaitingApproval,
    /// Money may have moved.
    Pending,
    /// On the canonical chain, or nothing had to be paid.
    Confirmed,
    /// It can never move money.
    Failed,
}

/// What an operation needs next, apart from relaying.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Ask the seller for its offers.
    Probe,
    /// Run the policy.
    Admit,
    /// Sign the payment from the funded ephemeral account.
    PayFromEphemeralAccount,
    /// Send the paid request with this authorization.
    Deliver(TrackedAuthorization),
    /// Wait for the owner or the chain.
    Wait,
    /// No further step is needed.
    Done,
}

impl Operation {
    /// A new operation in its initial state.
    pub fn new(header: OperationHeader, action: Option<Action>, purchase: Option<Purchase>) -> Self {
        let approvals = Vec::new();
        Self {
            header,
            action,
            purchase,
            not_after: None,
            approvals,
            state: OperationState::Unadmitted,
            last_error: None,
        }
    }

    /// The status that the evidence supports.
    pub fn get_status(&self) -> Status {
        let Admission { spend, evidence, .. } = match &self.state {
            OperationState::Free => return Status::Confirmed,
            OperationState::Refused(_) => return Status::Failed,
            OperationState::Unadmitted if self.get_pending_approval().is_some() => return Status::AwaitingApproval,
            OperationState::Unadmitted => return Status::Pending,
            OperationState::Admitted(admission) => admission,
        };
        if spend.state == AuthorizationState::Void || spend.is_final() && *evidence == Evidence::Conflicting {
            return Status::Failed;
        }
        match self.get_ephemeral_account() {
            _ if !self.is_funded() => Status::Pending,
            None => Status::Confirmed,
            Some(account) if account.iter_payment_authorizations().any(TrackedAuthorization::is_used) => {
                Status::Confirmed
            }
            Some(account) if spend.is_final() && account.is_refunded() => Status::Failed,
            Some(_) => Status::Pending,
        }
    }

    /// Whether no reorg can change the status.
    pub fn is_final(&self) -> bool {
        match self.get_status() {
            Status::Failed => true,
            Status::Confirmed => {
                self.get_vault_authorization().is_none_or(TrackedAuthorization::is_final)
                    && self.get_ephemeral_account().is_none_or(|account| {
                        self.state == OperationState::Free
                            || account.iter_payment_authorizations().any(TrackedAuthorization::is_final)
                    })
            }
            Status::AwaitingApproval | Status::Pending => false,
        }
    }

    /// The next step that the operation needs.
    pub fn get_next_step(&self) -> Step {
        let is_undelivered = self.purchase.as_ref().is_some_and(|purchase| purchase.delivery.is_none());
        match (self.get_vault_authorization(), self.get_seller_authorization()) {
            (_, Some(authorization)) if is_undelivered => Step::Deliver(*authorization),
            _ if self.is_final() => Step::Done,
            (None, _) if self.get_pending_approval().is_some() => Step::Wait,
            (None, _) if self.action.is_none() => Step::Probe,
            (None, _) => Step::Admit,
            (Some(_), None)
                if self.is_funded() && self.get_ephemeral_account().is_some_and(|account| account.refund.is_none()) =>
            {
                Step::PayFromEphemeralAccount
            }
            _ => Step::Wait,
        }
    }

    /// Whether both the status and the delivery are decided, so that a caller can stop waiting.
    pub fn has_result(&self) -> bool {
        matches!(self.get_status(), Status::Confirmed | Status::Failed)
            && !matches!(self.get_next_step(), Step::Deliver(_))
    }

    /// The vault's own authorization, once the operation is admitted.
    pub fn get_vault_authorization(&self) -> Option<&TrackedAuthorization> {
        self.state.as_admission().map(|admission| &admission.spend)
    }

    /// What the logs of its key have shown.
    pub fn get_evidence(&self) -> Evidence {
        self.state.as_admission().map(|admission| admission.evidence).unwrap_or_default()
    }

    /// Whether its key is used, and that use counts as its own.
    pub fn is_funded(&self) -> bool {
        self.get_vault_authorization().is_some_and(TrackedAuthorization::is_used)
            && matches!(self.get_evidence(), Evidence::Matching | Evidence::Assumed)
    }

    /// Whether it was recovered from the chain after its record was lost, so that its arguments are unknown.
    pub fn is_adopted(&self) -> bool {
        self.state.is_admitted() && self.action.is_none()
    }

    /// Whether it has an intent that the operator has yet to relay.
    pub fn has_open_intent(&self) -> bool {
        !matches!(self.action, None | Some(Action::Authorize { .. }))
            && self
                .get_vault_authorization()
                .is_some_and(|authorization| authorization.state == AuthorizationState::Open)
    }

    /// A purchase's terms, once it has them.
    pub fn get_terms(&self) -> Option<&Terms> {
        self.purchase.as_ref()?.terms.as_deref()
    }

    /// The seller's final response to a purchase, once it is recorded.
    pub fn get_delivery(&self) -> Option<&Delivery> {
        self.purchase.as_ref()?.delivery.as_ref()
    }

    /// The HTTP status with which the seller permanently rejected the paid request, if it did.
    pub fn get_seller_error(&self) -> Option<u16> {
        self.get_delivery()?.http_status.filter(|status| *status >= 400 && self.state.is_admitted())
    }

    /// Sets a purchase's `terms` and the action that pays them, through `ephemeral_account` if that is given.
    pub fn set_terms(&mut self, terms: Terms, ephemeral_account: Option<Address>) {
        let purchase = self.purchase.as_mut().expect("only a purchase has terms");
        assert!(terms.price.amount <= purchase.max_price.amount, "no offer above the maximum is chosen");
        self.action = Some(match ephemeral_account {
            Some(payee) => Action::Pay { payee, price: terms.price },
            None => Action::Authorize { payee: terms.payee, price: terms.price },
        });
        purchase.ephemeral_account =
            ephemeral_account.map(|address| EphemeralAccount { address, refused: None, payment: None, refund: None });
        purchase.terms = Some(Arc::new(terms));
    }

    /// The ephemeral account, if one is used.
    pub fn get_ephemeral_account(&self) -> Option<&EphemeralAccount> {
        self.purchase.as_ref()?.ephemeral_account.as_ref()
    }

    /// The authorization that is sent to the seller.
    pub fn get_seller_authorization(&self) -> Option<&TrackedAuthorization> {
        match &self.purchase.as_ref()?.ephemeral_account {
            Some(account) => {
                account.refused.as_ref().filter(|authorization| authorization.is_used()).or(account.payment.as_ref())
            }
            None => self.get_vault_authorization(),
        }
    }

    /// The authorizations of the vault and of the ephemeral account.
    pub fn iter_authorizations(&self) -> impl Iterator<Item = &TrackedAuthorization> {
        let account_authorizations = self
            .get_ephemeral_account()
            .into_iter()
            .flat_map(|account| account.iter_payment_authorizations().chain(&account.refund));
        self.get_vault_authorization().into_iter().chain(account_authorizations)
    }

    /// Mutable references to the authorizations of the vault and of the ephemeral account.
    pub fn iter_authorizations_mut(&mut self) -> impl Iterator<Item = &mut TrackedAuthorization> {
        let account = self.purchase.as_mut().and_then(|purchase| purchase.ephemeral_account.as_mut());
        let account_authorizations =
            account.into_iter().flat_map(|account| [&mut account.refused, &mut account.payment, &mut account.refund]);
        self.state
            .as_admission_mut()
            .map(|admission| &mut admission.spend)
            .into_iter()
            .chain(account_authorizations.flatten())
    }

    /// The maximum amounts that the operation transfers out of the vault.
    pub fn get_outflows(&self) -> &[TokenAmount] {
        self.action.as_ref().map_or(&[], Action::get_outflows)
    }

    /// The final recipient of the funds: for a purchase the seller, even if an ephemeral account pays.
    pub fn get_recipient(&self) -> Option<Address> {
        self.get_terms().map(|terms| terms.payee).or_else(|| self.action.as_ref()?.get_payee())
    }

    /// The approval that the owner has yet to decide.
    pub fn get_pending_approval(&self) -> Option<&Approval> {
        self.approvals.last().filter(|approval| approval.decision.is_none())
    }

    /// The approval of this subject, if the owner gave one.
    pub fn find_granted_approval(&self, subject: Subject) -> Option<&Approval> {
        self.approvals.iter().find(|approval| approval.subject == subject && approval.is_approved())
    }

    /// What the owner signs to reject one of its approvals.
    pub fn build_rejection(&self, approval: &Approval) -> OwnerMessage {
        let (vault, key) = (self.header.vault, self.header.id);
        OwnerMessage::Rejection(Rejection { vault, key, approval_id: approval.id.clone() })
    }

    /// Whether the payment is confirmed and the delivery failed.
    pub fn is_paid_but_undelivered(&self) -> bool {
        let delivery = self.get_delivery();
        self.state.is_admitted() && self.get_status() == Status::Confirmed && delivery.is_some_and(|it| !it.delivered)
    }
}

impl EphemeralAccount {
    fn iter_payment_authorizations(&self) -> impl Iterator<Item = &TrackedAuthorization> {
        self.refused.iter().chain(&self.payment)
    }

    fn is_refunded(&self) -> bool {
        self.refund.is_some_and(|authorization| authorization.is_final())
            && self.payment.is_none_or(|authorization| authorization.is_settled())
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
