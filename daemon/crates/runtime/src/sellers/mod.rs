//! Sends requests to sellers within the guardrails, keeps their cookies, and selects among their offers.

mod cache;

use std::sync::Arc;

use alloy::primitives::Address;
use companion_contracts::network::Network;
use companion_core::action::Action;
use companion_core::approval::Subject;
use companion_core::error::{Code, Result};
use companion_core::operation::Operation;
use companion_core::policy::guardrails::Verdict;
use companion_core::purchase::{Purchase, Terms, WebRequest};
use companion_core::text::quote_text;
use companion_core::tree::Tree;
use companion_payments::cookies::CookieJars;
use companion_payments::guard::{self, AddressScope};
use companion_payments::offers::{self, OfferContext};
use companion_payments::request_limiter::RequestLimiter;
use companion_payments::{Exchange, REPLY_TIMEOUT, Reply, Transport, TransportError};
use companion_platform::limiter::FairLimiter;
use companion_store::journal::{Journal, Write};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use url::Url;

use self::cache::SellerCache;
use crate::Settings;
use crate::shared_ledger::SharedLedger;

const MAX_REDIRECTS: usize = 5;

/// The last request after redirects, with its reply.
pub(crate) type FetchResult = Result<(WebRequest, Reply), TransportError>;

/// The client for all sellers.
pub struct SellerClient {
    transport: Box<dyn Transport>,
    network: &'static Network,
    is_dev: bool,
    journal: Arc<Journal>,
    ledger: Arc<SharedLedger>,
    cookie_jars: Mutex<CookieJars>,
    pub(crate) cache: SellerCache,
    pub(crate) request_limiter: RequestLimiter,
    pub(crate) connections: Arc<FairLimiter>,
}

impl SellerClient {
    pub(crate) async fn new(
        transport: Box<dyn Transport>,
        network: &'static Network,
        settings: &Settings,
        journal: Arc<Journal>,
        ledger: Arc<SharedLedger>,
    ) -> Result<Self> {
        Ok(Self {
            transport,
            network,
            is_dev: settings.is_dev,
            cookie_jars: CookieJars::new(journal.list_cookie_jars().await?).into(),
            journal,
            ledger,
            cache: SellerCache::default(),
            request_limiter: RequestLimiter::default(),
            connections: FairLimiter::new(settings.connections.outbound, usize::MAX),
        })
    }

    /// The addresses that `purchase` may connect to for `url`. Loopback is for local chains and the owner's services.
    pub fn get_address_scope(&self, purchase: &Purchase, url: &Url) -> Result<AddressScope> {
        let is_service = purchase.service.as_ref().is_some_and(|service| service.url.origin() == url.origin());
        guard::get_address_scope(url, self.is_dev || is_service)
    }

    /// Sends an unpaid request and follows its redirects manually, checking each against the guardrails.
    pub(crate) async fn fetch_with_redirects(
        &self,
        operation: &Operation,
        first: &WebRequest,
        hops: usize,
        large_body_permits: Option<&Semaphore>,
    ) -> FetchResult {
        let mut request = first.clone();
        for hop in hops..=MAX_REDIRECTS {
            let build_error = |error, may_have_arrived| TransportError { error, may_have_arrived };
            let address_scope = self
                .get_address_scope(get_purchase(operation), &request.url)
                .map_err(|error| build_error(error, hop > 0))?;
            let exchange =
                Exchange { request: &request, address_scope, payment: None, cookies: None, large_body_permits };
            let sent = self.send_with_cookies(operation.header.vault, exchange, sleep(REPLY_TIMEOUT)).await;
            let reply = sent.map_err(|it| build_error(it.error, it.may_have_arrived || hop > 0))?;
            let Some(next) = reply.build_redirect_request(&request) else { return Ok((request, reply)) };
            let checked = next.and_then(|next| self.check_redirect(operation, &next.url).map(|()| next));
            request = checked.map_err(|error| build_error(error, true))?;
        }
        let message = format!("The seller redirected more than {MAX_REDIRECTS} times.");
        Err(TransportError {
            error: Code::SellerUnavailable.with_message(message, "Check the URL."),
            may_have_arrived: true,
        })
    }

