// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import "./World.sol";

/// Adds a USDC and DEMO-USD pool on the real pool manager, with 10,000 of each, and a band of about 2% either way.
abstract contract Markets is World {
    IPoolSeeder internal seeder;
    Pool internal pool;
    address internal trader = makeAddr("trader");

    function setUp() public virtual override {
        super.setUp();
        (address token0, address token1) = usdcFirst() ? (address(usdc), address(demo)) : (address(demo), address(usdc));
        pool = Pool(ThirdParty.poolManager(), token0, token1, 3000, 10, -200, 200);
        seeder = IPoolSeeder(deployCode("PoolSeeder.sol:PoolSeeder"));
        endow(trader, address(seeder));
        vm.prank(trader);
        seeder.seed(pool, 10_000 * USD, 10_000 * USD);
        setPool(pool);
    }

    function usdcFirst() internal pure virtual returns (bool) {
        return true;
    }

    function deployDemoUsd() internal override returns (address token) {
        do {
            token = super.deployDemoUsd();
        } while ((address(usdc) < token) != usdcFirst());
    }

    function setPool(Pool memory p) internal {
        vm.prank(owner);
        controller.setPool(root, p);
    }

    /// An outsider's trade. 150 leaves the band.
    function trade(bool zeroForOne, uint256 amount) internal {
        Pool memory p = pool;
        vm.prank(trader);
        seeder.swap(p, zeroForOne, amount);
    }

    function quoter() internal view returns (IQuoter) {
        return IQuoter(address(lens));
    }

    function swapping(address vault, address tokenIn, uint256 amount, uint256 minimum)
        internal
        returns (SignedIntent memory)
    {
        return intent(vault, Action.Swap, abi.encode(SwapParams(tokenIn, amount, minimum)));
    }

    function opening(address vault, uint256 max0, uint256 max1) internal returns (SignedIntent memory) {
        return intent(vault, Action.OpenPosition, abi.encode(AddLiquidityParams(max0, max1, 0)));
    }

    function increasing(address vault, uint256 max0, uint256 max1) internal returns (SignedIntent memory) {
        return intent(vault, Action.IncreasePosition, abi.encode(AddLiquidityParams(max0, max1, 0)));
    }

    function collecting(address vault, uint256 min0, uint256 min1) internal returns (SignedIntent memory) {
        return intent(vault, Action.CollectFees, abi.encode(RemoveLiquidityParams(min0, min1)));
    }

    function closing(address vault, uint256 min0, uint256 min1) internal returns (SignedIntent memory) {
        return intent(vault, Action.ClosePosition, abi.encode(RemoveLiquidityParams(min0, min1)));
    }

    /// A child of the root with 20 of both pool tokens.
    function provider(bytes32 label, Mandate memory m) internal returns (address child) {
        child = spawn(root, label, 20 * USD, m);
        run(allocating(root, child, address(demo), 20 * USD));
    }
}
