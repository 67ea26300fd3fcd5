// Under Sepolia's gas rules: quotes, batch sizes, the low_gas warning, and transactions that close a position.
import assert from "node:assert/strict";
import { toFunctionSelector, toHex } from "viem";
import { contracts, waitUntil, generateAddress, test } from "../support/index.mjs";
import { getOperator } from "../support/outcomes.mjs";
import { createUser } from "../support/user.mjs";
import { assertQuotesMatch, measureGas, parseGasQuotes } from "./gas-quotes.mjs";
import { startRehearsal } from "./network.mjs";
import { NETWORK_PARAMETERS } from "./networks.mjs";
import {
  assertVaultsEmpty,
  createPayment,
  createUserWithBudget,
  enableLiquidity,
  openPosition,
  WAIT,
} from "./users.mjs";

const OPTIONS = { blockTimeMs: 250, profile: "unlimited" };
const EXECUTE_BATCH = toFunctionSelector(contracts.Controller.abi.find(({ name }) => name === "executeBatch"));

const chain = await startRehearsal("sepolia", OPTIONS);

/**
 * A running daemon whose root and whose child "maker" each have a position. Returns `{user, rootVault, makerVault}`.
 */
async function startWithPositions() {
  const user = await createUserWithBudget(chain);
  await enableLiquidity(user);
  await user.start();
  const restrictions = { capabilities: ["lpManage"], allowedAssets: ["USDC", "DEMO-USD"] };
  const { vault: makerVault } = await user.createChild("maker", "0.1 USDC", restrictions, WAIT);
  await user.callUntilConfirmed("allocateCapital", {
    childId: "maker",
    asset: "DEMO-USD",
    amount: "0.1 DEMO-USD",
    ...WAIT,
  });
  await Promise.all(["root", "maker"].map((nodeName) => openPosition(user, nodeName)));
  return { user, makerVault, rootVault: (await user.getNode()).vault };
}

test("the owner request for a deployment quotes the gas that it uses", async (context) => {
  const bareChain = await startRehearsal("sepolia", { ...OPTIONS, bare: true });
  const user = await (await createUser(bareChain)).start({ flags: [] });
  const { json: request } = await user.sendHttp("/v1/requests", { json: { action: "deploy" } });
  const description = request.words.join("\n");
  assert.notDeepEqual(parseGasQuotes(description), [], description);
  const { gasUsed } = await measureGas(bareChain, user.wallet.address, () =>
    user.runCliSuccessfully(["deploy", ...user.signing]),
  );
  assertQuotesMatch(context, "deploy", description, gasUsed);
});

test("the ether of the setup pays for 25 children, and no batch begins with a failing simulation", async (context) => {
  const user = await (await createUserWithBudget(chain)).start();
  const simulationErrors = [];
  const proxy = await chain.startProxy();
  proxy.setHook("*", async ({ params, forward }) => {
    const reply = await forward();
    if (reply.error && JSON.stringify(params).includes(EXECUTE_BATCH)) simulationErrors.push(reply.error);
    return reply;
  });
  user.updateConfig({ rpcUrl: proxy.url });
  await user.restart();
  const createChild = (_, index) =>
    user.createChild(`child-${index}`, "0.01 USDC", { perDay: { USDC: "0.01 USDC" } }, WAIT);
  const createChildren = () => Promise.all(Array.from({ length: 25 }, createChild));
  const { result, gasUsed } = await measureGas(chain, await getOperator(user), createChildren);
  context.diagnostic(`25 children with perDay: used ${gasUsed.join(" + ")}`);
  assert.equal((await chain.readTree(result[0].vault)).tree.nodeCount, 26);
  assert.deepEqual(simulationErrors, []);
});

test("the default childGasWei pays for ten children of a child", async () => {
  const user = await (await createUserWithBudget(chain)).start();
  const { vault } = await user.createChild("lead", "1 USDC", { capabilities: ["delegate", "pay"] }, WAIT);
  const createChild = (_, index) => user.createChild(`child-${index}`, "0.01 USDC", undefined, { as: "lead", ...WAIT });
  await Promise.all(Array.from({ length: 10 }, createChild));
  assert.equal((await chain.readTree(vault)).tree.nodeCount, 12);
});

test("low_gas is raised while the operator can still pay, with ether for four children", async () => {
  const recipient = generateAddress();
  const user = await (await createUserWithBudget(chain, { recipients: [recipient] })).start();
  const operator = await getOperator(user);
  const { gasUsed } = await measureGas(chain, operator, () => user.createChild("first", "0.01 USDC", undefined, WAIT));
  assert.ok(!(await user.listWarnings()).includes("low_gas"));
  await chain.callRpc("anvil_setBalance", operator, toHex(4 * gasUsed[0] * NETWORK_PARAMETERS.sepolia.baseFee));
  await user.syncWithChain();
  await waitUntil(async () => assert.ok((await user.listWarnings()).includes("low_gas")), { timeoutMs: 10_000 });
  await user.callUntilConfirmed("sendPayment", createPayment("last", recipient, "0.01 USDC"));
});

test("the daemon's reclaim closes a position", async () => {
  const { user, makerVault } = await startWithPositions();
  await user.callUntilConfirmed("reclaimAssets", { nodeId: "maker", ...WAIT });
  await assertVaultsEmpty(chain, [makerVault]);
});

test("an exit with a keystore closes every position", async (context) => {
  const { user, rootVault, makerVault } = await startWithPositions();
  await user.stop();
  const { result, gasUsed } = await measureGas(chain, user.wallet.address, () => user.runOwnerAction("exit"));
  assertQuotesMatch(context, "exit", result.output, gasUsed);
  await assertVaultsEmpty(chain, [rootVault, makerVault]);
});

test("an exit with a wallet that estimates any gas left out closes every position", async () => {
  const { user, rootVault, makerVault } = await startWithPositions();
  await user.signOnPage(user.spawnCli(["owner", "exit"]));
  await assertVaultsEmpty(chain, [rootVault, makerVault]);
});
