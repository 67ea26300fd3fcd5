// The rehearsals themselves: their gas rules, their blocks, and the limits of the proxy.
import assert from "node:assert/strict";
import { concat, encodeFunctionData, erc20Abi, keccak256, pad, parseGwei, toHex } from "viem";
import { callNode } from "../peers/rpc-proxy.mjs";
import { waitUntil, generateAddress, test, parseUsdc } from "../support/index.mjs";
import { DAY_SECONDS, startRehearsal } from "./network.mjs";

const NEW_SLOT_STATE_GAS = 97_920n;
/** `SSTORE(1, 1)`. */
const STORE_CODE = "0x6001600155";
/** `REVERT(0, 0)`. */
const REVERT_CODE = "0x5f5ffd";
/** Returns slot 1. */
const LOAD_CODE = "0x6001545f5260205ff3";
const WITHOUT_DELAYS = { latencyMs: 0, rateLimitedShare: 0 };

const sepolia = await startRehearsal("sepolia", { bare: true, blockTimeMs: 100 });

const waitForReceipt = (hash) => sepolia.owner.waitForTransactionReceipt({ hash });

async function runCode(code, gas) {
  const to = generateAddress();
  await sepolia.callRpc("anvil_setCode", to, code);
  return waitForReceipt(await sepolia.owner.sendTransaction({ to, gas }));
}

async function postJson(url, message) {
  const response = await fetch(url, { method: "POST", body: JSON.stringify(message) });
  return { httpStatus: response.status, text: await response.text() };
}

const createCall = (method, ...params) => ({ jsonrpc: "2.0", id: 1, method, params });

test("Sepolia charges state gas, and refills it on a revert", async () => {
  const transfer = await waitForReceipt(await sepolia.owner.sendTransaction({ to: generateAddress(), value: 1n }));
  assert.equal(transfer.gasUsed, 204_600n);
  const stored = await runCode(STORE_CODE, 200_000n);
  const reverted = await runCode(concat([STORE_CODE, REVERT_CODE]), 200_000n);
  assert.deepEqual([stored.status, reverted.status], ["success", "reverted"]);
  // The two PUSH0 of the revert cost 4 gas.
  assert.equal(stored.gasUsed - reverted.gasUsed, NEW_SLOT_STATE_GAS - 4n);
});

test("an estimate suffices, and is within 2% of the lowest limit that does", async () => {
  const data = encodeFunctionData({ abi: erc20Abi, functionName: "transfer", args: [generateAddress(), 1n] });
  const call = { from: sepolia.owner.address, to: sepolia.usdc, data };
  const estimate = BigInt(await sepolia.callRpc("eth_estimateGas", call));
  const simulateCall = (gas) => callNode(sepolia.nodeUrl, "eth_call", [{ ...call, gas: toHex(gas) }, "latest"]);
  assert.equal((await simulateCall(estimate)).result, pad("0x01"));
  assert.ok((await simulateCall((estimate * 98n) / 100n)).error);
});

test("calls read past blocks by hash, take state overrides, and can be chained", async () => {
  const [holder, before] = [generateAddress(), await sepolia.owner.getBlock()];
  await sepolia.mintUsdc(holder, parseUsdc(1));
  const data = encodeFunctionData({ abi: erc20Abi, functionName: "balanceOf", args: [holder] });
  const readBalance = async (blockId) => BigInt(await sepolia.callRpc("eth_call", { to: sepolia.usdc, data }, blockId));
  assert.deepEqual([await readBalance({ blockHash: before.hash }), await readBalance("latest")], [0n, parseUsdc(1)]);

  const to = generateAddress();
  const overrides = { [to]: { code: LOAD_CODE, stateDiff: { [pad("0x01")]: pad("0x07") } } };
  assert.equal(await sepolia.callRpc("eth_call", { to }, "latest", overrides), pad("0x07"));
  const blockStateCalls = [STORE_CODE, LOAD_CODE].map((code) => ({
    stateOverrides: { [to]: { code } },
    calls: [{ to }],
  }));
  assert.equal(
    (await sepolia.callRpc("eth_simulateV1", { blockStateCalls }, "latest"))[1].calls[0].returnData,
    pad("0x01"),
  );
  assert.equal(await sepolia.callRpc("eth_getCode", to, "latest"), "0x");
});

