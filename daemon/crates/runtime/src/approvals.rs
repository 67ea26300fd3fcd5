//! The owner's decisions. Only their signature counts: an agent with a shell can read every token.

use std::sync::Arc;

use alloy::primitives::Bytes;
use companion_chain::Chain;
use companion_contracts::v1::Eip712Message;
use companion_core::approval::{Approval, Decision, OwnerMessage};
use companion_core::error::{Code, Result};
use companion_core::names::is_within;
use companion_core::operation::Operation;
use companion_core::text::quote_text;
use companion_core::tree::Tree;
use companion_store::journal::Journal;

use crate::shared_ledger::SharedLedger;

const MAX_DECIDED_APPROVALS: u32 = 50;

/// Lists and decides approvals.
pub struct Approvals {
    pub(crate) chain: Arc<Chain>,
    pub(crate) journal: Arc<Journal>,
    pub(crate) ledger: Arc<SharedLedger>,
}

impl Approvals {
    /// An approval with its operation.
    pub async fn get_approval(&self, id: &str) -> Result<(Arc<Operation>, Approval)> {
        let operation = match self.ledger.read_state(|ledger| ledger.find_by_approval(id).cloned()) {
            Some(operation) => Some(operation),
            None => {
                self.journal.flush_writes().await?;
                self.journal.find_by_approval(id).await?.map(Arc::new)
            }
        };
        let found =
            operation.and_then(|it| Some((it.approvals.iter().find(|approval| approval.id == id)?.clone(), it)));
        found.map(|(approval, operation)| (operation, approval)).ok_or_else(|| {
            Code::NotFound
                .with_message(format!("There is no approval {}.", quote_text(id)), "`companion approvals` lists them.")
        })
    }

    /// The approvals visible to the node `viewer`: the pending ones, oldest first, then with `with_decided` the latest
    /// decided ones.
    pub async fn list_approvals(&self, viewer: &str, with_decided: bool) -> Result<Vec<(Arc<Operation>, Approval)>> {
        let mut pending: Vec<Arc<Operation>> = self.ledger.read_state(|ledger| {
            ledger.iter_operations().filter(|it| it.get_pending_approval().is_some()).cloned().collect()
        });
        pending.sort_by_key(|operation| operation.header.created_at);
        let recent =
            if with_decided { self.journal.list_recent_approvals(MAX_DECIDED_APPROVALS).await? } else { Vec::new() };
        let mut listed: Vec<_> =
            pending.into_iter().filter_map(|it| Some((it.clone(), it.get_pending_approval()?.clone()))).collect();
        for operation in recent.into_iter().map(Arc::new) {
            let decided = operation.approvals.iter().rev().filter(|approval| approval.decision.is_some());
            listed.extend(decided.map(|approval| (operation.clone(), approval.clone())));
        }
        listed.retain(|(operation, _)| is_within(&operation.header.caller, viewer));
        Ok(listed)
    }

    /// Approves or rejects approval `id`, if `signature` is the owner's signature of that decision.
    pub async fn decide_approval(
        &self,
        id: &str,
        approves: bool,
        signature: Bytes,
    ) -> Result<(Arc<Operation>, Approval)> {
        let (operation, approval) = self.get_approval(id).await?;
        let message = if approves { approval.message.clone() } else { operation.build_rejection(&approval) };
        let signature = verify_owner_signature(&self.chain, &*self.ledger.get_tree()?, &message, signature).await?;
        self.journal.check_writable()?;
        let decision = if approves { Decision::Approved(signature) } else { Decision::Rejected };
        let decided =
            self.ledger.update_state(|ledger| ledger.decide_approval(id, decision, self.ledger.get_unix_time()));
        self.journal.flush_writes().await?;
        let (operation, approval) = self.get_approval(id).await?;
        // Repeating the same decision succeeds.
        if approval.get_state() != if approves { "approved" } else { "rejected" } {
            decided.map_err(|error| {
                error.code.with_message(format!("Approval {id} is already {}.", approval.get_state()), error.hint)
            })?;
        }
        Ok((operation, approval))
    }

    /// Cancels the pending approvals of the node at `subtree_path` and of its descendants.
    pub async fn cancel_approvals(&self, subtree_path: &str) -> Result<()> {
        self.ledger.update_state(|ledger| {
            ledger.cancel_approvals(|path| is_within(path, subtree_path), self.ledger.get_unix_time())
        });
        self.journal.flush_writes().await
    }
}

/// Fails with `Forbidden` unless the owner signed `message`. Returns `signature` in the form the contracts accept.
pub(crate) async fn verify_owner_signature(
    chain: &Chain,
    tree: &Tree,
    message: &OwnerMessage,
    signature: Bytes,
) -> Result<Bytes> {
    let (owner, digest) = (tree.info.owner, message.compute_digest(&chain.get_controller_domain()));
    chain.verify_signature(owner, digest, signature).await?.ok_or_else(|| {
        Code::Forbidden
            .with_message(format!("That is not a signature of the owner, {owner}."), "Sign with the owner's wallet.")
    })
}
