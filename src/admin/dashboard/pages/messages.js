// Publishing a message, and looking at the first few in a queue.

/** @import { Message, Named } from "../types.js" */
import { post } from "../api.js";
import { ask, checkbox, input, parseTable, tableField, textarea } from "../dialog.js";
import { h } from "../dom.js";
import { bytes, visible } from "../format.js";
import { badge, facts, name, note } from "../widgets.js";

const SHOWN_BODY_BYTES = 16_384;

/** The API's path for an exchange. @param {Named} exchange */
export function exchangePath({ vhost, name }) {
  return ["exchanges", vhost, name || "amq.default"];
}

/** @param {string} title @param {Named} exchange @param {string} [routingKey] Asked for if absent. */
export function publish(title, exchange, routingKey) {
  let sent = 0;
  ask({
    title,
    verb: "Publish",
    fields: [
      routingKey === undefined && input("Routing key", "routing_key"),
      textarea("Body", "payload", { rows: 5 }),
      tableField("Headers", "attempt=1"),
      checkbox("Persistent", "persistent", true),
    ],
    async submit(values) {
      const delivery_mode = "persistent" in values ? 2 : 1;
      /** @type {{routed: boolean}} */
      const { routed } = await post([...exchangePath(exchange), "publish"], {
        routing_key: routingKey ?? values.routing_key,
        payload: values.payload,
        payload_encoding: "string",
        properties: { delivery_mode, headers: parseTable(values.headers) },
      });
      if (!routed) throw new Error("No queue took the message.");
      return [h("p.success", {}, `Message ${++sent} was published.`)];
    },
  });
}

/** @param {Named} queue */
export function peek(queue) {
  ask({
    title: `Peek at ${visible(queue.name)}`,
    verb: "Peek",
    fields: [
      h("p", {}, "The messages are taken and put back, which counts as a delivery."),
      input("How many", "count", { type: "number", min: 1, max: 100, value: 5, required: true }),
    ],
    async submit(values) {
      /** @type {Message[]} */
      const messages = await post(["queues", queue.vhost, queue.name, "get"], {
        count: Number(values.count),
        ackmode: "ack_requeue_true",
        encoding: "auto",
        truncate: SHOWN_BODY_BYTES,
      });
      return messages.length ? messages.map(show) : [note("No messages are ready.")];
    },
  });
}

/** @param {Message} message */
function show(message) {
  const labels = [
    name(message.routing_key),
    message.exchange !== "" && badge(`via ${message.exchange}`),
    badge(bytes(message.payload_bytes)),
    message.payload_bytes > SHOWN_BODY_BYTES && badge(`first ${bytes(SHOWN_BODY_BYTES)} shown`),
    message.payload_encoding === "base64" && badge("base64"),
    message.redelivered && badge("redelivered"),
  ];
  const properties = facts(message.properties, "No properties.");
  return h("article", {}, h("header", {}, labels), h("pre", {}, message.payload), properties);
}
