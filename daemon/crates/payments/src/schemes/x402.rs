//! x402 v1 and v2, scheme `exact` over EIP-3009.

use alloy::primitives::{B256, keccak256};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use companion_contracts::network::Network;
use companion_contracts::standards::SignedAuthorization;
use companion_core::purchase::SchemePayload;
use companion_core::text::quote_text;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{HeaderNames, Payment, PaymentScheme, SettlementError, decode_payload, encode_payload};
use crate::offers::{MAX_OFFERS, Offer, OfferResult};
use crate::{PaymentHeader, Reply};

/// Carries a v2 offer.
pub const OFFER_HEADER: &str = "payment-required";
/// Carries a v2 payment.
pub const PAYMENT_HEADER: &str = "payment-signature";
/// Carries a v2 result.
pub const RESULT_HEADER: &str = "payment-response";

/// The vault signs an EIP-3009 authorization, or an ephemeral account does if the seller cannot verify ERC-1271.
pub(super) struct X402Exact;

/// What the paid request echoes of an offer. It is stored in the journal.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Payload {
    X402V1 { network: String },
    X402V2 { accepted: String, resource: Option<String>, extensions: Option<String> },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PaymentRequired {
    x402_version: u64,
    accepts: Vec<Box<RawValue>>,
    resource: Option<Box<RawValue>>,
    extensions: Option<Box<RawValue>>,
}

/// A field that is given twice fails to parse, so the seller cannot read another price than we do.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Requirements {
    scheme: String,
    network: String,
    amount: Option<String>,
    max_amount_required: Option<String>,
    asset: String,
    pay_to: String,
    max_timeout_seconds: Option<f64>,
    extra: Option<Extra>,
    output_schema: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Extra {
    name: Option<String>,
    version: Option<String>,
    asset_transfer_method: Option<String>,
    payment_flow: Option<String>,
}

type Extensions = std::collections::BTreeMap<String, Box<RawValue>>;

impl PaymentScheme for X402Exact {
    fn get_name(&self) -> &'static str {
        "x402"
    }

    fn get_header_names(&self) -> HeaderNames {
        HeaderNames { offer: OFFER_HEADER, credentials: &[PAYMENT_HEADER, "x-payment"] }
    }

    /// A valid header takes precedence over the body, as in the official client.
    fn parse_offers(&self, reply: &Reply, network: &Network, _: u64) -> Vec<OfferResult<Offer>> {
        let in_header =
            reply.headers.get(OFFER_HEADER).and_then(|header| decode_header::<PaymentRequired>(header.as_bytes()));
        let required = in_header.or_else(|| serde_json::from_slice(&reply.body).ok());
        match required {
            Some(required) if !matches!(required.x402_version, 1 | 2) => {
                vec![Err(format!("is of version {}, and only 1 and 2 are known", required.x402_version))]
            }
            Some(required) => {
                required.accepts.iter().take(MAX_OFFERS).map(|entry| parse_offer(entry, &required, network)).collect()
            }
            None if reply.headers.contains_key(OFFER_HEADER) => vec![Err("is not base64 of an x402 offer".into())],
            None => Vec::new(),
        }
    }

    fn can_decode(&self, payload: &SchemePayload) -> bool {
        decode_payload::<Payload>(payload).is_some()
    }

    fn encode_credential(&self, payload: &SchemePayload, payment: &Payment<'_>) -> PaymentHeader {
        match decode_payload(payload).expect("`can_decode` accepted it") {
            Payload::X402V1 { network } => {
                let payload = build_payload(payment.authorization);
                (
                    "x-payment",
                    encode_header(
                        &json!({"x402Version": 1, "scheme": "exact", "network": network, "payload": payload}),
                    ),
                )
            }
            Payload::X402V2 { accepted, resource, extensions } => build_v2_header(
                &accepted,
                resource.as_deref(),
                extensions.as_deref(),
                payment.id,
                payment.authorization,
            ),
        }
    }

    /// The reason is in a result header, in a renewed offer, or for version 1 in the body.
    fn read_settlement(&self, reply: &Reply) -> Option<SettlementError> {
        let sources = [(RESULT_HEADER, "errorReason"), ("x-payment-response", "errorReason"), (OFFER_HEADER, "error")];
        let in_header = sources.into_iter().find_map(|(header, field)| {
            Some(decode_header::<Value>(reply.headers.get(header)?.as_bytes())?.get(field)?.as_str()?.to_owned())
        });
        let reason = in_header.or_else(|| reply.find_body_field(&["errorReason", "detail", "error"]))?;
        Some(SettlementError {
            rejects_contract_payer: reply.status.is_client_error() && is_signature_error(&reason),
            reason,
        })
    }
}

