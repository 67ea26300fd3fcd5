//! Measures a chain's price of new state.

use alloy::primitives::{Bytes, U64};
use companion_core::gas::GasSchedule;
use serde_json::json;

use super::Chain;
use super::rpc::RpcError;

/// Large enough that the tolerance of a node's estimate does not matter.
const PROBE_CODE_SIZE: u16 = 4096;

impl Chain {
    /// Estimates the deployment of an empty contract and of a large one. The difference is the price of the bytes.
    pub async fn measure_gas_schedule(&self) -> Result<GasSchedule, RpcError> {
        let estimate_deployment = |code_size: u16| {
            let [high, low] = code_size.to_be_bytes();
            // PUSH2 code_size, PUSH0, RETURN
            ("eth_estimateGas", json!([{"data": Bytes::from([0x61, high, low, 0x5f, 0xf3])}]))
        };
        let [empty, large] =
            self.rpc.send_batch([estimate_deployment(0), estimate_deployment(PROBE_CODE_SIZE)]).await?;
        let difference = large.parse_result::<U64>()?.saturating_sub(empty.parse_result()?);
        Ok(GasSchedule { state_byte_gas: difference.to::<u64>() / u64::from(PROBE_CODE_SIZE) })
    }
}
