// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

contract SpawnTest is World {
    function test_createsAndFundsAChild() public {
        SignedIntent memory s = spawning(root, "research", 3 * USD, onlyUsdc());
        uint256 snapshot = vm.snapshotState();
        address child = spawn(root, "research", 0, mandate());
        address agent = nodeView(child).agent;
        vm.revertToState(snapshot);

        expectActivity(root, s.intent.key, ActivityKind.Spawned, child, address(usdc), 3 * USD);
        run(s);
        NodeView memory node = nodeView(child);
        assertEq(abi.encode(node.index, node.parentIndex, node.agent), abi.encode(1, 0, agent));
        assertEq(node.label, "research");
        assertEq(usdc.balanceOf(child), 3 * USD);
        assertEq(usdc.balanceOf(root), 97 * USD);
    }

    function test_addressSurvivesAReorgThatRenumbers() public {
        NewTree memory t = newTree(mandate(), USD);
        uint256 snapshot = vm.snapshotState();
        address child = spawn(createTree(t), "a", 0, mandate());
        vm.revertToState(snapshot);

        createTree(mandate(), 0);
        address parent = createTree(t);
        spawn(parent, "first", 0, mandate());
        assertEq(spawn(parent, "a", 1, onlyUsdc()), child);
    }

    function testFuzz_mandateReadsBackExactly(uint96[9] memory amounts, uint8 width, uint8 payees, uint8 capabilities)
        public
    {
        Mandate memory m = withCapabilities(capabilities);
        Mandate memory widest = mandate();
        for (uint256 i; i < 3; ++i) {
            widest.limits[i].maxPerAction = UNSET;
            m.limits[i] = Limit(assets()[2 - i], amounts[i] >> width % 97, amounts[3 + i] >> width % 97, amounts[6 + i]);
        }
        m.listsPayees = payees % 66 != 65;
        m.payees = new address[](payees % 66 % 65);
        for (uint256 i; i < m.payees.length; ++i) {
            m.payees[i] = address(bytes20(fresh()));
        }
        setRootMandate(widest);

        address child = spawn(root, "abcdefghijklmnopqrstuvwxyz-0189", 0, m);
        assertEq(abi.encode(nodeView(child).mandate), abi.encode(m));
        // The rules read the same limits as the lens: nothing is wider than itself.
        run(tightening(root, child, m));
        assertEq(abi.encode(nodeView(child).mandate), abi.encode(m));
        assertEq(nodeView(child).label, "abcdefghijklmnopqrstuvwxyz-0189");
    }

    function test_childKeepsWhatItWasGivenWhenItsParentChanges() public {
        address child = spawn(root, "a", 0, mandate());
        setRootMandate(withMax(USD));
        assertEq(abi.encode(nodeView(child).mandate), abi.encode(mandate()));
    }

    function test_labelIsUniqueAmongSiblingsForEver() public {
        address child = spawn(root, "a", 0, mandate());
        spawn(child, "a", 0, mandate());
        run(revoking(root, child));
        rebind();
        refuses(spawning(root, "a", 0, mandate()), abi.encodeWithSelector(IErrors.VaultExists.selector, child));
    }

    /// As when the gas runs out while the new vault fetches its code.
    function test_vaultWithoutItsCodeIsNeverFunded() public {
        vm.mockCallRevert(address(controller), abi.encodeWithSignature("stagedCode()"), "");
        refuses(spawning(root, "a", USD, mandate()), abi.encodeWithSelector(IErrors.OutOfGas.selector));
    }

    function test_badLabels() public {
        bytes32[11] memory labels =
            [bytes32(0), "A", "1a", "-a", "a.b", "a\x00b", "a{", "a:", "a/", "a`", "abcdefghijklmnopqrstuvwxyzabcdef"];
        for (uint256 i; i < labels.length; ++i) {
            refuses(
                spawning(root, labels[i], 0, mandate()),
                abi.encodeWithSelector(IErrors.InvalidLabel.selector, labels[i])
            );
        }
    }

    function test_depthIsAtMostEight() public {
        address vault = root;
        for (uint256 depth = 1; depth <= 8; ++depth) {
            vault = spawn(vault, "a", USD, mandate());
        }
        paysBothRoutes(vault, shop, 1);
        refuses(spawning(vault, "a", 0, mandate()), abi.encodeWithSelector(IErrors.TooDeep.selector, 8));
    }

    function test_needsAnAgentAndAFuture() public {
        refuses(
            intent(root, Action.Spawn, abi.encode(SpawnParams("a", address(0), address(usdc), 0, mandate()))),
            abi.encodeWithSelector(IErrors.ZeroAgent.selector)
        );
        Mandate memory m = mandate();
        m.expiresAt = START;
        refuses(spawning(root, "a", 0, m), abi.encodeWithSelector(IErrors.ExpiryPassed.selector, START));
    }

    function test_malformedMandates() public {
        refuses(
            spawning(root, "a", 0, withFourth(address(usdc))),
            abi.encodeWithSelector(IErrors.DuplicateAsset.selector, usdc)
        );
        refuses(spawning(root, "a", 0, withFourth(shop)), abi.encodeWithSelector(IErrors.UnknownAsset.selector, shop));
        refuses(
            spawning(root, "a", 0, withPayees(new address[](65))),
            abi.encodeWithSelector(IErrors.TooManyPayees.selector, 65, 64)
        );
        Mandate memory m = mandate();
        m.payees = list(shop);
        refuses(spawning(root, "a", 0, m), abi.encodeWithSelector(IErrors.UnusedPayees.selector));
    }

    function test_childCannotAskForMoreThanAnyAncestorHas() public {
        address child = spawn(root, "a", 0, mandate());
        setRootMandate(withCapabilities(DELEGATE | PAY));
        refuses(
            spawning(child, "b", 0, withCapabilities(SWAP)),
            abi.encodeWithSelector(IErrors.WiderCapabilities.selector, root, DELEGATE | PAY, SWAP)
        );
        setRootMandate(onlyUsdc());
        refuses(spawning(child, "b", 0, mandate()), abi.encodeWithSelector(IErrors.WiderAssets.selector, root, usdt));
        setRootMandate(withMax(5));
        refuses(
            spawning(child, "b", 0, withMax(6)),
            abi.encodeWithSelector(IErrors.WiderMaxPerAction.selector, root, usdc, 5, 6)
        );
        refuses(
            spawning(child, "b", 0, withMax(UNSET)),
            abi.encodeWithSelector(IErrors.WiderMaxPerAction.selector, root, usdc, 5, UNSET)
        );
        setRootMandate(withApprovalAbove(5));
        refuses(
            spawning(child, "b", 0, withApprovalAbove(6)),
            abi.encodeWithSelector(IErrors.WiderApprovalAbove.selector, root, usdc, 5, 6)
        );
        setRootMandate(withPayees(list(shop)));
        refuses(
            spawning(child, "b", 0, withPayees(list(shop, stranger))),
            abi.encodeWithSelector(IErrors.WiderPayees.selector, root, stranger)
        );

        Mandate memory m = mandate();
        m.expiresAt = EXPIRY + 1;
        refuses(
            spawning(child, "b", 0, m), abi.encodeWithSelector(IErrors.WiderExpiry.selector, root, EXPIRY, EXPIRY + 1)
        );
        setRootMandate(m);
        refuses(
            spawning(child, "b", 0, m), abi.encodeWithSelector(IErrors.WiderExpiry.selector, child, EXPIRY, EXPIRY + 1)
        );
    }

    function test_childMayLeaveOutRulesThatBindItAnyway() public {
        Mandate memory m = withPayees(list(shop));
        m.limits[0].approvalAbove = USD;
        setRootMandate(m);
        address child = spawn(root, "a", 10 * USD, mandate());

        refusesBothRoutes(child, stranger, 1, abi.encodeWithSelector(IErrors.PayeeNotAllowed.selector, root, stranger));
        refuses(
            underKey(paying(child, shop, USD + 1), "key"),
            abi.encodeWithSelector(IErrors.ApprovalRequired.selector, child, bytes32("key"))
        );
    }

    function test_fundingObeysTheParentsLimits() public {
        refuses(
            spawning(root, "a", 100 * USD + 1, mandate()),
            abi.encodeWithSelector(IErrors.AboveMaxPerAction.selector, root, usdc, 100 * USD, 100 * USD + 1)
        );
        setRootMandate(withPerDay(USD));
        refuses(
            spawning(root, "a", USD + 1, mandate()),
            abi.encodeWithSelector(IErrors.AbovePerDay.selector, root, usdc, USD, USD + 1)
        );
        setRootMandate(withMax(0));
        spawn(root, "a", 0, withMax(0));
    }

    function test_childMustBeAllowedItsFunding() public {
        Mandate memory m = mandate();
        m.limits = new Limit[](0);
        vm.expectPartialRevert(IErrors.AssetNotAllowed.selector);
        run(spawning(root, "a", 1, m));
        spawn(root, "a", 0, m);
    }
}
