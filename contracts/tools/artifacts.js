// Turns forge's output into core.json, abi.json and demo.json, in the directory given as the argument.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import sha3 from "js-sha3";

const DEPLOYER = "4e59b44847b379578588920ca78fbf26c0b4956c";
const MAX_CODE_BYTES = 24_576;
const MAX_INIT_CODE_BYTES = 49_152;

/** In deployment order, each with the contracts that its constructor takes. */
const CORE = {
  Market: [],
  Oversight: [],
  Owners: [],
  Controller: [],
  NameResolver: ["Controller"],
  Lens: ["Controller", "NameResolver"],
};
const DEMO = ["DemoUsd", "TestUsdt", "TestWallet", "PoolSeeder", "TestMulticall"];

const compiled = (name, file = name) => JSON.parse(readFileSync(`out/release/${file}.sol/${name}.json`, "utf8"));
const keccak = (hex) => sha3.keccak256(Buffer.from(hex, "hex"));

function checksummed(address) {
  const hash = sha3.keccak256(address);
  return `0x${[...address].map((digit, i) => (hash[i] >= "8" ? digit.toUpperCase() : digit)).join("")}`;
}

function link({ object, linkReferences }, addresses) {
  let code = object.slice(2);
  for (const [library, places] of Object.values(linkReferences).flatMap(Object.entries)) {
    for (const { start } of places) code = code.slice(0, 2 * start) + addresses[library] + code.slice(2 * start + 40);
  }
  return code;
}

function checkSize(what, hex, limit) {
  if (hex.length / 2 > limit) throw new Error(`${what} has ${hex.length / 2} bytes, but at most ${limit} can be deployed`);
}

function codeHashes(initCodes) {
  // Together they are too long for one command-line argument.
  const env = { ...process.env, ...Object.fromEntries(initCodes.map((code, i) => [`INIT_CODE_${i}`, code])) };
  const args = ["script", "tools/Rehearsal.s.sol", "--json", "--sig", "run(uint256)", `${initCodes.length}`];
  const output = execFileSync("forge", args, { env, encoding: "utf8", maxBuffer: 2 ** 28 });
  const result = output.split("\n").find((line) => line.includes('"returns"'));
  return JSON.parse(result).returns.codeHashes.value.match(/0x[0-9a-f]{64}/g);
}

function core() {
  const addresses = {};
  const entries = Object.entries(CORE).map(([name, args]) => {
    const { bytecode, deployedBytecode } = compiled(name);
    const initCode = link(bytecode, addresses) + args.map((arg) => addresses[arg].padStart(64, "0")).join("");
    checkSize(name, deployedBytecode.object.slice(2), MAX_CODE_BYTES);
    checkSize(`The init code of ${name}`, initCode, MAX_INIT_CODE_BYTES);
    addresses[name] = keccak(`ff${DEPLOYER}${"00".repeat(32)}${keccak(initCode)}`).slice(24);
    return { name, address: checksummed(addresses[name]), codeHash: undefined, initCode: `0x${initCode}` };
  });
  const hashes = codeHashes(entries.map((entry) => entry.initCode));
  return entries.map((entry, i) => ({ ...entry, codeHash: hashes[i] }));
}

/** A contract's own ABI lacks the errors of the libraries and vaults that it calls. */
function abi(name) {
  const errors = compiled("IErrors", "Interface").abi;
  const own = compiled(name).abi.filter((item) => item.type !== "error" || !errors.some((e) => e.name === item.name));
  return [...own, ...errors];
}

const directory = process.argv[2];
const write = (file, text) => writeFileSync(join(directory, file), `${text}\n`);
mkdirSync(directory, { recursive: true });

write("core.json", JSON.stringify(core(), null, 2));
write("demo.json", JSON.stringify(Object.fromEntries(DEMO.map((n) => [n, compiled(n).bytecode.object])), null, 2));

// One item a line keeps diffs readable.
const abis = ["Controller", "Vault", "Lens", "NameResolver", ...DEMO].map(
  (name) => `  "${name}": [\n${abi(name).map((item) => `    ${JSON.stringify(item)}`).join(",\n")}\n  ]`,
);
write("abi.json", `{\n${abis.join(",\n")}\n}`);
