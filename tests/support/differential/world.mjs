// One tree with its daemon. It queries both the contracts and the daemon for whether an action is allowed.
import assert from "node:assert/strict";
import { hexToString, keccak256, parseAbiParameters, stringToHex } from "viem";
import { submitDecision } from "../approvals.mjs";
import { isRefusal, startCompanion } from "../companion.mjs";
import { contracts } from "../contracts.mjs";
import { waitUntilConcluded, getOperationStatus } from "../outcomes.mjs";
import { DAY_SECONDS } from "../schedules.mjs";
import { impersonateAgent, deriveKeys } from "../thief.mjs";
import { waitUntil } from "../wait.mjs";
import { createRandom } from "./dice.mjs";
import { getMinimum, findLimit } from "./mandates.mjs";

const APPROVAL = parseAbiParameters(
  "address vault, uint32 epoch, bytes32 key, uint8 route, address asset, address payee, uint256 amount, uint256 counterAmount, uint40 expiry",
);

export class World {
  steps = 0;
  lacksGas = () => false;
  /**
   * The outflows that the daemon has allowed: `{vault, asset, amount, moved, reclaimed, time, unsettled?}`, oldest
   * first.
   */
  #outflows = [];
  #agents = new Map();

  static async start(chain, seller, seed) {
    const app = await startCompanion(chain);
    const [keys, { vault }, now] = [await deriveKeys(app), await app.getNode(), await chain.getTimestamp()];
    const world = Object.assign(new World(), {
      chain,
      seller,
      app,
      keys,
      root: vault,
      now,
      random: createRandom(seed),
    });
    await world.readChainState();
    return world;
  }

