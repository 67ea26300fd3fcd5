//! MPP's `evm/charge` with an `authorization` credential. Its sellers recover the signer, so an ephemeral account pays.

use alloy::primitives::{B256, keccak256};
use companion_contracts::network::Network;
use companion_core::mandate::NEVER;
use companion_core::purchase::{AuthorizationSpec, SchemePayload};
use companion_core::text::quote_text;
use mpp::{PaymentChallenge, PaymentCredential, format_authorization, parse_www_authenticate_all_bytes};
use reqwest::header::WWW_AUTHENTICATE;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{HeaderNames, Payment, PaymentScheme, decode_payload, encode_payload, x402};
use crate::offers::{MAX_OFFERS, Offer, OfferResult};
use crate::{PaymentHeader, Reply};

pub(super) struct MppCharge;

/// The challenge that the credential echoes, with the values that it binds. It is stored in the journal.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Payload {
    Mpp { challenge: String, nonce: B256, expires_at: Option<u64> },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Charge {
    amount: String,
    currency: String,
    recipient: String,
    method_details: MethodDetails,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MethodDetails {
    chain_id: u64,
    credential_types: Option<Vec<String>>,
    splits: Option<Vec<Value>>,
}

impl PaymentScheme for MppCharge {
    fn get_name(&self) -> &'static str {
        "MPP"
    }

    fn get_header_names(&self) -> HeaderNames {
        // A caller may set `authorization` too, for a seller that does not use it for MPP.
        HeaderNames { offer: "www-authenticate", credentials: &["payment-authorization"] }
    }

    fn parse_offers(&self, reply: &Reply, network: &Network, now: u64) -> Vec<OfferResult<Offer>> {
        let headers = reply.headers.get_all(WWW_AUTHENTICATE).iter().map(|value| value.as_bytes());
        let challenges = parse_www_authenticate_all_bytes(headers).into_iter().take(MAX_OFFERS);
        challenges
            .map(|challenge| parse_offer(challenge.map_err(|_| "is a malformed challenge")?, network, now))
            .collect()
    }

    fn can_decode(&self, payload: &SchemePayload) -> bool {
        decode_payload::<Payload>(payload).is_some()
    }

    fn build_authorization_spec(&self, payload: &SchemePayload, _: B256) -> AuthorizationSpec {
        let Payload::Mpp { nonce, expires_at, .. } = decode_payload(payload).expect("`can_decode` accepted it");
        AuthorizationSpec { nonce, expires_at: expires_at.unwrap_or(NEVER) }
    }

    fn encode_credential(
        &self,
        payload: &SchemePayload,
        Payment { chain_id, authorization, .. }: &Payment<'_>,
    ) -> PaymentHeader {
        let Payload::Mpp { challenge, .. } = decode_payload(payload).expect("`can_decode` accepted it");
        let challenge: PaymentChallenge = serde_json::from_str(&challenge).expect("it was stored from this type");
        let mut payload = x402::format_authorization_fields(authorization);
        (payload["type"], payload["signature"]) = (json!("authorization"), json!(authorization.signature));
        let source = format!("did:pkh:eip155:{chain_id}:{}", authorization.message.from);
        let credential = PaymentCredential::with_source(challenge.to_echo(), source, payload);
        let is_alternate = challenge.credential_header().eq_ignore_ascii_case("payment-authorization");
        let name = if is_alternate { "payment-authorization" } else { "authorization" };
        (name, format_authorization(&credential).expect("a credential has only string keys"))
    }
}

fn parse_offer(challenge: PaymentChallenge, network: &Network, now: u64) -> OfferResult<Offer> {
    let kind = format!("{}/{}", challenge.method.as_str(), challenge.intent.as_str());
    if kind != "evm/charge" {
        return Err(format!("is {}, and only \"evm/charge\" is paid", quote_text(&kind)));
    }
    let charge: Charge = challenge.request.decode().map_err(|_| "has a malformed request")?;
    let details = charge.method_details;
    if details.chain_id != network.chain_id {
        return Err(format!("is on chain {}, not {}", details.chain_id, network.chain_id));
    }
    if details.credential_types.is_some_and(|types| !types.iter().any(|name| name == "authorization")) {
        return Err("does not take an \"authorization\" credential, the only kind that is made".into());
    }
    if details.splits.is_some_and(|splits| !splits.is_empty()) {
        return Err("splits the payment, which one authorization cannot do".into());
    }
    let expiry = challenge.expires.as_deref().map(str::parse::<jiff::Timestamp>).transpose();
    let expires_at = expiry.map_err(|_| "has a malformed expiry")?.map(|time| time.as_second().max(0) as u64);
    if expires_at.is_some_and(|expiry| expiry < now + 3 * network.get_settlement_time().as_secs()) {
        return Err("expires before a pocket could be funded".into());
    }
    // mppx and pympp hash this JSON array, where the specification joins the two strings.
    let nonce = keccak256(json!([challenge.id, challenge.realm]).to_string());
    let challenge = serde_json::to_string(&challenge).expect("a challenge has only string keys");
    let scheme_payload = encode_payload(&Payload::Mpp { challenge, nonce, expires_at });
    Ok(Offer {
        asset: charge.currency,
        payee: charge.recipient,
        amount: charge.amount,
        requested_window: None,
        needs_ephemeral_account: true,
        method: None,
        scheme_payload,
    })
}
