// The PyPI `x402` facilitator and seller, and the `pympp` seller, each in its own process.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { getAnvilAccount, DEFAULT_PAY_TO } from "./chain.mjs";
import { DEFAULT_AMOUNT } from "./express.mjs";

const PYTHON = fileURLToPath(new URL("../.venv/bin/python", import.meta.url));

export async function startPythonFacilitator({ rpcUrl, chainId, facilitatorKey = getAnvilAccount(6).key }) {
  return startScript("x402_facilitator.py", { rpcUrl, chainId, facilitatorKey });
}

/** Sells `GET` and `POST /paid` for `amount` raw units, through `facilitatorUrl` or its own Python facilitator. */
export async function startPythonSeller(options) {
  return startSeller("x402_seller.py", options);
}

/** Like `startPythonSeller`, but over MPP. Its x402 offer requires the `mppx` extension. */
export async function startPymppSeller(options) {
  return startSeller("mpp_seller.py", options);
}

async function startSeller(script, options) {
  const { chainId, usdc, payTo = DEFAULT_PAY_TO, amount = DEFAULT_AMOUNT } = options;
  const facilitator = options.facilitatorUrl ? undefined : await startPythonFacilitator(options);
  const facilitatorUrl = options.facilitatorUrl ?? facilitator.url;
  try {
    const settings = { chainId, usdc, payTo, amount: String(amount), facilitatorUrl };
    const seller = await startScript(script, settings);
    return { ...seller, payTo, facilitator, close: () => Promise.all([seller.close(), facilitator?.close()]) };
  } catch (error) {
    await facilitator?.close();
    throw error;
  }
}

/** Starts a Python peer. python/peer.py implements the other side of the protocol. */
async function startScript(script, settings) {
  const path = fileURLToPath(new URL(`python/${script}`, import.meta.url));
  // The empty environment keeps proxy settings away from the HTTP clients.
  const child = spawn(PYTHON, ["-B", path, JSON.stringify(settings)], { env: {} });
  const closed = once(child, "close");
  const requests = [];
  let stderr = "";
  child.stderr.on("data", (chunk) => (stderr += chunk));
  const url = await new Promise((resolve, reject) => {
    createInterface({ input: child.stdout }).on("line", (line) => {
      const { url, request } = JSON.parse(line);
      if (request) requests.push({ ...request, body: Buffer.from(request.body, "base64") });
      else resolve(url);
    });
    closed.then(
      () => reject(new Error(`${script} stopped:\n${stderr}`)),
      (cause) => reject(new Error("Python did not start; run scripts/test-deps", { cause })),
    );
  });
  async function killProcess() {
    child.kill("SIGKILL");
    await closed;
  }
  return { url, requests, close: killProcess };
}
