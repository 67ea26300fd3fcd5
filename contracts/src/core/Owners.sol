// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {IERC20Permit} from "@openzeppelin/contracts/token/ERC20/extensions/IERC20Permit.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {LowLevelCall} from "@openzeppelin/contracts/utils/LowLevelCall.sol";
import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";

import {ActivityKind, IErrors, Mandate, NewTree, Permit, Pool} from "../Interface.sol";
import {Vault} from "../Vault.sol";
import {Band} from "../market/Band.sol";
import {Attempts} from "./Attempts.sol";
import {Mandates} from "./Mandates.sol";
import {Schedules} from "./Schedules.sol";
import {IEip3009} from "./Signatures.sol";
import {MAX_ASSETS, Node, Origin, Tree, Venue, state} from "./State.sol";
import {Sweeps} from "./Sweeps.sol";
import {Identity, Vaults} from "./Vaults.sol";

/// The owner's powers, as `IController` describes them. A linked library, to keep the controller within the size limit.
library Owners {
    using Mandates for Mandate;

    function createTree(NewTree calldata p, address vaultCode) external returns (address root) {
        Mandate memory mandate = p.mandate;
        if (block.timestamp >= mandate.expiresAt) revert IErrors.ExpiryPassed(mandate.expiresAt);
        (bool hasGuard,) = Attempts.tryRead(p.token, abi.encodeCall(IEip3009.authorizationState, (address(0), 0)));
        if (!hasGuard) revert IErrors.InvalidToken(p.token);

        Identity memory id;
        id.tree = ++state().treeCount;
        Tree storage tree = state().trees[id.tree];
        tree.token = p.token;
        tree.nodeCount = 1;
        tree.assetCount = 1;
        tree.owner = msg.sender;
        tree.capitalLimit = p.capitalLimit;
        tree.createdBlock = uint64(block.number);
        _addAssets(tree, mandate);
        _list(msg.sender, id.tree);
        _setOperator(id.tree, p.operator);

        root = Vaults.create(vaultCode, Vaults.rootSalt(msg.sender, p.salt), id, mandate.encode(tree), p.label);
        state().nodes[id.tree][0].vault = root;
        mandate.startSchedules(root);

        Origin memory origin = Origin({tree: id.tree, vault: root, key: 0});
        origin.record(ActivityKind.Created, p.operator, p.token, 0);
        _deposit(origin, tree, p.token, p.funding, p.permit);
        _forwardEther(tree);
    }

    function fund(address root, address asset, uint256 amount, Permit calldata permit) external {
        (Origin memory origin, Tree storage tree,) = _liveRoot(root);
        tree.slotOf(asset);
        _deposit(origin, tree, asset, amount, permit);
        _forwardEther(tree);
    }

    function withdraw(address vault, address asset, uint256 amount, address to) external {
        (Origin memory origin, Tree storage tree,) = _owned(vault);
        if (to == address(0) || to == vault) revert IErrors.InvalidRecipient(to);
        _recordWithdrawal(origin, tree, asset, amount, to);
        Vault(vault).send(asset, to, amount);
        Schedules.clamp(vault, asset);
    }

    function setCapitalLimit(address root, uint96 limit) external {
        (Origin memory origin, Tree storage tree,) = _liveRoot(root);
        tree.capitalLimit = limit;
        origin.record(ActivityKind.CapitalLimitSet, address(0), tree.token, limit);
    }

    function setRootMandate(address root, Mandate memory mandate) external {
        (Origin memory origin, Tree storage tree, Node storage node) = _liveRoot(root);
        _addAssets(tree, mandate);
        mandate.replace(tree, node);
        origin.record(ActivityKind.MandateSet, address(0), address(0), 0);
    }

    function setPaused(address vault, bool paused) external {
        (Origin memory origin,, Node storage node) = _live(vault);
        node.paused = paused;
        origin.record(paused ? ActivityKind.Paused : ActivityKind.Resumed, address(0), address(0), 0);
    }

    function revoke(address vault) external {
        (Origin memory origin,, Node storage node) = _live(vault);
        if (node.depth == 0) revert IErrors.RootNotRevocable(vault);
        node.revoked = true;
        origin.record(ActivityKind.Revoked, vault, address(0), 0);
    }

    function rebind(address root, address operator) external {
        (Origin memory origin, Tree storage tree,) = _liveRoot(root);
        ++tree.epoch;
        _setOperator(origin.tree, operator);
        origin.record(ActivityKind.Rebound, operator, address(0), 0);
        _forwardEther(tree);
    }

    function setPool(address root, Pool memory pool) external {
        (Origin memory origin, Tree storage tree,) = _liveRoot(root);
        if (!Band.isValid(pool)) revert IErrors.InvalidPool();
        uint8 slots = uint8(tree.slotOf(pool.token0) + MAX_ASSETS * tree.slotOf(pool.token1));
        // So the amounts of every position are always in the tokens of the tree's pool.
        if (tree.openPositions != 0 && slots != tree.venue.slots) revert IErrors.PositionsOpen(tree.openPositions);
        tree.venue = Venue({
            manager: pool.manager,
            fee: pool.fee,
            tickSpacing: int16(pool.tickSpacing),
            tickLower: pool.tickLower,
            tickUpper: pool.tickUpper,
            slots: slots
        });
        origin.record(ActivityKind.PoolSet, pool.manager, address(0), 0);
    }

    function exit(address root, address to, address[] memory tokens, uint32 first, uint32 count) external {
        (Origin memory origin, Tree storage tree, Node storage node) = _owned(root);
        if (node.depth != 0) revert IErrors.NotRoot(root);
        if (to == address(0) || _isVaultOf(origin.tree, to)) revert IErrors.InvalidRecipient(to);
        if (!tree.exited) {
            tree.exited = true;
            origin.record(ActivityKind.Exited, to, address(0), 0);
        }

        uint256 end = Math.min(uint256(first) + count, tree.nodeCount);
        for (uint32 index = first; index < end; ++index) {
            origin.vault = state().nodes[origin.tree][index].vault;
            _empty(origin, tree, tokens, to);
        }
    }

    function _empty(Origin memory origin, Tree storage tree, address[] memory tokens, address to) private {
        Sweeps.closePosition(origin, origin.vault);
        for (uint256 i; i < tokens.length; ++i) {
            uint256 amount = Sweeps.sweep(origin, origin.vault, tokens[i], to);
            if (amount != 0) _recordWithdrawal(origin, tree, tokens[i], amount, to);
        }
    }

    function _deposit(Origin memory origin, Tree storage tree, address asset, uint256 amount, Permit calldata permit)
        private
    {
        if (amount == 0) return;
        if (asset == tree.token) {
            // An unset limit is the largest `uint96`, so the sum fits in every case.
            if (amount > Math.saturatingSub(tree.capitalLimit, tree.netDeposits)) {
                revert IErrors.AboveCapitalLimit(tree.capitalLimit, tree.netDeposits, amount);
            }
            tree.netDeposits += uint96(amount);
        }
        Schedules.lockInflow(origin.vault, asset, amount);
        origin.record(ActivityKind.Funded, msg.sender, asset, amount);

        // Anyone can submit a permit first, so only the allowance matters.
        if (permit.deadline != 0) Attempts.tryCall(asset, _permitCall(permit, amount));
        SafeERC20.safeTransferFrom(IERC20(asset), msg.sender, origin.vault, amount);
    }

    function _permitCall(Permit calldata p, uint256 amount) private view returns (bytes memory) {
        return abi.encodeCall(IERC20Permit.permit, (msg.sender, address(this), amount, p.deadline, p.v, p.r, p.s));
    }

    function _recordWithdrawal(Origin memory origin, Tree storage tree, address asset, uint256 amount, address to)
        private
    {
        if (asset == tree.token) tree.netDeposits = uint96(Math.saturatingSub(tree.netDeposits, amount));
        origin.record(ActivityKind.Withdrawn, to, asset, amount);
    }

    function _addAssets(Tree storage tree, Mandate memory mandate) private {
        for (uint256 i; i < mandate.limits.length; ++i) {
            address asset = mandate.limits[i].asset;
            (bool known,) = tree.findAsset(asset);
            if (known) continue;
            if (asset.code.length == 0) revert IErrors.InvalidToken(asset);
            if (tree.assetCount == MAX_ASSETS) revert IErrors.TooManyAssets(MAX_ASSETS);
            tree.otherAssets[tree.assetCount++ - 1] = asset;
        }
    }

    function _setOperator(uint32 number, address operator) private {
        if (operator == address(0)) revert IErrors.ZeroAgent();
        state().trees[number].operator = operator;
        _list(operator, number);
    }

    function _list(address account, uint32 number) private {
        if (state().listed[account][number]) return;
        state().listed[account][number] = true;
        state().treesOf[account].push(number);
    }

    function _forwardEther(Tree storage tree) private {
        if (msg.value == 0) return;
        if (!LowLevelCall.callNoReturn(tree.operator, msg.value, "")) revert IErrors.EtherRefused(tree.operator);
    }

    function _isVaultOf(uint32 number, address account) private view returns (bool) {
        return state().nodes[number][Vaults.claimedIdentity(account).index].vault == account;
    }

    function _liveRoot(address root) private view returns (Origin memory origin, Tree storage tree, Node storage node) {
        (origin, tree, node) = _live(root);
        if (node.depth != 0) revert IErrors.NotRoot(root);
    }

    function _live(address vault) private view returns (Origin memory origin, Tree storage tree, Node storage node) {
        (origin, tree, node) = _owned(vault);
        if (tree.exited) revert IErrors.TreeExited(origin.tree);
    }

    function _owned(address vault) private view returns (Origin memory origin, Tree storage tree, Node storage node) {
        Identity memory id;
        (id, node) = Vaults.locate(vault);
        tree = state().trees[id.tree];
        if (msg.sender != tree.owner) revert IErrors.NotOwner(msg.sender, tree.owner);
        origin = Origin({tree: id.tree, vault: vault, key: 0});
    }
}
