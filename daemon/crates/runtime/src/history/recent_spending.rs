//! Supplies the ledger with the outflows that the 24-hour rule counts in addition to the journal's operations.
//!
//! A lost or restored journal recovers the last day from logs. If those are missing or slow, the on-chain schedules
//! give a lower bound, so that missing history never blocks a vault.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use alloy::primitives::U64;
use companion_chain::schedules::Schedule;
use companion_chain::{Chain, build_block_request};
use companion_core::action::TokenAmount;
use companion_core::error::Result;
use companion_core::history::{ActivityKind, ChainEventKind};
use companion_core::ledger::{Outflow, OutflowWindow};
use companion_core::tree::Tree;
use companion_store::journal::{Journal, Write};
use tokio::sync::Mutex;

use super::{History, LOGS_TIMEOUT};
use crate::Runtime;
use crate::polls::PollScheduler;
use crate::shared_ledger::{RECENT_SPAN, SharedLedger};

pub(super) struct RecentSpending {
    chain: Arc<Chain>,
    journal: Arc<Journal>,
    ledger: Arc<SharedLedger>,
    polls: Arc<PollScheduler>,
    history: Arc<History>,
    has_new_logs: AtomicBool,
    has_new_reclaims: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_published: bool,
    /// The schedules and their block's timestamp, while they substitute for logs.
    bounds: Option<(Vec<Schedule>, u64)>,
    /// Whether all blocks missing from the journal are older than a day.
    has_whole_day: bool,
}

impl RecentSpending {
    pub(super) fn new(runtime: &Runtime) -> Self {
        Self {
            chain: runtime.chain.clone(),
            journal: runtime.journal.clone(),
            ledger: runtime.ledger.clone(),
            polls: runtime.polls.clone(),
            history: runtime.history.clone(),
            has_new_logs: true.into(),
            has_new_reclaims: true.into(),
            state: Mutex::default(),
        }
    }

    /// Flags the totals that `writes` invalidate.
    pub(super) fn record_writes(&self, writes: &[Write]) {
        let changes_credits = |write: &Write| match write {
            Write::Log(log) => log.is_backfill || log.event.kind == ChainEventKind::Controller(ActivityKind::Reclaimed),
            other => matches!(other, Write::Rewind(_)),
        };
        self.has_new_logs.fetch_or(!writes.is_empty(), SeqCst);
        self.has_new_reclaims.fetch_or(writes.iter().any(changes_credits), SeqCst);
    }

    /// Updates the ledger. `last_unknown_block` is the newest block of which the journal has neither operations nor
    /// logs, and `is_idle` says that the indexer has nothing left to read.
    pub(super) async fn publish_spending(
        &self,
        tree: &Tree,
        last_unknown_block: Option<u64>,
        is_idle: bool,
    ) -> Result<()> {
        let mut state = self.state.lock().await;
        if !state.has_whole_day && self.is_older_than_a_day(tree, last_unknown_block, is_idle).await {
            state.has_whole_day = true;
            state.bounds = None;
            self.has_new_logs.store(true, SeqCst);
        }
        if !state.has_whole_day && state.bounds.is_none() {
            if !is_idle {
                return Ok(());
            }
            self.read_bounds(&mut state).await?;
        }
        self.apply_to_ledger(&mut state).await
    }

    /// Falls back to the schedules if the logs take longer than `LOGS_TIMEOUT`. Never returns.
    pub(super) async fn apply_bounds_after_timeout(&self) -> Result<()> {
        tokio::time::sleep(LOGS_TIMEOUT).await;
        loop {
            let mut state = self.state.lock().await;
            if state.is_published
                || self.read_bounds(&mut state).await.is_ok() && self.apply_to_ledger(&mut state).await.is_ok()
            {
                drop(state);
                return std::future::pending().await;
            }
            drop(state);
            self.polls.wait_for_recovery().await;
        }
    }

    async fn is_older_than_a_day(&self, tree: &Tree, block: Option<u64>, is_idle: bool) -> bool {
        let Some(block) = block else { return true };
        let chain = &self.chain;
        // A network makes no more than its usual number of blocks in a day, and may make fewer.
        if tree.block.number.saturating_sub(block) > chain.network.count_blocks(RECENT_SPAN) && !chain.is_devnet {
            return true;
        }
        if !is_idle || self.history.progress.borrow().has_recent_spending {
            return false;
        }
        let first_known = chain
            .rpc
            .send_batch([build_block_request(U64::from(block + 1))])
            .await
            .and_then(|[response]| response.parse_block());
        first_known.is_ok_and(|block| block.timestamp + RECENT_SPAN.as_secs() < tree.block.timestamp)
    }

    async fn read_bounds(&self, state: &mut State) -> Result<()> {
        let tree = self.ledger.get_tree()?;
        let schedules = self.chain.read_schedules(&tree, &tree.nodes().collect::<Vec<_>>()).await?;
        state.bounds = Some((schedules, tree.block.timestamp));
        self.has_new_logs.store(true, SeqCst);
        Ok(())
    }

    async fn apply_to_ledger(&self, state: &mut State) -> Result<()> {
        let since = self.ledger.get_recent_start();
        let has_limits =
            self.ledger.get_tree()?.nodes().any(|node| node.mandate.limits.values().any(|it| it.per_day.is_some()));
        if has_limits && self.has_new_reclaims.swap(false, SeqCst) {
            let credits = self.journal.get_reclaim_credits(since).await?;
            self.ledger.update_state(|ledger| ledger.set_reclaim_credits(credits));
        }
        if self.has_new_logs.swap(false, SeqCst) {
            let foreign = self.journal.load_outflows(since, true).await?;
            let unlogged = match &state.bounds {
                Some((schedules, time)) => subtract_known_outflows(
                    schedules,
                    *time,
                    [&foreign, &self.journal.load_outflows(since, false).await?],
                ),
                None => OutflowWindow::default(),
            };
            self.ledger.update_state(|ledger| {
                ledger.set_foreign_outflows(foreign);
                ledger.set_outflow_bounds(unlogged);
            });
        }
        if !std::mem::replace(&mut state.is_published, true) {
            self.history.progress.send_modify(|progress| progress.has_recent_spending = true);
        }
        Ok(())
    }
}

/// What `schedules` showed as spent at `time`, beyond the `foreign` and `own` outflows up to then. It counts for a day
/// from `time`.
fn subtract_known_outflows(schedules: &[Schedule], time: u64, [foreign, own]: [&OutflowWindow; 2]) -> OutflowWindow {
    let mut unlogged = OutflowWindow::default();
    for schedule in schedules {
        let Schedule { vault, asset, .. } = *schedule;
        // Outflows are summed by the minute, rounded up. Without the margin, a payment that this daemon made just after
        // `time` would be taken for one that the schedules show, and would free its amount again.
        let known_amount =
            foreign.sum_outflows_until((vault, asset), time) + own.sum_outflows_until((vault, asset), time - 120);
        let amount = schedule.get_recent_outflow().saturating_sub(known_amount);
        unlogged.add_outflow(Outflow { vault, money: TokenAmount { asset, amount }, time });
    }
    unlogged
}
