//! The demo seller: an x402 v2 server that settles by itself, and answers a resent payment without charging again.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use alloy::primitives::{Address, B256, Bytes, U256, keccak256};
use alloy::signers::local::Secp256k1Signer;
use anyhow::{Context, Result, ensure};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use companion_chain::Chain;
use companion_chain::wallet::Wallet;
use companion_contracts::standards::{IToken, TransferWithAuthorization};
use companion_contracts::transaction::TransactionRequest;
use companion_core::purchase::Service;
use companion_payments::schemes::x402::{OFFER_HEADER, PAYMENT_HEADER, RESULT_HEADER, decode_header, encode_header};
use companion_platform::files::write_atomically;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

/// Each service's id, price in raw USDC, and content.
const SERVICES: [(&str, u64, &str); 3] = [
    ("research", 10_000, "Demo research note: agents that pay per request need no accounts and no API keys."),
    ("market", 30_000, "Demo market data: DEMO-USD trades at about 1 USDC in the test pool."),
    ("premium", 800_000, "Demo premium report: a budget that the chain enforces outlasts a stolen key."),
];

/// One seller.
pub struct Seller {
    chain: Chain,
    /// The account that receives payments and pays the gas of settlements.
    signer: Secp256k1Signer,
    origin: String,
    /// The directory with one file for each accepted payment.
    sales_directory: PathBuf,
    /// When set, the only payers. Anyone else could make it spend gas.
    payers: Option<Vec<Address>>,
    /// Serializes transaction submission, so that nonces do not conflict.
    send_lock: Mutex<()>,
    /// One lock for each payment, so that duplicates are settled sequentially.
    settlement_locks: parking_lot::Mutex<HashMap<B256, Arc<Mutex<()>>>>,
}

#[derive(Deserialize)]
struct Payment {
    payload: Payload,
}

#[derive(Deserialize, Serialize)]
struct Payload {
    signature: Bytes,
    authorization: TransferWithAuthorization,
}

impl Seller {
    /// The most connections that it serves at once.
    pub const MAX_CONNECTIONS: usize = 1024;
    /// A seller that will listen at `origin`.
    pub fn new(
        chain: Chain,
        signer: Secp256k1Signer,
        origin: String,
        sales: PathBuf,
        payers: Option<Vec<Address>>,
    ) -> Self {
        Self {
            chain,
            signer,
            origin,
            sales_directory: sales,
            payers,
            send_lock: Mutex::default(),
            settlement_locks: Default::default(),
        }
    }

    /// The seller's services, as `paymentServices` lists them.
    pub fn list_services(&self) -> Vec<Service> {
        let service = |(id, price, _): &(&str, u64, &str)| Service {
            id: (*id).to_owned(),
            url: format!("{}/{id}", self.origin).parse().expect("the origin is a URL"),
            pay_to: Some(self.signer.address()),
            max_amount: U256::from(*price),
        };
        SERVICES.iter().map(service).collect()
    }

    /// Builds the seller's router.
    pub fn into_router(self) -> Router {
        Router::new().route("/{service}", get(handle_request)).with_state(Arc::new(self))
    }

    fn build_offer_response(&self, id: &str, price: u64, error: &str) -> Response {
        let (network, domain) = (self.chain.network, &self.chain.network.usdc_domain);
        let offer = json!({
            "x402Version": 2,
            "error": error,
            "resource": {"url": format!("{}/{id}", self.origin), "mimeType": "application/json"},
            "accepts": [{
                "scheme": "exact",
                "network": format!("eip155:{}", network.chain_id),
                "amount": price.to_string(),
                "asset": network.assets.get_usdc().address.to_string(),
                "payTo": self.signer.address().to_string(),
                "maxTimeoutSeconds": 120,
                "extra": {"name": domain.name, "version": domain.version},
            }],
        });
        (StatusCode::PAYMENT_REQUIRED, [(OFFER_HEADER, encode_header(&offer))], Json(offer)).into_response()
    }

    /// Validates and settles a payment. Returns the settlement's hash, if this seller sent it.
    async fn collect_payment(&self, id: &str, price: u64, payload: &Payload) -> Result<Option<B256>> {
        let authorization = &payload.authorization;
        ensure!(
            authorization.to == self.signer.address() && authorization.value == U256::from(price),
            "wrong payee or amount"
        );
        ensure!(
            self.payers.as_ref().is_none_or(|payers| payers.contains(&authorization.from)),
            "this payer is not on the seller's list"
        );
        let sale = keccak256(json!([id, payload]).to_string());
        let lock = self.settlement_locks.lock().entry(sale).or_default().clone();
        let outcome = async { self.settle_payment(lock.lock().await, sale, payload).await }.await;
        self.settlement_locks.lock().retain(|other, lock| *other != sale || Arc::strong_count(lock) > 2);
        outcome
    }

    /// Records the sale on disk before sending its transaction, so after a crash the chain shows whether it was paid.
    async fn settle_payment(
        &self,
        _lock: tokio::sync::MutexGuard<'_, ()>,
        sale: B256,
        payload: &Payload,
    ) -> Result<Option<B256>> {
        let (chain, file, authorization) =
            (&self.chain, self.sales_directory.join(hex::encode(sale)), &payload.authorization);
        let usdc = chain.network.assets.get_usdc().address;
        let is_used = IToken::authorizationStateCall { authorizer: authorization.from, nonce: authorization.nonce };
        if let Ok(recorded) = std::fs::read_to_string(&file)
            && chain.call_view(usdc, &is_used).await?
        {
            return Ok(recorded.parse().ok());
        }
        let draft = TransactionRequest::from_call(usdc, &authorization.build_settle_call(payload.signature.clone()));
        chain.estimate_gas(self.signer.address(), &draft).await?;
        write_atomically(&file, b"")?;
        let wallet = Wallet { chain, signer: self.signer.clone() };
        let hash = async { (self.send_lock.lock().await, wallet.submit_transaction(draft).await).1 }.await?;
        std::fs::write(&file, hash.to_string())?;
        chain.wait_for_receipt(hash).await.map(|_| Some(hash))
    }
}

async fn handle_request(State(seller): State<Arc<Seller>>, Path(id): Path<String>, headers: HeaderMap) -> Response {
    let Some(&(id, price, content)) = SERVICES.iter().find(|service| service.0 == id) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let Some(header) = headers.get(PAYMENT_HEADER) else {
        return seller.build_offer_response(id, price, "Payment required");
    };
    let (payment, owned) = (decode_header::<Payment>(header.as_bytes()), seller.clone());
    // Spawned, so that a client disconnect does not cancel a settlement.
    let sale = tokio::spawn(async move {
        let payload = payment.context("the payment is malformed")?.payload;
        anyhow::Ok((owned.collect_payment(id, price, &payload).await?, payload.authorization.from))
    });
    match sale.await.expect("a sale does not panic") {
        Ok((transaction, payer)) => {
            let network = format!("eip155:{}", seller.chain.network.chain_id);
            let transaction = transaction.map_or(Value::from(""), |hash| json!(hash));
            let result =
                json!({"success": true, "transaction": transaction, "network": network, "payer": payer.to_string()});
            ([(RESULT_HEADER, encode_header(&result))], Json(json!({"service": id, "result": content}))).into_response()
        }
        Err(error) => seller.build_offer_response(id, price, &format!("{error:#}")),
    }
}
