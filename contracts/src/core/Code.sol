// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {IErrors} from "../Interface.sol";

interface IStage {
    function stagedCode() external view returns (bytes memory);
}

/// Creates contracts whose address does not depend on their content: the init code is constant, and asks its creator
/// what to deploy. Code also serves as write-once storage, at 200 gas a byte instead of about 700.
library Code {
    bytes private constant INIT_CODE = abi.encodePacked(
        hex"63",
        IStage.stagedCode.selector,
        hex"5f52", // mstore(0, selector)
        hex"5f5f6004601c335afa", // staticcall(gas(), caller(), 28, 4, 0, 0)
        hex"3d5f5f3e", // returndatacopy(0, 0, returndatasize())
        hex"6020516040f3" // return(64, mload(32))
    );

    /// The transient slot of the staged code's length. Its words follow.
    uint256 private constant STAGE = 1 << 128;

    function deploy(bytes32 salt, bytes memory code) internal returns (address created) {
        bytes memory init = INIT_CODE;
        assembly ("memory-safe") {
            for { let i := 0 } lt(i, add(mload(code), 32)) { i := add(i, 32) } {
                tstore(add(STAGE, i), mload(add(code, i)))
            }
            created := create2(0, add(init, 32), mload(init), salt)
        }
        if (created.code.length != code.length) revert IErrors.OutOfGas();
    }

    function staged() internal view returns (bytes memory code) {
        assembly ("memory-safe") {
            code := mload(0x40)
            let i := 0
            for { let end := add(tload(STAGE), 32) } lt(i, end) { i := add(i, 32) } {
                mstore(add(code, i), tload(add(STAGE, i)))
            }
            mstore(0x40, add(code, i))
        }
    }

    function addressOf(address creator, bytes32 salt) internal pure returns (address) {
        return address(uint160(uint256(keccak256(abi.encodePacked(hex"ff", creator, salt, keccak256(INIT_CODE))))));
    }

    /// The 32 bytes at `offset` of the account's code, with zeros past its end.
    function read(address account, uint256 offset) internal view returns (uint256 word) {
        assembly ("memory-safe") {
            extcodecopy(account, 0, offset, 32)
            word := mload(0)
        }
    }
}
