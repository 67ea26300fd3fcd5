// An MPP `evm/charge` seller that misbehaves as a test tells it to. Unlike mppx, it keeps the chain's time.
import { randomUUID } from "node:crypto";
import { getAnvilAccount, createChainClient, DEFAULT_PAY_TO } from "./chain.mjs";
import { decodeHeader, sendJson } from "./http.mjs";
import { settleThenDeliver, startScriptedSeller } from "./scripted-seller.mjs";

/**
 * - `editChallenge(fields, {request})` changes the challenge in place, or returns the `WWW-Authenticate` values to
 *   send; see `formatChallenge`.
 * - `onPaid({request, response, count, payment, settlePayment, deliverContent, demandPayment})` is as in
 *   `startScriptedSeller`.
 *
 * `payments` holds the credentials.
 */
export async function startScriptedMppSeller(options) {
  const {
    rpcUrl,
    chainId,
    usdc,
    payTo = DEFAULT_PAY_TO,
    amount = "10000",
    facilitatorKey = getAnvilAccount(7).key,
  } = options;
  const { editChallenge, onPaid = settleThenDeliver } = options;
  const client = createChainClient({ rpcUrl, chainId, key: facilitatorKey });
  const payments = [];

  async function sendChallenge(request, response, detail) {
    const methodDetails = { chainId, credentialTypes: ["authorization"], decimals: 6 };
    const fields = {
      id: randomUUID(),
      realm: "scripted.test",
      method: "evm",
      intent: "charge",
      request: { amount, currency: usdc, methodDetails, recipient: payTo },
      expires: new Date(Number((await client.getBlock()).timestamp + 300n) * 1000).toISOString(),
    };
    const values = editChallenge?.(fields, { request });
    sendJson(
      response,
      402,
      { detail },
      { "www-authenticate": Array.isArray(values) ? values : formatChallenge(fields) },
    );
  }

  // To the x402 seller underneath, a request with an MPP credential is an unpaid one.
  function onUnpaid({ request, response }) {
    const header = request.headers["payment-authorization"] ?? request.headers.authorization;
    const demandPayment = (detail) => sendChallenge(request, response, detail);
    if (!header?.startsWith("Payment ")) return demandPayment();
    const payment = decodeHeader(header.slice("Payment ".length));
    const { signature, ...authorization } = payment.payload;
    const settlePayment = () => seller.settlePayment({ payload: { signature, authorization } });
    const deliverContent = () => sendJson(response, 200, { content: "paid content" });
    return onPaid({
      request,
      response,
      count: payments.push(payment),
      payment,
      settlePayment,
      deliverContent,
      demandPayment,
    });
  }

  const seller = await startScriptedSeller({ rpcUrl, chainId, usdc, payTo, facilitatorKey, onUnpaid });
  return { ...seller, payments };
}

export function formatChallenge({ request, ...fields }) {
  const encoded = typeof request === "string" ? request : Buffer.from(JSON.stringify(request)).toString("base64url");
  const parameters = Object.entries({ ...fields, request: encoded });
  return `Payment ${parameters.map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(", ")}`;
}
