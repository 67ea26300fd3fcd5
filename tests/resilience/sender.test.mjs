// One test for each way in which a transaction goes wrong. Blocks are mined only when a test says so.
import assert from "node:assert/strict";
import { keccak256, parseAbi, parseEther, parseGwei, parseTransaction, toHex } from "viem";
import { generatePrivateKey, mnemonicToAccount } from "viem/accounts";
import { faults } from "../peers/rpc-proxy.mjs";
import { waitUntil, generateAddress, buildPayment, startDevnet, test } from "../support/index.mjs";
import {
  assertNothingHeld,
  startOperation,
  waitUntilConcluded,
  expireAndConclude,
  mineUntil,
  PRICE,
  listReceivedAmounts,
  exportMnemonic,
  getOperationStatus,
  waitForTransactionHash,
} from "../support/outcomes.mjs";
import { startBehindProxy, SEND } from "../support/proxied.mjs";

const HIGHER_FEES = { maxFeePerGas: parseGwei("500"), maxPriorityFeePerGas: parseGwei("400") };
const BLACKLIST_ABI = parseAbi(["function blacklister() view returns (address)", "function blacklist(address)"]);

const chain = await startDevnet();
const { app, proxy } = await startBehindProxy(chain);
const operator = chain.createWallet(toHex(mnemonicToAccount(await exportMnemonic(app)).getHdKey().privateKey));
await app.stop();
await chain.callRpc("evm_setIntervalMining", 0);

const getNonce = () => chain.owner.getTransactionCount({ address: operator.address });
const setGas = (wei) => chain.callRpc("anvil_setBalance", operator.address, toHex(wei));
const setBaseFee = (gwei) =>
  chain.callRpc("anvil_setNextBlockBaseFeePerGas", toHex(parseGwei(gwei))).then(() => app.syncWithChain());
const startPayment = (recipient = generateAddress()) =>
  startOperation(app, "sendPayment", buildPayment(recipient, PRICE));
const assertStatus = async (args, status) => assert.equal((await getOperationStatus(app, args)).status, status);

/** Each distinct transaction that the daemon has broadcast in this test. */
function listBroadcasts() {
  const raws = new Set(proxy.log.filter(({ method }) => method === SEND).map(({ params }) => params[0]));
  return [...raws].map((raw) => ({ raw, hash: keccak256(raw), ...parseTransaction(raw) }));
}

const countPooled = async () => Number((await chain.callRpc("txpool_status")).pending);
const waitForPooled = (count) => waitUntil(async () => (await countPooled()) >= count);

function defineSenderTest(name, body, config = {}) {
  test(name, async () => {
    proxy.clearFaults();
    proxy.resetStats();
    await Promise.all([
      setGas(parseEther("10")),
      chain.callRpc("anvil_setNextBlockBaseFeePerGas", toHex(parseGwei("1"))),
    ]);
    await chain.finalizeBlocks();
    app.updateConfig({ maxFeePerGasWei: undefined, ...config });
    await app.start();
    await body();
    await assertNothingHeld(app);
    assert.equal(await countPooled(), 0, "a transaction was left behind");
  });
}

async function assertPaidOnce(...payments) {
  for (const args of payments) {
    assert.equal((await waitUntilConcluded(app, args)).status, "confirmed");
    const transactionHash = await waitForTransactionHash(app, args);
    const transfers = await chain.listTransfers({ to: args.recipient });
    assert.deepEqual(
      transfers.map((log) => [log.args.value, log.transactionHash]),
      [[PRICE, transactionHash]],
    );
  }
}

defineSenderTest("a dropped transaction is broadcast again", async () => {
  const first = await getNonce();
  proxy.setHook(SEND, faults.dropTransaction(), { times: 1 });
  const swallowed = await startPayment();
  await waitUntil(() => listBroadcasts().length > 0);
  await assertPaidOnce(swallowed);

  const evicted = await startPayment();
  await waitForPooled(1);
  await chain.callRpc("anvil_dropTransaction", listBroadcasts().at(-1).hash);
  await assertPaidOnce(evicted);
  assert.equal(await getNonce(), first + 2);
});

