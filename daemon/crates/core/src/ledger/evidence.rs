//! Applies the result of comparing an operation with the logs of its key.

use alloy_primitives::B256;

use super::Ledger;
use crate::authorization::TrackedAuthorization;
use crate::evidence::Evidence;
use crate::operation::Operation;

impl Ledger {
    /// The operations whose key is used and whose logs have not been seen to match.
    pub fn list_unverified(&self) -> impl Iterator<Item = &std::sync::Arc<Operation>> {
        self.iter_operations().filter(|operation| {
            operation.action.is_some()
                && operation.get_vault_authorization().is_some_and(TrackedAuthorization::is_used)
                && operation.get_evidence() != Evidence::Matching
        })
    }

    /// Records what the logs show for operation `id`. Ignored if a reorg has made its key unused meanwhile, or if its
    /// status is final.
    pub fn set_evidence(&mut self, id: B256, evidence: Evidence) {
        self.update_operation(id, |operation| {
            let is_final = operation.is_final();
            if let Some(admission) = operation.state.as_admission_mut().filter(|it| it.spend.is_used() && !is_final) {
                admission.evidence = evidence;
            }
        });
    }

    /// Makes every matching operation be compared again, after a reorg has removed stored logs.
    pub fn invalidate_evidence(&mut self) {
        let matching = self.iter_operations().filter(|operation| operation.get_evidence() == Evidence::Matching);
        for id in matching.map(|operation| operation.header.id).collect::<Vec<_>>() {
            self.set_evidence(id, Evidence::Assumed);
        }
    }
}

/// Requires a new comparison when the key of `operation` has become used, or unused through a reorg.
pub(super) fn reset_stale_evidence(operation: &mut Operation, was_used: bool) {
    // An adopted key has no terms to compare.
    let has_terms = operation.action.is_some();
    if let Some(admission) = operation.state.as_admission_mut().filter(|it| has_terms && it.spend.is_used() != was_used)
    {
        admission.evidence = if was_used { Evidence::Assumed } else { Evidence::Unchecked };
    }
}
