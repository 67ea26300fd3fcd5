//! `companion token`.

use anyhow::{Context as _, Result};
use clap::Args;
use companion_api::reports::{CredentialChange, CredentialList, CredentialSummary};
use jiff::{Span, SpanRelativeTo};
use serde_json::json;

use super::context::Context;
use super::terminal::{print_json, print_table};

const ROUTE: &str = "/v1/credentials";

#[derive(Args)]
pub(super) struct Token {
    /// The node
    #[arg(required_unless_present_any = ["list", "revoke_all"])]
    node: Option<String>,
    /// End the new credential after this long, such as 30m, 12h or 7d [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_seconds, conflicts_with_all = ["revoke", "list", "revoke_all"])]
    expires: Option<u64>,
    /// End all of that node's credentials instead
    #[arg(long, requires = "node")]
    revoke: bool,
    /// Show the credentials and dashboard sessions that work now
    #[arg(long, conflicts_with_all = ["node", "revoke_all"])]
    list: bool,
    /// End every credential and dashboard session
    #[arg(long, conflicts_with = "node")]
    revoke_all: bool,
}

impl Token {
    pub(super) async fn run_command(self, context: &Context) -> Result<()> {
        if self.list {
            let list: CredentialList = context.get_json(ROUTE).await?;
            if context.is_json_output {
                print_json(&list)
            } else {
                print_credentials(list.credentials)
            }
            return Ok(());
        }
        let request = json!({"node": self.node, "revoke": self.revoke, "revokeAll": self.revoke_all, "expiresInSeconds": self.expires});
        let reply: CredentialChange = context.post_json(ROUTE, &request).await?;
        match reply.token.clone().flatten() {
            _ if context.is_json_output => print_json(&reply),
            Some(token) => say!("{token}"),
            None if self.revoke_all => say!("Every credential and dashboard session has ended."),
            None => say!("The credentials of \"{}\" no longer work.", reply.node.unwrap_or_default()),
        }
        Ok(())
    }
}

fn print_credentials(credentials: Vec<CredentialSummary>) {
    if credentials.is_empty() {
        return say!("There are no node credentials or dashboard sessions.");
    }
    let to_row = |it: CredentialSummary| {
        [
            it.id,
            it.r#type,
            it.node.unwrap_or_default(),
            it.created_at.unwrap_or_default(),
            it.expires_at.unwrap_or("never".into()),
        ]
    };
    print_table(
        [["ID", "TYPE", "NODE", "CREATED", "EXPIRES"].map(String::from)]
            .into_iter()
            .chain(credentials.into_iter().map(to_row)),
    );
}

fn parse_seconds(text: &str) -> Result<u64> {
    let duration = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let seconds = duration.ok().and_then(|duration| u64::try_from(duration.as_secs()).ok());
    seconds.filter(|seconds| *seconds > 0).context("write it like 30s, 15m, 12h, 7d or 2w")
}
