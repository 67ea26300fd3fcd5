// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

/// The rules of a payment, which are the same for an intent and for x402.
contract PayTest is World {
    address private child;

    function setUp() public override {
        super.setUp();
        child = spawn(root, "a", 10 * USD, withMax(2 * USD));
    }

    function test_paysATokenThatReturnsNoValue() public {
        SignedIntent memory s = sending(root, address(usdt), USD);
        expectActivity(root, s.intent.key, ActivityKind.Paid, shop, address(usdt), USD);
        run(s);
        assertEq(usdt.balanceOf(shop), USD);
    }

    function test_maxPerActionIsInclusiveAndEveryAncestorsBinds() public {
        paysBothRoutes(child, shop, 2 * USD);
        refusesBothRoutes(
            child,
            shop,
            2 * USD + 1,
            abi.encodeWithSelector(IErrors.AboveMaxPerAction.selector, child, usdc, 2 * USD, 2 * USD + 1)
        );
        setRootMandate(withMax(0));
        refusesBothRoutes(child, shop, 1, abi.encodeWithSelector(IErrors.AboveMaxPerAction.selector, root, usdc, 0, 1));
    }

    function test_unsetLimitsDoNotCapAt96Bits() public {
        Mandate memory m = mandate();
        m.limits[1].maxPerAction = UNSET;
        setRootMandate(m);
        usdt.mint(root, 2 ** 100);
        run(sending(root, address(usdt), 2 ** 100));
    }

    function test_assetMustBeInEveryMandate() public {
        refuses(sending(child, shop, 1), abi.encodeWithSelector(IErrors.UnknownAsset.selector, shop));
        Mandate memory m = onlyUsdc();
        m.limits[0].asset = address(usdt);
        setRootMandate(m);
        refusesBothRoutes(child, shop, 1, abi.encodeWithSelector(IErrors.AssetNotAllowed.selector, root, usdc));
    }

    function test_payeeMustBeInEveryList() public {
        setRootMandate(withPayees(list(shop, stranger)));
        address picky = spawn(root, "b", 10 * USD, withPayees(list(shop)));
        paysBothRoutes(picky, shop, USD);
        paysBothRoutes(child, stranger, USD);
        refusesBothRoutes(
            picky, stranger, USD, abi.encodeWithSelector(IErrors.PayeeNotAllowed.selector, picky, stranger)
        );
        setRootMandate(withPayees(new address[](0)));
        refusesBothRoutes(picky, shop, USD, abi.encodeWithSelector(IErrors.PayeeNotAllowed.selector, root, shop));
    }

    function test_longestPayeeListHasExactlyItsEntries() public {
        address[] memory payees = new address[](64);
        for (uint256 i; i < 64; ++i) {
            payees[i] = address(bytes20(fresh()));
        }
        address picky = spawn(root, "b", 10 * USD, withPayees(payees));
        paysBothRoutes(picky, payees[0], 1);
        paysBothRoutes(picky, payees[63], 1);
        // The label follows the list in the vault's code.
        address label = address(bytes20("b"));
        refusesBothRoutes(picky, label, 1, abi.encodeWithSelector(IErrors.PayeeNotAllowed.selector, picky, label));
    }

    function test_neverToItselfOrAddressZero() public {
        refusesBothRoutes(child, child, 1, abi.encodeWithSelector(IErrors.InvalidRecipient.selector, child));
        refusesBothRoutes(child, address(0), 1, abi.encodeWithSelector(IErrors.InvalidRecipient.selector, 0));
    }

    function test_saysWhyATokenWouldNotMove() public {
        refuses(
            sending(child, address(usdt), 1),
            abi.encodeWithSelector(IErrors.InsufficientBalance.selector, child, usdt, 0, 1)
        );
        usdt.setFrozen(shop, true);
        bytes memory frozen = abi.encodeWithSignature("Error(string)", "USDT: account frozen");
        refuses(
            sending(root, address(usdt), 100 * USD),
            abi.encodeWithSelector(IErrors.TransferRefused.selector, usdt, frozen)
        );

        OddToken odd = addOddToken();
        odd.setMode(OddToken.Mode.ReturnsFalse);
        refuses(
            sending(root, address(odd), 1),
            abi.encodeWithSelector(IErrors.TransferRefused.selector, odd, abi.encode(false))
        );
    }
}
