//! An exit's transactions: which vaults each empties, and with how much gas.

use alloy::primitives::{Address, U64};
use companion_api::owner::Step;
use companion_chain::Chain;
use companion_contracts::transaction::TransactionRequest;
use companion_contracts::v1::{IController, ILens, NodeView};
use companion_core::error::Result;
use companion_core::gas::SWEEP_STIPEND_GAS;
use serde::{Deserialize, Serialize};

/// The most vaults that one transaction empties.
const MAX_PAGE_SIZE: u32 = 40;
/// Below EIP-7825's cap on a transaction.
const MAX_PAGE_GAS: u64 = 15_000_000;
/// The gas of marking the tree as exited, including the intrinsic gas.
const BASE_GAS: u64 = 100_000;
/// The gas of reading one balance of one vault.
const BALANCE_GAS: u64 = 20_000;

/// The exit of one tree, with its progress.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Exit {
    pub(super) tree: u32,
    root: Address,
    to: Address,
    tokens: Vec<Address>,
    /// The index of the first vault that is not emptied yet.
    first: u32,
    /// How many vaults the transaction that was last offered empties.
    #[serde(default = "get_max_page_size")]
    page_size: u32,
}

impl Exit {
    pub(super) fn new(tree: u32, root: Address, to: Address, tokens: Vec<Address>) -> Self {
        Self { tree, root, to, tokens, first: 0, page_size: MAX_PAGE_SIZE }
    }

    /// Moves past the vaults of the transaction that was last offered.
    pub(super) fn finish_page(&mut self) {
        self.first += self.page_size;
    }

    /// The next transaction. The contracts skip a sweep that runs out of gas, and still succeed, so a node's estimate
    /// is too low. The limit here leaves every sweep and every closing of a position its whole stipend.
    pub(super) async fn get_step(&mut self, chain: &Chain) -> Result<Step> {
        let sweep_gas = chain.measure_gas_schedule().await?.estimate_sweep();
        loop {
            let page = ILens::readTreeCall { number: self.tree, first: self.first, count: MAX_PAGE_SIZE };
            let ILens::readTreeReturn { tree, nodes } = chain.call_view(chain.deployment.lens, &page).await?;
            if !tree.exited && self.first > 0 {
                // Another withdrawal was taken for the first page.
                self.first = 0;
                continue;
            }
            if nodes.is_empty() {
                return Ok(Step::Done);
            }
            // The lens does not show tokens that are not the tree's, so each vault may hold them.
            let unlisted_count = self.tokens.iter().filter(|token| !tree.assets.contains(token)).count() as u64;
            let count_sweeps = |node: &NodeView| {
                let has_position = node.position.liquidity > 0;
                unlisted_count
                    + node.holdings.iter().filter(|holding| has_position || !holding.balance.is_zero()).count() as u64
            };
            let mut gas = BASE_GAS + SWEEP_STIPEND_GAS;
            self.page_size = 0;
            for node in &nodes {
                let position_gas = if node.position.liquidity > 0 { SWEEP_STIPEND_GAS } else { 0 };
                let vault_gas = position_gas + count_sweeps(node) * sweep_gas + self.tokens.len() as u64 * BALANCE_GAS;
                if self.page_size > 0 && gas + vault_gas > MAX_PAGE_GAS {
                    break;
                }
                gas += vault_gas;
                self.page_size += 1;
            }
            if tree.exited && nodes.iter().all(|node| count_sweeps(node) == 0) {
                self.finish_page();
                continue;
            }
            let call = IController::exitCall {
                root: self.root,
                to: self.to,
                tokens: self.tokens.clone(),
                first: self.first,
                count: self.page_size,
            };
            let words =
                format!("Empty vaults {} to {} of {}.", self.first + 1, self.first + self.page_size, tree.nodeCount);
            let transaction = TransactionRequest {
                gas: Some(U64::from(gas.min(MAX_PAGE_GAS))),
                ..TransactionRequest::from_call(chain.deployment.controller, &call)
            };
            return Ok(Step::Transaction { words, transaction });
        }
    }
}

fn get_max_page_size() -> u32 {
    MAX_PAGE_SIZE
}
