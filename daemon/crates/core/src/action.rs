//! The on-chain actions that an operation can request.

use alloy_primitives::{Address, B256, U128, U256};
use serde::{Deserialize, Serialize};

use super::mandate::{Capability, Mandate};

/// One action of a vault. Nodes are named by their vaults.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Creates and funds a child.
    Spawn { label: B256, agent: Address, funds: TokenAmount, mandate: Mandate },
    /// Funds a child.
    Allocate { child: Address, funds: TokenAmount },
    /// Transfers to a payee.
    Pay { payee: Address, price: TokenAmount },
    /// Lets a payee collect through EIP-3009. The only action that the operator does not relay.
    Authorize { payee: Address, price: TokenAmount },
    /// Narrows a mandate.
    Tighten { target: Address, mandate: Mandate },
    /// Revokes a subtree permanently.
    Revoke { target: Address },
    /// Transfers all funds of descendants to the acting vault.
    Reclaim { targets: Vec<Address> },
    /// Sells in the tree's pool.
    Swap { sold: TokenAmount, min_out: U256 },
    /// Opens or increases the position. Zero liquidity means as much as the maxima buy.
    AddLiquidity { opens: bool, maxima: [TokenAmount; 2], liquidity: U128 },
    /// Collects fees, or closes the position.
    RemoveLiquidity { closes: bool, minima: [U256; 2] },
}

/// The way of spending that an approval is for. The discriminants are signed.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    X402 = 0,
    Transfer = 1,
    Swap = 2,
    Liquidity = 3,
}

/// An amount of one token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenAmount {
    /// The token.
    pub asset: Address,
    /// Raw units.
    pub amount: U256,
}

impl Action {
    /// The capability that the action requires.
    pub fn get_capability(&self) -> Capability {
        match self {
            Self::Spawn { .. } | Self::Allocate { .. } => Capability::Delegate,
            Self::Pay { .. } | Self::Authorize { .. } => Capability::Pay,
            Self::Tighten { .. } | Self::Revoke { .. } => Capability::Restrict,
            Self::Reclaim { .. } => Capability::Reclaim,
            Self::Swap { .. } => Capability::Swap,
            Self::AddLiquidity { .. } => Capability::LpManage,
            Self::RemoveLiquidity { closes: false, .. } => Capability::CollectFees,
            Self::RemoveLiquidity { closes: true, .. } => Capability::Exit,
        }
    }

    /// The maximum amounts that the action transfers out of the acting vault.
    pub fn get_outflows(&self) -> &[TokenAmount] {
        match self {
            Self::Spawn { funds: money, .. }
            | Self::Allocate { funds: money, .. }
            | Self::Pay { price: money, .. }
            | Self::Authorize { price: money, .. }
            | Self::Swap { sold: money, .. } => std::slice::from_ref(money),
            Self::AddLiquidity { maxima, .. } => maxima,
            _ => &[],
        }
    }

    /// The payee, if the action is a payment.
    pub fn get_payee(&self) -> Option<Address> {
        match self {
            Self::Pay { payee, .. } | Self::Authorize { payee, .. } => Some(*payee),
            _ => None,
        }
    }

    /// For an action that `approvalAbove` applies to: its route, and the counter-amount that the owner signs.
    pub fn get_approval_route(&self) -> Option<(Route, U256)> {
        match self {
            Self::Authorize { .. } => Some((Route::X402, U256::ZERO)),
            Self::Pay { .. } => Some((Route::Transfer, U256::ZERO)),
            Self::Swap { min_out, .. } => Some((Route::Swap, *min_out)),
            Self::AddLiquidity { maxima, .. } => Some((Route::Liquidity, maxima[1].amount)),
            _ => None,
        }
    }
}
