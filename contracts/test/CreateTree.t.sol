// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

contract CreateTreeTest is World {
    function test_createsFundsAndSuppliesGasInOneTransaction() public {
        vm.prank(owner);
        usdc.approve(address(controller), 0);
        NewTree memory t = newTree(onlyUsdc(), 7 * USD);
        t.permit = permit(7 * USD);
        vm.roll(77);
        hoax(owner);
        address vault = controller.createTree{value: 1 ether}(t);

        TreeView memory expected = TreeView(
            2, vault, owner, t.operator, 0, false, 1, 77, 1000 * USD, 7 * USD, list(address(usdc)), noPool(), ""
        );
        assertEq(abi.encode(treeView(vault)), abi.encode(expected));
        assertEq(usdc.balanceOf(vault), 7 * USD);
        assertEq(t.operator.balance, 1 ether);
    }

    function test_frontRunPermitDoesNotBlockIt() public {
        NewTree memory t = newTree(mandate(), 7 * USD);
        t.permit = permit(7 * USD);
        usdc.permit(owner, address(controller), 7 * USD, EXPIRY, abi.encodePacked(t.permit.r, t.permit.s, t.permit.v));
        assertEq(usdc.balanceOf(createTree(t)), 7 * USD);
    }

    function test_nobodyElseCanUseAnOwnersAllowanceOrAddress() public {
        NewTree memory t = newTree(mandate(), USD);
        vm.expectRevert("ERC20: transfer amount exceeds allowance");
        vm.prank(stranger);
        controller.createTree(t);

        t.funding = 0;
        vm.prank(stranger);
        assertNotEq(controller.createTree(t), createTree(t));
    }

    function test_repeatReverts() public {
        NewTree memory t = newTree(mandate(), USD);
        address vault = createTree(t);
        t.label = "other";
        isRefused(t, abi.encodeWithSelector(IErrors.VaultExists.selector, vault));
    }

    function test_badArguments() public {
        NewTree memory t = newTree(mandate(), 1001 * USD);
        isRefused(t, abi.encodeWithSelector(IErrors.AboveCapitalLimit.selector, 1000 * USD, 0, 1001 * USD));
        (t = newTree(mandate(), 0)).token = address(usdt);
        isRefused(t, abi.encodeWithSelector(IErrors.InvalidToken.selector, usdt));
        (t = newTree(mandate(), 0)).operator = address(0);
        isRefused(t, abi.encodeWithSelector(IErrors.ZeroAgent.selector));
        (t = newTree(mandate(), 0)).label = "Root";
        isRefused(t, abi.encodeWithSelector(IErrors.InvalidLabel.selector, t.label));
        (t = newTree(mandate(), 0)).mandate.expiresAt = START;
        isRefused(t, abi.encodeWithSelector(IErrors.ExpiryPassed.selector, START));
        isRefused(newTree(withFourth(shop), 0), abi.encodeWithSelector(IErrors.InvalidToken.selector, shop));
    }

    function test_etherIsNeverKept() public {
        NewTree memory t = newTree(mandate(), 0);
        t.operator = address(usdt);
        vm.deal(owner, 1);
        ownerIsRefused(abi.encodeWithSelector(IErrors.EtherRefused.selector, usdt));
        controller.createTree{value: 1}(t);
    }

    function isRefused(NewTree memory t, bytes memory reason) private {
        ownerIsRefused(reason);
        controller.createTree(t);
    }

    function permit(uint256 amount) private view returns (Permit memory p) {
        bytes32 kind = keccak256("Permit(address owner,address spender,uint256 value,uint256 nonce,uint256 deadline)");
        p.deadline = EXPIRY;
        (p.v, p.r, p.s) = vm.sign(OWNER_KEY, usdcDigest(abi.encode(kind, owner, controller, amount, 0, EXPIRY)));
    }

    function noPool() private pure returns (Pool memory none) {}
}
