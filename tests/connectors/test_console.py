"""The console in headless Chromium, and the rest of what is served over HTTP."""

import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.error import URLError

import psycopg
import pytest
from playwright.sync_api import Error, expect, sync_playwright
from support import (
    NO_METADATA,
    PATIENCE,
    Database,
    Freshet,
    Relay,
    eventually,
    free_port,
    http_get,
    options,
)

MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b>"
# Quotes of both kinds, and no longer than a name may be.
NAME = "<b id='x\">'</b>"
QUOTED = '"' + NAME.replace('"', '""') + '"'
SECRET = {"FRESHET_CLUSTER_SECRET": "sixteen letters or more"}

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, freshet):
    context, errors = browser.new_context(base_url=freshet.console), []
    context.set_default_timeout(PATIENCE * 1000)
    context.on("weberror", lambda it: errors.append(it.error.stack))
    context.on("request", lambda it: "//127.0.0.1:" in it.url or errors.append(it.url))
    yield context.new_page()
    context.close()
    assert errors == []


def open_relation(page, name):
    page.goto("/")
    page.locator(".node").filter(has=page.get_by_text(name, exact=True)).click()


def write(page, sql):
    """With real keys, since `fill` sends none."""
    editor = page.get_by_role("textbox", name="SQL")
    editor.press("Control+a")
    page.keyboard.type(sql)
    expect(editor).to_have_value(sql)
    return editor


def run(page, sql):
    expect(page.get_by_role("button", name="Run")).to_be_enabled()
    write(page, sql).press("Control+Enter")


def sign_in(page, user, password):
    expect(page.get_by_label("Password")).to_be_focused()
    page.get_by_label("User").press("Control+a")
    page.keyboard.type(user)
    page.keyboard.press("Tab")
    page.keyboard.type(f"{password}\n")


def follow(page, name):
    open_relation(page, name)
    expect(page.locator("#changes")).to_contain_text("Nothing has changed")


def set_hidden(page, is_hidden):
    """Headless pages are always in sight."""
    page.evaluate(
        """(value) => {
            Object.defineProperty(document, 'hidden', { value, configurable: true });
            document.dispatchEvent(new Event('visibilitychange'));
        }""",
        is_hidden,
    )


def test_a_row_inserted_over_sql_appears_and_its_markup_stays_text(freshet, page):
    freshet(f"""CREATE TABLE t (label text, n int); INSERT INTO t VALUES ('first', 1);
        CREATE MATERIALIZED VIEW {QUOTED} AS
        SELECT label, sum(n) AS {QUOTED} FROM t GROUP BY label ORDER BY 2""")
    open_relation(page, NAME)
    cells = page.locator("#rows td")
    expect(cells).to_have_text(["first", "1"])
    subscribers = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'SUBSCRIBE%'"
    freshet.reaches(subscribers, [(1,)])
    page.evaluate("""window.marked = new Set();
        new MutationObserver(() => document.querySelectorAll('#rows .changed')
            .forEach((cell) => marked.add(cell.textContent)))
            .observe(document.body, { subtree: true, childList: true, attributes: true })""")

    freshet("INSERT INTO t VALUES (%s, 5)", MARKUP)
    expect(cells).to_have_text(["first", "1", MARKUP, "5"])
    assert page.evaluate("[...marked]") == [MARKUP, "5"]
    expect(page.locator("#changes td").nth(2)).to_have_text(MARKUP)
    expect(page.locator(".bars .label")).to_have_text(["first", MARKUP])
    expect(page.locator("h1:visible")).to_have_text(NAME)
    expect(page.get_by_text("Reduce by")).to_be_visible()
    expect(page.locator("main img, main b")).to_have_count(0)
    assert page.title() == "Freshet"

    page.get_by_role("link", name="Overview").click()
    freshet.reaches(subscribers, [(0,)])


