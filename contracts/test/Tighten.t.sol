// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

contract TightenTest is World {
    address private child;
    address private grandchild;

    function setUp() public override {
        super.setUp();
        child = spawn(root, "a", 10 * USD, strict());
        grandchild = spawn(child, "b", 2 * USD, strict());
    }

    function test_bindsTheSubtreeAndSignedPaymentsAtOnce() public {
        X402 memory inFlight = x402(grandchild, shop, USD, fresh());
        Mandate memory m = strict();
        m.limits[0].maxPerAction = 7;
        SignedIntent memory s = tightening(root, child, m);
        expectActivity(root, s.intent.key, ActivityKind.Tightened, child, address(0), 0);
        run(s);
        assertEq(abi.encode(nodeView(child).mandate), abi.encode(m));
        refuses(inFlight, abi.encodeWithSelector(IErrors.AboveMaxPerAction.selector, child, usdc, 7, USD));
    }

    function test_onlyItselfOrADescendant() public {
        address sibling = spawn(root, "c", 0, strict());
        address foreign = spawn(createTree(mandate(), 0), "a", 0, strict());
        refuses(tightening(child, root, strict()), abi.encodeWithSelector(IErrors.NotDescendant.selector, child, root));
        refuses(
            tightening(sibling, grandchild, strict()),
            abi.encodeWithSelector(IErrors.NotDescendant.selector, sibling, grandchild)
        );
        refuses(
            tightening(root, foreign, strict()), abi.encodeWithSelector(IErrors.NotDescendant.selector, root, foreign)
        );
        run(tightening(child, child, strict()));
        run(tightening(root, grandchild, strict()));
    }

    function test_worksOnAnInactiveTarget() public {
        setPaused(child, true);
        run(revoking(root, child));
        rebind();
        run(tightening(root, child, strict()));
    }

    function test_nothingGetsWider() public {
        Mandate memory m = strict();
        m.capabilities = ALL;
        isRefused(m, abi.encodeWithSelector(IErrors.WiderCapabilities.selector, child, ~SWAP, ALL));
        (m = strict()).expiresAt += 1;
        isRefused(m, abi.encodeWithSelector(IErrors.WiderExpiry.selector, child, EXPIRY - 1, EXPIRY));
        (m = strict()).limits[0].asset = address(usdt);
        isRefused(m, abi.encodeWithSelector(IErrors.WiderAssets.selector, child, usdt));
        (m = strict()).limits[0].maxPerAction += 1;
        isRefused(m, abi.encodeWithSelector(IErrors.WiderMaxPerAction.selector, child, usdc, 3 * USD, 3 * USD + 1));
        (m = strict()).limits[0].approvalAbove += 1;
        isRefused(m, abi.encodeWithSelector(IErrors.WiderApprovalAbove.selector, child, usdc, 2 * USD, 2 * USD + 1));
        (m = strict()).limits[0].perDay += 1;
        isRefused(m, abi.encodeWithSelector(IErrors.WiderPerDay.selector, child, usdc, 4 * USD, 4 * USD + 1));
        (m = strict()).payees = list(stranger);
        isRefused(m, abi.encodeWithSelector(IErrors.WiderPayees.selector, child, stranger));
    }

    function test_noRuleIsRemoved() public {
        Mandate memory m = strict();
        m.limits[0].approvalAbove = UNSET;
        isRefused(m, abi.encodeWithSelector(IErrors.WiderApprovalAbove.selector, child, usdc, 2 * USD, UNSET));
        (m = strict()).limits[0].perDay = UNSET;
        isRefused(m, abi.encodeWithSelector(IErrors.WiderPerDay.selector, child, usdc, 4 * USD, UNSET));
        m = strict();
        (m.listsPayees, m.payees) = (false, new address[](0));
        isRefused(m, abi.encodeWithSelector(IErrors.PayeeListRemoved.selector, child));
    }

    function test_comparesWithTheLatestMandate() public {
        Mandate memory m = strict();
        m.limits = new Limit[](0);
        run(tightening(child, child, m));
        isRefused(strict(), abi.encodeWithSelector(IErrors.WiderAssets.selector, child, usdc));
    }

    function isRefused(Mandate memory m, bytes memory reason) private {
        refuses(tightening(root, child, m), reason);
    }

    function strict() private view returns (Mandate memory m) {
        m = onlyUsdc();
        (m.capabilities, m.expiresAt, m.listsPayees, m.payees) = (~SWAP, EXPIRY - 1, true, list(shop));
        m.limits[0] = Limit(address(usdc), 3 * USD, 2 * USD, 4 * USD);
    }
}
