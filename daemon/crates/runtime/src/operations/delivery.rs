//! The paid request of a purchase, and its retries.

use std::sync::Arc;
use std::time::Duration;

use companion_core::authorization::{AuthorizationState, TrackedAuthorization};
use companion_core::error::{ApiError, Code, Result};
use companion_core::operation::{Operation, Step};
use companion_core::purchase::WebRequest;
use companion_core::tree::Tree;
use companion_payments::schemes::{Payment, find_scheme};
use companion_payments::{Exchange, MAX_CONTENT_BYTES, REPLY_TIMEOUT, Reply, TransportError};
use companion_platform::web::{BodyError, get_retry_after};
use reqwest::StatusCode;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Operations;
use super::driver::Driver;
use super::probe::build_interrupted_error;
use crate::sellers::get_purchase;

/// How long to wait for a settlement before each repeat of a paid request.
pub(super) const RESEND_DELAYS: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(4), Duration::from_secs(25)];
const MIN_RESEND_DELAY: Duration = Duration::from_millis(200);
/// A seller that settles at the last moment of an authorization answers a little after it.
const SETTLEMENT_GRACE: Duration = Duration::from_secs(15);
/// The timeout for the start of the response once the payment is settled.
const SETTLED_REPLY_TIMEOUT: Duration = Duration::from_secs(600);
const AFTER_PAYMENT_HINT: &str =
    "`status` says whether money moved. Do not pay again under a new key while it is pending.";

impl Driver {
    /// Sends the paid request. Every repeat carries the same authorization, so it cannot pay twice.
    pub(super) async fn send_paid_request(&mut self, operation: Arc<Operation>, authorization: TrackedAuthorization) {
        let (services, id, purchase) = (self.services.clone(), self.id, get_purchase(&operation));
        let (request, terms) =
            (purchase.get_paid_request(), purchase.terms.as_ref().expect("it was admitted with terms"));
        if std::mem::take(&mut self.may_have_sent) && !request.is_safe() {
            return self.fail_delivery(None, build_interrupted_error());
        }
        let Some(scheme) = find_scheme(&terms.scheme_payload) else {
            let message = "A restart interrupted this purchase before the seller's offer was stored.";
            return self.fail_delivery(None, Code::NotDelivered.with_message(message, AFTER_PAYMENT_HINT));
        };
        let (stored, tree) =
            (services.journal.wait_until_stored(operation.clone()).await, services.polls.wait_for_tree().await);
        let prepared = services.keys.sign_authorization(&stored, &authorization, &tree).and_then(|signed| {
            let payment = Payment { id, chain_id: services.chain.network.chain_id, authorization: &signed };
            let header = scheme.encode_credential(&terms.scheme_payload, &payment);
            Ok((header, services.sellers.get_address_scope(purchase, &request.url)?))
        });
        let (header, address_scope) = match prepared {
            Ok(prepared) => prepared,
            Err(error) => return self.fail_delivery(None, error),
        };
        let (mut delays, mut first_failure) = (RESEND_DELAYS.into_iter(), None);
        loop {
            let was_settled = self.is_settled();
            let exchange =
                Exchange { request, address_scope, payment: Some(&header), cookies: None, large_body_permits: None };
            let sent = services
                .sellers
                .send_with_cookies(operation.header.vault, exchange, self.wait_for_reply_timeout(authorization))
                .await;
            services.polls.request_poll();
            let (reply, error, can_retry) = match sent {
                Ok(reply) if reply.is_delivery() => return self.complete_delivery(reply),
                Ok(reply) if reply.status.is_success() => {
                    let can_retry = request.is_safe() && !matches!(reply.body_error, Some(BodyError::TooLarge(_)));
                    let error = build_delivery_error(request, &reply);
                    (Some(reply), error, can_retry)
                }
                Ok(reply) if reply.status.is_redirection() => {
                    return self.follow_paid_redirect(&operation, reply).await;
                }
                Ok(reply) => {
                    let mut error = build_delivery_error(request, &reply);
                    let rejects_contract =
                        scheme.read_settlement(&reply).is_some_and(|error| error.rejects_contract_payer);
                    if rejects_contract && authorization.replay_key.account == operation.header.vault {
                        match services.switch_to_ephemeral_account(&operation, &tree) {
                            Ok(()) => return,
                            Err(blocker) => error.message += &format!(" {blocker}"),
                        }
                    }
                    let is_payment_consumed = was_settled && reply.status == StatusCode::PAYMENT_REQUIRED;
                    // The first failure is more informative than a 402 for an already settled payment.
                    if let Some((reply, error)) = first_failure.take_if(|_| is_payment_consumed) {
                        return self.fail_delivery(reply, error);
                    }
                    let can_retry = request.is_safe() && is_transient_status(reply.status) && !is_payment_consumed;
                    (Some(reply), error, can_retry)
                }
                Err(TransportError { error, may_have_arrived }) => (
                    None,
                    ApiError { hint: AFTER_PAYMENT_HINT.into(), ..error },
                    request.is_safe() || !may_have_arrived,
                ),
            };
            // The longest partial content is more useful than any later error.
            let has_more_content =
                first_failure.as_ref().is_some_and(|(earlier, _)| get_content_size(earlier) > get_content_size(&reply));
            let Some(delay) = delays.next().filter(|_| can_retry) else {
                let (reply, error) = first_failure.filter(|_| has_more_content).unwrap_or((reply, error));
                return self.fail_delivery(reply, error);
            };
            let retry_after = reply.as_ref().and_then(|reply| get_retry_after(&reply.headers)).unwrap_or_default();
            services.ledger.update_state(|ledger| ledger.set_last_error(id, Some(error.clone())));
            if first_failure.is_none() || !has_more_content && get_content_size(&reply) > 0 {
                first_failure = Some((reply, error));
            }
            let min_delay = if was_settled { delay.min(RESEND_DELAYS[1]) } else { MIN_RESEND_DELAY };
            sleep(min_delay.max(retry_after.min(Duration::from_secs(terms.window) / 2))).await;
            let settled = self.slot.wait_for(|slot| slot.get_operation().is_some_and(|it| is_settled(&it)));
            let _ = timeout(delay, settled).await.is_ok();
        }
    }

