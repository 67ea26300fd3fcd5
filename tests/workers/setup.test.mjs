// The three logins, and the checks that come before any money moves.
import assert from "node:assert/strict";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CODEX_BINARY } from "../peers/codex.mjs";
import { startServerOnReservedPort } from "../peers/http.mjs";
import { startModel } from "../peers/model.mjs";
import { ensureBaseImage } from "../support/docker.mjs";
import {
  registerCleanup,
  REPOSITORY,
  runProgram,
  startCompanion,
  startDevnet,
  createTempDirectory,
  test,
  parseUsdc,
} from "../support/index.mjs";
import {
  assertUnavailable,
  buildSpawnArguments,
  routeByWorker,
  KEY,
  getLastResult,
  createTeam,
  writeSecretFile,
  createShellCall,
  startTeam,
  createSubmitCall,
  Team,
  buildWorkerConfig,
} from "../support/workers.mjs";

const chain = await startDevnet();
const GREETER = {
  "*": [() => createShellCall("echo hello"), (request) => createSubmitCall(getLastResult(request).text)],
};

/** A Codex home with a made-up ChatGPT login. */
function createChatGptHome() {
  const claims = { exp: 4e9, "https://api.openai.com/auth": { chatgpt_plan_type: "plus", chatgpt_account_id: "id" } };
  const token = [{ alg: "none" }, claims, {}]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  const tokens = { id_token: token, access_token: token, refresh_token: "none", account_id: "id" };
  const codexHome = createTempDirectory();
  writeSecretFile(JSON.stringify({ auth_mode: "chatgpt", tokens, last_refresh: new Date() }), codexHome, "auth.json");
  return { codexHome, token };
}

for (const inference of ["codex", "cliproxyapi"]) {
  test(`${inference}: the configured key reaches the upstream, and is written nowhere in the home`, async () => {
    const app = await startTeam(chain, inference, GREETER, { env: { OPENAI_API_KEY: "sk-ambient" } });
    await app.spawnWorker("greeter");
    assert.match((await app.waitForWorkerStop("greeter", "completed")).output, /hello/);
    assert.equal(app.model.requests[0].headers.authorization, `Bearer ${KEY}`);
    assert.equal((await runProgram("grep", ["-rlF", KEY, app.home])).output, "");
    assert.ok(!app.log.includes(KEY));
  });
}

test("without codexBinary, npm's codex on the PATH runs workers and ends with them", async () => {
  const env = { PATH: `${join(REPOSITORY, "tests/node_modules/.bin")}:${process.env.PATH}` };
  const app = await startTeam(chain, "codex", GREETER, { config: { codexBinary: undefined }, env });
  await app.spawnWorker("greeter");
  assert.match((await app.waitForWorkerStop("greeter", "completed")).output, /hello/);
  await app.waitForCleanup();
});

test("one ChatGPT login serves several workers at once", async () => {
  const { codexHome, token } = createChatGptHome();
  const model = await registerCleanup(startModel({ script: routeByWorker(GREETER), key: token }));
  const config = { ...(await buildWorkerConfig("codex", model.url)), openaiApiKeyFile: undefined, codexHome };
  const app = await new Team(chain, model, { config }).start();
  const names = ["one", "two", "three"];
  await Promise.all(names.map((name) => app.spawnWorker(name)));
  for (const name of names) assert.match((await app.waitForWorkerStop(name, "completed")).output, /hello/);
  assert.equal(model.requests[0].headers["chatgpt-account-id"], "id");
  assert.equal((await app.callSuccessfully("getWorkerSetup")).ready, true);
});

for (const [fault, spoil, problem] of [
  ["missing", (path) => rmSync(path), /openaiApiKeyFile cannot be read/],
  ["empty", (path) => writeFileSync(path, "\n"), /openaiApiKeyFile.*must hold the key/],
  ["wrong", (path) => writeFileSync(path, "sk-wrong"), /rejects the key; correct openaiApiKeyFile/],
]) {
  test(`a key file that is ${fault} fails, though a login and an ambient key are there`, async () => {
    const app = await createTeam(chain, "codex", GREETER, { config: { codexHome: createChatGptHome().codexHome } });
    spoil(app.config.openaiApiKeyFile);
    await assertUnavailable(app, problem, { OPENAI_API_KEY: KEY, CODEX_API_KEY: KEY });
  });
}

function createForeignHome(add) {
  const { codexHome } = createChatGptHome();
  add(codexHome);
  return { codexHome, openaiApiKeyFile: undefined };
}

async function getClosedPortUrl() {
  const server = await startServerOnReservedPort(() => {});
  await server.close();
  return server.url;
}

const FAULTS = {
  "a Codex home with a config": [
    () => createForeignHome((home) => writeSecretFile("", home, "config.toml")),
    /holds config.toml/,
  ],
  "a Codex home with skills": [
    () => createForeignHome((home) => mkdirSync(join(home, "skills/mine"), { recursive: true })),
    /holds skills/,
  ],
  "a Codex home with no login": [
    () => ({ codexHome: createTempDirectory(), openaiApiKeyFile: undefined }),
    /codex login/,
  ],
  "a login that is rejected": [() => createForeignHome(() => {}), /codex login/],
  "a missing Codex": [() => ({ codexBinary: `${CODEX_BINARY}-absent` }), /install Codex/],
  "another program as Codex": [() => ({ codexBinary: process.execPath }), /workers need codex-cli/],
  "a missing image": [() => ({ imageId: `sha256:${"0".repeat(64)}` }), /Docker lacks this image/],
  "a foreign image": [async () => ({ imageId: await ensureBaseImage() }), /not a worker image/],
  "an empty list of models": [() => ({ models: [] }), /models is empty/],
  "an upstream that is down": [async () => ({ upstream: `${await getClosedPortUrl()}/v1` }), /cannot be reached/],
};

