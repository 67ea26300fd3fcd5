//! Tracks the outcome of a transaction that the owner's wallet was asked to send.
//!
//! The hash that a wallet reports proves little: the owner can speed the transaction up or cancel it, the page can be
//! closed before it learns the hash, and a Safe reports a hash that no node knows. So a plain account is followed by
//! its nonce, and a contract wallet by the controller's logs.

use std::collections::HashSet;

use alloy::network::ReceiptResponse;
use alloy::primitives::{Address, B256, Bytes, U64, U256};
use alloy::rpc::types::Log;
use alloy::sol_types::{SolEvent, SolInterface};
use companion_api::owner::FailedAttempt;
use companion_chain::logs::decode_event;
use companion_chain::rpc::RpcError;
use companion_chain::wallet::Receipt;
use companion_chain::{Chain, build_block_request};
use companion_contracts::transaction::TransactionRequest;
use companion_contracts::v1::IController::{Activity, IControllerCalls};
use companion_contracts::v1::ILens;
use companion_core::DAY;
use companion_core::history::ActivityKind;
use companion_platform::clock::get_unix_time;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// After this many seconds, a transaction that no node knows is considered dropped.
const DROP_TIMEOUT: u64 = 600;
/// Seconds to wait for a reported transaction that no node knows, after another one has used its guessed nonce.
const GUESSED_NONCE_TIMEOUT: u64 = 60;
/// A contract wallet may first have to collect several signatures.
const CONTRACT_DROP_TIMEOUT: u64 = DAY;
/// The blocks per log query: the lowest limit among the public nodes.
const LOG_RANGE: u64 = 200;
const MAX_LOG_QUERIES_PER_CHECK: usize = 25;
/// An account that has sent transactions in more blocks than this since the offer is searched by logs.
const MAX_SEARCHED_BLOCKS: usize = 16;
/// The code of an account that EIP-7702 delegates starts with this. It still sends transactions of its own.
const DELEGATION_PREFIX: [u8; 3] = [0xef, 0x01, 0x00];

/// A transaction that a wallet was asked to send.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Offer {
    pub(super) account: Address,
    pub(super) transaction: TransactionRequest,
    /// The transaction's nonce, or the one that it would get.
    pub(super) nonce: u64,
    /// Whether `nonce` was read from the reported transaction.
    #[serde(default)]
    is_nonce_observed: bool,
    /// It was not mined up to this block.
    block: u64,
    /// The transaction's log is not in the blocks up to this one.
    searched_block: u64,
}

/// An account's nonces and code at the head block.
pub(super) struct AccountState {
    pub(super) mined_nonce: u64,
    pub(super) pending_nonce: u64,
    pub(super) code: Bytes,
    block: u64,
}

/// The status of an offered transaction.
pub(super) enum Progress {
    /// The wallet does not seem to have sent it.
    NotSent,
    Pending,
    /// A contract wallet accepted the transaction, which emits no log. Only its effect can show that it was mined.
    Unverifiable,
    Mined(B256),
    Failed(FailedAttempt),
    /// The nonce was used, and the node no longer has the history that shows by which transaction.
    Unknown,
}

#[derive(Deserialize)]
struct Transaction {
    hash: B256,
    from: Address,
    to: Option<Address>,
    input: Bytes,
    nonce: U64,
}

#[derive(Deserialize)]
struct FullBlock {
    transactions: Vec<serde_json::Value>,
}

/// The `Activity` that a call of the controller emits. A field that is `None` matches any value.
struct ExpectedLog {
    controller: Address,
    kinds: &'static [ActivityKind],
    vault: Option<Address>,
    counterparty: Option<Address>,
    amount: Option<U256>,
}

impl AccountState {
    pub(super) async fn read_latest(chain: &Chain, account: Address) -> Result<Self, RpcError> {
        let request_nonce = |tag: &str| ("eth_getTransactionCount", json!([account, tag]));
        let code_request = ("eth_getCode", json!([account, "latest"]));
        // The head is read last, so that it covers the nonce.
        let [pending, mined, code, head] = chain
            .rpc
            .send_batch([
                request_nonce("pending"),
                request_nonce("latest"),
                code_request,
                build_block_request("latest"),
            ])
            .await?;
        Ok(Self {
            mined_nonce: mined.parse_result::<U64>()?.to(),
            pending_nonce: pending.parse_result::<U64>()?.to(),
            code: code.parse_result()?,
            block: head.parse_block()?.number,
        })
    }

