// What a user would otherwise run: one process with a key, viem and the official x402 client. It keeps no journal.
import { ExactEvmScheme } from "@x402/evm/exact/client";
import { wrapFetchWithPayment, x402Client } from "@x402/fetch";
import { createPublicClient, http } from "viem";
import { privateKeyToAccount } from "viem/accounts";
import { serveTools, settings } from "./serve.mjs";

const network = `eip155:${settings.chainId}`;
const chain = createPublicClient({ transport: http(settings.rpcUrl), ccipRead: false });
const payer = new x402Client().register(network, new ExactEvmScheme(privateKeyToAccount(settings.key)));
payer.setSpendControls({ allowedAssets: [{ network, asset: settings.usdc, maxAmountPerPayment: "1000000" }] });
const fetchAndPay = wrapFetchWithPayment(fetch, payer);

const tools = {
  async fetchPaid({ url }) {
    const response = await fetchAndPay(url);
    return { httpStatus: response.status, content: await response.text() };
  },
  /** One call to Companion's lens, which is the cheapest way there is to read a tree. */
  async getTree({ tree, limit = 50 }) {
    const [info, nodes] = await chain.readContract({
      ...settings.lens,
      functionName: "readTree",
      args: [tree, 0, limit],
    });
    return { ...info, nodes };
  },
};

const serializeBigint = (_key, value) => (typeof value === "bigint" ? String(value) : value);

serveTools(async (name, input) => ({ text: JSON.stringify(await tools[name](input), serializeBigint) }));
