// Addresses and ABIs, which are the same on every chain.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { getCreate2Address, parseUnits, zeroHash } from "viem";
import { REPOSITORY } from "./process.mjs";

export const DEPLOYER = "0x4e59b44847b379578588920cA78FbF26c0B4956C";
/** The canonical address, where a local chain has `TestMulticall`. */
export const MULTICALL3 = "0xcA11bde05977b3631167028862bE2a173976CA11";
const readJson = (path) => JSON.parse(readFileSync(join(REPOSITORY, path), "utf8"));
const abis = readJson("contracts/artifacts/abi.json");
const core = readJson("contracts/artifacts/core.json");

export const CORE_ADDRESSES = core.map(({ address }) => address);
export const NETWORKS = ["dev", "sepolia", "base-sepolia"].map((name) => readJson(`deployments/${name}.json`));

/** A `uint96` limit that is not set. */
export const UNSET = 2n ** 96n - 1n;

/** `{address, abi}` by Solidity name, as viem takes them. The demo contracts also have `bytecode`. */
export const contracts = Object.fromEntries([
  ...core.map(({ name, address }) => [name, { address, abi: abis[name] }]),
  ...Object.entries(readJson("contracts/artifacts/demo.json")).map(([name, bytecode]) => {
    const address = getCreate2Address({ from: DEPLOYER, salt: zeroHash, bytecode });
    return [name, { address, abi: abis[name], bytecode }];
  }),
]);

/** Raw units of any of the six-decimal test tokens: `parseUsdc("0.01")` is `10000n`. */
export const parseUsdc = (amount) => parseUnits(String(amount), 6);
