//! A signed authorization and its observed on-chain state.

use alloy_primitives::{Address, B256};
use serde::{Deserialize, Serialize};

use super::tree::Block;

/// The maximum validity, in seconds, of any signature that spends.
pub const MAX_VALIDITY_SECONDS: u64 = 300;

/// A single-use signature. Only its replay key determines its state: a receipt can be missing, belong to a reverted
/// relay of something that was front-run, or be removed by a reorg.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrackedAuthorization {
    /// The key that the chain marks when the signature is used.
    #[serde(rename = "guard")]
    pub replay_key: ReplayKey,
    /// The first Unix second at which the chain rejects the signature.
    pub deadline: u64,
    /// The latest observed state.
    pub state: AuthorizationState,
}

/// A payer's single-use key, which prevents replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReplayKey {
    /// The payer.
    pub account: Address,
    /// The intent's key, or the EIP-3009 nonce.
    pub key: B256,
    /// Counts only a use through the token, not one through the controller.
    pub token_only: bool,
}

/// The lifecycle of an authorization. Only `Final` and `Void` are terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthorizationState {
    /// Unused, and before its deadline.
    Open,
    /// Unused past its deadline, which a reorg could still undo.
    Lapsed,
    /// Used, which a reorg could still undo.
    Used(BlockObservation),
    /// Used at a finalized block.
    Final(BlockObservation),
    /// Unused at a finalized block past its deadline.
    Void,
}

/// The first snapshot that showed an authorization as used. The use was at or before this block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockObservation {
    /// The block number.
    pub block: u64,
    /// The block timestamp, in Unix seconds.
    pub time: u64,
}

impl TrackedAuthorization {
    /// An authorization in state `Open`, about to be signed.
    pub fn new(account: Address, key: B256, deadline: u64) -> Self {
        Self { replay_key: ReplayKey { account, key, token_only: false }, deadline, state: AuthorizationState::Open }
    }

    /// Returns the authorization with its state updated. `is_used` is the state of its replay key at `head`, and
    /// `finalized` is the finalized block with the key's state there, if that was read.
    pub fn with_observation(self, head: &Block, is_used: bool, finalized: Option<(&Block, bool)>) -> Self {
        let observation =
            self.get_observation().unwrap_or(BlockObservation { block: head.number, time: head.timestamp });
        let state = match (is_used, finalized) {
            _ if self.is_settled() => self.state,
            (true, Some((_, true))) => AuthorizationState::Final(observation),
            (true, _) => AuthorizationState::Used(observation),
            (false, Some((block, false))) if block.timestamp >= self.deadline => AuthorizationState::Void,
            (false, _) if head.timestamp >= self.deadline => AuthorizationState::Lapsed,
            (false, _) => AuthorizationState::Open,
        };
        Self { state, ..self }
    }

    /// The block at which it was first observed as used, if the latest snapshot shows it as used.
    pub fn get_observation(&self) -> Option<BlockObservation> {
        match self.state {
            AuthorizationState::Used(observation) | AuthorizationState::Final(observation) => Some(observation),
            _ => None,
        }
    }

    /// Whether the latest snapshot shows it used.
    pub fn is_used(&self) -> bool {
        self.get_observation().is_some()
    }

    /// Whether it is used at a finalized block.
    pub fn is_final(&self) -> bool {
        matches!(self.state, AuthorizationState::Final(_))
    }

    /// Whether its state is terminal.
    pub fn is_settled(&self) -> bool {
        self.is_final() || self.state == AuthorizationState::Void
    }
}
