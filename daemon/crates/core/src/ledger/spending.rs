//! Running totals over the operations, so that a decision costs the same however many there are.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use alloy_primitives::{Address, U256};

use crate::DAY;
use crate::action::TokenAmount;
use crate::gas::GasSchedule;
use crate::operation::{Operation, Status};
use crate::policy::SpendingView;

/// Money that left a vault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outflow {
    /// The source vault.
    pub vault: Address,
    /// The token and amount.
    pub money: TokenAmount,
    /// Unix seconds, at or after the transfer.
    pub time: u64,
}

type VaultAsset = (Address, Address);

#[derive(Debug, Default)]
pub(super) struct SpendingTotals {
    /// Signed, and unused in the snapshot.
    held: Sums<VaultAsset>,
    /// Signed, and not done.
    unfinished: Sums<VaultAsset>,
    finished: OutflowWindow,
    /// Spent without this journal: with a stolen key, or before the journal was lost.
    foreign: Option<OutflowWindow>,
    /// Spending that the on-chain schedules show beyond the available logs.
    pub(super) unlogged: OutflowWindow,
    /// The part of the outflows that reclaims have brought back.
    pub(super) reclaim_credits: OutflowWindow,
    gas: Sums<Address>,
    /// Wei for the intents that are admitted and not yet on chain.
    gas_reserved: U256,
    pub(super) gas_schedule: GasSchedule,
    operator_balance: U256,
    base_fee: u128,
    pub(super) tip: u128,
}

impl SpendingTotals {
    pub(super) fn new(finished: OutflowWindow, gas: Vec<(Address, U256)>) -> Self {
        Self { finished, gas: Sums(gas.into_iter().collect()), ..Self::default() }
    }

    pub(super) fn update_chain_state(&mut self, operator_balance: U256, base_fee: u128, time: u64) {
        (self.operator_balance, self.base_fee) = (operator_balance, base_fee);
        self.finished.prune_expired(time);
    }

    pub(super) fn set_foreign_outflows(&mut self, outflows: OutflowWindow) {
        self.foreign = Some(outflows);
    }

    pub(super) fn add_operation(&mut self, operation: &Operation) {
        self.apply_operation(operation, |sum, amount| sum + amount);
    }

    pub(super) fn remove_operation(&mut self, operation: &Operation) {
        self.apply_operation(operation, |sum, amount| sum.checked_sub(amount).expect("only what was added is removed"));
    }

    pub(super) fn close_operation(&mut self, operation: &Operation) {
        list_settled_outflows(operation).for_each(|outflow| self.finished.add_outflow(outflow));
        if let Some((branch, wei)) = get_gas_charge(operation) {
            self.gas.update_sum(branch, |sum| sum + wei);
        }
    }

    fn apply_operation(&mut self, operation: &Operation, combine: fn(U256, U256) -> U256) {
        if let Some(spend) = operation.get_vault_authorization().filter(|_| operation.get_status() != Status::Failed) {
            for money in operation.get_outflows() {
                let pair = (operation.header.vault, money.asset);
                self.unfinished.update_sum(pair, |sum| combine(sum, money.amount));
                if !spend.is_used() {
                    self.held.update_sum(pair, |sum| combine(sum, money.amount));
                }
            }
        }
        if let Some((branch, wei)) = get_gas_charge(operation) {
            self.gas.update_sum(branch, |sum| combine(sum, wei));
        }
        if let Some(admission) = operation.state.as_admission().filter(|_| operation.has_open_intent()) {
            self.gas_reserved = combine(self.gas_reserved, admission.gas_reserved);
        }
    }
}

impl SpendingView for SpendingTotals {
    fn get_held_amount(&self, vault: Address, asset: Address) -> U256 {
        self.held.get_sum((vault, asset))
    }

