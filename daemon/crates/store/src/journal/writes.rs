//! The journal's write operations.

use std::sync::Arc;

use alloy::primitives::{Address, B256, U256};
use companion_core::action::TokenAmount;
use companion_core::error::ApiError;
use companion_core::history::{ChainEvent, Event};
use companion_core::ledger::outbox::Transaction;
use companion_core::ledger::{Outflow, get_gas_charge, list_settled_outflows};
use companion_core::names::format_path;
use companion_core::operation::{Operation, Step};
use companion_core::purchase::Purchase;
use companion_platform::clock::get_unix_time;
use serde::{Deserialize, Serialize};
use sqlx::{Connection, SqliteConnection, query_scalar};

use super::JournalCipher;
use super::logs::{self, NewLog};
use super::reads::parse_amount;
use super::upgrade::RECORD_VERSION;

/// Runs one statement with its values, and gives the number of rows that it changed.
macro_rules! execute {
    ($connection:expr, $sql:expr $(, $value:expr)*) => {
        sqlx::query($sql)$(.bind($value))*.execute(&mut *$connection).await.map(|result| result.rows_affected())
    };
}
pub(super) use execute;

/// One change.
pub enum Write {
    /// Saves an operation. One that is done also adds to the day's outflows and the gas charges.
    Operation(Arc<Operation>),
    /// Frees the key of an operation that was refused.
    Discard(B256),

    /// Saves what a seller sent.
    Content(B256, Vec<u8>),
    /// Adds a refusal to the activity.
    Refusal(RefusalRecord),
    /// Adds to the event stream.
    Event(Event),
    /// Adds the event that the function builds. The writer calls it, so that no caller renders under a lock.
    DeferredEvent(Box<dyn Fn() -> Event + Send + Sync>),
    /// Saves one of the operator's transactions.
    Transaction(Transaction),
    /// Deletes the transactions below a finalized nonce.
    PruneTransactions(u64),
    /// Adds a log, unless it is there already.
    Log(NewLog),
    /// Adds a stored log to the activity, because the operation with its key turned out not to be its cause.
    ForeignLog(NewLog),
    /// Reserves activity positions for the logs of a backfill.
    BeginBackfill,
    /// Ends the backfill that began last.
    EndBackfill,
    /// Records the log that funded an ephemeral account.
    EphemeralAccount(ChainEvent),
    /// Records that an orphaned ephemeral account is empty.
    EphemeralAccountEmptied(Address),
    /// Deletes the logs above a block, after a reorg.
    Rewind(u64),
    /// Deletes the outflows before a time.
    PruneOutflows(u64),
    /// Sets a named JSON value.
    Meta(&'static str, String),
    /// Adds a node's token or a dashboard session.
    Credential(CredentialRecord),
    /// Revokes the credential with this hash.
    RevokeCredential(B256),
    /// Revokes every node token and dashboard session.
    RevokeAllCredentials,
    /// Saves the cookies that an origin has given a vault, or with `None` deletes them.
    CookieJar(Address, String, Option<serde_json::Value>),
    /// Saves a worker's JSON record by its path.
    Worker(String, String),
    /// Deletes a worker whose allocation was refused.
    DeleteWorker(String),
    /// Adds an item to a worker's transcript. It is encrypted, since a tool call's arguments may hold secrets.
    Transcript(String, serde_json::Value),
}

/// A node's token or a dashboard session.
#[derive(Clone, Copy, Debug)]
pub struct CredentialRecord {
    /// The SHA-256 of its secret.
    pub hash: B256,
    /// The node that it acts as; `None` for a dashboard session.
    pub vault: Option<Address>,
    /// Unix seconds. Format version 1 did not store it.
    pub created_at: Option<u64>,
    /// Unix seconds, if it expires.
    pub expires_at: Option<u64>,
}

/// A call that was refused, as the activity shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RefusalRecord {
    /// Unix seconds.
    pub time: u64,
    /// The tool.
    pub kind: String,
    /// The key, which stays unused.
    pub key: Option<String>,
    /// The caller's path.
    pub caller: String,
    /// The path of the node that would have acted.
    pub actor: String,
    /// The error that the caller received.
    pub refusal: ApiError,
}

