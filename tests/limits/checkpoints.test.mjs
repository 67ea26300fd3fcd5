// Checkpoints, which reduce a vault's unspent allowance to one day's amount.
import assert from "node:assert/strict";
import { id } from "ethers";
import { isAddressEqual, toFunctionSelector } from "viem";
import { MULTICALL3 } from "../support/contracts.mjs";
import {
  waitUntil,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  impersonateOperator,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { mineUntil, getOperator } from "../support/outcomes.mjs";
import { DAY_SECONDS, HOUR_SECONDS, readSchedule } from "../support/schedules.mjs";

const DAILY_GAS_LIMIT = 3_000_000;
const PER_DAY = parseUsdc("0.1");

const chain = await startDevnet();

const getCheckpointStatus = async (app) => (await app.sendHttp("/v1/status")).json.checkpoints;

/** Creates a child with `PER_DAY` for each of `balances`. */
function createChildren(app, balances) {
  const restrictions = { perDay: { USDC: PER_DAY } };
  return Promise.all(
    balances.map((amount, index) => app.createChild(`n${index}`, amount, restrictions, { waitSeconds: 200 })),
  );
}

/** The balance of each child that has more than `PER_DAY` free. */
async function listUntrimmedBalances(app) {
  const { nodes } = await app.chain.readTree((await app.getNode()).vault);
  const holdings = nodes.slice(1).map((node) => node.holdings[0]);
  return holdings.filter(({ free }) => free > PER_DAY).map(({ balance }) => balance);
}

/**
 * Moves the clock by `seconds`, and returns a function that lists the receipts of the operator's transactions since.
 */
async function advanceAndRecord(app, seconds) {
  const { owner } = app.chain;
  const [operator, firstBlock] = [await getOperator(app), (await owner.getBlockNumber()) + 1n];
  await app.chain.advanceTime(seconds);
  return async () => {
    const receipts = [];
    for (let blockNumber = await owner.getBlockNumber(); blockNumber >= firstBlock; blockNumber--) {
      const { transactions } = await owner.getBlock({ blockNumber, includeTransactions: true });
      for (const { hash, input } of transactions)
        receipts.push({ ...(await owner.getTransactionReceipt({ hash })), input });
    }
    return receipts.filter(({ from }) => isAddressEqual(from, operator));
  };
}

/** Makes two payments of the root, between which the sender has been through a round of checkpoints. */
async function waitForSenderRound(app) {
  await app.syncWithChain();
  for (const payee of [generateAddress(), generateAddress()])
    await app.callUntilConfirmed("sendPayment", buildPayment(payee, "1"));
}

for (const daemonState of ["running", "stopped"]) {
  test(`a deposit after 30 idle days frees only one day's amount, with the daemon ${daemonState}`, async () => {
    const app = await startCompanion(chain);
    const [{ vault }, thief] = [await app.getNode(), await impersonateOperator(app)];
    await app.runOwnerAction("withdraw", "95 USDC");
    await app.runOwnerAction("mandate", { perDay: { USDC: "5 USDC" } });
    const countDepositTransactions = async (amount) =>
      (await app.runOwnerAction("fund", amount, "--json")).json.transactions.length;
    if (daemonState === "stopped") await app.stop();
    await chain.advanceTime(30 * DAY_SECONDS);

    const { transactions } = (await app.runOwnerAction("fund", "100 USDC", "--json")).json;
    const { blockNumber } = await chain.owner.getTransactionReceipt({ hash: transactions.at(-1) });
    assert.deepEqual(await readSchedule(chain, vault, blockNumber), {
      balance: parseUsdc(105),
      free: parseUsdc(5),
      perDay: parseUsdc(5),
    });
    assert.equal(
      await thief.simulateTransfer({ key: id("theft"), payee: generateAddress(), amount: parseUsdc(5) + 1n }),
      "AbovePerDay",
    );
    assert.equal(await countDepositTransactions("1 USDC"), transactions.length - 1, "no room is left to trim");
  });
}

for (const balance of [parseUsdc(1), 0n]) {
  test(`an allocation after 30 idle days frees only one day's amount of a child that held ${balance}`, async () => {
    const app = await startCompanion(chain);
    const { vault } = await app.createChild("idle", balance, { perDay: { USDC: "1 USDC" } });
    await chain.advanceTime(30 * DAY_SECONDS);
    await app.syncWithChain();

    const allocation = await app.callUntilConfirmed("allocateCapital", {
      childId: "idle",
      asset: "USDC",
      amount: "50 USDC",
    });
    const { blockNumber } = await chain.owner.getTransactionReceipt({ hash: allocation.transactionHash });
    const expected = { balance: balance + parseUsdc(50), free: parseUsdc(1), perDay: parseUsdc(1) };
    assert.deepEqual(await readSchedule(chain, vault, blockNumber), expected);
  });
}

test("dust that is sent straight to a vault costs no transaction, and a cent gets a checkpoint", async () => {
  const app = await startCompanion(chain);
  const { vault } = await app.createChild("daily", "10 USDC", { perDay: { USDC: "1 USDC" } });
  const operator = await getOperator(app);
  /**
   * Counts the transactions that the daemon sends after a direct transfer to a vault, and reads the free balance
   * afterwards.
   */
  async function sendDirectTransfer(amount) {
    const before = await chain.getPendingNonce(operator);
    await chain.owner.sendCall(chain.getToken("USDC"), "transfer", [vault, amount]);
    await waitForSenderRound(app);
    return [(await chain.getPendingNonce(operator)) - before - 2, (await readSchedule(chain, vault)).free];
  }

  assert.deepEqual(await sendDirectTransfer(parseUsdc("0.009999")), [0, parseUsdc("1.009999")]);
  assert.deepEqual(await sendDirectTransfer(1n), [1, parseUsdc("1")]);
  // This soon after a checkpoint, the next one requires a further full day's amount.
  assert.deepEqual(await sendDirectTransfer(parseUsdc("1.009999")), [0, parseUsdc("2.009999")]);
  assert.deepEqual(await sendDirectTransfer(1n), [1, parseUsdc("1")]);
});

test("vaults that hold no more than one day's amount cost no checkpoint", async () => {
  const app = await startCompanion(chain);
  await createChildren(app, [0n, PER_DAY / 2n, PER_DAY]);
  const listReceipts = await advanceAndRecord(app, 5 * DAY_SECONDS);
  await waitForSenderRound(app);
  assert.equal((await listReceipts()).length, 2, "only the two payments were sent");
  assert.deepEqual(await getCheckpointStatus(app), {
    gasInLastDay: 0,
    dailyGasLimit: DAILY_GAS_LIMIT,
    waitingVaults: 0,
  });
});

test("300 idle vaults are trimmed many to a transaction, largest excess first, within a daily gas limit", async () => {
  const app = await startCompanion(chain);
  const [smallBalance, largeBalance] = [2n * PER_DAY, 3n * PER_DAY];
  await createChildren(
    app,
    Array.from({ length: 300 }, (_, index) => (index % 10 === 9 ? largeBalance : smallBalance)),
  );
  /** Waits until the limit is nearly used up, checks the receipts against it, and returns the untrimmed balances. */
  async function assertDailyLimitHolds(listReceipts) {
    await mineUntil(app, async () => (await getCheckpointStatus(app)).gasInLastDay > DAILY_GAS_LIMIT / 2);
    await waitForSenderRound(app);
    await waitForSenderRound(await app.restart());
    // What is left of the limit may pay for one vault only, whose checkpoint needs no Multicall3.
    const receipts = (await listReceipts()).filter(
      ({ to, input }) => isAddressEqual(to, MULTICALL3) || input.startsWith(toFunctionSelector("checkpoint(address)")),
    );
    const gasUsed = receipts.reduce((sum, receipt) => sum + Number(receipt.gasUsed), 0);
    assert.equal((await listReceipts()).length, receipts.length + 4, "the other transactions are the four payments");
    assert.ok(
      receipts.length <= 6 && gasUsed <= DAILY_GAS_LIMIT,
      `${receipts.length} transactions used ${gasUsed} gas`,
    );
    const [balances, status] = [await listUntrimmedBalances(app), await getCheckpointStatus(app)];
    assert.ok(status.gasInLastDay >= gasUsed && status.gasInLastDay <= DAILY_GAS_LIMIT, JSON.stringify(status));
    assert.equal(status.waitingVaults, balances.length);
    assert.ok(balances.length <= 260, `${balances.length} vaults are untrimmed`);
    return balances;
  }

  const untrimmed = await assertDailyLimitHolds(await advanceAndRecord(app, 2 * DAY_SECONDS + HOUR_SECONDS));
  assert.deepEqual([...new Set(untrimmed)], [smallBalance]);
  assert.match(
    (await app.runCliSuccessfully(["status"])).stdout,
    new RegExp(`^Checkpoints .*\\b${untrimmed.length}\\b`, "m"),
  );

  const listNextReceipts = await advanceAndRecord(app, DAY_SECONDS + HOUR_SECONDS);
  await mineUntil(app, async () => (await listNextReceipts()).length > 0);
  await assertDailyLimitHolds(listNextReceipts);
});

test("on a chain without Multicall3, each vault gets a checkpoint of its own", async () => {
  const ownChain = await startDevnet();
  await ownChain.callRpc("anvil_setCode", MULTICALL3, "0x");
  const app = await startCompanion(ownChain);
  await createChildren(app, [parseUsdc(1), parseUsdc(1), parseUsdc(1)]);
  const listReceipts = await advanceAndRecord(app, 2 * DAY_SECONDS);
  await waitUntil(async () => assert.deepEqual(await listUntrimmedBalances(app), []));
  assert.equal((await listReceipts()).length, 3);
});
