//! Reads a tree, the replay keys of its operations and the operator's account, all at one block.

use std::collections::HashMap;
use std::sync::Arc;

use alloy::primitives::{Address, B256, U64};
use companion_contracts::standards::IToken;
use companion_contracts::v1::{self as abi, ILens};
use companion_core::authorization::ReplayKey;
use companion_core::ledger::{Account, Snapshot};
use companion_core::tree::{Block, Tree};
use serde_json::json;

use super::rpc::{Request, RpcError, RpcResponse};
use super::trees::Scope;
use super::{Chain, build_call_request, pin_block};

/// Within the gas that public nodes allow one call.
const REPLAY_KEYS_PER_CALL: usize = 500;

/// What one snapshot must cover.
pub struct SnapshotRequest<'a> {
    /// The tree nodes to read.
    pub scope: Scope<'a>,
    /// The block to read at.
    pub head: Block,
    /// The finalized block, when something waits for it.
    pub finalized: Option<Block>,
    /// The replay keys of the open operations.
    pub replay_keys: &'a [ReplayKey],
    /// The account whose nonce and ether balance are read.
    pub operator: Address,
}

/// The operator's account and whether each replay key is used, at one block.
type UsageState = (Account, HashMap<ReplayKey, bool>);

impl Chain {
    /// Reads a snapshot, and the operator's nonce at the finalized block. `None` if there is no such tree.
    pub async fn read_snapshot(
        &self,
        request: SnapshotRequest<'_>,
    ) -> Result<Option<(Snapshot, Option<u64>)>, RpcError> {
        let at_final = async {
            let block = request.finalized?;
            // A node may have pruned the finalized state. The follower then uses its `FinalityCandidate`.
            Some((block, self.read_usage(&request, &block).await.ok()?))
        };
        let (at_head, at_final) = tokio::join!(self.read_head(&request), at_final);
        let (Some(tree), (operator, replay_keys)) = at_head? else { return Ok(None) };
        let final_nonce = at_final.as_ref().map(|(_, (operator, _))| operator.nonce);
        let finalized = at_final.map(|(block, (_, replay_keys))| (block, replay_keys));
        Ok(Some((Snapshot { tree: Arc::new(tree), operator, replay_keys, finalized }, final_nonce)))
    }

    /// The first of `vaults` that has used `key`, by any route.
    pub async fn find_key_user(&self, vaults: &[Address], key: B256) -> Result<Option<Address>, RpcError> {
        let token = self.network.assets.get_usdc().address;
        for chunk in vaults.chunks(REPLAY_KEYS_PER_CALL) {
            let replay_keys = chunk.iter().map(|&account| abi::Guard { account, key }).collect();
            let used =
                self.call_view(self.deployment.lens, &ILens::readGuardsCall { token, guards: replay_keys }).await?;
            if let Some((vault, _)) = chunk.iter().zip(used).find(|(_, is_used)| *is_used) {
                return Ok(Some(*vault));
            }
        }
        Ok(None)
    }

    /// While anvil mines a block, it answers for the previous block with the new state. So on a local node a replay key
    /// counts as used only if it is used both before and after the tree is read, which then shows that use too.
    async fn read_head(&self, request: &SnapshotRequest<'_>) -> Result<(Option<Tree>, UsageState), RpcError> {
        let (tree, usage) = (self.read_tree(&request.scope, request.head), || self.read_usage(request, &request.head));
        if !self.is_devnet || request.replay_keys.is_empty() {
            return tokio::try_join!(tree, usage());
        }
        let ((mut operator, mut replay_keys), tree) = (usage().await?, tree.await?);
        if replay_keys.values().any(|is_used| *is_used) {
            let (later, after) = usage().await?;
            operator.nonce = operator.nonce.min(later.nonce);
            replay_keys.iter_mut().for_each(|(replay_key, is_used)| *is_used &= after[replay_key]);
        }
        Ok((tree, (operator, replay_keys)))
    }

    async fn read_usage(
        &self,
        SnapshotRequest { replay_keys, operator, .. }: &SnapshotRequest<'_>,
        block: &Block,
    ) -> Result<UsageState, RpcError> {
        let of_operator =
            ["eth_getTransactionCount", "eth_getBalance"].map(|it| (it, json!([operator, pin_block(block)])));
        let requests: Vec<_> =
            of_operator.into_iter().chain(self.build_replay_key_requests(replay_keys, block)).collect();
        let mut responses = self.rpc.send_requests(&requests).await?.into_iter();
        let account = Account {
            nonce: take_response(&mut responses).parse_result::<U64>()?.to(),
            balance: take_response(&mut responses).parse_result()?,
        };
        Ok((account, parse_replay_keys(replay_keys, &mut responses)?))
    }

    fn build_replay_key_requests(&self, replay_keys: &[ReplayKey], block: &Block) -> Vec<Request> {
        let token = self.network.assets.get_usdc().address;
        let (token_only, either) = partition_replay_keys(replay_keys);
        let of_token = token_only.into_iter().map(|ReplayKey { account, key, .. }| {
            build_call_request(
                token,
                &IToken::authorizationStateCall { authorizer: account, nonce: key },
                pin_block(block),
            )
        });
        let of_lens = either.chunks(REPLAY_KEYS_PER_CALL).map(|chunk| {
            let replay_keys = chunk
                .iter()
                .map(|replay_key| abi::Guard { account: replay_key.account, key: replay_key.key })
                .collect();
            build_call_request(
                self.deployment.lens,
                &ILens::readGuardsCall { token, guards: replay_keys },
                pin_block(block),
            )
        });
        of_token.chain(of_lens).collect()
    }
}

/// Parses whether each of `replay_keys` is used, from `responses` in request order.
fn parse_replay_keys(
    replay_keys: &[ReplayKey],
    responses: &mut impl Iterator<Item = RpcResponse>,
) -> Result<HashMap<ReplayKey, bool>, RpcError> {
    let (token_only, either) = partition_replay_keys(replay_keys);
    let mut used = HashMap::with_capacity(replay_keys.len());
    for replay_key in token_only {
        used.insert(replay_key, take_response(responses).decode_return::<IToken::authorizationStateCall>()?);
    }
    for chunk in either.chunks(REPLAY_KEYS_PER_CALL) {
        used.extend(chunk.iter().copied().zip(take_response(responses).decode_return::<ILens::readGuardsCall>()?));
    }
    // A missing replay key would be treated as unused.
    if used.len() == replay_keys.len() { Ok(used) } else { Err(RpcError::from_malformed_response()) }
}

fn partition_replay_keys(replay_keys: &[ReplayKey]) -> (Vec<ReplayKey>, Vec<ReplayKey>) {
    replay_keys.iter().partition(|replay_key| replay_key.token_only)
}

fn take_response(responses: &mut impl Iterator<Item = RpcResponse>) -> RpcResponse {
    responses.next().expect("there is one answer for each request")
}
