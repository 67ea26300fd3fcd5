//! The state machines that keep money exact. They do no I/O: the caller passes in the time and what the chain
//! showed, and stores the changes that come out before it acts on them.

mod admission;
mod ephemeral_accounts;
mod evidence;
pub mod outbox;
mod spending;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use alloy_primitives::{Address, B256, U256};

pub use self::ephemeral_accounts::{build_refund_authorization, get_due_refund};
use self::spending::SpendingTotals;
pub use self::spending::{Outflow, OutflowWindow, get_gas_charge, list_settled_outflows};
use crate::approval::Decision;
use crate::authorization::{AuthorizationState, ReplayKey, TrackedAuthorization};
use crate::error::{ApiError, Code, Result, build_chain_unavailable_error};
use crate::gas::GasSchedule;
use crate::operation::{Operation, OperationState, Status, Step};
use crate::policy::{Policy, Rules};
use crate::purchase::{Delivery, Purchase};
use crate::tree::{Block, Tree};

/// The open operations, ordered against the snapshots that settle them.
#[derive(Debug)]
pub struct Ledger {
    /// The owner's settings.
    pub rules: Rules,
    open: BTreeMap<B256, Entry>,
    totals: SpendingTotals,
    chain_state: Option<ChainState>,
    outage: Option<String>,
    finalized: u64,
    max_age: u64,
    changes: Vec<Change>,
}

/// The state that the journal stored in earlier runs.
#[derive(Debug, Default)]
pub struct RestoredState {
    /// Operations that are not done.
    pub operations: Vec<Operation>,
    /// The recent outflows of finished operations.
    pub outflows: OutflowWindow,
    /// Wei of gas that finished operations cost, by child of the root.
    pub gas: Vec<(Address, U256)>,
    /// The highest finalized block that was acted on.
    pub finalized: u64,
}

/// One consistent reading of the chain.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The tree at the head.
    pub tree: Arc<Tree>,
    /// The operator's account at the same block.
    pub operator: Account,
    /// Whether each replay key is used at the same block. A missing key was signed after the read began.
    pub replay_keys: HashMap<ReplayKey, bool>,
    /// Whether each replay key is used at the finalized block, when the RPC node could serve that.
    pub finalized: Option<(Block, HashMap<ReplayKey, bool>)>,
}

/// The operator's account at one block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// How many of its transactions are mined.
    pub nonce: u64,
    /// Wei.
    pub balance: U256,
}

/// A change to an operation, for the journal and for waiting callers.
#[derive(Clone, Debug)]
pub struct Change {
    /// The operation before, if the journal had it.
    pub stored: Option<Arc<Operation>>,
    /// The operation now.
    pub operation: Arc<Operation>,
    /// What the journal must do.
    pub persistence: PersistenceAction,
}

/// What the journal must do with a changed operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PersistenceAction {
    /// It stays in memory only: a crash drops it, and nothing is lost.
    Skip,
    /// It must be saved.
    Save,

    /// It was refused before any caller saw it, so its key is unused again.
    Discard,
}

/// How durably an operation must be stored, given its external effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DurabilityLevel {
    /// It has had no external effect.
    InMemory,
    /// A seller may have acted on it, so it must survive a crash.
    Sent,
    /// It keeps its key whatever its outcome.
    Permanent,
}

#[derive(Debug)]
struct Entry {
    operation: Arc<Operation>,
    durability: DurabilityLevel,
}

#[derive(Debug)]
struct ChainState {
    tree: Arc<Tree>,
    operator: Account,
    /// Unix seconds at which this head first arrived, and at which an RPC node last confirmed it.
    arrived_at: u64,
    confirmed_at: u64,
}

impl Ledger {
    /// Restores the ledger from `stored`. A snapshot older than `max_age` seconds denies spending.
    pub fn new(rules: Rules, max_age: u64, stored: RestoredState) -> Self {
        let mut totals = SpendingTotals::new(stored.outflows, stored.gas);
        let entries = stored.operations.into_iter().map(|operation| {
            totals.add_operation(&operation);
            (operation.header.id, Entry { operation: Arc::new(operation), durability: DurabilityLevel::Permanent })
        });
        let (open, finalized) = (entries.collect(), stored.finalized);
        Self { rules, open, totals, chain_state: None, outage: None, finalized, max_age, changes: Vec::new() }
    }

