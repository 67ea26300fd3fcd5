// A minimal x402 seller that records the arrival time of each request.
import { startScriptedSeller } from "../peers/scripted-seller.mjs";
import { decodeHeader, encodeHeader, startHttpServer } from "../peers/http.mjs";
import { generateAddress } from "../support/devnet.mjs";
import { registerCleanup } from "../support/scope.mjs";

export const PRICE = "100";
export const CONTENT = JSON.stringify({ report: "paid content" });

/**
 * Paths under `/settled/` are settled on the chain before they are delivered; all others are delivered at once.
 * `watchPath(path)` resolves, when that path's paid request comes, with the times `{demandedAt, paidAt}`.
 */
export async function startSeller(chain) {
  const honest = await registerCleanup(startScriptedSeller({ ...chain, payTo: generateAddress(), amount: PRICE }));
  const offer = { "payment-required": (await fetch(honest.url)).headers.get("payment-required") };
  const buildReceiptHeaders = (transaction) => ({
    "content-type": "application/json",
    "payment-response": encodeHeader({ success: true, transaction, network: `eip155:${chain.chainId}` }),
  });
  const instantReceipt = buildReceiptHeaders(`0x${"00".repeat(32)}`);
  const watched = new Map();

  function handleRequest({ url, headers }, response) {
    const arrivedAt = performance.now();
    const [sale, payment] = [watched.get(url), headers["payment-signature"]];
    if (!payment) {
      response.writeHead(402, offer);
      // Recorded before the write, since the buyer may preempt this process as soon as the bytes are sent.
      if (sale) sale.demandedAt = performance.now();
      return response.end("{}");
    }
    sale?.resolve({ demandedAt: sale.demandedAt, paidAt: arrivedAt });
    watched.delete(url);
    if (!url.startsWith("/settled/")) return response.writeHead(200, instantReceipt).end(CONTENT);
    honest.settlePayment(decodeHeader(payment)).then(
      (hash) => response.writeHead(200, buildReceiptHeaders(hash)).end(CONTENT),
      (error) => response.writeHead(500).end(error.message),
    );
  }

  const { url } = await registerCleanup(startHttpServer(handleRequest));
  const watchPath = (path) => new Promise((resolve) => watched.set(path, { resolve }));
  return { url, payTo: honest.payTo, watchPath };
}
