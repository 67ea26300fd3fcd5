//! Workers: models that work on a task as one node. One supervisor keeps their records, limits and life cycle.

mod builtin;
mod codex;
pub mod container;
mod life_cycle;
mod limits;
mod model_client;
mod prompts;
mod providers;
pub mod record;
mod session;
mod setup;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use alloy::primitives::Address;
use companion_api::operations::OperationResult;
use companion_api::presenter::Presenter;
use companion_api::workers::{State, Usage, WorkerSummary};
use companion_core::error::{ApiError, Code, Result, build_argument_error};
use companion_core::history::Event;
use companion_core::mandate::Mandate;
use companion_core::names::{format_path, is_within};
use companion_core::operation::{Operation, OperationHeader};
use companion_core::policy::mandates::{build_name_taken_error, check_active};
use companion_runtime::Runtime;
use companion_store::journal::Write;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use self::container::Containers;
use self::limits::find_top_worker;
use self::record::{Record, TranscriptEntry};
use self::session::TurnOutcome;
pub use self::setup::{Setup, WorkerConfig};

const MAX_UNREAD_MESSAGES: usize = 32;
const DAEMON_STOPPED: &str = "The daemon stopped while it was running.";

/// The interface through which workers list and call tools.
pub trait ToolHost: Send + Sync {
    /// Returns the MCP listings of the tools for a worker with `mandate`.
    fn list_tools(&self, mandate: &Mandate) -> Vec<&'static Value>;
    /// Calls the tool `name` as the worker of `vault`.
    fn call_tool(self: Arc<Self>, vault: Address, name: String, arguments: Value) -> BoxFuture<'static, ToolReply>;
    /// The result that a tool would give for `operation`.
    fn build_result<'a>(&'a self, operation: &'a Operation) -> BoxFuture<'a, Result<OperationResult>>;
    /// Renders operations for prompts.
    fn get_presenter(&self) -> &Presenter;
}

/// The reply to a worker's tool call.
pub struct ToolReply {
    /// The result or the error, for the model.
    pub json: String,
    /// Whether the call was refused.
    pub is_error: bool,
    /// Set if the call ends the worker's turn.
    pub turn_end: Option<TurnEnd>,
}

/// Why a tool call ends a turn.
pub enum TurnEnd {
    /// The worker has handed in its result.
    Submitted,
    /// The worker's operation with this `operationKey` waits for the owner.
    AwaitingApproval(String),
}

/// Starts, limits and stops every worker.
pub struct Supervisor {
    /// The settings.
    pub setup: Setup,
    runtime: Arc<Runtime>,
    host: OnceLock<Arc<dyn ToolHost>>,
    workers: Mutex<BTreeMap<String, Worker>>,
    /// Notified when any worker changes its state.
    changes: watch::Sender<()>,
}

struct Worker {
    record: Record,
    /// Set while the worker's async task runs.
    control: Option<Arc<Control>>,
}

/// Signals from the supervisor to a worker's async task.
#[derive(Default)]
struct Control {
    /// The requested final state, and the reason.
    stop: watch::Sender<Option<(State, String)>>,
    inbox_changed: Notify,
}

/// A task for a new worker.
#[derive(Debug)]
pub struct Assignment {
    /// The path of its future node.
    pub path: String,
    /// The task text.
    pub task: String,
    /// One of `models`; by default the first.
    pub model: Option<String>,
    /// The JSON Schema that its result must conform to.
    pub output_schema: Option<Value>,
}

impl Supervisor {
    /// Loads the records, and removes this home's stale containers.
    pub async fn load_workers(runtime: Arc<Runtime>, setup: Setup) -> anyhow::Result<Arc<Self>> {
        let records = runtime.journal.load_workers::<Record>().await?.into_iter();
        let workers =
            Mutex::new(records.map(|record| (record.path.clone(), Worker { record, control: None })).collect());
        if setup.uses_codex() {
            let cleanup = async { Containers::connect(&setup.home).await?.remove_stale_containers().await };
            if let Ok(Err(error)) = tokio::time::timeout(Duration::from_secs(5), cleanup).await {
                tracing::warn!("workers cannot start: {error:#}");
            }
        }
        Ok(Arc::new(Self { setup, runtime, host: OnceLock::new(), workers, changes: watch::Sender::default() }))
    }

    /// Sets the tool `host`, and resumes the waiting workers. A task that was running is never replayed: a
    /// resumed model might pay again under a new key.
    pub fn attach_host(self: &Arc<Self>, host: Arc<dyn ToolHost>) {
        self.host.get_or_init(|| host);
        for worker in self.workers.lock().values_mut() {
            match worker.record.state {
                State::Running => {
                    self.finish_worker(worker, TurnOutcome::Stopped(State::Interrupted, DAEMON_STOPPED.into()))
                }
                State::Starting | State::AwaitingApproval if self.runtime.settings.writes_enabled => {
                    self.launch_worker(worker)
                }
                _ => {}
            }
        }
    }

