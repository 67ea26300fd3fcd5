//! Integration with the programs that start Companion: MCP clients, systemd and WSL.

pub(crate) mod clients;
pub(crate) mod service;
pub(crate) mod wsl;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Runs `program` and returns its trimmed stdout. A non-zero exit status is an error.
pub(crate) fn capture_output(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// This program's path as it was started. A symbolic link is kept, so that what refers to it follows an upgrade.
fn find_own_path() -> Result<PathBuf> {
    let executable = std::env::current_exe()?;
    let invoked = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let candidates: Vec<PathBuf> = match invoked.components().count() {
        1 => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).map(|it| it.join(&invoked)).collect(),
        _ => vec![invoked],
    };
    let link = candidates.into_iter().find(|path| path.canonicalize().is_ok_and(|target| target == executable));
    Ok(std::path::absolute(link.unwrap_or(executable))?)
}

fn get_user_home() -> Result<PathBuf> {
    std::env::home_dir().context("HOME is not set")
}

/// The value of the environment `variable`, if it is an absolute path.
fn get_env_directory(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

fn get_config_directory() -> Result<PathBuf> {
    get_env_directory("XDG_CONFIG_HOME").map_or_else(|| Ok(get_user_home()?.join(".config")), Ok)
}
