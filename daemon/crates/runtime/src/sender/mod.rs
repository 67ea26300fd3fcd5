//! The one owner of the operator's nonces. It simulates, assigns, signs, stores, and only then broadcasts.

pub mod checkpoints;
mod orphans;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use alloy::primitives::{B256, Bytes, U256};
use companion_chain::Chain;
use companion_chain::relay::{BroadcastResult, MAX_BATCH_GAS, has_intents};
use companion_chain::rpc::RpcError;
use companion_chain::wallet::Receipt;
use companion_contracts::transaction::TransactionRequest;
use companion_core::error::{ApiError, Code, Result};
use companion_core::ledger::outbox::{Call, Fees, Outbox, ResendAction, ResendIntervals, Transaction};
use companion_core::ledger::{Account, get_due_refund};
use companion_core::operation::Operation;
use companion_core::policy::build_gas_shortfall_error;
use companion_core::tree::{Block, Tree};
use companion_signer::Keys;
use companion_store::journal::{Journal, Stored, Write};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::sleep;

use self::checkpoints::{CheckpointState, CheckpointSummary};
use crate::history::History;
use crate::polls::PollScheduler;
use crate::shared_ledger::SharedLedger;
use crate::{Runtime, Settings};

/// While a transaction is in flight, the next one is delayed this long, so that a burst is batched.
const BATCH_DELAY: Duration = Duration::from_millis(20);

const MIN_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(4);

/// The handle through which other services wake the sender and read its state.
#[derive(Default)]
pub struct SenderHandle {
    /// Notified when there may be something to send.
    pub(crate) signal: Notify,
    /// Whether the journal may list a new orphaned ephemeral account, which belongs to no operation.
    pub(crate) may_have_orphans: AtomicBool,
    checkpoint_summary: Mutex<Option<CheckpointSummary>>,
}

impl SenderHandle {
    /// The gas usage of checkpoints, if this daemon sends them.
    pub fn get_checkpoint_summary(&self) -> Option<CheckpointSummary> {
        *self.checkpoint_summary.lock()
    }
}

struct Sender {
    settings: Arc<Settings>,
    chain: Arc<Chain>,
    journal: Arc<Journal>,
    keys: Arc<Keys>,
    ledger: Arc<SharedLedger>,
    polls: Arc<PollScheduler>,
    history: Arc<History>,
    handle: Arc<SenderHandle>,
    outbox: Outbox,
    resend_intervals: ResendIntervals,
    /// The ids of batch items that could not be sent, each with the head of its last attempt.
    deferred: HashMap<B256, Block>,
    checkpoints: CheckpointState,
    receipts_block_hash: B256,
    has_orphans: bool,
}

/// The snapshot that one round of work is based on.
struct Round {
    tree: Arc<Tree>,
    account: Account,
}

/// Runs the sender in an endless loop. A read-only daemon never starts it, so it rebroadcasts nothing.
pub async fn run_sender(runtime: Arc<Runtime>) -> Result<()> {
    let outbox = Outbox::new(runtime.journal.load_transactions().await?);
    let network = runtime.chain.network;
    let rebroadcast_blocks = network.count_blocks(network.get_settlement_time());
    let mut sender = Sender {
        outbox,
        resend_intervals: ResendIntervals { rebroadcast_blocks, reprice_blocks: 3 * rebroadcast_blocks },
        deferred: HashMap::new(),
        checkpoints: CheckpointState::load(&runtime.journal).await?,
        receipts_block_hash: B256::ZERO,
        has_orphans: true,
        settings: runtime.settings.clone(),
        chain: runtime.chain.clone(),
        journal: runtime.journal.clone(),
        keys: runtime.keys.clone(),
        ledger: runtime.ledger.clone(),
        polls: runtime.polls.clone(),
        history: runtime.history.clone(),
        handle: runtime.sender.clone(),
    };
    let mut retry_delay = MIN_RETRY_DELAY;
    loop {
        sender.handle.signal.notified().await;
        // The follower reports outages, and its next poll wakes the sender.
        if let Err(error) = sender.run_round().await {
            tracing::debug!("the sender waits: {}", error.message);
            // An idle follower's next poll is too late for a transaction whose broadcast failed.
            if sender.has_in_flight() && sender.polls.subscribe_to_polls().borrow().error.is_none() {
                sleep(retry_delay).await;
                retry_delay = MAX_RETRY_DELAY.min(2 * retry_delay);
                sender.polls.request_poll();
            }
        } else {
            retry_delay = MIN_RETRY_DELAY;
        }
    }
}