    /// Whether a head may replace the current one. A lagging RPC node must not move the head backwards, while a reorg
    /// to a shorter chain soon has the later timestamp.
    pub fn can_accept_head(&self, head: &Block) -> bool {
        let order = |block: &Block| (block.timestamp, block.number);
        head.number >= self.finalized && self.get_tree().is_none_or(|tree| order(head) >= order(&tree.block))
    }

    /// Moves balances and holds to a new block in one step, so that no money is ever counted in neither.
    pub fn apply_snapshot(&mut self, snapshot: Snapshot, unix_time: u64) {
        let Snapshot { tree, operator, replay_keys, finalized } = snapshot;
        let head = tree.block;
        if !self.can_accept_head(&head) {
            return;
        }
        let finalized = finalized.filter(|(block, _)| block.number <= head.number);
        self.finalized = self.finalized.max(finalized.as_ref().map_or(0, |(block, _)| block.number));
        let arrived_at = self
            .chain_state
            .as_ref()
            .filter(|chain_state| chain_state.tree.block == head)
            .map_or(unix_time, |it| it.arrived_at);
        self.totals.update_chain_state(operator.balance, head.base_fee, head.timestamp);
        self.chain_state = Some(ChainState { tree, operator, arrived_at, confirmed_at: unix_time });
        self.outage = None;
        let observed = |authorization: &TrackedAuthorization| {
            let at_final = finalized
                .as_ref()
                .and_then(|(block, replay_keys)| Some((block, *replay_keys.get(&authorization.replay_key)?)));
            replay_keys
                .get(&authorization.replay_key)
                .map_or(*authorization, |is_used| authorization.with_observation(&head, *is_used, at_final))
        };
        let has_changed = |operation: &&Arc<Operation>| {
            operation.iter_authorizations().any(|authorization| observed(authorization) != *authorization)
        };
        for id in self.iter_operations().filter(has_changed).map(|operation| operation.header.id).collect::<Vec<_>>() {
            self.update_operation(id, |operation| {
                let was_used = operation.get_vault_authorization().is_some_and(TrackedAuthorization::is_used);
                operation.iter_authorizations_mut().for_each(|authorization| *authorization = observed(authorization));
                evidence::reset_stale_evidence(operation, was_used);
                ephemeral_accounts::schedule_refund(operation);
            });
        }
        self.cancel_approvals_of_ended_nodes(unix_time);
        self.expire_approvals(unix_time);
    }

    /// Records that an RPC node still reports the same head at `unix_time`.
    pub fn confirm_head(&mut self, unix_time: u64) {
        if let Some(chain_state) = &mut self.chain_state {
            chain_state.confirmed_at = unix_time;
            self.outage = None;
        }
        self.expire_approvals(unix_time);
    }

    /// Denies new spending until the next snapshot. Open operations are left as they are.
    pub fn record_outage(&mut self, cause: String) {
        self.outage = Some(cause);
    }

    /// The latest snapshot, however old.
    pub fn get_tree(&self) -> Option<&Arc<Tree>> {
        self.chain_state.as_ref().map(|chain_state| &chain_state.tree)
    }

    /// The latest snapshot, or `CHAIN_UNAVAILABLE` during an outage or if it is older than `max_age` seconds.
    pub fn get_fresh_tree(&self, unix_time: u64) -> Result<&Arc<Tree>> {
        let cause = match (&self.outage, &self.chain_state) {
            (Some(cause), _) => cause.clone(),
            (None, Some(chain_state)) if unix_time <= chain_state.confirmed_at + self.max_age => {
                return Ok(&chain_state.tree);
            }
            (None, Some(chain_state)) => format!("it was last read {} s ago", unix_time - chain_state.confirmed_at),
            (None, None) => "it has not been read yet".to_owned(),
        };
        Err(build_chain_unavailable_error(&cause))
    }

    /// The operator's account in the latest snapshot.
    pub fn get_operator_account(&self) -> Account {
        self.chain_state.as_ref().map(|chain_state| chain_state.operator).unwrap_or_default()
    }