    /// Completes when the response times out: after `authorization` expires, or later if it has been settled.
    async fn wait_for_reply_timeout(&self, authorization: TrackedAuthorization) {
        let started = Instant::now();
        sleep(REPLY_TIMEOUT).await;
        let lifetime = authorization.deadline.saturating_sub(self.services.ledger.get_policy_time());
        if lifetime > 0 {
            sleep(Duration::from_secs(lifetime) + SETTLEMENT_GRACE).await;
        }
        let is_paid = self
            .slot
            .borrow()
            .get_operation()
            .is_some_and(|it| it.get_seller_authorization().is_some_and(TrackedAuthorization::is_used));
        if is_paid {
            sleep_until(started + SETTLED_REPLY_TIMEOUT).await;
        }
    }

    /// Follows a redirect of the paid request without the payment header, which any recipient could settle.
    async fn follow_paid_redirect(&self, operation: &Operation, reply: Reply) {
        let request = get_purchase(operation).get_paid_request();
        let next = match reply.build_redirect_request(request) {
            Some(Ok(next)) if next.is_safe() => {
                self.services.sellers.check_redirect(operation, &next.url).map(|()| next)
            }
            Some(Err(error)) => Err(error),
            _ => Err(build_delivery_error(request, &reply)),
        };
        let fetched = match next {
            Ok(next) => self
                .services
                .sellers
                .fetch_with_redirects(operation, &next, 1, None)
                .await
                .map_err(|failure| failure.error),
            Err(error) => Err(error),
        };
        match fetched {
            Ok((_, last)) if last.is_delivery() => self.complete_delivery(last),
            Ok((last_request, last)) => {
                let error = build_delivery_error(&last_request, &last);
                self.fail_delivery(Some(last), error);
            }
            Err(error) => self.fail_delivery(Some(reply), error),
        }
    }