impl Sender {
    async fn run_round(&mut self) -> Result<()> {
        if self.has_in_flight() {
            sleep(BATCH_DELAY).await;
        }
        // The nonce and the replay keys must come from one block, or a mined intent could appear both unused and not in
        // flight.
        let (round, mut due) = self.ledger.read_state(|ledger| {
            let round = Round {
                tree: ledger.get_fresh_tree(self.ledger.get_unix_time())?.clone(),
                account: ledger.get_operator_account(),
            };
            Ok::<_, ApiError>((round, ledger.list_relayable().cloned().collect::<Vec<_>>()))
        })?;
        self.resend_pending(&round, &due).await?;
        let (busy, head) = (self.outbox.get_blocked_items(round.account), round.tree.block);
        let retry_blocks = self.resend_intervals.rebroadcast_blocks;
        self.deferred.retain(|_, tried_at| {
            *tried_at == head || (1..retry_blocks).contains(&head.number.abs_diff(tried_at.number))
        });
        due.retain(|operation| {
            !busy.contains(&operation.header.id) && !self.deferred.contains_key(&operation.header.id)
        });
        sort_round_robin(&mut due);
        // A checkpoint after a payment would erase that payment from the schedule, which stands in for a lost journal.
        // One that fails must not delay the payments.
        let checkpoint_outcome = self.checkpoint_idle_vaults(&round).await;
        if !due.is_empty() {
            let (refunds, intents): (Vec<_>, Vec<_>) =
                self.journal.wait_until_stored(due).await.into_items().partition(|it| get_due_refund(it).is_some());
            self.relay_intents(&round, &intents).await?;
            for refund in refunds {
                self.relay_refund(&round, refund).await?;
            }
        }
        checkpoint_outcome?;
        self.refund_orphaned_accounts(&round).await?;
        if let Some(nonce) = self.outbox.find_nonce_gap(round.account) {
            self.send_transaction(&round, nonce, self.build_noop_call(), Vec::new()).await?;
        }
        self.process_receipts(&round).await
    }

    fn has_in_flight(&self) -> bool {
        self.outbox.list_in_flight(self.ledger.read_state(|ledger| ledger.get_operator_account())).next().is_some()
    }

    /// Rebroadcasts or reprices the transactions in flight that are due for it.
    async fn resend_pending(&mut self, round: &Round, due: &[Arc<Operation>]) -> Result<()> {
        let (head, ceiling) = (round.tree.block.number, self.settings.fee_ceiling);
        for (mut transaction, resend_action) in
            self.outbox.plan_resends(round.account, head, self.resend_intervals, self.get_market_fees(round), ceiling)
        {
            if let ResendAction::Reprice(fees) = resend_action {
                let is_due = |(id, _): &(B256, u64)| due.iter().any(|operation| operation.header.id == *id);
                // A transaction whose intents have all expired only blocks later nonces, so it becomes a no-op.
                if has_intents(&transaction.call) && !transaction.batch_items.iter().any(is_due) {
                    transaction.call = self.build_noop_call();
                }
                transaction = self.sign_transaction(Transaction { fees, priced_at: head, ..transaction });
            }
            self.broadcast_transaction(transaction, head).await?;
        }
        Ok(())
    }

    async fn relay_intents(&mut self, round: &Round, mut waiting: &[Stored<Arc<Operation>>]) -> Result<()> {
        let mut max_batch_size = waiting.len();
        let schedule = self.ledger.get_gas_schedule();
        while !waiting.is_empty() && self.outbox.find_free_nonce(round.account).is_some() {
            let mut gas = 0;
            let fitting = waiting.iter().take(max_batch_size).take_while(|operation| {
                gas += operation.action.as_ref().map_or(0, |action| schedule.estimate_action_limit(action));
                gas <= MAX_BATCH_GAS
            });
            let (batch, rest) = waiting.split_at(fitting.count().max(1));
            match self.relay_batch(round, batch).await {
                // One intent that fails the whole simulation must not fail the others, so the batch is halved.
                Err(RpcError::Node { .. }) if batch.len() > 1 => max_batch_size = batch.len() / 2,
                Err(error @ RpcError::Node { .. }) => {
                    self.defer_item(round, batch[0].header.id, build_not_settled_error(&error.to_string()));
                    waiting = rest;
                }
                outcome => waiting = outcome.map(|()| rest)?,
            }
        }
        Ok(())
    }