def test_the_graph_shows_sources_sinks_and_errors(freshet, page, tmp_path):
    (tmp_path / "in.csv").write_text("n\n1\n<i>\n")
    freshet(f"""CREATE SOURCE s (n int)
        {options(connector="fs", path="in.csv", format="csv", on_error="skip")};
        CREATE TABLE t (d int);
        CREATE MATERIALIZED VIEW v AS SELECT n / d AS ratio FROM s, t;
        CREATE SINK k FROM v {options(connector="fs", path="out", format="csv")}""")
    page.goto("/")
    expect(page.locator(".node strong")).to_have_text(["s", "t", "v", "k"])
    expect(page.locator(".graph path")).to_have_count(3)
    expect(page.get_by_text("Unreadable records: 1")).to_be_visible()
    freshet("INSERT INTO t VALUES (0)")
    expect(page.locator(".materialized-view.failing")).to_contain_text("error")
    expect(page.locator(".problem", has_text="v division by zero")).to_be_visible()

    open_relation(page, "k")
    expect(page.get_by_text("of v, newest first")).to_be_visible()
    open_relation(page, "s")
    expect(page.locator(".card", has_text="Unreadable records")).to_contain_text("<i>")
    open_relation(page, "t")
    freshet("ALTER TABLE t ADD COLUMN note text DEFAULT 'new'")
    expect(page.locator(".chip.came")).to_have_text("note text")
    expect(page.locator("#rows td")).to_have_text(["0", "new"])
    freshet("DROP TABLE t CASCADE")
    expect(page.get_by_text("There is no such relation")).to_be_visible()


def test_the_editor_runs_and_cancels_sql(freshet, page):
    page.goto("/#/sql")
    run(page, "CREATE TABLE t AS SELECT '<b>' AS a, NULL AS b; TABLE t")
    expect(page.locator("#results td")).to_have_text(["<b>", "NULL"])
    assert freshet("SELECT a FROM t") == [("<b>",)]
    run(page, "SELECT 1;\nSELECT nothing")
    expect(page.locator("#results .problem")).to_contain_text("Line 2: SELECT nothing")
    run(page, "SUBSCRIBE t")
    expect(page.locator("#results .problem")).to_contain_text("never ends")

    running = "SELECT count(*) FROM pg_stat_activity WHERE query ~ '^(SELECT pg_sleep|SUBSCRIBE)'"
    freshet.reaches(running, [(0,)])
    run(page, "SELECT pg_sleep(1000)")
    freshet.reaches(running, [(1,)])
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#results .problem")).to_contain_text("57014")
    freshet.reaches(running, [(0,)])


def test_the_editor_takes_keys_and_pasted_text(freshet, page):
    page.goto("/#/sql")
    editor = write(page, "SELECT 12")
    for key in ["ArrowLeft", "Backspace", "End", ";", "Enter", "Control+a", "Control+c"]:
        editor.press(key)
    for key in ["Control+End", "Control+v", "Control+Enter"]:
        editor.press(key)
    expect(page.locator("#results td")).to_have_text(["2", "2"])
    expect(editor).to_have_value("SELECT 2;\nSELECT 2;\n")


def test_an_error_is_marked_in_its_line_of_the_whole_text(freshet, page):
    page.goto("/#/sql")
    line = "SELECT '日本語😀', nothing, 1"
    editor = write(page, f"-- first\n-- second\n{line}")
    editor.press("Shift+Home")
    editor.press("Control+Enter")
    expect(page.locator("#results .problem")).to_contain_text(f"Line 3: {line}")
    expect(page.locator("#results mark")).to_have_text("nothing")


def test_a_query_runs_to_its_end_although_few_rows_are_shown(freshet, page):
    freshet("CREATE TABLE t (a int); CREATE TABLE big AS SELECT generate_series(1, 100000) AS id")
    page.goto("/#/sql")
    run(page, "INSERT INTO t VALUES (1); SELECT 1 / (id - 90000) FROM big")
    expect(page.locator("#results")).to_contain_text("division by zero")
    assert freshet("TABLE t") == []
    run(page, "TABLE big")
    expect(page.locator("#results .title")).to_have_text(re.compile("SELECT 100000.*first 1,000"))


