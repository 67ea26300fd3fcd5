// A confirmed result has its transaction and its actual amounts, whichever RPC response lags.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { toFunctionSelector } from "viem";
import { contracts, waitUntil, generateAddress, buildPayment, startDevnet, test } from "../support/index.mjs";
import { startOperation } from "../support/outcomes.mjs";
import { startBehindProxy, SEND } from "../support/proxied.mjs";

const chain = await startDevnet();

const createDelayHook = (ms) => (call) => sleep(ms).then(() => call.forward());

async function assertNamesItsTransaction(app) {
  const args = buildPayment(generateAddress(), "1");
  const { transactionHash } = await app.callUntilConfirmed("sendPayment", args);
  assert.equal(transactionHash, (await chain.listTransfers({ to: args.recipient }))[0].transactionHash);
}

test("when the logs are slow", async () => {
  const { app, proxy } = await startBehindProxy(chain);
  await assertNamesItsTransaction(app);
  proxy.setHook("eth_getLogs", createDelayHook(1200), { times: 1 });
  await assertNamesItsTransaction(app);
});

test("when the payment is final by the time that it is first seen", async () => {
  const { app, proxy } = await startBehindProxy(chain);
  await assertNamesItsTransaction(app);
  proxy.setHook("eth_getLogs", createDelayHook(100));
  proxy.setHook(SEND, (call) => call.forward().finally(() => chain.finalizeBlocks()));
  await assertNamesItsTransaction(app);
});

/**
 * At the next transaction, freezes the node's head at the previous block. Resolves with that block once the transaction
 * is mined.
 */
function freezeHead(proxy) {
  return new Promise((resolve) => {
    proxy.setHook(SEND, async (call) => {
      proxy.removeHook(SEND);
      let release;
      const head = new Promise((held) => (release = held));
      proxy.setHook("eth_getBlockByNumber", async ({ params, forward }) =>
        params[0] === "latest" ? { result: await head } : forward(),
      );
      await chain.mineBlocks();
      const [block, sent] = [await chain.callRpc("eth_getBlockByNumber", "latest", false), await call.forward()];
      await waitUntil(() => chain.callRpc("eth_getTransactionReceipt", sent.result));
      resolve(block);
      release(block);
      return sent;
    });
  });
}

const forwardAtLatest = ({ forward, params }) => forward([params[0], "latest"]);

test("when the node shows the state after a block before it shows the block", async () => {
  const { app, proxy } = await startBehindProxy(chain);
  await assertNamesItsTransaction(app);
  const held = freezeHead(proxy).then(({ number }) => {
    proxy.setHook("eth_call", forwardAtLatest);
    proxy.setHook("eth_getLogs", (call) => {
      if (call.params[0].toBlock === number) proxy.removeHook("eth_getBlockByNumber");
      return call.forward();
    });
  });
  await Promise.all([held, assertNamesItsTransaction(app)]);
});

test("nothing is confirmed by a guard that the node shows as used before the tree shows that use", async () => {
  const { app, proxy } = await startBehindProxy(chain);
  const [held, args] = [freezeHead(proxy), buildPayment(generateAddress(), "1")];
  const readGuards = toFunctionSelector(contracts.Lens.abi.find(({ name }) => name === "readGuards"));
  const shown = held.then(
    ({ hash }) =>
      new Promise((resolve) => {
        proxy.setHook("eth_call", (call) => {
          if (!call.params[0].data.startsWith(readGuards) || call.params[1].blockHash !== hash) return call.forward();
          proxy.removeHook("eth_call");
          return forwardAtLatest(call).finally(resolve);
        });
      }),
  );
  await Promise.all([startOperation(app, "sendPayment", args), shown]);
  await app.refreshChainState();
  const { stdout } = await app.runCliSuccessfully(["events", "--after", 0]);
  assert.doesNotMatch(stdout, /"confirmed"/);
  proxy.clearFaults();
  await app.callUntilConfirmed("sendPayment", args);
});
