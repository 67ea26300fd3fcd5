// Recovery of a tree from a backup, or from the mnemonic alone.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { mnemonicToAccount } from "viem/accounts";
import {
  Companion,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import {
  assertNothingHeld,
  buildFetchArguments,
  getOperator,
  PRICE,
  listReceivedAmounts,
  exportMnemonic,
} from "../support/outcomes.mjs";
import { createBackup, PASSPHRASE, restoreBackup } from "../support/recovery.mjs";
import { openSeller } from "../support/sellers.mjs";

// A test network's id, so that a recovered home can run without --dev, which would make a root if it found none.
const chain = await startDevnet({ chainId: 11155111 });

const createEmptyHome = () => new Companion(chain, { flags: ["--enable-sepolia-writes"] });

async function assertFails(app, args, options, expected) {
  const before = readdirSync(app.home);
  const { code, stderr } = await app.runCli(args, options);
  assert.equal(code, 1, stderr);
  assert.match(stderr, expected);
  assert.deepEqual(
    readdirSync(app.home).filter((name) => !before.includes(name) && !name.endsWith(".lock")),
    [],
  );
  return stderr;
}

test("the recovery words alone, on an empty home, regain control of a whole tree", async () => {
  const lost = await startCompanion(chain);
  const capabilities = ["delegate", "pay", "reclaim"];
  await lost.createChild("a", "10 USDC", { capabilities });
  await lost.createChild("b", "5 USDC", { capabilities }, { as: "a" });
  await lost.createChild("c", "2 USDC", undefined, { as: "a.b" });
  await lost.createChild("other", "1 USDC");
  const earlier = buildPayment(generateAddress(), PRICE, { as: "a.b.c" });
  await lost.callUntilConfirmed("sendPayment", earlier);
  const [words, { rootId }] = [await exportMnemonic(lost), lost.ready];
  assert.equal(mnemonicToAccount(words).address, await getOperator(lost), "any wallet can recover the gas");
  await lost.kill();

  const [app, seller] = [createEmptyHome(), await openSeller(chain)];
  app.updateConfig({ paymentServices: [{ id: "report", url: seller.url, payTo: seller.payTo, maxAmount: "10000" }] });
  await app.runCliSuccessfully(["key", "import"], { input: `${words}\n` });
  await app.start();
  assert.equal(app.ready.rootId, rootId);
  assert.equal((await app.callUntilConfirmed("sendPayment", earlier)).replayed, true);
  assert.deepEqual(await listReceivedAmounts(chain, earlier.recipient), [PRICE]);

  const nodes = ["root", "a", "a.b", "a.b.c", "other"];
  for (const as of nodes)
    await app.callUntilConfirmed("purchaseService", { as, serviceId: "report", maxAmount: PRICE });
  const payers = (await chain.listTransfers({ to: seller.payTo })).map(({ args }) => args.from);
  assert.equal(new Set(payers).size, nodes.length);
  for (const nodeId of ["a.b.c", "a.b", "a", "other"]) await app.callUntilConfirmed("reclaimAssets", { nodeId });
  assert.equal(await assertNothingHeld(app), parseUsdc("100") - 6n * PRICE);
  assert.ok(!(lost.log + app.log).includes(words));
});

test("wrong words, or words for a home that has a key, are refused", async () => {
  const app = await startCompanion(chain);
  const [words, fresh] = [await exportMnemonic(app), createEmptyHome()];
  const misspelt = words.replace(/\S+$/, "zzzz");
  const errorOutput = await assertFails(fresh, ["key", "import"], { input: misspelt }, /not valid recovery words/);
  assert.ok(!errorOutput.includes(words.split(" ").slice(0, 3).join(" ")));

  await fresh.runCliSuccessfully(["prepare-root"]);
  const originalMnemonic = await exportMnemonic(fresh);
  await assertFails(fresh, ["key", "import"], { input: words }, /already has a key/);
  assert.equal(await exportMnemonic(fresh), originalMnemonic);
});

test("a backup made under load restores content, guardrails and keys, and repeats nothing that came after it", async () => {
  const [old, seller] = [await startCompanion(chain), await openSeller(chain)];
  const [payee, foe, purchase] = [generateAddress(), generateAddress(), buildFetchArguments(seller.url)];
  await old.runOwnerAction("guardrails", { blockRecipients: [foe] });
  const { content } = await old.callUntilConfirmed("fetchPaid", purchase);

  const payments = [];
  const sendPayment = () =>
    old.callUntilConfirmed("sendPayment", payments[payments.push(buildPayment(payee, PRICE)) - 1]);
  let isBackingUp = true;
  async function payDuringBackup() {
    while (isBackingUp) await sendPayment();
  }
  const [file] = await Promise.all([createBackup(old).finally(() => (isBackingUp = false)), payDuringBackup()]);
  await sendPayment();
  const words = await exportMnemonic(old);
  await old.kill();
  assert.equal(statSync(file).mode & 0o777, 0o600);
  assert.ok(!readFileSync(file).includes(words));

  const app = new Companion(chain);
  await restoreBackup(app, file);
  app.updateConfig({});
  await app.start();
  for (const args of payments.toReversed())
    assert.equal((await app.callUntilConfirmed("sendPayment", args)).replayed, true);
  assert.equal((await app.callUntilConfirmed("fetchPaid", purchase)).content, content);
  await app.callExpectingError("OPERATION_CONFLICT", "fetchPaid", { ...purchase, method: "POST" });
  await app.callExpectingError("GUARDRAIL", "sendPayment", buildPayment(foe, PRICE));
  await app.callUntilConfirmed("sendPayment", buildPayment(payee, PRICE));
  assert.equal((await listReceivedAmounts(chain, payee)).length, payments.length + 1);
  assert.equal(seller.requests.length, 2);
});

test("a wrong passphrase, a damaged backup or a home in use restores nothing", async () => {
  const running = await startCompanion(chain);
  const [file, fresh] = [await createBackup(running), createEmptyHome()];
  await assertFails(
    fresh,
    ["restore", file],
    { env: { COMPANION_BACKUP_PASSPHRASE: "another passphrase" } },
    /passphrase/,
  );
  await assertFails(running, ["restore", file], PASSPHRASE, /running|already/);

  const [sound, damaged] = [readFileSync(file), join(fresh.dir, "damaged.backup")];
  const middle = sound.length >> 1;
  for (const bytes of [sound.subarray(0, middle), Buffer.from(sound).fill("0", middle, middle + 16)]) {
    writeFileSync(damaged, bytes, { mode: 0o600 });
    await assertFails(fresh, ["restore", damaged], PASSPHRASE, /damaged|not a .*backup/);
  }

  await running.stop();
  await assertFails(running, ["restore", file], PASSPHRASE, /journal\.sqlite exists, and may be newer/);
  await fresh.runCliSuccessfully(["prepare-root"]);
  const words = await exportMnemonic(fresh);
  await assertFails(fresh, ["restore", file], PASSPHRASE, /another key/);
  assert.equal(await exportMnemonic(fresh), words);
});
