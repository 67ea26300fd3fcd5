// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

/// The root holds 100 and may spend 5 a day.
contract PerDayTest is World {
    function setUp() public override {
        super.setUp();
        setRootMandate(withPerDay(5 * USD));
    }

    function test_everyOutflowSharesOneDaysAmount() public {
        spawn(root, "a", 3 * USD, mandate());
        paysBothRoutes(root, shop, USD);
        refusesBothRoutes(root, shop, 1, abi.encodeWithSelector(IErrors.AbovePerDay.selector, root, usdc, 0, 1));
        run(sending(root, address(usdt), 100 * USD));
    }

    function test_freesInWholeDays() public {
        skip(1 days - 1);
        assertEq(free(root), 5 * USD);
        skip(1);
        assertEq(free(root), 10 * USD);
        skip(2 days - 1);
        assertEq(free(root), 15 * USD);
        skip(100 days);
        assertEq(free(root), 100 * USD);
    }

    function test_childrenDoNotInheritIt() public {
        skip(3 days);
        address child = spawn(root, "a", 20 * USD, mandate());
        paysBothRoutes(child, shop, 10 * USD);
    }

    function test_zeroLocksEverything() public {
        setRootMandate(withPerDay(0));
        skip(10 days);
        refusesBothRoutes(root, shop, 1, abi.encodeWithSelector(IErrors.AbovePerDay.selector, root, usdc, 0, 1));
        spawn(root, "a", 0, mandate());
    }

    function test_vaultFundedLaterStillHasItsFirstDay() public {
        address child = spawn(root, "a", 0, withPerDay(USD));
        assertEq(free(child), 0);
        run(allocating(root, child, address(usdc), 4 * USD));
        assertEq(free(child), USD);
    }

    function test_trap_depositsArriveLocked() public {
        fund(root, address(usdc), 50 * USD);
        assertEq(free(root), 5 * USD);
        assertEq(free(createTree(withPerDay(USD), 50 * USD)), USD);
    }

    function test_trap_allocationsArriveLocked() public {
        address child = spawn(root, "a", 2 * USD, withPerDay(USD));
        run(allocating(root, child, address(usdc), 2 * USD));
        assertEq(free(child), USD);
    }

    function test_trap_reclaimIgnoresTheChildsLockAndArrivesUnlocked() public {
        address child = spawn(root, "a", 5 * USD, withPerDay(USD));
        run(reclaiming(root, list(child)));
        assertEq(free(root), 5 * USD);
        run(allocating(root, child, address(usdc), 5 * USD));
        assertEq(free(child), USD);
    }

    function test_trap_settingItLaterLocksTheBalance() public {
        address child = spawn(root, "a", 5 * USD, mandate());
        run(tightening(root, child, withPerDay(USD)));
        refusesBothRoutes(
            child, shop, USD + 1, abi.encodeWithSelector(IErrors.AbovePerDay.selector, child, usdc, USD, USD + 1)
        );
    }

    function test_trap_withdrawalClampsTheLock() public {
        skip(1 days);
        vm.prank(owner);
        controller.withdraw(root, address(usdc), 3 * USD, owner);
        assertEq(free(root), 7 * USD);
        vm.prank(owner);
        controller.withdraw(root, address(usdc), 80 * USD, owner);
        assertEq(free(root), 0);
        skip(1 days);
        assertEq(free(root), 5 * USD);
    }

    function test_checkpointTrimsToOneDayAndKeepsWhatWasSpent() public {
        skip(4 days);
        controller.checkpoint(root);
        assertEq(free(root), 5 * USD);
        run(paying(root, shop, 2 * USD));
        controller.checkpoint(root);
        assertEq(free(root), 3 * USD);
        assertEq(nodeView(root).holdings[1].free, 100 * USD);
    }

    function test_trap_frequentCheckpointsLoseNoRelease() public {
        run(paying(root, shop, 5 * USD));
        for (uint256 i; i < 4; ++i) {
            skip(5 hours);
            controller.checkpoint(root);
        }
        skip(4 hours);
        assertEq(free(root), 5 * USD);
    }

    function test_trap_checkpointSparesAnAuthorizationWithinOneDaysAmount() public {
        skip(9 days);
        X402 memory inFlight = x402(root, shop, 5 * USD, fresh());
        controller.checkpoint(root);
        settle(inFlight);
    }

    function test_trap_tokensSentStraightInAreFreeUntilACheckpoint() public {
        usdc.mint(root, 20 * USD);
        assertEq(free(root), 25 * USD);
        controller.checkpoint(root);
        assertEq(free(root), 5 * USD);
    }

    function test_brokenTokenDoesNotBlockACheckpoint() public {
        OddToken odd = addOddToken();
        Mandate memory m = withFourth(address(odd));
        (m.limits[0].perDay, m.limits[3].perDay) = (USD, USD);
        setRootMandate(m);
        skip(2 days);
        odd.setMode(OddToken.Mode.HidesBalances);
        controller.checkpoint(root);
        assertEq(free(root), USD);
    }

    function test_changeKeepsTheDayAndWhatWasSpent() public {
        skip(1 days + 23 hours);
        run(paying(root, shop, 8 * USD));
        setRootMandate(withPerDay(20 * USD));
        assertEq(free(root), 17 * USD);
        run(tightening(root, root, withPerDay(2 * USD)));
        assertEq(free(root), 0);
        skip(1 hours);
        assertEq(free(root), 2 * USD);
    }

    function test_changeOfAnythingElseLeavesTheRoom() public {
        skip(1 days);
        run(tightening(root, root, withPerDay(5 * USD)));
        assertEq(free(root), 10 * USD);
    }

    function test_droppingAnAssetAndAddingItBackResetsNothing() public {
        run(paying(root, shop, 5 * USD));
        Mandate memory m = mandate();
        m.limits = new Limit[](0);
        setRootMandate(m);
        fund(root, address(usdc), USD);
        setRootMandate(withPerDay(5 * USD));
        assertEq(free(root), 0);
    }

    function test_ownerCanRemoveIt() public {
        setRootMandate(mandate());
        assertEq(nodeView(root).mandate.limits[0].perDay, UNSET);
        paysBothRoutes(root, shop, 50 * USD);
    }

    function test_loopsThroughTheTreeFreeNothing() public {
        address a = spawn(root, "a", 0, mandate());
        address b = spawn(root, "b", 0, withPerDay(USD));
        for (uint96 i; i < 3; ++i) {
            run(allocating(root, a, address(usdc), free(root)));
            run(paying(a, b, 2 * USD));
            run(paying(b, root, USD));
            run(reclaiming(root, list(a, b)));
            assertEq(free(root), 5 * USD - i);
            run(tightening(root, root, withPerDay(5 * USD - i - 1)));
        }
        assertEq(usdc.balanceOf(root), 100 * USD);
    }

    function test_amountsBeyondTheFloorsRangeAreRefusedNotWrapped() public {
        Mandate memory m = mandate();
        m.limits[1].perDay = USD;
        setRootMandate(m);
        usdt.mint(owner, 2 ** 255);
        vm.expectRevert(abi.encodeWithSelector(IErrors.AmountTooLarge.selector, 2 ** 255));
        fund(root, address(usdt), 2 ** 255);
        fund(root, address(usdt), 2 ** 118);
        vm.expectPartialRevert(IErrors.AmountTooLarge.selector);
        fund(root, address(usdt), 2 ** 118);
    }
}
