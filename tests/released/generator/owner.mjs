// The owner's part of the scenario: setup, owner actions, and requests that are left unfinished.
import assert from "node:assert/strict";
import { keccak256 } from "viem";
import { contracts, parseUsdc } from "../../support/contracts.mjs";
import { MNEMONIC } from "../support/fixture.mjs";
import { advanceRequest, completeRequest, performStep } from "../support/owner-requests.mjs";
import { derivePayee } from "../support/peers.mjs";

export const ALL_CAPABILITIES = ["delegate", "pay", "swap", "lpManage", "collectFees", "exit", "restrict", "reclaim"];
const NO_EXPIRY = 2 ** 40 - 1;
const GUARDRAILS = {
  allowDomains: ["127.0.0.1"],
  blockDomains: ["blocked.invalid"],
  allowRecipients: ["*"],
  blockRecipients: [derivePayee("blocked")],
  allowServices: ["report", "inference"],
  blockServices: ["retired"],
  unlisted: "ask",
  allowPockets: true,
  nodes: {
    guarded: { allowDomains: [], allowRecipients: [derivePayee("waiting-request")] },
    limited: { unlisted: "deny", allowPockets: false },
  },
};

async function openRequest(app, action) {
  const { json, text } = await app.sendHttp("/v1/requests", { json: action });
  return json.id ?? assert.fail(`${action.action} was refused: ${text}`);
}

export async function performOwnerAction(app, action) {
  await completeRequest(app, await openRequest(app, action));
}

/** Deploys the contracts and creates the root through the guided setup, then restarts the daemon with `--dev`. */
export async function createRoot(app) {
  await app.runCliSuccessfully(["key", "import"], { input: MNEMONIC });
  await app.start({ flags: [] });
  const deployment = { action: "deploy", seed: "1000 USDC" };
  await openRequest(app, deployment);
  await performOwnerAction(app, deployment);
  await openRequest(app, { action: "create", limit: "10 USDC", funding: "5 USDC", label: "superseded" });
  const { url } = await app.callSuccessfully("prepareRootSetup", {
    budgetRaw: "1000 USDC",
    fundingRaw: "100 USDC",
    restrictions: {
      capabilities: ALL_CAPABILITIES,
      expiresAt: NO_EXPIRY,
      maxPerAction: { USDC: "100 USDC", USDT: "100 USDT" },
    },
    test: { name: "setup-test", amount: "0.1 USDC" },
    openBrowser: false,
  });
  await completeRequest(app, url.split("/").at(-1));
  await app.restart();
  await performOwnerAction(app, { action: "fund", amount: "1 USDC", gas: "10" });
  await performOwnerAction(app, { action: "mandate", mandate: { maxPerAction: { "DEMO-USD": "100 DEMO-USD" } } });
  await performOwnerAction(app, { action: "pool" });
  await performOwnerAction(app, { action: "guardrails", rules: JSON.stringify(GUARDRAILS) });
}

/** Emits the chain events that no operation accounts for. */
export async function performOwnerActions(app) {
  for (const action of [
    { action: "limit", amount: "2000 USDC" },
    { action: "withdraw", amount: "1 USDC" },
    { action: "pause" },
    { action: "resume" },
    { action: "name", name: "team.eth" },
  ]) {
    await performOwnerAction(app, action);
  }
  await app.chain.owner.sendCall(contracts.DemoUsd, "faucet", [(await app.getNode()).vault, parseUsdc("20")]);
  await app.syncWithChain();
}

/** Leaves one owner request at each stage. Returns the id of an unstarted one that sets the capital limit. */
export async function openUnfinishedRequests(app) {
  await openRequest(app, { action: "guardrails", rules: "{}" });
  await openRequest(app, { action: "exit", tokens: [contracts.DemoUsd.address] });

  const depositId = await openRequest(app, { action: "fund", amount: "3 USDC" });
  await advanceRequest(app, depositId, await performStep(app.chain, await advanceRequest(app, depositId)));

  const withdrawalId = await openRequest(app, { action: "withdraw", amount: "2 USDC" });
  await advanceRequest(app, withdrawalId);
  await advanceRequest(app, withdrawalId, { transactionHash: keccak256("0x01") });

  return openRequest(app, { action: "limit", amount: "3000 USDC" });
}
