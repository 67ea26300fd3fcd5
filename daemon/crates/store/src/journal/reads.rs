//! The journal's queries. A read sees only what is committed.

use std::collections::HashMap;
use std::str::FromStr;

use alloy::primitives::{Address, B256, U256};
use companion_core::action::TokenAmount;
use companion_core::error::Result;
use companion_core::history::{ActivityKind, ChainEvent, ChainEventKind};
use companion_core::ledger::outbox::Transaction;
use companion_core::ledger::{Outflow, OutflowWindow};
use companion_core::names::is_within;
use companion_core::operation::Operation;
use companion_core::text::format_date;
use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sqlx::{query_as, query_scalar};

use super::{CredentialRecord, Journal, RefusalRecord};

/// In the totals of a day, the vault that stands for all of them.
pub const WHOLE_TREE: Address = Address::ZERO;

/// One item of the activity.
#[derive(Debug)]
pub enum Record {
    /// An operation, as it stands now.
    Operation(Box<Operation>),
    /// A refused call.
    Refusal(RefusalRecord),
    /// Someone else's transaction, with the path of its node.
    Chain(ChainEvent, String),
}

/// Which part of the activity to read, newest first.
#[derive(Debug)]
pub struct RecordFilter<'a> {
    /// Only what this path may see.
    pub viewer: &'a str,
    /// Only what this path and those below it did. It is within `viewer`.
    pub subtree: &'a str,
    /// Only `operation`, `refusal` or `chain` records.
    pub record_type: Option<&'a str>,
    /// Only what is older than this position.
    pub before: Option<i64>,
    /// At most this many.
    pub limit: u32,
}

/// An entry of the event stream with its position.
#[derive(Clone, Debug)]
pub struct StoredEvent {
    /// Its position, to resume from.
    pub id: i64,
    /// Its `type`.
    pub kind: String,
    /// The whole event.
    pub json: Value,
}

/// What one vault paid in one asset.
#[derive(Clone, Copy, Debug)]
pub struct Total {
    /// Days since 1970, or 0 for all time.
    pub day: u64,
    /// The payer.
    pub vault: Address,
    /// The sum.
    pub money: TokenAmount,
    /// How many payments.
    pub payments: u64,
}

impl Journal {
    /// An operation by its on-chain key.
    pub async fn load_operation(&self, id: B256) -> Result<Option<Operation>> {
        let select = query_scalar("SELECT body FROM records WHERE operation_id = ?").bind(&id[..]);
        Ok(self.decode_bodies(select.fetch_all(&self.readers).await)?.pop())
    }

    /// Whether an operation or a log has this key. It is the only query that every new operation runs.
    pub async fn has_key(&self, id: B256) -> Result<bool> {
        let select = query_scalar(
            "SELECT EXISTS (SELECT 1 FROM records WHERE operation_id = ?1) OR EXISTS (SELECT 1 FROM chain_events WHERE key = ?1)",
        );
        self.map_read_error(select.bind(&id[..]).fetch_one(&self.readers).await)
    }

    /// The operations that are not done, with their requests' headers and bodies.
    pub async fn load_open_operations(&self) -> Result<Vec<Operation>> {
        let rows = query_as("SELECT body, sealed_payloads FROM records WHERE is_open").fetch_all(&self.readers).await;
        let decode_row = |(body, sealed): (String, Option<Vec<u8>>)| {
            let mut operation: Operation = from_json(&body)?;
            if let Some((purchase, sealed)) = operation.purchase.as_mut().zip(sealed) {
                purchase.restore_payloads(self.shared.cipher.decrypt_json(&sealed)?);
            }
            Ok(operation)
        };
        self.map_read_error(rows.and_then(|rows| rows.into_iter().map(decode_row).collect()))
    }

    /// The paths of the nodes within `subtree` that have paid under `operation_key` for a caller within it.
    pub async fn find_actors_of_key(&self, operation_key: &str, subtree: &str) -> Result<Vec<String>> {
        let select = query_as("SELECT scope, actor FROM records WHERE operation_key = ?").bind(operation_key);
        let rows: Vec<(String, String)> = self.map_read_error(select.fetch_all(&self.readers).await)?;
        Ok(rows.into_iter().filter(|(caller, _)| is_within(caller, subtree)).map(|(_, actor)| actor).collect())
    }

