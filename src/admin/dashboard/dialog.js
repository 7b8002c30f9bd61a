// Forms that change the broker. Each opens over the page, which goes on refreshing behind it.

/** @import { Content, Props } from "./dom.js" */
/** @import { Session, Table } from "./types.js" */
import { reasonOf } from "./api.js";
import { h, patch, submitted } from "./dom.js";
import { visible } from "./format.js";
import { parameter } from "./place.js";
import { button } from "./widgets.js";

/**
 * @param {object} form
 * @param {string} form.title
 * @param {Content[]} form.fields
 * @param {string} form.verb
 * @param {boolean} [form.destroys]
 * @param {(values: Record<string, string>) => Promise<Content[] | void>} form.submit
 *   If it gives something to show, the form stays open.
 */
export function ask({ title, fields, verb, destroys, submit }) {
  const dialog = document.createElement("dialog");
  let busy = false;
  /** @param {Event} event */
  const onsubmit = async (event) => {
    const values = submitted(event);
    if (busy) return;
    busy = true;
    try {
      const outcome = await submit(values);
      if (outcome) show(outcome);
      else dialog.close();
      dispatchEvent(new Event("brokerchange"));
    } catch (error) {
      show([h("p.error", { role: "alert" }, visible(reasonOf(error)))]);
    }
    busy = false;
  };
  /** @param {Content[]} outcome */
  const show = (outcome) => {
    const go = h("button", { class: destroys ? "danger solid" : "solid" }, verb);
    const buttons = h(
      "footer",
      {},
      button("Close", () => dialog.close()),
      go,
    );
    const result = h("div.outcome", { "aria-live": "polite" }, outcome);
    patch(dialog, [h("form", { onsubmit }, h("h2", {}, title), fields, result, buttons)]);
  };
  show([]);
  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * A button that asks before it destroys something.
 * @param {string} verb @param {string} subject @param {string} consequence
 * @param {() => Promise<void>} submit
 */
export function destroyer(verb, subject, consequence, submit) {
  const title = `${verb} ${visible(subject)}?`;
  const fields = [h("p", {}, consequence)];
  return button(verb, () => ask({ title, fields, verb, destroys: true, submit }), "danger");
}

/** @param {string} label @param {string} name @param {Props} props */
export function input(label, name, props = {}) {
  const field = h("input", { name, autocomplete: "off", spellcheck: "false", ...props });
  return h("label", {}, label, field);
}

/** @param {string} label @param {string} name @param {Props} props */
export function textarea(label, name, props = {}) {
  return h("label", {}, label, h("textarea", { name, rows: 2, spellcheck: "false", ...props }));
}

/** @param {string} label @param {string} name @param {string[]} options */
export function select(label, name, options, value = options[0]) {
  const each = options.map((option) => h("option", { value: option }, visible(option)));
  return h("label", {}, label, h("select", { name, value }, each));
}

/** Its name is among the values only if it is ticked. @param {string} label @param {string} name */
export function checkbox(label, name, checked = false) {
  return h("label.check", {}, h("input", { type: "checkbox", name, checked }), label);
}

/** @param {Session} session */
export function vhostField({ vhosts }) {
  return select("Virtual host", "vhost", vhosts, parameter("only") || vhosts[0]);
}

/** A field for `parseTable`. @param {string} label @param {string} example @param {Props} props */
export function tableField(label, example, props = {}) {
  return textarea(label, label.toLowerCase(), {
    placeholder: `${example}, one to a line`,
    ...props,
  });
}

/**
 * Lines of `key=value`. A value is JSON if it reads as JSON, and otherwise text.
 * @param {string} text
 * @returns {Table}
 */
export function parseTable(text) {
  const lines = text.split("\n").filter((line) => line.trim() !== "");
  return Object.fromEntries(lines.map(parsePair));
}

/** @param {string} line @returns {[string, unknown]} */
function parsePair(line) {
  const equals = line.indexOf("=");
  if (equals < 1) throw new Error(`"${line}" should look like key=value.`);
  const [key, value] = [line.slice(0, equals).trim(), line.slice(equals + 1).trim()];
  try {
    return [key, JSON.parse(value)];
  } catch {
    return [key, value];
  }
}
