// What the owner does on the dashboard's pages, checked on the chain.
import assert from "node:assert/strict";
import { text as read } from "node:stream/consumers";
import { parseEther } from "viem";
import { createTextPart } from "../peers/model.mjs";
import { startRpcProxy } from "../peers/rpc-proxy.mjs";
import { startScriptedSeller } from "../peers/scripted-seller.mjs";
import {
  auditAccessibility,
  waitForDialogClose,
  fillFields,
  openDashboard,
  clickButton,
  waitForText,
  signDialog,
  startBrowser,
} from "../support/browser.mjs";
import {
  waitUntil,
  generateAddress,
  registerCleanup,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
  UNSET,
  parseUsdc,
} from "../support/index.mjs";
import {
  DELEGATING,
  createDeferredStep,
  waitForever,
  createPaymentCall,
  startTeam,
  createSubmitCall,
  getRequestText,
} from "../support/workers.mjs";

const [chain, browser] = await Promise.all([startDevnet(), startBrowser()]);

async function openPage(path, prepare) {
  const app = await startCompanion(chain);
  const { vault } = await app.getNode();
  await prepare?.(app);
  const page = await openDashboard(browser, app, path);
  /** Opens a dialog, fills it in, and signs. */
  async function submitDialog(button, values, more) {
    await clickButton(page, button);
    await fillFields(page.getByRole("dialog"), values);
    await more?.(page.getByRole("dialog"));
    await clickButton(page, "Review");
    await signDialog(page);
  }
  return { app, page, vault, submitDialog, readTreeState: () => chain.readTree(vault) };
}

test("the overview follows payments live, pauses and resumes everything, and outlasts a restart", async () => {
  const { app, page, readTreeState } = await openPage("/");
  const findFigure = (name) => page.getByRole("group", { name });
  await waitForText(findFigure("At risk"), "100.00 USDC");
  await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), "1.234567 USDC"));
  await waitForText(findFigure("At risk"), "98.765433 USDC");
  await waitForText(findFigure("Spent today"), "1.234567 USDC");
  await page.getByRole("img", { name: "1.234567 USDC paid in the last 30 days" }).waitFor();

  await clickButton(page, "Pause all");
  await signDialog(page);
  assert.equal((await readTreeState()).nodes[0].paused, true);
  await waitForText(findFigure("Spendable now"), /^0\.00 USDC/);

  await app.stop();
  await waitForText(page, "The daemon does not answer.");
  await app.start();
  await page.getByText("The daemon does not answer.").waitFor({ state: "detached" });
  await clickButton(page, "Resume");
  await signDialog(page);
  assert.equal((await readTreeState()).nodes[0].paused, false);
});

test("the overview lists every kind of warning, and links to its cure", async () => {
  const rpc = await registerCleanup(startRpcProxy(chain));
  const app = await startCompanion(chain, { config: { rpcUrl: rpc.url } });
  const page = await openDashboard(browser, app);
  const attention = page.getByRole("region", { name: "Needs attention" });
  await waitForText(attention, "All is well");

  await app.runOwnerAction("guardrails", { blockServices: ["premum"] });
  await app.runOwnerAction("mandate", { expiresAt: (await chain.getTimestamp()) + 3600 });
  await chain.callRpc("anvil_setBalance", (await app.callSuccessfully("getTree")).operator, "0x0");
  await app.syncWithChain();
  for (const [name, path] of [
    [/unknown service.*"premum", which paymentServices lacks/, "/guardrails"],
    [/A mandate ends soon.*"root" ends at/, "/control"],
    [/Low on network fees.*has only 0 ETH/, "/control"],
  ]) {
    assert.equal(await attention.getByRole("link", { name }).getAttribute("href"), path);
  }
  assert.deepEqual(await auditAccessibility(page), []);

  await rpc.stopListening();
  await waitForText(attention, "The chain cannot be read");
  const titlesByKind = {
    journal: "Nothing can be recorded",
    invalid_guardrail: "A guardrail is invalid",
    low_disk: "Low on disk space",
    pruned_node: "The RPC node lacks old logs",
    history_gap: "The history has a gap",
    of_a_later_version: "Of a later version",
  };
  const warnings = Object.keys(titlesByKind).map((kind) => ({ kind, message: `A warning of kind ${kind}.` }));
  const { json: status } = await app.sendHttp("/v1/status");
  await page.route("**/v1/status", (route) => route.fulfill({ json: { ...status, warnings } }));
  for (const { message } of warnings) await waitForText(attention, message);
  for (const title of Object.values(titlesByKind)) await waitForText(attention, title);
});

