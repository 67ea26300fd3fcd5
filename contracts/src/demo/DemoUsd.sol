// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {ERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";

import {IErrors} from "../Interface.sol";

/// A token without value, to trade against on test networks.
contract DemoUsd is ERC20("Companion Demo USD", "DEMO-USD") {
    /// A million tokens, in raw units.
    uint256 public constant FAUCET_LIMIT = 1_000_000e6;

    function faucet(address to, uint256 amount) external {
        if (amount > FAUCET_LIMIT) revert IErrors.AmountTooLarge(amount);
        _mint(to, amount);
    }

    function decimals() public pure override returns (uint8) {
        return 6;
    }
}
