//! Starts every part of the daemon in order, and stops it cleanly.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use companion_api::presenter::Presenter;
use companion_chain::Chain;
use companion_contracts::network::DEV_CHAIN_ID;
use companion_core::purchase::Service;
use companion_devnet::seller::Seller;
use companion_devnet::{self as devnet, DEVNET_DIRECTORY, Devnet};
use companion_mcp::home::{READY_FILE, TOKEN_FILE};
use companion_payments::HttpTransport;
use companion_platform::clock::get_unix_time;
use companion_platform::limiter::ConnectionBudget;
use companion_platform::tasks::wait_for_panic;
use companion_runtime::follower::{Follower, SyncError};
use companion_runtime::{Runtime, Settings, evidence, history, sender, warnings};
use companion_signer::Keys;
use companion_signer::mnemonic::Mnemonic;
use companion_store::home::{Home, JOURNAL_FILE};
use companion_store::journal::Journal;
use companion_workers::Supervisor;
use sd_notify::NotifyState;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::config::Config;
use crate::credentials::CredentialStore;
use crate::server::access::Access;
use crate::server::{self};
use crate::tools::ToolDispatcher;
use crate::{connect, notifier};

/// What the daemon may sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Nothing.
    ReadOnly,
    /// Anything, on Sepolia or Base Sepolia.
    TestNetwork,
    /// Anything, on a local chain.
    Dev,
}

type Tasks = JoinSet<Result<()>>;

/// Runs until `stop`. Every durable step is already on disk, so a stop loses nothing.
pub(crate) async fn run_daemon(home: Home, config: Config, mode: Mode, stop: impl Future<Output = ()>) -> Result<()> {
    check_config(&home, &config)?;
    let urls = config.parse_rpc_urls()?;
    let mut devnet = None;
    let serve = async {
        // The home's own devnet writes to the home, so the lock is taken before the chain can be checked.
        let (chain, _lock) = if mode == Mode::Dev && urls.is_none() {
            let lock = home.lock()?;
            let url = devnet.insert(start_devnet(&home, &config).await?).url.clone();
            (connect::connect_chain(&home, &config, Some(vec![url])).await?, lock)
        } else {
            let chain = connect::connect_chain(&home, &config, urls).await?;
            if mode == Mode::Dev && home.read_binding()?.is_none() {
                devnet::check_is_anvil(&chain.rpc).await?;
            }
            (chain, home.lock()?)
        };
        let ended = async {
            match &mut devnet {
                Some(devnet) => devnet.wait_for_exit().await,
                None => std::future::pending().await,
            }
        };
        let outcome = tokio::select! {
            outcome = run_services(&home, &config, mode, chain, stop) => outcome,
            () = ended => Err(anyhow!("the local chain stopped")),
        };
        let _ = std::fs::remove_file(home.get_file_path(READY_FILE));
        outcome
    };
    let outcome = serve.await;
    if let Some(devnet) = devnet {
        devnet.stop_anvil().await;
    }
    outcome
}

/// Runs every config check that needs no chain.
pub(crate) fn check_config(home: &Home, config: &Config) -> Result<()> {
    connect::check_controller(config).and(config.check_values()).and(config.build_worker_setup(home)).map(drop)
}

/// Returns a future that completes on SIGTERM or SIGINT.
pub(crate) fn listen_for_termination() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Starts the local chain that a home keeps for itself.
pub(crate) async fn start_devnet(home: &Home, config: &Config) -> Result<Devnet> {
    let chain_id = config.resolve_network()?.map_or(DEV_CHAIN_ID, |network| network.chain_id);
    if home.read_binding()?.is_some() && !home.has_file(DEVNET_DIRECTORY)? {
        bail!(
            "{} belongs to another chain than --dev would start; set rpcUrl, or use another --home",
            home.path().display()
        );
    }
    let (port, state) =
        (connect::bind_listener(home, "devnet", None)?.local_addr()?.port(), home.ensure_directory(DEVNET_DIRECTORY)?);
    let cache = config.cache_dir.as_deref();
    Devnet::spawn(devnet::Options { port, chain_id, block_time: None, state: Some(&state), cache, is_bare: false })
        .await
}

