//! A fake RPC node for the fake chain. It is slow, lags, fails and drops transactions.

use std::sync::Arc;

use alloy::consensus::{Transaction, TxEnvelope};
use alloy::eips::Decodable2718;
use alloy::primitives::{Address, B256, Bytes, U64, U256};
use alloy::rpc::json_rpc::{ErrorPayload, RequestPacket, Response, ResponsePacket, ResponsePayload};
use alloy::rpc::types::{Filter, Header, Log};
use alloy::sol_types::{SolCall, SolInterface, SolValue};
use companion_chain::rpc::{NodeError, NodeTransport};
use companion_contracts::standards::{IToken, TransferWithAuthorization};
use companion_contracts::v1::IController::{executeBatchCall, executeCall};
use companion_contracts::v1::ILens::{self, ILensCalls};
use companion_contracts::v1::{self, SignedIntent};
use companion_core::mandate::{Capability, Limit, Mandate, NEVER};
use companion_core::names::encode_label;
use rand::Rng;
use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::chain::{Block, PER_DAY, Transfer, VAULTS, get_network, get_token};
use crate::world::{SharedWorld, World};

pub(crate) fn build_transport(world: SharedWorld) -> NodeTransport {
    NodeTransport::new(tower::service_fn(move |packet| handle_packet(world.clone(), packet)))
}

async fn handle_packet(world: SharedWorld, packet: RequestPacket) -> Result<ResponsePacket, NodeError> {
    let responses = world.run_exchange(|world| {
        let lag = if world.draw_fault(0.1) { world.random.random_range(1..3) } else { 0 };
        let respond = |request: &alloy::rpc::json_rpc::SerializedRequest| {
            let params = request.params().map_or(Value::Null, |params| serde_json::from_str(params.get()).unwrap());
            let payload = match handle_call(world, lag, request.method(), &params) {
                Some(result) => ResponsePayload::Success(to_raw_value(&result).unwrap()),
                None => ResponsePayload::Failure(ErrorPayload::internal_error()),
            };
            Response { id: request.id().clone(), payload }
        };
        packet.requests().iter().map(respond).collect()
    });
    responses.await.ok_or_else(|| NodeError::Failed("cannot be reached".into()))
}

fn parse_value<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

/// `None` is a JSON-RPC error.
fn handle_call(world: &mut World, lag: usize, method: &str, params: &Value) -> Option<Value> {
    let blocks = &world.chain.blocks[..(world.chain.blocks.len() - lag).max(2)];
    let find_block = |id: &Value| -> Option<Arc<Block>> {
        match id.as_str() {
            Some("latest") => blocks.last(),
            Some("finalized") => blocks.get(world.chain.finalized_number),
            Some(_) => blocks.get(parse_value::<U64>(id).to::<usize>()),
            None => blocks.iter().rfind(|block| block.hash == parse_value::<B256>(&id["blockHash"])),
        }
        .cloned()
    };
    Some(match method {
        "eth_chainId" => json!(U64::from(get_network().chain_id)),
        "eth_getBlockByNumber" => json!(find_block(&params[0]).map(|block| {
            let inner = alloy::consensus::Header {
                number: block.number,
                timestamp: block.timestamp,
                base_fee_per_gas: Some(7),
                ..Default::default()
            };
            Header { hash: block.hash, inner, ..Default::default() }
        })),
        "eth_getTransactionCount" => json!(U64::from(find_block(&params[1])?.operator_nonce)),
        "eth_blockNumber" => json!(U64::from(find_block(&json!("latest"))?.number)),
        "eth_getBalance" => json!(U64::MAX),
        "eth_maxPriorityFeePerGas" | "eth_estimateGas" => json!(U64::from(100_000)),
        "eth_getTransactionReceipt" => Value::Null,
        "eth_getLogs" => json!(find_logs(blocks, &parse_value(&params[0]))?),
        "eth_call" => {
            let block = find_block(&params[1])?;
            json!(Bytes::from(run_call(world, &block, &parse_value::<Bytes>(&params[0]["data"]))?))
        }
        "eth_sendRawTransaction" => {
            let transaction = TxEnvelope::decode_2718_exact(&parse_value::<Bytes>(&params[0])).unwrap();
            let transfers = decode_transfers(transaction.input());
            world.record_signatures(&transfers);
            if !world.draw_fault(0.2) {
                world.chain.operator_pool.insert(transaction.nonce(), transfers);
            }
            json!(transaction.tx_hash())
        }
        other => panic!("the fake node lacks {other}"),
    })
}

