// An x402 seller on bare node:http that misbehaves as a test tells it to.
import { parseAbi } from "viem";
import { getAnvilAccount, createChainClient, DEFAULT_PAY_TO, USDC_DOMAIN } from "./chain.mjs";
import { decodeHeader, encodeHeader, readRequest, sendJson, startHttpServer } from "./http.mjs";

const HEADERS = {
  1: { payment: "x-payment", receipt: "x-payment-response" },
  2: { payment: "payment-signature", receipt: "payment-response" },
};
const V1_NETWORKS = { 11155111: "sepolia", 84532: "base-sepolia" };
const NO_TRANSACTION = `0x${"00".repeat(32)}`;
const USDC_ABI = parseAbi([
  "function transferWithAuthorization(address, address, uint256, uint256, uint256, bytes32, bytes)",
]);

/**
 * Sells every path. With no callbacks it is honest: it settles, then delivers. `instant` delivers without settling.
 *
 * - `editOffer(defaultOffer, {request, count})` returns the offer to send, or changes it in place.
 * - `onUnpaid({request, response, count, offer, demandPayment})` replaces the whole reply to a request with no payment.
 * - `onPaid({request, response, count, payment, settlePayment, setReceipt, deliverContent, demandPayment})` answers a
 *   paid request.
 *
 * `request` is `{method, url, headers, body}`, `response` is Node's, and `count` numbers requests of that kind from 1.
 * `settlePayment()` resolves with the hash once mined. `setReceipt(fields)` sets the result
 * header, `deliverContent({transaction, status, body, headers})` sends content with one, and `demandPayment(error)`
 * sends a 402. A callback that throws gives a 500, and its error is kept in `errors`.
 */
export async function startScriptedSeller(options) {
  const { rpcUrl, chainId, usdc, version = 2, instant = false } = options;
  const { facilitatorKey = getAnvilAccount(8).key, payTo = DEFAULT_PAY_TO, amount = "10000" } = options;
  const { editOffer, onUnpaid = ({ demandPayment }) => demandPayment() } = options;
  const { onPaid = instant ? ({ deliverContent }) => deliverContent() : settleThenDeliver } = options;
  const network = (version === 1 && V1_NETWORKS[chainId]) || `eip155:${chainId}`;
  const client = rpcUrl && createChainClient({ rpcUrl, chainId, key: facilitatorKey });
  const log = { requests: [], payments: [], settlements: [], errors: [] };
  let unpaidCount = 0;

  async function settlePayment(payment) {
    const { authorization, signature } = payment.payload;
    const { from, to, value, validAfter, validBefore, nonce } = authorization;
    const hash = await client.writeContract({
      address: usdc,
      abi: USDC_ABI,
      functionName: "transferWithAuthorization",
      args: [from, to, BigInt(value), BigInt(validAfter), BigInt(validBefore), nonce, signature],
    });
    log.settlements.push(hash);
    if ((await client.waitForTransactionReceipt({ hash })).status !== "success") {
      throw new Error(`settlement ${hash} reverted`);
    }
    return hash;
  }

  async function buildOffer(request, count) {
    const url = `http://${request.headers.host}${request.url}`;
    const offer = buildDefaultOffer({ version, url, network, usdc, payTo, amount: String(amount) });
    return (await editOffer?.(offer, { request, count })) ?? offer;
  }

  function handlePaidRequest(request, response, payment) {
    const count = log.payments.push(payment);
    const setReceipt = (fields) => {
      const payer = payment.payload.authorization.from;
      const result = { success: true, transaction: NO_TRANSACTION, network, payer, ...fields };
      response.setHeader(HEADERS[version].receipt, encodeHeader(result));
    };
    const deliverContent = ({
      transaction = NO_TRANSACTION,
      status = 200,
      body = { content: "paid content" },
      headers,
    } = {}) => {
      setReceipt({ transaction });
      if (typeof body === "string" || Buffer.isBuffer(body)) response.writeHead(status, headers).end(body);
      else sendJson(response, status, body, headers);
    };
    const demandPayment = async (error) => sendOffer(response, version, await buildOffer(request, unpaidCount), error);
    return onPaid({
      request,
      response,
      count,
      payment,
      settlePayment: () => settlePayment(payment),
      setReceipt,
      deliverContent,
      demandPayment,
    });
  }

  async function handleUnpaidRequest(request, response) {
    const count = ++unpaidCount;
    const offer = await buildOffer(request, count);
    return onUnpaid({
      request,
      response,
      count,
      offer,
      demandPayment: (error) => sendOffer(response, version, offer, error),
    });
  }

  const server = await startHttpServer(async (incoming, response) => {
    try {
      const request = await readRequest(incoming);
      log.requests.push(request);
      const header = request.headers[HEADERS[version].payment];
      await (header
        ? handlePaidRequest(request, response, decodeHeader(header))
        : handleUnpaidRequest(request, response));
    } catch (error) {
      log.errors.push(error);
      if (response.headersSent) response.destroy();
      else sendJson(response, 500, { error: error.message });
    }
  });
  return { ...server, ...log, payTo, settlePayment };
}

/** An `onPaid` that settles each authorization once, and answers every repeat of it with the content. */
export function createCachingHandler() {
  const settlements = new Map();
  return ({ payment: { payload }, settlePayment, ...rest }) => {
    const { from, nonce } = payload.authorization ?? payload;
    if (!settlements.has(from + nonce)) settlements.set(from + nonce, settlePayment());
    return settleThenDeliver({ ...rest, settlePayment: () => settlements.get(from + nonce) });
  };
}

export async function settleThenDeliver({ settlePayment, deliverContent, demandPayment }) {
  await settlePayment().then(
    (transaction) => deliverContent({ transaction }),
    (error) => demandPayment(error.shortMessage ?? error.message),
  );
}

function buildDefaultOffer({ version, url, network, usdc, payTo, amount }) {
  const terms = { scheme: "exact", network, asset: usdc, payTo, maxTimeoutSeconds: 300, extra: { ...USDC_DOMAIN } };
  const about = { description: "Test content", mimeType: "application/json" };
  const base = { x402Version: version, error: "Payment required" };
  if (version === 1) return { ...base, accepts: [{ ...terms, ...about, maxAmountRequired: amount, resource: url }] };
  return { ...base, resource: { url, ...about }, accepts: [{ ...terms, amount }] };
}

function sendOffer(response, version, offer, error) {
  const body = error ? { ...offer, error } : offer;
  if (version === 1) sendJson(response, 402, body);
  else sendJson(response, 402, {}, { "payment-required": encodeHeader(body) });
}