  /** Reads `tree` and `nodes` from the chain. A node's `lineage` begins with itself. */
  async readChainState() {
    const { tree, nodes } = await this.chain.readTree(this.root);
    for (const node of nodes) {
      const parent = node.index === 0 ? undefined : nodes[node.parentIndex];
      const isStopped = node.paused || node.revoked || node.superseded || node.mandate.expiresAt <= this.now;
      node.name = hexToString(node.label, { size: 32 });
      node.lineage = [node, ...(parent?.lineage ?? [])];
      node.isActive = !isStopped && (parent?.isActive ?? true);
      node.getHolding = (asset) => node.holdings[tree.assets.indexOf(asset)] ?? { balance: 0n, free: 0n };
      if (this.#agents.has(node.vault)) continue;
      const agent = parent ? this.keys.deriveChild(parent.vault, node.name, tree.epoch) : this.keys.operator;
      assert.equal(agent.address, node.agent, "the test derives the same key as the daemon");
      this.#agents.set(node.vault, agent);
    }
    Object.assign(this, { tree, nodes, assets: tree.assets });
    // The daemon would send these at a moment of its own choosing, and then no seed would replay.
    const hasExcess = (node) =>
      tree.assets.some((it) => node.getHolding(it).free > findLimit(node.mandate, it)?.perDay);
    const due = nodes.filter(hasExcess);
    for (const { vault } of due) await this.chain.owner.sendCall(contracts.Controller, "checkpoint", [vault]);
    if (due.length > 0) await this.syncWithChain();
  }

  /** Updates the daemon's and the test's view of the chain after external transactions. */
  async syncWithChain() {
    await this.app.syncWithChain();
    await this.readChainState();
  }

  /** Advances the chain's clock by `seconds`, which expires every unsettled payment. */
  async advanceTime(seconds) {
    await this.chain.advanceTime(seconds);
    this.now += seconds;
    for (const { unsettled } of this.#outflows.filter((it) => it.unsettled))
      await waitUntilConcluded(this.app, unsettled);
    this.#outflows = this.#outflows.filter(({ unsettled, time }) => !unsettled && this.now - time < DAY_SECONDS);
  }

  /** The outflows of the last 24 hours, less the part that reclaims have cancelled. */
  sumDailyOutflows(node, asset, counts = () => true) {
    const own = this.#listOutflows(node, asset).filter(counts);
    return own.reduce((sum, { amount, reclaimed }) => sum + amount - reclaimed, 0n);
  }

  /** The part of the last 24 hours' outflows that reclaims have cancelled. */
  sumReclaimed(node, asset) {
    return this.#listOutflows(node, asset).reduce((sum, { reclaimed }) => sum + reclaimed, 0n);
  }

  sumUnsettled(node, asset) {
    return this.sumDailyOutflows(node, asset, ({ unsettled }) => unsettled);
  }

  /**
   * Simulates the action and returns the contracts' `{verdict, reason}`. The verdict is "ask" if only the owner's
   * signature is missing.
   */
  async getContractVerdict({ actor: { vault }, intent, terms }) {
    const { chain, tree } = this;
    const [thief, key] = [
      impersonateAgent(chain, this.#agents.get(vault), vault, tree.epoch),
      keccak256(stringToHex("key")),
    ];
    async function simulateAction(approval) {
      if (intent) return thief.simulateIntent({ ...intent, key, approval });
      const payment = { ...terms, key, approval };
      const [ofToken, ofVault] = await Promise.all([
        thief.simulateX402Payment(payment),
        thief.simulateSignatureCheck(payment),
      ]);
      return ofToken === "paid" || ofVault === "paid" ? ofToken : ofVault;
    }
    const unapproved = await simulateAction();
    if (unapproved !== "ApprovalRequired")
      return { verdict: unapproved === "paid" ? "allow" : "deny", reason: unapproved };

    const message = { ...terms, vault, epoch: tree.epoch, key, expiry: this.now + DAY_SECONDS };
    const typedData = { domain: chain.domain, types: { Approval: APPROVAL }, primaryType: "Approval", message };
    const approved = await simulateAction({
      expiry: message.expiry,
      signature: await chain.owner.signTypedData(typedData),
    });
    return approved === "paid" ? { verdict: "ask", reason: unapproved } : { verdict: "deny", reason: approved };
  }

  /** Returns the daemon's `{verdict, reason, code?, result}`. The daemon executes the action if it allows it. */
  async getDaemonVerdict({ actor, tool, args, staysUnsettled }) {
    const common = { operationKey: `step-${this.steps}`, as: actor.vault, waitSeconds: staysUnsettled ? 0 : undefined };
    let result = await this.app.callTool(tool, { ...args, ...common });
    if (staysUnsettled && result.status === "pending") result = await this.#waitForDelivery(result);
    if (isRefusal(result) || result.status === "failed") {
      return { verdict: "deny", reason: result.error.message, code: result.error.code };
    }
    if (result.status === "awaiting_approval") return { verdict: "ask", reason: result.approvalRule, result };
    return { verdict: "allow", reason: result.error?.message, result };
  }

  /** The decision of `checkPolicy` on a payment. */
  async checkPolicy({ actor, args: { url }, terms: { asset, amount, payee } }) {
    return (await this.app.callSuccessfully("checkPolicy", { as: actor.vault, asset, amount, recipient: payee, url }))
      .decision;
  }

  /** Submits the owner's decision if an approval is pending, and asserts that an allowed action completes. */
  async completeAction({ actor, tool, outflows = [], staysUnsettled }, result) {
    const { operationKey, approvalId } = result;
    if (approvalId) {
      const decision = this.random.pickItem(["approve", "approve", "reject"]);
      assert.equal((await submitDecision(this.app, approvalId, decision)).approvalId, approvalId);
      if (decision === "reject") return;
      const waitForOutcome = () => this.app.callSuccessfully("getOperationStatus", { operationKey, waitSeconds: 40 });
      result = await (staysUnsettled ? this.#waitForDelivery(result) : waitForOutcome());
    }
    assert.equal(result.status, staysUnsettled ? "pending" : "confirmed", JSON.stringify(result));
    const unsettled = staysUnsettled && { operationKey };
    await this.readChainState();
    const fields = { vault: actor.vault, reclaimed: 0n, time: this.now, unsettled };
    // Less than `amount` has moved if the payment is unsettled, or if `amount` is a maximum of liquidity.
    const createOutflow = (money) => ({ ...money, ...fields, moved: -this.#getBalanceChange(actor, money.asset) });
    this.#outflows.push(...outflows.map(createOutflow));
    if (tool === "reclaimAssets") this.#cancelOutflows(actor);
  }

  /** What a node's balance has gained since its earlier reading `before`. */
  #getBalanceChange(before, asset) {
    return this.nodes[before.index].getHolding(asset).balance - before.getHolding(asset).balance;
  }

  #listOutflows(node, asset) {
    return this.#outflows.filter((it) => it.vault === node.vault && it.asset === asset);
  }

  /** Cancels what has left the vault, newest first, by what it has gained since its earlier reading `before`. */
  #cancelOutflows(before) {
    for (const asset of this.assets) {
      let remaining = this.#getBalanceChange(before, asset);
      for (const outflow of this.#listOutflows(before, asset).reverse()) {
        const cancelled = getMinimum([remaining, outflow.moved - outflow.reclaimed]);
        outflow.reclaimed += cancelled;
        remaining -= cancelled;
      }
    }
  }

  #waitForDelivery(operation) {
    return waitUntil(async () => {
      const result = await getOperationStatus(this.app, operation);
      return (result.delivery || result.status !== "pending") && result;
    });
  }
}
