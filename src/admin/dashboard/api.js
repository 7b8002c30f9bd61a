// Requests to the management API. The login lives in this tab's sessionStorage and is sent by
// script, never by the browser on its own, so another site has nothing to ride on.

/** @typedef {Record<string, string | number | boolean>} Query */

const LOGIN = "warrenmq.login";
const TIMEOUT_MILLIS = 15_000;

/** The broker answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} reason */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

export class NoAnswer extends Error {
  constructor() {
    super("The broker is not answering.");
  }
}

/** @param {unknown} error @param {number} status */
export function refusedWith(error, status) {
  return error instanceof Refusal && error.status === status;
}

/** @param {unknown} error */
export function reasonOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} user @param {string} password */
export function rememberLogin(user, password) {
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  sessionStorage.setItem(LOGIN, btoa(String.fromCharCode(...bytes)));
}

export function forgetLogin() {
  sessionStorage.removeItem(LOGIN);
}

export function hasLogin() {
  return sessionStorage.getItem(LOGIN) !== null;
}

/** @template T @param {string[]} path @param {Query} query @returns {Promise<T>} */
export function get(path, query = {}) {
  const pairs = Object.entries(query).map(([key, value]) => `${key}=${encodeURIComponent(value)}`);
  return request("GET", `${address(path)}?${pairs.join("&")}`);
}

/** @template T @param {string[]} path @param {object} content @returns {Promise<T>} */
export function post(path, content) {
  return request("POST", address(path), content);
}

/** @param {string[]} path @param {object} content @returns {Promise<void>} */
export function put(path, content) {
  return request("PUT", address(path), content);
}

/** @param {string[]} path @returns {Promise<void>} */
export function remove(path) {
  return request("DELETE", address(path));
}

/** @param {string[]} path The segments after `api/`, unescaped. */
function address(path) {
  // Browsers resolve these however they are escaped: purging "." would delete the queue "contents".
  const lost = path.find((segment) => ["", ".", ".."].includes(segment));
  if (lost !== undefined) throw new Error(`A browser cannot address the name "${lost}".`);
  return `api/${path.map(encodeURIComponent).join("/")}`;
}

/**
 * @template T
 * @param {string} method @param {string} url @param {object} [content]
 * @returns {Promise<T>}
 */
async function request(method, url, content) {
  let response, text;
  try {
    response = await fetch(url, {
      method,
      headers: {
        Authorization: `Basic ${sessionStorage.getItem(LOGIN)}`,
        "Content-Type": "application/json",
        "X-Requested-With": "WarrenMQ",
      },
      body: JSON.stringify(content),
      credentials: "omit",
      cache: "no-store",
      signal: AbortSignal.timeout(TIMEOUT_MILLIS),
    });
    text = await response.text();
  } catch {
    throw new NoAnswer();
  }
  const isJson = text !== "" && response.headers.get("Content-Type")?.includes("json");
  const reply = isJson ? JSON.parse(text) : undefined;
  if (response.ok) return reply;
  throw new Refusal(response.status, reply?.reason ?? `HTTP ${response.status}`);
}
