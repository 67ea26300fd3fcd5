//! `codex app-server` on the host: how it is locked down and logged in, and its JSON-RPC.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use companion_api::workers::Inference;
use companion_core::text::quote_text;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use crate::Setup;

/// The first release with the API and the switches that the lock-down needs. A later one must accept every switch,
/// under `--strict-config`, and pass the handshake with a container.
const MIN_VERSION: [u64; 2] = [0, 177];
const LOCKDOWN: &str = include_str!("lockdown.toml");
/// Entries of a Codex home that would give a worker the user's own servers, hooks, instructions or environments.
const FORBIDDEN_HOME_ENTRIES: [&str; 10] = [
    "config.toml",
    "environments.toml",
    ".env",
    "AGENTS.md",
    "AGENTS.override.md",
    "hooks.json",
    "skills",
    "rules",
    "agents",
    "plugins",
];
const TOKEN_VARIABLE: &str = "COMPANION_UPSTREAM_TOKEN";

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

/// One app-server. It exits when its input closes, so also when the daemon dies.
pub(super) struct AppServer {
    process: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    /// Notifications and requests that arrived while a response was awaited.
    backlog: VecDeque<Value>,
    last_id: u64,
}

impl AppServer {
    /// Starts and logs in an app-server. `name` isolates one worker's conversations from the others'.
    pub(super) async fn start_server(setup: &Setup, name: &str) -> Result<Self> {
        let (token, is_proxied) = (setup.read_token()?, setup.inference == Some(Inference::Cliproxyapi));
        let codex_home = match &token {
            Some(_) => setup.home.ensure_directory(&format!("codex/{name}"))?,
            None => setup
                .codex_home
                .clone()
                .context("set openaiApiKeyFile, or codexHome to a directory for a ChatGPT login")?,
        };
        setup.codex_home.iter().chain([&codex_home]).try_for_each(|directory| check_home(directory))?;
        let mut settings = vec![
            ("model_catalog_json", json!(prepare_catalogue(setup).await?)),
            ("cli_auth_credentials_store", json!(if token.is_some() { "ephemeral" } else { "file" })),
        ];
        if let Some(upstream) = &setup.upstream {
            settings.extend([
                ("openai_base_url", json!(upstream)),
                ("chatgpt_base_url", json!(upstream.join("/chatgpt/")?)),
            ]);
        }
        let mut command = build_base_command(setup, &codex_home);
        if let (true, Some(token)) = (is_proxied, &token) {
            command.env(TOKEN_VARIABLE, token.as_str());
            settings.extend([
                ("model_provider", json!("upstream")),
                ("model_providers.upstream.name", json!("upstream")),
                ("model_providers.upstream.base_url", json!(setup.upstream)),
                ("model_providers.upstream.wire_api", json!("responses")),
                ("model_providers.upstream.env_key", json!(TOKEN_VARIABLE)),
            ]);
        }
        // A JSON string is a TOML string.
        let fixed = LOCKDOWN.lines().filter(|line| !line.starts_with('#')).map(str::to_owned);
        let lines = fixed.chain(settings.into_iter().map(|(key, value)| format!("{key}={value}")));
        command.args(["app-server", "--strict-config"]).args(lines.flat_map(|line| ["-c".to_owned(), line]));
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("Codex cannot be started; check codexBinary")?;
        let (input, output) = (process.stdin.take().expect("it is piped"), process.stdout.take().expect("it is piped"));
        let mut server =
            Self { process, input, output: BufReader::new(output).lines(), backlog: VecDeque::new(), last_id: 0 };
        let client = json!({"name": "companion", "version": env!("CARGO_PKG_VERSION")});
        server
            .send_request("initialize", json!({"clientInfo": client, "capabilities": {"experimentalApi": true}}))
            .await?;
        server.send_message(json!({"method": "initialized"})).await?;
        if let (false, Some(key)) = (is_proxied, &token) {
            server.send_request("account/login/start", json!({"type": "apiKey", "apiKey": key.as_str()})).await?;
        }
        Ok(server)
    }

