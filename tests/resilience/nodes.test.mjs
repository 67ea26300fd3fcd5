// RPC nodes that fail, lag, return older blocks or rate-limit the daemon.
import assert from "node:assert/strict";
import { faults, startRpcProxy } from "../peers/rpc-proxy.mjs";
import {
  waitUntil,
  generateAddress,
  registerCleanup,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
} from "../support/index.mjs";
import {
  assertNothingHeld,
  startOperation,
  waitUntilConcluded,
  MAX_VALIDITY_SECONDS,
  mineUntil,
  PRICE,
  listReceivedAmounts,
  getOperationStatus,
} from "../support/outcomes.mjs";
import { deleteJournal } from "../support/recovery.mjs";
import { SEND } from "../support/proxied.mjs";

const SECRETS = ["path-secret-1f0c", "query-secret-77ab"];

const chain = await startDevnet();

/** A daemon on `count` proxies, whose URLs hold keys. `proxy` is the first. */
async function startWithProxies(count = 1) {
  const proxies = await Promise.all(Array.from({ length: count }, () => registerCleanup(startRpcProxy(chain))));
  const rpcUrl = proxies.map(({ url }) => `${url}/v3/${SECRETS[0]}?key=${SECRETS[1]}`);
  return { app: await startCompanion(chain, { config: { rpcUrl } }), proxies, proxy: proxies[0] };
}

const isChainUnavailable = async (app) =>
  (await app.callTool("checkPolicy", { asset: "USDC", amount: "1" })).error?.code === "CHAIN_UNAVAILABLE";

async function assertKeepsSecrets(app, ...results) {
  const reports = await Promise.all(
    ["/v1/status", "/health", "/v1/events?after=0&follow=false"].map((path) => app.sendHttp(path)),
  );
  const all = JSON.stringify([
    app.log,
    results,
    reports.map(({ text }) => text),
    await app.callTool("getCapitalActivity"),
    await app.callTool("getCapitalSetup"),
  ]);
  for (const secret of SECRETS) assert.ok(!all.includes(secret), all);
}

const NODE_FAULTS = {
  dies: (proxy) => proxy.stopListening(),
  "cuts connections": (proxy) => proxy.setHook("*", faults.dropConnection()),
  "answers HTTP 429": (proxy) => proxy.setHook("*", faults.returnHttpStatus(429, { "retry-after": "1" })),
  "limits the rate in JSON-RPC": (proxy) =>
    proxy.setHook("*", faults.returnError("project rate limit exceeded", -32005)),
  "repeats the key in an error": (proxy) =>
    proxy.setHook("*", faults.returnError(`invalid key ${SECRETS.join(" or ")}`)),
  "answers nonsense": (proxy) => proxy.setHook("*", faults.returnResult("0x")),
  "goes backwards": (proxy) => proxy.setLag(1_000_000),
};

for (const [faultName, begins] of Object.entries(NODE_FAULTS)) {
  test(`a node that ${faultName} stops new spending, which resumes by itself`, async () => {
    const { app, proxy } = await startWithProxies();
    await begins(proxy);
    await mineUntil(app, () => isChainUnavailable(app));
    const args = buildPayment(generateAddress(), PRICE);
    const refusal = await app.callExpectingError("CHAIN_UNAVAILABLE", "sendPayment", args);
    assert.deepEqual(await app.listWarnings(), ["chain"]);
    await assertKeepsSecrets(app, refusal);

    proxy.clearFaults();
    await proxy.startListening();
    await mineUntil(app, async () => (await app.listWarnings()).length === 0);
    assert.equal((await app.callUntilConfirmed("sendPayment", args)).replayed, false);
    assert.deepEqual(await listReceivedAmounts(chain, args.recipient), [PRICE]);
  });
}

test("a node that has not reached the tree's first block is not taken for a pruned one", async () => {
  const { app, proxy } = await startWithProxies();
  const args = buildPayment(generateAddress(), PRICE);
  const { transactionHash } = await app.callUntilConfirmed("sendPayment", args);
  await chain.mineBlocks(5);
  await deleteJournal(app);
  proxy.setHook("eth_getLogs", faults.returnResult([]));
  proxy.setHook("eth_blockNumber", faults.returnResult("0x0"));
  await app.start();
  await waitUntil(() => app.log.includes("history is behind"));
  assert.ok(!(await app.listWarnings()).some((warning) => ["pruned_node", "history_gap"].includes(warning)));

  proxy.clearFaults();
  await mineUntil(app, async () => (await app.callTool("sendPayment", args)).transactionHash === transactionHash);
  assert.deepEqual(await app.listWarnings(), []);
});

