//! The local chain: anvil, with the real code of USDC, Uniswap v4 and ENS at a test network's addresses.

mod genesis;
mod packages;
pub mod seller;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use alloy::primitives::{Address, Bytes, U64, U256};
use alloy::signers::local::Secp256k1Signer;
use anyhow::{Context, Result, bail, ensure};
use companion_chain::Chain;
use companion_chain::rpc::Rpc;
use companion_contracts::deployment::Deployment;
use companion_contracts::network::{DEV_CHAIN_ID, Network};
use companion_platform::clock::get_unix_time;
use companion_signer::seed::Seed;
use serde_json::{Value, json};
use tokio::process::{Child, ChildStdin, Command};
use tokio::time::{Instant, sleep};
use url::Url;

/// Where `--dev` keeps its own chain, in the home.
pub const DEVNET_DIRECTORY: &str = "devnet";
/// The chain's state, in that directory.
pub const STATE_FILE: &str = "state.json";
/// The public mnemonic of anvil's accounts.
const ANVIL_MNEMONIC: &str = "test test test test test test test test test test test junk";
/// anvil's account 0, which owns the root in `--dev`.
pub const OWNER: Address = alloy::primitives::address!("f39Fd6e51aad88F6F4ce6aB8827279cffFb92266");
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// Stops anvil when its standard input closes, so that it ends with this process however that dies.
const WRAPPER_SCRIPT: &str =
    r#"exec 3<&0; "$@" & anvil=$!; (read _ <&3; kill "$anvil" 2>/dev/null) >/dev/null 2>&1 & wait "$anvil""#;

/// A running anvil.
pub struct Devnet {
    /// Its RPC URL.
    pub url: Url,
    process: Child,
    wrapper_stdin: Option<ChildStdin>,
}

/// The options for starting a devnet.
#[derive(Debug)]
pub struct Options<'a> {
    /// A free loopback port.
    pub port: u16,
    /// The id of a test network simulates that network.
    pub chain_id: u64,
    /// Seconds between blocks. Without it, each transaction is mined at once.
    pub block_time: Option<u64>,
    /// A directory in which the chain's state is persisted.
    pub state: Option<&'a Path>,
    /// The package cache directory.
    pub cache: Option<&'a Path>,
    /// Leaves out our own contracts, as on a network where nobody has deployed them.
    pub is_bare: bool,
}

impl Devnet {
    /// Starts anvil and puts the contracts on it, unless its state has them.
    pub async fn spawn(options: Options<'_>) -> Result<Self> {
        let default_cache =
            || std::env::home_dir().map(|home| home.join(".cache/companion")).context("HOME is not set; set cacheDir");
        let cache: PathBuf = options.cache.map_or_else(default_cache, |path| Ok(path.to_owned()))?;
        let anvil = packages::get_anvil_package()?.install_package(&cache).await?.join("anvil");
        let mut command = Command::new("sh");
        command.args(["-c", WRAPPER_SCRIPT, "sh"]).arg(anvil).args([
            "--quiet",
            "--host",
            "127.0.0.1",
            "--slots-in-an-epoch",
            "1",
        ]);
        command.args(["--port", &options.port.to_string(), "--chain-id", &options.chain_id.to_string()]);
        if let Some(directory) = options.state {
            command.arg("--state").arg(directory.join(STATE_FILE)).stdout(lock_state(directory).await?);
        } else {
            command.stdout(Stdio::null());
        }
        if options.block_time.is_none() {
            // Empty blocks keep deadlines and finality moving.
            command.args(["--mixed-mining", "--block-time", "2"]);
        }
        let mut process = command.stdin(Stdio::piped()).process_group(0).spawn().context("cannot start anvil")?;
        let url: Url = format!("http://127.0.0.1:{}", options.port).parse()?;
        let mut devnet = Self { url: url.clone(), wrapper_stdin: process.stdin.take(), process };
        let network =
            Network::find_by_chain_id(options.chain_id).unwrap_or_else(|| build_custom_network(options.chain_id));
        let chain = Chain { rpc: Rpc::new(vec![url]), network, deployment: Deployment::get_current(), is_devnet: true };
        devnet.wait_until_listening(&chain.rpc).await?;
        genesis::provision_chain(&chain, &cache, options.is_bare).await?;
        // A saved chain resumes at its last timestamp, so advance it to the current time.
        if chain.get_head().await?.timestamp + 2 < get_unix_time() {
            call_anvil_method(&chain.rpc, "evm_setTime", json!([get_unix_time()])).await?;
            call_anvil_method(&chain.rpc, "evm_mine", json!([])).await?;
        }
        if let Some(seconds) = options.block_time {
            call_anvil_method(&chain.rpc, "evm_setIntervalMining", json!([seconds])).await?;
        }
        Ok(devnet)
    }

