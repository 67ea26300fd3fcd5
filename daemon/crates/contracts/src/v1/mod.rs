//! Version 1 of our contracts: the bindings, and the conversions to and from the domain types.
#![allow(missing_docs, clippy::too_many_arguments)]

mod conversions;
mod encoding;
mod messages;

use alloy::sol;

pub use self::encoding::{encode_approval_proof, encode_intent, encode_vault_signature};
pub use self::messages::Eip712Message;

sol!(
    #![sol(all_derives, extra_derives(serde::Serialize, serde::Deserialize))]
    "../../../contracts/src/Interface.sol"
);

sol! {
    /// The controller's getter for the raw state of a `perDay` limit. `anchor` is zero where there is no limit.
    interface ISchedules {
        function scheduleOf(address vault, address asset) external view returns (uint96 perDay, uint40 anchor, int120 floor);
    }
}
