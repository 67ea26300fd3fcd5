//! A small tree for tests.

use alloy_primitives::{Address, U256};

use crate::action::TokenAmount;
use crate::asset::{Asset, Assets};
use crate::mandate::{Capability, Limit, Mandate};
use crate::names::encode_label;
use crate::tree::{Block, Tree};
use crate::tree_info::{Holding, NodeInfo, Position, TreeInfo};

pub(crate) const USDC: Address = Address::repeat_byte(0xcc);
pub(crate) const EXPIRY: u64 = 1000;

pub(crate) fn build_assets() -> Assets {
    Assets(vec![Asset { address: USDC, symbol: "USDC".into(), decimals: 6 }])
}

pub(crate) fn build_amount(amount: u64) -> TokenAmount {
    TokenAmount { asset: USDC, amount: U256::from(amount) }
}

pub(crate) fn get_vault(index: u32) -> Address {
    Address::repeat_byte(index as u8 + 1)
}

/// Every capability until `EXPIRY`, with `max_per_action` of USDC.
pub(crate) fn build_mandate(max_per_action: u64) -> Mandate {
    let limit = Limit { max_per_action: U256::from(max_per_action), ..Limit::default() };
    Mandate { capabilities: Capability::ALL.into(), expires_at: EXPIRY, limits: [(USDC, limit)].into(), payees: None }
}

/// Tree 7, named `team.eth`, of `root`, `risk`, `risk.trader` and `trader`, after `change` has edited those nodes.
pub(crate) fn build_tree(change: impl FnOnce(&mut [NodeInfo])) -> Tree {
    let build_node = |(index, (label, parent_index))| NodeInfo {
        index,
        parent_index,
        vault: get_vault(index),
        agent: Address::ZERO,
        label: encode_label(label).unwrap(),
        paused: false,
        revoked: false,
        superseded: false,
        mandate: build_mandate(100),
        holdings: vec![Holding::default()],
        position: Position::default(),
    };
    let mut nodes: Vec<_> =
        (0..).zip([("root", 0), ("risk", 0), ("trader", 1), ("trader", 0)]).map(build_node).collect();
    change(&mut nodes);
    let info = TreeInfo {
        number: 7,
        root: get_vault(0),
        node_count: 4,
        assets: vec![USDC],
        ens_name: "team.eth".into(),
        ..TreeInfo::default()
    };
    Tree::new(Block::default(), info, nodes).unwrap()
}
