//! Conversions between the ABI types and the domain types.

use alloy::primitives::U256;
use alloy::primitives::aliases::{U40, U96};
use companion_core::history::ActivityKind;
use companion_core::mandate::{Capability, Limit, Mandate};
use companion_core::tree_info::{Holding, NodeInfo, Pool, Position, TreeInfo};

use crate::v1 as abi;

impl From<abi::Mandate> for Mandate {
    fn from(mandate: abi::Mandate) -> Self {
        let optional = |limit: U96| (limit != U96::MAX).then(|| U256::from(limit));
        let limits = mandate.limits.into_iter().map(|limit| {
            let (approval_above, per_day) = (optional(limit.approvalAbove), optional(limit.perDay));
            (limit.asset, Limit { max_per_action: U256::from(limit.maxPerAction), approval_above, per_day })
        });
        Self {
            capabilities: Capability::ALL
                .into_iter()
                .filter(|each| mandate.capabilities & to_bit_mask(*each) != 0)
                .collect(),
            expires_at: mandate.expiresAt.to(),
            limits: limits.collect(),
            payees: mandate.listsPayees.then(|| mandate.payees.into_iter().collect()),
        }
    }
}

impl From<&Mandate> for abi::Mandate {
    fn from(mandate: &Mandate) -> Self {
        let optional = |limit: Option<U256>| limit.map_or(U96::MAX, |limit| limit.to());
        let limits = mandate.limits.iter().map(|(&asset, limit)| abi::Limit {
            asset,
            maxPerAction: limit.max_per_action.to(),
            approvalAbove: optional(limit.approval_above),
            perDay: optional(limit.per_day),
        });
        Self {
            capabilities: mandate.capabilities.iter().map(|capability| to_bit_mask(*capability)).sum(),
            expiresAt: U40::from(mandate.expires_at),
            limits: limits.collect(),
            listsPayees: mandate.payees.is_some(),
            payees: mandate.payees.iter().flatten().copied().collect(),
        }
    }
}

impl From<abi::TreeView> for TreeInfo {
    fn from(view: abi::TreeView) -> Self {
        Self {
            number: view.number,
            root: view.root,
            owner: view.owner,
            operator: view.operator,
            epoch: view.epoch,
            exited: view.exited,
            node_count: view.nodeCount,
            created_block: view.createdBlock,
            capital_limit: U256::from(view.capitalLimit),
            net_deposits: U256::from(view.netDeposits),
            assets: view.assets,
            pool: view.pool.into(),
            ens_name: view.ensName,
        }
    }
}

impl From<abi::Pool> for Pool {
    fn from(pool: abi::Pool) -> Self {
        let abi::Pool { manager, token0, token1, .. } = pool;
        let [tick_lower, tick_upper, tick_spacing] =
            [pool.tickLower, pool.tickUpper, pool.tickSpacing].map(|tick| tick.as_i32());
        Self { manager, token0, token1, fee: pool.fee.to(), tick_lower, tick_upper, tick_spacing }
    }
}

impl From<abi::NodeView> for NodeInfo {
    fn from(view: abi::NodeView) -> Self {
        let abi::PositionView { liquidity, amount0, amount1, fees0, fees1 } = view.position;
        Self {
            index: view.index,
            parent_index: view.parentIndex,
            vault: view.vault,
            agent: view.agent,
            label: view.label,
            paused: view.paused,
            revoked: view.revoked,
            superseded: view.superseded,
            mandate: view.mandate.into(),
            holdings: view
                .holdings
                .into_iter()
                .map(|abi::Holding { balance, free }| Holding { balance, free })
                .collect(),
            position: Position { liquidity, amount0, amount1, fees0, fees1 },
        }
    }
}

impl abi::ActivityKind {
    /// The domain's variant of the same name. `None` for a value that the contracts never emit.
    pub fn to_domain(self) -> Option<ActivityKind> {
        macro_rules! map_variants {
            ($($name:ident)+) => {
                match self {
                    $(Self::$name => Some(ActivityKind::$name),)+
                    Self::__Invalid => None,
                }
            };
        }
        map_variants!(
            Created Funded Spawned Allocated Paid Tightened Revoked Reclaimed Withdrawn Paused Resumed
            MandateSet CapitalLimitSet Rebound Exited SweepFailed PoolSet SwapSold SwapBought LiquidityAdded LiquidityRemoved FeesCollected
        )
    }
}

/// The variants of `Capability` are in the order of their bits.
fn to_bit_mask(capability: Capability) -> u8 {
    1 << capability as u8
}
