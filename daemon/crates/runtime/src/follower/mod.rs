//! Polls the chain: frequently while an authorization is open, and rarely when idle.

mod attachment;
mod finality;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use companion_chain::rpc::RpcError;
use companion_chain::snapshot::SnapshotRequest;
use companion_chain::trees::Scope;
use companion_chain::{Chain, build_block_request};
use companion_core::authorization::ReplayKey;
use companion_core::tree::{Block, Tree};
use companion_signer::Keys;
use tokio::time::{Instant, sleep_until, timeout};

use self::attachment::Attachment;
use self::finality::FinalityCandidate;
use crate::Runtime;
use crate::guardrails::GuardrailStore;
use crate::polls::{PollResult, PollScheduler, get_idle_interval};
use crate::sender::SenderHandle;
use crate::shared_ledger::SharedLedger;

/// Seconds. A node whose latest block is older than this has stopped following its chain.
pub const MAX_HEAD_AGE: u64 = 120;
/// This many consecutive failed polls count as an outage, which denies spending. A single failure is tolerated.
const FAILURES_FOR_OUTAGE: u32 = 2;
/// Up to this many nodes, reading them all is about as quick as learning which of them changed.
const MAX_FULL_READ_NODES: u32 = 32;
/// A balance that changed without a log is stale for at most this long, which equals the idle poll interval.
const FULL_READ_INTERVAL: Duration = Duration::from_secs(24);
/// Logs only save work, so a node that is slow with them or refuses them is not asked for a while.
const LOGS_TIMEOUT: Duration = Duration::from_secs(2);
const LOGS_RETRY_DELAY: Duration = Duration::from_secs(300);

/// The price of new state changes only at a fork, and the sender reads the tip whenever it relays.
const GAS_PRICES_INTERVAL: Duration = Duration::from_secs(3600);
const GAS_PRICES_RETRY_DELAY: Duration = Duration::from_secs(10);

/// Reads snapshots into the ledger.
pub struct Follower {
    chain: Arc<Chain>,
    keys: Arc<Keys>,
    ledger: Arc<SharedLedger>,
    polls: Arc<PollScheduler>,
    sender: Arc<SenderHandle>,
    guardrails: Arc<GuardrailStore>,
    attachment: Attachment,
    /// When a snapshot may leave out the nodes that have not changed.
    partial_reads: Range<Instant>,
    finalized: Option<Block>,
    candidate: FinalityCandidate,
    has_guardrails: bool,
    gas_prices_due: Instant,
    failure_count: u32,
    poll_result: PollResult,
}

/// Why a poll failed.
#[derive(Debug, thiserror::Error)]
pub enum SyncError {
    /// A retry may succeed.
    #[error("{0}")]
    Transient(String),
    /// The configuration or the chain is wrong, so startup must fail.
    #[error("{0}")]
    Fatal(String),
}

impl Follower {
    /// A follower that has read nothing yet.
    pub fn new(runtime: &Runtime, expected_root: Option<String>) -> Self {
        Self {
            attachment: Attachment::new(runtime, expected_root),
            chain: runtime.chain.clone(),
            keys: runtime.keys.clone(),
            ledger: runtime.ledger.clone(),
            polls: runtime.polls.clone(),
            sender: runtime.sender.clone(),
            guardrails: runtime.guardrails.clone(),
            partial_reads: Instant::now()..Instant::now(),
            finalized: None,
            candidate: FinalityCandidate::default(),
            has_guardrails: false,
            gas_prices_due: Instant::now(),
            failure_count: 0,
            poll_result: PollResult::default(),
        }
    }

    /// Polls the chain once, and publishes the result to subscribers.
    pub async fn poll_chain(&mut self) -> Result<(), SyncError> {
        self.poll_result.number = self.polls.begin_poll();
        let (started_at, outcome) = (Instant::now(), self.read_snapshot().await);
        self.poll_result.error = outcome.as_ref().err().map(ToString::to_string);
        self.poll_result.is_deployed = self.attachment.is_deployed;
        if let Some(error) = &self.poll_result.error {
            self.failure_count += 1;
            self.chain.rpc.rotate_node();
            if self.failure_count == FAILURES_FOR_OUTAGE {
                tracing::warn!("the chain cannot be read, so new spending is denied: {error}");
            }
            if self.failure_count >= FAILURES_FOR_OUTAGE || self.ledger.get_tree().is_err() {
                self.ledger.update_state(|ledger| ledger.record_outage(error.clone()));
            }
        } else if std::mem::take(&mut self.failure_count) >= FAILURES_FOR_OUTAGE {
            tracing::info!("the chain can be read again");
        }
        self.polls.end_poll(self.poll_result.clone(), started_at);
        self.sender.signal.notify_one();
        outcome
    }

    /// Polls in an endless loop. After a requested poll the interval starts short and grows, since a transaction that
    /// was just sent is mined at once on a local chain and within a block on a public one.
    pub async fn run_follower(mut self) {
        let scheduler = self.polls.clone();
        let mut interval = scheduler.get_min_interval();
        loop {
            let ended = Instant::now();
            let is_expecting =
                self.failure_count == 0 && self.ledger.read_state(|ledger| ledger.has_open_authorizations());
            let max_interval = if is_expecting { scheduler.block_time / 4 } else { get_idle_interval(&self.chain) };
            interval = if is_expecting || self.failure_count > 0 {
                scheduler.get_next_interval(interval, self.failure_count).min(max_interval)
            } else {
                max_interval
            };
            if self.failure_count == 1 {
                interval = scheduler.block_time / 16;
            }
            tokio::select! {
                () = sleep_until(ended + interval) => {}
                () = scheduler.poll_signal.notified() => {
                    interval = scheduler.get_min_interval();
                    if !scheduler.is_local || self.failure_count > 0 {
                        sleep_until(ended + Duration::from_millis(250)).await;
                    }
                }
            }
            // Its failure is logged, and shown to callers.
            let _ = self.poll_chain().await;
        }
    }

