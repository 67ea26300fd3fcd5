//! Stores sellers' response bodies, and reads them back in chunks.

use std::sync::Arc;

use alloy::primitives::B256;
use companion_core::error::{ApiError, Code, Result};
use companion_core::purchase::Delivery;
use companion_payments::{MAX_CONTENT_BYTES, Reply};
use companion_store::home::Home;
use companion_store::journal::{Journal, Write};
use encoding_rs::{Encoding, UTF_8};

/// Bytes of content in one result. Codex cuts the middle out of results above about 12 KB.
const CONTENT_CHUNK_BYTES: u64 = 8000;
/// Disk space that content must leave free, so that the journal can still record payments.
const RESERVED_DISK_BYTES: u64 = 16 << 20;
/// The most bytes of one character, in any charset.
const MAX_CHARACTER_BYTES: usize = 4;

/// The content of purchases and free fetches.
pub struct ContentStore {
    pub(crate) home: Home,
    pub(crate) journal: Arc<Journal>,
}

/// A part of a content.
pub enum ContentChunk {
    /// Decoded text, and how many bytes of the content it covers.
    Text(String, usize),
    /// Bytes that are not text.
    Binary(Vec<u8>),
}

impl ContentStore {
    /// Fails with `JournalUnavailable` unless the disk has space for `MAX_CONTENT_BYTES` of content.
    pub(crate) fn check_disk_space(&self) -> Result<()> {
        if self.has_disk_space(MAX_CONTENT_BYTES) {
            return Ok(());
        }
        Err(Code::JournalUnavailable.with_message(
            format!(
                "The disk has {} MiB free, too little to store what would be bought, so nothing was signed.",
                self.home.get_free_bytes() >> 20
            ),
            "Ask the user to free some disk space, then call again with the same operationKey.",
        ))
    }

    /// Queues the body of `reply` as the content of operation `id`. If disk space is short, only the first chunk is
    /// stored, and a `ContentNotStored` error is returned with the delivery.
    pub(crate) fn store_content(&self, id: B256, mut reply: Reply) -> (Delivery, Option<ApiError>) {
        let mut delivery = reply.to_delivery();
        let is_too_large = delivery.size > CONTENT_CHUNK_BYTES && !self.has_disk_space(reply.body.len());
        let storage_error = is_too_large.then(|| {
            let message =
                format!("The content, {} bytes, arrived, and this machine's disk has no room for it.", delivery.size);
            Code::ContentNotStored
                .with_message(message, "Ask the user to free some disk space. A new operationKey would pay again.")
        });
        if is_too_large {
            reply.body.truncate(CONTENT_CHUNK_BYTES as usize);
            delivery = Delivery { delivered: false, truncated: true, size: CONTENT_CHUNK_BYTES, ..delivery };
        }
        self.journal.enqueue_writes([Write::Content(id, reply.body)]);
        (delivery, storage_error)
    }

    /// Reads one chunk of the content of operation `id` from byte `offset`. Text is split at a character boundary.
    pub async fn read_chunk(&self, id: B256, delivery: &Delivery, offset: u64) -> Result<ContentChunk> {
        let bytes = if offset < delivery.size {
            self.journal.read_content(id, offset, CONTENT_CHUNK_BYTES).await?
        } else {
            Vec::new()
        };
        let has_more = offset + (bytes.len() as u64) < delivery.size;
        Ok(match decode_text(&bytes, delivery.content_type.as_deref(), has_more || delivery.truncated) {
            Some((text, length)) => ContentChunk::Text(text, if has_more { length } else { bytes.len() }),
            None => ContentChunk::Binary(bytes),
        })
    }

    /// Content passes through SQLite's write-ahead log, so it needs twice `content_size`.
    fn has_disk_space(&self, content_size: usize) -> bool {
        let needed = 2 * (content_size + self.journal.get_queued_content_size()) as u64 + RESERVED_DISK_BYTES;
        self.home.get_free_bytes() >= needed
    }
}

/// `bytes` as text in the charset of `content_type`, or UTF-8, with the number of bytes that it takes. `None` if they
/// are not text. With `may_end_mid_character`, a last character that is incomplete is left out.
fn decode_text(bytes: &[u8], content_type: Option<&str>, may_end_mid_character: bool) -> Option<(String, usize)> {
    let media_type = content_type.and_then(|text| text.parse::<mime::Mime>().ok());
    let charset =
        media_type.as_ref().and_then(|it| Encoding::for_label(it.get_param(mime::CHARSET)?.as_str().as_bytes()));
    let decode = |length: usize| {
        let text = charset.unwrap_or(UTF_8).decode_without_bom_handling_and_without_replacement(&bytes[..length])?;
        Some((text.into_owned(), length))
    };
    let max_cut = if may_end_mid_character { MAX_CHARACTER_BYTES - 1 } else { 0 };
    let decoded = (bytes.len().saturating_sub(max_cut)..=bytes.len()).rev().find_map(decode);
    // Terminal output has bells, backspaces and escape sequences.
    let is_binary = |c: char| c.is_ascii_control() && !c.is_whitespace() && !matches!(c, '\x07' | '\x08' | '\x1b');
    decoded.filter(|(text, _)| !text.contains(is_binary))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_decoded_in_its_charset_and_cut_between_characters() {
        for (bytes, content_type, is_cut, expected) in [
            (&b"caf\xe9"[..], "text/csv; charset=iso-8859-1", false, Some(("café", 4))),
            (b"caf\xe9", "text/csv", false, None),
            (b"caf\xc3", "text/plain", true, Some(("caf", 3))),
            (b"\x1b[31mred\x1b[0m", "text/plain", false, Some(("\x1b[31mred\x1b[0m", 12))),
            (b"\x93\xfa\x96", "text/plain; charset=\"Shift_JIS\"", true, Some(("日", 2))),
            (b"h\0i\0", "text/plain; charset=utf-16le", false, Some(("hi", 4))),
            (b"\0\x01\x02", "application/octet-stream", false, None),
        ] {
            let decoded = decode_text(bytes, Some(content_type), is_cut);
            assert_eq!(decoded.as_ref().map(|(text, length)| (text.as_str(), *length)), expected, "{content_type}");
        }
    }
}
