// The event stream, over HTTP and from the command line.
import assert from "node:assert/strict";
import {
  deferCleanup,
  waitUntil,
  parseJsonLines,
  generateAddress,
  buildPayment,
  startCompanion,
  startDevnet,
  test,
} from "../support/index.mjs";
import { PRICE } from "../support/outcomes.mjs";

const chain = await startDevnet();

/** Opens `/v1/events`. The result's `listEvents()` returns the events received so far. */
async function openEventStream(app, headers = {}) {
  const stop = new AbortController();
  deferCleanup(() => stop.abort());
  const response = await fetch(`${app.origin}/v1/events`, {
    headers: { authorization: `Bearer ${app.token}`, ...headers },
    signal: stop.signal,
  });
  let text = "";
  const sink = new WritableStream({ write: (chunk) => void (text += chunk) });
  response.body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(sink)
    .catch(() => {});
  return {
    listEvents: () =>
      [...text.matchAll(/^id: ?(\d+)\ndata: ?(.*)\n/gm)].map(([, id, data]) => ({
        ...JSON.parse(data),
        id: Number(id),
      })),
  };
}

test("the event stream resumes where a reader left it, across a crash, with no gap and no repeat", async () => {
  const app = await startCompanion(chain);
  const sendPayment = (operationKey) =>
    app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), PRICE, { operationKey }));
  const summarizeEvents = (events) =>
    events.filter(({ type }) => type === "operation").map((event) => `${event.operationKey} ${event.status}`);
  await sendPayment("unheard");
  const live = await openEventStream(app);
  await sendPayment("first");
  await waitUntil(() => assert.deepEqual(summarizeEvents(live.listEvents()), ["first pending", "first confirmed"]));
  await app.kill();
  await app.start();
  await sendPayment("missed");

  const resumed = await openEventStream(app, { "last-event-id": String(live.listEvents().at(-1).id) });
  await sendPayment("later");
  await waitUntil(() =>
    assert.deepEqual(summarizeEvents(resumed.listEvents()), [
      "missed pending",
      "missed confirmed",
      "later pending",
      "later confirmed",
    ]),
  );
  await waitUntil(async () => {
    const { stdout } = await app.runCliSuccessfully(["events", "--after", live.listEvents()[0].id - 1]);
    assert.deepEqual(parseJsonLines(stdout), [...live.listEvents(), ...resumed.listEvents()]);
  });
});

test("events --follow goes on across a restart of the daemon", async () => {
  const app = await startCompanion(chain);
  const reader = app.spawnCli(["events", "--follow", "--after", 0]);
  for (const operationKey of ["before", "after"]) {
    await app.callUntilConfirmed("sendPayment", buildPayment(generateAddress(), PRICE, { operationKey }));
    await reader.waitForOutput(new RegExp(`"${operationKey}".*"confirmed"`));
    await app.restart();
  }
  const ids = parseJsonLines(reader.stdout).map(({ id }) => id);
  assert.deepEqual(
    ids,
    ids.map((_, index) => index + 1),
  );
});
