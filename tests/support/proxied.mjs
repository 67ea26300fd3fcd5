// A daemon behind an RPC proxy, into which a test can inject faults.
import { faults, startRpcProxy } from "../peers/rpc-proxy.mjs";
import { startCompanion } from "./companion.mjs";
import { registerCleanup } from "./scope.mjs";

export const SEND = "eth_sendRawTransaction";

/** `{app, proxy}`: a running daemon, and the proxy through which it reaches the chain; see `startRpcProxy`. */
export async function startBehindProxy(chain, config) {
  const proxy = await registerCleanup(startRpcProxy(chain));
  return { proxy, app: await startCompanion(chain, { config: { rpcUrl: proxy.url, ...config } }) };
}

/**
 * Kills the daemon at its broadcast with this `number`, counted from 1. The transaction is forwarded only after the
 * kill, so the daemon cannot have observed it. Resolves after both steps.
 */
export function crashAtBroadcast({ app, proxy }, { number = 1, reachesChain }) {
  return new Promise((resolve) => {
    proxy.setHook(SEND, async (call) => {
      if (call.count !== number) return call.forward();
      await app.kill();
      if (reachesChain) await call.forward();
      resolve();
      return faults.dropConnection()();
    });
  });
}
