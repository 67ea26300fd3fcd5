//! Authentication: the rotating root token, node credentials, and dashboard sessions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alloy::primitives::B256;
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, COOKIE};
use companion_core::DAY;
use companion_core::error::{Code, Result};
use companion_mcp::home::{LISTENER_KEY_FILE, TOKEN_FILE};
use companion_mcp::proof::{self, generate_random_hex};
use companion_runtime::Runtime;
use companion_store::home::build_storage_error;
use companion_store::journal::CredentialRecord;
use cookie_store::RawCookie;
use parking_lot::Mutex;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::credentials::{CredentialStore, hash_secret};
use crate::tools::Caller;

const ROTATION_INTERVAL: Duration = Duration::from_secs(15 * 60);
const GRACE_PERIOD: Duration = Duration::from_secs(60);
const CODE_LIFETIME: Duration = Duration::from_secs(300);
const SESSION_SECONDS: u64 = 7 * DAY;
/// Browsers send a cookie to every port of a host, so a session also needs this, which only our origin's scripts have.
const SESSION_HEADER: &str = "x-companion-session";

/// Checks the credentials of requests.
pub(crate) struct Access {
    runtime: Arc<Runtime>,
    credentials: Arc<CredentialStore>,
    listener_key: String,
    /// The hashes of the root's tokens, each with its expiry time once it has been replaced.
    root_tokens: Mutex<HashMap<B256, Option<Instant>>>,
    login_codes: Mutex<HashMap<B256, Instant>>,
    hangup_signal: tokio::sync::Mutex<Signal>,
}

impl Access {
    /// Writes a new root token and listener key.
    pub(crate) fn from_runtime(runtime: Arc<Runtime>, credentials: Arc<CredentialStore>) -> anyhow::Result<Arc<Self>> {
        let access = Self {
            runtime,
            credentials,
            listener_key: generate_random_hex(),
            root_tokens: Mutex::default(),
            login_codes: Mutex::default(),
            hangup_signal: signal(SignalKind::hangup())?.into(),
        };
        access.runtime.home.write_file(LISTENER_KEY_FILE, &access.listener_key)?;
        access.rotate_root_token(GRACE_PERIOD).map(|()| Arc::new(access))
    }

    /// Replaces the root token at intervals, and at SIGHUP.
    pub(crate) async fn run_token_rotation(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            let _ = tokio::time::timeout(ROTATION_INTERVAL, self.hangup_signal.lock().await.recv()).await;
            if let Err(error) = self.rotate_root_token(GRACE_PERIOD) {
                tracing::warn!("the token stays as it is: {error:#}");
            }
        }
    }

    pub(super) fn sign_listener_proof(&self, nonce: &str, port: u16) -> String {
        proof::sign_proof(&self.listener_key, nonce, port)
    }

    pub(super) fn authenticate_caller(&self, headers: &HeaderMap) -> Result<Caller> {
        let caller = match get_bearer_token(headers) {
            Some(token) if self.is_root_token(token) => Some(Caller::Root),
            Some(token) => self.credentials.find_secret(token).and_then(|record| record.vault).map(Caller::Node),
            None => self.find_session(headers).map(|_| Caller::Root),
        };
        // The hint must not point a node's agent at the root's token.
        caller.ok_or_else(|| {
            Code::Unauthorized.with_message(
                "The credential is missing, wrong, expired or revoked.",
                "Ask the owner for a new token, and send it as `Authorization: Bearer`. The owner signs in with `companion dashboard`.",
            )
        })
    }

    /// Whether a stream that `caller` opened with `headers` may continue. Root token rotation does not end a stream.
    pub(super) fn can_continue_stream(&self, caller: Caller, headers: &HeaderMap) -> bool {
        caller == Caller::Root && get_bearer_token(headers).is_some() || self.authenticate_caller(headers).is_ok()
    }

    /// Revokes every node token, session and login code, and replaces the root's token with no grace period.
    pub(super) async fn revoke_all_credentials(&self) -> Result<()> {
        self.login_codes.lock().clear();
        self.rotate_root_token(Duration::ZERO).map_err(build_storage_error)?;
        self.credentials.revoke_matching_records(|_| true).await
    }

    pub(super) fn issue_login_code(&self) -> String {
        let (code, mut codes) = (generate_random_hex(), self.login_codes.lock());
        codes.retain(|_, created_at| created_at.elapsed() < CODE_LIFETIME);
        codes.insert(hash_secret(&code), Instant::now());
        code
    }

    /// Exchanges a one-time `code` for a session. Returns its `Set-Cookie` value and the secret for `SESSION_HEADER`.
    pub(super) async fn create_session(&self, code: &str) -> Result<(String, String)> {
        if self
            .login_codes
            .lock()
            .remove(&hash_secret(code))
            .is_none_or(|created_at| created_at.elapsed() >= CODE_LIFETIME)
        {
            return Err(Code::Unauthorized
                .with_message("This link was already used, or is too old.", "Run `companion dashboard` again."));
        }
        let session = self.credentials.issue_secret(None, Some(SESSION_SECONDS)).await?;
        Ok((self.format_cookie(&session, SESSION_SECONDS), self.derive_session_secret(&session)))
    }

    /// Ends the session of a request, if it has one, and returns the `Set-Cookie` value that removes its cookie.
    pub(super) async fn revoke_session(&self, headers: &HeaderMap) -> Result<String> {
        if let Some(session) = self.find_session(headers) {
            self.credentials.revoke_matching_records(|record| record.hash == session.hash).await?;
        }
        Ok(self.format_cookie("", 0))
    }

    fn is_root_token(&self, token: &str) -> bool {
        self.root_tokens.lock().get(&hash_secret(token)).is_some_and(|end| end.is_none_or(|end| Instant::now() < end))
    }

    fn find_session(&self, headers: &HeaderMap) -> Option<CredentialRecord> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let cookies = RawCookie::split_parse(text(COOKIE.as_str())).flatten();
        cookies
            .filter(|cookie| cookie.name() == self.get_cookie_name())
            .filter(|cookie| {
                hash_secret(text(SESSION_HEADER)) == hash_secret(&self.derive_session_secret(cookie.value()))
            })
            .find_map(|cookie| self.credentials.find_secret(cookie.value()).filter(|record| record.vault.is_none()))
    }

    fn derive_session_secret(&self, session: &str) -> String {
        hex::encode(self.runtime.keys.compute_mac(&format!("dashboard session {session}")))
    }

    fn format_cookie(&self, session: &str, max_age: u64) -> String {
        format!("{}={session}; Max-Age={max_age}; Path=/; HttpOnly; SameSite=Strict", self.get_cookie_name())
    }

    /// The name includes the operator's address, because daemons on different ports of a host share cookies.
    fn get_cookie_name(&self) -> String {
        format!("companion-{}", hex::encode(&self.runtime.keys.get_operator_address()[..4]))
    }

    /// Replaces the root token. The new one is valid before it is written; old ones stay valid for at most `grace`.
    fn rotate_root_token(&self, grace: Duration) -> anyhow::Result<()> {
        let token = generate_random_hex();
        let hash = hash_secret(&token);
        self.root_tokens.lock().insert(hash, None);
        self.runtime.home.write_file(TOKEN_FILE, &token).inspect_err(|_| _ = self.root_tokens.lock().remove(&hash))?;
        let now = Instant::now();
        self.root_tokens.lock().retain(|other, end| {
            *other == hash || *end.insert(end.map_or(now + grace, |end| end.min(now + grace))) > now
        });
        Ok(())
    }
}

fn get_bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
