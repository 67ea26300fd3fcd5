//! The states of an operation, and their stored form.

use alloy_primitives::{Address, U256};
use serde::{Deserialize, Serialize};

use crate::authorization::TrackedAuthorization;
use crate::error::ApiError;
use crate::evidence::Evidence;

/// Only `Unadmitted` has transitions. An admitted operation is ended by the chain, through its authorizations.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredState", into = "StoredState")]
pub enum OperationState {
    /// It waits for its seller's offer, the policy or the owner. It holds no funds.
    Unadmitted,
    /// It holds its funds, and may have been signed.
    Admitted(Admission),
    /// It ended because nothing had to be paid or done.
    Free,
    /// It ended with this error, and nothing was signed.
    Refused(ApiError),
}

/// The values that were fixed when the policy admitted an operation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Admission {
    /// The vault's own signature.
    pub spend: TrackedAuthorization,
    /// The tree's epoch that it is signed for.
    pub epoch: u32,
    /// The child of the root whose gas allowance pays; `None` for the root itself.
    pub branch: Option<Address>,
    /// Wei counted against the allowance until the real cost is known.
    pub gas_reserved: U256,
    /// Wei that its relays have cost.
    pub gas_paid: U256,
    /// Whether the use of the key was this operation's. It has a meaning only while `spend` is used.
    #[serde(default, skip_serializing_if = "Evidence::is_assumed")]
    pub evidence: Evidence,
}

/// The journal's form of `OperationState`. At most one field is set.
#[derive(Serialize, Deserialize)]
struct StoredState {
    admission: Option<Admission>,
    ending: Option<UnsignedOutcome>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum UnsignedOutcome {
    Free,
    Refused(ApiError),
}

impl OperationState {
    /// The admission, in state `Admitted`.
    pub fn as_admission(&self) -> Option<&Admission> {
        if let Self::Admitted(admission) = self { Some(admission) } else { None }
    }

    /// The mutable admission, in state `Admitted`.
    pub fn as_admission_mut(&mut self) -> Option<&mut Admission> {
        if let Self::Admitted(admission) = self { Some(admission) } else { None }
    }

    /// Whether the operation may have been signed.
    pub fn is_admitted(&self) -> bool {
        matches!(self, Self::Admitted(_))
    }
}

impl From<StoredState> for OperationState {
    fn from(stored: StoredState) -> Self {
        match (stored.admission, stored.ending) {
            (Some(admission), _) => Self::Admitted(admission),
            (None, Some(UnsignedOutcome::Free)) => Self::Free,
            (None, Some(UnsignedOutcome::Refused(error))) => Self::Refused(error),
            (None, None) => Self::Unadmitted,
        }
    }
}

impl From<OperationState> for StoredState {
    fn from(state: OperationState) -> Self {
        let (admission, ending) = match state {
            OperationState::Unadmitted => (None, None),
            OperationState::Admitted(admission) => (Some(admission), None),
            OperationState::Free => (None, Some(UnsignedOutcome::Free)),
            OperationState::Refused(error) => (None, Some(UnsignedOutcome::Refused(error))),
        };
        Self { admission, ending }
    }
}
