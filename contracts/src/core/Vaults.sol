// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {IErrors} from "../Interface.sol";
import {Code} from "./Code.sol";
import {Node, state} from "./State.sol";

/// What a vault's code says about its node. Anyone can deploy such code; only `Vaults.locate` proves it genuine.
struct Identity {
    uint32 tree;
    uint32 index;
    /// The epoch in which the node was made.
    uint32 epoch;
    /// Zero for a root, whose agent is the tree's current operator.
    address agent;
}

/// Makes and recognises vaults. A vault's code is an ERC-1167 proxy, then its identity (32 bytes), its first mandate
/// (see `Terms`) and its label without padding.
library Vaults {
    uint256 private constant IDENTITY_OFFSET = 45;
    uint256 internal constant MANDATE_OFFSET = IDENTITY_OFFSET + 32;

    // Sets of ASCII codes, one bit each.
    uint256 private constant LETTERS = (2 ** 26 - 1) << 0x61;
    uint256 private constant DIGITS_AND_HYPHEN = (2 ** 10 - 1) << 0x30 | 1 << 0x2d;

    function create(address implementation, bytes32 salt, Identity memory id, bytes memory mandate, bytes32 label)
        internal
        returns (address)
    {
        // A collision inside CREATE2 would burn all the gas and give no reason.
        address vault = Code.addressOf(address(this), salt);
        if (vault.code.length != 0) revert IErrors.VaultExists(vault);

        return Code.deploy(
            salt,
            bytes.concat(
                abi.encodePacked(hex"363d3d373d3d3d363d73", implementation, hex"5af43d82803e903d91602b57fd5bf3"),
                abi.encodePacked(id.tree, id.index, id.epoch, id.agent),
                mandate,
                _trim(label)
            )
        );
    }

    /// The node of a vault that this controller made.
    function locate(address vault) internal view returns (Identity memory id, Node storage node) {
        id = claimedIdentity(vault);
        node = state().nodes[id.tree][id.index];
        if (id.tree == 0 || node.vault != vault) revert IErrors.UnknownVault(vault);
    }

    function claimedIdentity(address vault) internal view returns (Identity memory id) {
        uint256 word = Code.read(vault, IDENTITY_OFFSET);
        id.tree = uint32(word >> 224);
        id.index = uint32(word >> 192);
        id.epoch = uint32(word >> 160);
        id.agent = address(uint160(word));
    }

    function isSuperseded(Identity memory id, uint32 treeEpoch) internal pure returns (bool) {
        return id.index != 0 && id.epoch != treeEpoch;
    }

    function rootSalt(address owner, bytes32 salt) internal pure returns (bytes32) {
        return keccak256(abi.encodePacked("root", owner, salt));
    }

    function childSalt(address parent, bytes32 label) internal pure returns (bytes32) {
        return keccak256(abi.encodePacked("node", parent, label));
    }

    /// The label without its padding. Reverts unless it is `[a-z][a-z0-9-]{0,30}`.
    function _trim(bytes32 label) private pure returns (bytes memory text) {
        uint256 length;
        uint256 allowed = LETTERS;
        for (uint256 rest = uint256(label); rest != 0; rest <<= 8) {
            if ((allowed >> (rest >> 248)) & 1 == 0) revert IErrors.InvalidLabel(label);
            allowed = LETTERS | DIGITS_AND_HYPHEN;
            unchecked {
                ++length;
            }
        }
        if (length == 0 || length == 32) revert IErrors.InvalidLabel(label);
        text = abi.encodePacked(label);
        assembly ("memory-safe") {
            mstore(text, length)
        }
    }
}
