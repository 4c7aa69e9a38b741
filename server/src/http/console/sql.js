// Runs SQL on the server. The password stays in this page's memory, and goes with each request.

/** After this many milliseconds, a request that nobody asked for gives its connection back. */
const PATIENCE = 30_000;

let authorization = null;

export function signIn(user, password) {
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  authorization = `Basic ${btoa(String.fromCharCode(...bytes))}`;
}

export const isSignedIn = () => authorization !== null;

export const identifier = (name) => `"${name.replaceAll('"', '""')}"`;

export const literal = (text) => `'${text.replaceAll("'", "''")}'`;

/** The options of a request that is made again and again. */
export const poll = (...signals) => ({ signal: AbortSignal.any([...signals, AbortSignal.timeout(PATIENCE)]) });

/**
 * Gives each message of the answer as it comes. `signal` cancels the SQL, and `onStart` gets the
 * session's pid. It throws the server's error, or one that `isLost` if the outcome is unknown.
 */
export async function* stream(sql, { signal, limit, onStart } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (authorization) headers.Authorization = authorization;
  const body = JSON.stringify({ sql, limit });
  // Without credentials of its own, the browser does not ask for any.
  const response = await fetch("sql", { method: "POST", credentials: "omit", headers, body, signal }).catch(lost);
  // A proxy answers with these when it has lost the server.
  if ([502, 504].includes(response.status)) lost();
  if (!response.ok) throw { status: response.status, message: (await response.text().catch(lost)).trim() };
  onStart?.(Number(response.headers.get("Freshet-Pid")));
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = "", read; !(read = await reader.read().catch(lost)).done; ) {
      const lines = (rest + read.value).split("\n");
      rest = lines.pop();
      for (const message of lines.map((line) => JSON.parse(line))) {
        if (message.error) throw message.error;
        yield message;
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

function lost() {
  throw { isLost: true, message: "cannot reach the server" };
}

/** Gives each statement's `{ columns, rows, notices, tag, truncated }` when it is complete. */
export async function* results(sql, options) {
  let result = { rows: [], notices: [] };
  for await (const { row, notice, ...others } of stream(sql, options)) {
    if (others.endless) throw { message: "A subscription never ends.", hint: "The relation's page shows its changes." };
    if (row) result.rows.push(row);
    if (notice) result.notices.push(notice);
    if (Object.assign(result, others).tag === undefined) continue;
    yield result;
    result = { rows: [], notices: [] };
  }
}

/** For each of these queries, its rows as objects. */
export async function records(queries, options) {
  const all = [];
  for await (const { columns, rows } of results(queries.join(";\n"), options)) {
    all.push(rows.map((row) => Object.fromEntries(columns.map(({ name }, at) => [name, row[at]]))));
  }
  return all;
}

export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

/** Calls `work` again and again, with a pause after each, while the page is in sight. */
export async function repeat(signal, milliseconds, work) {
  while (!signal.aborted) {
    if (!document.hidden) await work();
    await sleep(milliseconds);
  }
}
