//! `companion mcp`.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use clap::{Args, ValueEnum};
use companion_api::errors::{ErrorResult, Outcome};
use companion_api::setup::CapitalSetup;
use serde_json::json;

use super::context::Context;
use super::mcp_client::McpClient;
use super::terminal::print_json;
use crate::install::clients::{Client, LaunchCommand};
use crate::install::wsl;

#[derive(Args)]
pub(super) struct Mcp {
    /// What to do
    action: Action,
    /// The client [default: codex; for verify, the launcher alone]
    client: Option<Client>,
    /// For a client on Windows, which reaches this distribution through wsl.exe
    #[arg(long)]
    wsl: bool,
    /// The client's config file, if it is not in the usual place
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    /// Print the client's entry
    Settings,
    /// Add the entry to the client's config, and keep the rest
    Install,
    /// Start the entry, shake hands and make a read
    Verify,
}

impl Mcp {
    pub(super) async fn run_command(self, context: &Context) -> Result<()> {
        let distribution = self
            .wsl
            .then(|| wsl::get_distribution().context("WSL_DISTRO_NAME is not set; run this in a WSL shell"))
            .transpose()?;
        let (client, launch) = (self.client.unwrap_or(Client::Codex), LaunchCommand::new(&context.home, distribution)?);
        let file = || self.file.clone().map_or_else(|| client.get_config_path(self.wsl), Ok);
        match self.action {
            Action::Settings if context.is_json_output => print_json(&json!(launch)),
            Action::Settings => say!("{}", client.format_settings(&launch).trim_end()),
            Action::Install => {
                let file = file()?;
                client.install_entry(&file, &launch)?;
                say!("Registered in {}. Restart {} to use it.", file.display(), client.as_str());
            }
            Action::Verify if self.client.is_none() => verify_launcher(context, &launch).await?,
            Action::Verify => {
                let (file, name) = (file()?, client.as_str().to_owned() + if self.wsl { " --wsl" } else { "" });
                let missing =
                    || format!("{} has no entry for Companion; run `companion mcp install {name}`", file.display());
                verify_launcher(context, &client.find_entry(&file)?.with_context(missing)?).await?;
            }
        }
        Ok(())
    }
}

async fn verify_launcher(context: &Context, launch: &LaunchCommand) -> Result<()> {
    let client = McpClient::spawn(launch).await.context("the handshake failed; run `companion mcp install` again")?;
    let tools = client.count_tools().await?;
    let setup = match client.call_tool::<CapitalSetup>("getCapitalSetup", json!({})).await? {
        Outcome::Result(setup) => setup,
        Outcome::Refusal(ErrorResult { error }) => {
            bail!("the launcher lists {tools} tools, but a read fails. {}\nhint: {}", error.message, error.hint)
        }
    };
    if context.is_json_output {
        print_json(&json!({"tools": tools, "setup": setup}));
    } else {
        say!("The launcher lists {tools} tools and reaches the daemon on {}. {}", setup.network, setup.next);
    }
    Ok(())
}