test("every owner action works from the control page, with amounts in tokens", async () => {
  const { app, page, vault, submitDialog, readTreeState } = await openPage("/control", (app) =>
    app.createChild("old", "1 USDC"),
  );
  const [safe, payee, operator] = [generateAddress(), generateAddress(), generateAddress()];
  await submitDialog("Change: Capital limit", { "Capital limit": "150" });
  await submitDialog("Add funds", { Amount: "5" });
  assert.equal(await chain.getBalance(vault), parseUsdc("104"));
  await submitDialog("Withdraw", { Amount: "2.5", "Send to": safe });
  assert.equal(await chain.getBalance(safe), parseUsdc("2.5"));

  await submitDialog("Change: Mandate", { "Rights end on": "2099-01-01", "They may pay": payee }, async (dialog) => {
    await fillFields(dialog.getByRole("group", { name: "USDC" }), { "Most at a time": "3", "Most in a day": "7" });
    await dialog.getByLabel("Swap tokens").uncheck();
  });
  await submitDialog("Change: Trading pool", { "Band around it": "10" });
  await submitDialog("Change: Name", { "ENS name": "team.eth" });
  await submitDialog("Revoke an agent", {});
  await clickButton(page, "Deploy contracts");
  await waitForText(page, "Every contract is already on this network.");
  await page.keyboard.press("Escape");
  await waitForDialogClose(page);
  const { tree, nodes } = await readTreeState();
  const { capabilities, expiresAt, payees, limits } = nodes[0].mandate;
  assert.deepEqual([capabilities, expiresAt, payees], [0b11111011, Date.UTC(2099, 0) / 1000, [payee]]);
  assert.deepEqual(
    limits.find(({ asset }) => asset === chain.usdc),
    { asset: chain.usdc, maxPerAction: parseUsdc("3"), approvalAbove: UNSET, perDay: parseUsdc("7") },
  );
  assert.deepEqual([tree.capitalLimit, tree.ensName, nodes[1].revoked], [parseUsdc("150"), "team.eth", true]);
  assert.ok(tree.pool.tickUpper - tree.pool.tickLower > 1800);

  await app.syncWithChain();
  await submitDialog("Replace the operator", { "New operator": operator });
  assert.equal(await chain.owner.getBalance({ address: operator }), parseEther("0.01"));
  await submitDialog("Exit", { "Send to": safe }, (dialog) => dialog.getByRole("checkbox").check());
  assert.equal(await chain.getBalance(safe), parseUsdc("105"));
  await waitForText(page, "This tree has ended for good.");
});

