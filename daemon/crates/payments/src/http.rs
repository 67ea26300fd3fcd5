//! The HTTP transport to sellers, with bounds on time and size, and the address guard.

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use companion_core::error::{Code, Result};
use companion_platform::web::{self, PartialBody};
use futures_util::future::BoxFuture;
use reqwest::header::{COOKIE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, StatusCode};

use crate::credentials::{self, SellerCredential};
use crate::guard::{self, AddressScope, ForbiddenAddress, GuardedResolver, SystemResolver};
use crate::{Exchange, MAX_HEADER_BYTES, Reply, Transport, TransportError};

/// The maximum size of stored content, after decompression.
pub const MAX_CONTENT_BYTES: usize = 32 << 20;
const MAX_OFFER_BYTES: usize = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The minimum timeout for the start of a reply. A seller settles first, which takes a block or more.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(120);
/// Bounds a whole exchange, so that a slow body cannot hold its connection indefinitely.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_IDLE_CONNECTIONS_PER_HOST: usize = 64;
/// Below the 5 s after which Node closes a connection, so that no request is written into one that is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// The HTTP clients, made on first use.
pub struct HttpTransport {
    credentials: Vec<SellerCredential>,
    public: OnceLock<Client>,
    loopback: OnceLock<Client>,
}

impl Transport for HttpTransport {
    fn send_request<'a>(
        &'a self,
        exchange: Exchange<'a>,
        reply_timeout: BoxFuture<'a, ()>,
    ) -> BoxFuture<'a, Result<Reply, TransportError>> {
        Box::pin(self.run_exchange(exchange, reply_timeout))
    }
}

impl HttpTransport {
    /// A transport that adds `credentials` to the requests for their origins.
    pub fn new(credentials: Vec<SellerCredential>) -> Self {
        Self { credentials, public: OnceLock::new(), loopback: OnceLock::new() }
    }

    async fn run_exchange(
        &self,
        exchange: Exchange<'_>,
        reply_timeout: impl Future<Output = ()>,
    ) -> Result<Reply, TransportError> {
        let Exchange { request, address_scope: reach, payment, cookies, large_body_permits } = exchange;
        let host = request.url.host_str().unwrap_or_default();
        let build_error = |reason: String, may_have_arrived| TransportError {
            error: Code::SellerUnavailable
                .with_message(format!("{host} {reason}."), "Check the URL, or try again later."),
            may_have_arrived,
        };
        let method = Method::from_bytes(request.method.as_bytes()).expect("the method was checked");
        let secrets = self
            .read_credentials(&request.url)
            .map_err(|refusal| TransportError { error: refusal, may_have_arrived: false })?;
        let own = request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut headers = HeaderMap::new();
        for (name, value) in own {
            headers.append(HeaderName::try_from(name).expect("it was checked"), value.parse().expect("it was checked"));
        }
        let added = secrets.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in added.chain(payment.map(|(name, value)| (*name, value.as_str()))) {
            headers.insert(HeaderName::try_from(name).expect("it was checked"), value.parse().expect("it was checked"));
        }
        if let Some(cookies) = cookies {
            let given = headers.get(COOKIE).map(|given| [given.as_bytes(), b"; "].concat()).unwrap_or_default();
            headers.extend(
                HeaderValue::from_bytes(&[&given, cookies.as_bytes()].concat()).ok().map(|value| (COOKIE, value)),
            );
        }
        let mut outgoing = self.get_client(reach).request(method, request.url.clone()).headers(headers);
        if !request.is_safe() || !request.body.is_empty() {
            outgoing = outgoing.body(request.body.0.clone());
        }
        let sent = tokio::select! {
            sent = outgoing.send() => sent,
            () = reply_timeout => return Err(build_error("did not answer: it timed out".into(), true)),
        };
        let response = sent.map_err(|error| {
            let mut causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
            match causes.find_map(|cause| cause.downcast_ref::<ForbiddenAddress>()) {
                Some(cause) => TransportError {
                    error: guard::build_scope_error(&format!("{host}: {cause}")),
                    may_have_arrived: false,
                },
                None if error.is_connect() => {
                    build_error(format!("cannot be reached: {}", web::describe_error(error)), false)
                }
                None => build_error(format!("did not answer: {}", web::describe_error(error)), true),
            }
        })?;
        let (status, headers) = (response.status(), response.headers().clone());
        if headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>() > MAX_HEADER_BYTES {
            return Err(build_error(format!("sent more than {} KiB of headers", MAX_HEADER_BYTES >> 10), true));
        }
        let limit = if status == StatusCode::PAYMENT_REQUIRED { MAX_OFFER_BYTES } else { MAX_CONTENT_BYTES };
        let PartialBody { bytes: body, error: body_error } = web::read_body(response, limit, large_body_permits).await;
        let mut reply = Reply { status, headers, body, body_error };
        secrets.iter().for_each(|(_, value)| credentials::redact_reply(&mut reply, value));
        Ok(reply)
    }

    /// The configured headers for the origin of `url`, with their values.
    fn read_credentials(&self, url: &url::Url) -> Result<Vec<(&HeaderName, zeroize::Zeroizing<String>)>> {
        let configured = self.credentials.iter().filter(|credential| credential.origin == url.origin());
        let read: anyhow::Result<_> =
            configured.map(|credential| Ok((&credential.header, credential.read_value()?))).collect();
        read.map_err(|error| {
            Code::SellerUnavailable
                .with_message(format!("sellerCredentials: {error:#}."), "Ask the owner to correct that file.")
        })
    }

    /// Returns the client for an address scope. It uses no proxy, which would bypass `GuardedResolver`.
    fn get_client(&self, reach: AddressScope) -> &Client {
        let slot = if reach == AddressScope::Public { &self.public } else { &self.loopback };
        slot.get_or_init(|| {
            let resolver = GuardedResolver { address_scope: reach, inner: Arc::new(SystemResolver) };
            let builder =
                web::create_client_builder().no_proxy().dns_resolver(resolver).pool_idle_timeout(IDLE_TIMEOUT);
            let builder = builder.pool_max_idle_per_host(MAX_IDLE_CONNECTIONS_PER_HOST);
            web::build_client(builder.connect_timeout(CONNECT_TIMEOUT).timeout(EXCHANGE_TIMEOUT))
        })
    }
}
