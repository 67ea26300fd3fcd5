//! Backs up a home to one tar file. The key and the config, which may hold RPC keys, are encrypted with a passphrase.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use companion_core::error::Code;
use companion_core::operation::Operation;
use companion_devnet::{DEVNET_DIRECTORY, STATE_FILE};
use companion_mcp::home::add_path_context;
use companion_platform::clock::get_unix_time;
use companion_platform::files::read_text;
use companion_runtime::history::Cursor;
use companion_signer::derive_journal_cipher;
use companion_signer::encryption::{EncryptedSecret, PASSPHRASE_ITERATIONS};
use companion_signer::mnemonic::Mnemonic;
use companion_store::home::{BINDING_FILE, CONFIG_FILE, GUARDRAILS_FILE, Home, JOURNAL_FILE, OWNER_FILE};
use companion_store::journal::{Journal, RefusalRecord, Write};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

const SECRETS_FILE: &str = "secrets.json";
/// The state of the chain that `--dev` runs for a home.
const CHAIN_FILE: &str = "devnet-state.json";
/// The journal is last, so that a restore that is cut short can be run again.
const PLAIN_FILES: [&str; 5] = [CHAIN_FILE, BINDING_FILE, GUARDRAILS_FILE, OWNER_FILE, JOURNAL_FILE];

#[derive(Serialize, Deserialize)]
struct Secrets {
    #[serde(rename = "words")]
    mnemonic: String,
    config: Option<String>,
    /// The SHA-256 of each plain file, so that a changed or missing one is noticed.
    checksums: BTreeMap<String, String>,
}

/// Writes a new backup file, also while a daemon uses the home. `running_devnet` is the home's own chain, if that runs.
pub(crate) async fn create_backup(
    home: &Home,
    mnemonic: &Mnemonic,
    config: Option<&Path>,
    running_devnet: Option<&companion_chain::rpc::Rpc>,
    passphrase: &str,
    to: &Path,
) -> Result<()> {
    let staging = tempfile::tempdir_in(home.path())?;
    for name in PLAIN_FILES {
        let (source, copy) = (home.get_file_path(name), staging.path().join(name));
        match home.has_file(name)? {
            true if name == JOURNAL_FILE => {
                Journal::copy_database(&source, &copy).await.context("the journal cannot be copied")?;
                // A journal that no daemon of this release has opened still has its secrets readable.
                Journal::amend_database(&copy, derive_journal_cipher(mnemonic), async |_| Ok(Vec::new())).await?;
            }
            true => _ = std::fs::copy(source, copy)?,
            false => {}
        }
    }
    // Copied after the journal, so that the chain state includes every transaction in the journal.
    if home.has_file(DEVNET_DIRECTORY)? {
        let state = match running_devnet {
            Some(rpc) => companion_devnet::dump_state(rpc).await,
            None => companion_devnet::read_saved_state(&home.get_file_path(DEVNET_DIRECTORY)).await,
        };
        std::fs::write(staging.path().join(CHAIN_FILE), state.context("the local chain's state cannot be read")?)?;
    }
    let (mnemonic, config) = (mnemonic.expose_secret().to_owned(), config.map(read_text).transpose()?);
    let secrets = Secrets { mnemonic, config, checksums: compute_checksums(staging.path())? };
    let sealed =
        EncryptedSecret::new(&Zeroizing::new(serde_json::to_string(&secrets)?), passphrase, PASSPHRASE_ITERATIONS);
    std::fs::write(staging.path().join(SECRETS_FILE), serde_json::to_vec(&sealed)?)?;
    let directory = std::path::absolute(to)?.parent().context("the backup needs a file name")?.to_owned();
    let mut archive = tar::Builder::new(
        tempfile::NamedTempFile::new_in(&directory).map_err(|error| add_path_context(&directory, error))?,
    );
    for name in [SECRETS_FILE].into_iter().chain(secrets.checksums.keys().map(String::as_str)) {
        archive.append_path_with_name(staging.path().join(name), name)?;
    }
    let file = archive.into_inner()?;
    file.as_file().sync_all()?;
    file.persist_noclobber(to).map_err(|failure| add_path_context(to, failure.error))?;
    Ok(File::open(directory)?.sync_all()?)
}

