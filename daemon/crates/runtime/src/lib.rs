//! The services of one tree. They connect the ledger to the chain, the journal, the keys and the sellers, and know
//! neither tools nor the format of results. Each service holds only the others that it uses.

pub mod approvals;
pub mod content;
mod events;
pub mod evidence;
pub mod follower;
pub mod guardrails;
pub mod history;
pub mod operations;
pub mod polls;
pub mod sellers;
pub mod sender;
pub mod shared_ledger;
pub mod warnings;

use std::sync::Arc;

use alloy::primitives::U256;
use companion_chain::Chain;
use companion_core::asset::Assets;
use companion_core::operation::Operation;
use companion_core::purchase::Service;
use companion_payments::Transport;
use companion_platform::limiter::ConnectionBudget;
use companion_signer::Keys;
use companion_store::home::Home;
use companion_store::journal::Journal;

use self::approvals::Approvals;
use self::content::ContentStore;
use self::guardrails::GuardrailStore;
use self::history::History;
use self::operations::Operations;
use self::polls::PollScheduler;
use self::sellers::SellerClient;
use self::sender::SenderHandle;
use self::shared_ledger::SharedLedger;

/// The wired services. It has no logic of its own.
#[allow(missing_docs)]
pub struct Runtime {
    pub home: Home,
    pub settings: Arc<Settings>,
    pub chain: Arc<Chain>,
    pub journal: Arc<Journal>,
    pub keys: Arc<Keys>,
    pub ledger: Arc<SharedLedger>,
    pub polls: Arc<PollScheduler>,
    pub history: Arc<History>,
    pub sender: Arc<SenderHandle>,
    pub sellers: Arc<SellerClient>,
    pub contents: Arc<ContentStore>,
    pub guardrails: Arc<GuardrailStore>,
    pub approvals: Approvals,
    pub operations: Arc<Operations>,
}

/// Settings that are fixed at startup.
pub struct Settings {
    /// Whether anything may be signed or sent.
    pub writes_enabled: bool,
    /// Whether the chain is a local one, with the relaxed defaults of `--dev`.
    pub is_dev: bool,
    /// The sellers that the owner configured.
    pub services: Vec<Service>,
    /// The gas allowance of each child of the root, if the config sets one.
    pub child_gas_wei: Option<U256>,
    /// How many connections may be open.
    pub connections: ConnectionBudget,
    /// The most wei per gas that the operator offers.
    pub fee_ceiling: u128,
    /// Returns the Unix time in seconds.
    pub clock: fn() -> u64,
    /// Builds the details of an operation's events. The journal's writer calls it.
    pub describe_operation: Arc<dyn Fn(&Operation) -> serde_json::Value + Send + Sync>,
}

impl Runtime {
    /// Restores the state from `journal`, and resumes every open operation. The caller runs the follower, the indexer,
    /// the verifier and the sender.
    pub async fn start_services(
        home: Home,
        settings: Settings,
        chain: Chain,
        journal: Journal,
        keys: Keys,
        transport: Box<dyn Transport>,
    ) -> anyhow::Result<Arc<Self>> {
        let (settings, chain, journal, keys) = (Arc::new(settings), Arc::new(chain), Arc::new(journal), Arc::new(keys));
        let root = home.read_binding()?.and_then(|binding| binding.root);
        let ledger =
            Arc::new(SharedLedger::restore_state(settings.clone(), journal.clone(), &chain, &keys, root).await?);
        let polls = Arc::new(PollScheduler::new(&chain, ledger.clone()));
        let history = Arc::new(History::new(journal.clone(), ledger.clone(), polls.clone()));
        let sender = Arc::<SenderHandle>::default();
        let sellers =
            Arc::new(SellerClient::new(transport, chain.network, &settings, journal.clone(), ledger.clone()).await?);
        let contents = Arc::new(ContentStore { home: home.clone(), journal: journal.clone() });
        let guardrails = Arc::new(GuardrailStore::new(home.clone(), chain.clone(), ledger.clone(), settings.is_dev));
        let approvals = Approvals { chain: chain.clone(), journal: journal.clone(), ledger: ledger.clone() };
        let operations = Arc::new(Operations {
            settings: settings.clone(),
            chain: chain.clone(),
            journal: journal.clone(),
            keys: keys.clone(),
            ledger: ledger.clone(),
            polls: polls.clone(),
            history: history.clone(),
            sender: sender.clone(),
            sellers: sellers.clone(),
            contents: contents.clone(),
            key_locks: Default::default(),
        });
        operations.resume_operations();
        Ok(Arc::new(Self {
            home,
            settings,
            chain,
            journal,
            keys,
            ledger,
            polls,
            history,
            sender,
            sellers,
            contents,
            guardrails,
            approvals,
            operations,
        }))
    }

    /// The network's tokens.
    pub fn get_assets(&self) -> &'static Assets {
        &self.chain.network.assets
    }
}
