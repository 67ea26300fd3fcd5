//! The tool that renders a tree as a diagram.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine as _;
use companion_api::requests::tree::*;
use companion_api::trees::Diagram;
use companion_core::DAY;
use companion_core::error::Result;
use companion_core::text::{format_date, format_list};
use companion_core::tree::{Node, State};
use companion_platform::files::remove_old_files;
use companion_runtime::Runtime;
use companion_store::home::build_storage_error;

use super::call::Call;
use super::table::RunTool;
use super::tree::{SubtreeView, get_balances, parse_cursor};
use crate::diagram::{MAX_ROWS, Row, TreeDiagram};
use crate::install::wsl::to_desktop_path;

const MAX_FILES: usize = 50;
/// About 6 KB, which fits a model's context.
const MAX_MERMAID_ROWS: usize = 100;

impl RunTool for VisualizeTree {
    type Output = Diagram;

    async fn run_tool(self, call: &Call) -> Result<Diagram> {
        let (runtime, view) =
            (call.get_runtime(), SubtreeView::resolve_query(call, self.query.or(self.root_id)).await?);
        let first = parse_cursor(self.cursor)?.unwrap_or(0) as u64;
        let mut nodes = view.tree.iter_subtree(&view.subtree_root).skip_while(|node| node.id < first);
        let (diagram, home) =
            (build_diagram(runtime, &view, nodes.by_ref().take(MAX_ROWS).collect()), runtime.home.clone());
        let next = nodes.next().map(|node| node.id.to_string());
        let mermaid = diagram.render_mermaid(MAX_MERMAID_ROWS);
        let name = format!("tree-{}-{}.png", view.subtree_root.id.max(first), hex::encode(&view.tree.block.hash[..6]));
        let draw = tokio::task::spawn_blocking(move || {
            let (png, directory) = (diagram.render_png()?, home.ensure_directory("pictures")?);
            remove_old_files(&directory, Duration::from_secs(7 * DAY), MAX_FILES - 1);
            std::fs::write(directory.join(&name), &png)?;
            Ok((base64::engine::general_purpose::STANDARD.encode(png), directory.join(name)))
        });
        let (png, path) = draw.await.expect("drawing does not panic").map_err(build_storage_error)?;
        let path = to_desktop_path(&path);
        let link = format!("![The tree of vaults](<{}>)", path.replace('\\', "/"));
        Ok(Diagram { png, link, path, mermaid, next_cursor: next, source: view.describe_source(runtime) })
    }
}

fn build_diagram(
    runtime: &Runtime,
    SubtreeView { tree, subtree_root: top, .. }: &SubtreeView,
    mut nodes: Vec<&Node>,
) -> TreeDiagram {
    let (now, usdc, count) = (runtime.ledger.get_policy_time(), tree.info.assets[0], tree.iter_subtree(top).count());
    let total_balance = tree.iter_subtree(top).map(|node| node.get_holding(usdc).balance).sum();
    nodes.sort_by_cached_key(|node| {
        tree.iter_lineage(node).map(|it| it.id).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>()
    });
    let indexes: HashMap<u64, usize> = nodes.iter().enumerate().map(|(index, node)| (node.id, index)).collect();
    let row = |node: &&Node| {
        let state = tree.get_state(node, now).0;
        let amounts = get_balances(tree, node).filter(|money| money.asset == usdc || !money.amount.is_zero());
        let amounts = format_list(amounts.map(|money| runtime.get_assets().format_amount(money.asset, money.amount)));
        Row {
            label: node.label.clone(),
            path: node.path.clone(),
            parent: tree.get_parent(node).and_then(|parent| indexes.get(&parent.id).copied()),
            depth: tree.iter_lineage(node).count() - tree.iter_lineage(top).count(),
            detail: if state == State::Active { amounts } else { format!("{state}, {amounts}") },
            is_active: state == State::Active,
        }
    };
    let vaults = match count {
        1 => "1 vault".to_owned(),
        _ if count == nodes.len() => format!("{count} vaults"),
        _ => format!("{count} vaults ({} are shown)", nodes.len()),
    };
    TreeDiagram {
        title: format!("{} in {vaults}", runtime.get_assets().format_amount(usdc, total_balance)),
        caption: format!(
            "{}, block {}, {}",
            runtime.chain.network.name,
            tree.block.number,
            format_date(tree.block.timestamp)
        ),
        rows: nodes.iter().map(row).collect(),
    }
}