defineSenderTest("an underpriced transaction is replaced with both fees a tenth higher", async () => {
  const first = await getNonce();
  proxy.setHook(SEND, faults.returnError("replacement transaction underpriced"), { times: 2 });
  await assertPaidOnce(await startPayment());
  const versions = listBroadcasts();
  assert.ok(versions.length >= 3 && versions.every((version) => version.nonce === first));
  for (const fee of ["maxFeePerGas", "maxPriorityFeePerGas"]) {
    versions.slice(1).forEach((version, index) => assert.ok(version[fee] * 10n >= versions[index][fee] * 11n, fee));
  }
});

defineSenderTest(
  "fees follow a rising base fee up to the ceiling, and the transaction then waits",
  async () => {
    const args = await startPayment();
    await waitForPooled(1);
    for (let block = 0; block < 8; block++) await setBaseFee("50");
    await assertStatus(args, "pending");
    await waitUntil(() => listBroadcasts().at(-1).maxFeePerGas === parseGwei("20"));
    await setBaseFee("15");
    await assertPaidOnce(args);
    assert.ok(listBroadcasts().every(({ maxFeePerGas }) => maxFeePerGas <= parseGwei("20")));
  },
  { maxFeePerGasWei: String(parseGwei("20")) },
);

defineSenderTest(
  "a base fee above the ceiling is named as the cause, and takes no nonce",
  async () => {
    await setBaseFee("50");
    const args = await startPayment();
    await waitUntil(async () => assert.match((await getOperationStatus(app, args)).error.message, /maxFeePerGasWei/));
    assert.deepEqual(listBroadcasts(), []);
    await setBaseFee("15");
    await assertPaidOnce(args);
  },
  { maxFeePerGasWei: String(parseGwei("20")) },
);

defineSenderTest("a transaction that is mined in place of its replacement still counts", async () => {
  proxy.setHook(SEND, faults.dropTransaction());
  const args = await startPayment();
  await mineUntil(app, () => listBroadcasts().length > 1);
  const [original] = listBroadcasts();
  await chain.callRpc(SEND, original.raw);
  await assertPaidOnce(args);
  assert.equal((await getOperationStatus(app, args)).transactionHash, original.hash);
});

defineSenderTest("a transaction that is replaced by someone else's is sent again under a new nonce", async () => {
  const [first, args] = [await getNonce(), await startPayment()];
  await waitForPooled(1);
  await operator.sendTransaction({ to: operator.address, nonce: first, gas: 21_000n, ...HIGHER_FEES });
  await assertPaidOnce(args);
  assert.equal(await getNonce(), first + 2);
});

defineSenderTest("a front-run transaction reverts, and the payment is confirmed all the same", async () => {
  const args = await startPayment();
  await waitForPooled(1);
  const [{ to, data, gas, hash }] = listBroadcasts();
  const theirs = await chain.createWallet(3).sendTransaction({ to, data, gas, ...HIGHER_FEES });
  await assertPaidOnce(args);
  assert.equal((await chain.owner.getTransactionReceipt({ hash })).status, "reverted");
  assert.equal((await getOperationStatus(app, args)).transactionHash, theirs);
});

defineSenderTest("a reorged transaction is pending again, and then sent again", async () => {
  const [before, fork] = [await assertNothingHeld(app), await chain.callRpc("evm_snapshot")];
  const args = await startPayment();
  await waitForPooled(1);
  await app.syncWithChain();
  const included = await app.callSuccessfully("getOperationStatus", {
    operationKey: args.operationKey,
    waitSeconds: 60,
  });
  const height = Number(await chain.owner.getBlockNumber());
  assert.deepEqual([included.status, included.final], ["confirmed", false]);

  proxy.setHook(SEND, faults.dropTransaction());
  await chain.callRpc("evm_revert", fork);
  await mineUntil(app, () => assertStatus(args, "pending"));
  assert.deepEqual(await listReceivedAmounts(chain, args.recipient), []);
  assert.equal(BigInt((await app.getNode()).spendable.USDC), before - PRICE, "the price is on hold again");

  proxy.clearFaults();
  await assertPaidOnce(args);
  assert.ok((await getOperationStatus(app, args)).blockNumber > height);
  assert.equal(new Set(listBroadcasts().map((version) => version.nonce)).size, 1);
});

