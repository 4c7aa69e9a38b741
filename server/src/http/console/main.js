// Chooses the page, signs in, and hands each reading of the status to the page.
//
// A page is a function of the element to fill, a signal that it has been left, and the rest of its
// address. It gives the function that draws a status.

import { activity } from "./activity.js";
import { count, h, show } from "./dom.js";
import { editor } from "./editor.js";
import { overview } from "./overview.js";
import { relationPage } from "./relation.js";
import { isSignedIn, repeat, signIn } from "./sql.js";
import { readStatus } from "./status.js";

const PAGES = new Map([["sql", editor], ["activity", activity], ["relation", relationPage]]);

const [main, form, connection, signOut] = ["main", "#sign-in", "#connection", "#sign-out"].map((it) =>
  document.querySelector(it),
);
let [status, draw, leaving] = [null, null, new AbortController()];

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
  try {
    status = await readStatus();
  } catch (error) {
    const why = error.status || error.code ? error.message : "cannot reach the server";
    if (error.status === 401 || (error.status === 403 && isSignedIn())) return askForPassword(why);
    main.classList.add("stale");
    return show(connection, h("span.badge.bad", why));
  }
  main.classList.remove("stale");
  [form.hidden, signOut.hidden] = [true, !isSignedIn()];
  show(connection, `${status.server.role} · commit ${count(status.server.commit)}`, h("span.badge.good", "connected"));
  if (draw) draw(status);
  else open();
}

function askForPassword(why) {
  status = null;
  open();
  show(connection);
  Object.assign(form.querySelector(".problem"), { textContent: why, hidden: !isSignedIn() });
  form.hidden = false;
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
repeat(new AbortController().signal, 1000, () => form.hidden && refresh());