/// A facilitator that recovers the signer itself reports a contract's signature as invalid. Facilitators share no code
/// for that, so the words of `reason` decide.
fn is_signature_error(reason: &str) -> bool {
    let reason = reason.to_lowercase();

    ["signature", "smart_wallet", "smart wallet"].iter().any(|word| reason.contains(word))
        && !reason.contains(PAYMENT_HEADER)
}

fn parse_offer(entry: &RawValue, required: &PaymentRequired, network: &Network) -> OfferResult<Offer> {
    let entry_text = entry.get();
    let offer: Requirements = serde_json::from_str(entry_text)
        .ok()
        .filter(|_| entry_text.starts_with('{'))
        .ok_or("lacks a field, repeats one or has one of the wrong type")?;
    let (extra, domain) = (offer.extra.unwrap_or_default(), &network.usdc_domain);
    if offer.scheme != "exact" {
        return Err(format!("uses the scheme {}, and only \"exact\" is paid", quote_text(&offer.scheme)));
    }
    if offer.network != format!("eip155:{}", network.chain_id) && Some(&offer.network) != network.x402_name.as_ref() {
        return Err(format!(
            "is on the network {}, not {} (eip155:{})",
            quote_text(&offer.network),
            network.name,
            network.chain_id
        ));
    }
    if let Some(method) = extra.asset_transfer_method.filter(|method| method != "eip3009") {
        return Err(format!("transfers by {}, and only \"eip3009\" is paid", quote_text(&method)));
    }
    if let Some(flow) = extra.payment_flow.filter(|flow| !matches!(flow.as_str(), "authorization" | "upfront")) {
        return Err(format!("uses the payment flow {}, which is not supported", quote_text(&flow)));
    }
    if extra.name.is_some_and(|name| name != domain.name) || extra.version.is_some_and(|it| it != domain.version) {
        return Err(format!("names another EIP-712 domain than the token's ({}, {})", domain.name, domain.version));
    }
    let amount = match (offer.amount, offer.max_amount_required) {
        (Some(one), Some(other)) if one != other => return Err("gives two different amounts".into()),
        (one, other) => one.or(other).ok_or("has no amount")?,
    };
    let text = |raw: &Option<Box<RawValue>>| raw.as_ref().map(|raw| raw.get().to_owned());
    let extensions = text(&required.extensions);
    let parsed_extensions = extensions.as_deref().and_then(parse_extensions).unwrap_or_default();
    let needs_ephemeral_account = parsed_extensions.contains_key("mppx");
    // Version 2 declares the method in its `bazaar` extension, and version 1 in `outputSchema`.
    let declarations =
        [(parsed_extensions.get("bazaar"), "/info/input/method"), (offer.output_schema.as_ref(), "/input/method")];
    let method = declarations.into_iter().find_map(|(json, pointer)| {
        Some(serde_json::from_str::<Value>(json?.get()).ok()?.pointer(pointer)?.as_str()?.to_ascii_uppercase())
    });
    let payload = match required.x402_version {
        1 => Payload::X402V1 { network: offer.network },
        _ => Payload::X402V2 { accepted: entry_text.to_owned(), resource: text(&required.resource), extensions },
    };
    let requested_window = offer.max_timeout_seconds.map(|seconds| seconds as u64);
    Ok(Offer {
        asset: offer.asset,
        payee: offer.pay_to,
        amount,
        requested_window,
        needs_ephemeral_account,
        method,
        scheme_payload: encode_payload(&payload),
    })
}

