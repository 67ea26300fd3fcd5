//! Puts third-party contracts at the addresses of a manifest, and gives anvil's accounts tokens.

use std::path::Path;

use alloy::ens::namehash;
use alloy::primitives::{Address, B256, Bytes, U64, U256, address, keccak256};
use alloy::sol;
use alloy::sol_types::{SolCall, SolValue};
use anyhow::{Context, Result};
use companion_chain::Chain;
use companion_contracts::demo::{DEMO_USD, build_demo_pool, get_demo_contract};
use companion_contracts::network::MULTICALL;
use companion_contracts::standards::{IEns, IToken};
use companion_contracts::v1::IPoolSeeder;
use serde_json::{Value, json};

use super::{call_anvil_method, packages};

const SIGNATURE_CHECKER: Address = address!("00000000000000000000000000000000000c0de1");
const USDC_CODE: Address = address!("00000000000000000000000000000000000c0de2");
/// A proxy's admin cannot call the token behind it, so it is an account of its own.
const PROXY_ADMIN: Address = address!("00000000000000000000000000000000000c0de3");
const MILLION: U256 = U256::from_limbs([1_000_000_000_000, 0, 0, 0]);

sol! {
    function initialize(string name, string symbol, string currency, uint8 decimals, address masterMinter, address pauser, address blacklister, address owner);
    function initializeV2(string name);
    function initializeV2_1(address lostAndFound);
    function initializeV2_2(address[] blacklist, string symbol);
    function configureMinter(address minter, uint256 allowance);
    function mint(address to, uint256 amount);
}

struct Genesis<'a> {
    chain: &'a Chain,
    /// anvil's account 0, which also owns USDC and the ENS names `eth` and `team.eth`.
    owner: Address,
}

pub(super) async fn provision_chain(chain: &Chain, cache: &Path, is_bare: bool) -> Result<()> {
    let network = chain.network;
    let codes = chain.get_codes([network.pool_manager, MULTICALL].into_iter()).await?;
    if codes[1].is_empty() {
        let code: Bytes = chain
            .rpc
            .call_method("eth_call", json!([{"data": get_demo_contract("TestMulticall").init_code}, "latest"]))
            .await?;
        call_anvil_method(&chain.rpc, "anvil_setCode", json!([MULTICALL, code])).await?;
    }
    if !codes[0].is_empty() {
        return Ok(());
    }
    let (usdc_files, uniswap, ens) = tokio::try_join!(
        packages::USDC.install_package(cache),
        packages::UNISWAP.install_package(cache),
        packages::ENS.install_package(cache)
    )?;
    let accounts: Vec<Address> = chain.rpc.call_method("eth_accounts", json!([])).await?;
    let (genesis, owner) = (Genesis { chain, owner: accounts[0] }, accounts[0]);
    genesis.deploy_usdc(&usdc_files).await?;
    let others = network.assets.0[1..].iter().filter(|asset| asset.address != DEMO_USD.address);
    for token in others.clone() {
        genesis.deploy_at_address(token.address, get_demo_contract("TestUsdt").init_code, owner).await?;
    }
    for token in others.chain([network.assets.get_usdc()]) {
        for &to in &accounts {
            genesis
                .send_call(
                    token.address,
                    &mintCall { to, amount: MILLION * U256::from(if to == owner { 100 } else { 1 }) },
                )
                .await?;
        }
    }
    if let Some(registry) = network.ens_registry {
        genesis.deploy_at_address(registry, read_creation_code(&ens, "ENSRegistry")?, owner).await?;
        for (node, label) in [(B256::ZERO, "eth"), (namehash("eth"), "team")] {
            genesis.send_call(registry, &IEns::setSubnodeOwnerCall { node, label: keccak256(label), owner }).await?;
        }
    }
    genesis
        .deploy_at_address(
            network.pool_manager,
            append_argument(read_creation_code(&uniswap, "PoolManager")?, owner),
            owner,
        )
        .await?;
    if !is_bare {
        genesis.deploy_own_contracts().await?;
    }
    genesis.finalize_blocks().await
}

