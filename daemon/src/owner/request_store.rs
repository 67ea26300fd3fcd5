//! Stores the requests for the wallet page in the home, so that their links survive restarts.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use alloy::primitives::{Address, B256, Bytes};
use companion_api::owner::Step;
use companion_core::DAY;
use companion_core::error::{Code, Result, build_argument_error};
use companion_platform::files::remove_old_files;
use companion_runtime::Runtime;
use companion_store::home::{OWNER_FILE, build_storage_error};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::request::Request;
use super::{OwnerAction, Planner, descriptions};

const DIRECTORY: &str = "requests";
const LIFETIME: Duration = Duration::from_secs(30 * DAY);
const MAX_STORED_REQUESTS: usize = 500;

/// The owner's open requests.
pub(crate) struct OwnerRequestStore {
    runtime: Arc<Runtime>,
    /// Where the daemon listens, for links.
    origin: String,
    /// Two tabs must not advance one request at once.
    update_lock: Mutex<()>,
}

/// What the wallet page reports.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct WalletResponse {
    /// The wallet's account.
    pub account: Address,
    /// The result of a `Step::Signature`.
    pub signature: Option<Bytes>,
    /// The result of a `Step::Transaction`.
    pub transaction_hash: Option<B256>,
    /// Whether the owner declined that transaction.
    #[serde(default)]
    pub declined: bool,
}

impl OwnerRequestStore {
    /// Creates the request store for `runtime`'s home.
    pub(crate) fn new(runtime: Arc<Runtime>, origin: String) -> Self {
        Self { runtime, origin, update_lock: Mutex::default() }
    }

    /// Plans `action` on the daemon's tree, or on the one that `root` names, and stores it. If the same action's
    /// transaction is pending, that earlier request is returned instead.
    pub(crate) async fn open_request(&self, action: OwnerAction, root: Option<&str>) -> Result<Request> {
        let runtime = &self.runtime;
        runtime.polls.refresh_snapshot().await;
        let missing =
            || Code::NotFound.with_message("This chain has no such tree.", "Check the root's id and the network.");
        let tree = match root {
            Some(root) => Some(Arc::new(runtime.chain.find_tree(root).await?.ok_or_else(missing)?.0)),
            None => runtime.ledger.get_root().map(|_| runtime.ledger.get_tree()).transpose()?,
        };
        let planner = Planner {
            chain: &runtime.chain,
            tree: tree.as_deref(),
            operator: Some(runtime.keys.get_operator_address()),
            guardrails_version: runtime.guardrails.get_version(),
        };
        let mut request = planner.plan_action(action).await?;
        let _lock = self.update_lock.lock().await;
        remove_old_files(
            &runtime.home.ensure_directory(DIRECTORY).map_err(build_storage_error)?,
            LIFETIME,
            MAX_STORED_REQUESTS,
        );
        let is_same_action =
            |other: &Request| (&other.title, &other.description) == (&request.title, &request.description);
        let mut conflicts = self.load_requests()?;
        conflicts.retain(|other| {
            other.count_remaining_tasks() > 0
                && (is_same_action(other) || other.creates_tree() && request.creates_tree())
        });
        for conflict in &mut conflicts {
            self.track_transaction(conflict).await?;
            self.save_request(conflict)?;
            if conflict.is_in_progress() && is_same_action(conflict) {
                return Ok(conflict.clone());
            } else if conflict.is_in_progress() {
                let message =
                    format!("The transaction of another setup is on its way: {}", self.format_url(&conflict.id));
                return Err(build_argument_error(message, "Wait for it, or cancel it in the wallet."));
            }
        }
        if let Some(hash) = conflicts
            .iter()
            .filter(|conflict| conflict.count_remaining_tasks() == 0)
            .find_map(|it| it.transactions.last())
        {
            request
                .description
                .push(format!("The same was already done once, in transaction {hash}. This does it again."));
        }
        if conflicts.iter().any(Request::is_outcome_unknown) {
            request.description.push("Your wallet was asked for the same before. Check that it was not sent.".into());
        }
        for earlier in conflicts.iter_mut().filter(|conflict| conflict.creates_tree()) {
            earlier.mark_replaced(descriptions::describe_later_setup(&request.description), Some(request.id.clone()));
            self.save_request(earlier)?;
        }
        self.save_request(&request).map(|()| request)
    }

    /// The URL of the page on which the owner signs request `id`.
    pub(crate) fn format_url(&self, id: &str) -> String {
        format!("{}/sign/{id}", self.origin)
    }

