// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {IERC1271} from "@openzeppelin/contracts/interfaces/IERC1271.sol";

import "../../src/Interface.sol";
import "./Client.sol";
import {OddToken} from "./Hostile.sol";
import {IDemoUsd, IToken, IUsdt, ThirdParty} from "./ThirdParty.sol";

/// The contracts, three tokens, and a root with 100 of each that may do everything with up to 100 at a time.
abstract contract World is Client {
    uint40 internal constant START = 1_800_000_000;
    uint40 internal constant EXPIRY = START + 365 days;

    INameResolver internal resolver;
    address internal root;
    address internal shop = makeAddr("shop");
    address internal stranger = makeAddr("stranger");

    function setUp() public virtual {
        vm.warp(START);
        usdc = ThirdParty.usdc();
        usdt = IUsdt(deployCode("TestUsdt.sol:TestUsdt"));
        demo = IDemoUsd(deployDemoUsd());
        controller = IController(deployCode("Controller.sol:Controller"));
        resolver = INameResolver(deployCode("NameResolver.sol:NameResolver", abi.encode(controller)));
        lens = ILens(deployCode("Lens.sol:Lens", abi.encode(controller, resolver)));

        endow(owner, address(controller));
        root = createTree(mandate(), 100 * USD);
        fund(root, address(usdt), 100 * USD);
        fund(root, address(demo), 100 * USD);
    }

    function deployDemoUsd() internal virtual returns (address) {
        return deployCode("DemoUsd.sol:DemoUsd");
    }

    /// A million of each token, all of which `spender` may take.
    function endow(address account, address spender) internal {
        usdc.mint(account, 1_000_000 * USD);
        usdt.mint(account, 1_000_000 * USD);
        demo.faucet(account, 1_000_000 * USD);
        for (uint256 i; i < 3; ++i) {
            vm.prank(account);
            IToken(assets()[i]).approve(spender, type(uint256).max);
        }
    }

    /// Its limits are for USDC, USDT and DEMO-USD, in that order.
    function mandate() internal view returns (Mandate memory m) {
        m.capabilities = ALL;
        m.expiresAt = EXPIRY;
        m.limits = new Limit[](3);
        for (uint256 i; i < 3; ++i) {
            m.limits[i] = Limit(assets()[i], 100 * USD, UNSET, UNSET);
        }
    }

    function onlyUsdc() internal view returns (Mandate memory m) {
        m = mandate();
        m.limits = new Limit[](1);
        m.limits[0] = Limit(address(usdc), 100 * USD, UNSET, UNSET);
    }

    function withCapabilities(uint8 capabilities) internal view returns (Mandate memory m) {
        m = mandate();
        m.capabilities = capabilities;
    }

    function withMax(uint96 amount) internal view returns (Mandate memory m) {
        m = mandate();
        m.limits[0].maxPerAction = amount;
    }

    function withApprovalAbove(uint96 amount) internal view returns (Mandate memory m) {
        m = mandate();
        m.limits[0].approvalAbove = amount;
    }

    function withPerDay(uint96 amount) internal view returns (Mandate memory m) {
        m = mandate();
        m.limits[0].perDay = amount;
    }

    function withPayees(address[] memory payees) internal view returns (Mandate memory m) {
        m = mandate();
        (m.listsPayees, m.payees) = (true, payees);
    }

    function newTree(Mandate memory m, uint256 funding) internal returns (NewTree memory t) {
        t.salt = fresh();
        t.label = "root";
        t.operator = vm.addr(uint256(t.salt));
        t.token = address(usdc);
        t.capitalLimit = 1000 * USD;
        t.funding = funding;
        t.mandate = m;
    }

    function createTree(Mandate memory m, uint256 funding) internal returns (address) {
        return createTree(newTree(m, funding));
    }

    function createTree(NewTree memory t) internal returns (address vault) {
        vm.prank(owner);
        vault = controller.createTree(t);
        agentKey[vault] = uint256(t.salt);
    }

    function fund(address vault, address asset, uint256 amount) internal {
        vm.prank(owner);
        controller.fund(vault, asset, amount, Permit(0, 0, 0, 0));
    }

    function setRootMandate(Mandate memory m) internal {
        vm.prank(owner);
        controller.setRootMandate(root, m);
    }

    /// Makes a misbehaving token the tree's fourth asset, with 100 in the root.
    function addOddToken() internal returns (OddToken odd) {
        odd = OddToken(deployCode("Hostile.sol:OddToken"));
        odd.mint(root, 100 * USD);
        setRootMandate(withFourth(address(odd)));
    }

    function withFourth(address asset) internal view returns (Mandate memory m) {
        m = mandate();
        Limit[] memory limits = new Limit[](4);
        (limits[0], limits[1], limits[2]) = (m.limits[0], m.limits[1], m.limits[2]);
        limits[3] = Limit(asset, 100 * USD, UNSET, UNSET);
        m.limits = limits;
    }

    function setPaused(address vault, bool paused) internal {
        vm.prank(owner);
        controller.setPaused(vault, paused);
    }

    function rebind() internal {
        agentKey[root] = uint256(fresh());
        vm.prank(owner);
        controller.rebind(root, vm.addr(agentKey[root]));
        ++epoch;
    }

    function exit() internal {
        vm.prank(owner);
        controller.exit(root, stranger, assets(), 0, type(uint32).max);
    }

    function run(SignedIntent memory signed) internal {
        controller.execute(signed);
    }

    function spawning(address parent, bytes32 label, uint256 amount, Mandate memory m)
        internal
        returns (SignedIntent memory)
    {
        address agent = vm.addr(uint256(keccak256(abi.encode(parent, label))));
        return intent(parent, Action.Spawn, abi.encode(SpawnParams(label, agent, address(usdc), amount, m)));
    }

    function spawn(address parent, bytes32 label, uint256 amount, Mandate memory m) internal returns (address child) {
        run(spawning(parent, label, amount, m));
        (, NodeView[] memory nodes) = lens.readTree(lens.treeOfVault(parent), treeView(parent).nodeCount - 1, 1);
        child = nodes[0].vault;
        agentKey[child] = uint256(keccak256(abi.encode(parent, label)));
    }

    function paying(address vault, address to, uint256 amount) internal returns (SignedIntent memory) {
        return intent(vault, Action.Pay, abi.encode(TransferParams(to, address(usdc), amount)));
    }

    function allocating(address vault, address child, address asset, uint256 amount)
        internal
        returns (SignedIntent memory)
    {
        return intent(vault, Action.Allocate, abi.encode(TransferParams(child, asset, amount)));
    }

    function tightening(address vault, address target, Mandate memory m) internal returns (SignedIntent memory) {
        return intent(vault, Action.Tighten, abi.encode(TightenParams(target, m)));
    }

    function revoking(address vault, address target) internal returns (SignedIntent memory) {
        return intent(vault, Action.Revoke, abi.encode(RevokeParams(target)));
    }

    function reclaiming(address vault, address[] memory targets) internal returns (SignedIntent memory) {
        return intent(vault, Action.Reclaim, abi.encode(ReclaimParams(targets)));
    }

    function sending(address vault, address asset, uint256 amount) internal returns (SignedIntent memory) {
        return intent(vault, Action.Pay, abi.encode(TransferParams(shop, asset, amount)));
    }

    function underKey(SignedIntent memory signed, bytes32 key) internal view returns (SignedIntent memory) {
        signed.intent.key = key;
        return resign(signed);
    }

    function isUsed(address vault, bytes32 key) internal view returns (bool) {
        Guard[] memory guards = new Guard[](1);
        guards[0] = Guard(vault, key);
        return lens.readGuards(address(usdc), guards)[0];
    }

    /// The next call comes from the owner and must revert.
    function ownerIsRefused(bytes memory reason) internal {
        vm.expectRevert(reason);
        vm.prank(owner);
    }

    function refuses(SignedIntent memory signed, bytes memory reason) internal {
        vm.expectRevert(reason);
        controller.execute(signed);
    }

    /// The vault gives the reason, and the token does not settle.
    function refuses(X402 memory payment, bytes memory reason) internal {
        vm.expectRevert(reason);
        IERC1271(payment.from).isValidSignature(x402Digest(payment), payment.signature);
        vm.expectRevert();
        settle(payment);
    }

    function refusesBothRoutes(address vault, address to, uint256 amount, bytes memory reason) internal {
        refuses(paying(vault, to, amount), reason);
        refuses(x402(vault, to, amount, fresh()), reason);
    }

    function paysBothRoutes(address vault, address to, uint256 amount) internal {
        uint256 before = usdc.balanceOf(to);
        run(paying(vault, to, amount));
        settle(x402(vault, to, amount, fresh()));
        assertEq(usdc.balanceOf(to), before + 2 * amount);
    }

    function expectActivity(address vault, bytes32 key, ActivityKind kind, address other, address asset, uint256 amount)
        internal
    {
        vm.expectEmit(address(controller));
        emit IController.Activity(1, vault, key, kind, other, asset, amount);
    }

    /// The USDC that the vault's schedule lets it spend now.
    function free(address vault) internal view returns (uint256) {
        return nodeView(vault).holdings[0].free;
    }
}
