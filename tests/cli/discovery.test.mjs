// Finding a tree among the many that strangers can list under its accounts.
import assert from "node:assert/strict";
import { stringToHex, toHex, zeroHash } from "viem";
import { contracts, startDevnet, test, parseUsdc } from "../support/index.mjs";
import { exportMnemonic } from "../support/outcomes.mjs";
import { assertFailed, createUser, SEPOLIA, User } from "../support/user.mjs";

/** More trees than fit in two of the daemon's result pages. */
const DECOY_COUNT = 410;
const SETUP = ["setup", "--limit", "10 USDC", "--funding", "5 USDC"];

const chain = await startDevnet({ chainId: SEPOLIA });

/** Has a stranger create `DECOY_COUNT` empty trees that name `operator`. */
async function createDecoyTrees(operator) {
  const stranger = chain.createWallet(1);
  const mandate = { capabilities: 0, expiresAt: 2 ** 40 - 1, limits: [], listsPayees: false, payees: [] };
  const permit = { deadline: 0n, v: 0, r: zeroHash, s: zeroHash };
  const tree = { label: stringToHex("decoy", { size: 32 }), operator, token: chain.usdc, mandate, permit };
  const firstNonce = await chain.getPendingNonce(stranger.address);
  const fees = await stranger.estimateFeesPerGas();
  for (let nonce = firstNonce; nonce < firstNonce + DECOY_COUNT; nonce++) {
    const args = [{ ...tree, salt: toHex(nonce, { size: 32 }), capitalLimit: 0n, funding: 0n }];
    const call = { ...contracts.Controller, functionName: "createTree", args };
    await stranger.writeContract({ ...call, ...fees, nonce, gas: 1_000_000n });
  }
  await chain.mineBlocks();
  assert.equal((await chain.readContract(contracts.Lens, "treesOf", operator, 0n, 1000n)).length, DECOY_COUNT);
}

test("setup, a start and rootId find a tree that is listed after hundreds that name its operator", async () => {
  const user = await createUser(chain);
  await createDecoyTrees((await user.runCliSuccessfully(["prepare-root"])).stdout.trim());
  await user.runCliSuccessfully([...SETUP, ...user.signing]);
  const root = await (await user.start()).getNode();
  assert.equal((await chain.readTree(root.vault)).tree.owner, user.wallet.address);
  const words = await exportMnemonic(user);
  await user.stop();

  for (const rootId of [root.id, root.vault]) {
    const recovered = new User(chain, user.wallet, { config: { rootId } });
    await recovered.runCliSuccessfully(["key", "import"], { input: `${words}\n` });
    const child = await (await recovered.start()).createChild(rootId === root.id ? "by-id" : "by-vault", "0.5 USDC");
    assert.equal(await chain.getBalance(child.vault), parseUsdc("0.5"));
    await recovered.stop();
  }
  assert.equal(await chain.getBalance(root.vault), parseUsdc(4));
});

test("an owner whom hundreds of trees name as their operator sets up once, and exits by their address", async () => {
  const user = await createUser(chain);
  await createDecoyTrees(user.wallet.address);
  await user.runCliSuccessfully([...SETUP, ...user.signing]);
  assertFailed(await user.runCli([...SETUP, ...user.signing]), /already has/);
  assert.equal(await chain.getBalance(user.wallet.address), parseUsdc(95));

  await new User(chain, user.wallet).runOwnerAction("exit", "--root", user.wallet.address);
  assert.equal(await chain.getBalance(user.wallet.address), parseUsdc(100));
});