impl RefusalRecord {
    /// Its entry in the event stream.
    pub fn to_event(&self) -> Event {
        let node = format_path(&self.actor);
        let details =
            serde_json::json!({"kind": self.kind, "operationKey": self.key, "node": node, "error": self.refusal});
        Event { kind: "refusal", scope: self.caller.clone(), details }
    }
}

impl Write {
    /// Sets a named value.
    pub fn from_meta(name: &'static str, value: &impl Serialize) -> Self {
        Self::Meta(name, to_json(value))
    }
}

/// Applies `batch` in one transaction.
pub(super) async fn commit_batch(
    connection: &mut SqliteConnection,
    cipher: &JournalCipher,
    batch: &[Write],
) -> sqlx::Result<()> {
    if batch.is_empty() {
        return Ok(());
    }
    let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
    for write in batch {
        apply_write(&mut transaction, cipher, write).await?;
    }
    transaction.commit().await
}

async fn apply_write(connection: &mut SqliteConnection, cipher: &JournalCipher, write: &Write) -> sqlx::Result<()> {
    let changed_rows = match write {
        Write::Operation(operation) => return save_operation(connection, cipher, operation).await,
        Write::Log(log) => return logs::add_log(connection, log).await,
        Write::ForeignLog(log) => return logs::add_foreign_log(connection, log).await,
        Write::BeginBackfill => return logs::reserve_positions(connection).await,
        Write::EndBackfill => return logs::release_positions(connection).await,
        Write::Rewind(block) => return logs::rewind_logs(connection, *block as i64).await,
        Write::EphemeralAccount(funding) => return logs::add_ephemeral_account(connection, funding).await,
        Write::Event(event) => return add_event(connection, event).await,
        Write::DeferredEvent(build_event) => return add_event(connection, &build_event()).await,
        Write::EphemeralAccountEmptied(address) => {
            execute!(connection, "UPDATE pockets SET is_stray = 0 WHERE address = ?", &address[..])
        }
        Write::Discard(id) => execute!(connection, "DELETE FROM records WHERE operation_id = ?", &id[..]),
        Write::Content(id, body) => {
            execute!(connection, "INSERT OR REPLACE INTO contents VALUES (?, ?)", &id[..], body)
        }
        Write::Refusal(record) => {
            let insert = "INSERT INTO records (type, scope, actor, body, version) VALUES ('refusal', ?, ?, ?, ?)";
            execute!(connection, insert, &record.caller, &record.actor, to_json(record), RECORD_VERSION)
        }
        Write::Transaction(transaction) => {
            let replace = "INSERT OR REPLACE INTO transactions VALUES (?, ?, ?)";
            execute!(connection, replace, transaction.nonce as i64, to_json(transaction), RECORD_VERSION)
        }
        Write::PruneTransactions(nonce) => {
            execute!(connection, "DELETE FROM transactions WHERE nonce < ?", *nonce as i64)
        }
        Write::PruneOutflows(time) => execute!(connection, "DELETE FROM outflows WHERE time < ?", *time as i64),
        Write::Meta(name, value) => execute!(connection, "INSERT OR REPLACE INTO meta VALUES (?, ?)", *name, value),
        Write::Credential(record) => {
            let vault = record.vault.unwrap_or_default();
            let [created_at, expires_at] =
                [record.created_at, record.expires_at].map(|time| time.map(|time| time as i64));
            let insert = "INSERT INTO credentials VALUES (?, ?, ?, ?)";
            execute!(connection, insert, &record.hash[..], &vault[..], created_at, expires_at)
        }
        Write::RevokeCredential(hash) => execute!(connection, "DELETE FROM credentials WHERE hash = ?", &hash[..]),
        Write::RevokeAllCredentials => execute!(connection, "DELETE FROM credentials"),
        Write::CookieJar(vault, origin, Some(cookies)) => {
            let replace = "INSERT OR REPLACE INTO cookie_jars VALUES (?, ?, ?)";
            execute!(connection, replace, &vault[..], origin, cipher.encrypt_json(cookies))
        }
        Write::CookieJar(vault, origin, None) => {
            execute!(connection, "DELETE FROM cookie_jars WHERE vault = ? AND origin = ?", &vault[..], origin)
        }
        Write::Worker(path, body) => {
            execute!(connection, "INSERT OR REPLACE INTO workers VALUES (?, ?, ?)", path, body, RECORD_VERSION)
        }
        Write::DeleteWorker(path) => execute!(connection, "DELETE FROM workers WHERE path = ?", path),
        Write::Transcript(path, item) => {
            let insert = "INSERT INTO transcripts (path, item, version) VALUES (?, ?, ?)";
            execute!(connection, insert, path, cipher.encrypt_json(item), RECORD_VERSION)
        }
    };
    changed_rows.map(drop)
}

