//! The parts of an operation that buys something over HTTP.

use std::collections::BTreeMap;
use std::sync::Arc;

use alloy_primitives::{Address, B256, Bytes, U256};
use serde::{Deserialize, Serialize};
use url::Url;

use super::action::TokenAmount;
use super::authorization::TrackedAuthorization;

/// An HTTP request that may require payment, and its progress.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purchase {
    /// The caller's original request.
    pub request: Arc<WebRequest>,
    /// The most that may be paid.
    pub max_price: TokenAmount,
    /// Set when the owner configured the seller.
    pub service: Option<Service>,
    /// The offer that was chosen.
    pub terms: Option<Arc<Terms>>,
    /// Set when an ephemeral account pays instead of the vault.
    #[serde(rename = "pocket")]
    pub ephemeral_account: Option<EphemeralAccount>,
    /// Set once the seller's final response is recorded.
    pub delivery: Option<Delivery>,
}

/// An HTTP request, kept whole so that the paid one repeats its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WebRequest {
    /// In upper case.
    pub method: String,
    /// Without credentials or fragment.
    pub url: Url,
    /// Lower-case names, sorted.
    pub headers: Vec<(String, String)>,
    /// Empty for none.
    pub body: Bytes,
}

/// A seller from the owner's configuration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    /// Its name for agents.
    pub id: String,
    /// Its endpoint.
    pub url: Url,
    /// The only payee that its offers may name. A model endpoint may name any.
    pub pay_to: Option<Address>,
    /// The most that it may charge, in raw USDC.
    pub max_amount: U256,
}

/// One offer of a seller. The policy evaluates these fields, and only these are signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// The request that received the 402 response, if a redirect led to it.
    pub redirected: Option<WebRequest>,
    /// The address that is paid.
    pub payee: Address,
    /// The token and amount to pay.
    pub price: TokenAmount,
    /// Seconds for which the authorization is valid. The daemon caps it, whatever the seller requests.
    pub window: u64,
    /// Whether the seller takes payments only from externally owned accounts.
    #[serde(rename = "needs_pocket")]
    pub needs_ephemeral_account: bool,
    /// The scheme-specific fields that the paid request must echo.
    #[serde(rename = "wire")]
    pub scheme_payload: SchemePayload,
}

/// What a payment scheme stores of an offer: an object whose one key names the format. Only that scheme reads it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SchemePayload(pub serde_json::Value);

/// What a payment scheme requires of the authorization that pays its offer.
#[derive(Clone, Copy, Debug)]
pub struct AuthorizationSpec {
    /// The EIP-3009 nonce of an ephemeral account's authorization. A vault's is always the operation's id.
    pub nonce: B256,
    /// The first Unix second at which the offer can no longer be paid.
    pub expires_at: u64,
}

/// A single-use account that receives the exact price and either pays the seller or refunds the vault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EphemeralAccount {
    /// Derived from the operation's key.
    pub address: Address,
    /// The vault's own authorization, if the seller refused one first. It shares its key with the transfer to the
    /// ephemeral account, so only one of the two can move money.
    pub refused: Option<TrackedAuthorization>,
    /// The authorization that pays the seller.
    pub payment: Option<TrackedAuthorization>,
    /// The authorization that refunds the vault.
    pub refund: Option<TrackedAuthorization>,
}

/// The seller's final response. The content itself is stored beside the operation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    /// Whether the reply was a success.
    pub delivered: bool,
    /// `None` if no reply arrived.
    pub http_status: Option<u16>,
    /// The reply's `Content-Type`.
    pub content_type: Option<String>,
    /// Bytes of content.
    pub size: u64,
    /// Whether the content is only the start of what the seller sent or meant to send.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// The reply's headers by lower-case name, without cookies and payment messages.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

/// The headers and body of one request, which may hold secrets.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RequestPayload {
    headers: Vec<(String, String)>,
    body: Bytes,
}

impl WebRequest {
    /// A GET request without headers or body.
    pub fn from_url(url: Url) -> Self {
        Self { method: "GET".into(), url, headers: Vec::new(), body: Bytes::new() }
    }

    /// Whether it has no side effects, and so may be repeated.
    pub fn is_safe(&self) -> bool {
        matches!(self.method.as_str(), "GET" | "HEAD" | "OPTIONS")
    }
}

impl Purchase {
    /// A purchase that has not contacted its seller yet.
    pub fn new(request: WebRequest, max_price: TokenAmount, service: Option<Service>) -> Self {
        Self { request: Arc::new(request), max_price, service, terms: None, ephemeral_account: None, delivery: None }
    }

    /// The request that carries the payment.
    pub fn get_paid_request(&self) -> &WebRequest {
        self.terms.as_ref().and_then(|terms| terms.redirected.as_ref()).unwrap_or(&self.request)
    }

    /// Whether one of its requests has headers or a body.
    pub fn has_payload(&self) -> bool {
        [&*self.request, self.get_paid_request()]
            .iter()
            .any(|request| !request.headers.is_empty() || !request.body.is_empty())
    }

    /// Removes and returns the headers and body of the first request, and of the redirected one if there is one.
    pub fn take_payloads(&mut self) -> Vec<RequestPayload> {
        let take = |request: &mut WebRequest| RequestPayload {
            headers: std::mem::take(&mut request.headers),
            body: std::mem::take(&mut request.body),
        };
        self.get_requests_mut().map(take).collect()
    }

    /// Undoes `take_payloads`.
    pub fn restore_payloads(&mut self, payloads: Vec<RequestPayload>) {
        for (request, payload) in self.get_requests_mut().zip(payloads) {
            request.headers = payload.headers;
            request.body = payload.body;
        }
    }

    fn get_requests_mut(&mut self) -> impl Iterator<Item = &mut WebRequest> {
        let redirected = self.terms.as_mut().and_then(|terms| Arc::make_mut(terms).redirected.as_mut());
        std::iter::once(Arc::make_mut(&mut self.request)).chain(redirected)
    }
}
