// recover.html, served as a static file.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { startHttpServer } from "../peers/http.mjs";
import { fillFields, openNewPage, clickButton } from "../support/browser.mjs";
import { registerCleanup, REPOSITORY } from "../support/index.mjs";

export const RECOVERY_HTML = readFileSync(join(REPOSITORY, "daemon/dashboard/recover.html"), "utf8");

/** The page, with the first of `wallets` connected. Its `requestedUrls` has all that it has fetched. */
export async function openRecoveryPage(browser, wallets) {
  const server = await registerCleanup(
    startHttpServer((_, response) => response.writeHead(200, { "content-type": "text/html" }).end(RECOVERY_HTML)),
  );
  const page = await openNewPage(browser, { wallets, viewport: { width: 390, height: 800 } });
  page.requestedUrls = new Set();
  page.on("request", (request) => page.requestedUrls.add(request.url()));
  await page.goto(server.url);
  if (wallets.length > 0) await clickButton(page, `Connect ${wallets[0].name}`);
  return page;
}

/** Submits the exit form of the only tree on `page`. */
export async function submitExit(page, recipient, otherTokens = "") {
  await fillFields(page, {
    "Send everything to": recipient,
    "Addresses of other tokens to collect (optional)": otherTokens,
  });
  await page.getByRole("checkbox").check();
  await clickButton(page, "Stop everything and take the money back");
}
