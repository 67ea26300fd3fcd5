// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

// Everything that the contracts and the daemon must agree on. The daemon compiles this same file, so it has no
// imports, constants or function bodies.
//
// Amounts are raw token units and times are Unix seconds. A deadline or expiry is exclusive: it has passed once
// `block.timestamp >= it`. Amount limits are inclusive. In a `uint96` limit, the largest value means "not set".
// A node is named by its vault, because a reorg can renumber trees and indexes but never moves a vault.

/// One asset's limits in a mandate.
struct Limit {
    address asset;
    /// The most that one action may move, delegation included. Zero lets the vault hold the asset but not move it.
    uint96 maxPerAction;
    /// A payment, swap or deposit of liquidity above this needs the owner's approval.
    uint96 approvalAbove;
    /// What the schedule frees each day in this one vault. Children do not inherit it.
    uint96 perDay;
}

/// What a node may do. An action must pass the mandate of the node and of every ancestor.
struct Mandate {
    /// Bits, lowest first: delegate, pay, swap, lpManage, collectFees, exit, restrict, reclaim.
    uint8 capabilities;
    uint40 expiresAt;
    /// The allowed assets, at most four.
    Limit[] limits;
    /// When false, `payees` is empty and this node adds no payee rule. When true, an empty list allows nobody.
    bool listsPayees;
    address[] payees;
}

/// What an intent does. Its `params` are `abi.encode` of the one struct named here.
enum Action {
    // SpawnParams; needs delegate
    Spawn,
    // TransferParams, to a direct child; needs delegate
    Allocate,
    // TransferParams; needs pay
    Pay,
    // TightenParams; needs restrict
    Tighten,
    // RevokeParams; needs restrict
    Revoke,
    // ReclaimParams; needs reclaim
    Reclaim,
    // SwapParams; needs swap
    Swap,
    // AddLiquidityParams, without a position; needs lpManage
    OpenPosition,
    // AddLiquidityParams, with a position; needs lpManage
    IncreasePosition,
    // RemoveLiquidityParams; needs collectFees
    CollectFees,
    // RemoveLiquidityParams; needs exit
    ClosePosition
}

/// EIP-712, signed by the vault's agent, in the domain ("Companion", "1", chain id, controller).
struct Intent {
    address vault;
    uint32 epoch;
    bytes32 key;
    uint40 deadline;
    /// An `Action`.
    uint8 action;
    bytes params;
}

/// An intent as anyone may relay it.
struct SignedIntent {
    Intent intent;
    /// The agent's r, s, v.
    bytes signature;
    /// Empty, or the approval's expiry (5 bytes) followed by the owner's signature.
    bytes approval;
}

/// Creates a child and funds it. The amount may be zero.
struct SpawnParams {
    /// `[a-z][a-z0-9-]{0,30}`, left-aligned and padded with zeros; unique among siblings for ever.
    bytes32 label;
    address agent;
    address asset;
    uint256 amount;
    Mandate mandate;
}

/// Moves tokens out of the acting vault.
struct TransferParams {
    address to;
    address asset;
    uint256 amount;
}

/// Replaces the mandate of the acting node or a descendant with one that is no wider.
struct TightenParams {
    address target;
    Mandate mandate;
}

/// Ends a descendant, and so its subtree, for good.
struct RevokeParams {
    address target;
}

/// Closes the positions of these descendants and moves all their tree assets to the acting vault.
struct ReclaimParams {
    address[] targets;
}

/// Swaps exactly `amountIn` in the tree's pool.
struct SwapParams {
    address tokenIn;
    uint256 amountIn;
    uint256 minAmountOut;
}

/// Adds liquidity over the tree's tick range. Limits apply to the two maxima.
struct AddLiquidityParams {
    uint256 maxAmount0;
    uint256 maxAmount1;
    /// Zero means as much as the maxima buy.
    uint128 liquidity;
}

/// Takes fees, or the whole position, back into the vault.
struct RemoveLiquidityParams {
    uint256 minAmount0Out;
    uint256 minAmount1Out;
}

/// EIP-712, signed by the vault's agent to pay by EIP-3009. The authorization's nonce is the operation key.
///
/// The vault's ERC-1271 signature is packed: 0x01, to (20 bytes), value (12), validAfter (5), validBefore (5),
/// nonce (32), the agent's r, s, v (65), and then the same optional bytes as `SignedIntent.approval`.
struct Authorization {
    /// The token's digest of the `TransferWithAuthorization`.
    bytes32 digest;
    uint32 epoch;
}

/// The way by which approved money leaves.
enum Route {
    X402,
    Transfer,
    Swap,
    Liquidity
}

