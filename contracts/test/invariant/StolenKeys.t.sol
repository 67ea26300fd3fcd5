// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {console} from "forge-std/console.sol";

import "./Thief.sol";

/// Every step checks what the chain accepted against the model, and the invariant checks what it left behind.
contract StolenKeysTest is Thief {
    uint256 private constant MAX_NODES = 14;

    function setUp() public override {
        super.setUp();
        addGhost(root, 0, mandate());
        for (uint256 i; i < 3; ++i) {
            credit(0, assets()[i], 100 * USD, true);
        }

        bytes4[] memory selectors = new bytes4[](1);
        selectors[0] = this.step.selector;
        targetContract(address(this));
        targetSelector(FuzzSelector(address(this), selectors));
    }

    function step(uint256 entropy) public {
        seed ^= entropy;
        uint256 n = roll(100);
        if (n < 12 && ghosts.length < MAX_NODES) thiefSpawns();
        else if (n < 26) thiefAllocates();
        else if (n < 38) thiefPays();
        else if (n < 50) thiefSettles();
        else if (n < 55) thiefTightens();
        else if (n < 56) thiefRevokes();
        else if (n < 60) thiefReclaims();
        else if (n < 65) thiefSwaps();
        else if (n < 70) thiefAddsLiquidity();
        else if (n < 73) thiefRemovesLiquidity();
        else if (n < 82) thiefSandwiches();
        else if (n < 88) skip(roll(30 hours));
        else if (n < 91) checkpoint();
        else if (n < 92) donate();
        else ownerActs();
    }

    function invariant_chainMatchesTheModelAndTokensAreConserved() public {
        (, NodeView[] memory nodes) = lens.readTree(1, 0, type(uint32).max);
        assertEq(nodes.length, ghosts.length);
        for (uint256 i; i < nodes.length; ++i) {
            assertEq(abi.encode(nodes[i].mandate), ghosts[i].mandate, "mandate");
        }
        for (uint256 slot; slot < 3; ++slot) {
            address asset = assets()[slot];
            uint256 total = balance(asset, owner) + balance(asset, trader) + balance(asset, pool.manager)
                + balance(asset, shop) + balance(asset, thief);
            for (uint256 i; i < nodes.length; ++i) {
                Purse storage p = purse(i, asset);
                assertEq(nodes[i].holdings[slot].balance, p.balance, "balance");
                assertEq(nodes[i].holdings[slot].free, p.scheduled ? lower(p.balance, p.room) : p.balance, "free");
                total += p.balance;
            }
            assertEq(total, IToken(asset).totalSupply(), "tokens went elsewhere");
        }
    }

    /// Exit recovers all that is left.
    function afterInvariant() public {
        uint256 held;
        uint256 invested;
        for (uint256 i; i < ghosts.length; ++i) {
            held += purse(i, address(usdc)).balance + purse(i, address(usdt)).balance + purse(i, address(demo)).balance;
            invested += ghosts[i].invested;
        }
        exit();
        requireFairReturn(
            invested, usdc.balanceOf(stranger) + usdt.balanceOf(stranger) + demo.balanceOf(stranger) - held
        );
        for (uint256 i; i < ghosts.length; ++i) {
            address vault = ghosts[i].vault;
            assertEq(usdc.balanceOf(vault) + usdt.balanceOf(vault) + demo.balanceOf(vault) + position(i).liquidity, 0);
        }
    }

    /// The invariants would hold trivially for a thief who never got anything through. `-vv` prints the counts.
    function test_everyRouteIsOftenAcceptedAndOftenRefused() public {
        string[10] memory routes = [
            "spawn",
            "allocate",
            "pay",
            "x402",
            "tighten",
            "revoke",
            "reclaim",
            "swap",
            "add liquidity",
            "remove liquidity"
        ];
        uint256[10] memory attempts;
        uint256[10] memory successes;
        for (uint256 round; round < 6; ++round) {
            uint256 snapshot = vm.snapshotState();
            for (uint256 i; i < 250; ++i) {
                this.step(round);
            }
            invariant_chainMatchesTheModelAndTokensAreConserved();
            afterInvariant();
            for (uint256 i; i < routes.length; ++i) {
                attempts[i] += tried[routes[i]];
                successes[i] += succeeded[routes[i]];
            }
            vm.revertToState(snapshot);
        }
        for (uint256 i; i < routes.length; ++i) {
            console.log("%s: %d of %d", routes[i], successes[i], attempts[i]);
            assertGt(successes[i] * 5, attempts[i], routes[i]);
            assertLt(successes[i] * 10, attempts[i] * 9, routes[i]);
        }
    }

    function ownerActs() private {
        (uint256 n, uint256 node, address asset) = (roll(40), anyNode(), anyAsset());
        if (n < 10) {
            uint256 amount = roll(20 * USD);
            fund(root, asset, amount);
            credit(0, asset, amount, true);
        } else if (n < 16) {
            uint256 amount = roll(purse(node, asset).balance / 2 + 1);
            vm.prank(owner);
            controller.withdraw(ghosts[node].vault, asset, amount, owner);
            debit(node, asset, amount);
        } else if (n < 28) {
            Mandate memory m = narrowed(mandate());
            setRootMandate(m);
            setMandate(0, m);
        } else if (n < 38) {
            ghosts[node].paused = node != 0 && oneIn(2);
            setPaused(ghosts[node].vault, ghosts[node].paused);
        } else if (n == 38 && node != 0) {
            vm.prank(owner);
            controller.revoke(ghosts[node].vault);
            ghosts[node].revoked = true;
        } else if (oneIn(2)) {
            // The thief gets the new key too.
            rebind();
        }
    }

    function checkpoint() private {
        uint256 node = anyNode();
        controller.checkpoint(ghosts[node].vault);
        for (uint256 i; i < 3; ++i) {
            Purse storage p = purse(node, assets()[i]);
            p.room = lower(p.room, p.perDay);
        }
    }

    function donate() private {
        (uint256 node, uint256 amount) = (anyNode(), roll(5 * USD));
        usdc.mint(ghosts[node].vault, amount);
        credit(node, address(usdc), amount, false);
    }
}