defineSenderTest("a missing receipt neither fails a payment nor holds it up", async () => {
  for (const method of ["eth_getTransactionReceipt", "eth_getTransactionByHash", "eth_getBlockReceipts"]) {
    proxy.setHook(method, faults.returnResult(null));
  }
  // Only a child's gas is billed from receipts.
  const child = { operationKey: "billed", name: "billed", asset: "USDC", amount: "1 USDC" };
  await waitUntilConcluded(app, await startOperation(app, "createChildVault", child));
  const args = await startOperation(app, "sendPayment", buildPayment(generateAddress(), PRICE, { as: "billed" }));
  await assertPaidOnce(args);
  assert.ok(proxy.stats.calls.eth_getTransactionReceipt > 0);
  assert.equal((await expireAndConclude(app, args)).status, "confirmed");
});

defineSenderTest("a receipt that comes before its block confirms nothing", async () => {
  proxy.setHook(SEND, faults.dropTransaction());
  proxy.setHook("eth_getTransactionReceipt", async ({ params: [transactionHash] }) => {
    const blockNumber = toHex((await chain.owner.getBlockNumber()) + 1n);
    return {
      result: { transactionHash, blockNumber, status: "0x1", gasUsed: "0x1", effectiveGasPrice: "0x1", logs: [] },
    };
  });
  const args = await startPayment();
  await mineUntil(app, () => listBroadcasts().length > 1);
  await assertStatus(args, "pending");
  proxy.clearFaults();
  await assertPaidOnce(args);
});

defineSenderTest("a restart with work in flight finishes all of it, once", async () => {
  const first = await getNonce();
  const inPool = await startPayment();
  await waitForPooled(1);
  proxy.setHook(SEND, faults.dropTransaction());
  const dropped = await startPayment();
  await waitUntil(() => listBroadcasts().length === 2);
  proxy.setHook("eth_maxPriorityFeePerGas", faults.withholdReply());
  const unsigned = await startPayment();
  await app.kill();

  proxy.clearFaults();
  await app.start();
  await assertPaidOnce(inPool, dropped, unsigned);
  assert.equal(await getNonce(), first + 3);
});

defineSenderTest(
  "a transaction that never gets through fails after its deadline, and cannot be mined later",
  async () => {
    proxy.setHook(SEND, faults.dropTransaction());
    const args = await startPayment();
    await waitUntil(() => listBroadcasts().length > 0);
    assert.equal((await expireAndConclude(app, args)).status, "failed");
    await chain.callRpc(SEND, listBroadcasts()[0].raw);
    await app.syncWithChain();
    assert.deepEqual(await listReceivedAmounts(chain, args.recipient), []);
    proxy.clearFaults();
    await assertPaidOnce(await startPayment());
  },
);

for (const [answer, hook] of [
  ["a lost reply", faults.dropReply()],
  [
    '"nonce too low" under the code of an outage',
    (call) => call.forward().then(faults.returnError("nonce too low", -32603)),
  ],
  ['"already known"', (call) => call.forward().then(faults.returnError("already known"))],
  [
    "a limit on transactions in flight",
    faults.returnError("in-flight transaction limit reached for delegated accounts"),
  ],
  ["an internal error", faults.returnError("internal error", -32603)],
  ["HTTP 503", faults.returnHttpStatus(503)],
]) {
  defineSenderTest(`a broadcast that gets ${answer} pays once and leaves no gap`, async () => {
    const first = await getNonce();
    proxy.setHook(SEND, hook, { times: 2 });
    const [one, other] = [await startPayment(), await startPayment()];
    await assertPaidOnce(one, other);
    assert.equal(await getNonce(), first + new Set(listBroadcasts().map((version) => version.nonce)).size);
    assert.ok((await getNonce()) <= first + 2);
  });
}

