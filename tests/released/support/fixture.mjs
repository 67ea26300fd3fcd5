// The files of the version 1 fixture, and the constants that they were generated with.
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { REPOSITORY } from "../../support/process.mjs";

export const FIXTURE_DIRECTORY = join(REPOSITORY, "tests/fixtures/version-1");
/** The public BIP-39 test vector for 32 zero bytes of entropy. */
export const MNEMONIC = `${"abandon ".repeat(23)}art`;
export const SECRET = "fixture-secret-5d1c9e7b40a2f683";
export const SECRET_HEADERS = { authorization: `Bearer ${SECRET}` };

export const readFixtureJson = (name) => JSON.parse(readFileSync(join(FIXTURE_DIRECTORY, name), "utf8"));

/** Returns the content of every file below `directory`, as a map from relative path to Buffer. */
export function readFiles(directory) {
  const paths = readdirSync(directory, { recursive: true }).filter((path) => statSync(join(directory, path)).isFile());
  return new Map(paths.sort().map((path) => [path, readFileSync(join(directory, path))]));
}

/** Writes a map of `readFiles` below `directory`, with the modes that the daemon requires and Git does not store. */
export function writeFiles(directory, files) {
  for (const [path, content] of files) {
    mkdirSync(dirname(join(directory, path)), { recursive: true, mode: 0o700 });
    writeFileSync(join(directory, path), content, { mode: 0o600 });
  }
}

/** Compresses the SQLite and tar files in a map of `readFiles`, and appends `.gz` to their paths. */
export function compressFiles(files) {
  const compressFile = ([path, content]) =>
    /\.(sqlite|sqlite-wal|tar)$/.test(path) ? [`${path}.gz`, gzipSync(content, { level: 9 })] : [path, content];
  return new Map([...files].map(compressFile));
}

/** Returns the decompressed files of the fixture's subdirectory `name`, as a map of `readFiles`. */
export function readFixtureFiles(name) {
  const decompressFile = ([path, content]) =>
    path.endsWith(".gz") ? [path.slice(0, -".gz".length), gunzipSync(content)] : [path, content];
  return new Map([...readFiles(join(FIXTURE_DIRECTORY, name))].map(decompressFile));
}
