//! The raw state of `perDay` limits. The lens caps a vault's available amount at its balance.

use alloy::primitives::{Address, I256, U256};
use alloy::sol_types::SolCall;
use companion_contracts::network::MULTICALL;
use companion_contracts::standards::IMulticall3;
use companion_contracts::transaction::TransactionRequest;
use companion_contracts::v1::{IController, ISchedules};
use companion_core::DAY;
use companion_core::tree::{Node, Tree};

use super::rpc::RpcError;
use super::{Chain, build_call_request, pin_block};

/// One `perDay` limit at a block.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The vault that it binds.
    pub vault: Address,
    /// The token that it counts.
    pub asset: Address,
    /// The amount released per full day.
    pub per_day: U256,
    /// The amount that may leave the vault now. It may exceed the balance.
    pub available: U256,
    /// Whether a day has ended since it was last changed.
    has_new_day: bool,
}

impl Schedule {
    /// What the schedule shows as spent in this day and the one before. A checkpoint erases the earlier day.
    pub fn get_recent_outflow(&self) -> U256 {
        let available_before =
            if self.has_new_day { self.available.saturating_sub(self.per_day) } else { self.available };
        self.per_day.saturating_sub(available_before)
    }
}

impl Chain {
    /// The schedules of `nodes` at the block of `tree`.
    pub async fn read_schedules(&self, tree: &Tree, nodes: &[&Node]) -> Result<Vec<Schedule>, RpcError> {
        let mut limited = Vec::new();
        for node in nodes {
            let assets = node.mandate.limits.iter().filter(|(_, limit)| limit.per_day.is_some());
            limited.extend(assets.map(|(asset, _)| (*node, *asset)));
        }
        let make_request = |(node, asset): &(&Node, Address)| {
            build_call_request(
                self.deployment.controller,
                &ISchedules::scheduleOfCall { vault: node.vault, asset: *asset },
                pin_block(&tree.block),
            )
        };
        let responses = self.rpc.send_requests(&limited.iter().map(make_request).collect::<Vec<_>>()).await?;
        let mut schedules = Vec::new();
        for ((node, asset), response) in limited.into_iter().zip(responses) {
            let stored = response.decode_return::<ISchedules::scheduleOfCall>()?;
            let per_day = U256::from(stored.perDay);
            let day_count = tree.block.timestamp.saturating_sub(stored.anchor.to()) / DAY;
            let freed = node.get_holding(asset).balance.saturating_add(per_day * U256::from(day_count));
            let available = I256::try_from(freed).unwrap_or(I256::MAX).saturating_sub(I256::from(stored.floor));
            let available = U256::try_from(available).unwrap_or_default();
            schedules.push(Schedule { vault: node.vault, asset, per_day, available, has_new_day: day_count > 0 });
        }
        Ok(schedules)
    }
}

/// The transaction that checkpoints `vaults` in `controller`. More than one need Multicall3.
pub fn encode_checkpoints(controller: Address, vaults: &[Address]) -> TransactionRequest {
    if let [vault] = *vaults {
        return TransactionRequest::from_call(controller, &IController::checkpointCall { vault });
    }
    let encode_call = |&vault| IMulticall3::Call3 {
        target: controller,
        // A tolerated failure would let the gas estimate starve the last calls.
        allowFailure: false,
        callData: IController::checkpointCall { vault }.abi_encode().into(),
    };
    TransactionRequest::from_call(
        MULTICALL,
        &IMulticall3::aggregate3Call { calls: vaults.iter().map(encode_call).collect() },
    )
}
