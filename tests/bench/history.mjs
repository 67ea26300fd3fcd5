// Creates a home's history: some real operations and, optionally, many copies of them.
import { readFileSync } from "node:fs";
import { buildPayment } from "../support/companion.mjs";
import { generateAddress } from "../support/devnet.mjs";
import { executeSql } from "../support/journal.mjs";
import { createRange } from "./measure.mjs";
import { drainOperations } from "./world.mjs";

/** The arguments of `purchaseService` for the demo seller's cheapest service. */
export const RESEARCH = { serviceId: "research", maxAmount: "10000" };

/** Fills the first page of the activity. `g0` makes the operations `purchase-N` and `payment-N`. */
export async function makeHistory(app) {
  await app.callUntilConfirmed("allocateCapital", { childId: "g0", asset: "USDC", amount: "1 USDC" });
  for (const index of createRange(25)) {
    await app.callUntilConfirmed("purchaseService", { ...RESEARCH, operationKey: `purchase-${index}`, as: "g0" });
    await app.callUntilConfirmed(
      "sendPayment",
      buildPayment(generateAddress(), "1", { operationKey: `payment-${index}`, as: "g0" }),
    );
  }
  await drainOperations(app);
}

/** Stops the daemon, and adds `count` copies of what `makeHistory` did to its journal, spread over these nodes. */
export async function copyHistory(app, nodes, count) {
  await app.stop();
  const rows = nodes.map(({ name, vault }, index) => `(${index}, '${name}', X'${vault.slice(2)}')`);
  const script = `
    CREATE TEMP TABLE nodes (place INTEGER PRIMARY KEY, path, vault);
    INSERT INTO nodes VALUES ${rows.join(",")};
    CREATE TEMP TABLE wanted AS SELECT ${count} AS copies, ${nodes.length} AS nodes, X'${app.chain.usdc.slice(2)}' AS usdc;
    ${readFileSync(new URL("copy-history.sql", import.meta.url), "utf8")}`;
  await executeSql(app, script, { timeoutMs: 1_800_000 });
}
