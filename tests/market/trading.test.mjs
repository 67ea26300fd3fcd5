// Swaps and liquidity in Uniswap's real PoolManager.
import assert from "node:assert/strict";
import { erc20Abi, getAddress, parseAbi, parseEventLogs } from "viem";
import { contracts, submitDecision, startCompanion, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { startBehindProxy, crashAtBroadcast } from "../support/proxied.mjs";

const chain = await startDevnet();
const manager = chain.network.poolManager;
const trader = chain.createWallet(1);
const DEMO = contracts.DemoUsd.address;
const SWAP = { operationKey: "swap", tokenIn: "USDC", amountIn: "10000", minAmountOut: "9000" };
const POOL_EVENTS = parseAbi([
  "event ModifyLiquidity(bytes32 indexed id, address indexed sender, int24, int24, int256 liquidityDelta, bytes32)",
  "event Swap(bytes32 indexed id, address indexed sender, int128, int128, uint160, uint128 liquidity, int24, uint24)",
]);

const getBalances = (vault, tokens = [chain.usdc, DEMO]) =>
  Promise.all(tokens.map((it) => chain.getBalance(vault, it)));
const getPool = async (app) => (await chain.readTree((await app.getNode()).vault)).tree.pool;
const getEventArgument = (logs, eventName, index) => {
  const [{ args }] = parseEventLogs({ abi: POOL_EVENTS, logs, eventName });
  return args[index];
};

/** Returns the pool manager's net outflow of each of `tokens` in an operation's transaction. */
async function getPoolNetOutflows({ transactionHash }, tokens) {
  const { logs } = await chain.owner.getTransactionReceipt({ hash: transactionHash });
  const transfers = parseEventLogs({ abi: erc20Abi, logs, eventName: "Transfer" });
  const getSignedAmount = ({ from, to, value }) => (from === manager ? value : 0n) - (to === manager ? value : 0n);
  const sumNetOutflow = (token) =>
    transfers
      .filter(({ address }) => getAddress(address) === token)
      .reduce((sum, { args }) => sum + getSignedAmount(args), 0n);
  return { amounts: tokens.map(sumNetOutflow), logs };
}

/** Sells `amount` of `token` to the pool from an account outside the tree. */
async function sellAsOutsider(pool, token, amount) {
  if (token !== chain.usdc)
    await trader.sendCall({ ...contracts.DemoUsd, address: token }, "faucet", [trader.address, amount]);
  await trader.sendCall(chain.getToken(token), "approve", [contracts.PoolSeeder.address, amount]);
  return trader.sendCall(contracts.PoolSeeder, "swap", [pool, token === pool.token0, amount]);
}

/**
 * Configures a new, seeded pool of USDC and a copy of DEMO-USD at `address`, and funds the tree with 10 of that token.
 */
async function createPool(app, address) {
  const token = { ...contracts.DemoUsd, address };
  await chain.callRpc("anvil_setCode", address, await chain.owner.getCode({ address: DEMO }));
  const [token0, token1] = BigInt(address) < BigInt(chain.usdc) ? [address, chain.usdc] : [chain.usdc, address];
  const pool = { ...(await getPool(app)), token0, token1 };
  const [depth, { vault }] = [parseUsdc("10000"), await app.getNode()];
  await trader.sendCall(token, "faucet", [trader.address, depth]);
  await trader.sendCall(token, "faucet", [vault, parseUsdc("10")]);
  for (const it of [token0, token1])
    await trader.sendCall(chain.getToken(it), "approve", [contracts.PoolSeeder.address, depth]);
  await trader.sendCall(contracts.PoolSeeder, "seed", [pool, depth, depth]);
  await app.runOwnerAction("mandate", { maxPerAction: { [address]: parseUsdc("100") } });
  await chain.owner.sendCall(contracts.Controller, "setPool", [vault, pool]);
  await app.syncWithChain();
  return pool;
}

test("a node with pay and swap buys a result and swaps within its caps, and cannot swap back", async () => {
  const app = await startCompanion(chain);
  const { vault } = await app.createChild("trader", "10 USDC", {
    capabilities: ["pay", "swap"],
    allowedAssets: ["USDC", "DEMO-USD"],
    maxPerAction: { USDC: "10000", "DEMO-USD": "0" },
  });
  const as = "trader";
  await app.callUntilConfirmed("purchaseService", { as, serviceId: "research", maxAmount: "0.01 USDC" });
  const quote = await app.callSuccessfully("quoteSwap", { as, tokenIn: "USDC", amountIn: "10000" });
  const { amountOut } = await app.callUntilConfirmed("swap", { ...SWAP, nodeId: as });
  assert.equal(amountOut, quote.amountOut);

  const back = { as, operationKey: "back", tokenIn: "DEMO-USD", amountIn: amountOut, minAmountOut: "9000" };
  assert.match((await app.callExpectingError("MANDATE_LIMIT", "swap", back)).message, /0 DEMO-USD.*"trader"/);
  await app.callExpectingError("MANDATE_LIMIT", "swap", { ...SWAP, as, operationKey: "more", amountIn: "10001" });
  const deposit = { as, operationKey: "deposit", maxAmount0: "1", maxAmount1: "1" };
  assert.match((await app.callExpectingError("MANDATE_LIMIT", "openPosition", deposit)).message, /lpManage/);
  assert.deepEqual(await getBalances(vault), [parseUsdc("9.98"), BigInt(amountOut)]);
});

test("a minimum is never lowered, and one far below the quote is refused as a mistake", async () => {
  const app = await startCompanion(chain);
  await app.callExpectingError("MARKET_LIMIT", "swap", { ...SWAP, minAmountOut: "10000" });
  for (const minAmountOut of ["0", "9"]) {
    assert.match(
      (await app.callExpectingError("INVALID_ARGUMENT", "swap", { ...SWAP, minAmountOut })).message,
      /far below/,
    );
  }
  await app.callExpectingError("INVALID_ARGUMENT", "swap", { ...SWAP, tokenIn: "USDT" });
  await app.callExpectingError("INVALID_ARGUMENT", "swap", { ...SWAP, deadline: 1 });
  assert.deepEqual(await getBalances((await app.getNode()).vault), [parseUsdc("100"), 0n]);
});

test("perDay and approvalAbove apply to what goes in", async () => {
  const app = await startCompanion(chain);
  const limits = { capabilities: ["swap"], perDay: { USDC: "25000" }, approvalAbove: { USDC: "10000" } };
  const { vault } = await app.createChild("trader", "1 USDC", limits);
  await app.callUntilConfirmed("swap", { ...SWAP, as: "trader" });
  const large = { ...SWAP, as: "trader", operationKey: "large", amountIn: "15000" };
  await submitDecision(app, (await app.runOperation("awaiting_approval", "swap", large)).approvalId);
  await app.callUntilConfirmed("swap", large);
  const refusal = await app.callExpectingError("MANDATE_LIMIT", "swap", {
    ...SWAP,
    as: "trader",
    operationKey: "last",
  });
  assert.match(refusal.message, /perDay/);
  assert.equal(await chain.getBalance(vault), parseUsdc("0.975"));
});

test("a retried swap runs once", async () => {
  const app = await startCompanion(chain);
  const results = await Promise.all(Array.from({ length: 10 }, () => app.callUntilConfirmed("swap", SWAP)));
  await app.restart();
  results.push(await app.callUntilConfirmed("swap", SWAP));
  await app.callExpectingError("OPERATION_CONFLICT", "swap", { ...SWAP, minAmountOut: "9001" });
  const [sold, bought] = await getBalances((await app.getNode()).vault);
  assert.equal(sold, parseUsdc("99.99"));
  assert.deepEqual(new Set(results.map(({ amountOut }) => amountOut)), new Set([String(bought)]));
});

for (const [moment, reachesChain] of [
  ["before", false],
  ["after", true],
]) {
  test(`a swap runs once when the daemon is killed just ${moment} its transaction reaches the chain`, async () => {
    const { app, proxy } = await startBehindProxy(chain);
    const { vault } = await app.getNode();
    const crash = crashAtBroadcast({ app, proxy }, { reachesChain });
    await assert.rejects(app.callTool("swap", SWAP));
    await crash;

    await app.start();
    const { amountOut, replayed } = await app.callUntilConfirmed("swap", SWAP);
    assert.equal(replayed, true);
    assert.deepEqual(await getBalances(vault), [parseUsdc("99.99"), BigInt(amountOut)]);
  });
}

for (const [side, address] of [
  ["token0", getAddress(`0x${"e1".repeat(20)}`)],
  ["token1", getAddress(`0x${"01".repeat(20)}`)],
]) {
  test(`with USDC as ${side}, a position opens, grows, earns, collects and closes, to the unit`, async () => {
    const app = await startCompanion(chain);
    const pool = await createPool(app, address);
    assert.equal(pool[side], chain.usdc);
    const [tokens, { vault }] = [[pool.token0, pool.token1], await app.getNode()];
    const getPosition = async () => (await app.getNode()).position;
    const getAmountPair = (fields, name) => [BigInt(fields[`${name}0`]), BigInt(fields[`${name}1`])];

    /** The result, the pool's transfers and the vault's balances must agree. */
    async function runAndVerify(tool, args, sign) {
      const before = await getBalances(vault, tokens);
      const result = await app.callUntilConfirmed(tool, args);
      const { amounts, logs } = await getPoolNetOutflows(result, tokens);
      const changes = (await getBalances(vault, tokens)).map((after, index) => after - before[index]);
      assert.deepEqual(changes, amounts, tool);
      assert.deepEqual(
        getAmountPair(result, "amount"),
        amounts.map((amount) => sign * amount),
        tool,
      );
      return { amounts, liquidity: getEventArgument(logs, "ModifyLiquidity", 4) };
    }

    const opened = await runAndVerify("openPosition", { maxAmount0: "4000000", maxAmount1: "5000000" }, -1n);
    assert.ok(
      -opened.amounts[0] <= parseUsdc("4") && -opened.amounts[0] >= parseUsdc("4") - 1n,
      "the scarcer token is used up",
    );
    const added = await runAndVerify(
      "increasePosition",
      { maxAmount0: "999999", maxAmount1: "999999", liquidity: "777" },
      -1n,
    );
    const liquidity = opened.liquidity + added.liquidity;
    assert.deepEqual([added.liquidity, (await getPosition()).liquidity], [777n, String(liquidity)]);

    const volume = parseUsdc("50");
    const earned = [];
    for (const token of tokens) {
      const total = getEventArgument((await sellAsOutsider(pool, token, volume)).logs, "Swap", 5);
      earned.push((((volume * BigInt(pool.fee)) / 1_000_000n) * liquidity) / total);
    }
    await app.syncWithChain();
    const fees = getAmountPair(await getPosition(), "fees");
    for (const [index, fee] of fees.entries())
      assert.ok(fee > 0n && (fee - earned[index]) ** 2n <= 1n, `${fees} ${earned}`);
    assert.deepEqual((await runAndVerify("collectFees", {}, 1n)).amounts, fees);

    const held = await getPosition();
    assert.deepEqual(getAmountPair(held, "fees"), [0n, 0n]);
    const excessiveMinimum = { operationKey: "greedy", minAmount0Out: BigInt(held.amount0) + 1n };
    await app.callExpectingError("MARKET_LIMIT", "closePosition", excessiveMinimum);
    const closed = await runAndVerify(
      "closePosition",
      { minAmount0Out: held.amount0, minAmount1Out: held.amount1 },
      1n,
    );
    assert.deepEqual([closed.amounts, closed.liquidity], [getAmountPair(held, "amount"), -liquidity]);
    assert.equal(await getPosition(), null);
  });
}

test("outside the band nothing trades, but a reclaim and the owner's exit still close positions", async () => {
  const app = await startCompanion(chain);
  const token = getAddress(`0x${"e2".repeat(20)}`);
  const pool = await createPool(app, token);
  const tokens = [pool.token0, pool.token1];
  const deposit = { maxAmount0: "1000000", maxAmount1: "1000000" };
  const child = await app.createChild("maker", "1 USDC", { capabilities: ["lpManage"] });
  await app.callUntilConfirmed("allocateCapital", { childId: "maker", asset: token, amount: "1000000" });
  await app.callUntilConfirmed("openPosition", { ...deposit, as: "maker" });
  await app.callUntilConfirmed("openPosition", deposit);

  await sellAsOutsider(pool, token, parseUsdc("2000"));
  await app.syncWithChain();
  assert.match((await app.callExpectingError("MARKET_LIMIT", "swap", SWAP)).message, /band/);
  await app.callExpectingError("MARKET_LIMIT", "increasePosition", { ...deposit, operationKey: "increase" });

  await app.callUntilConfirmed("revokeSubtree", { nodeId: "maker" });
  const { amounts } = await getPoolNetOutflows(
    await app.callUntilConfirmed("reclaimAssets", { nodeId: "maker" }),
    tokens,
  );
  assert.ok(amounts[1] > parseUsdc("2"), "the position was all in the token that was sold to it");
  await app.runOwnerAction("exit");
  for (const { vault, position } of (await chain.readTree(child.vault)).nodes) {
    assert.deepEqual([position.liquidity, ...(await getBalances(vault, tokens))], [0n, 0n, 0n]);
  }
  assert.ok((await chain.getBalance(chain.owner.address, token)) > parseUsdc("12"));
});
