//! Approval requests, and the messages that the owner signs to decide them.

use alloy_primitives::aliases::U40;
use alloy_primitives::{Address, B256, Bytes, U256};
use serde::{Deserialize, Serialize};

use super::DAY;
use super::action::TokenAmount;

/// Seconds that the owner has to decide.
pub const APPROVAL_LIFETIME: u64 = DAY;
/// Additional seconds for which the signature is valid on chain, so that a late approval can still settle.
pub const SETTLEMENT_GRACE: u64 = 3600;

/// One request for the owner's consent. It is decided once, irreversibly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    /// Names it in links and commands. It carries no authority.
    pub id: String,
    /// What the owner is asked to allow.
    pub subject: Subject,
    /// The description of the rule that requires the approval.
    pub rule: String,
    /// The final recipient of the funds. With an ephemeral account, it differs from the payee in `message`.
    pub recipient: Option<Address>,
    /// Exactly what the owner signs to approve.
    pub message: OwnerMessage,
    /// Unix seconds.
    pub requested_at: u64,
    /// After this it counts as expired.
    pub expires_at: u64,
    /// `None` while it is pending.
    pub decision: Option<Decision>,
}

/// What an approval allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// Contacting an unlisted URL, and paying it up to the caller's maximum.
    Request,
    /// Paying an unlisted recipient.
    Recipient,
    /// An amount above `approvalAbove`, checked on chain. It covers the recipient too, which it shows.
    Amount,
}

/// How an approval ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// With the owner's signature over the approval's message.
    Approved(Bytes),
    /// The owner rejected the request.
    Rejected,
    /// The owner did not decide before `expires_at`.
    Expired,
    /// Its node was closed, revoked or superseded before the owner decided.
    Cancelled,
}

/// Everything that an owner signs without sending a transaction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OwnerMessage {
    /// Checked by the contracts.
    Approval(AmountApproval),
    /// Checked by the daemon.
    Exception(GuardrailException),
    /// Checked by the daemon.
    Rejection(Rejection),
    /// Checked by the daemon.
    Guardrails(GuardrailRules),
    /// Checked by the daemon.
    GuardrailChange(GuardrailChange),
}

/// Allows the operation with `key` to exceed `approvalAbove`. `route` is a `Route`.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AmountApproval {
    pub vault: Address,
    pub epoch: u32,
    pub key: B256,
    pub route: u8,
    pub asset: Address,
    pub payee: Address,
    pub amount: U256,
    pub counter_amount: U256,
    pub expiry: U40,
}

/// Lets the operation with `key` past the guardrails. The chain does not accept it.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GuardrailException {
    pub vault: Address,
    pub key: B256,
    pub request: String,
    pub payee: Address,
    pub asset: Address,
    pub amount: U256,
    pub expiry: U40,
}

/// Rejects one approval of the operation with `key`.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rejection {
    pub vault: Address,
    pub key: B256,
    pub approval_id: String,
}

/// Replaces a tree's guardrails, whichever are in force. `issued_at` is in Unix milliseconds.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GuardrailRules {
    pub root: Address,
    pub rules: String,
    pub issued_at: u64,
}

/// Replaces the guardrails whose `issued_at` is `replaces`, or zero for none.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GuardrailChange {
    pub root: Address,
    pub rules: String,
    pub issued_at: u64,
    pub replaces: u64,
}

impl Approval {
    /// `pending`, `approved`, `rejected`, `expired` or `cancelled`.
    pub fn get_state(&self) -> &'static str {
        match self.decision {
            None => "pending",
            Some(Decision::Approved(_)) => "approved",
            Some(Decision::Rejected) => "rejected",
            Some(Decision::Expired) => "expired",
            Some(Decision::Cancelled) => "cancelled",
        }
    }

    /// Whether the owner approved the request.
    pub fn is_approved(&self) -> bool {
        matches!(self.decision, Some(Decision::Approved(_)))
    }
}

impl OwnerMessage {
    /// The message that activates `rules`. It replaces version `replaces`, or any version if that is `None`.
    pub fn from_guardrails(rules: GuardrailRules, replaces: Option<u64>) -> Self {
        match replaces {
            Some(replaces) => {
                let GuardrailRules { root, rules, issued_at } = rules;
                Self::GuardrailChange(GuardrailChange { root, rules, issued_at, replaces })
            }
            None => Self::Guardrails(rules),
        }
    }
    /// The amount that it allows, if it allows one.
    pub fn get_amount(&self) -> Option<TokenAmount> {
        match self {
            Self::Approval(message) => Some(TokenAmount { asset: message.asset, amount: message.amount }),
            Self::Exception(message) => Some(TokenAmount { asset: message.asset, amount: message.amount }),
            Self::Rejection(_) | Self::Guardrails(_) | Self::GuardrailChange(_) => None,
        }
    }
}
