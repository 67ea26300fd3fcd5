// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {IPoolManager} from "@uniswap/v4-core/interfaces/IPoolManager.sol";
import {TickMath} from "@uniswap/v4-core/libraries/TickMath.sol";
import {BalanceDelta} from "@uniswap/v4-core/types/BalanceDelta.sol";
import {Currency} from "@uniswap/v4-core/types/Currency.sol";
import {ModifyLiquidityParams, SwapParams} from "@uniswap/v4-core/types/PoolOperation.sol";

import {IErrors, IPoolSeeder, Pool} from "../Interface.sol";
import {Band} from "../market/Band.sol";

/// Gives a test pool its liquidity, which nobody can take back, and trades in it.
contract PoolSeeder is IPoolSeeder {
    /// Whose allowance the running call may use, and which manager may ask for it.
    address private transient payer;
    address private transient manager;

    /// @inheritdoc IPoolSeeder
    function seed(Pool memory pool, uint256 amount0, uint256 amount1) external {
        pool.tickLower = TickMath.minUsableTick(pool.tickSpacing);
        pool.tickUpper = TickMath.maxUsableTick(pool.tickSpacing);
        if (Band.prices(pool).current == 0) {
            IPoolManager(pool.manager).initialize(Band.key(pool), TickMath.getSqrtPriceAtTick(0));
        }
        _unlock(pool, false, false, Band.liquidityFor(Band.checkedPrices(pool), amount0, amount1));
    }

    /// @inheritdoc IPoolSeeder
    function swap(Pool memory pool, bool zeroForOne, uint256 amountIn) external returns (uint256 amountOut) {
        BalanceDelta delta = _unlock(pool, true, zeroForOne, amountIn);
        return uint128(zeroForOne ? delta.amount1() : delta.amount0());
    }

    function unlockCallback(bytes calldata data) external returns (bytes memory) {
        if (msg.sender != manager) revert IErrors.UnexpectedCallback(msg.sender);
        (Pool memory pool, bool swaps, bool zeroForOne, int256 amount) = abi.decode(data, (Pool, bool, bool, int256));
        BalanceDelta delta;
        if (swaps) {
            uint160 limit = zeroForOne ? TickMath.MIN_SQRT_PRICE + 1 : TickMath.MAX_SQRT_PRICE - 1;
            delta = IPoolManager(manager).swap(Band.key(pool), SwapParams(zeroForOne, -amount, limit), "");
        } else {
            ModifyLiquidityParams memory params = ModifyLiquidityParams(pool.tickLower, pool.tickUpper, amount, 0);
            (delta,) = IPoolManager(manager).modifyLiquidity(Band.key(pool), params, "");
        }
        _settle(pool.token0, delta.amount0());
        _settle(pool.token1, delta.amount1());
        return abi.encode(delta);
    }

    function _unlock(Pool memory pool, bool swaps, bool zeroForOne, uint256 amount) private returns (BalanceDelta) {
        if (amount > uint128(type(int128).max)) revert IErrors.AmountTooLarge(amount);
        (payer, manager) = (msg.sender, pool.manager);
        bytes memory answer = IPoolManager(pool.manager).unlock(abi.encode(pool, swaps, zeroForOne, amount));
        (payer, manager) = (address(0), address(0));
        return abi.decode(answer, (BalanceDelta));
    }

    function _settle(address token, int256 delta) private {
        if (delta > 0) {
            IPoolManager(manager).take(Currency.wrap(token), payer, uint256(delta));
        } else if (delta < 0) {
            IPoolManager(manager).sync(Currency.wrap(token));
            SafeERC20.safeTransferFrom(IERC20(token), payer, manager, uint256(-delta));
            IPoolManager(manager).settle();
        }
    }
}
