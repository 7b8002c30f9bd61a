// Line charts. The lines are SVG stretched to fit, and the labels HTML, which stays sharp.

import { h } from "./dom.js";
import { duration, nanos, short } from "./format.js";

/** @typedef {[x: number, y: number]} Point */
/** @typedef {[position: number, label: string]} Tick A position runs from 0 to 1. */
/** @typedef {{color: number, runs: Point[][]}} Line A line is broken between its runs. */

const PERCENTILE_LABELS = ["0", "90%", "99%", "99.9%", "99.99%"];

/**
 * Values over the last `spanMillis`. A point's x is its age.
 * @param {string} label @param {Line[]} lines @param {number} spanMillis
 */
export function timeChart(label, lines, spanMillis) {
  const highest = Math.max(4, ...lines.flatMap(({ runs }) => runs.flat().map(([, y]) => y)));
  const magnitude = 10 ** Math.floor(Math.log10(highest / 4));
  const step = magnitude * ([1, 2, 5].find((factor) => factor * magnitude * 4 >= highest) ?? 10);
  const steps = Math.ceil(highest / step);
  return chart(label, lines, {
    place: ([age, value]) => [1 - age / spanMillis, value / (steps * step)],
    across: ticks(4, (index) =>
      index === 4 ? "now" : `−${duration(spanMillis * (1 - index / 4))}`,
    ),
    up: ticks(steps, (index) => short(index * step)),
    filled: true,
  });
}

/**
 * Nanoseconds by quantile, with both axes logarithmic so that the tail gets room.
 * @param {string} label @param {Line[]} lines
 */
export function percentileChart(label, lines) {
  const nines = PERCENTILE_LABELS.length - 1;
  /** @param {number} value */
  const decade = (value) => Math.log10(Math.max(value, 1000));
  const decades = lines.flatMap(({ runs }) => runs.flat().map(([, value]) => decade(value)));
  const lowest = Math.floor(Math.min(4, ...decades));
  const span = Math.ceil(Math.max(7, ...decades)) - lowest;
  return chart(label, lines, {
    place: ([quantile, value]) => [
      // Beyond the right edge, where the line is cut off.
      Math.min(-Math.log10(1 - quantile) / nines, 2),
      (decade(value) - lowest) / span,
    ],
    across: ticks(nines, (index) => PERCENTILE_LABELS[index]),
    up: ticks(span, (index) => nanos(10 ** (lowest + index))),
  });
}

/** A line's colour and name, for a legend. @param {number} color @param {string} label */
export function swatch(color, label) {
  return h(`span.swatch.color-${color}`, {}, label);
}

/** @param {number} steps @param {(index: number) => string} label @returns {Tick[]} */
function ticks(steps, label) {
  return Array.from({ length: steps + 1 }, (_, index) => [index / steps, label(index)]);
}

/**
 * @param {string} label
 * @param {Line[]} lines
 * @param {{place: (point: Point) => Point, across: Tick[], up: Tick[], filled?: boolean}} axes
 */
function chart(label, lines, { place, across, up, filled }) {
  /** @param {Point[]} run */
  const trace = (run) =>
    `M${run.map(([x, y]) => `${x.toFixed(4)},${(1 - y).toFixed(4)}`).join(" ")}`;
  /** @param {Point[]} run */
  const area = (run) => `${trace(run)}V1H${run[0][0].toFixed(4)}Z`;
  // The first line is drawn last, over any that coincide with it.
  const paths = lines.toReversed().flatMap(({ color, runs }) => {
    const placed = runs.map((run) => run.map(place));
    return [
      filled && color === 0 && h(`path.area.color-${color}`, { d: placed.map(area).join("") }),
      h(`path.line.color-${color}`, { d: placed.map(trace).join("") }),
    ];
  });
  return h(
    "div.chart",
    { role: "img", "aria-label": label },
    up.map(([y, text]) => h("div.level", { style: `bottom: ${y * 100}%` }, h("span", {}, text))),
    across.map(([x, text]) => h("span.mark", { style: `left: ${x * 100}%` }, text)),
    h("svg", { key: "lines", viewBox: "0 -0.01 1 1.02", preserveAspectRatio: "none" }, paths),
  );
}
