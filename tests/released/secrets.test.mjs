// Version 1 stored the values of request headers readable. Migration removes them, and the requests still work.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "../support/index.mjs";
import { PASSPHRASE } from "../support/recovery.mjs";
import { assertNoTransfers, assertOutcomes, assertReplays } from "./support/assertions.mjs";
import { readFiles, readFixtureFiles, SECRET, SECRET_HEADERS } from "./support/fixture.mjs";
import { hasPayment } from "./support/peers.mjs";
import { approveCall, getCall, openFixture, recordedViews } from "./support/setup.mjs";

/** Returns the paths in a map of `readFiles` whose content has `SECRET`, as text or in hexadecimal. */
function findSecret(files) {
  const encodings = [SECRET, Buffer.from(SECRET).toString("hex")];
  return [...files.keys()].filter((path) => encodings.some((text) => files.get(path).includes(text)));
}

/** Asserts that neither the home nor a new backup, written to `backupName`, contains `SECRET`. */
async function assertSecretRemoved(app, backupName) {
  assert.deepEqual(findSecret(readFiles(app.home)), []);
  const backupPath = join(app.dir, backupName);
  await app.runCliSuccessfully(["backup", backupPath], PASSPHRASE);
  assert.deepEqual(findSecret(new Map([[backupName, readFileSync(backupPath)]])), []);
}

function assertPaidWithHeader(peers, name) {
  const paidRequests = peers.requests.filter((request) => request.url.endsWith(name) && hasPayment(request));
  assert.deepEqual(
    [...new Set(paidRequests.map(({ headers }) => headers.authorization))],
    [SECRET_HEADERS.authorization],
  );
}

for (const [source, filesWithSecret] of [
  ["home", ["journal.sqlite", "journal.sqlite-wal"]],
  ["backup", ["companion.tar"]],
]) {
  test(`opening the ${source} removes a stored header value, and its operations still send and replay`, async () => {
    assert.deepEqual(findSecret(readFixtureFiles(source)).sort(), filesWithSecret);
    const fixture = await openFixture(source);
    const { app, client, peers } = fixture;
    await assertSecretRemoved(app, "after-start.tar");

    await assertOutcomes(fixture, source, "beforeDeadline");
    assertPaidWithHeader(peers, "secret-pending");

    // `restore` drops a waiting operation, so there the caller repeats it. In the home only the record has the header.
    const waitingCall = getCall("secret-waiting");
    const { approvalId } =
      source === "home" ? recordedViews.operations[waitingCall.name] : await client.sendCall(waitingCall);
    await assertSecretRemoved(app, "while-waiting.tar");
    assert.equal((await approveCall(client, waitingCall, approvalId)).delivery, "delivered");
    assertPaidWithHeader(peers, waitingCall.name);

    await assertNoTransfers(fixture, async () => {
      for (const name of ["secret-finished", "secret-pending", "secret-waiting"]) {
        await assertReplays(client, getCall(name), "confirmed");
      }
    });
    await app.stop();
    await assertSecretRemoved(app, "after-stop.tar");
  });
}
