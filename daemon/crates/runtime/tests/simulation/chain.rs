//! A fake chain with one token and two vaults. It enforces balances, deadlines and replay keys, and no mandate, so that
//! only the daemon keeps the daily limit.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use alloy::primitives::{Address, B256, LogData, U256};
use alloy::sol_types::SolEvent;
use companion_contracts::network::{NETWORKS, Network};
use companion_contracts::standards::{IToken, TransferWithAuthorization};
use companion_contracts::v1::ActivityKind;
use companion_contracts::v1::IController::Activity;

pub(crate) const CONTROLLER: Address = Address::repeat_byte(0xc0);
/// The root, which its balance limits, and a child, which `PER_DAY` limits.
pub(crate) const VAULTS: [Address; 2] = [Address::repeat_byte(0xa0), Address::repeat_byte(0xa1)];
pub(crate) const FUNDS: [u64; 2] = [150, 1000];
pub(crate) const PER_DAY: u64 = 100;
const FINALITY_DEPTH: usize = 6;

/// A signed transfer: an intent, or an EIP-3009 authorization.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub(crate) from: Address,
    pub(crate) to: Address,
    pub(crate) amount: u64,
    pub(crate) key: B256,
    pub(crate) deadline: u64,
    pub(crate) is_authorization: bool,
}

/// A block with the state after it.
#[derive(Clone, Default)]
pub(crate) struct Block {
    pub(crate) number: u64,
    pub(crate) hash: B256,
    pub(crate) timestamp: u64,
    pub(crate) operator_nonce: u64,
    pub(crate) balances: HashMap<Address, u64>,
    /// By payer and key.
    pub(crate) transfers: HashMap<(Address, B256), Transfer>,
    /// Each with its emitter and its transaction's hash.
    pub(crate) logs: Vec<(Address, LogData, B256)>,
}

#[derive(Default)]
pub(crate) struct Chain {
    /// The canonical blocks by number.
    pub(crate) blocks: Vec<Arc<Block>>,
    /// Also those that a reorg has removed.
    pub(crate) blocks_by_hash: HashMap<B256, Arc<Block>>,
    pub(crate) finalized_number: usize,
    /// The transfers of the operator's pending transactions, by nonce.
    pub(crate) operator_pool: BTreeMap<u64, Vec<Transfer>>,
    /// Transfers that anyone else has submitted.
    pub(crate) public_pool: Vec<Transfer>,
}

pub(crate) fn get_network() -> &'static Network {
    &NETWORKS[0]
}

pub(crate) fn get_token() -> Address {
    get_network().assets.get_usdc().address
}

impl From<TransferWithAuthorization> for Transfer {
    fn from(TransferWithAuthorization { from, to, value, validBefore, nonce, .. }: TransferWithAuthorization) -> Self {
        Self { from, to, amount: value.to(), key: nonce, deadline: validBefore.to(), is_authorization: true }
    }
}

impl Block {
    pub(crate) fn get_balance(&self, account: Address) -> u64 {
        self.balances.get(&account).copied().unwrap_or(0)
    }

    /// Returns whether `transfer` succeeded.
    pub(crate) fn apply_transfer(&mut self, transfer: Transfer) -> bool {
        let Transfer { from, to, amount, key, deadline, is_authorization } = transfer;
        if self.transfers.contains_key(&(from, key)) || self.timestamp >= deadline || self.get_balance(from) < amount {
            return false;
        }
        *self.balances.entry(from).or_default() -= amount;
        *self.balances.entry(to).or_default() += amount;
        self.transfers.insert((from, key), transfer);
        let value = U256::from(amount);
        let marker = if is_authorization {
            (get_token(), IToken::AuthorizationUsed { authorizer: from, nonce: key }.encode_log_data())
        } else {
            let activity = Activity {
                tree: 1,
                vault: from,
                key,
                kind: ActivityKind::Paid,
                counterparty: to,
                asset: get_token(),
                amount: value,
            };
            (CONTROLLER, activity.encode_log_data())
        };
        let transaction_hash = B256::from(U256::from(self.transfers.len()));
        let logs = [marker, (get_token(), IToken::Transfer { from, to, value }.encode_log_data())];
        self.logs.extend(logs.map(|(emitter, data)| (emitter, data, transaction_hash)));
        true
    }
}

impl Chain {
    /// A chain whose block 1 creates the tree.
    pub(crate) fn new(timestamp: u64) -> Self {
        let mut chain = Self::default();
        let genesis = Block { timestamp, balances: VAULTS.into_iter().zip(FUNDS).collect(), ..Block::default() };
        let zero = Address::ZERO;
        let creation = Activity {
            tree: 1,
            vault: VAULTS[0],
            key: B256::ZERO,
            kind: ActivityKind::Created,
            counterparty: zero,
            asset: zero,
            amount: U256::ZERO,
        };
        chain.push_block(genesis.clone());
        chain.push_block(Block { logs: vec![(CONTROLLER, creation.encode_log_data(), B256::ZERO)], ..genesis });
        chain.finalized_number = 1;
        chain
    }

    pub(crate) fn get_head(&self) -> &Arc<Block> {
        self.blocks.last().unwrap()
    }

    /// The block after the head, without transactions.
    pub(crate) fn build_next_block(&self, timestamp: u64) -> Block {
        Block { timestamp, logs: Vec::new(), ..Block::clone(self.get_head()) }
    }

    /// Mines the pending transactions that `is_included` accepts.
    pub(crate) fn mine_block(&mut self, timestamp: u64, mut is_included: impl FnMut() -> bool) {
        let mut block = self.build_next_block(timestamp);
        let mut transfers: Vec<_> = self.public_pool.extract_if(.., |_| is_included()).collect();
        while is_included()
            && let Some(batch) = self.operator_pool.remove(&block.operator_nonce)
        {
            block.operator_nonce += 1;
            transfers.extend(batch);
        }
        self.operator_pool.retain(|nonce, _| *nonce >= block.operator_nonce);
        for transfer in transfers {
            block.apply_transfer(transfer);
        }
        self.push_block(block);
    }

    /// Removes up to `block_count` blocks that are not final, and returns their transfers.
    pub(crate) fn remove_blocks(&mut self, block_count: usize) -> Vec<Transfer> {
        let old_head = self.get_head().clone();
        self.blocks.truncate(self.blocks.len().saturating_sub(block_count).max(self.finalized_number + 1));
        let removed = old_head.transfers.iter().filter(|(id, _)| !self.get_head().transfers.contains_key(id));
        removed.map(|(_, transfer)| *transfer).collect()
    }

    pub(crate) fn push_block(&mut self, block: Block) {
        let hash = B256::from(U256::from(self.blocks_by_hash.len() + 1));
        let block = Arc::new(Block { number: self.blocks.len() as u64, hash, ..block });
        self.blocks_by_hash.insert(hash, block.clone());
        self.blocks.push(block);
        self.finalized_number = self.finalized_number.max(self.blocks.len().saturating_sub(FINALITY_DEPTH + 1));
    }
}
