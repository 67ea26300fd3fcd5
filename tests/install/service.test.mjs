// The systemd user unit, checked by systemd's own parser and run as systemd would run it.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, renameSync, statSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import {
  COMPANION,
  Process,
  REPOSITORY,
  runProgram,
  startDevnet,
  createTempDirectory,
  test,
} from "../support/index.mjs";
import { openSite } from "../support/sellers.mjs";
import { assertFailed, createUser, SEPOLIA, createUserWithRoot, WRITES_FLAG } from "../support/user.mjs";

const chain = await startDevnet({ chainId: SEPOLIA });
const getUnitPath = (user) => join(user.dir, ".config/systemd/user/companion.service");

/** Node has no datagram sockets in the Unix domain. */
const RECEIVER = `
import socket, sys
receiver = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
receiver.bind(sys.argv[1])
print("listening", flush=True)
while True:
    print(receiver.recv(4096).decode().strip(), flush=True)
`;

function readSetting(unit, name) {
  return new RegExp(`^${name}=(.*)$`, "m").exec(readFileSync(unit, "utf8"))[1].replaceAll("%%", "%");
}

const parseCommandLine = (value) => value.match(/"[^"]*"/g).map(JSON.parse);

test("systemd accepts the unit, whatever the paths hold, and install enables and starts it", async () => {
  const user = await createUser(chain);
  user.home = join(user.dir, `100% "my" $HOME`);
  await user.runCliSuccessfully(["service", "install", user.configFile]);
  const calls = ["daemon-reload", "enable companion.service", "restart companion.service"];
  assert.deepEqual(
    user.listStubCalls("systemctl"),
    calls.map((call) => `--user ${call}`),
  );
  assert.ok(!readSetting(getUnitPath(user), "ExecStart").includes(WRITES_FLAG), "without the flag it is read-only");

  const env = { ...user.env, XDG_RUNTIME_DIR: createTempDirectory(), SYSTEMD_LOG_LEVEL: "warning" };
  const verdict = await runProgram("systemd-analyze", ["--user", "--man=no", "verify", getUnitPath(user)], { env });
  assert.equal(verdict.code, 0, verdict.output);
  assert.doesNotMatch(verdict.output, /companion\.service/);
});

test("the unit's command takes its passphrase as a credential, and reports readiness, life and its stop", async () => {
  const user = await createUserWithRoot(chain);
  await user.runCliSuccessfully(["service", "install", WRITES_FLAG]);
  const [command, ...args] = parseCommandLine(readSetting(getUnitPath(user), "ExecStart"));
  assert.equal(command, COMPANION);
  assert.equal(readSetting(getUnitPath(user), "Type"), "notify");

  const [name, source] = readSetting(getUnitPath(user), "LoadCredential").split(":");
  const [credentials, socket] = ["credentials", "notify"].map((file) => join(user.dir, file));
  mkdirSync(credentials);
  renameSync(source, join(credentials, name));
  const systemd = new Process(join(REPOSITORY, "tests/.venv/bin/python"), ["-c", RECEIVER, socket]);
  await systemd.waitForOutput(/listening/);
  const env = {
    ...user.env,
    NOTIFY_SOCKET: socket,
    WATCHDOG_USEC: "300000",
    CREDENTIALS_DIRECTORY: credentials,
    JOURNAL_STREAM: "1:2",
  };
  const daemon = new Process("sh", ["-c", 'WATCHDOG_PID=$$ exec "$@"', "sh", command, ...args], { env });

  await systemd.waitForOutput(/^READY=1$/m);
  const { json } = await user.runCliSuccessfully(["status", "--json"]);
  assert.deepEqual([json.writesEnabled, json.state], [true, "active"]);
  await systemd.waitForOutput(/READY=1([^]*?WATCHDOG=1){3}/);
  assert.equal((await daemon.stop()).code, 0);
  await systemd.waitForOutput(/^STOPPING=1$/m);
  assert.match(daemon.stderr, /^ INFO ready at /m, "the journal adds the time itself");
});

test("--print changes nothing, and a failing systemctl is reported with where to look", async () => {
  const user = await createUser(chain);
  assert.match((await user.runCliSuccessfully(["service", "install", "--print"])).stdout, /^WatchdogSec=/m);
  assert.deepEqual([existsSync(getUnitPath(user)), user.listStubCalls("systemctl")], [false, []]);
  user.installStub("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
  assertFailed(await user.runCli(["service", "install"]), /written but not running/, /journalctl/, /connect to bus/);
});

test("a setting that only the shell has is refused, since the service would run without it", async () => {
  const user = await createUser(chain);
  const env = { COMPANION_RPC_URL: chain.rpcUrl };
  assertFailed(await user.runCli(["service", "install"], { env }), /COMPANION_RPC_URL|rpcUrl/, /config/);
  assert.deepEqual(user.listStubCalls("systemctl"), []);
});

test("install and doctor name the user in the linger command, which fails without one on WSL", async () => {
  const { username } = userInfo();
  const user = await createUser(chain, { env: { USER: username } });
  const command = `loginctl enable-linger ${username}`;
  const { output } = await user.runCliSuccessfully(["service", "install"]);
  assert.ok(output.includes(command), output);
  const { detail } = (await user.runCli(["doctor", "--json"])).json.checks.find(({ name }) => name === "linger");
  assert.ok(detail.includes(command), detail);
});

test("the unit keeps proxy and certificate variables in a private file, and no other variable", async () => {
  const user = await createUser(chain);
  const proxy = (await openSite()).url.replace("//", "//jo:p%40ss@");
  const proxies = Object.entries({ HTTP_PROXY: proxy, HTTPS_PROXY: proxy, ALL_PROXY: proxy, NO_PROXY: "127.0.0.1" });
  const variables = [
    ...proxies,
    ...proxies.map(([name, value]) => [name.toLowerCase(), value]),
    ["SSL_CERT_FILE", join(user.dir, "company root.pem")],
    ["SSL_CERT_DIR", join(user.dir, "certificates")],
  ];
  await user.runCliSuccessfully(["service", "install"], { env: { ...Object.fromEntries(variables), UNRELATED: "1" } });
  const assignments = parseCommandLine(readSetting(getUnitPath(user), "Environment"));
  for (const [name, value] of variables) assert.ok(assignments.includes(`${name}=${value}`), name);
  assert.ok(!assignments.includes("UNRELATED=1"));
  assert.equal(statSync(getUnitPath(user)).mode & 0o077, 0);
});
