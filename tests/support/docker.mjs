// The Docker engine of DOCKER_HOST or the default socket, and a worker image that needs no registry.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { keccak256, toBytes } from "viem";
import { CODEX_BINARY } from "../peers/codex.mjs";
import { Companion } from "./companion.mjs";
import { Process, REPOSITORY, runProgram } from "./process.mjs";
import { runInScope, createTempDirectory } from "./scope.mjs";

const BUSYBOX = "/bin/busybox";
const BASE = "companion-test-base";
const DOCKERFILE = join(REPOSITORY, "worker-image/Dockerfile");
const BUILD_MS = 240_000;

/** Runs `runDocker` with `args`, asserts that it succeeds, and returns its output. */
export async function runDocker(...args) {
  const { code, stdout, output } = await runProgram("docker", args);
  assert.equal(code, 0, `docker ${args.join(" ")}:\n${output}`);
  return stdout.trim();
}

export const computeSha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

/** The name of an image that holds BusyBox alone. */
export async function ensureBaseImage() {
  assert.ok(existsSync(BUSYBOX), `The worker tests need a static ${BUSYBOX} (Debian: busybox-static).`);
  await ensureSharedImage(BASE, BUSYBOX, importBusyBox);
  return BASE;
}

/** Runs `companion worker-image`, and returns the image's id. */
export async function buildImage() {
  const args = [
    "worker-image",
    CODEX_BINARY,
    computeSha256(readFileSync(CODEX_BINARY)),
    "--base",
    await ensureBaseImage(),
  ];
  return (await new Companion().runCliSuccessfully(args, { timeoutMs: BUILD_MS })).stdout.trim();
}

/** The id of a worker image. A build sends 300 MB to the engine, so test files share one. */
export function ensureWorkerImage() {
  const version = computeSha256(readFileSync(DOCKERFILE, "utf8") + statSync(CODEX_BINARY).size).slice(0, 12);
  return ensureSharedImage(`companion-test-worker:${version}`, DOCKERFILE, buildImage);
}

/** The label that marks the containers of a daemon's home. */
export const getHomeLabel = (app) => `companion.home=${keccak256(toBytes(app.home)).slice(2, 34)}`;

/** The ids of a home's containers, whether or not they run. */
export async function listContainers(app) {
  return (await runDocker("ps", "--all", "--quiet", "--filter", `label=${getHomeLabel(app)}`))
    .split("\n")
    .filter(Boolean);
}

/**
 * Returns the id of the image `tag`. Test files run concurrently, so they lock its `source` file, and only the first
 * calls `buildMissingImage`.
 */
function ensureSharedImage(tag, source, buildMissingImage) {
  const hint = "Start one, or set DOCKER_HOST; as root, scripts/test starts a private one.";
  async function findImage() {
    const { code, stdout, output } = await runProgram("docker", ["images", "--quiet", "--no-trunc", tag]);
    assert.equal(code, 0, `The worker tests need a Docker engine. ${hint}\n${output}`);
    // Podman prints the id once for each of the image's tags.
    return stdout.split("\n")[0];
  }
  return runInScope(async () => {
    const lock = new Process("flock", ["--no-fork", source, "sh", "-c", "echo locked; exec cat"]);
    await lock.waitForOutput(/^locked$/m, { timeoutMs: BUILD_MS });
    if (!(await findImage())) await runDocker("tag", await buildMissingImage(), tag);
    return findImage();
  });
}

async function importBusyBox() {
  const directory = createTempDirectory();
  const [bin, archive] = [join(directory, "bin"), join(directory, "base.tar")];
  mkdirSync(bin, { mode: 0o755 });
  copyFileSync(BUSYBOX, join(bin, "busybox"));
  const applets = (await runProgram(BUSYBOX, ["--list"])).stdout.trim().split("\n");
  for (const name of applets) if (name !== "busybox") symlinkSync("busybox", join(bin, name));
  await runProgram("tar", ["-C", directory, "-cf", archive, "bin"]);
  return runDocker("import", archive);
}
