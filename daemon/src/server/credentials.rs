//! The routes that issue, list and end node tokens and dashboard sessions.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use companion_api::reports::{CredentialChange, CredentialList, CredentialSummary};
use companion_core::DAY;
use companion_core::error::{Code, build_argument_error};
use companion_core::text::format_date;
use companion_store::journal::CredentialRecord;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{App, Body, Result, Root};

const MAX_LIFETIME_SECONDS: u64 = 3650 * DAY;

pub(super) fn build_routes() -> Router<App> {
    Router::new()
        .route("/v1/credentials", get(list_credentials).post(change_credentials))
        .route("/v1/login-codes", post(create_login_code))
        .route("/v1/login", post(handle_login))
        .route("/v1/logout", post(handle_logout))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct CredentialRequest {
    node: Option<String>,
    #[serde(default)]
    revoke: bool,
    #[serde(default)]
    revoke_all: bool,
    expires_in_seconds: Option<u64>,
}

#[derive(Deserialize)]
struct LoginRequest {
    code: String,
}

async fn list_credentials(State(app): State<App>, _: Root) -> Json<CredentialList> {
    let tree = app.get_runtime().polls.get_recent_tree().await.ok();
    let describe = |record: CredentialRecord| CredentialSummary {
        id: hex::encode(&record.hash[..4]),
        r#type: if record.vault.is_some() { "node" } else { "session" }.into(),
        node: record
            .vault
            .map_or(Some("root"), |vault| Some(tree.as_ref()?.find_node(vault)?.get_name()))
            .map(String::from),
        created_at: record.created_at.map(format_date),
        expires_at: record.expires_at.map(format_date),
    };
    Json(CredentialList {
        credentials: app.dispatcher.credentials.list_valid_records().into_iter().map(describe).collect(),
    })
}

async fn change_credentials(
    State(app): State<App>,
    _: Root,
    Body(request): Body<CredentialRequest>,
) -> Result<Json<CredentialChange>> {
    let credentials = &app.dispatcher.credentials;
    let name = match (request.node, request.revoke_all) {
        (Some(name), false) => name,
        (None, true) => {
            return Ok(app.access.revoke_all_credentials().await.map(|()| Json(CredentialChange::default()))?);
        }
        _ => {
            return Err(
                build_argument_error("The request must have either node or revokeAll.", "Give one of them.").into()
            );
        }
    };
    if request.expires_in_seconds.is_some_and(|seconds| !(1..=MAX_LIFETIME_SECONDS).contains(&seconds)) {
        return Err(build_argument_error(
            "expiresInSeconds must be from 1 second to 10 years.",
            "Leave it out for no expiry.",
        )
        .into());
    }
    let tree = app.get_runtime().polls.get_recent_tree().await?;
    let node = tree.resolve_node(&name, tree.get_root())?;
    let token = if request.revoke {
        credentials.revoke_matching_records(|record| record.vault == Some(node.vault)).await.map(|()| None)?
    } else if credentials.has_node_ended(node.vault) {
        let message = format!("\"{}\" is revoked or superseded, so it gets no token.", node.get_name());
        return Err(Code::NodeInactive.with_message(message, "Create another node.").into());
    } else {
        Some(credentials.issue_secret(Some(node.vault), request.expires_in_seconds).await?)
    };
    Ok(Json(CredentialChange {
        node: Some(node.get_name().into()),
        node_id: Some(node.id.to_string()),
        token: Some(token),
    }))
}

/// Returns a one-time login URL. The code is in the fragment, which a browser sends to no server.
async fn create_login_code(State(app): State<App>, _: Root) -> Json<Value> {
    Json(json!({"url": format!("{}/login#{}", app.get_presenter().origin, app.access.issue_login_code())}))
}

async fn handle_login(State(app): State<App>, Body(login): Body<LoginRequest>) -> Result<impl IntoResponse> {
    let (cookie, secret) = app.access.create_session(&login.code).await?;
    Ok(([(SET_COOKIE, cookie)], Json(json!({ "session": secret }))))
}

async fn handle_logout(State(app): State<App>, headers: HeaderMap) -> Result<impl IntoResponse> {
    Ok(([(SET_COOKIE, app.access.revoke_session(&headers).await?)], Json(json!({}))))
}
