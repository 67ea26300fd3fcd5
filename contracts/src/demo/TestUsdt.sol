// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

/// Behaves like Tether where that is awkward: it returns no values and can freeze an account. Anyone may mint and
/// freeze, so it is for local chains only.
contract TestUsdt {
    uint256 public totalSupply;
    mapping(address account => uint256) public balanceOf;
    mapping(address owner => mapping(address spender => uint256)) public allowance;
    mapping(address account => bool) public frozen;

    event Transfer(address indexed from, address indexed to, uint256 value);
    event Approval(address indexed owner, address indexed spender, uint256 value);

    function mint(address to, uint256 amount) external {
        totalSupply += amount;
        balanceOf[to] += amount;
        emit Transfer(address(0), to, amount);
    }

    /// A frozen account can neither send nor receive.
    function setFrozen(address account, bool isFrozen) external {
        frozen[account] = isFrozen;
    }

    function approve(address spender, uint256 amount) external {
        allowance[msg.sender][spender] = amount;
        emit Approval(msg.sender, spender, amount);
    }

    function transfer(address to, uint256 amount) external {
        _move(msg.sender, to, amount);
    }

    function transferFrom(address from, address to, uint256 amount) external {
        require(allowance[from][msg.sender] >= amount, "USDT: allowance too low");
        allowance[from][msg.sender] -= amount;
        _move(from, to, amount);
    }

    function name() external pure returns (string memory) {
        return "Test Tether USD";
    }

    function symbol() external pure returns (string memory) {
        return "USDT";
    }

    function decimals() external pure returns (uint8) {
        return 6;
    }

    function _move(address from, address to, uint256 amount) private {
        require(!frozen[from] && !frozen[to], "USDT: account frozen");
        require(balanceOf[from] >= amount, "USDT: balance too low");
        balanceOf[from] -= amount;
        balanceOf[to] += amount;
        emit Transfer(from, to, amount);
    }
}
