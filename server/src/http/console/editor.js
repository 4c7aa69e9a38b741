// The SQL editor. Each run is one simple query, in a session of its own.

import { card, duration, empty, grid, h, problem, show } from "./dom.js";
import { results } from "./sql.js";
import { progress } from "./status.js";

const MAX_ROWS = 1000;

/** Kept while other pages are open, and nowhere else, since it may hold a password. */
let draft = "SELECT name, kind, rows, changes FROM freshet.relations ORDER BY name;";

export function editor(main, signal) {
  const text = h("textarea", { rows: 9, spellcheck: false, "aria-label": "SQL" }, draft);
  const [run, stop] = [h("button.primary", "Run"), h("button", { disabled: "" }, "Cancel")];
  const [clock, tasks, output] = [h("span.quiet"), h("div.stack"), h("div.stack", { id: "results" })];
  const note = "Ctrl+Enter runs the selection, or everything. Each run is a session of its own.";
  main.append(card("SQL", note, text, h("div.actions", run, stop, clock)), tasks, output);
  text.focus();
  text.oninput = () => (draft = text.value);
  text.onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run.click();

  run.onclick = async () => {
    const selection = text.value.slice(text.selectionStart, text.selectionEnd);
    const [sql, started, running] = [selection || text.value, performance.now(), new AbortController()];
    stop.onclick = () => running.abort();
    [run.disabled, stop.disabled] = [true, false];
    show(clock, "Running…");
    show(output);
    try {
      const options = { limit: MAX_ROWS, signal: AbortSignal.any([signal, running.signal]) };
      for await (const result of results(sql, options)) output.append(outcome(result));
    } catch (error) {
      output.append(problem(running.signal.aborted ? { message: "Cancelled." } : located(error, sql)));
      if (output.children.length > 1) output.append(empty("What had not been committed is rolled back."));
    }
    [run.disabled, stop.disabled] = [false, true];
    show(clock, duration((performance.now() - started) / 1000));
  };
  return (status) => show(tasks, progress(status));
}

function outcome({ tag, columns, rows, notices, truncated }) {
  const told = notices.map(({ message }) => h("p.notice", message));
  return card(tag, truncated && `only the first ${MAX_ROWS} rows are shown`, told, columns && grid(columns, rows));
}

/** With the line that the error points at, as psql shows it. */
function located({ position, code, message, detail, hint }, sql) {
  if (!position) return { code, message, detail, hint };
  const before = [...sql].slice(0, position - 1).join("").split("\n");
  const label = `Line ${before.length}: `;
  const pointer = `${label}${sql.split("\n")[before.length - 1]}\n${" ".repeat(label.length + before.at(-1).length)}^`;
  return { code, message, detail: [pointer, detail].filter(Boolean).join("\n"), hint };
}