def test_a_run_goes_on_behind_other_pages(freshet, page):
    freshet("CREATE TABLE t (a int); SELECT pg_advisory_lock(1)")
    page.goto("/#/sql")
    run(page, "INSERT INTO t VALUES (1); SELECT 'done', pg_advisory_lock(1)")
    page.get_by_role("link", name="Activity").click()
    expect(page.get_by_text("waiting for a lock")).to_be_visible()
    freshet("SELECT pg_advisory_unlock(1)")
    freshet.reaches("TABLE t", [(1,)])
    for link in ["SQL", "Overview", "SQL"]:
        page.get_by_role("link", name=link, exact=True).click()
    expect(page.locator("#results td").first).to_have_text("done")


def test_a_double_click_or_a_held_key_runs_once(freshet, page):
    freshet("CREATE TABLE t (a int)")
    page.goto("/#/sql")
    write(page, "INSERT INTO t VALUES (1)")
    button, runs = page.get_by_role("button", name="Run"), []
    page.on("request", lambda it: "INSERT" in (it.post_data or "") and runs.append(it))
    button.hover()
    # The statement ends between the two clicks, and before the key repeats.
    for count in (1, 2):
        page.mouse.down(click_count=count), page.mouse.up(click_count=count)
        expect(button).to_be_enabled()
    page.get_by_role("textbox", name="SQL").focus()
    for key in ["Control", "Enter", "Enter"]:
        page.keyboard.down(key)
        expect(button).to_be_enabled()
    assert (len(runs), freshet("SELECT count(*) FROM t")) == (2, [(2,)])


def test_a_lost_answer_warns_that_the_statement_may_have_committed(freshet, page, closing):
    freshet("CREATE TABLE t (a int)")
    relay = closing(Relay(int(freshet.console.rsplit(":", 1)[1])))
    forward = relay.forward

    def lose_the_tag(receiver, data):
        if b"INSERT 0 1" in data:
            raise EOFError
        forward(receiver, data)

    relay.forward = lose_the_tag
    page.goto(f"http://127.0.0.1:{relay.port}/#/sql")
    run(page, "INSERT INTO t VALUES (1)")
    expect(page.locator("#results")).to_contain_text("may have committed")
    assert freshet("TABLE t") == [(1,)]


def test_a_button_keeps_its_session_when_another_ends(freshet, page):
    page.goto("/#/activity")
    clients = [Database(freshet.dsn) for _ in range(3)]
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        sleeps = []
        for at, client in enumerate(clients):
            stack.callback(client.connection.cancel)
            sleeps.append(pool.submit(client.fails, f"SELECT pg_sleep(100{at})", "57014"))
        buttons = page.get_by_role("button", name="Cancel")
        expect(buttons).to_have_count(3)
        buttons.nth(1).focus()
        clients[0].connection.cancel(), sleeps[0].result(PATIENCE), clients[0].connection.close()
        expect(page.get_by_text("pg_sleep(1000)")).to_have_count(0)
        page.keyboard.press("Enter")
        sleeps[1].result(PATIENCE)
        assert not sleeps[2].done()

        # Nor does another row come under the pointer.
        expect(buttons).to_have_count(1)
        buttons.hover()
        clients[1].connection.close()
        expect(page.locator("tr", has_text="pg_sleep(1001)")).to_contain_text("ended")
        page.mouse.down(), page.mouse.up()
        sleeps[2].result(PATIENCE)


def test_an_idle_transaction_can_be_ended_from_a_phone(freshet, page):
    freshet("CREATE TABLE t (a int)")
    idle = Database(freshet.dsn)
    idle(f"BEGIN; INSERT INTO t SELECT 1 AS {'x' * 60}")
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/#/activity")
    row = page.locator("tr", has_text="idle in transaction")
    for part in (row.locator("code"), row.get_by_role("button", name="End")):
        expect(part).to_be_in_viewport(ratio=1)
    row.get_by_role("button").click()
    expect(row).to_have_count(0)
    with pytest.raises(psycopg.OperationalError):
        idle("COMMIT")
    assert freshet("TABLE t") == []