    async fn relay_batch(&mut self, round: &Round, batch: &[Stored<Arc<Operation>>]) -> Result<(), RpcError> {
        let mut intents = Vec::new();
        for operation in batch {
            match self.keys.sign_intent(operation, &round.tree) {
                Ok(intent) => intents.push(intent),
                Err(error) => self.defer_item(round, operation.header.id, error),
            }
        }
        let plan = self.chain.plan_relay(self.keys.get_operator_address(), intents, &round.tree.block).await?;
        self.ledger.update_state(|ledger| ledger.set_tip(plan.tip));
        for (id, reason) in plan.rejected {
            self.defer_item(round, id, build_not_settled_error(&reason));
        }
        let Some(call) = plan.call else { return Ok(()) };
        let is_included =
            |operation: &&Stored<Arc<Operation>>| plan.batch_items.iter().any(|(id, _)| *id == operation.header.id);
        let actions: Vec<_> =
            batch.iter().filter(is_included).filter_map(|operation| operation.action.as_ref()).collect();
        if let Err(error) = self.checkpoint_before_allocations(round, &actions).await {
            plan.batch_items.iter().for_each(|(id, _)| self.defer_item(round, *id, error.clone()));
            return Ok(());
        }
        match self.outbox.find_free_nonce(round.account) {
            Some(nonce) => self.send_transaction(round, nonce, call, plan.batch_items).await.map(drop),
            None => Ok(()),
        }
    }

    async fn relay_refund(&mut self, round: &Round, operation: Stored<Arc<Operation>>) -> Result<()> {
        let authorization = get_due_refund(&operation).expect("it was chosen for its refund");
        let refund = self.keys.sign_authorization(&operation, authorization, &round.tree)?;
        let request = TransactionRequest::from_call(
            self.chain.network.assets.get_usdc().address,
            &refund.message.build_settle_call(refund.signature),
        );
        Ok(self.send_call(round, &[operation.header.id], request).await.map(drop)?)
    }

    /// Sends `request` for the batch items `ids`. Returns its estimated gas, or `None` if it was deferred.
    async fn send_call(
        &mut self,
        round: &Round,
        ids: &[B256],
        request: TransactionRequest,
    ) -> Result<Option<u64>, RpcError> {
        let Some(nonce) = self.outbox.find_free_nonce(round.account) else { return Ok(None) };
        match self.chain.estimate_gas(self.keys.get_operator_address(), &request).await {
            Ok(gas) => {
                let call = Call { to: request.to, data: request.data, gas: gas + gas / 4 + 30_000 };
                let batch_items = ids.iter().map(|id| (*id, gas / ids.len() as u64)).collect();
                Ok(self.send_transaction(round, nonce, call, batch_items).await?.then_some(gas))
            }
            Err(error) => {
                ids.iter().for_each(|id| self.defer_item(round, *id, build_not_settled_error(&error.to_string())));
                Ok(None)
            }
        }
    }

    /// Returns whether the transaction was sent. Uses `nonce` only if the balance covers the maximum cost, so that a
    /// lack of ether leaves no nonce gap.
    async fn send_transaction(
        &mut self,
        round: &Round,
        nonce: u64,
        call: Call,
        batch_items: Vec<(B256, u64)>,
    ) -> Result<bool, RpcError> {
        let (fees, head) = (self.get_market_fees(round), round.tree.block.number);
        let shortfall = self.outbox.compute_shortfall(round.account, nonce, fees.compute_max_cost(call.gas));
        let (base_fee, ceiling) = (round.tree.block.base_fee, self.settings.fee_ceiling);
        let affordable = if base_fee > ceiling {
            Err(build_not_settled_error(&format!(
                "its base fee, {base_fee} wei, is above the maxFeePerGasWei of {ceiling}"
            )))
        } else {
            let reduced = fees.reduce_by_shortfall(call.gas, shortfall, base_fee);
            reduced.ok_or_else(|| build_gas_shortfall_error(self.keys.get_operator_address(), shortfall))
        };
        let fees = match affordable {
            Ok(fees) => fees,
            Err(error) => {
                batch_items.into_iter().for_each(|(id, _)| self.defer_item(round, id, error.clone()));
                return Ok(false);
            }
        };
        self.ledger.update_state(|ledger| batch_items.iter().for_each(|(id, _)| ledger.clear_relay_error(*id)));
        let (hashes, raw) = (Vec::new(), Bytes::new());
        let transaction = self.sign_transaction(Transaction {
            nonce,
            call,
            fees,
            priced_at: head,
            batch_items,
            hashes,
            raw,
            charged: false,
        });
        self.broadcast_transaction(transaction, head).await.map(|()| true)
    }

    fn sign_transaction(&mut self, mut transaction: Transaction) -> Transaction {
        let (hash, raw) = self.keys.sign_transaction(transaction.nonce, &transaction.call, transaction.fees);
        transaction.hashes.push(hash);
        transaction.raw = raw;
        self.record_transaction(transaction.clone());
        transaction
    }

