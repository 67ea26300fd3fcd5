// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {IPoolManager} from "@uniswap/v4-core/interfaces/IPoolManager.sol";

import {Guard, Holding, IErrors, ILens, IQuoter, Limit, Mandate, NodeView, Pool, TreeView} from "./Interface.sol";
import {NameResolver} from "./NameResolver.sol";
import {Attempts} from "./core/Attempts.sol";
import {Code} from "./core/Code.sol";
import {Getters} from "./core/Getters.sol";
import {Schedules} from "./core/Schedules.sol";
import {IEip3009} from "./core/Signatures.sol";
import {Node, Schedule, Tree} from "./core/State.sol";
import {Terms, TermsReader} from "./core/Terms.sol";
import {Identity, Vaults} from "./core/Vaults.sol";
import {Band, Prices} from "./market/Band.sol";
import {Positions} from "./market/Positions.sol";

/// Views and quotes for `eth_call`. The controller does not know or trust it.
contract Lens is ILens, IQuoter {
    Getters private immutable CONTROLLER;
    NameResolver private immutable RESOLVER;

    /// Carries a quote out of the swap that it undoes.
    error Quoted(uint256 amountOut, uint160 sqrtPriceAfter);

    constructor(Getters controller, NameResolver resolver) {
        CONTROLLER = controller;
        RESOLVER = resolver;
    }

    /// @inheritdoc ILens
    function readTree(uint32 number, uint32 first, uint32 count)
        external
        view
        returns (TreeView memory tree, NodeView[] memory nodes)
    {
        tree = _tree(number);
        nodes = new NodeView[](_pageSize(tree.nodeCount, first, count));
        for (uint32 i; i < nodes.length; ++i) {
            _describe(nodes[i], tree, first + i);
        }
    }

    /// @inheritdoc ILens
    function readNodes(uint32 number, uint32[] calldata indices)
        external
        view
        returns (TreeView memory tree, NodeView[] memory nodes)
    {
        tree = _tree(number);
        nodes = new NodeView[](indices.length);
        for (uint256 i; i < nodes.length; ++i) {
            if (indices[i] >= tree.nodeCount) revert IErrors.UnknownVault(address(0));
            _describe(nodes[i], tree, indices[i]);
        }
    }

    /// @inheritdoc ILens
    function readLineage(address vault, bytes32[] calldata labels)
        external
        view
        returns (TreeView memory tree, NodeView[] memory nodes)
    {
        for (uint256 i; i < labels.length; ++i) {
            vault = Code.addressOf(address(CONTROLLER), Vaults.childSalt(vault, labels[i]));
        }
        tree = _tree(treeOfVault(vault));
        if (tree.nodeCount == 0) return (tree, nodes);

        uint32 index = Vaults.claimedIdentity(vault).index;
        nodes = new NodeView[](CONTROLLER.nodeAt(tree.number, index).depth + 1);
        for (uint256 left = nodes.length; left != 0; --left) {
            _describe(nodes[left - 1], tree, index);
            index = nodes[left - 1].parentIndex;
        }
    }

    /// @inheritdoc ILens
    function readGuards(address token, Guard[] calldata guards) external view returns (bool[] memory used) {
        used = new bool[](guards.length);
        for (uint256 i; i < guards.length; ++i) {
            (address account, bytes32 key) = (guards[i].account, guards[i].key);
            used[i] = CONTROLLER.isKeyUsed(account, key) || IEip3009(token).authorizationState(account, key);
        }
    }

    /// @inheritdoc ILens
    function treeOfVault(address vault) public view returns (uint32 number) {
        Identity memory id = Vaults.claimedIdentity(vault);
        return CONTROLLER.nodeAt(id.tree, id.index).vault == vault ? id.tree : 0;
    }

    /// @inheritdoc ILens
    function treesOf(address account, uint256 first, uint256 count) external view returns (uint32[] memory numbers) {
        numbers = new uint32[](_pageSize(CONTROLLER.treeCountOf(account), first, count));
        for (uint256 i; i < numbers.length; ++i) {
            numbers[i] = CONTROLLER.treeOf(account, first + i);
        }
    }

    /// @inheritdoc IQuoter
    function quoteSwap(uint32 tree, address tokenIn, uint256 amountIn)
        external
        returns (uint256 amountOut, uint160 sqrtPriceBefore, uint160 sqrtPriceAfter)
    {
        Pool memory pool = _pool(tree);
        if (tokenIn != pool.token0 && tokenIn != pool.token1) revert IErrors.NotInPool(tokenIn);
        sqrtPriceBefore = Band.prices(pool).current;
        try IPoolManager(pool.manager).unlock(abi.encode(pool, tokenIn == pool.token0, amountIn)) {
            revert IErrors.InvalidPool();
        } catch (bytes memory reason) {
            bool quoted = bytes4(reason) == Quoted.selector;
            assembly ("memory-safe") {
                if iszero(quoted) { revert(add(reason, 32), mload(reason)) }
                amountOut := mload(add(reason, 36))
                sqrtPriceAfter := mload(add(reason, 68))
            }
        }
    }

    /// For the pool manager, during `quoteSwap`. It always reverts, so it need not know its caller.
    function unlockCallback(bytes calldata data) external returns (bytes memory) {
        (Pool memory pool, bool zeroForOne, uint256 amountIn) = abi.decode(data, (Pool, bool, uint256));
        uint256 amountOut = Band.swap(pool, zeroForOne, amountIn);
        revert Quoted(amountOut, Band.prices(pool).current);
    }

    /// @inheritdoc IQuoter
    function quoteLiquidity(uint32 tree, uint256 maxAmount0, uint256 maxAmount1)
        external
        view
        returns (uint128 liquidity, uint256 amount0, uint256 amount1)
    {
        Prices memory prices = Band.checkedPrices(_pool(tree));
        liquidity = Band.liquidityFor(prices, maxAmount0, maxAmount1);
        (amount0, amount1) = Band.amountsFor(prices, liquidity, true);
    }

    function _tree(uint32 number) private view returns (TreeView memory v) {
        Tree memory tree = CONTROLLER.treeAt(number);
        if (tree.nodeCount == 0) return v;
        v.number = number;
        v.root = CONTROLLER.nodeAt(number, 0).vault;
        v.owner = tree.owner;
        v.operator = tree.operator;
        v.epoch = tree.epoch;
        v.exited = tree.exited;
        v.nodeCount = tree.nodeCount;
        v.createdBlock = tree.createdBlock;
        v.capitalLimit = tree.capitalLimit;
        v.netDeposits = tree.netDeposits;
        v.assets = new address[](tree.assetCount);
        for (uint256 slot; slot < tree.assetCount; ++slot) {
            v.assets[slot] = slot == 0 ? tree.token : tree.otherAssets[slot - 1];
        }
        v.pool = CONTROLLER.poolOf(number);
        v.ensName = RESOLVER.nameOf(v.root);
    }

    function _describe(NodeView memory v, TreeView memory tree, uint32 index) private view {
        Node memory node = CONTROLLER.nodeAt(tree.number, index);
        Identity memory id = Vaults.claimedIdentity(node.vault);
        v.index = index;
        v.parentIndex = node.parent;
        v.vault = node.vault;
        v.agent = index == 0 ? tree.operator : id.agent;
        v.paused = node.paused;
        v.revoked = node.revoked;
        v.superseded = Vaults.isSuperseded(id, tree.epoch);
        if (tree.pool.manager != address(0)) {
            (uint128 liquidity, Pool memory pool) = CONTROLLER.positionOf(tree.number, node.vault);
            v.position = Positions.describe(liquidity, pool, address(CONTROLLER), node.vault);
        }

        Schedule[] memory schedules = new Schedule[](tree.assets.length);
        v.holdings = new Holding[](tree.assets.length);
        for (uint256 slot; slot < schedules.length; ++slot) {
            Schedule memory schedule = schedules[slot] = CONTROLLER.scheduleOf(node.vault, tree.assets[slot]);
            (, uint256 balance) = Attempts.tryBalance(tree.assets[slot], node.vault);
            v.holdings[slot].balance = balance;
            v.holdings[slot].free =
                schedule.anchor == 0 ? balance : Math.min(balance, Schedules.room(schedule, balance));
        }

        Terms terms = TermsReader.load(address(CONTROLLER), node.vault, 0);
        v.label = terms.label();
        if (node.revision != 0) terms = TermsReader.load(address(CONTROLLER), node.vault, node.revision);
        _decode(v.mandate, terms, tree.assets, schedules);
    }

    function _decode(Mandate memory mandate, Terms terms, address[] memory assets, Schedule[] memory schedules)
        private
        view
    {
        mandate.capabilities = terms.capabilities();
        mandate.expiresAt = terms.expiresAt();
        mandate.limits = new Limit[](terms.limitCount());
        for (uint256 i; i < mandate.limits.length; ++i) {
            Limit memory limit = mandate.limits[i];
            uint256 slot;
            (slot, limit.maxPerAction, limit.approvalAbove) = terms.limitAt(i);
            limit.asset = assets[slot];
            limit.perDay = Schedules.perDayOf(schedules[slot]);
        }
        mandate.listsPayees = terms.listsPayees();
        mandate.payees = new address[](terms.payeeCount());
        for (uint256 i; i < mandate.payees.length; ++i) {
            mandate.payees[i] = terms.payeeAt(i);
        }
    }

    function _pool(uint32 number) private view returns (Pool memory pool) {
        pool = CONTROLLER.poolOf(number);
        if (pool.manager == address(0)) revert IErrors.NoPool(number);
    }

    function _pageSize(uint256 total, uint256 first, uint256 count) private pure returns (uint256) {
        return Math.min(count, Math.saturatingSub(total, first));
    }
}
