//! Brings the records of an earlier format version to the current one.

use serde_json::value::RawValue;
use sqlx::{Connection, SqliteConnection, query, query_as, query_scalar};

use super::JournalCipher;
use super::reads::from_json;
use super::writes::encode_operation;

/// The format of the records that this release writes.
pub(super) const RECORD_VERSION: i64 = 2;

/// Encrypts what version 1 stored as plaintext: the requests of open purchases, and workers' transcripts. The other
/// records of version 1 are valid in version 2. It is repeated after an interruption.
pub(super) async fn upgrade_records(connection: &mut SqliteConnection, cipher: &JournalCipher) -> sqlx::Result<()> {
    if query_scalar::<_, i64>("PRAGMA user_version").fetch_one(&mut *connection).await? >= RECORD_VERSION {
        return Ok(());
    }
    let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
    let select = query_as("SELECT seq, body FROM records WHERE is_open AND version = 1");
    let operations: Vec<(i64, String)> = select.fetch_all(&mut *transaction).await?;
    for (seq, body) in operations {
        let (body, sealed) = encode_operation(&from_json(&body)?, cipher);
        let update = query("UPDATE records SET body = ?, sealed_payloads = ?, version = ? WHERE seq = ?");
        update.bind(body).bind(sealed).bind(RECORD_VERSION).bind(seq).execute(&mut *transaction).await?;
    }
    let mut last_seq = 0;
    let select_next = "SELECT seq, item FROM transcripts WHERE seq > ? AND version = 1 ORDER BY seq LIMIT 1";
    while let Some((seq, item)) =
        query_as::<_, (i64, String)>(select_next).bind(last_seq).fetch_optional(&mut *transaction).await?
    {
        let sealed = cipher.encrypt_json(&from_json::<Box<RawValue>>(&item)?);
        let update = query("UPDATE transcripts SET item = ?, version = ? WHERE seq = ?");
        update.bind(sealed).bind(RECORD_VERSION).bind(seq).execute(&mut *transaction).await?;
        last_seq = seq;
    }
    transaction.commit().await?;
    // `secure_delete` has zeroed the old rows in the new pages. The checkpoint overwrites the old pages with those, and
    // drops the earlier frames of the log.
    let (is_busy, ..): (bool, i64, i64) =
        query_as("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&mut *connection).await?;
    if !is_busy {
        query("PRAGMA user_version = 2").execute(connection).await?;
    }
    Ok(())
}
