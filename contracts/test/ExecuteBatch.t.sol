// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

contract ExecuteBatchTest is World {
    function test_badIntentSinksNoOther() public {
        SignedIntent[] memory batch = new SignedIntent[](3);
        (batch[0], batch[2]) = (paying(root, shop, USD), paying(root, shop, 2 * USD));
        batch[1] = batch[0];

        Outcome[] memory outcomes = controller.executeBatch(batch);
        assertTrue(outcomes[0].succeeded && !outcomes[1].succeeded && outcomes[2].succeeded);
        assertEq(outcomes[1].revertData, abi.encodeWithSelector(IErrors.KeyUsed.selector, root, batch[0].intent.key));
        assertGt(outcomes[0].gasUsed, outcomes[1].gasUsed);
        assertEq(usdc.balanceOf(shop), 3 * USD);
    }

    function test_trap_noGasLimitMakesABatchSucceedWithoutItsIntents() public {
        SignedIntent[] memory batch = new SignedIntent[](2);
        (batch[0], batch[1]) = (paying(root, shop, USD), spawning(root, "a", USD, mandate()));
        succeedsOnlyInFull(batch, 100_000, 500_000, 1999);
    }

    /// The token's gas runs out deep down, where each frame above has kept some back.
    function test_trap_outOfGasInsideAReclaimSinksTheBatch() public {
        OddToken odd = addOddToken();
        address child = spawn(root, "a", USD, mandate());
        odd.mint(child, USD);
        odd.setMode(OddToken.Mode.Expensive);
        SignedIntent[] memory batch = new SignedIntent[](1);
        batch[0] = reclaiming(root, list(child));

        succeedsOnlyInFull(batch, 100_000, 1_100_000, 19_999);
        assertEq(odd.balanceOf(child), 0);
    }

    function test_outOfGasThatLeavesPlentyStillSinksTheBatch() public {
        SignedIntent[] memory batch = new SignedIntent[](1);
        batch[0] = paying(root, shop, USD);
        vm.mockCallRevert(root, bytes(""), abi.encodeWithSelector(IErrors.OutOfGas.selector));
        vm.expectRevert(IErrors.OutOfGas.selector);
        controller.executeBatch(batch);
    }

    /// The rule by which a relayer sets its gas limit, in the worst case: the last intent fails at its very end.
    function test_aQuarterAboveTheSimulatedGasIsEnough() public {
        SignedIntent[] memory batch = new SignedIntent[](1);
        batch[0] = spawning(root, "a", USD, mandate());
        uint256 snapshot = vm.snapshotState();
        uint256 simulated = controller.executeBatch(batch)[0].gasUsed;
        vm.revertToState(snapshot);

        usdc.blacklist(root);
        assertFalse(controller.executeBatch{gas: simulated * 5 / 4}(batch)[0].succeeded);
    }

    /// Raises the gas limit, as an estimate does, until the batch no longer reverts.
    function succeedsOnlyInFull(SignedIntent[] memory batch, uint256 from, uint256 to, uint256 step) private {
        for (uint256 gas = from; gas < to; gas += step) {
            try controller.executeBatch{gas: gas}(batch) returns (Outcome[] memory outcomes) {
                assertGt(gas, from);
                for (uint256 i; i < outcomes.length; ++i) {
                    assertTrue(outcomes[i].succeeded);
                }
                return;
            } catch {}
        }
        revert("never succeeded");
    }
}
