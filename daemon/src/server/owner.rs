//! The owner's routes. A token lets a caller look and prepare; only the owner's signature decides anything.

use alloy::primitives::Bytes;
use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use companion_api::owner::{
    ApprovalList, ApprovalSummary, Decisions, DevAccount, GuardrailStatus, OwnerRequest, SignableApproval, Step,
    WalletNetwork,
};
use companion_contracts::v1::Eip712Message;
use companion_devnet::OWNER;
use companion_runtime::guardrails::SignedGuardrails;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{App, Body, Query, Result, Root};
use crate::owner::OwnerAction;
use crate::owner::request::Request;
use crate::owner::request_store::WalletResponse;
use crate::tools::Caller;

pub(super) fn build_routes() -> Router<App> {
    Router::new()
        .route("/v1/approvals", get(list_approvals))
        .route("/v1/approvals/{id}", get(get_approval).post(decide_approval))
        .route("/v1/guardrails", get(get_guardrails).post(set_guardrails))
        .route("/v1/requests", post(open_request))
        .route("/v1/requests/{id}", get(get_request).post(advance_request))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ApprovalsQuery {
    /// Also list the most recently decided approvals.
    #[serde(default)]
    all: bool,
}

async fn list_approvals(
    State(app): State<App>,
    caller: Caller,
    Query(query): Query<ApprovalsQuery>,
) -> Result<Json<ApprovalList>> {
    let listed =
        app.get_runtime().approvals.list_approvals(&app.dispatcher.get_viewer_path(caller)?, query.all).await?;
    let approvals =
        listed.iter().map(|(operation, approval)| app.dispatcher.results.describe_approval(operation, approval));
    Ok(Json(ApprovalList { approvals: approvals.collect() }))
}

/// Needs no token: the `id` is unguessable, and gives access to this approval only.
async fn get_approval(State(app): State<App>, Path(id): Path<String>) -> Result<Json<SignableApproval>> {
    let runtime = app.get_runtime();
    let (operation, approval) = runtime.approvals.get_approval(&id).await?;
    let approval = app.dispatcher.results.describe_approval(&operation, &approval);
    let [approve, reject] = [&approval.to_sign.approve, &approval.to_sign.reject]
        .map(|it| it.to_typed_data(&runtime.chain.get_controller_domain()));
    let owner = runtime.ledger.get_tree()?.info.owner.to_string();
    Ok(Json(SignableApproval {
        approval,
        owner,
        typed_data: Decisions { approve, reject },
        wallet: describe_wallet_network(&app),
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SignedDecision {
    decision: Decision,
    signature: Bytes,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Decision {
    Approve,
    Reject,
}

async fn decide_approval(
    State(app): State<App>,
    Path(id): Path<String>,
    Body(body): Body<SignedDecision>,
) -> Result<Json<ApprovalSummary>> {
    let (operation, approval) =
        app.get_runtime().approvals.decide_approval(&id, body.decision == Decision::Approve, body.signature).await?;
    Ok(Json(app.dispatcher.results.describe_approval(&operation, &approval)))
}

async fn get_guardrails(State(app): State<App>, _: Root) -> Json<GuardrailStatus> {
    let runtime = app.get_runtime();
    let rules =
        SignedGuardrails::read_file(&runtime.home).ok().flatten().map_or_else(|| "{}".into(), |signed| signed.rules);
    let in_force = runtime.ledger.read_state(|ledger| ledger.rules.guardrails.clone());
    let load_error = in_force.get_load_error().filter(|_| runtime.ledger.get_tree().is_ok());
    Json(GuardrailStatus {
        rules,
        in_force: in_force.to_json(),
        version: runtime.guardrails.get_version(),
        problem: load_error.map(String::from),
    })
}

async fn set_guardrails(State(app): State<App>, _: Root, Body(signed): Body<SignedGuardrails>) -> Result<Json<Value>> {
    app.get_runtime().guardrails.set_guardrails(signed).await?;
    Ok(Json(json!({})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RootQuery {
    /// Another tree than the daemon's, as when a new home takes one over.
    root: Option<String>,
}

async fn open_request(
    State(app): State<App>,
    _: Root,
    Query(target): Query<RootQuery>,
    Body(action): Body<OwnerAction>,
) -> Result<Json<OwnerRequest>> {
    let request = app.dispatcher.request_store.open_request(action, target.root.as_deref()).await?;
    Ok(Json(OwnerRequest { resumed: Some(request.is_in_progress()), ..describe_request(&app, &request, None) }))
}

async fn get_request(State(app): State<App>, Path(id): Path<String>) -> Result<Json<OwnerRequest>> {
    Ok(Json(describe_request(&app, &app.dispatcher.request_store.find_request(&id).await?, None)))
}

async fn advance_request(
    State(app): State<App>,
    Path(id): Path<String>,
    Body(answer): Body<WalletResponse>,
) -> Result<Json<OwnerRequest>> {
    let (request, step) = app.dispatcher.request_store.advance_request(&id, answer).await?;
    Ok(Json(describe_request(&app, &request, Some(step))))
}

fn describe_request(app: &App, request: &Request, step: Option<Step>) -> OwnerRequest {
    OwnerRequest {
        id: request.id.clone(),
        url: app.dispatcher.request_store.format_url(&request.id),
        title: request.title.clone(),
        words: request.description.clone(),
        owner: request.owner.map(|owner| owner.to_string()),
        remaining: request.count_remaining_tasks(),
        transactions: request.transactions.iter().map(ToString::to_string).collect(),
        warning: request.warning.clone(),
        state: request.get_state().into(),
        replaced_by: request.replaced_by.as_deref().map(|id| app.dispatcher.request_store.format_url(id)),
        last_attempt: request.last_attempt,
        step,
        wallet: describe_wallet_network(app),
        resumed: None,
    }
}

/// The chain that the wallet must be on. Only the manifest's public URL is given out, never the config's.
fn describe_wallet_network(app: &App) -> WalletNetwork {
    let chain = &app.get_runtime().chain;
    let dev_account = DevAccount { rpc_url: chain.rpc.get_first_url().to_string(), account: OWNER.to_string() };
    WalletNetwork {
        chain_id: chain.network.chain_id,
        network: chain.network.name.clone(),
        rpc_url: chain.network.rpc_url.clone(),
        explorer: chain.network.explorer.clone(),
        dev: app.get_runtime().settings.is_dev.then_some(dev_account),
    }
}
