// The Express scaffolding around the official sellers' middleware.
import express from "express";
import { startHttpServer } from "./http.mjs";

export const DEFAULT_AMOUNT = "10000";
export const DEFAULT_ROUTES = { "GET /paid": {}, "POST /paid": {} };

/**
 * Serves `routes`, a map from `"METHOD /path"` to `{amount?, handler?, ...}`, each behind `createPaywall(route,
 * pattern)`. Closing the seller closes `facilitator` too.
 */
export async function serveSeller({ routes, createPaywall, facilitator, payTo }) {
  const requests = [];
  const app = express();
  app.use(express.raw({ type: () => true, limit: "64mb" }), (request, _response, next) => {
    const { method, url, headers, body = Buffer.alloc(0) } = request;
    requests.push({ method, url, headers, body });
    next();
  });
  for (const [pattern, options] of Object.entries(routes)) {
    const [method, path] = pattern.split(" ");
    const route = { amount: DEFAULT_AMOUNT, handler: echoRequest, ...options };
    app[method.toLowerCase()](path, createPaywall(route, pattern), route.handler);
  }
  const server = await startHttpServer(app);
  const closeServers = () => Promise.all([server.close(), facilitator.close()]);
  return { url: server.url, payTo, requests, facilitator, close: closeServers };
}

/** Serves the x402 facilitator API and records each `{path, body, reply}` in `requests`. */
export async function serveFacilitator({ getSupported, verifyPayment, settlePayment }) {
  const requests = [];
  const createHandler = (action) => async (request, response) => {
    const { path, body } = request;
    const record = { path, body };
    requests.push(record);
    try {
      record.reply = await action(body.paymentPayload, body.paymentRequirements);
    } catch (error) {
      record.reply = { error: error.shortMessage ?? error.message };
      response.status(500);
    }
    response.json(record.reply);
  };
  const app = express().use(express.json());
  app.get("/supported", (_request, response) => response.json(getSupported()));
  app.post("/verify", createHandler(verifyPayment));
  app.post("/settle", createHandler(settlePayment));
  return { ...(await startHttpServer(app)), requests };
}

function echoRequest(request, response) {
  response.json({ content: "paid content", method: request.method, body: request.body?.toString() ?? "" });
}
