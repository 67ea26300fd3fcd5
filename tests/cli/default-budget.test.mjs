// The daily budget that a new root gets when its owner names none.
import assert from "node:assert/strict";
import { id } from "ethers";
import {
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  impersonateOperator,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { readSchedule } from "../support/schedules.mjs";
import { createUser, SEPOLIA } from "../support/user.mjs";

const chain = await startDevnet({ chainId: SEPOLIA });

/** Checks the `perDay` of the running user's root on chain, in USDC or `undefined`, and in the text that they saw. */
async function assertDailyBudget(user, reviewText, expected) {
  const { perDay } = await readSchedule(chain, (await user.getNode()).vault);
  assert.equal(perDay, expected && parseUsdc(expected));
  assert.equal(/([\d.]+) USDC a day/.exec(reviewText)?.[1], expected, reviewText);
}

for (const [command, limit, mandate, expected] of [
  ["setup", "55 USDC", undefined, "5.5"],
  ["setup", "5 USDC", undefined, "1"],
  ["setup", "50 USDC", { maxPerAction: { USDC: "2 USDC" } }, "5"],
  ["setup", "50 USDC", { perDay: { USDC: "20 USDC" } }, "20"],
  ["setup", "50 USDC", { perDay: { USDC: "none" } }, undefined],
  ["owner create", "30 USDC", undefined, "3"],
]) {
  const mandateFlags = mandate ? ["--mandate", JSON.stringify(mandate)] : [];
  const flags = ["--limit", limit, "--funding", "5 USDC", ...mandateFlags];
  test(`${command} ${flags.join(" ")} shows and sets a perDay of ${expected ?? "none"}`, async () => {
    const user = await createUser(chain);
    const args = [...command.split(" "), ...flags, "--keystore", user.keystore];
    const { output } = await user.runCliSuccessfully(args, { input: "y\n" });
    await assertDailyBudget(await user.start(), output.split("Sign?")[0], expected);
  });
}

test("prepareRootSetup shows the default, which then binds the daemon and a stolen key", async () => {
  const user = await (await createUser(chain)).start();
  const amounts = { budgetRaw: "20 USDC", fundingRaw: "20 USDC", openBrowser: false };
  const { url, summary } = await user.callSuccessfully("prepareRootSetup", amounts);
  await user.signRequest(url);
  assert.equal((await user.callSuccessfully("continueCapitalSetup")).stage, "complete");
  await assertDailyBudget(user, summary.join("\n"), "2");

  const payee = generateAddress();
  await user.runOwnerAction("guardrails", { allowRecipients: [payee] });
  await user.callExpectingError("MANDATE_LIMIT", "sendPayment", buildPayment(payee, "20 USDC"));
  await user.callUntilConfirmed("sendPayment", buildPayment(payee, "2 USDC"));
  await user.callExpectingError("MANDATE_LIMIT", "sendPayment", buildPayment(payee, "1"));
  assert.equal(
    await (await impersonateOperator(user)).simulateTransfer({ key: id("theft"), payee, amount: 1n }),
    "AbovePerDay",
  );

  await user.runOwnerAction("mandate", { perDay: { USDC: "none" } });
  await user.callUntilConfirmed("sendPayment", buildPayment(payee, "18 USDC"));
  assert.equal(await chain.getBalance(payee), parseUsdc(20));
});

test("the root that --dev makes has no daily budget", async () => {
  const app = await startCompanion(chain);
  assert.deepEqual(await readSchedule(chain, (await app.getNode()).vault), {
    balance: parseUsdc(100),
    free: parseUsdc(100),
  });
});
