//! The types of every request and result, and their construction from domain types. The schemas, the reference and the
//! dashboard's types are generated from them. Nothing here does I/O.

pub mod errors;
pub mod operations;
pub mod owner;
pub mod presenter;
pub mod reports;
pub mod requests;
pub mod setup;
pub mod trees;
pub mod workers;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A text for each asset, by symbol.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Amounts(#[schemars(with = "std::collections::BTreeMap<String, String>")] pub IndexMap<String, String>);
