//! Finds out whether an `operationKey` has been used: by the journal, by its logs, or by the chain's state.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use alloy::primitives::{Address, B256};
use companion_core::authorization::BlockObservation;
use companion_core::error::{ApiError, Code, Result};
use companion_core::evidence::{Evidence, LogPattern};
use companion_core::history::ChainEvent;
use companion_core::names::is_within;
use companion_core::operation::{Operation, OperationHeader};
use companion_core::text::{format_date, quote_text};
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use super::Operations;

/// A paying vault and an `operationKey`.
type PayerKey = (Address, String);

/// Serializes calls that use one key for one paying vault, since each caller has a different id for that key.
#[derive(Default)]
pub(crate) struct KeyLocks(Mutex<HashMap<PayerKey, Weak<AsyncMutex<()>>>>);

/// The vaults whose use of an id counts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KeyScope {
    /// The paying vault alone.
    Payer,
    /// Also the caller's descendants, as far as stored logs show.
    LoggedSubtree,
    /// Also the caller's descendants, whose state is read from the chain if logs are missing.
    Subtree,
}

/// What the chain shows of a key that the journal has no operation for.
pub(super) struct KeyUse {
    /// The header to track the key under. Its arguments are lost, so its fingerprint is zero.
    pub(super) header: OperationHeader,
    observation: BlockObservation,
}

impl KeyLocks {
    pub(super) async fn lock_key(&self, header: &OperationHeader) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock();
            if locks.len() == locks.capacity() {
                locks.retain(|_, lock| lock.strong_count() > 0);
            }
            let entry = locks.entry((header.vault, header.key.clone())).or_default();
            entry.upgrade().unwrap_or_else(|| {
                let lock = Arc::default();
                *entry = Arc::downgrade(&lock);
                lock
            })
        };
        lock.lock_owned().await
    }
}

impl Operations {
    /// The headers that the other callers who may act as the paying node would have for `header.key`.
    pub fn list_other_headers(&self, header: &OperationHeader) -> Result<Vec<OperationHeader>> {
        let tree = self.ledger.get_tree()?;
        let callers = tree.find_node(header.vault).into_iter().flat_map(|actor| tree.iter_lineage(actor));
        let headers = callers.map(|caller| OperationHeader {
            id: self.keys.derive_operation_id(caller.vault, &header.key),
            caller: caller.path.clone(),
            ..header.clone()
        });
        Ok(headers.filter(|other| other.id != header.id).collect())
    }

    /// Finds a use of the id of `header` within `scope`. Where the history is incomplete, the chain's state decides,
    /// never the absence of a log.
    pub(super) async fn find_key_use(&self, header: &OperationHeader, scope: KeyScope) -> Result<Option<KeyUse>> {
        let includes_descendants = scope != KeyScope::Payer;
        let knows_all_keys = self.history.progress.borrow().has_all_keys;
        let logged = self.find_logged_use(header, includes_descendants).await?;
        if logged.is_some() || knows_all_keys {
            return Ok(logged);
        }
        let tree = self.ledger.get_tree()?;
        let descendants =
            tree.nodes().filter(|node| scope == KeyScope::Subtree && is_within(&node.path, &header.caller));
        let vaults: Vec<Address> = [header.vault]
            .into_iter()
            .chain(descendants.map(|node| node.vault).filter(|vault| *vault != header.vault))
            .collect();
        let Some(vault) = self.chain.find_key_user(&vaults, header.id).await? else { return Ok(None) };
        self.history.wait_for_backfill(tree.block.number).await;
        let actor = tree.find_node(vault).map_or_else(|| header.actor.clone(), |node| node.path.clone());
        let unlogged = KeyUse {
            header: OperationHeader { fingerprint: B256::ZERO, vault, actor, ..header.clone() },
            observation: BlockObservation { block: tree.block.number, time: tree.block.timestamp },
        };
        Ok(Some(self.find_logged_use(header, includes_descendants).await?.unwrap_or(unlogged)))
    }

