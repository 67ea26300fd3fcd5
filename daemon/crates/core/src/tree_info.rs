//! What the contracts store for a tree and its nodes, independent of their version.

use alloy_primitives::{Address, B256, U256};

use crate::mandate::Mandate;

/// The tree-level state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TreeInfo {
    /// Its index among all trees. A reorg can change it.
    pub number: u32,
    /// The root's vault; zero if there is no such tree.
    pub root: Address,
    /// The account that can pause, withdraw and exit.
    pub owner: Address,
    /// The root's agent.
    pub operator: Address,
    /// Incremented when the operator is replaced, which invalidates earlier signatures.
    pub epoch: u32,
    /// Whether the owner has ended it.
    pub exited: bool,
    /// Including the root.
    pub node_count: u32,
    /// The block of its creation.
    pub created_block: u64,
    /// The maximum of `net_deposits`, in raw USDC.
    pub capital_limit: U256,
    /// Deposits less withdrawals, in raw USDC.
    pub net_deposits: U256,
    /// Its tokens, USDC first.
    pub assets: Vec<Address>,
    /// The pool that agents may trade in.
    pub pool: Pool,
    /// Empty if it has none.
    pub ens_name: String,
}

/// A Uniswap v4 pool with the owner's price band.
#[allow(missing_docs)]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pool {
    /// Zero if the owner has set no pool.
    pub manager: Address,
    pub token0: Address,
    pub token1: Address,
    /// In millionths.
    pub fee: u32,
    pub tick_lower: i32,
    pub tick_upper: i32,
    pub tick_spacing: i32,
}

/// One node's state, from which `Tree` builds a `Node`.
#[allow(missing_docs)]
#[derive(Clone, Debug)]
pub struct NodeInfo {
    /// In creation order; 0 for the root.
    pub index: u32,
    pub parent_index: u32,
    pub vault: Address,
    pub agent: Address,
    /// As `encode_label` packs it.
    pub label: B256,
    pub paused: bool,
    pub revoked: bool,
    /// Whether it was created under an earlier operator.
    pub superseded: bool,
    pub mandate: Mandate,
    /// In the order of `TreeInfo::assets`.
    pub holdings: Vec<Holding>,
    pub position: Position,
}

/// A vault's balance of one asset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    /// Raw units.
    pub balance: U256,
    /// The part that `perDay` has released.
    pub free: U256,
}

/// A liquidity position, with its value and uncollected fees in the pool's two tokens.
#[allow(missing_docs)]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// Zero if the vault has no position.
    pub liquidity: u128,
    pub amount0: U256,
    pub amount1: U256,
    pub fees0: U256,
    pub fees1: U256,
}
