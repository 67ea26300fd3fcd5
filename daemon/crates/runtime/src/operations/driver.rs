//! One task for each open operation. The daemon owns the work, so a dropped connection cancels nothing.

use std::sync::Arc;

use alloy::primitives::B256;
use companion_core::action::Action;
use companion_core::error::{Code, Result};
use companion_core::ledger::Ledger;
use companion_core::operation::{Operation, Step};
use companion_payments::request_limiter::RequestPermit;
use companion_payments::schemes::find_scheme;
use companion_platform::limiter::Permit;
use companion_platform::tasks::spawn_critical_task;
use tokio::sync::watch;
use tracing::Instrument;

use super::Operations;
use crate::sellers::get_purchase;
use crate::shared_ledger::Slot;

pub(super) struct Driver {
    pub(super) services: Arc<Operations>,
    pub(super) id: B256,
    pub(super) slot: watch::Receiver<Slot>,
    /// Held while a purchase sends requests to its seller.
    pub(super) request_permit: Option<RequestPermit>,
    /// Whether the next request may already have been sent, before a restart.
    pub(super) may_have_sent: bool,
    /// Held from the probe to the end of the paid request, so that a signed payment never waits for a connection.
    connection: Option<Permit>,
    /// Whether the purchase's terms come from a probe that has just ended.
    pub(super) has_fresh_terms: bool,
    /// Whether it retries during a chain outage, because no caller is waiting who could retry.
    retries_on_outage: bool,
}

pub(super) fn spawn_driver(
    services: &Arc<Operations>,
    id: B256,
    slot: watch::Receiver<Slot>,
    request_permit: Option<RequestPermit>,
    is_resumed: bool,
) {
    let operation = slot.borrow().get_operation();
    let step = operation.as_ref().map(|operation| operation.get_next_step());
    // The key is the caller's text, so it is logged in quotes.
    let span = tracing::info_span!("operation", key = operation.map(|it| tracing::field::debug(it.header.key.clone())));
    let may_have_sent = is_resumed && matches!(step, Some(Step::Probe | Step::Deliver(_)));
    let driver = Driver {
        services: services.clone(),
        id,
        slot,
        request_permit,
        may_have_sent,
        connection: None,
        has_fresh_terms: false,
        retries_on_outage: is_resumed,
    };
    spawn_critical_task("an operation's driver", driver.run_operation().instrument(span));
}

impl Driver {
    async fn run_operation(mut self) {
        loop {
            let Some(operation) = self.slot.borrow_and_update().get_operation() else { break };
            self.retries_on_outage |= !operation.approvals.is_empty();
            self.request_permit.take_if(|_| operation.get_delivery().is_some());
            let needs_connection = operation.purchase.is_some()
                && matches!(operation.get_next_step(), Step::Probe | Step::Admit | Step::Deliver(_));
            if !needs_connection {
                self.connection = None;
                self.has_fresh_terms = false;
            } else if self.connection.is_none() {
                self.connection =
                    Some(self.services.sellers.connections.acquire_permit(&operation.header.caller).await);
                // The operation may have changed during the wait.
                continue;
            }
            tracing::debug!(status = %operation.get_status(), step = ?operation.get_next_step());
            match operation.get_next_step() {
                Step::Done => break,
                step if step == Step::Wait || !self.services.settings.writes_enabled => {
                    self.slot.changed().await.expect("only this task removes the slot");
                }
                Step::Probe => self.probe_seller(&operation).await,
                Step::Admit => self.admit_operation(&operation).await,

                Step::Deliver(authorization) => self.send_paid_request(operation, authorization).await,
                Step::PayFromEphemeralAccount | Step::Wait => self.pay_from_ephemeral_account(&operation),
            }
        }
        self.connection = None;
        self.services.journal.wait_until_stored(()).await;
        self.services.ledger.lock_core().slots.remove(&self.id);
    }

    fn pay_from_ephemeral_account(&self, operation: &Operation) {
        let (services, id) = (&self.services, self.id);
        let payload = &get_purchase(operation).terms.as_ref().expect("it was admitted with terms").scheme_payload;
        let scheme = find_scheme(payload).expect("only a scheme's offer funds an ephemeral account");
        let spec = scheme.build_authorization_spec(payload, id);
        services
            .ledger
            .update_state(|ledger| ledger.pay_from_ephemeral_account(id, spec, self.services.ledger.get_unix_time()));
        services.sender.signal.notify_one();
    }

    async fn admit_operation(&self, operation: &Operation) {
        let (services, id) = (&self.services, self.id);
        // An offer may hold a short-lived quote, so after a wait for the owner or a restart the seller is asked again.
        if operation.purchase.is_some() && !self.has_fresh_terms {
            return services.ledger.update_state(|ledger| ledger.clear_terms(id));
        }
        self.run_policy_step(|ledger| ledger.admit_operation(id, self.services.ledger.get_unix_time())).await;
        if !matches!(operation.action, Some(Action::Authorize { .. })) {
            services.sender.signal.notify_one();
        }
    }

    /// Runs `step` on the ledger, or ends the operation with its error and returns `None`. The snapshot may be a block
    /// behind, so an error is final only if it recurs on a fresh snapshot.
    pub(super) async fn run_policy_step<T>(&self, step: impl Fn(&mut Ledger) -> Result<T>) -> Option<T> {
        let services = &self.services;
        if let Ok(outcome) = services.ledger.update_state(&step) {
            return Some(outcome);
        }
        services.polls.refresh_snapshot().await;
        loop {
            let is_spending_unread = services.history.wait_for_recent_spending().await.is_err();
            // A caller who was told `pending` cannot try again under the same key.
            let must_retry =
                || self.retries_on_outage || services.ledger.read_state(|ledger| ledger.is_key_retained(self.id));
            match services.ledger.update_state(&step) {
                Ok(outcome) => return Some(outcome),
                Err(error) if error.code == Code::ChainUnavailable && must_retry() => {
                    tracing::debug!("waits for the chain: {}", error.message);
                    if !is_spending_unread {
                        services.polls.wait_for_recovery().await;
                    }
                }
                Err(error) => {
                    services.ledger.update_state(|ledger| ledger.reject_operation(self.id, error));
                    return None;
                }
            }
        }
    }
}