test("a pending transaction is replaced only if both fees rise by a tenth", async () => {
  const { owner } = sepolia;
  await sepolia.pauseMining();
  const nonce = await sepolia.getPendingNonce(owner.address);
  const sendTransaction = async (gwei) => {
    const fees = { maxFeePerGas: parseGwei(gwei), maxPriorityFeePerGas: parseGwei(gwei) };
    const raw = await owner.signTransaction({ to: owner.address, nonce, gas: 21_000n, ...fees });
    return { hash: keccak256(raw), ...(await callNode(sepolia.nodeUrl, "eth_sendRawTransaction", [raw])) };
  };
  const first = await sendTransaction("2");
  assert.equal((await sendTransaction("2")).error.message, "already known");
  assert.equal((await sendTransaction("2.1")).error.message, "replacement transaction underpriced");
  const replacement = await sendTransaction("2.2");
  assert.equal(await sepolia.getPendingNonce(owner.address), nonce + 1);
  await sepolia.resumeMining();
  assert.equal((await waitForReceipt(replacement.hash)).status, "success");
  assert.equal(await sepolia.callRpc("eth_getTransactionByHash", first.hash), null);
  assert.match((await sendTransaction("3")).error.message, /^nonce too low/);
});

test("a pruned node answers for old blocks with error 4444, or with nothing", async () => {
  const { blockNumber, transactionHash } = await sepolia.mintUsdc(generateAddress(), 1n);
  await sepolia.advanceTime(2 * DAY_SECONDS);
  const recent = await sepolia.mintUsdc(generateAddress(), 1n);
  const proxy = await sepolia.startProxy({ limits: WITHOUT_DELAYS });
  const callProxy = (method, ...params) => callNode(proxy.url, method, params);
  const filter = { address: sepolia.usdc, fromBlock: toHex(blockNumber) };
  assert.equal((await callProxy("eth_getLogs", filter)).error.code, 4444);
  assert.equal((await callProxy("eth_getBlockByNumber", toHex(blockNumber), false)).error.code, 4444);
  assert.equal((await callProxy("eth_getTransactionReceipt", transactionHash)).result, null);
  assert.match((await callProxy("eth_getBalance", sepolia.usdc, toHex(blockNumber))).error.message, /historical state/);

  proxy.profile.pruning = "empty";
  const listHashes = async (range) =>
    new Set((await callProxy("eth_getLogs", range)).result.map((log) => log.transactionHash));
  assert.deepEqual(await listHashes({ ...filter, toBlock: filter.fromBlock }), new Set());
  assert.deepEqual(await listHashes(filter), new Set([recent.transactionHash]));
});

test("the same seed rate-limits the same requests", async () => {
  const collectStatuses = async () => {
    const proxy = await sepolia.startProxy({ profile: "unlimited", limits: { rateLimitedShare: 0.5, seed: 7 } });
    const statuses = [];
    while (statuses.length < 20) statuses.push((await postJson(proxy.url, createCall("eth_chainId"))).httpStatus);
    return statuses;
  };
  const statuses = await collectStatuses();
  assert.deepEqual(new Set(statuses), new Set([200, 429]));
  assert.deepEqual(await collectStatuses(), statuses);
});

test("Base Sepolia has five blocks for a timestamp, and its node caps batches and log ranges", async () => {
  const chain = await startRehearsal("base-sepolia", { bare: true, limits: WITHOUT_DELAYS });
  await waitUntil(async () => {
    const head = await chain.owner.getBlockNumber();
    const blocks = await Promise.all(
      [6n, 5n, 4n, 3n, 2n, 1n, 0n].map((depth) => chain.owner.getBlock({ blockNumber: head - depth })),
    );
    assert.deepEqual(
      blocks.map(({ timestamp }) => Number(timestamp - blocks[0].timestamp)),
      [0, 1, 1, 1, 1, 1, 2],
    );
  });

  const sendBatch = async (size) =>
    JSON.parse((await postJson(chain.rpcUrl, Array(size).fill(createCall("eth_chainId")))).text);
  assert.equal((await sendBatch(10))[9].result, toHex(84532));
  assert.equal((await sendBatch(11)).error.code, -32014);
  await chain.mineBlocks(100);
  await chain.mineBlocks(100);
  const getLogs = (blockCount) =>
    postJson(chain.rpcUrl, createCall("eth_getLogs", { fromBlock: "0x1", toBlock: toHex(blockCount) }));
  assert.ok(JSON.parse((await getLogs(200)).text).result.length > 0);
  assert.equal((await getLogs(201)).httpStatus, 413);
  chain.proxy.profile.logRangeHttpStatus = 200;
  assert.equal(JSON.parse((await getLogs(201)).text).error.code, -32614);
});
