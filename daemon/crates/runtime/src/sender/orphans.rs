//! Refunds from orphaned ephemeral accounts, which belong to no operation.

use std::sync::atomic::Ordering::SeqCst;

use companion_chain::{build_call_request, pin_block};
use companion_contracts::standards::IToken;
use companion_contracts::transaction::TransactionRequest;
use companion_core::error::Result;
use companion_store::journal::Write;

use super::{Round, Sender};

const ORPHANS_PER_ROUND: u32 = 100;

impl Sender {
    /// After a lost journal, refunds the balances of ephemeral accounts, whose purchases can no longer be delivered.
    pub(super) async fn refund_orphaned_accounts(&mut self, round: &Round) -> Result<()> {
        self.has_orphans |= self.handle.may_have_orphans.swap(false, SeqCst);
        if !self.has_orphans {
            return Ok(());
        }
        let (mut orphans, busy) = (
            self.journal.list_orphaned_accounts(ORPHANS_PER_ROUND).await?,
            self.outbox.get_blocked_items(round.account),
        );
        self.has_orphans = !orphans.is_empty();
        let head = &round.tree.block;
        orphans.retain(|it| it.block <= head.number && !busy.contains(&it.key) && !self.deferred.contains_key(&it.key));
        let requests = orphans.iter().map(|it| {
            build_call_request(it.asset, &IToken::balanceOfCall { account: it.counterparty }, pin_block(head))
        });
        for (funding, response) in
            orphans.iter().zip(self.chain.rpc.send_requests(&requests.collect::<Vec<_>>()).await?)
        {
            if response.decode_return::<IToken::balanceOfCall>()? < funding.amount {
                self.journal.enqueue_writes([Write::EphemeralAccountEmptied(funding.counterparty)]);
            } else {
                let refund = self.keys.sign_refund(funding);
                self.send_call(
                    round,
                    &[funding.key],
                    TransactionRequest::from_call(funding.asset, &refund.message.build_settle_call(refund.signature)),
                )
                .await?;
            }
        }
        Ok(())
    }
}
