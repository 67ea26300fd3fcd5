// HTTP utilities shared by the peers.
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

/** Serves `handler` on loopback. `close()` also destroys open connections, so a pending reply cannot block a test. */
export async function startHttpServer(handler, port = 0) {
  const server = createServer(handler);
  // A server that closes idle connections races with the client's reuse of them.
  server.keepAliveTimeout = 0;
  await once(server.listen(port, "127.0.0.1"), "listening");
  const bound = server.address().port;
  return {
    url: `http://127.0.0.1:${bound}`,
    port: bound,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

/**
 * Like `startHttpServer`, on a port that stays free after it is closed: below the ports that daemons choose, and below
 * the ephemeral range that other tests' servers and connections use.
 */
export async function startServerOnReservedPort(handler) {
  for (;;) {
    try {
      return await startHttpServer(handler, randomInt(11_000, 20_000));
    } catch (error) {
      if (error.code !== "EADDRINUSE") throw error;
    }
  }
}

/** Reads a whole request into `{method, url, headers, body}`; `body` is a Buffer. */
export async function readRequest(request) {
  return { method: request.method, url: request.url, headers: request.headers, body: await buffer(request) };
}

export function sendJson(response, status, body, headers = {}) {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

/** JSON in padded base64, as x402 headers carry it. */
export const encodeHeader = (value) => Buffer.from(JSON.stringify(value)).toString("base64");

/** The reverse of `encodeHeader`; also reads MPP's unpadded base64url. */
export const decodeHeader = (text) => JSON.parse(Buffer.from(text, "base64").toString());
