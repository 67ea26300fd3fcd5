//! The operator's signed transactions. A nonce is never abandoned: its transaction stays until the nonce is final.
//!
//! The outbox never queries which transaction used a nonce. The account and the replay keys are read at one block, so
//! an intent whose nonce is used and whose replay key is unused is relayed again.

use std::collections::{BTreeMap, HashMap, HashSet};

use alloy_primitives::{Address, B256, Bytes, U256};
use serde::{Deserialize, Serialize};

use super::Account;

/// Public nodes guarantee an account only this many pending transactions.
const MAX_IN_FLIGHT: usize = 16;

/// How often one batch item may be mined without effect before it waits for those transactions to become final.
const MAX_RELAYS: usize = 5;

/// Transactions by nonce.
#[derive(Debug, Default)]
pub struct Outbox {
    transactions: BTreeMap<u64, Transaction>,
    /// The head at which each was last broadcast. Not stored, so a restart broadcasts everything at once.
    broadcast_at: HashMap<u64, u64>,
    underpriced: HashSet<u64>,
}

/// The latest version of the transaction for one nonce.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transaction {
    /// The operator's nonce.
    pub nonce: u64,
    /// Its target, calldata and gas limit.
    pub call: Call,
    /// Its EIP-1559 fees.
    pub fees: Fees,
    /// The head at which the fees were set.
    pub priced_at: u64,
    /// The id of each batch item, with the gas that it used in simulation.
    #[serde(rename = "cargo")]
    pub batch_items: Vec<(B256, u64)>,
    /// Every version that was signed, since any of them may be the one that is mined.
    pub hashes: Vec<B256>,
    /// The latest version, signed.
    pub raw: Bytes,
    /// Whether its cost has been charged to its batch items.
    pub charged: bool,
}

/// A transaction's content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// The contract.
    pub to: Address,
    /// The calldata.
    pub data: Bytes,
    /// The gas limit.
    pub gas: u64,
}

/// EIP-1559 fees, in wei per gas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fees {
    /// The maximum fee, including the tip.
    pub max: u128,
    /// The priority fee.
    pub tip: u128,
}

/// When a transaction that is not mined is sent again, in blocks of its network.
#[derive(Clone, Copy, Debug)]
pub struct ResendIntervals {
    /// Between two broadcasts of the same bytes.
    pub rebroadcast_blocks: u64,
    /// Before its fees rise.
    pub reprice_blocks: u64,
}

/// How to resend a transaction that is in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResendAction {
    /// Send the same bytes again.
    Rebroadcast,
    /// Sign it again with these fees.
    Reprice(Fees),
}

impl Outbox {
    /// Restores the outbox from the journal's transactions.
    pub fn new(stored: Vec<Transaction>) -> Self {
        Self { transactions: stored.into_iter().map(|it| (it.nonce, it)).collect(), ..Self::default() }
    }

    /// Adds a transaction, or a new version of one.
    pub fn insert_transaction(&mut self, transaction: Transaction) {
        self.underpriced.remove(&transaction.nonce);
        self.transactions.insert(transaction.nonce, transaction);
    }

    /// The transactions whose nonces the account has not used. A reorg puts mined ones back among them.
    pub fn list_in_flight(&self, account: Account) -> impl Iterator<Item = &Transaction> {
        self.transactions.range(account.nonce..).map(|(_, transaction)| transaction)
    }

    /// The transactions whose nonces are used, and whose cost is not yet known.
    pub fn list_uncharged(&self, account: Account) -> impl Iterator<Item = &Transaction> {
        self.transactions.range(..account.nonce).map(|(_, transaction)| transaction).filter(|it| !it.charged)
    }

    /// The ids of the batch items that must not be sent now: they are in flight, or were mined without effect
    /// `MAX_RELAYS` times.
    pub fn get_blocked_items(&self, account: Account) -> HashSet<B256> {
        let mut relays = HashMap::<B256, usize>::new();
        for transaction in self.transactions.values() {
            let weight = if transaction.nonce >= account.nonce { MAX_RELAYS } else { 1 };
            transaction.batch_items.iter().for_each(|(id, _)| *relays.entry(*id).or_default() += weight);
        }
        relays.into_iter().filter_map(|(id, count)| (count >= MAX_RELAYS).then_some(id)).collect()
    }

    /// The lowest nonce that is free, so that a gap is filled first. `None` while too many are in flight.
    pub fn find_free_nonce(&self, account: Account) -> Option<u64> {
        (account.nonce..).take(MAX_IN_FLIGHT).find(|nonce| !self.transactions.contains_key(nonce))
    }

