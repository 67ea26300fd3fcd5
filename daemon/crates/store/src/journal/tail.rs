//! Follows the event stream.

use std::sync::Arc;

use companion_core::error::Result;

use super::{Journal, StoredEvent};

const EVENTS_PER_READ: u32 = 500;

/// Reads the event stream from a position on.
pub struct EventTail {
    journal: Arc<Journal>,
    viewer: String,
    after: i64,
}

impl EventTail {
    /// Subscribes to the events visible to the node `viewer`, after the event id `after`, or from now on if `None`.
    pub async fn open(journal: Arc<Journal>, viewer: &str, after: Option<i64>) -> Result<Self> {
        let last = journal.get_last_event_id().await?;
        // A position beyond the end is of a journal that was replaced, all of whose events are new to the reader.
        let after = after.map_or(last, |after| if after > last { 0 } else { after });
        Ok(Self { journal, viewer: viewer.to_owned(), after })
    }

    /// Reads the next stored events. Empty at the end of the stream.
    pub async fn read_stored_events(&mut self) -> Result<Vec<StoredEvent>> {
        let journal = &self.journal;
        let last = journal.get_last_event_id().await?;
        let events = journal.list_events(&self.viewer, self.after, last, EVENTS_PER_READ).await?;
        self.after = events.get(EVENTS_PER_READ as usize - 1).map_or(last, |event| event.id);
        Ok(events)
    }

    /// Waits until there are new events, and returns them.
    pub async fn wait_for_events(&mut self) -> Result<Vec<StoredEvent>> {
        let mut commits = self.journal.subscribe_to_commits();
        loop {
            let events = self.read_stored_events().await?;
            if !events.is_empty() {
                return Ok(events);
            }
            commits.changed().await.expect("the journal holds the sender");
        }
    }
}
