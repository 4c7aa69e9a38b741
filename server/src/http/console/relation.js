// The page of one table, source, view or sink.

import { line } from "./chart.js";
import { bytes, card, count, duration, empty, h, meter, percent, problem, show, table, tile } from "./dom.js";
import { live } from "./live.js";
import { identifier, literal, poll, records, repeat } from "./sql.js";
import { badge, counter, linkTo, rates } from "./status.js";

const MAX_ERRORS = 100;

export function relationPage(main, signal, oid) {
  const [head, body] = [h("div.stack"), h("div.stack")];
  main.append(head, body);
  let [shown, parts] = [null, new AbortController()];
  return ({ relations }) => {
    const relation = relations.get(oid);
    show(head, relation ? heading(relation, relations) : empty("There is no such relation. It may have been dropped."));
    if (shown === (shown = relation?.label)) return;
    // Its queries name it, so they start again when it is renamed.
    parts.abort();
    parts = new AbortController();
    body.replaceChildren(...(relation ? contents(relation, relations, AbortSignal.any([signal, parts.signal])) : []));
  };
}

function heading(relation, relations) {
  const { oid, label, kind, connector, inputs, isFailing, last_error, cause } = relation;
  const list = (verb, all) => all.length > 0 && h("span", `${verb} `, all.map((it, at) => [at > 0 && ", ", linkTo(it)]));
  const readers = [...relations.values()].filter((other) => other.inputs.includes(oid));
  const isView = kind === "materialized view";
  return [
    h(
      "div.heading",
      h("h1", label),
      h("span.quiet", connector && `${connector} `, kind),
      badge(relation),
      h("span.neighbours", list("Reads", inputs.map((it) => relations.get(it)).filter(Boolean)), list("Feeds", readers)),
    ),
    cause && h("p.notice", "It fails because ", linkTo(cause), " does", last_error && `: ${last_error}`),
    !cause && isFailing && last_error && problem({ message: last_error }),
    h(
      "div.tiles",
      relation.rows && tile("Rows", count(relation.rows), h("span.quiet", bytes(relation.bytes))),
      relation.changes && tile("Changes/s", count(relation.rate), line(rates(counter(oid, "changes")))),
      isView && tile("Busy", percent(relation.busy), line(rates(counter(oid, "seconds")))),
      isView && tile("Operator state", bytes(relation.state_bytes)),
      relation.lag && (!isView || relation.lag > 0) && tile("Lag", duration(relation.lag)),
      connector && tile("Backlog", count(relation.backlog)),
      relation.commit && tile("Last commit sent", count(relation.commit)),
    ),
  ];
}

function contents(relation, relations, signal) {
  if (relation.kind === "sink") {
    const input = relations.get(relation.inputs[0]);
    return input ? [live(input, signal, `of ${input.label}, newest first`).changes] : [];
  }
  const { rows, changes } = live(relation, signal);
  const [costs, history] = [h("div.stack"), h("div.stack")];
  repeat(signal, 1000, async () => {
    // The header already says when the server cannot be reached.
    const details = await readDetails(relation, signal).catch(() => null);
    if (!details) return;
    show(costs, details.stages.length > 0 && operators(details), details.errors.length > 0 && rejections(details));
    show(history, details.definition && card("Definition", null, h("pre", details.definition.trim())), versions(details));
  });
  return [rows, costs, changes, history].filter(Boolean);
}

async function readDetails({ oid, schema, name, kind }, signal) {
  const own = (column) => `WHERE schema = ${literal(schema)} AND ${column} = ${literal(name)}`;
  const queries = [
    `SELECT pg_get_viewdef(${oid}::oid) AS definition`,
    `SELECT version, commit, to_json(columns) AS columns FROM freshet.layouts ${own("relation")}`,
    `SELECT * FROM freshet.stages ${own("view")}`,
    `SELECT * FROM freshet.source_errors ${own("source")} LIMIT ${MAX_ERRORS}`,
  ];
  const [[{ definition }], layouts, stages, errors] = await records(queries, poll(signal));
  const explain = `EXPLAIN MATERIALIZED VIEW ${identifier(schema)}.${identifier(name)}`;
  const [plan] = kind === "materialized view" ? await records([explain], poll(signal)).catch(() => [[]]) : [[]];
  return { definition, layouts, stages, errors, plan: plan.map((row) => row["QUERY PLAN"]) };
}

function operators({ stages, plan }) {
  const total = stages.reduce((sum, stage) => sum + Number(stage.seconds), 0);
  // In the plan, each stage is a line, and the flow into it is indented below.
  const flows = [];
  plan.forEach((text) => (text.startsWith(" ") ? flows.at(-1).push(text.slice(2)) : flows.push([])));
  const describe = ({ stage, operator, views }) => [
    h("code", operator),
    views > 1 && h("span.badge", `shared by ${views} views`),
    h("pre.flow", flows[stage - 1]?.join("\n")),
  ];
  const columns = [
    ["Stage", (it) => it.stage, "number"],
    ["Operator, and what flows into it", describe, "wide"],
    ["Rows", (it) => count(it.rows), "number"],
    ["Size", (it) => bytes(it.bytes), "number"],
    ["Steps", (it) => count(it.steps), "number"],
    ["Read", (it) => count(it.rows_read), "number"],
    ["Written", (it) => count(it.rows_written), "number"],
    ["Per step", (it) => duration(it.steps > 0 ? it.seconds / it.steps : null), "number"],
    ["Time", (it) => duration(it.seconds), "number"],
    ["Share", (it) => meter(it.seconds / (total || 1))],
  ];
  return card("Operators", "work since the server started", table(columns, stages));
}

function rejections({ errors }) {
  const columns = [
    ["Where", (it) => it.place],
    ["Why", (it) => [it.cause, it.hint && h("div.quiet", it.hint)], "wide"],
    ["When", (it) => it.time],
  ];
  return card("Unreadable records", errors.length === MAX_ERRORS && `the first ${MAX_ERRORS}`, table(columns, errors));
}

function versions({ layouts }) {
  // A list too long for the server to send whole is no longer JSON.
  const parse = (text) => (text.endsWith("]") ? JSON.parse(text) : [text]);
  const all = layouts.map((it) => ({ ...it, columns: parse(it.columns) }));
  const changes = (it) => {
    const old = all[all.indexOf(it) - 1]?.columns ?? it.columns;
    return [
      it.columns.map((column) => h("code.chip", { is: !old.includes(column) && "came" }, column)),
      old.filter((column) => !it.columns.includes(column)).map((column) => h("code.chip.went", column)),
    ];
  };
  const columns = [
    ["Version", (it) => it.version, "number"],
    ["Commit", (it) => count(it.commit), "number"],
    ["Columns", changes, "wide"],
  ];
  return all.length > 0 && card("Schema history", null, table(columns, all.toReversed()));
}
