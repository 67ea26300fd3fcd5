//! The first request of a purchase, which learns the price.

use std::time::Duration;

use companion_core::error::{ApiError, Code};
use companion_core::ledger::DurabilityLevel;
use companion_core::operation::Operation;
use companion_core::purchase::Purchase;
use companion_payments::{Reply, TransportError};
use companion_platform::web::{LARGE_BODY_BYTES, get_retry_after};
use reqwest::StatusCode;
use tokio::time::sleep;

use super::delivery::{RESEND_DELAYS, describe_body_error, is_transient_status};
use super::driver::Driver;
use crate::sellers::{FetchResult, get_purchase};

/// A longer `Retry-After` to an unpaid request is shown to the caller instead of being waited for.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(5);
const MAX_PROBE_RETRIES: usize = 2;

impl Driver {
    /// Sends the request without payment, and records the terms if the seller responds with HTTP 402.
    pub(super) async fn probe_seller(&mut self, operation: &Operation) {
        let (services, id, purchase) = (self.services.clone(), self.id, get_purchase(operation));
        if self.run_policy_step(|ledger| ledger.admit_request(id, self.services.ledger.get_unix_time())).await
            != Some(true)
        {
            return;
        }
        if !purchase.request.is_safe() {
            if self.may_have_sent {
                return services.ledger.update_state(|ledger| ledger.reject_operation(id, build_interrupted_error()));
            }
            services.ledger.update_state(|ledger| ledger.raise_durability(id, DurabilityLevel::Sent));
            services.journal.wait_until_stored(()).await;
        }
        self.may_have_sent = false;
        let fetched = self.fetch_with_retries(operation).await;
        let is_payment_required =
            |reply: &Reply| reply.status == StatusCode::PAYMENT_REQUIRED && reply.body_error.is_none();
        let challenge = fetched.as_ref().ok().filter(|(_, reply)| is_payment_required(reply));
        let chosen = challenge.map(|(request, reply)| services.sellers.select_offer(operation, request, reply));
        match chosen.map(|terms| terms.and_then(|terms| services.contents.check_disk_space().map(|()| terms))) {
            Some(Ok(terms)) => {
                self.has_fresh_terms = true;
                let ephemeral_account =
                    terms.needs_ephemeral_account.then(|| services.keys.derive_ephemeral_address(id));
                services.ledger.update_state(|ledger| ledger.accept_terms(id, terms, ephemeral_account));
            }
            Some(Err(error)) => services.ledger.update_state(|ledger| ledger.reject_operation(id, error)),
            None => self.finish_unpaid_request(purchase, fetched),
        }
    }

    /// Retries a request without side effects after a short `Retry-After`. A request that the owner has approved is
    /// also retried after any transient error, since its failure would waste the approval.
    async fn fetch_with_retries(&self, operation: &Operation) -> FetchResult {
        let request = &get_purchase(operation).request;
        let is_approved = !operation.approvals.is_empty();
        let mut backoffs = RESEND_DELAYS.into_iter().take(MAX_PROBE_RETRIES);
        loop {
            let fetched =
                self.services.sellers.fetch_with_redirects(operation, request, 0, self.request_permit.as_deref()).await;
            let Some(backoff) = backoffs.next() else { return fetched };
            let delay = match &fetched {
                Ok((_, reply))
                    if request.is_safe()
                        && is_transient_status(reply.status)
                        && reply.status != StatusCode::PAYMENT_REQUIRED =>
                {
                    get_retry_after(&reply.headers)
                        .filter(|delay| *delay <= MAX_RETRY_AFTER)
                        .or(is_approved.then_some(backoff))
                }
                Err(failure) if failure.error.code == Code::SellerUnavailable => {
                    (is_approved && (request.is_safe() || !failure.may_have_arrived)).then_some(backoff)
                }
                _ => None,
            };
            let Some(delay) = delay else { return fetched };
            sleep(delay).await;
        }
    }

    fn finish_unpaid_request(&self, purchase: &Purchase, fetched: FetchResult) {
        let (services, id) = (&self.services, self.id);
        let fetched = fetched.and_then(|(request, reply)| match &reply.body_error {
            Some(error) if !reply.status.is_success() || purchase.request.is_safe() => Err(TransportError {
                error: describe_body_error(&request, &reply, error, "Nothing was paid."),
                may_have_arrived: true,
            }),
            _ => Ok((request, reply)),
        });
        match fetched {
            Ok((_, reply))
                if reply.status.as_u16() >= 400 || purchase.service.is_some() && !reply.status.is_success() =>
            {
                services.ledger.update_state(|ledger| ledger.reject_operation(id, build_probe_error(purchase, &reply)));
            }
            Ok((_, reply)) if reply.body.len() > LARGE_BODY_BYTES && !services.contents.home.has_free_space() => {
                let error = Code::JournalUnavailable
                    .with_message("The disk is too full to store free content.", "Ask the user to free some space.");
                services.ledger.update_state(|ledger| ledger.reject_operation(id, error));
            }
            Ok((_, reply)) => {
                let (delivery, _) = services.contents.store_content(id, reply);
                services.ledger.update_state(|ledger| ledger.finish_without_payment(id, Some(delivery)));
            }
            Err(TransportError { mut error, may_have_arrived }) => services.ledger.update_state(|ledger| {
                if !purchase.request.is_safe() && may_have_arrived {
                    error.hint = build_interrupted_error().hint;
                    ledger.raise_durability(id, DurabilityLevel::Permanent);
                }
                ledger.reject_operation(id, error);
            }),
        }
    }
}

/// The error for an HTTP error response to an unpaid request.
fn build_probe_error(purchase: &Purchase, reply: &Reply) -> ApiError {
    let retry_after =
        get_retry_after(&reply.headers).map(|delay| format!(" Its Retry-After is {} s.", delay.as_secs()));
    let message = format!(
        "The seller answered HTTP {} instead of content or an offer, so nothing was paid.{}{}",
        reply.status,
        reply.describe_reason(),
        retry_after.unwrap_or_default()
    );
    let hint = match reply.status {
        status if status.is_server_error() && !purchase.request.is_safe() => {
            "The request may have had its effect. Check before you send it again."
        }
        status if is_transient_status(status) => "Try again later.",
        _ => "Check the URL and the request.",
    };
    Code::SellerUnavailable.with_message(message, hint)
}

pub(super) fn build_interrupted_error() -> ApiError {
    Code::NotDelivered.with_message(
        "The daemon stopped while the request was on its way.",
        "The request may have had its effect, so it is not sent again. Check before you repeat it under a new key.",
    )
}
