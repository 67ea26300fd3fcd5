//! Building and signing EIP-1559 transactions.

use alloy::consensus::{SignableTransaction, TxEip1559, TxEnvelope};
use alloy::eips::Encodable2718;
use alloy::primitives::{Address, B256, Bytes, U64, U256};
use alloy::signers::SignerSync;
use alloy::signers::local::Secp256k1Signer;
use alloy::sol_types::SolCall;
use companion_core::ledger::outbox::{Call, Fees};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A transaction before gas and fees are known.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TransactionRequest {
    /// The contract or recipient.
    #[schemars(with = "String")]
    pub to: Address,
    /// The calldata.
    #[schemars(with = "String")]
    pub data: Bytes,
    /// Wei to send along.
    #[schemars(with = "String")]
    pub value: U256,
    /// The gas limit, where a node's estimate would be too low.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub gas: Option<U64>,
    /// The nonce, where an earlier attempt may still be mined and only one of the two must be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub nonce: Option<U64>,
}

impl TransactionRequest {
    /// A transaction with `data` and no ether.
    pub fn new(to: Address, data: Bytes) -> Self {
        Self { to, data, value: U256::ZERO, gas: None, nonce: None }
    }

    /// A contract call without ether.
    pub fn from_call(to: Address, call: &impl SolCall) -> Self {
        Self::new(to, call.abi_encode().into())
    }
}

/// Signs an EIP-1559 transaction. Returns its hash and its bytes.
pub fn sign_transaction(
    signer: &Secp256k1Signer,
    chain_id: u64,
    nonce: u64,
    call: &Call,
    value: U256,
    fees: Fees,
) -> (B256, Bytes) {
    let transaction = TxEip1559 {
        chain_id,
        nonce,
        gas_limit: call.gas,
        max_fee_per_gas: fees.max,
        max_priority_fee_per_gas: fees.tip,
        to: call.to.into(),
        value,
        input: call.data.clone(),
        ..TxEip1559::default()
    };
    let signature = signer.sign_hash_sync(&transaction.signature_hash()).expect("a valid key signs any digest");
    let signed = TxEnvelope::from(transaction.into_signed(signature));
    (*signed.tx_hash(), signed.encoded_2718().into())
}
