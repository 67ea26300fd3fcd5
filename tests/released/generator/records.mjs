// Extracts `records.json` and `vectors.json` from the files of a home.
import assert from "node:assert/strict";
import { join } from "node:path";
import { getAddress, hexToString } from "viem";
import { runProgram } from "../../support/process.mjs";
import { createTempDirectory } from "../../support/scope.mjs";
import { MNEMONIC, writeFiles } from "../support/fixture.mjs";

/** Node 20 has no SQLite module. */
const DUMP_TABLES = `
import json, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.row_factory = sqlite3.Row
names = [row[0] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
tables = {name: [dict(row) for row in database.execute(f"SELECT * FROM {name}")] for name in names}
print(json.dumps(tables, default=lambda blob: "0x" + blob.hex()))
`;

/** Returns the rows of each journal table. Text is verbatim, so a JSON column is a string; blobs are hexadecimal. */
export async function dumpTables(homeFiles) {
  const directory = createTempDirectory();
  writeFiles(directory, homeFiles);
  const { json, output } = await runProgram("python3", ["-c", DUMP_TABLES, join(directory, "journal.sqlite")]);
  return json ?? assert.fail(`the journal cannot be dumped: ${output}`);
}

export function parseOperations(tables) {
  return tables.records.filter(({ type }) => type === "operation").map(({ body }) => JSON.parse(body));
}

/** Pairs each value that the released binary derived with its inputs. `tree` is the result of `getTree`. */
export function extractVectors({ operations, calls, tree, chainId, session }) {
  const getVault = (path) => tree.nodes.find(({ name }) => name === (path || "root")).vault;
  const findCall = ({ caller, key }) =>
    calls.find((call) => call.caller === (caller || "root") && call.arguments.operationKey === key);
  const claims = operations.map(({ claim }) => claim);
  return {
    mnemonic: MNEMONIC,
    chainId,
    operator: tree.operator,
    dashboardSession: session,
    childAgents: operations
      .filter(({ action }) => action?.spawn)
      .map(({ claim, action, admission }) => ({
        parentVault: getAddress(claim.vault),
        label: hexToString(action.spawn.label, { size: 32 }),
        epoch: admission.epoch,
        agent: getAddress(action.spawn.agent),
      })),
    pockets: operations
      .filter(({ purchase }) => purchase?.pocket)
      .map(({ claim, purchase }) => ({ operationId: claim.id, pocket: getAddress(purchase.pocket.address) })),
    operationIds: claims.map(({ caller, key, id }) => ({
      callerVault: getVault(caller),
      operationKey: key,
      operationId: id,
    })),
    fingerprints: claims
      .filter((claim) => findCall(claim) && findCall(claim).record !== "adopted")
      .map((claim) => ({
        tool: claim.kind,
        actorVault: getAddress(claim.vault),
        arguments: findCall(claim).arguments,
        fingerprint: claim.fingerprint,
      })),
  };
}
