//! Guided setup from a chat. The owner's wallet signs every transaction; these tools only prepare and poll.

use companion_api::requests::setup::*;
use companion_api::setup::{CapitalSetup, PreparedSetup, SetupProgress, SetupStage};
use companion_core::asset::format_ether;
use companion_core::error::{Code, Result, build_argument_error};
use companion_core::names::encode_label;
use companion_core::operation::Status;
use companion_core::tree::State;
use companion_store::home::build_storage_error;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Caller;
use super::call::{Call, DEFAULT_WAIT_SECONDS, get_wait_timeout};
use super::table::RunTool;
use crate::owner::{OwnerAction, open_in_browser};

/// Stores the latest setup, so that it resumes after a restart.
pub(crate) const SETUP_FILE: &str = "setup.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedSetup {
    request_id: String,
    test: Option<Test>,
}

impl RunTool for GetCapitalSetup {
    type Output = CapitalSetup;

    async fn run_tool(self, call: &Call) -> Result<CapitalSetup> {
        let runtime = call.get_runtime();
        let (tree, poll) =
            (runtime.polls.get_recent_tree().await.ok(), runtime.polls.subscribe_to_polls().borrow().clone());
        let url = load_setup(call)?
            .filter(|_| runtime.ledger.get_root().is_none())
            .map(|setup| call.dispatcher.request_store.format_url(&setup.request_id));
        let (gas, usdc) = (
            runtime.ledger.read_state(|ledger| ledger.get_operator_account().balance),
            runtime.get_assets().get_usdc(),
        );
        let to_create = match url {
            Some(_) => "Show url to the user, who signs there with their wallet. Then call continueCapitalSetup.",
            None => "Ask the user for a capital limit and an amount to deposit, then call prepareRootSetup.",
        };
        let is_active = tree
            .as_ref()
            .is_some_and(|tree| tree.get_state(tree.get_root(), runtime.ledger.get_policy_time()).0 == State::Active);
        let checks = [
            ("chain", poll.error.is_none(), "The chain cannot be read. Ask the user to run `companion doctor`."),
            ("root", tree.is_some(), to_create),
            ("contracts", poll.is_deployed == Some(true), to_create),
            (
                "active",
                is_active,
                "The root is paused, expired or exited. Ask the owner to look at `companion dashboard`.",
            ),
            (
                "funds",
                tree.as_ref().is_some_and(|tree| tree.nodes().any(|node| !node.is_empty())),
                "Ask the owner to run `companion owner fund`.",
            ),
            ("gas", !gas.is_zero(), "Ask the owner to send test ether to the operator."),
            (
                "writes",
                runtime.settings.writes_enabled,
                "Ask the user to restart the daemon with --enable-sepolia-writes.",
            ),
        ];
        let list_names = |has_passed: bool| {
            checks.iter().filter(|check| check.1 == has_passed).map(|check| check.0.into()).collect()
        };
        let first_failure = checks.iter().find(|check| !check.1);
        Ok(CapitalSetup {
            ready: first_failure.is_none(),
            done: list_names(true),
            missing: list_names(false),
            network: runtime.chain.network.name.clone(),
            operator: runtime.keys.get_operator_address().to_string(),
            url,
            root_id: tree.as_ref().map(|tree| tree.get_root().id.to_string()),
            owner: tree.as_ref().map(|tree| tree.info.owner.to_string()),
            balance_display: tree
                .as_ref()
                .map(|tree| usdc.format_amount(tree.get_root().get_holding(usdc.address).balance)),
            operator_gas_display: tree.map(|_| format_ether(gas)),
            next: first_failure.map_or("All is ready. getTree shows the budget.", |check| check.2).into(),
        })
    }
}

impl RunTool for PrepareRootSetup {
    type Output = PreparedSetup;

    async fn run_tool(self, call: &Call) -> Result<PreparedSetup> {
        let (runtime, request_store) = (call.get_runtime(), &call.dispatcher.request_store);
        if runtime.ledger.get_root().is_some() || call.caller != Caller::Root {
            return Err(build_argument_error(
                "This daemon already has a budget.",
                "getTree shows it. The owner adds funds with `companion owner fund`.",
            ));
        }
        let usdc = runtime.get_assets().get_usdc();
        usdc.parse_amount(&self.budget_raw).map_err(|error| error.with_argument_name("budgetRaw"))?;
        let funding = usdc.parse_amount(&self.funding_raw).map_err(|error| error.with_argument_name("fundingRaw"))?;
        if let Some(test) = &self.test {
            encode_label(test.get_name()).map_err(|error| error.with_argument_name("test.name"))?;
            if usdc.parse_amount(test.get_amount()).map_err(|error| error.with_argument_name("test.amount"))? > funding
            {
                return Err(build_argument_error("test.amount is more than fundingRaw.", "Give the test less."));
            }
        }
        let (limit, funding, label, mandate) = (self.budget_raw, self.funding_raw, self.label, self.restrictions);
        let request =
            request_store.open_request(OwnerAction::Create { limit, funding, label, mandate, gas: None }, None).await?;
        runtime
            .home
            .write_json(SETUP_FILE, &SavedSetup { request_id: request.id.clone(), test: self.test })
            .map_err(build_storage_error)?;
        let url = request_store.format_url(&request.id);
        Ok(PreparedSetup {
            browser_opened: self.open_browser != Some(false) && open_in_browser(&url),
            url,
            summary: request.description,
            next:
                "Show url and summary to the user, who signs there with their wallet. Then call continueCapitalSetup."
                    .into(),
        })
    }
}

impl RunTool for ContinueCapitalSetup {
    type Output = SetupProgress;

    async fn run_tool(self, call: &Call) -> Result<SetupProgress> {
        let (runtime, setup) = (call.get_runtime(), load_setup(call)?);
        if runtime.ledger.get_root().is_none() && setup.is_none() {
            return Err(Code::NoRoot.with_message("No setup has been prepared.", "Call prepareRootSetup first."));
        }
        let attached = async {
            while runtime.ledger.get_tree().is_err() {
                tokio::time::sleep(runtime.chain.network.get_settlement_time() / 4).await;
                runtime.polls.refresh_snapshot().await;
            }
        };
        let is_signed = runtime.polls.get_attached_tree().await.is_ok()
            || tokio::time::timeout(get_wait_timeout(self.wait_seconds, DEFAULT_WAIT_SECONDS), attached).await.is_ok();
        let stage = if is_signed { SetupStage::Complete } else { SetupStage::AwaitingOwner };
        let mut progress = SetupProgress { setup: GetCapitalSetup {}.run_tool(call).await?, test: None, stage };
        if let Some((test, id)) = setup.and_then(|setup| Some((setup.test?, setup.request_id))).filter(|_| is_signed) {
            let key = format!("setup-test-{id}");
            let arguments =
                json!({"name": test.get_name(), "asset": "USDC", "amount": test.get_amount(), "operationKey": key});
            let outcome = call.call_tool("createChildVault", arguments).await;
            if !outcome.as_ref().is_ok_and(|result| result.summary.status == Status::Confirmed) {
                progress.stage = SetupStage::Testing;
            }
            progress.test = Some(outcome.into());
        }
        Ok(progress)
    }
}

fn load_setup(call: &Call) -> Result<Option<SavedSetup>> {
    Ok(call
        .get_runtime()
        .home
        .read_json(SETUP_FILE)
        .map_err(build_storage_error)?
        .filter(|_| call.caller == Caller::Root))
}
