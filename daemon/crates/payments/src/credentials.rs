//! Headers that the owner has configured for a seller's origin. Their values stay between the daemon and that seller.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use companion_platform::files::read_secret;
use reqwest::header::{HeaderName, HeaderValue};
use url::Origin;
use zeroize::Zeroizing;

use super::Reply;
use super::schemes::x402::decode_header;

const REDACTED: &[u8] = b"[redacted]";
/// A shorter value would match content by chance.
const MIN_REDACTED_BYTES: usize = 6;

/// One entry of `sellerCredentials`.
#[derive(Clone, Debug)]
pub struct SellerCredential {
    /// The only origin that gets it.
    pub origin: Origin,
    /// The header's name.
    pub header: HeaderName,
    /// The file with the header's value. It is read for each request, so that a new value needs no restart.
    pub value_file: PathBuf,
}

impl SellerCredential {
    /// Reads the value. No error repeats it.
    pub fn read_value(&self) -> anyhow::Result<Zeroizing<String>> {
        let text = read_secret(&self.value_file).context("valueFile cannot be read")?;
        let value = Zeroizing::new(text.trim().to_owned());
        ensure!(
            !value.is_empty() && HeaderValue::from_str(&value).is_ok(),
            "{} must hold the header's value alone, on one line",
            self.value_file.display()
        );
        Ok(value)
    }
}

/// Replaces `value`, and the token after a scheme such as `Bearer`, wherever `reply` echoes it.
pub(super) fn redact_reply(reply: &mut Reply, value: &str) {
    let token = value.split_once(' ').map_or(value, |(_, token)| token.trim());
    for secret in [value, token].into_iter().filter(|secret| secret.len() >= MIN_REDACTED_BYTES) {
        if let Some(redacted) = replace_secret(&reply.body, secret) {
            reply.body = redacted;
        }
        for header in reply.headers.values_mut() {
            if let Some(redacted) = replace_secret(header.as_bytes(), secret) {
                *header = HeaderValue::from_bytes(&redacted).expect("the replacement is valid in a header");
            }
            // The payment protocols' headers hold JSON in base64, whose texts are quoted in errors.
            let json = decode_header::<serde_json::Value>(header.as_bytes()).map(|value| value.to_string());
            if let Some(redacted) = json.and_then(|json| replace_secret(json.as_bytes(), secret)) {
                *header = HeaderValue::try_from(STANDARD.encode(redacted)).expect("base64 is valid in a header");
            }
        }
    }
}

/// Replaces each occurrence of `secret` in `text`. Returns `None` if there is none.
fn replace_secret(text: &[u8], secret: &str) -> Option<Vec<u8>> {
    let mut redacted = Vec::new();
    let mut copied_until = 0;
    for start in memchr::memmem::find_iter(text, secret) {
        redacted.extend_from_slice(&text[copied_until..start]);
        redacted.extend_from_slice(REDACTED);
        copied_until = start + secret.len();
    }
    (copied_until > 0).then(|| [&redacted, &text[copied_until..]].concat())
}
