//! Schedules the follower's polls, and lets other tasks request a poll or wait for one.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use companion_chain::Chain;
use companion_core::error::Result;
use companion_core::tree::Tree;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use crate::shared_ledger::SharedLedger;

const REFRESH_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// The handle through which other services request and await the follower's polls.
pub struct PollScheduler {
    ledger: Arc<SharedLedger>,
    pub(crate) block_time: Duration,
    pub(crate) is_local: bool,
    pub(crate) poll_signal: Notify,
    started_count: AtomicU64,
    last_success: Mutex<Option<Instant>>,
    results: watch::Sender<PollResult>,
}

/// The result of a poll, apart from the snapshot.
#[derive(Clone, Debug, Default)]
pub struct PollResult {
    pub(crate) number: u64,
    /// The finalized block's height.
    pub finalized: u64,
    /// The operator's nonce at the finalized block, when it was read.
    pub final_nonce: u64,
    /// Whether the contracts are on the chain, once that is known.
    pub is_deployed: Option<bool>,
    /// The error message, if the poll failed.
    pub error: Option<String>,
}

impl PollScheduler {
    pub(crate) fn new(chain: &Chain, ledger: Arc<SharedLedger>) -> Self {
        Self {
            ledger,
            block_time: chain.network.get_settlement_time(),
            is_local: chain.is_devnet,
            poll_signal: Notify::new(),
            started_count: AtomicU64::new(0),
            last_success: Mutex::new(None),
            results: watch::Sender::default(),
        }
    }

    /// Returns the sequence number of the new poll.
    pub(crate) fn begin_poll(&self) -> u64 {
        self.started_count.fetch_add(1, SeqCst) + 1
    }

    pub(crate) fn end_poll(&self, result: PollResult, started_at: Instant) {
        if result.error.is_none() {
            *self.last_success.lock() = Some(started_at);
        }
        self.results.send_replace(result);
    }

    /// Backs off from `interval`, more slowly for a healthy local node, which has no quota and mines in milliseconds.
    pub(crate) fn get_next_interval(&self, interval: Duration, failure_count: u32) -> Duration {
        if self.is_local && failure_count == 0 { interval * 5 / 4 } else { interval * 2 }
    }

    pub(crate) fn get_min_interval(&self) -> Duration {
        Duration::from_millis(if self.is_local { 1 } else { 250 })
    }

    /// Requests an immediate poll from the follower.
    pub fn request_poll(&self) {
        self.poll_signal.notify_one();
    }

    /// Requests a poll, and waits up to `REFRESH_TIMEOUT` for one that starts after this call.
    pub async fn refresh_snapshot(&self) {
        let (target, mut polls) = (self.started_count.load(SeqCst) + 1, self.subscribe_to_polls());
        self.request_poll();
        let _ = timeout(REFRESH_TIMEOUT, polls.wait_for(|result| result.number >= target)).await.is_ok();
    }

    /// The tree for a read: refreshed first if the daemon has been idle for longer than a block.
    pub async fn get_recent_tree(&self) -> Result<Arc<Tree>> {
        let is_recent = self.last_success.lock().is_some_and(|at| at.elapsed() <= self.block_time);
        if !is_recent && self.results.borrow().error.is_none() {
            self.refresh_snapshot().await;
        }
        self.ledger.get_tree()
    }

    /// The latest tree, after a poll if there is none: a root is attached shortly before its first snapshot.
    pub async fn get_attached_tree(&self) -> Result<Arc<Tree>> {
        if self.ledger.get_tree().is_err() {
            self.refresh_snapshot().await;
        }
        self.ledger.get_tree()
    }

    /// Subscribes to the result of each poll.
    pub fn subscribe_to_polls(&self) -> watch::Receiver<PollResult> {
        self.results.subscribe()
    }

    /// Waits for the follower's next poll, without a timeout.
    pub async fn wait_for_poll(&self) {
        self.subscribe_to_polls().changed().await.expect("the scheduler holds the sender");
    }

    /// Waits for a poll before a retry. If polls succeed, the snapshot was only too old, so one is requested instead of
    /// waiting out the idle interval. If they fail, the follower's backoff sets the pace.
    pub async fn wait_for_recovery(&self) {
        if self.results.borrow().error.is_some() {
            return self.wait_for_poll().await;
        }
        tokio::time::sleep(RETRY_DELAY).await;
        self.refresh_snapshot().await;
    }

    /// Waits until there is a snapshot.
    pub async fn wait_for_tree(&self) -> Arc<Tree> {
        let mut polls = self.subscribe_to_polls();
        loop {
            if let Ok(tree) = self.ledger.get_tree() {
                return tree;
            }
            polls.changed().await.expect("the scheduler holds the sender");
        }
    }
}

/// The poll interval when idle: long enough for a free RPC plan, and short on a local chain, which has no quota.
pub(crate) fn get_idle_interval(chain: &Chain) -> Duration {
    Duration::from_secs(if chain.is_devnet { 1 } else { 24 })
}

/// Seconds after which a snapshot is too old to spend on.
pub(crate) fn get_max_snapshot_age(chain: &Chain) -> u64 {
    3 * get_idle_interval(chain).as_secs() + 12
}
