//! The owner's messages as EIP-712 structs.

use alloy::dyn_abi::TypedData;
use alloy::primitives::B256;
use alloy::sol_types::{Eip712Domain, SolStruct};
use companion_core::approval::{self, OwnerMessage};

use super::Approval;

alloy::sol! {
    #![sol(extra_derives(serde::Serialize))]

    struct GuardrailException {
        address vault;
        bytes32 key;
        string request;
        address payee;
        address asset;
        uint256 amount;
        uint40 expiry;
    }

    struct Rejection {
        address vault;
        bytes32 key;
        string approvalId;
    }

    struct GuardrailRules {
        address root;
        string rules;
        uint64 issuedAt;
    }

    struct GuardrailChange {
        address root;
        string rules;
        uint64 issuedAt;
        uint64 replaces;
    }
}

/// A message that a wallet signs as typed data.
pub trait Eip712Message {
    /// The signing hash in `domain`.
    fn compute_digest(&self, domain: &Eip712Domain) -> B256;
    /// The argument of `eth_signTypedData_v4`.
    fn to_typed_data(&self, domain: &Eip712Domain) -> TypedData;
}

impl Eip712Message for OwnerMessage {
    fn compute_digest(&self, domain: &Eip712Domain) -> B256 {
        encode_message(self, domain).0
    }

    fn to_typed_data(&self, domain: &Eip712Domain) -> TypedData {
        encode_message(self, domain).1
    }
}

fn encode_message(message: &OwnerMessage, domain: &Eip712Domain) -> (B256, TypedData) {
    match message.clone() {
        OwnerMessage::Approval(message) => {
            let approval::AmountApproval { vault, epoch, key, route, asset, payee, amount, expiry, .. } = message;
            let counter = message.counter_amount;
            encode_struct(
                &Approval { vault, epoch, key, route, asset, payee, amount, counterAmount: counter, expiry },
                domain,
            )
        }
        OwnerMessage::Exception(approval::GuardrailException { vault, key, request, payee, asset, amount, expiry }) => {
            encode_struct(&GuardrailException { vault, key, request, payee, asset, amount, expiry }, domain)
        }
        OwnerMessage::Rejection(approval::Rejection { vault, key, approval_id }) => {
            encode_struct(&Rejection { vault, key, approvalId: approval_id }, domain)
        }
        OwnerMessage::Guardrails(approval::GuardrailRules { root, rules, issued_at }) => {
            encode_struct(&GuardrailRules { root, rules, issuedAt: issued_at }, domain)
        }
        OwnerMessage::GuardrailChange(approval::GuardrailChange { root, rules, issued_at, replaces }) => {
            encode_struct(&GuardrailChange { root, rules, issuedAt: issued_at, replaces }, domain)
        }
    }
}

fn encode_struct(message: &(impl SolStruct + serde::Serialize), domain: &Eip712Domain) -> (B256, TypedData) {
    (message.eip712_signing_hash(domain), TypedData::from_struct(message, Some(domain.clone())))
}
