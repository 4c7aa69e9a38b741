// The first page: totals, trouble, the graph, and what each relation costs.

import { line } from "./chart.js";
import { bytes, card, count, duration, empty, h, percent, show, table, tile } from "./dom.js";
import { graph } from "./graph.js";
import { badge, linkTo, progress, rates } from "./status.js";

const [MAX_BOXES, MAX_DEAREST, MAX_LINES, MAX_TROUBLES] = [40, 8, 500, 20];
const KINDS = ["table", "source", "materialized view", "view", "sink"];

/** The fourth of each is the field to sort by. */
const COLUMNS = [
  ["Name", linkTo, null, "label"],
  ["Kind", (it) => it.kind, null, "kind"],
  ["State", badge, null, "state"],
  ["Rows", (it) => count(it.rows), "number", "rows"],
  ["Size", (it) => bytes(it.bytes), "number", "bytes"],
  ["Operator state", (it) => bytes(it.state_bytes), "number", "state_bytes"],
  ["Changes/s", (it) => count(it.rate), "number", "rate"],
  ["Busy", (it) => percent(it.busy), "number", "busy"],
  ["Total time", (it) => duration(it.seconds), "number", "seconds"],
  ["Lag", (it) => duration(it.lag), "number", "lag"],
];
const DEAREST_FIRST = { field: "seconds", isDescending: true };

const NODE_COLUMNS = [
  ["Node", (it) => it.node, "number"],
  ["Address", (it) => it.address, "wide"],
  ["State", (it) => badge({ ...it, isFailing: it.state === "down" })],
  ["Size", (it) => bytes(it.state_bytes), "number"],
  ["Of the mean", (it) => percent(it.skew), "number"],
  ["Requests", (it) => count(it.requests), "number"],
];

export function overview(main) {
  const [top, picture, list] = [h("div.stack"), h("div"), h("div.stack")];
  const filter = h("input", { type: "search", placeholder: "Filter by name", "aria-label": "Filter by name" });
  const legend = h("span.legend", KINDS.map((kind) => h("span", { is: kind.replace(" ", "-") }, kind)));
  main.append(top, card("Dataflow", [legend, filter], picture), list);
  let [latest, order] = [null, DEAREST_FIRST];
  filter.addEventListener("input", () => draw(latest));
  list.addEventListener("click", ({ target }) => {
    const field = target.closest("th button")?.value;
    if (!field) return;
    order = { field, isDescending: field === order.field ? !order.isDescending : isNumber(field) };
    draw(latest);
  });

  function draw(status) {
    latest = status;
    const all = [...status.relations.values()];
    const found = all.filter(({ label }) => label.toLowerCase().includes(filter.value.toLowerCase()));
    show(top, totals(status, all), trouble(status, all), progress(status));
    show(picture, drawing(found, all));
    show(list, found.length > 0 && costs(found, order), cluster(status));
  }
  return draw;
}

function drawing(found, all) {
  if (!all.length) return empty("There are no tables yet. ", h("a", { href: "#/sql" }, "Create one, and a view of it."));
  if (!found.length) return empty("Nothing has such a name.");
  const withInputs = (some) => new Set(some.flatMap(({ oid, inputs }) => [oid, ...inputs]));
  const [wanted, named] = [withInputs(found), new Set(found.map(({ oid }) => oid))];
  const near = all.filter(({ oid, inputs }) => wanted.has(oid) || inputs.some((it) => named.has(it)));
  if (near.length <= MAX_BOXES) return graph(near);
  const dearest = withInputs(sorted(found, DEAREST_FIRST).slice(0, MAX_DEAREST));
  const shown = all.filter(({ oid }) => dearest.has(oid)).slice(0, MAX_BOXES);
  return [empty("There are too many to draw. These cost the most; filter to see others."), graph(shown)];
}

const cluster = ({ nodes }) => nodes.length > 0 && card("Cluster", null, table(NODE_COLUMNS, nodes));

const isNumber = (field) => COLUMNS.some(([, , is, own]) => own === field && is === "number");

/** Those without the field come last, in either direction. */
function sorted(relations, { field, isDescending }) {
  const compare = isNumber(field) ? (a, b) => a - b : (a, b) => a.localeCompare(b);
  const known = relations.filter((it) => it[field] != null);
  known.sort((a, b) => (isDescending ? -1 : 1) * compare(a[field], b[field]));
  return [...known, ...relations.filter((it) => it[field] == null)];
}

function costs(relations, order) {
  const arrow = h("span", { role: "img", "aria-label": order.isDescending ? "descending" : "ascending" }, order.isDescending ? " ↓" : " ↑");
  const sortable = ([heading, cell, is, field]) => [h("button", { value: field }, heading, field === order.field && arrow), cell, is];
  const note = "Busy is the share of time spent keeping a view current. Shared stages count for each view.";
  return card(
    "Costs",
    note,
    table(COLUMNS.map(sortable), sorted(relations, order).slice(0, MAX_LINES), ({ oid }) => oid),
    relations.length > MAX_LINES && empty(`These are the first ${MAX_LINES} of ${count(relations.length)}.`),
  );
}

function totals({ server }, all) {
  const isInput = ({ kind }) => kind === "table" || kind === "source";
  const inputs = ({ relations }) => [...relations.values()].filter(isInput);
  const commits = rates((sample) => sample.server.commit);
  const changes = rates((sample) => inputs(sample).reduce((sum, it) => sum + Number(it.changes), 0));
  const views = all.filter(({ kind }) => kind === "materialized view");
  const failing = views.filter(({ isFailing }) => isFailing).length;
  const spilled = server.spilled_bytes > 0 ? `, and ${bytes(server.spilled_bytes)} spilled` : "";
  return h(
    "div.tiles",
    tile("Commits/s", count(commits.at(-1)), line(commits)),
    tile("Changes/s to tables", count(changes.at(-1)), line(changes)),
    tile("Materialized views", count(views.length), failing > 0 && h("span.badge.bad", `${count(failing)} failing`)),
    tile("Memory", bytes(server.resident_bytes), h("span.quiet", server.limit_bytes && `of ${bytes(server.limit_bytes)}${spilled}`)),
  );
}

function trouble({ copy, nodes }, all) {
  const why = (it) => {
    if (!it.isFailing) return `Unreadable records: ${count(it.errors)}`;
    const others = all.filter(({ cause }) => cause === it).map((other, at) => [at > 0 && ", ", linkTo(other)]);
    return [it.last_error ?? it.state, others.length > 0 && ["\nThese fail because it does: ", others]];
  };
  const lines = all.filter((it) => (it.isFailing && !it.cause) || it.errors > 0).map((it) => [linkTo(it), why(it)]);
  if (copy?.last_error) lines.push(["The remote copy", copy.last_error]);
  for (const { address, last_error } of nodes.filter(({ state }) => state === "down")) lines.push([address, last_error]);
  const item = ([what, why]) => h("p.problem", h("strong", what), " ", why);
  const note = lines.length > MAX_TROUBLES && `the first ${MAX_TROUBLES} of ${count(lines.length)}`;
  return lines.length > 0 && card("Needs attention", note, lines.slice(0, MAX_TROUBLES).map(item));
}
