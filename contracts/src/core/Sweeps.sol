// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {ActivityKind, IErrors} from "../Interface.sol";
import {Vault} from "../Vault.sol";
import {MANAGER_BUSY, Market} from "../market/Market.sol";
import {Attempts} from "./Attempts.sol";
import {Origin, state} from "./State.sol";

/// Empties vaults for a reclaim or an exit. What is stuck is recorded as `SweepFailed` and left for another try.
library Sweeps {
    /// Sends all that `vault` has of `token`.
    /// @return amount What left the vault.
    function sweep(Origin memory origin, address vault, address token, address to) internal returns (uint256 amount) {
        bool answered;
        (answered, amount) = Attempts.tryBalance(token, vault);
        if (answered && (amount == 0 || Attempts.tryCall(vault, abi.encodeCall(Vault.send, (token, to, amount))))) {
            return amount;
        }
        origin.record(ActivityKind.SweepFailed, vault, token, amount);
        return 0;
    }

    /// Closes the vault's position, if it has one, at any price.
    function closePosition(Origin memory origin, address vault) internal {
        if (state().positions[vault].liquidity == 0) return;

        address market = address(Market);
        bytes memory data = abi.encodeWithSelector(Market.close.selector, origin.tree, vault, origin.key, 0, 0);
        (uint256 stipend, uint256 gasBefore) = (Attempts.STIPEND, gasleft());
        bool closed;
        bytes4 reason;
        assembly ("memory-safe") {
            mstore(0, 0)
            closed := delegatecall(stipend, market, add(data, 32), mload(data), 0, 4)
            reason := mload(0)
        }
        if (closed) return;

        Attempts.checkFairlyTried(gasBefore);
        // Anyone may relay a reclaim, and could use up its key from inside the manager's lock.
        if (origin.key != 0 && reason == MANAGER_BUSY) revert IErrors.PoolBusy();
        origin.record(ActivityKind.SweepFailed, vault, address(0), 0);
    }
}
