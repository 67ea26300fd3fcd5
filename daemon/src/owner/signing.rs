//! Executes a request with a key that this process holds.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use companion_api::owner::Step;
use companion_chain::wallet::Wallet;
use companion_runtime::guardrails::SignedGuardrails;
use companion_signer::sign_digest;

use super::request::Request;

impl Request {
    /// Executes every step with `wallet`, and passes progress messages to `report`. Returns any signed guardrails.
    pub(crate) async fn run_with_wallet(
        &mut self,
        wallet: &Wallet<'_>,
        mut report: impl FnMut(&str),
    ) -> Result<Option<SignedGuardrails>> {
        let (chain, account, mut guardrails) = (wallet.chain, wallet.get_address(), None);
        loop {
            self.track_transaction(chain, &HashSet::new()).await?;
            ensure!(
                self.last_attempt.is_none(),
                "the transaction did not go through; check the account in an explorer"
            );
            match self.get_next_step(chain, account).await? {
                Step::Done => return Ok(guardrails),
                Step::Waiting { .. } => tokio::time::sleep(std::time::Duration::from_millis(200)).await,
                Step::Transaction { words, transaction } => {
                    report(&words);
                    let hash = wallet.submit_transaction(transaction).await?;
                    report(&format!("  Sent as {hash}"));
                    chain.wait_for_receipt(hash).await?;
                    self.record_sent(hash);
                }
                Step::Signature { typed_data, .. } => {
                    let signature = sign_digest(&wallet.signer, typed_data.eip712_signing_hash()?);
                    guardrails = self.record_signature(chain, account, signature).await?;
                }
            }
        }
    }
}
