//! Whether the logs under an operation's key show that operation.
//!
//! The chain marks a key as used without saying for what. Another daemon with the same mnemonic, or this one before its
//! journal was lost, may have used it for other terms.

use std::ops::RangeInclusive;

use alloy_primitives::{Address, U256};
use serde::{Deserialize, Serialize};

use super::action::{Action, TokenAmount};
use super::history::{ActivityKind, ChainEvent, ChainEventKind};
use super::names::{decode_label, join_path};
use super::operation::Operation;
use super::tree::Tree;

/// The result of comparing an operation whose key is used with the logs of that key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// The logs have not been read yet.
    Unchecked,
    /// The node gave no log, so the use of the key is taken for this operation's.
    #[default]
    Assumed,
    /// A log has the operation's terms.
    Matching,
    /// The key was used for other terms.
    Conflicting,
}

/// Describes the log that a request leaves under its key. A field that is `None` matches any value.
#[derive(Clone, Debug)]
pub struct LogPattern {
    kinds: &'static [ChainEventKind],
    counterparties: Option<Vec<Address>>,
    amount: Option<(Address, RangeInclusive<U256>)>,
}

const PAYMENT_KINDS: &[ChainEventKind] = &[ChainEventKind::Purchased, ChainEventKind::Controller(ActivityKind::Paid)];

impl Evidence {
    /// Whether it is the value of a record that does not store one.
    pub fn is_assumed(&self) -> bool {
        *self == Self::Assumed
    }
}

impl LogPattern {
    /// The log of tightening `target`.
    pub fn from_tightening(target: Address) -> Self {
        Self::from_kinds(&[ChainEventKind::Controller(ActivityKind::Tightened)]).with_counterparties([target])
    }

    /// The log of a reclaim whose first vault is `target`.
    pub fn from_reclaim(target: Address) -> Self {
        Self::from_kinds(&[ChainEventKind::Controller(ActivityKind::Reclaimed)]).with_counterparties([target])
    }

    fn from_kinds(kinds: &'static [ChainEventKind]) -> Self {
        Self { kinds, counterparties: None, amount: None }
    }

    /// A purchase of at most `max_price`. Logs do not name a URL.
    pub fn from_purchase(max_price: TokenAmount) -> Self {
        Self { amount: Some((max_price.asset, U256::ZERO..=max_price.amount)), ..Self::from_kinds(PAYMENT_KINDS) }
    }

    /// The creation of the node at `path` with `funds`.
    pub fn from_spawn(tree: &Tree, path: &str, funds: TokenAmount) -> Self {
        let child = tree.find_by_path(path).map(|node| node.vault);
        Self::from_kinds(&[ChainEventKind::Controller(ActivityKind::Spawned)])
            .with_counterparties(child)
            .with_amount(funds)
    }

    /// The log of `action`, taken by the node at `actor_path`.
    pub fn from_action(action: &Action, actor_path: &str, tree: &Tree) -> Self {
        use ActivityKind::*;
        use ChainEventKind::{Controller, Purchased};
        match action {
            Action::Spawn { label, funds, .. } => {
                Self::from_spawn(tree, &join_path(actor_path, &decode_label(*label)), *funds)
            }
            Action::Allocate { child, funds } => {
                Self::from_kinds(&[Controller(Allocated)]).with_counterparties([*child]).with_amount(*funds)
            }
            Action::Pay { payee, price } => {
                Self::from_kinds(&[Controller(Paid)]).with_counterparties([*payee]).with_amount(*price)
            }
            Action::Authorize { payee, price } => {
                Self::from_kinds(&[Purchased]).with_counterparties([*payee]).with_amount(*price)
            }
            Action::Tighten { target, .. } => Self::from_tightening(*target),
            Action::Revoke { target } => Self::from_kinds(&[Controller(Revoked)]).with_counterparties([*target]),
            Action::Reclaim { targets } => Self::from_reclaim(targets.first().copied().unwrap_or_default()),
            Action::Swap { sold, .. } => Self::from_kinds(&[Controller(SwapSold)]).with_amount(*sold),
            Action::AddLiquidity { .. } => Self::from_kinds(&[Controller(LiquidityAdded)]),
            Action::RemoveLiquidity { closes: true, .. } => Self::from_kinds(&[Controller(LiquidityRemoved)]),
            Action::RemoveLiquidity { closes: false, .. } => Self::from_kinds(&[Controller(FeesCollected)]),
        }
    }

    /// The log of an admitted operation. `None` if it has no action.
    pub fn from_operation(operation: &Operation, tree: &Tree) -> Option<Self> {
        Some(match (operation.get_terms(), operation.get_ephemeral_account()) {
            // After a switch to an ephemeral account, either the vault's own authorization or the transfer may have
            // used the key.
            (Some(terms), Some(account)) => Self::from_kinds(PAYMENT_KINDS)
                .with_counterparties([terms.payee, account.address])
                .with_amount(terms.price),
            _ => Self::from_action(operation.action.as_ref()?, &operation.header.actor, tree),
        })
    }

    /// Compares the logs of one key and vault. `None` if there are none.
    pub fn compare_logs(&self, events: &[ChainEvent]) -> Option<Evidence> {
        let is_match = |event: &ChainEvent| {
            self.kinds.contains(&event.kind)
                && self.counterparties.as_ref().is_none_or(|list| list.contains(&event.counterparty))
                && self
                    .amount
                    .as_ref()
                    .is_none_or(|(asset, range)| *asset == event.asset && range.contains(&event.amount))
        };
        (!events.is_empty())
            .then(|| if events.iter().any(is_match) { Evidence::Matching } else { Evidence::Conflicting })
    }

    /// Compares the logs of a key whose record is lost with a repeated request. For a purchase, a transfer counts only
    /// if it went to the key's `ephemeral_account`.
    pub fn compare_replay(&self, events: &[ChainEvent], ephemeral_account: Address) -> Option<Evidence> {
        let disproves_purchase = |event: &ChainEvent| {
            event.kind == ChainEventKind::Controller(ActivityKind::Paid) && event.counterparty != ephemeral_account
        };
        if self.kinds == PAYMENT_KINDS && events.iter().any(disproves_purchase) {
            return Some(Evidence::Conflicting);
        }
        self.compare_logs(events)
    }

    fn with_counterparties(self, counterparties: impl IntoIterator<Item = Address>) -> Self {
        Self { counterparties: Some(counterparties.into_iter().collect()), ..self }
    }

    fn with_amount(self, money: TokenAmount) -> Self {
        Self { amount: Some((money.asset, money.amount..=money.amount)), ..self }
    }
}
