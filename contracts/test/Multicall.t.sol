// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {Test} from "forge-std/Test.sol";

/// Multicall3's published ABI, declared apart from the stand-in so that a wrong selector fails a test.
interface IMulticall3 {
    struct Call {
        address target;
        bytes callData;
    }

    struct Call3 {
        address target;
        bool allowFailure;
        bytes callData;
    }

    struct Result {
        bool success;
        bytes returnData;
    }

    function aggregate(Call[] calldata calls) external payable returns (uint256, bytes[] memory);
    function tryAggregate(bool requireSuccess, Call[] calldata calls) external payable returns (Result[] memory);
    function aggregate3(Call3[] calldata calls) external payable returns (Result[] memory);
    function getEthBalance(address account) external view returns (uint256);
    function getBlockNumber() external view returns (uint256);
    function getCurrentBlockTimestamp() external view returns (uint256);
    function getBasefee() external view returns (uint256);
    function getChainId() external view returns (uint256);
}

contract MulticallTest is Test {
    IMulticall3 private constant MULTICALL = IMulticall3(0xcA11bde05977b3631167028862bE2a173976CA11);

    uint256 private total;

    error ZeroAmount();

    function setUp() public {
        vm.etch(address(MULTICALL), deployCode("TestMulticall.sol:TestMulticall").code);
    }

    /// The target of the aggregated calls.
    function addAmount(uint256 amount) external returns (uint256) {
        if (amount == 0) revert ZeroAmount();
        return total += amount;
    }

    function test_aggregate3RevertsOnlyForARequiredCall() public {
        IMulticall3.Call3[] memory calls = new IMulticall3.Call3[](3);
        calls[0] = IMulticall3.Call3({target: address(this), allowFailure: false, callData: encodeAddition(2)});
        calls[1] = IMulticall3.Call3({target: address(this), allowFailure: true, callData: encodeAddition(0)});
        calls[2] = IMulticall3.Call3({target: address(this), allowFailure: false, callData: encodeAddition(3)});
        IMulticall3.Result[] memory results = MULTICALL.aggregate3(calls);
        assertTrue(results[0].success);
        assertFalse(results[1].success);
        assertEq(results[1].returnData, abi.encodeWithSelector(ZeroAmount.selector));
        assertEq(results[2].returnData, abi.encode(5));

        calls[1].allowFailure = false;
        vm.expectRevert("Multicall3: call failed");
        MULTICALL.aggregate3(calls);
    }

    function test_aggregateRequiresSuccessAndTryAggregateOnlyOnRequest() public {
        IMulticall3.Call[] memory calls = new IMulticall3.Call[](1);
        calls[0] = IMulticall3.Call({target: address(this), callData: encodeAddition(2)});
        (uint256 blockNumber, bytes[] memory returnData) = MULTICALL.aggregate(calls);
        assertEq(blockNumber, block.number);
        assertEq(returnData[0], abi.encode(2));

        calls[0].callData = encodeAddition(0);
        assertFalse(MULTICALL.tryAggregate(false, calls)[0].success);
        vm.expectRevert("Multicall3: call failed");
        MULTICALL.tryAggregate(true, calls);
        vm.expectRevert("Multicall3: call failed");
        MULTICALL.aggregate(calls);
    }

    function test_gettersReadTheBlockAndBalances() public {
        vm.deal(address(0xface), 7);
        vm.roll(11);
        vm.warp(13);
        vm.fee(17);
        vm.chainId(19);
        assertEq(MULTICALL.getEthBalance(address(0xface)), 7);
        assertEq(MULTICALL.getBlockNumber(), 11);
        assertEq(MULTICALL.getCurrentBlockTimestamp(), 13);
        assertEq(MULTICALL.getBasefee(), 17);
        assertEq(MULTICALL.getChainId(), 19);
    }

    function encodeAddition(uint256 amount) private view returns (bytes memory) {
        return abi.encodeCall(this.addAmount, (amount));
    }
}