for (const [fault, [settings, problem]] of Object.entries(FAULTS)) {
  test(`${fault} is found before any money moves`, async () => {
    await assertUnavailable(await createTeam(chain, "codex", GREETER, { config: await settings() }), problem);
  });
}

test("a missing Docker engine is found before any money moves", async () => {
  const env = { DOCKER_HOST: `unix://${join(createTempDirectory(), "absent.sock")}` };
  await assertUnavailable(await createTeam(chain, "codex", GREETER), /Docker cannot be reached/, env);
});

test("a worker runs only on a model that the owner lists", async () => {
  const app = await startTeam(
    chain,
    "openai",
    { "*": [createSubmitCall("ok")] },
    { config: { models: ["small", "large"] } },
  );
  await app.callExpectingError(
    "INVALID_ARGUMENT",
    "spawnChild",
    buildSpawnArguments("picky", "1 USDC", { model: "huge" }),
  );
  await app.spawnWorker("picky", "1 USDC", { model: "large" });
  await app.spawnWorker("plain");
  const models = await Promise.all(
    ["picky", "plain"].map(async (name) => (await app.waitForModelRequest(name)).body.model),
  );
  assert.deepEqual(models, ["large", "small"]);
});

for (const inference of ["anthropic", "openai", "codex"]) {
  test(`${inference}: a model that the provider lacks is found before any money moves, and an alias works`, async () => {
    const modelOptions = { catalog: { ids: ["listed"], aliases: ["alias"] } };
    const config = { models: ["mistyped"] };
    const app = await createTeam(chain, inference, { "*": [createSubmitCall("ok")] }, { config, modelOptions });
    await assertUnavailable(app, /mistyped/);

    app.updateConfig({ models: ["listed", "alias"] });
    await app.restart();
    for (const model of ["listed", "alias"]) {
      await app.spawnWorker(model, "1 USDC", { model });
      await app.waitForWorkerStop(model, "completed");
    }
  });
}

test("a mistyped model that is not the default is refused before any money moves", async () => {
  const options = { config: { models: ["listed", "mistyped"] }, modelOptions: { catalog: { ids: ["listed"] } } };
  const app = await startTeam(chain, "openai", {}, options);
  const args = buildSpawnArguments("never", "1 USDC", { model: "mistyped" });
  assert.match((await app.callExpectingError("WORKER_UNAVAILABLE", "spawnChild", args)).message, /mistyped/);
  assert.equal(await chain.getBalance((await app.getNode()).vault), parseUsdc("100"));
});

/** Returns the path of a program that reports `version`, and otherwise runs `script` and then the real Codex. */
function writeCodexWrapper(version, script = "") {
  const path = join(createTempDirectory(), "codex");
  const lines = [`[ "$1" = --version ] && exec echo "codex-cli ${version}"`, script, `exec '${CODEX_BINARY}' "$@"`];
  writeFileSync(path, `#!/bin/sh\n${lines.join("\n")}\n`, { mode: 0o700 });
  return path;
}

for (const version of ["0.178.0", "1.0.0-alpha.2"]) {
  test(`Codex ${version} runs workers, since it passes the handshake`, async () => {
    const app = await startTeam(chain, "codex", GREETER, { config: { codexBinary: writeCodexWrapper(version) } });
    await app.spawnWorker("greeter");
    assert.match((await app.waitForWorkerStop("greeter", "completed")).output, /hello/);
  });
}

for (const version of ["0.176.9", "0.99.0"]) {
  test(`Codex ${version} is refused as too old before any money moves`, async () => {
    const app = await createTeam(chain, "codex", GREETER, { config: { codexBinary: writeCodexWrapper(version) } });
    await assertUnavailable(app, /0\.177/);
  });
}

test("a newer Codex that fails the handshake is refused before any money moves", async () => {
  const codexBinary = writeCodexWrapper("0.190.0", 'case "$*" in *app-server*) exit 2 ;; esac');
  const app = await startTeam(chain, "codex", GREETER, { config: { codexBinary } });
  assert.match(
    (await app.callExpectingError("WORKER_UNAVAILABLE", "spawnChild", buildSpawnArguments("never"))).message,
    /Codex/,
  );
  assert.equal(await chain.getBalance((await app.getNode()).vault), parseUsdc("100"));
  await app.waitForCleanup();
});

test("without an inference setting spawnChild is refused, and says what to read", async () => {
  const app = await startCompanion(chain);
  assert.match(
    (await app.callExpectingError("WORKER_UNAVAILABLE", "spawnChild", buildSpawnArguments("never"))).message,
    /docs\/workers.md/,
  );
  assert.equal(await chain.getBalance((await app.getNode()).vault), parseUsdc("100"));
});
