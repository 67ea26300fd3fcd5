// The dashboard's pages. A real browser records the requests of each page, so the list cannot become outdated.
import { openDashboard } from "../support/browser.mjs";
import { buildPayment } from "../support/companion.mjs";
import { generateAddress } from "../support/devnet.mjs";
import { fetchByteCount } from "./clients.mjs";

/**
 * Returns each page as `{name, replayRequests, measurePageLoad}`. `replayRequests()` repeats the requests for the
 * document and its data in sequence, and returns their size in bytes. `measurePageLoad()` returns the milliseconds from
 * navigation until the browser shows the page's heading.
 */
export async function discoverPages(browser, app) {
  const tab = await openDashboard(browser, app);
  await tab.addInitScript(recordHeadingTime);
  const menu = await tab.locator("nav a").evaluateAll((links) => links.map((link) => link.pathname));
  const paths = [...new Set([...menu, "/setup", ...(await createLinkedPages(app)), "/recover.html"])];

  async function measurePageLoad(path) {
    await tab.goto(path);
    const shownAt = await (await tab.waitForFunction(() => window.shownAt)).jsonValue();
    // An open page polls, which would disturb whatever is timed next.
    await tab.goto("about:blank");
    return shownAt;
  }

  const pages = [];
  await tab.goto("about:blank");
  for (const path of paths) {
    const requests = new Map([[path, { url: app.origin + path }]]);
    const recordRequest = (request) => {
      const [url, body] = [request.url(), request.postData() ?? undefined];
      if (/\/v1\/(?!events)/.test(url)) requests.set(url + body, { url, body });
    };
    tab.on("request", recordRequest);
    await measurePageLoad(path);
    tab.off("request", recordRequest);
    const name = `\`${path.replace(/(?<=.\/).+/, "ID")}\``;
    pages.push({
      name,
      replayRequests: () => replayRequests(app, requests.values()),
      measurePageLoad: () => measurePageLoad(path),
    });
  }
  return pages;
}

/** The pages that only a link leads to: a waiting approval, and something for the owner to sign. */
async function createLinkedPages(app) {
  await app.createChild("careful", "1 USDC", { approvalAbove: { USDC: "0.000001 USDC" } });
  const large = buildPayment(generateAddress(), "2", { as: "careful" });
  const { approvalUrl } = await app.runOperation("awaiting_approval", "sendPayment", large);
  const { json: request } = await app.sendHttp("/v1/requests", { json: { action: "pause" } });
  return [new URL(approvalUrl).pathname, `/sign/${request.id}`];
}

async function replayRequests({ token }, requests) {
  let bytes = 0;
  for (const { url, body } of requests) bytes += await fetchByteCount(url, { token, body });
  return bytes;
}

/** Runs in the page. The dashboard adds its heading together with the data. */
function recordHeadingTime() {
  new MutationObserver(() => {
    if (document.querySelector("h1")) window.shownAt ??= performance.now();
  }).observe(document, { childList: true, subtree: true });
}
