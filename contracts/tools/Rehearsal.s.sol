// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {CommonBase} from "forge-std/Base.sol";

/// Deploys init codes in forge's own EVM, so that the artifacts hold real results and not predictions.
contract Rehearsal is CommonBase {
    function run(uint256 count) external returns (bytes32[] memory codeHashes) {
        codeHashes = new bytes32[](count);
        for (uint256 i; i < count; ++i) {
            bytes memory initCode = vm.envBytes(string.concat("INIT_CODE_", vm.toString(i)));
            (bool deployed, bytes memory created) = CREATE2_FACTORY.call(bytes.concat(bytes32(0), initCode));
            require(deployed, "deployment failed");
            codeHashes[i] = address(bytes20(created)).codehash;
        }
    }
}
