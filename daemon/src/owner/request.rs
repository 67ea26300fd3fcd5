//! An owner action in progress. The next step is derived from the chain, so a request can be resumed.

use std::collections::HashSet;

use alloy::primitives::{Address, B256, Bytes, U64, U256};
use companion_api::owner::{FailedAttempt, Step};
use companion_chain::Chain;
use companion_core::asset::format_ether;
use companion_core::error::{Code, Result, build_argument_error};
use companion_platform::clock::get_unix_time;
use companion_runtime::guardrails::{SignedGuardrails, check_version};
use serde::{Deserialize, Serialize};

use super::deposit::{Deposit, Target};
use super::descriptions;
use super::task::{OwnerTask, estimate_deployments, find_contract};
use super::tracking::{AccountState, Offer, Progress, read_progress_by_hash};

/// The tasks that the owner is asked to sign, with their progress.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Request {
    /// Identifies the request in its URL. It grants no authority.
    pub id: String,
    /// A short title.
    pub title: String,
    /// What will be signed, in plain sentences.
    #[serde(rename = "words")]
    pub description: Vec<String>,
    /// The account that must sign, once that is fixed.
    pub owner: Option<Address>,
    /// The transactions that were mined for it.
    pub transactions: Vec<B256>,
    /// Describes what remains undone although every step succeeded.
    pub warning: Option<String>,
    /// For a setup that a later one replaced: that request's id, while there is no tree.
    pub replaced_by: Option<String>,
    /// Whether it is a setup that another one replaced.
    #[serde(default)]
    pub is_replaced: bool,
    /// Why the last tracked transaction failed, if it did.
    #[serde(skip)]
    pub last_attempt: Option<FailedAttempt>,
    /// For guardrails, the version that they replace.
    pub(super) replaces: Option<u64>,
    /// The remaining tasks, in order.
    #[serde(rename = "work")]
    tasks: Vec<OwnerTask>,
    /// The transaction that the wallet was last asked to send.
    offer: Option<Offer>,
    /// The hash that the wallet reported for `offer`, and the Unix time of the report.
    sent: Option<(B256, u64)>,
    /// The last non-final status that `track_transaction` found.
    #[serde(skip)]
    tracking: TrackingState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum TrackingState {
    #[default]
    Idle,
    Pending,
    Unverifiable,
    Unknown,
}

impl Request {
    pub(super) fn new(title: &str, words: Vec<String>, owner: Option<Address>, work: Vec<OwnerTask>) -> Self {
        Self {
            id: hex::encode(rand::random::<[u8; 12]>()),
            title: title.into(),
            description: words,
            owner,
            tasks: work,
            ..Self::default()
        }
    }

    /// How many tasks are left. Each takes up to two prompts.
    pub(crate) fn count_remaining_tasks(&self) -> usize {
        self.tasks.len()
    }