    /// Waits until anvil exits.
    pub async fn wait_for_exit(&mut self) {
        let _ = self.process.wait().await;
    }

    /// Stops anvil, and waits until it has saved its state.
    pub async fn stop_anvil(mut self) {
        self.wrapper_stdin = None;
        self.wait_for_exit().await;
    }

    async fn wait_until_listening(&mut self, rpc: &Rpc) -> Result<()> {
        let started = Instant::now();
        while rpc.call_method::<U64>("eth_chainId", json!([])).await.is_err() {
            ensure!(
                self.process.try_wait()?.is_none(),
                "anvil stopped at once; its port may be taken, or its saved state damaged"
            );
            ensure!(started.elapsed() < START_TIMEOUT, "anvil did not start listening");
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}

/// The key of `OWNER`.
pub fn derive_owner_signer() -> Secp256k1Signer {
    Seed::new(ANVIL_MNEMONIC).derive_account(0).expect("the words are valid")
}

/// Refuses anything but an anvil on this machine, since `--dev` signs with keys that everyone knows.
pub async fn check_is_anvil(rpc: &Rpc) -> Result<()> {
    let hint = "--dev needs a local chain; leave rpcUrl out, or point it at `companion devnet`";
    ensure!(rpc.is_local(), "rpcUrl is not on this machine, and {hint}");
    let client: String = rpc.call_method("web3_clientVersion", json!([])).await.context(hint)?;
    ensure!(client.starts_with("anvil"), "rpcUrl is not an anvil, and {hint}");
    Ok(())
}

/// Gives an account 100 ether.
pub async fn fund_account(rpc: &Rpc, account: Address) -> Result<()> {
    call_anvil_method(rpc, "anvil_setBalance", json!([account, U256::from(10u128.pow(20))])).await
}

/// The state of a running anvil, in the form of its state file.
pub async fn dump_state(rpc: &Rpc) -> Result<Vec<u8>> {
    let compressed: Bytes = rpc.call_method("anvil_dumpState", json!([])).await?;
    let mut state = Vec::new();
    flate2::read::GzDecoder::new(&compressed[..]).read_to_end(&mut state)?;
    Ok(state)
}

/// The state that an anvil has saved in `directory`, once it has stopped.
pub async fn read_saved_state(directory: &Path) -> Result<Vec<u8>> {
    let _lock = lock_state(directory).await?;
    Ok(std::fs::read(directory.join(STATE_FILE))?)
}

async fn call_anvil_method(rpc: &Rpc, method: &'static str, params: Value) -> Result<()> {
    Ok(rpc.call_method::<Value>(method, params).await.map(drop)?)
}

/// Locks the state in `directory`. anvil inherits the file, so an orphaned anvil holds the lock until it has exited.
async fn lock_state(directory: &Path) -> Result<std::fs::File> {
    let (log, started) =
        (std::fs::File::options().create(true).append(true).open(directory.join("anvil.log"))?, Instant::now());
    while log.try_lock().is_err() {
        if started.elapsed() > START_TIMEOUT {
            bail!("another anvil still uses {}; stop it", directory.display());
        }
        sleep(Duration::from_millis(20)).await;
    }
    Ok(log)
}

/// The local chain's addresses under another id. The daemon signs nothing for it.
fn build_custom_network(chain_id: u64) -> &'static Network {
    let dev = Network::find_by_chain_id(DEV_CHAIN_ID).expect("it has a manifest");
    Box::leak(Box::new(Network { chain_id, ..dev.clone() }))
}
