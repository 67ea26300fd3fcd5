//! The Codex harness: the model's loop on the host with the finance tools, and its shell in a container.

mod conversation;
mod process;
mod relay;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use self::conversation::Conversation;
use self::process::AppServer;
use self::relay::Relay;
use super::Setup;
use super::container::Containers;
use super::session::{Turn, TurnOutcome};

const ENVIRONMENT_ID: &str = "worker";

/// A container and the app-server that is connected to it.
struct CodexSandbox {
    containers: Containers,
    container: String,
    relay: Relay,
    server: AppServer,
}

pub(super) async fn run_turn(turn: &Turn<'_>) -> Result<TurnOutcome, TurnOutcome> {
    let mut sandbox = CodexSandbox::start_sandbox(&turn.session.supervisor.setup, &turn.session.path).await?;
    let end = Conversation::new(turn, &mut sandbox.server).run_turn(&mut sandbox.relay).await;
    sandbox.stop_sandbox().await;
    end
}

pub(super) async fn check_installation(setup: &Setup) -> Result<()> {
    setup.codex_home.iter().try_for_each(|directory| process::check_home(directory))?;
    process::prepare_catalogue(setup).await.map(drop)
}

pub(super) async fn check_login(setup: &Setup) -> Result<()> {
    let hint = "run `codex login` with CODEX_HOME set to codexHome, or set openaiApiKeyFile";
    ensure!(
        setup.codex_home.as_ref().is_some_and(|directory| directory.is_dir()),
        "codexHome is not set, or not a directory; {hint}"
    );
    let mut server = AppServer::start_server(setup, ".check").await?;
    let account = server.send_request("account/read", json!({})).await;
    server.stop_server().await;
    // With a login, Codex asks ChatGPT about its workspace, which an upstream need not know how to answer.
    match account {
        Ok(account) => ensure!(!account["account"].is_null(), "codexHome has no login; {hint}"),
        Err(error) if error.to_string().contains("(401)") => bail!("the login in codexHome is rejected; {hint}"),
        Err(_) if setup.upstream.is_some() => {}
        Err(error) => bail!("the login in codexHome cannot be checked ({error}); check the network, or {hint}"),
    }
    Ok(())
}

/// Starts Codex and a container, connects them and stops them, without calling a model.
pub(super) async fn check_sandbox(setup: &Setup) -> Result<()> {
    CodexSandbox::start_sandbox(setup, ".check").await?.stop_sandbox().await;
    Ok(())
}

impl CodexSandbox {
    async fn start_sandbox(setup: &Setup, name: &str) -> Result<Self> {
        let (server, containers) =
            tokio::try_join!(AppServer::start_server(setup, name), Containers::connect(&setup.home))?;
        let (container, attachment) =
            containers.start_container(setup.image.as_deref().context("imageId is not set")?).await?;
        let mut sandbox = Self { containers, container, relay: Relay::start_relay(attachment).await?, server };
        let connected = async {
            let (url, secret) = (&sandbox.relay.url, &sandbox.relay.secret);
            let environment = json!({"environmentId": ENVIRONMENT_ID, "execServerUrl": url, "authBearerToken": secret, "connectTimeoutMs": 30_000});
            sandbox.server.send_request("environment/add", environment).await?;
            sandbox.server.send_request("environment/info", json!({ "environmentId": ENVIRONMENT_ID })).await
        };
        match connected.await {
            Ok(_) => Ok(sandbox),
            Err(error) => {
                let stderr = sandbox.relay.read_stderr().await;
                sandbox.stop_sandbox().await;
                Err(error.context(match stderr {
                    Some(stderr) => format!("the container failed, and wrote {stderr}"),
                    None => "Codex cannot reach its container; check that imageId was built from the same Codex".into(),
                }))
            }
        }
    }

    async fn stop_sandbox(self) {
        tokio::join!(self.server.stop_server(), self.containers.remove_container(&self.container));
    }
}
