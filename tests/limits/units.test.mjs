// A limit that is written as a small bare number is a mistaken unit, wherever it is given.
import assert from "node:assert/strict";
import { startCompanion, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { readSchedule } from "../support/schedules.mjs";
import { assertFailed, createUser, SEPOLIA } from "../support/user.mjs";

const LIMIT_FIELDS = ["maxPerAction", "perDay", "approvalAbove"];
const MISTAKEN_AMOUNTS = ["1", "2", "9999"];
const MISTAKEN_LIMITS = LIMIT_FIELDS.flatMap((field) =>
  MISTAKEN_AMOUNTS.map((amount) => ({ field, amount, restrictions: { [field]: { USDC: amount } } })),
);

const chain = await startDevnet({ chainId: SEPOLIA });

test("tools and owner actions refuse a bare number below 10000 in every limit, and change nothing", async () => {
  const app = await startCompanion(chain);
  const { vault } = await app.createChild("analyst", "5 USDC");
  const before = await chain.readTree(vault);
  for (const { field, amount, restrictions } of MISTAKEN_LIMITS) {
    const child = { operationKey: "child", name: "child", asset: "USDC", amount: "1 USDC", restrictions };
    const errors = [
      await app.callExpectingError("INVALID_ARGUMENT", "tightenPolicy", { nodeId: "analyst", restrictions }),
      await app.callExpectingError("INVALID_ARGUMENT", "createChildVault", child),
      (await app.sendHttp("/v1/requests", { json: { action: "mandate", mandate: restrictions } })).json.error,
    ];
    for (const error of errors) {
      assert.equal(error?.code, "INVALID_ARGUMENT");
      assert.match(`${error.message} ${error.hint}`, new RegExp(`${field}.*"${amount} USDC"`));
    }
  }
  assertFailed(await app.runCli(["owner", "mandate", '{"perDay": {"USDC": "2"}}', "--yes"]), /"2 USDC"/);
  const { json } = await app.sendHttp("/v1/requests", { json: { action: "limit", amount: "200" } });
  assert.equal(json.error?.code, "INVALID_ARGUMENT");
  assert.deepEqual(await chain.readTree(vault), before);
});

test("a setup refuses a bare number below 10000 in its capital limit and its mandate", async () => {
  const user = await (await createUser(chain)).start();
  const setup = { budgetRaw: "10 USDC", fundingRaw: "0", openBrowser: false };
  for (const changes of [{ budgetRaw: "10" }, ...MISTAKEN_LIMITS.map(({ restrictions }) => ({ restrictions }))]) {
    await user.callExpectingError("INVALID_ARGUMENT", "prepareRootSetup", { ...setup, ...changes });
  }
  const flags = ["--limit", "10 USDC", "--funding", "5 USDC", "--mandate", '{"maxPerAction": {"USDC": "2"}}'];
  assertFailed(await user.runCli(["setup", ...flags, ...user.signing]), /"2 USDC"/);
  assert.equal(await user.getNonce(), 0);
});

test("zero, raw units from 10000 and tiny amounts with a symbol are limits, which results echo in tokens", async () => {
  const app = await startCompanion(chain);
  const selectLimits = (result, suffix) => LIMIT_FIELDS.map((field) => result[field + suffix].USDC);
  const limits = { maxPerAction: { USDC: "2 USDC" }, perDay: { USDC: "10000" }, approvalAbove: { USDC: "1500000" } };
  const child = await app.createChild("analyst", "5 USDC", limits);
  assert.deepEqual(selectLimits(child, ""), ["2000000", "10000", "1500000"]);
  assert.deepEqual(selectLimits(child, "Display"), ["2 USDC", "0.01 USDC", "1.5 USDC"]);

  const restrictions = { perDay: { USDC: "0.000002 USDC" }, approvalAbove: { USDC: "0" } };
  const tightened = await app.callUntilConfirmed("tightenPolicy", { nodeId: "analyst", restrictions });
  assert.deepEqual(selectLimits(tightened, "Display"), ["2 USDC", "0.000002 USDC", "0 USDC"]);
  assert.deepEqual(await readSchedule(chain, child.vault), { balance: parseUsdc(5), free: 2n, perDay: 2n });
});
