//! Which nodes of a known tree may differ at a later block, so that a snapshot need not read the others.

use std::collections::BTreeSet;
use std::time::Duration;

use alloy::network::AnyRpcHeader;
use alloy::primitives::{Address, B256, BloomInput, U64};
use alloy::rpc::types::Log;
use companion_core::tree::{Block, Node, Tree};
use serde_json::json;

use super::rpc::RpcError;
use super::{Chain, build_block_request};

/// The logs of a longer time are more to read than the whole tree. It is 150 blocks on Base, whose nodes give 200.
const MAX_LOG_SPAN: Duration = Duration::from_secs(30);

impl Chain {
    /// The indices of the nodes to read again at `head`: the root, those with these `vaults`, those that a log since
    /// names, and those that change without one. `None` unless `head` follows closely on the known block, and the
    /// logs between look complete.
    pub async fn find_stale_nodes(
        &self,
        known: &Tree,
        head: &Block,
        vaults: impl Iterator<Item = Address>,
    ) -> Result<Option<Vec<u32>>, RpcError> {
        let max_block_count = self.network.count_blocks(MAX_LOG_SPAN);
        if head.number.checked_sub(known.block.number).is_none_or(|block_count| block_count > max_block_count) {
            return Ok(None);
        }
        let mut named: Vec<Address> = vaults.collect();
        if *head != known.block {
            let Some(logs) = self.read_logs_between(known, head).await? else { return Ok(None) };
            named.extend(logs.iter().flat_map(iter_words).map(Address::from_word));
        }
        let named = named.into_iter().filter_map(|vault| known.find_node(vault));
        let stale = named.chain(known.nodes().filter(|node| can_change_without_log(node))).chain([known.get_root()]);
        Ok(Some(stale.map(Node::get_index).collect::<BTreeSet<_>>().into_iter().collect()))
    }

    /// The logs of the controller and the tree's tokens after the block of `known`, up to `head`. `None` unless the
    /// node has both blocks on its chain, and has indexed the logs of `head`.
    async fn read_logs_between(&self, known: &Tree, head: &Block) -> Result<Option<Vec<Log>>, RpcError> {
        if head.number == known.block.number {
            return Ok(None);
        }
        let sources: Vec<Address> = known.info.assets.iter().copied().chain([self.deployment.controller]).collect();
        let [start, end] = [known.block.number, head.number].map(U64::from);
        let filter = json!([{"fromBlock": start + U64::ONE, "toBlock": end, "address": sources}]);
        let [first, last, logs] = self
            .rpc
            .send_batch([build_block_request(start), build_block_request(end), ("eth_getLogs", filter)])
            .await?;
        let (Some(first), Some(last)) =
            (first.parse_result::<Option<AnyRpcHeader>>()?, last.parse_result::<Option<AnyRpcHeader>>()?)
        else {
            return Ok(None);
        };
        let logs: Vec<Log> = logs.parse_result()?;
        let may_have_logged = |source: &Address| last.logs_bloom.contains_input(BloomInput::Raw(&source[..]));
        // An empty list is believed only for one block, whose bloom filter confirms it.
        let is_believable = !logs.is_empty() || end == start + U64::ONE;
        let is_indexed = logs.iter().any(|log| log.block_hash == Some(head.hash))
            || is_believable && !sources.iter().any(may_have_logged);
        Ok((first.hash == known.block.hash && last.hash == head.hash && is_indexed).then_some(logs))
    }
}

fn iter_words(log: &Log) -> impl Iterator<Item = B256> {
    log.topics().iter().copied().chain(log.data().data.chunks_exact(32).map(B256::from_slice))
}

/// Whether `node` can change without a log: a position changes with the pool's price, and the amount that `perDay` has
/// released changes with the day and with checkpoints.
fn can_change_without_log(node: &Node) -> bool {
    let is_locking =
        |asset: &Address| node.mandate.get_per_day(*asset).is_some() && !node.get_holding(*asset).balance.is_zero();
    node.position.liquidity > 0 || node.mandate.limits.keys().any(is_locking)
}