    /// Whether a log of this block is stored.
    pub async fn has_logs_of_block(&self, block: u64) -> Result<bool> {
        let select = query_scalar("SELECT EXISTS (SELECT 1 FROM chain_events WHERE block = ?)").bind(block as i64);
        self.map_read_error(select.fetch_one(&self.readers).await)
    }

    /// The outflows since `since`, in Unix seconds, that a later reclaim into the same vault has brought back. Each
    /// reclaim cancels the latest outflows before it, and a credit expires with the outflow that it cancels.
    pub async fn get_reclaim_credits(&self, since: u64) -> Result<OutflowWindow> {
        let select = query_scalar::<_, String>("SELECT body FROM chain_events ORDER BY block DESC, log_index DESC");
        let read_credits = async {
            let mut bodies = select.fetch(&self.readers);
            let mut unmatched = HashMap::<(Address, Address), U256>::new();
            let mut credits = OutflowWindow::default();
            while let Some(body) = bodies.try_next().await? {
                let ChainEvent { time, vault, kind, asset, amount, .. } = from_json(&body)?;
                if time < since {
                    break;
                } else if kind == ChainEventKind::Controller(ActivityKind::Reclaimed) {
                    *unmatched.entry((vault, asset)).or_default() += amount;
                } else if let Some(reclaimed) = unmatched.get_mut(&(vault, asset)).filter(|_| kind.is_outflow()) {
                    let amount = amount.min(*reclaimed);
                    *reclaimed -= amount;
                    credits.add_outflow(Outflow { vault, money: TokenAmount { asset, amount }, time });
                }
            }
            Ok(credits)
        };
        self.map_read_error(read_credits.await)
    }

    /// The operation that asked for an approval.
    pub async fn find_by_approval(&self, approval_id: &str) -> Result<Option<Operation>> {
        let select = query_scalar("SELECT body FROM approvals JOIN records USING (operation_id) WHERE id = ?");
        Ok(self.decode_bodies(select.bind(approval_id).fetch_all(&self.readers).await)?.pop())
    }

    /// The operations of the latest approvals, newest first.
    pub async fn list_recent_approvals(&self, limit: u32) -> Result<Vec<Operation>> {
        let select = query_scalar(
            "SELECT body FROM (SELECT * FROM approvals ORDER BY seq DESC LIMIT ?) AS latest
             JOIN records USING (operation_id) GROUP BY operation_id ORDER BY max(latest.seq) DESC",
        );
        self.decode_bodies(select.bind(limit).fetch_all(&self.readers).await)
    }

    /// Up to `length` bytes, from `offset`, of the content that the seller sent for operation `id`.
    pub async fn read_content(&self, id: B256, offset: u64, length: u64) -> Result<Vec<u8>> {
        let select = query_scalar("SELECT substr(body, ?, ?) FROM contents WHERE operation_id = ?");
        let part = select.bind(offset as i64 + 1).bind(length as i64).bind(&id[..]).fetch_optional(&self.readers).await;
        Ok(self.map_read_error::<Option<Option<Vec<u8>>>>(part)?.flatten().unwrap_or_default())
    }

    /// The logs that carry these operations' keys, in order.
    pub async fn list_chain_events(&self, ids: &[B256]) -> Result<Vec<ChainEvent>> {
        let select = query_scalar(
            "SELECT body FROM json_each(?) AS id CROSS JOIN chain_events ON chain_events.key = unhex(id.value) ORDER BY block, log_index",
        );
        self.decode_bodies(select.bind(encode_hex_list(ids)).fetch_all(&self.readers).await)
    }

    /// The funding logs of up to `limit` ephemeral accounts that no operation tracks.
    pub async fn list_orphaned_accounts(&self, limit: u32) -> Result<Vec<ChainEvent>> {
        let select = query_scalar("SELECT funding FROM pockets WHERE is_stray LIMIT ?");
        self.decode_bodies(select.bind(limit).fetch_all(&self.readers).await)
    }

