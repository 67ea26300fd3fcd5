//! Terminal I/O: output with untrusted text escaped, prompts, and logging.

use std::io::{IsTerminal, Write, stderr, stdin};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use companion_platform::files::read_secret;
use serde_json::Value;
use tracing_subscriber::EnvFilter;
use zeroize::Zeroizing;

/// Like `println!`, but a broken pipe exits the process with status 0.
macro_rules! say {
    ($($format:tt)*) => { $crate::cli::terminal::write_stdout(format!("{}\n", format_args!($($format)*)).as_bytes()) };
}

/// A failure that the command has already printed.
#[derive(Debug, thiserror::Error)]
#[error("it failed")]
pub(super) struct ReportedError;

pub(super) fn write_stdout(bytes: &[u8]) {
    if let Err(error) = std::io::stdout().write_all(bytes) {
        let is_closed = error.kind() == std::io::ErrorKind::BrokenPipe;
        if !is_closed {
            eprintln!("error: cannot write the output: {error}");
        }
        std::process::exit(i32::from(!is_closed));
    }
}

/// Logs to stderr. The systemd journal stamps each line itself.
pub(super) fn init_logging(is_server: bool) {
    let level = if is_server { "error,companion=info" } else { "off,companion=error" };
    let filter = EnvFilter::builder().parse_lossy(std::env::var("COMPANION_LOG").unwrap_or(level.into()));
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr).with_target(false);
    let log = log.with_ansi(stderr().is_terminal()).log_internal_errors(false);
    if std::env::var_os("JOURNAL_STREAM").is_some() { log.without_time().init() } else { log.init() }
}

pub(super) fn print_json(value: &impl serde::Serialize) {
    let value = serde_json::json!(value);
    say!("{value:#}");
}

/// Escapes control, zero-width and bidirectional characters, which could move the cursor or reorder the output.
pub(super) fn escape_control_characters(text: &str) -> String {
    let is_active = |c: char| {
        c.is_control() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub(super) fn escape_lines(text: &str) -> String {
    text.split('\n').map(escape_control_characters).collect::<Vec<_>>().join("\n")
}

/// Formats a JSON value for display: a string without quotes, and `null` as the empty string.
pub(super) fn format_value(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(super) fn get_items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Prints rows in aligned columns.
pub(super) fn print_table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(|cell| escape_control_characters(&cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).filter(|(_, width)| *width > 0).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    write_stdout(rows.iter().map(line).collect::<String>().as_bytes());
}

pub(super) fn prompt_line(question: &str) -> Result<String> {
    eprint!("{question} ");
    let mut answer = String::new();
    ensure!(
        stdin().read_line(&mut answer)? > 0,
        "there was no answer, so nothing was done; --help lists the options that give one"
    );
    Ok(answer.trim().to_owned())
}

pub(super) fn prompt_confirmation(question: &str) -> Result<bool> {
    Ok(matches!(prompt_line(&format!("{question} [y/N]"))?.to_lowercase().as_str(), "y" | "yes"))
}

/// Reads a secret from `file`, `variable`, a pipe or a hidden prompt (twice if `is_new`), never from the command line.
pub(super) fn obtain_secret(
    what: &str,
    file: Option<&Path>,
    variable: &str,
    is_new: bool,
) -> Result<Zeroizing<String>> {
    if let Some(file) = file {
        return read_secret(file);
    }
    if let Ok(value) = std::env::var(variable) {
        return Ok(value.into());
    }
    if !stdin().is_terminal() {
        let line =
            stdin().lines().next().with_context(|| format!("{what} is missing; set {variable}, or see --help"))?;
        return Ok(line?.into());
    }
    let typed = Zeroizing::new(rpassword::prompt_password(format!("Type {what}: "))?);
    ensure!(!is_new || *typed == rpassword::prompt_password("Once more: ")?, "the two differ, so nothing was done");
    Ok(typed)
}
