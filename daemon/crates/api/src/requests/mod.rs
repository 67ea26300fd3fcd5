//! The tools' arguments. A type's doc comment is its tool's description, and a field's is the argument's.
#![allow(missing_docs)]

pub mod activity;
pub mod delegation;
pub mod market;
pub mod payments;
pub mod setup;
pub mod tree;
pub mod workers;
