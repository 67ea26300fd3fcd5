import { after, test as nodeTest } from "node:test";
import { formatLogs } from "./process.mjs";
import { closeFileScope, runInScope } from "./scope.mjs";

const TEST_TIMEOUT_MS = 300_000;
let isFirst = true;

/**
 * `node:test`'s `test(name, options?, body)`, which also ends all that the body started, and prints the logs of the
 * running programs if it fails. Do a file's top-level `await`s before its first test.
 */
export function test(name, ...rest) {
  const body = rest.pop();
  if (isFirst) after(closeFileScope);
  isFirst = false;
  return nodeTest(name, { timeout: TEST_TIMEOUT_MS, ...rest[0] }, (context) =>
    runInScope(async () => {
      try {
        await body(context);
      } catch (error) {
        context.diagnostic(formatLogs());
        throw error;
      }
    }),
  );
}