test("the tree shows who set each limit, pauses one branch, and finds a node among many", async () => {
  const { app, page, readTreeState } = await openPage("/tree", async (app) => {
    await app.createChild("risk", "10 USDC", { capabilities: ["pay", "delegate"], maxPerAction: { USDC: "4 USDC" } });
    await app.createChild("trader", "2 USDC", { perDay: { USDC: "1 USDC" } }, { as: "risk" });
  });
  const panel = page.getByRole("region", { name: "The chosen agent" });
  await page.getByRole("button", { name: /^trader/ }).click();
  await waitForText(panel, "4.00 USDC set by risk");
  await waitForText(panel, "1.00 USDC set here");
  await clickButton(panel, "Pause");
  await signDialog(page);
  assert.deepEqual(
    (await readTreeState()).nodes.map(({ paused }) => paused),
    [false, false, true],
  );

  await page.getByRole("button", { name: /^risk/ }).click();
  await panel.getByRole("heading", { name: "risk", exact: true }).waitFor();
  await clickButton(panel, "Add a sub-agent");
  await fillFields(page, { Name: "helper", Budget: "1.5" });
  await clickButton(page, "Add");
  await waitForDialogClose(page);
  await page.getByRole("button", { name: /^helper/ }).waitFor();
  assert.equal((await readTreeState()).nodes[3].holdings[0].balance, parseUsdc("1.5"));

  await Promise.all(Array.from({ length: 14 }, (_, index) => app.createChild(`scout-${index}`, "0")));
  await page.getByRole("button", { name: "3 more" }).waitFor();
  await fillFields(page, { "Find an agent": "scout-13" });
  assert.deepEqual(await page.locator(".node strong").allInnerTexts(), ["root", "scout-13"]);
});

test("another owner's tree can be looked up, and offers no action", async () => {
  const other = await startCompanion(chain);
  const { vault } = await other.createChild("theirs", "7 USDC");
  const { page } = await openPage("/lookup");
  await fillFields(page, { "Id, vault address or ENS name": vault });
  await clickButton(page, "Look up");
  const panel = page.getByRole("region", { name: "The chosen agent" });
  await waitForText(panel, "7.00 USDC");
  assert.equal(await panel.getByRole("button", { name: /^(?!Copy)/ }).count(), 0);
});

test("activity is filtered, gives receipts, and exports no formula", async () => {
  const payee = generateAddress();
  const { app, page } = await openPage("/activity", async (app) => {
    await app.createChild("buyer", "1 USDC");
    await app.callUntilConfirmed(
      "sendPayment",
      buildPayment(payee, "0.25 USDC", { as: "buyer", operationKey: "=1+1" }),
    );
    await app.callUntilConfirmed("purchaseService", { serviceId: "research", maxAmount: "0.01 USDC" });
    await app.callExpectingError("MANDATE_LIMIT", "sendPayment", buildPayment(payee, "500 USDC"));
    // A receipt is not updated while it is open, and the hash can come after `confirmed`.
    await waitUntil(
      async () => "transactionHash" in (await app.callSuccessfully("getOperationStatus", { operationKey: "=1+1" })),
    );
  });
  const waitForTitles = (...titles) =>
    waitUntil(async () => assert.deepEqual(await page.locator(".about > :first-child").allInnerTexts(), titles));
  await page.getByLabel("Show").selectOption("Refused or failed");
  await waitForTitles("Payment");
  await page.getByLabel("Show").selectOption("Payments");
  const title = `Payment · ${payee.slice(0, 6)}…${payee.slice(-4)}`;
  await waitForTitles("Purchase · research", title);
  await page.getByLabel("Agent").selectOption("buyer");
  await page.reload();
  await waitForTitles(title);

  const [download] = await Promise.all([page.waitForEvent("download"), clickButton(page, "Export CSV")]);
  const csv = await read(await download.createReadStream());
  assert.match(csv, /^time,.*\n.*,0\.25 USDC,.*,'=1\+1,.*\n$/);
  const { stdout: cliCsv } = await app.runCliSuccessfully(["activity", "buyer", "--csv"]);
  const cliLines = cliCsv.split("\n");
  assert.equal(csv, `${cliLines[0]}\n${cliLines.find((line) => line.includes("=1+1"))}\n`);
  await page.getByRole("button", { name: title }).click();
  await waitForText(page.getByRole("dialog"), payee);
  const [paid] = await chain.listTransfers({ to: payee });
  await page.getByTitle(paid.transactionHash).waitFor();
});

test("a CSV export has one header row, with no items and with more than the daemon's body limit", async () => {
  const { app, page } = await openPage("/activity", (app) => app.createChild("buyer", "1 USDC"));
  const [item] = (await app.callSuccessfully("getCapitalActivity", {})).items;
  // 2,000 bytes in UTF-8, so that 3,000 items exceed 4 MiB in bytes but not in characters.
  const url = "é".repeat(1000);
  for (const itemCount of [0, 3000]) {
    const operationKeys = Array.from({ length: itemCount }, (_, index) => `key-${index}`);
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      page.evaluate(
        async ([item, operationKeys]) => {
          const { downloadCsv } = await import("/assets/csv.js");
          await downloadCsv(operationKeys.map((operationKey) => ({ ...item, operationKey })));
        },
        [{ ...item, url }, operationKeys],
      ),
    ]);
    const [header, ...rows] = (await read(await download.createReadStream())).trimEnd().split("\n");
    const keyIndex = header.split(",").indexOf("operationKey");
    assert.match(header, /^time,/);
    assert.deepEqual(
      rows.map((row) => row.split(",")[keyIndex]),
      operationKeys,
    );
  }
});

