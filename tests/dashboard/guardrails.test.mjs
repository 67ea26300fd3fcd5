// Guardrails that are edited in two places at once, or whose file is damaged.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import {
  auditAccessibility,
  fillFields,
  openDashboard,
  clickButton,
  waitForText,
  signDialog,
  startBrowser,
} from "../support/browser.mjs";
import { generateAddress, buildPayment, startCompanion, startDevnet, test, parseUsdc } from "../support/index.mjs";

const [chain, browser] = await Promise.all([startDevnet(), startBrowser()]);

for (const staleStep of ["Review", "Sign with wallet"]) {
  test(`an edit of rules that have changed since is refused at "${staleStep}", and both blocks hold in the end`, async () => {
    const app = await startCompanion(chain);
    const [firstPayee, secondPayee] = [generateAddress(), generateAddress()];
    const firstPage = await openDashboard(browser, app, "/guardrails");
    const secondPage = await openDashboard(browser, app, "/guardrails");
    await clickButton(secondPage, "Edit");
    await fillFields(secondPage, { "Blocked recipients": secondPayee });
    if (staleStep !== "Review") {
      await clickButton(secondPage, "Review");
      await waitForText(secondPage, "Sign with wallet");
    }
    await clickButton(firstPage, "Edit");
    await fillFields(firstPage, { "Blocked recipients": firstPayee });
    await clickButton(firstPage, "Review");
    await signDialog(firstPage);

    await clickButton(secondPage, staleStep);
    await waitForText(secondPage, "Nothing was replaced.");
    await app.callExpectingError("GUARDRAIL", "sendPayment", buildPayment(firstPayee, "1 USDC"));

    await clickButton(secondPage, "Close");
    await clickButton(secondPage, "Edit");
    const currentEntries = await secondPage.getByLabel("Blocked recipients").inputValue();
    await fillFields(secondPage, { "Blocked recipients": `${currentEntries}\n${secondPayee}` });
    await clickButton(secondPage, "Review");
    await signDialog(secondPage);
    for (const payee of [firstPayee, secondPayee]) {
      await app.callExpectingError("GUARDRAIL", "sendPayment", buildPayment(payee, "1 USDC"));
      assert.equal(await chain.getBalance(payee), 0n);
    }
  });
}

const replaceRules = (text, rules) => JSON.stringify({ ...JSON.parse(text), rules });

for (const [damage, damageText, expectedEntries] of [
  ["is cut off", (text) => text.slice(0, 40), ""],
  ["has rules that were not signed", (text) => replaceRules(text, '{"blockDomains":["altered.test"]}'), "altered.test"],
  ["has rules that are not JSON", (text) => replaceRules(text, '{"blockDom'), ""],
]) {
  test(`a guardrails file that ${damage} is named as the cause, and the rules can be signed again`, async () => {
    const [app, payee] = [await startCompanion(chain), generateAddress()];
    await app.runOwnerAction("guardrails", { blockDomains: ["ads.test"] });
    await app.stop();
    writeFileSync(app.getPath("guardrails.json"), damageText(app.readFile("guardrails.json")));
    await app.start();
    await app.callExpectingError("GUARDRAIL", "sendPayment", buildPayment(payee, "1 USDC"));

    const page = await openDashboard(browser, app);
    await page.getByRole("link", { name: /The guardrails are damaged/ }).click();
    await waitForText(page.getByRole("region", { name: "The guardrails are damaged" }), "guardrails.json");
    assert.equal(await page.getByText("Blocked sites").count(), 0);
    assert.deepEqual(await auditAccessibility(page), []);
    await clickButton(page, "Sign the rules again");
    await waitForText(page, "It may have been altered");
    assert.equal(await page.getByLabel("Blocked sites").inputValue(), expectedEntries);
    await fillFields(page, { "Blocked sites": "ads.test" });
    await clickButton(page, "Review");
    await signDialog(page);
    await waitForText(page.getByRole("region", { name: "All agents" }), "ads.test");
    await app.callUntilConfirmed("sendPayment", buildPayment(payee, "1 USDC"));
    assert.equal(await chain.getBalance(payee), parseUsdc("1"));
  });
}
