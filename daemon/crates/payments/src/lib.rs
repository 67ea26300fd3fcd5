//! How sellers are asked and paid: the payment schemes, and the HTTP transport. Nothing here signs, applies policy or
//! stores.

pub mod cookies;
pub mod credentials;
pub mod guard;
mod http;
pub mod offers;
mod reply;
mod request;
pub mod request_limiter;
pub mod schemes;

use companion_core::error::ApiError;
use companion_core::purchase::WebRequest;
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

use self::guard::AddressScope;
pub use self::http::{HttpTransport, MAX_CONTENT_BYTES, REPLY_TIMEOUT};
pub use self::reply::Reply;
pub use self::request::{is_reserved_header, parse_request};

/// The most bytes of headers in a request or a reply.
const MAX_HEADER_BYTES: usize = 64 << 10;

/// Carries requests to sellers.
pub trait Transport: Send + Sync {
    /// Sends one request, once. It gives up if `reply_timeout` completes before the reply has begun.
    fn send_request<'a>(
        &'a self,
        exchange: Exchange<'a>,
        reply_timeout: BoxFuture<'a, ()>,
    ) -> BoxFuture<'a, Result<Reply, TransportError>>;
}

/// One request with all that the daemon adds to it.
pub struct Exchange<'a> {
    /// What the caller asked for.
    pub request: &'a WebRequest,
    /// The addresses that may be connected to.
    pub address_scope: AddressScope,
    /// The payment, for a paid request.
    pub payment: Option<&'a PaymentHeader>,
    /// The paying node's cookies for this URL.
    pub cookies: Option<String>,
    /// Bounds how many large replies are read at once. A paid reply never waits for one.
    pub large_body_permits: Option<&'a Semaphore>,
}

/// A request without a usable reply.
#[derive(Debug)]
pub struct TransportError {
    /// The error to report to the caller.
    pub error: ApiError,
    /// Whether the seller may have acted on it.
    pub may_have_arrived: bool,
}

/// A payment as a request header.
pub type PaymentHeader = (&'static str, String);