    /// The highest finalized block that was acted on.
    pub fn finalized(&self) -> u64 {
        self.finalized
    }

    /// The time for policy decisions: `unix_time`, or the estimated chain time if that is later.
    pub fn get_current_time(&self, unix_time: u64) -> u64 {
        let on_chain =
            self.chain_state.as_ref().map(|it| it.tree.block.timestamp + unix_time.saturating_sub(it.arrived_at));
        unix_time.max(on_chain.unwrap_or(0))
    }

    /// The policy over `tree` and the ledger's spending totals.
    pub fn build_policy<'a>(&'a self, tree: &'a Tree, unix_time: u64) -> Policy<'a> {
        Policy { tree, now: self.get_current_time(unix_time), rules: &self.rules, spending: &self.totals }
    }

    /// One open operation.
    pub fn get_operation(&self, id: B256) -> Option<&Arc<Operation>> {
        self.open.get(&id).map(|entry| &entry.operation)
    }

    /// Every open operation.
    pub fn iter_operations(&self) -> impl Iterator<Item = &Arc<Operation>> {
        self.open.values().map(|entry| &entry.operation)
    }

    /// The replay keys that the next snapshot must read.
    pub fn list_watched_keys(&self) -> Vec<ReplayKey> {
        let unsettled = self
            .iter_operations()
            .flat_map(|operation| operation.iter_authorizations())
            .filter(|authorization| !authorization.is_settled());
        unsettled.map(|authorization| authorization.replay_key).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether any signature could be used at any moment.
    pub fn has_open_authorizations(&self) -> bool {
        self.iter_operations()
            .flat_map(|operation| operation.iter_authorizations())
            .any(|authorization| authorization.state == AuthorizationState::Open)
    }

    /// The operations with an intent or a refund that the operator should relay.
    pub fn list_relayable(&self) -> impl Iterator<Item = &Arc<Operation>> {
        self.iter_operations()
            .filter(|operation| operation.has_open_intent() || ephemeral_accounts::get_due_refund(operation).is_some())
    }

    /// Raises the durability level of operation `id` to at least `durability`, which makes the journal store it.
    pub fn raise_durability(&mut self, id: B256, durability: DurabilityLevel) {
        let Some(entry) = self.open.get_mut(&id) else { return };
        let previous = entry.durability;
        entry.durability = previous.max(durability);
        if previous == DurabilityLevel::InMemory && durability > previous {
            self.changes.push(Change {
                stored: None,
                operation: entry.operation.clone(),
                persistence: PersistenceAction::Save,
            });
        }
    }

    /// Whether operation `id` keeps its key even if it is refused.
    pub fn is_key_retained(&self, id: B256) -> bool {
        self.open.get(&id).is_some_and(|entry| entry.durability == DurabilityLevel::Permanent)
    }

    /// Ends an operation that has signed nothing. One that has can only be ended by the chain.
    pub fn reject_operation(&mut self, id: B256, error: ApiError) {
        self.update_operation(id, |operation| {
            if operation.state == OperationState::Unadmitted {
                operation.state = OperationState::Refused(error);
            }
        });
    }

    /// Ends an operation for which nothing had to be paid or done.
    pub fn finish_without_payment(&mut self, id: B256, delivery: Option<Delivery>) {
        self.update_operation(id, |operation| {
            assert!(!operation.state.is_admitted(), "a signed operation is never free");
            operation.state = OperationState::Free;
            if let Some(purchase) = &mut operation.purchase {
                (operation.action, purchase.terms, purchase.delivery) = (None, None, delivery);
            }
        });
    }

    /// Records the seller's final response to a paid request.
    pub fn record_delivery(&mut self, id: B256, delivery: Delivery, error: Option<ApiError>) {
        self.update_operation(id, |operation| {
            if let Some(purchase) = &mut operation.purchase {
                (purchase.delivery, operation.last_error) = (Some(delivery), error);
            }
        });
    }

    /// Sets the error that prevents operation `id` from progressing, or clears it with `None`.
    pub fn set_last_error(&mut self, id: B256, error: Option<ApiError>) {
        self.update_operation(id, |operation| operation.last_error = error);
    }

    /// Clears a `NOT_SETTLED` or `INSUFFICIENT_GAS` error once operation `id` has been relayed.
    pub fn clear_relay_error(&mut self, id: B256) {
        let is_of_relay = |error: &mut ApiError| matches!(error.code, Code::NotSettled | Code::InsufficientGas);
        self.update_operation(id, |operation| drop(operation.last_error.take_if(is_of_relay)));
    }

    /// Charges an operation its share of a mined transaction.
    pub fn charge_gas(&mut self, id: B256, wei: U256) {
        self.update_operation(id, |operation| {
            if let Some(admission) = operation.state.as_admission_mut() {
                admission.gas_paid += wei;
            }
        });
    }

    /// The tip that nodes last suggested.
    pub fn get_tip(&self) -> u128 {
        self.totals.tip
    }

    /// Sets the tip that nodes suggest, for estimates.
    pub fn set_tip(&mut self, tip: u128) {
        self.totals.tip = tip;
    }

    /// Sets the recent outflows from transactions that the journal does not know.
    pub fn set_foreign_outflows(&mut self, outflows: OutflowWindow) {
        self.totals.set_foreign_outflows(outflows);
    }

    /// Sets the part of the last day's outflows that reclaims have brought back.
    pub fn set_reclaim_credits(&mut self, credits: OutflowWindow) {
        self.totals.reclaim_credits = credits;
    }

    /// Sets lower bounds, read from the schedules, for the last day's outflows while logs of that day are missing.
    pub fn set_outflow_bounds(&mut self, bounds: OutflowWindow) {
        self.totals.unlogged = bounds;
    }

    /// The chain's price of new state.
    pub fn get_gas_schedule(&self) -> GasSchedule {
        self.totals.gas_schedule
    }

    /// Sets the chain's price of new state, for gas estimates.
    pub fn set_gas_schedule(&mut self, schedule: GasSchedule) {
        self.totals.gas_schedule = schedule;
    }

    /// The changes since the last call, in order.
    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    fn expire_approvals(&mut self, unix_time: u64) {
        let now = self.get_current_time(unix_time);
        let overdue = self
            .iter_operations()
            .filter_map(|operation| operation.get_pending_approval())
            .filter(|it| now >= it.expires_at);
        for id in overdue.map(|approval| approval.id.clone()).collect::<Vec<_>>() {
            self.decide_approval(&id, Decision::Expired, unix_time).expect("an open approval can expire");
        }
    }

    /// The only way in which an open operation changes, so that the totals and the journal stay consistent.
    fn update_operation(&mut self, id: B256, change: impl FnOnce(&mut Operation)) {
        let Some(entry) = self.open.get_mut(&id) else { return };
        let before = entry.operation.clone();
        let mut after = Operation::clone(&before);
        change(&mut after);
        if after == *before {
            return;
        }
        assert!(!before.is_final() || after.get_status() == before.get_status(), "a final status never changes");
        let is_done = after.get_next_step() == Step::Done;
        // Headers and bodies may hold secrets, so they are dropped once nothing more will be sent.
        let is_sent = |purchase: &Purchase| is_done || purchase.delivery.is_some();
        if let Some(purchase) = after.purchase.as_mut().filter(|purchase| is_sent(purchase) && purchase.has_payload()) {
            purchase.take_payloads();
        }
        let stored = (entry.durability > DurabilityLevel::InMemory).then(|| before.clone());
        if after.state.is_admitted() || !after.approvals.is_empty() || after.get_status() == Status::Confirmed {
            entry.durability = DurabilityLevel::Permanent;
        }
        let persistence = match entry.durability {
            DurabilityLevel::InMemory | DurabilityLevel::Sent if is_done => PersistenceAction::Discard,
            DurabilityLevel::InMemory => PersistenceAction::Skip,
            DurabilityLevel::Sent | DurabilityLevel::Permanent => PersistenceAction::Save,
        };

        let operation = Arc::new(after);
        entry.operation = operation.clone();
        self.totals.remove_operation(&before);
        if is_done {
            self.totals.close_operation(&operation);
            self.open.remove(&id);
        } else {
            self.totals.add_operation(&operation);
        }
        self.changes.push(Change { stored, operation, persistence });
    }
}
