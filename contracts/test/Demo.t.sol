// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {ICallback} from "./support/Hostile.sol";
import "./support/Markets.sol";

contract DemoTest is Markets {
    function test_faucetIsCappedPerCall() public {
        demo.faucet(shop, 1_000_000 * USD);
        vm.expectRevert(abi.encodeWithSelector(IErrors.AmountTooLarge.selector, 1_000_000 * USD + 1));
        demo.faucet(shop, 1_000_000 * USD + 1);
    }

    function test_seederAddsToAPoolThatHasMoved() public {
        trade(true, 1000 * USD);
        uint256 before = balance(pool.token0, trader);
        vm.prank(trader);
        seeder.seed(pool, 50 * USD, 50 * USD);
        // The trade's fee of 3 goes towards the deposit.
        assertApproxEqAbs(before - balance(pool.token0, trader), 47 * USD, 1);
    }

    function test_seederUsesAnAllowanceOnlyForItsGiver() public {
        vm.expectRevert(abi.encodeWithSelector(IErrors.UnexpectedCallback.selector, pool.manager));
        vm.prank(pool.manager);
        ICallback(address(seeder)).unlockCallback(abi.encode(pool, true, true, USD));
    }

    function test_walletActsOnlyForItsSigner() public {
        address wallet = deployCode("TestWallet.sol:TestWallet", abi.encode(owner));
        bytes memory create = abi.encodeCall(controller.createTree, (newTree(mandate(), 0)));
        bytes memory data = abi.encodeWithSignature("execute(address,uint256,bytes)", controller, 0, create);
        (bool created, bytes memory reason) = wallet.call(data);
        assertEq(reason, abi.encodeWithSelector(IErrors.NotOwner.selector, this, owner));

        vm.prank(owner);
        (created,) = wallet.call(data);
        assertTrue(created);
        assertEq(lens.treesOf(wallet, 0, 9).length, 1);
    }
}