    /// A page of the activity, with each item's position.
    pub async fn list_records(&self, filter: RecordFilter<'_>) -> Result<Vec<(i64, Record)>> {
        assert!(is_within(filter.subtree, filter.viewer), "a viewer sees only its own subtree");
        let select = query_as(match filter {
            RecordFilter { subtree: "", record_type: None | Some("operation"), .. } => {
                "SELECT seq, type, actor, body FROM records WHERE seq < ?1 AND instr(?3, type) ORDER BY seq DESC LIMIT ?2"
            }
            RecordFilter { subtree: "", .. } => {
                "SELECT seq, type, actor, body FROM records
                 WHERE seq < ?1 AND type <> 'operation' AND type = ?3 ->> 0 ORDER BY seq DESC LIMIT ?2"
            }
            _ => include_str!("subtree_records.sql"),
        });
        let types = filter.record_type.map_or(json!(["operation", "refusal", "chain"]), |only| json!([only]));
        let select = select.bind(filter.before.unwrap_or(i64::MAX)).bind(filter.limit).bind(types.to_string());
        let rows: sqlx::Result<Vec<_>> = select.bind(filter.viewer).bind(filter.subtree).fetch_all(&self.readers).await;
        let record = |(seq, record_type, actor, body): (i64, String, String, String)| {
            let record = match record_type.as_str() {
                "operation" => Record::Operation(from_json(&body)?),
                "refusal" => Record::Refusal(from_json(&body)?),
                _ => Record::Chain(from_json(&body)?, actor),
            };
            Ok((seq, record))
        };
        self.map_read_error(rows.and_then(|rows| rows.into_iter().map(record).collect()))
    }

    /// The events after a position that a path may see, oldest first.
    pub async fn list_events(&self, viewer: &str, after: i64, until: i64, limit: u32) -> Result<Vec<StoredEvent>> {
        // `/` follows `.`, so the range holds exactly the paths below the viewer.
        let select = query_as(
            "SELECT seq, time, type, details FROM events WHERE seq > ?1 AND seq <= ?2
             AND (?3 IN ('', scope) OR scope > ?3 || '.' AND scope < ?3 || '/') ORDER BY seq LIMIT ?4",
        );
        let rows = select.bind(after).bind(until).bind(viewer).bind(limit).fetch_all(&self.readers).await;
        let event = |(id, time, kind, details): (i64, i64, String, String)| {
            let mut json = json!({"id": id, "time": format_date(time as u64), "type": kind});
            json.as_object_mut().expect("it is an object").extend(from_json::<serde_json::Map<_, _>>(&details)?);
            Ok(StoredEvent { id, kind, json })
        };
        self.map_read_error(rows.and_then(|rows| rows.into_iter().map(event).collect()))
    }

    /// The position of the latest event.
    pub async fn get_last_event_id(&self) -> Result<i64> {
        self.map_read_error(query_scalar("SELECT coalesce(max(seq), 0) FROM events").fetch_one(&self.readers).await)
    }

    /// The totals of these vaults on a range of days. Day 0 stands for all time.
    pub async fn list_totals(&self, vaults: &[Address], first_day: u64, last_day: u64) -> Result<Vec<Total>> {
        let select = query_as(
            "SELECT day, vault, asset, amount, payments FROM json_each(?) AS requested
             CROSS JOIN totals ON vault = unhex(requested.value) WHERE day BETWEEN ? AND ? AND payments > 0",
        );
        let rows = select.bind(encode_hex_list(vaults)).bind(first_day as i64).bind(last_day as i64);
        let rows = rows.fetch_all(&self.readers).await;
        let total = |(day, vault, asset, amount, payments): (i64, Vec<u8>, Vec<u8>, String, i64)| {
            let money = TokenAmount { asset: decode_address(&asset)?, amount: parse_amount(&amount)? };
            Ok(Total { day: day as u64, vault: decode_address(&vault)?, money, payments: payments as u64 })
        };
        self.map_read_error(rows.and_then(|rows| rows.into_iter().map(total).collect()))
    }

    /// The outflows since `since`, in Unix seconds: those of the journal's operations, or with `is_foreign` all others.
    pub async fn load_outflows(&self, since: u64, is_foreign: bool) -> Result<OutflowWindow> {
        let select = query_as(if is_foreign {
            "SELECT time, vault, asset, amount FROM outflows INDEXED BY foreign_outflows WHERE block IS NOT NULL AND time >= ?"
        } else {
            "SELECT time, vault, asset, amount FROM outflows WHERE block IS NULL AND time >= ?"
        });
        let add = async |mut day: OutflowWindow, (time, vault, asset, amount): (i64, Vec<u8>, Vec<u8>, String)| {
            let money = TokenAmount { asset: decode_address(&asset)?, amount: parse_amount(&amount)? };
            day.add_outflow(Outflow { vault: decode_address(&vault)?, money, time: time as u64 });
            Ok(day)
        };
        self.map_read_error(
            select.bind(since as i64).fetch(&self.readers).try_fold(OutflowWindow::default(), add).await,
        )
    }