    /// Whether the account sends transactions of its own, and so pays for their gas.
    pub(super) fn sends_transactions(&self) -> bool {
        self.code.is_empty() || self.code.starts_with(&DELEGATION_PREFIX)
    }
}

impl Offer {
    /// The offer of `transaction` to an account in `state`.
    pub(super) fn new(account: Address, transaction: TransactionRequest, state: &AccountState) -> Self {
        let nonce = transaction.nonce.map_or(state.pending_nonce, |nonce| nonce.to());
        Self { account, transaction, nonce, is_nonce_observed: false, block: state.block, searched_block: state.block }
    }

    /// Reads the transaction's status. `sent` is the hash that the wallet reported, with its Unix time. A hash in
    /// `claimed` belongs to another request, even if its transaction is identical.
    pub(super) async fn read_progress(
        &mut self,
        chain: &Chain,
        sent: Option<(B256, u64)>,
        claimed: &HashSet<B256>,
    ) -> Result<Progress, RpcError> {
        let state = AccountState::read_latest(chain, self.account).await?;
        let mut is_known_to_node = false;
        if let Some((hash, _)) = sent.filter(|(hash, _)| !claimed.contains(hash)) {
            let (transaction, receipt) = read_transaction(chain, hash).await?;
            if let Some(transaction) = &transaction {
                is_known_to_node = true;
                if transaction.from == self.account {
                    (self.nonce, self.is_nonce_observed) = (transaction.nonce.to(), true);
                }
            }
            if let Some((transaction, receipt)) = transaction.zip(receipt) {
                return Ok(self.classify_receipt(chain.deployment.controller, &transaction, &receipt, &state));
            }
        }
        let expected = ExpectedLog::from_transaction(chain.deployment.controller, &self.transaction);
        let is_nonce_used = state.sends_transactions() && state.mined_nonce > self.nonce;
        let mut is_nonce_explained = !is_nonce_used;
        if is_nonce_used {
            match self.search_own_transactions(chain, &state, claimed).await {
                Ok(Some(progress)) => return Ok(progress),
                Ok(None) => is_nonce_explained = true,
                // The node has pruned that state, or there are too many blocks to search.
                Err(RpcError::Node { .. } | RpcError::TooLarge(_)) => {}
                Err(error) => return Err(error),
            }
        }
        if let Some(expected) = expected.as_ref().filter(|_| !state.code.is_empty() || !is_nonce_explained) {
            match self.search_logs(chain, expected, state.block, claimed).await {
                Ok(Some(hash)) => return Ok(Progress::Mined(hash)),
                // An abandoned prompt must not block the same action, such as a pause, during a long search.
                Ok(None) if self.searched_block < state.block => {
                    return Ok(if sent.is_some() { Progress::Pending } else { Progress::Unknown });
                }
                Ok(None) => {}
                Err(error) if error.is_pruned() => return Ok(Progress::Unknown),
                Err(error) => return Err(error),
            }
        }
        let has_pending = state.pending_nonce > state.mined_nonce.max(self.nonce);
        let timeout = if state.code.is_empty() || expected.is_none() { DROP_TIMEOUT } else { CONTRACT_DROP_TIMEOUT };
        let is_nonce_certain = self.is_nonce_observed || self.transaction.nonce.is_some();
        let is_unverifiable = !state.code.is_empty() && expected.is_none();
        Ok(match sent {
            _ if !is_nonce_explained => Progress::Unknown,
            None if has_pending => Progress::Pending,
            None => Progress::NotSent,
            Some(_) if is_nonce_used && is_nonce_certain => Progress::Failed(FailedAttempt::Cancelled),
            Some(_) if is_known_to_node || has_pending => Progress::Pending,
            Some((_, sent_at)) if is_nonce_used && get_unix_time() >= sent_at + GUESSED_NONCE_TIMEOUT => {
                Progress::Unknown
            }
            Some((_, sent_at)) if get_unix_time() >= sent_at + timeout && is_unverifiable => Progress::Unknown,
            Some((_, sent_at)) if get_unix_time() >= sent_at + timeout => Progress::Failed(FailedAttempt::Dropped),
            Some(_) if is_unverifiable => Progress::Unverifiable,
            Some(_) => Progress::Pending,
        })
    }

