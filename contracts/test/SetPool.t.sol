// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./support/Markets.sol";

contract SetPoolTest is Markets {
    function test_readsBack() public {
        pool = Pool(pool.manager, pool.token0, pool.token1, 999_999, 32_767, -32_767, 65_534);
        setPool(pool);
        assertEq(abi.encode(treeView(root).pool), abi.encode(pool));
    }

    function test_invalidPools() public {
        for (uint256 flaw; flaw < 10; ++flaw) {
            Pool memory p = pool;
            if (flaw == 0) p.manager = shop;
            if (flaw == 1) p.token1 = p.token0;
            if (flaw == 2) p.fee = 1_000_000;
            if (flaw == 3) p.tickSpacing = 0;
            if (flaw == 4) (p.tickSpacing, p.tickLower, p.tickUpper) = (32_768, 0, 32_768);
            if (flaw == 5) p.tickLower = p.tickUpper;
            if (flaw == 6) p.tickLower = -205;
            if (flaw == 7) p.tickUpper = 205;
            if (flaw == 8) (p.tickSpacing, p.tickLower) = (1, -887_272);
            if (flaw == 9) (p.tickSpacing, p.tickUpper) = (1, 887_272);
            vm.expectRevert(IErrors.InvalidPool.selector);
            setPool(p);
        }
    }

    function test_tokensAreAssetsOfTheTree() public {
        pool.token0 = address(0);
        vm.expectRevert(abi.encodeWithSelector(IErrors.UnknownAsset.selector, 0));
        setPool(pool);
    }

    function test_tokensStayWhilePositionsAreOpen() public {
        run(opening(root, USD, USD));
        (pool.token0, pool.token1) =
            address(usdc) < address(usdt) ? (address(usdc), address(usdt)) : (address(usdt), address(usdc));
        vm.expectRevert(abi.encodeWithSelector(IErrors.PositionsOpen.selector, 1));
        setPool(pool);
        run(closing(root, 0, 0));
        setPool(pool);
    }

    function test_nothingTradesWithoutAPool() public {
        address other = createTree(mandate(), USD);
        refuses(swapping(other, address(usdc), USD, 0), abi.encodeWithSelector(IErrors.NoPool.selector, 2));
        refuses(opening(other, USD, USD), abi.encodeWithSelector(IErrors.NoPool.selector, 2));
        vm.expectRevert(abi.encodeWithSelector(IErrors.NoPool.selector, 2));
        quoter().quoteSwap(2, address(usdc), USD);
    }
}
