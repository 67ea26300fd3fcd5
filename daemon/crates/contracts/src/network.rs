//! The networks that Companion knows, and the contracts that it expects on them.

use std::sync::LazyLock;
use std::time::Duration;

use alloy::primitives::{Address, address};
use alloy::sol_types::Eip712Domain;
use companion_core::asset::{Asset, Assets};
use companion_core::error::{ApiError, build_argument_error};
use serde::Deserialize;

use crate::demo::DEMO_USD;
use crate::deployment::{DEPLOYER, Deployment};

/// Multicall3, which has this address on both test networks. The local chain has a test implementation there.
pub const MULTICALL: Address = address!("cA11bde05977b3631167028862bE2a173976CA11");
/// On a chain with faster blocks, round trips to the node take longer than waiting for a block.
const MIN_SETTLEMENT_TIME: Duration = Duration::from_secs(2);
/// anvil's chain id.
pub const DEV_CHAIN_ID: u64 = 31337;

/// The contracts are unaudited, so these are the only chains that anything is ever signed for.
pub static NETWORKS: LazyLock<[Network; 3]> = LazyLock::new(|| {
    let manifests = [
        include_str!("../../../../deployments/sepolia.json"),
        include_str!("../../../../deployments/base-sepolia.json"),
        include_str!("../../../../deployments/dev.json"),
    ];
    manifests.map(|manifest| {
        let mut network: Network = serde_json::from_str(manifest).expect("manifests are checked in and tested");
        network.assets.0.push(Asset { address: DEMO_USD.address, symbol: "DEMO-USD".into(), decimals: 6 });
        network
    })
});

/// One manifest of `deployments/`.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    /// The value of the `network` setting.
    pub name: String,
    /// EIP-155.
    pub chain_id: u64,
    /// The default RPC URL, used when the config has none.
    pub rpc_url: String,
    /// The block explorer's URL, for links.
    pub explorer: Option<String>,
    /// The usual time between blocks.
    pub block_milliseconds: u64,
    /// The network's name in x402 v1.
    pub x402_name: Option<String>,
    /// USDC's EIP-712 name and version.
    pub usdc_domain: TokenDomain,
    /// Its tokens, USDC first.
    pub assets: Assets,
    /// Uniswap v4.
    pub pool_manager: Address,
    /// ENS, where it exists.
    pub ens_registry: Option<Address>,
}

/// The text fields of a token's EIP-712 domain.
#[derive(Clone, Debug, Deserialize)]
pub struct TokenDomain {
    /// `name`.
    pub name: String,
    /// `version`.
    pub version: String,
}

impl Network {
    /// The network with this chain id.
    pub fn find_by_chain_id(chain_id: u64) -> Option<&'static Self> {
        NETWORKS.iter().find(|network| network.chain_id == chain_id)
    }

    /// The network with this name.
    pub fn find_by_name(name: &str) -> Option<&'static Self> {
        NETWORKS.iter().find(|network| network.name == name)
    }

    /// How long a transaction takes from being sent to being seen. Polling and resending are paced by it.
    pub fn get_settlement_time(&self) -> Duration {
        Duration::from_millis(self.block_milliseconds).max(MIN_SETTLEMENT_TIME)
    }

    /// How many blocks are made in `duration`, rounded up.
    pub fn count_blocks(&self, duration: Duration) -> u64 {
        (duration.as_millis() as u64).div_ceil(self.block_milliseconds)
    }

    /// Refuses a recipient that is a known contract with no way to send tokens on.
    pub fn check_recipient(&self, recipient: Address) -> Result<Address, ApiError> {
        let ours =
            Deployment::get_current().contracts.iter().map(|contract| (contract.address, contract.name.as_str()));
        let tokens = self.assets.0.iter().map(|asset| (asset.address, asset.symbol.as_str()));
        let others = [(self.pool_manager, "PoolManager"), (DEPLOYER, "CREATE2 deployer"), (MULTICALL, "Multicall3")];
        match ours.chain(tokens).chain(others).find(|(address, _)| *address == recipient) {
            Some((_, name)) => Err(build_argument_error(
                format!("{recipient} is the {name} contract, where the money would be lost."),
                "Name a wallet's address.",
            )),
            None => Ok(recipient),
        }
    }

    /// The domain of USDC's authorizations and permits.
    pub fn get_token_domain(&self) -> Eip712Domain {
        let TokenDomain { name, version } = self.usdc_domain.clone();
        let (chain_id, token) = (self.chain_id.try_into().ok(), Some(self.assets.get_usdc().address));
        Eip712Domain::new(Some(name.into()), Some(version.into()), chain_id, token, None)
    }
}