defineSenderTest("16 transactions are in flight at most, and what waits behind them goes as one", async () => {
  const [first, payments] = [await getNonce(), []];
  for (let count = 1; count <= 20; count++) {
    payments.push(await startPayment());
    await waitForPooled(Math.min(count, 16));
  }
  assert.equal(await countPooled(), 16);
  await assertPaidOnce(...payments);
  assert.equal(await getNonce(), first + 17);
});

defineSenderTest("an intent that the chain refuses takes no nonce and sinks no other", async () => {
  const [token, frozen] = [{ address: chain.usdc, abi: BLACKLIST_ABI }, generateAddress()];
  const from = await chain.readContract(token, "blacklister");
  await chain.callRpc("anvil_setBalance", from, toHex(parseEther("1000")));
  await chain.callRpc("anvil_impersonateAccount", from);
  await chain.owner.writeContract({ ...token, account: from, functionName: "blacklist", args: [frozen] });
  await app.syncWithChain();

  const [bad, ...good] = await Promise.all([startPayment(frozen), startPayment(), startPayment()]);
  await assertPaidOnce(...good);
  const [used, { status, error }] = [await getNonce(), await expireAndConclude(app, bad)];
  assert.deepEqual([status, await getNonce()], ["failed", used]);
  assert.match(error.message, /blacklisted/);
});

defineSenderTest("a transaction has gas to spare for state that is dearer than in its simulation", async () => {
  const payee = chain.createWallet(generatePrivateKey());
  await chain.callRpc("anvil_setBalance", payee.address, toHex(parseEther("1")));
  await assertPaidOnce(await startPayment(payee.address));
  const args = await startPayment(payee.address);
  await waitForPooled(1);
  // Paying into an empty balance costs 17,100 more gas.
  await payee.writeContract({
    ...chain.getToken("USDC"),
    functionName: "transfer",
    args: [generateAddress(), PRICE],
    gas: 100_000n,
    ...HIGHER_FEES,
  });
  await waitUntilConcluded(app, args);
  assert.equal(await waitForTransactionHash(app, args), listBroadcasts().at(-1).hash);
  assert.equal(new Set(listBroadcasts().map((version) => version.nonce)).size, 2);
});

defineSenderTest("an operator without gas is named with its shortfall, and the key stays unused", async () => {
  await setGas(0n);
  await app.syncWithChain();
  const args = buildPayment(generateAddress(), PRICE);
  const { message } = await app.callExpectingError("INSUFFICIENT_GAS", "sendPayment", args);
  assert.match(message, new RegExp(`${operator.address} is short of .*\\d+ wei`));
  await setGas(parseEther("1"));
  await app.syncWithChain();
  await assertPaidOnce(await startOperation(app, "sendPayment", args));
});

defineSenderTest(
  "an operator that covers the likely fee but not the highest takes no nonce, and goes on once funded",
  async () => {
    await setGas(0n);
    await setBaseFee("1");
    const parseShortfall = ({ message }) => BigInt(/(\d+) wei/.exec(message)[1]);
    const args = buildPayment(generateAddress(), PRICE);
    const estimatedShortfall = parseShortfall(await app.callExpectingError("INSUFFICIENT_GAS", "sendPayment", args));
    await setGas(estimatedShortfall);
    await setBaseFee("1");
    await startOperation(app, "sendPayment", args);
    const error = await waitUntil(async () => (await getOperationStatus(app, args)).error ?? false);
    assert.deepEqual([error.code, listBroadcasts()], ["INSUFFICIENT_GAS", []]);
    await setGas(estimatedShortfall + parseShortfall(error));
    await assertPaidOnce(args);
  },
);
