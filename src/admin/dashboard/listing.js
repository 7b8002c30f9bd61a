// A table that the broker searches, sorts and pages, so that its cost here is one page of rows.

/** @import { Content } from "./dom.js" */
/** @import { Paged } from "./types.js" */
/** @import { Column } from "./widgets.js" */
import { get, refusedWith } from "./api.js";
import { h, valueOf } from "./dom.js";
import { count } from "./format.js";
import { adjust, parameter } from "./place.js";
import { card, name, plainHead, table } from "./widgets.js";

const PAGE_ROWS = 50;

/** @type {Column<{vhost: string}>} */
export const VHOST_COLUMN = {
  title: "Virtual host",
  sort: "vhost",
  cell: (row) => name(row.vhost),
};

/** @type {Column<{shard: number}>} */
export const SHARD_COLUMN = {
  title: "Shard",
  sort: "shard",
  figure: true,
  cell: (row) => row.shard,
};

/** The path of a collection, within the chosen virtual host if there is one. @param {string} kind */
export function scoped(kind) {
  const vhost = parameter("only");
  if (vhost === "") return [kind];
  return kind === "connections" ? ["vhosts", vhost, kind] : [kind, vhost];
}

/**
 * @template Row
 * @param {object} list
 * @param {string} list.title
 * @param {string[]} list.path
 * @param {Column<Row>[]} list.columns
 * @param {(row: Row) => unknown} list.identify
 * @param {Content} [list.action]
 */
export async function listing({ title, path, columns, identify, action }) {
  /** @type {Paged<Row>} */
  const found = await fetchPage(path, Number(parameter("page")) || 1);
  const kind = title.toLowerCase();
  const search = h("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": `Search ${kind}`,
    value: parameter("search"),
    oninput: (event) => adjust({ search: valueOf(event), page: "" }),
  });
  const empty = parameter("search") ? `No ${kind} match.` : `No ${kind}.`;
  const rows = table(columns, found.items, identify, empty, sortingHead);
  return card(title, [search, action], rows, found.page_count > 1 && pager(found));
}

/** @template Row @param {string[]} path @param {number} page @returns {Promise<Paged<Row>>} */
async function fetchPage(path, page) {
  const [search, sort] = [parameter("search"), parameter("sort")];
  const order = sort && { sort, sort_reverse: parameter("order") === "descending" };
  try {
    return await get(path, {
      page,
      page_size: PAGE_ROWS,
      ...(search && { name: search }),
      ...order,
    });
  } catch (error) {
    // The list has shrunk, and this page is gone.
    if (page !== 1 && refusedWith(error, 400)) return fetchPage(path, 1);
    throw error;
  }
}

/** @param {{title: string, figure?: boolean, sort?: string}} column */
function sortingHead(column) {
  const { title, figure, sort } = column;
  if (sort === undefined) return plainHead(column);
  const current = parameter("sort") === sort && parameter("order");
  const descend = current ? current === "ascending" : figure;
  const onclick = () => adjust({ sort, order: descend ? "descending" : "ascending", page: "" });
  const control = h("button", { type: "button", onclick }, title);
  return h("th", { class: figure && "figure", "aria-sort": current }, control);
}

/** @param {Paged<unknown>} found */
function pager({ items, page, page_count, filtered_count }) {
  const before = (page - 1) * PAGE_ROWS;
  const range = `${count(before + 1)}–${count(before + items.length)} of ${count(filtered_count)}`;
  /** @param {string} label @param {number} to */
  const turn = (label, to) => {
    const disabled = to < 1 || to > page_count;
    return h("button", { disabled, onclick: () => adjust({ page: String(to) }) }, label);
  };
  return h("footer", {}, range, turn("Previous", page - 1), turn("Next", page + 1));
}
