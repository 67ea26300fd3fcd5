//! The tasks of an owner's request. Each reads its next step from the chain.

use alloy::primitives::{Address, U256};
use companion_api::owner::Step;
use companion_chain::Chain;
use companion_chain::schedules::encode_checkpoints;
use companion_contracts::demo::{DEMO_USD, get_demo_contract};
use companion_contracts::deployment::{Contract, Deployment};
use companion_contracts::standards::IToken;
use companion_contracts::transaction::TransactionRequest;
use companion_contracts::v1::Eip712Message;
use companion_core::approval::{GuardrailRules, OwnerMessage};
use companion_core::error::Result;
use companion_core::gas::GasSchedule;
use serde::{Deserialize, Serialize};

use super::deposit::Deposit;
use super::exit::Exit;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum OwnerTask {
    Deploy(String),
    Call(TransactionRequest),
    Faucet(U256),
    /// Checkpoints this root vault if unused `perDay` allowance has accumulated, so that a deposit arrives locked.
    Checkpoint(Address),
    Deposit(Deposit),
    Exit(Exit),
    Guardrails(GuardrailRules),
}

impl OwnerTask {
    /// The next step for `account`. `replaces` is the version that new guardrails replace.
    pub(super) async fn get_step(&mut self, chain: &Chain, account: Address, replaces: Option<u64>) -> Result<Step> {
        let send = |words: &str, transaction| Step::Transaction { words: words.into(), transaction };
        Ok(match self {
            Self::Deploy(name) => {
                let contract = [find_contract(chain.deployment, name)];
                chain
                    .list_missing_contracts(&contract)
                    .await?
                    .pop()
                    .map_or(Step::Done, |it| send(&format!("Deploy {name}."), it.build_deployment()))
            }
            Self::Call(draft) => send("Send the transaction.", draft.clone()),
            Self::Faucet(amount) => send(
                "Get DEMO-USD.",
                TransactionRequest::from_call(DEMO_USD.address, &IToken::faucetCall { to: account, amount: *amount }),
            ),
            Self::Checkpoint(root) => {
                let Some(tree) = chain.read_partial_tree(&root.to_string(), &[]).await? else { return Ok(Step::Done) };
                let schedules = chain.read_schedules(&tree, &[tree.get_root()]).await?;
                if schedules.iter().all(|schedule| schedule.available <= schedule.per_day) {
                    return Ok(Step::Done);
                }
                let words = "Send a checkpoint first, so that the daily limit's unspent days do not free the deposit.";
                send(words, encode_checkpoints(chain.deployment.controller, &[*root]))
            }
            Self::Deposit(deposit) => deposit.get_step(chain, account).await?,
            Self::Exit(exit) => exit.get_step(chain).await?,
            Self::Guardrails(rules) => {
                let typed_data = OwnerMessage::from_guardrails(rules.clone(), replaces)
                    .to_typed_data(&chain.get_controller_domain());
                Step::Signature { words: "Sign the rules.".into(), typed_data: Box::new(typed_data) }
            }
        })
    }

    /// Records that the last step's transaction was mined, and returns whether that completes the task.
    pub(super) fn finish_step(&mut self) -> bool {
        match self {
            Self::Call(_) | Self::Faucet(_) | Self::Checkpoint(_) => true,
            Self::Deposit(deposit) => deposit.was_offered,
            Self::Exit(exit) => {
                exit.finish_page();
                false
            }
            Self::Deploy(_) | Self::Guardrails(_) => false,
        }
    }
}

/// The gas of deploying `contracts`.
pub(super) fn estimate_deployments(contracts: &[&Contract], schedule: GasSchedule) -> u64 {
    contracts.iter().map(|contract| schedule.estimate_deployment(contract.init_code.len() as u64)).sum()
}

/// One of our contracts, by the name that a plan gave it.
pub(super) fn find_contract(deployment: &Deployment, name: &str) -> Contract {
    deployment
        .contracts
        .iter()
        .find(|contract| contract.name == name)
        .cloned()
        .unwrap_or_else(|| get_demo_contract(name))
}
