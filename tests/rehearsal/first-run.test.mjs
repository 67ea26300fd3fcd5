// docs/first-run.md as written, then the main workflow, on each rehearsal with its default node and default settings.
// COMPANION_BLOCK_TIME=12 gives Sepolia its real block time.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { keccak256, parseEther } from "viem";
import { startMcpClient } from "../peers/mcp-client.mjs";
import { startOfficialSeller } from "../peers/official-x402.mjs";
import { contracts } from "../support/contracts.mjs";
import { LAUNCHER, generateAddress, registerCleanup, test, parseUsdc } from "../support/index.mjs";
import { PRICE, listReceivedAmounts } from "../support/outcomes.mjs";
import { openSeller } from "../support/sellers.mjs";
import { setEtherBalance, waitForServices, User } from "../support/user.mjs";
import { parseGasQuotes } from "./gas-quotes.mjs";
import { startRehearsal } from "./network.mjs";
import { PageReader } from "./page-reader.mjs";
import { assertVaultsEmpty, enableLiquidity, openPosition, WAIT } from "./users.mjs";

const CHILD_COUNT = 25;
const POOL_SEED = "10";
const sepoliaBlockTimeMs = 1000 * Number(process.env.COMPANION_BLOCK_TIME ?? 1);
const timeoutMs = 300_000 + 60 * sepoliaBlockTimeMs;

// The two tests mostly wait for blocks and for the proxy's latency.
describe("the first run", { concurrency: true }, () => {
  for (const [networkName, options] of [["sepolia", { blockTimeMs: sepoliaBlockTimeMs }], ["base-sepolia"]]) {
    test(
      `leads from a bare ${networkName} to 25 children, a purchase and back out`,
      { timeout: timeoutMs },
      async (context) => {
        const chain = await startRehearsal(networkName, { bare: true, ...options });
        const user = new User(chain, chain.owner);
        const page = new PageReader(context, user, timeoutMs);
        const initialBalance = await chain.getBalance(chain.owner.address);

        await deployContracts(page);
        const operator = await setUpBudget(page);
        await inspectReadOnly(page, operator);
        const startDaemon = page.createServerStarter("start --enable-sepolia-writes");
        let daemon = await startDaemon();
        const restartDaemon = async () => {
          await daemon.stop("SIGINT");
          daemon = await startDaemon();
        };
        const analystVault = await delegateAndPay(page);
        await buyFromDemoSeller(page, analystVault, restartDaemon);
        await page.runSuccessfully("mcp install");
        assert.match((await page.runSuccessfully("mcp verify")).stdout, /All is ready/);
        assert.doesNotMatch((await page.runSuccessfully("doctor")).stdout, /^(warn|fail)/m);

        user.origin = JSON.parse(user.readFile("mcp-ready.json")).toolsOrigin;
        const childVaults = await createChildren(user);
        await buyThroughLauncher(user, "child-0", restartDaemon);
        await user.callUntilConfirmed("reclaimAssets", { nodeId: "child-1", ...WAIT });
        await assertVaultsEmpty(chain, [childVaults[1]]);
        await user.runCliSuccessfully(["deploy", "--seed", `${POOL_SEED} USDC`, ...user.signing], { timeoutMs });
        await enableLiquidity(user);
        await openPosition(user, "root");

        await page.runWithGasCheck("owner exit");
        const { tree } = await chain.readTree(analystVault);
        await assertVaultsEmpty(chain, [tree.root, analystVault, ...childVaults]);
        const spent = parseUsdc(POOL_SEED) + parseUsdc("0.1") + 2n * PRICE;
        const roundingLoss = initialBalance - spent - (await chain.getBalance(chain.owner.address));
        assert.ok(
          [0n, 1n].includes(roundingLoss),
          `the owner lacks ${roundingLoss} raw units; the pool keeps at most 1`,
        );
        assert.deepEqual(page.remainingCommands, []);
      },
    );
  }
});

async function deployContracts(page) {
  const { chain } = page.user;
  assert.equal(await chain.owner.getCode(contracts.Controller), undefined);
  const { output } = await page.runWithGasCheck("deploy");
  assert.notDeepEqual(parseGasQuotes(output), [], output);
  for (const [name, { address, codeHash }] of Object.entries(chain.network.contracts)) {
    const code = (await chain.owner.getCode({ address })) ?? assert.fail(`${name} has no code at ${address}`);
    if (codeHash) assert.equal(keccak256(code), codeHash, name);
  }
}