async fn run_services(
    home: &Home,
    config: &Config,
    mode: Mode,
    mut chain: Chain,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let _ = std::fs::remove_file(home.get_file_path(READY_FILE));
    let (listener, mut tasks) = (connect::bind_listener(home, "daemon", config.port)?, Tasks::new());
    let port = listener.local_addr()?.port();
    chain.is_devnet |= mode == Mode::Dev;
    let origin = format!("http://127.0.0.1:{port}");
    let presenter = Presenter { assets: &chain.network.assets, origin: origin.clone(), explorer: chain.get_explorer() };
    let runtime = start_runtime(home, config, mode, chain, presenter.clone(), &mut tasks).await?;
    if let Some(command) = config.notify_command.clone() {
        let after = notifier::load_notify_cursor(&runtime.journal).await?;
        spawn_supervised(&mut tasks, "notifyCommand", notifier::run_notifier(runtime.journal.clone(), command, after));
    }
    let mut follower = Follower::new(&runtime, config.root_id.as_ref().map(ToString::to_string));
    let (served, first_poll) = tokio::join!(connect::check_served_chain(&runtime.chain), follower.poll_chain());
    served?;
    if let Err(SyncError::Fatal(error)) = first_poll {
        bail!(error);
    }
    let supervisor = Supervisor::load_workers(runtime.clone(), config.build_worker_setup(home)?).await?;
    let credentials = Arc::new(CredentialStore::load_records(runtime.clone()).await?);
    let dispatcher = ToolDispatcher::new(runtime.clone(), presenter, supervisor.clone(), credentials.clone());
    let access = Access::from_runtime(runtime.clone(), credentials)?;
    spawn_supervised(&mut tasks, "the follower", async {
        follower.run_follower().await;
        anyhow::Ok(())
    });
    spawn_supervised(&mut tasks, "the indexer", history::run_indexer(runtime.clone()));
    spawn_supervised(&mut tasks, "the evidence check", evidence::run_verifier(runtime.clone()));
    spawn_supervised(&mut tasks, "the warning monitor", warnings::watch_warnings(runtime.clone()));
    spawn_supervised(&mut tasks, "the supervisor", supervisor.clone().monitor_workers());
    spawn_supervised(&mut tasks, "the token rotation", access.clone().run_token_rotation());
    spawn_supervised(
        &mut tasks,
        "the server",
        server::serve_http(
            listener,
            server::build_router(dispatcher, access, port),
            runtime.settings.connections.inbound,
        ),
    );
    if runtime.settings.writes_enabled {
        spawn_supervised(&mut tasks, "the sender", sender::run_sender(runtime.clone()));
    }
    if let Some(interval) = sd_notify::watchdog_enabled() {
        spawn_supervised(&mut tasks, "the watchdog", notify_watchdog(runtime.clone(), interval));
    }
    spawn_supervised(&mut tasks, "the ready file", announce_readiness(runtime.clone(), origin));
    let outcome = tokio::select! {
        () = stop => Ok(()),
        Some(ended) = tasks.join_next() => ended?,
        name = wait_for_panic() => Err(anyhow!("{name} panicked; the next start resumes its work from the journal")),
    };
    tracing::info!("stopping");
    sd_notify::notify(&[NotifyState::Stopping])?;
    tasks.abort_all();
    supervisor.shut_down_workers().await;
    let _ = tokio::time::timeout(Duration::from_secs(5), runtime.journal.checkpoint_wal()).await;
    outcome
}

