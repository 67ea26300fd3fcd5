//! Contract bindings, deployments and network manifests. Nothing here does RPC or storage.

pub mod demo;
pub mod deployment;
pub mod network;
pub mod standards;
pub mod transaction;
pub mod v1;
