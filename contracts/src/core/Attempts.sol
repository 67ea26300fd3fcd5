// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";

import {IErrors} from "../Interface.sol";

/// Calls whose failure is tolerated. Gas estimation finds the least gas at which a transaction does not revert, so a
/// failure for want of gas must never be tolerated.
library Attempts {
    /// The most gas that one attempt gets, so that a token which burns all it is given cannot block the rest.
    uint256 internal constant STIPEND = 1_000_000;

    /// After a failed call: reverts if the gas may have run out inside it. Each frame on the way down keeps 1/64, so
    /// less than a sixth comes back from up to eleven frames deep.
    function checkNotStarved(uint256 gasBefore) internal view {
        if (gasleft() < gasBefore / 6) revert IErrors.OutOfGas();
    }

    /// After a failed call that was limited to `STIPEND`: if it had all of that, more gas would not have helped.
    function checkFairlyTried(uint256 gasBefore) internal view {
        if (gasBefore < STIPEND + STIPEND / 16) checkNotStarved(gasBefore);
    }

    function tryCall(address target, bytes memory data) internal returns (bool succeeded) {
        uint256 gasBefore = gasleft();
        assembly ("memory-safe") {
            succeeded := call(STIPEND, target, 0, add(data, 32), mload(data), 0, 0)
        }
        if (!succeeded) checkFairlyTried(gasBefore);
    }

    /// The first word of the answer, or zero if there is none.
    function tryRead(address target, bytes memory data) internal view returns (bool answered, uint256 word) {
        uint256 gasBefore = gasleft();
        assembly ("memory-safe") {
            answered := staticcall(STIPEND, target, add(data, 32), mload(data), 0, 32)
            answered := and(answered, gt(returndatasize(), 31))
            word := mul(answered, mload(0))
        }
        if (!answered) checkFairlyTried(gasBefore);
    }

    function tryBalance(address token, address account) internal view returns (bool answered, uint256 balance) {
        return tryRead(token, abi.encodeCall(IERC20.balanceOf, (account)));
    }
}
