// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {Approval, IErrors, Route} from "../Interface.sol";
import {Schedules} from "./Schedules.sol";
import {Signatures} from "./Signatures.sol";
import {Node, Origin, Tree, UNSET, state} from "./State.sol";
import {Terms, TermsReader} from "./Terms.sol";
import {Identity, Vaults} from "./Vaults.sol";

uint8 constant CAN_DELEGATE = 0x01;
uint8 constant CAN_PAY = 0x02;
uint8 constant CAN_SWAP = 0x04;
uint8 constant CAN_LP_MANAGE = 0x08;
uint8 constant CAN_COLLECT_FEES = 0x10;
uint8 constant CAN_EXIT = 0x20;
uint8 constant CAN_RESTRICT = 0x40;
uint8 constant CAN_RECLAIM = 0x80;

/// An active node that acts under an unused key.
struct Actor {
    Origin origin;
    uint32 index;
    /// The tree's current epoch.
    uint32 epoch;
    address agent;
    /// The mandates that bind it, by depth: the root's first and its own last.
    Terms[] path;
    /// Whether any of them has a payee list.
    bool listsPayees;
}

using Rules for Actor global;

/// The checks that intents and x402 payments share. None of them writes.
library Rules {
    /// Reverts unless the key is unused here, and the node and all its ancestors are active and have the capability.
    function admit(Actor memory actor, address vault, bytes32 key, uint8 capability) internal view {
        (Identity memory id, Node storage node) = Vaults.locate(vault);
        if (key == 0) revert IErrors.ZeroKey();
        if (state().usedKeys[vault][key]) revert IErrors.KeyUsed(vault, key);

        Tree storage home = state().trees[id.tree];
        (uint32 epoch, bool exited) = (home.epoch, home.exited);
        if (exited) revert IErrors.TreeExited(id.tree);
        // A superseded node cannot spawn, so the ancestors of a current node are current too.
        if (Vaults.isSuperseded(id, epoch)) revert IErrors.NodeSuperseded(vault);

        (actor.origin.tree, actor.origin.vault, actor.origin.key) = (id.tree, vault, key);
        actor.index = id.index;
        actor.epoch = epoch;
        actor.agent = id.index == 0 ? home.operator : id.agent;

        mapping(uint32 => Node) storage nodes = state().nodes[id.tree];
        uint256 depth = node.depth;
        Terms[] memory path = actor.path = new Terms[](depth + 1);
        while (true) {
            (Terms terms, uint32 parent) = activeTerms(node);
            if (terms.capabilities() & capability == 0) revert IErrors.CapabilityMissing(terms.vault(), capability);
            if (terms.listsPayees()) actor.listsPayees = true;
            path[depth] = terms;
            if (depth == 0) break;
            node = nodes[parent];
            unchecked {
                --depth;
            }
        }
    }

    /// Reverts if the node itself is revoked, paused or expired.
    function activeTerms(Node storage node) internal view returns (Terms terms, uint32 parent) {
        (address vault, uint32 revision, bool revoked, bool paused) =
            (node.vault, node.revision, node.revoked, node.paused);
        parent = node.parent;
        if (revoked) revert IErrors.NodeRevoked(vault);
        if (paused) revert IErrors.NodePaused(vault);
        terms = TermsReader.load(address(this), vault, revision);
        if (block.timestamp >= terms.expiresAt()) revert IErrors.NodeExpired(vault, terms.expiresAt());
    }

    /// Every mandate on the path must allow the asset and the amount, and the vault's own schedule the amount.
    /// @param slot Where `asset` is among the tree's.
    /// @return needsApproval Whether the amount is above any `approvalAbove` on the path.
    function checkOutflow(Actor memory actor, uint256 slot, address asset, uint256 amount)
        internal
        view
        returns (bool needsApproval)
    {
        Terms[] memory path = actor.path;
        for (uint256 i; i < path.length; ++i) {
            Terms terms = path[i];
            (bool allowed, uint96 maxPerAction, uint96 approvalAbove) = terms.limitOf(slot);
            if (!allowed) revert IErrors.AssetNotAllowed(terms.vault(), asset);
            if (amount > maxPerAction && maxPerAction != UNSET) {
                revert IErrors.AboveMaxPerAction(terms.vault(), asset, maxPerAction, amount);
            }
            if (amount > approvalAbove && approvalAbove != UNSET) needsApproval = true;
        }
        if (amount != 0 && hasPerDay(actor)) Schedules.checkOutflow(actor.origin.vault, asset, amount);
    }

    /// All the rules of a payment, by either route.
    function checkPayment(
        Actor memory actor,
        Route route,
        address asset,
        address to,
        uint256 amount,
        bytes calldata approval
    ) internal view {
        if (to == address(0) || to == actor.origin.vault) revert IErrors.InvalidRecipient(to);
        if (actor.listsPayees) _checkPayee(actor.path, to);
        if (checkOutflow(actor, tree(actor).slotOf(asset), asset, amount)) {
            checkApproval(actor, route, asset, to, amount, 0, approval);
        }
    }

    function checkApproval(
        Actor memory actor,
        Route route,
        address asset,
        address payee,
        uint256 amount,
        uint256 counterAmount,
        bytes calldata packed
    ) internal view {
        Approval memory approval;
        approval.vault = actor.origin.vault;
        approval.epoch = actor.epoch;
        approval.key = actor.origin.key;
        approval.route = uint8(route);
        approval.asset = asset;
        approval.payee = payee;
        approval.amount = amount;
        approval.counterAmount = counterAmount;
        Signatures.checkOwner(tree(actor).owner, approval, packed);
    }

    function hasPerDay(Actor memory actor) internal pure returns (bool) {
        return actor.path[actor.path.length - 1].hasPerDay();
    }

    function tree(Actor memory actor) internal view returns (Tree storage) {
        return state().trees[actor.origin.tree];
    }

    function _checkPayee(Terms[] memory path, address payee) private view {
        for (uint256 i; i < path.length; ++i) {
            if (!path[i].allowsPayee(payee)) revert IErrors.PayeeNotAllowed(path[i].vault(), payee);
        }
    }
}
