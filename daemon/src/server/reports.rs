//! The reporting routes: status, totals, transcripts and the event stream.

use std::collections::BTreeMap;
use std::convert::Infallible;

use alloy::primitives::{Address, U256};
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use companion_api::operations::ActivityItem;
use companion_api::reports::{
    AssetInfo, CheckpointStatus, DaemonStatus, DayTotal, NodeTotal, Total, Totals, TreeStatus, Warning,
};
use companion_api::workers::WorkerChecks;
use companion_core::DAY;
use companion_core::action::TokenAmount;
use companion_core::asset::format_ether;
use companion_core::names::is_within;
use companion_core::operation::Status;
use companion_core::text::format_date;
use companion_platform::clock::get_unix_time;
use companion_runtime::warnings::list_warnings;
use companion_store::home::build_storage_error;
use companion_store::journal::{EventTail, WHOLE_TREE};
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{App, Body, Query, Result, Root};
use crate::activity_csv::encode_activity;
use crate::install::clients::{self, LaunchCommand};
use crate::install::wsl::get_distribution;
use crate::tools::Caller;

pub(super) fn build_routes() -> Router<App> {
    Router::new()
        .route("/v1/status", get(get_status))
        .route("/v1/totals", get(get_totals))
        .route("/v1/activity-csv", post(convert_to_csv))
        .route("/v1/events", get(stream_events))
        .route("/v1/workers/{node}/transcript", get(get_transcript))
        .route("/v1/worker-checks", get(run_worker_checks))
        .route("/v1/clients", get(list_clients))
        .route("/v1/refresh", post(refresh_chain_state))
}

async fn get_status(State(app): State<App>, _: Root) -> Json<DaemonStatus> {
    let runtime = app.get_runtime();
    let network = runtime.chain.network;
    let tree = runtime.polls.get_recent_tree().await.ok().map(|tree| {
        let held = tree.info.assets.iter().map(|&asset| TokenAmount { asset, amount: tree.sum_balances(asset) });
        let (balances, balances_display) = app.get_presenter().format_amounts(held);
        TreeStatus {
            root_id: tree.get_root().id.to_string(),
            owner: tree.info.owner.to_string(),
            state: tree.get_state(tree.get_root(), runtime.ledger.get_policy_time()).0,
            node_count: tree.info.node_count,
            block_number: tree.block.number,
            balances,
            balances_display,
            operator_gas_display: format_ether(
                runtime.ledger.read_state(|ledger| ledger.get_operator_account().balance),
            ),
        }
    });
    let statuses: Vec<Status> =
        runtime.ledger.read_state(|ledger| ledger.iter_operations().map(|it| it.get_status()).collect());
    let count_status = |status| statuses.iter().filter(|other| **other == status).count();
    let poll_error = runtime.polls.subscribe_to_polls().borrow().error.clone();
    let of_chain = poll_error.map(|error| ("chain", format!("The chain cannot be read: {error}.")));
    let of_journal = runtime.journal.check_writable().err().map(|error| ("journal", error.message));
    let others = list_warnings(runtime).into_iter().map(|warning| (warning.kind, warning.message));
    let warnings = of_chain.into_iter().chain(of_journal).chain(others);
    let assets = network.assets.0.iter();
    Json(DaemonStatus {
        version: env!("CARGO_PKG_VERSION").into(),
        network: network.name.clone(),
        chain_id: network.chain_id,
        controller: runtime.chain.deployment.controller.to_string(),
        explorer: runtime.chain.get_explorer().map(String::from),
        tools_origin: app.get_presenter().origin.clone(),
        writes_enabled: runtime.settings.writes_enabled,
        dev: runtime.settings.is_dev,
        operator: runtime.keys.get_operator_address().to_string(),
        assets: assets
            .map(|it| AssetInfo { symbol: it.symbol.clone(), address: it.address.to_string(), decimals: it.decimals })
            .collect(),
        tree,
        pending_operations: count_status(Status::Pending),
        waiting_approvals: count_status(Status::AwaitingApproval),
        open_operations: statuses.len(),
        checkpoints: runtime.sender.get_checkpoint_summary().map(|it| CheckpointStatus {
            gas_in_last_day: it.gas_in_last_day,
            daily_gas_limit: it.daily_gas_limit,
            waiting_vaults: it.waiting_vaults,
        }),
        history_backlog_blocks: runtime.history.get_progress().backlog_block_count,
        warnings: warnings.map(|(kind, message)| Warning { kind: kind.into(), message }).collect(),
    })
}

/// Converts items of `getCapitalActivity`, which the caller has filtered, to CSV.
async fn convert_to_csv(_: Root, Body(items): Body<Vec<ActivityItem>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/csv; charset=utf-8")], encode_activity(&items, true).expect("it writes to memory"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TotalsQuery {
    node: Option<String>,
}

