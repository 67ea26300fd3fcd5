//! The results of the guided setup.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::errors::Outcome;
use crate::operations::OperationResult;

/// Whether there is a budget to spend from.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapitalSetup {
    /// Whether nothing is missing.
    pub ready: bool,
    /// The checks that passed.
    pub done: Vec<String>,
    /// The checks that failed.
    pub missing: Vec<String>,
    /// The network's name.
    pub network: String,
    /// The daemon's address.
    pub operator: String,
    /// Where the user signs a prepared setup.
    pub url: Option<String>,
    /// The id of the root.
    pub root_id: Option<String>,
    /// The owner's address.
    pub owner: Option<String>,
    /// The root's USDC.
    pub balance_display: Option<String>,
    /// The operator's ether.
    pub operator_gas_display: Option<String>,
    /// What to do next.
    pub next: String,
}

/// A setup that waits for the user's wallet.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreparedSetup {
    /// Whether the link was opened in the user's browser.
    pub browser_opened: bool,
    /// Where the user signs.
    pub url: String,
    /// What they sign, in sentences.
    pub summary: Vec<String>,
    /// What to do next.
    pub next: String,
}

/// How far a prepared setup has got.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetupProgress {
    /// The state of the budget.
    #[serde(flatten)]
    pub setup: CapitalSetup,
    /// The creation of the test child, or its refusal.
    pub test: Option<Outcome<OperationResult>>,
    /// The stage.
    pub stage: SetupStage,
}

/// `testing` means that the budget exists and its test is not confirmed.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SetupStage {
    AwaitingOwner,
    Testing,
    Complete,
}
