//! Node tokens and dashboard sessions. Only their hashes are stored, so comparison timing reveals no secret.

use std::collections::HashMap;
use std::sync::Arc;

use alloy::primitives::{Address, B256};
use companion_core::error::Result;
use companion_core::tree::State;
use companion_mcp::proof::generate_random_hex;
use companion_platform::clock::get_unix_time;
use companion_runtime::Runtime;
use companion_store::journal::{CredentialRecord, Write};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

/// Every stored credential.
pub(crate) struct CredentialStore {
    runtime: Arc<Runtime>,
    records: Mutex<HashMap<B256, CredentialRecord>>,
}

impl CredentialStore {
    /// Reads the credentials of the runtime's journal.
    pub(crate) async fn load_records(runtime: Arc<Runtime>) -> Result<Self> {
        let records =
            runtime.journal.load_credentials().await?.into_iter().map(|record| (record.hash, record)).collect();
        Ok(Self { runtime, records: Mutex::new(records) })
    }

    /// Makes a token for the node with `vault`, or without one a dashboard session, and returns its secret.
    pub(crate) async fn issue_secret(&self, vault: Option<Address>, lifetime_seconds: Option<u64>) -> Result<String> {
        let (secret, now) = (generate_random_hex(), get_unix_time());
        let expires_at = lifetime_seconds.map(|seconds| now + seconds);
        let record = CredentialRecord { hash: hash_secret(&secret), vault, created_at: Some(now), expires_at };
        self.runtime.journal.enqueue_writes([Write::Credential(record)]);
        self.revoke_matching_records(has_expired).await?;
        self.records.lock().insert(record.hash, record);
        Ok(secret)
    }

    /// The credential with this `secret`, if it is currently valid.
    pub(crate) fn find_secret(&self, secret: &str) -> Option<CredentialRecord> {
        let record = self.records.lock().get(&hash_secret(secret)).copied();
        record.filter(|record| self.is_valid(record))
    }

    /// The currently valid credentials, oldest first.
    pub(crate) fn list_valid_records(&self) -> Vec<CredentialRecord> {
        let mut records: Vec<_> = self.records.lock().values().copied().collect();
        records.retain(|record| self.is_valid(record));
        records.sort_by_key(|record| (record.created_at, record.hash));
        records
    }

    /// Revokes the credentials that `is_revoked` accepts, immediately and durably.
    pub(crate) async fn revoke_matching_records(&self, is_revoked: impl Fn(&CredentialRecord) -> bool) -> Result<()> {
        let revoked: Vec<B256> =
            self.records.lock().extract_if(|_, record| is_revoked(record)).map(|(hash, _)| hash).collect();
        self.runtime.journal.enqueue_writes(revoked.into_iter().map(Write::RevokeCredential));
        self.runtime.journal.flush_writes().await
    }

    /// Whether the node with `vault` is revoked or superseded. That is read from the snapshot each time, so a reorg
    /// which undoes a revocation also restores the node's tokens.
    pub(crate) fn has_node_ended(&self, vault: Address) -> bool {
        let Ok(tree) = self.runtime.ledger.get_tree() else { return false };
        tree.find_node(vault)
            .is_some_and(|node| matches!(tree.get_state(node, 0).0, State::Revoked | State::Superseded))
    }

    fn is_valid(&self, record: &CredentialRecord) -> bool {
        !has_expired(record) && !record.vault.is_some_and(|vault| self.has_node_ended(vault))
    }
}

/// The SHA-256 of a secret.
pub(crate) fn hash_secret(secret: &str) -> B256 {
    B256::from_slice(digest(&SHA256, secret.as_bytes()).as_ref())
}

fn has_expired(record: &CredentialRecord) -> bool {
    record.expires_at.is_some_and(|expiry| get_unix_time() >= expiry)
}
