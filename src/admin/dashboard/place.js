// Where the user is, kept in the address after `#`, so that every view can be linked and reloaded.

/** The current page, and its parameters. */
export function place() {
  const [page, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { page: page || "overview", parameters: new URLSearchParams(query) };
}

/** Empty if it is not set. @param {string} name */
export function parameter(name) {
  return place().parameters.get(name) ?? "";
}

/**
 * The address of a page. The choice of virtual host, `only`, follows the user around.
 * @param {string} page
 * @param {Record<string, string>} parameters
 */
export function href(page, parameters = {}) {
  const pairs = Object.entries({ only: parameter("only"), ...parameters });
  const query = new URLSearchParams(pairs.filter(([, value]) => value !== "")).toString();
  return `#/${page}${query && "?"}${query}`;
}

/**
 * Changes parameters of this page without a new entry in the history.
 * @param {Record<string, string>} changes
 */
export function adjust(changes) {
  const { page, parameters } = place();
  location.replace(href(page, { ...Object.fromEntries(parameters), ...changes }));
}

/** @param {string} page */
export function go(page) {
  location.assign(href(page));
}
