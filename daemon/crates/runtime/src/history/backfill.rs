//! Reads skipped blocks from the newest back, until a node has no more logs.

use std::sync::Arc;

use companion_chain::Chain;
use companion_chain::rpc::RpcError;
use companion_core::error::Result;
use companion_core::tree::Tree;
use companion_store::journal::Write;

use super::indexer::Indexer;
use super::recent_spending::RecentSpending;

/// The node that one range of the backlog is read from.
#[derive(Clone)]
pub(super) struct LogSource {
    node: Arc<Chain>,
    /// Whether the node is known to have the whole range. If not, an empty response proves nothing.
    has_whole_range: bool,
    /// The newest block that the node has refused as pruned.
    pruned_block: Option<u64>,
}

impl Indexer {
    /// Makes one request for the newest blocks of the backlog.
    pub(super) async fn read_backlog_range(&mut self, tree: &Tree, spending: &RecentSpending) -> Result<()> {
        let Some(range) = self.cursor.backlog.last().cloned() else { return Ok(()) };
        let (first, last) = range.into_inner();
        // After an error the node is chosen again.
        let mut source = match self.source.take() {
            Some(source) => source,
            None => self.select_log_source(tree, first).await?,
        };
        // Once the node has refused a block, the oldest one that it still has is found by bisection.
        let lowest = source.pruned_block.map_or(first, |pruned| (pruned + 1).midpoint(last));
        let start = lowest.max((last + 1).saturating_sub(self.get_range_width()));
        let mut writes = Vec::new();
        let mut unread_end = last;
        match self.read_events(&source.node, tree, start..=last).await {
            Ok(Some(mut events)) => {
                events.reverse();
                if !source.has_whole_range {
                    // A log proves that the node has its block and all later ones. Until one does, they are a gap.
                    let proven_from = events.last().map_or(last + 1, |oldest| oldest.block);
                    if !events.is_empty() {
                        self.cursor.gaps.retain(|gap| *gap.start() != last + 1);
                    }
                    self.cursor.add_gap(start..=proven_from - 1);
                }
                writes = self.build_writes(tree, events, true);
                unread_end = start - 1;
            }
            Ok(None) => {}
            Err(error) if error.is_pruned() => source.pruned_block = Some(start),
            Err(error) => return Err(error.into()),
        }
        if source.pruned_block.is_some_and(|pruned| pruned >= unread_end) {
            self.cursor.add_gap(first..=unread_end);
            unread_end = first - 1;
        }
        self.cursor.backlog.pop();
        if unread_end < first {
            writes.push(Write::EndBackfill);
        } else {
            self.cursor.backlog.push(first..=unread_end);
            self.source = Some(source);
        }
        self.save_progress(writes, tree, spending).await
    }

    /// The first node that has the logs from `first_block` on, or else the first that answers.
    async fn select_log_source(&self, tree: &Tree, first_block: u64) -> Result<LogSource, RpcError> {
        let mut fallback = Err(RpcError::from_malformed_response());
        for node in self.chain.split_by_node() {
            match node.has_logs_from(&tree.info, first_block).await {
                Ok(true) => return Ok(LogSource { node: Arc::new(node), has_whole_range: true, pruned_block: None }),
                Ok(false) => fallback = fallback.or(Ok(node)),
                Err(error) => fallback = fallback.or(Err(error)),
            }
        }
        let node = Arc::new(fallback?);
        self.history.progress.send_modify(|progress| progress.is_node_pruned = true);
        // If a node reports pruned blocks as an error, its empty responses are reliable.
        let is_explicit = node.read_events(tree, first_block..=first_block).await.is_err_and(|error| error.is_pruned());
        Ok(LogSource { node, has_whole_range: is_explicit, pruned_block: None })
    }
}
