//! Formatting of untrusted text, timestamps and lists.

/// Quotes and escapes untrusted `text` for a message, truncated to 200 characters.
pub fn quote_text(text: &str) -> String {
    quote_truncated_text(text, 200)
}

/// Quotes and escapes untrusted `text` for a message, truncated to `max_chars` characters.
pub fn quote_truncated_text(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Whether JSON has at most 64 levels, so that it still parses inside a record or a result.
pub fn is_shallow(json: &serde_json::Value) -> bool {
    fn get_depth(json: &serde_json::Value) -> usize {
        let inner =
            json.as_array().into_iter().flatten().chain(json.as_object().into_iter().flat_map(|it| it.values()));
        inner.map(|it| 1 + get_depth(it)).max().unwrap_or(0)
    }
    get_depth(json) <= 64
}

/// Unix seconds as RFC 3339, or `never` past the year 9999.
pub fn format_date(seconds: u64) -> String {
    let time = i64::try_from(seconds).ok().and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    time.map_or_else(|| "never".to_owned(), |time| time.to_string())
}

/// The items, separated by commas, or `none`.
pub fn format_list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}
