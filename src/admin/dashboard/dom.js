// Pages describe what to show, and `patch` changes only what differs, so that focus, selection and
// scrolling survive a refresh. A string can only ever become a text node or an attribute's value.

/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} Props */
/** @typedef {{tag: string, props: Props, children: Content[]}} View */
/** @typedef {View | string | number | false | null | undefined} Content */

const SVG_TAGS = new Set(["svg", "path"]);

/** @type {WeakMap<Node, {key: string, props: Props}>} */
const shown = new WeakMap();

/**
 * Describes an element. `selector` is a tag and its classes, such as `td.figure`. The prop `key`
 * tells siblings apart when they can change places.
 * @param {string} selector
 * @param {Props} props
 * @param {...(Content | Content[])} children
 * @returns {View}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: names || undefined }, children: children.flat() };
}

/**
 * Makes the children of `parent` match `contents`.
 * @param {Element} parent
 * @param {Content[]} contents
 */
export function patch(parent, contents) {
  const focused = document.activeElement;
  patchChildren(parent, contents);
  // Moving an element, as when rows change order, drops its focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/** @param {Element} parent @param {Content[]} contents */
function patchChildren(parent, contents) {
  const reusable = new Map([...parent.childNodes].map((node) => [shown.get(node)?.key, node]));
  /** @type {Set<Node>} */
  const wanted = new Set();
  contents.forEach((content, index) => {
    if (content === false || content === null || content === undefined) return;
    const key =
      typeof content === "object" ? `${content.tag} ${content.props.key ?? index}` : `${index}`;
    const node = reusable.get(key) ?? create(content);
    reusable.delete(key);
    update(node, key, content);
    wanted.add(node);
  });
  for (const node of [...parent.childNodes]) if (!wanted.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (next && node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {View | string | number} content @returns {Node} */
function create(content) {
  if (typeof content !== "object") return document.createTextNode("");
  return SVG_TAGS.has(content.tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", content.tag)
    : document.createElement(content.tag);
}

/** @param {Node} node @param {string} key @param {View | string | number} content */
function update(node, key, content) {
  if (typeof content !== "object") {
    if (node.nodeValue !== String(content)) node.nodeValue = String(content);
    shown.set(node, { key, props: {} });
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  const { props, children } = content;
  // Children first: a select needs its options before its value.
  patchChildren(element, children);
  const before = shown.get(node)?.props ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    if (name !== "key" && before[name] !== props[name]) assign(element, name, props[name]);
  }
  shown.set(node, { key, props });
}

/** @param {HTMLElement} element @param {string} name @param {Props[string]} value */
function assign(element, name, value) {
  if (name.startsWith("on")) {
    Reflect.set(element, name, value);
  } else if (name === "value") {
    // What is being typed is newer than the page that was drawn from it.
    if (!element.matches("input:focus, textarea:focus")) Reflect.set(element, name, value ?? "");
  } else if (name === "style") {
    // The content security policy forbids the attribute, but not this.
    element.style.cssText = String(value ?? "");
  } else if (value === undefined || value === false) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : String(value));
  }
}

/** The text in the field that an event came from. @param {Event} event */
export function valueOf(event) {
  return /** @type {HTMLInputElement} */ (event.target).value;
}

/**
 * Keeps a form from being sent by the browser, and gives its fields.
 * @param {Event} event
 * @returns {Record<string, string>}
 */
export function submitted(event) {
  event.preventDefault();
  const fields = new FormData(/** @type {HTMLFormElement} */ (event.target));
  return Object.fromEntries([...fields].map(([name, value]) => [name, String(value)]));
}
