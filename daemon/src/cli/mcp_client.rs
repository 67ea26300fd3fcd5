//! Calls the launcher as an agent does, through rmcp's client.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use companion_api::errors::Outcome;
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::install::clients::LaunchCommand;

const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const TIMEOUT_MESSAGE: &str = "the launcher does not answer";

pub(super) struct McpClient {
    service: RunningService<RoleClient, ()>,
    _process: Child,
}

impl McpClient {
    pub(super) async fn spawn(launch: &LaunchCommand) -> Result<Self> {
        let mut command = Command::new(&launch.command);
        command.args(&launch.args).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn().with_context(|| format!("cannot start {}", launch.command))?;
        let pipes = process.stdout.take().zip(process.stdin.take()).expect("both are piped");
        let service = timeout(REPLY_TIMEOUT, ().serve(pipes)).await.context(TIMEOUT_MESSAGE)??;
        Ok(Self { service, _process: process })
    }

    pub(super) async fn count_tools(&self) -> Result<usize> {
        Ok(timeout(REPLY_TIMEOUT, self.service.list_all_tools()).await.context(TIMEOUT_MESSAGE)??.len())
    }

    /// Calls `tool` with `arguments`, which is an object.
    pub(super) async fn call_tool<T: DeserializeOwned>(
        &self,
        tool: &'static str,
        arguments: Value,
    ) -> Result<Outcome<T>> {
        let request = CallToolRequestParams::new(tool).with_arguments(serde_json::from_value(arguments)?);
        let result = timeout(REPLY_TIMEOUT, self.service.call_tool(request)).await.context(TIMEOUT_MESSAGE)??;
        let text = result.content.first().and_then(|content| content.as_text()).context("the result has no text")?;
        Ok(serde_json::from_str(&text.text)?)
    }
}
