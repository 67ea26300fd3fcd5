// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/Markets.sol";

contract OwnerPowersTest is Markets {
    address private child;

    function setUp() public override {
        super.setUp();
        child = spawn(root, "a", 10 * USD, mandate());
    }

    function test_notEvenTheOperatorHasThem() public {
        address operator = vm.addr(agentKey[root]);
        bytes[9] memory calls = powers(root);
        for (uint256 i; i < calls.length; ++i) {
            assertEq(refusal(operator, calls[i]), abi.encodeWithSelector(IErrors.NotOwner.selector, operator, owner));
        }
    }

    function test_thoseOverATreeTakeItsRoot() public {
        bytes[9] memory calls = powers(child);
        for (uint256 i; i < 6; ++i) {
            assertEq(refusal(owner, calls[i]), abi.encodeWithSelector(IErrors.NotRoot.selector, child));
        }
    }

    function test_onlyExitAndWithdrawOutliveAnExit() public {
        exit();
        bytes[9] memory calls = powers(root);
        for (uint256 i = 1; i < 8; ++i) {
            assertEq(refusal(owner, calls[i]), abi.encodeWithSelector(IErrors.TreeExited.selector, 1));
        }
        assertEq(refusal(owner, calls[0]), "");
        assertEq(refusal(owner, calls[8]), "");
    }

    function test_rootMandateCanWidenAgain() public {
        run(tightening(root, root, withCapabilities(0)));
        refusesBothRoutes(child, shop, 1, abi.encodeWithSelector(IErrors.CapabilityMissing.selector, root, PAY));
        setRootMandate(mandate());
        paysBothRoutes(child, shop, 1);
    }

    function test_treeHasAtMostFourAssetsEver() public {
        addOddToken();
        setRootMandate(onlyUsdc());
        assertEq(treeView(root).assets.length, 4);
        Mandate memory m = withFourth(address(seeder));
        vm.expectRevert(abi.encodeWithSelector(IErrors.TooManyAssets.selector, 4));
        setRootMandate(m);
    }

    function test_rebindDisablesTheOldKeysAndLetsTheNewOperatorReclaim() public {
        uint256 stolen = agentKey[root];
        rebind();
        refusesBothRoutes(child, shop, 1, abi.encodeWithSelector(IErrors.NodeSuperseded.selector, child));
        assertTrue(nodeView(child).superseded && !nodeView(root).superseded);

        run(reclaiming(root, list(child)));
        paysBothRoutes(spawn(root, "b", 100 * USD, mandate()), shop, 1);

        bytes memory reason = abi.encodeWithSelector(IErrors.BadSignature.selector, vm.addr(agentKey[root]));
        agentKey[root] = stolen;
        refusesBothRoutes(root, shop, 0, reason);
    }

    function test_rebindSuppliesTheNewOperatorWithGas() public {
        hoax(owner);
        controller.rebind{value: 5}(root, stranger);
        assertEq(stranger.balance, 5);
        assertEq(nodeView(root).agent, stranger);
    }

    /// Those over a tree come first.
    function powers(address vault) private view returns (bytes[9] memory) {
        return [
            abi.encodeCall(controller.exit, (vault, stranger, assets(), 0, 9)),
            abi.encodeCall(controller.fund, (vault, address(usdc), 0, Permit(0, 0, 0, 0))),
            abi.encodeCall(controller.setCapitalLimit, (vault, 0)),
            abi.encodeCall(controller.setRootMandate, (vault, mandate())),
            abi.encodeCall(controller.rebind, (vault, stranger)),
            abi.encodeCall(controller.setPool, (vault, pool)),
            abi.encodeCall(controller.setPaused, (vault, true)),
            abi.encodeCall(controller.revoke, (child)),
            abi.encodeCall(controller.withdraw, (vault, address(usdc), 0, stranger))
        ];
    }

    function refusal(address caller, bytes memory data) private returns (bytes memory) {
        vm.prank(caller);
        (bool succeeded, bytes memory reason) = address(controller).call(data);
        return succeeded ? bytes("") : reason;
    }
}