    fn complete_delivery(&self, reply: Reply) {
        let (delivery, storage_error) = self.services.contents.store_content(self.id, reply);
        self.services.ledger.update_state(|ledger| ledger.record_delivery(self.id, delivery, storage_error));
    }

    fn fail_delivery(&self, reply: Option<Reply>, error: ApiError) {
        let delivery = reply.map(|reply| self.services.contents.store_content(self.id, reply).0).unwrap_or_default();
        self.services.ledger.update_state(|ledger| ledger.record_delivery(self.id, delivery, Some(error)));
    }

    fn is_settled(&self) -> bool {
        self.slot.borrow().get_operation().is_some_and(|operation| is_settled(&operation))
    }
}

impl Operations {
    /// Switches the payer from the vault to an ephemeral account. The error explains what prevents the switch.
    fn switch_to_ephemeral_account(&self, operation: &Operation, tree: &Tree) -> Result<(), String> {
        let (id, cause) = (operation.header.id, "The seller seems to refuse a contract as payer");
        if let Some(blocker) = self.sellers.find_ephemeral_account_blocker(operation, tree) {
            return Err(format!("{cause}. A pocket could pay it, but {blocker}."));
        }
        self.sellers.cache.record_vault_rejection(&get_purchase(operation).get_paid_request().url);
        let ephemeral_account = self.keys.derive_ephemeral_address(id);
        let switched = self.ledger.update_state(|ledger| {
            ledger.switch_to_ephemeral_account(id, ephemeral_account, self.ledger.get_unix_time())
        });
        self.sender.signal.notify_one();
        switched
            .map_err(|_| format!("{cause}. Once this has failed, a call with a new operationKey will use a pocket."))
    }
}

/// Whether `operation` no longer has an open authorization to deliver, so that waiting changes nothing for the seller.
fn is_settled(operation: &Operation) -> bool {
    !matches!(operation.get_next_step(), Step::Deliver(authorization) if authorization.state == AuthorizationState::Open)
}

/// Whether a retry of a request that returned `status` might succeed.
pub(super) fn is_transient_status(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status.as_u16(), 402 | 408 | 409 | 425 | 429)
}

/// The bytes of content in a successful reply that was cut short.
fn get_content_size(reply: &Option<Reply>) -> usize {
    reply.as_ref().filter(|reply| reply.status.is_success()).map_or(0, |reply| reply.body.len())
}

/// The error for an incompletely read body. Companion's own limit on content is not the seller's fault.
pub(super) fn describe_body_error(request: &WebRequest, reply: &Reply, error: &BodyError, hint: &str) -> ApiError {
    match error {
        BodyError::TooLarge(MAX_CONTENT_BYTES) if reply.status.is_success() => {
            let message =
                format!("The content is larger than the {} MiB that Companion stores.", MAX_CONTENT_BYTES >> 20);
            Code::ContentNotStored.with_message(message, format!("{hint} The same request would end the same way."))
        }
        _ => Code::SellerUnavailable
            .with_message(format!("{} {error}.", request.url.host_str().unwrap_or_default()), hint),
    }
}

fn build_delivery_error(request: &WebRequest, reply: &Reply) -> ApiError {
    if let Some(error) = &reply.body_error {
        return describe_body_error(request, reply, error, AFTER_PAYMENT_HINT);
    }
    let reason_text = reply.parse_error_reason().map(|reason| format!(" It says {reason}.")).unwrap_or_default();
    Code::NotDelivered.with_message(
        format!("The seller answered the paid request with HTTP {}.{reason_text}", reply.status),
        AFTER_PAYMENT_HINT,
    )
}
