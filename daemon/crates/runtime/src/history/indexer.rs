//! The task that indexes logs up to the head, and backfills older blocks between polls.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use alloy::network::AnyRpcHeader;
use alloy::primitives::U64;
use companion_chain::rpc::RpcError;
use companion_chain::{Chain, build_block_request};
use companion_core::DAY;
use companion_core::error::Result;
use companion_core::history::{ActivityKind, ChainEvent, ChainEventKind};
use companion_core::tree::Tree;
use companion_signer::Keys;
use companion_store::journal::{Journal, NewLog, Write};
use tokio::time::Instant;

use super::History;
use super::backfill::LogSource;
use super::cursor::Cursor;
use super::range_limit::RangeLimit;
use super::recent_spending::RecentSpending;
use crate::Runtime;
use crate::polls::PollScheduler;
use crate::sender::SenderHandle;
use crate::shared_ledger::SharedLedger;

/// With nothing open and nothing changed, logs are read only this often.
const IDLE_INTERVAL: Duration = Duration::from_secs(300);
/// Final blocks beyond this much time are left to the backfill, which checks that the node still has them.
const MAX_FORWARD_SPAN: Duration = Duration::from_secs(600);

const RETENTION_CHECK_INTERVAL: Duration = Duration::from_secs(3600);

pub(super) struct Indexer {
    pub(super) chain: Arc<Chain>,
    pub(super) journal: Arc<Journal>,
    pub(super) keys: Arc<Keys>,
    pub(super) ledger: Arc<SharedLedger>,
    pub(super) polls: Arc<PollScheduler>,
    pub(super) history: Arc<History>,
    pub(super) sender: Arc<SenderHandle>,
    pub(super) cursor: Cursor,
    /// Where the newest range of the backlog is read from, once that is chosen.
    pub(super) source: Option<LogSource>,
    range_limit: RangeLimit,
    reread_at: Instant,
    /// The tree, the operator's nonce and the time at the last complete read.
    last_read: Option<(Arc<Tree>, u64, Instant)>,
    /// The latest block at which the tree or an operation had changed.
    changed_at: u64,
}

/// Indexes logs in an endless loop.
pub async fn run_indexer(runtime: Arc<Runtime>) -> Result<()> {
    let mut polls = runtime.polls.subscribe_to_polls();
    let mut indexer = Indexer::load_indexer(&runtime).await?;
    let spending = RecentSpending::new(&runtime);
    let read_logs = async {
        loop {
            // The poll is marked as seen first, so that one that ends during this iteration is not missed.
            let finalized = polls.borrow_and_update().finalized;
            let tree = runtime.ledger.get_tree()?;
            let mut outcome = indexer.follow_head(&tree, finalized.min(tree.block.number), &spending).await;
            runtime.history.progress.send_modify(|progress| progress.checked_block = tree.block.number);
            // At least one step, so that a busy chain cannot starve the backfill.
            while outcome.is_ok() && !indexer.cursor.backlog.is_empty() {
                outcome = indexer.read_backlog_range(&tree, &spending).await;
                if polls.has_changed().expect("the scheduler holds the sender") {
                    break;
                }
            }
            if let (Err(error), None) = (&outcome, runtime.history.progress.borrow().failing_since) {
                tracing::warn!("history is behind. {}", error.message);
            }
            runtime.history.progress.send_modify(|progress| {
                progress.failing_since = outcome.is_err().then(|| progress.failing_since.unwrap_or_else(Instant::now));
            });
            polls.changed().await.expect("the scheduler holds the sender");
        }
    };
    tokio::select! {
        outcome = read_logs => outcome,
        outcome = watch_retention(&runtime) => outcome,
        outcome = spending.apply_bounds_after_timeout() => outcome,
    }
}

/// Checks, for ever, whether any node still has the log of the tree's creation.
async fn watch_retention(runtime: &Runtime) -> Result<()> {
    loop {
        let tree = runtime.ledger.get_tree()?;
        // A node may index a block's logs a moment after it serves the block.
        if runtime.polls.subscribe_to_polls().borrow().finalized >= tree.info.created_block
            && let Ok(is_pruned) = runtime.chain.is_pruned(&tree.info).await
        {
            runtime.history.progress.send_modify(|progress| progress.is_node_pruned = is_pruned);
            tokio::time::sleep(RETENTION_CHECK_INTERVAL).await;
        }
        tokio::join!(runtime.polls.wait_for_poll(), tokio::time::sleep(Duration::from_secs(5)));
    }
}