/// Returns the payment totals: by node for all time, and by UTC day for the last 30 days.
async fn get_totals(
    State(app): State<App>,
    caller: Caller,
    Query(subtree): Query<TotalsQuery>,
) -> Result<Json<Totals>> {
    let (runtime, viewer, today) = (
        app.get_runtime(),
        app.dispatcher.get_viewer_path(caller)?,
        app.get_runtime().ledger.get_policy_time().max(get_unix_time()) / DAY,
    );
    let tree = runtime.ledger.get_tree()?;
    let top = subtree.node.map_or(Ok(tree.get_root()), |name| tree.resolve_node(&name, tree.get_root()))?;
    runtime.history.wait_for_indexer(tree.block.number).await;
    let visible = tree.iter_subtree(top).filter(|node| is_within(&node.path, &viewer));
    let vaults: Vec<Address> = visible.map(|node| node.vault).collect();
    let summed = if vaults.len() == tree.nodes().len() { &[WHOLE_TREE] } else { &vaults[..] };
    let (all_time_totals, recent_totals) = (
        runtime.journal.list_totals(&vaults, 0, 0).await?,
        runtime.journal.list_totals(summed, today - 29, today).await?,
    );
    let build_total = |money: TokenAmount, payments| {
        let (amount, amount_display) = app.get_presenter().format_money(money);
        Total { amount, amount_display, asset: app.get_presenter().get_symbol(money.asset), payments }
    };
    let by_node = all_time_totals.iter().filter_map(|it| {
        Some(NodeTotal { node: tree.find_node(it.vault)?.get_name().into(), total: build_total(it.money, it.payments) })
    });
    let mut days = BTreeMap::<_, (U256, u64)>::new();
    for total in recent_totals {
        let (amount, payments) = days.entry((total.day, total.money.asset)).or_default();
        (*amount, *payments) = (*amount + total.money.amount, *payments + total.payments);
    }
    let format_day = |day: u64| format_date(day * DAY)[..10].to_owned();
    let by_day = days.into_iter().map(|((day, asset), (amount, payments))| DayTotal {
        day: format_day(day),
        total: build_total(TokenAmount { asset, amount }, payments),
    });
    Ok(Json(Totals { today: format_day(today), by_node: by_node.collect(), by_day: by_day.collect() }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EventsQuery {
    after: Option<i64>,
    /// `false` ends the stream once it has caught up.
    follow: Option<bool>,
}

async fn stream_events(
    State(app): State<App>,
    caller: Caller,
    headers: HeaderMap,
    Query(position): Query<EventsQuery>,
) -> Result<Sse<impl Stream<Item = Result<Event, Infallible>>>> {
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let tail = EventTail::open(
        app.get_runtime().journal.clone(),
        &app.dispatcher.get_viewer_path(caller)?,
        resumed.or(position.after),
    )
    .await?;
    let batches = stream::unfold((tail, app, headers), move |(mut tail, app, headers)| async move {
        let events =
            if position.follow == Some(false) { tail.read_stored_events().await } else { tail.wait_for_events().await };
        let is_allowed = app.access.can_continue_stream(caller, &headers);
        events
            .ok()
            .filter(|events| is_allowed && !events.is_empty())
            .map(|events| (stream::iter(events), (tail, app, headers)))
    });
    let events =
        batches.flatten().map(|event| Ok(Event::default().id(event.id.to_string()).data(event.json.to_string())));
    Ok(Sse::new(stream::iter([Ok(Event::default().comment("ready"))]).chain(events)).keep_alive(KeepAlive::default()))
}

async fn get_transcript(State(app): State<App>, _: Root, Path(node): Path<String>) -> Result<Json<Value>> {
    let tree = app.get_runtime().ledger.get_tree()?;
    Ok(Json(
        json!({"items": app.dispatcher.workers.load_transcript(&tree.resolve_node(&node, tree.get_root())?.path).await?}),
    ))
}

/// Checks the workers' prerequisites with this process's groups and environment variables.
async fn run_worker_checks(State(app): State<App>, _: Root) -> Json<WorkerChecks> {
    Json(WorkerChecks { checks: app.dispatcher.workers.setup.run_checks().await })
}

async fn list_clients(State(app): State<App>, _: Root) -> Result<Json<Value>> {
    let launch = LaunchCommand::new(&app.get_runtime().home, get_distribution()).map_err(build_storage_error)?;
    let settings = clients::Client::ALL
        .map(|client| json!({"client": client.as_str(), "settings": client.format_settings(&launch)}));
    Ok(Json(json!({ "clients": settings })))
}

/// Reads the chain now, so that a caller sees a transaction that it sent itself.
async fn refresh_chain_state(State(app): State<App>, _: Root) -> Json<Value> {
    app.get_runtime().polls.refresh_snapshot().await;
    Json(json!({}))
}
