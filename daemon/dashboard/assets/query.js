// Stores a page's filters and selection in the query string, so that links and reloads preserve them.

/** @returns {FormValues} */
export const readQuery = () => Object.fromEntries(new URLSearchParams(location.search));

/**
 * Replaces the query string with `values`. Does nothing after navigation away from `path`, whose page stays
 * interactive while the next one loads.
 * @param {string} path
 * @param {FormValues} values
 */
export function writeQuery(path, values) {
  const query = new URLSearchParams(/** @type {Record<string, string>} */ (values));
  if (location.pathname.startsWith(path)) history.replaceState(null, "", `${path}?${query}`);
}
