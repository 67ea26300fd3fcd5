// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {MessageHashUtils} from "@openzeppelin/contracts/utils/cryptography/MessageHashUtils.sol";
import {SignatureChecker} from "@openzeppelin/contracts/utils/cryptography/SignatureChecker.sol";

import {Approval, IErrors, Intent} from "../Interface.sol";

interface IEip3009 {
    function DOMAIN_SEPARATOR() external view returns (bytes32);
    function authorizationState(address authorizer, bytes32 nonce) external view returns (bool);
}

/// The fields of an EIP-3009 authorization, as a vault's ERC-1271 signature carries them.
struct Payment {
    address to;
    uint256 value;
    uint256 validAfter;
    uint256 validBefore;
    bytes32 nonce;
}

/// EIP-712 digests and who signed them. The domain is not cached, so the code is the same on every chain.
library Signatures {
    bytes32 private constant DOMAIN =
        keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)");
    bytes32 private constant INTENT =
        keccak256("Intent(address vault,uint32 epoch,bytes32 key,uint40 deadline,uint8 action,bytes params)");
    bytes32 private constant AUTHORIZATION = keccak256("Authorization(bytes32 digest,uint32 epoch)");
    bytes32 private constant APPROVAL = keccak256(
        "Approval(address vault,uint32 epoch,bytes32 key,uint8 route,address asset,address payee,uint256 amount,"
        "uint256 counterAmount,uint40 expiry)"
    );
    bytes32 private constant TRANSFER = keccak256(
        "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,"
        "bytes32 nonce)"
    );

    function hashIntent(Intent calldata intent) internal pure returns (bytes32) {
        return keccak256(
            abi.encode(
                INTENT, intent.vault, intent.epoch, intent.key, intent.deadline, intent.action, keccak256(intent.params)
            )
        );
    }

    function hashAuthorization(bytes32 digest, uint32 epoch) internal pure returns (bytes32) {
        return keccak256(abi.encode(AUTHORIZATION, digest, epoch));
    }

    /// Splits a vault's ERC-1271 signature.
    function parse(bytes calldata packed)
        internal
        pure
        returns (Payment memory payment, bytes calldata signature, bytes calldata approval)
    {
        if (packed.length < 140 || packed[0] != 0x01) revert IErrors.MalformedAuthorization();
        payment.to = address(bytes20(packed[1:21]));
        payment.value = uint96(bytes12(packed[21:33]));
        payment.validAfter = uint40(bytes5(packed[33:38]));
        payment.validBefore = uint40(bytes5(packed[38:43]));
        payment.nonce = bytes32(packed[43:75]);
        return (payment, packed[75:140], packed[140:]);
    }

    /// The digest that `token` computes for this payment from `vault`.
    function tokenDigest(Payment memory payment, address token, address vault) internal view returns (bytes32) {
        bytes32 message = keccak256(abi.encode(TRANSFER, vault, payment));
        return MessageHashUtils.toTypedDataHash(IEip3009(token).DOMAIN_SEPARATOR(), message);
    }

    function checkAgent(address agent, bytes32 message, bytes calldata signature) internal view {
        if (!_signedBy(agent, _digest(message), signature)) revert IErrors.BadSignature(agent);
    }

    /// `packed` is the expiry and the signature; the expiry completes `approval`.
    function checkOwner(address owner, Approval memory approval, bytes calldata packed) internal view {
        if (packed.length < 5) revert IErrors.ApprovalRequired(approval.vault, approval.key);
        approval.expiry = uint40(bytes5(packed[:5]));
        if (block.timestamp >= approval.expiry) revert IErrors.ApprovalExpired(approval.expiry);

        // The key comes first, because an EOA with EIP-7702 code need not implement ERC-1271.
        bytes32 digest = _digest(keccak256(abi.encode(APPROVAL, approval)));
        if (_signedBy(owner, digest, packed[5:])) return;
        if (!SignatureChecker.isValidERC1271SignatureNowCalldata(owner, digest, packed[5:])) {
            revert IErrors.BadApproval(owner);
        }
    }

    function _signedBy(address signer, bytes32 digest, bytes calldata signature) private pure returns (bool) {
        (address recovered, ECDSA.RecoverError problem,) = ECDSA.tryRecoverCalldata(digest, signature);
        return problem == ECDSA.RecoverError.NoError && recovered == signer;
    }

    function _digest(bytes32 message) private view returns (bytes32) {
        bytes32 domain =
            keccak256(abi.encode(DOMAIN, keccak256("Companion"), keccak256("1"), block.chainid, address(this)));
        return MessageHashUtils.toTypedDataHash(domain, message);
    }
}
