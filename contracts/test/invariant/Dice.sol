// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./Model.sol";

/// Random choices that are mostly valid and often just beyond a limit.
abstract contract Dice is Model {
    uint256 internal seed;
    address internal thief = makeAddr("thief");

    function roll(uint256 sides) internal returns (uint256) {
        seed = uint256(keccak256(abi.encode(seed)));
        return seed % sides;
    }

    function oneIn(uint256 n) internal returns (bool) {
        return roll(n) == 0;
    }

    function anyNode() internal returns (uint256) {
        return roll(ghosts.length);
    }

    function anyActor() internal returns (uint256 node) {
        node = anyNode();
        for (uint256 i; i < 6 && !isActive(node) && !oneIn(8); ++i) {
            node = anyNode();
        }
    }

    /// A node, and usually its parent or the root.
    function anyPair() internal returns (uint256 actor, uint256 target) {
        target = anyActor();
        actor = oneIn(6) ? anyNode() : oneIn(4) ? 0 : ghosts[target].parent;
    }

    function anyAsset() internal returns (address) {
        return oneIn(2) ? address(usdc) : assets()[roll(3)];
    }

    function anyAmount(uint256 node, address asset) internal returns (uint256) {
        Limit memory limit = limitIn(mandateOf(lineage(node)[roll(ghosts[node].depth + 1)]), asset);
        uint256[3] memory edges = [limit.maxPerAction, limit.approvalAbove, purse(node, asset).room];
        if (oneIn(3)) return edges[roll(3)] % (20 * USD) + roll(2);
        return 1 + roll(1 + purse(node, asset).balance / 2) % (3 * USD);
    }

    function anyPayee() internal returns (address) {
        return oneIn(2) ? shop : oneIn(2) ? thief : ghosts[anyNode()].vault;
    }

    function narrowed(Mandate memory m) internal returns (Mandate memory) {
        if (oneIn(4)) m.capabilities &= ~uint8(2 ** roll(8));
        if (oneIn(6)) m.expiresAt = uint40(lower(m.expiresAt, vm.getBlockTimestamp() + roll(10 days)));
        if (oneIn(5) && allows(m, shop)) (m.listsPayees, m.payees) = (true, list(shop));
        if (oneIn(12) && m.limits.length != 0) {
            Limit[] memory first = new Limit[](1);
            first[0] = m.limits[0];
            m.limits = first;
        }
        for (uint256 i; i < m.limits.length; ++i) {
            Limit memory limit = m.limits[i];
            if (oneIn(3)) limit.maxPerAction = uint96(lower(limit.maxPerAction, USD + roll(8 * USD)));
            if (oneIn(4)) limit.approvalAbove = uint96(lower(limit.approvalAbove, roll(4 * USD)));
            if (oneIn(3)) limit.perDay = uint96(lower(limit.perDay, roll(10 * USD)));
        }
        return m;
    }

    function sometimesWidened(Mandate memory m) internal returns (Mandate memory) {
        uint256 way = roll(24);
        if (way == 0) m.capabilities = ALL;
        if (way == 1) m.expiresAt += 1;
        if (way == 2) (m.listsPayees, m.payees) = (true, list(shop, thief));
        if (way == 3) (m.listsPayees, m.payees) = (false, new address[](0));
        if (way == 4) m.limits = mandate().limits;
        if (m.limits.length == 0) return m;
        if (way == 5) m.limits[0].maxPerAction += 1;
        if (way == 6) m.limits[0].approvalAbove = oneIn(2) ? UNSET : 5 * USD;
        if (way == 7) m.limits[0].perDay = oneIn(2) ? UNSET : 12 * USD;
        return m;
    }

    function lower(uint256 a, uint256 b) internal pure returns (uint256) {
        return a < b ? a : b;
    }
}
