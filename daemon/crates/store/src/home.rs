//! The private runtime directory.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use alloy::primitives::Address;
use anyhow::{Context, Result, bail};
use companion_core::error::{ApiError, Code};
use companion_mcp::home::{add_path_context, check_private_permissions, read_private_file};
use companion_platform::files::write_atomically;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Operations, approvals, workers and history.
pub const JOURNAL_FILE: &str = "journal.sqlite";
/// The chain, controller and root that the home belongs to.
pub const BINDING_FILE: &str = "binding.json";
/// The guardrails with the owner's signature. They are outside the journal so that losing it lifts no block.
pub const GUARDRAILS_FILE: &str = "guardrails.json";
/// The account that setup was started with. A tree of anyone else that names our operator is ignored.
pub const OWNER_FILE: &str = "owner.json";
/// The default configuration.
pub const CONFIG_FILE: &str = "config.json";

/// A directory that only this user can enter.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

/// The chain, controller and root that a home is permanently bound to. Its keys and journal are valid only there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    /// EIP-155.
    pub chain_id: u64,
    /// The controller.
    pub controller: Address,
    /// The root's vault, once there is one.
    pub root: Option<Address>,
}

/// Held by the one process that may change a home.
#[derive(Debug)]
pub struct HomeLock(#[expect(dead_code, reason = "the lock lasts as long as the file is open")] File);

impl Home {
    /// Checks the directory if it exists. Nothing is created until something is written.
    pub fn open(path: &Path) -> Result<Self> {
        // Remove any trailing slash, so that `symlink_metadata` does not follow a symlink.
        let path: PathBuf = std::path::absolute(path)?.components().collect();
        match fs::symlink_metadata(&path) {
            Ok(metadata) if metadata.is_file() => bail!("{} is a file; --home takes a directory", path.display()),
            Ok(metadata) => check_private_permissions(&path, &metadata)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(add_path_context(&path, error).into()),
        }
        Ok(Self(path))
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The path of the file `name` in the home.
    pub fn get_file_path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Creates the subdirectory `name` with mode 0700 if it is missing, and returns its path.
    pub fn ensure_directory(&self, name: &str) -> Result<PathBuf> {
        let path = self.get_file_path(name);
        DirBuilder::new().recursive(true).mode(0o700).create(&path).map_err(|error| add_path_context(&path, error))?;
        Ok(path)
    }

    /// Takes the single-instance lock.
    pub fn lock(&self) -> Result<HomeLock> {
        let path = self.ensure_directory("")?.join("daemon.lock");
        let file =
            File::options().create(true).append(true).open(&path).map_err(|error| add_path_context(&path, error))?;
        match file.try_lock() {
            Ok(()) => Ok(HomeLock(file)),
            Err(TryLockError::WouldBlock) => {
                bail!("a daemon is already running in {}; stop it first, or use another --home", self.0.display())
            }
            Err(TryLockError::Error(error)) => Err(add_path_context(&path, error).into()),
        }
    }

    /// Whether a private file exists.
    pub fn has_file(&self, name: &str) -> Result<bool> {
        match fs::symlink_metadata(self.get_file_path(name)) {
            Ok(metadata) => Ok(check_private_permissions(&self.get_file_path(name), &metadata).map(|()| true)?),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(add_path_context(&self.get_file_path(name), error).into()),
        }
    }

    /// Whether the disk has more than 256 MiB free, which is enough for payments for a long time.
    pub fn has_free_space(&self) -> bool {
        self.get_free_bytes() > 256 << 20
    }

    /// The bytes available to this user on the home's disk, or `u64::MAX` if `statvfs` fails.
    pub fn get_free_bytes(&self) -> u64 {
        rustix::fs::statvfs(&self.0).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// A warning for the owner, if disk space is low.
    pub fn describe_low_disk(&self) -> Option<String> {
        (!self.has_free_space()).then(|| {
            let free_mib = self.get_free_bytes() >> 20;
            format!(
                "The disk of {} has only {free_mib} MiB free, and purchases stop below 80 MiB. Free some space.",
                self.0.display()
            )
        })
    }

    /// Reads a private file, if it exists.
    pub fn read_file(&self, name: &str) -> Result<Option<String>> {
        match read_private_file(&self.get_file_path(name)) {
            Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').to_owned())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Reads a private JSON file, if it exists.
    pub fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let damaged = || format!("{} is damaged; restore it from a backup", self.get_file_path(name).display());
        self.read_file(name)?.map(|text| serde_json::from_str(&text).with_context(damaged)).transpose()
    }

    /// Replaces a file in one step, durably, with mode 0600.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        write_atomically(&self.ensure_directory("")?.join(name), content.as_ref())
    }

    /// Replaces a JSON file.
    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write_file(name, serde_json::to_string_pretty(value)? + "\n")
    }

    /// Binds the home to `chain_id` and `controller`, and to `root` once there is one.
    pub fn write_binding(&self, chain_id: u64, controller: Address, root: Option<Address>) -> Result<()> {
        self.write_json(BINDING_FILE, &Binding { chain_id, controller, root })
    }

    /// Reads the home's binding; `None` for an unused home.
    pub fn read_binding(&self) -> Result<Option<Binding>> {
        self.read_json(BINDING_FILE)
    }
}

/// The `ApiError` for a file in the home that cannot be read or written.
pub fn build_storage_error(error: anyhow::Error) -> ApiError {
    Code::JournalUnavailable.with_message(format!("{error:#}"), "Free some disk space, or run `companion doctor`.")
}