    async fn read_snapshot(&mut self) -> Result<(), SyncError> {
        let chain = self.chain.clone();
        let heads = chain.rpc.send_batch([build_block_request("latest"), build_block_request("finalized")]);
        // A newly found tree may be newer than a head that is read concurrently.
        let (info, [head, finalized]) = if self.ledger.get_root().is_some() {
            let (info, heads) = tokio::join!(self.attachment.get_tree(), heads);
            (info?.expect("a home with a root has a tree or a problem"), heads?)
        } else {
            let Some(info) = self.attachment.get_tree().await? else { return Ok(()) };
            (info, heads.await?)
        };
        let (head, finalized) = (head.parse_block()?, finalized.parse_block().ok());
        let label = chain.rpc.get_node_label();
        if self.ledger.get_unix_time() > head.timestamp + MAX_HEAD_AGE {
            let age = self.ledger.get_unix_time() - head.timestamp;
            return Err(SyncError::Transient(format!(
                "the latest block of {label} is {age} s old, or this machine's clock is wrong"
            )));
        }
        // Replay keys are collected after the head is read, so nothing signed later can be used at that head.
        let (is_acceptable, known, replay_keys) = self.ledger.read_state(|ledger| {
            (ledger.can_accept_head(&head), ledger.get_tree().cloned(), ledger.list_watched_keys())
        });
        if !is_acceptable {
            return Err(SyncError::Transient(format!("{label} is behind, at block {}", head.number)));
        }
        self.poll_result.finalized = self.poll_result.finalized.max(finalized.map_or(0, |block| block.number));
        let awaits_finality = !replay_keys.is_empty() && finalized != self.finalized;
        if known.as_ref().is_some_and(|tree| tree.block == head) && !awaits_finality {
            self.ledger.update_state(|ledger| ledger.confirm_head(self.ledger.get_unix_time()));
            return Ok(());
        }
        let scope = match known.as_deref().filter(|known| known.info.number == info.number) {
            Some(known) => self.select_scope(known, &head, &replay_keys).await,
            None => Scope::Full(&info),
        };
        let full_read_at = matches!(scope, Scope::Full(_)).then(Instant::now);
        let to_read = finalized.filter(|_| !replay_keys.is_empty());
        let request = SnapshotRequest {
            scope,
            head,
            finalized: to_read,
            replay_keys: &replay_keys,
            operator: self.keys.get_operator_address(),
        };

        let (read, ()) = tokio::join!(chain.read_snapshot(request), self.read_gas_prices());
        let read = read?;
        let Some((mut snapshot, mut final_nonce)) =
            read.filter(|(it, _)| Some(it.tree.info.root) == self.ledger.get_root())
        else {
            self.attachment.clear_cache();
            return Err(SyncError::Transient("a reorg has moved the tree".into()));
        };
        if let Some(finalized) = to_read.filter(|_| snapshot.finalized.is_none()) {
            final_nonce = self.candidate.complete_snapshot(&chain, &mut snapshot, &finalized).await?;
        }
        if !self.has_guardrails {
            self.guardrails.load_guardrails(&snapshot.tree).await?;
            self.has_guardrails = true;
        }
        (self.finalized, self.poll_result.final_nonce) = (to_read, final_nonce.unwrap_or(self.poll_result.final_nonce));
        self.partial_reads.end = full_read_at.map_or(self.partial_reads.end, |at| at + FULL_READ_INTERVAL);
        self.ledger.update_state(|ledger| ledger.apply_snapshot(snapshot, self.ledger.get_unix_time()));
        Ok(())
    }

    /// Reads the tip and the price of new state, by which admissions estimate gas. A failure keeps the old values.
    async fn read_gas_prices(&mut self) {
        if Instant::now() < self.gas_prices_due {
            return;
        }
        let (prices, schedule) = tokio::join!(self.chain.get_gas_prices(), self.chain.measure_gas_schedule());
        let is_complete = prices.is_ok() && schedule.is_ok();
        self.gas_prices_due = Instant::now() + if is_complete { GAS_PRICES_INTERVAL } else { GAS_PRICES_RETRY_DELAY };
        self.ledger.update_state(|ledger| {
            prices.into_iter().for_each(|(_, tip)| ledger.set_tip(tip));
            schedule.into_iter().for_each(|schedule| ledger.set_gas_schedule(schedule));
        });
    }

    /// Selects the nodes to read, skipping a large tree's unchanged ones. A vault with an outstanding signature is
    /// always read, so no hold depends on a log.
    async fn select_scope<'t>(&mut self, known: &'t Tree, head: &Block, replay_keys: &[ReplayKey]) -> Scope<'t> {
        if known.info.node_count > MAX_FULL_READ_NODES && self.partial_reads.contains(&Instant::now()) {
            let stale =
                self.chain.find_stale_nodes(known, head, replay_keys.iter().map(|replay_key| replay_key.account));
            match timeout(LOGS_TIMEOUT, stale).await {
                Ok(Ok(Some(stale))) => return Scope::Stale(known, stale),
                Ok(Ok(None)) => {}
                Ok(Err(_)) | Err(_) => self.partial_reads.start = Instant::now() + LOGS_RETRY_DELAY,
            }
        }
        Scope::Full(&known.info)
    }
}

impl From<RpcError> for SyncError {
    fn from(error: RpcError) -> Self {
        Self::Transient(error.to_string())
    }
}
