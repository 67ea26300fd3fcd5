// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {Test} from "forge-std/Test.sol";

import "../../src/Interface.sol";
import {IDemoUsd, IToken, IUsdc, IUsdt} from "./ThirdParty.sol";

uint96 constant UNSET = type(uint96).max;
uint96 constant USD = 1e6;
uint8 constant DELEGATE = 0x01;
uint8 constant PAY = 0x02;
uint8 constant SWAP = 0x04;
uint8 constant LP_MANAGE = 0x08;
uint8 constant COLLECT_FEES = 0x10;
uint8 constant EXIT = 0x20;
uint8 constant RESTRICT = 0x40;
uint8 constant RECLAIM = 0x80;
uint8 constant ALL = 0xff;

/// A signed EIP-3009 payment, ready for a facilitator.
struct X402 {
    address from;
    address to;
    uint256 value;
    uint40 validBefore;
    bytes32 nonce;
    bytes signature;
}

/// Signs and reads as the daemon does, from `Interface.sol` alone. It shares no code with the contracts.
abstract contract Client is Test {
    uint256 internal constant OWNER_KEY = 0xa11ce;

    IController internal controller;
    ILens internal lens;
    IUsdc internal usdc;
    IUsdt internal usdt;
    IDemoUsd internal demo;

    address internal owner = vm.addr(OWNER_KEY);
    uint32 internal epoch;
    mapping(address vault => uint256) internal agentKey;
    uint256 private counter;

    function fresh() internal returns (bytes32) {
        return keccak256(abi.encode(++counter));
    }

    /// Signed under a new key. It makes no external call, so it can follow `expectRevert`.
    function intent(address vault, Action action, bytes memory params) internal returns (SignedIntent memory s) {
        s.intent = Intent(vault, epoch, fresh(), uint40(vm.getBlockTimestamp() + 120), uint8(action), params);
        return resign(s);
    }

    function resign(SignedIntent memory s) internal view returns (SignedIntent memory) {
        s.signature = sign(agentKey[s.intent.vault], intentDigest(s.intent));
        return s;
    }

    function intentDigest(Intent memory i) internal view returns (bytes32) {
        bytes32 kind =
            keccak256("Intent(address vault,uint32 epoch,bytes32 key,uint40 deadline,uint8 action,bytes params)");
        return typed(abi.encode(kind, i.vault, i.epoch, i.key, i.deadline, i.action, keccak256(i.params)));
    }

    function x402(address vault, address to, uint256 value, bytes32 key) internal view returns (X402 memory p) {
        p = X402(vault, to, value, uint40(vm.getBlockTimestamp() + 120), key, "");
        p.signature = vaultSignature(p, x402Digest(p));
    }

    function vaultSignature(X402 memory p, bytes32 digest) internal view returns (bytes memory) {
        bytes32 message = typed(abi.encode(keccak256("Authorization(bytes32 digest,uint32 epoch)"), digest, epoch));
        bytes memory fields = abi.encodePacked(hex"01", p.to, uint96(p.value), uint40(0), p.validBefore, p.nonce);
        return bytes.concat(fields, sign(agentKey[p.from], message));
    }

    function x402Digest(X402 memory p) internal view returns (bytes32) {
        bytes32 kind = keccak256(
            "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
        );
        return usdcDigest(abi.encode(kind, p.from, p.to, p.value, 0, p.validBefore, p.nonce));
    }

    function usdcDigest(bytes memory message) internal view returns (bytes32) {
        return _digest("USDC", "2", address(usdc), message);
    }

    function settle(X402 memory p) internal {
        usdc.transferWithAuthorization(p.from, p.to, p.value, 0, p.validBefore, p.nonce, p.signature);
    }

    function approval(address vault, bytes32 key, Route route, address asset, address payee, uint256 amount)
        internal
        view
        returns (Approval memory)
    {
        return Approval(vault, epoch, key, uint8(route), asset, payee, amount, 0, uint40(vm.getBlockTimestamp() + 600));
    }

    function signApproval(uint256 key, Approval memory a) internal view returns (bytes memory) {
        bytes32 kind = keccak256(
            "Approval(address vault,uint32 epoch,bytes32 key,uint8 route,address asset,address payee,uint256 amount,uint256 counterAmount,uint40 expiry)"
        );
        return abi.encodePacked(a.expiry, sign(key, typed(abi.encode(kind, a))));
    }

    function sign(uint256 key, bytes32 digest) internal pure returns (bytes memory) {
        (uint8 v, bytes32 r, bytes32 s) = vm.sign(key, digest);
        return abi.encodePacked(r, s, v);
    }

    function typed(bytes memory message) internal view returns (bytes32) {
        return _digest("Companion", "1", address(controller), message);
    }

    function treeView(address vault) internal view returns (TreeView memory tree) {
        (tree,) = lens.readTree(lens.treeOfVault(vault), 0, 0);
    }

    function nodeView(address vault) internal view returns (NodeView memory) {
        (, NodeView[] memory nodes) = lens.readTree(lens.treeOfVault(vault), 0, type(uint32).max);
        for (uint256 i; i < nodes.length; ++i) {
            if (nodes[i].vault == vault) return nodes[i];
        }
        revert("no such node");
    }

    function balance(address token, address account) internal view returns (uint256) {
        return IToken(token).balanceOf(account);
    }

    function list(address a) internal pure returns (address[] memory all) {
        all = new address[](1);
        all[0] = a;
    }

    function list(address a, address b) internal pure returns (address[] memory all) {
        all = new address[](2);
        (all[0], all[1]) = (a, b);
    }

    function assets() internal view returns (address[] memory all) {
        all = new address[](3);
        (all[0], all[1], all[2]) = (address(usdc), address(usdt), address(demo));
    }

    function _digest(bytes memory name, bytes memory version, address verifier, bytes memory message)
        private
        view
        returns (bytes32)
    {
        bytes32 kind = keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)");
        bytes32 domain = keccak256(abi.encode(kind, keccak256(name), keccak256(version), block.chainid, verifier));
        return keccak256(abi.encodePacked(hex"1901", domain, keccak256(message)));
    }
}
