//! The ledger behind the one lock that orders admissions and snapshots. Nothing renders or does I/O under that lock.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use alloy::primitives::{Address, B256};
use companion_chain::Chain;
use companion_core::DAY;
use companion_core::authorization::MAX_VALIDITY_SECONDS;
use companion_core::error::{ApiError, Code, Result};
use companion_core::gas::GasSchedule;
use companion_core::history::Event;
use companion_core::ledger::{Change, Ledger, PersistenceAction, RestoredState};
use companion_core::operation::{Operation, OperationState};
use companion_core::policy::guardrails::Guardrails;
use companion_core::policy::{Policy, Rules};
use companion_core::tree::Tree;
use companion_signer::Keys;
use companion_store::journal::{Journal, Write};
use tokio::sync::watch;

use crate::polls::get_max_snapshot_age;
use crate::{Settings, events};

const FINALIZED_META: &str = "finalized";
/// The window of the 24-hour rule: one day, plus the longest validity of a signature made in that day.
pub(crate) const RECENT_SPAN: Duration = Duration::from_secs(DAY + MAX_VALIDITY_SECONDS);

/// The ledger, shared between tasks. Each change is queued for the journal and published to the operation's waiters.
pub struct SharedLedger {
    settings: Arc<Settings>,
    journal: Arc<Journal>,
    /// A panic under this lock poisons it, which stops all signing.
    pub(crate) core: Mutex<Core>,
    /// The root's vault, once the home has one.
    pub(crate) root: OnceLock<Address>,
}

pub(crate) struct Core {
    pub(crate) ledger: Ledger,
    /// One slot per active operation id, from before the journal lookup until the final state is stored.
    pub(crate) slots: HashMap<B256, watch::Sender<Slot>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Slot {
    Reserved,
    Open(Arc<Operation>),
    /// The key is unused, because the operation was refused or never began.
    Released(Option<ApiError>),
}

impl SharedLedger {
    /// Restores the open operations and the spending totals from `journal`.
    pub(crate) async fn restore_state(
        settings: Arc<Settings>,
        journal: Arc<Journal>,
        chain: &Chain,
        keys: &Keys,
        root: Option<Address>,
    ) -> Result<Self> {
        let restored = RestoredState {
            operations: journal.load_open_operations().await?,
            outflows: journal.load_outflows((settings.clock)() - RECENT_SPAN.as_secs(), false).await?,
            gas: journal.load_gas_charges().await?,
            // A local chain may restart from an earlier state, and would never be followed again.
            finalized: journal.load_meta(FINALIZED_META).await?.filter(|_| !settings.is_dev).unwrap_or(0),
        };
        let rules = Rules {
            assets: chain.network.assets.clone(),
            guardrails: Guardrails::from_load_error("The guardrails have not been read yet.".into()),
            services: settings.services.clone(),
            approval_salt: keys.compute_mac("approvals"),
            child_gas_wei: settings.child_gas_wei,
            intent_window: if settings.is_dev { 60 } else { MAX_VALIDITY_SECONDS },
        };
        let ledger = Ledger::new(rules, get_max_snapshot_age(chain), restored);
        let slots =
            ledger.iter_operations().map(|it| (it.header.id, watch::Sender::new(Slot::Open(it.clone())))).collect();
        let root = root.map_or_else(OnceLock::new, OnceLock::from);
        Ok(Self { settings, journal, core: Mutex::new(Core { ledger, slots }), root })
    }

    /// The Unix time in seconds, by the clock of the settings.
    pub fn get_unix_time(&self) -> u64 {
        (self.settings.clock)()
    }

    /// The Unix time from which outflows may still count against the 24-hour rule.
    pub(crate) fn get_recent_start(&self) -> u64 {
        self.get_unix_time() - RECENT_SPAN.as_secs()
    }

    /// The root's vault, once the home has one.
    pub fn get_root(&self) -> Option<Address> {
        self.root.get().copied()
    }

