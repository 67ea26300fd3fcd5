// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

contract JourneyTest is World {
    function test_delegateBuyRevokeReclaimExit() public {
        address child = spawn(root, "research", 10 * USD, withPerDay(2 * USD));
        paysBothRoutes(child, shop, USD);
        refusesBothRoutes(child, shop, 1, abi.encodeWithSelector(IErrors.AbovePerDay.selector, child, usdc, 0, 1));

        run(allocating(root, child, address(usdt), 3 * USD));
        run(tightening(root, child, withPerDay(USD)));
        assertEq(abi.encode(nodeView(child).mandate), abi.encode(withPerDay(USD)));
        assertEq(nodeView(child).label, "research");

        run(revoking(root, child));
        run(reclaiming(root, list(child)));
        assertEq(usdc.balanceOf(root), 98 * USD);

        exit();
        assertEq(usdc.balanceOf(stranger), 98 * USD);
        assertEq(usdt.balanceOf(stranger), 100 * USD);
    }
}
