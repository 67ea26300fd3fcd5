// Owners' accounts, and control over when their transactions are mined.
import { generatePrivateKey } from "viem/accounts";
import { deferCleanup, parseUsdc } from "../support/index.mjs";
import { setEtherBalance, WRITES_FLAG } from "../support/user.mjs";

/** The options of `startCompanion` for a daemon with no root, on a test network. */
export const WRITE_ENABLED_OPTIONS = { flags: [WRITES_FLAG] };
/** Entries of `TestWallet.prompts`. */
export const PERMIT = "eth_signTypedData_v4";
export const TRANSACTION = "eth_sendTransaction";

/** Funds `address` with 10 ETH and `usdcBalance`, which by default is enough to deposit twice. */
export async function fundAccount(chain, address, usdcBalance = parseUsdc("20")) {
  await setEtherBalance(chain, address, "10");
  await chain.owner.sendCall(chain.getToken("USDC"), "transfer", [address, usdcBalance]);
}

/** Creates and funds a new account; see `fundAccount`. */
export async function createOwner(chain, usdcBalance) {
  const owner = chain.createWallet(generatePrivateKey());
  await fundAccount(chain, owner.address, usdcBalance);
  return owner;
}

/** Keeps a devnet's transactions pending until the returned function is called, or the test ends. */
export async function pauseMining(chain) {
  await chain.callRpc("evm_setIntervalMining", 0);
  await chain.callRpc("evm_setAutomine", false);
  async function resumeMining() {
    await chain.callRpc("evm_setIntervalMining", 1);
    await chain.mineBlocks();
  }
  deferCleanup(resumeMining);
  return resumeMining;
}
