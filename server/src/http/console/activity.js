// The sessions and their statements, which can be cancelled or ended, and long work.

import { card, duration, empty, h, problem, show, table } from "./dom.js";
import { literal, poll, records, repeat } from "./sql.js";
import { progress } from "./status.js";

/** The console's own polling would fill the list. */
const SESSIONS = `
  SELECT *, extract(epoch FROM clock_timestamp() - state_change) AS age FROM pg_stat_activity
  WHERE application_name <> 'console' OR state_change < now() - interval '1 second' ORDER BY pid`;

const COLUMNS = [
  ["Pid", (it) => it.pid, "number"],
  ["User", (it) => it.usename],
  ["Application", (it) => it.application_name],
  ["Client", (it) => it.client_addr],
  ["State", stateBadge],
  ["For", (it) => duration(it.age), "number"],
  ["Latest statement", (it) => h("code", it.query), "wide"],
  ["", button],
];

function stateBadge({ state, wait_event_type }) {
  const shown = state === "active" && wait_event_type === "Lock" ? "waiting for a lock" : state;
  const is = shown === "active" ? "good" : !["idle", "ended"].includes(shown) && "busy";
  return shown && h("span.badge", { is }, shown);
}

/** A button is for one state of one session, and goes when that does. */
function button({ pid, state, state_change }) {
  const [label, call] = state === "active" ? ["Cancel", "pg_cancel_backend"] : ["End", "pg_terminate_backend"];
  if (state !== "active" && !state?.startsWith("idle in transaction")) return null;
  const sql = `SELECT ${call}(pid) FROM pg_stat_activity
    WHERE pid = ${Number(pid)} AND state_change = ${literal(state_change)}`;
  const title = state === "active" ? "Cancel this statement" : "Disconnect this session, and roll back its transaction";
  return h("button", { key: state_change, value: sql, title }, label);
}

export function activity(main, signal) {
  const [tasks, refusal, sessions] = [h("div.stack"), h("div"), h("div", { id: "sessions" })];
  main.append(card("Sessions", "from pg_stat_activity", sessions, refusal), tasks);
  sessions.addEventListener("click", async ({ target, detail }) => {
    if (!target.matches("button") || detail > 1) return;
    try {
      const [found] = await records([target.value]);
      show(refusal, !found.length && h("p.notice", "That session had moved on, and was left alone."));
    } catch (error) {
      show(refusal, problem(error));
    }
  });
  let shown = [];
  repeat(signal, 1000, async () => {
    // The header already says when the server cannot be reached.
    const [all] = await records([SESSIONS], poll(signal)).catch(() => []);
    if (!all) return;
    // While the pointer is on a button, rows stay where they are, so that no other comes under it.
    const latest = (old) => all.find(({ pid }) => pid === old.pid) ?? { ...old, state: "ended" };
    const isNewer = ({ pid }) => Number(pid) > Number(shown.at(-1).pid);
    shown = sessions.querySelector("button:hover") ? [...shown.map(latest), ...all.filter(isNewer)] : all;
    show(sessions, shown.length ? table(COLUMNS, shown, ({ pid }) => pid) : empty("Nobody else is connected."));
  });
  return (status) => show(tasks, progress(status));
}
