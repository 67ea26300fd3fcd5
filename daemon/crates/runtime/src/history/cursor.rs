//! Which blocks' logs the journal has, which are still to be read, and which no node gives any more.

use std::ops::RangeInclusive;

use alloy::primitives::B256;
use companion_core::error::Result;
use companion_store::journal::{Journal, Write};
use serde::{Deserialize, Serialize};

const CURSOR_META: &str = "history";

/// The indexer's stored position.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cursor {
    /// Logs are stored up to this block, apart from `backlog` and `gaps`.
    pub(super) read: u64,
    /// Logs were read again up to this block once it was final, because a lagging node returns no logs and no error.
    pub(super) reread: u64,
    /// The head that the stored logs lead up to. If a reorg removes it, the logs after `reread` are deleted.
    pub(super) anchor: (u64, B256),
    /// The head when this journal began, or was restored. It lacks some of the operations up to there. `None` until the
    /// first snapshot after a restore.
    pub(super) origin: Option<u64>,
    /// Final blocks that were skipped to read the newest first, oldest range first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) backlog: Vec<RangeInclusive<u64>>,
    /// Blocks whose logs no node had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) gaps: Vec<RangeInclusive<u64>>,
}

impl Cursor {
    /// The cursor of a journal that has ever followed a tree.
    pub async fn load_cursor(journal: &Journal) -> Result<Option<Self>> {
        Ok(journal.load_meta::<Option<Self>>(CURSOR_META).await?.flatten())
    }

    /// The write that clears `origin`, so that a restored journal counts as incomplete up to its next start.
    pub fn into_restore_write(self) -> Write {
        Self { origin: None, ..self }.to_write()
    }

    /// The blocks whose logs no node had.
    pub fn get_gaps(&self) -> &[RangeInclusive<u64>] {
        &self.gaps
    }

    pub(super) fn to_write(&self) -> Write {
        Write::from_meta(CURSOR_META, self)
    }

    /// The newest block up to `origin` whose logs the journal lacks. It may contain an unrecorded use of a key.
    pub(super) fn find_last_unknown_block(&self) -> Option<u64> {
        let origin = self.origin.unwrap_or(u64::MAX);
        let unread = self.read + 1..=u64::MAX;
        let missing = self.backlog.iter().chain(&self.gaps).chain([&unread]);
        missing.filter(|range| *range.start() <= origin).map(|range| origin.min(*range.end())).max()
    }

    /// Records `gap`, merged with adjacent and overlapping gaps.
    pub(super) fn add_gap(&mut self, gap: RangeInclusive<u64>) {
        if gap.is_empty() {
            return;
        }
        let touches =
            |other: &mut RangeInclusive<u64>| *other.start() <= gap.end() + 1 && *gap.start() <= other.end() + 1;
        let touching: Vec<_> = self.gaps.extract_if(.., touches).collect();
        let join = |one: RangeInclusive<u64>, other: RangeInclusive<u64>| {
            *one.start().min(other.start())..=*one.end().max(other.end())
        };
        self.gaps.push(touching.into_iter().fold(gap, join));
        self.gaps.sort_by_key(|gap| *gap.start());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_blocks_end_at_the_origin() {
        let mut cursor = Cursor { read: 90, origin: Some(100), ..Cursor::default() };
        assert_eq!(cursor.find_last_unknown_block(), Some(100));
        cursor.read = 500;
        cursor.add_gap(200..=300);
        assert_eq!(cursor.find_last_unknown_block(), None);
        cursor.backlog.push(10..=40);
        assert_eq!(cursor.find_last_unknown_block(), Some(40));
    }

    #[test]
    fn adjacent_gaps_are_merged() {
        let mut cursor = Cursor::default();
        [30..=40, 1..=9, 50..=60, 10..=29].into_iter().for_each(|gap| cursor.add_gap(gap));
        assert_eq!(cursor.gaps, [1..=40, 50..=60]);
    }
}
