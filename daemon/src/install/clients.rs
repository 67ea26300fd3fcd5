//! The launcher's entry in each MCP client's config.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use companion_platform::files::{read_text, write_atomically};
use companion_store::home::Home;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde::{Deserialize, Serialize};
use toml_edit::{Array, DocumentMut, Item, Table, value};

use super::{find_own_path, get_config_directory, get_env_directory, get_user_home, wsl};

const SERVER: &str = "companion";
const LAUNCHER: &str = "companion-mcp";

/// An MCP client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Client {
    /// Codex
    Codex,
    /// Claude Code
    Claude,
    /// Claude Desktop
    ClaudeDesktop,
}

/// How a client starts the launcher. Clients strip the environment, so every path is absolute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LaunchCommand {
    /// The program.
    pub command: String,
    /// Its arguments.
    #[serde(default)]
    pub args: Vec<String>,
}

impl LaunchCommand {
    /// The launcher beside this program, directly or from Windows through a WSL distribution.
    pub(crate) fn new(home: &Home, distribution: Option<String>) -> Result<Self> {
        let beside_link = find_own_path()?.with_file_name(LAUNCHER);
        let beside = std::env::current_exe()?.with_file_name(LAUNCHER);
        let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .map(|it| it.join(LAUNCHER))
            .collect::<Vec<_>>();
        let launcher =
            [&beside_link, &beside].into_iter().chain(&on_path).find(|path| path.is_absolute() && path.is_file());
        let launcher = launcher
            .with_context(|| format!("{} is missing; install both programs in one directory", beside.display()))?;
        let (launcher, home) = (launcher.display().to_string(), home.path().display().to_string());
        let Some(distribution) = distribution else { return Ok(Self { command: launcher, args: vec![home] }) };
        let mut args = vec!["--distribution".to_owned(), distribution];
        args.extend(std::env::var("USER").into_iter().flat_map(|user| ["--user".to_owned(), user]));
        // `--exec` passes the arguments on without a shell.
        args.extend(["--exec".to_owned(), launcher, home]);
        Ok(Self { command: "wsl.exe".into(), args })
    }
}

impl Client {
    /// Every client.
    pub(crate) const ALL: [Self; 3] = [Self::Codex, Self::Claude, Self::ClaudeDesktop];

    /// The client's name on the command line.
    pub(crate) fn as_str(self) -> &'static str {
        ["codex", "claude", "claude-desktop"][self as usize]
    }

    /// The path of the client's config file, on the Windows host if `is_on_windows`.
    pub(crate) fn get_config_path(self, is_on_windows: bool) -> Result<PathBuf> {
        let profile = if is_on_windows { wsl::find_windows_profile()? } else { get_user_home()? };
        let moved = |variable| get_env_directory(variable).filter(|_| !is_on_windows);
        let desktop = "Claude/claude_desktop_config.json";
        Ok(match self {
            Self::Codex => moved("CODEX_HOME").unwrap_or(profile.join(".codex")).join("config.toml"),
            Self::Claude => moved("CLAUDE_CONFIG_DIR").unwrap_or(profile).join(".claude.json"),
            Self::ClaudeDesktop if is_on_windows => find_desktop_data(&profile).join(desktop),
            Self::ClaudeDesktop if cfg!(target_os = "macos") => {
                profile.join("Library/Application Support").join(desktop)
            }
            Self::ClaudeDesktop => get_config_directory()?.join(desktop),
        })
    }

    /// Formats a config that contains only Companion's entry.
    pub(crate) fn format_settings(self, launch: &LaunchCommand) -> String {
        self.upsert_entry("", launch).expect("an empty config can be added to")
    }

    /// Adds or updates Companion's entry in `file`. Preserves other content, line endings, mode and symlinks.
    pub(crate) fn install_entry(self, file: &Path, launch: &LaunchCommand) -> Result<()> {
        let (file, mode) =
            (file.canonicalize().unwrap_or(file.to_owned()), std::fs::metadata(file).ok().map(|it| it.permissions()));
        let before = if mode.is_some() { read_text(&file)? } else { String::new() };
        let after = self.upsert_entry(&before.replace("\r\n", "\n"), launch);
        let after = after.with_context(|| format!("{} was left as it is; correct it first", file.display()))?;
        file.parent().map(std::fs::create_dir_all).transpose()?;
        write_atomically(&file, if before.contains("\r\n") { after.replace('\n', "\r\n") } else { after }.as_bytes())?;
        // A Windows drive has no modes to keep.
        let _ = mode.map(|mode| std::fs::set_permissions(&file, mode));
        Ok(())
    }

    /// Returns Companion's entry in the config `file`, if there is one.
    pub(crate) fn find_entry(self, file: &Path) -> Result<Option<LaunchCommand>> {
        if !file.exists() {
            return Ok(None);
        }
        let (text, unreadable) = (read_text(file)?, || format!("{} cannot be read", file.display()));
        if self != Self::Codex {
            let config = CstRootNode::parse(&text, &Default::default())
                .with_context(unreadable)?
                .to_serde_value()
                .unwrap_or_default();
            return serde_json::from_value(config["mcpServers"][SERVER].clone()).with_context(unreadable);
        }
        let config = parse_toml(&text).with_context(unreadable)?;
        let field = |name| config.get("mcp_servers")?.get(SERVER)?.get(name);
        let args =
            field("args").and_then(Item::as_array).into_iter().flatten().filter_map(|it| it.as_str().map(String::from));
        Ok(field("command")
            .and_then(Item::as_str)
            .map(|command| LaunchCommand { command: command.into(), args: args.collect() }))
    }

    fn upsert_entry(self, config: &str, launch: &LaunchCommand) -> Result<String> {
        if self == Self::Codex { upsert_toml_entry(config, launch) } else { upsert_json_entry(config, launch) }
    }
}

