// A Safe with two owners and a threshold of two, from Safe's own contracts, as a signer for `TestWallet`.
import { createRequire } from "node:module";
import { concat, encodeAbiParameters, encodeFunctionData, hashTypedData, parseAbiParameters, zeroAddress } from "viem";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";

const ERC_6492_SUFFIX = `0x${"6492".repeat(16)}`;
const require = createRequire(import.meta.url);

/** Deploys Safe's singleton, proxy factory and fallback handler. Returns what the `Safe` constructor takes. */
export async function deploySafeContracts(chain) {
  const relayer = chain.createWallet(4);
  async function deployContract(directory, name) {
    const path = `@safe-global/safe-smart-account/build/artifacts/contracts/${directory}${name}.sol/${name}.json`;
    const { abi, bytecode } = require(path);
    const hash = await relayer.sendTransaction({ data: bytecode });
    return { abi, address: (await relayer.waitForTransactionReceipt({ hash })).contractAddress };
  }
  return {
    relayer,
    singleton: await deployContract("", "Safe"),
    factory: await deployContract("proxies/", "SafeProxyFactory"),
    handler: await deployContract("handler/", "CompatibilityFallbackHandler"),
  };
}

export class Safe {
  /** Whether a transaction is executed when it is sent. Otherwise it waits for `executeQueued`. */
  executesAtOnce = true;
  /** The hash of each `execTransaction`, which the page is never told. */
  executionHashes = [];
  #contracts;
  #owners;
  #creationArguments;
  #queue = [];

  /** A Safe whose `address` is known, and which has no code until `deployProxy` or its first transaction. */
  static async predictDeployment(contracts) {
    const safe = new Safe(contracts);
    const { relayer, factory } = contracts;
    const call = { ...factory, functionName: "createProxyWithNonce", args: safe.#creationArguments };
    safe.address = (await relayer.simulateContract(call)).result;
    return safe;
  }

  constructor(contracts) {
    this.#contracts = contracts;
    // A Safe takes signatures in ascending order of their signers.
    this.#owners = [generatePrivateKey(), generatePrivateKey()]
      .map((key) => privateKeyToAccount(key))
      .sort((left, right) => (BigInt(left.address) < BigInt(right.address) ? -1 : 1));
    const { singleton, handler } = contracts;
    const addresses = this.#owners.map(({ address }) => address);
    const args = [addresses, 2n, zeroAddress, "0x", handler.address, zeroAddress, 0n, zeroAddress];
    const initializer = encodeFunctionData({ ...singleton, functionName: "setup", args });
    this.#creationArguments = [singleton.address, initializer, 0n];
  }

  deployProxy() {
    const { relayer, factory } = this.#contracts;
    return relayer.sendCall(factory, "createProxyWithNonce", this.#creationArguments);
  }

  /** A signature for ERC-1271, which is wrapped by ERC-6492 while the Safe has no code. */
  async signTypedData(typedData) {
    const { relayer, factory } = this.#contracts;
    const signature = await this.#signHash(
      hashTypedData({
        domain: { chainId: relayer.chain.id, verifyingContract: this.address },
        types: { SafeMessage: [{ name: "message", type: "bytes" }] },
        primaryType: "SafeMessage",
        message: { message: hashTypedData(typedData) },
      }),
    );
    if (await this.#hasCode()) return signature;
    const call = encodeFunctionData({
      ...factory,
      functionName: "createProxyWithNonce",
      args: this.#creationArguments,
    });
    const wrapper = encodeAbiParameters(parseAbiParameters("address, bytes, bytes"), [
      factory.address,
      call,
      signature,
    ]);
    return concat([wrapper, ERC_6492_SUFFIX]);
  }

  /** Returns the `safeTxHash`, as Safe's apps do. No node knows a transaction with that hash. */
  async sendTransaction({ to, data, value }) {
    if (!(await this.#hasCode())) await this.deployProxy();
    const fields = [to, value, data, 0, 0n, 0n, 0n, zeroAddress, zeroAddress];
    const nonce = (await this.#readContract("nonce")) + BigInt(this.#queue.length);
    const safeTxHash = await this.#readContract("getTransactionHash", ...fields, nonce);
    this.#queue.push([...fields, await this.#signHash(safeTxHash)]);
    if (this.executesAtOnce) await this.executeQueued();
    return safeTxHash;
  }

  async executeQueued() {
    for (const args of this.#queue.splice(0)) {
      const receipt = await this.#contracts.relayer.sendCall(this.#proxy, "execTransaction", args);
      this.executionHashes.push(receipt.transactionHash);
    }
  }

  get #proxy() {
    return { address: this.address, abi: this.#contracts.singleton.abi };
  }

  #readContract(functionName, ...args) {
    return this.#contracts.relayer.readContract({ ...this.#proxy, functionName, args });
  }

  async #hasCode() {
    return Boolean(await this.#contracts.relayer.getCode({ address: this.address }));
  }

  async #signHash(hash) {
    return concat(await Promise.all(this.#owners.map((owner) => owner.sign({ hash }))));
  }
}
