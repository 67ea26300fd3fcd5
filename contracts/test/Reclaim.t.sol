// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

contract ReclaimTest is World {
    address private child;
    address private grandchild;

    function setUp() public override {
        super.setUp();
        child = spawn(root, "a", 10 * USD, mandate());
        grandchild = spawn(child, "b", 4 * USD, mandate());
        run(allocating(root, child, address(usdt), 3 * USD));
    }

    function test_takesEveryAssetFromInactiveNodes() public {
        setPaused(child, true);
        run(revoking(root, child));
        rebind();
        SignedIntent memory s = reclaiming(root, list(grandchild, child));
        expectActivity(root, s.intent.key, ActivityKind.Reclaimed, grandchild, address(usdc), 4 * USD);
        expectActivity(root, s.intent.key, ActivityKind.Reclaimed, child, address(usdc), 6 * USD);
        expectActivity(root, s.intent.key, ActivityKind.Reclaimed, child, address(usdt), 3 * USD);
        run(s);
        assertEq(usdc.balanceOf(root), 100 * USD);
        assertEq(usdt.balanceOf(root), 100 * USD);
    }

    function test_emptyVaultStillLeavesAnEvent() public {
        SignedIntent memory s = reclaiming(root, list(spawn(root, "c", 0, mandate())));
        expectActivity(
            root,
            s.intent.key,
            ActivityKind.Reclaimed,
            abi.decode(s.intent.params, (ReclaimParams)).targets[0],
            address(usdc),
            0
        );
        run(s);
        refuses(reclaiming(root, new address[](0)), abi.encodeWithSelector(IErrors.NoTargets.selector));
    }

    function test_onlyFromDescendants() public {
        address foreign = spawn(createTree(mandate(), USD), "a", USD, mandate());
        refuses(
            reclaiming(child, list(grandchild, root)),
            abi.encodeWithSelector(IErrors.NotDescendant.selector, child, root)
        );
        refuses(reclaiming(child, list(child)), abi.encodeWithSelector(IErrors.NotDescendant.selector, child, child));
        refuses(reclaiming(root, list(foreign)), abi.encodeWithSelector(IErrors.NotDescendant.selector, root, foreign));
    }

    function test_frozenTokenBlocksNoOther() public {
        usdc.blacklist(child);
        SignedIntent memory s = reclaiming(root, list(child));
        expectActivity(root, s.intent.key, ActivityKind.SweepFailed, child, address(usdc), 6 * USD);
        run(s);
        assertEq(usdt.balanceOf(root), 100 * USD);
        assertEq(usdc.balanceOf(child), 6 * USD);
    }
}
