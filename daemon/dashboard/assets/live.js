// Schedules page refreshes: on daemon events, on a timer, and on request.
import { sendRequest } from "./api.js";

/** Polling covers the changes that emit no event: daily limits reset and mandates expire over time. */
const POLL_MS = 5000;
const RETRY_MS = 1000;
const REFRESH_COOLDOWN_MS = 150;

/** @type {() => unknown} */
let listener = () => undefined;

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Schedules a refresh of the current page. Requests during a refresh are coalesced into one. */
export const requestRefresh = () => void listener();

/**
 * Runs `refresh` now and after every change, never concurrently. `refresh` must not throw.
 * @param {() => Promise<void>} refresh
 */
export function startRefreshLoop(refresh) {
  let isRunning = false;
  let isStale = false;
  listener = async () => {
    isStale = true;
    if (isRunning) return;
    isRunning = true;
    while (isStale) {
      isStale = false;
      await refresh();
      await sleep(REFRESH_COOLDOWN_MS);
    }
    isRunning = false;
  };
  requestRefresh();
  setInterval(requestRefresh, POLL_MS);
  void followEvents();
}

/** Requests a refresh for each chunk of `/v1/events`. Uses `fetch`, as `EventSource` cannot send the session header. */
async function followEvents() {
  let abortController = new AbortController();
  // A browser opens only six connections to a host, so hidden tabs must not hold one each.
  document.addEventListener("visibilitychange", () => abortController.abort());
  for (; ; await sleep(RETRY_MS)) {
    if (document.hidden) continue;
    abortController = new AbortController();
    try {
      const reader = (await sendRequest("/v1/events", undefined, abortController.signal)).body?.getReader();
      while (reader && !(await reader.read()).done) requestRefresh();
    } catch {
      // If the daemon is unavailable or the session has ended, the refresh fails too and shows the error.
      requestRefresh();
    }
  }
}