def test_changes_outlast_a_gap_and_say_where_it_is(freshet, page, closing):
    freshet("CREATE TABLE t (a text)")
    relay = closing(Relay(int(freshet.console.rsplit(":", 1)[1])))
    page.goto(f"http://127.0.0.1:{relay.port}/")
    page.locator(".node").click()
    changes, values = page.locator("#changes"), page.locator("#changes td:nth-child(3)")
    expect(changes).to_contain_text("Nothing has changed")
    freshet("INSERT INTO t VALUES ('first')")
    expect(values).to_have_text(["first"])

    set_hidden(page, True)
    freshet.reaches("SELECT count(*) FROM pg_stat_activity WHERE query ~ '^SUBSCRIBE'", [(0,)])
    freshet("INSERT INTO t VALUES ('unseen')")
    set_hidden(page, False)
    expect(changes).to_contain_text(re.compile("Nothing has changed.*a gap.*first"))
    freshet("INSERT INTO t VALUES ('second')")
    expect(values).to_have_text(["second", "first"])
    with relay.outage():
        expect(changes).to_contain_text(re.compile("a gap: any changes since.*second"))
    expect(changes).to_contain_text(re.compile("Nothing has changed.*a gap.*second.*a gap.*first"))


def test_what_is_cut_is_said_and_a_new_column_is_listed(freshet, page):
    freshet("CREATE TABLE t (id int PRIMARY KEY, n int)")
    freshet("INSERT INTO t SELECT generate_series(1, 100), 0")
    follow(page, "t")
    expect(page.locator(".card", has_text="Chart")).to_contain_text("The first 12 of 100 rows")
    freshet("UPDATE t SET n = 1")
    expect(page.locator("#changes")).to_contain_text("not 150 earlier changes")
    freshet("ALTER TABLE t ADD COLUMN note text")
    expect(page.locator("#changes th", has_text="note")).to_be_visible()
    freshet("UPDATE t SET note = %s WHERE id = 1", "word " * 200)
    for pane in ("#changes", "#rows"):
        text = page.locator(pane).get_by_text("word word")
        assert text.bounding_box()["width"] < 600 and text.bounding_box()["height"] > 100


def test_a_plain_view_says_when_it_was_read_and_can_be_refreshed(freshet, page):
    freshet("CREATE TABLE t AS SELECT 1 AS a; CREATE VIEW v AS TABLE t")
    held = []
    page.route(
        "**/sql",
        lambda it: held.append(it) if '\\"v\\" LIMIT' in it.request.post_data else it.continue_(),
    )
    open_relation(page, "v")
    expect(page.locator("#rows")).to_have_text("Reading…")
    page.unroute("**/sql")
    for request in held:
        with suppress(Error):
            request.continue_()
    expect(page.get_by_text("1 row · read at")).to_be_visible()
    freshet("INSERT INTO t VALUES (2)")
    page.get_by_role("button", name="Refresh").press("Enter")
    expect(page.locator("#rows td")).to_have_text(["1", "2"])


def test_a_page_is_stale_while_the_server_does_not_answer(freshet, page):
    freshet("CREATE MATERIALIZED VIEW v AS SELECT 1")
    follow(page, "v")
    signs = [page.get_by_text(text, exact=True) for text in ("connected", "live")]
    freshet.process.send_signal(signal.SIGSTOP)
    expect(page.get_by_text("This page is stale")).to_be_visible()
    assert not any(sign.is_visible() for sign in signs)
    freshet.process.send_signal(signal.SIGCONT)
    expect(page.get_by_text("This page is stale")).to_be_hidden()
    assert all(sign.is_visible() for sign in signs)