    /// The tree of the latest snapshot, of any age, without an RPC request.
    pub fn get_tree(&self) -> Result<Arc<Tree>> {
        if self.get_root().is_none() {
            return Err(Code::NoRoot.with_message(
                "This daemon has no tree of vaults yet.",
                "Call getCapitalSetup for the next step, or ask the user to run `companion setup`.",
            ));
        }
        self.read_state(|ledger| {
            ledger.get_tree().map_or_else(|| ledger.get_fresh_tree(self.get_unix_time()), Ok).cloned()
        })
    }

    /// The Unix time, in seconds, at which limits are evaluated.
    pub fn get_policy_time(&self) -> u64 {
        self.read_state(|ledger| ledger.get_current_time(self.get_unix_time()))
    }

    /// The chain's price of new state, as last measured.
    pub fn get_gas_schedule(&self) -> GasSchedule {
        self.read_state(Ledger::get_gas_schedule)
    }

    /// Runs `read` under the ledger's lock.
    pub fn read_state<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.lock_core().ledger)
    }

    /// Runs `evaluate` on the policy. Fails if the snapshot is too old to authorize spending.
    pub fn with_policy<T>(&self, evaluate: impl FnOnce(&Policy<'_>) -> Result<T>) -> Result<T> {
        self.read_state(|ledger| {
            evaluate(&ledger.build_policy(ledger.get_fresh_tree(self.get_unix_time())?, self.get_unix_time()))
        })
    }

    /// Fails unless writes are enabled and the journal is writable.
    pub fn check_writable(&self) -> Result<()> {
        if !self.settings.writes_enabled {
            return Err(Code::WritesDisabled.with_message(
                "The daemon is read-only, so nothing was signed.",
                "Ask the user to restart it with --enable-sepolia-writes on Sepolia or Base Sepolia, or with --dev.",
            ));
        }
        self.journal.check_writable()
    }

    /// Changes the ledger. Its changes are queued for the journal under the same lock, and so in the same order.
    pub(crate) fn update_state<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let core = &mut *self.lock_core();
        let finalized = core.ledger.finalized();
        let outcome = change(&mut core.ledger);
        let changes = core.ledger.take_changes();
        let mut writes = Vec::new();
        if !changes.is_empty() && core.ledger.finalized() > finalized {
            writes.push(Write::from_meta(FINALIZED_META, &core.ledger.finalized()));
        }
        changes.iter().for_each(|change| writes.extend(self.build_writes(change)));
        self.journal.enqueue_writes(writes);
        for Change { operation, persistence, .. } in changes {
            let Some(slot) = core.slots.get(&operation.header.id) else { continue };
            slot.send_replace(match (persistence, &operation.state) {
                (PersistenceAction::Discard, OperationState::Refused(error)) => Slot::Released(Some(error.clone())),
                _ => Slot::Open(operation),
            });
        }
        outcome
    }

    fn build_writes(&self, change: &Change) -> Vec<Write> {
        match change.persistence {
            PersistenceAction::Skip => Vec::new(),
            PersistenceAction::Discard => {
                change.stored.iter().map(|operation| Write::Discard(operation.header.id)).collect()
            }

            PersistenceAction::Save => {
                let events = events::list_event_kinds(change).map(|kind| {
                    let (operation, describe) = (change.operation.clone(), self.settings.describe_operation.clone());
                    let build_event =
                        move || Event { kind, scope: operation.header.caller.clone(), details: describe(&operation) };
                    Write::DeferredEvent(Box::new(build_event))
                });
                std::iter::once(Write::Operation(change.operation.clone())).chain(events).collect()
            }
        }
    }

    pub(crate) fn lock_core(&self) -> MutexGuard<'_, Core> {
        self.core.lock().expect("a money invariant broke, so nothing more is signed")
    }
}

impl Slot {
    pub(crate) fn get_operation(&self) -> Option<Arc<Operation>> {
        match self {
            Self::Open(operation) => Some(operation.clone()),
            Self::Reserved | Self::Released(_) => None,
        }
    }
}
