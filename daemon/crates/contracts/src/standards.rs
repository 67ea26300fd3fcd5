//! Bindings of other parties' contracts: tokens, ENS, Multicall3 and contract wallets.
#![allow(missing_docs, clippy::too_many_arguments)]

use alloy::primitives::Bytes;
use alloy::sol;

sol! {
    #![sol(all_derives, extra_derives(serde::Serialize, serde::Deserialize))]

    /// EIP-3009's message, in the token's domain.
    struct TransferWithAuthorization {
        address from;
        address to;
        uint256 value;
        uint256 validAfter;
        uint256 validBefore;
        bytes32 nonce;
    }

    interface IMulticall3 {
        struct Call3 {
            address target;
            bool allowFailure;
            bytes callData;
        }

        function aggregate3(Call3[] calls) external payable;
    }

    interface IToken {
        event Transfer(address indexed from, address indexed to, uint256 value);
        event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce);

        function nonces(address owner) external view returns (uint256);
        function faucet(address to, uint256 amount) external;
        function balanceOf(address account) external view returns (uint256);
        function allowance(address owner, address spender) external view returns (uint256);
        function approve(address spender, uint256 value) external;
        function authorizationState(address authorizer, bytes32 nonce) external view returns (bool);
        function transferWithAuthorization(
            address from,
            address to,
            uint256 value,
            uint256 validAfter,
            uint256 validBefore,
            bytes32 nonce,
            bytes signature
        ) external;
    }

    interface IEns {
        function owner(bytes32 node) external view returns (address);
        function setResolver(bytes32 node, address resolver) external;
        function setSubnodeOwner(bytes32 node, bytes32 label, address owner) external;
        function resolve(bytes name, bytes data) external view returns (bytes);
        function addr(bytes32 node) external view returns (address);
    }

    interface IERC1271 {
        function isValidSignature(bytes32 digest, bytes signature) external view returns (bytes4);
    }
}

/// EIP-2612, apart from the controller's `Permit`, which is only its signature.
pub mod eip2612 {
    alloy::sol! {
        #[derive(serde::Serialize)]
        struct Permit {
            address owner;
            address spender;
            uint256 value;
            uint256 nonce;
            uint256 deadline;
        }
    }
}

/// An EIP-3009 authorization that a payee can settle.
#[derive(Clone, Debug)]
pub struct SignedAuthorization {
    /// What it allows.
    pub message: TransferWithAuthorization,
    /// An ephemeral account's r, s, v, or a vault's ERC-1271 bytes.
    pub signature: Bytes,
}

impl TransferWithAuthorization {
    /// The token call that settles this authorization.
    pub fn build_settle_call(&self, signature: Bytes) -> IToken::transferWithAuthorizationCall {
        let Self { from, to, value, validAfter, validBefore, nonce } = *self;
        IToken::transferWithAuthorizationCall { from, to, value, validAfter, validBefore, nonce, signature }
    }
}
