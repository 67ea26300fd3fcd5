//! The ways to name a node: ids, labels, paths and ENS names.

use alloy_primitives::{Address, B256};

use super::error::{Result, build_argument_error};
use super::text::quote_text;
use super::tree_info::TreeInfo;

/// A node's id is its tree's number times this, plus its index.
pub const IDS_PER_TREE: u64 = 1_000_000_000;

/// A parsed reference to a node.
#[derive(Debug, PartialEq, Eq)]
pub enum NodeSelector {
    /// The node with this id.
    Id(u64),
    /// The node with this vault.
    Vault(Address),
    /// The node at the first of these paths that exists.
    Paths(Vec<String>),
}

impl NodeSelector {
    /// Parses an id, a vault address, `root`, a dotted path or an ENS name.
    pub fn from_text(text: &str, tree: &TreeInfo) -> Self {
        let name = text.trim().to_ascii_lowercase();
        match (name.parse(), name.parse()) {
            (Ok(id), _) => Self::Id(id),
            (_, Ok(vault)) if name.starts_with("0x") => Self::Vault(vault),
            _ if name == "root" => Self::Vault(tree.root),
            _ if name.is_empty() => Self::Paths(Vec::new()),
            _ => {
                let others = [name.strip_prefix("root.").map(String::from), parse_ens_path(&name, &tree.ens_name)];
                Self::Paths([name].into_iter().chain(others.into_iter().flatten()).collect())
            }
        }
    }
}

/// The id of the root of the tree with this number.
pub fn get_root_id(tree: u32) -> u64 {
    u64::from(tree) * IDS_PER_TREE
}

/// Whether `path` is `top` or below it.
pub fn is_within(path: &str, top: &str) -> bool {
    top.is_empty() || path.strip_prefix(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Returns `path`, or `root` for the empty path.
pub fn format_path(path: &str) -> &str {
    if path.is_empty() { "root" } else { path }
}

/// The path of a child.
pub fn join_path(parent: &str, label: &str) -> String {
    if parent.is_empty() { label.to_owned() } else { format!("{parent}.{label}") }
}

/// Checks a name and packs it as the contracts store it.
pub fn encode_label(name: &str) -> Result<B256> {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if name.len() > 31 || !name.starts_with(|c: char| c.is_ascii_lowercase()) || !name.bytes().all(is_allowed) {
        let hint = "Use 1 to 31 lower-case letters, digits and hyphens, starting with a letter.";
        return Err(build_argument_error(format!("{} is not a valid name.", quote_text(name)), hint));
    }
    Ok(B256::right_padding_from(name.as_bytes()))
}

/// The text of a packed name.
pub fn decode_label(label: B256) -> String {
    String::from_utf8_lossy(label.as_slice()).trim_end_matches('\0').to_owned()
}

fn parse_ens_path(name: &str, suffix: &str) -> Option<String> {
    let below = name.strip_suffix(suffix).filter(|_| !suffix.is_empty())?;
    let labels = if below.is_empty() { below } else { below.strip_suffix('.')? };
    Some(labels.rsplit('.').collect::<Vec<_>>().join("."))
}
