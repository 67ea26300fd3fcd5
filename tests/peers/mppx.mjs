// The mppx `evm/charge` seller, which settles through an x402 facilitator.
import { randomBytes } from "node:crypto";
import { evm, Mppx } from "mppx/express";
import { formatUnits } from "viem";
import { DEFAULT_PAY_TO, USDC_DOMAIN } from "./chain.mjs";
import { DEFAULT_ROUTES, serveSeller } from "./express.mjs";
import { resolveFacilitator } from "./official-x402.mjs";

/**
 * `routes` maps `"METHOD /path"` to `{amount?, handler?}` and any mppx charge options, such as `description`.
 * Like every mppx seller it also offers x402 in the same 402; `mppOnly` removes that offer.
 * That offer demands the `mppx` extension's nonce.
 */
export async function startMppxSeller(options) {
  const { chainId, usdc, payTo = DEFAULT_PAY_TO, routes = DEFAULT_ROUTES, realm = "mppx.test", mppOnly } = options;
  const facilitator = await resolveFacilitator(options);
  const method = evm.charge({
    currency: usdc,
    chainId,
    decimals: 6,
    authorization: USDC_DOMAIN,
    recipient: payTo,
    x402: { facilitator: facilitator.url },
  });
  const mppx = Mppx.create({ methods: [method], realm, secretKey: randomBytes(32).toString("base64") });

  function createPaywall({ amount, handler: _handler, ...charge }) {
    const middleware = mppx.charge({ ...charge, amount: formatUnits(BigInt(amount), 6) });
    return mppOnly ? [hideX402Offer, middleware] : middleware;
  }
  return serveSeller({ routes, createPaywall, facilitator, payTo });
}

function hideX402Offer(_request, response, next) {
  const writeHead = response.writeHead;
  response.writeHead = (...args) => {
    response.removeHeader("payment-required");
    return writeHead.apply(response, args);
  };
  next();
}
