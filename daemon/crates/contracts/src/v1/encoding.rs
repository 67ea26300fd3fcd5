//! The byte formats that the controller and the vaults decode.

use alloy::primitives::{Address, Bytes};
use alloy::sol_types::SolValue;
use companion_core::action::{Action, TokenAmount};
use companion_core::approval::{Decision, OwnerMessage, Subject};
use companion_core::operation::Operation;

use crate::standards::TransferWithAuthorization;
use crate::v1 as abi;

/// The intent's action and parameters, for an action that is relayed.
pub fn encode_intent(action: &Action) -> Option<(abi::Action, Bytes)> {
    let transfer = |to: &Address, money: &TokenAmount| {
        abi::TransferParams { to: *to, asset: money.asset, amount: money.amount }.abi_encode()
    };
    let (action, params) = match action {
        Action::Authorize { .. } => return None,
        Action::Spawn { label, agent, funds: TokenAmount { asset, amount }, mandate } => {
            let (label, agent, asset, amount, mandate) = (*label, *agent, *asset, *amount, mandate.into());
            (abi::Action::Spawn, abi::SpawnParams { label, agent, asset, amount, mandate }.abi_encode())
        }
        Action::Allocate { child, funds } => (abi::Action::Allocate, transfer(child, funds)),
        Action::Pay { payee, price } => (abi::Action::Pay, transfer(payee, price)),
        Action::Tighten { target, mandate } => {
            (abi::Action::Tighten, abi::TightenParams { target: *target, mandate: mandate.into() }.abi_encode())
        }
        Action::Revoke { target } => (abi::Action::Revoke, abi::RevokeParams { target: *target }.abi_encode()),
        Action::Reclaim { targets } => {
            (abi::Action::Reclaim, abi::ReclaimParams { targets: targets.clone() }.abi_encode())
        }
        Action::Swap { sold, min_out } => {
            let params = abi::SwapParams { tokenIn: sold.asset, amountIn: sold.amount, minAmountOut: *min_out };
            (abi::Action::Swap, params.abi_encode())
        }
        Action::AddLiquidity { opens, maxima: [first, second], liquidity } => {
            let (first, second, liquidity) = (first.amount, second.amount, liquidity.to());
            let params = abi::AddLiquidityParams { maxAmount0: first, maxAmount1: second, liquidity };
            (if *opens { abi::Action::OpenPosition } else { abi::Action::IncreasePosition }, params.abi_encode())
        }
        Action::RemoveLiquidity { closes, minima: [first, second] } => {
            let params = abi::RemoveLiquidityParams { minAmount0Out: *first, minAmount1Out: *second };
            (if *closes { abi::Action::ClosePosition } else { abi::Action::CollectFees }, params.abi_encode())
        }
    };
    Some((action, params.into()))
}

/// The proof of the owner's approval of the amount of `operation`: the expiry, then the signature. Empty without one.
pub fn encode_approval_proof(operation: &Operation) -> Bytes {
    match operation.find_granted_approval(Subject::Amount).map(|approval| (&approval.message, &approval.decision)) {
        Some((OwnerMessage::Approval(message), Some(Decision::Approved(signature)))) => {
            [&message.expiry.to_be_bytes::<5>(), &signature[..]].concat().into()
        }
        _ => Bytes::new(),
    }
}

/// A vault's ERC-1271 signature of `message`. It repeats the fields, so that the vault can check them against its mandate.
pub fn encode_vault_signature(
    message: &TransferWithAuthorization,
    agent_signature: &[u8],
    approval_proof: &[u8],
) -> Bytes {
    let parts: [&[u8]; 8] = [
        &[0x01],
        &message.to[..],
        &message.value.to_be_bytes::<32>()[20..],
        &message.validAfter.to_be_bytes::<32>()[27..],
        &message.validBefore.to_be_bytes::<32>()[27..],
        &message.nonce[..],
        agent_signature,
        approval_proof,
    ];
    parts.concat().into()
}
