// The official x402 v2 facilitator and Express seller, unmodified.
import { x402Facilitator } from "@x402/core/facilitator";
import { HTTPFacilitatorClient } from "@x402/core/server";
import { toFacilitatorEvmSigner } from "@x402/evm";
import { ExactEvmScheme as FacilitatorScheme } from "@x402/evm/exact/facilitator";
import { ExactEvmScheme as SellerScheme } from "@x402/evm/exact/server";
import { paymentMiddleware, x402ResourceServer } from "@x402/express";
import { declarePaymentIdentifierExtension, PAYMENT_IDENTIFIER } from "@x402/extensions/payment-identifier";
import { getAnvilAccount, createChainClient, DEFAULT_PAY_TO, USDC_DOMAIN } from "./chain.mjs";
import { DEFAULT_ROUTES, serveFacilitator, serveSeller } from "./express.mjs";

async function startOfficialFacilitator({ rpcUrl, chainId, facilitatorKey = getAnvilAccount(5).key }) {
  const client = createChainClient({ rpcUrl, chainId, key: facilitatorKey });
  const signer = toFacilitatorEvmSigner({ ...client, address: client.account.address });
  const facilitator = new x402Facilitator().register(`eip155:${chainId}`, new FacilitatorScheme(signer));
  return serveFacilitator({
    getSupported: () => facilitator.getSupported(),
    verifyPayment: (payment, requirements) => facilitator.verify(payment, requirements),
    settlePayment: (payment, requirements) => facilitator.settle(payment, requirements),
  });
}

/** The facilitator at `options.facilitatorUrl`, which stays the caller's to close, or else a new official one. */
export async function resolveFacilitator(options) {
  if (!options.facilitatorUrl) return startOfficialFacilitator(options);
  return { url: options.facilitatorUrl, close: async () => {} };
}

/**
 * `routes` maps `"METHOD /path"` to `{amount?, handler?, paymentFlow?, maxTimeoutSeconds?, paymentIdentifier?}`.
 * `amount` is in raw units. `paymentIdentifier` is `"optional"` or `"required"`; the library only advertises it.
 */
export async function startOfficialSeller(options) {
  const { chainId, usdc, payTo = DEFAULT_PAY_TO, routes = DEFAULT_ROUTES } = options;
  const network = `eip155:${chainId}`;
  const facilitator = await resolveFacilitator(options);
  const server = new x402ResourceServer(new HTTPFacilitatorClient({ url: facilitator.url }));
  await server.register(network, new SellerScheme()).initialize();

  function createPaywall({ amount, paymentFlow, maxTimeoutSeconds, paymentIdentifier }, pattern) {
    const price = { amount: String(amount), asset: usdc, extra: { ...USDC_DOMAIN } };
    const route = {
      accepts: { scheme: "exact", network, payTo, price, maxTimeoutSeconds, extra: paymentFlow && { paymentFlow } },
      description: "Test content",
      mimeType: "application/json",
      extensions: paymentIdentifier && {
        [PAYMENT_IDENTIFIER]: declarePaymentIdentifierExtension(paymentIdentifier === "required"),
      },
    };
    const syncFacilitatorOnStart = false;
    return paymentMiddleware({ [pattern]: route }, server, undefined, undefined, syncFacilitatorOnStart);
  }
  return serveSeller({ routes, createPaywall, facilitator, payTo });
}
