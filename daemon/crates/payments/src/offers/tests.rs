//! Seeded fuzzing of the offer and challenge parsers. `COMPANION_FUZZ_CASES` makes the run longer.

use std::sync::Arc;

use alloy::primitives::B256;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use companion_contracts::network::NETWORKS;
use companion_contracts::standards::{SignedAuthorization, TransferWithAuthorization};
use companion_core::purchase::WebRequest;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::*;
use crate::schemes::{Payment, find_scheme, x402};

const PAYEE: Address = Address::repeat_byte(0x55);
const MAX_PRICE: u64 = 50_000;
const MUTATION_FRAGMENTS: [&str; 24] = [
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    "=",
    " ",
    "0",
    "9",
    "-",
    ".",
    "e9",
    "0x",
    "null",
    "é",
    "\\u0000",
    "\\ud800",
    "99999999999999999999999999999999999999999999999999999999999999999999999999999999",
    r#""amount":"1","#,
    r#""maxAmountRequired":"7","#,
    r#""payTo":"0x1111111111111111111111111111111111111111","#,
];

/// Builds a valid 402 reply in one of the three protocols, with each encoding layer passed through `corrupt`.
fn build_402_reply(protocol: usize, amount: &str, mut corrupt: impl FnMut(String) -> Vec<u8>) -> Reply {
    let (network, mut headers, mut body) = (&NETWORKS[0], HeaderMap::new(), Vec::new());
    let (asset, chain_id) = (network.assets.get_usdc().address, network.chain_id);
    let mut entry = json!({"scheme": "exact", "network": format!("eip155:{chain_id}"), "asset": asset, "payTo": PAYEE, "maxTimeoutSeconds": 60});
    entry[["maxAmountRequired", "amount", "amount"][protocol]] = amount.into();
    let extensions = json!({"payment-identifier": {"info": {"required": true}}});
    let required =
        json!({"x402Version": protocol + 1, "accepts": [entry], "resource": {"url": "/"}, "extensions": extensions});
    let charge =
        json!({"amount": amount, "currency": asset, "recipient": PAYEE, "methodDetails": {"chainId": chain_id}});
    let header = match protocol {
        0 => {
            body = corrupt(required.to_string());
            None
        }
        1 => Some(("payment-required", STANDARD.encode(corrupt(required.to_string())))),
        _ => {
            let request = URL_SAFE_NO_PAD.encode(corrupt(charge.to_string()));
            let fields = r#"id="a", realm="shop", method="evm", intent="charge", expires="2100-01-01T00:00:00Z""#;
            Some(("www-authenticate", format!(r#"Payment {fields}, request="{request}""#)))
        }
    };
    headers.extend(header.and_then(|(name, value)| {
        Some((HeaderName::from_static(name), HeaderValue::from_bytes(&corrupt(value)).ok()?))
    }));
    Reply { status: StatusCode::PAYMENT_REQUIRED, headers, body, body_error: None }
}

fn mutate_text(random: &mut StdRng, text: String) -> Vec<u8> {
    let mut bytes = text.into_bytes();
    while random.random_bool(0.5) {
        let start = random.random_range(0..=bytes.len());
        let end = bytes.len().min(start + random.random_range(0..3));
        let piece = if random.random_bool(0.8) {
            MUTATION_FRAGMENTS.choose(random).unwrap().as_bytes().to_vec()
        } else {
            vec![random.random()]
        };
        bytes.splice(start..end, piece);
    }
    bytes
}

fn collect_usable_offers(reply: &Reply) -> Vec<Terms> {
    let (network, url) = (&NETWORKS[0], "https://shop.test/".parse().unwrap());
    let max_price = TokenAmount { asset: network.assets.get_usdc().address, amount: U256::from(MAX_PRICE) };
    let purchase = Purchase {
        request: Arc::new(WebRequest::from_url(url)),
        max_price,
        service: None,
        terms: None,
        ephemeral_account: None,
        delivery: None,
    };
    let context = OfferContext {
        network,
        purchase: &purchase,
        method: "GET",
        now: 1_800_000_000,
        ephemeral_account_error: None,
        rejects_vaults: false,
    };
    select_usable_offers(reply, &context).unwrap_or_else(|error| {
        assert!(
            error.code == Code::NoUsableOffer
                && error.message.len() < 8000
                && !error.message.contains(char::is_control)
        );
        Vec::new()
    })
}

/// Reads the payment as its seller would: the price that it echoes and the value that it authorizes are the terms'.
fn check_payment(terms: &Terms) {
    assert!(terms.price.amount <= U256::from(MAX_PRICE) && VALIDITY_WINDOW_RANGE.contains(&terms.window));
    let message = TransferWithAuthorization { to: terms.payee, value: terms.price.amount, ..Default::default() };
    let authorization = &SignedAuthorization { message, signature: Default::default() };
    let scheme = find_scheme(&terms.scheme_payload).unwrap();
    let (_, header) =
        scheme.encode_credential(&terms.scheme_payload, &Payment { id: B256::ZERO, chain_id: 1, authorization });
    assert!(HeaderValue::from_str(&header).is_ok());
    let decode = |text: &str| x402::decode_header::<Value>(text.as_bytes());
    // The seller's own extensions are echoed as they came, even where this JSON reader would refuse them.
    let Some(payment) = decode(header.trim_start_matches("Payment ")) else { return };
    let (requested, signed) = match scheme.get_name() {
        "x402" => (payment["accepted"].clone(), &payment["payload"]["authorization"]),
        _ => {
            let charge = decode(payment["challenge"]["request"].as_str().unwrap()).unwrap_or_default();
            (json!({"amount": charge["amount"], "payTo": charge["recipient"]}), &payment["payload"])
        }
    };
    for amount in [&requested["amount"], &requested["maxAmountRequired"]]
        .into_iter()
        .filter(|it| !it.is_null())
        .chain([&signed["value"]])
    {
        assert_eq!(U256::from_str_radix(amount.as_str().unwrap(), 10).unwrap(), terms.price.amount);
    }
    for payee in [&requested["payTo"]].into_iter().filter(|it| !it.is_null()).chain([&signed["to"]]) {
        assert_eq!(payee.as_str().unwrap().parse::<Address>().unwrap(), terms.payee);
    }
}

#[test]
fn a_valid_offer_is_usable_exactly_when_it_is_within_the_maximum() {
    let mut random = StdRng::seed_from_u64(1);
    for amount in (0..600).map(|_| random.random_range(0..2 * MAX_PRICE)).chain([MAX_PRICE, MAX_PRICE + 1]) {
        for protocol in 0..3 {
            let offers = collect_usable_offers(&build_402_reply(protocol, &amount.to_string(), String::into_bytes));
            offers.iter().for_each(check_payment);
            let read: Vec<_> = offers.iter().map(|terms| (terms.payee, terms.price.amount)).collect();
            assert_eq!(read, Vec::from_iter((amount <= MAX_PRICE).then(|| (PAYEE, U256::from(amount)))));
        }
    }
}

#[test]
fn an_amount_in_any_other_format_is_unusable() {
    for amount in ["", " 1", "+1", "-1", "1.0", "0.01", "1e3", "0x10", "1_0", "１"] {
        (0..3).for_each(|protocol| {
            assert_eq!(collect_usable_offers(&build_402_reply(protocol, amount, String::into_bytes)), [], "{amount}")
        });
    }
}

#[test]
fn a_mutated_offer_never_panics_and_is_paid_as_validated() {
    let cases = std::env::var("COMPANION_FUZZ_CASES").map_or(20_000, |cases| cases.parse().unwrap());
    let mut paid = 0;
    for seed in 0..cases {
        let mut random = StdRng::seed_from_u64(seed);
        let reply = build_402_reply(seed as usize % 3, "10000", |text| mutate_text(&mut random, text));
        let outcome = std::panic::catch_unwind(|| {
            collect_usable_offers(&reply).iter().inspect(|terms| check_payment(terms)).count()
        });
        paid += outcome.unwrap_or_else(|_| panic!("seed {seed}: {reply:?}")) as u64;
    }
    assert!(cases / 10 < paid && paid < cases * 9 / 10, "{paid} of {cases} were usable, so the damage is ill-judged");
}