    fn is_same_transaction(&self, transaction: &Transaction) -> bool {
        (transaction.from, transaction.to, &transaction.input)
            == (self.account, Some(self.transaction.to), &self.transaction.data)
    }

    fn classify_receipt(
        &self,
        controller: Address,
        transaction: &Transaction,
        receipt: &Receipt,
        state: &AccountState,
    ) -> Progress {
        let has_effect = || match ExpectedLog::from_transaction(controller, &self.transaction) {
            Some(expected) => receipt.logs().iter().any(|log| expected.matches_log(log)),
            // A cancellation has no data.
            None => !transaction.input.is_empty(),
        };
        if receipt.block_number.is_none_or(|number| number > state.block) {
            // Some chains give a receipt ahead of its block, while reads still show the state before it.
            Progress::Pending
        } else if !receipt.status() {
            Progress::Failed(FailedAttempt::Reverted)
        } else if self.is_same_transaction(transaction) || !state.code.is_empty() && has_effect() {
            Progress::Mined(transaction.hash)
        } else {
            Progress::Failed(if state.sends_transactions() {
                FailedAttempt::Cancelled
            } else {
                FailedAttempt::Reverted
            })
        }
    }

    /// Looks through the transactions that the account has sent since the offer. Their blocks are found by bisection
    /// on its nonce.
    async fn search_own_transactions(
        &self,
        chain: &Chain,
        state: &AccountState,
        claimed: &HashSet<B256>,
    ) -> Result<Option<Progress>, RpcError> {
        let read_nonce = async |block: u64| {
            chain
                .rpc
                .call_method::<U64>("eth_getTransactionCount", json!([self.account, U64::from(block)]))
                .await
                .map(|it| it.to::<u64>())
        };
        let (mut nonce, mut low) = (self.nonce, self.block);
        for _ in 0..MAX_SEARCHED_BLOCKS {
            let mut high = state.block;
            while low < high {
                let middle = low.midpoint(high);
                if read_nonce(middle).await? > nonce { high = middle } else { low = middle + 1 }
            }
            let block: FullBlock = chain.rpc.call_method("eth_getBlockByNumber", json!([U64::from(low), true])).await?;
            // A layer 2's system transactions lack some of the fields.
            let transactions =
                block.transactions.into_iter().filter_map(|it| serde_json::from_value::<Transaction>(it).ok());
            for transaction in transactions.filter(|it| it.from == self.account && it.nonce >= U64::from(self.nonce)) {
                if self.is_same_transaction(&transaction) && !claimed.contains(&transaction.hash) {
                    let (_, receipt) = read_transaction(chain, transaction.hash).await?;
                    return Ok(Some(receipt.map_or(Progress::Pending, |it| {
                        self.classify_receipt(chain.deployment.controller, &transaction, &it, state)
                    })));
                }
            }
            nonce = read_nonce(low).await?.max(nonce + 1);
            if nonce >= state.mined_nonce {
                return Ok(None);
            }
        }
        Err(RpcError::TooLarge("the account has sent too many transactions since".into()))
    }

    /// Searches on from `searched_block` towards `head`, and returns the transaction that emitted `expected`.
    async fn search_logs(
        &mut self,
        chain: &Chain,
        expected: &ExpectedLog,
        head: u64,
        claimed: &HashSet<B256>,
    ) -> Result<Option<B256>, RpcError> {
        for _ in 0..MAX_LOG_QUERIES_PER_CHECK {
            // Half of each range is read again, since a node may index a block's logs after it serves the block.
            let start = self.searched_block.saturating_sub(LOG_RANGE / 2).max(self.block) + 1;
            let end = head.min(start + LOG_RANGE - 1);
            if start > end {
                break;
            }
            let topics = json!([Activity::SIGNATURE_HASH, null, expected.vault.map(|vault| vault.into_word())]);
            let filter = json!([{"address": chain.deployment.controller, "topics": topics, "fromBlock": U64::from(start), "toBlock": U64::from(end)}]);
            let logs: Vec<Log> = chain.rpc.call_method("eth_getLogs", filter).await?;
            for log in logs.iter().filter(|log| {
                expected.matches_log(log) && log.transaction_hash.is_some_and(|hash| !claimed.contains(&hash))
            }) {
                // Anyone can emit a matching log from a tree of their own.
                let number = U256::from_be_bytes(log.topics()[1].0).saturating_to();
                if chain
                    .call_view(chain.deployment.lens, &ILens::readTreeCall { number, first: 0, count: 0 })
                    .await?
                    .tree
                    .owner
                    == self.account
                {
                    return Ok(log.transaction_hash);
                }
            }
            self.searched_block = end;
            if end == head {
                break;
            }
        }
        Ok(None)
    }
}

