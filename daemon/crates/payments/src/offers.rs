//! Validates each offer of a 402 reply separately, so that an invalid one does not affect the others.

use alloy::primitives::{Address, U256};
use companion_contracts::network::Network;
use companion_core::action::TokenAmount;
use companion_core::authorization::MAX_VALIDITY_SECONDS;
use companion_core::error::{Code, Result};
use companion_core::purchase::{Purchase, SchemePayload, Terms};
use companion_core::text::quote_text;

use crate::Reply;
use crate::schemes::SCHEMES;

/// More than any real seller lists.
pub(super) const MAX_OFFERS: usize = 64;
/// Limits the reasons in one error, so that a seller cannot fill the model's context.
const MAX_REASONS: usize = 12;
/// An authorization's validity in seconds. Shorter fails on a slow chain, and longer keeps funds on hold.
const VALIDITY_WINDOW_RANGE: std::ops::RangeInclusive<u64> = 60..=MAX_VALIDITY_SECONDS;

/// The constraints that an offer is validated against.
pub struct OfferContext<'a> {
    /// The chain and token that it pays on.
    pub network: &'a Network,
    /// The caller's limits.
    pub purchase: &'a Purchase,
    /// The HTTP method of the request that got the 402.
    pub method: &'a str,
    /// Unix seconds.
    pub now: u64,
    /// Why an ephemeral account cannot be used, if it cannot.
    pub ephemeral_account_error: Option<&'a str>,
    /// Whether this seller has rejected a payment from a vault before.
    pub rejects_vaults: bool,
}

/// An offer with the seller's unvalidated values, independent of its protocol.
pub struct Offer {
    pub(super) asset: String,
    pub(super) payee: String,
    pub(super) amount: String,
    pub(super) requested_window: Option<u64>,
    pub(super) needs_ephemeral_account: bool,
    /// The HTTP method that the seller declares for the resource.
    pub(super) method: Option<String>,
    pub(super) scheme_payload: SchemePayload,
}

/// An offer, or why it cannot be paid.
pub type OfferResult<T> = std::result::Result<T, String>;

/// Returns the usable offers, cheapest first. At equal prices, one that needs no ephemeral account comes first.
pub fn select_usable_offers(reply: &Reply, context: &OfferContext<'_>) -> Result<Vec<Terms>> {
    let offers = SCHEMES.iter().flat_map(|scheme| {
        scheme.parse_offers(reply, context.network, context.now).into_iter().map(|offer| (scheme.get_name(), offer))
    });
    let (mut usable, mut reasons) = (Vec::new(), Vec::new());
    let mut exceeds_max_price = false;
    for (index, (protocol, offer)) in offers.enumerate() {
        let get_amount = |offer: &Offer| offer.amount.parse::<U256>().unwrap_or_default();
        exceeds_max_price |= offer.as_ref().is_ok_and(|offer| get_amount(offer) > context.purchase.max_price.amount);
        match offer.and_then(|offer| validate_offer(offer, context)) {
            Ok(terms) => usable.push(terms),
            Err(reason) => reasons.push(format!("Offer {} ({protocol}) {reason}.", index + 1)),
        }
    }
    usable.sort_by_key(|terms| (terms.price.amount, terms.needs_ephemeral_account));
    if !usable.is_empty() {
        return Ok(usable);
    }
    if reasons.len() > MAX_REASONS {
        let rest = reasons.split_off(MAX_REASONS).len();
        reasons.push(format!("{rest} more offers are unusable too."));
    }
    let reasons = if reasons.is_empty() {
        let protocols: Vec<_> = SCHEMES.iter().rev().map(|scheme| scheme.get_name()).collect();
        format!("It made no {} offer.{}", protocols.join(" or "), reply.describe_reason())
    } else {
        reasons.join(" ")
    };
    let hint = if exceeds_max_price {
        "If the price is worth it, call again with a higher maxAmount; otherwise tell the user."
    } else {
        "Correct the request if the reason allows that; otherwise tell the user."
    };
    Err(Code::NoUsableOffer
        .with_message(format!("The seller asks for payment, but nothing was signed. {reasons}"), hint))
}

fn validate_offer(offer: Offer, context: &OfferContext<'_>) -> OfferResult<Terms> {
    let (usdc, max_amount) = (context.network.assets.get_usdc(), context.purchase.max_price.amount);
    if offer.asset.parse::<Address>().ok() != Some(usdc.address) {
        return Err(format!("asks for the token {}, and only {} is paid", quote_text(&offer.asset), usdc.symbol));
    }
    // A paywall answers any method with 402, and the resource behind it would then refuse a paid GET.
    let takes_body = |method: &&str| matches!(*method, "POST" | "PUT" | "PATCH" | "DELETE");
    if let Some(declared) = offer.method.as_deref().filter(takes_body).filter(|_| !takes_body(&context.method)) {
        return Err(format!("is for a {declared} request, and this one is {}; use {declared}", context.method));
    }
    let payee = offer.payee.parse::<Address>().ok().filter(|payee| !payee.is_zero());
    let payee =
        payee.ok_or_else(|| format!("names the payee {}, which is not an address", quote_text(&offer.payee)))?;
    context
        .network
        .check_recipient(payee)
        .map_err(|_| format!("names the payee {payee}, a contract that cannot use the money"))?;
    let is_decimal = !offer.amount.is_empty() && offer.amount.bytes().all(|byte| byte.is_ascii_digit());
    let amount = U256::from_str_radix(&offer.amount, 10).ok().filter(|_| is_decimal);
    let amount =
        amount.ok_or_else(|| format!("has the amount {}, which is not in raw units", quote_text(&offer.amount)))?;
    if amount > max_amount {
        return Err(format!(
            "costs {}, above the maxAmount of {}",
            usdc.format_amount(amount),
            usdc.format_amount(max_amount)
        ));
    }
    if let Some(service) = &context.purchase.service {
        if let Some(configured) = service.pay_to.filter(|configured| *configured != payee) {
            return Err(format!("pays {payee}, not the {configured} that the owner configured"));
        }
        if amount > service.max_amount {
            return Err(format!(
                "costs {}, above the {} that the owner configured",
                usdc.format_amount(amount),
                usdc.format_amount(service.max_amount)
            ));
        }
    }
    let needs_ephemeral_account = offer.needs_ephemeral_account || context.rejects_vaults;
    if let Some(reason) = context.ephemeral_account_error.filter(|_| needs_ephemeral_account) {
        return Err(format!("cannot be paid by a vault and needs a pocket, but {reason}"));
    }
    let window =
        offer.requested_window.unwrap_or(u64::MAX).clamp(*VALIDITY_WINDOW_RANGE.start(), *VALIDITY_WINDOW_RANGE.end());
    Ok(Terms {
        redirected: None,
        payee,
        price: TokenAmount { asset: usdc.address, amount },
        window,
        needs_ephemeral_account,
        scheme_payload: offer.scheme_payload,
    })
}

#[cfg(test)]
mod tests;
