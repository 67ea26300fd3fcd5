//! Finds trees and reads them through the lens: whole, in part, or as far as they changed.

use std::collections::BTreeMap;

use alloy::primitives::{Address, B256, U256};
use companion_contracts::v1::ILens;
use companion_core::names::{IDS_PER_TREE, NodeSelector, encode_label};
use companion_core::tree::{Block, Tree};
use companion_core::tree_info::{NodeInfo, TreeInfo};
use serde_json::{Value, json};

use super::rpc::{Request, RpcError, RpcResponse};
use super::{Chain, build_block_request, build_call_request, pin_block};

/// Within the gas that public nodes allow one call.
const NODES_PER_CALL: u32 = 150;
/// Anyone can make a tree that names someone else as its operator, so an account's list can have any length.
const TREES_PER_CALL: usize = 500;

/// Which nodes of a tree to read. Those that are new are always read.
pub enum Scope<'a> {
    /// All nodes.
    Full(&'a TreeInfo),
    /// The nodes with these indices. The others are copied from the given earlier tree.
    Stale(&'a Tree, Vec<u32>),
}

impl Chain {
    /// Reads a tree at the latest block.
    pub async fn get_tree(&self, number: u32) -> Result<Option<Tree>, RpcError> {
        self.read_tree(&Scope::Full(&TreeInfo { number, ..TreeInfo::default() }), self.get_head().await?).await
    }

    /// The tree that a node's id, a vault's address, an owner's address or an ENS name leads to, with the node's vault.
    pub async fn find_tree(&self, query: &str) -> Result<Option<(Tree, Address)>, RpcError> {
        let Some((info, vault, head)) = self.resolve_query(query).await? else { return Ok(None) };
        Ok(self.read_tree(&Scope::Full(&info), head).await?.map(|tree| (tree, vault)))
    }

    /// Reads part of the tree that `query` resolves to: the root, and the nodes in `names` with their ancestors.
    pub async fn read_partial_tree(&self, query: &str, names: &[String]) -> Result<Option<Tree>, RpcError> {
        let Some((info, _, head)) = self.resolve_query(query).await? else { return Ok(None) };
        let mut lineages = vec![(info.root, Vec::new())];
        for name in names {
            match NodeSelector::from_text(name, &info) {
                NodeSelector::Id(_) => {
                    lineages.extend(self.resolve_query(name).await?.map(|(_, vault, _)| (vault, Vec::new())))
                }
                NodeSelector::Vault(vault) => lineages.push((vault, Vec::new())),
                NodeSelector::Paths(paths) => {
                    lineages.extend(paths.iter().filter_map(|path| Some((info.root, encode_labels(path)?))))
                }
            }
        }
        let requests: Vec<_> = lineages
            .into_iter()
            .map(|(vault, labels)| build_lineage_request(self.deployment.lens, vault, labels, pin_block(&head)))
            .collect();
        let parts =
            self.rpc.send_requests(&requests).await?.into_iter().map(decode_nodes).collect::<Result<Vec<_>, _>>()?;
        let own = parts.into_iter().filter(|(tree, _)| tree.root == info.root);
        let nodes: BTreeMap<u32, NodeInfo> = own.flat_map(|(_, nodes)| nodes).map(|node| (node.index, node)).collect();
        Ok(Tree::from_partial_views(head, info, nodes.into_values()))
    }

    /// The tree that has this vault, without its nodes.
    pub async fn find_vault_tree(&self, vault: Address) -> Result<Option<TreeInfo>, RpcError> {
        let [response] = self
            .rpc
            .send_batch([build_lineage_request(self.deployment.lens, vault, Vec::new(), json!("latest"))])
            .await?;
        Ok(Some(decode_nodes(response)?.0).filter(|tree| !tree.root.is_zero()))
    }

    /// The trees that a home with the key `operator` can run, oldest first: not exited, in the network's USDC, and owned
    /// by `owner` if that is known. Anyone can create a tree that names any operator, so there may be several.
    pub async fn list_operated_trees(
        &self,
        operator: Address,
        owner: Option<Address>,
    ) -> Result<Vec<TreeInfo>, RpcError> {
        let mut trees = self.list_account_trees(operator).await?;
        trees.retain(|tree| {
            tree.operator == operator
                && !tree.exited
                && tree.assets[0] == self.network.assets.get_usdc().address
                && owner.is_none_or(|owner| owner == tree.owner)
        });
        Ok(trees)
    }

    /// The trees that an account owns or has operated, without their nodes.
    pub async fn list_account_trees(&self, account: Address) -> Result<Vec<TreeInfo>, RpcError> {
        let mut numbers = Vec::new();
        loop {
            let search =
                ILens::treesOfCall { account, first: U256::from(numbers.len()), count: U256::from(TREES_PER_CALL) };
            let page = self.call_view(self.deployment.lens, &search).await?;
            numbers.extend_from_slice(&page);
            if page.len() < TREES_PER_CALL {
                break;
            }
        }
        numbers.sort_unstable();
        numbers.dedup();
        let headers: Vec<_> = numbers
            .into_iter()
            .map(|number| build_page_request(self.deployment.lens, number, 0, 0, json!("latest")))
            .collect();
        self.rpc.send_requests(&headers).await?.into_iter().map(|response| Ok(decode_nodes(response)?.0)).collect()
    }

    /// Reads a tree at a block: in one round trip, unless it has grown by much. `None` if there is no such tree.
    pub(super) async fn read_tree(&self, scope: &Scope<'_>, block: Block) -> Result<Option<Tree>, RpcError> {
        let (mut info, mut nodes) = (TreeInfo::default(), Vec::new());
        for response in self.rpc.send_requests(&scope.build_requests(self.deployment.lens, &block)).await? {
            let (tree, read) = decode_nodes(response)?;
            nodes.extend(read);
            info = tree;
        }
        if info.root.is_zero() {
            return Ok(None);
        }
        for response in self
            .rpc
            .send_requests(&build_page_requests(
                self.deployment.lens,
                info.number,
                scope.get_paged_range().end..info.node_count,
                &block,
            ))
            .await?
        {
            nodes.extend(decode_nodes(response)?.1);
        }
        match scope {
            Scope::Full(_) => Tree::new(block, info, nodes).map(Some).ok_or_else(RpcError::from_malformed_response),
            Scope::Stale(known, _) => match known.with_updates(block, info.clone(), nodes) {
                Some(tree) => Ok(Some(tree)),
                None => Box::pin(self.read_tree(&Scope::Full(&info), block)).await,
            },
        }
    }

    /// The tree and the vault that a query leads to, and the latest block. One round trip for an id or a vault.
    async fn resolve_query(&self, query: &str) -> Result<Option<(TreeInfo, Address, Block)>, RpcError> {
        let (query, latest) = (query.trim(), json!("latest"));
        let request = match (query.parse::<u64>(), query.parse()) {
            (Ok(id), _) => u32::try_from(id / IDS_PER_TREE)
                .ok()
                .map(|it| build_page_request(self.deployment.lens, it, (id % IDS_PER_TREE) as u32, 1, latest)),
            (_, Ok(vault)) => Some(build_lineage_request(self.deployment.lens, vault, Vec::new(), latest)),
            _ => self
                .resolve_name(query)
                .await?
                .map(|vault| build_lineage_request(self.deployment.lens, vault, Vec::new(), latest)),
        };
        let Some(request) = request else { return Ok(None) };
        let [response, head] = self.rpc.send_batch([request, build_block_request("latest")]).await?;
        let ((tree, nodes), head) = (decode_nodes(response)?, head.parse_block()?);
        Ok(match (nodes.last(), query.parse()) {
            (Some(node), _) => Some((tree, node.vault, head)),
            (None, Ok(account)) => {
                // A third party's tree that names the account as its operator must not hide one that the account owns.
                let latest =
                    self.list_account_trees(account).await?.into_iter().max_by_key(|tree| tree.owner == account);
                latest.map(|tree| (tree.clone(), tree.root, head))
            }
            (None, Err(_)) => None,
        })
    }
}

impl Scope<'_> {
    fn build_requests(&self, lens: Address, block: &Block) -> Vec<Request> {
        let (number, stale) = match self {
            Self::Full(info) => (info.number, &[][..]),
            Self::Stale(known, stale) => (known.info.number, &stale[..]),
        };
        let chosen = stale.chunks(NODES_PER_CALL as usize).map(|indices| {
            build_call_request(lens, &ILens::readNodesCall { number, indices: indices.to_vec() }, pin_block(block))
        });
        chosen.chain(build_page_requests(lens, number, self.get_paged_range(), block)).collect()
    }

    /// The indices that are read page by page, with room for new nodes.
    fn get_paged_range(&self) -> std::ops::Range<u32> {
        match self {
            Self::Full(info) => 0..(info.node_count + NODES_PER_CALL / 2).next_multiple_of(NODES_PER_CALL),
            Self::Stale(known, _) => known.info.node_count..known.info.node_count + NODES_PER_CALL,
        }
    }
}

fn build_page_requests(lens: Address, number: u32, indices: std::ops::Range<u32>, block: &Block) -> Vec<Request> {
    indices
        .step_by(NODES_PER_CALL as usize)
        .map(|first| build_page_request(lens, number, first, NODES_PER_CALL, pin_block(block)))
        .collect()
}

fn build_page_request(lens: Address, number: u32, first: u32, count: u32, block: Value) -> Request {
    build_call_request(lens, &ILens::readTreeCall { number, first, count }, block)
}

fn build_lineage_request(lens: Address, vault: Address, labels: Vec<B256>, block: Value) -> Request {
    build_call_request(lens, &ILens::readLineageCall { vault, labels }, block)
}

/// Decodes the response of any lens call that reads nodes: they share one return type.
fn decode_nodes(response: RpcResponse) -> Result<(TreeInfo, Vec<NodeInfo>), RpcError> {
    response
        .decode_return::<ILens::readTreeCall>()
        .map(|it| (it.tree.into(), it.nodes.into_iter().map(Into::into).collect()))
}

fn encode_labels(path: &str) -> Option<Vec<B256>> {
    path.split('.').map(|label| encode_label(label).ok()).collect()
}
