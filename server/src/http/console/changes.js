// The list of a relation's latest changes, from a subscription.
//
// A subscription can end, and the next one does not have what happened in between. So the list is
// made of stretches, one for each subscription, and says where they leave a gap.

import { clock, count, empty, grid, h, plural, problem, show } from "./dom.js";
import { repeat, stream } from "./sql.js";

const MAX_CHANGES = 50;
/** A browser allows six connections to a server, over all its tabs. The rest are left for requests. */
const MAX_SUBSCRIPTIONS = 3;

const signature = (columns) => JSON.stringify(columns.map(({ name, type }) => [name, type]));

/** Follows the relation that `from` names until `signal`, and calls `onChange` for each change. */
export function changes(from, signal, onChange) {
  const pane = h("div", { id: "changes" });
  /** Newest first, each `{ columns, rows, began, ended }`. Only the first can be without an end. */
  const stretches = [];
  let [left, skipped, trouble, subscription] = [0, 0, null, new AbortController()];

  function begin(columns) {
    // A stretch in which nothing happened only adds to the gap before it, if there is one.
    if (stretches.length > 1 && !stretches[0].rows.length) stretches.shift();
    stretches.unshift({ columns, rows: [], began: new Date(), ended: null });
    trouble = null;
  }

  function add(row) {
    stretches[0].rows.unshift(row);
    if (stretches.reduce((sum, { rows }) => sum + rows.length, 0) <= MAX_CHANGES) return;
    while (!stretches.at(-1).rows.length) stretches.pop();
    stretches.at(-1).rows.pop();
    left += 1;
  }

  async function follow() {
    subscription = new AbortController();
    // A hidden tab gives its connection back.
    document.addEventListener("visibilitychange", () => subscription.abort(), { signal: subscription.signal });
    const options = { signal: AbortSignal.any([signal, subscription.signal]) };
    try {
      for await (const message of stream(`SUBSCRIBE ${from} WITH (snapshot = false)`, options)) {
        if (message.columns) begin(message.columns);
        if (message.row) add(message.row);
        skipped += message.skipped ?? 0;
        onChange();
      }
    } catch (error) {
      if (!options.signal.aborted) trouble = error;
      onChange();
    }
    if (stretches.length) stretches[0].ended ??= new Date();
    subscription.abort();
  }

  repeat(signal, 500, async () => {
    if (await inTurn(follow)) return;
    trouble = { message: `Changes are not listed here while ${MAX_SUBSCRIPTIONS} other pages list theirs.` };
  });

  function list({ columns, rows, began, ended }, at) {
    const ordered = rows.toSorted((a, b) => b[0] - a[0] || b[1] - a[1]);
    const signed = ordered.map(([commit, diff, ...values]) => [commit, diff > 0 ? `+${diff}` : diff, ...values]);
    const next = stretches[at - 1];
    const gap = next ? `from ${clock(ended)} to ${clock(next.began)}` : ended && `since ${clock(ended)}`;
    return [
      gap && h("p.notice", `There is a gap: any changes ${gap} are not listed.`),
      (rows.length > 0 || at === 0) && grid(columns, signed, ([, diff]) => (diff > 0 ? "came" : "went")),
      !rows.length && !ended && empty(`Nothing has changed since ${clock(began)}.`),
    ];
  }

  return {
    pane,
    /** Subscribes again if the relation now has other columns, since a subscription keeps its own. */
    expect(columns) {
      const [latest] = stretches;
      if (latest && !latest.ended && signature(latest.columns.slice(2)) !== signature(columns)) subscription.abort();
    },
    /** `shown` is an error that the page has already. */
    draw: (shown) =>
      show(
        pane,
        trouble && trouble.message !== shown?.message && problem(trouble),
        stretches.length > 0 && h("div.stretches", stretches.map(list)),
        left > 0 && empty(`Only the latest ${MAX_CHANGES} are shown, and not ${plural(left, "earlier change")}.`),
        skipped > 0 && empty(`${count(skipped)} more came too fast to show.`),
      ),
  };
}

/** Does `work` unless enough of this browser's tabs are doing theirs, and tells whether it did. */
async function inTurn(work) {
  const attempt = () => work().then(() => true);
  // A page has no locks over plain HTTP beyond loopback.
  if (!navigator.locks) return attempt();
  for (let place = 0; place < MAX_SUBSCRIPTIONS; place++) {
    const name = `subscription ${place}`;
    if (await navigator.locks.request(name, { ifAvailable: true }, (lock) => lock && attempt())) return true;
  }
  return false;
}
