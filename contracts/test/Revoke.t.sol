// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

contract RevokeTest is World {
    address private child;
    address private grandchild;

    function setUp() public override {
        super.setUp();
        child = spawn(root, "a", 10 * USD, mandate());
        grandchild = spawn(child, "b", 5 * USD, mandate());
    }

    function test_endsTheSubtreeAndItsSignedPayments() public {
        X402 memory inFlight = x402(grandchild, shop, USD, fresh());
        SignedIntent memory s = revoking(root, child);
        expectActivity(root, s.intent.key, ActivityKind.Revoked, child, address(0), 0);
        run(s);
        refuses(inFlight, abi.encodeWithSelector(IErrors.NodeRevoked.selector, child));
        setPaused(child, false);
        refusesBothRoutes(child, shop, 1, abi.encodeWithSelector(IErrors.NodeRevoked.selector, child));
    }

    function test_onlyADescendant() public {
        refuses(revoking(child, child), abi.encodeWithSelector(IErrors.NotDescendant.selector, child, child));
        refuses(revoking(grandchild, child), abi.encodeWithSelector(IErrors.NotDescendant.selector, grandchild, child));
        refuses(revoking(root, root), abi.encodeWithSelector(IErrors.NotDescendant.selector, root, root));
        setPaused(child, true);
        run(revoking(root, grandchild));
        assertTrue(nodeView(grandchild).revoked);
    }

    function test_ownerRevokesAnyNodeButTheRoot() public {
        vm.prank(owner);
        controller.revoke(child);
        refusesBothRoutes(grandchild, shop, 1, abi.encodeWithSelector(IErrors.NodeRevoked.selector, child));
        ownerIsRefused(abi.encodeWithSelector(IErrors.RootNotRevocable.selector, root));
        controller.revoke(root);
    }
}
