// The daemon's home and its start-up checks.
import assert from "node:assert/strict";
import { chmodSync, lstatSync, readdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { startHttpServer, startServerOnReservedPort } from "../peers/http.mjs";
import { faults, startRpcProxy } from "../peers/rpc-proxy.mjs";
import {
  Companion,
  contracts,
  waitUntil,
  registerCleanup,
  startCompanion,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { startBehindProxy } from "../support/proxied.mjs";

const chain = await startDevnet();

async function assertWillNotStart(app, expected, args = ["--dev"]) {
  const { code, stderr } = await app.runCli(["start", ...args]);
  assert.equal(code, 1, stderr);
  assert.match(stderr, expected);
  assert.doesNotMatch(stderr, /panicked/);
}

test("--dev runs a chain of its own, which survives a restart", async () => {
  const app = await startCompanion();
  const { chainId, controller, writesEnabled, rootId, usdc: token } = app.ready;
  assert.deepEqual(
    [chainId, controller, writesEnabled, token],
    [31337, contracts.Controller.address, true, chain.usdc],
  );
  const { vault } = await app.createChild("saved", "1 USDC");
  await app.callUntilConfirmed("purchaseService", { as: "saved", serviceId: "research", maxAmount: "0.01 USDC" });

  assert.deepEqual(await app.stop(), { code: 0, signal: null });
  assert.equal(app.hasFile("mcp-ready.json"), false);
  assert.equal(app.process.stdout, "", "the log goes to stderr");
  await assert.rejects(fetch(app.chain.rpcUrl), "the chain stops with the daemon");

  await app.start();
  assert.equal(app.ready.rootId, rootId);
  await app.callUntilConfirmed("purchaseService", { as: "saved", serviceId: "market", maxAmount: "0.03 USDC" });
  assert.equal(await app.chain.getBalance(vault), parseUsdc("0.96"));
});

test("a second daemon in the same home is refused, and disturbs nothing", async () => {
  const app = await startCompanion(chain);
  const readStateFiles = () =>
    ["mcp-ready.json", "root-session.token", "listener.key"].map((name) => app.readFile(name));
  const before = readStateFiles();
  await assertWillNotStart(app, /already running/);
  assert.deepEqual(readStateFiles(), before);
  await app.createChild("still-works", "1");

  await app.kill();
  await app.start();
  assert.equal((await app.getNode("still-works")).balances.USDC, "1");
});

test("all that the daemon writes is private, whatever the umask, and its log holds no token", async () => {
  const umask = process.umask(0);
  const app = await startCompanion(chain).finally(() => process.umask(umask));
  await app.callUntilConfirmed("purchaseService", { serviceId: "research", maxAmount: "10000" });
  await app.callSuccessfully("visualizeTree");
  const names = readdirSync(app.home, { recursive: true });
  assert.ok(names.includes("journal.sqlite"));
  const open = names.filter((name) => {
    const stats = lstatSync(app.getPath(name));
    return (stats.mode & 0o777) !== (stats.isDirectory() ? 0o700 : 0o600);
  });
  assert.deepEqual(open, []);
  assert.ok(!app.log.includes(app.token));
});

test("an open home, an open file or a symlink is refused with the cure", async () => {
  const app = await startCompanion(chain);
  await app.stop();
  for (const [path, mode, wrong] of [
    [app.home, 0o700, 0o755],
    [app.getPath("journal.sqlite"), 0o600, 0o644],
    [app.getPath("binding.json"), 0o600, 0o660],
  ]) {
    chmodSync(path, wrong);
    await assertWillNotStart(app, new RegExp(`chmod ${mode.toString(8)} '${path}'`));
    chmodSync(path, mode);
  }
  renameSync(app.getPath("journal.sqlite"), app.getPath("elsewhere"));
  symlinkSync(app.getPath("elsewhere"), app.getPath("journal.sqlite"));
  await assertWillNotStart(app, /journal\.sqlite is a symbolic link/);
});

test("a wrong config file or RPC URL is named with its cure, and changes nothing", async () => {
  const website = await registerCleanup(startHttpServer((_request, response) => response.end("<html>")));
  const down = await registerCleanup(startRpcProxy(chain));
  down.setHook("*", faults.dropConnection());
  const service = { id: "a", url: website.url, payTo: chain.owner.address, maxAmount: "1" };
  for (const [config, expected] of [
    [{ rpcURL: "x" }, /config\.json.*rpcURL.*rpcUrl/s],
    [{ port: "many" }, /config\.json.*port/s],
    [{ network: "mainnet" }, /network.*mainnet.*sepolia/s],
    [{ network: "sepolia" }, /serves chain 31337.*sepolia.*correct rpcUrl or network/s],
    [{ controller: chain.owner.address }, /controller.*leave the setting out/s],
    [{ childGasWei: "0.1 ETH" }, /childGasWei.*write it like/s],
    [{ paymentServices: [{ ...service, payTo: "bob" }] }, /paymentServices\[0\]\.payTo/],
    [{ paymentServices: [{ ...service, maxAmount: "0.5" }] }, /paymentServices\[0\]\.maxAmount.*0\.5 USDC/s],
    [{ rpcUrl: "not a url" }, /rpcUrl.*http/s],
    [{ rpcUrl: `${down.url}/secret-key` }, /^(?!.*secret-key).*check rpcUrl/s],
    [{ rpcUrl: website.url }, /check rpcUrl/],
  ]) {
    const app = new Companion(chain, { config });
    await assertWillNotStart(app, expected);
    assert.deepEqual(readdirSync(app.home), ["config.json"], JSON.stringify(config));
  }

  const app = new Companion(chain);
  await assertWillNotStart(app, /missing\.json/, [app.getPath("missing.json"), "--dev"]);
  writeFileSync(app.configFile, '{\n  "port": 1,\n}');
  await assertWillNotStart(app, /config\.json.*line 3/s);
});

test("a COMPANION_ variable overrides the config, and a taken port is named", async () => {
  const portHolder = await registerCleanup(startServerOnReservedPort(() => {}));
  const app = new Companion(chain, { env: { COMPANION_PORT: String(portHolder.port) }, config: { port: 0 } });
  await assertWillNotStart(app, new RegExp(`port: cannot listen on ${portHolder.port}`));
  await portHolder.close();
  await app.start();
  assert.equal(app.origin, portHolder.url);
});

test("a home refuses another chain, and a controller with other code", async () => {
  const { app, proxy } = await startBehindProxy(chain);
  await app.stop();
  proxy.setHook("eth_chainId", faults.returnResult("0xaa36a7"));
  await assertWillNotStart(app, /serves chain 11155111.*31337/s, ["--enable-sepolia-writes"]);

  proxy.clearFaults();
  const isController = (address) => address.toLowerCase() === contracts.Controller.address.toLowerCase();
  proxy.setHook(
    "eth_getCode",
    faults.rewriteResult((code, [address]) => (isController(address) ? `${code}00` : code)),
  );
  await assertWillNotStart(app, /Controller/);

  proxy.clearFaults();
  await app.start();
  await waitUntil(async () => (await app.getNode()).balances.USDC === "100000000");
});
