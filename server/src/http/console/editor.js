// The SQL editor. Each run is one simple query, in a session of its own.
//
// The editor outlives its page, so a run goes on and its results stay while other pages are open.
// Its text may hold a password, so it is stored nowhere, and is dropped when another user may sign in.

import { card, count, duration, empty, grid, h, problem, show } from "./dom.js";
import { records, results, sleep } from "./sql.js";
import { progress } from "./status.js";

const MAX_ROWS = 1000;
/** In milliseconds: between requests to cancel, and until the connection is closed instead. */
const [INSIST, GIVE_UP] = [250, 5000];
const EXAMPLE = "SELECT name, kind, rows, changes FROM freshet.relations ORDER BY name;";
const UNKNOWN = "The statements may have committed, or may not. Check before you run them again.";

let current = null;

export const forgetEditor = () => (current = null);

export const isRunning = () => Boolean(current?.running);

export function editor(main) {
  const { text, tasks, parts } = (current ??= build());
  main.append(...parts);
  text.focus();
  return (status) => show(tasks, progress(status));
}

function build() {
  const text = h("textarea", { rows: 9, spellcheck: false, autocomplete: "off", placeholder: EXAMPLE, "aria-label": "SQL" });
  const [run, stop] = [h("button.primary", "Run"), h("button", { disabled: "" }, "Cancel")];
  const [clock, tasks, output] = [h("span.quiet"), h("div.stack"), h("div.stack", { id: "results" })];
  const note = "Ctrl+Enter runs the selection, or everything. Each run is a session of its own.";
  const parts = [card("SQL", note, text, h("div.actions", run, stop, clock)), tasks, output];
  const state = { text, tasks, parts, running: null };

  async function start() {
    const { value, selectionStart, selectionEnd } = text;
    const [from, to] = selectionStart < selectionEnd ? [selectionStart, selectionEnd] : [0, value.length];
    const [sql, started] = [value.slice(from, to), performance.now()];
    text.focus();
    if (state.running || !sql.trim()) return;
    const running = (state.running = { connection: new AbortController(), pid: null, hasEnded: false });
    [run.disabled, stop.disabled] = [true, false];
    show(clock, "Running…");
    show(output);
    try {
      const options = { limit: MAX_ROWS, signal: running.connection.signal, onStart: (pid) => (running.pid = pid) };
      for await (const result of results(sql, options)) output.append(outcome(result));
    } catch (error) {
      const hasResults = output.children.length > 0;
      if (error.isLost || running.connection.signal.aborted) {
        output.append(problem({ message: "The connection ended before the whole answer came.", hint: UNKNOWN }));
      } else {
        output.append(problem(error, error.position && excerpt(value, from, error.position)));
        if (hasResults) output.append(empty("What had not been committed is rolled back."));
      }
    }
    [running.hasEnded, state.running, run.disabled, stop.disabled] = [true, null, false, true];
    show(clock, duration((performance.now() - started) / 1000));
  }

  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (!event.repeat) start();
  });
  // A quick statement has ended by the second click of a double click.
  run.addEventListener("click", (event) => event.detail > 1 || start());
  stop.addEventListener("click", () => {
    stop.disabled = true;
    show(clock, "Cancelling…");
    text.focus();
    cancel(state.running);
  });
  return state;
}

/** Asks over another connection, so that the run's own still tells whether it was in time. */
async function cancel(running) {
  const timer = setTimeout(() => running.connection.abort(), GIVE_UP);
  // Again and again, since a request that comes between two statements is forgotten.
  while (!running.hasEnded) {
    const sql = `SELECT pg_cancel_backend(${running.pid})`;
    if (running.pid) await records([sql], { signal: running.connection.signal }).catch(() => {});
    await sleep(INSIST);
  }
  clearTimeout(timer);
}

function outcome({ tag, columns, rows, notices, truncated }) {
  const told = notices.map(({ message }) => h("p.notice", message));
  const note = truncated && `only the first ${count(MAX_ROWS)} rows are shown`;
  return card(tag, note, told, columns && grid(columns, rows));
}

/** The line of `text` with the word of an error marked. `position` counts characters after `from`. */
function excerpt(text, from, position) {
  const at = from + [...text.slice(from)].slice(0, position - 1).join("").length;
  const before = text.slice(0, at).split("\n");
  const [, word, after] = text.slice(at).match(/^([\p{L}\p{N}_]+|[^\n]?)([^\n]*)/u);
  return [`Line ${before.length}: ${before.at(-1)}`, h("mark", word || " "), after];
}
