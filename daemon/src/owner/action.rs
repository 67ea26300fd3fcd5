//! The one list of owner actions: the subcommands of `companion owner`, and the body of `POST /v1/requests`.

use std::path::Path;

use clap::Subcommand;
use clap::builder::ArgPredicate;
use companion_core::policy::guardrails::Guardrails;
use companion_core::restrictions::Restrictions;
use companion_platform::files::read_text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An owner action, as the owner entered it. Amounts, assets and nodes have the same syntax as in tool arguments.
#[derive(Clone, Debug, Subcommand, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum OwnerAction {
    /// Create and fund a tree for this home's key
    Create {
        /// The most that may ever be deposited, such as "10 USDC"
        #[arg(long, value_name = "AMOUNT")]
        limit: String,
        /// What to deposit now
        #[arg(long, value_name = "AMOUNT")]
        funding: String,
        /// A name for the root
        #[arg(long)]
        label: Option<String>,
        /// Changes to the default mandate, as JSON or @FILE
        #[arg(long, value_name = "JSON", value_parser = parse_mandate)]
        mandate: Option<Restrictions>,
        /// Ether for the operator's fees [default: what 40 funded children cost now, from 0.01 to 0.25]
        #[arg(long, value_name = "ETH")]
        gas: Option<String>,
    },
    /// Deposit into the root
    Fund {
        /// Such as "5 USDC", or raw units
        #[arg(
            required = false,
            required_unless_present = "gas",
            default_value_if("gas", ArgPredicate::IsPresent, "0")
        )]
        amount: String,
        /// The token [default: the amount's, or USDC]
        #[arg(long)]
        asset: Option<String>,
        /// Ether for the operator's fees
        #[arg(long, value_name = "ETH")]
        gas: Option<String>,
    },
    /// Take tokens out of a vault
    Withdraw {
        /// Such as "5 USDC", or raw units
        amount: String,
        /// The token [default: the amount's, or USDC]
        #[arg(long)]
        asset: Option<String>,
        /// The vault [default: root]
        #[arg(long)]
        node: Option<String>,
        /// Who gets them [default: the owner]
        #[arg(long, value_name = "ADDRESS")]
        to: Option<String>,
    },
    /// Set the most that may be deposited, less withdrawals
    Limit {
        /// Such as "50 USDC"
        amount: String,
    },
    /// Change the root's mandate; what is left out stays
    Mandate {
        /// The changes, as JSON or @FILE
        #[arg(value_name = "JSON", value_parser = parse_mandate)]
        mandate: Restrictions,
    },
    /// Replace the lists of domains, recipients and services
    Guardrails {
        /// The rules, as JSON or @FILE
        #[arg(value_name = "JSON", value_parser = read_json_argument)]
        rules: String,
        /// The version that they replace [default: the current one]
        #[arg(skip)]
        replaces: Option<u64>,
    },
    /// Stop a node and its subtree for now
    Pause {
        /// The node [default: root]
        node: Option<String>,
    },
    /// Undo a pause
    Resume {
        /// The node [default: root]
        node: Option<String>,
    },
    /// End a node and its subtree for good
    Revoke {
        /// The node
        node: String,
    },
    /// Replace the operator, which disables every child
    Rebind {
        /// The new operator [default: this home's key]
        operator: Option<String>,
        /// Ether for its fees [default: what 40 funded children cost now, from 0.01 to 0.25]
        #[arg(long, value_name = "ETH")]
        gas: Option<String>,
    },
    /// Bind an ENS name that you own to the tree
    Name {
        /// Such as team.eth; "" unbinds
        name: String,
    },
    /// Fix the Uniswap pool and the price band that agents may trade in
    Pool {
        /// The token beside USDC [default: DEMO-USD]
        #[arg(long)]
        asset: Option<String>,
        /// How much of it 1 USDC buys [default: 1]
        #[arg(long)]
        price: Option<f64>,
        /// Percent either side of that price [default: 2]
        #[arg(long)]
        band: Option<f64>,
        /// The fee tier, in millionths [default: 3000]
        #[arg(long)]
        fee: Option<u32>,
    },
    /// Stop the tree for good and take everything back
    Exit {
        /// Who gets it [default: the owner]
        #[arg(long, value_name = "ADDRESS")]
        to: Option<String>,
        /// Another token to sweep; repeat it for more
        #[arg(long = "token", value_name = "ADDRESS")]
        tokens: Option<Vec<String>>,
    },
    /// Deploy what is missing, and put `seed` of USDC and as much DEMO-USD into their pool
    #[command(skip)]
    Deploy { seed: Option<String> },
}

impl OwnerAction {
    /// The nodes, other than the root, that planning this action reads.
    pub(crate) fn list_named_nodes(&self) -> Vec<String> {
        match self {
            Self::Withdraw { node, .. } | Self::Pause { node } | Self::Resume { node } => {
                node.iter().cloned().collect()
            }
            Self::Revoke { node } => vec![node.clone()],
            Self::Guardrails { rules, .. } => {
                Guardrails::from_json(rules).iter().flat_map(Guardrails::list_paths).map(String::from).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Parses an argument that is a mandate's JSON, or `@FILE`.
pub(crate) fn parse_mandate(argument: &str) -> Result<Restrictions, String> {
    let json = read_json_argument(argument)?;
    let parsed = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&json));
    parsed.map_err(|error| format!("the mandate is not as docs/limits.md describes it: {error}"))
}

fn read_json_argument(argument: &str) -> Result<String, String> {
    let Some(path) = argument.strip_prefix('@') else { return Ok(argument.to_owned()) };
    read_text(Path::new(path)).map_err(|error| format!("{error:#}"))
}
