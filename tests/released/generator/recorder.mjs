// Makes tool calls, and records each for `calls.json`.
import assert from "node:assert/strict";
import { submitDecision } from "../../support/approvals.mjs";
import { mineUntil, PRICE } from "../../support/outcomes.mjs";
import { waitUntil } from "../../support/wait.mjs";
import { derivePayee, PEER_ORIGIN } from "../support/peers.mjs";
import { Client } from "../support/views.mjs";

/** Returns a call by the root whose `operationKey` is `name`. */
export function defineCall(name, tool, args) {
  return { name, caller: "root", tool, arguments: { operationKey: name, ...args } };
}

export function defineChild(name, restrictions, args) {
  return defineCall(`create-${name}`, "createChildVault", {
    name,
    asset: "USDC",
    amount: "2 USDC",
    restrictions,
    ...args,
  });
}

export function definePayment(name, args) {
  const call = defineCall(name, "sendPayment", {
    recipient: derivePayee(name),
    asset: "USDC",
    amount: "50000",
    ...args,
  });
  return { ...call, payee: call.arguments.recipient, amount: call.arguments.amount };
}

/** `route` is the `PEER/BEHAVIOR` of `startPeers`. */
export function definePurchase(name, route, args) {
  const call = defineCall(name, "fetchPaid", {
    url: `${PEER_ORIGIN}/${route}/${name}`,
    maxAmount: "0.02 USDC",
    ...args,
  });
  return { ...call, payee: derivePayee(name), amount: String(PRICE) };
}

export function defineServicePurchase(name) {
  const call = defineCall(name, "purchaseService", { serviceId: "report", maxAmount: "0.01 USDC" });
  return { ...call, payee: derivePayee("report"), amount: String(PRICE) };
}

export class Recorder extends Client {
  calls = [];

  /** Sends `call` and asserts its `status`. Only a call that is expected to be confirmed waits for its outcome. */
  async recordCall(call, status = "confirmed") {
    this.calls.push(call);
    const result = await this.sendCall(call, status === "confirmed" ? {} : { waitSeconds: 0 });
    assert.equal(result.status, status, `${call.name}: ${JSON.stringify(result)}`);
    return result;
  }

  /** Sends `call`, whose response is lost when the daemon is killed, and waits until `isReady()`. */
  async recordInterruptedCall(call, isReady) {
    this.calls.push(call);
    this.sendCall(call).catch(() => {});
    await waitUntil(isReady, { everyMs: 5 });
  }

  /** Sends a `call` that needs approval, and signs `decision` as the owner for each question that it raises. */
  async recordDecision(call, decision) {
    let result = await this.recordCall(call, "awaiting_approval");
    while (result.status === "awaiting_approval") {
      assert.equal((await submitDecision(this.app, result.approvalId, decision)).error, undefined);
      result = await this.sendCall(call);
    }
    await this.waitUntilFinal(call);
  }

  /** Mines blocks until `call` is final and, if it is a purchase, has a delivery state. */
  waitUntilFinal(call) {
    return mineUntil(this.app, async () => {
      const result = await this.getStatus(call);
      assert.ok(result.final && (!result.url || result.delivery), `${call.name} is open: ${JSON.stringify(result)}`);
    });
  }
}
