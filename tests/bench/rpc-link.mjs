// A proxy between a client and its RPC node, which can delay and suspend requests.
import { request } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { startHttpServer } from "../peers/http.mjs";

/** Long enough for all work that does not need the RPC node to finish. */
const STEP_MS = 700;

/** `delayMs` is added to each HTTP request, so once to a batch. */
export async function startRpcLink({ rpcUrl }, delayMs) {
  let held;
  let inFlightCount = 0;
  const server = await startHttpServer(async (incoming, response) => {
    const body = await buffer(incoming).catch(() => "");
    if (held) await new Promise((release) => held.push(release));
    inFlightCount++;
    if (delayMs > 0) await sleep(delayMs);
    request(rpcUrl, { method: "POST", headers: { "content-type": "application/json" } })
      .on("response", (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers)))
      .on("error", () => response.destroy())
      .on("close", () => inFlightCount--)
      .end(body);
  });

  /**
   * Counts the sequential round trips that `action` needs. Requests are queued, and released one group at a time until
   * `action` ends. So polling that it does not await is not counted, and parallel requests count once. The link is
   * suspended for `silenceMs` before the action starts.
   */
  async function countRoundTrips(action, { silenceMs = 0 } = {}) {
    held = [];
    try {
      await sleep(silenceMs);
      const ended = action().then(() => true);
      let roundTripCount = 0;
      while (!(await Promise.race([ended, waitForIdle()]))) {
        if (held.length > 0) roundTripCount++;
        for (const release of held.splice(0)) release();
      }
      return roundTripCount;
    } finally {
      for (const release of held) release();
      held = undefined;
    }
  }

  async function waitForIdle() {
    do await sleep(10);
    while (inFlightCount > 0);
    await sleep(STEP_MS);
  }
  return { ...server, countRoundTrips };
}
