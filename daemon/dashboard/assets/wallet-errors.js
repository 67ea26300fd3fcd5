// The errors of a wallet's provider (EIP-1193).
import { DashboardError } from "./api.js";

/** The `code` of a `DashboardError` for a prompt that the user rejected. */
export const DECLINED = "WALLET_DECLINED";
/** The `code` of a `DashboardError` for a wallet that has an unanswered prompt. */
export const PROMPT_OPEN = "WALLET_PROMPT_OPEN";
export const UNKNOWN_CHAIN = 4902;

const USER_REJECTED = 4001;
const REQUEST_PENDING = -32002;

/**
 * Whether `error` or an error nested in it has `code`. MetaMask wraps some in an internal error, -32603.
 * @param {any} error
 * @param {number} code
 * @returns {boolean}
 */
export function hasProviderCode(error, code) {
  if (!error) return false;
  return error.code === code || [error.data, error.originalError, error.cause].some((it) => hasProviderCode(it, code));
}

/**
 * A `DashboardError` for an error that the user can resolve in the wallet, or else `error` itself.
 * @param {any} error
 */
export function convertProviderError(error) {
  if (hasProviderCode(error, USER_REJECTED)) {
    return new DashboardError("You declined in the wallet.", "Try again whenever you are ready.", DECLINED);
  }
  // Nodes use the same code for "resource unavailable", such as a rate limit.
  if (hasProviderCode(error, REQUEST_PENDING) && /already/i.test(error.message)) {
    const hint = "Open the wallet from the browser's toolbar, answer or close that request, and try again.";
    return new DashboardError("The wallet already has a request open.", hint, PROMPT_OPEN);
  }
  return error;
}
