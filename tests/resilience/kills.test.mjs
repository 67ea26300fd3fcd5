// The daemon is killed at random under mixed load, while its clients retry. COMPANION_KILLS says how often.
import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { getAnvilAccount } from "../peers/chain.mjs";
import { createCachingHandler } from "../peers/scripted-seller.mjs";
import {
  deferCleanup,
  isRefusal,
  generateAddress,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { listActivity, assertNothingHeld, MAX_VALIDITY_SECONDS, mineUntil } from "../support/outcomes.mjs";
import { openMppSeller, openSeller } from "../support/sellers.mjs";

const KILLS = Number(process.env.COMPANION_KILLS ?? 12);
const CLIENTS = 6;
/** The error codes that a client gets around a restart, and retries with the same key. */
const TRANSIENT_CODES = ["UNAUTHORIZED", "CHAIN_UNAVAILABLE"];

const chain = await startDevnet();

test(
  `after ${KILLS} kills the chain and the journal agree to the unit`,
  { timeout: 300_000 + KILLS * 10_000 },
  async (context) => {
    const app = await startCompanion(chain);
    await app.runOwnerAction("guardrails", { allowPockets: true });
    await app.createChild("buyer", "30 USDC");
    const load = await createMixedLoad();

    // Each key has an amount of its own, so a transfer on the chain names the key that caused it.
    const calls = [];
    let [isKilling, isOver, retries] = [true, false, 0];
    deferCleanup(() => (isOver = true));
    async function runClient() {
      while (isKilling && !isOver) {
        const amount = String(calls.length + 1);
        const [tool, args] = load[randomInt(load.length)](amount);
        const call = { tool, amount, args: { ...args, operationKey: amount } };
        calls.push(call);
        while (!isOver && !(call.answer = await tryCall(app, call))) await sleep(50).then(() => retries++);
      }
    }
    const clients = Promise.all(Array.from({ length: CLIENTS }, runClient));
    for (let kill = 0; kill < KILLS; kill++) {
      if (kill % 5 === 4) await killWhileStarting(app);
      else await Promise.race([clients, sleep(randomInt(800))]).then(() => app.kill());
      if (kill % 5 !== 3 || kill === KILLS - 1) await app.start();
    }
    isKilling = false;
    await clients;
    await chain.advanceTime(MAX_VALIDITY_SECONDS + 1);
    await mineUntil(app, async () => (await app.sendHttp("/v1/status")).json.openOperations === 0);

    const counts = await auditTransfers(app, calls);
    context.diagnostic(`${KILLS} kills, ${calls.length} keys, ${retries} retries: ${JSON.stringify(counts)}`);
    assert.doesNotMatch(app.log, /panicked/);
  },
);

/** Ways to move an amount, as `[tool, arguments]`. */
async function createMixedLoad() {
  const payTo = generateAddress();
  const getPrice = (request) => request.url.slice(1);
  const editOffer = ({ accepts }, { request }) => void (accepts[0].amount = getPrice(request));
  const editChallenge = (fields, { request }) => (fields.request.amount = getPrice(request));
  const x402 = await openSeller(chain, { payTo, editOffer, onPaid: createCachingHandler() });
  const mpp = await openMppSeller(chain, {
    payTo,
    editChallenge,
    onPaid: createCachingHandler(),
    facilitatorKey: getAnvilAccount(6).key,
  });
  const definePurchase = (seller, more) => (amount) => [
    "fetchPaid",
    { url: `${seller.url}/${amount}`, maxAmount: amount, ...more },
  ];
  return [
    (amount) => ["sendPayment", { recipient: payTo, asset: "USDC", amount }],
    (amount) => ["sendPayment", { as: "buyer", recipient: payTo, asset: "USDC", amount }],
    (amount) => ["createChildVault", { name: `child-${amount}`, asset: "USDC", amount }],
    (amount) => ["allocateCapital", { childId: "buyer", asset: "USDC", amount }],
    definePurchase(x402, { as: "buyer" }),
    definePurchase(x402, { method: "POST" }),
    definePurchase(mpp, { as: "buyer" }),
    definePurchase(mpp, { method: "POST" }),
  ];
}

/** Returns the daemon's result, or `undefined` if the call must be retried. */
async function tryCall(app, { tool, args }) {
  const answer = await app.callTool(tool, { ...args, waitSeconds: 5 }).catch(() => {});
  if (!answer || (isRefusal(answer) && TRANSIENT_CODES.includes(answer.error.code))) return undefined;
  // An abandoned purchase stays pending until its signature expires.
  return answer.status === "pending" && !answer.delivery ? undefined : answer;
}

/** Recovery is itself interrupted. */
async function killWhileStarting(app) {
  const daemon = app.spawnCli(["start", app.configFile, "--dev"]);
  await sleep(randomInt(300));
  await daemon.stop("SIGKILL");
}

async function auditTransfers(app, calls) {
  const { nodes } = await chain.readTree((await app.getNode()).vault);
  const vaults = new Set(nodes.map(({ vault }) => vault));
  const transfers = (await chain.listTransfers({})).map(({ args }) => args);
  const records = new Map((await listActivity(app, { type: "operation" })).map((item) => [item.operationKey, item]));
  assert.equal(records.size, calls.length + 1);

  const counts = {};
  let paid = 0n;
  for (const { tool, amount, answer } of calls) {
    const record = records.get(amount);
    const { status, pocket, delivery } = record;
    const moves = transfers.filter(({ value }) => value === BigInt(amount));
    const about = JSON.stringify({ answer, record, moves: moves.map(({ from, to }) => [from, to]) });
    assert.ok(record.final && [status, "pending"].includes(answer.status), about);
    assert.ok(moves.filter(({ from }) => vaults.has(from)).length <= 1, about);
    const arrivals = moves.filter(({ to }) => to === (record.vault ?? record.recipient));
    assert.equal(arrivals.length, status === "confirmed" ? 1 : 0, about);
    assert.ok(status === "failed" || record.amount === amount, about);
    if (pocket) assert.equal(await chain.getBalance(pocket), 0n, about);
    if (status === "confirmed" && record.recipient && !record.vault) paid += BigInt(amount);
    const kind = [pocket ? "pocket" : tool, status, delivery].filter(Boolean).join(" ");
    counts[kind] = (counts[kind] ?? 0) + 1;
  }
  let left = 0n;
  for (const vault of vaults) left += await chain.getBalance(vault);
  assert.equal(left, parseUsdc("100") - paid);
  await Promise.all([assertNothingHeld(app), assertNothingHeld(app, "buyer")]);
  return counts;
}