/// EIP-712, signed by the owner (an EOA or an ERC-1271 wallet) for one action above `approvalAbove`.
struct Approval {
    address vault;
    uint32 epoch;
    bytes32 key;
    /// A `Route`.
    uint8 route;
    /// For liquidity, the pool's first token.
    address asset;
    /// Zero for swaps and liquidity.
    address payee;
    /// Exactly the action's amount; for liquidity, `maxAmount0`.
    uint256 amount;
    /// A swap's `minAmountOut`, liquidity's `maxAmount1`, otherwise zero.
    uint256 counterAmount;
    uint40 expiry;
}

/// An EIP-2612 permit for the controller. With a zero deadline, an existing allowance is used.
struct Permit {
    uint256 deadline;
    uint8 v;
    bytes32 r;
    bytes32 s;
}

/// A tree to create. Its root vault's address follows from the owner and `salt`, so a repeat reverts.
struct NewTree {
    bytes32 salt;
    bytes32 label;
    address operator;
    /// The EIP-3009 token, in which `capitalLimit` and `funding` are counted.
    address token;
    uint96 capitalLimit;
    uint256 funding;
    Mandate mandate;
    Permit permit;
}

/// A tree's Uniswap v4 pool, which has no hooks, and its price band.
struct Pool {
    address manager;
    address token0;
    address token1;
    uint24 fee;
    int24 tickSpacing;
    /// Swaps and deposits happen only inside this range, and positions span it.
    int24 tickLower;
    int24 tickUpper;
}

/// What an `Activity` records. `vault` is the acting node, or the node that the owner acted on.
enum ActivityKind {
    // counterparty: the operator
    Created,
    // counterparty: the owner
    Funded,
    // counterparty: the child
    Spawned,
    // counterparty: the child
    Allocated,
    // counterparty: the payee
    Paid,
    // counterparty: the target
    Tightened,
    // counterparty: the target
    Revoked,
    // counterparty: the vault that was emptied
    Reclaimed,
    // counterparty: the recipient; also each sweep of an exit
    Withdrawn,
    Paused,
    Resumed,
    MandateSet,
    // amount: the new limit
    CapitalLimitSet,
    // counterparty: the new operator
    Rebound,
    Exited,
    // an exit or a reclaim left a token, or with asset zero a position, behind; counterparty: the vault that has it
    SweepFailed,
    PoolSet,
    SwapSold,
    SwapBought,
    LiquidityAdded,
    LiquidityRemoved,
    FeesCollected
}

/// How one intent of a batch ended.
struct Outcome {
    bool succeeded;
    uint256 gasUsed;
    bytes revertData;
}

/// A one-use key of a payer.
struct Guard {
    address account;
    bytes32 key;
}

/// A tree as a whole. `root` is zero when there is no such tree.
struct TreeView {
    /// Trees are numbered from 1.
    uint32 number;
    address root;
    address owner;
    address operator;
    uint32 epoch;
    bool exited;
    uint32 nodeCount;
    uint64 createdBlock;
    uint96 capitalLimit;
    uint96 netDeposits;
    /// Every asset that the root's mandate has ever had, at most four. The first is the EIP-3009 token.
    address[] assets;
    /// `manager` is zero until the owner sets a pool.
    Pool pool;
    /// The ENS name that the owner bound, or empty.
    string ensName;
}

/// What a vault has of one asset.
struct Holding {
    uint256 balance;
    /// The part of the balance that `perDay` has freed; all of it without `perDay`.
    uint256 free;
}

/// A vault's liquidity; all zero without any.
struct PositionView {
    uint128 liquidity;
    uint256 amount0;
    uint256 amount1;
    uint256 fees0;
    uint256 fees1;
}

/// One node with its own flags and mandate, before those of its ancestors.
struct NodeView {
    /// The root is 0, and a parent's index is below its children's.
    uint32 index;
    uint32 parentIndex;
    address vault;
    address agent;
    bytes32 label;
    bool paused;
    bool revoked;
    /// Made in an earlier epoch, and so disabled. Never true of the root.
    bool superseded;
    Mandate mandate;
    /// In the order of `TreeView.assets`.
    Holding[] holdings;
    PositionView position;
}

/// Holds every tree. It has no admin and no upgrade path.
interface IController {
    /// One step of a tree's history. Every intent emits at least one with its key; the owner's actions have key zero.
    event Activity(
        uint32 indexed tree,
        address indexed vault,
        bytes32 indexed key,
        ActivityKind kind,
        address counterparty,
        address asset,
        uint256 amount
    );

    /// Runs one intent, or reverts.
    function execute(SignedIntent calldata signed) external;

    /// Runs each intent by itself, so that one that fails sinks no other. Reverts if the gas runs out.
    function executeBatch(SignedIntent[] calldata batch) external returns (Outcome[] memory outcomes);