    fn record_transaction(&mut self, transaction: Transaction) {
        self.journal.enqueue_writes([Write::Transaction(transaction.clone())]);
        self.outbox.insert_transaction(transaction);
    }

    async fn broadcast_transaction(&mut self, transaction: Transaction, head: u64) -> Result<(), RpcError> {
        let transaction = self.journal.wait_until_stored(transaction).await;
        let acceptance = self.chain.broadcast_transaction(&transaction.raw).await?;
        if let BroadcastResult::Rejected(reason) = &acceptance {
            tracing::warn!("the node refused transaction {}, which will be sent again: {reason}", transaction.nonce);
        }
        self.outbox.record_broadcast(transaction.nonce, head, acceptance == BroadcastResult::Underpriced);
        self.polls.request_poll();
        Ok(())
    }

    /// Charges the gas of mined transactions to their batch items, and deletes finalized transactions. Receipts are
    /// used for nothing else.
    async fn process_receipts(&mut self, round: &Round) -> Result<()> {
        if std::mem::replace(&mut self.receipts_block_hash, round.tree.block.hash) != round.tree.block.hash {
            let is_billed = |(id, _): &(B256, u64)| {
                self.ledger.read_state(|ledger| {
                    ledger.get_operation(*id).and_then(|it| it.state.as_admission()?.branch).is_some()
                })
            };
            let mined: Vec<_> = self
                .outbox
                .list_uncharged(round.account)
                .filter(|it| it.batch_items.iter().any(is_billed))
                .cloned()
                .collect();
            let hashes = mined.iter().flat_map(|transaction| &transaction.hashes);
            let requests: Vec<_> = hashes.map(|hash| ("eth_getTransactionReceipt", json!([hash]))).collect();
            let responses = self.chain.rpc.send_requests(&requests).await?;
            for receipt in responses.into_iter().filter_map(|response| response.parse_result::<Receipt>().ok()) {
                let Some(transaction) = mined.iter().find(|it| it.hashes.contains(&receipt.transaction_hash)) else {
                    continue;
                };
                let cost = U256::from(receipt.gas_used) * U256::from(receipt.effective_gas_price);
                let total_gas = U256::from(transaction.batch_items.iter().map(|(_, gas)| gas).sum::<u64>().max(1));
                self.ledger.update_state(|ledger| {
                    transaction
                        .batch_items
                        .iter()
                        .for_each(|(id, gas)| ledger.charge_gas(*id, cost * U256::from(*gas) / total_gas))
                });
                self.record_transaction(Transaction { charged: true, ..transaction.clone() });
            }
        }
        let final_nonce = self.polls.subscribe_to_polls().borrow().final_nonce.min(round.account.nonce);
        if self.outbox.prune_finalized(final_nonce) {
            self.journal.enqueue_writes([Write::PruneTransactions(final_nonce)]);
        }
        Ok(())
    }

    fn defer_item(&mut self, round: &Round, id: B256, error: ApiError) {
        let key =
            self.ledger.read_state(|ledger| ledger.get_operation(id).map(|operation| operation.header.key.clone()));
        tracing::debug_span!("operation", ?key)
            .in_scope(|| tracing::debug!(code = %error.code, "its relay is deferred"));
        self.deferred.insert(id, round.tree.block);
        self.ledger.update_state(|ledger| ledger.set_last_error(id, Some(error)));
    }

    fn get_market_fees(&self, round: &Round) -> Fees {
        let tip = self.ledger.read_state(|ledger| ledger.get_tip());
        Fees::from_base_fee(round.tree.block.base_fee, tip, self.settings.fee_ceiling)
    }

    /// A call that only consumes a nonce.
    fn build_noop_call(&self) -> Call {
        Call { to: self.keys.get_operator_address(), data: Bytes::new(), gas: 21_000 }
    }
}

/// Sorts `due` round-robin by caller, and by age within each caller, so that one caller cannot starve the others.
fn sort_round_robin(due: &mut [Arc<Operation>]) {
    due.sort_by_key(|operation| operation.header.created_at);
    let mut counts = HashMap::<String, usize>::new();
    due.sort_by_cached_key(|operation| {
        *counts.entry(operation.header.caller.clone()).and_modify(|count| *count += 1).or_default()
    });
}

fn build_not_settled_error(reason: &str) -> ApiError {
    Code::NotSettled.with_message(
        format!("The chain refuses this for now: {reason}."),
        "It is tried again until its deadline, and then fails. Do not repeat it under a new key while it is pending.",
    )
}
