// Following operations to their end, and checking that end against the chain.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { waitUntil } from "./wait.mjs";

/** The default price of every test seller, in raw units. */
export const PRICE = 10_000n;
/** The maximum validity of a signature of the daemon, in seconds. */
export const MAX_VALIDITY_SECONDS = 300;

/** Builds the arguments of `fetchPaid` with a new `operationKey`. */
export const buildFetchArguments = (url, more) => ({ operationKey: randomUUID(), url, maxAmount: PRICE, ...more });

export const getOperationStatus = (app, { operationKey }) =>
  app.callSuccessfully("getOperationStatus", { operationKey });

/** Starts an operation and does not wait for it. Returns its arguments. */
export async function startOperation(app, tool, args) {
  await app.callSuccessfully(tool, { ...args, waitSeconds: 0 });
  return args;
}

/**
 * Starts a purchase from a seller that will not answer, and waits until that seller has the payment. `startOperation`
 * would block until the daemon's reply timeout. The call stays pending, and its failure is ignored.
 */
export async function startUnansweredPurchase(app, seller, args) {
  app.callTool("fetchPaid", args).catch(() => {});
  await waitUntil(() => seller.payments.length > 0);
  return args;
}

/** Mines a block at a time, each seen by the daemon, until `check` passes; see `waitUntil`. */
export function mineUntil(app, check) {
  return waitUntil(async () => {
    await app.chain.mineBlocks();
    await app.refreshChainState();
    return check();
  });
}

/**
 * Mines until the operation is final, and returns it. It only reads the status, so the daemon must finish the operation
 * by itself.
 */
export function waitUntilConcluded(app, args) {
  return mineUntil(app, async () => {
    const result = await getOperationStatus(app, args);
    assert.ok(result.final && (result.delivery || !result.url), `not concluded: ${JSON.stringify(result)}`);
    return result;
  });
}

/** Advances the chain's clock until every existing signature has expired, and then calls `waitUntilConcluded`. */
export async function expireAndConclude(app, args) {
  await app.chain.advanceTime(MAX_VALIDITY_SECONDS + 1);
  return waitUntilConcluded(app, args);
}

/** Waits for an operation's `transactionHash`, which comes from logs and so may appear later than its status. */
export function waitForTransactionHash(app, args) {
  return waitUntil(async () => (await getOperationStatus(app, args)).transactionHash ?? false);
}

/** Lists the amount of each USDC transfer to the address `to`. */
export async function listReceivedAmounts(chain, to) {
  return (await chain.listTransfers({ to })).map(({ args }) => args.value);
}

/** Asserts that a vault may spend all that the chain says it has, and returns that balance. */
export async function assertNothingHeld(app, name) {
  return waitUntil(async () => {
    const { vault, spendable } = await app.getNode(name);
    const balance = await app.chain.getBalance(vault);
    assert.equal(BigInt(spendable.USDC), balance, "money is still on hold");
    return balance;
  });
}

/** Lists every activity item that matches `filter`, oldest first. */
export async function listActivity(app, filter) {
  const items = [];
  let cursor;
  do {
    const page = await app.callSuccessfully("getCapitalActivity", { limit: 500, ...filter, cursor });
    items.push(...page.items);
    cursor = page.nextCursor;
  } while (cursor);
  return items.reverse();
}

export const getOperator = async (app) => (await app.callSuccessfully("getTree")).operator;

/** Returns the home's mnemonic, from `companion key export`. */
export async function exportMnemonic(app) {
  return (await app.runCliSuccessfully(["key", "export", "--yes"])).stdout.match(/^(?:[a-z]+ ){11,23}[a-z]+$/m)[0];
}
