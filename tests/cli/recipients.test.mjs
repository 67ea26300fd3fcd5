// Addresses from which no token can be recovered are refused as recipients.
import assert from "node:assert/strict";
import { CORE_ADDRESSES, DEPLOYER, MULTICALL3 } from "../support/contracts.mjs";
import { contracts, buildPayment, startCompanion, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { assertFailed } from "../support/user.mjs";

const chain = await startDevnet();
const UNRECOVERABLE_ADDRESSES = [
  ...CORE_ADDRESSES,
  ...Object.values(chain.tokens),
  chain.network.poolManager,
  DEPLOYER,
  MULTICALL3,
];

test("withdraw, exit, rebind and sendPayment refuse every known contract, and nothing moves", async () => {
  const app = await startCompanion(chain);
  const { vault } = await app.getNode();
  const before = await chain.readTree(vault);
  for (const address of UNRECOVERABLE_ADDRESSES) {
    for (const json of [
      { action: "withdraw", amount: "1 USDC", to: address },
      { action: "exit", to: address.toLowerCase() },
      { action: "rebind", operator: address },
    ]) {
      const { error } = (await app.sendHttp("/v1/requests", { json })).json;
      assert.equal(error?.code, "INVALID_ARGUMENT", JSON.stringify(json));
    }
    await app.callExpectingError("INVALID_ARGUMENT", "sendPayment", buildPayment(address, "1 USDC"));
  }

  await app.stop();
  const { address } = contracts.Controller;
  for (const args of [["withdraw", "1 USDC", "--to"], ["exit", "--to"], ["rebind"]]) {
    assertFailed(await app.runCli(["owner", ...args, address, "--yes"]), new RegExp(address));
  }
  assert.deepEqual(await chain.readTree(vault), before);
  assert.equal(await chain.getBalance(address), 0n);
});

test("a contract wallet is a valid recipient", async () => {
  const app = await startCompanion(chain);
  const hash = await chain.owner.deployContract({ ...contracts.TestWallet, args: [chain.owner.address] });
  const { contractAddress } = await chain.owner.waitForTransactionReceipt({ hash });
  await app.callUntilConfirmed("sendPayment", buildPayment(contractAddress, "1 USDC"));
  await app.runOwnerAction("withdraw", "2 USDC", "--to", contractAddress);
  assert.equal(await chain.getBalance(contractAddress), parseUsdc(3));
  await app.runOwnerAction("exit", "--to", contractAddress);
  assert.equal(await chain.getBalance(contractAddress), parseUsdc(100));
});
