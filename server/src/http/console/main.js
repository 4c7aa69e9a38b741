// Chooses the page, signs in, and hands each reading of the status to the page.
//
// A page is a function of the element to fill, a signal that it has been left, and the rest of its
// address. It gives the function that draws a status.

import { activity } from "./activity.js";
import { clock, count, h, show } from "./dom.js";
import { editor, forgetEditor, isRunning } from "./editor.js";
import { overview } from "./overview.js";
import { relationPage } from "./relation.js";
import { isSignedIn, repeat, signIn } from "./sql.js";
import { readStatus } from "./status.js";

const PAGES = new Map([["sql", editor], ["activity", activity], ["relation", relationPage]]);

/** After this many milliseconds without an answer, the page says that it is stale. */
const SILENCE = 3000;

const [main, form, connection, staleness, signOut] = ["main", "#sign-in", "#connection", "#stale", "#sign-out"].map(
  (it) => document.querySelector(it),
);
let [status, answeredAt, draw, leaving] = [null, null, null, new AbortController()];

function open() {
  leaving.abort();
  leaving = new AbortController();
  main.replaceChildren();
  const [, name, rest] = location.hash.split("/");
  for (const link of document.querySelectorAll("nav a")) {
    link.classList.toggle("current", link.hash === `#/${name ?? ""}`);
  }
  draw = status && (PAGES.get(name) ?? overview)(main, leaving.signal, rest);
  draw?.(status);
}

async function refresh() {
  const timer = setTimeout(() => markStale("the server does not answer"), SILENCE);
  try {
    [status, answeredAt] = [await readStatus(), new Date()];
  } catch (error) {
    const needsOther = error.status === 401 || (error.status === 403 && isSignedIn());
    return needsOther ? askForPassword(error.message) : markStale(error.message);
  } finally {
    clearTimeout(timer);
  }
  main.classList.remove("stale");
  [form.hidden, staleness.hidden, signOut.hidden] = [true, true, !isSignedIn()];
  show(connection, `${status.server.role} · commit ${count(status.server.commit)}`, h("span.badge.good", "connected"));
  document.querySelector("nav [href='#/sql']").classList.toggle("running", isRunning());
  if (draw) draw(status);
  else open();
}

function markStale(why) {
  main.classList.add("stale");
  show(connection, h("span.badge.bad", why));
  show(staleness, status && `This page is stale. The server last answered at ${clock(answeredAt)}.`);
  staleness.hidden = !status;
}

function askForPassword(why) {
  status = null;
  forgetEditor();
  open();
  show(connection);
  // Before anybody has tried, a refusal is news only if it says more than that a password is needed.
  const isNews = isSignedIn() || why !== "the user or the password is wrong";
  Object.assign(form.querySelector(".problem"), { textContent: why, hidden: !isNews });
  [form.hidden, staleness.hidden, signOut.hidden] = [false, true, true];
  form.password.focus();
}

form.onsubmit = (event) => {
  event.preventDefault();
  signIn(form.user.value, form.password.value);
  form.password.value = "";
  refresh();
};
signOut.onclick = () => location.reload();
addEventListener("hashchange", open);
// Leaving would cancel the editor's run.
addEventListener("beforeunload", (event) => isRunning() && event.preventDefault());
repeat(new AbortController().signal, 1000, () => form.hidden && refresh());
