//! One version of our contracts at its CREATE2 addresses, which are the same on every chain.

use std::sync::LazyLock;

use alloy::primitives::{Address, B256, Bytes, address};
use alloy::sol_types::{Eip712Domain, eip712_domain};
use serde::Deserialize;

use crate::transaction::TransactionRequest;

/// The CREATE2 factory that most chains have.
pub const DEPLOYER: Address = address!("4e59b44847b379578588920cA78FbF26c0B4956C");

static VERSION_1: LazyLock<Deployment> =
    LazyLock::new(|| Deployment::from_artifacts(include_str!("../../../../contracts/artifacts/core.json")));

/// The contracts that a home's tree lives in. A home is bound to one by its controller.
#[derive(Debug)]
pub struct Deployment {
    /// All of them, in the order of deployment.
    pub contracts: Vec<Contract>,
    /// Stores the trees and executes intents.
    pub controller: Address,
    /// The read-only views.
    pub lens: Address,
    /// Resolves ENS names to vaults.
    pub name_resolver: Address,
}

/// A contract at its CREATE2 address.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contract {
    /// The contract's name in Solidity.
    pub name: String,
    /// Its address, which is the same on every chain.
    pub address: Address,
    /// The hash of its runtime code; not recorded for demo contracts, which hold nothing of value.
    pub code_hash: Option<B256>,
    /// The linked creation code, with its constructor arguments.
    pub init_code: Bytes,
}

impl Deployment {
    /// The deployment that a new home uses.
    pub fn get_current() -> &'static Self {
        &VERSION_1
    }

    /// The deployment with this `controller`, if this release knows it.
    pub fn find_by_controller(controller: Address) -> Option<&'static Self> {
        Some(&*VERSION_1).filter(|deployment| deployment.controller == controller)
    }

    /// The EIP-712 domain of intents and of the owner's messages on `chain_id`.
    pub fn build_domain(&self, chain_id: u64) -> Eip712Domain {
        eip712_domain! { name: "Companion", version: "1", chain_id: chain_id, verifying_contract: self.controller, }
    }

    fn from_artifacts(json: &str) -> Self {
        let contracts: Vec<Contract> = serde_json::from_str(json).expect("artifacts are generated");
        let [controller, lens, name_resolver] = ["Controller", "Lens", "NameResolver"]
            .map(|name| contracts.iter().find(|it| it.name == name).expect("the artifacts have this contract").address);
        Self { contracts, controller, lens, name_resolver }
    }
}

impl Contract {
    /// The transaction that deploys it. Anyone may send it.
    pub fn build_deployment(&self) -> TransactionRequest {
        TransactionRequest::new(DEPLOYER, [&B256::ZERO[..], &self.init_code].concat().into())
    }
}
