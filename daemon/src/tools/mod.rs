//! The tools. Each is declared once, in `table`; MCP, HTTP, the CLI, workers and the reference derive from that.

mod activity;
mod call;
mod delegation;
mod diagram;
mod market;
mod payments;
mod policy;
mod schema;
mod setup;
pub(crate) mod table;
mod tree;
mod worker_host;
mod workers;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use alloy::primitives::Address;
use companion_api::presenter::Presenter;
use companion_core::error::{ApiError, Code, Result};
use companion_core::text::quote_text;
use companion_platform::clock::get_unix_time;
use companion_platform::limiter::{FairLimiter, Permit};
use companion_runtime::Runtime;
use companion_store::journal::{RefusalRecord, Write};
use companion_workers::Supervisor;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::Instant;

use self::call::Call;
use self::table::{Effect, Tool};
use crate::credentials::CredentialStore;
use crate::owner::request_store::OwnerRequestStore;
use crate::results::ResultBuilder;

/// Counted per caller, so that one node cannot starve the others.
const MAX_CONCURRENT_CALLS: usize = 512;
/// A node gets 200 calls a second, after a burst of 1,000.
const CALL_INTERVAL: Duration = Duration::from_millis(5);
const BURST_WINDOW: Duration = Duration::from_secs(5);
/// Limits journaled refusals per caller, so that a looping caller cannot fill the disk.
const MAX_REFUSALS_PER_MINUTE: u32 = 600;

/// Dispatches tool calls, and holds the services that tools use.
pub(crate) struct ToolDispatcher {
    /// Operations and the chain.
    pub runtime: Arc<Runtime>,
    /// Builds results.
    pub results: ResultBuilder,
    /// The workers.
    pub workers: Arc<Supervisor>,
    /// Requests that wait for a signature from the owner's wallet.
    pub request_store: OwnerRequestStore,
    /// Node tokens and dashboard sessions.
    pub credentials: Arc<CredentialStore>,
    call_limiter: Arc<FairLimiter>,
    rate_states: Mutex<HashMap<Option<Address>, RateState>>,
}

/// Whose credential made a call. Arguments never widen it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Caller {
    /// The session token or the dashboard.
    Root,
    /// A credential from `companion token`.
    Node(Address),
    /// A worker of this daemon.
    Worker(Address),
}

#[derive(Default)]
struct RateState {
    next_call_at: Option<Instant>,
    minute: u64,
    refusal_count: u32,
}

impl ToolDispatcher {
    /// Creates the dispatcher, and attaches it to `workers` as their tool host.
    pub(crate) fn new(
        runtime: Arc<Runtime>,
        presenter: Presenter,
        workers: Arc<Supervisor>,
        credentials: Arc<CredentialStore>,
    ) -> Arc<Self> {
        let dispatcher = Arc::new(Self {
            request_store: OwnerRequestStore::new(runtime.clone(), presenter.origin.clone()),
            call_limiter: FairLimiter::new(runtime.settings.connections.inbound, MAX_CONCURRENT_CALLS),
            results: ResultBuilder { runtime: runtime.clone(), presenter },
            runtime,
            workers,
            credentials,
            rate_states: Mutex::default(),
        });
        dispatcher.workers.attach_host(dispatcher.clone());
        dispatcher
    }

    /// Runs the tool `name`. A call that changes state runs to completion, even if the caller disconnects.
    pub(crate) async fn dispatch_call(
        self: &Arc<Self>,
        caller: Caller,
        name: &str,
        arguments: Value,
    ) -> Result<Box<RawValue>> {
        let is_listed = |tool: &&Tool| !tool.is_for_workers_only || matches!(caller, Caller::Worker(_));
        let tool = table::find_tool(name).filter(is_listed).ok_or_else(|| {
            Code::UnknownTool.with_message(
                format!("There is no tool named {}.", quote_text(name)),
                "List the tools; `companion call` prints them.",
            )
        })?;
        // The permit is acquired first, so that throttled calls are counted too.
        let permit = self.acquire_call_permit(caller)?;
        self.throttle_caller(caller).await;
        let dispatcher = self.clone();
        let run = async move {
            let _permit = permit;
            let (call, arguments) = Call::new(dispatcher.clone(), tool, caller, arguments);
            let outcome = async { (tool.run)(&call, arguments?).await }.await;
            if let (Err(refusal), false) = (&outcome, tool.effect == Effect::Reads) {
                dispatcher.record_refusal(&call, refusal).await;
            }
            outcome
        };
        if tool.effect == Effect::Reads { run.await } else { tokio::spawn(run).await.expect("a tool does not panic") }
    }

    /// The path of the caller's node, which bounds what it may see.
    pub(crate) fn get_viewer_path(&self, caller: Caller) -> Result<String> {
        caller
            .get_vault()
            .map_or(Ok(String::new()), |vault| Ok(self.runtime.ledger.get_tree()?.require_node(vault)?.path.clone()))
    }

    /// Delays a node that exceeds its call rate. An error would only be retried immediately.
    async fn throttle_caller(&self, caller: Caller) {
        let (Some(vault), now) = (caller.get_vault(), Instant::now()) else { return };
        let next_call_at = {
            let mut rate_states = self.rate_states.lock();
            let rate_state = rate_states.entry(Some(vault)).or_default();
            *rate_state.next_call_at.insert(rate_state.next_call_at.map_or(now, |until| until.max(now)) + CALL_INTERVAL)
        };
        if next_call_at > now + BURST_WINDOW {
            tokio::time::sleep_until(next_call_at - BURST_WINDOW).await;
        }
    }

    fn acquire_call_permit(&self, caller: Caller) -> Result<Permit> {
        self.call_limiter.try_acquire_permit(&caller.get_vault().map(hex::encode).unwrap_or_default()).map_err(
            |call_count| {
                let message = format!("This caller already has {call_count} calls in progress.");
                Code::RateLimited.with_message(message, "Wait for some to end, then call again with the same key.")
            },
        )
    }

    async fn record_refusal(&self, call: &Call, refusal: &ApiError) {
        let (Ok(caller), time) = (self.get_viewer_path(call.caller), get_unix_time()) else { return };
        {
            let mut rate_states = self.rate_states.lock();
            let rate_state = rate_states.entry(call.caller.get_vault()).or_default();
            rate_state.refusal_count = if std::mem::replace(&mut rate_state.minute, time / 60) == time / 60 {
                rate_state.refusal_count + 1
            } else {
                1
            };
            if rate_state.refusal_count > MAX_REFUSALS_PER_MINUTE || self.runtime.journal.check_writable().is_err() {
                return;
            }
        }
        let actor =
            self.runtime.ledger.get_tree().ok().and_then(|tree| Some(call.resolve_actor(&tree).ok()?.path.clone()));
        let (kind, key, actor) = (call.tool.name.to_owned(), call.key.clone(), actor.unwrap_or_else(|| caller.clone()));
        let record = RefusalRecord { time, kind, key, caller, actor, refusal: refusal.clone() };
        self.runtime.journal.enqueue_writes([Write::Event(record.to_event()), Write::Refusal(record)]);
        // The caller gets its error even if the journal write fails.
        let _ = self.runtime.journal.flush_writes().await;
    }
}

impl Caller {
    fn get_vault(self) -> Option<Address> {
        match self {
            Self::Root => None,
            Self::Node(vault) | Self::Worker(vault) => Some(vault),
        }
    }
}
