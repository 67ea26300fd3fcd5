// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

/// The vault as an EIP-3009 payer.
contract X402Test is World {
    X402 private payment;

    function setUp() public override {
        super.setUp();
        payment = x402(root, shop, USD, "key");
    }

    function test_facilitatorCanAskBeforeItSettles() public {
        vm.prank(stranger);
        assertEq(IERC1271(root).isValidSignature(x402Digest(payment), payment.signature), bytes4(0x1626ba7e));
        settle(payment);
        assertEq(usdc.balanceOf(shop), USD);
        assertTrue(isUsed(root, "key"));
    }

    function test_keySettlesOnceWhateverItsTerms() public {
        settle(payment);
        vm.expectRevert("FiatTokenV2: authorization is used or canceled");
        settle(x402(root, stranger, 2 * USD, "key"));
    }

    function test_expiredAuthorizationCanBeSignedAgain() public {
        vm.warp(payment.validBefore);
        vm.expectRevert("FiatTokenV2: authorization is expired");
        settle(payment);
        settle(x402(root, shop, USD, "key"));
    }

    function test_trap_keyUsedByAnIntentCannotSettle() public {
        run(underKey(paying(root, shop, USD), "key"));
        refuses(payment, abi.encodeWithSelector(IErrors.KeyUsed.selector, root, bytes32("key")));
    }

    function test_trap_settledKeyCannotRunAnyIntent() public {
        settle(payment);
        for (uint8 action; action <= uint8(type(Action).max); ++action) {
            refuses(
                underKey(intent(root, Action(action), ""), "key"),
                abi.encodeWithSelector(IErrors.KeyUsed.selector, root, bytes32("key"))
            );
        }
    }

    function test_needsPay() public {
        setRootMandate(withCapabilities(~PAY));
        refuses(payment, abi.encodeWithSelector(IErrors.CapabilityMissing.selector, root, PAY));
    }

    function test_fieldsInTheSignatureMustBeTheRealOnes() public {
        setRootMandate(withMax(USD));
        X402 memory large = x402(root, shop, 50 * USD, "key");
        large.signature = vaultSignature(payment, x402Digest(large));
        refuses(large, abi.encodeWithSelector(IErrors.WrongDigest.selector, x402Digest(large), x402Digest(payment)));
    }

    function test_validatesNoOtherMessageOfTheToken() public {
        bytes32 kind = keccak256("Permit(address owner,address spender,uint256 value,uint256 nonce,uint256 deadline)");
        bytes memory signature = vaultSignature(payment, usdcDigest(abi.encode(kind, root, shop, USD, 0, EXPIRY)));
        vm.expectRevert("EIP2612: invalid signature");
        usdc.permit(root, shop, USD, EXPIRY, signature);

        kind = keccak256("CancelAuthorization(address authorizer,bytes32 nonce)");
        signature = vaultSignature(payment, usdcDigest(abi.encode(kind, root, payment.nonce)));
        vm.expectRevert("FiatTokenV2: invalid signature");
        usdc.cancelAuthorization(root, "key", signature);
    }

    function test_validatesNoOtherPayer() public {
        address child = spawn(root, "a", USD, mandate());
        agentKey[root] = agentKey[child];
        bytes memory signature = vaultSignature(payment, x402Digest(payment));
        vm.expectPartialRevert(IErrors.WrongDigest.selector);
        IERC1271(child).isValidSignature(x402Digest(payment), signature);
    }

    function test_validatesNoOtherToken() public {
        usdc = ThirdParty.usdc();
        usdc.mint(root, USD);
        vm.expectRevert("FiatTokenV2: invalid signature");
        settle(x402(root, shop, USD, "key"));
    }

    function test_malformedSignatures() public {
        X402 memory p = payment;
        p.signature[0] = 0x02;
        refuses(p, abi.encodeWithSelector(IErrors.MalformedAuthorization.selector));
        p.signature = abi.encodePacked(hex"01", new bytes(138));
        refuses(p, abi.encodeWithSelector(IErrors.MalformedAuthorization.selector));
        p.signature = "";
        refuses(p, abi.encodeWithSelector(IErrors.MalformedAuthorization.selector));
    }
}
