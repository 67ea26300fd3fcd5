// The sellers and the model of the fixture. The journal stores their URLs, so they share one fixed loopback port.
import { request as sendRequest } from "node:http";
import { getAddress, keccak256, parseAbi, toHex } from "viem";
import { startHttpServer } from "../../peers/http.mjs";
import { settleThenDeliver } from "../../peers/scripted-seller.mjs";
import { registerCleanup } from "../../support/scope.mjs";
import { openMppSeller, openSeller, openSite } from "../../support/sellers.mjs";
import { waitUntil } from "../../support/wait.mjs";
import { createModelOptions } from "./model.mjs";

/** Below the ports that daemons, `startServerOnReservedPort` and the system choose. */
const PORT = 10_402;
/** Test files that run concurrently use `PORT` one test at a time. */
const PORT_TIMEOUT_MS = 240_000;
const AUTHORIZATION_ABI = parseAbi(["function authorizationState(address, bytes32) view returns (bool)"]);

export const PEER_ORIGIN = `http://127.0.0.1:${PORT}`;

/** Returns an address that only the operations called `name` pay. */
export const derivePayee = (name) => getAddress(keccak256(toHex(name)).slice(0, 42));

/** Whether a request carries an x402 version 2 payment or an MPP credential. */
export const hasPayment = ({ headers }) => "payment-signature" in headers || /^Payment /.test(headers.authorization);

/**
 * Serves `/PEER/BEHAVIOR/NAME`, where `PEER` is a key of `peers`, `BEHAVIOR` selects the response, and `NAME` the
 * payee. `requests` records every `{url, headers}`. A request for which `shouldStall(request)` holds gets no response.
 */
export async function startPeers(chain) {
  const onPaid = (context) => respondToPayment(chain, context);
  const x402Options = { editOffer, onUnpaid: respondToProbe, onPaid };
  const peers = {
    "x402-v1": await openSeller(chain, { ...x402Options, version: 1 }),
    "x402-v2": await openSeller(chain, x402Options),
    mpp: await openMppSeller(chain, { editChallenge, onPaid }),
    free: await openSite(),
    model: await openSeller(chain, createModelOptions(derivePayee("model"))),
  };
  const router = { requests: [], shouldStall: () => false, settlePayment: peers["x402-v2"].settlePayment };
  function forwardRequest(request, response) {
    const { url, method, headers } = request;
    router.requests.push({ url, headers });
    if (router.shouldStall(request)) return;
    const forwarded = sendRequest(peers[parsePath(request).peer].url + url, { method, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    request.pipe(forwarded).on("error", () => response.destroy());
  }
  await registerCleanup(waitUntil(() => startHttpServer(forwardRequest, PORT), { timeoutMs: PORT_TIMEOUT_MS }));
  return router;
}

function parsePath({ url }) {
  const [, peer, behavior, name] = url.split("/");
  return { peer, behavior, name };
}

function editOffer(offer, { request }) {
  const { behavior, name } = parsePath(request);
  offer.accepts[0].payTo = derivePayee(name);
  if (behavior === "short-window") offer.accepts[0].maxTimeoutSeconds = 60;
  if (behavior === "text") offer.extensions = { fixture: { info: { note: "echoed" } } };
}

function editChallenge(fields, { request }) {
  fields.request.recipient = derivePayee(parsePath(request).name);
}

function respondToProbe({ request, response, demandPayment }) {
  if (parsePath(request).behavior !== "redirect") return demandPayment();
  response.writeHead(307, { location: request.url.replace("/redirect/", "/json/") }).end();
}

async function respondToPayment(chain, context) {
  const { request, response, payment, settlePayment, deliverContent, demandPayment } = context;
  const { from, nonce } = payment.payload.authorization ?? payment.payload;
  const settleAndDeliver = async (body, type) =>
    deliverContent({ transaction: await settlePayment(), body, headers: { "content-type": type } });
  switch (parsePath(request).behavior) {
    case "text":
      return settleAndDeliver("Größe: 10 €, 日本語.\n".repeat(320), "text/plain; charset=utf-8");
    case "binary":
      return settleAndDeliver(Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)), "application/octet-stream");
    case "not-found":
      return settlePayment().then(() => response.writeHead(404).end("no such report"));
    case "disconnect":
      return settlePayment().then(() => response.destroy());
    case "forbidden":
    case "short-window":
      return response.writeHead(403).end();
    case "no-contracts":
      if (await chain.owner.getCode({ address: from })) return demandPayment("invalid_exact_evm_signature");
  }
  const isSettled = await chain.readContract(
    { address: chain.usdc, abi: AUTHORIZATION_ABI },
    "authorizationState",
    from,
    nonce,
  );
  return isSettled ? deliverContent() : settleThenDeliver(context);
}
