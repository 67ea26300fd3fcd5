// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";

import {Pool, PositionView} from "../Interface.sol";
import {Band} from "./Band.sol";

/// Values a position from the pool manager's storage, to the unit that closing it would give.
library Positions {
    // Offsets from the first slot of a pool's state.
    uint256 private constant FEE_GROWTH = 1;
    uint256 private constant TICKS = 4;
    uint256 private constant POSITIONS = 6;

    function describe(uint128 liquidity, Pool memory pool, address controller, address vault)
        internal
        view
        returns (PositionView memory v)
    {
        if (liquidity == 0) return v;
        v.liquidity = liquidity;
        (v.amount0, v.amount1) = Band.amountsFor(Band.prices(pool), v.liquidity, false);

        bytes32 id = keccak256(abi.encodePacked(controller, pool.tickLower, pool.tickUpper, uint256(uint160(vault))));
        v.fees0 = Math.mulDiv(_unpaidGrowth(pool, id, 0), v.liquidity, 2 ** 128);
        v.fees1 = Math.mulDiv(_unpaidGrowth(pool, id, 1), v.liquidity, 2 ** 128);
    }

    /// Fees of token 0 or 1 per unit of liquidity, in Q128, since the position last changed. The counters wrap.
    function _unpaidGrowth(Pool memory pool, bytes32 id, uint256 token) private view returns (uint256 growth) {
        uint256 base = Band.stateSlot(pool);
        int24 tick = int24(uint24(Band.load(pool, base) >> 160));
        unchecked {
            uint256 lower = _growthIn(pool, keccak256(abi.encode(pool.tickLower, base + TICKS)), token);
            uint256 upper = _growthIn(pool, keccak256(abi.encode(pool.tickUpper, base + TICKS)), token);
            if (tick < pool.tickLower) growth = lower - upper;
            else if (tick >= pool.tickUpper) growth = upper - lower;
            else growth = Band.load(pool, base + FEE_GROWTH + token) - lower - upper;
            growth -= _growthIn(pool, keccak256(abi.encode(id, base + POSITIONS)), token);
        }
    }

    /// Ticks and positions both keep their two counters after one slot of liquidity.
    function _growthIn(Pool memory pool, bytes32 entry, uint256 token) private view returns (uint256) {
        return Band.load(pool, uint256(entry) + 1 + token);
    }
}
