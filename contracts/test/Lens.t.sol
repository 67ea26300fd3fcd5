// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

contract LensTest is World {
    function test_readsATreeInPages() public {
        address a = spawn(root, "a", 3 * USD, withPerDay(USD));
        address b = spawn(a, "b", 0, onlyUsdc());
        setPaused(b, true);

        (TreeView memory tree, NodeView[] memory nodes) = lens.readTree(1, 1, type(uint32).max);
        assertEq(tree.nodeCount, 3);
        assertEq(tree.assets, assets());
        assertEq(nodes.length, 2);
        assertEq(abi.encode(nodes[0].holdings[0]), abi.encode(3 * USD, USD));
        assertEq(
            abi.encode(nodes[1].index, nodes[1].parentIndex, nodes[1].vault, nodes[1].paused), abi.encode(2, 1, b, true)
        );
        assertEq(nodes[1].holdings.length, 3);

        (, nodes) = lens.readTree(1, 0, 1);
        assertEq(nodes.length, 1);
        (, nodes) = lens.readTree(1, type(uint32).max, type(uint32).max);
        assertEq(nodes.length, 0);
    }

    function test_readsChosenNodesAsAPageDoes() public {
        spawn(spawn(root, "a", 3 * USD, withPerDay(USD)), "b", 0, onlyUsdc());
        (TreeView memory whole, NodeView[] memory all) = lens.readTree(1, 0, 9);

        uint32[] memory indices = new uint32[](2);
        (indices[0], indices[1]) = (2, 1);
        (TreeView memory tree, NodeView[] memory nodes) = lens.readNodes(1, indices);
        assertEq(abi.encode(tree, nodes[0], nodes[1]), abi.encode(whole, all[2], all[1]));

        indices[0] = 3;
        vm.expectRevert(abi.encodeWithSelector(IErrors.UnknownVault.selector, address(0)));
        lens.readNodes(1, indices);
    }

    function test_readsALineageFromAnyVault() public {
        spawn(root, "other", 0, onlyUsdc());
        address b = spawn(spawn(root, "a", 3 * USD, withPerDay(USD)), "b", 0, onlyUsdc());
        (TreeView memory whole, NodeView[] memory all) = lens.readTree(1, 0, 9);
        bytes memory expected = abi.encode(whole, 3, all[0], all[2], all[3]);

        bytes32[] memory labels = new bytes32[](2);
        (labels[0], labels[1]) = ("a", "b");
        (TreeView memory tree, NodeView[] memory nodes) = lens.readLineage(root, labels);
        assertEq(abi.encode(tree, nodes.length, nodes[0], nodes[1], nodes[2]), expected);
        (tree, nodes) = lens.readLineage(b, new bytes32[](0));
        assertEq(abi.encode(tree, nodes.length, nodes[0], nodes[1], nodes[2]), expected);

        (tree, nodes) = lens.readLineage(b, labels);
        assertEq(abi.encode(tree.root, nodes.length), abi.encode(0, 0));
    }

    function test_missingTreeIsEmpty() public {
        (TreeView memory tree, NodeView[] memory nodes) = lens.readTree(2, 0, 9);
        assertEq(tree.root, address(0));
        assertEq(nodes.length, 0);
        assertEq(lens.treeOfVault(address(0)), 0);
        assertEq(lens.treeOfVault(address(usdc)), 0);
    }

    function test_revertingTokenReadsAsZero() public {
        addOddToken().setMode(OddToken.Mode.HidesBalances);
        assertEq(nodeView(root).holdings[3].balance, 0);
        assertEq(nodeView(root).holdings[0].balance, 100 * USD);
    }

    function test_readsTheGuardOfAPlainAccount() public {
        X402 memory p = X402(owner, shop, 1, EXPIRY, "key", "");
        p.signature = sign(OWNER_KEY, x402Digest(p));
        assertFalse(isUsed(owner, "key"));
        settle(p);
        assertTrue(isUsed(owner, "key"));
    }

    function test_listsEachTreeOnceForItsOwnerAndEveryOperator() public {
        address first = vm.addr(agentKey[root]);
        createTree(mandate(), 0);
        vm.startPrank(owner);
        controller.rebind(root, owner);
        controller.rebind(root, stranger);

        assertEq(abi.encodePacked(lens.treesOf(owner, 0, type(uint256).max)), abi.encode(1, 2));
        assertEq(abi.encodePacked(lens.treesOf(owner, 1, 1)), abi.encode(2));
        assertEq(abi.encodePacked(lens.treesOf(first, 0, 9)), abi.encode(1));
        assertEq(abi.encodePacked(lens.treesOf(stranger, 0, 9)), abi.encode(1));
        assertEq(lens.treesOf(owner, 3, 9).length, 0);
    }
}
