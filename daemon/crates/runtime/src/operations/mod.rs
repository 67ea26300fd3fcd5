//! Reserves an `operationKey` exactly once, and waits a bounded time for the operation's outcome.

mod delivery;
mod driver;
mod probe;
mod replay;

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use alloy::primitives::B256;
use companion_chain::Chain;
use companion_core::error::Result;
use companion_core::evidence::LogPattern;
use companion_core::ledger::DurabilityLevel;
use companion_core::operation::{Operation, OperationHeader, Status, Step};
use companion_payments::request_limiter::RequestPermit;
use companion_signer::Keys;
use companion_store::journal::Journal;
use futures_util::future::try_join_all;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use self::replay::{KeyLocks, KeyScope, KeyUse, StoredKey};
use crate::Settings;
use crate::content::ContentStore;
use crate::history::History;
use crate::polls::PollScheduler;
use crate::sellers::SellerClient;
use crate::sender::SenderHandle;
use crate::shared_ledger::{SharedLedger, Slot};

/// Even a caller with a zero timeout waits up to this long for a refusal, which leaves its key unused, or for the
/// content.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(2);

/// Starts operations and finds them by key. Each open operation has a driver task.
pub struct Operations {
    pub(crate) settings: Arc<Settings>,
    pub(crate) chain: Arc<Chain>,
    pub(crate) journal: Arc<Journal>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) ledger: Arc<SharedLedger>,
    pub(crate) polls: Arc<PollScheduler>,
    pub(crate) history: Arc<History>,
    pub(crate) sender: Arc<SenderHandle>,
    pub(crate) sellers: Arc<SellerClient>,
    pub(crate) contents: Arc<ContentStore>,
    pub(crate) key_locks: KeyLocks,
}

/// The state of an operation when a call returns.
#[derive(Debug)]
pub struct Outcome {
    /// The operation, as stored in the journal.
    pub operation: Arc<Operation>,
    /// Whether its key had been used before this call.
    pub replayed: bool,
}

/// The exclusive right to look up a key and start its operation. Dropping it releases the key to the next caller.
struct Reservation<'a> {
    services: &'a Operations,
    id: B256,
    slot: watch::Receiver<Slot>,
    is_used: bool,
    request_permit: Option<RequestPermit>,
}

/// The state of one operation id.
enum KeyState<'a> {
    /// An operation in progress.
    Open(Arc<Operation>, watch::Receiver<Slot>),
    /// An operation that is done.
    Stored(Arc<Operation>),
    /// The chain shows a use that the journal has no operation for.
    UsedOnChain(Box<KeyUse>, Reservation<'a>),
    Unused(Reservation<'a>),
}

/// When a caller stops waiting for an operation that is not answered yet.
#[derive(Clone, Copy, PartialEq)]
enum WaitMode {
    /// The call that started the operation: stops at the deadline, a pending approval or a seller error.
    FirstCall,
    /// A retry of the first call: stops at the deadline or a pending approval.
    Replay,
    /// A status query: stops only at the deadline.
    Status,
}

impl KeyState<'_> {
    fn get_header(&self) -> Option<&OperationHeader> {
        match self {
            Self::Open(operation, _) | Self::Stored(operation) => Some(&operation.header),
            Self::UsedOnChain(key_use, _) => Some(&key_use.header),
            Self::Unused(_) => None,
        }
    }
}

impl Operations {
    /// Starts a driver for each operation that the journal restored.
    pub(crate) fn resume_operations(self: &Arc<Self>) {
        let slots: Vec<_> = self.ledger.lock_core().slots.iter().map(|(id, slot)| (*id, slot.subscribe())).collect();
        slots.into_iter().for_each(|(id, slot)| driver::spawn_driver(self, id, slot, None, true));
    }

