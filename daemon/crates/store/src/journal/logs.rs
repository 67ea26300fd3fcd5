//! Stores the chain's logs, with the totals and the activity that follow from them.

use alloy::primitives::{B256, U256};
use companion_core::DAY;
use companion_core::action::TokenAmount;
use companion_core::history::{ActivityKind, ChainEvent, ChainEventKind};
use companion_core::ledger::Outflow;
use sqlx::{SqliteConnection, query_as, query_scalar};

use super::reads::{WHOLE_TREE, from_json, parse_amount};
use super::upgrade::RECORD_VERSION;
use super::writes::{add_event, add_outflow, execute, to_json};

/// Activity positions that are left free for the logs of one backfill.
const RESERVED_POSITIONS: i64 = 1 << 32;

/// A log to store.
#[derive(Debug)]
pub struct NewLog {
    /// The log.
    pub event: ChainEvent,
    /// The path of the node whose vault it names.
    pub path: String,
    /// Whether it is older than logs that are already stored. Such logs arrive newest first.
    pub is_backfill: bool,
}

/// Stores a log, unless it is there already.
pub(super) async fn add_log(connection: &mut SqliteConnection, log: &NewLog) -> sqlx::Result<()> {
    let mut event = log.event.clone();
    if event.kind == ChainEventKind::Received {
        let select = query_scalar("SELECT key FROM pockets WHERE address = ?").bind(&event.counterparty[..]);
        let key: Option<Vec<u8>> = select.fetch_optional(&mut *connection).await?;
        if let Some(key) = key {
            (event.kind, event.key) = (ChainEventKind::Refunded, B256::from_slice(&key));
        }
    }
    let insert = "INSERT OR IGNORE INTO chain_events (block, log_index, key, body, version) VALUES (?, ?, ?, ?, ?)";
    let (block, log_index) = (event.block as i64, event.log_index as i64);
    if execute!(connection, insert, block, log_index, &event.key[..], to_json(&event), RECORD_VERSION)? == 0 {
        return Ok(());
    }
    add_to_totals(connection, &event, 1).await?;
    // An adopted operation has no action. It stands for the log in the activity, but counts no outflow.
    let select = query_scalar(
        "SELECT body ->> '$.action' NOTNULL FROM records
         WHERE operation_id = ? AND actor = ? AND body ->> '$.admission' NOTNULL
             AND body ->> '$.admission.evidence' IS NOT 'conflicting'",
    );
    let has_action: Option<bool> = select.bind(&event.key[..]).bind(&log.path).fetch_optional(&mut *connection).await?;
    match has_action {
        Some(true) => Ok(()),
        Some(false) => add_foreign_outflow(connection, &event).await,
        None => add_foreign_log(connection, &NewLog { event, path: log.path.clone(), ..*log }).await,
    }
}

/// Gives a log that no operation accounts for its own item in the activity, and counts it against the 24-hour rule.
pub(super) async fn add_foreign_log(connection: &mut SqliteConnection, log: &NewLog) -> sqlx::Result<()> {
    let NewLog { event, path, is_backfill } = log;
    let (block, body) = (event.block as i64, to_json(event));
    let select = query_scalar("SELECT EXISTS (SELECT 1 FROM records WHERE block = ? AND body = ?)");
    if select.bind(block).bind(&body).fetch_one(&mut *connection).await? {
        return Ok(());
    }
    // The marker moves down by one, and the log takes its former position.
    let take_position = query_scalar(
        "UPDATE records SET seq = seq - 1
         WHERE seq = (SELECT max(seq) FROM records WHERE type <> 'operation' AND type = 'marker') RETURNING seq + 1",
    );
    let position: Option<i64> = if *is_backfill { take_position.fetch_optional(&mut *connection).await? } else { None };
    let insert =
        "INSERT INTO records (seq, type, block, scope, actor, body, version) VALUES (?, 'chain', ?, ?, ?, ?, ?)";
    execute!(connection, insert, position, block, path, path, body, RECORD_VERSION)?;
    add_foreign_outflow(connection, event).await?;
    add_event(connection, &event.to_event(path)).await
}

/// Leaves positions free at the end of the activity, under a marker row, so that logs which are read later still sort
/// before everything that happened after them.
pub(super) async fn reserve_positions(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    let insert = "INSERT INTO records (seq, type, scope, actor, body)
                  VALUES ((SELECT coalesce(max(seq), 0) + ? FROM records), 'marker', '', '', '{}')";
    execute!(connection, insert, RESERVED_POSITIONS).map(drop)
}

