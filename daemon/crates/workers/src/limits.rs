//! `workerLimits`: what a worker may use together with every worker below it.

use std::collections::BTreeMap;

use companion_api::workers::{State, Usage};
use companion_core::error::{Code, Result};
use companion_core::names::is_within;

use super::{Supervisor, Worker};

impl Supervisor {
    pub(super) fn check_capacity(&self, workers: &BTreeMap<String, Worker>, path: &str) -> Result<()> {
        let limit = self.setup.limits.workers;
        if workers.values().filter(|worker| worker.record.state.is_live()).count() >= limit {
            let message = format!("{limit} workers are already at work (workerLimits.workers).");
            return Err(Code::WorkerLimit.with_message(message, "Wait for one to end, or close one."));
        }
        self.check_allowance(workers, path)
    }

    /// A worker and all below it share one allowance, so recursion cannot multiply it.
    pub(super) fn check_allowance(&self, workers: &BTreeMap<String, Worker>, path: &str) -> Result<()> {
        let (top, limits) = (find_top_worker(workers, path), &self.setup.limits);
        let used = workers.get(top).map(|top| top.record.allowance_used).unwrap_or_default();
        let counters = [
            ("modelCalls", used.model_calls, limits.model_calls),
            ("tokens", used.input_tokens.saturating_add(used.output_tokens), limits.tokens),
            ("seconds", used.seconds, limits.seconds),
        ];
        counters.into_iter().find(|(_, used, limit)| used >= limit).map_or(Ok(()), |(name, _, limit)| {
            let message = format!("\"{top}\" and its workers have used up their {limit} (workerLimits.{name}).");
            Err(Code::WorkerLimit.with_message(message, "A new message from the user's own agent renews the limits."))
        })
    }

    /// Adds `usage` to the worker at `path`. A model call fails with `WorkerLimit` once the allowance is exhausted.
    pub(super) fn add_usage(&self, path: &str, usage: Usage) -> Result<()> {
        let mut workers = self.workers.lock();
        if usage.model_calls > 0 {
            self.check_allowance(&workers, path)?;
        }
        let top = find_top_worker(&workers, path).to_owned();
        workers.entry(path.to_owned()).and_modify(|worker| worker.record.usage += usage);
        workers.entry(top.clone()).and_modify(|top| top.record.allowance_used += usage);
        workers
            .iter()
            .filter(|(other, _)| *other == path || **other == top)
            .for_each(|(_, worker)| self.save_record(&worker.record));
        Ok(())
    }

    /// Decrements the count of model calls, for a call that was counted but never made.
    pub(super) fn refund_call(&self, path: &str) {
        let top = find_top_worker(&self.workers.lock(), path);
        self.update_record(path, |record| record.usage.model_calls = record.usage.model_calls.saturating_sub(1));
        self.update_record(top, |top| {
            top.allowance_used.model_calls = top.allowance_used.model_calls.saturating_sub(1)
        });
    }

    pub(super) fn count_second(&self) {
        let mut workers = self.workers.lock();
        let running: Vec<String> =
            workers.iter().filter(|(_, it)| it.record.state == State::Running).map(|(path, _)| path.clone()).collect();
        let tops: std::collections::BTreeSet<String> =
            running.iter().map(|path| find_top_worker(&workers, path).to_owned()).collect();
        running.into_iter().for_each(|path| drop(workers.entry(path).and_modify(|it| it.record.usage.seconds += 1)));
        let mut overdue = Vec::new();
        for (path, top) in workers.iter_mut().filter(|(path, _)| tops.contains(*path)) {
            top.record.allowance_used.seconds += 1;
            overdue.extend((top.record.allowance_used.seconds > self.setup.limits.seconds).then(|| path.clone()));
        }
        drop(workers);
        let reason = |top: &String| {
            (
                State::Failed,
                format!(
                    "WORKER_LIMIT: \"{top}\" and its workers have run for {} seconds (workerLimits.seconds).",
                    self.setup.limits.seconds
                ),
            )
        };
        self.stop_running_workers(|path| overdue.iter().find(|top| is_within(path, top)).map(reason));
    }
}

/// Returns the path of the highest worker among the ancestors of `path`, or else `path`.
pub(super) fn find_top_worker<'p>(workers: &BTreeMap<String, Worker>, path: &'p str) -> &'p str {
    path.match_indices('.')
        .map(|(end, _)| &path[..end])
        .find(|ancestor| workers.contains_key(*ancestor))
        .unwrap_or(path)
}
