//! The SQLite journal. One task writes, in order, and concurrent writes share one sync.

mod cipher;
mod logs;
mod reads;
mod tail;
mod upgrade;
mod writes;

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use companion_core::error::{ApiError, Code, Result};
use companion_platform::tasks::spawn_critical_task;
use parking_lot::Mutex;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection, SqlitePool};
use tokio::sync::{Notify, watch};

pub use self::cipher::JournalCipher;
pub use self::logs::NewLog;
pub use self::reads::{Record, RecordFilter, StoredEvent, Total, WHOLE_TREE};
pub use self::tail::EventTail;
pub use self::writes::{CredentialRecord, RefusalRecord, Write};

/// A larger journal skips the integrity check at startup, which would take too long; corruption is then detected on
/// access.
const MAX_INTEGRITY_CHECK_BYTES: u64 = 32 << 20;
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// The journal of one home.
pub struct Journal {
    readers: SqlitePool,
    shared: Arc<Shared>,
}

/// A value whose write is durable. Only the journal constructs one, so nothing is sent before it is saved.
#[derive(Clone, Debug)]
pub struct Stored<T>(T);

struct Shared {
    cipher: JournalCipher,
    queue: Mutex<Queue>,
    has_work: Notify,
    progress: watch::Sender<Progress>,
}

#[derive(Default)]
struct Queue {
    writes: Vec<Write>,
    /// Writes ever queued.
    count: u64,
    /// Bytes of content that are queued or being written.
    content_size: usize,
}

/// The writer's progress and error state.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    written: u64,
    fault: Option<String>,
    is_corrupt: bool,
}

impl Journal {
    /// Opens or creates the journal. A corrupt one is rejected and left unchanged.
    pub async fn open(path: &Path, cipher: JournalCipher) -> anyhow::Result<Self> {
        let options = SqliteConnectOptions::new().filename(path).disable_statement_logging();
        let writer = open_writer(path, &options, &cipher).await.with_context(|| {
            format!(
                "cannot open {}, and nothing was changed. If the disk is full, free some space. If the file is \
                 damaged, move it and its -wal file away, then run `companion restore` or start again to rebuild \
                 from the chain",
                path.display()
            )
        })?;
        let journal = Self::with_readers(options, cipher);
        spawn_critical_task("the journal's writer", run_writer(writer, journal.shared.clone()));
        Ok(journal)
    }

    /// Queues writes. They reach the disk in order and together, or not at all.
    pub fn enqueue_writes(&self, writes: impl IntoIterator<Item = Write>) {
        let mut queue = self.shared.queue.lock();
        let before = queue.writes.len();
        queue.writes.extend(writes);
        let added = queue.writes.len() - before;
        queue.count += added as u64;
        queue.content_size += sum_content_sizes(&queue.writes[before..]);
        if added > 0 {
            self.shared.has_work.notify_one();
        }
    }

    /// Waits without a timeout until all queued writes are durable, then wraps `value`, whose write must be queued.
    pub async fn wait_until_stored<T>(&self, value: T) -> Stored<T> {
        let target = self.shared.queue.lock().count;
        let mut progress = self.shared.progress.subscribe();
        let is_stored = |progress: &Progress| progress.written >= target && !progress.is_corrupt;
        progress.wait_for(is_stored).await.expect("the journal holds the sender");
        Stored(value)
    }

    /// Bytes of content that are not on disk yet.
    pub fn get_queued_content_size(&self) -> usize {
        self.shared.queue.lock().content_size
    }

    /// Waits until all that is queued is on disk, or fails as soon as the journal does.
    pub async fn flush_writes(&self) -> Result<()> {
        let target = self.shared.queue.lock().count;
        let mut progress = self.shared.progress.subscribe();
        let is_decided = |progress: &Progress| progress.written >= target || progress.fault.is_some();
        progress.wait_for(is_decided).await.map(drop).expect("the journal holds the sender");
        self.check_writable()
    }

    /// Returns `JOURNAL_UNAVAILABLE` while the journal cannot be written.
    pub fn check_writable(&self) -> Result<()> {
        self.shared.progress.borrow().fault.as_deref().map_or(Ok(()), |fault| Err(build_unavailable_error(fault)))
    }

    /// Completes when the journal cannot be written.
    pub async fn wait_for_failure(&self) {
        let mut progress = self.shared.progress.subscribe();
        progress.wait_for(|progress| progress.fault.is_some()).await.map(drop).expect("the journal holds the sender");
    }

    /// A receiver that is notified after each commit.
    pub fn subscribe_to_commits(&self) -> watch::Receiver<Progress> {
        self.shared.progress.subscribe()
    }

    /// Writes a consistent copy of a journal, also while a daemon uses it.
    pub async fn copy_database(from: &Path, to: &Path) -> anyhow::Result<()> {
        let mut source = SqliteConnectOptions::new().filename(from).disable_statement_logging().connect().await?;
        sqlx::query("VACUUM INTO ?").bind(to.to_string_lossy()).execute(&mut source).await?;
        Ok(source.close().await?)
    }