/** Returns the operator's address. The ether that the setup states is all that the operator ever gets. */
async function setUpBudget(page) {
  const { chain } = page.user;
  const initialBalance = await chain.getBalance(chain.owner.address);
  const { output } = await page.runWithGasCheck("setup");
  assert.match(output, /You deposit 5 USDC/);
  assert.equal(await chain.getBalance(chain.owner.address), initialBalance - parseUsdc(5));
  const operator = (await page.user.runCliSuccessfully(["prepare-root"])).stdout.trim();
  const [, ether] = /gets ([\d.]+) ETH/.exec(output) ?? assert.fail(`the setup states no ether:\n${output}`);
  assert.equal(await chain.owner.getBalance({ address: operator }), parseEther(ether));
  page.context.diagnostic(`the operator gets ${ether} ETH`);
  return operator;
}

async function inspectReadOnly(page, operator) {
  const { chain } = page.user;
  const daemon = await page.createServerStarter("start")();
  assert.match(
    (await page.runSuccessfully("status")).stdout,
    new RegExp(`read-only\\nNetwork +${chain.network.name} `),
  );
  assert.equal((await page.runCommand("call createChildVault")).json.error.code, "WRITES_DISABLED");
  assert.equal(await chain.getPendingNonce(operator), 0);
  assert.equal((await daemon.stop("SIGINT")).code, 0);
}

/** Returns the analyst's vault. */
async function delegateAndPay(page) {
  const { chain } = page.user;
  const { vault } = (await page.runSuccessfully("call createChildVault")).json;
  assert.equal(await chain.getBalance(vault), parseUsdc(1));
  assert.ok((await page.runSuccessfully("tree")).stdout.includes(vault));

  const recipient = generateAddress();
  const { status, approvalId } = (await page.runSuccessfully("call sendPayment", { RECIPIENT: recipient })).json;
  assert.equal(status, "awaiting_approval");
  assert.ok((await page.runSuccessfully("approvals")).stdout.includes(approvalId));
  assert.equal(await chain.getBalance(recipient), 0n);
  await page.runSuccessfully("owner approve", { APPROVAL: approvalId });
  assert.equal((await page.runSuccessfully("call getOperationStatus")).json.status, "confirmed");
  assert.equal(await chain.getBalance(recipient), parseUsdc("0.1"));
  return vault;
}

async function buyFromDemoSeller(page, payerVault, restartDaemon) {
  const { chain } = page.user;
  const paymentServices = await waitForServices(await page.createServerStarter("seller", { VAULT: payerVault })());
  page.user.updateConfig({ paymentServices });
  await setEtherBalance(chain, paymentServices[0].payTo, "0.01");
  await restartDaemon();
  assert.match((await page.runSuccessfully("call purchaseService")).json.content, /Demo research note/);
  assert.equal(await chain.getBalance(paymentServices[0].payTo), PRICE);
}

/** Returns the children's vaults. */
async function createChildren(user) {
  const createChild = (_, index) => user.createChild(`child-${index}`, "0.01 USDC", undefined, WAIT);
  const vaults = (await Promise.all(Array.from({ length: CHILD_COUNT }, createChild))).map(({ vault }) => vault);
  for (const vault of vaults) assert.equal(await user.chain.getBalance(vault), parseUsdc("0.01"));
  return vaults;
}

/** Outside `--dev`, the daemon contacts a seller on loopback only if `paymentServices` lists it. */
async function buyThroughLauncher(user, nodeName, restartDaemon) {
  const { chain } = user;
  // The seller's facilitator has a node of its own.
  const seller = await openSeller(chain, { rpcUrl: chain.nodeUrl }, startOfficialSeller);
  const maxAmount = String(PRICE);
  user.updateConfig({
    paymentServices: [{ id: "official", url: `${seller.url}/paid`, payTo: seller.payTo, maxAmount }],
  });
  await restartDaemon();
  const client = await registerCleanup(startMcpClient({ command: LAUNCHER, args: [user.home] }));
  const purchase = { operationKey: "official-1", as: nodeName, serviceId: "official", maxAmount, ...WAIT };
  const { json } = await client.callTool("purchaseService", purchase);
  assert.deepEqual([json.status, json.delivery], ["confirmed", "delivered"], JSON.stringify(json));
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
}
