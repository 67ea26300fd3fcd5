// The peers' accounts and their connection to the local chain.
import { pbkdf2Sync } from "node:crypto";
import { createWalletClient, defineChain, http, publicActions, toHex } from "viem";
import { HDKey, hdKeyToAccount, privateKeyToAccount } from "viem/accounts";

const ANVIL_MNEMONIC = "test test test test test test test test test test test junk";
const ANVIL_MASTER_KEY = HDKey.fromMasterSeed(deriveSeed(ANVIL_MNEMONIC));
/**
 * On a busy machine viem's default timeout of 10 s expires, and viem then retries the call, even one that mines or
 * advances time.
 */
const RPC_TIMEOUT_MS = 60_000;

const anvilAccounts = [];

export const USDC_DOMAIN = { name: "USDC", version: "2" };

/** One of anvil's funded accounts. Peers use 5 to 9; the lower ones belong to the devnet. */
export function getAnvilAccount(addressIndex) {
  const account = (anvilAccounts[addressIndex] ??= hdKeyToAccount(ANVIL_MASTER_KEY, { addressIndex }));
  return { address: account.address, key: toHex(account.getHdKey().privateKey) };
}

export const DEFAULT_PAY_TO = getAnvilAccount(9).address;

/** A viem client that reads, and signs with `key`. Its chain has no RPC URL but `rpcUrl`. */
export function createChainClient({ rpcUrl, chainId, key }) {
  const chain = defineChain({
    id: chainId,
    name: "devnet",
    nativeCurrency: { name: "Ether", symbol: "ETH", decimals: 18 },
    rpcUrls: { default: { http: [rpcUrl] } },
  });
  const client = createWalletClient({
    account: privateKeyToAccount(key),
    chain,
    transport: http(rpcUrl, { timeout: RPC_TIMEOUT_MS }),
    ccipRead: false,
    pollingInterval: 50,
    cacheTime: 0,
  }).extend(publicActions);
  return {
    ...client,
    ...serializeActions({ writeContract: client.writeContract, sendTransaction: client.sendTransaction }),
  };
}

/** Derives the BIP-39 seed of `mnemonic`. Node computes it much faster than viem. */
export function deriveSeed(mnemonic) {
  return pbkdf2Sync(mnemonic, "mnemonic", 2048, 64, "sha512");
}

/**
 * Runs `actions` one at a time. Concurrent sends would pick the same nonce, and a cached nonce would not survive a
 * reorg.
 */
function serializeActions(actions) {
  let last = Promise.resolve();
  const wrapAction = (action) => (parameters) => {
    const result = last.then(() => action(parameters));
    last = result.catch(() => {});
    return result;
  };
  return Object.fromEntries(Object.entries(actions).map(([name, action]) => [name, wrapAction(action)]));
}
