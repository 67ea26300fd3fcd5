// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

contract AllocateTest is World {
    address private child;

    function setUp() public override {
        super.setUp();
        child = spawn(root, "a", 0, onlyUsdc());
    }

    function test_needsNoApprovalAndNoListedPayee() public {
        Mandate memory m = withPayees(list(shop));
        m.limits[0].approvalAbove = 0;
        setRootMandate(m);
        SignedIntent memory s = allocating(root, child, address(usdc), USD);
        expectActivity(root, s.intent.key, ActivityKind.Allocated, child, address(usdc), USD);
        run(s);
        assertEq(usdc.balanceOf(child), USD);
    }

    function test_obeysTheParentsLimits() public {
        setRootMandate(withMax(USD));
        refuses(
            allocating(root, child, address(usdc), USD + 1),
            abi.encodeWithSelector(IErrors.AboveMaxPerAction.selector, root, usdc, USD, USD + 1)
        );
        setRootMandate(withPerDay(USD));
        refuses(
            allocating(root, child, address(usdc), USD + 1),
            abi.encodeWithSelector(IErrors.AbovePerDay.selector, root, usdc, USD, USD + 1)
        );
    }

    function test_onlyToADirectChild() public {
        address grandchild = spawn(child, "b", 0, onlyUsdc());
        address foreign = spawn(createTree(mandate(), 0), "a", 0, mandate());
        refuses(
            allocating(root, grandchild, address(usdc), USD),
            abi.encodeWithSelector(IErrors.NotChild.selector, root, grandchild)
        );
        refuses(
            allocating(root, foreign, address(usdc), USD),
            abi.encodeWithSelector(IErrors.NotChild.selector, root, foreign)
        );
        refuses(
            allocating(root, root, address(usdc), USD), abi.encodeWithSelector(IErrors.NotChild.selector, root, root)
        );
        refuses(allocating(root, shop, address(usdc), USD), abi.encodeWithSelector(IErrors.UnknownVault.selector, shop));
    }

    function test_childMustBeAllowedTheAsset() public {
        refuses(
            allocating(root, child, address(usdt), USD),
            abi.encodeWithSelector(IErrors.AssetNotAllowed.selector, child, usdt)
        );
    }

    function test_childMustBeActive() public {
        Mandate memory m = onlyUsdc();
        m.expiresAt = START;
        run(tightening(root, child, m));
        refuses(
            allocating(root, child, address(usdc), USD),
            abi.encodeWithSelector(IErrors.NodeExpired.selector, child, START)
        );
        setPaused(child, true);
        refuses(allocating(root, child, address(usdc), USD), abi.encodeWithSelector(IErrors.NodePaused.selector, child));
        run(revoking(root, child));
        refuses(
            allocating(root, child, address(usdc), USD), abi.encodeWithSelector(IErrors.NodeRevoked.selector, child)
        );
        rebind();
        refuses(
            allocating(root, child, address(usdc), USD), abi.encodeWithSelector(IErrors.NodeSuperseded.selector, child)
        );
    }
}