    /// Adds a key that the chain shows as used to the ledger, which tracks it until it is final.
    pub(super) fn adopt_key(&self, KeyUse { header, observation }: KeyUse) {
        self.ledger.update_state(|ledger| ledger.adopt_operation(header, observation, self.ledger.get_unix_time()));
    }

    /// Refuses `request` unless it repeats `earlier`. Where the arguments of `earlier` are lost, its logs must match
    /// `pattern`.
    pub(super) async fn check_replay(
        &self,
        request: &OperationHeader,
        pattern: &LogPattern,
        earlier: &OperationHeader,
    ) -> Result<()> {
        if earlier.fingerprint == request.fingerprint {
            return Ok(());
        }
        if !earlier.fingerprint.is_zero() {
            return Err(build_conflict_error(earlier, &earlier.kind));
        }
        let events = self.get_own_logs(earlier).await?;
        match pattern.compare_replay(&events, self.keys.derive_ephemeral_address(earlier.id)) {
            Some(Evidence::Matching) if earlier.vault == request.vault => Ok(()),
            Some(_) => {
                let ChainEvent { kind, counterparty, asset, amount, .. } = &events[0];
                let logged = format!("\"{}\" of {} with {counterparty},", kind.format_name(), self.chain.network.assets.format_amount(*asset, *amount));
                Err(build_conflict_error(earlier, &logged))
            }
            None => Err(Code::KeyAlreadyUsed.with_message(
                format!(
                    "The chain shows the operationKey {} as used. Its record was lost with the journal, and no log says \
                     what it was used for. This call moved nothing.",
                    quote_text(&request.key)
                ),
                "If this call repeats an earlier one, that one went through. For something new, use a new key.",
            )),
        }
    }

    async fn find_logged_use(&self, header: &OperationHeader, includes_descendants: bool) -> Result<Option<KeyUse>> {
        let tree = self.ledger.get_tree()?;
        let to_key_use = |event: ChainEvent| {
            let actor = tree.find_node(event.vault).filter(|node| is_within(&node.path, &header.caller))?;
            (includes_descendants || actor.vault == header.vault).then(|| KeyUse {
                header: OperationHeader {
                    vault: actor.vault,
                    actor: actor.path.clone(),
                    fingerprint: B256::ZERO,
                    created_at: event.time,
                    ..header.clone()
                },
                observation: BlockObservation { block: event.block, time: event.time },
            })
        };
        Ok(self.journal.list_chain_events(&[header.id]).await?.into_iter().find_map(to_key_use))
    }

    async fn get_own_logs(&self, header: &OperationHeader) -> Result<Vec<ChainEvent>> {
        let mut events = self.journal.list_chain_events(&[header.id]).await?;
        events.retain(|event| event.vault == header.vault);
        Ok(events)
    }

    /// The stored operation with this id. The common case, an unused key, takes one read.
    pub(super) async fn find_stored_operation(&self, id: B256) -> Result<StoredKey> {
        let has_all_keys = self.history.progress.borrow().has_all_keys;
        if has_all_keys && !self.journal.has_key(id).await? {
            return Ok(StoredKey::Unused);
        }
        Ok(self
            .journal
            .load_operation(id)
            .await?
            .map_or(StoredKey::Unknown, |operation| StoredKey::Operation(Arc::new(operation))))
    }
}

/// The result of a journal lookup of an operation id.
pub(super) enum StoredKey {
    Operation(Arc<Operation>),
    /// It has no operation, and the logs or the chain may still show a use.
    Unknown,
    Unused,
}

fn build_conflict_error(earlier: &OperationHeader, purpose: &str) -> ApiError {
    Code::OperationConflict.with_message(
        format!(
            "The operationKey {} was used at {} for {purpose} with other arguments.",
            quote_text(&earlier.key),
            format_date(earlier.created_at)
        ),
        "To retry, repeat the first call exactly; getOperationStatus shows it. For something new, use a new key.",
    )
}