impl ExpectedLog {
    /// `None` for a transaction that leaves no log of the controller.
    fn from_transaction(controller: Address, transaction: &TransactionRequest) -> Option<Self> {
        use ActivityKind::*;
        use IControllerCalls as Call;
        let of = |kinds, vault| Self { controller, kinds, vault: Some(vault), counterparty: None, amount: None };
        Some(match Call::abi_decode(&transaction.data).ok().filter(|_| transaction.to == controller)? {
            Call::createTree(call) => Self {
                controller,
                kinds: &[Created],
                vault: None,
                counterparty: Some(call.tree.operator),
                amount: None,
            },
            Call::fund(call) if !call.amount.is_zero() => {
                Self { amount: Some(call.amount), ..of(&[Funded], call.root) }
            }
            Call::withdraw(call) => {
                Self { counterparty: Some(call.to), amount: Some(call.amount), ..of(&[Withdrawn], call.vault) }
            }
            Call::setCapitalLimit(call) => {
                Self { amount: Some(U256::from(call.limit)), ..of(&[CapitalLimitSet], call.root) }
            }
            Call::setRootMandate(call) => of(&[MandateSet], call.root),
            Call::setPaused(call) => of(if call.paused { &[Paused] } else { &[Resumed] }, call.vault),
            Call::revoke(call) => of(&[Revoked], call.vault),
            Call::rebind(call) => Self { counterparty: Some(call.operator), ..of(&[Rebound], call.root) },
            Call::setPool(call) => of(&[PoolSet], call.root),
            Call::exit(call) => {
                Self { controller, kinds: &[Exited, Withdrawn], vault: None, counterparty: Some(call.to), amount: None }
            }
            _ => return None,
        })
    }

    fn matches_log(&self, log: &Log) -> bool {
        let activity = decode_event::<Activity>(log).filter(|_| log.address() == self.controller);
        activity.is_some_and(|activity| {
            activity.key.is_zero()
                && activity.kind.to_domain().is_some_and(|kind| self.kinds.contains(&kind))
                && self.vault.is_none_or(|vault| vault == activity.vault)
                && self.counterparty.is_none_or(|counterparty| counterparty == activity.counterparty)
                && self.amount.is_none_or(|amount| amount == activity.amount)
        })
    }
}

async fn read_transaction(chain: &Chain, hash: B256) -> Result<(Option<Transaction>, Option<Receipt>), RpcError> {
    let requests = ["eth_getTransactionByHash", "eth_getTransactionReceipt"].map(|method| (method, json!([hash])));
    let [transaction, receipt] = chain.rpc.send_batch(requests).await?;
    match (transaction.parse_result(), receipt.parse_result()) {
        (Err(error), _) | (_, Err(error)) if error.is_pruned() => Ok((None, None)),
        (transaction, receipt) => Ok((transaction?, receipt?)),
    }
}

/// The progress of a transaction of which only the hash was stored, as format version 1 did.
pub(super) async fn read_progress_by_hash(chain: &Chain, hash: B256, sent_at: u64) -> Result<Progress, RpcError> {
    Ok(match read_transaction(chain, hash).await? {
        (_, Some(receipt)) if receipt.status() => Progress::Mined(hash),
        (_, Some(_)) => Progress::Failed(FailedAttempt::Reverted),
        (None, None) if get_unix_time() >= sent_at + DROP_TIMEOUT => Progress::Unknown,
        _ => Progress::Pending,
    })
}
