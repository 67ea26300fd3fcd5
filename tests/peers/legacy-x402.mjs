// The legacy x402 v1 seller and facilitator. They know chains by name only, so the devnet must be Base Sepolia.
// package.json swaps their `wagmi` dependency for a stub: it is huge, and no server code imports it.
import { paymentMiddleware } from "x402-express";
import { settle, verify } from "x402/facilitator";
import { getAnvilAccount, createChainClient, DEFAULT_PAY_TO, USDC_DOMAIN } from "./chain.mjs";
import { DEFAULT_ROUTES, serveFacilitator, serveSeller } from "./express.mjs";

export const LEGACY_CHAIN_ID = 84532;
const LEGACY_USDC = "0x036CbD53842c5426634e7929541eC2318f3dCF7e";
const NETWORK = "base-sepolia";

async function startLegacyFacilitator({ rpcUrl, chainId = LEGACY_CHAIN_ID, facilitatorKey = getAnvilAccount(7).key }) {
  if (chainId !== LEGACY_CHAIN_ID) throw new Error(`legacy x402 needs chain ${LEGACY_CHAIN_ID}, not ${chainId}`);
  const client = createChainClient({ rpcUrl, chainId, key: facilitatorKey });
  return serveFacilitator({
    getSupported: () => ({ kinds: [{ x402Version: 1, scheme: "exact", network: NETWORK }] }),
    verifyPayment: (payment, requirements) => verify(client, payment, requirements),
    settlePayment: (payment, requirements) => settle(client, payment, requirements),
  });
}

/** `routes` maps `"METHOD /path"` to `{amount?, handler?, maxTimeoutSeconds?}`; `amount` is in raw units. */
export async function startLegacySeller(options) {
  const { usdc = LEGACY_USDC, payTo = DEFAULT_PAY_TO, routes = DEFAULT_ROUTES } = options;
  const facilitator = await startLegacyFacilitator(options);

  function createPaywall({ amount, maxTimeoutSeconds }, pattern) {
    const price = { amount: String(amount), asset: { address: usdc, decimals: 6, eip712: USDC_DOMAIN } };
    const route = { price, network: NETWORK, config: { maxTimeoutSeconds } };
    return paymentMiddleware(payTo, { [pattern]: route }, { url: facilitator.url });
  }
  return serveSeller({ routes, createPaywall, facilitator, payTo });
}