    /// Upgrades a journal that no daemon has open, applies the writes that `plan` gives for it, and leaves it as one
    /// file.
    pub async fn amend_database(
        path: &Path,
        cipher: JournalCipher,
        plan: impl AsyncFnOnce(&Self) -> Result<Vec<Write>>,
    ) -> anyhow::Result<()> {
        let options = SqliteConnectOptions::new().filename(path).disable_statement_logging();
        let mut writer = open_writer(path, &options, &cipher).await?;
        let journal = Self::with_readers(options, cipher);
        let writes = plan(&journal).await?;
        journal.readers.close().await;
        writes::commit_batch(&mut writer, &journal.shared.cipher, &writes).await?;
        sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut writer).await?;
        Ok(writer.close().await?)
    }

    /// A journal that is only read, also while a daemon uses it. Nothing that is queued on it is ever written.
    pub fn open_read_only(path: &Path, cipher: JournalCipher) -> Self {
        Self::with_readers(SqliteConnectOptions::new().filename(path).disable_statement_logging(), cipher)
    }

    fn with_readers(options: SqliteConnectOptions, cipher: JournalCipher) -> Self {
        let readers = SqlitePoolOptions::new().max_connections(2).test_before_acquire(false).idle_timeout(None);
        let readers = readers.max_lifetime(None).connect_lazy_with(options.read_only(true));
        let progress = watch::Sender::new(Progress::default());
        Self {
            readers,
            shared: Arc::new(Shared { cipher, queue: Mutex::default(), has_work: Notify::new(), progress }),
        }
    }

    /// Checkpoints the WAL into the main file, so that after a clean shutdown that file alone is the journal.
    pub async fn checkpoint_wal(&self) -> anyhow::Result<()> {
        self.flush_writes().await?;
        let options = SqliteConnectOptions::clone(&self.readers.connect_options()).read_only(false);
        sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut options.connect().await?).await?;
        Ok(())
    }

    /// Turns a failed read into an `ApiError`. Corruption stops all signing, since a missing row could hide a used key.
    fn map_read_error<T>(&self, outcome: sqlx::Result<T>) -> Result<T> {
        outcome.map_err(|error| {
            if is_corruption(&error) {
                self.shared.report_error(&error);
            }
            build_unavailable_error(&error.to_string())
        })
    }
}

impl<T> Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Stored<Vec<T>> {
    /// Splits the stored vector into stored items.
    pub fn into_items(self) -> impl Iterator<Item = Stored<T>> {
        self.0.into_iter().map(Stored)
    }
}

impl Shared {
    fn report_error(&self, error: &sqlx::Error) {
        self.progress.send_modify(|progress| {
            if progress.fault.replace(error.to_string()).is_none() {
                tracing::error!("the journal cannot be used, so nothing is signed: {error}");
            }
            progress.is_corrupt |= is_corruption(error);
        });
    }
}

async fn open_writer(
    path: &Path,
    options: &SqliteConnectOptions,
    cipher: &JournalCipher,
) -> anyhow::Result<SqliteConnection> {
    let size = std::fs::metadata(path).map_or(0, |metadata| metadata.len());
    if (1..=MAX_INTEGRITY_CHECK_BYTES).contains(&size) {
        // Read-only, so that closing it cannot checkpoint the WAL into a corrupt file.
        let mut reader = options.clone().read_only(true).connect().await?;
        let check_result: String = sqlx::query_scalar("PRAGMA quick_check(1)").fetch_one(&mut reader).await?;
        ensure!(check_result == "ok", "it is damaged: {check_result}");
    }
    let durable = options.clone().journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
    // macOS flushes the drive's cache only when asked to, and a forgotten request must leave no free page behind.
    let mut writer =
        durable.pragma("fullfsync", "ON").pragma("secure_delete", "ON").create_if_missing(true).connect().await?;
    sqlx::migrate!("../../../migrations").run(&mut writer).await?;
    upgrade::upgrade_records(&mut writer, cipher).await?;
    Ok(writer)
}

fn sum_content_sizes(writes: &[Write]) -> usize {
    writes.iter().map(|write| if let Write::Content(_, body) = write { body.len() } else { 0 }).sum()
}

/// Commits queued writes in batches. A failed batch is retried, so that work resumes once a full disk has space.
async fn run_writer(mut connection: SqliteConnection, shared: Arc<Shared>) {
    loop {
        shared.has_work.notified().await;
        let (batch, count) = {
            let mut queue = shared.queue.lock();
            (std::mem::take(&mut queue.writes), queue.count)
        };
        loop {
            if shared.progress.borrow().is_corrupt {
                return;
            }
            let Err(error) = writes::commit_batch(&mut connection, &shared.cipher, &batch).await else { break };
            shared.report_error(&error);
            tokio::time::sleep(RETRY_DELAY).await;
        }
        shared.queue.lock().content_size -= sum_content_sizes(&batch);
        shared.progress.send_modify(|progress| {
            progress.written = count;
            if !progress.is_corrupt && progress.fault.take().is_some() {
                tracing::info!("the journal can be written again");
            }
        });
    }
}

fn is_corruption(error: &sqlx::Error) -> bool {
    const CORRUPT: i32 = 11;
    const NOT_A_DATABASE: i32 = 26;
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<i32>().ok());
    matches!(error, sqlx::Error::Decode(_)) || code.is_some_and(|code| matches!(code & 0xff, CORRUPT | NOT_A_DATABASE))
}

fn build_unavailable_error(cause: &str) -> ApiError {
    Code::JournalUnavailable.with_message(
        format!("The journal cannot be used, so nothing new is signed: {cause}."),
        "Ask the user to free disk space, or for damage to run `companion restore`. Then use the same operationKey.",
    )
}
