// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {
    Action,
    ActivityKind,
    AddLiquidityParams,
    IErrors,
    Mandate,
    RemoveLiquidityParams,
    Route,
    SpawnParams,
    SwapParams,
    TransferParams
} from "../Interface.sol";
import {Vault} from "../Vault.sol";
import {Market} from "../market/Market.sol";
import {
    Actor,
    CAN_COLLECT_FEES,
    CAN_DELEGATE,
    CAN_EXIT,
    CAN_LP_MANAGE,
    CAN_PAY,
    CAN_RECLAIM,
    CAN_RESTRICT,
    CAN_SWAP,
    Rules
} from "./Actor.sol";
import {Mandates} from "./Mandates.sol";
import {Oversight} from "./Oversight.sol";
import {Schedules} from "./Schedules.sol";
import {MAX_ASSETS, MAX_DEPTH, Node, Origin, Tree, Venue, state} from "./State.sol";
import {Terms, TermsReader} from "./Terms.sol";
import {Identity, Vaults} from "./Vaults.sol";

/// What each action does, once the controller has admitted its actor.
library Intents {
    using Mandates for Mandate;

    function capabilityFor(Action action) internal pure returns (uint8) {
        if (action == Action.Spawn || action == Action.Allocate) return CAN_DELEGATE;
        if (action == Action.Pay) return CAN_PAY;
        if (action == Action.Swap) return CAN_SWAP;
        if (action == Action.Tighten || action == Action.Revoke) return CAN_RESTRICT;
        if (action == Action.Reclaim) return CAN_RECLAIM;
        if (action == Action.CollectFees) return CAN_COLLECT_FEES;
        if (action == Action.ClosePosition) return CAN_EXIT;
        return CAN_LP_MANAGE;
    }

    function run(Actor memory actor, Action action, bytes calldata params, bytes calldata approval, address vaultCode)
        internal
    {
        if (action == Action.Spawn) {
            _spawn(actor, abi.decode(params, (SpawnParams)), vaultCode);
        } else if (action == Action.Allocate) {
            _allocate(actor, abi.decode(params, (TransferParams)));
        } else if (action == Action.Pay) {
            _pay(actor, abi.decode(params, (TransferParams)), approval);
        } else if (action == Action.Swap) {
            _swap(actor, abi.decode(params, (SwapParams)), approval);
        } else if (action == Action.Tighten) {
            Oversight.tighten(actor.origin, params);
        } else if (action == Action.Revoke) {
            Oversight.revoke(actor.origin, params);
        } else if (action == Action.Reclaim) {
            Oversight.reclaim(actor.origin, params);
        } else if (action == Action.OpenPosition || action == Action.IncreasePosition) {
            _addLiquidity(actor, action == Action.OpenPosition, abi.decode(params, (AddLiquidityParams)), approval);
        } else {
            _removeLiquidity(actor.origin, action == Action.ClosePosition, abi.decode(params, (RemoveLiquidityParams)));
        }
    }

    function _spawn(Actor memory actor, SpawnParams memory p, address vaultCode) private {
        Tree storage tree = actor.tree();
        uint256 depth = actor.path.length;
        if (depth > MAX_DEPTH) revert IErrors.TooDeep(MAX_DEPTH);
        if (p.agent == address(0)) revert IErrors.ZeroAgent();
        if (block.timestamp >= p.mandate.expiresAt) revert IErrors.ExpiryPassed(p.mandate.expiresAt);
        bytes memory encoded = p.mandate.encode(tree);
        for (uint256 i; i < depth; ++i) {
            p.mandate.checkWithin(tree, actor.path[i]);
        }

        Identity memory id =
            Identity({tree: actor.origin.tree, index: tree.nodeCount++, epoch: actor.epoch, agent: p.agent});
        address child = Vaults.create(vaultCode, Vaults.childSalt(actor.origin.vault, p.label), id, encoded, p.label);
        state().nodes[id.tree][id.index] =
            Node({vault: child, parent: actor.index, revision: 0, depth: uint8(depth), paused: false, revoked: false});
        actor.origin.record(ActivityKind.Spawned, child, p.asset, p.amount);

        if (p.amount != 0) {
            Terms terms = TermsReader.load(address(this), child, 0);
            _handDown(actor, terms, p.asset, p.amount);
        }
        // After the transfer, so that the funding is locked too.
        p.mandate.startSchedules(child);
    }

    function _allocate(Actor memory actor, TransferParams memory p) private {
        (Identity memory id, Node storage child) = Vaults.locate(p.to);
        if (id.tree != actor.origin.tree || id.index == 0 || child.parent != actor.index) {
            revert IErrors.NotChild(actor.origin.vault, p.to);
        }
        if (Vaults.isSuperseded(id, actor.epoch)) revert IErrors.NodeSuperseded(p.to);
        (Terms terms,) = Rules.activeTerms(child);

        Schedules.lockInflow(p.to, p.asset, p.amount);
        actor.origin.record(ActivityKind.Allocated, p.to, p.asset, p.amount);
        _handDown(actor, terms, p.asset, p.amount);
    }

    /// Needs no approval and no listed payee, since the actor's rules go on binding the money in the child.
    function _handDown(Actor memory actor, Terms child, address asset, uint256 amount) private {
        uint256 slot = actor.tree().slotOf(asset);
        actor.checkOutflow(slot, asset, amount);
        (bool allowed,,) = child.limitOf(slot);
        if (!allowed) revert IErrors.AssetNotAllowed(child.vault(), asset);
        _send(actor.origin.vault, asset, child.vault(), amount);
    }

    function _pay(Actor memory actor, TransferParams memory p, bytes calldata approval) private {
        actor.checkPayment(Route.Transfer, p.asset, p.to, p.amount, approval);
        actor.origin.record(ActivityKind.Paid, p.to, p.asset, p.amount);
        _send(actor.origin.vault, p.asset, p.to, p.amount);
    }

    function _swap(Actor memory actor, SwapParams memory p, bytes calldata approval) private {
        Tree storage tree = actor.tree();
        (uint256 sold, uint256 bought) = _poolSlots(actor);
        bool zeroForOne = p.tokenIn == tree.assetAt(sold);
        if (!zeroForOne) {
            (sold, bought) = (bought, sold);
            if (p.tokenIn != tree.assetAt(sold)) revert IErrors.NotInPool(p.tokenIn);
        }
        // The vault must be allowed to hold what it buys.
        actor.checkOutflow(bought, tree.assetAt(bought), 0);
        if (actor.checkOutflow(sold, p.tokenIn, p.amountIn)) {
            actor.checkApproval(Route.Swap, p.tokenIn, address(0), p.amountIn, p.minAmountOut, approval);
        }
        Market.swap(actor.origin, zeroForOne, p.amountIn, p.minAmountOut, actor.hasPerDay());
    }

    function _addLiquidity(Actor memory actor, bool opens, AddLiquidityParams memory p, bytes calldata approval)
        private
    {
        (uint256 slot0, uint256 slot1) = _poolSlots(actor);
        address token0 = actor.tree().assetAt(slot0);
        bool above0 = actor.checkOutflow(slot0, token0, p.maxAmount0);
        bool above1 = actor.checkOutflow(slot1, actor.tree().assetAt(slot1), p.maxAmount1);
        if (above0 || above1) {
            actor.checkApproval(Route.Liquidity, token0, address(0), p.maxAmount0, p.maxAmount1, approval);
        }
        Market.add(actor.origin, opens, p);
    }

    function _removeLiquidity(Origin memory origin, bool closes, RemoveLiquidityParams memory p) private {
        if (closes) Market.close(origin, p);
        else Market.collect(origin, p);
    }

    function _poolSlots(Actor memory actor) private view returns (uint256, uint256) {
        Venue storage venue = actor.tree().venue;
        if (venue.manager == address(0)) revert IErrors.NoPool(actor.origin.tree);
        return (venue.slots % MAX_ASSETS, venue.slots / MAX_ASSETS);
    }

    function _send(address vault, address asset, address to, uint256 amount) private {
        if (amount != 0) Vault(vault).send(asset, to, amount);
    }
}
