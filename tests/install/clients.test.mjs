// Registering the launcher with MCP clients, here and on the Windows side.
import assert from "node:assert/strict";
import { copyFileSync, existsSync, lstatSync, mkdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { CODEX_BINARY } from "../peers/codex.mjs";
import { startMcpClient } from "../peers/mcp-client.mjs";
import { COMPANION, LAUNCHER, registerCleanup, runProgram, startDevnet, test } from "../support/index.mjs";
import { assertFailed, createUser, SEPOLIA, createUserWithRoot } from "../support/user.mjs";

const chain = await startDevnet({ chainId: SEPOLIA });
const readText = (path) => readFileSync(path, "utf8");

/** Returns the MCP server entry `name` as the real Codex reads it from `codexHome`. */
async function readCodexEntry(codexHome, name = "companion") {
  const env = { HOME: codexHome, CODEX_HOME: codexHome };
  const { code, json, output } = await runProgram(CODEX_BINARY, ["mcp", "get", name, "--json"], {
    env,
    cwd: codexHome,
  });
  assert.equal(code, 0, output);
  return json;
}

const CODEX_CONFIG = `# My settings
check_for_update_on_startup = false # and a remark

[analytics]
enabled = false

[mcp_servers.other]
command = "other"
`;

test("Codex reads what install wrote, and the rest of its config stays", async () => {
  const user = await createUser(chain);
  const file = user.writeFile(".codex/config.toml", CODEX_CONFIG, 0o640);
  const { mode } = statSync(file);
  await user.runCliSuccessfully(["mcp", "install", "codex"]);
  const entry = await readCodexEntry(join(user.dir, ".codex"));
  assert.deepEqual([entry.transport.command, entry.transport.args], [LAUNCHER, [user.home]]);
  assert.deepEqual([entry.startup_timeout_sec, entry.tool_timeout_sec], [60, 300]);
  assert.equal(
    readText(file),
    `${CODEX_CONFIG}\n${(await user.runCliSuccessfully(["mcp", "settings", "codex"])).stdout}`,
  );
  assert.equal(statSync(file).mode, mode);
});

test("installing again mends the paths and keeps the user's own choices, line ends and link", async () => {
  const user = await createUser(chain);
  const formatEntry = (command, home) =>
    [
      "[mcp_servers.companion]",
      `command = "${command}"`,
      `args = ["${home}"]`,
      "startup_timeout_sec = 5",
      "tool_timeout_sec = 99",
      'default_tools_approval_mode = "approve"',
      "",
    ].join("\r\n");
  const [target, link] = [
    user.writeFile("dotfiles/codex.toml", formatEntry("/gone", "/old")),
    join(user.dir, "config.toml"),
  ];
  symlinkSync(target, link);
  await user.runCliSuccessfully(["mcp", "install"], { env: { CODEX_HOME: user.dir } });
  assert.equal(readText(target), formatEntry(LAUNCHER, user.home));
  assert.ok(lstatSync(link).isSymbolicLink());
});

test("Claude Code and Claude Desktop get an entry that works, beside what they had", async () => {
  const user = await (await createUserWithRoot(chain)).start();
  const before = '{\n  // mine\n  "theme": "dark",\n  "mcpServers": {\n    "other": {"command": "other"}\n  }\n}\n';
  const files = { claude: ".claude.json", "claude-desktop": ".config/Claude/claude_desktop_config.json" };
  for (const [client, name] of Object.entries(files)) {
    const file = user.writeFile(name, before);
    assertFailed(await user.runCli(["mcp", "verify", client]), new RegExp(`companion mcp install ${client}`));
    await user.runCliSuccessfully(["mcp", "install", client]);
    assert.match(readText(file), /\/\/ mine/);
    assert.deepEqual(JSON.parse(readText(file).replace("// mine", "")), {
      theme: "dark",
      mcpServers: { other: { command: "other" }, companion: { command: LAUNCHER, args: [user.home] } },
    });
    assert.match((await user.runCliSuccessfully(["mcp", "verify", client])).stdout, /reaches the daemon on sepolia/);
  }
});

test("a config that cannot be parsed is left alone, and its secrets are not printed", async () => {
  const user = await createUser(chain);
  for (const [client, name, text] of [
    ["codex", ".codex/config.toml", '# one\ntoken = "hunter2\n'],
    ["claude", ".claude.json", '{\n"token": "hunter2" "a": [}'],
  ]) {
    const file = user.writeFile(name, text);
    const result = await user.runCli(["mcp", "install", client]);
    assertFailed(result, /left as it is/, /line 2/);
    assert.doesNotMatch(result.output, /hunter2/);
    assert.equal(readText(file), text);
  }
});

test("verify fails while the daemon is down, and says how to start it", async () => {
  const user = await createUser(chain);
  assertFailed(await user.runCli(["mcp", "verify"]), /lists \d+ tools, but a read fails/, /companion start/);
});

test("a client on Windows reaches the daemon through wsl.exe, with spaces in every path", async () => {
  const user = await createUser(chain, { env: { WSL_DISTRO_NAME: "My Ubuntu", USER: "jo" } });
  const [programs, profile] = ["my programs", "mnt/c/Users/Jo Müller"].map((name) => join(user.dir, name));
  user.home = join(user.dir, "my home");
  mkdirSync(programs);
  copyFileSync(COMPANION, join(programs, "companion"));
  copyFileSync(LAUNCHER, join(programs, "companion-mcp"));
  const flags = ["--home", user.home, "--config", user.configFile];
  const runCompanion = (...args) => runProgram(join(programs, "companion"), [...args, ...flags], { env: user.env });
  user.installStub("cmd.exe", String.raw`printf '%s\r\n' 'C:\Users\Jo Müller'`);
  user.installStub("wslpath", String.raw`[ "$2" = 'C:\Users\Jo Müller' ] && echo '${profile}'`);
  // Like the real program, this stub forwards no environment variable and runs no shell.
  user.installStub(
    "wsl.exe",
    `[ "$1|$2|$3|$4|$5" = "--distribution|My Ubuntu|--user|jo|--exec" ] && shift 5 && exec env -i "$@"`,
  );
  await user.start({ flags: ["--dev"] });

  for (const client of ["codex", "claude", "claude-desktop"]) {
    assertFailed(await runCompanion("mcp", "verify", client, "--wsl"), new RegExp(`mcp install ${client} --wsl`));
    assert.equal((await runCompanion("mcp", "install", client, "--wsl")).code, 0);
    assert.match((await runCompanion("mcp", "verify", client, "--wsl")).output, /All is ready/);
  }
  assert.ok(existsSync(join(profile, "AppData/Roaming/Claude/claude_desktop_config.json")));
  assert.ok(!existsSync(join(user.dir, ".codex")));

  const { command, args } = (await readCodexEntry(join(profile, ".codex"))).transport;
  assert.deepEqual([command, ...args.slice(-2)], ["wsl.exe", join(programs, "companion-mcp"), user.home]);
  const client = await registerCleanup(startMcpClient({ command, args, env: { PATH: user.env.PATH } }));
  const child = { operationKey: "from-windows", name: "analyst", asset: "USDC", amount: "1 USDC" };
  assert.equal(await chain.getBalance((await client.callTool("createChildVault", child)).json.vault), 1_000_000n);
  const picture = Object.values((await client.callTool("visualizeTree")).json).join("\n");
  assert.match(picture, /\\\\wsl\.localhost\\My Ubuntu\\.*\\my home\\.*\.png/);
});

test("Claude Desktop from an MSIX package gets its entry in the package's own directory", async () => {
  const user = await createUser(chain, { env: { WSL_DISTRO_NAME: "Ubuntu", USER: "jo" } });
  const profile = join(user.dir, "mnt/c/Users/jo");
  user.installStub("cmd.exe", String.raw`printf '%s\r\n' 'C:\Users\jo'`);
  user.installStub("wslpath", `echo '${profile}'`);
  const packages = join(profile, "AppData/Local/Packages");
  for (const name of ["Calculator_8wekyb3d8bbwe", "Claude_pzs8sxrjxfjjc"]) {
    mkdirSync(join(packages, name), { recursive: true });
  }
  await user.runCliSuccessfully(["mcp", "install", "claude-desktop", "--wsl"]);
  const file = join(packages, "Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json");
  assert.equal(JSON.parse(readText(file)).mcpServers.companion.command, "wsl.exe");
  assert.ok(!existsSync(join(profile, "AppData/Roaming")));
});

test("--wsl outside WSL says so, and writes nothing", async () => {
  const user = await createUser(chain);
  assertFailed(await user.runCli(["mcp", "install", "--wsl"]), /run this in a WSL shell/);
  assert.ok(!existsSync(join(user.dir, ".codex")));
});
