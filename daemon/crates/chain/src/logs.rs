//! Reads a tree's history from the logs of the controller and its tokens.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;

use alloy::primitives::{Address, B256, U64, U256};
use alloy::rpc::types::Log;
use alloy::sol_types::SolEvent;
use companion_contracts::standards::IToken::{AuthorizationUsed, Transfer};
use companion_contracts::v1::IController::Activity;
use companion_core::history::{ChainEvent, ChainEventKind};
use companion_core::tree::Tree;
use companion_core::tree_info::TreeInfo;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::rpc::{Request, RpcError};
use super::{Chain, build_block_request};

/// Within the number of values that nodes accept for one topic filter.
const VAULTS_PER_FILTER: usize = 500;
/// Naming this many vaults takes about as many bytes as ten of other people's transfers in one block.
const VAULTS_PER_BLOCK: u64 = 40;

/// On a public chain, USDC moves at least once in this many blocks.
const RETENTION_PROBE_BLOCKS: u64 = 50;

impl Chain {
    /// Whether the node still has the logs from `block` on. Some nodes answer with an empty list for blocks that they
    /// have pruned, so only a log proves it: the one of the tree's creation, or anyone's USDC transfer just before
    /// `block`. Fails if the node has not reached `block`, since its empty lists then say nothing about pruning.
    pub async fn has_logs_from(&self, tree: &TreeInfo, block: u64) -> Result<bool, RpcError> {
        let make_request = |address: Address, from: u64, to: u64| {
            ("eth_getLogs", json!([{"address": address, "fromBlock": U64::from(from), "toBlock": U64::from(to)}]))
        };
        let of_creation = make_request(self.deployment.controller, tree.created_block, tree.created_block);
        let of_token = make_request(tree.assets[0], block.saturating_sub(RETENTION_PROBE_BLOCKS), block);
        for request in [of_creation, of_token] {
            let [head, logs] = self.rpc.send_batch([("eth_blockNumber", json!([])), request]).await?;
            if head.parse_result::<U64>()? < U64::from(block) {
                return Err(RpcError::Unavailable(format!("the node lacks block {block}")));
            }
            match logs.parse_result::<Vec<IgnoredAny>>() {
                Ok(logs) if !logs.is_empty() => return Ok(true),
                Err(error) if !error.is_pruned() && !error.is_range_too_wide() => return Err(error),
                _ => {}
            }
        }
        Ok(false)
    }

    /// Whether every node that answers has dropped the log of the tree's creation.
    pub async fn is_pruned(&self, tree: &TreeInfo) -> Result<bool, RpcError> {
        let mut outcome = Err(RpcError::from_malformed_response());
        for node in self.split_by_node() {
            match node.has_logs_from(tree, tree.created_block).await {
                Ok(true) => return Ok(false),
                response => outcome = outcome.or(response.map(|_| true)),
            }
        }
        outcome
    }

    /// The tree's events in `blocks`, in order. Fails if the node rejects the range as too wide.
    pub async fn read_events(&self, tree: &Tree, blocks: RangeInclusive<u64>) -> Result<Vec<ChainEvent>, RpcError> {
        let mut logs = BTreeMap::new();
        for response in self.rpc.send_requests(&build_log_filters(self.deployment.controller, tree, &blocks)).await? {
            for log in response.parse_result::<Vec<Log>>()? {
                // Skipping a log without a position would leave a gap that nothing records.
                let position = log.transaction_hash.and(log.block_number.zip(log.log_index));
                logs.insert(position.ok_or_else(RpcError::from_malformed_response)?, log);
            }
        }
        let undated: BTreeSet<U64> = logs
            .values()
            .filter(|log| log.block_timestamp.is_none())
            .filter_map(|log| log.block_number.map(U64::from))
            .collect();
        let mut times = HashMap::new();
        for response in
            self.rpc.send_requests(&undated.into_iter().map(build_block_request).collect::<Vec<_>>()).await?
        {
            let block = response.parse_block()?;
            times.insert(block.number, block.timestamp);
        }
        Ok(parse_events(self.deployment.controller, tree, &logs.into_values().collect::<Vec<_>>(), &times))
    }
}

