// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

/// What every intent and every x402 payment must pass.
contract ExecuteTest is World {
    address private child;
    address private grandchild;

    function setUp() public override {
        super.setUp();
        child = spawn(root, "a", 10 * USD, mandate());
        grandchild = spawn(child, "b", 5 * USD, mandate());
    }

    function test_keyWorksOnce() public {
        SignedIntent memory s = paying(child, shop, USD);
        run(s);
        refuses(s, abi.encodeWithSelector(IErrors.KeyUsed.selector, child, s.intent.key));
        refuses(
            underKey(revoking(child, grandchild), s.intent.key),
            abi.encodeWithSelector(IErrors.KeyUsed.selector, child, s.intent.key)
        );
    }

    function test_keysAreSeparateForEachVault() public {
        run(underKey(paying(child, shop, USD), "key"));
        run(underKey(paying(grandchild, shop, USD), "key"));
        assertEq(usdc.balanceOf(shop), 2 * USD);
    }

    function test_keyZeroIsTheOwners() public {
        refuses(underKey(paying(child, shop, USD), 0), abi.encodeWithSelector(IErrors.ZeroKey.selector));
    }

    function test_trap_revertedIntentCanBeRelayedAgainUntilItsDeadline() public {
        SignedIntent memory s = paying(child, shop, USD);
        setPaused(child, true);
        refuses(s, abi.encodeWithSelector(IErrors.NodePaused.selector, child));
        assertFalse(isUsed(child, s.intent.key));

        setPaused(child, false);
        vm.warp(s.intent.deadline - 1);
        run(s);
        assertTrue(isUsed(child, s.intent.key));
    }

    function test_trap_frontRunIntentRevertsAlthoughItPaid() public {
        SignedIntent memory s = paying(child, shop, USD);
        vm.prank(stranger);
        run(s);
        refuses(s, abi.encodeWithSelector(IErrors.KeyUsed.selector, child, s.intent.key));
        assertTrue(isUsed(child, s.intent.key));
        assertEq(usdc.balanceOf(shop), USD);
    }

    function test_deadlineIsExclusive() public {
        SignedIntent memory s = paying(child, shop, USD);
        vm.warp(s.intent.deadline);
        refuses(s, abi.encodeWithSelector(IErrors.DeadlinePassed.selector, s.intent.deadline));
    }

    function test_onlyTheVaultsOwnAgentSigns() public {
        bytes memory reason = abi.encodeWithSelector(IErrors.BadSignature.selector, vm.addr(agentKey[child]));
        agentKey[child] = agentKey[root];
        refusesBothRoutes(child, shop, USD, reason);
    }

    function test_signatureCoversEveryFieldAndTheChain() public {
        bytes memory reason = abi.encodeWithSelector(IErrors.BadSignature.selector, vm.addr(agentKey[child]));
        for (uint256 field; field < 6; ++field) {
            SignedIntent memory s = paying(child, grandchild, USD);
            if (field == 0) s.intent.key = fresh();
            if (field == 1) s.intent.deadline += 1;
            if (field == 2) s.intent.action = uint8(Action.Allocate);
            if (field == 3) s.intent.params = paying(child, shop, USD).intent.params;
            if (field == 4) s.signature = "";
            if (field == 5) vm.chainId(1);
            refuses(s, reason);
        }
    }

    function test_intentOfAnEarlierEpochIsVoidEvenForTheSameOperator() public {
        SignedIntent memory s = paying(root, shop, USD);
        X402 memory p = x402(root, shop, USD, fresh());
        address operator = vm.addr(agentKey[root]);
        vm.prank(owner);
        controller.rebind(root, operator);
        refuses(s, abi.encodeWithSelector(IErrors.WrongEpoch.selector, 0, 1));
        refuses(p, abi.encodeWithSelector(IErrors.BadSignature.selector, operator));
    }

    function test_unknownAction() public {
        SignedIntent memory s = paying(child, shop, USD);
        s.intent.action = 11;
        refuses(resign(s), abi.encodeWithSelector(IErrors.UnknownAction.selector, 11));
    }

    function test_forgedVaultIsRefused() public {
        address forged = makeAddr("forged");
        agentKey[forged] = agentKey[child];
        refuses(paying(forged, shop, 0), abi.encodeWithSelector(IErrors.UnknownVault.selector, forged));
        vm.etch(forged, child.code);
        refusesBothRoutes(forged, shop, 0, abi.encodeWithSelector(IErrors.UnknownVault.selector, forged));
        refuses(
            allocating(root, forged, address(usdc), USD), abi.encodeWithSelector(IErrors.UnknownVault.selector, forged)
        );
        assertEq(lens.treeOfVault(forged), 0);

        agentKey[address(0)] = 1;
        refuses(paying(address(0), shop, 0), abi.encodeWithSelector(IErrors.UnknownVault.selector, 0));
    }

    function test_onlyTheControllerMovesAVaultsTokens() public {
        vm.prank(owner);
        (bool sent, bytes memory reason) =
            child.call(abi.encodeWithSignature("send(address,address,uint256)", usdc, owner, 1));
        assertFalse(sent);
        assertEq(reason, abi.encodeWithSelector(IErrors.NotController.selector, owner));
    }

    function test_pauseBindsTheSubtreeOnly() public {
        setPaused(child, true);
        refusesBothRoutes(child, shop, USD, abi.encodeWithSelector(IErrors.NodePaused.selector, child));
        refusesBothRoutes(grandchild, shop, USD, abi.encodeWithSelector(IErrors.NodePaused.selector, child));
        paysBothRoutes(root, shop, USD);
        setPaused(child, false);
        paysBothRoutes(grandchild, shop, USD);
    }

    function test_expiryIsExclusiveAndBindsTheSubtree() public {
        Mandate memory m = mandate();
        m.expiresAt = START + 100;
        setRootMandate(m);
        vm.warp(START + 99);
        paysBothRoutes(grandchild, shop, USD);
        vm.warp(START + 100);
        refusesBothRoutes(
            grandchild, shop, USD, abi.encodeWithSelector(IErrors.NodeExpired.selector, root, START + 100)
        );
    }

    function test_eachActionNeedsItsCapabilityFromEveryAncestor() public {
        uint8[11] memory needs =
            [DELEGATE, DELEGATE, PAY, RESTRICT, RESTRICT, RECLAIM, SWAP, LP_MANAGE, LP_MANAGE, COLLECT_FEES, EXIT];
        for (uint8 action; action < needs.length; ++action) {
            setRootMandate(withCapabilities(~needs[action]));
            bytes memory reason = abi.encodeWithSelector(IErrors.CapabilityMissing.selector, root, needs[action]);
            refuses(intent(root, Action(action), ""), reason);
            refuses(intent(grandchild, Action(action), ""), reason);
        }
    }
}
