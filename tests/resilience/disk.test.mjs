// A disk that is full, or nearly.
import assert from "node:assert/strict";
import { rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  Companion,
  waitUntil,
  generateAddress,
  buildPayment,
  Process,
  runProgram,
  startDevnet,
  test,
} from "../support/index.mjs";
import {
  buildFetchArguments,
  getOperator,
  PRICE,
  listReceivedAmounts,
  getOperationStatus,
} from "../support/outcomes.mjs";
import { openContentSeller, openSeller, openSite } from "../support/sellers.mjs";

const MIB = 1 << 20;
/** With at most this much free space, the daemon stores no large free content. */
const RESERVE = 256 * MIB;
/** The largest content that the daemon does not treat as large. */
const SMALL = 128 << 10;
/** With less free space than this, the daemon signs no purchase. */
const PURCHASE_RESERVE = 80 * MIB;

const chain = await startDevnet();

/**
 * Starts a daemon whose home is a tmpfs of `size` in its own mount namespace. The test accesses it through `/proc`.
 * Unused space in a tmpfs consumes no memory.
 */
async function startOnTmpfs(size) {
  const app = new Companion(chain);
  const mount = `mount -t tmpfs -o size=${size},mode=700 none "$0" && echo mounted && exec cat`;
  // Anyone but root needs a user namespace to mount in.
  const [create, enter] =
    process.getuid() === 0 ? [[], []] : [["--map-root-user"], ["--user", "--preserve-credentials"]];
  const holder = new Process("unshare", [...create, "--mount", "sh", "-c", mount, app.home]);
  await holder.waitForOutput(/^mounted$/m);
  app.wrapper = ["nsenter", `--target=${holder.pid}`, ...enter, "--mount"];
  app.getPath = (name) => join(`/proc/${holder.pid}/root`, app.home, name);
  app.configFile = join(app.dir, "config.json");
  app.updateConfig({});
  return app.start();
}

/** Writes the file `ballast`, so that `freeBytes` remain on the disk of `startOnTmpfs`. */
function fillDisk(app, freeBytes) {
  const { bavail, bsize } = statfsSync(app.getPath("."));
  writeFileSync(app.getPath("ballast"), Buffer.alloc(bavail * bsize - freeBytes));
}

test("a full disk stops all signing, and work resumes by itself once there is room", async () => {
  const [app, seller] = [new Companion(chain), await openSeller(chain)];
  // A file size limit simulates a full disk. With SIGXFSZ ignored, a write fails instead of killing the process.
  app.wrapper = ["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh"];
  await app.start();
  const limitFileSize = async (size) =>
    assert.equal((await runProgram("prlimit", ["--pid", app.process.pid, `--fsize=${size}:`])).code, 0);
  const [earlier, during, operator] = [
    buildPayment(generateAddress(), PRICE),
    buildPayment(generateAddress(), PRICE),
    await getOperator(app),
  ];
  await app.callUntilConfirmed("sendPayment", earlier);

  await limitFileSize(0);
  // The operation is refused if another write hit the full disk first, and otherwise waits unsigned.
  const { error, status = "refused" } = await app.callTool("sendPayment", during);
  assert.match(status, /^(pending|refused)$/);
  assert.equal(error.code, "JOURNAL_UNAVAILABLE");
  assert.match(error.hint, /same operationKey/);
  assert.match(
    (await app.callExpectingError("JOURNAL_UNAVAILABLE", "fetchPaid", buildFetchArguments(seller.url))).hint,
    /disk space/,
  );
  await app.syncWithChain();
  assert.deepEqual([await chain.getPendingNonce(operator), seller.payments], [1, []]);
  assert.match(app.log, /journal cannot be used/);
  assert.deepEqual(await app.listWarnings(), ["journal"]);

  await limitFileSize("unlimited");
  await waitUntil(() => app.callUntilConfirmed("sendPayment", during));
  await app.restart();
  for (const args of [earlier, during]) {
    assert.equal((await getOperationStatus(app, args)).status, "confirmed");
    assert.deepEqual(await listReceivedAmounts(chain, args.recipient), [PRICE]);
  }
});

test("a nearly full disk takes no large free content, and still takes small or paid content", async () => {
  const [app, large] = [await startOnTmpfs(RESERVE + 16 * MIB), Buffer.alloc(SMALL + 1, "x")];
  const openSiteWithBody = (body) => openSite((response) => response.end(body));
  const free = buildFetchArguments((await openSiteWithBody(large)).url);
  writeFileSync(app.getPath("ballast"), Buffer.alloc(16 * MIB));
  assert.match((await app.callExpectingError("JOURNAL_UNAVAILABLE", "fetchPaid", free)).message, /too full/);

  const small = buildFetchArguments((await openSiteWithBody(large.subarray(0, SMALL))).url);
  assert.equal((await app.callUntilConfirmed("fetchPaid", small)).contentSize, SMALL);
  const seller = await openContentSeller(chain, { body: large });
  assert.equal((await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url))).contentSize, large.length);

  rmSync(app.getPath("ballast"));
  const { replayed, contentSize } = await app.callUntilConfirmed("fetchPaid", free);
  assert.deepEqual([replayed, contentSize], [false, large.length]);
});

test("a purchase that the disk may not hold is refused before signing, and its key stays free", async () => {
  const [app, seller] = [await startOnTmpfs(PURCHASE_RESERVE + 24 * MIB), await openSeller(chain)];
  const args = buildFetchArguments(seller.url);
  fillDisk(app, PURCHASE_RESERVE - MIB);
  const { message, hint } = await app.callExpectingError("JOURNAL_UNAVAILABLE", "fetchPaid", args);
  assert.match(`${message} ${hint}`, /disk/);
  assert.deepEqual(seller.payments, []);
  await waitUntil(async () => (await app.listWarnings()).includes("low_disk"));
  await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), PRICE));

  rmSync(app.getPath("ballast"));
  assert.equal((await app.callUntilConfirmed("fetchPaid", args)).replayed, false);
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
});

test("paid content that no longer fits keeps its start, blames no seller, and stops no other payment", async () => {
  const [app, body] = [await startOnTmpfs(PURCHASE_RESERVE + 24 * MIB), Buffer.alloc(20 * MIB, "x")];
  const seller = await openSeller(chain, {
    async onPaid({ settlePayment, deliverContent }) {
      fillDisk(app, 11 * MIB);
      deliverContent({ transaction: await settlePayment(), body });
    },
  });
  const { truncated, content, error, next } = await app.callUntilConfirmed(
    "fetchPaid",
    buildFetchArguments(seller.url),
  );
  assert.deepEqual([truncated, error.code], [true, "CONTENT_NOT_STORED"]);
  assert.match(content, /^x+$/);
  assert.match(error.message, /disk/);
  assert.doesNotMatch(`${error.message} ${error.hint} ${next}`, /did not deliver|broke off/);
  assert.deepEqual([seller.payments.length, await listReceivedAmounts(chain, seller.payTo)], [1, [PRICE]]);

  const { recipient } = await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), PRICE));
  assert.deepEqual(await listReceivedAmounts(chain, recipient), [PRICE]);
});