def test_many_pages_do_not_use_up_the_browsers_connections(freshet, page):
    freshet("CREATE TABLE t (a int)")
    pages = [page, *(page.context.new_page() for _ in range(6))]
    for at, each in enumerate(pages):
        open_relation(each, "t")
        expect(each.locator("#changes")).to_contain_text("Nothing" if at < 3 else "other pages")
    freshet("INSERT INTO t VALUES (7)")
    for each in pages:
        expect(each.locator("#rows td")).to_have_text(["7"])
    for each in pages[:-1]:
        each.close()
    expect(pages[-1].locator("#changes")).to_contain_text("Nothing has changed")


def test_costs_count_a_fill_and_sort(freshet, page):
    freshet("""CREATE TABLE b AS SELECT generate_series(1, 10) AS n;
        CREATE TABLE a AS SELECT generate_series(1, 9) AS n;
        CREATE MATERIALIZED VIEW revenue_by_country_and_month AS SELECT sum(n) FROM b""")
    page.goto("/")
    costs, view = page.locator(".card", has_text="Costs"), "revenue_by_country_and_month"
    expect(costs.locator("td").nth(8)).to_have_text(re.compile("[1-9]"))
    names = costs.get_by_role("link")
    for heading, order in [
        ("Rows", ["b", "a", view]),
        ("Rows", [view, "a", "b"]),
        ("Name", ["a", "b", view]),
    ]:
        costs.get_by_role("button", name=heading).press("Enter")
        expect(names).to_have_text(order)
    is_whole = "(it) => it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight + 1"
    assert page.locator(".node strong", has_text=view).evaluate(is_whole)


def test_a_view_that_fails_because_its_input_does_points_at_the_cause(freshet, page):
    freshet("""CREATE TABLE t (d int); CREATE MATERIALIZED VIEW cause AS SELECT 1 / d AS n FROM t;
        CREATE VIEW plain AS TABLE cause; CREATE MATERIALIZED VIEW near AS TABLE plain;
        CREATE MATERIALIZED VIEW far AS TABLE near""")
    freshet("INSERT INTO t VALUES (0)")
    page.goto("/")
    expect(page.locator("main .problem")).to_have_text(
        ["cause division by zero These fail because it does: near, far"]
    )
    expect(page.locator(".node.failing strong")).to_have_text(["cause"])
    open_relation(page, "far")
    expect(page.get_by_text("It fails because cause does")).to_be_visible()


def test_a_backfill_is_shown_and_can_be_cancelled(freshet, page):
    freshet("CREATE TABLE t AS SELECT generate_series(1, 44000) AS a")
    page.goto("/#/activity")
    create = (
        "CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t x, t y WHERE x.a + y.a <> x.a * 2"
    )
    with ThreadPoolExecutor() as pool:
        cancelled = pool.submit(freshet.fails, create, "57014")
        try:
            expect(page.locator("tr", has_text="backfill")).to_contain_text("of 44,000 rows")
            page.locator("tr", has_text=create).get_by_role("button").click()
            cancelled.result(PATIENCE)
        finally:
            freshet.connection.cancel()


