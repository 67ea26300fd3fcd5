//! One call of the built-in harness's model: free with retries, or paid from the worker's vault.

use std::time::Duration;

use companion_core::action::TokenAmount;
use companion_core::asset::MAX_AMOUNT;
use companion_core::error::Code;
use companion_core::evidence::LogPattern;
use companion_core::operation::{Operation, Status};
use companion_core::purchase::{Purchase, Service, WebRequest};
use companion_core::text::quote_text;
use companion_payments::schemes::x402::OFFER_HEADER;
use companion_platform::web;
use reqwest::header::WWW_AUTHENTICATE;
use reqwest::{Method, StatusCode};
use serde_json::Value;
use tokio::time::Instant;

use super::builtin::INFERENCE;
use super::providers::{self, RequestError};
use super::record::PendingApproval;
use super::session::{Turn, TurnOutcome};

/// The number of retries after a connection error or a server error.
const MAX_RETRIES: u32 = 3;
/// How long a provider that is overloaded, or limits our rate, is retried.
const OVERLOAD_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
const REPLY_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_REPLY_BYTES: usize = 8 << 20;

/// The response of a model endpoint.
pub(super) enum Response {
    Body(Vec<u8>),
    PaymentRequired,
    Rejected(RequestError),
}

/// Sends `request` without paying.
pub(super) async fn send_unpaid(turn: &Turn<'_>, request: &[u8]) -> Result<Response, TurnOutcome> {
    let setup = &turn.session.supervisor.setup;
    let deadline = Instant::now() + OVERLOAD_TIMEOUT;
    let (mut backoff, mut failure_count) = (Duration::from_secs(1), 0);
    loop {
        let outgoing = setup.build_request(Method::POST, providers::get_route(turn.record.inference))?;
        let (reason, retry_after, is_overload) =
            match outgoing.timeout(REPLY_TIMEOUT).body(request.to_vec()).send().await {
                Ok(response) => {
                    let (status, headers) = (response.status(), response.headers().clone());
                    let body = web::read_body(response, MAX_REPLY_BYTES, None).await.into_result();
                    let body =
                        body.map_err(|reason| TurnOutcome::from_failure(format!("The model endpoint {reason}.")))?;
                    if status.is_success() {
                        return Ok(Response::Body(body));
                    }
                    let error_body = serde_json::from_slice::<Value>(&body).unwrap_or_default();
                    let has_offer = headers.contains_key(OFFER_HEADER)
                        || headers.contains_key(WWW_AUTHENTICATE)
                        || error_body.get("x402Version").is_some();
                    if status == StatusCode::PAYMENT_REQUIRED && has_offer {
                        return Ok(Response::PaymentRequired);
                    }
                    if let Some(error) = providers::classify_error(&error_body).filter(|_| status.is_client_error()) {
                        return Ok(Response::Rejected(error));
                    }
                    let reason = format!(
                        "The model endpoint answered HTTP {status}: {}",
                        quote_text(&setup.redact_token(error_body["error"]["message"].as_str().unwrap_or_default()))
                    );
                    // OpenAI also returns 429 for an account without credit, which is not retryable.
                    if !status.is_server_error() && !matches!(status.as_u16(), 408 | 429)
                        || error_body["error"]["code"] == "insufficient_quota"
                    {
                        return Err(TurnOutcome::from_failure(reason));
                    }
                    (reason, web::get_retry_after(&headers), matches!(status.as_u16(), 429 | 503 | 529))
                }
                Err(error) => {
                    (format!("The model endpoint cannot be reached: {}.", web::describe_error(error)), None, false)
                }
            };
        failure_count += u32::from(!is_overload);
        if failure_count > MAX_RETRIES || Instant::now() >= deadline {
            return Err(TurnOutcome::from_failure(reason));
        }
        tokio::time::sleep(
            retry_after.map_or(backoff, |delay| delay.clamp(Duration::from_millis(100), MAX_RETRY_AFTER)),
        )
        .await;
        backoff = (backoff * 2).min(MAX_BACKOFF);
    }
}

/// Pays for call `number` from the worker's vault. The key derives from `number`, so a retry does not pay twice.
pub(super) async fn send_paid(turn: &Turn<'_>, body: Vec<u8>, number: u64) -> Result<Response, TurnOutcome> {
    let (runtime, setup) = (turn.session.get_runtime(), &turn.session.supervisor.setup);
    let (url, key) = (
        setup.build_endpoint_url(providers::get_route(turn.record.inference)),
        format!("companion:inference:{number}"),
    );
    // The owner chose the endpoint, and the mandate bounds its price.
    let service = Service { id: INFERENCE.into(), url: url.clone(), pay_to: None, max_amount: MAX_AMOUNT };
    let request = WebRequest { method: "POST".into(), url, headers: setup.build_headers()?, body: body.into() };
    let max_price = TokenAmount { asset: runtime.get_assets().get_usdc().address, amount: MAX_AMOUNT };
    let purchase = Purchase::new(request, max_price, Some(service));
    let header = turn.session.build_header(turn.vault, &key, INFERENCE);
    let operation = loop {
        let (owned_runtime, header, purchase) = (runtime.clone(), header.clone(), purchase.clone());
        // The submission must run to completion even if the worker is stopped meanwhile.
        let submitted = tokio::spawn(async move {
            let operation = Operation::new(header.clone(), None, Some(purchase));
            let pattern = LogPattern::from_purchase(max_price);
            owned_runtime
                .operations
                .submit_operation(header, &pattern, async { Ok(operation) }, Duration::from_secs(60))
                .await
        });
        let operation = match submitted.await.expect("an operation does not panic") {
            Err(error) if error.code == Code::ChainUnavailable => {
                runtime.polls.wait_for_recovery().await;
                continue;
            }
            outcome => outcome?.operation,
        };
        if operation.get_status() == Status::AwaitingApproval {
            return Err(TurnOutcome::AwaitingApproval(PendingApproval { key, is_inference: true }));
        }
        if operation.has_result() || operation.get_delivery().is_some() {
            break operation;
        }
    };
    let content = runtime.journal.read_content(operation.header.id, 0, MAX_REPLY_BYTES as u64).await?;
    if operation.get_delivery().is_some_and(|delivery| delivery.delivered) {
        return Ok(Response::Body(content));
    }
    if let Some(error) = providers::classify_error(&serde_json::from_slice(&content).unwrap_or_default()) {
        return Ok(Response::Rejected(error));
    }
    let error = turn.session.supervisor.get_host().get_presenter().summarize_operation(&operation).details.error;
    Err(TurnOutcome::from_failure(format!(
        "A model call could not be bought. {}",
        error.map(|error| error.message).unwrap_or_default()
    )))
}
