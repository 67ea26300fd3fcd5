// The baseline's MCP server, on the official SDK's lightest interface. Like the launcher, it lists a ready-made
// catalogue and compiles no schema.
import { Server } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import catalogue from "../../../launcher/catalogue.json" with { type: "json" };

export const settings = JSON.parse(process.env.BASELINE);

/** Serves the tool catalogue over STDIO. `callTool(name, input)` must return `{text, isError?}`. */
export function serveTools(callTool) {
  serveStdio(() => {
    const { instructions, tools } = catalogue;
    const server = new Server({ name: "baseline", version: "0" }, { capabilities: { tools: {} }, instructions });
    server.setRequestHandler("tools/list", () => ({ tools }));
    server.setRequestHandler("tools/call", async ({ params }) => {
      const { text, isError = false } = await callTool(params.name, params.arguments ?? {});
      return { content: [{ type: "text", text }], isError };
    });
    return server;
  });
}