def test_a_session_that_waits_for_a_lock_is_marked(freshet, page):
    page.goto("/#/activity")
    freshet("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        pool.submit(Database(freshet.dsn), "SELECT pg_advisory_lock(1)")
        try:
            expect(page.get_by_text("waiting for a lock")).to_be_visible()
        finally:
            freshet("SELECT pg_advisory_unlock(1)")


def test_the_nodes_of_a_cluster_are_shown_and_one_that_is_down_needs_attention(browser, tmp_path):
    addresses = ",".join(f"127.0.0.1:{free_port()}" for _ in range(2))
    flags = ["--cluster", addresses, "--data", "other", "--node", "1"]
    other = subprocess.Popen(
        [os.environ["FRESHET"], *flags], cwd=tmp_path, env=NO_METADATA | SECRET
    )
    with ExitStack() as stack:
        stack.enter_context(other), stack.callback(other.kill)
        freshet = Freshet(tmp_path, ["--cluster", addresses, "--node", "0"], SECRET)
        stack.callback(freshet.kill)
        page = stack.enter_context(browser.new_page())
        page.goto(freshet.console)
        states = page.locator(".card", has_text="Cluster").locator(".badge")
        expect(states).to_have_text(["up", "up"])
        other.kill()
        expect(states).to_have_text(["up", "down"])
        expect(page.locator("main .problem")).to_contain_text("node 1 is unavailable")


def test_signing_in_gives_the_privileges_of_a_role_and_an_empty_editor(freshet, page):
    freshet("CREATE TABLE t (a int); CREATE USER \"ann:ops\" PASSWORD 'sés:ame'")
    page.goto("/#/sql")
    run(page, "ALTER USER freshet PASSWORD 'hush'")
    sign_in(page, "ann:ops", "hush")
    expect(page.get_by_text("the user or the password is wrong")).to_be_visible()
    sign_in(page, "ann:ops", "sés:ame")
    expect(page.get_by_role("textbox", name="SQL")).to_have_value("")
    page.keyboard.press("Control+z")
    expect(page.get_by_role("textbox", name="SQL")).to_have_value("")
    expect(page.locator("#results > *")).to_have_count(0)
    page.get_by_role("link", name="Overview").click()
    page.locator(".node").click()
    expect(page.locator("#rows")).to_contain_text("permission denied")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()


def test_promtool_accepts_the_metrics(tmp_path):
    flags = ["--persist", str(tmp_path / "copy"), "--node", "0"]
    flags += ["--cluster", f"127.0.0.1:{free_port()}"]
    freshet = Freshet(tmp_path, flags, SECRET)
    try:
        (tmp_path / "in.csv").write_text("n\n1\n")
        freshet(f"""CREATE SOURCE s (n int) {options(connector="fs", path="in.csv", format="csv")};
            CREATE TABLE {QUOTED} (ts timestamptz, WATERMARK FOR ts AS ts - interval '1 min');
            CREATE MATERIALIZED VIEW "back\\slash\nand line" AS SELECT sum(n) FROM s;
            CREATE SINK k FROM s {options(connector="fs", path="out", format="csv")}""")
        freshet.enters("s", "running"), freshet.enters("k", "running")
        status, metrics = http_get(f"{freshet.console}/metrics")
    finally:
        freshet.kill()
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    declared = [line.split()[2] for line in metrics.splitlines() if line.startswith("# TYPE")]
    assert status == 200 and len(declared) > 20
    assert [name for name in declared if f"\n{name}" not in metrics] == []


def test_a_certificate_serves_https_too(tmp_path, certificate):
    authority, chain, key = certificate
    freshet = Freshet(tmp_path, ["--tls-cert", chain, "--tls-key", key])
    try:
        trust = ssl.create_default_context(cafile=authority)
        assert freshet.console.startswith("https://")
        assert "freshet_commits_total" in http_get(f"{freshet.console}/metrics", trust)[1]
        assert http_get(freshet.console.replace("https", "http") + "/readyz") == (200, "ready\n")
    finally:
        freshet.kill()


def test_a_server_that_is_starting_is_alive_and_not_ready(tmp_path):
    def health():
        with suppress(URLError):
            return http_get(f"http://{address}/healthz")

    address = f"127.0.0.1:{free_port()}"
    # It waits for a place that never answers.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = f"postgresql://nobody@127.0.0.1:{silent.getsockname()[1]}/none"
        flags = ["--listen", "127.0.0.1:0", "--http", address, "--persist", place]
        process = subprocess.Popen([os.environ["FRESHET"], *flags], cwd=tmp_path, env=NO_METADATA)
        try:
            eventually(health, (200, "ok\n"))
            assert http_get(f"http://{address}/readyz") == (503, "starting\n")
        finally:
            process.kill()
            process.wait()