    /// The wei that finished operations cost, by child of the root.
    pub async fn load_gas_charges(&self) -> Result<Vec<(Address, U256)>> {
        let rows = query_as("SELECT branch, wei FROM gas_charges").fetch_all(&self.readers).await;
        let charge = |(branch, wei): (Vec<u8>, String)| Ok((decode_address(&branch)?, parse_amount(&wei)?));
        self.map_read_error(rows.and_then(|rows| rows.into_iter().map(charge).collect()))
    }

    /// The operator's transactions that are not final.
    pub async fn load_transactions(&self) -> Result<Vec<Transaction>> {
        self.decode_bodies(query_scalar("SELECT body FROM transactions").fetch_all(&self.readers).await)
    }

    /// Every node token and dashboard session.
    pub async fn load_credentials(&self) -> Result<Vec<CredentialRecord>> {
        let rows =
            query_as("SELECT hash, vault, created_at, expires_at FROM credentials").fetch_all(&self.readers).await;
        let decode_row = |(hash, vault, created_at, expires_at): (Vec<u8>, Vec<u8>, Option<u64>, Option<u64>)| {
            let hash = B256::try_from(&hash[..]).map_err(to_decode_error)?;
            Ok(CredentialRecord {
                hash,
                vault: Some(decode_address(&vault)?).filter(|it| !it.is_zero()),
                created_at,
                expires_at,
            })
        };
        self.map_read_error(rows.and_then(|rows| rows.into_iter().map(decode_row).collect()))
    }

    /// Every cookie jar with its vault and origin, the one that changed last at the end.
    pub async fn list_cookie_jars<T: DeserializeOwned>(&self) -> Result<Vec<(Address, String, T)>> {
        let rows =
            query_as("SELECT vault, origin, sealed FROM cookie_jars ORDER BY rowid").fetch_all(&self.readers).await;
        let decode_row = |(vault, origin, sealed): (Vec<u8>, String, Vec<u8>)| {
            Ok((decode_address(&vault)?, origin, self.shared.cipher.decrypt_json(&sealed)?))
        };
        self.map_read_error(rows.and_then(|rows| rows.into_iter().map(decode_row).collect()))
    }

    /// The value of `name` in the `meta` table.
    pub async fn load_meta<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self
            .decode_bodies(
                query_scalar("SELECT value FROM meta WHERE name = ?").bind(name).fetch_all(&self.readers).await,
            )?
            .pop())
    }

    /// Every worker's record.
    pub async fn load_workers<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.decode_bodies(query_scalar("SELECT body FROM workers").fetch_all(&self.readers).await)
    }

    /// A worker's transcript, oldest first.
    pub async fn load_transcript<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let select = query_scalar("SELECT item FROM transcripts WHERE path = ? ORDER BY seq");
        let rows: sqlx::Result<Vec<Vec<u8>>> = select.bind(path).fetch_all(&self.readers).await;
        self.map_read_error(
            rows.and_then(|rows| rows.iter().map(|sealed| self.shared.cipher.decrypt_json(sealed)).collect()),
        )
    }

    fn decode_bodies<T: DeserializeOwned>(&self, rows: sqlx::Result<Vec<String>>) -> Result<Vec<T>> {
        self.map_read_error(rows.and_then(|rows| rows.iter().map(|body| from_json(body)).collect()))
    }
}

/// Parses a stored record without a recursion limit, since it may wrap external JSON that was just within the limit.
pub(super) fn from_json<T: DeserializeOwned>(body: &str) -> sqlx::Result<T> {
    let mut reader = serde_json::Deserializer::from_str(body);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map_err(to_decode_error)
}

pub(super) fn parse_amount(amount: &str) -> sqlx::Result<U256> {
    U256::from_str(amount).map_err(to_decode_error)
}

/// Encodes `values` as one SQL parameter, for `json_each` and `unhex`.
fn encode_hex_list(values: &[impl AsRef<[u8]>]) -> String {
    json!(values.iter().map(hex::encode).collect::<Vec<_>>()).to_string()
}

fn decode_address(bytes: &[u8]) -> sqlx::Result<Address> {
    Address::try_from(bytes).map_err(to_decode_error)
}

fn to_decode_error(error: impl std::error::Error + Send + Sync + 'static) -> sqlx::Error {
    sqlx::Error::Decode(error.into())
}
