//! The commands that run or install a server.

use std::path::Path;

use alloy::primitives::Address;
use anyhow::{Context as _, Result, bail, ensure};
use clap::{Args, Subcommand};
use companion_contracts::network::DEV_CHAIN_ID;
use companion_core::asset::{format_ether, parse_address};
use companion_devnet::{self as devnet, seller};
use companion_signer::mnemonic::Mnemonic;
use companion_store::home::Home;
use companion_workers::container::Containers;
use serde_json::json;

use super::ConfigFile;
use super::context::Context;
use super::terminal::print_json;
use crate::config::Config;
use crate::daemon::{self, Mode, listen_for_termination};
use crate::install::service::{Unit, get_linger_command};
use crate::{connect, server};

#[derive(Args)]
pub(super) struct Start {
    #[command(flatten)]
    pub(super) config: ConfigFile,
    /// Also sign, on Sepolia or Base Sepolia
    #[arg(long)]
    enable_sepolia_writes: bool,
    /// Also run a local chain and the demo seller, with a funded root
    #[arg(long, conflicts_with = "enable_sepolia_writes")]
    dev: bool,
}

#[derive(Subcommand)]
pub(super) enum Service {
    /// Write, enable and start the unit
    Install(Install),
}

#[derive(Args)]
pub(super) struct Install {
    #[command(flatten)]
    pub(super) config: ConfigFile,
    /// Let the service sign, on Sepolia or Base Sepolia
    #[arg(long)]
    enable_sepolia_writes: bool,
    /// Only print the unit
    #[arg(long)]
    print: bool,
}

#[derive(Args)]
pub(super) struct Devnet {
    /// The loopback port; 0 takes a free one
    #[arg(long, default_value_t = 8545)]
    port: u16,
    /// The id of Sepolia or Base Sepolia rehearses that network, with its addresses
    #[arg(long, default_value_t = DEV_CHAIN_ID)]
    chain_id: u64,
    /// Seconds between blocks [default: each transaction is mined at once]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    block_time: Option<u64>,
    /// Leave Companion's own contracts out, as on a network where nobody has deployed them
    #[arg(long)]
    bare: bool,
}

#[derive(Args)]
pub(super) struct Seller {
    #[command(flatten)]
    pub(super) config: ConfigFile,
    /// The loopback port [default: a free one, which the home keeps]
    #[arg(long)]
    port: Option<u16>,
    /// A vault that may buy; repeat it for more. A test network needs at least one
    #[arg(long = "payer", value_name = "ADDRESS", value_parser = parse_address)]
    payers: Vec<Address>,
    /// Settle on Sepolia or Base Sepolia
    #[arg(long)]
    enable_sepolia_writes: bool,
}

impl Start {
    pub(super) async fn run_command(&self, context: Context) -> Result<()> {
        let mode = match self {
            Self { dev: true, .. } => Mode::Dev,
            Self { enable_sepolia_writes: true, .. } => Mode::TestNetwork,
            _ => Mode::ReadOnly,
        };
        let terminated = listen_for_termination()?;
        // The daemon polls `stop` only once it serves, so the path of a rejected config is not saved.
        let stop = async {
            if let Err(error) = context.save_config_path() {
                tracing::warn!("other commands will need --config: {error:#}");
            }
            terminated.await;
        };
        daemon::run_daemon(context.home.clone(), context.config.clone(), mode, stop).await
    }
}

impl Install {
    pub(super) fn run_command(&self, context: &Context) -> Result<()> {
        let unit = Unit::new(&context.home, context.config_file.as_deref(), self.enable_sepolia_writes)?;
        if self.print {
            say!("{}", unit.text.trim_end());
            return Ok(());
        }
        let override_keys: Vec<String> = Config::get_env_overrides()
            .iter()
            .map(|(key, _)| key.to_string())
            .filter(|key| key != "cacheDir")
            .collect();
        ensure!(
            override_keys.is_empty(),
            "a service does not get COMPANION_* variables; move {} to the config file",
            override_keys.join(", ")
        );
        Mnemonic::load_or_create(&context.home)?;
        let path = unit.install_unit()?;
        say!("{} is enabled and running.\nIts log: journalctl --user -u companion -f", path.display());
        say!("To keep it running after you log out: {}", get_linger_command());
        Ok(())
    }
}

impl Devnet {
    pub(super) async fn run_command(self, config: Option<&Path>) -> Result<()> {
        let (config, terminated) = (Config::load_config(config)?, listen_for_termination()?);
        let listener = match self.port {
            0 => connect::bind_free_port()?,
            port => {
                connect::bind_port(port).with_context(|| format!("cannot listen on {port}; choose another --port"))?
            }
        };
        let port = listener.local_addr()?.port();
        drop(listener);
        let Self { chain_id, block_time, bare: is_bare, .. } = self;
        let options =
            devnet::Options { port, chain_id, block_time, state: None, cache: config.cache_dir.as_deref(), is_bare };
        let mut devnet = devnet::Devnet::spawn(options).await?;
        say!("Chain {chain_id} is at http://127.0.0.1:{port}. anvil's ten accounts hold ether and tokens.\nready");
        tokio::select! {
            () = terminated => {}
            () = devnet.wait_for_exit() => bail!("anvil stopped"),
        }
        devnet.stop_anvil().await;
        Ok(())
    }
}

impl Seller {
    pub(super) async fn run_command(&self, context: &Context) -> Result<()> {
        let (terminated, (chain, _devnet)) = (listen_for_termination()?, context.connect_chain().await?);
        let is_dev = chain.network.chain_id == DEV_CHAIN_ID;
        ensure!(
            is_dev || self.enable_sepolia_writes,
            "the seller sends transactions on {}; pass --enable-sepolia-writes",
            chain.network.name
        );
        ensure!(
            is_dev || !self.payers.is_empty(),
            "anyone could make the seller spend its gas; name each buyer's vault with --payer"
        );
        let home = Home::open(&context.home.ensure_directory("seller")?)?;
        let (_lock, signer) = (home.lock()?, Mnemonic::load_or_create(&home)?.derive_operator()?);
        if is_dev {
            devnet::fund_account(&chain.rpc, signer.address()).await?;
        }
        let gas = format_ether(chain.get_ether_balance(signer.address()).await?);
        tracing::info!("{} is paid, and pays the gas of settlements; it has {gas}", signer.address());
        let listener = connect::bind_listener(&home, "seller", self.port)?;
        let (origin, payers) =
            (format!("http://{}", listener.local_addr()?), Some(self.payers.clone()).filter(|list| !list.is_empty()));
        let seller = seller::Seller::new(chain, signer, origin, home.ensure_directory("sales")?, payers);
        let entries = seller.list_services().into_iter().map(|it| {
            json!({"id": it.id, "url": it.url, "payTo": it.pay_to.map(|payee| payee.to_string()), "maxAmount": it.max_amount.to_string()})
        });
        print_json(&json!({"paymentServices": entries.collect::<Vec<_>>()}));
        tracing::info!("ready");
        tokio::select! {
            () = terminated => Ok(()),
            outcome = server::serve_http(listener, seller.into_router(), seller::Seller::MAX_CONNECTIONS) => outcome,
        }
    }
}

pub(super) async fn build_worker_image(
    context: &Context,
    codex: &Path,
    sha256: &str,
    base: Option<String>,
) -> Result<()> {
    let id = Containers::connect(&context.home).await?.build_image(codex, sha256, base).await?;
    if context.is_json_output {
        print_json(&json!({ "imageId": id }))
    } else {
        say!("{id}")
    }
    Ok(())
}
