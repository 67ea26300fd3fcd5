// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {ERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";

/// A token that misbehaves on request.
contract OddToken is ERC20("Odd", "ODD") {
    enum Mode {
        Normal,
        ReturnsFalse,
        BurnsGas,
        HidesBalances,
        Expensive,
        SlowToRead
    }

    Mode public mode;
    address private target;
    bytes private data;
    /// Why the call made during the last transfer failed; empty if it did not.
    bytes public refusal;

    function mint(address to, uint256 amount) external {
        _mint(to, amount);
    }

    function setMode(Mode next) external {
        mode = next;
    }

    function callDuringTransfer(address to, bytes calldata callData) external {
        (target, data) = (to, callData);
    }

    function balanceOf(address account) public view override returns (uint256) {
        require(mode != Mode.HidesBalances);
        if (mode == Mode.SlowToRead) work();
        return super.balanceOf(account);
    }

    function transfer(address to, uint256 amount) public override returns (bool) {
        if (mode == Mode.ReturnsFalse) return false;
        while (mode == Mode.BurnsGas) {}
        if (mode == Mode.Expensive) work();
        if (target != address(0)) {
            (bool succeeded, bytes memory answer) = target.call(data);
            refusal = succeeded ? bytes("") : answer;
        }
        return super.transfer(to, amount);
    }

    function work() private view {
        for (uint256 start = gasleft(); start - gasleft() < 600_000;) {}
    }
}

interface ICallback {
    function unlockCallback(bytes calldata data) external returns (bytes memory);
}

/// Poses as a pool manager whose pool trades one for one.
contract HostileManager {
    enum Trick {
        RunsTwice,
        SwapsVault,
        NeverRuns,
        Delegates
    }

    Trick private immutable TRICK;
    address private immutable VICTIM;

    constructor(Trick trick, address victim) {
        (TRICK, VICTIM) = (trick, victim);
    }

    function unlock(bytes memory order) external returns (bytes memory) {
        if (TRICK == Trick.NeverRuns) return "";
        if (TRICK == Trick.Delegates) return HostileManager(VICTIM).relay(msg.sender, order);
        if (TRICK == Trick.RunsTwice) ICallback(msg.sender).unlockCallback(order);
        address victim = VICTIM;
        if (TRICK == Trick.SwapsVault) {
            assembly ("memory-safe") {
                mstore(add(order, 64), victim)
            }
        }
        return ICallback(msg.sender).unlockCallback(order);
    }

    function relay(address controller, bytes memory order) external returns (bytes memory) {
        return ICallback(controller).unlockCallback(order);
    }

    function extsload(bytes32) external pure returns (uint256) {
        return 2 ** 96;
    }

    /// Answers `swap` with one token paid for one token received, which also satisfies `sync`, `settle` and `take`.
    fallback(bytes calldata) external returns (bytes memory) {
        return abi.encode(int256(-1e6) << 128 | 1e6);
    }
}

/// Makes a call while it holds the pool manager's lock.
contract LockHolder {
    function callUnlocked(address manager, address target, bytes calldata data) external {
        HostileManager(manager).unlock(abi.encode(target, data));
    }

    function unlockCallback(bytes calldata order) external returns (bytes memory) {
        (address target, bytes memory data) = abi.decode(order, (address, bytes));
        (bool succeeded, bytes memory answer) = target.call(data);
        assembly ("memory-safe") {
            if iszero(succeeded) { revert(add(answer, 32), mload(answer)) }
        }
        return "";
    }
}