fn build_log_filters(controller: Address, tree: &Tree, blocks: &RangeInclusive<u64>) -> Vec<Request> {
    let (from, to) = (U64::from(*blocks.start()), U64::from(*blocks.end()));
    let filter = |address: Value, topics: Value| {
        ("eth_getLogs", json!([{"address": address, "topics": topics, "fromBlock": from, "toBlock": to}]))
    };
    let number = B256::from(U256::from(tree.info.number));
    let mut requests = vec![filter(json!(controller), json!([Activity::SIGNATURE_HASH, number]))];
    for vaults in build_vault_topics(tree, blocks) {
        let settlements = [Transfer::SIGNATURE_HASH, AuthorizationUsed::SIGNATURE_HASH];
        requests.push(filter(json!(tree.info.assets[0]), json!([settlements, vaults])));
        requests.push(filter(json!(tree.info.assets), json!([Transfer::SIGNATURE_HASH, null, vaults])));
    }
    requests
}

/// For a few blocks of a large tree, `None` asks for everyone's transfers, which is less to send than its vaults.
fn build_vault_topics(tree: &Tree, blocks: &RangeInclusive<u64>) -> Vec<Option<Vec<B256>>> {
    if blocks.end() - blocks.start() < tree.nodes().len() as u64 / VAULTS_PER_BLOCK {
        return vec![None];
    }
    let vaults: Vec<B256> = tree.nodes().map(|node| node.vault.into_word()).collect();
    vaults.chunks(VAULTS_PER_FILTER).map(|chunk| Some(chunk.to_vec())).collect()
}

fn parse_events(controller: Address, tree: &Tree, logs: &[Log], times: &HashMap<u64, u64>) -> Vec<ChainEvent> {
    let from_controller = |log: &&Log| log.address() == controller;
    let explained: HashSet<_> = logs.iter().filter(from_controller).map(|log| log.transaction_hash).collect();
    let event = |(index, log): (usize, &Log)| {
        let (vault, key, kind, counterparty, asset, amount) = if from_controller(&log) {
            let it: Activity = decode_event(log)?;
            (it.vault, it.key, ChainEventKind::Controller(it.kind.to_domain()?), it.counterparty, it.asset, it.amount)
        } else {
            let Transfer { from, to, value } = decode_event(log)?;
            // The token marks an authorization used just before it moves the money.
            let before = logs[..index].last().filter(|before| before.transaction_hash == log.transaction_hash);
            let is_ours = |used: &AuthorizationUsed| used.authorizer == from && tree.find_node(from).is_some();
            match before.and_then(decode_event::<AuthorizationUsed>).filter(is_ours) {
                Some(used) => (from, used.nonce, ChainEventKind::Purchased, to, log.address(), value),
                // Empty transfers are how scammers plant look-alike addresses in a history.
                None if explained.contains(&log.transaction_hash) || value.is_zero() => return None,
                None => (to, B256::ZERO, ChainEventKind::Received, from, log.address(), value),
            }
        };
        tree.find_node(vault)?;
        let (block, log_index, transaction) = (log.block_number?, log.log_index?, log.transaction_hash?);
        let time = log.block_timestamp.or_else(|| times.get(&block).copied())?;
        Some(ChainEvent { block, log_index, time, transaction, vault, key, kind, counterparty, asset, amount })
    };
    logs.iter().enumerate().filter_map(event).collect()
}

/// `None` if `log` is not an `E`.
pub fn decode_event<E: SolEvent>(log: &Log) -> Option<E> {
    (log.topic0() == Some(&E::SIGNATURE_HASH)).then(|| E::decode_log_data(log.data()).ok())?
}