impl Indexer {
    async fn load_indexer(runtime: &Runtime) -> Result<Self> {
        let tree = runtime.polls.wait_for_tree().await;
        let created = tree.info.created_block;
        let before = created.saturating_sub(1);
        let mut cursor = Cursor::load_cursor(&runtime.journal).await?.unwrap_or(Cursor {
            read: before,
            reread: before,
            ..Cursor::default()
        });
        let origin = *cursor.origin.get_or_insert(tree.block.number);
        // Format version 1 took a pruned node's empty lists for a complete history.
        let is_accounted_for = cursor.reread < created
            || cursor.backlog.iter().chain(&cursor.gaps).any(|range| range.contains(&created))
            || runtime.journal.has_logs_of_block(created).await?;
        if !is_accounted_for {
            cursor.backlog.push(created..=origin.min(cursor.reread));
            runtime.journal.enqueue_writes([Write::BeginBackfill, cursor.to_write()]);
        }
        Ok(Self {
            chain: runtime.chain.clone(),
            journal: runtime.journal.clone(),
            keys: runtime.keys.clone(),
            ledger: runtime.ledger.clone(),
            polls: runtime.polls.clone(),
            history: runtime.history.clone(),
            sender: runtime.sender.clone(),
            cursor,
            source: None,
            range_limit: RangeLimit::new(),
            reread_at: Instant::now(),
            last_read: None,
            changed_at: 0,
        })
    }

    /// Reads the logs up to the block of `tree`, unless nothing can have happened.
    async fn follow_head(&mut self, tree: &Arc<Tree>, finalized: u64, spending: &RecentSpending) -> Result<()> {
        let (nonce, has_signed) = self.ledger.read_state(|ledger| {
            (
                ledger.get_operator_account().nonce,
                ledger.iter_operations().any(|operation| operation.state.is_admitted()),
            )
        });
        let is_same =
            |seen: &Arc<Tree>| Arc::ptr_eq(seen, tree) || seen.info == tree.info && seen.nodes().eq(tree.nodes());
        let has_changed = has_signed
            || !self.last_read.as_ref().is_some_and(|(seen, seen_nonce, _)| *seen_nonce == nonce && is_same(seen));
        if has_changed {
            self.changed_at = tree.block.number;
        }
        let is_reread_due = self.cursor.reread < self.changed_at && self.changed_at <= finalized && self.can_reread();
        let is_overdue = self.last_read.as_ref().is_some_and(|(.., at)| at.elapsed() >= IDLE_INTERVAL);
        if has_changed || is_reread_due || is_overdue {
            let is_first = self.last_read.take().is_none();
            if is_first {
                self.save_progress(Vec::new(), tree, spending).await?;
            }
            self.index_to_head(tree, finalized, spending).await?;
            self.last_read = Some((tree.clone(), nonce, Instant::now()));
        }
        Ok(())
    }

    async fn index_to_head(&mut self, tree: &Tree, finalized: u64, spending: &RecentSpending) -> Result<()> {
        let head = (tree.block.number, tree.block.hash);
        if self.cursor.anchor != head && !self.is_anchored(head.0).await? {
            self.cursor.read = self.cursor.reread;
            self.save_progress(vec![Write::Rewind(self.cursor.read)], tree, spending).await?;
            self.ledger.update_state(|ledger| ledger.invalidate_evidence());
        }
        self.cursor.anchor = head;
        // A journal's first blocks go to the backfill too, so that they count as read only if the node has them.
        let is_new = self.cursor.reread < tree.info.created_block && tree.info.created_block <= finalized;
        if is_new || finalized > self.cursor.reread + self.chain.network.count_blocks(MAX_FORWARD_SPAN) {
            self.defer_to_backfill(finalized, tree, spending).await?;
        }
        while self.cursor.read < head.0 {
            let Some((reached, writes)) = self.read_next_range(tree, self.cursor.read, head.0).await? else { continue };
            if self.cursor.reread == self.cursor.read {
                self.cursor.reread = self.cursor.reread.max(reached.min(finalized));
            }
            self.cursor.read = reached;
            self.save_progress(writes, tree, spending).await?;
        }
        if self.can_reread() {
            while self.cursor.reread < finalized {
                let Some((reached, writes)) = self.read_next_range(tree, self.cursor.reread, finalized).await? else {
                    continue;
                };
                self.cursor.reread = reached;
                self.save_progress(writes, tree, spending).await?;
            }
            self.journal.enqueue_writes([Write::PruneOutflows(self.ledger.get_unix_time() - 2 * DAY)]);
            self.reread_at = Instant::now();
        }
        Ok(())
    }

    /// Skips to the block `finalized`, and leaves the blocks up to it to the backfill.
    async fn defer_to_backfill(&mut self, finalized: u64, tree: &Tree, spending: &RecentSpending) -> Result<()> {
        self.cursor.backlog.push(self.cursor.reread + 1..=finalized);
        self.cursor.reread = finalized;
        self.cursor.read = self.cursor.read.max(finalized);
        self.source = None;
        self.save_progress(vec![Write::BeginBackfill], tree, spending).await
    }

