// Exports activity items as a CSV file, which the daemon encodes.
import { sendRequest, throwDaemonUnavailable } from "./api.js";
import { createElement } from "./dom.js";

/** The size limit of one request's items as JSON, well below the daemon's body limit of 4 MiB. */
const MAX_BATCH_BYTES = 1024 * 1024;

/**
 * Saves `items` as one CSV file with one header row. If a request fails, it throws and saves nothing.
 * @param {Api.ActivityItem[]} items
 */
export async function downloadCsv(items) {
  const chunks = [];
  for (const [index, batch] of splitIntoBatches(items).entries()) {
    const response = await sendRequest("/v1/activity-csv", batch);
    const csv = await response.text().catch(throwDaemonUnavailable);
    // Every response starts with the header row.
    chunks.push(index === 0 ? csv : csv.slice(csv.indexOf("\n") + 1));
  }
  const href = URL.createObjectURL(new Blob(chunks, { type: "text/csv" }));
  createElement("a", { href, download: "companion-activity.csv" }).click();
  URL.revokeObjectURL(href);
}

/**
 * Splits `items`, in order, into batches of at most `MAX_BATCH_BYTES`. A larger item is alone in its batch.
 * Without items there is one empty batch, whose response is the header row.
 * @param {Api.ActivityItem[]} items
 */
function splitIntoBatches(items) {
  const encoder = new TextEncoder();
  /** @type {Api.ActivityItem[]} */
  let batch = [];
  let batchBytes = 0;
  const batches = [batch];
  for (const item of items) {
    const itemBytes = encoder.encode(`${JSON.stringify(item)},`).length;
    if (batch.length > 0 && batchBytes + itemBytes > MAX_BATCH_BYTES) {
      batch = [];
      batchBytes = 0;
      batches.push(batch);
    }
    batch.push(item);
    batchBytes += itemBytes;
  }
  return batches;
}