    fn get_daily_spending(&self, vault: Address, asset: Address, now: u64) -> Option<U256> {
        let pair = (vault, asset);
        let foreign = self.foreign.as_ref()?.sum_outflows(pair, now) + self.unlogged.sum_outflows(pair, now);
        let spent = self.unfinished.get_sum(pair) + self.finished.sum_outflows(pair, now) + foreign;
        Some(spent.saturating_sub(self.reclaim_credits.sum_outflows(pair, now)))
    }

    fn get_gas_used(&self, branch: Address) -> U256 {
        self.gas.get_sum(branch)
    }

    fn get_operator_balance(&self) -> U256 {
        self.operator_balance
    }

    fn get_reserved_gas_cost(&self) -> U256 {
        self.gas_reserved
    }

    fn get_gas_schedule(&self) -> GasSchedule {
        self.gas_schedule
    }

    fn get_gas_price(&self) -> U256 {
        U256::from(self.base_fee) + U256::from(self.tip)
    }
}

/// What a confirmed operation took out of its vault.
pub fn list_settled_outflows(operation: &Operation) -> impl Iterator<Item = Outflow> {
    let observation = operation
        .get_vault_authorization()
        .and_then(|authorization| authorization.get_observation())
        .filter(|_| operation.get_status() == Status::Confirmed);
    let moved = operation.get_outflows().iter().filter(|money| !money.amount.is_zero());
    moved.filter_map(move |&money| Some(Outflow { vault: operation.header.vault, money, time: observation?.time }))
}

/// The child of the root that pays for an operation's gas, and how much: the real cost once a receipt gave it.
pub fn get_gas_charge(operation: &Operation) -> Option<(Address, U256)> {
    let admission = operation.state.as_admission()?;
    let is_known = !admission.gas_paid.is_zero() || operation.get_status() == Status::Failed;
    Some((admission.branch?, if is_known { admission.gas_paid } else { admission.gas_reserved }))
}

#[derive(Debug, Default)]
struct Sums<K>(HashMap<K, U256>);

impl<K: Copy + Eq + Hash> Sums<K> {
    fn get_sum(&self, key: K) -> U256 {
        self.0.get(&key).copied().unwrap_or_default()
    }

    fn update_sum(&mut self, key: K, change: impl FnOnce(U256) -> U256) {
        match change(self.get_sum(key)) {
            U256::ZERO => self.0.remove(&key),
            sum => self.0.insert(key, sum),
        };
    }
}

/// Outflows by the minute at which they stop counting, so that memory does not grow with their number.
#[derive(Debug, Default)]
pub struct OutflowWindow(HashMap<VaultAsset, BTreeMap<u64, U256>>);

impl OutflowWindow {
    /// Counts an outflow for a day, and an extra minute for a block whose timestamp is behind the wall clock.
    pub fn add_outflow(&mut self, Outflow { vault, money, time }: Outflow) {
        let sum = self.0.entry((vault, money.asset)).or_default().entry((time + DAY).div_ceil(60) + 1).or_default();
        *sum = sum.saturating_add(money.amount);
    }

    /// The outflows of a vault and an asset in the day that ends with the minute of `time`.
    pub fn sum_outflows_until(&self, pair: VaultAsset, time: u64) -> U256 {
        let minutes = time / 60 + 1..=(time + DAY).div_ceil(60) + 1;
        self.0.get(&pair).map_or(U256::ZERO, |sums| sums.range(minutes).map(|(_, sum)| *sum).sum())
    }

    fn sum_outflows(&self, pair: VaultAsset, now: u64) -> U256 {
        self.0.get(&pair).map_or(U256::ZERO, |minutes| minutes.range(now / 60 + 1..).map(|(_, sum)| *sum).sum())
    }

    fn prune_expired(&mut self, time: u64) {
        self.0.retain(|_, minutes| {
            while let Some(oldest) = minutes.first_entry().filter(|oldest| *oldest.key() < time / 60) {
                oldest.remove();
            }
            !minutes.is_empty()
        });
    }
}
