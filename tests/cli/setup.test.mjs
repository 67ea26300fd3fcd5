// `companion deploy`, `setup` and `seller`, on a rehearsed test network.
import assert from "node:assert/strict";
import { startRpcProxy } from "../peers/rpc-proxy.mjs";
import { contracts, waitUntil, registerCleanup, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { SEND } from "../support/proxied.mjs";
import {
  assertFailed,
  setEtherBalance,
  createUser,
  SEPOLIA,
  waitForServices,
  createUserWithRoot,
  WRITES_FLAG,
} from "../support/user.mjs";

const chain = await startDevnet({ chainId: SEPOLIA });
const AMOUNTS = ["--limit", "10 USDC", "--funding", "5 USDC"];

test("deploy names its cost first, signs nothing without that much ether, and goes on where it was stopped", async () => {
  const bare = await startDevnet({ chainId: SEPOLIA, bare: true });
  // Each empty block would lower the base fee, and make the deployment cheaper than the printed estimate.
  await bare.stopEmptyBlocks();
  const proxy = await registerCleanup(startRpcProxy(bare));
  const user = await createUser(bare, { config: { rpcUrl: proxy.url } });
  const declined = await user.runCli(["deploy", "--keystore", user.keystore], { input: "n\n" });
  assertFailed(declined, /lacks 8 of the contracts/, /nothing was signed/);
  assert.equal(await user.getNonce(), 0);

  const [, gas, cost] = /about ([\d,]+) gas, now ([\d.]+) ETH/.exec(declined.output);
  await setEtherBalance(bare, user.wallet.address, (cost * 0.7).toFixed(6));
  assertFailed(await user.runCli(["deploy", ...user.signing]), new RegExp(`has only .* ETH.*needs about ${cost} ETH`));
  assert.equal(await user.getNonce(), 0);

  await setEtherBalance(bare, user.wallet.address, "1");
  proxy.setHook(SEND, async ({ count, forward }) => {
    if (count === 4) await setEtherBalance(bare, user.wallet.address, "0");
    return forward();
  });
  assertFailed(await user.runCli(["deploy", ...user.signing]), /insufficient funds/i);
  proxy.clearFaults();
  const sent = await user.getNonce();
  assert.ok(sent > 0 && sent < 8, `${sent} transactions were sent`);

  await setEtherBalance(bare, user.wallet.address, "1");
  assert.match((await user.runCliSuccessfully(["deploy", ...user.signing])).stdout, new RegExp(`lacks ${8 - sent} of`));
  assert.match((await user.runCliSuccessfully(["deploy", ...user.signing])).stdout, /already on this network/);
  assert.equal(await user.getNonce(), 8);

  const other = await createUser(await startDevnet({ chainId: SEPOLIA, bare: true }));
  const { transactions } = (await other.runCliSuccessfully(["deploy", "--json", ...other.signing])).json;
  const receipts = await Promise.all(transactions.map((hash) => other.wallet.getTransactionReceipt({ hash })));
  const share = receipts.reduce((sum, { gasUsed }) => sum + Number(gasUsed), 0) / gas.replaceAll(",", "");
  assert.ok(share > 0.85 && share < 1.05, `it used ${share} of the gas that it named`);
});

test("setup asks for the amounts, deploys what is missing, and deposits once", async () => {
  const bare = await startDevnet({ chainId: SEPOLIA, bare: true });
  const user = await createUser(bare);
  const { output } = await user.runCliSuccessfully(["setup", "--keystore", user.keystore], {
    input: "ten\n10\n2.50\ny\n",
  });
  assert.match(output, /Give a number[^]*You deposit 2.5 USDC[^]*at most 10 USDC[^]*lacks 6 of the contracts/);
  assert.match(output, /companion start --enable-sepolia-writes/);
  assert.ok(await bare.owner.getCode(contracts.Controller));

  assertFailed(await user.runCli(["setup", ...AMOUNTS, ...user.signing]), /already has/);
  assert.equal(await bare.getBalance((await (await user.start()).getNode()).vault), parseUsdc("2.5"));
  assert.equal(await bare.getBalance(user.wallet.address), parseUsdc("97.5"));
});

test("setup refuses amounts that cannot be meant, and signs nothing", async () => {
  const user = await createUser(chain);
  for (const [options, ...patterns] of [
    [["--limit", "10", "--funding", "5"], /10 USDC/],
    [["--limit", "1 USDC", "--funding", "5 USDC"], /above the capital limit/],
    [["--limit", "500 USDC", "--funding", "500 USDC"], /has only 100 USDC/, /faucet/],
    [[...AMOUNTS, "--mandate", '{"perday": {}}'], /perday/, /docs\/limits\.md/],
    [[], /no answer/],
  ]) {
    assertFailed(await user.runCli(["setup", ...options, ...user.signing]), ...patterns);
  }
  assert.equal(await user.getNonce(), 0);
});

test("without a keystore, setup serves a page for the wallet by itself, and ends once that has signed", async () => {
  const user = await createUser(chain);
  await user.signOnPage(user.spawnCli(["setup", ...AMOUNTS]));
  assert.ok(!user.hasFile("mcp-ready.json"));
  assert.equal(await chain.getBalance((await (await user.start()).getNode()).vault), parseUsdc(5));
});

test("on a test network the seller needs the flag and a payer list, has its own key, and serves only those payers", async () => {
  const user = await (await createUserWithRoot(chain)).start();
  const [listed, other] = [await user.createChild("listed", "1 USDC"), await user.createChild("other", "1 USDC")];
  assertFailed(await user.runCli(["seller", "--payer", listed.vault]), /pass --enable-sepolia-writes/);
  assertFailed(await user.runCli(["seller", WRITES_FLAG]), /--payer/);

  const seller = user.spawnCli(["seller", WRITES_FLAG, "--payer", listed.vault]);
  const paymentServices = await waitForServices(seller);
  const [{ payTo }] = paymentServices;
  assert.notEqual(payTo, (await user.callSuccessfully("getTree")).operator);
  await setEtherBalance(chain, payTo, "0.01");
  user.updateConfig({ paymentServices });
  await user.restart();

  const buildOrder = (as) => ({ operationKey: as, as, serviceId: "market", maxAmount: "0.03 USDC" });
  await user.callSuccessfully("purchaseService", { ...buildOrder("other"), waitSeconds: 0 });
  assert.equal((await user.callUntilConfirmed("purchaseService", buildOrder("listed"))).delivery, "delivered");
  await waitUntil(async () => {
    assert.match(
      (await user.callSuccessfully("getOperationStatus", { operationKey: "other" })).error.message,
      /seller's list/,
    );
  });
  assert.deepEqual(
    [await chain.getBalance(payTo), await chain.getBalance(other.vault)],
    [parseUsdc("0.03"), parseUsdc(1)],
  );
});
