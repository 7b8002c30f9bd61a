// The recent past of rates and backlogs, as this tab saw it, and the charts of it.

/** @import { Point } from "./charts.js" */
/** @import { Backlog, MessageStats } from "./types.js" */
import { swatch, timeChart } from "./charts.js";
import { h } from "./dom.js";
import { card } from "./widgets.js";

/** @typedef {{at: number, values: Record<string, number | undefined>}} Sample */

/** The chart widens as its samples pile up. */
const SPANS_MILLIS = [12_000, 60_000, 120_000, 240_000, 720_000];
const LONGEST_MILLIS = Math.max(...SPANS_MILLIS);
/** After a longer silence the line is broken, because nobody was watching. */
const GAP_MILLIS = 20_000;

/** Events a second. @param {{message_stats?: MessageStats}} object @param {string} event */
export function rate(object, event) {
  return object.message_stats?.[`${event}_details`]?.rate ?? 0;
}

export class Trend {
  /** @type {Sample[]} */
  #samples = [];

  /** @param {{message_stats?: MessageStats}} object @param {Backlog} backlog */
  record(object, backlog = {}) {
    const at = Date.now();
    const values = {
      Published: rate(object, "publish"),
      Delivered: rate(object, "deliver_get"),
      Acknowledged: rate(object, "ack"),
      Ready: backlog.messages_ready,
      Unacknowledged: backlog.messages_unacknowledged,
    };
    this.#samples = this.#samples.filter((sample) => at - sample.at < LONGEST_MILLIS);
    this.#samples.push({ at, values });
  }

  cards() {
    return h(
      "div.columns",
      {},
      this.#card("Messages a second", ["Published", "Delivered", "Acknowledged"]),
      this.#card("Messages in queues", ["Ready", "Unacknowledged"]),
    );
  }

  /** @param {string} title @param {string[]} names */
  #card(title, names) {
    const now = this.#samples[this.#samples.length - 1].at;
    const spanMillis = SPANS_MILLIS.find((span) => span >= now - this.#samples[0].at);
    const lines = names.map((name, color) => ({ color, runs: this.#runs(name, now) }));
    const legend = names.map((name, color) => swatch(color, name));
    return card(title, legend, timeChart(title, lines, spanMillis ?? LONGEST_MILLIS));
  }

  /** @param {string} name @param {number} now */
  #runs(name, now) {
    /** @type {Point[][]} */
    const runs = [];
    let previous = -Infinity;
    for (const { at, values } of this.#samples) {
      if (at - previous > GAP_MILLIS) runs.push([]);
      runs[runs.length - 1].push([now - at, values[name] ?? 0]);
      previous = at;
    }
    return runs;
  }
}

/** The whole broker's, recorded whichever page is open. */
export const brokerTrend = new Trend();
