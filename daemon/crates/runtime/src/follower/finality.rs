//! Finality for a node that keeps no state as old as its finalized block, as on Base: what was read at a head counts as
//! final once that block is.

use std::collections::HashMap;

use alloy::primitives::U64;
use companion_chain::rpc::RpcError;
use companion_chain::{Chain, build_block_request};
use companion_core::authorization::ReplayKey;
use companion_core::ledger::Snapshot;
use companion_core::tree::Block;

/// A block, with the replay key states and the operator's nonce read at it, kept until the block is finalized.
#[derive(Default)]
pub(super) struct FinalityCandidate(Option<(Block, HashMap<ReplayKey, bool>, u64)>);

impl FinalityCandidate {
    /// Sets `snapshot.finalized` from the candidate once its block is finalized and canonical, and returns the
    /// operator's nonce at that block.
    pub(super) async fn complete_snapshot(
        &mut self,
        chain: &Chain,
        snapshot: &mut Snapshot,
        finalized: &Block,
    ) -> Result<Option<u64>, RpcError> {
        let mut final_nonce = None;
        if let Some((block, ..)) = self.0.as_ref().filter(|(block, ..)| block.number <= finalized.number) {
            // One request, so that both blocks come from the same node.
            let [canonical, tip] = chain
                .rpc
                .send_batch([build_block_request(U64::from(block.number)), build_block_request("finalized")])
                .await?;
            let (canonical, tip) = (canonical.parse_block()?, tip.parse_block()?);
            if let Some((block, replay_keys, nonce)) =
                self.0.take_if(|(block, ..)| block.number <= tip.number).filter(|(block, ..)| *block == canonical)
            {
                (snapshot.finalized, final_nonce) = (Some((block, replay_keys)), Some(nonce));
            }
        }
        self.0.get_or_insert_with(|| (snapshot.tree.block, snapshot.replay_keys.clone(), snapshot.operator.nonce));
        Ok(final_nonce)
    }
}
