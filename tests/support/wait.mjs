import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";

/** The default timeout, long enough for a busy machine. Only a failing test reaches it. */
export const TIMEOUT_MS = 60_000;

/**
 * Repeats `check` until it neither throws nor returns `false` or `null`, and returns its value. So it may hold
 * assertions or be a condition; for a search, write `list.find(...) ?? false`.
 */
export async function waitUntil(check, { timeoutMs = TIMEOUT_MS, everyMs = 25 } = {}) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    try {
      const value = await check();
      if (value !== false && value !== null) return value;
      throw new Error(`still ${inspect(value)} after ${timeoutMs} ms: ${check}`);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(everyMs);
  }
}