    /// `open`, `done` or `replaced`.
    pub(crate) fn get_state(&self) -> &'static str {
        match (self.is_replaced, self.tasks.is_empty()) {
            (true, _) => "replaced",
            (false, true) => "done",
            (false, false) => "open",
        }
    }

    /// Whether it has yet to make a tree.
    pub(crate) fn creates_tree(&self) -> bool {
        self.tasks.iter().any(|work| matches!(work, OwnerTask::Deposit(Deposit { target: Target::NewTree(_), .. })))
    }

    /// Whether `track_transaction` found the transaction pending or unverifiable.
    pub(crate) fn is_in_progress(&self) -> bool {
        matches!(self.tracking, TrackingState::Pending | TrackingState::Unverifiable)
    }

    /// Whether `track_transaction` could not tell if its transaction was mined.
    pub(super) fn is_outcome_unknown(&self) -> bool {
        self.tracking == TrackingState::Unknown
    }

    /// Whether a wallet has been asked to send a transaction whose end is not known.
    pub(super) fn has_offer(&self) -> bool {
        self.offer.is_some()
    }

    /// Refuses unsigned guardrails that are based on another version than `current`.
    pub(super) fn check_guardrails_version(&self, current: u64) -> Result<()> {
        self.replaces.filter(|_| !self.tasks.is_empty()).map_or(Ok(()), |replaces| check_version(replaces, current))
    }

    /// The hashes of this request's transactions, mined or only reported.
    pub(super) fn list_hashes(&self) -> impl Iterator<Item = B256> {
        self.transactions.iter().copied().chain(self.sent.map(|(hash, _)| hash))
    }

    /// Ends a setup that can no longer be signed. `words` describes the terms that apply instead.
    pub(super) fn mark_replaced(&mut self, words: Vec<String>, replaced_by: Option<String>) {
        *self = Self {
            id: std::mem::take(&mut self.id),
            title: "Replaced".into(),
            warning: Some(format!("This setup was replaced. {}", words.join(" "))),
            description: words,
            transactions: std::mem::take(&mut self.transactions),
            replaced_by,
            is_replaced: true,
            ..Self::default()
        };
    }

    /// Reads the status of the last offered transaction. Hashes in `claimed` belong to other requests.
    pub(crate) async fn track_transaction(&mut self, chain: &Chain, claimed: &HashSet<B256>) -> Result<()> {
        let claimed = &claimed.iter().chain(&self.transactions).copied().collect();
        let progress = match (&mut self.offer, self.sent) {
            (Some(offer), sent) => offer.read_progress(chain, sent, claimed).await?,
            (None, Some((hash, sent_at))) => read_progress_by_hash(chain, hash, sent_at).await?,
            (None, None) => Progress::NotSent,
        };
        self.tracking = match progress {
            Progress::NotSent => TrackingState::Idle,
            Progress::Pending => TrackingState::Pending,
            Progress::Unverifiable => TrackingState::Unverifiable,
            Progress::Unknown => TrackingState::Unknown,
            Progress::Mined(hash) => {
                self.finish_step(hash);
                TrackingState::Idle
            }
            Progress::Failed(attempt) => {
                self.last_attempt = Some(attempt);
                self.sent = None;
                // A dropped transaction may still be mined, so it is still looked for.
                self.offer.take_if(|_| attempt != FailedAttempt::Dropped);
                if let Some(offer) = &mut self.offer {
                    offer.transaction.nonce = Some(U64::from(offer.nonce));
                }
                TrackingState::Idle
            }
        };
        Ok(())
    }

    /// Removes completed tasks, and returns the next step for `account`. Call `track_transaction` first.
    pub(crate) async fn get_next_step(&mut self, chain: &Chain, account: Address) -> Result<Step> {
        self.check_account(account)?;
        let waiting = Step::Waiting { words: "Your transaction is on its way.".into() };
        if self.tracking == TrackingState::Pending {
            return Ok(waiting);
        }
        let state = AccountState::read_latest(chain, account).await?;
        if self.transactions.is_empty() && self.sent.is_none() {
            self.check_funds(chain, account, &state).await?;
        }
        while let Some(work) = self.tasks.first_mut() {
            let step = work.get_step(chain, account, self.replaces).await?;
            let earlier = self.offer.as_ref().filter(|offer| offer.account == account).map(|offer| &offer.transaction);
            match step {
                Step::Done => {
                    if let OwnerTask::Exit(exit) = work {
                        let tree = chain.get_tree(exit.tree).await?;
                        self.warning =
                            tree.and_then(|tree| descriptions::describe_remaining_funds(&tree, &chain.network.assets));
                    }
                    self.tasks.remove(0);
                    (self.offer, self.sent, self.tracking) = (None, None, TrackingState::Idle);
                }
                Step::Transaction { mut words, mut transaction } => {
                    let earlier =
                        earlier.filter(|earlier| (earlier.to, &earlier.data) == (transaction.to, &transaction.data));
                    if self.tracking == TrackingState::Unverifiable && earlier.is_some() {
                        return Ok(waiting);
                    }
                    if self.tracking == TrackingState::Unknown {
                        words += " A transaction of yours was mined meanwhile, and may have been this one. Check your wallet before you send it again.";
                    } else if state.pending_nonce > state.mined_nonce {
                        words += " Another transaction of yours is still pending. Check that it is not the same.";
                    }
                    let is_unused = |nonce: &U64| state.sends_transactions() && *nonce >= U64::from(state.mined_nonce);
                    transaction.nonce = earlier.and_then(|earlier| earlier.nonce).filter(is_unused);
                    let refuse = |error| {
                        build_argument_error(
                            format!("This would fail: {error:#}."),
                            "Check the account's ether and the values, then try again.",
                        )
                    };
                    chain.estimate_gas(account, &transaction).await.map_err(refuse)?;
                    // The first offer stays, so that a prompt which is confirmed late is still recognised.
                    if earlier.is_none() || self.tracking == TrackingState::Unknown {
                        self.offer = Some(Offer::new(account, transaction.clone(), &state));
                    }
                    if let Some(offer) = self.offer.as_mut().filter(|_| transaction.nonce.is_none()) {
                        offer.nonce = offer.nonce.max(state.pending_nonce);
                    }
                    (self.sent, self.tracking) = (None, TrackingState::Idle);
                    return Ok(Step::Transaction { words, transaction });
                }
                step => return Ok(step),
            }
        }
        Ok(Step::Done)
    }

    /// Rejects an `account` that is not the owner, or not the sender of the pending transaction.
    pub(super) fn check_account(&self, account: Address) -> Result<()> {
        if let Some(owner) = self.owner.filter(|owner| *owner != account && !self.tasks.is_empty()) {
            return Err(Code::Forbidden
                .with_message(format!("{account} is not the owner, {owner}."), "Sign with the owner's account."));
        }
        match self.offer.as_ref().filter(|offer| offer.account != account && self.is_in_progress()) {
            Some(offer) => Err(Code::Forbidden.with_message(
                format!("A transaction of {} for this request is still pending.", offer.account),
                "Wait for it, or cancel it in that account's wallet.",
            )),
            None => Ok(()),
        }
    }

    /// Records the `hash` that the wallet reported for the last step.
    pub(crate) fn record_sent(&mut self, hash: B256) {
        if self.offer.is_some() && self.list_hashes().all(|known| known != hash) {
            self.sent = Some((hash, get_unix_time()));
        }
    }

    /// Records that the owner declined the last step's transaction, so that no other is mistaken for it.
    pub(crate) fn record_declined(&mut self) {
        self.offer.take_if(|offer| self.sent.is_none() && offer.transaction.nonce.is_none());
    }

    /// Records the `signature` for the last step. Returns any signed guardrails, which the caller must apply.
    pub(crate) async fn record_signature(
        &mut self,
        chain: &Chain,
        account: Address,
        signature: Bytes,
    ) -> Result<Option<SignedGuardrails>> {
        match self.tasks.first_mut() {
            Some(OwnerTask::Guardrails(message)) => {
                let (rules, issued_at) = (message.rules.clone(), message.issued_at);
                self.tasks.remove(0);
                Ok(Some(SignedGuardrails { rules, issued_at, replaces: self.replaces, signature }))
            }
            Some(OwnerTask::Deposit(deposit)) => deposit.accept_permit(chain, account, &signature).await.map(|()| None),
            _ => Ok(None),
        }
    }

    fn finish_step(&mut self, hash: B256) {
        self.transactions.push(hash);
        (self.offer, self.sent) = (None, None);
        if self.tasks.first_mut().is_some_and(OwnerTask::finish_step) {
            self.tasks.remove(0);
        }
    }

    /// Refuses before the first prompt if the account lacks the tokens or the ether for a deployment or a deposit.
    async fn check_funds(&self, chain: &Chain, account: Address, state: &AccountState) -> Result<()> {
        let (mut contracts, mut deposits) = (Vec::new(), Vec::new());
        for work in &self.tasks {
            match work {
                OwnerTask::Deploy(name) => contracts.push(find_contract(chain.deployment, name)),
                OwnerTask::Deposit(deposit) => deposits.push(deposit),
                _ => {}
            }
        }
        if contracts.is_empty() && deposits.is_empty() {
            return Ok(());
        }
        for deposit in &deposits {
            deposit.check_balance(chain, account).await?;
        }
        let (missing, schedule, (base_fee, tip), balance) = tokio::try_join!(
            chain.list_missing_contracts(&contracts),
            chain.measure_gas_schedule(),
            chain.get_gas_prices(),
            chain.get_ether_balance(account)
        )?;
        let gas =
            estimate_deployments(&missing, schedule) + deposits.iter().map(|it| it.estimate_gas(schedule)).sum::<u64>();
        let fees = if state.sends_transactions() { U256::from(gas) * U256::from(base_fee + tip) } else { U256::ZERO };
        let needed = fees + deposits.iter().map(|deposit| deposit.gas).sum::<U256>();
        if balance >= needed {
            return Ok(());
        }
        Err(build_argument_error(
            format!(
                "{account} has only {}, and this needs about {} in all.",
                format_ether(balance),
                format_ether(needed)
            ),
            "Get more ether from a faucet, or choose another account.",
        ))
    }
}
