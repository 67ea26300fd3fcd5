// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {IHooks} from "@uniswap/v4-core/interfaces/IHooks.sol";
import {IPoolManager} from "@uniswap/v4-core/interfaces/IPoolManager.sol";
import {FixedPoint96} from "@uniswap/v4-core/libraries/FixedPoint96.sol";
import {LPFeeLibrary} from "@uniswap/v4-core/libraries/LPFeeLibrary.sol";
import {SqrtPriceMath} from "@uniswap/v4-core/libraries/SqrtPriceMath.sol";
import {TickMath} from "@uniswap/v4-core/libraries/TickMath.sol";
import {BalanceDelta} from "@uniswap/v4-core/types/BalanceDelta.sol";
import {Currency} from "@uniswap/v4-core/types/Currency.sol";
import {PoolKey} from "@uniswap/v4-core/types/PoolKey.sol";
import {SwapParams as PoolSwap} from "@uniswap/v4-core/types/PoolOperation.sol";

import {IErrors, Pool} from "../Interface.sol";

/// Square roots of prices, in Q64.96.
struct Prices {
    uint160 current;
    uint160 lower;
    uint160 upper;
}

/// A pool seen through its price band. Actions and quotes share it, so they agree.
library Band {
    /// The pool manager counts in `int128`.
    uint256 private constant MAX_AMOUNT = 2 ** 127 - 1;
    /// Where the pool manager keeps its pools.
    uint256 private constant POOLS_SLOT = 6;

    /// Swaps exactly `amountIn` without leaving the band. The manager must be unlocked, and nothing is settled.
    function swap(Pool memory pool, bool zeroForOne, uint256 amountIn) internal returns (uint256 amountOut) {
        if (amountIn == 0) revert IErrors.ZeroAmount();
        if (amountIn > MAX_AMOUNT) revert IErrors.AmountTooLarge(amountIn);
        Prices memory p = checkedPrices(pool);
        PoolSwap memory params = PoolSwap({
            zeroForOne: zeroForOne,
            amountSpecified: -int256(amountIn),
            sqrtPriceLimitX96: zeroForOne ? p.lower : p.upper
        });
        BalanceDelta delta = IPoolManager(pool.manager).swap(key(pool), params, "");

        (int256 paid, int256 got) = zeroForOne ? (delta.amount0(), delta.amount1()) : (delta.amount1(), delta.amount0());
        if (uint256(-paid) != amountIn) revert IErrors.SwapLeavesBand(amountIn, uint256(-paid));
        return got > 0 ? uint256(got) : 0;
    }

    /// The prices, if the pool's is strictly inside the band.
    function checkedPrices(Pool memory pool) internal view returns (Prices memory p) {
        p = prices(pool);
        if (p.current <= p.lower || p.current >= p.upper) revert IErrors.OutsideBand(p.current, p.lower, p.upper);
    }

    function prices(Pool memory pool) internal view returns (Prices memory p) {
        p.current = uint160(load(pool, stateSlot(pool)));
        p.lower = TickMath.getSqrtPriceAtTick(pool.tickLower);
        p.upper = TickMath.getSqrtPriceAtTick(pool.tickUpper);
    }

    /// The most liquidity that the maxima buy at a price inside the band.
    function liquidityFor(Prices memory p, uint256 max0, uint256 max1) internal pure returns (uint128) {
        uint256 product = Math.mulDiv(p.current, p.upper, FixedPoint96.Q96);
        uint256 by0 = Math.mulDiv(Math.min(max0, MAX_AMOUNT), product, p.upper - p.current);
        uint256 by1 = Math.mulDiv(Math.min(max1, MAX_AMOUNT), FixedPoint96.Q96, p.current - p.lower);
        return uint128(Math.min(Math.min(by0, by1), MAX_AMOUNT));
    }

    /// What `liquidity` over the band costs (rounded up) or returns (rounded down), at any price.
    function amountsFor(Prices memory p, uint128 liquidity, bool roundUp) internal pure returns (uint256, uint256) {
        uint160 price = uint160(Math.min(Math.max(p.current, p.lower), p.upper));
        return (
            SqrtPriceMath.getAmount0Delta(price, p.upper, liquidity, roundUp),
            SqrtPriceMath.getAmount1Delta(p.lower, price, liquidity, roundUp)
        );
    }

    /// The extreme ticks are left out because the manager refuses them as a swap's price limit.
    function isValid(Pool memory pool) internal view returns (bool) {
        return pool.manager.code.length != 0 && pool.token0 < pool.token1 && pool.fee < LPFeeLibrary.MAX_LP_FEE
            && pool.tickSpacing >= TickMath.MIN_TICK_SPACING && pool.tickSpacing <= TickMath.MAX_TICK_SPACING
            && TickMath.MIN_TICK < pool.tickLower && pool.tickLower < pool.tickUpper
            && pool.tickUpper < TickMath.MAX_TICK && pool.tickLower % pool.tickSpacing == 0
            && pool.tickUpper % pool.tickSpacing == 0;
    }

    function key(Pool memory pool) internal pure returns (PoolKey memory k) {
        k.currency0 = Currency.wrap(pool.token0);
        k.currency1 = Currency.wrap(pool.token1);
        k.fee = pool.fee;
        k.tickSpacing = pool.tickSpacing;
        k.hooks = IHooks(address(0));
    }

    /// The first slot of the pool's state in the manager. Uniswap's own reader imports code that is not MIT-licensed.
    function stateSlot(Pool memory pool) internal pure returns (uint256) {
        return uint256(keccak256(abi.encode(key(pool).toId(), POOLS_SLOT)));
    }

    function load(Pool memory pool, uint256 slot) internal view returns (uint256) {
        return uint256(IPoolManager(pool.manager).extsload(bytes32(slot)));
    }
}
