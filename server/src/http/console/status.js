// The state of the whole database, which every page shares, with rates from its recent samples.

import { card, count, duration, h, meter, table } from "./dom.js";
import { poll, records } from "./sql.js";

const HISTORY = 60;
/** Rates are averages over this many samples, so that they can be read. */
const SMOOTHING = 3;

const link = "schema, name, state, extract(epoch FROM lag) AS lag, backlog, last_error";
const QUERIES = [
  "SELECT *, freshet.current_commit() AS commit, current_user AS role FROM freshet.memory",
  "TABLE freshet.relations",
  `SELECT ${link}, state_bytes FROM freshet.views`,
  `SELECT ${link}, connector, errors FROM freshet.sources`,
  `SELECT ${link}, connector, commit FROM freshet.sinks`,
  "SELECT *, extract(epoch FROM clock_timestamp() - started_at) AS age FROM freshet.progress",
  "SELECT state, extract(epoch FROM lag) AS lag, last_error FROM freshet.persistence",
  "TABLE freshet.nodes",
];

const samples = [];

export async function readStatus() {
  const [[server], all, views, sources, sinks, tasks, [copy], nodes] = await records(QUERIES, poll());
  const key = ({ schema, name }) => JSON.stringify([schema, name]);
  const states = new Map([...views, ...sources, ...sinks].map((row) => [key(row), row]));
  const relations = new Map();
  for (const row of all.sort((a, b) => a.oid - b.oid)) {
    const label = row.schema === "public" ? row.name : `${row.schema}.${row.name}`;
    const relation = { ...row, ...states.get(key(row)), label, inputs: row.inputs.match(/\d+/g) ?? [] };
    relation.isFailing = ["error", "paused", "retrying"].includes(relation.state);
    relation.size = row.bytes && Number(row.bytes) + Number(relation.state_bytes ?? 0);
    relations.set(row.oid, relation);
  }
  samples.push({ time: performance.now() / 1000, server, relations });
  samples.splice(0, samples.length - HISTORY - SMOOTHING);
  for (const relation of relations.values()) {
    relation.rate = rateAt(samples.length - 1, counter(relation.oid, "changes"));
    relation.busy = rateAt(samples.length - 1, counter(relation.oid, "seconds"));
    relation.cause = causeOf(relation, relations);
  }
  for (const relation of relations.values()) {
    while (relation.cause?.cause) relation.cause = relation.cause.cause;
  }
  return { server, relations, tasks, copy, nodes };
}

/** A view further up whose error this one only repeats, if there is one. */
function causeOf(relation, relations) {
  if (relation.kind !== "materialized view" || !relation.isFailing) return null;
  // The set grows as it is read.
  const above = new Set([relation]);
  for (const { inputs } of above) inputs.forEach((oid) => relations.has(oid) && above.add(relations.get(oid)));
  const repeats = (it) => it.kind === relation.kind && it.isFailing && it.last_error === relation.last_error;
  return [...above].slice(1).find(repeats) ?? null;
}

export const counter = (oid, name) => (sample) => sample.relations.get(oid)?.[name];

/** Per second, oldest first, of what `read` takes from a sample. */
export const rates = (read) => samples.map((_, at) => rateAt(at, read)).filter((it) => it !== null);

function rateAt(at, read) {
  const [from, to] = [samples[Math.max(0, at - SMOOTHING)], samples[at]];
  if (from === to || read(from) == null || read(to) == null) return null;
  return Math.max(0, (read(to) - read(from)) / (to.time - from.time));
}

export const linkTo = ({ oid, label }) => h("a", { key: oid, href: `#/relation/${oid}` }, label);

export function badge({ state, isFailing, cause }) {
  if (cause) return h("span.badge.busy", "input fails");
  const is = isFailing ? "bad" : ["live", "running", "up"].includes(state) ? "good" : "busy";
  return state && h("span.badge", { is }, state);
}

export const progress = ({ tasks }) =>
  tasks.length > 0 &&
  card(
    "In progress",
    null,
    table(
      [
        ["Work", (task) => task.task],
        ["Relation", (task) => task.relation],
        ["Stage", (task) => task.stage && `${task.stage} of ${task.stages}`, "number"],
        ["", (task) => meter(task.total && task.done > 0 ? task.done / task.total : null), "wide"],
        ["Done", (task) => `${count(task.done)}${task.total ? ` of ${count(task.total)}` : ""} rows`, "number"],
        ["For", (task) => duration(task.age), "number"],
      ],
      tasks,
    ),
  );
