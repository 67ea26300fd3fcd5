// The harness: real binaries from COMPANION_BIN_DIR (default target/debug), on a real local chain.
//
//   const chain = await startDevnet();               // one for the file
//
//   test("a payment reaches its payee", async () => {
//     const app = await startCompanion(chain);       // a new home, daemon and root with 100 USDC
//     const payee = generateAddress();
//     await app.callUntilConfirmed("sendPayment", { recipient: payee, asset: "USDC", amount: "1 USDC" });
//     assert.equal(await chain.getBalance(payee), parseUsdc("1"));
//   });
//
// A daemon that is started or restarted inside a test ends with that test.
export { submitDecision, signDecision } from "./approvals.mjs";
export { Companion, isRefusal, buildPayment, startCompanion } from "./companion.mjs";
export { contracts, UNSET, parseUsdc } from "./contracts.mjs";
export { connectChain, generateAddress, startDevnet } from "./devnet.mjs";
export {
  COMPANION,
  buildEnvironment,
  parseJsonLines,
  LAUNCHER,
  parseJson,
  Process,
  REPOSITORY,
  runProgram,
} from "./process.mjs";
export { deferCleanup, registerCleanup, runInScope, createTempDirectory } from "./scope.mjs";
export { test } from "./test.mjs";
export { impersonateOperator } from "./thief.mjs";
export { waitUntil } from "./wait.mjs";
