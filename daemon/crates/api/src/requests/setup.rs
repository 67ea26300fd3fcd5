//! The arguments of the tools that guide the setup.

use companion_core::restrictions::Restrictions;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Says whether there is a budget to spend from: what is ready, what is missing, and the next step.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetCapitalSetup {}

/// Prepares the first budget and returns a link on which the user signs with their wallet. Ask the user for both
/// amounts; never choose them yourself. Nothing moves until they sign. Then call continueCapitalSetup.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PrepareRootSetup {
    /// The capital limit, which is the most that may ever be deposited: "10 USDC", or raw units.
    pub budget_raw: String,
    /// What to deposit now, at most the limit: "5 USDC", or raw units.
    pub funding_raw: String,
    /// A name for the root. Default "root".
    pub label: Option<String>,
    pub restrictions: Option<Restrictions>,
    pub test: Option<Test>,
    /// Whether to open the link in the user's browser. Default true.
    pub open_browser: Option<bool>,
}

/// Waits for the user to sign on the setup link, reports the progress, and then runs the saved test once.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ContinueCapitalSetup {
    /// How long to wait. Default 40, at most 280.
    pub wait_seconds: Option<u64>,
}

/// A child vault to create once the budget exists, to prove that it works.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Test {
    /// The child's name. Default "test".
    pub name: Option<String>,
    /// What it gets: "0.1 USDC", or raw units. Default "0".
    #[serde(alias = "amountRaw")]
    pub amount: Option<String>,
}

impl Test {
    /// The child's name.
    pub fn get_name(&self) -> &str {
        self.name.as_deref().unwrap_or("test")
    }

    /// What the child gets.
    pub fn get_amount(&self) -> &str {
        self.amount.as_deref().unwrap_or("0")
    }
}
