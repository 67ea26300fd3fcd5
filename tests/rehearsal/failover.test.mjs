// A node that fails: the next one of the `rpcUrl` list takes over, or the call is retried.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { faults } from "../peers/rpc-proxy.mjs";
import { waitUntil, generateAddress, test, parseUsdc } from "../support/index.mjs";
import { listActivity, listReceivedAmounts } from "../support/outcomes.mjs";
import { deleteJournal } from "../support/recovery.mjs";
import { createUser } from "../support/user.mjs";
import { DAY_SECONDS, startRehearsal } from "./network.mjs";
import { createPayment, createUserWithBudget, startWithUsedKey } from "./users.mjs";

/** Returns ERC-1271's magic value for any signature. */
const ACCEPTING_WALLET_CODE = "0x631626ba7e60e01b5f5260205ff3";
const OPTIONS = { blockTimeMs: 250 };
const NODE_FAILURES = {
  "is dead": (proxy) => proxy.stopListening(),
  "answers every request with HTTP 429": (proxy) => void (proxy.profile.rateLimitedShare = 1),
};

const sharedChain = await startRehearsal("sepolia", { ...OPTIONS, profile: "unlimited" });

for (const [failure, breakNode] of Object.entries(NODE_FAILURES)) {
  test(`the CLI and the daemon use the second node if the first ${failure}`, async () => {
    const [firstNode, recipient] = [await sharedChain.startProxy(), generateAddress()];
    await breakNode(firstNode);
    const user = await createUser(sharedChain, { config: { rpcUrl: [firstNode.url, sharedChain.rpcUrl] } });
    await user.runCliSuccessfully(["setup", "--limit", "50 USDC", "--funding", "5 USDC", ...user.signing]);
    await user.runOwnerAction("guardrails", { allowRecipients: [recipient] });
    await user.start();
    await user.callUntilConfirmed("sendPayment", createPayment("payment", recipient, "1 USDC"));
    assert.deepEqual(await listReceivedAmounts(sharedChain, recipient), [parseUsdc(1)]);
  });
}

for (const pruning of ["error", "empty"]) {
  test(`the history comes from the second node if the first is pruned, with ${pruning} replies`, async () => {
    const limits = { pruning, rateLimitedShare: 0 };
    const { chain, user, usedPayment } = await startWithUsedKey("sepolia", { ...OPTIONS, limits });
    const [{ transactionHash }] = await chain.listTransfers({ to: usedPayment.recipient });
    await deleteJournal(user);
    await chain.advanceTime(30 * DAY_SECONDS);
    const archiveNode = await chain.startProxy({ limits: { retainedBlockCount: Infinity, rateLimitedShare: 0 } });
    user.updateConfig({ rpcUrl: [chain.rpcUrl, archiveNode.url] });
    await user.start();
    const assertRebuilt = async () => {
      const hashes = (await listActivity(user, { type: "chain" })).map((item) => item.transactionHash);
      assert.ok(hashes.includes(transactionHash), "the history lacks the payment of a month ago");
    };
    await waitUntil(assertRebuilt, { timeoutMs: 30_000, everyMs: 250 });
    assert.equal((await user.callUntilConfirmed("sendPayment", usedPayment)).transactionHash, transactionHash);
    assert.deepEqual(await listReceivedAmounts(chain, usedPayment.recipient), [parseUsdc(3)]);
  });
}

test("an RPC error in the check of a contract wallet's guardrails at start is retried", async () => {
  const [proxy, recipient] = [await sharedChain.startProxy(), generateAddress()];
  const user = await createUserWithBudget(sharedChain, { config: { rpcUrl: proxy.url } });
  await sharedChain.callRpc("anvil_setCode", user.wallet.address, ACCEPTING_WALLET_CODE);
  // No key recovers from this signature, so only the wallet's code can accept it.
  const rules = JSON.stringify({ allowRecipients: [recipient] });
  const signed = { ...JSON.parse(user.readFile("guardrails.json")), rules, signature: "0x1234" };
  writeFileSync(user.getPath("guardrails.json"), JSON.stringify(signed));
  let checkCount = 0;
  proxy.setHook("eth_call", (call) => {
    const isCheck = call.params[0].to.toLowerCase() === user.wallet.address.toLowerCase();
    return isCheck && ++checkCount === 1 ? faults.returnError("internal error", -32603)() : call.forward();
  });
  await user.start();
  await waitUntil(() => user.callUntilConfirmed("sendPayment", createPayment("payment", recipient, "1 USDC")), {
    timeoutMs: 20_000,
    everyMs: 250,
  });
  assert.ok(checkCount > 1, `the wallet was asked ${checkCount} times`);
});