    /// Sends one request with the cookies that `vault` has for it, and keeps those that the reply sets.
    pub(crate) async fn send_with_cookies(
        &self,
        vault: Address,
        exchange: Exchange<'_>,
        reply_timeout: impl Future<Output = ()> + Send,
    ) -> Result<Reply, TransportError> {
        let url = &exchange.request.url;
        let cookies = self.cookie_jars.lock().get_header(vault, url);
        let reply = self.transport.send_request(Exchange { cookies, ..exchange }, Box::pin(reply_timeout)).await?;
        // The lock keeps the journal's order of two changes to one jar.
        let mut jars = self.cookie_jars.lock();
        self.journal.enqueue_writes(jars.store_reply(vault, url, &reply.headers).into_iter().map(
            |((vault, origin), cookies)| {
                Write::CookieJar(vault, origin, (!cookies.is_empty()).then(|| serde_json::json!(cookies)))
            },
        ));
        Ok(reply)
    }

    /// Checks a redirect to `url` against the guardrails. The owner's permission for the first URL covers only its
    /// origin.
    pub(crate) fn check_redirect(&self, operation: &Operation, url: &Url) -> Result<()> {
        let (purchase, actor) = (get_purchase(operation), &operation.header.actor);
        let service = purchase.service.as_ref().map(|service| service.id.as_str());
        let is_authorized = service.is_some() || operation.find_granted_approval(Subject::Request).is_some();
        let verdict = if is_authorized && url.origin() == purchase.request.url.origin() {
            self.ledger.read_state(|ledger| ledger.rules.evaluate_same_origin_redirect(actor, url, service))
        } else {
            self.get_address_scope(purchase, url)?;
            self.ledger.read_state(|ledger| ledger.rules.evaluate_url(actor, url, None))
        };
        match verdict? {
            Verdict::Allow => Ok(()),
            Verdict::Unlisted(rule) => Err(Code::Guardrail.with_message(
                format!("The seller redirects to {}, and {rule}", quote_text(url.as_str())),
                "To ask the owner, call fetchPaid with that URL.",
            )),
        }
    }

    /// Selects the best offer that the policy allows, or else the best overall, so that admission reports its denial.
    pub(crate) fn select_offer(&self, operation: &Operation, request: &WebRequest, reply: &Reply) -> Result<Terms> {
        let (purchase, tree) = (get_purchase(operation), self.ledger.get_tree()?);
        let ephemeral_account_error = self.find_ephemeral_account_blocker(operation, &tree);
        let rejects_vaults = ephemeral_account_error.is_none() && self.cache.is_rejecting_vaults(&request.url);
        let context = OfferContext {
            network: self.network,
            purchase,
            method: &request.method,
            now: self.ledger.get_policy_time(),
            ephemeral_account_error,
            rejects_vaults,
        };
        let mut offers = offers::select_usable_offers(reply, &context)?;
        let is_allowed = |terms: &Terms| {
            let action = Action::Authorize { payee: terms.payee, price: terms.price };
            self.ledger
                .with_policy(|policy| {
                    policy.evaluate_action(policy.tree.require_node(operation.header.vault)?, &action, Some(purchase))
                })
                .is_ok()
        };
        let best = if offers.len() > 1 { offers.iter().position(is_allowed).unwrap_or(0) } else { 0 };
        Ok(Terms { redirected: (*request != *purchase.request).then(|| request.clone()), ..offers.swap_remove(best) })
    }

    pub(crate) fn find_ephemeral_account_blocker(&self, operation: &Operation, tree: &Tree) -> Option<&'static str> {
        let lineage = tree.find_node(operation.header.vault).into_iter().flat_map(|node| tree.iter_lineage(node));
        if lineage.into_iter().any(|node| node.mandate.payees.is_some()) {
            Some("a payee list rules pockets out, since the vault would pay the pocket and not the seller")
        } else if !self
            .ledger
            .read_state(|ledger| ledger.rules.guardrails.allows_ephemeral_accounts(&operation.header.actor))
        {
            Some("the owner has not opted in: that takes \"allowPockets\": true in `companion owner guardrails`")
        } else {
            None
        }
    }
}

pub(crate) fn get_purchase(operation: &Operation) -> &Purchase {
    operation.purchase.as_ref().expect("only a purchase has this step")
}
