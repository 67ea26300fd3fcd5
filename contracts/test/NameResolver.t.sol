// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {IERC165} from "@openzeppelin/contracts/utils/introspection/IERC165.sol";

import "./support/World.sol";

interface IRegistry {
    function setSubnodeOwner(bytes32 node, bytes32 label, address owner) external;
}

interface IResolver is IERC165 {
    function resolve(bytes memory name, bytes memory query) external view returns (bytes memory);
    function addr(bytes32 node) external view returns (address);
}

contract NameResolverTest is World {
    address private registry;
    address private trader;
    address private risk;

    function setUp() public override {
        super.setUp();
        registry = ThirdParty.ensRegistry();
        IRegistry(registry).setSubnodeOwner(0, keccak256("eth"), address(this));
        give("team", owner);
        trader = spawn(root, "trader", USD, mandate());
        risk = spawn(trader, "risk", 0, mandate());
        bind(root, "team.eth");
    }

    function test_resolvesEveryNode() public {
        assertEq(lookUp("team.eth"), root);
        assertEq(lookUp("trader.team.eth"), trader);
        assertEq(lookUp("risk.trader.team.eth"), risk);
        assertEq(IResolver(address(resolver)).addr(vm.ensNamehash("team.eth")), root);
        assertEq(treeView(root).ensName, "team.eth");
        assertTrue(IResolver(address(resolver)).supportsInterface(0x9061b923));
        assertFalse(IResolver(address(resolver)).supportsInterface(0xffffffff));
    }

    function test_resolvesNothingElse() public {
        assertEq(lookUp("risk.team.eth"), address(0));
        assertEq(lookUp("trader.risk.team.eth"), address(0));
        assertEq(lookUp("trader.other.eth"), address(0));
        assertEq(lookUp("trader\x00.team.eth"), address(0));
        assertEq(
            lookUp(
                "trader\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00x.team.eth"
            ),
            address(0)
        );
    }

    function test_answersForEtherAndThisChainOnly() public {
        assertEq(coinAddress("trader.team.eth", 60), abi.encodePacked(trader));
        assertEq(coinAddress("trader.team.eth", 0x80000000 | block.chainid), abi.encodePacked(trader));
        assertEq(coinAddress("trader.team.eth", 0), "");
        assertEq(coinAddress("nobody.team.eth", 60), "");
        vm.expectRevert(abi.encodeWithSelector(IErrors.UnsupportedRecord.selector, bytes4(0x59d1d43c)));
        query("team.eth", abi.encodeWithSignature("text(bytes32,string)", 0, "url"));
    }

    function test_stopsWithARevokedAncestorButNotAPausedOne() public {
        setPaused(trader, true);
        assertEq(lookUp("risk.trader.team.eth"), risk);
        run(revoking(root, trader));
        assertEq(lookUp("trader.team.eth"), address(0));
        assertEq(lookUp("risk.trader.team.eth"), address(0));
    }

    function test_stopsWithARebindOrAnExit() public {
        rebind();
        assertEq(lookUp("trader.team.eth"), address(0));
        assertEq(lookUp("team.eth"), root);
        exit();
        assertEq(lookUp("team.eth"), address(0));
    }

    function test_callerOwnsBothTreeAndName() public {
        vm.expectRevert(abi.encodeWithSelector(IErrors.NotNameOwner.selector, owner, vm.ensNamehash("other.eth")));
        bind(root, "other.eth");
        vm.expectRevert(abi.encodeWithSelector(IErrors.NotRoot.selector, trader));
        bind(trader, "team.eth");
        vm.expectRevert(abi.encodeWithSelector(IErrors.NotRoot.selector, 0));
        bind(address(0), "team.eth");
        vm.expectRevert(abi.encodeWithSelector(IErrors.InvalidName.selector, "team..eth"));
        bind(root, "team..eth");

        give("other", stranger);
        vm.expectRevert(abi.encodeWithSelector(IErrors.NotOwner.selector, stranger, owner));
        vm.prank(stranger);
        resolver.bind(root, registry, "other.eth");
    }

    function test_wrappedNameCounts() public {
        give("wrapped", address(lens));
        vm.mockCall(
            address(lens), abi.encodeWithSignature("ownerOf(uint256)", vm.ensNamehash("wrapped.eth")), abi.encode(owner)
        );
        bind(root, "wrapped.eth");
        assertEq(lookUp("trader.wrapped.eth"), trader);
        assertEq(lookUp("trader.team.eth"), address(0));
    }

    function test_secondRegistryCannotTakeAName() public {
        address real = registry;
        registry = ThirdParty.ensRegistry();
        vm.expectRevert(abi.encodeWithSelector(IErrors.WrongRegistry.selector, registry, real));
        bind(root, "team.eth");
    }

    function test_whereEnsExistsNoOtherRegistryCanComeFirst() public {
        address ens = 0x00000000000C2E074eC69A0dFb2997BA6C7d2e1e;
        vm.etch(ens, registry.code);
        resolver = INameResolver(deployCode("NameResolver.sol:NameResolver", abi.encode(controller)));
        vm.expectRevert(abi.encodeWithSelector(IErrors.WrongRegistry.selector, registry, ens));
        bind(root, "team.eth");
    }

    function test_emptyNameUnbinds() public {
        bind(root, "");
        assertEq(lookUp("team.eth"), address(0));
        assertEq(treeView(root).ensName, "");
    }

    function test_nameMovesToAnotherTree() public {
        address other = createTree(mandate(), 0);
        bind(other, "team.eth");
        assertEq(treeView(root).ensName, "");
        bind(root, "");
        assertEq(lookUp("team.eth"), other);
    }

    function test_losingTheNameCostsOnlyTheName() public {
        give("team", stranger);
        assertEq(lookUp("trader.team.eth"), address(0));
        assertEq(treeView(root).ensName, "");
        paysBothRoutes(trader, shop, 1);
    }

    function give(bytes memory label, address to) private {
        IRegistry(registry).setSubnodeOwner(vm.ensNamehash("eth"), keccak256(label), to);
    }

    function bind(address vault, string memory name) private {
        vm.prank(owner);
        resolver.bind(vault, registry, name);
    }

    function lookUp(string memory name) private view returns (address) {
        return abi.decode(query(name, abi.encodeWithSignature("addr(bytes32)", vm.ensNamehash(name))), (address));
    }

    function coinAddress(string memory name, uint256 coin) private view returns (bytes memory) {
        return
            abi.decode(
                query(name, abi.encodeWithSignature("addr(bytes32,uint256)", vm.ensNamehash(name), coin)), (bytes)
            );
    }

    function query(string memory name, bytes memory data) private view returns (bytes memory) {
        string[] memory labels = vm.split(name, ".");
        bytes memory encoded;
        for (uint256 i; i < labels.length; ++i) {
            encoded = abi.encodePacked(encoded, uint8(bytes(labels[i]).length), labels[i]);
        }
        return IResolver(address(resolver)).resolve(bytes.concat(encoded, hex"00"), data);
    }
}
