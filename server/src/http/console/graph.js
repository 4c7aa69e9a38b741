// The graph from tables and sources, through views, to sinks, laid out in columns.

import { bytes, count, duration, h, percent, plural } from "./dom.js";
import { badge } from "./status.js";

const [WIDTH, HEIGHT, COLUMN_GAP, ROW_GAP] = [224, 84, 72, 20];

export function graph(relations) {
  const columns = arrange(relations);
  const extent = (column) => column.reduce((sum, node) => sum + node.height + ROW_GAP, -ROW_GAP);
  const [width, height] = [columns.length * (WIDTH + COLUMN_GAP) - COLUMN_GAP, Math.max(...columns.map(extent))];
  columns.forEach((column, at) => {
    // Next to its inputs, so that few edges cross.
    const pull = ({ inputs }) => inputs.reduce((sum, input) => sum + input.y, 0) / inputs.length;
    column.sort((a, b) => (a.inputs.length ? pull(a) : 1e9) - (b.inputs.length ? pull(b) : 1e9));
    let top = (height - extent(column)) / 2;
    for (const node of column) {
      Object.assign(node, { x: at * (WIDTH + COLUMN_GAP), y: top + node.height / 2 });
      top += node.height + ROW_GAP;
    }
  });
  const nodes = columns.flat();
  const edges = nodes.flatMap((node) => node.inputs.map((input) => edge(input, node)));
  const boxes = nodes.filter((node) => node.height).map(box);
  const style = { width: `${width}px`, height: `${height}px` };
  return h("div.scroll.canvas", h("div.graph", { style }, h("svg", { width, height }, edges), boxes));
}

/** An edge that skips a column gets a node without height there, and so passes between the boxes. */
function arrange(relations) {
  const nodes = new Map(relations.map((relation) => [relation.oid, { relation, height: HEIGHT }]));
  for (const node of nodes.values()) {
    node.inputs = node.relation.inputs.map((oid) => nodes.get(oid)).filter(Boolean);
  }
  const depth = (node) => (node.depth ??= Math.max(-1, ...node.inputs.map(depth)) + 1);
  nodes.forEach(depth);
  for (const node of nodes.values()) {
    const readers = [...nodes.values()].filter((other) => other.inputs.includes(node));
    if (!node.inputs.length && readers.length) node.depth = Math.min(...readers.map(depth)) - 1;
  }
  const columns = [];
  const place = (node) => ((columns[node.depth] ??= []).push(node), node);
  const reach = (input, wanted) =>
    input.depth === wanted
      ? input
      : reach((input.next ??= place({ ...input, height: 0, depth: input.depth + 1, inputs: [input] })), wanted);
  nodes.forEach(place);
  nodes.forEach((node) => (node.inputs = node.inputs.map((input) => reach(input, node.depth - 1))));
  return columns.filter(Boolean);
}

function edge(from, to) {
  const [start, middle] = [from.x + WIDTH, from.x + WIDTH + COLUMN_GAP / 2];
  const onward = to.height ? "" : `h${WIDTH}`;
  const d = `M${start},${from.y}C${middle},${from.y} ${middle},${to.y} ${to.x},${to.y}${onward}`;
  return h("path", { d, is: from.relation.rate > 0 && "flowing" });
}

function box({ relation, x, y }) {
  const { oid, kind, label, connector, rows, size, rate, busy, lag, backlog, isFailing, cause } = relation;
  const style = { left: `${x}px`, top: `${y - HEIGHT / 2}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` };
  const holds = size !== null ? `${plural(rows, "row")} · ${bytes(size)}` : kind === "view" && "computed when read";
  const does = [
    rate !== null && `${count(rate)} changes/s`,
    lag > 0 ? `${duration(lag)} behind` : busy !== null && `${percent(busy)} busy`,
  ];
  const is = [kind.replace(" ", "-"), isFailing && !cause && "failing"];
  return h(
    "a.node",
    { key: oid, href: `#/relation/${oid}`, title: `${kind} ${label}`, style, is },
    h("strong", label),
    badge(relation),
    h("span", connector ? `${connector} ${kind} · ` : "", holds || `backlog ${count(backlog)}`),
    h("span", does.filter(Boolean).join(" · ")),
  );
}
