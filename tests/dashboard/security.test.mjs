// Outside text stays text, other origins get nothing, and links carry no authority.
import assert from "node:assert/strict";
import { startHttpServer } from "../peers/http.mjs";
import { createTextPart, createToolCall } from "../peers/model.mjs";
import { startScriptedSeller } from "../peers/scripted-seller.mjs";
import {
  createLoginUrl,
  openNewPage,
  openDashboard,
  clickButton,
  REBOUND_HOST,
  waitForText,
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
  parseUsdc,
} from "../support/index.mjs";
import { startTeam, createSubmitCall } from "../support/workers.mjs";

const [chain, browser] = await Promise.all([startDevnet(), startBrowser()]);
const buildMarkup = (source) => `"><img class=planted src=x onerror=planted=1><script>planted=1</script>${source}`;
const PRIVATE = ["/v1/status", "/v1/totals", "/v1/approvals", "/v1/guardrails", "/v1/events", "/v1/clients"];

/** The status of each private route, as a script of this page gets it. */
function fetchStatuses(page) {
  const fetchStatus = (path, method) => page.evaluate(async (it) => (await fetch(...it)).status, [path, { method }]);
  const posts = ["/v1/tools/getTree", "/v1/requests", "/v1/login-codes", "/v1/credentials"];
  return Promise.all([
    ...PRIVATE.map((path) => fetchStatus(path, "GET")),
    ...posts.map((path) => fetchStatus(path, "POST")),
  ]);
}

test("markup in seller content, labels, task text and model output stays text", async () => {
  const steps = [
    [createTextPart(buildMarkup("model")), createToolCall(buildMarkup("tool"), { note: buildMarkup("argument") })],
    createSubmitCall(buildMarkup("result")),
  ];
  const app = await startTeam(chain, "anthropic", { writer: steps });
  const content = { body: buildMarkup("seller"), headers: { "content-type": "text/html" } };
  const onPaid = async ({ settlePayment, deliverContent }) =>
    deliverContent({ transaction: await settlePayment(), ...content });
  const seller = await registerCleanup(startScriptedSeller({ ...chain, onPaid }));
  await app.spawnWorker("writer", "1 USDC", {
    task: buildMarkup("task"),
    restrictions: { approvalAbove: { USDC: "0.1 USDC" } },
  });
  await app.callUntilConfirmed("fetchPaid", { operationKey: buildMarkup("key"), url: seller.url, maxAmount: "1 USDC" });
  const asking = buildPayment(generateAddress(), "0.5 USDC", { as: "writer", operationKey: buildMarkup("label") });
  const { approvalUrl } = await app.runOperation("awaiting_approval", "sendPayment", asking);

  const page = await openDashboard(browser, app);
  async function assertShownAsText(...sources) {
    for (const source of sources) await waitForText(page, buildMarkup(source).slice(1));
    assert.deepEqual(
      await page.evaluate(() => [window.planted, document.querySelector("body :is(.planted, script)")]),
      [undefined, null],
    );
  }
  await page.getByRole("button", { name: /^Purchase/ }).click();
  await assertShownAsText("seller", "key");
  await page.goto("/workers");
  await page.locator("summary").first().click();
  await assertShownAsText("task", "model", "tool", "argument", "result");
  await page.goto(approvalUrl);
  await assertShownAsText("label");
  await page.goto(`/lookup?query=${encodeURIComponent(buildMarkup("query"))}`);
  await page.locator(".notice.danger").waitFor();
  await assertShownAsText();
});

test("the content security policy stops markup, inline scripts and other origins, should a page ever try them", async () => {
  const app = await startCompanion(chain);
  let contacts = 0;
  const elsewhere = await registerCleanup(startHttpServer((_, response) => response.end(String(++contacts))));
  const page = await openDashboard(browser, app);
  const outcomes = await page.evaluate(async (url) => {
    const attempts = [
      () => (document.body.innerHTML = "<b>markup</b>"),
      () => (document.createElement("script").textContent = "planted = 1"),
      () => fetch(url, { mode: "no-cors" }),
      () => Object.assign(new Image(), { src: url }).decode(),
    ];
    return (await Promise.allSettled(attempts.map(async (attempt) => attempt()))).map(({ status }) => status);
  }, elsewhere.url);
  assert.deepEqual([outcomes, contacts], [Array(4).fill("rejected"), 0]);
  await waitUntil(() => page.faults.length === 4);
  page.faults.length = 0;
  const policy = (await app.sendHttp("/")).headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'; script-src 'self'; style-src 'self'/);
  assert.doesNotMatch(policy, /unsafe|\*/);
});