impl Genesis<'_> {
    async fn deploy_usdc(&self, files: &Path) -> Result<()> {
        let (usdc, owner, name) =
            (self.chain.network.assets.get_usdc().address, self.owner, self.chain.network.usdc_domain.name.clone());
        self.deploy_at_address(SIGNATURE_CHECKER, read_creation_code(files, "SignatureChecker")?, owner).await?;
        self.deploy_at_address(USDC_CODE, read_creation_code(files, "FiatTokenV2_2")?, owner).await?;
        super::fund_account(&self.chain.rpc, PROXY_ADMIN).await?;
        call_anvil_method(&self.chain.rpc, "anvil_impersonateAccount", json!([PROXY_ADMIN])).await?;
        self.deploy_at_address(
            usdc,
            append_argument(read_creation_code(files, "FiatTokenProxy")?, USDC_CODE),
            PROXY_ADMIN,
        )
        .await?;
        let (symbol, currency) = ("USDC".to_owned(), "USD".to_owned());
        let first = initializeCall {
            name: name.clone(),
            symbol: symbol.clone(),
            currency,
            decimals: 6,
            masterMinter: owner,
            pauser: owner,
            blacklister: owner,
            owner,
        };
        self.send_call(usdc, &first).await?;
        self.send_call(usdc, &initializeV2Call { name }).await?;
        self.send_call(usdc, &initializeV2_1Call { lostAndFound: owner }).await?;
        self.send_call(usdc, &initializeV2_2Call { blacklist: Vec::new(), symbol }).await?;
        self.send_call(usdc, &configureMinterCall { minter: owner, allowance: U256::MAX }).await
    }

    async fn deploy_own_contracts(&self) -> Result<()> {
        let (seeder, pool) = (get_demo_contract("PoolSeeder"), build_demo_pool(self.chain.network));
        for contract in self.chain.deployment.contracts.iter().chain([&*DEMO_USD, &seeder]) {
            let draft = contract.build_deployment();
            self.send_transaction(self.owner, draft.to, draft.data).await?;
        }
        for _ in 0..2 {
            self.send_call(DEMO_USD.address, &IToken::faucetCall { to: self.owner, amount: MILLION }).await?;
        }
        for token in [pool.token0, pool.token1] {
            self.send_call(token, &IToken::approveCall { spender: seeder.address, value: MILLION }).await?;
        }
        self.send_call(seeder.address, &IPoolSeeder::seedCall { pool, amount0: MILLION, amount1: MILLION }).await
    }

    /// Deploys at address `at`: sets `creation_code` as its code, runs it, and replaces it with the returned code.
    async fn deploy_at_address(&self, at: Address, creation_code: Bytes, deployer: Address) -> Result<()> {
        let rpc = &self.chain.rpc;
        call_anvil_method(rpc, "anvil_setCode", json!([at, creation_code])).await?;
        let code: Bytes = rpc.call_method("eth_call", json!([{"from": deployer, "to": at}, "latest"])).await?;
        self.send_transaction(deployer, at, Bytes::new()).await?;
        call_anvil_method(rpc, "anvil_setCode", json!([at, code])).await
    }

    async fn send_call(&self, to: Address, call: &impl SolCall) -> Result<()> {
        self.send_transaction(self.owner, to, call.abi_encode().into()).await
    }

    async fn send_transaction(&self, from: Address, to: Address, data: Bytes) -> Result<()> {
        let transaction = json!([{"from": from, "to": to, "data": data, "gas": U64::from(15_000_000)}]);
        self.chain
            .wait_for_receipt(self.chain.rpc.call_method("eth_sendTransaction", transaction).await?)
            .await
            .map(drop)
    }

    /// Code that was set directly belongs to no block until another is mined, and the finalized block trails by two.
    async fn finalize_blocks(&self) -> Result<()> {
        call_anvil_method(&self.chain.rpc, "anvil_mine", json!([3, 0])).await
    }
}

/// Reads a Hardhat, Truffle or Foundry artifact, and links Circle's signature checker, the only library used.
fn read_creation_code(directory: &Path, name: &str) -> Result<Bytes> {
    let artifact: Value = serde_json::from_slice(&std::fs::read(directory.join(format!("{name}.json")))?)?;
    let code = artifact["bytecode"]
        .as_str()
        .or(artifact["bytecode"]["object"].as_str())
        .context("the artifact has no bytecode")?;
    Ok(code.replace("__$715109b5d747ea58b675c6ea3f0dba8c60$__", &hex::encode(SIGNATURE_CHECKER)).parse()?)
}

fn append_argument(code: Bytes, argument: Address) -> Bytes {
    [&code[..], &argument.abi_encode()].concat().into()
}