test("a receipt shows the start of a reply that was cut off, and says that it is truncated", async () => {
  const payTo = generateAddress();
  async function onPaid({ response, settlePayment }) {
    await settlePayment();
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.write("data: first event\n\n", () => response.socket.end());
  }
  const seller = await registerCleanup(startScriptedSeller({ ...chain, payTo, onPaid }));
  const { page } = await openPage("/activity", (app) =>
    app.callUntilConfirmed("fetchPaid", { url: seller.url, maxAmount: "1 USDC", waitSeconds: 55 }),
  );
  await page.getByRole("button", { name: /^Purchase/ }).click();
  await waitForText(page.getByRole("dialog"), "data: first event");
  await waitForText(page.getByRole("dialog"), "The content is truncated");
  assert.equal(await chain.getBalance(payTo), parseUsdc("0.01"));
});

test("guardrails that the owner signs on the page bind the agents", async () => {
  const { app, page, submitDialog } = await openPage("/guardrails", (app) => app.createChild("scout", "1 USDC"));
  const [blocked, friend] = [generateAddress(), generateAddress()];
  await submitDialog("Edit", { "Blocked recipients": blocked });
  await clickButton(page, "Rules for one agent");
  await clickButton(page, "Next");
  await fillFields(page, { "Allowed recipients": friend });
  await page.getByLabel("Anything else").selectOption("Refuse it");
  await clickButton(page, "Review");
  await signDialog(page);
  await waitForText(page.getByRole("region", { name: "scout and below" }), friend);

  await app.callExpectingError("GUARDRAIL", "sendPayment", buildPayment(blocked, "1"));
  await app.callExpectingError("GUARDRAIL", "sendPayment", buildPayment(generateAddress(), "1", { as: "scout" }));
  await app.callUntilConfirmed("sendPayment", buildPayment(friend, "1", { as: "scout" }));
  await fillFields(page, { "Site or recipient": blocked, Amount: "1" });
  await clickButton(page, "Check");
  await waitForText(page, "is on the owner's blockRecipients list");
});

test("a worker is started, watched, stopped, messaged and closed from its page", async () => {
  const [first, payee] = [createDeferredStep(), generateAddress()];
  const app = await startTeam(chain, "anthropic", { scout: [first, waitForever, createSubmitCall("All done")] });
  const page = await openDashboard(browser, app, "/workers");
  await clickButton(page, "Start a task");
  await fillFields(page, { Task: "Survey the market.", Name: "scout", Budget: "2" });
  await page.getByRole("button", { name: "Start", exact: true }).dblclick();
  await waitForDialogClose(page);
  const panel = page.getByRole("region", { name: "The chosen worker" });
  await waitForText(panel, "Survey the market.");

  await fillFields(panel, { Message: "Wrap" });
  first.open([createTextPart("I will buy the report."), createPaymentCall(payee, "0.5 USDC")]);
  await waitForText(panel, "I will buy the report.");
  await waitForText(panel, "1.50 USDC");
  // Live updates leave the half-typed message and its focus alone.
  await page.keyboard.type(" it up.");
  await app.waitForModelRequest("scout", 2);
  await clickButton(panel, "Stop");
  await waitForText(panel, "Interrupted");
  await clickButton(panel, "Send");
  await waitForText(panel.getByRole("figure"), "All done");
  assert.match(getRequestText(await app.waitForModelRequest("scout", 3)), /Wrap it up\./);

  // The buttons change when the worker ends.
  await waitForText(panel, "Completed");
  await clickButton(panel, "Close and refund");
  await clickButton(page, "Close it");
  await waitForDialogClose(page);
  assert.deepEqual(
    [await chain.getBalance((await app.getNode()).vault), await chain.getBalance(payee)],
    [parseUsdc("99.5"), parseUsdc("0.5")],
  );
});

