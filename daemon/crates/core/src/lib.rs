//! The domain types, the policy and the ledger. Nothing here does I/O, reads a clock or knows a contract's ABI.

pub mod action;
pub mod approval;
pub mod asset;
pub mod authorization;
pub mod error;
pub mod evidence;
pub mod gas;
pub mod history;
pub mod ledger;
pub mod mandate;
pub mod names;
pub mod operation;
pub mod policy;
pub mod purchase;
pub mod restrictions;
pub mod text;
pub mod tree;
pub mod tree_info;

#[cfg(test)]
mod fixtures;

/// Seconds in a day.
pub const DAY: u64 = 86_400;
