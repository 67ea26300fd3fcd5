//! Runs `notifyCommand` for the events that need the owner.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use companion_core::error::Result;
use companion_core::history::NOTIFIED_EVENTS;
use companion_store::journal::{EventTail, Journal, StoredEvent, Write};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::config::OneOrMany;

const CURSOR_META: &str = "notified";
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

/// The id of the last event passed to `notifyCommand`. Without a stored cursor, existing events are skipped.
pub(crate) async fn load_notify_cursor(journal: &Journal) -> Result<i64> {
    if let Some(position) = journal.load_meta(CURSOR_META).await? {
        return Ok(position);
    }
    let position = journal.get_last_event_id().await?;
    journal.enqueue_writes([Write::from_meta(CURSOR_META, &position)]);
    Ok(position)
}

/// Runs the command for each event that needs the owner, in order, and at least once across restarts.
pub(crate) async fn run_notifier(journal: Arc<Journal>, command: OneOrMany, after: i64) -> Result<()> {
    let mut tail = EventTail::open(journal.clone(), "", Some(after)).await?;
    loop {
        for event in
            tail.wait_for_events().await?.into_iter().filter(|event| NOTIFIED_EVENTS.contains(&event.kind.as_str()))
        {
            match tokio::time::timeout(COMMAND_TIMEOUT, run_command(&command, &event)).await {
                Ok(Ok(status)) if status.success() => {}
                Ok(Ok(status)) => tracing::warn!("notifyCommand failed ({status})"),
                Ok(Err(error)) => tracing::warn!("notifyCommand cannot be run: {error}"),
                Err(_) => tracing::warn!("notifyCommand was stopped after {COMMAND_TIMEOUT:?}"),
            }
            journal.enqueue_writes([Write::from_meta(CURSOR_META, &event.id)]);
        }
    }
}

/// `event` contains untrusted text, so it goes to standard input and never into the command line.
async fn run_command(command: &OneOrMany, event: &StoredEvent) -> std::io::Result<std::process::ExitStatus> {
    let argv = match command {
        OneOrMany::One(line) => &["sh".to_owned(), "-c".to_owned(), line.clone()][..],
        OneOrMany::Many(argv) => argv,
    };
    let (program, arguments) = argv.split_first().ok_or_else(|| std::io::Error::other("the list is empty"))?;
    let mut child =
        Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn()?;
    let mut input = child.stdin.take().expect("it is piped");
    // A command need not read its input.
    let _ = input.write_all(format!("{}\n", event.json).as_bytes()).await;
    drop(input);
    child.wait().await
}