    /// A free nonce below one of ours, which a reorg of someone else's transaction leaves. It blocks all above it.
    pub fn find_nonce_gap(&self, account: Account) -> Option<u64> {
        self.find_free_nonce(account).filter(|nonce| self.transactions.range(nonce..).next().is_some())
    }

    /// The wei that `account` lacks for a transaction at `nonce` with worst-case `cost`, plus all others in flight.
    pub fn compute_shortfall(&self, account: Account, nonce: u64, cost: U256) -> U256 {
        let others = self.list_in_flight(account).filter(|other| other.nonce != nonce);
        (cost + others.map(|other| other.fees.compute_max_cost(other.call.gas)).sum::<U256>())
            .saturating_sub(account.balance)
    }

    /// The resend action for each in-flight transaction that is due at block `head`. At the fee `ceiling` a transaction
    /// is only rebroadcast.
    pub fn plan_resends(
        &self,
        account: Account,
        head: u64,
        intervals: ResendIntervals,
        market: Fees,
        ceiling: u128,
    ) -> Vec<(Transaction, ResendAction)> {
        let plan_resend = |transaction: &Transaction| {
            let is_stuck = self.underpriced.contains(&transaction.nonce)
                || head >= transaction.priced_at + intervals.reprice_blocks;
            let raised = transaction.fees.bump_fees(market, ceiling).filter(|_| is_stuck);
            let is_affordable = |fees: &Fees| {
                self.compute_shortfall(account, transaction.nonce, fees.compute_max_cost(transaction.call.gas))
                    .is_zero()
            };
            let is_due = self
                .broadcast_at
                .get(&transaction.nonce)
                .is_none_or(|at| head.abs_diff(*at) >= intervals.rebroadcast_blocks);
            is_due.then(|| raised.filter(is_affordable).map_or(ResendAction::Rebroadcast, ResendAction::Reprice))
        };
        self.list_in_flight(account)
            .filter_map(|transaction| Some((transaction.clone(), plan_resend(transaction)?)))
            .collect()
    }

    /// Records that an RPC node accepted the transaction at block `head`, or rejected it as underpriced.
    pub fn record_broadcast(&mut self, nonce: u64, head: u64, is_underpriced: bool) {
        self.broadcast_at.insert(nonce, head);
        if is_underpriced {
            self.underpriced.insert(nonce);
        }
    }

    /// Removes the transactions below a finalized nonce. Returns whether there were any.
    pub fn prune_finalized(&mut self, final_nonce: u64) -> bool {
        let kept = self.transactions.split_off(&final_nonce);
        self.broadcast_at.retain(|nonce, _| *nonce >= final_nonce);
        self.underpriced.retain(|nonce| *nonce >= final_nonce);
        !std::mem::replace(&mut self.transactions, kept).is_empty()
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.transactions.is_empty()
    }
}

impl Fees {
    /// Fees that survive a doubling of the base fee, within the ceiling.
    pub fn from_base_fee(base_fee: u128, tip: u128, ceiling: u128) -> Self {
        let max = base_fee.saturating_mul(2).saturating_add(tip).clamp(1, ceiling.max(1));
        Self { max, tip: tip.min(max) }
    }

    /// These fees with `max` lowered by what a transaction of `gas` is short of, `shortfall` wei. `None` if that would
    /// not pay `base_fee` and the tip.
    pub fn reduce_by_shortfall(self, gas: u64, shortfall: U256, base_fee: u128) -> Option<Self> {
        let max = self.max.checked_sub(shortfall.div_ceil(U256::from(gas)).saturating_to())?;
        (shortfall.is_zero() || max >= base_fee + self.tip).then_some(Self { max, ..self })
    }

    /// The balance in wei that an RPC node requires of the sender for a gas limit of `gas`.
    pub fn compute_max_cost(self, gas: u64) -> U256 {
        U256::from(self.max) * U256::from(gas)
    }

    /// The fees of a replacement, which RPC nodes accept only if both rise by 10%. `None` if that exceeds `ceiling`.
    fn bump_fees(self, market: Self, ceiling: u128) -> Option<Self> {
        let raise = |fee: u128| fee + fee / 8 + 1;
        let max = raise(self.max).max(market.max);
        (max <= ceiling).then(|| Self { max, tip: raise(self.tip).max(market.tip).min(max) })
    }
}