test("a list of nodes fails over, and back", async () => {
  const { app, proxies } = await startWithProxies(2);
  const payee = generateAddress();
  const rounds = Object.values(NODE_FAULTS).flatMap((begins) => proxies.map((proxy) => [begins, proxy]));
  for (const [begins, proxy] of rounds) {
    await begins(proxy);
    await mineUntil(app, async () => (await app.listWarnings()).length === 0);
    await app.callUntilConfirmed("sendPayment", buildPayment(payee, PRICE));
    proxy.clearFaults();
    await proxy.startListening();
  }
  assert.deepEqual(
    await listReceivedAmounts(chain, payee),
    rounds.map(() => PRICE),
  );
  await assertKeepsSecrets(app);
});

test("a node that hangs is left for the next", async () => {
  const { app, proxies } = await startWithProxies(2);
  proxies[0].setHook("*", faults.withholdReply());
  await app.syncWithChain();
  const { recipient } = await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), PRICE));
  assert.deepEqual(await listReceivedAmounts(chain, recipient), [PRICE]);
});

test("a spare node of another chain is never believed", async () => {
  const { app, proxies } = await startWithProxies(2);
  proxies[1].setHook("eth_chainId", faults.returnResult("0x1"));
  await app.restart();
  await proxies[0].stopListening();
  await waitUntil(() => isChainUnavailable(app));
  const { message } = await app.callExpectingError(
    "CHAIN_UNAVAILABLE",
    "sendPayment",
    buildPayment(generateAddress(), PRICE),
  );
  assert.match(message, /rpcUrl 2 .*serves chain 1/);
});

test("a payment that is mined during an outage stays pending past its deadline, and is then confirmed", async () => {
  const { app, proxy } = await startWithProxies();
  proxy.setHook(SEND, (call) => {
    proxy.setHook("*", faults.dropConnection());
    return faults.dropReply()(call);
  });
  const args = await startOperation(app, "sendPayment", buildPayment(generateAddress(), PRICE));
  await waitUntil(() => isChainUnavailable(app));
  await chain.advanceTime(MAX_VALIDITY_SECONDS + 1);
  await chain.finalizeBlocks();
  await app.kill();
  await app.start();
  await app.refreshChainState();
  const during = await app.callTool("sendPayment", { ...args, waitSeconds: 0 });
  assert.ok(during.status === "pending" || during.error.code === "CHAIN_UNAVAILABLE", JSON.stringify(during));

  proxy.clearFaults();
  await app.syncWithChain();
  assert.equal((await waitUntilConcluded(app, args)).status, "confirmed");
  assert.deepEqual(await listReceivedAmounts(chain, args.recipient), [PRICE]);
});

test("a node that lags behind a payment does not make it fail, repeat, or free its money", async () => {
  const { app, proxy } = await startWithProxies();
  const before = await assertNothingHeld(app);
  // The proxy keeps returning the newest block that it has served, since an older one would count as an outage.
  let [newest, isStuck] = [undefined, false];
  function selectBlock(block) {
    const isNewer = Number(block.number) > Number(newest?.number ?? -1);
    if (isNewer && !isStuck) newest = block;
    return isNewer ? newest : block;
  }
  proxy.setHook("eth_getBlockByNumber", faults.rewriteResult(selectBlock));
  await app.syncWithChain();
  isStuck = true;
  const args = await startOperation(app, "sendPayment", buildPayment(generateAddress(), PRICE));
  await waitUntil(async () => assert.deepEqual(await listReceivedAmounts(chain, args.recipient), [PRICE]));
  await chain.advanceTime(MAX_VALIDITY_SECONDS + 1);
  await chain.finalizeBlocks();
  await app.refreshChainState();
  assert.equal((await getOperationStatus(app, args)).status, "pending");
  assert.equal(BigInt((await app.getNode()).spendable.USDC), before - PRICE);

  proxy.clearFaults();
  assert.equal((await waitUntilConcluded(app, args)).status, "confirmed");
  assert.deepEqual(await listReceivedAmounts(chain, args.recipient), [PRICE]);
  assert.equal(await assertNothingHeld(app), before - PRICE);
});

test("a head that goes backwards takes back no payment", async () => {
  const { app, proxy } = await startWithProxies();
  const args = buildPayment(generateAddress(), PRICE);
  await app.callUntilConfirmed("sendPayment", args);
  const { balances } = await app.getNode();
  proxy.setLag(1_000_000);
  await waitUntil(() => isChainUnavailable(app));
  assert.equal((await getOperationStatus(app, args)).status, "confirmed");
  assert.deepEqual((await app.getNode()).balances, balances);
});

test("an idle daemon makes at most six calls each time that it looks, and reads no logs", async () => {
  const { app, proxy } = await startWithProxies();
  await app.callSuccessfully("getCapitalActivity");
  await chain.finalizeBlocks();
  await waitUntil(async () => {
    proxy.resetStats();
    for (let block = 0; block < 5; block++) await app.syncWithChain({ forceRefresh: false });
    const pollCount = proxy.log.filter(({ params }) => params[0] === "latest").length;
    assert.ok(proxy.log.length <= 6 * pollCount && !proxy.stats.calls.eth_getLogs, JSON.stringify(proxy.stats));
  });
});
