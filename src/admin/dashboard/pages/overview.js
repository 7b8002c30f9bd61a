// The page to leave open: rates, backlog, latency and cores.

/** @import { BrokerNode, Session, Shard } from "../types.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, duration } from "../format.js";
import { brokerTrend, rate } from "../rates.js";
import { note, tiles } from "../widgets.js";
import { busiestCard, coresCard, fetchBusiest } from "./cores.js";
import { fetchLatency, latencyCard } from "./latency.js";

/** @param {Session} session */
export async function overviewPage({ overview, node }) {
  const figures = tiles([
    ["Published", count(rate(overview, "publish")), "/s"],
    ["Delivered", count(rate(overview, "deliver_get")), "/s"],
    ["Ready", count(overview.queue_totals?.messages_ready)],
    ["Unacknowledged", count(overview.queue_totals?.messages_unacknowledged)],
    ["Consumers", count(overview.object_totals.consumers)],
    ...(node ? resources(node) : []),
  ]);
  const details = await (node ? monitored() : unmonitored());
  const uptime = node ? `, up ${duration(node.uptime)}` : "";
  const colophon = h("p.colophon", {}, `WarrenMQ ${overview.product_version}${uptime}`);
  return [figures, brokerTrend.cards(), ...details, colophon];
}

/** @param {BrokerNode} node @returns {[string, string, string][]} */
function resources(node) {
  return [
    ["Memory", bytes(node.mem_used), `of ${bytes(node.mem_limit)}`],
    ["Disk", bytes(node.disk_free), "free"],
  ];
}

async function monitored() {
  const [shards, queues, latency] = await Promise.all([
    /** @type {Promise<Shard[]>} */ (get(["shards"])),
    fetchBusiest(),
    fetchLatency(),
  ]);
  return [h("div.columns", {}, latencyCard(latency, shards), coresCard(shards, queues))];
}

async function unmonitored() {
  return [
    busiestCard(await fetchBusiest()),
    note("Latency, cores, memory and disk are shown to users with the monitoring tag."),
  ];
}
