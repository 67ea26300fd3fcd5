// Some models fill every optional argument with "", which every tool must take as absent.
import assert from "node:assert/strict";
import { startMcpClient } from "../peers/mcp-client.mjs";
import { generateAddress, registerCleanup, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { PRICE, listReceivedAmounts } from "../support/outcomes.mjs";
import { openSeller } from "../support/sellers.mjs";
import { waitForever, startTeam } from "../support/workers.mjs";

const chain = await startDevnet();

/** Returns `args` with `""` for every other property of `schema`, also in the objects that `args` has. */
function fillArguments({ properties = {} }, args) {
  const entries = Object.entries(properties).map(([name, schema]) => {
    const value = args[name] ?? "";
    return [name, value !== "" && schema.properties ? fillArguments(schema, value) : value];
  });
  return Object.fromEntries(entries);
}

test("every tool takes an empty optional argument as absent", async () => {
  const app = await startTeam(chain, "openai", { "*": [waitForever] });
  const [seller, recipient] = [await openSeller(chain), generateAddress()];
  const amountArguments = { asset: "USDC", amount: "1 USDC" };
  const position = { maxAmount0: "100000", maxAmount1: "100000" };
  /** In the order of the calls. A tool that is not here has no required argument. */
  const requiredArguments = {
    checkPolicy: { ...amountArguments, recipient },
    createChildVault: { name: "child", ...amountArguments, restrictions: {} },
    allocateCapital: { childId: "child", ...amountArguments },
    tightenPolicy: { nodeId: "child", restrictions: { maxPerAction: { USDC: "0.5 USDC" } } },
    reclaimAssets: { nodeId: "child" },
    revokeSubtree: { nodeId: "child" },
    sendPayment: { recipient, ...amountArguments },
    purchaseService: { serviceId: "research", maxAmount: "0.01 USDC" },
    fetchPaid: { url: seller.url, maxAmount: "0.01 USDC" },
    readContent: { operationKey: "fetchPaid" },
    getOperationStatus: { operationKey: "fetchPaid" },
    quoteSwap: { tokenIn: "USDC", amountIn: "1 USDC" },
    swap: { tokenIn: "USDC", amountIn: "1 USDC", minAmountOut: "900000" },
    openPosition: position,
    increasePosition: position,
    collectFees: {},
    closePosition: {},
    spawnChild: { name: "worker", ...amountArguments, task: "Wait." },
    messageWorker: { nodeId: "worker", message: "Go on." },
    interruptWorker: { nodeId: "worker" },
    waitWorker: { nodeIds: ["worker"] },
    closeWorker: { nodeId: "worker" },
    prepareRootSetup: { budgetRaw: "10 USDC", fundingRaw: "5 USDC" },
  };
  const tools = await (
    await registerCleanup(startMcpClient({ url: `${app.origin}/mcp`, token: app.token }))
  ).listTools();
  const order = Object.keys(requiredArguments);
  tools.sort((first, second) => order.indexOf(first.name) - order.indexOf(second.name));

  for (const { name, inputSchema } of tools) {
    const args = {
      ...(inputSchema.required?.includes("operationKey") && { operationKey: name }),
      ...requiredArguments[name],
    };
    const result = await app.callTool(name, fillArguments(inputSchema, args));
    // With a budget in place, only the setup is refused, and for the same reason as without the empty arguments.
    const expectedError = name === "prepareRootSetup" ? (await app.callTool(name, args)).error : undefined;
    assert.deepEqual(result.error, expectedError, `${name}: ${JSON.stringify(result.error)}`);
    if (args.operationKey === name) assert.equal((await app.callUntilConfirmed(name, args)).replayed, true, name);
  }
  assert.deepEqual(
    [await listReceivedAmounts(chain, seller.payTo), await listReceivedAmounts(chain, recipient)],
    [[PRICE], [parseUsdc("1")]],
  );
});

test("an empty required argument is still refused, and an empty header value is sent", async () => {
  const [app, seller] = [await startTeam(chain, "openai", {}), await openSeller(chain)];
  const args = { operationKey: "key", url: seller.url, maxAmount: "0.01 USDC" };
  for (const name of Object.keys(args)) {
    assert.match(
      (await app.callExpectingError("INVALID_ARGUMENT", "fetchPaid", { ...args, [name]: "" })).message,
      new RegExp(name),
    );
  }
  await app.callUntilConfirmed("fetchPaid", { ...args, headers: { "x-flag": "" } });
  assert.equal(seller.requests[0].headers["x-flag"], "");
});
