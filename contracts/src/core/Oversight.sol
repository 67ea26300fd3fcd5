// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {ActivityKind, IErrors, Mandate, ReclaimParams, RevokeParams, TightenParams} from "../Interface.sol";
import {Mandates} from "./Mandates.sol";
import {Schedules} from "./Schedules.sol";
import {Node, Origin, Tree, state} from "./State.sol";
import {Sweeps} from "./Sweeps.sol";
import {Terms, TermsReader} from "./Terms.sol";
import {Identity, Vaults} from "./Vaults.sol";

/// What an admitted agent may do to its subtree, active or not. A linked library, to keep the controller within the
/// size limit.
library Oversight {
    using Mandates for Mandate;

    function tighten(Origin memory origin, bytes calldata params) external {
        TightenParams memory p = abi.decode(params, (TightenParams));
        if (p.target != origin.vault) _checkDescendant(origin, p.target);
        (, Node storage node) = Vaults.locate(p.target);
        Tree storage tree = state().trees[origin.tree];
        Terms current = TermsReader.load(address(this), p.target, node.revision);
        p.mandate.checkTightens(tree, current);

        p.mandate.replace(tree, node);
        origin.record(ActivityKind.Tightened, p.target, address(0), 0);
    }

    function revoke(Origin memory origin, bytes calldata params) external {
        address target = abi.decode(params, (RevokeParams)).target;
        _checkDescendant(origin, target);
        (, Node storage node) = Vaults.locate(target);
        node.revoked = true;
        origin.record(ActivityKind.Revoked, target, address(0), 0);
    }

    function reclaim(Origin memory origin, bytes calldata params) external {
        address[] memory targets = abi.decode(params, (ReclaimParams)).targets;
        if (targets.length == 0) revert IErrors.NoTargets();
        for (uint256 i; i < targets.length; ++i) {
            _checkDescendant(origin, targets[i]);
            _empty(origin, targets[i]);
        }
    }

    /// The money arrives unlocked, since it has already passed the schedule of a vault above the target.
    function _empty(Origin memory origin, address target) private {
        Tree storage tree = state().trees[origin.tree];
        Sweeps.closePosition(origin, target);

        bool moved;
        for (uint256 slot; slot < tree.assetCount; ++slot) {
            address asset = tree.assetAt(slot);
            uint256 amount = Sweeps.sweep(origin, target, asset, origin.vault);
            if (amount == 0) continue;
            moved = true;
            Schedules.excuseOutflow(target, asset, amount);
            origin.record(ActivityKind.Reclaimed, target, asset, amount);
        }
        // Every intent leaves an event with its key.
        if (!moved) origin.record(ActivityKind.Reclaimed, target, tree.token, 0);
    }

    function _checkDescendant(Origin memory origin, address target) private view {
        (Identity memory id, Node storage node) = Vaults.locate(target);
        while (node.depth != 0) {
            node = state().nodes[id.tree][node.parent];
            if (node.vault == origin.vault) return;
        }
        revert IErrors.NotDescendant(origin.vault, target);
    }
}
