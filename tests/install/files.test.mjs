// Config and key files as editors save them, and as people mistype them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { startMcpClient } from "../peers/mcp-client.mjs";
import {
  waitUntil,
  LAUNCHER,
  generateAddress,
  registerCleanup,
  REPOSITORY,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { assertFailed, createUser, PASSWORD, SEPOLIA, createUserWithRoot } from "../support/user.mjs";

const chain = await startDevnet({ chainId: SEPOLIA });
/** A config that lost its rpcUrl must not lead to the network's public node. */
const env = { COMPANION_RPC_URL: chain.rpcUrl };

const toWindowsText = (text) => `\ufeff${text.trimEnd()}\n`.replaceAll("\n", "\r\n");
const FILE_ENCODERS = {
  "UTF-8 with a byte-order mark and CRLF": (text) => Buffer.from(toWindowsText(text)),
  "UTF-16, as PowerShell redirects": (text) => Buffer.from(toWindowsText(text), "utf16le"),
};

for (const [form, save] of Object.entries(FILE_ENCODERS)) {
  test(`every file that a person writes works in ${form}`, async () => {
    const user = await createUserWithRoot(chain, { env });
    const rewriteFile = (name, text) => user.writeFile(name, save(text));
    const formatJson = (value) => JSON.stringify(value, null, 2);
    const service = { id: "café", url: `${chain.rpcUrl}/report`, payTo: generateAddress(), maxAmount: "0.05 USDC" };
    rewriteFile("home/config.json", formatJson({ paymentServices: [service] }));

    const keystore = rewriteFile("windows.json", formatJson(JSON.parse(readFileSync(user.keystore, "utf8"))));
    const signing = ["--yes", "--keystore", keystore, "--password-file", rewriteFile("password.txt", PASSWORD)];
    const mandate = rewriteFile("mandate.json", formatJson({ perDay: { USDC: "3 USDC" } }));
    await user.runCliSuccessfully(["owner", "mandate", `@${mandate}`, ...signing]);
    const rules = rewriteFile("rules.json", formatJson({ unlisted: "deny" }));
    await user.runCliSuccessfully(["owner", "guardrails", `@${rules}`, ...signing]);

    await user.start();
    const [listed] = (await user.callSuccessfully("getPaymentServices")).services;
    assert.deepEqual([listed.id, listed.maxAmount], ["café", "50000"]);
    // Under perDay nothing is spendable until the last day's history has been read.
    await waitUntil(async () => assert.equal(BigInt((await user.getNode()).spendable.USDC), parseUsdc(3)));
    const question = { asset: "USDC", amount: "1 USDC", recipient: generateAddress() };
    assert.equal((await user.callSuccessfully("checkPolicy", question)).decision, "deny");

    const { stdout: words } = await user.runCliSuccessfully(["key", "export"]);
    const { operator } = await user.callSuccessfully("getTree");
    const [imported, restored, backup] = [
      await createUser(chain),
      await createUser(chain),
      join(user.dir, "backup.tar"),
    ];
    await imported.runCliSuccessfully(["key", "import", rewriteFile("words.txt", words)]);
    await user.runCliSuccessfully(["backup", backup, "--passphrase-file", rewriteFile("phrase.txt", PASSWORD)]);
    await restored.runCliSuccessfully(["restore", backup], { env: { COMPANION_BACKUP_PASSPHRASE: PASSWORD } });
    for (const home of [imported, restored]) {
      assert.equal((await home.runCliSuccessfully(["prepare-root"])).stdout.trim(), operator);
    }
  });
}

test("the home's own key files and a node's token still work after a Windows editor has saved them", async () => {
  const user = await (await createUserWithRoot(chain)).start();
  const token = user.writeFile("token.txt", toWindowsText((await user.runCliSuccessfully(["token", "root"])).stdout));
  for (const name of ["operator.key", "passphrase", "binding.json"])
    user.writeFile(`home/${name}`, toWindowsText(user.readFile(name)));
  await user.restart();
  const client = await registerCleanup(startMcpClient({ command: LAUNCHER, args: [user.home, "--token-file", token] }));
  const child = { operationKey: "child", name: "analyst", asset: "USDC", amount: "1 USDC" };
  assert.equal(await chain.getBalance((await client.callTool("createChildVault", child)).json.vault), parseUsdc(1));
});

test("a config that cannot be read is refused with its cause and its place", async () => {
  const user = await createUser(chain, { env });
  const formatServiceConfig = (more) =>
    JSON.stringify({
      paymentServices: [{ id: "a", url: chain.rpcUrl, payTo: generateAddress(), maxAmount: "1", ...more }],
    });
  for (const [text, ...patterns] of [
    ['{\n"port": 1,\n}', /config\.json/, /trailing comma at line 3/],
    ['{\n"port": "8080"}', /port: invalid type/, /line 2/],
    ['{"port": 1,\n"port": 2}', /duplicate field `port`/, /line 2/],
    ['{\n"rpcURL": "x"}', /unknown field `rpcURL`/, /`rpcUrl`/, /line 2/],
    ["{\n“port”: 1}", /key must be a string/, /line 2/],
    ['{\n"codexHome": "C:\\Users"}', /codexHome: invalid escape/, /line 2/],
    ["// mine\n{}", /comment/, /line 1/],
    ["", /config\.json/, /EOF|empty/],
    [Buffer.from('{"reasoningEffort": "é"}', "latin1"), /config\.json/, /save it as UTF-8/],
    ['{"network": "Sepolia "}', /network: "Sepolia " is unknown/, /sepolia, base-sepolia/],
    ['{"childGasWei": 5e15}', /childGasWei/, /in quotes/],
    [formatServiceConfig({ maxAmount: "0,05 USDC" }), /paymentServices\[0\]\.maxAmount/, /0\.01 USDC/],
    [formatServiceConfig({ payTo: "0x123" }), /paymentServices\[0\]\.payTo/],
  ]) {
    user.writeFile("home/config.json", text);
    assertFailed(await user.runCli(["start"]), ...patterns);
  }
  assert.ok(!user.hasFile("operator.key") && !user.hasFile("binding.json"), "a refused start leaves the home unused");
});

test("the example config starts a daemon", async () => {
  const user = await createUserWithRoot(chain, { env });
  user.writeFile("home/config.json", readFileSync(join(REPOSITORY, "config.example.json")));
  await user.start({ flags: [] });
  assert.equal((await user.callSuccessfully("getPaymentServices")).services[0].maxAmountDisplay, "0.05 USDC");
});
