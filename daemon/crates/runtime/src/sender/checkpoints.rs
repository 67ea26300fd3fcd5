//! Checkpoints, which reset a vault's accumulated `perDay` allowance to one day's amount.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use alloy::primitives::{Address, U256};
use companion_chain::schedules::encode_checkpoints;
use companion_contracts::network::MULTICALL;
use companion_core::DAY;
use companion_core::action::Action;
use companion_core::error::Result;
use companion_core::tree::{Node, State};
use companion_store::journal::{Journal, Write};
use tokio::time::Instant;

use super::{Round, Sender, build_not_settled_error};

/// The most gas that checkpoints of idle vaults use in 24 hours.
const DAILY_GAS_LIMIT: u64 = 3_000_000;
/// Somewhat above what one vault adds to a transaction, on either network.
const GAS_PER_VAULT: u64 = 45_000;
/// So that dust sent to a vault cannot make the operator spend much gas.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(600);
/// Less than this, a cent of USDC, is not worth a transaction.
const MIN_EXCESS: U256 = U256::from_limbs([10_000, 0, 0, 0]);
const COSTS_META: &str = "checkpoints";

/// The gas usage of checkpoints, as reported to the owner.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct CheckpointSummary {
    pub gas_in_last_day: u64,
    pub daily_gas_limit: u64,
    /// Vaults that are due and beyond the limit.
    pub waiting_vaults: usize,
}

pub(super) struct CheckpointState {
    /// The block time and the gas of each transaction for idle vaults in the last day.
    costs: Vec<(u64, u64)>,
    sent_at: HashMap<Address, Instant>,
    has_multicall: bool,
}

impl CheckpointState {
    pub(super) async fn load(journal: &Journal) -> Result<Self> {
        let costs = journal.load_meta(COSTS_META).await?.unwrap_or_default();
        Ok(Self { costs, sent_at: HashMap::new(), has_multicall: false })
    }

    fn get_gas_used(&self) -> u64 {
        self.costs.iter().map(|(_, gas)| gas).sum()
    }
}

impl Sender {
    /// Checkpoints the vaults that could spend more than a day's amount, the largest excess first, as far as the daily
    /// gas limit reaches.
    pub(super) async fn checkpoint_idle_vaults(&mut self, round: &Round) -> Result<()> {
        let now = round.tree.block.timestamp;
        self.checkpoints.sent_at.retain(|_, at| at.elapsed() < CHECKPOINT_INTERVAL);
        self.checkpoints.costs.retain(|(time, _)| time + DAY > now);
        // After a lost journal the schedules bound what was spent in the last day, and a checkpoint erases that bound.
        let has_recent_spending = self.history.progress.borrow().has_recent_spending;
        let due = if has_recent_spending { self.list_due_vaults(round) } else { Vec::new() };
        let mut waiting = &due[..];
        while !waiting.is_empty() {
            let affordable_count =
                DAILY_GAS_LIMIT.saturating_sub(self.checkpoints.get_gas_used() + GAS_PER_VAULT) / GAS_PER_VAULT;
            let count = waiting.len().min(affordable_count as usize).min(self.get_checkpoint_batch_size().await?);
            let (batch, rest) = waiting.split_at(count);
            let Some(gas) = self.send_checkpoints(round, batch).await? else { break };
            self.checkpoints.costs.push((now, gas));
            self.journal.enqueue_writes([Write::from_meta(COSTS_META, &self.checkpoints.costs)]);
            waiting = rest;
        }
        *self.handle.checkpoint_summary.lock() = Some(CheckpointSummary {
            gas_in_last_day: self.checkpoints.get_gas_used(),
            daily_gas_limit: DAILY_GAS_LIMIT,
            waiting_vaults: waiting.len(),
        });
        Ok(())
    }

    /// A child's `perDay` allowance accumulates while its balance is small, so an allocation would be spendable at
    /// once. Each child in `actions` whose allowance exceeds a day's amount is checkpointed first, under an earlier
    /// nonce.
    pub(super) async fn checkpoint_before_allocations(&mut self, round: &Round, actions: &[&Action]) -> Result<()> {
        let get_child = |action: &&Action| match action {
            Action::Allocate { child, .. } => round.tree.find_node(*child),
            _ => None,
        };
        let children: Vec<&Node> = actions.iter().filter_map(get_child).collect();
        let schedules = self.chain.read_schedules(&round.tree, &children).await?;
        let in_flight: BTreeSet<_> =
            self.outbox.list_in_flight(round.account).flat_map(|it| &it.batch_items).map(|(id, _)| *id).collect();
        let due = schedules.iter().filter(|it| it.available > it.per_day && !in_flight.contains(&it.vault.into_word()));
        let due: Vec<Address> = due.map(|schedule| schedule.vault).collect::<BTreeSet<_>>().into_iter().collect();
        if due.is_empty() {
            return Ok(());
        }
        for batch in due.chunks(self.get_checkpoint_batch_size().await?) {
            let sent = self.send_checkpoints(round, batch).await?;
            sent.ok_or_else(|| build_not_settled_error("the child's checkpoint, which comes first, cannot be sent"))?;
        }
        Ok(())
    }

    fn list_due_vaults(&self, round: &Round) -> Vec<Address> {
        let tree = &round.tree;
        let get_excess = |node: &Node| {
            let day_count = U256::from(if self.checkpoints.sent_at.contains_key(&node.vault) { 2 } else { 1 });
            let excesses = node
                .mandate
                .limits
                .iter()
                .filter_map(|(asset, limit)| node.get_holding(*asset).free.checked_sub(limit.per_day? * day_count));
            let excess = excesses.max().filter(|excess| *excess >= MIN_EXCESS)?;
            (tree.get_state(node, tree.block.timestamp).0 <= State::Paused).then_some((excess, node.vault))
        };
        let mut due: Vec<(U256, Address)> = tree.nodes().filter_map(get_excess).collect();
        if due.is_empty() {
            return Vec::new();
        }
        due.sort_unstable();
        let busy = self.outbox.get_blocked_items(round.account);
        let is_sendable =
            |vault: &Address| !busy.contains(&vault.into_word()) && !self.deferred.contains_key(&vault.into_word());
        due.into_iter().rev().map(|(_, vault)| vault).filter(is_sendable).collect()
    }

    /// Returns the transaction's estimated gas, or `None` if nothing was sent.
    async fn send_checkpoints(&mut self, round: &Round, vaults: &[Address]) -> Result<Option<u64>> {
        if vaults.is_empty() {
            return Ok(None);
        }
        let ids: Vec<_> = vaults.iter().map(Address::into_word).collect();
        let gas = self.send_call(round, &ids, encode_checkpoints(self.chain.deployment.controller, vaults)).await?;
        if gas.is_some() {
            self.checkpoints.sent_at.extend(vaults.iter().map(|vault| (*vault, Instant::now())));
        }
        Ok(gas)
    }

    /// How many vaults one transaction takes: one, on a chain without Multicall3.
    async fn get_checkpoint_batch_size(&mut self) -> Result<usize> {
        if !self.checkpoints.has_multicall {
            self.checkpoints.has_multicall = !self.chain.get_codes([MULTICALL].into_iter()).await?[0].is_empty();
        }
        Ok(if self.checkpoints.has_multicall { (DAILY_GAS_LIMIT / GAS_PER_VAULT) as usize } else { 1 })
    }
}
