// The official MCP TypeScript client, over STDIO or streamable HTTP.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

/** The first revision with `server/discover` in place of a handshake. */
export const MODERN_REVISION = "2026-07-28";
/** The last revision with the `initialize` handshake. */
export const HANDSHAKE_REVISION = "2025-11-25";

/**
 * Connects to `{command, args?, env?}` or to `{url, token?}`. With `revision` it speaks that one or fails; without,
 * it tries the modern one and falls back. The result's `revision` is the one negotiated. `errors` collects protocol
 * errors that belong to no call.
 */
export async function startMcpClient({ command, args, env, url, token, revision }) {
  const client = new Client({ name: "companion-tests", version: "0.0.0" }, getNegotiationOptions(revision));
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const transport = url
    ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } })
    : new StdioClientTransport({ command, args, env, stderr: "pipe" });
  const errors = [];
  let stderr = "";
  client.onerror = (error) => errors.push(error);
  transport.stderr?.on("data", (chunk) => (stderr += chunk));
  try {
    await client.connect(transport);
  } catch (error) {
    await transport.close();
    error.message += stderr && `\n${stderr}`;
    throw error;
  }
  return {
    url,
    client,
    pid: transport.pid,
    revision: client.getNegotiatedProtocolVersion(),
    errors,
    listTools: async () => (await client.listTools()).tools,
    /** The MCP result, plus `json`: its first text block parsed, if that is JSON. */
    async callTool(name, input = {}, options) {
      const result = await client.callTool({ name, arguments: input }, options);
      return { ...result, json: parseFirstJson(result) };
    },
    close: () => client.close(),
  };
}

function getNegotiationOptions(revision) {
  if (!revision) return { versionNegotiation: { mode: "auto" } };
  if (revision >= MODERN_REVISION) return { versionNegotiation: { mode: { pin: revision } } };
  return { versionNegotiation: { mode: "legacy" }, supportedProtocolVersions: [revision] };
}

function parseFirstJson({ content }) {
  try {
    return JSON.parse(content.find((block) => block.type === "text").text);
  } catch {
    return undefined;
  }
}
