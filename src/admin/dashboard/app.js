// The refresh loop: asks the broker for the current page, draws it, and waits.

/** @import { Content } from "./dom.js" */
/** @import { BrokerNode, Overview, Session, User } from "./types.js" */
import {
  NoAnswer,
  forgetLogin,
  get,
  hasLogin,
  reasonOf,
  refusedWith,
  rememberLogin,
} from "./api.js";
import { h, patch } from "./dom.js";
import { visible } from "./format.js";
import { frame, loginForm } from "./frame.js";
import { bindingsPage } from "./pages/bindings.js";
import { connectionPage, connectionsPage } from "./pages/connections.js";
import { exchangePage, exchangesPage } from "./pages/exchanges.js";
import { overviewPage } from "./pages/overview.js";
import { queuePage, queuesPage } from "./pages/queues.js";
import { userPage, usersPage } from "./pages/users.js";
import { parameter, place } from "./place.js";
import { brokerTrend } from "./rates.js";
import { note } from "./widgets.js";

const REST_MILLIS = 2000;
/** A broker that is slow to answer is asked less often. */
const REST_PER_WORK = 4;
const LONGEST_REST_MILLIS = 10_000;
const WRONG_LOGIN = "Wrong user or password, or a user who may log in only from the broker's host.";

/** @type {Map<string, (session: Session) => Promise<Content[]>>} */
const PAGES = new Map(
  Object.entries({
    overview: overviewPage,
    queues: queuesPage,
    queue: queuePage,
    exchanges: exchangesPage,
    exchange: exchangePage,
    bindings: bindingsPage,
    connections: connectionsPage,
    connection: connectionPage,
    users: usersPage,
    user: userPage,
  }),
);

const root = document.body.appendChild(document.createElement("div"));

/** What was last drawn, which stays up while the broker is away. */
let latest = /** @type {{session: Session, page: Content, at: Date} | undefined} */ (undefined);
let timer = 0;
let refreshing = false;
let outdated = false;

/** One refresh runs at a time, however fast the user types. */
async function refresh() {
  clearTimeout(timer);
  outdated = refreshing;
  if (refreshing || document.hidden || !hasLogin()) return;
  refreshing = true;
  const started = performance.now();
  try {
    const session = await fetchSession();
    const page = await fetchPage(session);
    latest = { session, page, at: new Date() };
    if (!outdated) draw("");
  } catch (error) {
    if (!outdated) fail(error);
  }
  refreshing = false;
  const rest = Math.max(REST_MILLIS, REST_PER_WORK * (performance.now() - started));
  timer = window.setTimeout(refresh, outdated ? 0 : Math.min(rest, LONGEST_REST_MILLIS));
}

/** @returns {Promise<Session>} */
async function fetchSession() {
  /** @type {User} */
  const user = await get(["whoami"]);
  const administers = user.tags.includes("administrator");
  const monitors = administers || user.tags.includes("monitoring");
  /** @type {[Overview, {name: string}[], BrokerNode[]]} */
  const [overview, vhosts, [node]] = await Promise.all([
    get(["overview"]),
    get(["vhosts"], { columns: "name" }),
    monitors ? get(["nodes"]) : [],
  ]);
  brokerTrend.record(overview, overview.queue_totals);
  return { user, administers, monitors, overview, node, vhosts: vhosts.map(({ name }) => name) };
}

/** @param {Session} session @returns {Promise<Content>} */
async function fetchPage(session) {
  const { page } = place();
  const key = JSON.stringify([page, parameter("vhost"), parameter("name")]);
  try {
    return h("div.page", { key }, (await PAGES.get(page)?.(session)) ?? note("No such page."));
  } catch (error) {
    if (error instanceof NoAnswer) throw error;
    const reason = refusedWith(error, 404) ? "This does not exist, or no longer." : reasonOf(error);
    return h("p.card.note", { role: "alert" }, visible(reason));
  }
}

/** @param {string} outage */
function draw(outage) {
  if (!latest) return;
  patch(root, frame(latest.session, [latest.page], outage, logOut));
  document.title = `${visible(parameter("name")) || place().page} · WarrenMQ`;
}

/** @param {unknown} error */
function fail(error) {
  const reason = visible(reasonOf(error));
  if (refusedWith(error, 401)) {
    forgetLogin();
    showLogin(reason === "Not_Authorized" ? WRONG_LOGIN : `Refused: ${reason}.`);
  } else if (latest) {
    draw(`${reason} Still trying; what you see is from ${latest.at.toLocaleTimeString()}.`);
  } else {
    showLogin(reason);
  }
}

/** @param {string} problem */
function showLogin(problem) {
  latest = undefined;
  const form = loginForm(problem, (user, password) => {
    rememberLogin(user, password);
    refresh();
  });
  patch(root, [form]);
}

function logOut() {
  forgetLogin();
  // Leaves nothing of this user's for the next.
  location.reload();
}

addEventListener("hashchange", refresh);
addEventListener("brokerchange", refresh);
document.addEventListener("visibilitychange", refresh);
if (hasLogin()) refresh();
else showLogin("");