    /// Trims what the vault may spend of each asset under `perDay` to one day's amount. Anyone may call it.
    function checkpoint(address vault) external;

    /// Creates and funds a tree of the caller's, and forwards the ether to the operator.
    function createTree(NewTree calldata tree) external payable returns (address root);

    /// Owner: deposits into the root, and forwards the ether to the operator. The amount may be zero.
    function fund(address root, address asset, uint256 amount, Permit calldata permit) external payable;

    /// Owner: takes tokens out of any vault.
    function withdraw(address vault, address asset, uint256 amount, address to) external;

    /// Owner: limits net deposits of the EIP-3009 token.
    function setCapitalLimit(address root, uint96 limit) external;

    /// Owner: replaces the root's mandate, wider or narrower.
    function setRootMandate(address root, Mandate calldata mandate) external;

    /// Owner: stops or resumes a node and its subtree.
    function setPaused(address vault, bool paused) external;

    /// Owner: ends a node below the root, and its subtree, for good.
    function revoke(address vault) external;

    /// Owner: starts a new epoch under another operator, and forwards the ether to it.
    function rebind(address root, address operator) external payable;

    /// Owner: fixes the pool and the price band.
    function setPool(address root, Pool calldata pool) external;

    /// Owner: stops the tree for good, closes the positions of up to `count` nodes from index `first`, and sends
    /// all that they hold of `tokens` to `to`. It may be called again.
    function exit(address root, address to, address[] calldata tokens, uint32 first, uint32 count) external;
}

/// Read-only views of the controller.
interface ILens {
    /// The tree and up to `count` of its nodes from index `first`. A token that reverts reads as a zero balance.
    function readTree(uint32 number, uint32 first, uint32 count)
        external
        view
        returns (TreeView memory tree, NodeView[] memory nodes);

    /// The tree and the nodes with these indices, each of which must exist.
    function readNodes(uint32 number, uint32[] calldata indices)
        external
        view
        returns (TreeView memory tree, NodeView[] memory nodes);

    /// The node that `labels` lead down to from `vault`, after its ancestors from the root on. Empty if there is none.
    function readLineage(address vault, bytes32[] calldata labels)
        external
        view
        returns (TreeView memory tree, NodeView[] memory nodes);

    /// Whether each key is used, in the controller or as an EIP-3009 nonce of `token`. Any account may be asked for.
    function readGuards(address token, Guard[] calldata guards) external view returns (bool[] memory used);

    /// The number of the tree that has this vault, or zero.
    function treeOfVault(address vault) external view returns (uint32 number);

    /// Up to `count` numbers, from position `first`, of the trees that the account owns or was ever operator of.
    function treesOf(address account, uint256 first, uint256 count) external view returns (uint32[] memory numbers);
}

/// The controller's record of positions.
interface IPositions {
    /// A vault's liquidity, and the pool and band that it was opened in.
    function positionOf(uint32 number, address vault) external view returns (uint128 liquidity, Pool memory pool);
}

/// Prices in the tree's pool, for `eth_call`. Outside the band they revert as the real action would.
interface IQuoter {
    /// What a swap of exactly `amountIn` would give now, and the pool's Q64.96 square-root price around it.
    function quoteSwap(uint32 tree, address tokenIn, uint256 amountIn)
        external
        returns (uint256 amountOut, uint160 sqrtPriceBefore, uint160 sqrtPriceAfter);

    /// The most liquidity that the maxima buy now, and what it costs.
    function quoteLiquidity(uint32 tree, uint256 maxAmount0, uint256 maxAmount1)
        external
        view
        returns (uint128 liquidity, uint256 amount0, uint256 amount1);
}

/// The ENSIP-10 wildcard resolver for every tree.
interface INameResolver {
    /// Names the tree. The caller must own both it and `name`, which is normalised. An empty name unbinds.
    function bind(address root, address registry, string calldata name) external;
}

/// Fills a pool on a test network. Tokens come from the caller by allowance.
interface IPoolSeeder {
    /// Initialises the pool at 1:1 if needed, and adds wide-range liquidity for good, for at most these amounts.
    function seed(Pool calldata pool, uint256 amount0, uint256 amount1) external;

    /// Trades as an outsider would, whatever the band.
    function swap(Pool calldata pool, bool zeroForOne, uint256 amountIn) external returns (uint256 amountOut);
}

/// Why the contracts refuse. `setBy` is the vault of the node whose mandate decided. A pool manager's own revert, and
/// a token's during a deposit, are passed on unchanged.
interface IErrors {
    // Who is asking

