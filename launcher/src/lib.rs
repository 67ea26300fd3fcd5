//! The daemon's client, and the MCP server that the launcher and the daemon share.
//!
//! Nothing here may link chain, database or Docker code: the launcher starts once per agent and must stay tiny.

pub mod home;
pub mod link;
pub mod mcp;
pub mod proof;
