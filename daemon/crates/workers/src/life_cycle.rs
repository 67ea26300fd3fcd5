//! Launches a worker's turn, monitors it, and records its outcome.

use std::sync::Arc;
use std::time::Duration;

use companion_api::workers::State;
use companion_core::error::Result;
use companion_core::policy::mandates::check_active;
use companion_store::journal::Write;

use super::session::{Session, TurnOutcome};
use super::{Supervisor, Worker};

impl Supervisor {
    /// Counts run time, and stops the workers that exceed their time limit or whose node is inactive. It uses the last
    /// snapshot, however old, so an outage stops no worker.
    pub async fn monitor_workers(self: Arc<Self>) -> Result<()> {
        let (mut seconds, mut polls) =
            (tokio::time::interval(Duration::from_secs(1)), self.runtime.polls.subscribe_to_polls());
        seconds.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = seconds.tick() => self.count_second(),
                _ = polls.changed() => {}
            }
            let (Ok(tree), now) = (self.runtime.ledger.get_tree(), self.runtime.ledger.get_policy_time()) else {
                continue;
            };
            for worker in self.workers.lock().values().filter(|worker| worker.record.is_dispatched) {
                let error = worker
                    .control
                    .as_ref()
                    .zip(tree.find_by_path(&worker.record.path))
                    .map(|(it, node)| (it, check_active(&tree, now, node)));
                if let Some((control, Err(error))) = error {
                    control.request_stop(State::Interrupted, error.message);
                }
            }
        }
    }

    pub(super) fn stop_running_workers(&self, reason: impl Fn(&str) -> Option<(State, String)>) -> Vec<String> {
        let workers = self.workers.lock();
        let running = workers.iter().filter(|(_, worker)| worker.record.state == State::Running);
        running
            .filter_map(|(path, worker)| {
                let (state, reason) = reason(path)?;
                worker.control.as_ref()?.request_stop(state, reason);
                Some(path.clone())
            })
            .collect()
    }

    pub(super) fn launch_worker(self: &Arc<Self>, worker: &mut Worker) {
        let control = worker.control.insert(Arc::default()).clone();
        let (supervisor, path) = (self.clone(), worker.record.path.clone());
        tokio::spawn(async move {
            let session = Session::new(supervisor.clone(), path.clone(), control.clone());
            let outcome = tokio::spawn(session.run_session())
                .await
                .unwrap_or_else(|_| TurnOutcome::from_failure("Its harness crashed."));
            let mut workers = supervisor.workers.lock();
            // A retry of a rejected spawn may have replaced this worker.
            let is_ours = |worker: &&mut Worker| worker.control.as_ref().is_some_and(|it| Arc::ptr_eq(it, &control));
            let Some(worker) = workers.get_mut(&path).filter(is_ours) else { return };
            // A stop may have been requested while the turn was ending.
            let stop_request = control.stop.borrow().clone();
            match (outcome, stop_request) {
                (TurnOutcome::Unfunded, _) => {
                    workers.remove(&path);
                    supervisor.runtime.journal.enqueue_writes([Write::DeleteWorker(path)]);
                    supervisor.changes.send_replace(());
                }
                (_, Some((State::Closed, reason))) => {
                    supervisor.finish_worker(worker, TurnOutcome::Stopped(State::Closed, reason))
                }
                // A message arrived while the turn was ending.
                (TurnOutcome::Submitted, None) if !worker.record.inbox.is_empty() => {
                    worker.record.output = None;
                    supervisor.launch_worker(worker);
                }
                (outcome, _) => supervisor.finish_worker(worker, outcome),
            }
        });
    }

    pub(super) fn finish_worker(&self, worker: &mut Worker, outcome: TurnOutcome) {
        let (state, error) = match outcome {
            TurnOutcome::Stopped(state, reason) => {
                (state, (state != State::Closed).then(|| self.setup.redact_token(&reason)))
            }
            _ => (State::Completed, None),
        };
        (worker.control, worker.record.error, worker.record.pending_approval) = (None, error, None);
        self.set_state(&mut worker.record, state);
    }
}