    pub(super) async fn send_request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        self.send_message(json!({"id": self.last_id, "method": method, "params": params})).await?;
        let response = async {
            loop {
                let mut message = self.read_message().await?;
                match (message.get("method"), message.get("error")) {
                    (Some(_), _) => self.backlog.push_back(message),
                    (None, _) if message["id"] != self.last_id => {}
                    (None, Some(error)) => {
                        bail!("Codex refused {method}: {}", quote_text(error["message"].as_str().unwrap_or_default()))
                    }
                    (None, None) => return Ok(message["result"].take()),
                }
            }
        };
        timeout(REQUEST_TIMEOUT, response).await.with_context(|| format!("Codex did not answer {method}"))?
    }

    /// Returns the next notification or request. Cancel-safe.
    pub(super) async fn receive_message(&mut self) -> Result<Value> {
        match self.backlog.pop_front() {
            Some(message) => Ok(message),
            None => self.read_message().await,
        }
    }

    /// Removes and returns the buffered messages.
    pub(super) fn take_backlog(&mut self) -> VecDeque<Value> {
        std::mem::take(&mut self.backlog)
    }

    pub(super) async fn send_message(&mut self, message: Value) -> Result<()> {
        self.input.write_all(format!("{message}\n").as_bytes()).await.context("Codex has exited")
    }

    /// Closes the server's input so that it persists its conversation, and kills it after `EXIT_TIMEOUT`.
    pub(super) async fn stop_server(self) {
        let Self { mut process, input, mut output, .. } = self;
        drop(input);
        let drained = async { while let Ok(Some(_)) = output.next_line().await {} };
        let _ = timeout(EXIT_TIMEOUT, drained).await;
        let _ = process.kill().await;
    }

    async fn read_message(&mut self) -> Result<Value> {
        let line = self.output.next_line().await?.context("Codex exited before its turn was over")?;
        serde_json::from_str(&line).context("Codex wrote something that is not JSON")
    }
}

/// Writes Codex's model catalogue once, and returns its path. Each model is changed to get its tools directly, and
/// no tool that runs on the host.
pub(super) async fn prepare_catalogue(setup: &Setup) -> Result<&PathBuf> {
    let make = async || {
        let directory = setup.home.ensure_directory("codex/.catalogue")?;
        let run = async |arguments: &[&str]| {
            let output = build_base_command(setup, &directory).args(arguments).stdin(Stdio::null()).output().await;
            anyhow::Ok(
                output
                    .with_context(|| {
                        format!("{} cannot be run; install Codex or set codexBinary", setup.codex_binary.display())
                    })?
                    .stdout,
            )
        };
        let version = String::from_utf8_lossy(&run(&["--version"]).await?).trim().to_owned();
        let numbers =
            version.strip_prefix("codex-cli ").unwrap_or_default().split('.').map_while(|it| it.parse::<u64>().ok());
        ensure!(
            numbers.take(MIN_VERSION.len()).ge(MIN_VERSION),
            "codexBinary is {}, and workers need codex-cli {}.{} or later; install that",
            quote_text(&version),
            MIN_VERSION[0],
            MIN_VERSION[1]
        );
        let mut catalogue: Value = serde_json::from_slice(&run(&["debug", "models", "--bundled"]).await?)
            .context("Codex did not list its models")?;
        let direct = json!({"tool_mode": "direct", "apply_patch_tool_type": null, "experimental_supported_tools": [], "supports_search_tool": false, "multi_agent_version": null});
        for model in catalogue["models"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            model.extend(direct.as_object().cloned().unwrap_or_default());
        }
        setup.home.write_json("codex/.catalogue/models.json", &catalogue).map(|()| directory.join("models.json"))
    };
    setup.catalogue.get_or_try_init(make).await
}

pub(super) fn check_home(directory: &Path) -> Result<()> {
    let is_used = |name: &&&str| {
        directory
            .join(name)
            .read_dir()
            .map_or_else(|_| directory.join(name).exists(), |mut entries| entries.next().is_some())
    };
    match FORBIDDEN_HOME_ENTRIES.iter().find(is_used) {
        Some(name) => bail!(
            "codexHome: {} holds {name}, which workers must not inherit; give them a directory of their own",
            directory.display()
        ),
        None => Ok(()),
    }
}

/// With no exec server of its own, Codex has no way to run anything on the host.
fn build_base_command(setup: &Setup, codex_home: &Path) -> Command {
    let mut command = Command::new(&setup.codex_binary);
    let is_passed_on = |name: &std::ffi::OsString| {
        name == "PATH" || companion_platform::web::NETWORK_VARIABLES.iter().any(|it| name == it)
    };
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| is_passed_on(name)));
    command.env("HOME", codex_home).env("CODEX_HOME", codex_home).env("CODEX_EXEC_SERVER_URL", "none");
    command.current_dir(codex_home).stderr(Stdio::null()).kill_on_drop(true).process_group(0);
    command
}
