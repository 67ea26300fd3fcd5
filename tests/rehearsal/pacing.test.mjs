// How often the daemon asks a public node, and how it retries.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { isAddressEqual } from "viem";
import { faults } from "../peers/rpc-proxy.mjs";
import { contracts, waitUntil, generateAddress, test, parseUsdc } from "../support/index.mjs";
import {
  listActivity,
  startOperation,
  listReceivedAmounts,
  getOperationStatus,
  waitForTransactionHash,
} from "../support/outcomes.mjs";
import { SEND } from "../support/proxied.mjs";
import { startRehearsal } from "./network.mjs";
import { createPayment, createUserWithBudget } from "./users.mjs";

/** A running daemon behind a proxy without limits, and a `payment` that it may make. */
async function startWithPayment(networkName) {
  const chain = await startRehearsal(networkName, { profile: "unlimited" });
  const payment = createPayment("payment", generateAddress(), "1 USDC");
  const user = await (await createUserWithBudget(chain, { recipients: [payment.recipient] })).start();
  return { chain, user, payment };
}

async function waitForBlocks(chain, blockCount) {
  const lastNumber = (await chain.owner.getBlockNumber()) + BigInt(blockCount);
  await waitUntil(async () => (await chain.owner.getBlockNumber()) >= lastNumber, { everyMs: 100 });
}

const listCalls = (proxy, methodName) => proxy.log.filter(({ method }) => method === methodName);

/** The daemon asks for the controller's logs once for each range of blocks. */
const isControllerFilter = ({ params: [filter] }) =>
  !filter.blockHash && [filter.address].flat().some((address) => isAddressEqual(address, contracts.Controller.address));

/** How often the daemon asks for the latest block during the next `blockCount` blocks. */
async function countHeadPolls(chain, blockCount) {
  chain.proxy.resetStats();
  await waitForBlocks(chain, blockCount);
  return listCalls(chain.proxy, "eth_getBlockByNumber").filter(({ params }) => params[0] === "latest").length;
}

describe("pacing", { concurrency: 2 }, () => {
  for (const logRangeHttpStatus of [413, 200]) {
    test(`only a range error, with HTTP ${logRangeHttpStatus}, narrows the range of logs`, async (context) => {
      const limits = { latencyMs: 0, rateLimitedShare: 0.05, logRangeHttpStatus };
      const chain = await startRehearsal("base-sepolia", { engine: "ethereumjs", limits });
      const user = await (await createUserWithBudget(chain, { config: { rpcUrl: chain.nodeUrl } })).start();
      const { vault } = await user.getNode();
      await listActivity(user);
      await user.stop();
      const depositHashes = [];
      // 50,000 blocks in all, with a deposit at each end and in the middle.
      for (const seconds of [0, 5000, 5000]) {
        if (seconds > 0) await chain.advanceTime(seconds);
        depositHashes.push((await chain.mintUsdc(vault, 1n)).transactionHash);
      }
      user.updateConfig({ rpcUrl: chain.rpcUrl });
      await user.start();

      // 250 ranges cover the blocks. The rest is for finding the node's limit, for retries and for new blocks.
      const maxRangeCount = 400;
      const countRanges = () => listCalls(chain.proxy, "eth_getLogs").filter(isControllerFilter).length;
      const hasAllDeposits = async () => {
        const { items = [] } = await user.callTool("getCapitalActivity", { type: "chain" });
        return depositHashes.every((hash) => items.some(({ transactionHash }) => transactionHash === hash));
      };
      await waitUntil(async () => countRanges() > maxRangeCount || hasAllDeposits(), {
        timeoutMs: 120_000,
        everyMs: 250,
      });
      const rangeCount = countRanges();
      context.diagnostic(`${rangeCount} ranges; rejections: ${JSON.stringify(chain.proxy.rejections)}`);
      assert.ok(
        rangeCount >= 100 && rangeCount <= maxRangeCount,
        `${rangeCount} ranges were requested for 50,000 blocks`,
      );
      assert.ok(chain.proxy.rejections.rateLimit > 0);
    });
  }

  test("a transaction that gets HTTP 429 is sent again before the daemon's next look at the chain", async () => {
    const { chain, user, payment } = await startWithPayment("sepolia");
    await chain.pauseMining();
    chain.proxy.setHook(SEND, (call) => {
      if (call.count > 1) return call.forward();
      // From now on the node answers only broadcasts, so no poll can cause the second one.
      chain.proxy.setHook("*", faults.withholdReply());
      return faults.returnHttpStatus(429)();
    });
    await startOperation(user, "sendPayment", payment);
    await waitUntil(() => assert.equal(listCalls(chain.proxy, SEND).length, 2), { timeoutMs: 8000 });
    chain.proxy.clearFaults();
    await chain.resumeMining();
    await user.callUntilConfirmed("sendPayment", payment);
    assert.deepEqual(await listReceivedAmounts(chain, payment.recipient), [parseUsdc(1)]);
  });

  test("a transaction is not repriced within 15 blocks of 200 ms", async () => {
    const { chain, user, payment } = await startWithPayment("base-sepolia");
    chain.proxy.setHook(SEND, faults.dropTransaction());
    await startOperation(user, "sendPayment", payment);
    await waitUntil(() => listCalls(chain.proxy, SEND).length > 0);
    await waitForBlocks(chain, 15);
    const versionCount = new Set(listCalls(chain.proxy, SEND).map(({ params }) => params[0])).size;
    assert.equal(versionCount, 1, `${versionCount} versions of the transaction were signed`);
    chain.proxy.removeHook(SEND);
    await user.callUntilConfirmed("sendPayment", payment);
  });

  test("a node on loopback with a public chain id is polled as a remote one", async (context) => {
    const { chain, user, payment } = await startWithPayment("sepolia");
    await waitForBlocks(chain, 2);
    const idlePollCount = await countHeadPolls(chain, 8);
    chain.proxy.setHook(SEND, faults.dropTransaction());
    await startOperation(user, "sendPayment", payment);
    const pendingPollCount = await countHeadPolls(chain, 4);
    context.diagnostic(`${idlePollCount} polls in 8 idle blocks; ${pendingPollCount} in 4 with a pending transaction`);
    assert.ok(idlePollCount <= 3, `${idlePollCount} polls in 8 idle blocks`);
    assert.ok(pendingPollCount <= 20, `${pendingPollCount} polls in 4 blocks with a pending transaction`);
  });

  test("a node on loopback with a public chain id gives explorer links", async () => {
    const { chain, user, payment } = await startWithPayment("base-sepolia");
    await user.callUntilConfirmed("sendPayment", payment);
    const hash = await waitForTransactionHash(user, payment);
    assert.equal((await getOperationStatus(user, payment)).explorerUrl, `${chain.network.explorer}/tx/${hash}`);
    assert.equal((await user.sendHttp("/v1/status")).json.explorer, chain.network.explorer);
  });
});
