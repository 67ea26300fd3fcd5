// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/World.sol";

/// The checked-in artifacts, deployed as the daemon deploys them.
contract ArtifactsTest is World {
    /// In the alphabetical order of the keys.
    struct Entry {
        address account;
        bytes32 codeHash;
        bytes initCode;
        string name;
    }

    function test_coreHasTheSameAddressesAndCodeOnAnotherChain() public {
        vm.chainId(84_532);
        Entry[] memory entries = abi.decode(vm.parseJson(vm.readFile("artifacts/core.json")), (Entry[]));
        for (uint256 i; i < entries.length; ++i) {
            (bool deployed,) = CREATE2_FACTORY.call(bytes.concat(bytes32(0), entries[i].initCode));
            assertTrue(deployed, entries[i].name);
            assertEq(entries[i].account.codehash, entries[i].codeHash, entries[i].name);
            if (keccak256(bytes(entries[i].name)) == keccak256("Controller")) {
                controller = IController(entries[i].account);
            }
            if (keccak256(bytes(entries[i].name)) == keccak256("Lens")) lens = ILens(entries[i].account);
        }

        endow(owner, address(controller));
        root = createTree(mandate(), 10 * USD);
        address child = spawn(root, "a", 5 * USD, mandate());
        paysBothRoutes(child, shop, USD);
        run(reclaiming(root, list(child)));
        assertEq(free(root), 8 * USD);
    }
}
