// The list of connections, and the page of one.

/** @import { Channel, Connection } from "../types.js" */
/** @import { Column } from "../widgets.js" */
import { get, remove } from "../api.js";
import { destroyer } from "../dialog.js";
import { h } from "../dom.js";
import { bytes, count, duration, field } from "../format.js";
import { SHARD_COLUMN, VHOST_COLUMN, listing, scoped } from "../listing.js";
import { go, parameter } from "../place.js";
import { rate } from "../rates.js";
import { badge, card, facts, figure, heading, link, name, table, tiles } from "../widgets.js";

/** @type {Column<Connection>[]} */
const COLUMNS = [
  { title: "Name", sort: "name", cell: (connection) => link("connection", connection) },
  { title: "Client", cell: (connection) => name(client(connection)) },
  { title: "User", sort: "user", cell: ({ user }) => name(user) },
  VHOST_COLUMN,
  { title: "State", sort: "state", cell: state },
  SHARD_COLUMN,
  { title: "Channels", sort: "channels", figure: true, cell: ({ channels }) => figure(channels) },
  trafficColumn("In/s", "recv_oct_details"),
  trafficColumn("Out/s", "send_oct_details"),
  { title: "Age", sort: "connected_at", figure: true, cell: age },
];

/** @type {Column<Channel>[]} */
const CHANNEL_COLUMNS = [
  { title: "Number", cell: ({ number, confirm }) => [number, confirm && badge("confirms")] },
  { title: "Consumers", figure: true, cell: (channel) => figure(channel.consumer_count) },
  { title: "Prefetch", figure: true, cell: (channel) => figure(channel.prefetch_count) },
  { title: "Unacked", figure: true, cell: (channel) => figure(channel.messages_unacknowledged) },
  { title: "In/s", figure: true, cell: (channel) => figure(rate(channel, "publish")) },
  { title: "Out/s", figure: true, cell: (channel) => figure(rate(channel, "deliver_get")) },
];

/**
 * @param {string} title @param {"recv_oct_details" | "send_oct_details"} key
 * @returns {Column<Connection>}
 */
function trafficColumn(title, key) {
  return { title, sort: `${key}.rate`, figure: true, cell: (row) => traffic(row[key]) };
}

/** The broker knows a rate only from the second time it is asked. @param {{rate: number}} [details] */
function traffic(details) {
  return details ? bytes(details.rate) : "–";
}

/** @param {Connection} connection */
function client({ client_properties: properties = {} }) {
  return field(properties.connection_name ?? properties.product ?? "");
}

/** @param {Connection} connection */
function state({ state = "running", ssl }) {
  return [badge(state, state === "running" ? "accent" : "alarm"), ssl && badge("TLS")];
}

/** @param {Connection} connection */
function age({ connected_at }) {
  return duration(Date.now() - connected_at);
}

export async function connectionsPage() {
  const path = scoped("connections");
  return [
    await listing({ title: "Connections", path, columns: COLUMNS, identify: ({ name }) => name }),
  ];
}

export async function connectionPage() {
  const path = ["connections", parameter("name")];
  /** @type {[Connection, Channel[]]} */
  const [connection, channels] = await Promise.all([get(path), get([...path, "channels"])]);
  const labels = [`in ${connection.vhost}`, `user ${connection.user}`, `shard ${connection.shard}`];
  const consequence = "What it has not acknowledged goes back to its queues.";
  const close = destroyer("Disconnect", connection.name, consequence, () =>
    remove(path).then(() => go("connections")),
  );
  return [
    heading(
      name(connection.name),
      [...labels.map((text) => badge(text)), ...state(connection)],
      [close],
    ),
    tiles([
      ["From the client", traffic(connection.recv_oct_details), "/s"],
      ["To the client", traffic(connection.send_oct_details), "/s"],
      ["Channels", count(channels.length)],
      ["Age", age(connection)],
    ]),
    h(
      "div.columns",
      {},
      card(
        "Channels",
        [],
        table(CHANNEL_COLUMNS, channels, ({ number }) => number, "No channels."),
      ),
      card("Client", [], facts(connection.client_properties ?? {}, "It said nothing of itself.")),
    ),
  ];
}
