// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "../support/Markets.sol";

/// What the promises say, kept apart from the contracts: plain structs, and a counter of room where they keep a floor.
/// Each `require...` runs after the chain has accepted something, and fails if the promises did not allow it.
abstract contract Model is Markets {
    struct Purse {
        uint256 balance;
        bool scheduled;
        uint256 perDay;
        uint256 room;
        uint256 dayStart;
    }

    struct Ghost {
        address vault;
        uint256 parent;
        uint256 depth;
        uint32 epoch;
        bool paused;
        bool revoked;
        bytes mandate;
        /// What went into its open position, both tokens at par.
        uint256 invested;
    }

    Ghost[] internal ghosts;
    mapping(uint256 node => mapping(address asset => Purse)) private purses;
    mapping(uint256 node => mapping(bytes32 key => bool)) private spentKeys;

    function addGhost(address vault, uint256 parent, Mandate memory m) internal returns (uint256 node) {
        node = ghosts.length;
        ghosts.push(Ghost(vault, parent, node == 0 ? 0 : ghosts[parent].depth + 1, epoch, false, false, "", 0));
        assertLe(ghosts[node].depth, 8);
        setMandate(node, m);
    }

    function mandateOf(uint256 node) internal view returns (Mandate memory) {
        return abi.decode(ghosts[node].mandate, (Mandate));
    }

    function setMandate(uint256 node, Mandate memory m) internal {
        ghosts[node].mandate = abi.encode(m);
        for (uint256 i; i < m.limits.length; ++i) {
            Purse storage p = purse(node, m.limits[i].asset);
            uint256 perDay = m.limits[i].perDay;
            if (perDay == UNSET) {
                p.scheduled = false;
            } else if (!p.scheduled) {
                (p.scheduled, p.perDay, p.room, p.dayStart) = (true, perDay, perDay, vm.getBlockTimestamp());
            } else if (perDay != p.perDay) {
                (p.room, p.perDay) = (less(perDay, less(p.perDay, p.room)), perDay);
            }
        }
    }

    /// Brought up to today.
    function purse(uint256 node, address asset) internal returns (Purse storage p) {
        p = purses[node][asset];
        while (p.scheduled && vm.getBlockTimestamp() >= p.dayStart + 1 days) {
            p.dayStart += 1 days;
            p.room += p.perDay;
        }
    }

    /// The node and its ancestors.
    function lineage(uint256 node) internal view returns (uint256[] memory all) {
        all = new uint256[](ghosts[node].depth + 1);
        for (uint256 i; i < all.length; ++i) {
            all[i] = node;
            node = ghosts[node].parent;
        }
    }

    function isActive(uint256 node) internal view returns (bool) {
        uint256[] memory line = lineage(node);
        for (uint256 i; i < line.length; ++i) {
            Ghost storage g = ghosts[line[i]];
            if (g.paused || g.revoked || (line[i] != 0 && g.epoch != epoch)) return false;
            if (vm.getBlockTimestamp() >= mandateOf(line[i]).expiresAt) return false;
        }
        return true;
    }

    function isBelow(uint256 node, uint256 ancestor) internal view returns (bool) {
        return node != 0 && (ghosts[node].parent == ancestor || isBelow(ghosts[node].parent, ancestor));
    }

    function requireMayAct(uint256 node, uint8 capability, bytes32 key) internal {
        assertFalse(spentKeys[node][key], "a key worked twice");
        spentKeys[node][key] = true;
        assertTrue(isActive(node), "an inactive node acted");
        uint256[] memory line = lineage(node);
        for (uint256 i; i < line.length; ++i) {
            assertTrue(mandateOf(line[i]).capabilities & capability != 0, "acted without the capability");
        }
    }

    function requireWithinLimits(uint256 node, address asset, uint256 amount, bool approved) internal {
        uint256[] memory line = lineage(node);
        for (uint256 i; i < line.length; ++i) {
            Limit memory limit = limitIn(mandateOf(line[i]), asset);
            assertEq(limit.asset, asset, "moved an asset that is not allowed");
            assertLe(amount, limit.maxPerAction, "moved more than maxPerAction");
            assertTrue(approved || amount <= limit.approvalAbove, "moved more than approvalAbove without the owner");
        }
        Purse storage p = purse(node, asset);
        assertTrue(!p.scheduled || amount <= p.room, "moved more than the schedule freed");
    }

    function requireListed(uint256 node, address payee) internal view {
        uint256[] memory line = lineage(node);
        for (uint256 i; i < line.length; ++i) {
            assertTrue(allows(mandateOf(line[i]), payee), "paid someone who is not listed");
        }
    }

    /// A replacement must keep every rule; a child may leave out those that bind it anyway, and has its own `perDay`.
    function requireNoWider(Mandate memory m, Mandate memory bound, bool replaces) internal pure {
        assertEq(m.capabilities | bound.capabilities, bound.capabilities, "wider capabilities");
        assertLe(m.expiresAt, bound.expiresAt, "later expiry");
        assertTrue(!replaces || m.listsPayees || !bound.listsPayees, "payee list removed");
        for (uint256 i; i < m.payees.length; ++i) {
            assertTrue(allows(bound, m.payees[i]), "wider payees");
        }
        for (uint256 i; i < m.limits.length; ++i) {
            (Limit memory asked, Limit memory had) = (m.limits[i], limitIn(bound, m.limits[i].asset));
            assertEq(asked.asset, had.asset, "wider assets");
            assertLe(asked.maxPerAction, had.maxPerAction, "wider maxPerAction");
            if (replaces || asked.approvalAbove != UNSET) {
                assertLe(asked.approvalAbove, had.approvalAbove, "wider approval");
            }
            if (replaces) assertLe(asked.perDay, had.perDay, "wider perDay");
        }
    }

    /// The band's 200 ticks and the pool's fee leave 97.7%, less a little rounding.
    function requireFairReturn(uint256 given, uint256 received) internal pure {
        assertGe(received + 20, given * 977 / 1000, "lost more than the band allows");
    }

    function debit(uint256 node, address asset, uint256 amount) internal {
        Purse storage p = purse(node, asset);
        p.balance -= amount;
        p.room = less(p.room, amount);
    }

    function credit(uint256 node, address asset, uint256 amount, bool locked) internal {
        Purse storage p = purse(node, asset);
        p.balance += amount;
        if (!locked) p.room += amount;
    }

    /// Credits what the vault has beyond the model, where only the pool knows the amount.
    function creditSurplus(uint256 node, address asset, bool locked) internal returns (uint256 amount) {
        amount = balance(asset, ghosts[node].vault) - purse(node, asset).balance;
        credit(node, asset, amount, locked);
    }

    function limitIn(Mandate memory m, address asset) internal pure returns (Limit memory none) {
        for (uint256 i; i < m.limits.length; ++i) {
            if (m.limits[i].asset == asset) return m.limits[i];
        }
    }

    function allows(Mandate memory m, address payee) internal pure returns (bool) {
        for (uint256 i; i < m.payees.length; ++i) {
            if (m.payees[i] == payee) return true;
        }
        return !m.listsPayees;
    }

    function less(uint256 a, uint256 b) internal pure returns (uint256) {
        return a > b ? a - b : 0;
    }
}
