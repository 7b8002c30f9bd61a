// The list of exchanges, and the page of one, which answers "where would this go?".

/** @import { Content } from "../dom.js" */
/** @import { Declared, Route, Session } from "../types.js" */
/** @import { Column } from "../widgets.js" */
import { get, post, put, reasonOf, remove } from "../api.js";
import {
  ask,
  checkbox,
  destroyer,
  input,
  parseTable,
  select,
  tableField,
  vhostField,
} from "../dialog.js";
import { h, valueOf } from "../dom.js";
import { count, counted, visible } from "../format.js";
import { VHOST_COLUMN, listing, scoped } from "../listing.js";
import { adjust, go, parameter } from "../place.js";
import { badge, button, card, facts, features, heading, link, name } from "../widgets.js";
import { bindingsCard } from "./bindings.js";
import { exchangePath, publish } from "./messages.js";

const TYPES = [
  "direct",
  "fanout",
  "topic",
  "headers",
  "x-consistent-hash",
  "x-delayed-message",
  "x-message-deduplication",
];
const LISTED_DESTINATIONS = 100;

/** @type {Column<Declared>[]} */
const COLUMNS = [
  { title: "Name", sort: "name", cell: (exchange) => link("exchange", exchange) },
  VHOST_COLUMN,
  { title: "Features", sort: "type", cell: features },
];

/** @param {Session} session */
export async function exchangesPage(session) {
  const list = await listing({
    title: "Exchanges",
    path: scoped("exchanges"),
    columns: COLUMNS,
    identify: ({ vhost, name }) => [vhost, name],
    action: button("New exchange", () => declare(session), "solid"),
  });
  return [list];
}

/** @param {Session} session */
function declare(session) {
  ask({
    title: "New exchange",
    verb: "Create",
    fields: [
      input("Name", "name", { required: true }),
      vhostField(session),
      select("Type", "type", TYPES),
      tableField("Arguments", "alternate-exchange=unrouted"),
      checkbox("Durable", "durable", true),
      checkbox("Delete when its last binding goes", "auto_delete"),
      checkbox("Internal: only other exchanges publish to it", "internal"),
    ],
    submit: (values) =>
      put(["exchanges", values.vhost, values.name], {
        type: values.type,
        durable: "durable" in values,
        auto_delete: "auto_delete" in values,
        internal: "internal" in values,
        arguments: parseTable(values.arguments),
      }),
  });
}

/** @param {Session} session */
export async function exchangePage(session) {
  const path = exchangePath({ vhost: parameter("vhost"), name: parameter("name") });
  /** @type {Declared} */
  const exchange = await get(path);
  const { vhost } = exchange;
  const title = exchange.name || "The default exchange";
  const predeclared = exchange.name === "" || exchange.name.startsWith("amq.");
  const actions = [
    button("Publish", () => publish(`Publish to ${visible(exchange.name || "a queue")}`, exchange)),
    !predeclared &&
      destroyer("Delete", title, "Its bindings go with it.", () =>
        remove(path).then(() => go("exchanges")),
      ),
  ];
  const settings = card("Arguments", [], facts(exchange.arguments, "None."));
  return [
    heading(name(title), [badge(`in ${vhost}`), ...features(exchange)], actions),
    h("div.columns", {}, await routeCard(exchange), settings),
    await bindingsCard(session, [...path, "bindings", "source"], { vhost, source: exchange.name }),
  ];
}

/** @param {Declared} exchange */
async function routeCard(exchange) {
  /** @param {string} name */
  const bound = (name) => ({
    value: parameter(name),
    /** @param {Event} event */
    oninput: (event) => adjust({ [name]: valueOf(event) }),
  });
  const answer = await destinations(exchange).catch((error) => [
    h("p.error", {}, visible(reasonOf(error))),
  ]);
  const fields = [
    input("Routing key", "key", bound("key")),
    tableField("Headers", "region=eu", bound("headers")),
    h("div.destinations", { "aria-live": "polite" }, answer),
  ];
  const caption = h("span.faint", {}, "nothing is published");
  return card("Where would this go?", [caption], h("div.fields", {}, fields));
}

/** @param {Declared} exchange @returns {Promise<Content[]>} */
async function destinations(exchange) {
  const { vhost } = exchange;
  /** @type {Route} */
  const { queues, held_by } = await post([...exchangePath(exchange), "route"], {
    routing_key: parameter("key"),
    headers: parseTable(parameter("headers")),
  });
  if (queues.length + held_by.length === 0) return [h("p", {}, "Nowhere: no queue would get it.")];
  const unlisted = queues.length - LISTED_DESTINATIONS;
  const items = [
    ...held_by.map((name) =>
      h("li", {}, link("exchange", { vhost, name }), badge("holds it first")),
    ),
    ...queues
      .slice(0, LISTED_DESTINATIONS)
      .map(({ name, shard }) =>
        h("li", {}, link("queue", { vhost, name }), badge(`shard ${shard}`)),
      ),
    unlisted > 0 && h("li", {}, `and ${count(unlisted)} more`),
  ];
  return [
    queues.length > 0 && h("p", {}, `To ${counted(queues.length, "queue")}:`),
    h("ul", {}, items),
  ];
}
