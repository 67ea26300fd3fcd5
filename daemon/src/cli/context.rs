//! The context of a command: the home, its config, and access to its daemon and chain.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use companion_api::errors::ErrorResult;
use companion_chain::Chain;
use companion_core::error::ApiError;
use companion_devnet::{DEVNET_DIRECTORY, Devnet};
use companion_mcp::home::{READY_FILE, get_default_home};
use companion_mcp::link::{DaemonClient, Reply};
use companion_store::home::{CONFIG_FILE, Home};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::config::Config;
use crate::connect;
use crate::daemon::{self, Mode};

/// Names the config that the daemon last started with, so that other commands reach the same chain.
const LAST_CONFIG_FILE: &str = "last-config.json";

pub(super) struct Context {
    pub(super) home: Home,
    pub(super) config: Config,
    pub(super) config_file: Option<PathBuf>,
    pub(super) is_json_output: bool,
    pub(super) daemon_client: DaemonClient,
}

impl Context {
    pub(super) fn open(home: Option<PathBuf>, named: Option<PathBuf>, is_json_output: bool) -> Result<Self> {
        let locate =
            |config: Config| Home::open(&home.clone().or(config.runtime_root).map_or_else(get_default_home, Ok)?);
        let config_file = match named {
            Some(file) => Some(std::path::absolute(file)?),
            None => {
                let first = locate(Config::load_config(None)?)?;
                let candidates =
                    [Some(first.get_file_path(CONFIG_FILE)), first.read_json(LAST_CONFIG_FILE).ok().flatten()];
                candidates.into_iter().flatten().find(|file: &PathBuf| file.symlink_metadata().is_ok())
            }
        };
        let config = Config::load_config(config_file.as_deref())?;
        Ok(Self { config_file, ..Self::new(locate(config.clone())?, config, is_json_output) })
    }

    pub(super) fn new(home: Home, config: Config, is_json_output: bool) -> Self {
        Self { daemon_client: DaemonClient::new(home.path(), None), home, config, config_file: None, is_json_output }
    }

    pub(super) fn save_config_path(&self) -> Result<()> {
        let external_file = self.config_file.as_ref().filter(|file| **file != self.home.get_file_path(CONFIG_FILE));
        external_file.map_or(Ok(()), |file| self.home.write_json(LAST_CONFIG_FILE, file))
    }

    pub(super) async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        parse_reply(self.daemon_client.get_json(path).await)
    }

    pub(super) async fn post_json<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T> {
        parse_reply(self.daemon_client.post_json(path, body.to_string()).await)
    }

    pub(super) async fn call_tool<T: DeserializeOwned>(&self, tool: &str, arguments: &Value) -> Result<T> {
        parse_reply(self.daemon_client.call_tool(tool, arguments.to_string()).await)
    }

    pub(super) async fn is_running(&self) -> bool {
        !self.daemon_client.get_json("/health").await.is_error
    }

    /// Makes a running daemon read the chain now, so that it sees this process's transactions.
    pub(super) async fn refresh_daemon(&self) {
        self.daemon_client.post_json("/v1/refresh", json!({}).to_string()).await;
    }

    /// The RPC URL of the devnet, if a daemon is running with `--dev`.
    pub(super) async fn find_devnet_url(&self) -> Option<Url> {
        let ready: Value = self.home.read_json(READY_FILE).ok()??;
        let url = ready["rpcUrl"].as_str()?.parse().ok()?;
        self.is_running().await.then_some(url)
    }

    /// Connects to the chain. Starts the home's devnet if its daemon is not running; the caller must then stop it.
    pub(super) async fn connect_chain(&self) -> Result<(Chain, Option<Devnet>)> {
        let (mut urls, mut devnet) =
            (self.find_devnet_url().await.map(|url| vec![url]).or(self.config.parse_rpc_urls()?), None);
        if urls.is_none() && self.home.has_file(DEVNET_DIRECTORY)? {
            urls = Some(vec![devnet.insert(daemon::start_devnet(&self.home, &self.config).await?).url.clone()]);
        }
        let chain = connect::connect_chain(&self.home, &self.config, urls).await?;
        // For a new home, `connect::connect_chain` has already checked the chain id.
        if self.home.read_binding()?.is_some() {
            connect::check_served_chain(&chain).await?;
        }
        Ok((chain, devnet))
    }

    /// Awaits `work` while a daemon runs. If none is running, starts one in this process until `work` completes.
    pub(super) async fn run_with_daemon<T>(&self, mode: Mode, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.is_running().await {
            return work.await;
        }
        let (stop, interrupted) = (CancellationToken::new(), daemon::listen_for_termination()?);
        let serve = async {
            let _ends_work = stop.clone().drop_guard();
            daemon::run_daemon(self.home.clone(), self.config.clone(), mode, stop.cancelled()).await
        };
        let wait_and_work = async {
            while !self.is_running().await {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            work.await
        };
        let client = async {
            let _ends_daemon = stop.clone().drop_guard();
            tokio::select! {
                outcome = wait_and_work => outcome,
                () = interrupted => bail!("interrupted"),
                () = stop.cancelled() => bail!("the daemon stopped"),
            }
        };
        let (served, outcome) = tokio::join!(Box::pin(serve), Box::pin(client));
        served.and(outcome)
    }

    pub(super) fn check_home_unused(&self) -> Result<()> {
        ensure!(
            self.home.read_binding()?.is_none(),
            "{} is already in use; choose another --home",
            self.home.path().display()
        );
        Ok(())
    }
}

/// Returns `path` with the query parameter `name`, which is omitted if `value` is `None`.
pub(super) fn append_query(path: &str, name: &str, value: Option<&str>) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    format!("{path}?{}", query.extend_pairs(value.map(|value| (name, value))).finish())
}

/// Parses the JSON of `reply`. An error reply becomes an `ApiError`.
pub(super) fn parse_reply<T: DeserializeOwned>(reply: Reply) -> Result<T> {
    let build_context = || format!("the daemon says: {}", reply.json);
    if !reply.is_error {
        return serde_json::from_str(&reply.json).with_context(build_context);
    }
    // Hints are written for a model, so reword them for the user.
    let ErrorResult { error: refusal } = serde_json::from_str(&reply.json).with_context(build_context)?;
    Err(ApiError {
        hint: refusal.hint.replace("Ask the user to run", "Run").replace(", then call again", ""),
        ..refusal
    }
    .into())
}
