//! Predicts gas where nothing can be simulated yet.
//!
//! Networks differ mainly in the price of new state, so each prediction is an execution cost plus a count of new
//! bytes, and the price of a byte is measured on the chain.

use super::action::Action;
use super::mandate::Mandate;

/// The price of a byte of code before EIP-8037. The execution costs below include state at that price.
const BASE_STATE_BYTE_GAS: u64 = 200;
/// What EIP-8037 counts for a new storage slot.
const SLOT_BYTES: u64 = 64;
/// What EIP-8037 counts for a new account.
const ACCOUNT_BYTES: u64 = 120;
/// The most gas that the contracts give one sweep or one closing of a position. They tolerate its failure, and under
/// EIP-8037 cannot tell a lack of gas from a token's refusal, so a transaction must have this much to spare.
pub const SWEEP_STIPEND_GAS: u64 = 1_100_000;

/// One chain's price of new state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GasSchedule {
    /// Gas for each new byte.
    pub state_byte_gas: u64,
}

impl Default for GasSchedule {
    fn default() -> Self {
        Self { state_byte_gas: BASE_STATE_BYTE_GAS }
    }
}

impl GasSchedule {
    /// The gas limit that a relayed `action` needs, which is somewhat above what it uses. Zero if it is not relayed.
    pub fn estimate_action_limit(self, action: &Action) -> u64 {
        let used = match action {
            Action::Authorize { .. } => return 0,
            Action::Spawn { mandate, .. } => self.estimate_gas(222_000, 430) + self.estimate_mandate(mandate),
            Action::Tighten { mandate, .. } => self.estimate_gas(154_000, 235) + self.estimate_mandate(mandate),
            Action::Reclaim { targets } => self.estimate_gas(80_000, 2 * SLOT_BYTES) + 60_000 * targets.len() as u64,
            Action::Swap { .. } | Action::RemoveLiquidity { .. } => self.estimate_gas(200_000, 4 * SLOT_BYTES),
            Action::AddLiquidity { .. } => self.estimate_gas(350_000, 10 * SLOT_BYTES),
            Action::Allocate { .. } | Action::Pay { .. } | Action::Revoke { .. } => {
                self.estimate_gas(110_000, 2 * SLOT_BYTES)
            }
        };
        used + used / 5 + 60_000
    }

    /// The gas of creating a funded child with `perDay`. Default allowances and low-gas warnings are multiples of it.
    pub fn estimate_child_gas(self) -> u64 {
        self.estimate_gas(247_000, 430 + SLOT_BYTES)
    }

    /// The gas of creating and funding a tree, with a permit and the operator's first ether.
    pub fn estimate_tree_creation(self, mandate: &Mandate) -> u64 {
        self.estimate_gas(520_000, 1340) + self.estimate_mandate(mandate)
    }

    /// The gas of deploying a contract whose init code has `code_size` bytes.
    pub fn estimate_deployment(self, code_size: u64) -> u64 {
        self.estimate_gas(60_000 + 222 * code_size, code_size + ACCOUNT_BYTES)
    }

    /// The most gas that one sweep of a token uses, to a recipient that has none of it.
    pub fn estimate_sweep(self) -> u64 {
        self.estimate_gas(70_000, SLOT_BYTES)
    }

    /// The additional gas of storing the payee list and the schedules of `mandate`.
    fn estimate_mandate(self, mandate: &Mandate) -> u64 {
        let payee_count = mandate.payees.as_ref().map_or(0, |payees| payees.len() as u64);
        let schedule_count = mandate.limits.values().filter(|limit| limit.per_day.is_some()).count() as u64;
        payee_count * self.estimate_gas(6_000, 20) + schedule_count * self.estimate_gas(25_000, SLOT_BYTES)
    }

    fn estimate_gas(self, base_gas: u64, new_bytes: u64) -> u64 {
        base_gas + new_bytes * self.state_byte_gas.saturating_sub(BASE_STATE_BYTE_GAS)
    }
}
