// Without the flag that enables writes, the daemon sends no transaction.
import assert from "node:assert/strict";
import { faults, startRpcProxy } from "../peers/rpc-proxy.mjs";
import {
  Companion,
  waitUntil,
  generateAddress,
  registerCleanup,
  buildPayment,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { startBehindProxy, SEND } from "../support/proxied.mjs";
import { openSeller } from "../support/sellers.mjs";

const WRITES_FLAG = "--enable-sepolia-writes";
const [local, sepolia] = await Promise.all([startDevnet(), startDevnet({ chainId: 11155111 })]);

/** Starts a daemon behind an RPC proxy, and a seller that does not settle until `isOpen` is set. */
async function startFixture(chain) {
  const payee = generateAddress();
  const sellerState = { isOpen: false };
  const onPaid = async ({ response, settlePayment, deliverContent }) =>
    sellerState.isOpen ? deliverContent({ transaction: await settlePayment() }) : response.destroy();
  const seller = await openSeller(chain, { payTo: payee, onPaid });
  const paymentServices = [{ id: "report", url: seller.url, payTo: payee, maxAmount: "10000" }];
  const { app, proxy } = await startBehindProxy(chain, { paymentServices });
  const purchase = { operationKey: "purchase", serviceId: "report", maxAmount: "10000" };
  return { app, proxy, seller, shop: sellerState, payee, purchase };
}

for (const [situation, chain, flags] of [
  ["on Sepolia without the flag", sepolia, []],
  ["on another chain with the flag", local, [WRITES_FLAG]],
]) {
  test(`${situation}, nothing is signed`, async () => {
    const { app, proxy, seller, payee, purchase } = await startFixture(chain);
    await app.createChild("child", "1 USDC");
    await app.stop();
    proxy.resetStats();
    await app.start({ flags });
    assert.equal(app.ready.writesEnabled, false);

    for (const [tool, args] of [
      ["purchaseService", purchase],
      ["fetchPaid", { operationKey: "fetch", url: seller.url, maxAmount: "10000" }],
      ["sendPayment", buildPayment(payee, "1")],
      ["createChildVault", { operationKey: "create", name: "other", asset: "USDC", amount: "1" }],
      ["revokeSubtree", { nodeId: "child" }],
      ["swap", { operationKey: "swap", tokenIn: "USDC", amountIn: "10000", minAmountOut: "9000" }],
    ]) {
      assert.match((await app.callExpectingError("WRITES_DISABLED", tool, args)).hint, /--enable-sepolia-writes|--dev/);
    }
    assert.equal((await app.getNode("child")).balances.USDC, "1000000");
    assert.deepEqual(seller.requests, []);
    assert.equal(proxy.stats.calls.eth_sendRawTransaction, undefined);
  });

  test(`${situation}, nothing that was signed earlier is sent again`, async () => {
    const { app, proxy, seller, shop: sellerState, payee, purchase } = await startFixture(chain);
    const { vault } = await app.createChild("child", "0");
    const allocation = { operationKey: "allocation", childId: "child", asset: "USDC", amount: "1 USDC" };
    const runBothOperations = (status, waitSeconds) =>
      Promise.all([
        app.runOperation(status, "allocateCapital", { ...allocation, waitSeconds }),
        app.runOperation(status, "purchaseService", { ...purchase, waitSeconds }),
      ]);
    proxy.resetStats();
    proxy.setHook(SEND, faults.dropTransaction());
    await runBothOperations("pending", 0);
    await waitUntil(() => seller.payments.length > 0 && proxy.stats.calls.eth_sendRawTransaction > 0);
    await app.stop();

    proxy.clearFaults();
    proxy.resetStats();
    sellerState.isOpen = true;
    const contacts = seller.requests.length;
    await app.start({ flags });
    await runBothOperations("pending", 2);
    await app.syncWithChain();
    assert.equal(seller.requests.length, contacts);
    assert.equal(proxy.stats.calls.eth_sendRawTransaction, undefined);
    assert.deepEqual([await chain.getBalance(vault), await chain.getBalance(payee)], [0n, 0n]);

    await app.restart({ flags: [chain === sepolia ? WRITES_FLAG : "--dev"] });
    await runBothOperations("confirmed", 60);
    assert.deepEqual(
      [await chain.getBalance(vault), await chain.getBalance(payee)],
      [parseUsdc("1"), parseUsdc("0.01")],
    );
  });
}

test("a chain that is not a known test network gets no daemon, whatever the flag", async () => {
  const proxy = await registerCleanup(startRpcProxy(local));
  proxy.setHook("eth_chainId", faults.returnResult("0x1"));
  const app = new Companion(local, { config: { rpcUrl: proxy.url } });
  for (const flag of [WRITES_FLAG, "--dev"]) {
    const { code, stderr } = await app.runCli(["start", flag]);
    assert.equal(code, 1);
    assert.match(stderr, /chain 1\b.*unaudited/s);
  }
  assert.deepEqual(Object.keys(proxy.stats.calls), ["eth_chainId"]);
});
