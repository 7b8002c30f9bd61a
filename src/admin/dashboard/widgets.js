// The pieces that pages are made of.

/** @import { Content, View } from "./dom.js" */
/** @import { Declared, Table } from "./types.js" */
import { h, valueOf } from "./dom.js";
import { count, field, visible } from "./format.js";
import { adjust, href, parameter } from "./place.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Content | Content[]} cell
 * @property {boolean} [figure] Aligned to the right, and sorted from the largest.
 * @property {string} [sort] The API's field to sort by.
 */

/** @param {Content} title @param {Content[]} beside @param {Content[]} actions */
export function heading(title, beside, actions) {
  return h("div.heading", {}, h("h1", {}, title), beside, h("div.tools", {}, actions));
}

/** @param {string} title @param {Content[]} tools @param {...(Content | Content[])} body */
export function card(title, tools, ...body) {
  const head = h("header", {}, h("h2", {}, title), h("div.tools", {}, tools));
  return h("section.card", { "aria-label": title }, head, ...body);
}

/** @param {[label: string, value: string, note?: string][]} figures */
export function tiles(figures) {
  const each = figures.map(([label, value, note]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value, h("small", {}, note))),
  );
  return h("dl.tiles", {}, each);
}

/** @param {string} text */
export function note(text) {
  return h("p.note", {}, text);
}

/** @param {string} label @param {() => void} onclick @param {string} [style] */
export function button(label, onclick, style) {
  return h("button", { type: "button", class: style, onclick }, label);
}

/**
 * A menu that sets a parameter of the page, and starts its list from the top.
 * @param {string} label @param {string} name @param {string[][]} options Values and their labels.
 */
export function chooser(label, name, options) {
  /** @param {Event} event */
  const onchange = (event) => adjust({ [name]: valueOf(event), page: "" });
  const each = options.map(([value, text]) => h("option", { key: value, value }, visible(text)));
  return h("select", { "aria-label": label, value: parameter(name), onchange }, each);
}

/** Text that somebody else chose. @param {string} text */
export function name(text) {
  return h("bdi.name", { title: visible(text) }, visible(text));
}

/** A link to the page of one object. @param {string} page @param {{name: string, vhost?: string}} to */
export function link(page, to) {
  const address = href(page, { vhost: to.vhost ?? "", name: to.name });
  return h("a", { href: address }, to.name === "" ? h("em", {}, "default") : name(to.name));
}

/** @param {string} text @param {string} [style] */
export function badge(text, style) {
  return h("span.badge", { class: style }, visible(text));
}

/** A count that steps back when it is zero. */
export function figure(value = 0, show = count) {
  return h("span", { class: value === 0 && "faint" }, show(value));
}

/** How a queue or an exchange was declared. @param {Declared} object */
export function features(object) {
  return [
    badge(object.type),
    badge(object.durable ? "durable" : "transient"),
    object.auto_delete && badge("auto-delete"),
    object.exclusive && badge("exclusive"),
    object.internal && badge("internal"),
    object.policy ? badge(`policy ${object.policy}`, "accent") : null,
  ];
}

/** @param {Table} fields @param {string} empty */
export function facts(fields, empty) {
  const each = Object.entries(fields).map(([key, value]) =>
    h("div", { key }, h("dt", {}, visible(key)), h("dd", {}, field(value))),
  );
  return each.length ? h("dl.facts", {}, each) : note(empty);
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => unknown} identify
 * @param {string} empty
 * @param {(column: Column<Row>) => View} head
 */
export function table(columns, rows, identify, empty, head = plainHead) {
  if (rows.length === 0) return note(empty);
  const body = rows.map((row) => {
    const cells = columns.map(({ figure, cell }) =>
      h("td", { class: figure && "figure" }, cell(row)),
    );
    return h("tr", { key: JSON.stringify(identify(row)) }, cells);
  });
  const titles = h("thead", {}, h("tr", {}, columns.map(head)));
  return h("div.scroll", {}, h("table", {}, titles, h("tbody", {}, body)));
}

/** @param {{title: string, figure?: boolean}} column */
export function plainHead({ title, figure }) {
  return h("th", { class: figure && "figure" }, title);
}