fn find_logs(blocks: &[Arc<Block>], filter: &Filter) -> Option<Vec<Log>> {
    let mut logs = Vec::new();
    for block in blocks.get(filter.get_from_block()? as usize..=filter.get_to_block()? as usize)? {
        logs.extend((0..).zip(block.logs.clone()).map(|(index, (address, data, transaction_hash))| Log {
            inner: alloy::primitives::Log { address, data },
            block_number: Some(block.number),
            block_timestamp: Some(block.timestamp),
            log_index: Some(index),
            transaction_hash: Some(transaction_hash),
            ..Log::default()
        }));
    }
    logs.retain(|log| filter.matches(&log.inner));
    Some(logs)
}

fn run_call(world: &mut World, block: &Block, data: &[u8]) -> Option<Vec<u8>> {
    let encode_nodes = |first: usize, count: usize| {
        let (tree, nodes) = describe_tree(world, block);
        ILens::readTreeCall::abi_encode_returns(&ILens::readTreeReturn {
            tree,
            nodes: nodes.into_iter().skip(first).take(count).collect(),
        })
    };
    match ILensCalls::abi_decode(data) {
        Ok(ILensCalls::readTree(call)) => return Some(encode_nodes(call.first as usize, call.count as usize)),
        Ok(ILensCalls::readLineage(_)) => return Some(encode_nodes(0, 1)),
        Ok(ILensCalls::readGuards(call)) => {
            let used: Vec<_> =
                call.guards.iter().map(|it| block.transfers.contains_key(&(it.account, it.key))).collect();
            return Some(used.abi_encode());
        }
        _ => {}
    }
    if let Ok(call) = IToken::authorizationStateCall::abi_decode(data) {
        return Some(
            block.transfers.get(&(call.authorizer, call.nonce)).is_some_and(|it| it.is_authorization).abi_encode(),
        );
    }
    // A simulation shows the signed intents to the node, which could submit them itself.
    executeBatchCall::abi_decode(data).ok()?;
    let transfers = decode_transfers(data);
    world.record_signatures(&transfers);
    let mut state = block.clone();
    let simulate = |transfer| v1::Outcome {
        succeeded: state.apply_transfer(transfer),
        gasUsed: U256::from(100_000),
        revertData: Bytes::new(),
    };
    Some(transfers.into_iter().map(simulate).collect::<Vec<_>>().abi_encode())
}

fn describe_tree(world: &World, block: &Block) -> (v1::TreeView, Vec<v1::NodeView>) {
    let describe_node = |index: usize| {
        let limit = Limit {
            max_per_action: U256::from(1000),
            approval_above: None,
            per_day: (index == 1).then_some(U256::from(PER_DAY)),
        };
        let mandate = Mandate {
            capabilities: [Capability::Pay].into(),
            expires_at: NEVER,
            limits: [(get_token(), limit)].into(),
            payees: None,
        };
        let balance = U256::from(block.get_balance(VAULTS[index]));
        v1::NodeView {
            index: index as u32,
            vault: VAULTS[index],
            agent: world.agents[index],
            label: encode_label(["root", "child"][index]).unwrap(),
            mandate: (&mandate).into(),
            holdings: vec![v1::Holding { balance, free: balance }],
            ..Default::default()
        }
    };
    let tree = v1::TreeView {
        number: 1,
        root: VAULTS[0],
        owner: world.agents[0],
        operator: world.agents[0],
        nodeCount: 2,
        createdBlock: 1,
        assets: vec![get_token()],
        ..Default::default()
    };
    (tree, (0..2).map(describe_node).collect())
}

/// The transfers in the calldata of a relay or a refund. A call that only uses a nonce has none.
fn decode_transfers(data: &[u8]) -> Vec<Transfer> {
    if let Ok(call) = IToken::transferWithAuthorizationCall::abi_decode(data) {
        let IToken::transferWithAuthorizationCall { from, to, value, validAfter, validBefore, nonce, .. } = call;
        return vec![TransferWithAuthorization { from, to, value, validAfter, validBefore, nonce }.into()];
    }
    let batch = executeCall::abi_decode(data)
        .map(|call| vec![call.signed])
        .or(executeBatchCall::abi_decode(data).map(|call| call.batch));
    let decode_intent = |SignedIntent { intent, .. }| {
        let v1::TransferParams { to, amount, .. } = v1::TransferParams::abi_decode(&intent.params).unwrap();
        let from: Address = intent.vault;
        Transfer {
            from,
            to,
            amount: amount.to(),
            key: intent.key,
            deadline: intent.deadline.to(),
            is_authorization: false,
        }
    };
    batch.into_iter().flatten().map(decode_intent).collect()
}
