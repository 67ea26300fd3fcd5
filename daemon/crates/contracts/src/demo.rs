//! The valueless contracts of demos and local chains, and their pool.

use std::sync::LazyLock;

use alloy::primitives::aliases::{I24, U24};
use alloy::primitives::{Address, B256, Bytes};

use crate::deployment::{Contract, DEPLOYER};
use crate::network::Network;
use crate::v1::Pool;

/// The fee tier of the demo pool, and the default of any other, in millionths.
pub const DEFAULT_FEE: u32 = 3000;

/// The test token.
pub static DEMO_USD: LazyLock<Contract> = LazyLock::new(|| get_demo_contract("DemoUsd"));

/// One of the helper contracts for demos and local chains.
pub fn get_demo_contract(name: &str) -> Contract {
    let codes: std::collections::HashMap<&str, &str> =
        serde_json::from_str(include_str!("../../../../contracts/artifacts/demo.json"))
            .expect("artifacts are generated");
    let init_code: Bytes = codes[name].parse().expect("artifacts are generated");
    Contract {
        name: name.into(),
        address: DEPLOYER.create2_from_code(B256::ZERO, &init_code),
        code_hash: None,
        init_code,
    }
}

/// The pool of USDC and DEMO-USD.
pub fn build_demo_pool(network: &Network) -> Pool {
    build_usdc_pool(network, DEMO_USD.address)
}

/// The pool of USDC and `other` at `DEFAULT_FEE`, without a price band.
pub fn build_usdc_pool(network: &Network, other: Address) -> Pool {
    let usdc = network.assets.get_usdc().address;
    let (token0, token1) = (usdc.min(other), usdc.max(other));
    Pool {
        manager: network.pool_manager,
        token0,
        token1,
        fee: U24::from(DEFAULT_FEE),
        tickSpacing: I24::unchecked_from(60),
        ..Pool::default()
    }
}
