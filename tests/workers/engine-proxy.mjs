// A proxy in front of the tests' Docker engine, which answers as other engines do.
import { once } from "node:events";
import { createServer, request as sendRequest } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { readRequest, sendJson } from "../peers/http.mjs";
import { deferCleanup, createTempDirectory } from "../support/index.mjs";

const ENGINE_SOCKET = process.env.DOCKER_HOST?.replace("unix://", "") ?? "/var/run/docker.sock";

/**
 * Returns `{env, overrides, createRequests}`. `env` points a daemon at the proxy, and `overrides` may change later:
 *
 * - `info`, `version` and `created` are merged into the replies to `/info`, `/version` and `/containers/create`.
 * - `onCreate(config)` changes a container's config in place, or returns the message of an error to send.
 * - `startError` is the message with which starting a container fails.
 */
export async function openEngineProxy(overrides = {}) {
  const socketPath = join(createTempDirectory(), "engine.sock");
  const proxy = { env: { DOCKER_HOST: `unix://${socketPath}` }, overrides, createRequests: [] };
  const server = createServer((incoming, response) => {
    handleRequest(proxy, incoming, response).catch(() => response.destroy());
  });
  server.on("upgrade", forwardUpgrade);
  // `closeAllConnections` misses upgraded ones, which the engine keeps open if their container never starts.
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket));
  await once(server.listen(socketPath), "listening");
  deferCleanup(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return proxy;
}

async function handleRequest({ overrides, createRequests }, incoming, response) {
  const request = await readRequest(incoming);
  const route = request.url.split("?")[0];
  if (route.endsWith("/start") && overrides.startError)
    return sendJson(response, 500, { message: overrides.startError });
  if (!route.endsWith("/containers/create"))
    return forwardRequest(
      request,
      response,
      { info: overrides.info, version: overrides.version }[route.split("/").at(-1)],
    );

  const config = JSON.parse(request.body);
  createRequests.push(config);
  const message = overrides.onCreate?.(config);
  if (message) return sendJson(response, 400, { message });
  return forwardRequest({ ...request, body: Buffer.from(JSON.stringify(config)) }, response, overrides.created);
}

async function forwardRequest({ method, url, headers, body }, response, replyFields) {
  const options = { socketPath: ENGINE_SOCKET, method, path: url, agent: false };
  const outgoing = sendRequest({ ...options, headers: { "content-type": headers["content-type"] ?? "text/plain" } });
  const [reply] = await once(outgoing.end(body), "response");
  if (replyFields) return sendJson(response, reply.statusCode, { ...JSON.parse(await buffer(reply)), ...replyFields });
  response.writeHead(reply.statusCode, reply.headers).flushHeaders();
  return pipeline(reply, response);
}

function forwardUpgrade({ method, url, headers }, client, head) {
  const engine = connect(ENGINE_SOCKET);
  const headerLines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
  engine.write(`${method} ${url} HTTP/1.1\r\n${headerLines.join("")}\r\n`);
  engine.write(head);
  client.pipe(engine).pipe(client);
  client.on("error", () => engine.destroy()).on("close", () => engine.destroy());
  engine.on("error", () => client.destroy()).on("close", () => client.destroySoon());
}