/// Adds what a home lacks from a backup. It replaces no file, and checks everything before it adds any.
/// Returns the operations that it dropped.
pub(crate) async fn restore_backup(home: &Home, passphrase: &str, from: &Path) -> Result<Vec<RefusalRecord>> {
    let archive = File::open(from).map_err(|error| add_path_context(from, error))?;
    let (_lock, staging) = (home.lock()?, tempfile::tempdir_in(home.path())?);
    for name in [JOURNAL_FILE.to_owned(), format!("{JOURNAL_FILE}-wal")] {
        ensure!(
            !home.has_file(&name)?,
            "{} exists, and may be newer; move it away, or use another --home",
            home.get_file_path(&name).display()
        );
    }
    let sealed = unpack_archive(archive, staging.path())
        .with_context(|| format!("{} is not a whole Companion backup", from.display()))?;
    let Secrets { mnemonic, config, checksums: expected } = serde_json::from_str(&sealed.decrypt_secret(passphrase)?)?;
    ensure!(
        compute_checksums(staging.path())? == expected,
        "{} is damaged; use another backup, or `companion key import`",
        from.display()
    );
    let (mnemonic, present) = (Mnemonic::parse_phrase(&Zeroizing::new(mnemonic))?, Mnemonic::load_from_home(home)?);
    ensure!(
        present.as_ref().is_none_or(|it| it.expose_secret() == mnemonic.expose_secret()),
        "this home has another key; use a new --home"
    );
    let journal = staging.path().join(JOURNAL_FILE);
    let mut dropped = Vec::new();
    if journal.exists() {
        // Since then a credential may have been revoked, and what was waiting may have been approved and paid.
        let plan_writes = async |journal: &Journal| {
            let mut writes = vec![Write::RevokeAllCredentials];
            writes.extend(Cursor::load_cursor(journal).await?.map(Cursor::into_restore_write));
            for operation in journal.load_open_operations().await?.iter().filter(|it| !it.state.is_admitted()) {
                let record = describe_dropped_operation(operation);
                writes.extend([Write::Discard(operation.header.id), Write::Refusal(record.clone())]);
                dropped.push(record);
            }
            Ok(writes)
        };
        Journal::amend_database(&journal, derive_journal_cipher(&mnemonic), plan_writes)
            .await
            .context("the backup's journal is damaged")?;
    }
    if present.is_none() {
        mnemonic.save_to_home(home)?;
    }
    if let Some(config) = config.filter(|_| !home.get_file_path(CONFIG_FILE).exists()) {
        home.write_file(CONFIG_FILE, config)?;
    }
    for name in PLAIN_FILES {
        let source = staging.path().join(name);
        if name == CHAIN_FILE && source.exists() && !home.get_file_path(DEVNET_DIRECTORY).join(STATE_FILE).exists() {
            std::fs::rename(source, home.ensure_directory(DEVNET_DIRECTORY)?.join(STATE_FILE))?;
        } else if name != CHAIN_FILE && source.exists() && !home.has_file(name)? {
            std::fs::rename(source, home.get_file_path(name))?;
        }
    }
    File::open(home.path())?.sync_all()?;
    Ok(dropped)
}

/// The activity's item for an operation that had signed nothing when the backup was made.
fn describe_dropped_operation(operation: &Operation) -> RefusalRecord {
    let claim = operation.header.clone();
    let state = if operation.get_pending_approval().is_some() { "waiting for approval" } else { "not signed yet" };
    let refusal = Code::ApprovalExpired.with_message(
        format!("A restore dropped this request. It was {state} in the backup, and may have been paid since."),
        "Repeat the call with the same operationKey. It pays only if the chain shows the key as unused.",
    );
    RefusalRecord {
        time: get_unix_time(),
        kind: claim.kind,
        key: Some(claim.key),
        caller: claim.caller,
        actor: claim.actor,
        refusal,
    }
}

/// Extracts only the known backup files from `archive`, and returns the encrypted secrets.
fn unpack_archive(archive: File, into: &Path) -> Result<EncryptedSecret> {
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        if let Some(name) =
            PLAIN_FILES.iter().chain([&SECRETS_FILE]).find(|name| *entry.path_bytes() == *name.as_bytes())
        {
            let mut file = File::create(into.join(name))?;
            ensure!(std::io::copy(&mut entry, &mut file)? == entry.size(), "it is cut short");
            file.sync_all()?;
        }
    }
    Ok(serde_json::from_slice(&std::fs::read(into.join(SECRETS_FILE))?)?)
}

fn compute_checksums(directory: &Path) -> Result<BTreeMap<String, String>> {
    let checksum = |name: &str| {
        let (mut file, mut hash) =
            (BufReader::new(File::open(directory.join(name))?), ring::digest::Context::new(&ring::digest::SHA256));
        while let chunk @ [_, ..] = file.fill_buf()? {
            let length = chunk.len();
            hash.update(chunk);
            file.consume(length);
        }
        Ok((name.to_owned(), hex::encode(hash.finish())))
    };
    PLAIN_FILES.into_iter().filter(|name| directory.join(name).exists()).map(checksum).collect()
}
