//! `companion activity` and `companion events`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use companion_api::operations::{ActivityItem, ActivityPage, DeliveryStatus};
use companion_api::reports::Totals;
use serde_json::{Value, json};

use super::context::{Context, append_query, parse_reply};
use super::terminal::{print_json, print_table, write_stdout};
use crate::activity_csv::encode_activity;

#[derive(Args)]
pub(super) struct Activity {
    /// Only this node and its descendants
    node: Option<String>,
    /// The most items [default: 30, or all with --csv]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Print CSV for a spreadsheet
    #[arg(long, conflicts_with_all = ["json", "totals"])]
    csv: bool,
    /// Only what each node has paid in all
    #[arg(long)]
    totals: bool,
}

impl Activity {
    pub(super) async fn run_command(self, context: &Context) -> Result<()> {
        if self.csv {
            write_stdout(&encode_activity(&[], true)?);
            return self
                .read_items(context, u64::MAX, |page| {
                    Ok(encode_activity(page, false).map(|lines| write_stdout(&lines))?)
                })
                .await;
        }
        let mut listed = Vec::new();
        if !self.totals {
            let collect_page = |page: &[ActivityItem]| {
                listed.extend_from_slice(page);
                Ok(())
            };
            self.read_items(context, 30, collect_page).await?;
        }
        let totals =
            context.get_json::<Totals>(&append_query("/v1/totals", "node", self.node.as_deref())).await?.by_node;
        if context.is_json_output {
            print_json(&json!({"items": listed, "totals": totals}));
            return Ok(());
        }
        if !self.totals {
            let heading = ["TIME", "NODE", "WHAT", "AMOUNT", "STATUS", "DETAIL"].map(String::from);
            print_table([heading].into_iter().chain(listed.iter().map(format_table_row)));
            say!("");
        }
        let rows = totals.into_iter().map(|it| [it.node, it.total.amount_display, it.total.payments.to_string()]);
        print_table([["NODE", "PAID IN ALL", "PAYMENTS"].map(String::from)].into_iter().chain(rows));
        Ok(())
    }

    async fn read_items(
        &self,
        context: &Context,
        default_limit: u64,
        mut take: impl FnMut(&[ActivityItem]) -> Result<()>,
    ) -> Result<()> {
        let mut remaining_count = self.limit.unwrap_or(default_limit) as usize;
        let mut cursor = None;
        loop {
            let arguments = json!({"nodeId": self.node, "limit": remaining_count.min(1000), "cursor": cursor});
            let page: ActivityPage = context.call_tool("getCapitalActivity", &arguments).await?;
            take(&page.items)?;
            remaining_count -= page.items.len();
            cursor = page.next_cursor;
            if cursor.is_none() || remaining_count == 0 {
                return Ok(());
            }
        }
    }
}

pub(super) async fn stream_events(context: &Context, follow: bool, mut after: u64) -> Result<()> {
    let mut has_connected = false;
    loop {
        let (path, mut unread) = (format!("/v1/events?after={after}&follow={follow}"), Vec::new());
        let print_events = |chunk: &[u8]| {
            unread.extend_from_slice(chunk);
            let complete_length = unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            let mut lines = String::new();
            for event in String::from_utf8_lossy(&unread[..complete_length])
                .lines()
                .filter_map(|line| line.strip_prefix("data: "))
            {
                after =
                    serde_json::from_str::<Value>(event).ok().and_then(|event| event["id"].as_u64()).unwrap_or(after);
                lines.extend([event, "\n"]);
            }
            unread.drain(..complete_length);
            write_stdout(lines.as_bytes());
        };
        match context.daemon_client.read_stream(&path, print_events).await {
            Err(reply) if !has_connected => return parse_reply(reply),
            _ if !follow => return Ok(()),
            _ => has_connected = true,
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

fn format_table_row(item: &ActivityItem) -> [String; 6] {
    let details = item.details.clone();
    let detail = details.error.map(|error| error.message).or(details.service_id).or(details.url).or(details.name);
    let detail = detail.or(details.recipient).or(details.counterparty).unwrap_or_default();
    let suffix = if details.delivery == Some(DeliveryStatus::NotDelivered) { ", not delivered" } else { "" };
    [
        item.time.clone(),
        details.node,
        details.kind,
        details.amount_display.unwrap_or_default(),
        item.status.clone() + suffix,
        detail,
    ]
}
