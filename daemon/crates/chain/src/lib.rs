//! All access to Ethereum nodes. It does not depend on operations or the journal.

mod changes;

mod gas;
pub mod logs;
pub mod names;
pub mod relay;
pub mod rpc;
pub mod schedules;
pub mod snapshot;
pub mod trees;
pub mod wallet;

use alloy::network::AnyRpcHeader;
use alloy::primitives::{Address, B256, Bytes, Signature, U256, keccak256};
use alloy::sol_types::{Eip712Domain, SolCall, SolInterface, decode_revert_reason};
use companion_contracts::deployment::{Contract, Deployment};
use companion_contracts::network::{DEV_CHAIN_ID, Network};
use companion_contracts::standards::IERC1271;
use companion_contracts::v1::IErrors::IErrorsErrors;
use companion_core::text::quote_text;
use companion_core::tree::Block;
use serde_json::{Value, json};

use self::rpc::{Request, Rpc, RpcError, RpcResponse};

/// A client for one network.
pub struct Chain {
    /// The JSON-RPC client.
    pub rpc: Rpc,
    /// The manifest.
    pub network: &'static Network,
    /// The contracts that it reads and calls.
    pub deployment: &'static Deployment,
    /// Whether it is a local chain that mines each transaction at once and costs nothing to poll. A node on this
    /// machine that serves a public network is not.
    pub is_devnet: bool,
}

/// The deployment state of the core contracts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeploymentStatus {
    /// All contracts are deployed, with the code that this build expects.
    Complete,
    /// At least one contract is not deployed.
    Missing,
    /// The named contract has unexpected code, so nothing on this node can be trusted.
    CodeMismatch(String),
}

impl Chain {
    /// `deployment` on `network`, through the nodes of `rpc`, each of which must serve that network.
    pub fn new(rpc: Rpc, network: &'static Network, deployment: &'static Deployment) -> Self {
        let rpc = rpc.with_chain_id(network.chain_id);
        Self { rpc, network, deployment, is_devnet: network.chain_id == DEV_CHAIN_ID }
    }

    /// The EIP-712 domain of intents and of the owner's messages.
    pub fn get_controller_domain(&self) -> Eip712Domain {
        self.deployment.build_domain(self.network.chain_id)
    }

    /// Those of `contracts` that have no code yet, in the same order.
    pub async fn list_missing_contracts<'c>(&self, contracts: &'c [Contract]) -> Result<Vec<&'c Contract>, RpcError> {
        let codes = self.get_codes(contracts.iter().map(|contract| contract.address)).await?;
        Ok(contracts.iter().zip(codes).filter_map(|(contract, code)| code.is_empty().then_some(contract)).collect())
    }

    /// One client per RPC node, the one in use first.
    pub fn split_by_node(&self) -> Vec<Self> {
        self.rpc.split_by_node().into_iter().map(|rpc| Self { rpc, ..*self }).collect()
    }

    /// The block explorer's URL, unless the chain is a local one.
    pub fn get_explorer(&self) -> Option<&'static str> {
        self.network.explorer.as_deref().filter(|_| !self.is_devnet)
    }
    /// Compares the code at each of our addresses with this build's.
    pub async fn check_deployment(&self) -> Result<DeploymentStatus, RpcError> {
        let codes = self.get_codes(self.deployment.contracts.iter().map(|contract| contract.address)).await?;
        let is_foreign =
            |(contract, code): &(&Contract, &Bytes)| !code.is_empty() && Some(keccak256(code)) != contract.code_hash;
        Ok(match self.deployment.contracts.iter().zip(&codes).find(is_foreign) {
            Some((contract, _)) => DeploymentStatus::CodeMismatch(format!("{} at {}", contract.name, contract.address)),
            None if codes.iter().any(|code| code.is_empty()) => DeploymentStatus::Missing,
            None => DeploymentStatus::Complete,
        })
    }

    /// The code at each address.
    pub async fn get_codes(&self, addresses: impl Iterator<Item = Address>) -> Result<Vec<Bytes>, RpcError> {
        let requests: Vec<Request> = addresses.map(|address| ("eth_getCode", json!([address, "latest"]))).collect();
        self.rpc.send_requests(&requests).await?.into_iter().map(RpcResponse::parse_result).collect()
    }

    /// The latest block.
    pub async fn get_head(&self) -> Result<Block, RpcError> {
        let [head] = self.rpc.send_batch([build_block_request("latest")]).await?;
        head.parse_block()
    }

    /// Calls a contract at the latest block.
    pub async fn call_view<C: SolCall>(&self, to: Address, call: &C) -> Result<C::Return, RpcError> {
        let [response] = self.rpc.send_batch([build_call_request(to, call, json!("latest"))]).await?;
        response.decode_return::<C>()
    }

    /// The signature as the contracts accept it, if `signer`, an EOA or an ERC-1271 wallet, signed the digest.
    pub async fn verify_signature(
        &self,
        signer: Address,
        digest: B256,
        signature: Bytes,
    ) -> Result<Option<Bytes>, RpcError> {
        // Some wallets give `v` as 0 or 1, which the contracts refuse.
        let plain = Signature::from_raw(&signature).ok().map(Signature::normalized_s);
        if let Some(plain) = plain.filter(|plain| plain.recover_address_from_prehash(&digest).ok() == Some(signer)) {
            return Ok(Some(plain.as_bytes().into()));
        }
        let call = IERC1271::isValidSignatureCall { digest, signature };
        let [response] = self.rpc.send_batch([build_call_request(signer, &call, json!("latest"))]).await?;
        let returned = match response.parse_result::<Bytes>() {
            Err(error) if error.is_revert() => return Ok(None),
            // Any other error says nothing about the signature.
            returned => returned?,
        };
        let magic = IERC1271::isValidSignatureCall::abi_decode_returns(&returned);
        Ok(magic.is_ok_and(|magic| magic == IERC1271::isValidSignatureCall::SELECTOR).then_some(call.signature))
    }
}

