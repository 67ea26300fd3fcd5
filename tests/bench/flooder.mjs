// A thread that calls one tool as fast as it can, so that its work does not delay the main thread's clock readings.
import { randomUUID } from "node:crypto";
import { parentPort, workerData } from "node:worker_threads";
import { sendHttpRequest } from "./clients.mjs";
import { createRange } from "./measure.mjs";

const { url, token, input, isKeyed, width } = workerData;
const statuses = {};
let isRunning = true;
parentPort.once("message", () => (isRunning = false));

async function callTool() {
  const body = JSON.stringify(isKeyed ? { ...input, operationKey: randomUUID() } : input);
  const { status } = await sendHttpRequest(url, { token, body });
  statuses[status] = (statuses[status] ?? 0) + 1;
}

await Promise.all(
  createRange(width).map(async () => {
    while (isRunning) await callTool();
  }),
);
parentPort.postMessage(statuses);
