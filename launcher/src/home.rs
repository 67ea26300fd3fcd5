//! The files of the private runtime directory that a client reads.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// Written once the daemon serves, and removed at a clean stop.
pub const READY_FILE: &str = "mcp-ready.json";
/// The root's bearer token.
pub const TOKEN_FILE: &str = "root-session.token";
/// The secret with which the running daemon proves that it holds its port.
pub const LISTENER_KEY_FILE: &str = "listener.key";

/// `~/.companion`. It ignores `XDG_*`, which MCP clients strip from the environment.
pub fn get_default_home() -> io::Result<PathBuf> {
    std::env::home_dir()
        .map(|home| home.join(".companion"))
        .ok_or_else(|| io::Error::other("HOME is not set; pass Companion's home directory as an argument"))
}

/// Reads a text file that only this user may read. Errors include `path` and the fix.
pub fn read_private_file(path: &Path) -> io::Result<String> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let mut file = match rustix::fs::open(path, flags, Mode::empty()) {
        Ok(descriptor) => File::from(descriptor),
        Err(Errno::LOOP) => return Err(build_symlink_error(path)),
        Err(errno) => return Err(add_path_context(path, errno.into())),
    };
    check_private_permissions(path, &file.metadata()?)?;
    let mut text = String::new();
    file.read_to_string(&mut text).map_err(|error| add_path_context(path, error))?;
    Ok(text)
}

/// Refuses a symlink, and a file or directory that another user owns or can open.
pub fn check_private_permissions(path: &Path, metadata: &Metadata) -> io::Result<()> {
    let display_path = path.display();
    let user = rustix::process::geteuid().as_raw();
    let message = if metadata.is_symlink() {
        return Err(build_symlink_error(path));
    } else if metadata.uid() != user {
        format!("{display_path} belongs to another user; run as that user, or run: sudo chown {user} '{display_path}'")
    } else if metadata.mode() & 0o077 != 0 {
        let mode = if metadata.is_dir() { 700 } else { 600 };
        format!(
            "{display_path} is open to other users (mode {:o}); run: chmod {mode} '{display_path}'",
            metadata.mode() & 0o777
        )
    } else {
        return Ok(());
    };
    Err(io::Error::new(io::ErrorKind::PermissionDenied, message))
}

/// Adds the path to an I/O error and keeps its kind.
pub fn add_path_context(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn build_symlink_error(path: &Path) -> io::Error {
    let message = format!("{} is a symbolic link; put the real file or directory in its place", path.display());
    io::Error::new(io::ErrorKind::PermissionDenied, message)
}
