// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {IErrors, Limit, Mandate} from "../Interface.sol";
import {Code} from "./Code.sol";
import {Schedules} from "./Schedules.sol";
import {MAX_PAYEES, Node, Tree, UNSET} from "./State.sol";
import {Terms, TermsReader} from "./Terms.sol";

/// Validates, compares and stores mandates.
library Mandates {
    /// The mandate in the format of `Terms`. Reverts unless it is well formed and has only assets of the tree.
    function encode(Mandate memory mandate, Tree storage tree) internal view returns (bytes memory encoded) {
        uint256 payeeCount = mandate.payees.length;
        if (payeeCount > MAX_PAYEES) revert IErrors.TooManyPayees(payeeCount, MAX_PAYEES);
        if (payeeCount != 0 && !mandate.listsPayees) revert IErrors.UnusedPayees();

        // A tree has at most four assets and none may repeat, so their count fits its byte.
        uint256 width = _width(mandate.limits);
        encoded = abi.encodePacked(
            mandate.capabilities,
            mandate.expiresAt,
            _flags(mandate),
            uint8(payeeCount),
            uint8(mandate.limits.length),
            uint8(width)
        );
        uint256 seen;
        for (uint256 i; i < mandate.limits.length; ++i) {
            Limit memory limit = mandate.limits[i];
            uint256 slot = tree.slotOf(limit.asset);
            if ((seen >> slot) & 1 != 0) revert IErrors.DuplicateAsset(limit.asset);
            seen |= 2 ** slot;
            uint256 entry =
                (slot << 8 * width | _stored(limit.maxPerAction)) << 8 * width | _stored(limit.approvalAbove);
            encoded = _append(encoded, entry, 1 + 2 * width);
        }
        for (uint256 i; i < payeeCount; ++i) {
            encoded = abi.encodePacked(encoded, mandate.payees[i]);
        }
    }

    /// Gives the node another mandate, and brings its schedules in line.
    function replace(Mandate memory mandate, Tree storage tree, Node storage node) internal {
        address vault = node.vault;
        Code.deploy(
            TermsReader.revisionSalt(vault, ++node.revision), abi.encodePacked(hex"00", vault, encode(mandate, tree))
        );
        for (uint256 i; i < mandate.limits.length; ++i) {
            Schedules.set(vault, mandate.limits[i].asset, mandate.limits[i].perDay);
        }
    }

    /// Starts the schedules of a new vault.
    function startSchedules(Mandate memory mandate, address vault) internal {
        for (uint256 i; i < mandate.limits.length; ++i) {
            Limit memory limit = mandate.limits[i];
            if (limit.perDay != UNSET) Schedules.set(vault, limit.asset, limit.perDay);
        }
    }

    /// A child may leave out an ancestor's payee list and `approvalAbove`, which bind it anyway.
    function checkWithin(Mandate memory mandate, Tree storage tree, Terms bound) internal view {
        if (mandate.capabilities & ~bound.capabilities() != 0) {
            revert IErrors.WiderCapabilities(bound.vault(), bound.capabilities(), mandate.capabilities);
        }
        if (mandate.expiresAt > bound.expiresAt()) {
            revert IErrors.WiderExpiry(bound.vault(), bound.expiresAt(), mandate.expiresAt);
        }
        for (uint256 i; i < mandate.limits.length; ++i) {
            Limit memory asked = mandate.limits[i];
            (bool allowed, uint96 maxPerAction, uint96 approvalAbove) = bound.limitOf(tree.slotOf(asked.asset));
            if (!allowed) revert IErrors.WiderAssets(bound.vault(), asked.asset);
            if (asked.maxPerAction > maxPerAction) {
                revert IErrors.WiderMaxPerAction(bound.vault(), asked.asset, maxPerAction, asked.maxPerAction);
            }
            if (asked.approvalAbove > approvalAbove && asked.approvalAbove != UNSET) {
                revert IErrors.WiderApprovalAbove(bound.vault(), asked.asset, approvalAbove, asked.approvalAbove);
            }
        }
        for (uint256 i; i < mandate.payees.length; ++i) {
            if (!bound.allowsPayee(mandate.payees[i])) revert IErrors.WiderPayees(bound.vault(), mandate.payees[i]);
        }
    }

    /// A replacement, unlike a child, must also keep every rule that the node has.
    function checkTightens(Mandate memory mandate, Tree storage tree, Terms current) internal view {
        checkWithin(mandate, tree, current);
        if (current.listsPayees() && !mandate.listsPayees) revert IErrors.PayeeListRemoved(current.vault());
        for (uint256 i; i < mandate.limits.length; ++i) {
            Limit memory asked = mandate.limits[i];
            (,, uint96 approvalAbove) = current.limitOf(tree.slotOf(asked.asset));
            if (asked.approvalAbove > approvalAbove) {
                revert IErrors.WiderApprovalAbove(current.vault(), asked.asset, approvalAbove, asked.approvalAbove);
            }
            uint96 perDay = Schedules.perDayOf(Schedules.get(current.vault(), asked.asset));
            if (asked.perDay > perDay) revert IErrors.WiderPerDay(current.vault(), asked.asset, perDay, asked.perDay);
        }
    }

    function _flags(Mandate memory mandate) private pure returns (uint8 flags) {
        if (mandate.listsPayees) flags = TermsReader.LISTS_PAYEES;
        for (uint256 i; i < mandate.limits.length; ++i) {
            if (mandate.limits[i].perDay != UNSET) flags |= TermsReader.HAS_PER_DAY;
        }
    }

    /// The bytes that the largest amount needs. Each one saved is 200 gas for every amount.
    function _width(Limit[] memory limits) private pure returns (uint256 width) {
        uint256 bits;
        for (uint256 i; i < limits.length; ++i) {
            bits |= _stored(limits[i].maxPerAction) | _stored(limits[i].approvalAbove);
        }
        for (; bits != 0; bits >>= 8) {
            ++width;
        }
    }

    function _stored(uint96 limit) private pure returns (uint256) {
        unchecked {
            return limit + 1;
        }
    }

    /// `head` followed by the low `size` bytes of `value`.
    function _append(bytes memory head, uint256 value, uint256 size) private pure returns (bytes memory joined) {
        joined = abi.encodePacked(head, value << (256 - 8 * size));
        assembly ("memory-safe") {
            mstore(joined, add(mload(head), size))
        }
    }
}
