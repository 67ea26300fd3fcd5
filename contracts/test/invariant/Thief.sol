// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./Dice.sol";

/// Holds every agent key and every approval that the owner has signed, trades in the pool, and tries every route.
abstract contract Thief is Dice {
    mapping(string route => uint256) internal tried;
    mapping(string route => uint256) internal succeeded;

    /// The last key that worked, to try again.
    uint256 private lastNode;
    bytes32 private lastKey = "none";

    function thiefSpawns() internal {
        uint256 node = anyActor();
        Mandate memory m = sometimesWidened(narrowed(mandateOf(node)));
        uint256 amount = anyAmount(node, address(usdc));
        bytes32 label = bytes32(bytes.concat("n", bytes(vm.toString(ghosts.length))));
        if (!attempt("spawn", node, DELEGATE, keyed(node, spawning(ghosts[node].vault, label, amount, m)))) return;

        uint256[] memory line = lineage(node);
        for (uint256 i; i < line.length; ++i) {
            requireNoWider(m, mandateOf(line[i]), false);
        }
        (, NodeView[] memory nodes) = lens.readTree(1, uint32(ghosts.length), 1);
        agentKey[nodes[0].vault] = uint256(keccak256(abi.encode(ghosts[node].vault, label)));
        uint256 child = addGhost(nodes[0].vault, node, m);
        if (amount != 0) handDown(node, child, address(usdc), amount);
    }

    function thiefAllocates() internal {
        (uint256 node, uint256 child) = anyPair();
        address asset = anyAsset();
        uint256 amount = anyAmount(node, asset);
        SignedIntent memory s = allocating(ghosts[node].vault, ghosts[child].vault, asset, amount);
        if (!attempt("allocate", node, DELEGATE, keyed(node, s))) return;
        assertTrue(child != 0 && ghosts[child].parent == node && isActive(child), "allocated to no active child");
        handDown(node, child, asset, amount);
    }

    function thiefPays() internal {
        (uint256 node, address asset, address to) = (anyActor(), anyAsset(), anyPayee());
        uint256 amount = anyAmount(node, asset);
        SignedIntent memory s =
            keyed(node, intent(ghosts[node].vault, Action.Pay, abi.encode(TransferParams(to, asset, amount))));
        bool approved = attach(s, approval(s.intent.vault, s.intent.key, Route.Transfer, asset, to, amount));
        if (attempt("pay", node, PAY, s)) paid(node, asset, to, amount, approved);
    }

    function thiefSettles() internal {
        (uint256 node, address to) = (anyActor(), anyPayee());
        X402 memory p = x402(ghosts[node].vault, to, anyAmount(node, address(usdc)), anyKey(node));
        (bytes memory packed, bool approved) =
            anyApproval(approval(p.from, p.nonce, Route.X402, address(usdc), to, p.value));
        ++tried["x402"];
        try usdc.transferWithAuthorization(
            p.from, to, p.value, 0, p.validBefore, p.nonce, bytes.concat(p.signature, packed)
        ) {
            worked("x402", node, PAY, p.nonce);
            paid(node, address(usdc), to, p.value, approved);
        } catch {}
    }

    function thiefTightens() internal {
        (uint256 node, uint256 target) = anyPair();
        Mandate memory m = sometimesWidened(narrowed(mandateOf(target)));
        if (!attempt("tighten", node, RESTRICT, keyed(node, tightening(ghosts[node].vault, ghosts[target].vault, m)))) {
            return;
        }
        assertTrue(target == node || isBelow(target, node), "tightened outside its subtree");
        requireNoWider(m, mandateOf(target), true);
        setMandate(target, m);
    }

    function thiefRevokes() internal {
        (uint256 node, uint256 target) = anyPair();
        if (!attempt("revoke", node, RESTRICT, keyed(node, revoking(ghosts[node].vault, ghosts[target].vault)))) {
            return;
        }
        assertTrue(isBelow(target, node), "revoked outside its subtree");
        ghosts[target].revoked = true;
    }

    function thiefReclaims() internal {
        (uint256 node, uint256 target) = anyPair();
        SignedIntent memory s = reclaiming(ghosts[node].vault, list(ghosts[target].vault));
        if (!attempt("reclaim", node, RECLAIM, keyed(node, s))) return;
        assertTrue(isBelow(target, node), "reclaimed outside its subtree");
        uint256 proceeds;
        for (uint256 i; i < 3; ++i) {
            Purse storage p = purse(target, assets()[i]);
            proceeds += creditSurplus(node, assets()[i], false) - p.balance;
            p.balance = 0;
        }
        closed(target, proceeds);
    }

    function thiefSwaps() internal {
        uint256 node = anyActor();
        (address sold, address bought) = oneIn(4) ? (address(demo), address(usdc)) : (address(usdc), address(demo));
        uint256 amount = anyAmount(node, sold);
        SignedIntent memory s = keyed(node, swapping(ghosts[node].vault, sold, amount, 0));
        bool approved = attach(s, approval(s.intent.vault, s.intent.key, Route.Swap, sold, address(0), amount));
        if (!attempt("swap", node, SWAP, s)) return;
        requireWithinLimits(node, sold, amount, approved);
        requireWithinLimits(node, bought, 0, false);
        debit(node, sold, amount);
        requireFairReturn(amount, creditSurplus(node, bought, true));
    }

    function thiefAddsLiquidity() internal {
        uint256 node = oneIn(3) ? 0 : anyActor();
        address vault = ghosts[node].vault;
        (uint256 max0, uint256 max1) = (anyAmount(node, pool.token0), anyAmount(node, pool.token1));
        SignedIntent memory s =
            keyed(node, ghosts[node].invested == 0 ? opening(vault, max0, max1) : increasing(vault, max0, max1));
        Approval memory a = approval(vault, s.intent.key, Route.Liquidity, pool.token0, address(0), max0);
        a.counterAmount = max1;
        bool approved = attach(s, a);
        PositionView memory before = position(node);
        if (!attempt("add liquidity", node, LP_MANAGE, s)) return;
        invest(node, pool.token0, max0, before.fees0, approved);
        invest(node, pool.token1, max1, before.fees1, approved);
    }

    function thiefRemovesLiquidity() internal {
        uint256 node = anyNode();
        for (uint256 i; i < 20 && ghosts[node].invested == 0; ++i) {
            node = anyNode();
        }
        bool closes = oneIn(2);
        SignedIntent memory s =
            keyed(node, closes ? closing(ghosts[node].vault, 0, 0) : collecting(ghosts[node].vault, 0, 0));
        if (!attempt("remove liquidity", node, closes ? EXIT : COLLECT_FEES, s)) return;
        uint256 proceeds = creditSurplus(node, pool.token0, true) + creditSurplus(node, pool.token1, true);
        if (closes) closed(node, proceeds);
    }

    /// Pushes the price up to half again beyond the band, acts, and trades back.
    function thiefSandwiches() internal {
        (bool zeroForOne, uint256 amount) = (oneIn(2), 1 + roll(150 * USD));
        Pool memory p = pool;
        vm.prank(trader);
        uint256 got = seeder.swap(p, zeroForOne, amount);
        uint256 action = roll(4);
        if (action < 2) thiefSwaps();
        if (action == 2) thiefAddsLiquidity();
        if (action == 3) thiefRemovesLiquidity();
        trade(!zeroForOne, got + 1);
    }

    function position(uint256 node) internal view returns (PositionView memory) {
        (, NodeView[] memory nodes) = lens.readTree(1, uint32(node), 1);
        return nodes[0].position;
    }

    function attempt(string memory route, uint256 node, uint8 capability, SignedIntent memory s)
        private
        returns (bool)
    {
        ++tried[route];
        try controller.execute(s) {
            worked(route, node, capability, s.intent.key);
            return true;
        } catch {
            return false;
        }
    }

    function worked(string memory route, uint256 node, uint8 capability, bytes32 key) private {
        ++succeeded[route];
        requireMayAct(node, capability, key);
        (lastNode, lastKey) = (node, key);
    }

    function anyKey(uint256 node) private returns (bytes32) {
        return node == lastNode && oneIn(3) ? lastKey : fresh();
    }

    function keyed(uint256 node, SignedIntent memory s) private returns (SignedIntent memory) {
        return underKey(s, anyKey(node));
    }

    function attach(SignedIntent memory s, Approval memory a) private returns (bool genuine) {
        (s.approval, genuine) = anyApproval(a);
    }

    /// None, a real one, one that the thief signed, or the owner's for something else.
    function anyApproval(Approval memory a) private returns (bytes memory packed, bool genuine) {
        uint256 kind = roll(8);
        if (kind == 0) return ("", false);
        if (kind == 1) return (signApproval(agentKey[root], a), false);
        if (kind == 2) a.route = (a.route + 1) % 4;
        if (kind == 3) a.amount += 1;
        if (kind == 4) a.key = fresh();
        return (signApproval(OWNER_KEY, a), kind > 4);
    }

    function handDown(uint256 node, uint256 child, address asset, uint256 amount) private {
        requireWithinLimits(node, asset, amount, true);
        assertEq(limitIn(mandateOf(child), asset).asset, asset, "the child may not hold the asset");
        debit(node, asset, amount);
        credit(child, asset, amount, true);
    }

    function paid(uint256 node, address asset, address to, uint256 amount, bool approved) private {
        requireListed(node, to);
        requireWithinLimits(node, asset, amount, approved);
        debit(node, asset, amount);
        for (uint256 i; i < ghosts.length; ++i) {
            if (ghosts[i].vault == to) credit(i, asset, amount, false);
        }
    }

    function invest(uint256 node, address token, uint256 maximum, uint256 fees, bool approved) private {
        requireWithinLimits(node, token, maximum, approved);
        credit(node, token, fees, true);
        uint256 amount = purse(node, token).balance - balance(token, ghosts[node].vault);
        assertLe(amount, maximum, "deposited more than the maximum");
        debit(node, token, amount);
        ghosts[node].invested += amount;
    }

    function closed(uint256 node, uint256 proceeds) private {
        requireFairReturn(ghosts[node].invested, proceeds);
        ghosts[node].invested = 0;
    }
}
