// A relation's rows as they change. A subscription lists the changes, and says when to read the
// first rows again; so they keep the view's order, and a large relation costs no more than a small one.

import { changes } from "./changes.js";
import { bars, line } from "./chart.js";
import { card, clock, empty, grid, h, isNumeric, plural, problem, show } from "./dom.js";
import { identifier, poll, repeat, results } from "./sql.js";

const [MAX_ROWS, MAX_BARS, MAX_POINTS] = [200, 12, 200];
/** In milliseconds: between readings, at least and at most; how long a change is marked; a slow reading. */
const [SOON, LATE, GLOW, SLOW] = [250, 1000, 600, 2000];

export function live({ schema, name, kind }, signal, changesNote = "newest first") {
  const from = `${identifier(schema)}.${identifier(name)}`;
  // Reading a plain view runs its query, which may be dear, and it has no changes to follow.
  const isStored = kind !== "view";
  const [rowsPane, chartPane] = [h("div", { id: "rows" }), h("div")];
  const [note, choice] = [h("span"), h("select", { "aria-label": "Column to chart" })];
  const refresh = h("button", "Refresh");
  const chartCard = card("Chart", choice, chartPane);
  const pair = h("div.pair", card("Rows", [note, !isStored && refresh], rowsPane), chartCard);
  let [result, failure, readAt, isStale, isReading, points] = [null, null, -Infinity, true, false, []];
  /** By a row's key: its values, and when each last changed. */
  let known = null;
  const feed = isStored && changes(from, signal, () => (isStale = true));
  refresh.addEventListener("click", () => isReading || (isStale = true));

  async function read() {
    [isStale, isReading, readAt] = [false, true, performance.now()];
    const time = new Date();
    try {
      // Nobody asked for it, so a view's functions must change nothing.
      const sql = `BEGIN READ ONLY; SELECT * FROM ${from} LIMIT ${MAX_ROWS + 1}; COMMIT`;
      for await (const { columns, rows } of results(sql, isStored ? poll(signal) : { signal })) {
        if (columns) accept({ columns, rows: rows.slice(0, MAX_ROWS), isCut: rows.length > MAX_ROWS, time });
      }
      failure = null;
    } catch (error) {
      failure = error;
    }
    isReading = false;
  }

  function accept(next) {
    // If the first column tells the rows apart, a row can be seen to change rather than to go and come.
    const hasKey = new Set(next.rows.map(([first]) => first)).size === next.rows.length;
    next.key = (row) => JSON.stringify(hasKey ? row[0] : row);
    const before = new Map(result?.rows.map((row) => [next.key(row), [row, known.get(result.key(row))]]));
    const times = (row) => {
      const [old, times] = before.get(next.key(row)) ?? [];
      return row.map((value, at) => (!result ? -GLOW : old?.[at] === value ? times[at] : performance.now()));
    };
    known = new Map(next.rows.map((row) => [next.key(row), times(row)]));
    result = next;
    if (feed) feed.expect(next.columns);
    const measures = next.columns.flatMap((column, at) => (isNumeric(column) ? [at] : []));
    const chosen = measures.includes(Number(choice.value || NaN)) ? choice.value : measures.at(-1);
    show(choice, measures.map((at) => h("option", { value: at }, next.columns[at].name)));
    choice.value = chosen;
    chartCard.hidden = !measures.length || !next.rows.length;
    if (next.rows.length === 1) points = [...points, next.rows[0]].slice(-MAX_POINTS);
  }

  function draw() {
    if (feed) feed.draw(failure);
    if (failure || !result) {
      chartCard.hidden = true;
      show(note, isReading && !isStored && failure && "Reading…");
      return show(rowsPane, failure ? problem(failure) : empty("Reading…"));
    }
    const { columns, rows, key, isCut, time } = result;
    const isOld = !isStored || (isReading && performance.now() - readAt > SLOW);
    const notes = [isCut ? `the first ${MAX_ROWS}` : plural(rows.length, "row"), isOld && `read at ${clock(time)}`];
    show(note, [...notes, isOld && isReading && "Reading…"].filter(Boolean).join(" · "));
    const mark = (row, at) => performance.now() - known.get(key(row))[at] < GLOW && "changed";
    show(rowsPane, grid(columns, rows, mark), !rows.length && empty("No rows."));
    if (chartCard.hidden) return;
    const at = Number(choice.value);
    const series = points.map((row) => Number(row[at])).filter(Number.isFinite);
    const low = Math.min(...series);
    const range = `Lately between ${low} and ${Math.max(...series)}.`;
    const cut = rows.length > MAX_BARS && empty(`The first ${MAX_BARS} of ${isCut ? "more than " : ""}${rows.length} rows.`);
    show(
      chartPane,
      rows.length > 1
        ? [bars(rows.slice(0, MAX_BARS).map((row) => [row[0], row[at]])), cut]
        : [h("strong.figure", rows[0][at]), line(series, { base: low, is: "tall" }), series.length > 0 && empty(range)],
    );
  }

  // Drawing does not wait for a reading, so that a slow one is seen to be slow.
  repeat(signal, SOON, () => {
    if (!isReading && (isStale || (isStored && performance.now() - readAt > LATE))) read().then(draw);
    draw();
  });
  return { rows: pair, changes: feed && card("Changes", changesNote, feed.pane) };
}
