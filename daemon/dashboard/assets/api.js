// The client of the daemon's HTTP API.

/** The storage key of the secret that accompanies the session cookie. Unlike cookies, storage is isolated by port. */
const SESSION_STORAGE_KEY = "companion.session";

/** @type {Record<string, string>} By error code, replacements for hints that are written for agents. */
const OWNER_HINTS = {
  CHAIN_UNAVAILABLE: "The daemon keeps trying. `companion doctor` can help.",
  GUARDRAILS_CHANGED: "Nothing was replaced. Close this and edit the current rules, so that the other change is kept.",
};

/** An error whose `message` and `hint` are shown to the user. */
export class DashboardError extends Error {
  /**
   * @param {string} message
   * @param {string} [hint]
   * @param {string} [code] The daemon's error code, or one from wallet-errors.js.
   */
  constructor(message, hint, code) {
    super(message);
    this.hint = hint;
    this.code = code;
  }
}

/**
 * @param {unknown} error
 * @param {string} code
 */
export const hasCode = (error, code) => error instanceof DashboardError && error.code === code;

/**
 * Sends a GET to `path`, or a POST if `body` is given. Throws a `DashboardError` unless the status is 2xx.
 * @param {string} path
 * @param {unknown} [body]
 * @param {AbortSignal} [signal]
 */
export async function sendRequest(path, body, signal) {
  const headers = {
    "content-type": "application/json",
    "x-companion-session": localStorage.getItem(SESSION_STORAGE_KEY) ?? "",
  };
  const request = { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal };
  const response = await fetch(path, { ...request, cache: "no-store" }).catch(throwDaemonUnavailable);
  if (response.ok) return response;
  const { error } = await response.json().catch(throwDaemonUnavailable);
  throw new DashboardError(error.message, OWNER_HINTS[error.code] ?? error.hint, error.code);
}

/**
 * Sends a request with `sendRequest`, and returns the parsed JSON response.
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export const fetchJson = async (path, body) => (await sendRequest(path, body)).json().catch(throwDaemonUnavailable);

/**
 * Calls the tool `name` with `args`, and returns its result.
 * @template {keyof Api.ToolResults} Name
 * @param {Name} name
 * @param {object} [args]
 * @returns {Promise<Api.ToolResults[Name]>}
 */
export const callTool = (name, args = {}) => fetchJson(`/v1/tools/${name}`, args);

/**
 * Calls the tool `name`, and returns its operation. Throws a `DashboardError` unless the status is `confirmed`.
 * @param {OperationTool} name
 * @param {object} args
 */
export async function runOperation(name, args) {
  const operation = await callTool(name, args);
  if (operation.status === "confirmed") return operation;
  if (operation.status === "failed") {
    throw new DashboardError(operation.error?.message ?? "The operation failed.", "Close this and start again.");
  }
  throw new DashboardError("It is not confirmed yet.", "It goes on by itself, and Activity shows how it ends.");
}

export const generateOperationKey = () => `dashboard-${crypto.randomUUID()}`;

/**
 * Fetches and merges all pages of `getTree` for `query`, which defaults to the daemon's own tree.
 * @param {string} [query]
 */
export async function fetchTree(query) {
  const tree = await callTool("getTree", { query, limit: 1000 });
  while (tree.nextCursor) {
    const nextPage = await callTool("getTree", { query, limit: 1000, cursor: tree.nextCursor });
    tree.nodes.push(...nextPage.nodes);
    tree.nextCursor = nextPage.nextCursor;
  }
  return tree;
}

/** @param {string} code The one-time code of `companion dashboard`. */
export async function logIn(code) {
  localStorage.setItem(SESSION_STORAGE_KEY, (await fetchJson("/v1/login", { code })).session);
}

/** Ends the session in the daemon. If that fails, the browser keeps its secret, so that the owner can try again. */
export async function logOut() {
  await sendRequest("/v1/logout", {}).catch((error) => {
    if (!hasCode(error, "UNAUTHORIZED"))
      throw new DashboardError(`You are still signed in. ${error.message}`, error.hint);
  });
  localStorage.removeItem(SESSION_STORAGE_KEY);
  location.assign("/");
}

/** @returns {never} */
export function throwDaemonUnavailable() {
  throw new DashboardError("The daemon does not answer.", "Start it with `companion start`.", "DAEMON_UNAVAILABLE");
}
