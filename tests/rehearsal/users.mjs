// The steps that several rehearsal tests share: a budget, payments, and a liquidity position.
import assert from "node:assert/strict";
import { contracts, parseUsdc } from "../support/contracts.mjs";
import { generateAddress } from "../support/devnet.mjs";
import { createUser } from "../support/user.mjs";
import { startRehearsal } from "./network.mjs";

/** So that a call returns only once its operation has ended. */
export const WAIT = { waitSeconds: 45 };

/**
 * A user with 20 USDC in a root whose `perDay` is 5 USDC, who may pay `recipients`. No daemon runs yet. These steps
 * bypass the proxy, so that a test fails only for its own subject.
 */
export async function createUserWithBudget(chain, { recipients = [], config } = {}) {
  const user = await createUser(chain, { config: { rpcUrl: chain.nodeUrl } });
  const mandate = JSON.stringify({ perDay: { USDC: "5 USDC" } });
  await user.runCliSuccessfully([
    "setup",
    "--limit",
    "50 USDC",
    "--funding",
    "20 USDC",
    "--mandate",
    mandate,
    ...user.signing,
  ]);
  await user.runOwnerAction("guardrails", { allowRecipients: recipients });
  user.updateConfig({ rpcUrl: chain.rpcUrl, ...config });
  return user;
}

/** The arguments of `sendPayment`. */
export function createPayment(operationKey, recipient, amount) {
  return { operationKey, recipient, asset: "USDC", amount, ...WAIT };
}

/**
 * Pays 3 USDC of the root's `perDay` of 5 to `firstRecipient` under the key "used", and leaves the daemon running.
 * `otherRecipient` is allowed too. The payment bypasses the proxy, which every later start uses.
 */
export async function startWithUsedKey(networkName, options, { treeAgeSeconds } = {}) {
  const chain = await startRehearsal(networkName, options);
  const [firstRecipient, otherRecipient] = [generateAddress(), generateAddress()];
  const recipients = [firstRecipient, otherRecipient];
  const user = await createUserWithBudget(chain, { recipients, config: { rpcUrl: chain.nodeUrl } });
  if (treeAgeSeconds) await chain.advanceTime(treeAgeSeconds);
  await user.start();
  const usedPayment = createPayment("used", firstRecipient, "3 USDC");
  await user.callUntilConfirmed("sendPayment", usedPayment);
  user.updateConfig({ rpcUrl: chain.rpcUrl });
  return { chain, user, usedPayment, firstRecipient, otherRecipient };
}

/** Lets the root manage liquidity in the demo pool, which must be seeded, and deposits 1 DEMO-USD. */
export async function enableLiquidity(user) {
  const capabilities = ["delegate", "pay", "restrict", "reclaim", "lpManage"];
  await user.wallet.sendCall(contracts.DemoUsd, "faucet", [user.wallet.address, parseUsdc(1)]);
  await user.runOwnerAction("mandate", { capabilities, maxPerAction: { "DEMO-USD": "1 DEMO-USD" } });
  await user.runOwnerAction("pool");
  await user.runOwnerAction("fund", "1 DEMO-USD");
}

/** Opens a position with 0.1 of each token for the node `nodeName`. */
export function openPosition(user, nodeName) {
  return user.callUntilConfirmed("openPosition", { as: nodeName, maxAmount0: "100000", maxAmount1: "100000", ...WAIT });
}

/** Checks on the chain that no vault of `vaults` has a position or a token. */
export async function assertVaultsEmpty(chain, vaults) {
  const { nodes } = await chain.readTree(vaults[0]);
  for (const vault of vaults) {
    const { liquidity } = nodes.find((node) => node.vault === vault).position;
    const holdings = {
      liquidity,
      usdc: await chain.getBalance(vault),
      demoUsd: await chain.getBalance(vault, "DEMO-USD"),
    };
    assert.deepEqual(holdings, { liquidity: 0n, usdc: 0n, demoUsd: 0n });
  }
}
