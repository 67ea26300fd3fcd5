//! Checks the contracts' code, and finds the tree that a home belongs to.

use std::sync::Arc;

use alloy::primitives::Address;
use companion_chain::{Chain, DeploymentStatus};
use companion_core::names::get_root_id;
use companion_core::text::{format_list, quote_text};
use companion_core::tree_info::TreeInfo;
use companion_signer::Keys;
use companion_store::home::{Home, OWNER_FILE};

use super::SyncError;
use crate::Runtime;
use crate::shared_ledger::SharedLedger;

pub(super) struct Attachment {
    home: Home,
    chain: Arc<Chain>,
    keys: Arc<Keys>,
    ledger: Arc<SharedLedger>,
    /// The `rootId` of the config.
    expected_root: Option<String>,
    /// Whether the contracts are on the chain, once that is known.
    pub(super) is_deployed: Option<bool>,
    cached_tree: Option<TreeInfo>,
}

impl Attachment {
    pub(super) fn new(runtime: &Runtime, expected_root: Option<String>) -> Self {
        Self {
            home: runtime.home.clone(),
            chain: runtime.chain.clone(),
            keys: runtime.keys.clone(),
            ledger: runtime.ledger.clone(),
            expected_root,
            is_deployed: None,
            cached_tree: None,
        }
    }

    /// The tree as it was when it was found. The home is bound to it the first time that there is one.
    pub(super) async fn get_tree(&mut self) -> Result<Option<TreeInfo>, SyncError> {
        if self.cached_tree.is_none() {
            self.cached_tree = match self.ledger.get_root() {
                Some(root) => Some(self.read_bound_tree(root).await?),
                None => self.bind_home().await?,
            };
        }
        Ok(self.cached_tree.clone())
    }

    /// Clears the cached tree after a reorg, which can give the tree another number.
    pub(super) fn clear_cache(&mut self) {
        self.cached_tree = None;
    }

    async fn read_bound_tree(&mut self, root: Address) -> Result<TreeInfo, SyncError> {
        let chain = self.chain.clone();
        let (is_deployed, tree) = tokio::join!(self.check_code(), chain.find_vault_tree(root));
        let missing = || {
            SyncError::Transient(format!("{} does not know this home's root, {root}", self.chain.rpc.get_node_label()))
        };
        let tree = if is_deployed? { tree? } else { None }.ok_or_else(missing)?;
        match self.expected_root.as_ref().filter(|expected| !is_root_identifier(expected, &tree)) {
            Some(expected) => Err(SyncError::Fatal(format!(
                "rootId: this home belongs to root {}, not {}; use another --home",
                get_root_id(tree.number),
                quote_text(expected)
            ))),
            None => Ok(tree),
        }
    }

    async fn bind_home(&mut self) -> Result<Option<TreeInfo>, SyncError> {
        let is_deployed = self.check_code().await?;
        let Some(tree) = self.find_own_tree(is_deployed).await? else { return Ok(None) };
        let bound =
            self.home.write_binding(self.chain.network.chain_id, self.chain.deployment.controller, Some(tree.root));
        bound.map_err(|error| SyncError::Fatal(format!("{error:#}")))?;
        self.ledger.root.get_or_init(|| tree.root);
        tracing::info!("attached to root {} of owner {}", get_root_id(tree.number), tree.owner);
        Ok(Some(tree))
    }

    /// Whether all the contracts are deployed. Unexpected code at one of their addresses is a `SyncError::Fatal`.
    async fn check_code(&mut self) -> Result<bool, SyncError> {
        if self.is_deployed != Some(true) {
            match self.chain.check_deployment().await? {
                DeploymentStatus::CodeMismatch(contract) => {
                    let message = format!("{contract} does not have the code of this release; check rpcUrl");
                    return Err(SyncError::Fatal(message));
                }
                deployment => self.is_deployed = Some(deployment == DeploymentStatus::Complete),
            }
        }
        Ok(self.is_deployed == Some(true))
    }

    /// Finds the tree of this home's operator. Anyone can create a tree that names that operator, so a choice between
    /// several is left to the user.
    async fn find_own_tree(&self, is_deployed: bool) -> Result<Option<TreeInfo>, SyncError> {
        let operator = self.keys.get_operator_address();
        let owner = self.home.read_json(OWNER_FILE).ok().flatten().filter(|_| self.expected_root.is_none());
        let mut trees = if is_deployed { self.chain.list_operated_trees(operator, owner).await? } else { Vec::new() };
        let described =
            format_list(trees.iter().map(|tree| format!("{} (owner {})", get_root_id(tree.number), tree.owner)));
        match &self.expected_root {
            Some(expected) => trees.into_iter().find(|tree| is_root_identifier(expected, tree)).map(Some).ok_or_else(|| {
                SyncError::Fatal(format!(
                    "rootId: {} is not a root whose operator is this home's key, {operator}. Those that are: {described}. \
                     Correct rootId or leave it out; `companion owner rebind` changes a tree's operator",
                    quote_text(expected)
                ))
            }),
            None if trees.len() > 1 => {
                Err(SyncError::Fatal(format!("several trees name this operator: {described}; set rootId to yours")))
            }
            None => Ok(trees.pop()),
        }
    }
}

fn is_root_identifier(text: &str, tree: &TreeInfo) -> bool {
    text.parse() == Ok(get_root_id(tree.number)) || text.parse().is_ok_and(|vault: Address| vault == tree.root)
}
