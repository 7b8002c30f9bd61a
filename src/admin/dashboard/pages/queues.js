// The list of queues, and the page of one.

/** @import { Consumer, Queue, Session } from "../types.js" */
/** @import { Column } from "../widgets.js" */
import { get, put, remove } from "../api.js";
import { ask, checkbox, destroyer, input, parseTable, tableField, vhostField } from "../dialog.js";
import { h } from "../dom.js";
import { bytes, count, visible } from "../format.js";
import { SHARD_COLUMN, VHOST_COLUMN, listing, scoped } from "../listing.js";
import { go, parameter } from "../place.js";
import { Trend, rate } from "../rates.js";
import {
  badge,
  button,
  card,
  facts,
  features,
  figure,
  heading,
  link,
  name,
  table,
  tiles,
} from "../widgets.js";
import { bindingsCard } from "./bindings.js";
import { peek, publish } from "./messages.js";

/** @type {Column<Queue>[]} */
export const QUEUE_COLUMNS = [
  { title: "Name", sort: "name", cell: (queue) => link("queue", queue) },
  VHOST_COLUMN,
  { title: "Features", cell: features },
  SHARD_COLUMN,
  countColumn("Consumers", "consumers"),
  countColumn("Ready", "messages_ready"),
  countColumn("Unacked", "messages_unacknowledged"),
  rateColumn("In/s", "publish"),
  rateColumn("Out/s", "deliver_get"),
];

/** @type {Column<Consumer>[]} */
const CONSUMER_COLUMNS = [
  { title: "Tag", cell: (consumer) => name(consumer.consumer_tag) },
  {
    title: "Connection",
    cell: (consumer) => link("connection", { name: consumer.channel_details.connection_name }),
  },
  { title: "Acks", cell: (consumer) => (consumer.ack_required ? "manual" : "automatic") },
  { title: "Prefetch", figure: true, cell: (consumer) => figure(consumer.prefetch_count) },
];
const LISTED_CONSUMERS = 50;

/** Of the queue that was looked at last. */
let watched = { identity: "", trend: new Trend() };

/**
 * @param {string} title
 * @param {"consumers" | "messages_ready" | "messages_unacknowledged"} sort
 * @returns {Column<Queue>}
 */
function countColumn(title, sort) {
  return { title, sort, figure: true, cell: (queue) => figure(queue[sort]) };
}

/** @param {string} title @param {string} event @returns {Column<Queue>} */
function rateColumn(title, event) {
  const sort = `message_stats.${event}_details.rate`;
  return { title, sort, figure: true, cell: (queue) => figure(rate(queue, event)) };
}

/** @param {Session} session */
export async function queuesPage(session) {
  const list = await listing({
    title: "Queues",
    path: scoped("queues"),
    columns: QUEUE_COLUMNS,
    identify: ({ vhost, name }) => [vhost, name],
    action: button("New queue", () => declare(session), "solid"),
  });
  return [list];
}

/** @param {Session} session */
function declare(session) {
  ask({
    title: "New queue",
    verb: "Create",
    fields: [
      input("Name", "name", { required: true }),
      vhostField(session),
      tableField("Arguments", "x-message-ttl=60000"),
      checkbox("Durable", "durable", true),
      checkbox("Delete when its last consumer leaves", "auto_delete"),
    ],
    submit: (values) =>
      put(["queues", values.vhost, values.name], {
        durable: "durable" in values,
        auto_delete: "auto_delete" in values,
        arguments: parseTable(values.arguments),
      }),
  });
}

/** @param {Session} session */
export async function queuePage(session) {
  const path = ["queues", parameter("vhost"), parameter("name")];
  /** @type {Queue} */
  const queue = await get(path);
  const identity = JSON.stringify(path);
  if (watched.identity !== identity) watched = { identity, trend: new Trend() };
  watched.trend.record(queue, queue);

  const labels = [badge(`in ${queue.vhost}`), badge(`shard ${queue.shard}`), ...features(queue)];
  const settings = { ...queue.effective_policy_definition, ...queue.arguments };
  return [
    heading(name(queue.name), labels, actions(queue, path)),
    tiles([
      ["Published", count(rate(queue, "publish")), "/s"],
      ["Delivered", count(rate(queue, "deliver_get")), "/s"],
      ["Ready", count(queue.messages_ready)],
      ["Unacknowledged", count(queue.messages_unacknowledged)],
      ["Delayed", count(queue.messages_delayed)],
      ["Ready bytes", bytes(queue.message_bytes_ready)],
    ]),
    watched.trend.cards(),
    h(
      "div.columns",
      {},
      consumersCard(queue),
      card("Arguments and policy", [], facts(settings, "None.")),
    ),
    await bindingsCard(session, [...path, "bindings"], {
      vhost: queue.vhost,
      destination: queue.name,
    }),
  ];
}

/** @param {Queue} queue @param {string[]} path */
function actions(queue, path) {
  const title = `Publish to ${visible(queue.name)}`;
  return [
    button("Publish", () => publish(title, { vhost: queue.vhost, name: "" }, queue.name)),
    button("Peek", () => peek(queue)),
    destroyer("Purge", queue.name, "Its ready messages are dropped for good.", () =>
      remove([...path, "contents"]),
    ),
    destroyer("Delete", queue.name, "Its messages and bindings go with it.", () =>
      remove(path).then(() => go("queues")),
    ),
  ];
}

/** @param {Queue} queue */
function consumersCard({ consumer_details: all = [] }) {
  const rows = all.slice(0, LISTED_CONSUMERS);
  const excerpt = rows.length < all.length && `${rows.length} of ${count(all.length)}`;
  /** @param {Consumer} consumer */
  const identify = (consumer) => [consumer.channel_details, consumer.consumer_tag];
  return card("Consumers", [excerpt], table(CONSUMER_COLUMNS, rows, identify, "No consumers."));
}