test("another origin or host name gets nothing from a signed-in browser, not even with its cookie", async () => {
  const app = await startCompanion(chain);
  let cookie;
  const elsewhere = await registerCleanup(
    startHttpServer((request, response) => {
      cookie = request.headers.cookie;
      response.writeHead(200, { "content-type": "text/html" }).end(`<iframe src="${app.origin}/"></iframe>`);
    }),
  );
  const page = await openDashboard(browser, app);
  await page.goto(elsewhere.url);
  await waitUntil(() => assert.match(page.frames()[1].url(), /^chrome-error:/));
  assert.equal(await page.frames()[1].locator(".brand").count(), 0);

  const payee = generateAddress();
  const read = await page.evaluate(
    async ([origin, body]) => {
      await fetch(`${origin}/v1/tools/sendPayment`, { method: "POST", mode: "no-cors", credentials: "include", body });
      return fetch(`${origin}/v1/status`, { credentials: "include" }).then(
        () => "read",
        () => "refused",
      );
    },
    [app.origin, JSON.stringify(buildPayment(payee, "1 USDC"))],
  );
  assert.deepEqual([read, await chain.getBalance(payee)], ["refused", 0n]);
  // Cookies are not scoped by port, so the other server receives the session cookie.
  assert.match(cookie, /^companion-/);
  assert.equal((await app.sendHttp("/v1/status", { token: null, headers: { cookie } })).status, 401);

  const rebound = await page.goto(app.origin.replace("127.0.0.1", REBOUND_HOST));
  assert.equal(rebound.status(), 403);
  assert.deepEqual(new Set(await fetchStatuses(page)), new Set([403]));
});

test("approval and signing links open nothing else, and a sign-in link works once", async () => {
  const app = await startCompanion(chain);
  await app.runOwnerAction("mandate", { approvalAbove: { USDC: "0.1 USDC" } });
  const { approvalId, approvalUrl } = await app.runOperation(
    "awaiting_approval",
    "sendPayment",
    buildPayment(generateAddress(), "1 USDC"),
  );
  const request = (await app.sendHttp("/v1/requests", { json: { action: "exit" } })).json;
  const page = await openNewPage(browser, { baseURL: app.origin });
  for (const url of [approvalUrl, request.url]) {
    await page.goto(url);
    await page.locator(".decision").waitFor();
    assert.deepEqual(new Set(await fetchStatuses(page)), new Set([401]));
    assert.deepEqual(await page.context().cookies(), []);
  }
  await page.goto("/tree");
  await waitForText(page, "The dashboard is private");
  await page.goto("/approve/unknown");
  await waitForText(page, "This link does not work");
  assert.equal((await app.sendHttp(`/v1/approvals/${approvalId}`)).json.state, "pending");

  const link = await createLoginUrl(app);
  await page.goto(link);
  await waitForText(page, "At risk");
  assert.equal(page.url(), `${app.origin}/`);
  const second = await openNewPage(browser);
  await second.goto(link);
  await waitForText(second, "This link was already used");
});

test("signing out ends the session in the daemon, so a copy of it moves no money, also after a restart", async () => {
  const [app, payee] = [await startCompanion(chain), generateAddress()];
  const page = await openDashboard(browser, app, "/control");
  const [{ name, value }] = await page.context().cookies();
  const secret = await page.evaluate(() => localStorage.getItem("companion.session"));
  const headers = { cookie: `${name}=${value}`, "x-companion-session": secret };
  const payWithCopy = async () =>
    (await app.sendHttp("/v1/tools/sendPayment", { token: null, headers, json: buildPayment(payee, "1 USDC") })).status;
  assert.equal(await payWithCopy(), 200);

  await waitForText(page, "This budget");
  await app.stop();
  await clickButton(page, "Sign out");
  await waitForText(page.getByRole("dialog"), "You are still signed in.");
  await app.start();
  await page.reload();
  await clickButton(page, "Sign out");
  await waitForText(page, "The dashboard is private");
  assert.equal(await payWithCopy(), 401);
  await app.restart();
  assert.equal(await payWithCopy(), 401);
  assert.equal(await chain.getBalance(payee), parseUsdc("1"));
});

test("a browser can sign out before there is a budget", async () => {
  const app = await startCompanion(chain, { flags: [] });
  const page = await openDashboard(browser, app);
  const countSessions = async () => (await app.sendHttp("/v1/credentials")).json.credentials.length;
  assert.equal(await countSessions(), 1);
  await clickButton(page, "Sign out");
  await waitForText(page, "The dashboard is private");
  assert.equal(await countSessions(), 0);
});
