// The process of a rehearsal node. Its argument is JSON: an entry of `NETWORK_PARAMETERS`, with `anvilUrl`.
import { readRequest, sendJson, startHttpServer } from "../../peers/http.mjs";
import { AnvilEngine } from "./anvil-engine.mjs";
import { RehearsalNode } from "./node.mjs";

const parameters = JSON.parse(process.argv[2]);
const Engine = parameters.engine === "anvil" ? AnvilEngine : (await import("./ethereumjs-engine.mjs")).EthereumJsEngine;
const node = new RehearsalNode(await Engine.create(parameters), parameters);

const server = await startHttpServer(async (request, response) => {
  try {
    const message = JSON.parse((await readRequest(request)).body);
    const replies = await Promise.all([message].flat().map((call) => node.answerCall(call)));
    sendJson(response, 200, Array.isArray(message) ? replies : replies[0]);
  } catch (error) {
    sendJson(response, 400, { jsonrpc: "2.0", id: null, error: { code: -32700, message: error.message } });
  }
});
// The parent holds standard input open, so the node ends with it even if it is killed.
process.stdin.on("end", () => process.exit()).resume();
console.log(`listening on ${server.url}`);
