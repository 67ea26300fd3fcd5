// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

contract ApprovalsTest is World {
    bytes32 private constant KEY = "key";
    address private child;

    function setUp() public override {
        super.setUp();
        child = spawn(root, "a", 50 * USD, mandate());
        setRootMandate(withApprovalAbove(USD));
    }

    function test_thresholdIsInclusive() public {
        paysBothRoutes(child, shop, USD);
        refuses(
            underKey(paying(child, shop, USD + 1), KEY),
            abi.encodeWithSelector(IErrors.ApprovalRequired.selector, child, KEY)
        );
        refuses(x402(child, shop, USD + 1, KEY), abi.encodeWithSelector(IErrors.ApprovalRequired.selector, child, KEY));
    }

    function test_approvedTransferAndSettlement() public {
        uint256 snapshot = vm.snapshotState();
        run(transfer(signApproval(OWNER_KEY, terms(Route.Transfer))));
        assertEq(usdc.balanceOf(shop), 5 * USD);
        vm.revertToState(snapshot);
        settle(purchase(signApproval(OWNER_KEY, terms(Route.X402))));
        assertEq(usdc.balanceOf(shop), 5 * USD);
    }

    function test_trap_oneApprovalCannotPayByBothRoutes() public {
        bytes memory forX402 = signApproval(OWNER_KEY, terms(Route.X402));
        refuses(transfer(forX402), abi.encodeWithSelector(IErrors.BadApproval.selector, owner));
        settle(purchase(forX402));
        refuses(
            transfer(signApproval(OWNER_KEY, terms(Route.Transfer))),
            abi.encodeWithSelector(IErrors.KeyUsed.selector, child, KEY)
        );
    }

    function test_isUselessForAnyOtherTerms() public {
        for (uint256 field; field < 9; ++field) {
            refuses(
                transfer(altered(Route.Transfer, field)), abi.encodeWithSelector(IErrors.BadApproval.selector, owner)
            );
            refuses(purchase(altered(Route.X402, field)), abi.encodeWithSelector(IErrors.BadApproval.selector, owner));
        }
    }

    function test_onlyTheOwnerApproves() public {
        refuses(
            transfer(signApproval(agentKey[root], terms(Route.Transfer))),
            abi.encodeWithSelector(IErrors.BadApproval.selector, owner)
        );
        refuses(transfer(abi.encodePacked(EXPIRY)), abi.encodeWithSelector(IErrors.BadApproval.selector, owner));
    }

    function test_expiryIsExclusiveAndSigned() public {
        Approval memory a = terms(Route.Transfer);
        bytes memory packed = signApproval(OWNER_KEY, a);
        vm.warp(a.expiry);
        refuses(transfer(packed), abi.encodeWithSelector(IErrors.ApprovalExpired.selector, a.expiry));
        packed[0] = 0xff;
        refuses(transfer(packed), abi.encodeWithSelector(IErrors.BadApproval.selector, owner));
    }

    function test_liftsNoOtherLimit() public {
        run(tightening(root, child, withMax(USD)));
        refuses(
            transfer(signApproval(OWNER_KEY, terms(Route.Transfer))),
            abi.encodeWithSelector(IErrors.AboveMaxPerAction.selector, child, usdc, USD, 5 * USD)
        );
    }

    function test_ownerMayBeAContractWallet() public {
        owner = deployCode("TestWallet.sol:TestWallet", abi.encode(vm.addr(0xb0b)));
        endow(owner, address(controller));
        child = createTree(withApprovalAbove(USD), 50 * USD);

        refuses(
            purchase(signApproval(OWNER_KEY, terms(Route.X402))),
            abi.encodeWithSelector(IErrors.BadApproval.selector, owner)
        );
        settle(purchase(signApproval(0xb0b, terms(Route.X402))));
    }

    function test_ownerMayBeAnAccountWithDelegatedCode() public {
        // To the controller, EIP-7702 is an account with a key and with code that may know nothing of ERC-1271.
        vm.etch(owner, address(usdt).code);
        run(transfer(signApproval(OWNER_KEY, terms(Route.Transfer))));
    }

    function altered(Route route, uint256 field) private view returns (bytes memory) {
        Approval memory a = terms(route);
        if (field == 0) a.vault = root;
        if (field == 1) a.epoch = 1;
        if (field == 2) a.key = "other";
        if (field == 3) a.route = uint8(Route.Swap);
        if (field == 4) a.asset = address(usdt);
        if (field == 5) a.payee = stranger;
        if (field == 6) a.amount += 1;
        if (field == 7) a.amount -= 1;
        if (field == 8) a.counterAmount = 1;
        return signApproval(OWNER_KEY, a);
    }

    function terms(Route route) private view returns (Approval memory) {
        return approval(child, KEY, route, address(usdc), shop, 5 * USD);
    }

    function transfer(bytes memory packed) private returns (SignedIntent memory s) {
        s = underKey(paying(child, shop, 5 * USD), KEY);
        s.approval = packed;
    }

    function purchase(bytes memory packed) private view returns (X402 memory p) {
        p = x402(child, shop, 5 * USD, KEY);
        p.signature = bytes.concat(p.signature, packed);
    }
}