    /// Checks that a worker can run, and records it ahead of its allocation. It starts once that is confirmed.
    pub async fn reserve_worker(self: &Arc<Self>, funding: &OperationHeader, assignment: Assignment) -> Result<()> {
        let (inference, model) = self.setup.admit_worker(assignment.model.as_deref()).await?;
        let (Assignment { path, task, output_schema, .. }, mut workers) = (assignment, self.workers.lock());
        let is_taken = |other: &Worker| {
            other.record.is_dispatched || other.record.state.is_live() && other.record.get_funding_id() != funding.id
        };
        if workers.get(&path).is_some_and(is_taken) {
            return Err(build_name_taken_error(&path));
        }
        // A tool call outlives its caller, and would leave a new worker running below a stopped one.
        if workers.get(&funding.caller).is_some_and(Worker::is_stop_requested) {
            return Err(
                Code::WorkerUnavailable.with_message("A stopped worker starts no other.", "Use messageWorker first.")
            );
        }
        workers.remove(&path);
        self.check_capacity(&workers, &path)?;
        let record = Record {
            path: path.clone(),
            funding: funding.clone(),
            inbox: vec![task.clone()],
            task,
            model,
            inference,
            output_schema,
            is_dispatched: false,
            state: State::Starting,
            output: None,
            error: None,
            usage: Usage::default(),
            allowance_used: Usage::default(),
            call_number: 0,
            thread_id: None,
            pending_approval: None,
            starting_funds: None,
            conversation_start: None,
        };
        self.save_record(&record);
        self.launch_worker(workers.entry(path).or_insert(Worker { record, control: None }));
        Ok(())
    }

    /// The record of one worker.
    pub fn get_record(&self, path: &str) -> Option<Record> {
        self.workers.lock().get(path).map(|worker| worker.record.clone())
    }

    /// Returns the summaries of the workers whose path satisfies `is_selected`.
    pub fn list_workers(&self, is_selected: impl Fn(&str) -> bool) -> Vec<WorkerSummary> {
        let tree = self.runtime.ledger.get_tree().ok();
        let find_node_id = |path: &str| Some(tree.as_ref()?.find_by_path(path)?.id);
        let workers = self.workers.lock();
        workers
            .iter()
            .filter(|(path, _)| is_selected(path))
            .map(|(path, worker)| worker.record.build_summary(find_node_id(path)))
            .collect()
    }

    /// Waits until the states of the workers at `paths` satisfy `is_reached`. Returns false after `timeout`.
    pub async fn wait_for_states(
        &self,
        paths: &[String],
        timeout: Duration,
        is_reached: impl Fn(&[State]) -> bool,
    ) -> bool {
        let mut changes = self.changes.subscribe();
        let states =
            || paths.iter().filter_map(|path| Some(self.workers.lock().get(path)?.record.state)).collect::<Vec<_>>();
        let reached = async {
            while !is_reached(&states()) {
                changes.changed().await.expect("the supervisor holds the sender");
            }
        };
        let is_in_time = tokio::time::timeout(timeout, reached).await.is_ok();
        // A state must be durable before it is reported to a caller.
        self.runtime.journal.flush_writes().await.is_ok() && is_in_time
    }

    /// Queues `text` for a live worker, or starts a new turn of an idle one. A new turn resets the allowance if
    /// `renews_limits`, which is only for callers that are not workers.
    pub async fn send_message(self: &Arc<Self>, path: &str, text: String, renews_limits: bool) -> Result<()> {
        self.runtime.ledger.check_writable()?;
        let record = self.get_record(path).ok_or_else(|| build_no_worker_error(path))?;
        if record.state == State::Closed || !record.is_dispatched && !record.state.is_live() {
            return Err(build_argument_error(
                format!("The worker \"{path}\" is closed, or was never funded."),
                "Start another with spawnChild.",
            ));
        }
        if !record.state.is_live() {
            self.runtime.ledger.with_policy(|policy| {
                check_active(policy.tree, policy.now, policy.tree.resolve_node(path, policy.tree.get_root())?)
            })?;
            if self.setup.admit_worker(Some(&record.model)).await?.0 != record.inference {
                return Err(Code::WorkerUnavailable.with_message(
                    "This worker ran under another inference setting.",
                    "Start another with spawnChild.",
                ));
            }
        }
        let preamble = prompts::build_resume_preamble(&self.runtime, self.get_host().get_presenter(), &record).await?;
        {
            let mut workers = self.workers.lock();
            let is_idle = workers
                .get(path)
                .is_some_and(|worker| worker.control.is_none() && worker.record.state != State::Closed);
            if is_idle {
                if renews_limits {
                    let top = find_top_worker(&workers, path).to_owned();
                    workers.entry(top).and_modify(|top| top.record.allowance_used = Usage::default());
                }
                self.check_capacity(&workers, path)?;
            }
            let worker = workers.get_mut(path).ok_or_else(|| build_no_worker_error(path))?;
            if worker.record.inbox.len() >= MAX_UNREAD_MESSAGES && !is_idle {
                return Err(Code::RateLimited
                    .with_message(format!("\"{path}\" has {MAX_UNREAD_MESSAGES} unread messages."), "Wait for it."));
            }
            worker.record.inbox.push(if is_idle { preamble + &text } else { text });
            if is_idle {
                // The interrupted model call may have been paid for, and its response is stale.
                worker.record.call_number += 1;
                (worker.record.output, worker.record.error) = (None, None);
                self.set_state(&mut worker.record, State::Running);
                self.launch_worker(worker);
            }
            self.save_record(&worker.record);
            worker.control.iter().for_each(|control| control.inbox_changed.notify_one());
        }
        self.runtime.journal.flush_writes().await
    }

