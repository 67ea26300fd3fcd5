//! Copies the tree's logs into the journal, the newest first. No balance or hold depends on them.

mod backfill;
mod cursor;
mod indexer;
mod range_limit;
mod recent_spending;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use alloy::primitives::B256;
use companion_core::authorization::BlockObservation;
use companion_core::error::Result;
use companion_core::history::ChainEvent;
use companion_store::journal::Journal;
use tokio::sync::watch;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout};

pub use self::cursor::Cursor;
pub use self::indexer::run_indexer;
use crate::polls::PollScheduler;
use crate::shared_ledger::SharedLedger;

/// How long a result waits for its logs, and a new journal for those of the last day.
pub(super) const LOGS_TIMEOUT: Duration = Duration::from_secs(5);
/// The timeout for logs that may not be available soon.
const SHORT_LOGS_TIMEOUT: Duration = Duration::from_secs(1);

/// After log queries have failed for this long, operations no longer wait for their logs.
const LOG_OUTAGE_TIMEOUT: Duration = Duration::from_secs(15);

/// How far history has been read.
#[derive(Clone, Debug, Default)]
pub struct IndexerProgress {
    /// The newest block whose logs are stored.
    block: u64,
    /// The block of the latest snapshot whose logs were read, or skipped because nothing had changed.
    checked_block: u64,
    /// Whether every key that was ever used is in the journal, so that the chain need not be asked about a new one.
    pub has_all_keys: bool,
    /// Whether the ledger has what was spent in the last 24 hours.
    pub(super) has_recent_spending: bool,
    /// Since when every attempt to read logs has failed.
    failing_since: Option<Instant>,
    /// Whether no node has the log of the tree's creation.
    pub is_node_pruned: bool,
    /// Older blocks that are still to be read.
    pub backlog_block_count: u64,
    /// Blocks whose logs no node had.
    pub gaps: Vec<RangeInclusive<u64>>,
}

impl IndexerProgress {
    /// Whether logs of blocks up to `block` are still to be read, and can be expected.
    pub(super) fn expects_logs_up_to(&self, block: u64) -> bool {
        (self.block < block || self.backlog_block_count > 0)
            && self.failing_since.is_none_or(|since| since.elapsed() < LOG_OUTAGE_TIMEOUT)
    }
}

/// The handle through which other services read and await the indexer's progress.
pub struct History {
    journal: Arc<Journal>,
    ledger: Arc<SharedLedger>,
    polls: Arc<PollScheduler>,
    pub(crate) progress: watch::Sender<IndexerProgress>,
}

impl History {
    pub(crate) fn new(journal: Arc<Journal>, ledger: Arc<SharedLedger>, polls: Arc<PollScheduler>) -> Self {
        Self { journal, ledger, polls, progress: watch::Sender::default() }
    }

    /// How far history has been read.
    pub fn get_progress(&self) -> IndexerProgress {
        self.progress.borrow().clone()
    }

    /// Returns the logs of the keys in `used`, which snapshots showed as used. Waits a bounded time for them, because a
    /// result takes its transaction and amounts from them.
    pub async fn wait_for_logs(&self, used: &[(B256, BlockObservation)]) -> Result<Vec<ChainEvent>> {
        let keys: Vec<B256> = used.iter().map(|(key, _)| *key).collect();
        let Some(latest) = used.iter().map(|(_, observation)| observation.block).max() else { return Ok(Vec::new()) };
        self.wait_for_history(LOGS_TIMEOUT, |progress| progress.block >= latest).await;
        let reached = self.progress.borrow().block;
        let logs = self.journal.list_chain_events(&keys).await?;
        // anvil shows the state after a block a moment before it shows the block.
        let is_early = |(key, observation): &(B256, BlockObservation)| {
            observation.block == reached && logs.iter().all(|log| log.key != *key)
        };
        if !used.iter().any(is_early) {
            return Ok(logs);
        }
        self.polls.refresh_snapshot().await;
        let max_wait = if self.ledger.get_tree()?.block.number > reached { LOGS_TIMEOUT } else { SHORT_LOGS_TIMEOUT };
        self.wait_for_history(max_wait, |progress| progress.block > reached).await;
        self.journal.list_chain_events(&keys).await
    }

    /// Waits a bounded time until the logs are indexed up to `block`. Blocks that changed nothing are not read.
    pub async fn wait_for_indexer(&self, block: u64) {
        self.wait_for_history(LOGS_TIMEOUT, |progress| progress.checked_block >= block).await;
        self.wait_for_history(SHORT_LOGS_TIMEOUT, |progress| progress.backlog_block_count == 0).await;
    }

    /// Waits a bounded time for the backfill, which may have the log of a key that is known to be used.
    pub(super) async fn wait_for_backfill(&self, block: u64) {
        self.wait_for_history(LOGS_TIMEOUT, |progress| progress.block >= block && progress.backlog_block_count == 0)
            .await;
    }

    /// Waits until the ledger has the spending of the last 24 hours, and fails after a timeout. Returns at once during
    /// an outage.
    pub async fn wait_for_recent_spending(&self) -> Result<(), Elapsed> {
        if self.ledger.with_policy(|_| Ok(())).is_err() {
            return Ok(());
        }
        let mut progress = self.progress.subscribe();
        timeout(2 * LOGS_TIMEOUT, progress.wait_for(|progress| progress.has_recent_spending)).await.map(drop)
    }

    async fn wait_for_history(&self, max_wait: Duration, is_reached: impl Fn(&IndexerProgress) -> bool) {
        let mut progress = self.progress.subscribe();
        let _ =
            timeout(max_wait, progress.wait_for(|progress| is_reached(progress) || progress.failing_since.is_some()))
                .await
                .is_ok();
    }
}
