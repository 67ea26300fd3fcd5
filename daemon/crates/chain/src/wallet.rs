//! A plain wallet that sends one transaction and waits for it: for owners, deployments and the demo seller.

use std::time::Duration;

use alloy::network::{AnyTransactionReceipt, ReceiptResponse};
use alloy::primitives::{Address, B256, U64, U128, U256};
use alloy::providers::Provider;
use alloy::signers::local::Secp256k1Signer;
use anyhow::{Context, Result, anyhow, bail, ensure};
use companion_contracts::transaction::{TransactionRequest, sign_transaction};
use companion_core::asset::format_ether;
use companion_core::ledger::outbox::{Call, Fees};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::rpc::RpcError;
use super::{Chain, build_block_request};

const RECEIPT_TIMEOUT: Duration = Duration::from_secs(300);

/// A signer bound to a chain.
pub struct Wallet<'a> {
    /// The chain that it sends transactions to.
    pub chain: &'a Chain,
    /// The signing key.
    pub signer: Secp256k1Signer,
}

/// A mined transaction of any type.
pub type Receipt = AnyTransactionReceipt;

impl Chain {
    /// The gas that a transaction needs now, or why it would fail.
    pub async fn estimate_gas(
        &self,
        from: Address,
        TransactionRequest { to, data, value, .. }: &TransactionRequest,
    ) -> Result<u64> {
        let request = json!([{"from": from, "to": to, "data": data, "value": value}]);
        let gas: U64 = self.rpc.call_method("eth_estimateGas", request).await.map_err(|error| {
            match error.get_revert_reason() {
                Some(reason) => anyhow!("the chain refuses this: {reason}"),
                None => error.into(),
            }
        })?;
        Ok(gas.to())
    }

    /// The base fee and the tip that the node suggests, in wei per gas.
    pub async fn get_gas_prices(&self) -> Result<(u128, u128), RpcError> {
        let [head, tip] =
            self.rpc.send_batch([build_block_request("latest"), ("eth_maxPriorityFeePerGas", json!([]))]).await?;
        Ok((head.parse_block()?.base_fee, tip.parse_result::<U128>()?.to()))
    }

    /// The balance of `account`, in wei.
    pub async fn get_ether_balance(&self, account: Address) -> Result<U256, RpcError> {
        Ok(self.rpc.provider.get_balance(account).await?)
    }

    /// Waits until a transaction is in a block that the node serves.
    pub async fn wait_for_receipt(&self, hash: B256) -> Result<Receipt> {
        let (started, mut interval) = (Instant::now(), Duration::from_millis(if self.is_devnet { 2 } else { 200 }));
        while started.elapsed() < RECEIPT_TIMEOUT {
            let responses = self
                .rpc
                .send_batch([("eth_getTransactionReceipt", json!([hash])), build_block_request("latest")])
                .await;
            // Some chains give a receipt ahead of its block, while reads still show the state before it.
            if let Ok([receipt, head]) = responses
                && let (Ok(Some(receipt)), Ok(head)) = (receipt.parse_result::<Option<Receipt>>(), head.parse_block())
                && receipt.block_number.is_some_and(|number| number <= head.number)
            {
                ensure!(receipt.status(), "transaction {hash} was mined and reverted");
                return Ok(receipt);
            }
            sleep(interval).await;
            interval = (interval * 3 / 2).min(Duration::from_secs(1));
        }
        bail!("transaction {hash} was sent but is not mined yet; check it in an explorer before sending it again")
    }
}

impl Wallet<'_> {
    /// The key's address.
    pub fn get_address(&self) -> Address {
        self.signer.address()
    }

    /// Sends a transaction and waits for it. One that would revert is not sent.
    pub async fn send_and_confirm(&self, request: TransactionRequest) -> Result<Receipt> {
        self.chain.wait_for_receipt(self.submit_transaction(request).await?).await
    }

    /// Sends a transaction without waiting for it.
    pub async fn submit_transaction(&self, request: TransactionRequest) -> Result<B256> {
        let (chain, from) = (self.chain, self.get_address());
        let nonce = async { chain.rpc.provider.get_transaction_count(from).pending().await.map_err(RpcError::from) };
        let (gas, prices, nonce, balance) = tokio::join!(
            chain.estimate_gas(from, &request),
            chain.get_gas_prices(),
            nonce,
            chain.get_ether_balance(from)
        );
        let (balance, (base_fee, tip)) = (balance?, prices?);
        ensure!(
            balance > request.value,
            "{from} has {}, too little for this and its gas; send it ether",
            format_ether(balance)
        );
        let call =
            Call { to: request.to, data: request.data, gas: request.gas.map_or(gas? * 6 / 5, |limit| limit.to()) };
        let fees = Fees::from_base_fee(base_fee, tip, u128::MAX);
        let shortfall = (fees.compute_max_cost(call.gas) + request.value).saturating_sub(balance);
        let fees = fees.reduce_by_shortfall(call.gas, shortfall, base_fee).with_context(|| {
            format!("{from} is short of {} for this transaction; send it ether", format_ether(shortfall))
        })?;
        let nonce = request.nonce.map_or(nonce?, |nonce| nonce.to());
        let (hash, raw) = sign_transaction(&self.signer, chain.network.chain_id, nonce, &call, request.value, fees);
        match chain.rpc.call_method::<B256>("eth_sendRawTransaction", json!([raw])).await {
            Ok(_) => Ok(hash),
            Err(error) => bail!("sending {hash} failed: {error}; check that it was not mined before you try again"),
        }
    }
}