/// Removes the newest marker row.
pub(super) async fn release_positions(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    let delete =
        "DELETE FROM records WHERE seq = (SELECT max(seq) FROM records WHERE type <> 'operation' AND type = 'marker')";
    execute!(connection, delete).map(drop)
}

/// Records the log that funded an ephemeral account. A backfill has already stored its refund, as a direct transfer.
pub(super) async fn add_ephemeral_account(connection: &mut SqliteConnection, funding: &ChainEvent) -> sqlx::Result<()> {
    let insert = "INSERT OR IGNORE INTO pockets
         VALUES (?, ?, ?, NOT EXISTS (SELECT 1 FROM records WHERE operation_id = ? AND body ->> '$.action' NOTNULL))";
    execute!(connection, insert, &funding.counterparty[..], &funding.key[..], to_json(funding), &funding.key[..])?;
    let select = query_scalar(
        "SELECT body FROM chain_events
         WHERE block >= ? AND +key = zeroblob(32) AND body ->> '$.kind' = 'received' AND body ->> '$.counterparty' = ?",
    );
    let select = select.bind(funding.block as i64).bind(format!("{:#x}", funding.counterparty));
    let transfers: Vec<String> = select.fetch_all(&mut *connection).await?;
    for old_body in transfers {
        let refund = ChainEvent { kind: ChainEventKind::Refunded, key: funding.key, ..from_json(&old_body)? };
        let (block, body) = (refund.block as i64, to_json(&refund));
        let update = "UPDATE chain_events SET key = ?, body = ? WHERE block = ? AND log_index = ?";
        execute!(connection, update, &refund.key[..], &body, block, refund.log_index as i64)?;
        execute!(connection, "UPDATE records SET body = ? WHERE block = ? AND body = ?", &body, block, old_body)?;
        add_to_totals(connection, &refund, 1).await?;
    }
    Ok(())
}

/// Deletes the logs above `block`, after a reorg.
pub(super) async fn rewind_logs(connection: &mut SqliteConnection, block: i64) -> sqlx::Result<()> {
    let delete = query_scalar("DELETE FROM chain_events WHERE block > ? RETURNING body").bind(block);
    let undone: Vec<String> = delete.fetch_all(&mut *connection).await?;
    for body in undone {
        add_to_totals(connection, &from_json(&body)?, -1).await?;
    }
    execute!(connection, "DELETE FROM records WHERE block > ?", block)?;
    execute!(connection, "DELETE FROM outflows WHERE block > ?", block).map(drop)
}

async fn add_foreign_outflow(connection: &mut SqliteConnection, event: &ChainEvent) -> sqlx::Result<()> {
    if !event.kind.is_outflow() {
        return Ok(());
    }
    let money = TokenAmount { asset: event.asset, amount: event.amount };
    add_outflow(connection, Outflow { vault: event.vault, money, time: event.time }, Some(event.block as i64)).await
}

/// Adds a payment or a refund to the totals, or with `sign` -1 takes it out. A total is below zero only while a
/// backfill has read a refund and not yet its payment, so amounts wrap instead of saturating.
async fn add_to_totals(connection: &mut SqliteConnection, event: &ChainEvent, sign: i64) -> sqlx::Result<()> {
    let payments = match event.kind {
        ChainEventKind::Purchased | ChainEventKind::Controller(ActivityKind::Paid) => sign,
        ChainEventKind::Refunded => -sign,
        _ => return Ok(()),
    };
    let (own, whole, asset, today) = (&event.vault[..], &WHOLE_TREE[..], &event.asset[..], (event.time / DAY) as i64);
    let select = query_as(
        "SELECT day, vault, amount, payments FROM totals WHERE vault IN (?, ?) AND day IN (0, ?) AND asset = ?",
    );
    let totals: Vec<(i64, Vec<u8>, String, i64)> =
        select.bind(own).bind(whole).bind(today).bind(asset).fetch_all(&mut *connection).await?;
    for (day, vault) in [(0, own), (today, own), (today, whole)] {
        let before = totals.iter().find(|total| total.0 == day && total.1 == vault);
        let (sum, count) =
            before.map_or(Ok((U256::ZERO, 0)), |(.., sum, count)| parse_amount(sum).map(|sum| (sum, *count)))?;
        let sum = if payments > 0 { sum.wrapping_add(event.amount) } else { sum.wrapping_sub(event.amount) };
        let replace = "INSERT OR REPLACE INTO totals VALUES (?, ?, ?, ?, ?)";
        execute!(connection, replace, day, vault, asset, sum.to_string(), count + payments)?;
    }
    Ok(())
}
