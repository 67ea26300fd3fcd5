// Requests that the daemon must refuse, and the credential of a node that sends them.

export const MAX_BODY_BYTES = 4 << 20;
const LEVELS = 100_000;

/** Tool arguments as JSON text, by what is wrong with them. */
export const BAD_ARGUMENTS = {
  // Only slightly over the limit, so that the daemon has read nearly the whole body when it replies, and no connection
  // reset precedes the reply.
  oversized: JSON.stringify({ query: "x".repeat(MAX_BODY_BYTES) }),
  "deeply nested": `{"query":${"[".repeat(LEVELS)}${"]".repeat(LEVELS)}}`,
};

export const issueCredential = async (app, node) =>
  (await app.sendHttp("/v1/credentials", { json: { node } })).json.token;
