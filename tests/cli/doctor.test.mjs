// `companion doctor`: each fault is detected, and the suggested fix works.
import assert from "node:assert/strict";
import { chmodSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { contracts, generateAddress, startDevnet, test } from "../support/index.mjs";
import { damageGuardrails, GUARDRAIL_DAMAGE } from "../support/guardrails.mjs";
import { setEtherBalance, createUser, SEPOLIA, createUserWithRoot } from "../support/user.mjs";

const chain = await startDevnet({ chainId: SEPOLIA });

/** Asserts the `status` and text of doctor's check `name`, and that only a failed check changes the exit code. */
async function assertFinding(user, name, status, pattern = /./) {
  const { code, json, output } = await user.runCli(["doctor", "--json"]);
  const finding = json.checks.find((check) => check.name === name);
  assert.equal(finding?.status, status, output);
  assert.match(finding.detail, pattern);
  assert.equal(code, json.checks.some((check) => check.status === "fail") ? 1 : 0);
}

test("a new home is told to run setup, and stays as it was", async () => {
  const user = await createUser(await startDevnet({ chainId: SEPOLIA, bare: true }));
  await assertFinding(user, "key", "fail", /companion setup/);
  await assertFinding(user, "code", "fail", /companion deploy/);
  assert.deepEqual(readdirSync(user.home), ["config.json"]);
});

test("a stopped daemon and a missing or stale client entry are warnings", async () => {
  const user = await createUserWithRoot(chain);
  await assertFinding(user, "daemon", "warn", /companion start/);
  await assertFinding(user, "mcp", "warn", /companion mcp install/);
  user.writeFile(
    ".claude.json",
    JSON.stringify({ mcpServers: { companion: { command: "/gone", args: [user.home] } } }),
  );
  await assertFinding(user, "mcp", "warn", /companion mcp install claude/);
  await user.runCliSuccessfully(["mcp", "install", "claude"]);
  await user.start();
  assert.doesNotMatch((await user.runCliSuccessfully(["doctor"])).stdout, /^(warn|fail)/m);
});

test("an open file, a wrong setting and an earlier system's config are named", async () => {
  const user = await createUserWithRoot(chain);
  chmodSync(user.getPath("passphrase"), 0o644);
  await assertFinding(user, "modes", "fail", /chmod 600 .*passphrase/);
  chmodSync(user.getPath("passphrase"), 0o600);
  user.updateConfig({ childGas: 1 });
  await assertFinding(user, "config", "fail", /childGas.*childGasWei/);
  user.updateConfig({ childGas: undefined, controller: "0xeB2041B486D66aB91140FFcF54B66513D8eC40c8" });
  await assertFinding(user, "config", "fail", /Kanoki.*companion setup/);
});

test("a node that is down, on another chain, out of time or with other code is named", async () => {
  const [own, other] = [await startDevnet({ chainId: SEPOLIA }), await startDevnet({ chainId: 84532, bare: true })];
  const user = await createUser(own, { config: { network: "sepolia" } });
  await own.advanceTime(600);
  await assertFinding(user, "clock", "fail", /set the clock/);
  await own.callRpc("anvil_setCode", contracts.Controller.address, "0x00");
  await own.mineBlocks();
  await assertFinding(user, "code", "fail", /other code/);
  user.updateConfig({ rpcUrl: `${other.rpcUrl}/?key=hunter2` });
  await assertFinding(user, "rpc", "fail", /serves chain 84532/);
  await other.process.stop();
  await assertFinding(user, "rpc", "fail", /check rpcUrl/);
  assert.doesNotMatch((await user.runCli(["doctor"])).output, /hunter2/);
});

test("a lack of gas, a near expiry, a pause and another operator are named", async () => {
  const user = await createUserWithRoot(chain);
  const operator = (await user.runCliSuccessfully(["prepare-root"])).stdout.trim();
  await setEtherBalance(chain, operator, "0");
  await assertFinding(user, "gas", "fail", new RegExp(`send ether to ${operator}`));
  await user.runOwnerAction("fund", "0", "--gas", "0.1");
  await assertFinding(user, "gas", "ok");
  await user.runOwnerAction("mandate", { expiresAt: (await chain.getTimestamp()) + 3600 });
  await assertFinding(user, "expiry", "warn", /companion owner mandate/);
  await user.runOwnerAction("pause");
  await assertFinding(user, "state", "fail", /resume/);
  await user.runOwnerAction("rebind", generateAddress());
  await assertFinding(user, "binding", "fail", /companion owner rebind/);
});

test("damaged guardrails are named by doctor and status, until the owner signs again", async () => {
  const user = await (await createUserWithRoot(chain)).start();
  await assertFinding(user, "guardrails", "ok");
  for (const damage of Object.values(GUARDRAIL_DAMAGE)) {
    await user.runOwnerAction("guardrails", { blockDomains: ["ads.test"] });
    await assertFinding(user, "guardrails", "ok");
    assert.doesNotMatch((await user.runCliSuccessfully(["status"])).stdout, /guardrails/);

    await damageGuardrails(user, damage);
    await assertFinding(user, "guardrails", "fail", /guardrails\.json[^]*companion owner guardrails/);
    await user.start();
    await assertFinding(user, "guardrails", "fail", /guardrails\.json[^]*companion owner guardrails/);
    assert.match((await user.runCliSuccessfully(["status"])).stdout, /guardrails\.json.*companion owner guardrails/);
  }
});

test("workers that cannot run are named", async () => {
  const user = await createUserWithRoot(chain);
  const [providerTokenFile, upstream] = [join(user.dir, "missing.key"), `${chain.rpcUrl}/v1`];
  user.updateConfig({ inference: "anthropic", models: ["model"], upstream, providerTokenFile });
  assert.match((await user.runCli(["doctor"])).stdout, /^fail .*missing\.key/m);
});

test("a service that would stop at logout, or with WSL, is warned of", async () => {
  const user = await createUserWithRoot(chain);
  await user.runCliSuccessfully(["service", "install"]);
  user.installStub("loginctl", "echo no");
  await assertFinding(user, "linger", "warn", /loginctl enable-linger/);
  user.installStub("loginctl", "echo yes");
  await assertFinding(user, "linger", "ok");

  Object.assign(user.env, { WSL_DISTRO_NAME: "Ubuntu", USERPROFILE: join(user.dir, "windows") });
  await assertFinding(user, "wsl-idle", "warn", /instanceIdleTimeout=-1/);
  user.writeFile("windows/.wslconfig", "\ufeff[general]\r\ninstanceIdleTimeout = -1\r\n");
  await assertFinding(user, "wsl-idle", "ok");
  const hasSystemd = existsSync("/run/systemd/system");
  await assertFinding(user, "wsl-systemd", hasSystemd ? "ok" : "warn", hasSystemd ? /running/ : /systemd=true/);
});
