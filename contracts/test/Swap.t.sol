// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/Markets.sol";

contract SwapTest is Markets {
    function test_givesWhatWasQuoted() public {
        (uint256 out, uint160 before, uint160 later) = quoter().quoteSwap(1, address(usdc), 10 * USD);
        assertEq(before, 2 ** 96);
        refuses(
            swapping(root, address(usdc), 10 * USD, out + 1),
            abi.encodeWithSelector(IErrors.OutputTooLow.selector, demo, out + 1, out)
        );

        SignedIntent memory s = swapping(root, address(usdc), 10 * USD, out);
        expectActivity(root, s.intent.key, ActivityKind.SwapSold, pool.manager, address(usdc), 10 * USD);
        expectActivity(root, s.intent.key, ActivityKind.SwapBought, pool.manager, address(demo), out);
        run(s);
        assertEq(usdc.balanceOf(root), 90 * USD);
        assertEq(demo.balanceOf(root), 100 * USD + out);
        (, before,) = quoter().quoteSwap(1, address(demo), 1);
        assertEq(before, later);
    }

    function test_workerMayBuyWhatItMayNotSell() public {
        Mandate memory m = withMax(10_000);
        (m.capabilities, m.limits[2].maxPerAction) = (PAY | SWAP, 0);
        address worker = spawn(root, "worker", 10 * USD, m);
        settle(x402(worker, shop, 10_000, fresh()));
        run(swapping(worker, address(usdc), 10_000, 9000));
        assertEq(usdc.balanceOf(worker), 9_980_000);
        refuses(
            swapping(worker, address(demo), 9000, 0),
            abi.encodeWithSelector(IErrors.AboveMaxPerAction.selector, worker, demo, 0, 9000)
        );
    }

    function test_mustBeAllowedToHoldWhatItBuys() public {
        address child = spawn(root, "a", USD, onlyUsdc());
        refuses(
            swapping(child, address(usdc), USD, 0),
            abi.encodeWithSelector(IErrors.AssetNotAllowed.selector, child, demo)
        );
    }

    function test_badInputs() public {
        setRootMandate(withMax(UNSET));
        bothRefuse(address(usdt), USD, abi.encodeWithSelector(IErrors.NotInPool.selector, usdt));
        bothRefuse(address(usdc), 2 ** 127 - 1, IErrors.SwapLeavesBand.selector);
        bothRefuse(address(usdc), 0, abi.encodeWithSelector(IErrors.ZeroAmount.selector));
        bothRefuse(
            address(usdc), type(uint256).max, abi.encodeWithSelector(IErrors.AmountTooLarge.selector, type(uint256).max)
        );
        address child = spawn(root, "a", 0, mandate());
        refuses(
            swapping(child, address(usdc), USD, 0),
            abi.encodeWithSelector(IErrors.InsufficientBalance.selector, child, usdc, 0, USD)
        );
    }

    function test_approvalFixesTheMinimumOutput() public {
        setRootMandate(withApprovalAbove(USD));
        SignedIntent memory s = underKey(swapping(root, address(usdc), 2 * USD, 0), "key");
        refuses(s, abi.encodeWithSelector(IErrors.ApprovalRequired.selector, root, bytes32("key")));

        Approval memory a = approval(root, "key", Route.Swap, address(usdc), address(0), 2 * USD);
        a.counterAmount = USD;
        s.approval = signApproval(OWNER_KEY, a);
        refuses(s, abi.encodeWithSelector(IErrors.BadApproval.selector, owner));
        s.intent.params = abi.encode(SwapParams(address(usdc), 2 * USD, USD));
        run(resign(s));
    }

    function test_trap_proceedsArriveLocked() public {
        setRootMandate(withPerDay(5 * USD));
        run(swapping(root, address(usdc), 2 * USD, 0));
        run(swapping(root, address(demo), 50 * USD, 0));
        refuses(
            swapping(root, address(usdc), 4 * USD, 0),
            abi.encodeWithSelector(IErrors.AbovePerDay.selector, root, usdc, 3 * USD, 4 * USD)
        );
    }

    function test_startsInsideTheBandInEitherDirection() public {
        for (uint256 side; side < 2; ++side) {
            uint256 snapshot = vm.snapshotState();
            trade(side == 0, 150 * USD);
            bothRefuse(address(usdc), USD, IErrors.OutsideBand.selector);
            bothRefuse(address(demo), USD, IErrors.OutsideBand.selector);
            vm.revertToState(snapshot);
        }
    }

    function test_edgesOfTheBandAreOutside() public {
        for (int24 lower = -200; lower <= 0; lower += 200) {
            (pool.tickLower, pool.tickUpper) = (lower, lower + 200);
            setPool(pool);
            bothRefuse(address(usdc), USD, IErrors.OutsideBand.selector);
        }
    }

    function test_fillsInsideTheBandOrNotAtAll() public {
        trade(usdcFirst(), 50 * USD);
        bothRefuse(address(usdc), 60 * USD, IErrors.SwapLeavesBand.selector);
        run(swapping(root, address(usdc), 40 * USD, 0));
    }

    /// The thief pushes the price first, sells the vault's money with no minimum, and trades back.
    function testFuzz_trap_selfSandwichTakesNoMoreThanTheBand(uint256 push, uint256 amount) public {
        trade(usdcFirst(), bound(push, 1, 200 * USD));
        amount = bound(amount, 1, 100 * USD);
        try controller.execute(swapping(root, address(usdc), amount, 0)) {
            // 200 ticks and the fee of 0.3% leave 97.7%.
            assertGe(demo.balanceOf(root) - 100 * USD + 2, amount * 977 / 1000);
        } catch (bytes memory reason) {
            assertTrue(
                bytes4(reason) == IErrors.OutsideBand.selector || bytes4(reason) == IErrors.SwapLeavesBand.selector
            );
        }
    }

    function bothRefuse(address tokenIn, uint256 amount, bytes memory reason) private {
        refuses(swapping(root, tokenIn, amount, 0), reason);
        vm.expectRevert(reason);
        quoter().quoteSwap(1, tokenIn, amount);
    }

    function bothRefuse(address tokenIn, uint256 amount, bytes4 selector) private {
        (bool quoted, bytes memory reason) = address(lens).call(abi.encodeCall(IQuoter.quoteSwap, (1, tokenIn, amount)));
        assertFalse(quoted);
        assertEq(bytes4(reason), selector);
        refuses(swapping(root, tokenIn, amount, 0), reason);
    }
}

contract SwapWithUsdcSecondTest is SwapTest {
    function usdcFirst() internal pure override returns (bool) {
        return false;
    }
}