async fn start_runtime(
    home: &Home,
    config: &Config,
    mode: Mode,
    chain: Chain,
    presenter: Presenter,
    tasks: &mut Tasks,
) -> Result<Arc<Runtime>> {
    let (network, is_dev) = (chain.network, mode == Mode::Dev);
    let (mut services, child_gas_wei, fee_ceiling) =
        (config.parse_services(&network.assets)?, config.get_child_gas_wei(is_dev)?, config.get_fee_ceiling()?);
    let (mnemonic, binding) = (Mnemonic::load_or_create(home)?, home.read_binding()?);
    let keys = Keys::new(&mnemonic, network, chain.deployment)?;
    let has_root = binding.is_some_and(|binding| binding.root.is_some());
    if binding.is_none() {
        home.write_binding(network.chain_id, chain.deployment.controller, None)?;
    }
    if is_dev {
        anyhow::ensure!(chain.rpc.is_local(), "--dev needs a chain on this machine; correct rpcUrl");
        let demo_services = start_seller(home, &chain, &mnemonic, !has_root, tasks).await?;
        let added: Vec<_> =
            demo_services.into_iter().filter(|demo| services.iter().all(|own| own.id != demo.id)).collect();
        services.extend(added);
        if !has_root && config.root_id.is_none() {
            crate::owner::create_dev_root(&chain, keys.get_operator_address()).await?;
        }
    }
    home.has_file(JOURNAL_FILE)?;
    let journal = Journal::open(&home.get_file_path(JOURNAL_FILE), keys.derive_journal_cipher()).await?;
    if has_root && history::Cursor::load_cursor(&journal).await?.is_none() && home.has_file(TOKEN_FILE)? {
        tracing::warn!(
            "the journal is gone, so history is rebuilt from the chain. No key is repeated, but stored content is lost"
        );
    }
    let writes_enabled = is_dev || mode == Mode::TestNetwork && network.chain_id != DEV_CHAIN_ID;
    if mode == Mode::TestNetwork && !writes_enabled {
        tracing::warn!(
            "--enable-sepolia-writes covers only Sepolia and Base Sepolia, so the daemon stays read-only; use --dev here"
        );
    }
    let settings = Settings {
        writes_enabled,
        is_dev,
        services,
        child_gas_wei,
        connections: ConnectionBudget::raise_file_limit(),
        fee_ceiling,
        clock: get_unix_time,
        describe_operation: Arc::new(move |operation| json!(presenter.summarize_operation(operation))),
    };
    let transport = Box::new(HttpTransport::new(config.get_seller_credentials()?));
    Runtime::start_services(home.clone(), settings, chain, journal, keys, transport).await
}

async fn start_seller(
    home: &Home,
    chain: &Chain,
    mnemonic: &Mnemonic,
    is_new: bool,
    tasks: &mut Tasks,
) -> Result<Vec<Service>> {
    let (listener, signer) = (connect::bind_listener(home, "seller", None)?, mnemonic.derive_seed().derive_account(1)?);
    if is_new {
        devnet::fund_account(&chain.rpc, signer.address()).await?;
    }
    let chain = Chain { rpc: chain.rpc.split_by_node().swap_remove(0), ..*chain };
    let seller =
        Seller::new(chain, signer, format!("http://{}", listener.local_addr()?), home.ensure_directory("sales")?, None);
    let services = seller.list_services();
    spawn_supervised(
        tasks,
        "the demo seller",
        server::serve_http(listener, seller.into_router(), Seller::MAX_CONNECTIONS),
    );
    Ok(services)
}

/// Spawns `task`, and turns its completion into an error with `name`, since the daemon must not run without it.
fn spawn_supervised<E: Into<anyhow::Error>>(
    tasks: &mut Tasks,
    name: &'static str,
    task: impl Future<Output = Result<(), E>> + Send + 'static,
) {
    tasks.spawn(async move {
        Err(task.await.err().map_or_else(|| anyhow!("it ended"), Into::into).context(format!("{name} stopped")))
    });
}

/// Writes the ready file, and again once there is a root.
async fn announce_readiness(runtime: Arc<Runtime>, origin: String) -> Result<()> {
    let (settings, network) = (&runtime.settings, runtime.chain.network);
    let write = || {
        let mut ready = json!({
            "chainId": network.chain_id,
            "controller": runtime.chain.deployment.controller.to_string(),
            "rootId": runtime.ledger.get_tree().ok().map(|tree| tree.get_root().id.to_string()),
            "toolsOrigin": origin,
            "writesEnabled": settings.writes_enabled,
        });
        if settings.is_dev {
            ready["rpcUrl"] = runtime.chain.rpc.get_first_url().as_str().trim_end_matches('/').into();
            ready["usdc"] = network.assets.get_usdc().address.to_string().into();
        }
        runtime.home.write_json(READY_FILE, &ready)
    };
    let has_tree = runtime.ledger.get_tree().is_ok();
    write()?;
    sd_notify::notify(&[NotifyState::Ready])?;
    tracing::info!(
        "ready at {} on {}, {}",
        origin,
        network.name,
        if settings.writes_enabled { "with writes" } else { "read-only" }
    );
    if !has_tree {
        runtime.polls.wait_for_tree().await;
        write()?;
    }
    std::future::pending().await
}

/// Notifies systemd's watchdog. Each iteration takes the ledger's lock, so a deadlocked daemon is restarted.
async fn notify_watchdog(runtime: Arc<Runtime>, interval: Duration) -> Result<()> {
    loop {
        runtime.ledger.get_policy_time();
        sd_notify::notify(&[NotifyState::Watchdog])?;
        tokio::time::sleep(interval / 3).await;
    }
}