    /// Returns the operation that has the key of `header`, or starts the one that `plan` builds. `plan` runs only for a
    /// new key, so a retry is never evaluated against a state that its first attempt changed. `pattern` matches the
    /// operation's logs, and identifies a retry after a lost journal.
    pub async fn submit_operation(
        self: &Arc<Self>,
        header: OperationHeader,
        pattern: &LogPattern,
        plan: impl Future<Output = Result<Operation>>,
        timeout: Duration,
    ) -> Result<Outcome> {
        let deadline = Instant::now() + timeout;
        let key_lock = self.key_locks.lock_key(&header).await;
        // No reservation is held while another is waited for, which could deadlock with a call for another vault.
        let of_other_caller = self.find_other_caller_header(&header).await?;
        let mut state = self.get_key_state(&header, KeyScope::LoggedSubtree).await?;
        if let (KeyState::Unused(_), Some(other)) = (&state, of_other_caller) {
            drop(state);
            let other_state = self.get_key_state(&other, KeyScope::Payer).await?;
            state = if other_state.get_header().is_some() {
                other_state
            } else {
                // That call was refused meanwhile.
                drop(other_state);
                self.get_key_state(&header, KeyScope::LoggedSubtree).await?
            };
        }
        if let KeyState::Unused(mut reservation) = state {
            self.ledger.check_writable()?;
            let operation = plan.await?;
            if operation.purchase.is_some() {
                reservation.request_permit = Some(self.sellers.request_limiter.acquire_permit(&header.caller)?);
            }
            {
                let core = &mut *self.ledger.lock_core();
                core.slots[&header.id].send_replace(Slot::Open(core.ledger.register_operation(operation)));
            }
            let slot = reservation.spawn_driver(self);
            drop(key_lock);
            return Ok(Outcome {
                operation: self.wait_for_outcome(slot, deadline, WaitMode::FirstCall).await?,
                replayed: false,
            });
        }
        drop(key_lock);
        self.check_replay(&header, pattern, state.get_header().expect("the key is used")).await?;
        let operation = self.wait_for_key(state, deadline, WaitMode::Replay).await?.expect("the key is used");
        Ok(Outcome { operation, replayed: true })
    }

    /// The operation with `header.id`, once it is answered or `timeout` has elapsed.
    pub async fn find_operation(
        self: &Arc<Self>,
        header: OperationHeader,
        timeout: Duration,
    ) -> Result<Option<Arc<Operation>>> {
        let deadline = Instant::now() + timeout;
        self.wait_for_key(self.get_key_state(&header, KeyScope::Subtree).await?, deadline, WaitMode::Status).await
    }

    /// The header under which another caller has used `header.key` for the same paying vault.
    pub async fn find_other_caller_header(&self, header: &OperationHeader) -> Result<Option<OperationHeader>> {
        let check = async |other: OperationHeader| {
            let is_used = self
                .get_key_state(&other, KeyScope::Payer)
                .await?
                .get_header()
                .is_some_and(|it| it.vault == header.vault);
            Result::<_>::Ok(is_used.then_some(other))
        };
        Ok(try_join_all(self.list_other_headers(header)?.into_iter().map(check)).await?.into_iter().flatten().next())
    }

