// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

contract ExitTest is World {
    address private child;

    function setUp() public override {
        super.setUp();
        child = spawn(root, "a", 10 * USD, withPerDay(0));
    }

    function test_stopsTheTreeBeforeAnythingIsSwept() public {
        X402 memory inFlight = x402(root, shop, USD, fresh());
        expectActivity(root, 0, ActivityKind.Exited, stranger, address(0), 0);
        vm.prank(owner);
        controller.exit(root, stranger, assets(), 0, 0);
        refuses(inFlight, abi.encodeWithSelector(IErrors.TreeExited.selector, 1));
        refuses(reclaiming(root, list(child)), abi.encodeWithSelector(IErrors.TreeExited.selector, 1));
        assertTrue(treeView(root).exited);
        assertEq(usdc.balanceOf(stranger), 0);
    }

    function test_sweepsLockedMoneyAndForeignTokens() public {
        OddToken odd = new OddToken();
        odd.mint(child, 5);
        expectActivity(child, 0, ActivityKind.Withdrawn, stranger, address(usdc), 10 * USD);
        vm.prank(owner);
        controller.exit(root, stranger, list(address(usdc), address(odd)), 1, type(uint32).max);
        assertEq(usdc.balanceOf(stranger), 10 * USD);
        assertEq(odd.balanceOf(stranger), 5);
        assertEq(treeView(root).netDeposits, 90 * USD);
    }

    function test_recipientIsOutsideTheTree() public {
        ownerIsRefused(abi.encodeWithSelector(IErrors.InvalidRecipient.selector, 0));
        controller.exit(root, address(0), assets(), 0, 9);
        ownerIsRefused(abi.encodeWithSelector(IErrors.InvalidRecipient.selector, child));
        controller.exit(root, child, assets(), 0, 9);
    }

    function test_empties300NodesWithOneTokenFrozen() public {
        address[] memory vaults = new address[](300);
        (vaults[0], vaults[1]) = (root, child);
        for (uint256 i = 2; i < 300; ++i) {
            vaults[i] = spawn(vaults[(i - 1) / 3], bytes32(bytes.concat("n", bytes(vm.toString(i)))), 0, mandate());
            usdc.mint(vaults[i], USD);
            usdt.mint(vaults[i], USD);
            demo.faucet(vaults[i], USD);
        }
        usdc.pause();
        inPages();
        assertEq(usdt.balanceOf(stranger), 398 * USD);
        assertEq(demo.balanceOf(stranger), 398 * USD);
        assertEq(usdc.balanceOf(stranger), 0);

        usdc.unpause();
        inPages();
        assertEq(usdc.balanceOf(stranger), 398 * USD);
    }

    function test_noMisbehavingTokenBlocksAnother() public {
        OddToken odd = addOddToken();
        OddToken.Mode[3] memory modes =
            [OddToken.Mode.ReturnsFalse, OddToken.Mode.BurnsGas, OddToken.Mode.HidesBalances];
        for (uint256 i; i < modes.length; ++i) {
            uint256 snapshot = vm.snapshotState();
            odd.setMode(modes[i]);
            expectActivity(root, 0, ActivityKind.SweepFailed, root, address(odd), i == 2 ? 0 : 100 * USD);
            vm.prank(owner);
            controller.exit{gas: 1_250_000}(root, stranger, list(address(odd), address(usdc)), 0, 1);
            assertEq(usdc.balanceOf(stranger), 90 * USD);
            vm.revertToState(snapshot);
        }
    }

    function test_addressThatIsNoTokenBlocksNoOther() public {
        vm.prank(owner);
        controller.exit(root, stranger, list(shop, address(usdc)), 0, 9);
        assertEq(usdc.balanceOf(stranger), 100 * USD);
    }

    /// An estimate finds the least gas at which the call does not revert.
    function test_trap_estimatedGasSweepsEverything() public {
        OddToken odd = addOddToken();
        odd.setMode(OddToken.Mode.Expensive);
        for (uint256 gas = 50_000;; gas += 4999) {
            vm.prank(owner);
            try controller.exit{gas: gas}(root, stranger, list(address(usdc), address(odd)), 0, 1) {
                break;
            } catch {}
        }
        assertEq(usdc.balanceOf(stranger), 90 * USD);
        assertEq(odd.balanceOf(stranger), 100 * USD);
    }

    function test_trap_estimatedGasReadsEveryBalance() public {
        OddToken odd = addOddToken();
        odd.setMode(OddToken.Mode.SlowToRead);
        vm.expectRevert(IErrors.OutOfGas.selector);
        vm.prank(owner);
        controller.exit{gas: 400_000}(root, stranger, list(address(odd)), 0, 1);
    }

    function inPages() private {
        for (uint32 first; first < 300; first += 64) {
            vm.prank(owner);
            controller.exit{gas: 10_000_000}(root, stranger, assets(), first, 64);
        }
    }
}
