// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

/// `fund`, `withdraw` and the capital limit, which is 1,000 with 100 deposited.
contract FundingTest is World {
    function test_limitIsInclusiveAndCountsOnlyTheTreesToken() public {
        expectActivity(root, 0, ActivityKind.Funded, owner, address(usdc), 900 * USD);
        fund(root, address(usdc), 900 * USD);
        fund(root, address(usdt), 5000 * USD);
        vm.expectRevert(abi.encodeWithSelector(IErrors.AboveCapitalLimit.selector, 1000 * USD, 1000 * USD, 1));
        fund(root, address(usdc), 1);
    }

    function test_withdrawalsMakeRoomButSpendingDoesNot() public {
        address child = spawn(root, "a", 30 * USD, mandate());
        run(paying(root, shop, 10 * USD));
        setPaused(child, true);
        expectActivity(child, 0, ActivityKind.Withdrawn, stranger, address(usdc), 20 * USD);
        withdraw(child, address(usdc), 20 * USD);
        withdraw(root, address(usdt), 20 * USD);
        assertEq(treeView(root).netDeposits, 80 * USD);
        assertEq(usdc.balanceOf(stranger), 20 * USD);

        usdc.mint(root, 500 * USD);
        withdraw(root, address(usdc), 500 * USD);
        assertEq(treeView(root).netDeposits, 0);
    }

    function test_lowerLimitStopsDepositsButNotGas() public {
        vm.prank(owner);
        controller.setCapitalLimit(root, USD);
        vm.expectRevert(abi.encodeWithSelector(IErrors.AboveCapitalLimit.selector, USD, 100 * USD, 1));
        fund(root, address(usdc), 1);
        hoax(owner);
        controller.fund{value: 5}(root, address(usdc), 0, Permit(0, 0, 0, 0));
        assertEq(vm.addr(agentKey[root]).balance, 5);
    }

    function test_depositsOnlyTreeAssetsButWithdrawsAnyToken() public {
        OddToken odd = new OddToken();
        vm.expectRevert(abi.encodeWithSelector(IErrors.UnknownAsset.selector, odd));
        fund(root, address(odd), 1);
        odd.mint(root, 5);
        withdraw(root, address(odd), 5);
        assertEq(odd.balanceOf(stranger), 5);
    }

    function test_withdrawalNeedsARecipient() public {
        ownerIsRefused(abi.encodeWithSelector(IErrors.InvalidRecipient.selector, 0));
        controller.withdraw(root, address(usdt), 1, address(0));
        ownerIsRefused(abi.encodeWithSelector(IErrors.InvalidRecipient.selector, root));
        controller.withdraw(root, address(usdc), 1, root);
    }

    function withdraw(address vault, address asset, uint256 amount) private {
        vm.prank(owner);
        controller.withdraw(vault, asset, amount, stranger);
    }
}