    async fn get_key_state(&self, header: &OperationHeader, scope: KeyScope) -> Result<KeyState<'_>> {
        let reservation = loop {
            let mut slot = match self.reserve_key(header.id) {
                Ok(reservation) => break reservation,
                Err(taken) => taken,
            };
            if let Some(operation) = wait_until_open(&mut slot).await {
                return Ok(KeyState::Open(operation, slot));
            }
            // The slot is removed once the refused attempt is deleted from the journal.
            self.journal.flush_writes().await?;
            while slot.changed().await.is_ok() {}
        };
        Ok(match self.find_stored_operation(header.id).await? {
            StoredKey::Operation(operation) => KeyState::Stored(operation),
            StoredKey::Unused => KeyState::Unused(reservation),
            StoredKey::Unknown => match self.find_key_use(header, scope).await? {
                Some(key_use) => KeyState::UsedOnChain(Box::new(key_use), reservation),
                None => KeyState::Unused(reservation),
            },
        })
    }

    /// Waits for the operation of a used key. `None` if `state` is `Unused`.
    async fn wait_for_key(
        self: &Arc<Self>,
        state: KeyState<'_>,
        deadline: Instant,
        mode: WaitMode,
    ) -> Result<Option<Arc<Operation>>> {
        let slot = match state {
            KeyState::Unused(_) => return Ok(None),
            KeyState::Stored(operation) => return Ok(Some(operation)),
            KeyState::Open(_, slot) => slot,
            KeyState::UsedOnChain(key_use, reservation) => {
                self.adopt_key(*key_use);
                reservation.spawn_driver(self)
            }
        };
        self.wait_for_outcome(slot, deadline, mode).await.map(Some)
    }

    /// Reserves `id`, or returns the existing slot as the error.
    fn reserve_key(&self, id: B256) -> Result<Reservation<'_>, watch::Receiver<Slot>> {
        match self.ledger.lock_core().slots.entry(id) {
            Entry::Occupied(taken) => Err(taken.get().subscribe()),
            Entry::Vacant(free) => {
                let slot = free.insert(watch::Sender::new(Slot::Reserved)).subscribe();
                Ok(Reservation { services: self, id, slot, is_used: false, request_permit: None })
            }
        }
    }

    async fn wait_for_outcome(
        &self,
        mut slot: watch::Receiver<Slot>,
        deadline: Instant,
        mode: WaitMode,
    ) -> Result<Arc<Operation>> {
        let stops_at_approval = mode != WaitMode::Status;
        let is_past =
            |slot: &Slot, is_ongoing: &dyn Fn(&Operation) -> bool| !matches!(slot, Slot::Open(it) if is_ongoing(it));
        let is_unadmitted = |operation: &Operation| matches!(operation.get_next_step(), Step::Probe | Step::Admit);
        let is_unanswered = |operation: &Operation| {
            !(operation.has_result() || stops_at_approval && operation.get_status() == Status::AwaitingApproval)
        };
        let is_starting = |it: &Operation| {
            is_unadmitted(it) || matches!(it.get_next_step(), Step::Deliver(_)) && it.last_error.is_none()
        };
        let min_deadline = Instant::now() + if stops_at_approval { ADMISSION_TIMEOUT } else { Duration::ZERO };
        let _ = timeout_at(min_deadline, slot.wait_for(|slot| is_past(slot, &is_starting))).await.is_ok();
        let is_unrefused =
            |it: &Operation| is_unanswered(it) && (mode != WaitMode::FirstCall || it.get_seller_error().is_none());
        let waited = async {
            let _ = slot.wait_for(|slot| is_past(slot, &is_unrefused)).await.is_ok();
            // The seller may have settled before it returned an error, which one more poll shows.
            if !is_past(&slot.borrow(), &is_unanswered) {
                self.polls.refresh_snapshot().await;
                let is_settling = |it: &Operation| {
                    is_unanswered(it)
                        && it.get_seller_authorization().is_some_and(|authorization| authorization.is_used())
                };
                let _ = slot.wait_for(|slot| is_past(slot, &is_settling)).await.is_ok();
            }
        };
        tokio::select! {
            _ = timeout_at(deadline, waited) => {}
            () = self.journal.wait_for_failure() => {}
        }
        // Once a caller has seen it, it must reach a final state, also after a crash.
        let seen = slot.borrow().get_operation();
        if let Some(operation) = seen.filter(|operation| is_unadmitted(operation)) {
            self.ledger.update_state(|ledger| ledger.raise_durability(operation.header.id, DurabilityLevel::Permanent));
        }
        let outcome = match &*slot.borrow() {
            Slot::Open(operation) => Ok(operation.clone()),
            Slot::Released(Some(error)) => Err(error.clone()),
            Slot::Reserved | Slot::Released(None) => {
                unreachable!("the slot was open, and is released only by a refusal")
            }
        };
        // A refusal waits too: until its record is off the disk, a restart could still resume it.
        let Err(mut journal_error) = self.journal.flush_writes().await else { return outcome };
        // The key is taken, so this must not read like a refusal.
        journal_error.hint =
            "It goes on once the journal can be written. Ask again with the same operationKey, never a new one.".into();
        match outcome.ok().filter(|operation| operation.get_status() == Status::Pending) {
            Some(operation) => {
                Ok(Arc::new(Operation { last_error: Some(journal_error), ..Operation::clone(&operation) }))
            }
            None => Err(journal_error),
        }
    }
}

impl Reservation<'_> {
    /// Transfers the slot to a new driver task, which runs the operation to completion.
    fn spawn_driver(mut self, services: &Arc<Operations>) -> watch::Receiver<Slot> {
        self.is_used = true;
        driver::spawn_driver(services, self.id, self.slot.clone(), self.request_permit.take(), false);
        self.slot.clone()
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if !self.is_used
            && let Ok(mut core) = self.services.ledger.core.lock()
            && let Some(slot) = core.slots.remove(&self.id)
        {
            slot.send_replace(Slot::Released(None));
        }
    }
}

/// Waits until `slot` leaves `Reserved`, and returns its operation. `None` if the reservation was released.
async fn wait_until_open(slot: &mut watch::Receiver<Slot>) -> Option<Arc<Operation>> {
    slot.wait_for(|slot| !matches!(slot, Slot::Reserved)).await.ok()?.get_operation()
}
