//! Companion: money that AI agents can spend and hand down, inside limits that hold on chain.
//!
//! This crate has the tools, the owner's actions, the server, the command line and the wiring. The layers below it are
//! in `crates/`, and `docs/architecture.md` is the map.

pub mod cli;

mod activity_csv;
mod backup;
mod config;
mod connect;
mod credentials;
mod daemon;
mod diagram;
mod install;
mod notifier;
mod owner;
mod results;
mod server;
mod tools;

#[cfg(test)]
mod reference;
#[cfg(test)]
mod stored_formats;
