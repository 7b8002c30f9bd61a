// The broker's latency histograms, as a percentile plot and a table.

/** @import { Histogram, Latency, Shard } from "../types.js" */
/** @import { Column } from "../widgets.js" */
import { get } from "../api.js";
import { percentileChart, swatch } from "../charts.js";
import { nanos, short } from "../format.js";
import { parameter } from "../place.js";
import { card, chooser, figure, table } from "../widgets.js";

/** @typedef {Histogram & {label: string, color: number}} Row */

const STAGES = [
  ["publish_to_delivery", "Publish to delivery"],
  ["delivery_to_ack", "Delivery to ack"],
  ["publish_to_confirm", "Publish to confirm"],
  ["sync", "Disk sync"],
];
const WINDOWS = [
  ["", "Last minute"],
  ["300", "Last 5 minutes"],
  ["all", "Since the start"],
];

/** @type {Column<Row>[]} */
const COLUMNS = [
  { title: "", cell: ({ color, label }) => swatch(color, label) },
  { title: "Count", figure: true, cell: ({ percentiles }) => figure(percentiles.count, short) },
  ...["p50", "p99", "p99.9", "max"].map((title) => ({
    title,
    figure: true,
    /** @param {Row} row */
    cell: ({ percentiles }) =>
      percentiles.count
        ? nanos(percentiles[`${title.replace(".", "")}_nanos`])
        : figure(0, () => "–"),
  })),
];

/** @returns {Promise<Latency>} */
export function fetchLatency() {
  const [shard, window] = [parameter("shard"), parameter("window") || "60"];
  return get(["latency"], { ...(shard && { shard }), ...(window !== "all" && { window }) });
}

/** @param {Latency} latency @param {Shard[]} shards */
export function latencyCard({ histograms }, shards) {
  const rows = STAGES.map(([stage, label], color) => ({ ...histograms[stage], label, color }));
  const lines = rows
    .filter(({ percentiles }) => percentiles.count > 0)
    .map(({ color, curve }) => ({ color, runs: [curve] }));
  const choices = shards.map(({ shard }) => [`${shard}`, `Shard ${shard}`]);
  return card(
    "Latency",
    [
      chooser("Shard", "shard", [["", "All shards"], ...choices]),
      chooser("Window", "window", WINDOWS),
    ],
    percentileChart("Latency by percentile", lines),
    table(COLUMNS, rows, ({ label }) => label, ""),
  );
}
