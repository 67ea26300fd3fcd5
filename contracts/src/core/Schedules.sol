// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";

import {IErrors} from "../Interface.sol";
import {Schedule, UNSET, state} from "./State.sol";

/// `perDay`. An x402 settlement cannot write, so the balance is the counter: a vault may spend its room, which is its
/// balance less a floor, and the floor sinks by `perDay` each whole day. The floor is signed, so that an empty vault
/// keeps its room for when it is funded.
library Schedules {
    /// Keeps all sums far inside `int256`, and any one amount inside the stored floor.
    uint256 private constant MAX_AMOUNT = 2 ** 118;

    function get(address vault, address asset) internal view returns (Schedule storage) {
        return state().schedules[vault][asset];
    }

    /// Starts, changes or (with `UNSET`) ends a schedule. A change keeps the day and what was spent in it.
    function set(address vault, address asset, uint96 perDay) internal {
        Schedule storage schedule = get(vault, asset);
        if (perDay == perDayOf(schedule)) return;
        if (perDay == UNSET) {
            delete state().schedules[vault][asset];
            return;
        }
        uint256 balance = IERC20(asset).balanceOf(vault);
        uint256 spent;
        if (schedule.anchor == 0) {
            schedule.anchor = uint40(block.timestamp);
        } else {
            _advance(schedule);
            spent = _less(schedule.perDay, room(schedule, balance));
        }
        schedule.perDay = perDay;
        _setFloor(schedule, _signed(balance) - _signed(_less(perDay, spent)));
    }

    function checkOutflow(address vault, address asset, uint256 amount) internal view {
        Schedule storage schedule = get(vault, asset);
        if (schedule.anchor == 0) return;
        uint256 left = room(schedule, IERC20(asset).balanceOf(vault));
        if (amount > left) revert IErrors.AbovePerDay(vault, asset, left, amount);
    }

    /// `amount` arrives without adding to the room.
    function lockInflow(address vault, address asset, uint256 amount) internal {
        Schedule storage schedule = get(vault, asset);
        if (schedule.anchor != 0) _setFloor(schedule, schedule.floor + _signed(amount));
    }

    /// `amount` leaves without using the room.
    function excuseOutflow(address vault, address asset, uint256 amount) internal {
        Schedule storage schedule = get(vault, asset);
        if (schedule.anchor != 0) _setFloor(schedule, schedule.floor - _signed(amount));
    }

    /// After a withdrawal: a floor above the balance would swallow the coming days' releases.
    function clamp(address vault, address asset) internal {
        Schedule storage schedule = get(vault, asset);
        if (schedule.anchor == 0) return;
        _advance(schedule);
        uint256 balance = IERC20(asset).balanceOf(vault);
        if (room(schedule, balance) == 0) _setFloor(schedule, _signed(balance));
    }

    /// Cuts the room to one day's amount.
    function trim(Schedule storage schedule, uint256 balance) internal {
        _advance(schedule);
        if (room(schedule, balance) > schedule.perDay) {
            _setFloor(schedule, _signed(balance) - _signed(schedule.perDay));
        }
    }

    /// What the schedule lets leave now. It may exceed the balance.
    function room(Schedule memory schedule, uint256 balance) internal view returns (uint256) {
        int256 floor = _floorNow(schedule);
        return floor < 0 ? balance + uint256(-floor) : _less(balance, uint256(floor));
    }

    function perDayOf(Schedule memory schedule) internal pure returns (uint96) {
        return schedule.anchor == 0 ? UNSET : schedule.perDay;
    }

    /// Moves by whole days only, so that frequent calls lose no part of a day.
    function _advance(Schedule storage schedule) private {
        _setFloor(schedule, _floorNow(schedule));
        schedule.anchor = uint40(block.timestamp - (block.timestamp - schedule.anchor) % 1 days);
    }

    function _floorNow(Schedule memory schedule) private view returns (int256) {
        uint256 wholeDays = (block.timestamp - schedule.anchor) / 1 days;
        return schedule.floor - int256(wholeDays * schedule.perDay);
    }

    function _setFloor(Schedule storage schedule, int256 floor) private {
        if (floor != int120(floor)) revert IErrors.AmountTooLarge(uint256(floor < 0 ? -floor : floor));
        schedule.floor = int120(floor);
    }

    function _signed(uint256 amount) private pure returns (int256) {
        if (amount > MAX_AMOUNT) revert IErrors.AmountTooLarge(amount);
        return int256(amount);
    }

    function _less(uint256 a, uint256 b) private pure returns (uint256) {
        return a > b ? a - b : 0;
    }
}
