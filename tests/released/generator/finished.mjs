// The operations of the scenario that are final before the daemon is killed.
import { setTimeout as sleep } from "node:timers/promises";
import { parseAbi } from "viem";
import { faults } from "../../peers/rpc-proxy.mjs";
import { MAX_VALIDITY_SECONDS, getOperator } from "../../support/outcomes.mjs";
import { SEND } from "../../support/proxied.mjs";
import { deleteJournal } from "../../support/recovery.mjs";
import { waitUntil } from "../../support/wait.mjs";
import { advanceClock, FIRST_TIMESTAMP } from "../support/chain.mjs";
import { derivePayee, PEER_ORIGIN } from "../support/peers.mjs";
import { ALL_CAPABILITIES, performOwnerAction } from "./owner.mjs";
import { defineCall, defineChild, definePayment, definePurchase } from "./recorder.mjs";

const DAY = 86_400;
/** The daemon reads finalized logs a second time at most this often. */
const REREAD_INTERVAL_MS = 10_000;
const BLACKLIST_ABI = parseAbi(["function blacklist(address)", "function unBlacklist(address)"]);

/** Deletes the journal once, which leaves an adopted record, and used keys that have only chain events. */
export async function recordLostJournal(recorder) {
  const adopted = { ...definePayment("adopted-payment"), record: "adopted" };
  await recorder.recordCall(adopted);
  await recorder.recordCall({ ...definePurchase("lost-purchase", "x402-v2/json"), record: "lost" });
  await recorder.recordCall({ ...definePurchase("lost-pocket-purchase", "mpp/json"), record: "lost" });
  await recorder.app.chain.finalizeBlocks();
  await deleteJournal(recorder.app);
  await recorder.app.start();
  await recorder.waitUntilFinal(adopted);
}

export async function recordDelegation(recorder) {
  const { app } = recorder;
  // The epoch is an input of a child's key, so the vectors need more than one.
  await recorder.recordCall(defineChild("first-epoch"));
  await performOwnerAction(app, { action: "rebind", operator: await getOperator(app) });
  const limits = {
    allowedAssets: ["USDC"],
    expiresAt: FIRST_TIMESTAMP + 365 * DAY,
    payees: [derivePayee("limited-payment")],
    maxPerAction: { USDC: "1 USDC" },
    approvalAbove: { USDC: "0.5 USDC" },
    perDay: { USDC: "1.5 USDC" },
  };
  for (const call of [
    defineChild("agent", { capabilities: ALL_CAPABILITIES }),
    { ...defineChild("nested", undefined, { amount: "0.5 USDC" }), caller: "agent" },
    defineChild("limited", limits),
    defineChild("guarded"),
    defineChild("supervised", { approvalAbove: { USDC: "0.005 USDC" } }),
    defineChild("revoked"),
    defineCall("allocate", "allocateCapital", { childId: "agent", asset: "USDC", amount: "1 USDC" }),
    defineCall("tighten", "tightenPolicy", {
      nodeId: "limited",
      restrictions: { ...limits, perDay: { USDC: "1 USDC" } },
    }),
    defineCall("revoke", "revokeSubtree", { nodeId: "revoked" }),
    defineCall("reclaim", "reclaimAssets", { nodeId: "revoked" }),
    defineCall("reclaim-empty", "reclaimAssets", { nodeId: "revoked" }),
  ]) {
    await recorder.recordCall(call);
  }
  const token = { address: app.chain.usdc, abi: BLACKLIST_ABI };
  const { vault } = await app.getNode("first-epoch");
  await app.chain.owner.sendCall(token, "blacklist", [vault]);
  await recorder.recordCall(defineCall("reclaim-blacklisted", "reclaimAssets", { nodeId: "first-epoch" }));
  await app.chain.owner.sendCall(token, "unBlacklist", [vault]);
}

export async function recordPayments(recorder) {
  const sharedKey = definePurchase("shared-key", "x402-v2/json");
  for (const call of [
    definePayment("payment"),
    definePayment("unicode-key", { operationKey: 'clé "鍵" 🔑' }),
    definePayment("limited-payment", { as: "limited" }),
    { ...definePayment("payment-by-token"), caller: "agent" },
    { ...definePayment("payment-by-token-as", { as: "agent.nested" }), caller: "agent" },
    { ...definePayment("payment-by-nested-token"), caller: "agent.nested" },
    // In version 1 a key belongs to its caller, so these two calls pay twice from one vault.
    { ...sharedKey, name: "shared-key-by-token", caller: "agent" },
    { ...sharedKey, name: "shared-key-by-root", arguments: { ...sharedKey.arguments, as: "agent" } },
  ]) {
    await recorder.recordCall(call);
  }
}

