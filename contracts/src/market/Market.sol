// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {TransientSlot} from "@openzeppelin/contracts/utils/TransientSlot.sol";
import {Hashes} from "@openzeppelin/contracts/utils/cryptography/Hashes.sol";
import {IPoolManager} from "@uniswap/v4-core/interfaces/IPoolManager.sol";
import {BalanceDelta} from "@uniswap/v4-core/types/BalanceDelta.sol";
import {Currency} from "@uniswap/v4-core/types/Currency.sol";
import {ModifyLiquidityParams} from "@uniswap/v4-core/types/PoolOperation.sol";

import {ActivityKind, AddLiquidityParams, IErrors, Pool, RemoveLiquidityParams} from "../Interface.sol";
import {Vault} from "../Vault.sol";
import {Schedules} from "../core/Schedules.sol";
import {Origin, Position, Tree, Venue, state} from "../core/State.sol";
import {Band, Prices} from "./Band.sol";

// What a pool manager answers while another caller has it unlocked.
bytes4 constant MANAGER_BUSY = IPoolManager.AlreadyUnlocked.selector;

/// Swaps and positions on Uniswap v4. A linked library, called once the mandate has allowed the amounts. The
/// controller owns each position, with the vault as its salt; tokens move only between the vault and the manager.
library Market {
    using TransientSlot for bytes32;
    using TransientSlot for TransientSlot.Bytes32Slot;

    enum Step {
        SellToken0,
        SellToken1,
        Add,
        Remove
    }

    /// The work to do while the manager is unlocked.
    struct Order {
        Origin origin;
        Step step;
        /// A swap's input, or liquidity.
        uint256 amount;
        /// For `Add`, the most of each token that goes in. Otherwise the least that comes out.
        uint256 bound0;
        uint256 bound1;
        /// False only when the proceeds are known to have no schedule, which saves looking for one.
        bool scheduled;
    }

    /// The transient slot with the hash of the one callback that is expected.
    bytes32 private constant EXPECTED = keccak256("companion.market.expected");

    function swap(Origin memory origin, bool zeroForOne, uint256 amountIn, uint256 minAmountOut, bool scheduled)
        external
    {
        Venue storage venue = state().trees[origin.tree].venue;
        if (zeroForOne) _submit(venue, Order(origin, Step.SellToken0, amountIn, 0, minAmountOut, scheduled));
        else _submit(venue, Order(origin, Step.SellToken1, amountIn, minAmountOut, 0, scheduled));
    }

    function add(Origin memory origin, bool opens, AddLiquidityParams memory p) external {
        Tree storage tree = state().trees[origin.tree];
        Position storage position = state().positions[origin.vault];
        if (opens) {
            if (position.liquidity != 0) revert IErrors.PositionExists(origin.vault);
            position.venue = tree.venue;
            ++tree.openPositions;
        } else {
            if (position.liquidity == 0) revert IErrors.NoPosition(origin.vault);
            if (_hash(position.venue) != _hash(tree.venue)) revert IErrors.PositionOutdated(origin.vault);
        }

        Prices memory prices = Band.checkedPrices(tree.poolAt(position.venue));
        uint128 liquidity = p.liquidity != 0 ? p.liquidity : Band.liquidityFor(prices, p.maxAmount0, p.maxAmount1);
        if (liquidity == 0) revert IErrors.ZeroAmount();
        position.liquidity += liquidity;
        _submit(position.venue, Order(origin, Step.Add, liquidity, p.maxAmount0, p.maxAmount1, true));
    }

    function collect(Origin memory origin, RemoveLiquidityParams memory p) external {
        _submit(_positionOf(origin.vault).venue, Order(origin, Step.Remove, 0, p.minAmount0Out, p.minAmount1Out, true));
    }

    /// Needs no band: outside it, a position has already been converted at prices inside it.
    function close(Origin memory origin, RemoveLiquidityParams memory p) external {
        Position storage position = _positionOf(origin.vault);
        _submit(position.venue, Order(origin, Step.Remove, position.liquidity, p.minAmount0Out, p.minAmount1Out, true));
        delete state().positions[origin.vault];
        --state().trees[origin.tree].openPositions;
    }

    /// The manager's callback. Any owner can name a hostile manager, so it gets to run the order it was given, once.
    function fill(bytes memory data) external {
        if (EXPECTED.asBytes32().tload() != _ticket(msg.sender, data)) {
            revert IErrors.UnexpectedCallback(msg.sender);
        }
        EXPECTED.asBytes32().tstore(0);

        Order memory order = abi.decode(data, (Order));
        Tree storage tree = state().trees[order.origin.tree];
        if (order.step == Step.Add || order.step == Step.Remove) {
            _modify(order, tree.poolAt(state().positions[order.origin.vault].venue));
        } else {
            _swap(order, tree.poolAt(tree.venue));
        }
    }

    function _submit(Venue storage venue, Order memory order) private {
        bytes memory data = abi.encode(order);
        address manager = venue.manager;
        EXPECTED.asBytes32().tstore(_ticket(manager, data));
        IPoolManager(manager).unlock(data);
        // An order that was not run must not stay open for later.
        if (EXPECTED.asBytes32().tload() != 0) revert IErrors.InvalidPool();
    }

    function _swap(Order memory order, Pool memory pool) private {
        bool zeroForOne = order.step == Step.SellToken0;
        (address tokenIn, address tokenOut) = zeroForOne ? (pool.token0, pool.token1) : (pool.token1, pool.token0);
        uint256 amountOut = Band.swap(pool, zeroForOne, order.amount);

        order.origin.record(ActivityKind.SwapSold, pool.manager, tokenIn, order.amount);
        order.origin.record(ActivityKind.SwapBought, pool.manager, tokenOut, amountOut);
        _take(order, tokenOut, amountOut, zeroForOne ? order.bound1 : order.bound0);
        _pay(order.origin.vault, tokenIn, order.amount);
    }

    function _modify(Order memory order, Pool memory pool) private {
        ModifyLiquidityParams memory params = ModifyLiquidityParams({
            tickLower: pool.tickLower,
            tickUpper: pool.tickUpper,
            liquidityDelta: order.step == Step.Add ? int256(order.amount) : -int256(order.amount),
            salt: bytes32(uint256(uint160(order.origin.vault)))
        });
        (BalanceDelta total, BalanceDelta fees) = IPoolManager(msg.sender).modifyLiquidity(Band.key(pool), params, "");
        BalanceDelta principal = total - fees;
        _settle(order, pool.token0, _size(principal.amount0()), _size(fees.amount0()), order.bound0);
        _settle(order, pool.token1, _size(principal.amount1()), _size(fees.amount1()), order.bound1);
    }

    /// Every change of a position pays out its fees. They are not netted against a deposit, so that they arrive locked.
    function _settle(Order memory order, address token, uint256 principal, uint256 fees, uint256 bound) private {
        Origin memory origin = order.origin;
        if (order.step == Step.Add) {
            if (principal > bound) revert IErrors.InputTooHigh(token, bound, principal);
            origin.record(ActivityKind.LiquidityAdded, msg.sender, token, principal);
            if (fees != 0) origin.record(ActivityKind.FeesCollected, msg.sender, token, fees);
            _pay(origin.vault, token, principal);
            _take(order, token, fees, 0);
        } else {
            if (order.amount != 0) origin.record(ActivityKind.LiquidityRemoved, msg.sender, token, principal);
            origin.record(ActivityKind.FeesCollected, msg.sender, token, fees);
            _take(order, token, principal + fees, bound);
        }
    }

    function _pay(address vault, address token, uint256 amount) private {
        if (amount == 0) return;
        IPoolManager(msg.sender).sync(Currency.wrap(token));
        Vault(vault).send(token, msg.sender, amount);
        IPoolManager(msg.sender).settle();
    }

    function _take(Order memory order, address token, uint256 amount, uint256 minimum) private {
        if (amount < minimum) revert IErrors.OutputTooLow(token, minimum, amount);
        if (amount == 0) return;
        if (order.scheduled) Schedules.lockInflow(order.origin.vault, token, amount);
        IPoolManager(msg.sender).take(Currency.wrap(token), order.origin.vault, amount);
    }

    function _positionOf(address vault) private view returns (Position storage position) {
        position = state().positions[vault];
        if (position.liquidity == 0) revert IErrors.NoPosition(vault);
    }

    function _ticket(address manager, bytes memory data) private pure returns (bytes32) {
        return Hashes.efficientKeccak256(bytes32(bytes20(manager)), keccak256(data));
    }

    function _hash(Venue memory venue) private pure returns (bytes32) {
        return keccak256(abi.encode(venue));
    }

    function _size(int256 amount) private pure returns (uint256) {
        return uint256(amount < 0 ? -amount : amount);
    }
}
