// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {IPositions, Pool} from "../Interface.sol";
import {Node, Position, Schedule, Tree, state} from "./State.sol";

/// Raw storage, for the lens and the resolver to interpret.
abstract contract Getters is IPositions {
    function treeAt(uint32 number) external view returns (Tree memory) {
        return state().trees[number];
    }

    function nodeAt(uint32 number, uint32 index) external view returns (Node memory) {
        return state().nodes[number][index];
    }

    function scheduleOf(address vault, address asset) external view returns (Schedule memory) {
        return state().schedules[vault][asset];
    }

    function poolOf(uint32 number) external view returns (Pool memory) {
        Tree storage tree = state().trees[number];
        return tree.poolAt(tree.venue);
    }

    /// @inheritdoc IPositions
    function positionOf(uint32 number, address vault) external view returns (uint128 liquidity, Pool memory pool) {
        Position storage position = state().positions[vault];
        return (position.liquidity, state().trees[number].poolAt(position.venue));
    }

    function isKeyUsed(address vault, bytes32 key) external view returns (bool) {
        return state().usedKeys[vault][key];
    }

    function treeCountOf(address account) external view returns (uint256) {
        return state().treesOf[account].length;
    }

    function treeOf(address account, uint256 position) external view returns (uint32) {
        return state().treesOf[account][position];
    }
}
