// Direct access to a home's journal.
import assert from "node:assert/strict";
import { join } from "node:path";
import { REPOSITORY, runProgram } from "./process.mjs";

/** Node 20 has no SQLite, and the tests' Python has. */
const PYTHON = join(REPOSITORY, "tests/.venv/bin/python");
const RUN_SQL = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())";

/** Runs the SQL statements of `script` on the journal of `app`. `options` are those of `runProgram`. */
export async function executeSql(app, script, options) {
  const { code, output } = await runProgram(PYTHON, ["-c", RUN_SQL, app.getPath("journal.sqlite")], {
    ...options,
    input: script,
  });
  assert.equal(code, 0, output);
}
