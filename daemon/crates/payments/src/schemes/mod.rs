//! The ways to pay a seller. A new one is a module here and an entry in `SCHEMES`.

mod mpp;
pub mod x402;

use alloy::primitives::B256;
use companion_contracts::network::Network;
use companion_contracts::standards::SignedAuthorization;
use companion_core::mandate::NEVER;
use companion_core::purchase::{AuthorizationSpec, SchemePayload};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::offers::{Offer, OfferResult};
use crate::{PaymentHeader, Reply};

/// Earlier entries win among offers of equal price. A seller with both MPP and x402 binds x402 payments in ways that
/// only its own client implements.
pub(crate) static SCHEMES: [&dyn PaymentScheme; 2] = [&mpp::MppCharge, &x402::X402Exact];

/// One protocol's part of a purchase. The caller validates the offer, applies the policy, stores, signs and sends.
pub trait PaymentScheme: Sync {
    /// The protocol's name in messages.
    fn get_name(&self) -> &'static str;

    /// The HTTP headers that belong to the protocol.
    fn get_header_names(&self) -> HeaderNames;

    /// Each offer of this scheme in the 402 `reply`, or why it cannot be paid on `network` at Unix time `now`.
    fn parse_offers(&self, reply: &Reply, network: &Network, now: u64) -> Vec<OfferResult<Offer>>;

    /// Whether `payload` is from one of this scheme's offers.
    fn can_decode(&self, payload: &SchemePayload) -> bool;

    /// The nonce and expiry of the authorization with which operation `id` pays the offer of `payload`.
    fn build_authorization_spec(&self, _payload: &SchemePayload, id: B256) -> AuthorizationSpec {
        AuthorizationSpec { nonce: id, expires_at: NEVER }
    }

    /// The header that carries `payment`. A resent request must get the same one.
    fn encode_credential(&self, payload: &SchemePayload, payment: &Payment<'_>) -> PaymentHeader;

    /// What `reply` to a paid request says about the payment. It only selects a message or a retry: whether and how
    /// much money moved is read from the chain.
    fn read_settlement(&self, _reply: &Reply) -> Option<SettlementError> {
        None
    }
}

/// The lower-case names of a protocol's HTTP headers.
pub struct HeaderNames {
    /// Carries a seller's offers. Results leave it out.
    pub offer: &'static str,
    /// Carry a payment, so a caller may not set them.
    pub credentials: &'static [&'static str],
}

/// A signed authorization, with what identifies it to the seller.
pub struct Payment<'a> {
    /// The operation's id.
    pub id: B256,
    /// EIP-155.
    pub chain_id: u64,
    /// What the seller settles.
    pub authorization: &'a SignedAuthorization,
}

/// A seller's statement that it did not settle a payment.
pub struct SettlementError {
    /// Untrusted text.
    pub reason: String,
    /// Whether the reason means that the seller cannot verify a contract's signature, so an ephemeral account must pay.
    pub rejects_contract_payer: bool,
}

/// The scheme that made `payload`. `None` for a draft of format version 1, which has no offer to answer.
pub fn find_scheme(payload: &SchemePayload) -> Option<&'static dyn PaymentScheme> {
    SCHEMES.into_iter().find(|scheme| scheme.can_decode(payload))
}

fn encode_payload(payload: &impl Serialize) -> SchemePayload {
    SchemePayload(serde_json::json!(payload))
}

fn decode_payload<T: DeserializeOwned>(payload: &SchemePayload) -> Option<T> {
    T::deserialize(&payload.0).ok()
}
