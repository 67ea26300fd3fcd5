//! A fake x402 seller. It settles late or never, and loses its replies.

use companion_contracts::standards::TransferWithAuthorization;
use companion_core::error::Code;
use companion_payments::schemes::x402::{OFFER_HEADER, decode_header, encode_header};
use companion_payments::{Exchange, Reply, Transport, TransportError};
use futures_util::future::BoxFuture;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::chain::{Transfer, VAULTS, get_network, get_token};
use crate::world::{Route, SharedWorld, World, get_payee};

pub(crate) struct Seller(pub(crate) SharedWorld);

impl Transport for Seller {
    fn send_request<'a>(
        &'a self,
        exchange: Exchange<'a>,
        _: BoxFuture<'a, ()>,
    ) -> BoxFuture<'a, Result<Reply, TransportError>> {
        Box::pin(async move {
            let index = exchange.request.url.path()[1..].parse().unwrap();
            let reply =
                self.0.run_exchange(|world| handle_request(world, index, exchange.payment.map(|(_, header)| header)));
            let error = Code::SellerUnavailable.with_message("The connection was lost.", "");
            reply.await.ok_or(TransportError { error, may_have_arrived: true })
        })
    }
}

fn handle_request(world: &mut World, index: usize, payment: Option<&String>) -> Reply {
    let Some(header) = payment else { return build_offer(world, index, "Payment required") };
    let payment: Value = decode_header(header.as_bytes()).unwrap();
    let transfer =
        Transfer::from(TransferWithAuthorization::deserialize(&payment["payload"]["authorization"]).unwrap());
    world.record_signatures(&[transfer]);
    if world.orders[index].route == Route::RejectedVault && VAULTS.contains(&transfer.from) {
        return build_offer(world, index, "invalid_exact_evm_signature");
    }
    if !world.draw_fault(0.4) {
        world.chain.public_pool.push(transfer);
    }
    // The status says nothing about the settlement.
    build_reply(if world.draw_fault(0.2) { StatusCode::BAD_GATEWAY } else { StatusCode::OK })
}

fn build_offer(world: &World, index: usize, error: &str) -> Reply {
    let order = world.orders[index];
    let network = format!("eip155:{}", get_network().chain_id);
    let offer = json!({"scheme": "exact", "network": network, "asset": get_token(), "payTo": get_payee(index), "amount": order.price.to_string(), "maxTimeoutSeconds": 60});
    let extensions = if order.route == Route::EphemeralAccount { json!({"mppx": {}}) } else { json!({}) };
    let required = json!({"x402Version": 2, "error": error, "accepts": [offer], "extensions": extensions});
    let mut reply = build_reply(StatusCode::PAYMENT_REQUIRED);
    reply.headers.insert(OFFER_HEADER, encode_header(&required).parse().unwrap());
    reply
}

fn build_reply(status: StatusCode) -> Reply {
    Reply { status, headers: HeaderMap::new(), body: b"content".into(), body_error: None }
}
