// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {LockHolder} from "./support/Hostile.sol";
import "./support/Markets.sol";

contract LiquidityTest is Markets {
    address private lp;

    function setUp() public override {
        super.setUp();
        lp = provider("lp", mandate());
    }

    function test_opensEarnsCollectsAndClosesToTheUnit() public {
        trade(true, 30 * USD);
        (uint128 liquidity, uint256 cost0, uint256 cost1) = quoter().quoteLiquidity(1, 10 * USD, 10 * USD);
        assertApproxEqAbs(cost0, 10 * USD, 1);
        SignedIntent memory s = opening(lp, 10 * USD, 10 * USD);
        expectBoth(s, ActivityKind.LiquidityAdded, cost0, cost1);
        runAndGain(s, -int256(cost0), -int256(cost1));
        assertEq(position().liquidity, liquidity);

        earnFees();
        PositionView memory p = position();
        assertTrue(p.fees0 > 0 && p.fees1 > 0);
        s = collecting(lp, p.fees0, p.fees1);
        expectBoth(s, ActivityKind.FeesCollected, p.fees0, p.fees1);
        runAndGain(s, int256(p.fees0), int256(p.fees1));
        assertEq(position().fees0 + position().fees1, 0);

        earnFees();
        closesToTheUnit();
    }

    function test_closesOnEitherSideOfTheBand() public {
        run(opening(lp, 10 * USD, 10 * USD));
        for (uint256 side; side < 2; ++side) {
            uint256 snapshot = vm.snapshotState();
            trade(side == 0, 500 * USD);
            assertEq(side == 0 ? position().amount1 : position().amount0, 0);
            closesToTheUnit();
            vm.revertToState(snapshot);
        }
    }

    function test_increasePaysOutFeesSeparately() public {
        run(opening(lp, 10 * USD, 10 * USD));
        earnFees();
        PositionView memory p = position();
        (uint128 more, uint256 cost0, uint256 cost1) = quoter().quoteLiquidity(1, USD, USD);
        runAndGain(increasing(lp, USD, USD), int256(p.fees0) - int256(cost0), int256(p.fees1) - int256(cost1));
        assertEq(position().liquidity, p.liquidity + more);
    }

    function test_vaultsDoNotShareAPosition() public {
        run(opening(lp, 10 * USD, 10 * USD));
        run(opening(root, 50 * USD, 50 * USD));
        earnFees();
        uint256 fees = position().fees0;
        run(closing(root, 0, 0));
        assertEq(position().fees0, fees);
        closesToTheUnit();
    }

    function test_onePositionAtATime() public {
        refuses(increasing(lp, USD, USD), abi.encodeWithSelector(IErrors.NoPosition.selector, lp));
        refuses(collecting(lp, 0, 0), abi.encodeWithSelector(IErrors.NoPosition.selector, lp));
        refuses(closing(lp, 0, 0), abi.encodeWithSelector(IErrors.NoPosition.selector, lp));
        refuses(opening(lp, 0, USD), abi.encodeWithSelector(IErrors.ZeroAmount.selector));
        run(opening(lp, USD, USD));
        refuses(opening(lp, USD, USD), abi.encodeWithSelector(IErrors.PositionExists.selector, lp));
    }

    function test_maximaAndMinimaHold() public {
        (uint128 liquidity, uint256 cost0, uint256 cost1) = quoter().quoteLiquidity(1, USD, USD);
        refuses(
            exactly(cost0 - 1, cost1, liquidity),
            abi.encodeWithSelector(IErrors.InputTooHigh.selector, pool.token0, cost0 - 1, cost0)
        );
        refuses(
            exactly(cost0, cost1 - 1, liquidity),
            abi.encodeWithSelector(IErrors.InputTooHigh.selector, pool.token1, cost1 - 1, cost1)
        );
        run(exactly(cost0, cost1, liquidity));
        refuses(collecting(lp, 1, 0), abi.encodeWithSelector(IErrors.OutputTooLow.selector, pool.token0, 1, 0));
        refuses(
            closing(lp, 0, cost1), abi.encodeWithSelector(IErrors.OutputTooLow.selector, pool.token1, cost1, cost1 - 1)
        );
    }

    function testFuzz_computedLiquidityFitsItsMaxima(uint256 push, bool down, uint256 max0, uint256 max1) public {
        trade(down, bound(push, 1, 99 * USD));
        run(opening(lp, bound(max0, 1, 20 * USD), bound(max1, 1, 20 * USD)));
    }

    function test_limitsApplyToTheMaxima() public {
        (uint256 max0, uint256 max1) = usdcFirst() ? (2 * USD, USD) : (USD, 2 * USD);
        setRootMandate(withMax(USD));
        refuses(
            opening(lp, max0, max1),
            abi.encodeWithSelector(IErrors.AboveMaxPerAction.selector, root, usdc, USD, 2 * USD)
        );
        setRootMandate(withPerDay(USD));
        refuses(
            opening(root, max0, max1), abi.encodeWithSelector(IErrors.AbovePerDay.selector, root, usdc, USD, 2 * USD)
        );

        setRootMandate(withApprovalAbove(USD));
        SignedIntent memory s = opening(lp, max0, max1);
        refuses(s, abi.encodeWithSelector(IErrors.ApprovalRequired.selector, lp, s.intent.key));
        Approval memory a = approval(lp, s.intent.key, Route.Liquidity, pool.token0, address(0), max0);
        a.counterAmount = max1;
        s.approval = signApproval(OWNER_KEY, a);
        run(s);
    }

    function test_depositsOnlyInsideTheBand() public {
        trade(true, 150 * USD);
        vm.expectPartialRevert(IErrors.OutsideBand.selector);
        run(exactly(USD, USD, 1000));
        vm.expectPartialRevert(IErrors.OutsideBand.selector);
        quoter().quoteLiquidity(1, USD, USD);
    }

    function test_trap_proceedsArriveLocked() public {
        run(tightening(lp, lp, withPerDay(15 * USD)));
        run(opening(lp, 10 * USD, 10 * USD));
        earnFees();
        (, uint256 cost0, uint256 cost1) = quoter().quoteLiquidity(1, USD, USD);
        uint256 room = free(lp) - (usdcFirst() ? cost0 : cost1);
        run(increasing(lp, USD, USD));
        earnFees();
        run(collecting(lp, 0, 0));
        run(closing(lp, 0, 0));
        assertEq(free(lp), room);
    }

    function test_positionOutlivesAChangeOfPool() public {
        run(opening(lp, 10 * USD, 10 * USD));
        earnFees();
        setPool(Pool(ThirdParty.poolManager(), pool.token0, pool.token1, 500, 10, -50, 50));
        refuses(increasing(lp, USD, USD), abi.encodeWithSelector(IErrors.PositionOutdated.selector, lp));
        closesToTheUnit();
    }

    function test_reclaimClosesItAfterRevocationAndOutsideTheBand() public {
        run(opening(lp, 10 * USD, 10 * USD));
        run(revoking(root, lp));
        trade(true, 500 * USD);
        PositionView memory p = position();
        uint256 expected = balance(pool.token0, root) + balance(pool.token0, lp) + p.amount0 + p.fees0;
        run(reclaiming(root, list(lp)));
        assertEq(balance(pool.token0, root), expected);
        assertEq(position().liquidity, 0);
    }

    function test_relayerCannotMakeAReclaimSkipIt() public {
        run(opening(lp, 10 * USD, 10 * USD));
        LockHolder relayer = new LockHolder();
        bytes memory reclaim = abi.encodeCall(controller.execute, (reclaiming(root, list(lp))));
        vm.expectRevert(IErrors.PoolBusy.selector);
        relayer.callUnlocked(pool.manager, address(controller), reclaim);
    }

    function test_exitClosesItAfterExpiry() public {
        run(opening(lp, 10 * USD, 10 * USD));
        vm.warp(EXPIRY);
        exit();
        assertApproxEqAbs(usdc.balanceOf(stranger), 100 * USD, 1);
        assertApproxEqAbs(demo.balanceOf(stranger), 100 * USD, 1);
    }

    function test_stuckPositionDoesNotBlockAnExit() public {
        run(opening(lp, 10 * USD, 10 * USD));
        usdc.blacklist(pool.manager);
        expectActivity(lp, 0, ActivityKind.SweepFailed, lp, address(0), 0);
        exit();
        assertEq(usdc.balanceOf(lp) + demo.balanceOf(lp), 0);

        usdc.unBlacklist(pool.manager);
        exit();
        assertApproxEqAbs(usdc.balanceOf(stranger), 100 * USD, 1);
    }

    /// With an expensive token, what the frames above it keep back is enough to finish the exit.
    function test_trap_estimatedGasClosesIt() public {
        OddToken odd = addOddToken();
        (pool.token0, pool.token1) =
            address(odd) < address(usdc) ? (address(odd), address(usdc)) : (address(usdc), address(odd));
        odd.mint(trader, USD);
        vm.startPrank(trader);
        odd.approve(address(seeder), USD);
        seeder.seed(pool, USD, USD);
        vm.stopPrank();
        setPool(pool);
        run(opening(root, USD, USD));
        odd.setMode(OddToken.Mode.Expensive);

        for (uint256 gas = 30_000;; gas += 19_999) {
            vm.prank(owner);
            try controller.exit{gas: gas}(root, stranger, new address[](0), 0, 1) {
                break;
            } catch {}
        }
        assertEq(nodeView(root).position.liquidity, 0);
    }

    function closesToTheUnit() private {
        PositionView memory p = position();
        SignedIntent memory s = closing(lp, p.amount0 + p.fees0, p.amount1 + p.fees1);
        expectBoth(s, ActivityKind.LiquidityRemoved, p.amount0, p.amount1);
        runAndGain(s, int256(p.amount0 + p.fees0), int256(p.amount1 + p.fees1));
        assertEq(abi.encode(position()), new bytes(5 * 32));
    }

    function runAndGain(SignedIntent memory s, int256 gain0, int256 gain1) private {
        (int256 before0, int256 before1) = (int256(balance(pool.token0, lp)), int256(balance(pool.token1, lp)));
        run(s);
        assertEq(int256(balance(pool.token0, lp)) - before0, gain0);
        assertEq(int256(balance(pool.token1, lp)) - before1, gain1);
    }

    function expectBoth(SignedIntent memory s, ActivityKind kind, uint256 amount0, uint256 amount1) private {
        expectActivity(lp, s.intent.key, kind, pool.manager, pool.token0, amount0);
        expectActivity(lp, s.intent.key, kind, pool.manager, pool.token1, amount1);
    }

    function exactly(uint256 max0, uint256 max1, uint128 liquidity) private returns (SignedIntent memory) {
        return intent(lp, Action.OpenPosition, abi.encode(AddLiquidityParams(max0, max1, liquidity)));
    }

    function earnFees() private {
        trade(false, 40 * USD);
        trade(true, 30 * USD);
    }

    function position() private view returns (PositionView memory) {
        return nodeView(lp).position;
    }
}

contract LiquidityWithUsdcSecondTest is LiquidityTest {
    function usdcFirst() internal pure override returns (bool) {
        return false;
    }
}