impl RpcResponse {
    /// The result of `eth_getBlockByNumber`.
    pub fn parse_block(self) -> Result<Block, RpcError> {
        let header: Option<AnyRpcHeader> = self.parse_result()?;
        let header =
            header.ok_or_else(|| RpcError::Unavailable("the node lacks a block that it should have".into()))?;
        let base_fee = header.base_fee_per_gas.unwrap_or_default().into();
        Ok(Block { number: header.number, hash: header.hash, timestamp: header.timestamp, base_fee })
    }

    /// The result of `eth_call`.
    pub fn decode_return<C: SolCall>(self) -> Result<C::Return, RpcError> {
        C::abi_decode_returns(&self.parse_result::<Bytes>()?).map_err(|_| RpcError::from_malformed_response())
    }
}

impl RpcError {
    /// Why a call reverted, if it did.
    pub fn get_revert_reason(&self) -> Option<String> {
        match self {
            Self::Node { revert_data: Some(data), .. } => Some(format_revert(data)),
            _ => None,
        }
    }
}

/// Builds an `eth_getBlockByNumber` request for `block`, a tag or a number.
pub fn build_block_request(block: impl serde::Serialize) -> Request {
    ("eth_getBlockByNumber", json!([block, false]))
}

/// Builds an `eth_call` request to contract `to` at `block`.
pub fn build_call_request(to: Address, call: &impl SolCall, block: Value) -> Request {
    ("eth_call", json!([{"to": to, "data": Bytes::from(call.abi_encode())}, block]))
}

/// Pins a read to one block, so that a reorg or a lagging node gives an error instead of other state.
pub fn pin_block(block: &Block) -> Value {
    json!({ "blockHash": block.hash })
}

/// Formats the revert `data` as the contract's error name with its values.
pub fn format_revert(data: &[u8]) -> String {
    let ours = IErrorsErrors::abi_decode(data).ok().and_then(|error| {
        let Value::Object(named) = json!(error) else { return None };
        let (name, fields) = named.into_iter().next()?;
        let fields = fields
            .as_object()
            .into_iter()
            .flatten()
            .map(|(field, value)| format!("{field}: {}", format_error_value(value)));
        Some(format!("{name}({})", fields.collect::<Vec<_>>().join(", ")))
    });
    ours.or_else(|| decode_revert_reason(data).map(|reason| quote_text(&reason))).unwrap_or_else(|| "no reason".into())
}

/// Numbers serialise as short hex; addresses and hashes keep that form.
fn format_error_value(value: &Value) -> String {
    match value.as_str() {
        Some(hex) if hex.len() < 42 => hex.parse::<U256>().map_or(hex.into(), |it| it.to_string()),
        // Longer than a hash, it is a token's own revert.
        Some(text) if text.len() > 66 => hex::decode(&text[2..]).map_or(text.into(), |data| format_revert(&data)),
        Some(text) => text.to_owned(),
        None => value.to_string(),
    }
}
