// Engines other than Docker as root either run workers, or are refused with the true cause before any money moves.
import assert from "node:assert/strict";
import { join } from "node:path";
import { startDevnet, createTempDirectory, test, parseUsdc } from "../support/index.mjs";
import {
  buildSpawnArguments,
  getLastResult,
  createShellCall,
  startTeam,
  createSubmitCall,
} from "../support/workers.mjs";
import { openEngineProxy } from "./engine-proxy.mjs";

const chain = await startDevnet();
const WRITER = {
  "*": [
    () => createShellCall("echo written >/work/file && cp /work/file /tmp/file && cat /tmp/file"),
    (request) => createSubmitCall(getLastResult(request).text),
  ],
};

const USABLE = {
  "rootless Docker without the cpu controller": {
    info: { CpuCfsQuota: false, CpuCfsPeriod: false },
    onCreate: ({ HostConfig }) => (HostConfig.NanoCpus || HostConfig.CpuQuota) && "NanoCPUs can not be set",
  },
  "Podman, which knows no owner for a tmpfs": {
    version: { Components: [{ Name: "Podman Engine", Version: "4.3.1" }] },
    onCreate({ HostConfig: { Tmpfs } }) {
      if (/[ug]id=/.test(JSON.stringify(Tmpfs))) return 'unknown mount option "uid=65532": invalid mount option';
      // Podman applies this mode. Docker may apply that of the image's directory, so it needs the owner instead.
      for (const path in Tmpfs) Tmpfs[path] = Tmpfs[path].replace("mode=1777", "uid=65532,gid=65532");
    },
  },
};

for (const [engine, overrides] of Object.entries(USABLE)) {
  test(`${engine} runs a worker, within its memory limit`, async () => {
    const { env, createRequests } = await openEngineProxy(overrides);
    const app = await startTeam(chain, "codex", WRITER, { env });
    const { vault } = await app.spawnWorker("writer");
    assert.match((await app.waitForWorkerStop("writer", "completed")).output, /^written$/m);
    assert.equal(createRequests.at(-1).HostConfig.Memory, 2 ** 30);
    assert.equal(await chain.getBalance(vault), parseUsdc("1"));
  });
}

const SNAP_ERROR = "exec /usr/local/bin/codex: operation not permitted";
const UNUSABLE = {
  "Ubuntu's snap, whose containers cannot exec under no-new-privileges": [
    { onCreate: (config) => void (config.Entrypoint = ["/bin/sh", "-c", `echo '${SNAP_ERROR}' >&2; exit 255`]) },
    new RegExp(SNAP_ERROR),
  ],
  "an engine without the memory controller": [{ info: { MemoryLimit: false } }, /memory/i],
  "an engine that discards the memory limit": [
    { created: { Warnings: ["Your kernel does not support memory limit capabilities. Limitation discarded."] } },
    /memory/i,
  ],
  "an engine that cannot create a container": [{ onCreate: () => "no space left on device" }, /no space left/],
  "an engine that cannot start a container": [{ startError: "OCI runtime create failed" }, /OCI runtime create failed/],
};

for (const [engine, [overrides, cause]] of Object.entries(UNUSABLE)) {
  test(`${engine} is refused before any money moves, and works once it is repaired`, async () => {
    const proxy = await openEngineProxy(overrides);
    const app = await startTeam(chain, "codex", WRITER, { env: proxy.env });
    const { message } = await app.callExpectingError("WORKER_UNAVAILABLE", "spawnChild", buildSpawnArguments("writer"));
    assert.match(message, cause);
    assert.doesNotMatch(message, /same Codex/);
    assert.equal(await chain.getBalance((await app.getNode()).vault), parseUsdc("100"));
    const { code, output } = await app.runCli(["check-codex", app.configFile]);
    assert.equal(code, 1, output);
    assert.match(output, cause);
    await app.waitForCleanup();

    proxy.overrides = {};
    await app.spawnWorker("writer");
    await app.waitForWorkerStop("writer", "completed");
  });
}

test("one trial container serves the spawns that follow it", async () => {
  const { env, createRequests } = await openEngineProxy();
  const app = await startTeam(chain, "codex", WRITER, { env });
  for (const name of ["first", "second"]) {
    await app.spawnWorker(name);
    await app.waitForWorkerStop(name, "completed");
  }
  assert.equal(createRequests.length, 1 + 2);
  await app.waitForCleanup();
});

test("doctor reports the running daemon's access to Docker, and not its own", async () => {
  const reachable = (await openEngineProxy()).env;
  const unreachable = { DOCKER_HOST: `unix://${join(createTempDirectory(), "absent.sock")}` };
  const app = await startTeam(chain, "codex", WRITER, { env: unreachable });
  async function getDockerStatus(env) {
    const { checks } = (await app.runCli(["doctor", "--json"], { env })).json;
    return checks.find(({ name }) => name === "docker").status;
  }
  assert.equal(await getDockerStatus(reachable), "fail");
  await app.restart({ env: reachable });
  assert.equal(await getDockerStatus(unreachable), "ok");
  await app.stop();
  assert.equal(await getDockerStatus(unreachable), "fail");
});
