// Clean-up. What a test starts ends with that test; what a file starts outside any test ends with the file.
import { AsyncLocalStorage } from "node:async_hooks";
import { mkdtempSync, realpathSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

const fileScope = [];
const current = new AsyncLocalStorage();

/** Runs `action` when the current test or file ends, in reverse order. */
export function deferCleanup(action) {
  (current.getStore() ?? fileScope).push(action);
}

/**
 * Closes a peer when the current test or file ends: `const seller = await registerCleanup(startScriptedSeller(chain))`.
 */
export async function registerCleanup(starting) {
  const peer = await starting;
  deferCleanup(() => peer.close());
  return peer;
}

/** A new directory with mode 0700. */
export function createTempDirectory() {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "companion-test-")));
  deferCleanup(() => rm(path, { recursive: true, force: true, maxRetries: 3 }));
  return path;
}

/** Runs `body`, and then every cleanup action that it registered. */
export async function runInScope(body) {
  const scope = [];
  try {
    return await current.run(scope, body);
  } finally {
    await closeScope(scope);
  }
}

export const closeFileScope = () => closeScope(fileScope);

async function closeScope(scope) {
  const errors = [];
  for (const action of scope.splice(0).reverse()) {
    await Promise.resolve()
      .then(action)
      .catch((error) => errors.push(error));
  }
  if (errors.length > 0) throw errors[0];
}
