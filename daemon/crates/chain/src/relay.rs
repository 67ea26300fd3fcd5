//! Batches signed intents into one transaction, and classifies the node's response to its broadcast.

use alloy::primitives::{Address, B256, Bytes, U64, U128};
use alloy::sol_types::SolCall;
use companion_contracts::v1::IController::{executeBatchCall, executeCall};
use companion_contracts::v1::{self as abi, SignedIntent};
use companion_core::gas::SWEEP_STIPEND_GAS;
use companion_core::ledger::outbox::Call;
use companion_core::text::quote_text;
use companion_core::tree::Block;
use serde_json::json;

use super::rpc::RpcError;
use super::{Chain, format_revert, pin_block};

/// Estimated gas of the intents in one transaction. With headroom, that stays under the cap on a transaction.
pub const MAX_BATCH_GAS: u64 = 11_000_000;
/// EIP-7825.
const MAX_TRANSACTION_GAS: u64 = 1 << 24;

/// The result of simulating a batch of intents.
#[derive(Debug)]
pub struct RelayPlan {
    /// The transaction for the intents that would succeed, if any would.
    pub call: Option<Call>,
    /// The keys of the intents that would succeed, with the gas that each used.
    pub batch_items: Vec<(B256, u64)>,
    /// The keys of the intents that would revert, with the reason.
    pub rejected: Vec<(B256, String)>,
    /// The tip that the node suggests.
    pub tip: u128,
}

/// A node's response to a broadcast.
#[derive(Debug, PartialEq, Eq)]
pub enum BroadcastResult {
    /// The node accepted the transaction, already had it, or saw its nonce used. The next snapshot shows which.
    Accepted,
    /// The node requires higher fees.
    Underpriced,
    /// Any other error, which may be transient.
    Rejected(String),
}

impl Chain {
    /// Simulates intents at a block, in one round trip.
    pub async fn plan_relay(
        &self,
        from: Address,
        intents: Vec<SignedIntent>,
        block: &Block,
    ) -> Result<RelayPlan, RpcError> {
        let all = executeBatchCall { batch: intents };
        let call = json!({"from": from, "to": self.deployment.controller, "data": Bytes::from(all.abi_encode()), "gas": U64::from(MAX_TRANSACTION_GAS)});
        let [outcomes, tip] = self
            .rpc
            .send_batch([("eth_call", json!([call, pin_block(block)])), ("eth_maxPriorityFeePerGas", json!([]))])
            .await?;
        let mut plan = RelayPlan {
            call: None,
            batch_items: Vec::new(),
            rejected: Vec::new(),
            tip: tip.parse_result::<U128>()?.to(),
        };
        let mut batch = Vec::new();
        for (signed, outcome) in all.batch.into_iter().zip(outcomes.decode_return::<executeBatchCall>()?) {
            if outcome.succeeded {
                plan.batch_items.push((signed.intent.key, outcome.gasUsed.saturating_to::<u32>().into()));
                batch.push(signed);
            } else {
                plan.rejected.push((signed.intent.key, format_revert(&outcome.revertData)));
            }
        }
        let has_sweeps = batch.iter().any(|signed| signed.intent.action == abi::Action::Reclaim as u8);
        let data = match <[SignedIntent; 1]>::try_from(batch) {
            Ok([signed]) => executeCall { signed }.abi_encode(),
            Err(batch) if batch.is_empty() => return Ok(plan),
            Err(batch) => executeBatchCall { batch }.abi_encode(),
        };
        // The state will differ a little: a balance may have become zero, or a day may have rolled over.
        let execution_gas: u64 = plan.batch_items.iter().map(|(_, gas)| gas + gas / 5 + 25_000).sum();
        let gas =
            (21_000 + 16 * data.len() as u64 + execution_gas + if has_sweeps { SWEEP_STIPEND_GAS } else { 50_000 })
                .min(MAX_TRANSACTION_GAS);
        plan.call = Some(Call { to: self.deployment.controller, data: data.into(), gas });
        Ok(plan)
    }

    /// Broadcasts the signed transaction `raw`.
    pub async fn broadcast_transaction(&self, raw: &Bytes) -> Result<BroadcastResult, RpcError> {
        match self.rpc.call_method::<B256>("eth_sendRawTransaction", json!([raw])).await {
            Ok(_) => Ok(BroadcastResult::Accepted),
            Err(RpcError::Node { message, .. }) => Ok(classify_broadcast_error(message)),
            Err(error) => Err(error),
        }
    }
}

/// Whether `call` relays intents, which expire, unlike a refund or a checkpoint.
pub fn has_intents(call: &Call) -> bool {
    [executeCall::SELECTOR, executeBatchCall::SELECTOR].iter().any(|selector| call.data.starts_with(selector))
}

/// Classifies a broadcast error by `message`, because nodes use the same codes for rejections and for outages.
fn classify_broadcast_error(message: String) -> BroadcastResult {
    let lower = message.to_lowercase().replace(' ', "");
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    if contains_any(&["alreadyknown", "alreadyimported", "knowntransaction", "noncetoolow", "oldnonce"]) {
        BroadcastResult::Accepted
    } else if contains_any(&["underpriced", "feetoolow", "basefee", "pricetoolow", "replacementnotallowed"]) {
        BroadcastResult::Underpriced
    } else {
        BroadcastResult::Rejected(quote_text(&message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn broadcast_errors_are_classified() {
        for message in
            ["already known", "nonce too low: next nonce 5, tx nonce 4", "transaction already imported", "AlreadyKnown"]
        {
            assert_eq!(classify_broadcast_error(message.into()), BroadcastResult::Accepted, "{message}");
        }
        for message in ["replacement transaction underpriced", "max fee per gas less than block base fee", "FeeTooLow"]
        {
            assert_eq!(classify_broadcast_error(message.into()), BroadcastResult::Underpriced, "{message}");
        }
        let delegated = classify_broadcast_error("in-flight transaction limit reached for delegated accounts".into());
        assert!(matches!(delegated, BroadcastResult::Rejected(_)));
    }
}
