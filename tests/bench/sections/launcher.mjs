// The launcher's cost for each session that an MCP client opens.
import { startMcp } from "../clients.mjs";
import { sampleInterleaved, computeMedians, readResidentMiB } from "../measure.mjs";
import { selectCount } from "../options.mjs";
import { buildRow, buildSpeedupRow } from "../report.mjs";
import { getLauncherCommand, buildNodeProxy, buildNodeWallet, startDaemon, startNetwork } from "../world.mjs";

export const title = "Launcher";

export async function* measureSection() {
  const network = await startNetwork();
  const app = await startDaemon(network);
  const servers = [getLauncherCommand(app), await buildNodeWallet(network), await buildNodeProxy(app)];
  const results = await sampleInterleaved(servers, { rounds: selectCount(31, 5), warmUp: 2 }, async (server) => {
    const { pid, listedMs, close } = await startMcp(server);
    const memory = readResidentMiB(pid);
    await close();
    return { listedMs, memory };
  });
  const [times, memories] = [computeMedians(results, "listedMs"), computeMedians(results, "memory")];
  yield buildSpeedupRow(25, "From spawn to `tools/list`", "ms", times[0], times[1]);
  yield buildRow("The same, beside the proxy, which has only the MCP SDK", "ms", times[0], times[2]);
  yield buildSpeedupRow(10, "Memory after `tools/list`", "MiB", memories[0], memories[1]);
  yield buildRow("The same, beside the proxy", "MiB", memories[0], memories[2]);
}