    error UnknownVault(address vault);
    error NotRoot(address vault);
    error NotOwner(address caller, address owner);
    error NotController(address caller);
    /// The vault has used this key, by either route.
    error KeyUsed(address vault, bytes32 key);
    /// Key zero marks the owner's actions.
    error ZeroKey();
    error DeadlinePassed(uint40 deadline);
    error WrongEpoch(uint32 given, uint32 current);
    error BadSignature(address agent);
    error UnknownAction(uint8 action);
    /// The ERC-1271 signature has the wrong kind or length.
    error MalformedAuthorization();
    /// The digest is not that of the `TransferWithAuthorization` in the signature.
    error WrongDigest(bytes32 given, bytes32 rebuilt);

    // Inactive nodes

    error TreeExited(uint32 tree);
    error NodePaused(address vault);
    error NodeRevoked(address vault);
    error NodeSuperseded(address vault);
    error NodeExpired(address vault, uint40 expiresAt);

    // Limits

    /// `capability` is the missing bit's mask.
    error CapabilityMissing(address setBy, uint8 capability);
    error AssetNotAllowed(address setBy, address asset);
    error AboveMaxPerAction(address setBy, address asset, uint256 limit, uint256 amount);
    error AbovePerDay(address vault, address asset, uint256 room, uint256 amount);
    error InsufficientBalance(address vault, address asset, uint256 balance, uint256 amount);
    error PayeeNotAllowed(address setBy, address payee);
    /// Address zero, or the vault that the money would leave.
    error InvalidRecipient(address to);
    error ApprovalRequired(address vault, bytes32 key);
    error ApprovalExpired(uint40 expiry);
    error BadApproval(address owner);
    error AboveCapitalLimit(uint256 limit, uint256 netDeposits, uint256 amount);

    // The shape of a tree

    error InvalidLabel(bytes32 label);
    /// The parent has had a child with this label, or the owner a tree with this salt.
    error VaultExists(address vault);
    error ZeroAgent();
    error TooDeep(uint256 maxDepth);
    error NotChild(address vault, address target);
    error NotDescendant(address vault, address target);
    error NoTargets();
    error RootNotRevocable(address root);

    // Mandates

    /// Not one of the tree's assets.
    error UnknownAsset(address asset);
    error DuplicateAsset(address asset);
    error TooManyAssets(uint256 max);
    error TooManyPayees(uint256 count, uint256 max);
    /// `payees` is not empty although `listsPayees` is false.
    error UnusedPayees();
    /// A new node would be expired from the start.
    error ExpiryPassed(uint40 expiresAt);
    error WiderCapabilities(address setBy, uint8 limit, uint8 asked);
    error WiderExpiry(address setBy, uint40 limit, uint40 asked);
    error WiderAssets(address setBy, address asset);
    error WiderMaxPerAction(address setBy, address asset, uint96 limit, uint96 asked);
    error WiderApprovalAbove(address setBy, address asset, uint96 limit, uint96 asked);
    error WiderPerDay(address setBy, address asset, uint96 limit, uint96 asked);
    error WiderPayees(address setBy, address payee);
    error PayeeListRemoved(address setBy);

    // Swaps and liquidity

    error NoPool(uint32 tree);
    error InvalidPool();
    /// The pool's two tokens cannot change while positions are open.
    error PositionsOpen(uint32 count);
    error NotInPool(address token);
    error ZeroAmount();
    /// Square-root prices in Q64.96. The price must be strictly between the bounds.
    error OutsideBand(uint160 price, uint160 lower, uint160 upper);
    /// The swap reached the edge of the band after `filled` of its input.
    error SwapLeavesBand(uint256 amountIn, uint256 filled);
    error OutputTooLow(address token, uint256 minimum, uint256 amount);
    error InputTooHigh(address token, uint256 maximum, uint256 amount);
    error PositionExists(address vault);
    error NoPosition(address vault);
    /// The owner has changed the pool or the band since the position was opened. It can still be closed.
    error PositionOutdated(address vault);
    /// A reclaim was relayed from inside another call to the pool manager.
    error PoolBusy();
    error UnexpectedCallback(address caller);

    // Names

    error InvalidName(string name);
    error NotNameOwner(address caller, bytes32 node);
    error WrongRegistry(address given, address expected);
    error UnsupportedRecord(bytes4 selector);

    // The outside world

    /// Not a contract, or for a tree's first asset, not an EIP-3009 token.
    error InvalidToken(address token);
    /// The token would not leave a vault that has enough of it. `reason` is what the token answered.
    error TransferRefused(address token, bytes reason);
    /// The token answered a deposit with false. OpenZeppelin raises it.
    error SafeERC20FailedOperation(address token);
    error AmountTooLarge(uint256 amount);
    error EtherRefused(address operator);
    /// A step failed with so little gas left that the gas limit may be the cause.
    error OutOfGas();
    error Reentered();
}
