//! Support for the Windows Subsystem for Linux.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{capture_output, get_env_directory};

/// The distribution that this process runs in, if any.
pub(crate) fn get_distribution() -> Option<String> {
    std::env::var("WSL_DISTRO_NAME").ok().filter(|name| !name.is_empty())
}

/// The Windows user's profile directory, as a Linux path.
pub(crate) fn find_windows_profile() -> Result<PathBuf> {
    let ask_windows = || {
        let profile = capture_output("cmd.exe", &["/d", "/c", "chcp 65001 >nul & echo %USERPROFILE%"])?;
        capture_output("wslpath", &["-u", &profile]).map(PathBuf::from)
    };
    get_env_directory("USERPROFILE")
        .map_or_else(ask_windows, Ok)
        .context("cannot find your Windows folder; name the config with --file")
}

/// Converts `path` to its Windows UNC form under WSL, and leaves it unchanged elsewhere.
pub(crate) fn to_desktop_path(path: &Path) -> String {
    let path = path.display().to_string();
    get_distribution()
        .map_or_else(|| path.clone(), |name| format!(r"\\wsl.localhost\{name}{}", path.replace('/', r"\")))
}
