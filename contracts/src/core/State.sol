// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {ActivityKind, IController, IErrors, Pool} from "../Interface.sol";

// In a `uint96` limit: not set.
uint96 constant UNSET = 0xffffffff_ffffffff_ffffffff;
uint256 constant MAX_ASSETS = 4;
uint256 constant MAX_PAYEES = 64;
// The root has depth 0.
uint256 constant MAX_DEPTH = 8;

/// All of the controller's storage. Its linked libraries reach it through `state()`.
struct State {
    uint32 treeCount;
    mapping(uint32 number => Tree) trees;
    mapping(uint32 number => mapping(uint32 index => Node)) nodes;
    mapping(address vault => mapping(bytes32 key => bool)) usedKeys;
    mapping(address vault => mapping(address asset => Schedule)) schedules;
    mapping(address vault => Position) positions;
    mapping(address account => uint32[]) treesOf;
    mapping(address account => mapping(uint32 number => bool)) listed;
}

/// The first slot has all that a child's payment needs.
struct Tree {
    address token;
    uint32 epoch;
    uint32 nodeCount;
    uint8 assetCount;
    bool exited;
    address owner;
    uint96 capitalLimit;
    address operator;
    uint96 netDeposits;
    uint64 createdBlock;
    uint32 openPositions;
    /// The assets after `token`. They are only ever appended, so a mandate can name one by its position.
    address[MAX_ASSETS - 1] otherAssets;
    Venue venue;
}

/// A `Pool` in one slot, with its tokens as positions among the tree's assets.
struct Venue {
    address manager;
    uint24 fee;
    int16 tickSpacing;
    int24 tickLower;
    int24 tickUpper;
    /// The slot of token0, plus `MAX_ASSETS` times that of token1.
    uint8 slots;
}

/// One slot. What never changes about a node is in its vault's code.
struct Node {
    address vault;
    uint32 parent;
    /// How often the mandate has been replaced.
    uint32 revision;
    uint8 depth;
    bool paused;
    bool revoked;
}

/// One vault's `perDay` for one asset. See `Schedules`.
struct Schedule {
    uint96 perDay;
    /// The start of the day to which `floor` belongs; zero when there is no schedule.
    uint40 anchor;
    int120 floor;
}

/// A position keeps its own pool and range, so that it can be closed after the owner changes the tree's.
struct Position {
    uint128 liquidity;
    Venue venue;
}

/// Whose activity an event is.
struct Origin {
    uint32 tree;
    address vault;
    bytes32 key;
}

using {record} for Origin global;
using {assetAt, findAsset, slotOf, poolAt} for Tree global;

function state() pure returns (State storage s) {
    assembly ("memory-safe") {
        s.slot := 0
    }
}

function record(Origin memory origin, ActivityKind kind, address counterparty, address asset, uint256 amount) {
    emit IController.Activity(origin.tree, origin.vault, origin.key, kind, counterparty, asset, amount);
}

function assetAt(Tree storage tree, uint256 slot) view returns (address) {
    return slot == 0 ? tree.token : tree.otherAssets[slot - 1];
}

function findAsset(Tree storage tree, address asset) view returns (bool found, uint256 slot) {
    for (uint256 count = tree.assetCount; slot < count; ++slot) {
        if (assetAt(tree, slot) == asset) return (true, slot);
    }
}

function slotOf(Tree storage tree, address asset) view returns (uint256) {
    (bool found, uint256 slot) = findAsset(tree, asset);
    if (!found) revert IErrors.UnknownAsset(asset);
    return slot;
}

/// All zero if the venue is not set.
function poolAt(Tree storage tree, Venue storage venue) view returns (Pool memory pool) {
    (address manager, uint8 slots) = (venue.manager, venue.slots);
    if (manager == address(0)) return pool;
    (pool.manager, pool.fee, pool.tickSpacing, pool.tickLower, pool.tickUpper) =
    (manager, venue.fee, venue.tickSpacing, venue.tickLower, venue.tickUpper);
    pool.token0 = assetAt(tree, slots % MAX_ASSETS);
    pool.token1 = assetAt(tree, slots / MAX_ASSETS);
}