/// Builds a v2 payment header. Sellers compare `accepted` with their offer, so it is echoed byte for byte.
fn build_v2_header(
    accepted: &str,
    resource: Option<&str>,
    extensions: Option<&str>,
    id: B256,
    authorization: &SignedAuthorization,
) -> PaymentHeader {
    let extensions =
        extensions.map(|offered| add_payment_identifier(offered, id).unwrap_or_else(|| offered.to_owned()));
    let optional = |name: &str, raw: Option<&str>| raw.map(|raw| format!(",\"{name}\":{raw}")).unwrap_or_default();
    let (resource, extensions) = (optional("resource", resource), optional("extensions", extensions.as_deref()));
    let payload = build_payload(authorization);
    let payment = format!(r#"{{"x402Version":2,"accepted":{accepted},"payload":{payload}{resource}{extensions}}}"#);
    (PAYMENT_HEADER, STANDARD.encode(payment))
}

/// JSON in standard base64.
pub fn encode_header(value: &impl Serialize) -> String {
    STANDARD.encode(serde_json::to_vec(value).expect("headers have only string keys"))
}

/// Reads JSON in base64. Some sellers use the URL alphabet or leave the padding out.
pub fn decode_header<T: DeserializeOwned>(header: &[u8]) -> Option<T> {
    let standard = std::str::from_utf8(header).ok()?.trim().trim_end_matches('=').replace('-', "+").replace('_', "/");
    serde_json::from_slice(&STANDARD_NO_PAD.decode(standard).ok()?).ok()
}

/// The authorization's fields. Addresses keep their checksum, without which the Python facilitator fails.
pub(super) fn format_authorization_fields(SignedAuthorization { message, .. }: &SignedAuthorization) -> Value {
    json!({
        "from": message.from.to_string(),
        "to": message.to.to_string(),
        "value": message.value.to_string(),
        "validAfter": message.validAfter.to_string(),
        "validBefore": message.validBefore.to_string(),
        "nonce": message.nonce,
    })
}

fn build_payload(authorization: &SignedAuthorization) -> Value {
    json!({"signature": authorization.signature, "authorization": format_authorization_fields(authorization)})
}

/// Adds our id to `payment-identifier`, with which a seller can answer a resent payment from its cache.
fn add_payment_identifier(offered: &str, id: B256) -> Option<String> {
    let mut extensions = parse_extensions(offered)?;
    let slot = extensions.get_mut("payment-identifier")?;
    let mut extension: Value = serde_json::from_str(slot.get()).ok()?;
    let identifier = format!("pay_{}", hex::encode(&keccak256(id)[..16]));
    extension.get_mut("info")?.as_object_mut()?.insert("id".into(), identifier.into());
    *slot = to_raw_value(&extension).ok()?;
    serde_json::to_string(&extensions).ok()
}

fn parse_extensions(text: &str) -> Option<Extensions> {
    serde_json::from_str(text).ok()
}

#[cfg(test)]
mod tests {
    use super::is_signature_error;

    #[test]
    fn only_a_rejected_signature_selects_an_ephemeral_account() {
        for (reason, expected) in [
            ("invalid_exact_evm_payload_signature", true),
            ("invalid_exact_evm_signature_format", true),
            ("invalid_signature_length", true),
            ("Smart wallet not supported", true),
            ("insufficient_funds", false),
            ("PAYMENT-SIGNATURE header is required", false),
        ] {
            assert_eq!(is_signature_error(reason), expected, "{reason}");
        }
    }
}