    /// Loads request `id`. If it is a setup and a tree exists by now, updates its state first.
    pub(crate) async fn find_request(&self, id: &str) -> Result<Request> {
        let request = self.load_request(id)?;
        let may_be_done = request.is_replaced || request.creates_tree() && self.runtime.ledger.get_root().is_some();
        if !may_be_done {
            return Ok(request);
        }
        let _lock = self.update_lock.lock().await;
        let mut request = self.load_request(id)?;
        self.track_transaction(&mut request).await?;
        self.update_setup(&mut request).await?;
        self.save_request(&request).map(|()| request)
    }

    /// Applies the wallet's `response` to request `id`, and returns the request with its next step.
    pub(crate) async fn advance_request(&self, id: &str, response: WalletResponse) -> Result<(Request, Step)> {
        let _lock = self.update_lock.lock().await;
        let mut request = self.load_request(id)?;
        let step = self.apply_response(&mut request, response).await;
        if matches!(step, Ok(Step::Done)) {
            self.runtime.polls.refresh_snapshot().await;
        }
        self.save_request(&request)?;
        Ok((request, step?))
    }

    async fn apply_response(&self, request: &mut Request, response: WalletResponse) -> Result<Step> {
        let (runtime, account) = (&self.runtime, response.account);
        if let Some(hash) = response.transaction_hash {
            request.record_sent(hash);
        }
        if response.declined {
            request.record_declined();
        }
        if request.creates_tree() {
            runtime.polls.refresh_snapshot().await;
        }
        self.track_transaction(request).await?;
        self.update_setup(request).await?;
        request.check_account(account)?;
        if request.creates_tree() && !request.is_in_progress() {
            runtime.home.write_json(OWNER_FILE, &account).map_err(build_storage_error)?;
        }
        if let Some(signature) = response.signature {
            // Update a copy, so that rejected guardrails leave the request open.
            let mut signed = request.clone();
            if let Some(guardrails) = signed.record_signature(&runtime.chain, account, signature).await? {
                runtime.guardrails.set_guardrails(guardrails).await?;
            }
            *request = signed;
        }
        request.check_guardrails_version(runtime.guardrails.get_version())?;
        let step = request.get_next_step(&runtime.chain, account).await?;
        if response.declined {
            request.record_declined();
        }
        Ok(step)
    }

    /// A home has one tree, so a setup that did not create it is marked replaced and describes the terms in force.
    async fn update_setup(&self, request: &mut Request) -> Result<()> {
        let is_unsigned_setup = request.is_replaced || request.creates_tree() && !request.is_in_progress();
        if is_unsigned_setup && self.runtime.ledger.get_root().is_some() {
            request.mark_replaced(
                descriptions::describe_existing_tree(
                    &*self.runtime.polls.get_attached_tree().await?,
                    self.runtime.get_assets(),
                ),
                None,
            );
        }
        while let Some(later) =
            request.replaced_by.as_ref().and_then(|id| self.load_request(id).ok()).filter(|it| it.is_replaced)
        {
            request.mark_replaced(later.description, later.replaced_by);
        }
        Ok(())
    }

    async fn track_transaction(&self, request: &mut Request) -> Result<()> {
        let others = if request.has_offer() { self.load_requests()? } else { Vec::new() };
        let claimed: HashSet<B256> =
            others.iter().filter(|other| other.id != request.id).flat_map(Request::list_hashes).collect();
        request.track_transaction(&self.runtime.chain, &claimed).await
    }

    fn load_request(&self, id: &str) -> Result<Request> {
        let is_id = id.len() == 24 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let found =
            if is_id { self.runtime.home.read_json(&format_file_name(id)).map_err(build_storage_error)? } else { None };
        found.ok_or_else(|| {
            Code::NotFound.with_message("This link is unknown, or older than 30 days.", "Start the action again.")
        })
    }

    /// Loads all stored requests, and skips unreadable files.
    fn load_requests(&self) -> Result<Vec<Request>> {
        let directory = self.runtime.home.ensure_directory(DIRECTORY).map_err(build_storage_error)?;
        let entries = std::fs::read_dir(directory).map_err(|error| build_storage_error(error.into()))?;
        Ok(entries.flatten().filter_map(|entry| self.load_request(entry.path().file_stem()?.to_str()?).ok()).collect())
    }

    fn save_request(&self, request: &Request) -> Result<()> {
        self.runtime.home.write_json(&format_file_name(&request.id), request).map_err(build_storage_error)
    }
}

fn format_file_name(id: &str) -> String {
    format!("{DIRECTORY}/{id}.json")
}
