// Builds elements and spells figures. A string only ever becomes a text node, never markup.

const SVG_TAGS = new Set(["svg", "path"]);
/** A value with more characters may wrap. */
const SHORT_TEXT = 32;

/**
 * `h("td.number", { title }, ...children)`. Children that are null or false are left out. An element
 * with a `key` stands for one thing among its siblings, and `show` never turns it into another.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (children[0]?.constructor === Object) {
    const { style, is, key, ...attributes } = children.shift();
    if (key != null) element.dataset.key = key;
    Object.assign(element.style, style);
    classes.push(...[is].flat().filter(Boolean));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((it) => it != null && it !== false);

const keyOf = (node) => node.dataset?.key;

/** Changes only what differs, so that focus, selection and transitions outlast an update. */
export function show(parent, ...children) {
  const wanted = present(children).map((it) => (it instanceof Node ? it : new Text(it)));
  const [keys, keyed, focused] = [new Set(wanted.map(keyOf)), new Map(), document.activeElement];
  for (const old of [...parent.children].filter(keyOf)) {
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  let place = parent.firstChild;
  for (const next of wanted) {
    const old = keyOf(next) ? keyed.get(keyOf(next)) : place && !keyOf(place) ? place : null;
    if (old && old === place) place = place.nextSibling;
    else parent.insertBefore(old ?? next, place);
    if (!old) continue;
    if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old instanceof Text) old.data === next.data || (old.data = next.data);
    else update(old, next);
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  // An element that is moved loses the focus.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function update(old, next) {
  for (const name of old.getAttributeNames()) next.hasAttribute(name) || old.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The page's policy forbids the attribute, and allows the property.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  show(old, [...next.childNodes]);
}

export const card = (title, note, ...body) =>
  h("section.card", h("div.title", h("h2", title), h("span.quiet", note)), body);

export const tile = (label, value, ...more) =>
  h("div.card.tile", h("span.quiet", label), h("strong", value), more);

export const empty = (...text) => h("p.empty", text);

/** A column is `[heading, cell, class]`, where `cell` gives a row's contents. `key` tells rows apart. */
export function table(columns, rows, key = () => null) {
  const line = (row) => h("tr", { key: key(row) }, columns.map(([, cell, is]) => h("td", { is }, cell(row))));
  const head = h("thead", h("tr", columns.map(([heading, , is]) => h("th", { is }, heading))));
  return h("div.scroll", h("table", head, h("tbody", rows.map(line))));
}

export const isNumeric = ({ type }) => /^(smallint|integer|bigint|real|double|numeric)[^[]*$/.test(type);

/** The result of a query. `mark` gives a further class for a cell. */
export function grid(columns, rows, mark = () => null) {
  const kinds = columns.map((column) => isNumeric(column) && "number");
  const heading = ({ name, type }, at) => h("th", { is: kinds[at], title: type }, name);
  const text = (value) => (value?.length > SHORT_TEXT ? h("div.long", value) : (value ?? "NULL"));
  const line = (row) =>
    row.map((value, at) =>
      h("td", { is: [kinds[at], value === null && "null", mark(row, at)] }, text(value)),
    );
  const body = h("tbody", rows.map((row) => h("tr", line(row))));
  return h("div.scroll", h("table.data", h("thead", h("tr", columns.map(heading))), body));
}

/** An error, and perhaps the `place` that it is about. */
export function problem({ code, message, detail, hint }, place) {
  const lines = [code ? `${message} (${code})` : message, place, detail, hint].filter(Boolean);
  return h("p.problem", { role: "alert" }, lines.map((line, at) => [at > 0 && "\n", line]));
}

export const meter = (share) =>
  h("span.meter", { is: share === null && "endless" }, h("span", { style: { width: `${100 * (share ?? 0.3)}%` } }));

const NONE = "–";
const digits = (number) => number.toLocaleString("en", { maximumFractionDigits: number < 10 ? 1 : 0 });

export const count = (number) => (number == null ? NONE : digits(Number(number)));

export const plural = (number, noun) => `${count(number)} ${noun}${Number(number) === 1 ? "" : "s"}`;

export function bytes(number) {
  if (number == null) return NONE;
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, number)) / 10));
  return `${digits(number / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [Infinity, "s"];
  return `${digits(seconds / size)} ${unit}`;
}

export const clock = (date) => date.toLocaleTimeString();

export const percent = (share) =>
  share == null ? NONE : share > 0 && share < 0.001 ? "<0.1%" : `${digits(100 * share)}%`;
