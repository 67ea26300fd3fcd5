//! A seller's reply, and what is recorded or shown of it.

use std::collections::BTreeMap;

use companion_core::error::Result;
use companion_core::purchase::{Delivery, WebRequest};
use companion_core::text::{quote_text, quote_truncated_text};
use companion_platform::web::BodyError;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, LOCATION};

use crate::guard;
use crate::schemes::SCHEMES;

/// Of a reply's headers, a result has these first and then others while they fit `MAX_SHOWN_HEADER_BYTES`.
const PRIORITY_HEADERS: [&str; 4] = ["location", "link", "retry-after", "content-disposition"];
const MAX_SHOWN_HEADER_BYTES: usize = 3000;
/// Cookies, and what only concerns the connection.
const HIDDEN_HEADERS: &str = "set-cookie set-cookie2 cookie connection keep-alive transfer-encoding";
const MAX_REASON_CHARS: usize = 600;

/// A reply, with as much of its body as could be read.
#[derive(Debug)]
pub struct Reply {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body, decompressed.
    pub body: Vec<u8>,
    /// Why the body is incomplete, if it is.
    pub body_error: Option<BodyError>,
}

impl Reply {
    /// The record of this reply as a purchase's last one.
    pub fn to_delivery(&self) -> Delivery {
        let content_type = self.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        Delivery {
            delivered: self.is_delivery(),
            http_status: Some(self.status.as_u16()),
            content_type: content_type.map(|text| text.chars().take(200).collect()),
            size: self.body.len() as u64,
            truncated: self.body_error.is_some(),
            headers: self.get_shown_headers(),
        }
    }

    /// Whether it is a success with its whole body.
    pub fn is_delivery(&self) -> bool {
        self.status.is_success() && self.body_error.is_none()
    }

    /// The seller's stated reason for an error, or else the start of its text, as a sentence for a message.
    pub fn describe_reason(&self) -> String {
        let text = std::str::from_utf8(&self.body).unwrap_or_default().trim();
        let start = (!matches!(text, "" | "{}")).then(|| quote_truncated_text(text, MAX_REASON_CHARS));
        self.parse_error_reason().or(start).map(|reason| format!(" It says {reason}.")).unwrap_or_default()
    }

    fn get_shown_headers(&self) -> BTreeMap<String, String> {
        let mut names: Vec<&str> = self.headers.keys().map(HeaderName::as_str).collect();
        names.retain(|name| HIDDEN_HEADERS.split(' ').all(|hidden| hidden != *name));
        names.retain(|name| SCHEMES.iter().all(|scheme| scheme.get_header_names().offer != *name));
        names.sort_by_key(|name| !PRIORITY_HEADERS.contains(name));
        let mut remaining_bytes = MAX_SHOWN_HEADER_BYTES;
        let get_entry = |name: &str| {
            let values: Vec<_> =
                self.headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
            let value = values.join(", ");
            remaining_bytes = remaining_bytes.checked_sub(name.len() + value.len())?;
            Some((name.to_owned(), value))
        };
        names.into_iter().filter_map(get_entry).collect()
    }

    /// The request that a redirect asks for. The caller's headers do not follow it to another origin.
    pub fn build_redirect_request(&self, from: &WebRequest) -> Option<Result<WebRequest>> {
        let keeps_method = match self.status.as_u16() {
            307 | 308 => true,
            301 | 302 => from.method != "POST",
            303 => from.method == "HEAD",
            _ => return None,
        };
        let target = from.url.join(std::str::from_utf8(self.headers.get(LOCATION)?.as_bytes()).ok()?).ok()?;
        Some(guard::parse_url(target.as_str()).map(|url| {
            let is_same_origin = url.origin() == from.url.origin();
            let is_kept = |name: &str| if name == "content-type" { keeps_method } else { is_same_origin };
            let headers = from.headers.iter().filter(|(name, _)| is_kept(name)).cloned().collect();
            let next = WebRequest { headers, ..WebRequest::from_url(url) };
            if keeps_method {
                WebRequest { method: from.method.clone(), body: from.body.clone(), ..next }
            } else {
                next
            }
        }))
    }

    /// Returns the seller's reason for rejecting a payment. It is untrusted text, so it is quoted.
    pub fn parse_error_reason(&self) -> Option<String> {
        let of_scheme = SCHEMES.iter().find_map(|scheme| scheme.read_settlement(self)).map(|error| error.reason);
        of_scheme.or_else(|| self.find_body_field(&["detail", "error"])).as_deref().map(quote_text)
    }

    /// The first of `fields` that is a string in the JSON body.
    pub(crate) fn find_body_field(&self, fields: &[&str]) -> Option<String> {
        let body = serde_json::from_slice::<serde_json::Value>(&self.body).ok()?;
        fields.iter().find_map(|field| body[field].as_str()).map(String::from)
    }
}
