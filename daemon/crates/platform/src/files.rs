//! Reading and writing single files.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use companion_mcp::home::add_path_context;

/// Replaces a file in one step, durably, with mode 0600.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let directory = std::path::absolute(path)?.parent().context("a file needs a name")?.to_owned();
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(&directory)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(&directory)?.sync_all()
    };
    Ok(write().map_err(|error| add_path_context(path, error))?)
}

/// Reads a text file that a person saved, in UTF-8 or whatever its byte-order mark names.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(|error| add_path_context(path, error))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        bail!("{} is not UTF-8 text; save it as UTF-8", path.display());
    }
    Ok(text.into_owned())
}

/// Reads a one-line secret from a file that a person saved.
pub fn read_secret(path: &Path) -> Result<zeroize::Zeroizing<String>> {
    let text = zeroize::Zeroizing::new(read_text(path)?);
    Ok(text.trim_end_matches(['\r', '\n']).to_owned().into())
}

/// Removes files older than `lifetime` or beyond the newest `max_count`. A failed removal is retried on the next call.
pub fn remove_old_files(directory: &Path, lifetime: std::time::Duration, max_count: usize) {
    let age = |entry: fs::DirEntry| {
        Some((entry.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(directory).into_iter().flatten().flatten().filter_map(age).collect();
    files.sort();
    for (_, (_, path)) in
        files.into_iter().enumerate().filter(|(index, (age, _))| *index >= max_count || *age > lifetime)
    {
        let _ = fs::remove_file(path);
    }
}
