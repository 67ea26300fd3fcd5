// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {Code} from "./Code.sol";
import {UNSET} from "./State.sol";
import {Vaults} from "./Vaults.sol";

/// A handle on a node's mandate, which lies in code: the vault's own at first, and after each replacement that of a new
/// contract, behind a STOP and the vault's address. `perDay` is not part of it, but of the vault's schedules.
///
/// The code has a head of ten bytes: capabilities (1), expiresAt (5), flags (1), number of payees (1), number of
/// limits (1) and the width of an amount (1). Each limit is the asset's slot in the tree (1), then maxPerAction and
/// approvalAbove, both plus one so that "not set" wraps to zero. The payees (20 each) come last.
///
/// The handle holds the contract's address (20 bytes), the offset of the first limit (2) and the head (10).
type Terms is uint256;

using TermsReader for Terms global;

library TermsReader {
    uint8 internal constant LISTS_PAYEES = 1;
    uint8 internal constant HAS_PER_DAY = 2;

    uint256 private constant HEAD_SIZE = 10;
    uint256 private constant REVISION_OFFSET = 21;

    function load(address controller, address account, uint32 revision) internal view returns (Terms) {
        uint256 offset = Vaults.MANDATE_OFFSET;
        if (revision != 0) {
            (account, offset) = (Code.addressOf(controller, revisionSalt(account, revision)), REVISION_OFFSET);
        }
        unchecked {
            uint256 head = Code.read(account, offset) >> (256 - 8 * HEAD_SIZE);
            return Terms.wrap(uint256(uint160(account)) << 96 | (offset + HEAD_SIZE) << 80 | head);
        }
    }

    function revisionSalt(address account, uint32 revision) internal pure returns (bytes32) {
        return keccak256(abi.encodePacked("terms", account, revision));
    }

    /// The vault whose terms these are.
    function vault(Terms terms) internal view returns (address) {
        if (_limitsAt(terms) != REVISION_OFFSET + HEAD_SIZE) return _source(terms);
        return address(uint160(Code.read(_source(terms), 1) >> 96));
    }

    function capabilities(Terms terms) internal pure returns (uint8) {
        return uint8(Terms.unwrap(terms) >> 72);
    }

    function expiresAt(Terms terms) internal pure returns (uint40) {
        return uint40(Terms.unwrap(terms) >> 32);
    }

    function listsPayees(Terms terms) internal pure returns (bool) {
        return (Terms.unwrap(terms) >> 24) & LISTS_PAYEES != 0;
    }

    /// Whether any of its assets has a schedule. Most have none, and this saves reading that from storage.
    function hasPerDay(Terms terms) internal pure returns (bool) {
        return (Terms.unwrap(terms) >> 24) & HAS_PER_DAY != 0;
    }

    function payeeCount(Terms terms) internal pure returns (uint256) {
        return uint8(Terms.unwrap(terms) >> 16);
    }

    function limitCount(Terms terms) internal pure returns (uint256) {
        return uint8(Terms.unwrap(terms) >> 8);
    }

    function limitAt(Terms terms, uint256 i)
        internal
        view
        returns (uint256 slot, uint96 maxPerAction, uint96 approvalAbove)
    {
        unchecked {
            uint256 word = Code.read(_source(terms), _limitOffset(terms, i));
            uint256 bits = 8 * _width(terms);
            slot = word >> 248;
            maxPerAction = uint96(((word << 8) >> (256 - bits)) - 1);
            approvalAbove = uint96(((word << (8 + bits)) >> (256 - bits)) - 1);
        }
    }

    /// The limits of the tree's asset in `slot`, if these terms allow it. Every payment runs this at every level, so it
    /// is `limitAt` in a loop, in assembly.
    function limitOf(Terms terms, uint256 slot)
        internal
        view
        returns (bool allowed, uint96 maxPerAction, uint96 approvalAbove)
    {
        assembly ("memory-safe") {
            let width := byte(31, terms)
            let offset := and(shr(80, terms), 0xffff)
            for { let left := byte(30, terms) } left { left := sub(left, 1) } {
                extcodecopy(shr(96, terms), 0, offset, 32)
                if eq(byte(0, mload(0)), slot) {
                    let unused := sub(256, shl(3, width))
                    allowed := 1
                    maxPerAction := and(sub(shr(unused, mload(1)), 1), UNSET)
                    approvalAbove := and(sub(shr(unused, mload(add(1, width))), 1), UNSET)
                    break
                }
                offset := add(offset, add(1, shl(1, width)))
            }
        }
    }

    function payeeAt(Terms terms, uint256 i) internal view returns (address) {
        return address(uint160(Code.read(_source(terms), _payeesAt(terms) + i * 20) >> 96));
    }

    function allowsPayee(Terms terms, address payee) internal view returns (bool allowed) {
        if (!listsPayees(terms)) return true;
        (address source, uint256 offset, uint256 count) = (_source(terms), _payeesAt(terms), payeeCount(terms));
        assembly ("memory-safe") {
            let next := mload(0x40)
            let end := add(next, mul(count, 20))
            extcodecopy(source, next, offset, mul(count, 20))
            for { let wanted := shr(96, shl(96, payee)) } lt(next, end) { next := add(next, 20) } {
                if eq(shr(96, mload(next)), wanted) {
                    allowed := 1
                    break
                }
            }
        }
    }

    /// The vault's label, which follows its first mandate. `first` must be revision zero.
    function label(Terms first) internal view returns (bytes32) {
        return bytes32(Code.read(_source(first), _payeesAt(first) + payeeCount(first) * 20));
    }

    function _source(Terms terms) private pure returns (address) {
        return address(uint160(Terms.unwrap(terms) >> 96));
    }

    function _width(Terms terms) private pure returns (uint256) {
        return uint8(Terms.unwrap(terms));
    }

    function _limitsAt(Terms terms) private pure returns (uint256) {
        return uint16(Terms.unwrap(terms) >> 80);
    }

    function _limitOffset(Terms terms, uint256 i) private pure returns (uint256) {
        unchecked {
            return _limitsAt(terms) + i * (1 + 2 * _width(terms));
        }
    }

    function _payeesAt(Terms terms) private pure returns (uint256) {
        return _limitOffset(terms, limitCount(terms));
    }
}