/// Where Claude Desktop on Windows keeps its data. As an MSIX package it has a private copy of `AppData/Roaming`.
fn find_desktop_data(profile: &Path) -> PathBuf {
    let packages = std::fs::read_dir(profile.join("AppData/Local/Packages")).into_iter().flatten().flatten();
    let package =
        packages.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"Claude_")).map(|it| it.path()).min();
    package.map_or_else(|| profile.join("AppData/Roaming"), |package| package.join("LocalCache/Roaming"))
}

fn upsert_toml_entry(config: &str, launch: &LaunchCommand) -> Result<String> {
    let (mut config, mut implicit) = (parse_toml(config)?, Table::new());
    implicit.set_implicit(true);
    let servers = config.entry("mcp_servers").or_insert(Item::Table(implicit));
    let empty = if servers.is_inline_table() { value(toml_edit::InlineTable::new()) } else { toml_edit::table() };
    let entry =
        servers.as_table_like_mut().and_then(|servers| servers.entry(SERVER).or_insert(empty).as_table_like_mut());
    let entry = entry.context("mcp_servers must be a table of tables")?;
    entry.insert("command", value(&launch.command));
    entry.insert("args", value(Array::from_iter(&launch.args)));
    // WSL may have to boot first, and a call may wait 280 s.
    entry.entry("startup_timeout_sec").or_insert(value(60));
    entry.entry("tool_timeout_sec").or_insert(value(300));
    Ok(config.to_string())
}

fn upsert_json_entry(config: &str, launch: &LaunchCommand) -> Result<String> {
    let root = CstRootNode::parse(config, &Default::default())?;
    let entry = root
        .object_value_or_create()
        .and_then(|it| it.object_value_or_create("mcpServers")?.object_value_or_create(SERVER));
    let entry = entry.context("mcpServers must be an object of objects")?;
    for (name, value) in [("command", CstInputValue::from(&launch.command)), ("args", launch.args.clone().into())] {
        match entry.get(name) {
            Some(field) => field.set_value(value),
            None => drop(entry.append(name, value)),
        }
    }
    Ok(root.to_string())
}

/// Parses TOML. Errors omit the source line that the parser would quote, since it may contain a token.
fn parse_toml(text: &str) -> Result<DocumentMut> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        let line =
            text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count() + 1;
        anyhow!("line {line}: {}", error.message())
    })
}
