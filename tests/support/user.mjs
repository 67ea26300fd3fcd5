// A command-line user on a simulated test network, with their own HOME, keystore and stubs for system programs.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { encryptKeystoreJsonSync } from "ethers";
import { parseEther, toHex } from "viem";
import { generatePrivateKey } from "viem/accounts";
import { Companion } from "./companion.mjs";
import { parseUsdc } from "./contracts.mjs";
import { COMPANION, parseJson, Process, runProgram } from "./process.mjs";
import { waitUntil } from "./wait.mjs";

export const SEPOLIA = 11155111;
export const PASSWORD = "pässword of the owner";
export const WRITES_FLAG = "--enable-sepolia-writes";

/**
 * Environment variables that would point a command at the developer's own files, or at their Windows files under WSL.
 */
const USER_SPECIFIC_VARIABLES = [
  "XDG_CONFIG_HOME",
  "CLAUDE_CONFIG_DIR",
  "WSL_DISTRO_NAME",
  "USERPROFILE",
  "CREDENTIALS_DIRECTORY",
];

/** A user whose wallet is new, and holds 10 ETH and 100 USDC. */
export async function createUser(chain, options) {
  const user = new User(chain, chain.createWallet(generatePrivateKey()), options);
  await setEtherBalance(chain, user.wallet.address, "10");
  await chain.owner.sendCall(chain.getToken("USDC"), "transfer", [user.wallet.address, parseUsdc(100)]);
  return user;
}

/**
 * Like `createUser`, and then runs `companion setup` with 10 USDC, a limit of 20 USDC and no `perDay`. Starts no
 * daemon.
 */
export async function createUserWithRoot(chain, options) {
  const user = await createUser(chain, options);
  const terms = ["--limit", "20 USDC", "--funding", "10 USDC", "--mandate", '{"perDay": {"USDC": "none"}}'];
  await user.runCliSuccessfully(["setup", ...terms, ...user.signing]);
  return user;
}

export const setEtherBalance = (chain, address, ether) =>
  chain.callRpc("anvil_setBalance", address, toHex(parseEther(ether)));

/** The `paymentServices` that a running `companion seller` prints. */
export const waitForServices = (seller) => seller.waitUntil(() => parseJson(seller.stdout)?.paymentServices);

/** Asserts that a command failed, and that its output has every pattern. */
export function assertFailed({ code, output }, ...patterns) {
  assert.equal(code, 1, output);
  for (const pattern of patterns) assert.match(output, pattern);
}

export class User extends Companion {
  constructor(chain, wallet, { config, env } = {}) {
    super(chain, { config, flags: [WRITES_FLAG] });
    this.wallet = wallet;
    // The cheap key stretching keeps the tests quick.
    this.keystore = this.writeFile(
      "owner.json",
      encryptKeystoreJsonSync(toKeystoreAccount(wallet), PASSWORD, { scrypt: { N: 16 } }),
    );
    this.signing = ["--keystore", this.keystore, "--yes"];
    Object.assign(this.env, Object.fromEntries(USER_SPECIFIC_VARIABLES.map((name) => [name, undefined])), {
      PATH: [join(this.dir, "stand-ins"), dirname(COMPANION), process.env.PATH].join(delimiter),
      BROWSER: "browser",
      COMPANION_KEYSTORE_PASSWORD: PASSWORD,
      ...env,
    });
    for (const program of ["browser", "systemctl", "loginctl"]) this.installStub(program);
  }

  /** How many transactions the wallet has sent. */
  getNonce() {
    return this.chain.getPendingNonce(this.wallet.address);
  }

  /** Writes a file below `HOME`, and returns its path. */
  writeFile(name, content, mode = 0o600) {
    const path = join(this.dir, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode });
    return path;
  }

  /** Installs a shell script named `program` first on the `PATH`. It records its arguments for `listStubCalls`. */
  installStub(program, script = "") {
    this.writeFile(`stand-ins/${program}`, `#!/bin/sh\necho "$*" >> "$0.calls"\n${script}\n`, 0o700);
  }

  listStubCalls(program) {
    const path = join(this.dir, "stand-ins", `${program}.calls`);
    return existsSync(path) ? readFileSync(path, "utf8").trimEnd().split("\n") : [];
  }

  /** `companion owner ACTION ...`, signed with the keystore. */
  runOwnerAction(...args) {
    return super.runOwnerAction(...args, "--keystore", this.keystore);
  }

  /** Does what the wallet page would for a command that has just been started, and waits until that succeeds. */
  async signOnPage(command) {
    const [, url] = await command.waitForOutput(/(http:\S+\/\w+\/\w+)\n/);
    await waitUntil(() => this.listStubCalls("browser").includes(url));
    await this.signRequest(url);
    assert.equal((await command.waitForResult()).code, 0, command.output);
  }

  /** Takes the owner request at the page `url` through its permit, if any, and its one transaction. */
  async signRequest(url) {
    const route = new URL(`/v1/requests/${url.split("/").at(-1)}`, url);
    const advanceRequest = async (fields) => {
      const body = JSON.stringify({ account: this.wallet.address, ...fields });
      const reply = await (await fetch(route, { method: "POST", body })).json();
      return reply.step ?? assert.fail(JSON.stringify(reply));
    };
    let step = await advanceRequest();
    if (step.typedData) step = await advanceRequest({ signature: await this.wallet.signTypedData(step.typedData) });
    const hash = await this.wallet.sendTransaction(parseQuantities(step.transaction));
    await this.wallet.waitForTransactionReceipt({ hash });
    // A command may end, and its daemon with it, before the reply arrives.
    await advanceRequest({ transactionHash: hash }).catch(() => {});
  }

  /** Runs a line as typed at a shell, to its end; see `runProgram`. */
  runShellLine(line, options) {
    return runProgram("bash", ["-c", `exec ${line}`], { cwd: this.dir, env: this.shellEnv, ...options });
  }

  /** Starts the shell command `line` without waiting for it to exit; see `Process`. */
  spawnShellLine(line) {
    return new Process("bash", ["-c", `exec ${line}`], { cwd: this.dir, env: this.shellEnv });
  }

  /**
   * The environment with the rehearsal variables set, so that no command reaches a public node, whichever home it
   * names.
   */
  get shellEnv() {
    return { ...this.env, COMPANION_RPC_URL: this.chain.rpcUrl, COMPANION_RUNTIME_ROOT: this.home };
  }
}

const toKeystoreAccount = ({ address, key }) => ({ address, privateKey: key });

/** Converts the quantities of a step's transaction to the types that viem takes. */
function parseQuantities({ value, gas, nonce, ...fields }) {
  return { ...fields, value: BigInt(value), ...(gas && { gas: BigInt(gas) }), ...(nonce && { nonce: Number(nonce) }) };
}
