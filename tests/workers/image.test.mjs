// `companion worker-image`.
import assert from "node:assert/strict";
import { ensureBaseImage, buildImage, runDocker, computeSha256 } from "../support/docker.mjs";
import { Companion, startDevnet, test } from "../support/index.mjs";
import { KEY, createTeam, writeSecretFile } from "../support/workers.mjs";

const chain = await startDevnet();

test("worker-image builds an image that check-codex accepts, without calling a model", async () => {
  const imageId = await buildImage();
  assert.match(imageId, /^sha256:[0-9a-f]{64}$/);
  assert.equal(await runDocker("inspect", "--format={{.Config.User}}", imageId), "65532:65532");
  const app = await createTeam(chain, "codex", {}, { config: { imageId } });
  assert.ok((await app.runCliSuccessfully(["check-codex", app.configFile, "--json"])).json);
  await app.waitForCleanup();
  await app.start();
  const setup = await app.callSuccessfully("getWorkerSetup");
  assert.deepEqual([setup.ready, setup.missing, setup.hasShell, app.model.requests], [true, [], true, []]);
  assert.ok(!JSON.stringify(setup).includes(KEY));
});

test("worker-image refuses a wrong checksum, a script and a binary for another processor", async () => {
  const [app, base] = [new Companion(), await ensureBaseImage()];
  const foreign = Buffer.alloc(64);
  foreign.write("\x7fELF");
  foreign[18] = process.arch === "x64" ? 0xb7 : 0x3e;
  const cases = [
    [foreign, computeSha256("something else"), /SHA-256/],
    ["#!/usr/bin/env node\n// The npm wrapper.\n", undefined, /not a Linux binary/],
    [foreign, undefined, /and Docker runs/],
  ];
  for (const [content, checksum = computeSha256(content), problem] of cases) {
    const { code, stdout, stderr } = await app.runCli([
      "worker-image",
      writeSecretFile(content),
      checksum,
      "--base",
      base,
    ]);
    assert.deepEqual([code, stdout], [1, ""]);
    assert.match(stderr, problem);
  }
});