export async function recordPurchases(recorder) {
  for (const call of [
    definePurchase("x402-v1", "x402-v1/json"),
    definePurchase("text-content", "x402-v2/text"),
    definePurchase("binary-content", "x402-v2/binary", { method: "PUT", bodyBase64: "AAH+/w==" }),
    definePurchase("redirected", "x402-v2/redirect"),
    definePurchase("mpp", "mpp/json"),
    definePurchase("not-delivered", "x402-v2/not-found"),
    definePurchase("no-response", "x402-v2/disconnect", { body: '{"query":"ü"}', headers: { "X-Trace": "1" } }),
    defineCall("free-fetch", "fetchPaid", { url: `${PEER_ORIGIN}/free`, maxAmount: "0.01 USDC" }),
    definePurchase("pocket-after-refusal", "x402-v2/no-contracts"),
  ]) {
    await recorder.recordCall(call);
  }
  // The daemon remembers until it stops that this origin refuses vaults.
  await recorder.app.restart();
}

export async function recordTrades(recorder) {
  const deadline = (await recorder.app.chain.getTimestamp()) + 3600;
  const maxima = { maxAmount0: "2000000", maxAmount1: "2000000" };
  for (const call of [
    defineCall("open-position", "openPosition", maxima),
    defineCall("increase-position", "increasePosition", { ...maxima, liquidity: "1000000", deadline }),
    defineCall("swap", "swap", { tokenIn: "USDC", amountIn: "1 USDC", minAmountOut: "900000", deadline }),
    defineCall("collect-fees", "collectFees"),
    defineCall("close-position", "closePosition", { minAmount0Out: "10000", minAmount1Out: "20000" }),
  ]) {
    await recorder.recordCall(call);
  }
}

export async function recordDecisions(recorder) {
  await recorder.recordDecision(definePayment("approved-amount", { as: "supervised" }), "approve");
  await recorder.recordDecision(definePayment("approved-recipient", { as: "guarded" }), "approve");
  await recorder.recordDecision(definePurchase("approved-request", "x402-v2/json", { as: "guarded" }), "approve");
  await recorder.recordDecision(definePayment("rejected", { as: "supervised" }), "reject");
}

export async function recordRefusals({ app }) {
  for (const [code, { tool, arguments: args }] of [
    ["MANDATE_LIMIT", definePayment("unlisted-payee", { as: "limited" })],
    ["GUARDRAIL", definePayment("blocked")],
    ["NODE_INACTIVE", definePayment("inactive", { as: "revoked" })],
    ["INSUFFICIENT_VAULT_BALANCE", definePayment("too-large", { as: "agent", amount: "50 USDC" })],
    ["NO_USABLE_OFFER", definePurchase("too-expensive", "x402-v2/json", { maxAmount: "1" })],
    ["OPERATION_CONFLICT", definePayment("payment", { amount: "1" })],
    ["INVALID_ARGUMENT", { tool: "sendPayment", arguments: {} }],
  ]) {
    await app.callExpectingError(code, tool, args);
  }
}

/** An unused intent, an unused authorization, a refunded pocket, and an approval that expires. */
export async function recordExpiries(recorder, proxy) {
  const { chain } = recorder.app;
  const expiredApproval = definePayment("expired-approval", { as: "supervised" });
  const purchases = [
    definePurchase("expired-authorization", "x402-v2/forbidden"),
    definePurchase("refunded-pocket", "mpp/forbidden"),
  ];
  const expiredIntent = definePayment("expired-intent");
  await recorder.recordCall(expiredApproval, "awaiting_approval");
  for (const call of purchases) {
    await recorder.recordCall(call, "pending");
    await waitUntil(async () => (await recorder.getStatus(call)).delivery === "not_delivered");
  }
  proxy.setHook(SEND, faults.dropTransaction());
  await recorder.recordCall(expiredIntent, "pending");
  await advanceClock(chain, DAY + MAX_VALIDITY_SECONDS);
  proxy.clearFaults();
  for (const call of [expiredApproval, expiredIntent, ...purchases]) await recorder.waitUntilFinal(call);
}

/**
 * Lets the daemon mark the history so far as final. A replayed chain has other block hashes, so a daemon discards the
 * stored logs above that mark and reads them again, which would leave their stored form untested.
 */
export async function finalizeHistory(recorder) {
  await recorder.app.chain.finalizeBlocks();
  await sleep(REREAD_INTERVAL_MS);
  const call = definePayment("last-finalized");
  await recorder.recordCall(call);
  await recorder.waitUntilFinal(call);
}
