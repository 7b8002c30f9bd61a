// The load on each shard, and the queues that cause it.

/** @import { Paged, Queue, Shard } from "../types.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, counted } from "../format.js";
import { rate } from "../rates.js";
import { card, link, table } from "../widgets.js";
import { QUEUE_COLUMNS } from "./queues.js";

const BUSIEST_QUEUES = 100;
/** Shared between the shards, of which each lists at least one. */
const LISTED_QUEUES = 20;
const HIGH_LOAD = 0.85;

/** @param {Queue} queue */
function traffic(queue) {
  return rate(queue, "publish") + rate(queue, "deliver_get");
}

/** The queues that move the most messages, in or out, busiest first. */
export async function fetchBusiest() {
  /** @type {Paged<Queue>[]} */
  const pages = await Promise.all(
    ["publish", "deliver_get"].map((event) => {
      const sort = `message_stats.${event}_details.rate`;
      return get(["queues"], { page: 1, page_size: BUSIEST_QUEUES, sort, sort_reverse: true });
    }),
  );
  const moving = pages.flatMap(({ items }) => items).filter((queue) => traffic(queue) > 0);
  const distinct = new Map(moving.map((queue) => [identify(queue), queue]));
  // Rounded, so that queues of about the same traffic do not keep swapping places.
  /** @param {Queue} queue */
  const rank = (queue) => Number(traffic(queue).toPrecision(2));
  return [...distinct.values()].sort(
    (one, other) => rank(other) - rank(one) || one.name.localeCompare(other.name),
  );
}

/** @param {Queue} queue */
function identify({ vhost, name }) {
  return JSON.stringify([vhost, name]);
}

/** @param {Queue[]} busiest */
export function busiestCard(busiest) {
  const rows = busiest.slice(0, LISTED_QUEUES);
  return card(
    "Busiest queues",
    [],
    table(QUEUE_COLUMNS, rows, identify, "No messages are moving."),
  );
}

/** @param {Shard[]} shards @param {Queue[]} busiest */
export function coresCard(shards, busiest) {
  const listed = Math.ceil(LISTED_QUEUES / shards.length);
  const each = shards.map((shard) =>
    core(shard, busiest.filter((queue) => queue.shard === shard.shard).slice(0, listed)),
  );
  const caption = h("span.faint", {}, "with its busiest queues, in messages in and out a second");
  return card("Load per core", [caption], h("div.cores", {}, each));
}

/** @param {Shard} shard @param {Queue[]} queues */
function core(shard, queues) {
  const percent = Math.round(shard.load * 100);
  const cpu = shard.cpu !== null && h("span.faint", {}, `CPU ${shard.cpu}`);
  const holdings = [
    counted(shard.queues, "queue"),
    counted(shard.connections, "connection"),
    `${bytes(shard.disk_bytes)} on disk`,
  ];
  const rows = queues.map((queue) => {
    const share = `--share: ${(100 * traffic(queue)) / traffic(queues[0])}%`;
    return h(
      "li",
      { key: identify(queue), style: share },
      link("queue", queue),
      count(traffic(queue)),
    );
  });
  return h(
    "div.core",
    {},
    h("h3", {}, `Shard ${shard.shard}`, cpu, h("b", {}, `${percent}%`)),
    h(
      "div.meter",
      { class: shard.load >= HIGH_LOAD && "high" },
      h("i", { style: `width: ${percent}%` }),
    ),
    h("p.faint", {}, holdings.join(" · ")),
    h("ol", {}, rows),
  );
}
