// Servers to buy from, which close with the test that opened them.
import { readRequest, startHttpServer } from "../peers/http.mjs";
import { startScriptedMppSeller } from "../peers/scripted-mpp.mjs";
import { startScriptedSeller } from "../peers/scripted-seller.mjs";
import { generateAddress } from "./devnet.mjs";
import { registerCleanup } from "./scope.mjs";

/** A seller whose `payTo` holds nothing yet; see `startScriptedSeller`, or the other peer that `start` names. */
export function openSeller(chain, options, start = startScriptedSeller) {
  return registerCleanup(start({ ...chain, payTo: generateAddress(), ...options }));
}

export const openMppSeller = (chain, options) => openSeller(chain, options, startScriptedMppSeller);

/** A seller that settles and then answers with `content`, which is `{status, body, headers}`. */
export function openContentSeller(chain, content) {
  return openSeller(chain, {
    onPaid: async ({ settlePayment, deliverContent }) =>
      deliverContent({ transaction: await settlePayment(), ...content }),
  });
}

/** A server with no paywall, which records its `requests`. `answer` gets the response and the recorded request. */
export async function openSite(answer = (response) => response.end("free content")) {
  const requests = [];
  const site = await registerCleanup(
    startHttpServer(async (request, response) => {
      requests.push(await readRequest(request));
      answer(response, requests.at(-1));
    }),
  );
  return { ...site, requests };
}

export const openRedirect = (location, status = 302) =>
  openSite((response) => response.writeHead(status, { location }).end());

/** Returns the URL of the same server under another host name. */
export const getLocalhostUrl = ({ url }) => url.replace("127.0.0.1", "localhost");
