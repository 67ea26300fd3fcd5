// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {HostileManager, ICallback} from "./support/Hostile.sol";
import "./support/Markets.sol";

/// Anyone can create a tree with a hostile token or pool manager, in the controller that all trees share.
contract ReentrancyTest is Markets {
    function test_tokenCannotEnterDuringATransfer() public {
        OddToken odd = addOddToken();
        address other = createTree(mandate(), USD);
        X402 memory p = x402(other, shop, USD, fresh());
        bytes[12] memory calls = [
            abi.encodeCall(controller.execute, (paying(other, shop, USD))),
            abi.encodeCall(controller.checkpoint, (other)),
            abi.encodeCall(controller.createTree, (newTree(mandate(), 0))),
            abi.encodeCall(controller.fund, (other, address(usdc), 0, Permit(0, 0, 0, 0))),
            abi.encodeCall(controller.withdraw, (other, address(usdc), 0, shop)),
            abi.encodeCall(controller.setCapitalLimit, (other, 0)),
            abi.encodeCall(controller.setRootMandate, (other, mandate())),
            abi.encodeCall(controller.setPaused, (other, true)),
            abi.encodeCall(controller.revoke, (other)),
            abi.encodeCall(controller.rebind, (other, shop)),
            abi.encodeCall(controller.setPool, (other, pool)),
            abi.encodeCall(controller.exit, (other, shop, assets(), 0, 0))
        ];
        for (uint256 i; i < calls.length; ++i) {
            odd.callDuringTransfer(address(controller), calls[i]);
            run(sending(root, address(odd), 1));
            assertEq(odd.refusal(), abi.encodeWithSelector(IErrors.Reentered.selector));
        }

        odd.callDuringTransfer(other, abi.encodeCall(IERC1271.isValidSignature, (x402Digest(p), p.signature)));
        run(sending(root, address(odd), 1));
        assertEq(odd.refusal(), abi.encodeWithSelector(IErrors.Reentered.selector));
    }

    function test_nobodyCanStartACallback() public {
        bytes memory order = abi.encode(1, root, 0, 0, USD, 0, 0, false);
        vm.expectRevert(abi.encodeWithSelector(IErrors.UnexpectedCallback.selector, pool.manager));
        vm.prank(pool.manager);
        ICallback(address(controller)).unlockCallback(order);
    }

    function test_managerCannotRunAnOrderTwice() public {
        address manager = use(HostileManager.Trick.RunsTwice, address(0));
        refuses(
            swapping(root, address(usdc), USD, 0), abi.encodeWithSelector(IErrors.UnexpectedCallback.selector, manager)
        );
    }

    function test_managerCannotAimAnOrderAtAnotherVault() public {
        address manager = use(HostileManager.Trick.SwapsVault, createTree(mandate(), USD));
        refuses(
            swapping(root, address(usdc), USD, 0), abi.encodeWithSelector(IErrors.UnexpectedCallback.selector, manager)
        );
    }

    function test_managerCannotPassAnOrderOn() public {
        address accomplice = use(HostileManager.Trick.NeverRuns, address(0));
        use(HostileManager.Trick.Delegates, accomplice);
        refuses(
            swapping(root, address(usdc), USD, 0),
            abi.encodeWithSelector(IErrors.UnexpectedCallback.selector, accomplice)
        );
    }

    function test_managerCannotKeepAnOrderForLater() public {
        use(HostileManager.Trick.NeverRuns, address(0));
        refuses(swapping(root, address(usdc), USD, 0), abi.encodeWithSelector(IErrors.InvalidPool.selector));
        vm.expectRevert(IErrors.InvalidPool.selector);
        quoter().quoteSwap(1, address(usdc), USD);
    }

    function use(HostileManager.Trick trick, address victim) private returns (address) {
        pool.manager = address(new HostileManager(trick, victim));
        setPool(pool);
        return pool.manager;
    }
}
