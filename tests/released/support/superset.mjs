// Compares a result with a recorded one, allowing for what later releases add.
import assert from "node:assert/strict";
import { inspect } from "node:util";

/** Fields that are not stored: text that a release may reword, and URLs that contain the daemon's port. */
const IGNORED_FIELDS = new Set(["next", "hint", "untrusted", "summary", "approvalUrl"]);

/** Asserts that `actual` has every field of `expected`, and the items of each array in the same order. */
export function assertSuperset(actual, expected, path) {
  if (Array.isArray(expected)) return assertSubsequence(actual, expected, path);
  if (expected === null || typeof expected !== "object") {
    return assert.equal(actual, expected, `${path} is ${inspect(actual)}, expected ${inspect(expected)}`);
  }
  assert.ok(actual !== null && typeof actual === "object", `${path} is ${inspect(actual)}, expected an object`);
  for (const [field, value] of Object.entries(expected)) {
    if (!IGNORED_FIELDS.has(field)) assertSuperset(actual[field], value, `${path}.${field}`);
  }
}

function assertSubsequence(actual, expected, path) {
  assert.ok(Array.isArray(actual), `${path} is ${inspect(actual)}, expected an array`);
  let start = 0;
  for (const [index, expectedItem] of expected.entries()) {
    const offset = actual.slice(start).findIndex((item) => isSuperset(item, expectedItem));
    // Reports the difference from the item at the expected position.
    if (offset < 0) assertSuperset(actual[start], expectedItem, `${path}[${index}]`);
    start += offset + 1;
  }
}

function isSuperset(actual, expected) {
  try {
    assertSuperset(actual, expected, "");
    return true;
  } catch {
    return false;
  }
}
