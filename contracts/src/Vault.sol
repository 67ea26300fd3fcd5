// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {IERC1271} from "@openzeppelin/contracts/interfaces/IERC1271.sol";
import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {LowLevelCall} from "@openzeppelin/contracts/utils/LowLevelCall.sol";

import {IErrors} from "./Interface.sol";

interface IAuthorizer {
    function checkAuthorization(bytes32 digest, bytes calldata signature) external view;
}

/// The code behind every vault clone. It has no storage, grants no allowance and decides nothing.
contract Vault is IERC1271 {
    address private immutable CONTROLLER = msg.sender;

    function send(address token, address to, uint256 amount) external {
        if (msg.sender != CONTROLLER) revert IErrors.NotController(msg.sender);
        if (SafeERC20.trySafeTransfer(IERC20(token), to, amount)) return;

        // Each token has its own words for the commonest cause, or none.
        bytes memory reason = LowLevelCall.returnData();
        uint256 balance = IERC20(token).balanceOf(address(this));
        if (amount > balance) revert IErrors.InsufficientBalance(address(this), token, balance, amount);
        revert IErrors.TransferRefused(token, reason);
    }

    /// Reverts with the reason instead of answering no. Anyone may ask, since facilitators do before they settle.
    function isValidSignature(bytes32 digest, bytes calldata signature) external view returns (bytes4) {
        IAuthorizer(CONTROLLER).checkAuthorization(digest, signature);
        return IERC1271.isValidSignature.selector;
    }
}
