//! Compares each operation whose key is used with the logs of that key, before it counts as confirmed.

use std::collections::HashMap;
use std::sync::Arc;

use companion_core::error::Result;
use companion_core::evidence::{Evidence, LogPattern};
use companion_core::history::ChainEvent;
use companion_core::operation::Operation;
use companion_store::journal::{Journal, NewLog, Write};

use crate::Runtime;
use crate::history::History;
use crate::shared_ledger::SharedLedger;

/// Verifies operations in an endless loop: after each poll, and whenever logs have been stored.
pub async fn run_verifier(runtime: Arc<Runtime>) -> Result<()> {
    let verifier =
        Verifier { journal: runtime.journal.clone(), ledger: runtime.ledger.clone(), history: runtime.history.clone() };
    let (mut polls, mut history) = (runtime.polls.subscribe_to_polls(), runtime.history.progress.subscribe());
    loop {
        polls.mark_unchanged();
        history.mark_unchanged();
        let unverified: Vec<_> = runtime.ledger.read_state(|ledger| ledger.list_unverified().cloned().collect());
        // A journal that cannot be read reports that itself, and the operations stay pending meanwhile.
        if !unverified.is_empty() && verifier.verify_operations(&unverified).await.is_ok() {
            runtime.sender.signal.notify_one();
        }
        tokio::select! {
            _ = polls.changed() => {}
            _ = history.changed() => {}
        }
    }
}

struct Verifier {
    journal: Arc<Journal>,
    ledger: Arc<SharedLedger>,
    history: Arc<History>,
}

impl Verifier {
    async fn verify_operations(&self, operations: &[Arc<Operation>]) -> Result<()> {
        // Only a first comparison waits for the logs. The others take what has been stored since.
        let (unchecked, checked): (Vec<_>, Vec<_>) =
            operations.iter().partition(|operation| operation.get_evidence() == Evidence::Unchecked);
        let observations: Vec<_> = unchecked
            .iter()
            .filter_map(|it| Some((it.header.id, it.get_vault_authorization()?.get_observation()?)))
            .collect();
        let mut events = self.history.wait_for_logs(&observations).await?;
        let progress = self.history.get_progress();
        // Read after `progress`, so that a log which it covers cannot be missed.
        let lacks_log = |operation: &&&Arc<Operation>| events.iter().all(|event| event.key != operation.header.id);
        let keys: Vec<_> = unchecked.iter().filter(lacks_log).chain(&checked).map(|it| it.header.id).collect();
        if !keys.is_empty() {
            events.extend(self.journal.list_chain_events(&keys).await?);
        }
        let mut logs = HashMap::<_, Vec<ChainEvent>>::new();
        for event in events {
            logs.entry((event.key, event.vault)).or_default().push(event);
        }
        let tree = self.ledger.get_tree()?;
        let mut verdicts = Vec::new();
        for operation in operations {
            let events = logs.remove(&(operation.header.id, operation.header.vault)).unwrap_or_default();
            let compared =
                LogPattern::from_operation(operation, &tree).and_then(|pattern| pattern.compare_logs(&events));
            let observed = operation.get_vault_authorization().and_then(|spend| spend.get_observation());
            let expects_log = observed.is_some_and(|observed| progress.expects_logs_up_to(observed.block));
            let evidence = match (compared, operation.get_evidence()) {
                (None, Evidence::Unchecked) if !expects_log => Evidence::Assumed,
                (compared, before) => compared.unwrap_or(before),
            };
            if evidence == Evidence::Conflicting && operation.get_evidence() != evidence {
                self.record_foreign_logs(operation, events).await?;
            }
            verdicts.push((operation.header.id, evidence));
        }
        self.ledger
            .update_state(|ledger| verdicts.into_iter().for_each(|(id, evidence)| ledger.set_evidence(id, evidence)));
        Ok(())
    }

    /// Records `events`, the logs under the key of `operation`, as foreign, and counts them against the 24-hour rule.
    async fn record_foreign_logs(&self, operation: &Operation, events: Vec<ChainEvent>) -> Result<()> {
        let path = &operation.header.actor;
        let make_write = |event| Write::ForeignLog(NewLog { event, path: path.clone(), is_backfill: false });
        self.journal.enqueue_writes(events.into_iter().map(make_write));
        self.journal.flush_writes().await?;
        let foreign = self.journal.load_outflows(self.ledger.get_recent_start(), true).await?;
        self.ledger.update_state(|ledger| ledger.set_foreign_outflows(foreign));
        Ok(())
    }
}