    /// Interrupts or closes every worker of a subtree, and waits until they have stopped.
    pub async fn stop_subtree(&self, top: &str, state: State, reason: &str) {
        let mut paths = Vec::new();
        for (path, worker) in self.workers.lock().iter_mut().filter(|(path, _)| is_within(path, top)) {
            paths.push(path.clone());
            match &worker.control {
                Some(control) => control.request_stop(state, reason.to_owned()),
                None if state == State::Closed || worker.record.state.is_live() => {
                    self.finish_worker(worker, TurnOutcome::Stopped(state, reason.to_owned()))
                }
                None => {}
            }
        }
        self.wait_for_states(&paths, Duration::from_secs(20), |states| states.iter().all(|state| !state.is_live()))
            .await;
    }

    /// Stops the running workers before the daemon exits. Waiting workers resume after the next start.
    pub async fn shut_down_workers(&self) {
        let running = self.stop_running_workers(|_| Some((State::Interrupted, DAEMON_STOPPED.into())));
        self.wait_for_states(&running, Duration::from_secs(10), |states| !states.contains(&State::Running)).await;
    }

    /// Validates and stores a running worker's `output`. Its turn then ends.
    pub fn submit_result(&self, path: &str, output: &str) -> Result<()> {
        let record = self.get_record(path).ok_or_else(|| build_no_worker_error(path))?;
        let output = match &record.output_schema {
            Some(schema) => prompts::validate_output(schema, output)?,
            None => output.into(),
        };
        self.update_record(path, |record| record.output = Some(output));
        Ok(())
    }

    /// A worker's whole transcript.
    pub async fn load_transcript(&self, path: &str) -> Result<Vec<TranscriptEntry>> {
        self.runtime.journal.flush_writes().await?;
        self.runtime.journal.load_transcript(path).await
    }

    fn get_host(&self) -> Arc<dyn ToolHost> {
        self.host.get().expect("no worker starts before it has tools").clone()
    }

    fn set_state(&self, record: &mut Record, state: State) {
        record.state = state;
        self.save_record(record);
        let details = json!({"node": record.path, "state": state, "error": record.error, "usage": record.usage});
        let kinds = ["worker"].into_iter().chain((state == State::Failed).then_some("worker_failed"));
        self.runtime.journal.enqueue_writes(
            kinds.map(|kind| Write::Event(Event { kind, scope: record.path.clone(), details: details.clone() })),
        );
        self.changes.send_replace(());
    }

    fn update_record<T>(&self, path: &str, change: impl FnOnce(&mut Record) -> T) -> Option<T> {
        let mut workers = self.workers.lock();
        let record = &mut workers.get_mut(path)?.record;
        let outcome = change(record);
        self.save_record(record);
        Some(outcome)
    }

    fn save_record(&self, record: &Record) {
        self.runtime.journal.enqueue_writes([Write::Worker(record.path.clone(), json!(record).to_string())]);
    }
}

impl Worker {
    fn is_stop_requested(&self) -> bool {
        matches!(self.record.state, State::Interrupted | State::Closed)
            || self.control.as_ref().is_some_and(|control| control.stop.borrow().is_some())
    }
}

impl Control {
    /// Requests a stop in `state`. The first request wins, except that `Closed` overrides any other.
    fn request_stop(&self, state: State, reason: String) {
        self.stop.send_modify(|stop| {
            if stop.is_none() || state == State::Closed {
                *stop = Some((state, reason));
            }
        });
    }
}

/// Builds the `NotFound` error for a node that has no worker.
pub fn build_no_worker_error(path: &str) -> ApiError {
    Code::NotFound.with_message(format!("\"{}\" is not a worker.", format_path(path)), "listWorkers lists them.")
}
