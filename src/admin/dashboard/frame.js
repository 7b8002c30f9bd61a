// What surrounds every page: the bar and its warnings, or the login form in their place.

/** @import { Content } from "./dom.js" */
/** @import { Session } from "./types.js" */
import { input } from "./dialog.js";
import { h, submitted } from "./dom.js";
import { short } from "./format.js";
import { href, place } from "./place.js";
import { button, chooser, name } from "./widgets.js";

const TABS = ["Overview", "Queues", "Exchanges", "Bindings", "Connections"];

function brand() {
  return h("span.brand", {}, h("img", { src: "dashboard/icon.svg", alt: "" }), "WarrenMQ");
}

/** @param {string} problem @param {(user: string, password: string) => void} logIn */
export function loginForm(problem, logIn) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    const { user, password } = submitted(event);
    logIn(user, password);
  };
  return h(
    "form.card.login",
    { onsubmit },
    h("h1", {}, brand()),
    input("User", "user", { required: true, autofocus: true, autocomplete: "username" }),
    input("Password", "password", { type: "password", autocomplete: "current-password" }),
    problem !== "" && h("p.error", { role: "alert" }, problem),
    h("button.solid", {}, "Log in"),
  );
}

/**
 * @param {Session} session
 * @param {Content[]} page
 * @param {string} outage Empty while the broker answers.
 * @param {() => void} logOut
 * @returns {Content[]}
 */
export function frame(session, page, outage, logOut) {
  const warnings = [
    outage,
    session.node?.mem_alarm && "Memory is at its limit, so publishers are blocked.",
    session.node?.disk_free_alarm && "The disk is nearly full, so publishers are blocked.",
  ];
  const vhosts = [["", "All virtual hosts"], ...session.vhosts.map((vhost) => [vhost, vhost])];
  const tools = [
    h("span.pulse", { class: outage && "away" }, outage ? "Away" : "Live"),
    place().page !== "overview" && chooser("Virtual host shown", "only", vhosts),
    name(session.user.name),
    button("Log out", logOut),
  ];
  return [
    h("header.bar", {}, brand(), tabs(session), h("div.tools", {}, tools)),
    h(
      "div",
      { role: "status" },
      warnings.map((text) => !!text && h("p.warning", {}, text)),
    ),
    h("main", { class: outage && "stale" }, page),
  ];
}

/** @param {Session} session */
function tabs({ administers, overview }) {
  const { page } = place();
  const each = [...TABS, ...(administers ? ["Users"] : [])].map((title) => {
    const target = title.toLowerCase();
    const total = overview.object_totals[target];
    const current = [page, `${page}s`].includes(target) && "page";
    const tally = total !== undefined && h("small", {}, short(total));
    return h("a", { href: href(target), "aria-current": current }, title, tally);
  });
  return h("nav", {}, each);
}
