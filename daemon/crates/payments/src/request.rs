//! Validates the request that a caller wants sent.

use alloy::primitives::Bytes;
use companion_core::error::{Result, build_argument_error};
use companion_core::purchase::WebRequest;
use companion_core::text::quote_text;
use reqwest::Method;
use reqwest::header::{HeaderName, HeaderValue};

use crate::schemes::SCHEMES;
use crate::{MAX_HEADER_BYTES, guard};

const TRANSPORT_HEADERS: &str =
    "host content-length transfer-encoding connection upgrade te trailer expect accept-encoding";

/// Whether the transport or the payment sets the header with this lower-case `name`.
pub fn is_reserved_header(name: &str) -> bool {
    TRANSPORT_HEADERS.split(' ').any(|reserved| reserved == name)
        || SCHEMES.iter().any(|scheme| scheme.get_header_names().credentials.contains(&name))
}

/// Validates and normalises a caller's request.
pub fn parse_request(
    url: &str,
    method: Option<&str>,
    headers: impl IntoIterator<Item = (String, String)>,
    body: Bytes,
) -> Result<WebRequest> {
    let method = method.map_or(if body.is_empty() { "GET" } else { "POST" }, str::trim).to_ascii_uppercase();
    if Method::from_bytes(method.as_bytes()).is_err() || matches!(method.as_str(), "CONNECT" | "TRACE") {
        return Err(build_argument_error(
            format!("method: {} cannot be sent.", quote_text(&method)),
            "Use GET, POST, PUT or the like.",
        ));
    }
    let mut checked = Vec::new();
    for (name, value) in headers {
        let (name, value) = (name.trim().to_ascii_lowercase(), value.trim().to_owned());
        if name.parse::<HeaderName>().is_err() || value.parse::<HeaderValue>().is_err() {
            return Err(build_argument_error(
                format!("headers: {} is malformed.", quote_text(&name)),
                "Use plain text on one line.",
            ));
        }
        if is_reserved_header(&name) {
            return Err(build_argument_error(format!("headers: {name} is set by Companion."), "Leave it out."));
        }
        checked.push((name, value));
    }
    if checked.len() > 64
        || checked.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_HEADER_BYTES
    {
        return Err(build_argument_error("headers: at most 64 fit, of 64 KiB in all.", "Send less."));
    }
    checked.sort();
    Ok(WebRequest {
        method,
        url: guard::parse_url(url).map_err(|refusal| refusal.with_argument_name("url"))?,
        headers: checked,
        body,
    })
}
