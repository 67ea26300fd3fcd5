//! The dashboard's files, from the binary. They hold no data: their scripts read it through the other routes.

use axum::extract::State;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, Method, Uri};
use axum::response::{IntoResponse, Response};
use companion_core::error::Code;
use rust_embed::Embed;
use tower_http::set_header::SetResponseHeaderLayer;

use super::{App, Result};

/// The first segment of each page's path.
const PAGES: [&str; 14] = [
    "",
    "tree",
    "activity",
    "approvals",
    "workers",
    "positions",
    "guardrails",
    "control",
    "connect",
    "lookup",
    "setup",
    "login",
    "approve",
    "sign",
];
/// The recovery page must work without the daemon, so it is one file with its own content security policy.
const RECOVERY_PAGE: &str = "recover.html";

type HeaderLayer = SetResponseHeaderLayer<HeaderValue>;

#[derive(Embed)]
#[folder = "dashboard"]
struct Files;

/// Adds the headers that are the same for every file.
pub(super) fn build_header_layer() -> (HeaderLayer, HeaderLayer, HeaderLayer) {
    let headers = [(X_CONTENT_TYPE_OPTIONS, "nosniff"), (REFERRER_POLICY, "same-origin"), (CACHE_CONTROL, "no-cache")];
    headers.map(|(name, value)| HeaderLayer::overriding(name, HeaderValue::from_static(value))).into()
}

pub(super) async fn serve_file(State(app): State<App>, method: Method, uri: Uri) -> Result<Response> {
    let path = uri.path().trim_start_matches('/');
    let name = match path.split_once('/').unwrap_or((path, "")) {
        ("assets", _) => path,
        (RECOVERY_PAGE, _) => RECOVERY_PAGE,
        (page, _) if PAGES.contains(&page) => "index.html",
        _ => "",
    };
    let file = Files::get(name).filter(|_| matches!(method, Method::GET | Method::HEAD));
    let file =
        file.ok_or_else(|| Code::NotFound.with_message("There is no such route.", "docs/http.md lists them."))?;
    // Without a wallet, the page signs through the local chain's own unlocked account.
    let runtime = app.get_runtime();
    let devnet = if runtime.settings.is_dev {
        runtime.chain.rpc.get_first_url().origin().ascii_serialization()
    } else {
        String::new()
    };
    let policy = match name {
        RECOVERY_PAGE => "frame-ancestors 'none'".to_owned(),
        _ => format!(
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self' {devnet}; \
             base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
        ),
    };
    let headers =
        [(CONTENT_TYPE, format!("{}; charset=utf-8", file.metadata.mimetype())), (CONTENT_SECURITY_POLICY, policy)];
    Ok((headers, file.data).into_response())
}
