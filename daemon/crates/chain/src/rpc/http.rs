//! The HTTP transport of one node. Unlike alloy's, it bounds the reply, reads `Retry-After`, and keeps the URL's
//! secrets out of every error.

use std::time::Duration;

use alloy::rpc::json_rpc::{ErrorPayload, Id, RequestPacket, Response, ResponsePacket, ResponsePayload};
use companion_platform::web::{self, BodyError};
use reqwest::{Client, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::error::{is_range_error, is_rate_limit};
use super::{NodeError, NodeTransport};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 64 << 20;

/// A response as nodes send it. Unlike alloy's, it may have a `null` beside the result or the error, and no error code.
#[derive(Deserialize)]
pub(super) struct Envelope {
    id: Option<Id>,
    result: Option<Box<RawValue>>,
    error: Option<EnvelopeError>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EnvelopeError {
    code: i64,
    message: String,
    data: Option<Box<RawValue>>,
}

impl From<Envelope> for Response {
    fn from(Envelope { id, result, error }: Envelope) -> Self {
        let payload = match error {
            Some(EnvelopeError { code, message, data }) => {
                ResponsePayload::Failure(ErrorPayload { code, message: message.into(), data })
            }
            None => ResponsePayload::Success(result.unwrap_or_default()),
        };
        Self { id: id.unwrap_or(Id::None), payload }
    }
}

pub(super) fn build_client(urls: &[Url]) -> Client {
    let builder = web::create_client_builder().timeout(TIMEOUT);
    web::build_client(if urls.iter().all(web::is_loopback) { builder.no_proxy() } else { builder })
}

pub(super) fn build_transport(client: Client, url: Url) -> NodeTransport {
    NodeTransport::new(tower::service_fn(move |packet| send_packet(client.clone(), url.clone(), packet)))
}

async fn send_packet(client: Client, url: Url, packet: RequestPacket) -> Result<ResponsePacket, NodeError> {
    let mut responses = post_batch(&client, &url, &packet).await?;
    let is_answered = |id: &Id| responses.iter().any(|response| response.id == *id);
    if responses.len() != packet.len() || !packet.requests().iter().all(|request| is_answered(request.id())) {
        return Err(NodeError::Failed("left calls unanswered".into()));
    }
    for response in &mut responses {
        let ResponsePayload::Failure(error) = &mut response.payload else { continue };
        if is_rate_limit(error) {
            return Err(NodeError::RateLimited("limits our rate".into(), Duration::ZERO));
        }
        error.message = redact_secrets(&url, &error.message).into();
    }
    Ok(responses.into())
}

async fn post_batch(client: &Client, url: &Url, packet: &RequestPacket) -> Result<Vec<Response>, NodeError> {
    let build_error = |is_too_large: bool, text: String| {
        (if is_too_large { NodeError::TooLarge } else { NodeError::Failed })(redact_secrets(url, &text))
    };
    let response = client.post(url.clone()).json(packet.requests()).send().await.map_err(|error| {
        let is_slow = error.is_timeout() && !error.is_connect();
        build_error(is_slow, format!("cannot be reached: {}", web::describe_error(error)))
    })?;
    let status = response.status();
    let retry_after = web::get_retry_after(response.headers()).unwrap_or_default();
    let body = web::read_body(response, MAX_REPLY_BYTES, None).await.into_result();
    let body = body.map_err(|error| build_error(matches!(error, BodyError::TooLarge(_)), error.to_string()))?;
    // Some nodes give the errors of single calls under HTTP 400.
    if (status.is_success() || status == StatusCode::BAD_REQUEST)
        && let Ok(envelopes) = serde_json::from_slice::<Vec<Envelope>>(&body)
    {
        return Ok(envelopes.into_iter().map(Response::from).collect());
    }
    // Some nodes reject a whole batch with one error instead of an array.
    let response = serde_json::from_slice::<Envelope>(&body).ok().map(Response::from);
    let error = response.as_ref().and_then(|response| response.payload.as_error());
    let text =
        if status.is_success() { "does not answer a JSON-RPC batch".into() } else { format!("answers HTTP {status}") };
    if status == StatusCode::TOO_MANY_REQUESTS || error.is_some_and(is_rate_limit) {
        return Err(NodeError::RateLimited(text, retry_after));
    }
    let is_range = error.is_some_and(|error| is_range_error(error.code, &error.message));
    Err(build_error(status == StatusCode::PAYLOAD_TOO_LARGE || is_range, text))
}

/// Removes the secrets of `url` from `text`. Nodes echo the API key in messages such as "invalid project id".
pub(super) fn redact_secrets(url: &Url, text: &str) -> String {
    let parts = url.path().split('/').chain(url.query().unwrap_or_default().split(['&', '=']));
    let secrets = parts.chain([url.username()]).chain(url.password()).filter(|part| part.len() > 3);
    secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "…"))
}
