//! Configuration and helpers shared by all outgoing HTTP clients.

use std::error::Error;
use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, Response};
use tokio::sync::Semaphore;
use url::{Host, Url};

/// The variables by which a machine behind a proxy reaches the internet and trusts its certificates.
pub const NETWORK_VARIABLES: [&str; 10] = [
    "HTTP_PROXY",
    "http_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];
/// Above this, a body counts as large.
pub const LARGE_BODY_BYTES: usize = 128 << 10;

/// A body is read for as long as bytes arrive at least this often.
const BODY_IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// As much of a body as could be read.
pub struct PartialBody {
    /// The whole body, or its start.
    pub bytes: Vec<u8>,
    /// Why the body is incomplete, if it is.
    pub error: Option<BodyError>,
}

/// Why a body was not read to its end.
#[derive(Clone, Debug, thiserror::Error)]
pub enum BodyError {
    /// It is longer than this many bytes.
    #[error("sent more than {} KiB", .0 >> 10)]
    TooLarge(usize),
    /// The connection failed or stalled.
    #[error("broke off: {0}")]
    Interrupted(String),
}

impl PartialBody {
    /// Returns the body, or the error if it is incomplete.
    pub fn into_result(self) -> Result<Vec<u8>, BodyError> {
        self.error.map_or(Ok(self.bytes), Err)
    }
}

/// A client that neither follows redirects nor retries: each caller decides what may be sent twice, and where.
pub fn create_client_builder() -> ClientBuilder {
    // It fails only when a provider is already installed.
    #[expect(deprecated, reason = "ring already seals the keys, and the other provider would add a C toolchain")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .user_agent(concat!("companion/", env!("CARGO_PKG_VERSION")))
}

/// Builds the client. Panics if the system has no TLS root certificates.
pub fn build_client(builder: ClientBuilder) -> Client {
    builder.build().expect("TLS needs the system's certificates; install the ca-certificates package")
}

/// Whether the URL names this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.') == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The root cause of a failed request, without its URL.
pub fn describe_error(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "it timed out".to_owned();
    }
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// The delay that a `Retry-After` header asks for, in seconds or as a date.
pub fn get_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let get_delay_until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    };
    text.parse().map(Duration::from_secs).ok().or_else(get_delay_until_date)
}

/// Reads up to `limit` bytes of a body, counted after decompression. One that turns out large first waits for a permit
/// of `large_body_permits`.
pub async fn read_body(mut response: Response, limit: usize, large_body_permits: Option<&Semaphore>) -> PartialBody {
    let mut bytes = Vec::new();
    let mut permit = None;
    let error = loop {
        let chunk = match tokio::time::timeout(BODY_IDLE_TIMEOUT, response.chunk()).await {
            Ok(Ok(Some(chunk))) => chunk,
            Ok(Ok(None)) => break None,
            Ok(Err(error)) => break Some(BodyError::Interrupted(describe_error(error))),
            Err(_) => {
                break Some(BodyError::Interrupted(format!("nothing arrived for {} s", BODY_IDLE_TIMEOUT.as_secs())));
            }
        };
        if let Some(permits) = large_body_permits.filter(|_| permit.is_none() && bytes.len() > LARGE_BODY_BYTES) {
            permit = permits.acquire().await.ok();
        }
        let remaining_bytes = limit - bytes.len();
        bytes.extend_from_slice(&chunk[..chunk.len().min(remaining_bytes)]);
        if chunk.len() > remaining_bytes {
            break Some(BodyError::TooLarge(limit));
        }
    };
    PartialBody { bytes, error }
}
