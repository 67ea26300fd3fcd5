//! The commands that query the daemon and print the response.

use std::collections::HashMap;

use anyhow::Result;
use companion_api::Amounts;
use companion_api::owner::ApprovalList;
use companion_api::reports::DaemonStatus;
use companion_api::trees::{TreeNode, TreePage};
use companion_core::text::format_list;
use serde_json::{Value, json};

use super::context::Context;
use super::terminal::{ReportedError, escape_control_characters, format_value, get_items, print_json, print_table};
use crate::owner::open_in_browser;

pub(super) fn list_tools(is_json_output: bool) -> Result<()> {
    let catalogue: Value = serde_json::from_str(companion_mcp::mcp::CATALOGUE_JSON)?;
    let row = |tool: &Value| {
        [format_value(&tool["name"]), format_value(&tool["description"]).split(['.', ':']).take(1).collect()]
    };
    if is_json_output {
        print_json(&catalogue)
    } else {
        print_table(get_items(&catalogue["tools"]).iter().map(row))
    }
    Ok(())
}

pub(super) async fn call_tool(context: &Context, tool: &str, arguments: Option<String>) -> Result<()> {
    let arguments = match arguments {
        Some(dash) if dash == "-" => std::io::read_to_string(std::io::stdin())?,
        other => other.unwrap_or_default(),
    };
    let mut reply = context.daemon_client.call_tool(tool, arguments).await;
    reply.take_image();
    let result: Value = serde_json::from_str(&reply.json)?;
    print_json(&result);
    if reply.is_error || result["status"] == "failed" { Err(ReportedError.into()) } else { Ok(()) }
}

pub(super) async fn show_status(context: &Context) -> Result<()> {
    let status: DaemonStatus = context.get_json("/v1/status").await?;
    if context.is_json_output {
        print_json(&status);
        return Ok(());
    }
    let mode = if status.writes_enabled { "signing" } else { "read-only" };
    let operator_gas = status.tree.as_ref().map_or("", |tree| &tree.operator_gas_display);
    let mut rows = vec![
        ("Daemon", format!("{} at {}, {mode}", status.version, status.tools_origin)),
        ("Network", format!("{} (chain {})", status.network, status.chain_id)),
        ("Operator", format!("{}  {operator_gas}", status.operator)),
    ];
    match status.tree {
        None => rows.push(("Budget", "none yet; run `companion setup`".into())),
        Some(tree) => rows.extend([
            ("Owner", tree.owner),
            ("Root", format!("{}, {}, at block {}", tree.root_id, tree.state, tree.block_number)),
            ("Vaults", format!("{}, holding {}", tree.node_count, format_amounts(&tree.balances_display))),
            (
                "Open",
                format!("{} pending, {} waiting for approval", status.pending_operations, status.waiting_approvals),
            ),
        ]),
    }
    if let Some(it) = status.checkpoints.filter(|it| it.gas_in_last_day > 0) {
        let usage = format!("{} of at most {} gas in the last day", it.gas_in_last_day, it.daily_gas_limit);
        rows.push(("Checkpoints", format!("{usage}; {} vaults wait", it.waiting_vaults)));
    }
    if status.history_backlog_blocks > 0 {
        rows.push(("History", format!("{} older blocks are still being read", status.history_backlog_blocks)));
    }
    rows.extend(status.warnings.into_iter().map(|warning| ("Attention", warning.message)));
    print_table(rows.into_iter().map(|(name, value)| [name.to_owned(), value]));
    Ok(())
}

pub(super) async fn show_tree(context: &Context, node: Option<String>) -> Result<()> {
    let read_page = async |cursor: Option<String>| {
        context.call_tool("getTree", &json!({"query": node, "limit": 1000, "cursor": cursor})).await
    };
    let mut tree: TreePage = read_page(None).await?;
    while tree.next_cursor.is_some() {
        let page: TreePage = read_page(tree.next_cursor).await?;
        tree.nodes.extend(page.nodes);
        tree = TreePage { nodes: tree.nodes, ..page };
    }
    if context.is_json_output {
        print_json(&tree)
    } else {
        print_tree(&tree)
    }
    Ok(())
}

pub(super) fn print_tree(TreePage { nodes, .. }: &TreePage) {
    let mut children = HashMap::<Option<&String>, Vec<&TreeNode>>::new();
    for node in nodes.iter().skip(1) {
        children.entry(node.parent_id.as_ref()).or_default().push(node);
    }
    let mut rows = vec![["NODE", "STATE", "HOLDS", "CAN SPEND", "ID", "VAULT"].map(String::from)];
    let mut waiting: Vec<_> = nodes.first().map(|top| (top, String::new(), String::new())).into_iter().collect();
    while let Some((node, branch, indent)) = waiting.pop() {
        let [holds, spendable] = [&node.balances_display, &node.spendable_display].map(format_amounts);
        rows.push([
            branch + &node.label,
            node.state.to_string(),
            holds,
            spendable,
            node.id.clone(),
            node.vault.clone(),
        ]);
        for (from_last, child) in children.remove(&Some(&node.id)).into_iter().flatten().rev().enumerate() {
            let (elbow, line) = if from_last == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            waiting.push((child, format!("{indent}{elbow}"), format!("{indent}{line}")));
        }
    }
    print_table(rows);
}

pub(super) async fn show_approvals(context: &Context, all: bool) -> Result<()> {
    let listing: ApprovalList = context.get_json(&format!("/v1/approvals?all={all}")).await?;
    if context.is_json_output {
        print_json(&listing);
    } else if listing.approvals.is_empty() {
        say!("Nothing waits for the owner.");
    } else {
        for approval in listing.approvals {
            say!("{}  {}", approval.approval_id, approval.state);
            let request = approval.method.zip(approval.url).map(|(method, url)| format!("{method} {url}"));
            let deadline = format!("Decide by {} at {}", approval.expires_at, approval.approval_url);
            for line in [approval.summary, approval.rule]
                .into_iter()
                .chain(request)
                .chain((approval.state == "pending").then_some(deadline))
            {
                say!("  {}", escape_control_characters(&line));
            }
        }
    }
    Ok(())
}

pub(super) async fn open_dashboard(context: &Context, no_open: bool) -> Result<()> {
    let login: Value = context.post_json("/v1/login-codes", &json!({})).await?;
    if context.is_json_output {
        print_json(&login)
    } else {
        say!("{}", format_value(&login["url"]))
    }
    if !no_open && !context.is_json_output {
        open_in_browser(&format_value(&login["url"]));
    }
    Ok(())
}

/// Lists the non-zero amounts of a `…Display` map, or its first amount if all are zero.
fn format_amounts(display_map: &Amounts) -> String {
    let non_zero: Vec<&String> = display_map.0.values().filter(|amount| !amount.starts_with("0 ")).collect();
    if non_zero.is_empty() { format_list(display_map.0.values().next()) } else { format_list(non_zero) }
}
