// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/Markets.sol";

/// Whole transactions, with the 21,000 and calldata, from cold storage. `-vv` prints the figures.
/// forge-config: default.isolate = true
contract GasTest is Markets {
    function setUp() public override {
        super.setUp();
        usdc.mint(shop, 1);
    }

    function test_fundedChildWithOneAsset() public {
        run(spawning(root, "research", USD, onlyUsdc()));
        within("funded child, one asset", used(), 250_000);
    }

    function test_fundedChildWithThreeAssets() public {
        run(spawning(root, "research", USD, withMax(USD)));
        within("funded child, three assets", used(), 250_000);
    }

    function test_fundedChildWithTheLongestLabel() public {
        run(spawning(root, "abcdefghijklmnopqrstuvwxyz-0189", USD, withMax(USD)));
        within("funded child, three assets, longest label", used(), 250_000);
    }

    function test_childWithPerDay() public {
        run(spawning(root, "research", USD, withPerDay(USD / 2)));
        within("funded child, three assets, perDay", used(), 275_000);
    }

    function test_settlement() public {
        within("x402 settlement", settlement(spawn(root, "a", USD, mandate())), 125_000);
    }

    function test_settlementUnderPerDay() public {
        within("x402 settlement, perDay", settlement(spawn(root, "a", USD, withPerDay(USD / 2))), 130_000);
    }

    function test_settlementWithApproval() public {
        Mandate memory m = withPerDay(USD / 2);
        m.limits[0].approvalAbove = 1;
        X402 memory p = x402(spawn(root, "a", USD, m), shop, 10_000, fresh());
        Approval memory a = approval(p.from, p.nonce, Route.X402, address(usdc), shop, p.value);
        p.signature = bytes.concat(p.signature, signApproval(OWNER_KEY, a));
        settle(p);
        within("x402 settlement, perDay, approval", used(), 140_000);
    }

    function test_eachLevel() public {
        address vault = spawn(root, "a", 10 * USD, mandate());
        uint256 first = settlement(vault);
        for (uint256 depth = 2; depth <= 8; ++depth) {
            vault = spawn(vault, "a", (10 - depth) * USD, mandate());
        }
        within("each further level", (settlement(vault) - first) / 7, 6000);
    }

    /// No target: the pool's fee counter is written for the first time too.
    function test_firstSwapOfPool() public {
        run(swapping(spawn(root, "a", USD, mandate()), address(usdc), 10_000, 9000));
        within("first swap of a vault, and of its pool", used(), 235_000);
    }

    function test_swapIntoNewAsset() public {
        trade(true, USD);
        run(swapping(spawn(root, "a", USD, mandate()), address(usdc), 10_000, 9000));
        within("first swap of a vault", used(), 210_000);
    }

    function test_swap() public {
        trade(true, USD);
        run(swapping(provider("a", mandate()), address(usdc), 10_000, 9000));
        within("swap", used(), 210_000);
    }

    function test_payment() public {
        run(paying(spawn(root, "a", USD, mandate()), shop, 10_000));
        within("direct payment", used(), 115_000);
    }

    function settlement(address vault) private returns (uint256) {
        settle(x402(vault, shop, 10_000, fresh()));
        return used();
    }

    function used() private view returns (uint256) {
        return vm.lastCallGas().gasTotalUsed;
    }

    function within(string memory what, uint256 gas, uint256 target) private {
        emit log_named_uint(what, gas);
        assertLe(gas, target, what);
    }
}