    fn can_reread(&self) -> bool {
        self.reread_at.elapsed() >= 5 * self.chain.network.get_settlement_time()
    }

    async fn is_anchored(&self, head: u64) -> Result<bool, RpcError> {
        let (number, hash) = self.cursor.anchor;
        if hash.is_zero() || number >= head {
            return Ok(hash.is_zero());
        }
        let [block] = self.chain.rpc.send_batch([build_block_request(U64::from(number))]).await?;
        match block.parse_result::<Option<AnyRpcHeader>>() {
            Ok(Some(header)) => Ok(header.hash == hash),
            // The node has pruned the block. A rewind would delete logs that cannot be read again.
            Ok(None) if head - number > self.chain.network.count_blocks(MAX_FORWARD_SPAN) => Ok(true),
            Err(error) if error.is_pruned() => Ok(true),
            Ok(None) => Err(RpcError::Unavailable(format!("the node lacks block {number}"))),
            Err(error) => Err(error),
        }
    }

    /// Reads the next range after block `after`, at most up to `until`. Returns its last block and its writes, or
    /// `None` if the range must be narrower.
    async fn read_next_range(&mut self, tree: &Tree, after: u64, until: u64) -> Result<Option<(u64, Vec<Write>)>> {
        let end = until.min(after + self.get_range_width());
        match self.read_events(&self.chain.clone(), tree, after + 1..=end).await {
            Ok(events) => Ok(events.map(|events| (end, self.build_writes(tree, events, false)))),
            // A node that keeps less than the blocks since finality must not stop the history for good.
            Err(error) if error.is_pruned() => {
                let middle = (after + 1).midpoint(end);
                self.cursor.add_gap(after + 1..=middle);
                Ok(Some((middle, Vec::new())))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn get_range_width(&self) -> u64 {
        self.range_limit.get_width()
    }

    /// The tree's logs in `blocks`, oldest first. `None` if the node rejects the range as too wide, which is recorded.
    pub(super) async fn read_events(
        &mut self,
        chain: &Chain,
        tree: &Tree,
        blocks: RangeInclusive<u64>,
    ) -> Result<Option<Vec<ChainEvent>>, RpcError> {
        let width = blocks.end() - blocks.start() + 1;
        match chain.read_events(tree, blocks).await {
            Ok(events) => {
                self.range_limit.record_accepted_width(width);
                Ok(Some(events))
            }
            Err(error)
                if error.is_range_too_wide()
                    && width > 1
                    && self.polls.subscribe_to_polls().borrow().error.is_none() =>
            {
                self.range_limit.record_rejected_width(width);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn build_writes(&self, tree: &Tree, events: Vec<ChainEvent>, is_backfill: bool) -> Vec<Write> {
        let make_event_writes = |event: ChainEvent| {
            let is_paid = event.kind == ChainEventKind::Controller(ActivityKind::Paid);
            let funds_ephemeral_account =
                is_paid && event.counterparty == self.keys.derive_ephemeral_address(event.key);
            let account_write = funds_ephemeral_account.then(|| Write::EphemeralAccount(event.clone()));
            let path = tree.find_node(event.vault).map(|node| node.path.clone());
            account_write.into_iter().chain(path.map(|path| Write::Log(NewLog { event, path, is_backfill })))
        };
        events.into_iter().flat_map(make_event_writes).collect()
    }

    /// Stores `writes` with the cursor, then publishes recent spending to the ledger and the progress to subscribers.
    pub(super) async fn save_progress(&self, writes: Vec<Write>, tree: &Tree, spending: &RecentSpending) -> Result<()> {
        let cursor = &self.cursor;
        let has_ephemeral_accounts = writes.iter().any(|write| matches!(write, Write::EphemeralAccount(_)));
        spending.record_writes(&writes);
        self.journal.enqueue_writes(writes.into_iter().chain([cursor.to_write()]));
        self.journal.flush_writes().await?;
        self.sender.may_have_orphans.fetch_or(has_ephemeral_accounts, SeqCst);
        let last_unknown_block = cursor.find_last_unknown_block();
        spending
            .publish_spending(tree, last_unknown_block, cursor.backlog.is_empty() && cursor.read >= tree.block.number)
            .await?;
        self.history.progress.send_modify(|progress| {
            progress.block = cursor.read;
            progress.has_all_keys = last_unknown_block.is_none() && cursor.backlog.is_empty();
            progress.backlog_block_count = cursor.backlog.iter().map(|range| range.end() - range.start() + 1).sum();
            progress.gaps.clone_from(&cursor.gaps);
        });
        Ok(())
    }
}
