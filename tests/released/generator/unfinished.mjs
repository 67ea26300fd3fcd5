// The operations of the scenario that are not final when the daemon is killed.
import { decodeHeader } from "../../peers/http.mjs";
import { faults } from "../../peers/rpc-proxy.mjs";
import { SEND } from "../../support/proxied.mjs";
import { waitUntil } from "../../support/wait.mjs";
import { advanceClock } from "../support/chain.mjs";
import { SECRET_HEADERS } from "../support/fixture.mjs";
import { hasPayment } from "../support/peers.mjs";
import { definePayment, definePurchase, defineServicePurchase } from "./recorder.mjs";
import { defineWorker, recordWorker } from "./workers.mjs";

/** The final status of an operation, by whether the home is opened before or after its deadline. */
const CONFIRMED = { beforeDeadline: "confirmed", afterDeadline: "confirmed" };
const RESUMABLE = { beforeDeadline: "confirmed", afterDeadline: "failed" };
const FAILED = { beforeDeadline: "failed", afterDeadline: "failed" };

export async function recordWaitingOperations(recorder) {
  for (const call of [
    definePayment("waiting-amount", { as: "supervised" }),
    definePayment("waiting-recipient", { as: "guarded" }),
    definePurchase("waiting-request", "x402-v2/json", { as: "guarded", body: "request body" }),
    definePurchase("secret-waiting", "x402-v2/json", { as: "supervised", headers: SECRET_HEADERS }),
  ]) {
    await recorder.recordCall(call, "awaiting_approval");
  }
}

/** Leaves an operation at each step, kills the daemon, and then mines two of the signatures that it had sent. */
export async function recordCrash(recorder, proxy, peers) {
  const { app } = recorder;
  // A restart empties the write-ahead log, which then holds the superseded versions of only the following records.
  await app.restart();
  await recorder.recordCall(definePurchase("secret-finished", "x402-v2/json", { headers: SECRET_HEADERS }));
  // A service gets a draft once it has asked for the same terms twice.
  await recorder.recordCall(defineServicePurchase("service-first"));
  await recorder.recordCall(defineServicePurchase("service-second"));
  await recordWorker(recorder, "running", "running");
  await app.callSuccessfully("messageWorker", { nodeId: "running", message: "An unread message." });

  await recordUnfinalizedOperations(recorder);
  const paidRequest = await recordStalledPurchases(recorder, peers);
  const rawTransaction = await recordUnminedIntents(recorder, proxy);

  peers.shouldStall = () => true;
  const requestCount = peers.requests.length;
  const draft = { ...defineServicePurchase("draft"), record: "unsigned", outcome: RESUMABLE };
  await recorder.recordInterruptedCall(draft, () => peers.requests.length > requestCount);
  // A refusal is answered once every earlier write is durable.
  await app.callExpectingError("INVALID_ARGUMENT", "sendPayment", {});
  await app.kill();

  await app.chain.owner.sendRawTransaction({ serializedTransaction: rawTransaction });
  await peers.settlePayment(decodeHeader(paidRequest.headers["payment-signature"]));
}

/** One block passes the deadline of an unused authorization, and includes a payment. It is not finalized. */
async function recordUnfinalizedOperations(recorder) {
  const { app } = recorder;
  await app.chain.finalizeBlocks();
  await app.syncWithChain();
  await recorder.recordCall({ ...definePurchase("lapsed", "x402-v2/short-window"), outcome: FAILED }, "pending");
  await advanceClock(app.chain, 40);
  await app.syncWithChain();
  await app.chain.callRpc("evm_setNextBlockTimestamp", (await app.chain.getTimestamp()) + 40);
  await recorder.recordCall({ ...definePayment("unfinalized"), outcome: CONFIRMED });
}

/** Returns the paid request that the seller settles after the crash. */
async function recordStalledPurchases(recorder, peers) {
  const probe = { ...definePurchase("pending-probe", "x402-v2/json", { body: "probe" }), record: "unsigned" };
  const isStalled = (request) => hasPayment(request) || request.url.endsWith(probe.name);
  const findRequest = (name) => peers.requests.find((request) => request.url.endsWith(name) && isStalled(request));
  peers.shouldStall = isStalled;
  for (const call of [
    { ...definePurchase("pending-pocket", "mpp/json"), outcome: RESUMABLE },
    { ...definePurchase("secret-pending", "x402-v2/json", { headers: SECRET_HEADERS }), outcome: RESUMABLE },
    { ...definePurchase("settled-after-crash", "x402-v2/json"), outcome: CONFIRMED },
    // A request with side effects is not repeated after a restart.
    { ...definePurchase("pending-post", "x402-v2/json", { body: "order" }), outcome: FAILED },
    { ...probe, outcome: FAILED },
  ]) {
    await recorder.recordInterruptedCall(call, () => findRequest(call.name) !== undefined);
  }
  return findRequest("settled-after-crash");
}

/** Returns the signed transaction that is mined after the crash. */
async function recordUnminedIntents(recorder, proxy) {
  const rawTransactions = new Set();
  proxy.setHook(SEND, (call) => {
    rawTransactions.add(call.params[0]);
    return faults.dropTransaction()(call);
  });
  for (const call of [
    { ...definePayment("mined-after-crash"), outcome: CONFIRMED },
    { ...definePayment("pending-intent"), caller: "agent", outcome: RESUMABLE },
    { ...defineWorker("starting"), outcome: RESUMABLE },
  ]) {
    const transactionCount = rawTransactions.size;
    await recorder.recordCall(call, "pending");
    await waitUntil(() => rawTransactions.size > transactionCount);
  }
  return [...rawTransactions][0];
}