/// The JSON of `operation` without its requests' headers and bodies, and those encrypted if it has any.
pub(super) fn encode_operation(operation: &Operation, cipher: &JournalCipher) -> (String, Option<Vec<u8>>) {
    if !operation.purchase.as_ref().is_some_and(Purchase::has_payload) {
        return (to_json(operation), None);
    }
    let mut readable = operation.clone();
    let sealed = readable.purchase.as_mut().map(|purchase| cipher.encrypt_json(&purchase.take_payloads()));
    (to_json(&readable), sealed)
}

async fn save_operation(
    connection: &mut SqliteConnection,
    cipher: &JournalCipher,
    operation: &Operation,
) -> sqlx::Result<()> {
    let (header, is_open) = (&operation.header, operation.get_next_step() != Step::Done);
    let (body, sealed) = encode_operation(operation, cipher);
    let upsert =
        "INSERT INTO records (type, operation_id, operation_key, is_open, scope, actor, body, sealed_payloads, version)
         VALUES ('operation', ?, ?, ?, ?, ?, ?, ?, ?)
         ON CONFLICT (operation_id) DO UPDATE SET is_open = excluded.is_open, body = excluded.body,
             sealed_payloads = excluded.sealed_payloads, version = excluded.version";
    let id = &header.id[..];
    execute!(
        connection,
        upsert,
        id,
        &header.key,
        is_open,
        &header.caller,
        &header.actor,
        body,
        sealed,
        RECORD_VERSION
    )?;
    if let Some(approval) = operation.get_pending_approval() {
        execute!(connection, "INSERT OR IGNORE INTO approvals (id, operation_id) VALUES (?, ?)", &approval.id, id)?;
    }
    if operation.is_adopted() {
        // It replaces its logs in the activity, so that one transaction is one item.
        let delete = "DELETE FROM records WHERE actor = ?2 AND (block, body) IN (SELECT block, body FROM chain_events WHERE key = ?1)";
        execute!(connection, delete, id, &header.actor)?;
    }
    if is_open {
        return Ok(());
    }
    for outflow in list_settled_outflows(operation).collect::<Vec<_>>() {
        add_outflow(connection, outflow, None).await?;
    }
    if let Some((branch, wei)) = get_gas_charge(operation).filter(|(_, wei)| !wei.is_zero()) {
        let select = query_scalar("SELECT wei FROM gas_charges WHERE branch = ?").bind(&branch[..]);
        let charged: Option<String> = select.fetch_optional(&mut *connection).await?;
        let sum = wei + charged.map_or(Ok(U256::ZERO), |text| parse_amount(&text))?;
        execute!(connection, "INSERT OR REPLACE INTO gas_charges VALUES (?, ?)", &branch[..], sum.to_string())?;
    }
    Ok(())
}

pub(super) async fn add_outflow(
    connection: &mut SqliteConnection,
    outflow: Outflow,
    block: Option<i64>,
) -> sqlx::Result<()> {
    let Outflow { vault, money: TokenAmount { asset, amount }, time } = outflow;
    let insert = "INSERT INTO outflows VALUES (?, ?, ?, ?, ?)";
    execute!(connection, insert, time as i64, block, &vault[..], &asset[..], amount.to_string()).map(drop)
}

pub(super) async fn add_event(connection: &mut SqliteConnection, event: &Event) -> sqlx::Result<()> {
    let insert = "INSERT INTO events (time, type, scope, details) VALUES (?, ?, ?, ?)";
    execute!(connection, insert, get_unix_time() as i64, event.kind, &event.scope, event.details.to_string()).map(drop)
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records have only string keys")
}
