// Bindings: all of them, or those of one queue or exchange.

/** @import { Binding, Session } from "../types.js" */
/** @import { Column } from "../widgets.js" */
import { post, remove } from "../api.js";
import { ask, destroyer, input, parseTable, select, tableField, vhostField } from "../dialog.js";
import { field } from "../format.js";
import { VHOST_COLUMN, listing, scoped } from "../listing.js";
import { badge, button, link, name } from "../widgets.js";

/** @typedef {{vhost?: string, source?: string, destination?: string}} Known */

/** @type {Column<Binding>[]} */
const COLUMNS = [
  {
    title: "From",
    sort: "source",
    cell: ({ vhost, source }) => link("exchange", { vhost, name: source }),
  },
  { title: "Routing key", sort: "routing_key", cell: (binding) => name(binding.routing_key) },
  {
    title: "To",
    sort: "destination",
    cell: ({ vhost, destination, destination_type }) => [
      link(destination_type, { vhost, name: destination }),
      destination_type === "exchange" && badge("exchange"),
    ],
  },
  VHOST_COLUMN,
  {
    title: "Arguments",
    cell: (binding) =>
      Object.entries(binding.arguments).map(([key, value]) => badge(`${key}=${field(value)}`)),
  },
  { title: "", figure: true, cell: (binding) => binding.source !== "" && unbinder(binding) },
];

/** @param {Session} session */
export async function bindingsPage(session) {
  return [await bindingsCard(session, scoped("bindings"), {})];
}

/** @param {Session} session @param {string[]} path @param {Known} known What a new one starts from. */
export function bindingsCard(session, path, known) {
  return listing({
    title: "Bindings",
    path,
    columns: COLUMNS,
    identify: (binding) => [pathOf(binding), binding.properties_key],
    action: known.source !== "" && button("New binding", () => bind(session, known), "solid"),
  });
}

/** @param {Record<string, string> | Binding} binding */
function pathOf({ vhost, source, destination_type, destination }) {
  return ["bindings", vhost, "e", source, destination_type === "queue" ? "q" : "e", destination];
}

/** @param {Binding} binding */
function unbinder(binding) {
  const subject = `${binding.destination} from ${binding.source}`;
  return destroyer("Unbind", subject, "Messages stop taking this route.", () =>
    remove([...pathOf(binding), binding.properties_key]),
  );
}

/** @param {Session} session @param {Known} known */
function bind(session, known) {
  ask({
    title: "New binding",
    verb: "Bind",
    fields: [
      known.source === undefined && input("From exchange", "source", { required: true }),
      known.destination === undefined && input("Destination", "destination", { required: true }),
      known.destination === undefined &&
        select("Which is", "destination_type", ["queue", "exchange"]),
      known.vhost === undefined && vhostField(session),
      input("Routing key", "routing_key"),
      tableField("Arguments", "x-match=any"),
    ],
    async submit(values) {
      const path = pathOf({ destination_type: "queue", ...known, ...values });
      await post(path, {
        routing_key: values.routing_key,
        arguments: parseTable(values.arguments),
      });
    },
  });
}
