// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {IERC165} from "@openzeppelin/contracts/utils/introspection/IERC165.sol";

import {IErrors, INameResolver} from "./Interface.sol";
import {Attempts} from "./core/Attempts.sol";
import {Code} from "./core/Code.sol";
import {Getters} from "./core/Getters.sol";
import {Node, Tree} from "./core/State.sol";
import {Identity, Vaults} from "./core/Vaults.sol";

interface IEnsRegistry {
    function owner(bytes32 node) external view returns (address);
}

interface INameWrapper {
    function ownerOf(uint256 node) external view returns (address);
}

/// Resolves `a.b.team.eth` to the vault of child `a` of child `b` of the root that is bound to `team.eth`. A vault's
/// address follows from its labels, so a child's name costs nothing. The controller does not know this contract.
contract NameResolver is INameResolver, IERC165 {
    struct Binding {
        address root;
        address owner;
    }

    /// ENS on Ethereum and its test networks.
    address private constant ENS = 0x00000000000C2E074eC69A0dFb2997BA6C7d2e1e;
    bytes4 private constant ADDR = bytes4(keccak256("addr(bytes32)"));
    bytes4 private constant ADDR_OF_COIN = bytes4(keccak256("addr(bytes32,uint256)"));

    Getters private immutable CONTROLLER;

    /// A query does not say which registry led to it, so a second one could take over any name. It is ENS where that
    /// exists, and otherwise the first that anyone binds with.
    address public registry;
    mapping(bytes32 node => Binding) private bindings;
    mapping(address root => string) private names;

    event NameBound(address indexed root, string name);

    constructor(Getters controller) {
        CONTROLLER = controller;
    }

    /// @inheritdoc INameResolver
    function bind(address root, address inRegistry, string calldata name) external {
        Identity memory id = Vaults.claimedIdentity(root);
        if (id.tree == 0 || CONTROLLER.nodeAt(id.tree, 0).vault != root) revert IErrors.NotRoot(root);
        address owner = CONTROLLER.treeAt(id.tree).owner;
        if (msg.sender != owner) revert IErrors.NotOwner(msg.sender, owner);

        bytes32 previous = _namehash(bytes(names[root]));
        if (bindings[previous].root == root) delete bindings[previous];
        names[root] = name;
        emit NameBound(root, name);
        if (bytes(name).length == 0) return;

        if (registry == address(0)) registry = ENS.code.length != 0 ? ENS : inRegistry;
        if (inRegistry != registry) revert IErrors.WrongRegistry(inRegistry, registry);
        bytes32 node = _namehash(bytes(name));
        if (!_owns(owner, node)) revert IErrors.NotNameOwner(owner, node);
        bindings[node] = Binding({root: root, owner: owner});
    }

    /// The tree's name, or empty if it has none or has lost it.
    function nameOf(address root) external view returns (string memory) {
        return _boundRoot(_namehash(bytes(names[root]))) == root ? names[root] : "";
    }

    /// ENSIP-10, for address records. `name` is DNS-encoded. A name without a live node has address zero.
    function resolve(bytes calldata name, bytes calldata query) external view returns (bytes memory) {
        bytes4 selector = bytes4(query);
        if (selector != ADDR && selector != ADDR_OF_COIN) revert IErrors.UnsupportedRecord(selector);
        (, address vault) = _walk(name);
        if (selector == ADDR) return abi.encode(vault);

        // Ether's coin type, or this chain's by ENSIP-11.
        (, uint256 coin) = abi.decode(query[4:], (bytes32, uint256));
        bool known = vault != address(0) && (coin == 60 || coin == 0x80000000 | block.chainid);
        return abi.encode(known ? abi.encodePacked(vault) : bytes(""));
    }

    /// The bound name itself, for clients without ENSIP-10.
    function addr(bytes32 node) external view returns (address) {
        return _ifLive(_boundRoot(node));
    }

    function supportsInterface(bytes4 id) external pure returns (bool) {
        return id == type(IERC165).interfaceId || id == this.resolve.selector || id == ADDR;
    }

    /// Goes down from the top-level label. As in ENS itself, the longest bound suffix decides.
    function _walk(bytes calldata name) private view returns (bytes32 node, address vault) {
        uint256 length = uint8(name[0]);
        if (length == 0) return (0, address(0));
        bytes calldata label = name[1:1 + length];
        (node, vault) = _walk(name[1 + length:]);
        node = keccak256(abi.encode(node, keccak256(label)));

        address root = _boundRoot(node);
        if (root != address(0)) return (node, _ifLive(root));
        // Padding and truncation must not give a node a second name.
        if (vault == address(0) || length > 31 || label[length - 1] == 0) return (node, address(0));
        return (node, _ifLive(Code.addressOf(address(CONTROLLER), Vaults.childSalt(vault, bytes32(label)))));
    }

    /// `vault` comes from a binding or from the controller's CREATE2, so any code that it has is genuine.
    function _ifLive(address vault) private view returns (address) {
        Identity memory id = Vaults.claimedIdentity(vault);
        if (id.tree == 0) return address(0);
        Tree memory tree = CONTROLLER.treeAt(id.tree);
        Node memory node = CONTROLLER.nodeAt(id.tree, id.index);
        return tree.exited || node.revoked || Vaults.isSuperseded(id, tree.epoch) ? address(0) : vault;
    }

    /// A binding lapses with the name, so that a former owner keeps no part of it.
    function _boundRoot(bytes32 node) private view returns (address) {
        Binding storage binding = bindings[node];
        return binding.root != address(0) && _owns(binding.owner, node) ? binding.root : address(0);
    }

    function _owns(address account, bytes32 node) private view returns (bool) {
        (, uint256 holder) = Attempts.tryRead(registry, abi.encodeCall(IEnsRegistry.owner, (node)));
        if (holder == uint160(account)) return true;
        (, holder) = Attempts.tryRead(address(uint160(holder)), abi.encodeCall(INameWrapper.ownerOf, (uint256(node))));
        return holder == uint160(account);
    }

    /// ENSIP-1, of a dotted name.
    function _namehash(bytes memory name) private pure returns (bytes32 node) {
        if (name.length == 0) return 0;
        uint256 end = name.length;
        for (uint256 start = end;; --start) {
            if (start != 0 && name[start - 1] != ".") continue;
            if (start == end) revert IErrors.InvalidName(string(name));
            bytes32 label;
            assembly ("memory-safe") {
                label := keccak256(add(add(name, 32), start), sub(end, start))
            }
            node = keccak256(abi.encode(node, label));
            if (start == 0) return node;
            end = start - 1;
        }
    }
}
