//! What a node may do.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::{Address, U256};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The latest expiry that fits on chain, which stands for "never".
pub const NEVER: u64 = (1 << 40) - 1;
/// The most assets that a tree can ever have.
pub const MAX_ASSETS: usize = 4;
/// The longest payee list.
pub const MAX_PAYEES: usize = 64;

/// One node's own rights. An action must also pass the mandate of every ancestor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mandate {
    /// The kinds of action allowed.
    pub capabilities: BTreeSet<Capability>,
    /// The first Unix second at which the mandate is expired.
    pub expires_at: u64,
    /// The allowed assets.
    pub limits: BTreeMap<Address, Limit>,
    /// When set, the only addresses that may be paid.
    pub payees: Option<BTreeSet<Address>>,
}

/// One asset's limits, all inclusive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    /// The most that one action may move.
    pub max_per_action: U256,
    /// Above this, the owner must approve.
    pub approval_above: Option<U256>,
    /// The maximum outflow of this one vault in 24 hours.
    pub per_day: Option<U256>,
}

// The variants are in the order of their bits on chain, and carry no docs so that the schema is a plain enum.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Capability {
    Delegate,
    Pay,
    Swap,
    LpManage,
    CollectFees,
    Exit,
    Restrict,
    Reclaim,
}

/// Reads one kind of limit.
pub type LimitGetter = fn(&Limit) -> Option<U256>;

impl Limit {
    /// Each kind of limit, by the name that users write.
    pub const KINDS: [(&str, LimitGetter); 3] = [
        ("maxPerAction", |limit| Some(limit.max_per_action)),
        ("approvalAbove", |limit| limit.approval_above),
        ("perDay", |limit| limit.per_day),
    ];
}

impl Capability {
    /// Every capability.
    pub const ALL: [Self; 8] = {
        use Capability::*;
        [Delegate, Pay, Swap, LpManage, CollectFees, Exit, Restrict, Reclaim]
    };
}

impl std::fmt::Display for Capability {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Mandate {
    /// The intersection of this mandate with `ancestor`. `perDay` is not inherited, since it applies to one vault.
    pub fn intersect_with_ancestor(mut self, ancestor: &Self) -> Self {
        self.capabilities.retain(|capability| ancestor.capabilities.contains(capability));
        self.expires_at = self.expires_at.min(ancestor.expires_at);
        self.limits.retain(|asset, limit| {
            let Some(above) = ancestor.limits.get(asset) else { return false };
            limit.max_per_action = limit.max_per_action.min(above.max_per_action);
            limit.approval_above = limit.approval_above.into_iter().chain(above.approval_above).min();
            true
        });
        self.payees = match (self.payees, &ancestor.payees) {
            (Some(own), Some(above)) => Some(&own & above),
            (own, above) => own.or_else(|| above.clone()),
        };
        self
    }

    /// The `perDay` of an asset, if it has one.
    pub fn get_per_day(&self, asset: Address) -> Option<U256> {
        self.limits.get(&asset)?.per_day
    }
}