test("a worker that is closed while the tree is paused shows what its subtree holds, and a retry refunds it", async () => {
  const app = await startTeam(chain, "anthropic", { scout: [createSubmitCall("All done")] });
  const { vault } = await app.spawnWorker("scout", "2 USDC", { restrictions: DELEGATING });
  await app.waitForWorkerStop("scout", "completed");
  const helper = await app.createChild("helper", "0.75 USDC", {}, { as: "scout" });
  const readBalances = () => Promise.all([vault, helper.vault].map((address) => chain.getBalance(address)));
  await app.runOwnerAction("pause");
  const page = await openDashboard(browser, app, "/workers");
  const panel = page.getByRole("region", { name: "The chosen worker" });
  await clickButton(panel, "Close and refund");
  await clickButton(page, "Close it");
  const report = page.getByRole("dialog", { name: "The refund is incomplete" });
  await waitForText(report, "funds remain in 2 vaults");
  await waitForText(report, "2.00 USDC");
  await waitForText(report, /paused/);
  assert.deepEqual(await readBalances(), [parseUsdc("1.25"), parseUsdc("0.75")]);

  await page.reload();
  await waitForText(panel, "Funds remain in 2 vaults.");
  await waitForText(panel, "2.00 USDC");
  assert.deepEqual(await auditAccessibility(page), []);
  await app.runOwnerAction("resume");
  await clickButton(panel, "Retry the refund");
  await panel.getByRole("button", { name: "Retry the refund" }).waitFor({ state: "detached" });
  await waitForText(panel, "0.00 USDC");
  assert.deepEqual(await readBalances(), [0n, 0n]);
  assert.equal(await chain.getBalance((await app.getNode()).vault), parseUsdc("100"));
});

test("a position shows in tokens, counts as at risk, and is closed from its page", async () => {
  const { page, readTreeState } = await openPage("/", async (app) => {
    await app.runOwnerAction("fund", "5 DEMO-USD");
    await app.callUntilConfirmed("openPosition", { maxAmount0: "2000000", maxAmount1: "2000000" });
  });
  await waitForText(page.getByRole("group", { name: "At risk" }), /(99\.99999\d|100\.00) USDC/);
  await page.getByRole("link", { name: "Positions" }).click();
  await waitForText(page.getByRole("region", { name: "root" }), /[\d.]+ DEMO-USD/);
  await clickButton(page, "Close the position");
  await clickButton(page, "Confirm");
  await waitForText(page, "No open positions");
  assert.equal((await readTreeState()).nodes[0].position.liquidity, 0n);
});

test("the connect page gives the clients' settings, and issues and revokes one agent's token", async () => {
  const { app, page } = await openPage("/connect", (app) => app.createChild("bot", "1 USDC"));
  const codex = page.getByRole("region", { name: "Codex" });
  await codex.getByText("Or add the settings yourself").click();
  await waitForText(codex, app.home);
  await fillFields(page, { Agent: "bot" });
  await clickButton(page, "Issue a token");
  const token = await page.getByRole("status").locator("pre").innerText();
  assert.equal((await app.callSuccessfully("getTree", {}, { token })).nodes[0].name, "bot");
  await clickButton(page, "Revoke its tokens");
  await waitForText(page, 'No token of "bot" works any more.');
  await app.callExpectingError("UNAUTHORIZED", "getTree", {}, { token });
});
