// Direct contract calls that are signed with a home's keys and bypass the daemon.
import { hkdfSync } from "node:crypto";
import {
  concat,
  encodeAbiParameters,
  hashTypedData,
  numberToHex,
  parseAbi,
  parseAbiParameters,
  toBytes,
  toHex,
} from "viem";
import { mnemonicToAccount, privateKeyToAccount } from "viem/accounts";
import { deriveSeed, USDC_DOMAIN } from "../peers/chain.mjs";
import { contracts } from "./contracts.mjs";
import { exportMnemonic } from "./outcomes.mjs";

const PAY = 2;
const TOKEN_ABI = parseAbi([
  "function transferWithAuthorization(address, address, uint256, uint256, uint256, bytes32, bytes)",
]);
const VAULT_ABI = parseAbi(["function isValidSignature(bytes32, bytes) view returns (bytes4)"]);
const TYPES = Object.fromEntries(
  Object.entries({
    Intent: "address vault, uint32 epoch, bytes32 key, uint40 deadline, uint8 action, bytes params",
    Authorization: "bytes32 digest, uint32 epoch",
    TransferWithAuthorization:
      "address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce",
  }).map(([name, fields]) => [name, parseAbiParameters(fields)]),
);

/**
 * Returns the operator's account, and `deriveChild(parentVault, label, epoch)`, which derives a child's account as the
 * daemon does.
 */
export async function deriveKeys(app) {
  const mnemonic = await exportMnemonic(app);
  const seed = deriveSeed(mnemonic);
  function deriveChild(parent, label, epoch) {
    const info = concat([encodeUint(app.chain.chainId, 8), toHex("child"), parent, encodeUint(epoch, 4), toHex(label)]);
    return privateKeyToAccount(toHex(new Uint8Array(hkdfSync("sha256", seed, "companion", toBytes(info), 32))));
  }
  return { operator: mnemonicToAccount(mnemonic), deriveChild };
}

/** Impersonates the root's agent with the operator's key; see `impersonateAgent`. */
export async function impersonateOperator(app) {
  const [{ operator }, { vault }] = [await deriveKeys(app), await app.getNode()];
  return impersonateAgent(app.chain, operator, vault, (await app.chain.readTree(vault)).tree.epoch);
}

/**
 * Simulates actions of `vault` with `eth_call`. Each method returns `"paid"` if it would succeed, or else the revert
 * reason.
 *
 * - `simulateTransfer` and `simulateX402Payment` take `{key, payee, amount, approval?}` and pay USDC. `approval` is
 *   `{expiry, signature}`.
 * - `simulateSignatureCheck` takes the same arguments, and returns the vault's own answer to that x402 payment, which
 *   the token hides.
 * - `simulateIntent` takes `{key, action, params, approval?}`, for any intent.
 */
export function impersonateAgent(chain, account, vault, epoch) {
  const signMessage = (primaryType, message) =>
    account.signTypedData({ domain: chain.domain, types: TYPES, primaryType, message });
  const simulateCall = (call) =>
    chain.owner.simulateContract({ ...call, account: account.address }).then(
      () => "paid",
      (error) => error.cause?.data?.args?.find((reason) => /\s/.test(reason)) ?? error.cause.data.errorName,
    );

  async function simulateIntent({ key, action, params, approval }) {
    const intent = { vault, epoch, key, deadline: (await chain.getTimestamp()) + 600, action, params };
    const signed = { intent, signature: await signMessage("Intent", intent), approval: packApproval(approval) };
    return simulateCall({ ...contracts.Controller, functionName: "execute", args: [signed] });
  }

  function simulateTransfer({ payee, amount, ...rest }) {
    const params = encodeAbiParameters(parseAbiParameters("address, address, uint256"), [payee, chain.usdc, amount]);
    return simulateIntent({ ...rest, action: PAY, params });
  }

  async function signAuthorization({ key, payee, amount, approval }) {
    const validBefore = BigInt((await chain.getTimestamp()) + 600);
    const message = { from: vault, to: payee, value: amount, validAfter: 0n, validBefore, nonce: key };
    const domain = { ...USDC_DOMAIN, chainId: chain.chainId, verifyingContract: chain.usdc };
    const digest = hashTypedData({ domain, types: TYPES, primaryType: "TransferWithAuthorization", message });
    const terms = ["0x01", payee, encodeUint(amount, 12), encodeUint(0, 5), encodeUint(validBefore, 5), key];
    const signature = concat([...terms, await signMessage("Authorization", { digest, epoch }), packApproval(approval)]);
    return { message, digest, signature };
  }

  async function simulateX402Payment(payment) {
    const { message, signature } = await signAuthorization(payment);
    const args = [...Object.values(message), signature];
    return simulateCall({ address: chain.usdc, abi: TOKEN_ABI, functionName: "transferWithAuthorization", args });
  }

  async function simulateSignatureCheck(payment) {
    const { digest, signature } = await signAuthorization(payment);
    const abi = [...VAULT_ABI, ...contracts.Controller.abi];
    return simulateCall({ address: vault, abi, functionName: "isValidSignature", args: [digest, signature] });
  }

  return { address: account.address, simulateIntent, simulateTransfer, simulateX402Payment, simulateSignatureCheck };
}

const encodeUint = (number, size) => numberToHex(BigInt(number), { size });
const packApproval = (approval) => (approval ? concat([encodeUint(approval.expiry, 5), approval.signature]) : "0x");
