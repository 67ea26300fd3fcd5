//! Pins what users have stored with a release: the names in its records, and the keys that derive from its mnemonic.
//! The data in `tests/fixtures` was written by the released binaries. A rename in the code needs a `serde` attribute
//! that keeps the stored spelling, and a change of meaning needs a new record version with a migration.

use std::path::PathBuf;

use alloy::primitives::{Address, B256};
use companion_contracts::network::Network;
use companion_core::history::ChainEvent;
use companion_core::ledger::outbox::Transaction;
use companion_core::operation::Operation;
use companion_runtime::guardrails::SignedGuardrails;
use companion_runtime::history::Cursor;
use companion_signer::Keys;
use companion_signer::mnemonic::Mnemonic;
use companion_store::journal::RefusalRecord;
use companion_workers::record::{Record, TranscriptEntry};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::owner::request::Request;

fn get_fixture_path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/version-1").join(name)
}

fn read_fixture(name: &str) -> String {
    std::fs::read_to_string(get_fixture_path(name)).unwrap()
}

/// Checks that each stored JSON text reads as a `T` and is written back with the same names and values.
fn check_round_trips<'a, T: Serialize + DeserializeOwned>(texts: impl Iterator<Item = &'a str>) {
    let mut record_count = 0;
    for text in texts {
        let record: T = serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"));
        assert_eq!(serde_json::to_value(record).unwrap(), serde_json::from_str::<Value>(text).unwrap());
        record_count += 1;
    }
    assert!(record_count > 0, "the fixture has no {}", std::any::type_name::<T>());
}

#[test]
fn records_of_version_1_keep_their_names() {
    let tables: Value = serde_json::from_str(&read_fixture("records.json")).unwrap();
    let select = |table: &str, column: &'static str, filter: Option<(&'static str, &'static str)>| {
        let rows = tables[table].as_array().unwrap().iter();
        rows.filter(move |row| filter.is_none_or(|(name, value)| row[name] == value))
            .map(move |row| row[column].as_str().unwrap())
    };
    check_round_trips::<Operation>(select("records", "body", Some(("type", "operation"))));
    check_round_trips::<RefusalRecord>(select("records", "body", Some(("type", "refusal"))));
    check_round_trips::<ChainEvent>(select("chain_events", "body", None));
    check_round_trips::<Transaction>(select("transactions", "body", None));
    check_round_trips::<Record>(select("workers", "body", None));
    check_round_trips::<TranscriptEntry>(select("transcripts", "item", None));
    check_round_trips::<Cursor>(select("meta", "value", Some(("name", "history"))));
    check_round_trips::<SignedGuardrails>([read_fixture("home/guardrails.json").as_str()].into_iter());
}

#[test]
fn owner_requests_of_version_1_keep_their_tasks() {
    let paths: Vec<_> =
        std::fs::read_dir(get_fixture_path("home/requests")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let text = std::fs::read_to_string(&path).unwrap();
        let request: Request = serde_json::from_str(&text).unwrap();
        let stored: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(request.count_remaining_tasks(), stored["work"].as_array().unwrap().len(), "{}", path.display());
        assert_eq!(serde_json::to_value(request).unwrap()["sent"], stored["sent"], "{}", path.display());
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Vectors {
    mnemonic: String,
    chain_id: u64,
    operator: Address,
    child_agents: Vec<ChildAgentVector>,
    #[serde(rename = "pockets")]
    ephemeral_accounts: Vec<EphemeralAccountVector>,
    operation_ids: Vec<OperationIdVector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChildAgentVector {
    parent_vault: Address,
    label: String,
    epoch: u32,
    agent: Address,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EphemeralAccountVector {
    operation_id: B256,
    #[serde(rename = "pocket")]
    address: Address,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OperationIdVector {
    caller_vault: Address,
    operation_key: String,
    operation_id: B256,
}

#[test]
fn keys_and_operation_ids_derive_as_in_version_1() {
    let vectors: Vectors = serde_json::from_str(&read_fixture("vectors.json")).unwrap();
    let network = Network::find_by_chain_id(vectors.chain_id).unwrap();
    let keys = Keys::new(
        &Mnemonic::parse_phrase(&vectors.mnemonic).unwrap(),
        network,
        companion_contracts::deployment::Deployment::get_current(),
    )
    .unwrap();
    assert_eq!(keys.get_operator_address(), vectors.operator);
    for vector in vectors.child_agents {
        assert_eq!(keys.derive_child_agent(vector.parent_vault, &vector.label, vector.epoch), vector.agent);
    }
    for vector in vectors.ephemeral_accounts {
        assert_eq!(keys.derive_ephemeral_address(vector.operation_id), vector.address);
    }
    for vector in vectors.operation_ids {
        assert_eq!(keys.derive_operation_id(vector.caller_vault, &vector.operation_key), vector.operation_id);
    }
}
