// Runs a rehearsal by hand, with the network's real block time, until it is interrupted.
import { parseArgs } from "node:util";
import { startRehearsal } from "./network.mjs";
import { NETWORK_PARAMETERS } from "./networks.mjs";

const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: { port: { type: "string", default: "8545" } },
});
const [networkName] = positionals;
if (!Object.hasOwn(NETWORK_PARAMETERS, networkName)) {
  console.error(`usage: node tests/rehearsal/main.mjs ${Object.keys(NETWORK_PARAMETERS).join("|")} [--port PORT]`);
  process.exit(2);
}
const { blockTimeMs } = NETWORK_PARAMETERS[networkName];
const chain = await startRehearsal(networkName, { bare: true, blockTimeMs, port: Number(values.port) });
console.log(`${networkName} with the limits of its public node: ${chain.rpcUrl}`);
console.log(`The same chain without limits: ${chain.nodeUrl}`);
