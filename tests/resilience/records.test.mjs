// What the journal keeps of what agents send.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { isRefusal, generateAddress, buildPayment, startCompanion, startDevnet, test } from "../support/index.mjs";
import { waitUntilConcluded, buildFetchArguments, PRICE } from "../support/outcomes.mjs";
import { openSeller } from "../support/sellers.mjs";
import { buildSpawnArguments, startTeam, createSubmitCall } from "../support/workers.mjs";

const chain = await startDevnet();

/** The maximum nesting depth that the daemon parses in one document, which leaves no level for an enclosing record. */
const MAX_DEPTH = 127;
const buildNestedJson = (levels) => "[".repeat(levels) + "]".repeat(levels);

async function assertStillPays(app) {
  const payee = generateAddress();
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, PRICE));
  assert.equal(await chain.getBalance(payee), PRICE);
}

test("a deeply nested result of a worker does not keep the daemon from starting", async () => {
  const app = await startTeam(chain, "anthropic", {
    deep: [createSubmitCall(buildNestedJson(MAX_DEPTH)), createSubmitCall("[]")],
  });
  await app.spawnWorker("deep", "1 USDC", { outputSchema: '{"type": "array"}' });
  await app.waitForWorkerStop("deep", "completed");
  await assertStillPays(await app.restart());
});

test("a deeply nested outputSchema does not keep the daemon from starting", async () => {
  const app = await startTeam(chain, "anthropic", { deep: [createSubmitCall("1")] });
  const outputSchema = `{"default": ${buildNestedJson(MAX_DEPTH - 1)}}`;
  const result = await app.callTool("spawnChild", buildSpawnArguments("deep", "1 USDC", { outputSchema }));
  assert.ok(isRefusal(result) ? result.error.code === "INVALID_ARGUMENT" : result.status === "confirmed");
  await assertStillPays(await app.restart());
});

test("an outputSchema that refers to itself does not end the daemon", async () => {
  const app = await startTeam(chain, "anthropic", { "*": [createSubmitCall("{}")] });
  const schemas = [{ $ref: "#" }, { allOf: [{ $ref: "#" }] }, { unevaluatedProperties: false, anyOf: [{ $ref: "#" }] }];
  for (const [index, schema] of schemas.entries()) {
    const name = `loop${index}`;
    const result = await app.callTool(
      "spawnChild",
      buildSpawnArguments(name, "1 USDC", { outputSchema: JSON.stringify(schema) }),
    );
    if (!isRefusal(result)) await app.callSuccessfully("waitWorker", { nodeIds: [name] });
  }
  await assertStillPays(app);
});

test("the headers and body of a finished purchase are in no file of the home", async () => {
  const app = await startCompanion(chain);
  const seller = await openSeller(chain);
  const [key, body] = ["made-up-api-key-0123456789", "made-up private text. "];
  const request = buildFetchArguments(seller.url, { headers: { "x-api-key": key }, body: body.repeat(1000) });
  await app.callUntilConfirmed("fetchPaid", request);
  await waitUntilConcluded(app, request);
  await app.stop();

  const traces = [key, body, Buffer.from(body).toString("hex")];
  const files = readdirSync(app.home, { withFileTypes: true }).filter((entry) => entry.isFile());
  const hasTrace = ({ name }) => traces.some((trace) => readFileSync(app.getPath(name)).includes(trace));
  assert.deepEqual(
    files.filter(hasTrace).map(({ name }) => name),
    [],
  );
});
