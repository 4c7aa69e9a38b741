"""Against a real PostgreSQL."""

import os
import signal
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support import Database, Freshet, Relay, Secret, options

ADMIN = os.environ["FRESHET_TEST_POSTGRES"]
EXAMPLE = Path(__file__).parents[2] / "examples/postgres_to_postgres"
SLOTS = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"


@pytest.fixture
def upstream(closing, freshet):
    """A database of its own. Freshet's secret `pg` reaches it through `upstream.relay`."""
    admin, name = Database(ADMIN), f"test_{uuid.uuid4().hex}"
    admin(f"CREATE DATABASE {name}")
    database = Database(f"{ADMIN.rsplit('/', 1)[0]}/{name}")
    database.relay = closing(Relay(urlsplit(ADMIN).port))
    database.relayed = f"postgresql://postgres@127.0.0.1:{database.relay.port}/{name}"
    freshet(f"CREATE SECRET pg AS '{database.relayed}'")
    yield database
    database.relay.close()
    active = f"SELECT count(*) FROM pg_replication_slots WHERE database = '{name}' AND active"
    admin.reaches(active, [(0,)])
    admin(f"DROP DATABASE {name} WITH (FORCE)")


def table_options(name, **more):
    return options(connector="postgres", dsn=Secret("pg"), table=name, **more)


def source(name, columns=""):
    return f"CREATE SOURCE {name} {columns} {table_options(name)}"


def sink(name, relation, **more):
    return f"CREATE SINK {name} FROM {relation} {table_options(name, **more)}"


def mirrors(follower, leader, sql):
    follower.reaches(sql, leader(sql))


def test_follows_every_kind_of_change(freshet, upstream):
    upstream("""
        CREATE TYPE mood AS ENUM ('low', 'high');
        CREATE TABLE t (id int PRIMARY KEY, n numeric(8, 2), at timestamptz, tags text[],
            doc jsonb, raw bytea, f float8, span interval, mood mood, big text);
        ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
        INSERT INTO t SELECT i, i / 3.0, '2024-01-01 10:00+02', '{a,NULL,"b c"}', '{"k": [1]}',
            '\\x00ff', 1 / 3.0, '1 mon 2 s', 'low', repeat(md5(i::text), 500)
        FROM generate_series(1, 5) i""")
    freshet(source("t"))
    freshet("CREATE MATERIALIZED VIEW v AS SELECT count(*), sum(n), max(md5(big)) FROM t")
    for change in (
        "SELECT",
        "INSERT INTO t (id) VALUES (6)",
        "UPDATE t SET n = n + 1",
        "UPDATE t SET id = id + 100 WHERE id < 3",
        "DELETE FROM t WHERE id = 3",
        "BEGIN; INSERT INTO t (id, big) VALUES (7, repeat('x', 9000)); UPDATE t SET f = 2; COMMIT",
        "TRUNCATE t; INSERT INTO t (id) VALUES (1)",
    ):
        upstream(change)
        mirrors(freshet, upstream, "SELECT * FROM t ORDER BY id")
        assert freshet("TABLE v") == upstream("SELECT count(*), sum(n), max(md5(big)) FROM t")
    freshet.fails("DELETE FROM t", "42809")


def test_a_table_without_a_key_needs_its_whole_rows_logged(freshet, upstream):
    upstream("CREATE TABLE t (a int, b text); INSERT INTO t VALUES (1, 'x'), (1, 'x'), (2, NULL)")
    assert "REPLICA IDENTITY FULL" in freshet.fails(source("t"), "55000")
    upstream("ALTER TABLE t REPLICA IDENTITY FULL")
    freshet(source("t"))
    for change in (
        "SELECT",
        "DELETE FROM t WHERE ctid = '(0,1)'",
        "UPDATE t SET a = 1, b = 'x'",
        "UPDATE t SET b = NULL",
    ):
        upstream(change)
        mirrors(freshet, upstream, "SELECT * FROM t ORDER BY a, b")


def test_one_slot_serves_a_database_and_goes_with_its_last_source(freshet, upstream):
    for name in "ab":
        upstream(f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1)")
        freshet(source(name))
        freshet.reaches(f"TABLE {name}", [(1,)])
    upstream.reaches(SLOTS, [(1,)])
    freshet("DROP SOURCE a")
    upstream("INSERT INTO b VALUES (2)")
    mirrors(freshet, upstream, "SELECT * FROM b ORDER BY 1")
    with upstream.relay.outage():
        freshet("DROP SOURCE b")
        freshet.crash()
    upstream.reaches(SLOTS, [(0,)])
    upstream.reaches("SELECT count(*) FROM pg_publication", [(0,)])


def test_columns_change_under_live_views(freshet, upstream):
    upstream("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 10)")
    upstream("CREATE TABLE other (id int PRIMARY KEY)")
    freshet(f"{source('t')}; {source('other')}")
    freshet("CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM t")
    freshet.reaches("TABLE v", [(10,)])
    upstream("ALTER TABLE t ADD currency text DEFAULT 'USD'; INSERT INTO t VALUES (2, 5, 'EUR')")
    freshet.reaches("SELECT currency FROM t ORDER BY id", [("USD",), ("EUR",)])
    upstream("ALTER TABLE t ALTER n TYPE bigint; INSERT INTO t VALUES (3, 1e10)")
    freshet.reaches("TABLE v", [(10**10 + 15,)])

    upstream("ALTER TABLE t ALTER n TYPE text; INSERT INTO t VALUES (4, '1')")
    assert '"n"' in freshet.enters("t", "paused")
    upstream("INSERT INTO other VALUES (1)")
    freshet.reaches("TABLE other", [(1,)])
    assert freshet("TABLE v") == [(10**10 + 15,)]
    upstream("ALTER TABLE t ALTER n TYPE bigint USING n::bigint")
    freshet.reaches("TABLE v", [(10**10 + 16,)])


def test_declared_columns_are_checked(freshet, upstream):
    upstream("CREATE TABLE t (id int PRIMARY KEY, n text, more int)")
    upstream("INSERT INTO t VALUES (1, '1', 7), (2, 'two', 8)")
    assert '"gone"' in freshet.fails(source("t", "(id int, gone int NOT NULL)"), "42703")
    assert '"more"' in freshet.fails(source("t", "(id int, more date)"), "42804")
    freshet.fails(source("absent"), "42P01")
    freshet(source("t", "(id bigint, n int, unit text DEFAULT 'kg', note text DEFAULT NULL)"))
    freshet.reaches("SELECT place, code FROM freshet.source_errors", [("public.t (2)", "22P02")])
    assert "public.t (2)" in freshet.fails("TABLE t", "22P02")
    upstream("UPDATE t SET n = '2' WHERE id = 2")
    freshet.reaches("TABLE t ORDER BY id", [(1, 1, "kg", None), (2, 2, "kg", None)])
    upstream("INSERT INTO t VALUES (3, 'three')")
    freshet.reaches("SELECT place FROM freshet.source_errors", [("public.t (3)",)])
    upstream("DELETE FROM t WHERE id = 3")
    freshet.reaches("SELECT count(*) FROM t", [(2,)])
    freshet("ALTER SOURCE t ADD COLUMN more int")
    freshet.reaches("SELECT n, more FROM t ORDER BY id", [(1, 7), (2, 8)])


@contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def test_sums_balance_through_crashes_and_cuts(freshet, upstream):
    subprocess.run(["pgbench", "-i", "-q", "-Idtp", upstream.dsn], check=True)
    upstream("""
        INSERT INTO pgbench_branches VALUES (1, 0);
        INSERT INTO pgbench_tellers SELECT i, 1, 0 FROM generate_series(1, 10) i;
        INSERT INTO pgbench_accounts SELECT i, 1, 0 FROM generate_series(1, 2000) i;
        ALTER TABLE pgbench_history REPLICA IDENTITY FULL""")
    script = freshet.folder / "transfer.sql"
    shown = subprocess.run(["pgbench", "--show-script=tpcb-like"], capture_output=True, text=True)
    script.write_text(shown.stderr.replace("100000", "2000"))
    sums = """SELECT (SELECT sum(abalance) FROM pgbench_accounts) a,
        (SELECT sum(tbalance) FROM pgbench_tellers) t,
        (SELECT sum(bbalance) FROM pgbench_branches) b,
        (SELECT coalesce(sum(delta), 0) FROM pgbench_history) h"""
    names = [f"pgbench_{name}" for name in ("accounts", "tellers", "branches", "history")]
    # With -L, it does not make up for the time in which it was stopped.
    command = ["pgbench", "-n", "-c2", "-R200", "-L500", "-T600", f"-f{script}", upstream.dsn]
    with subprocess.Popen(command) as load:
        try:
            # The first snapshot is cut, and each later source joins a stream that is under way.
            for name in names:
                freshet(source(name))
                if name == names[0]:
                    upstream.relay.cut_after(20_000)
                freshet.reaches(f"SELECT count(*) > 0 FROM {name}", [(True,)])
                # On a busy machine, a source may never catch up with a load that goes on.
                with stopped(load):
                    freshet.enters(name, "running")
            freshet(f"CREATE MATERIALIZED VIEW sums AS {sums}")
            cut_in_a_message = lambda: upstream.relay.cut_after(777)  # noqa: E731
            for trouble in (freshet.crash, upstream.relay.cut, cut_in_a_message) * 2:
                trouble()
                seen = set()
                while len(seen) < 20:
                    (row,) = freshet("TABLE sums")
                    assert len(set(row)) == 1, row
                    seen.add(row)
                    assert load.poll() is None
                    time.sleep(0.002)
        finally:
            load.terminate()
    upstream.reaches(
        "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'", [(0,)]
    )
    freshet.reaches("TABLE sums", upstream(sums))
    for name in names:
        order = "1, 2, 3, 4" if "history" in name else "1"
        mirrors(freshet, upstream, f"SELECT * FROM {name} ORDER BY {order}")


def test_views_serve_through_an_outage_and_a_lost_slot(freshet, upstream):
    upstream("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    freshet(source("t"))
    freshet.reaches("TABLE t", [(1,)])
    with upstream.relay.outage():
        assert freshet.enters("t", "retrying")
        assert freshet("TABLE t") == [(1,)]
        upstream.reaches(f"{SLOTS} AND active", [(0,)])
        upstream("""SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
            WHERE database = current_database()""")
        upstream("UPDATE t SET id = 2")
    freshet.reaches("TABLE t", [(2,)])
    freshet.enters("t", "running")


def test_paused_sources_keep_their_slot_and_catch_up(freshet, upstream):
    upstream("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    freshet(f"{source('a')}; {source('b')}")
    freshet.enters("b", "running")
    freshet("ALTER SOURCE a PAUSE")
    upstream("INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)")
    freshet.reaches("TABLE b", [(1,)])
    assert freshet("TABLE a") == []

    freshet("ALTER SOURCE b PAUSE")
    upstream.reaches(f"{SLOTS} AND active", [(0,)])
    upstream("UPDATE b SET id = 2")
    freshet.crash()
    assert upstream(SLOTS) == [(1,)] and freshet("TABLE b") == [(1,)]
    freshet("ALTER SOURCE b RESUME; ALTER SOURCE a RESUME")
    freshet.reaches("SELECT * FROM a, b", [(1, 2)])
    freshet("ALTER SOURCE a PAUSE; ALTER SOURCE b PAUSE")
    freshet("DROP SOURCE a, b")
    upstream.reaches(SLOTS, [(0,)])


def test_a_restored_backup_leaves_the_slot_and_the_destination_alone(
    freshet, upstream, closing, tmp_path
):
    upstream("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    freshet(f"{source('t')}; {sink('out', 't')}")
    upstream.reaches("TABLE out", [(1,)])
    (other := tmp_path / "other").mkdir()
    for command, folder in (("backup", tmp_path), ("restore", other)):
        arguments = [command, "--data", folder / "data", tmp_path / "backup"]
        subprocess.run([os.environ["FRESHET"], *arguments], check=True)
    upstream("UPDATE t SET id = 2")
    upstream.reaches("TABLE out", [(2,)])
    holder = "SELECT active_pid FROM pg_replication_slots WHERE database = current_database()"
    before = upstream(holder)

    # Without the key, the secret is set again, and the source is still known to be the same one.
    restored = closing(Freshet(other))
    restored(f"ALTER SECRET pg AS '{upstream.relayed}'; ALTER SOURCE t SET (table = 'public.t')")
    restored.enters("out", "paused")
    assert restored("SELECT paused_by FROM freshet.sinks") == [("restore",)]
    assert upstream("TABLE out") == [(2,)]
    restored("DROP SOURCE t CASCADE")
    upstream("UPDATE t SET id = 3")
    upstream.reaches("TABLE out", [(3,)])
    assert upstream(holder) == before


def test_a_password_is_shown_nowhere(freshet, upstream):
    upstream("CREATE TABLE t (id int PRIMARY KEY)")
    dsn = upstream.relayed.replace("postgres@", "postgres:hunter2@")
    listed = options(connector="postgres", dsn=dsn, table="t")
    freshet(f"CREATE SOURCE t {listed}")
    freshet.enters("t", "running")
    with upstream.relay.outage():
        shown = freshet.enters("t", "retrying")
        shown += freshet.fails(f"CREATE SOURCE u {listed}", "08006")
    freshet("CHECKPOINT")
    assert "hunter2" not in shown + str(freshet("TABLE pg_class"))
    files = [path for path in freshet.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize("key", [{}, {"key": "kind"}])
def test_a_sink_applies_each_change_once(freshet, upstream, key):
    """Without a key, a change that came twice would show as a row too many."""
    freshet("""
        CREATE TABLE t (id int PRIMARY KEY, kind int, note text);
        INSERT INTO t VALUES (0, 0, 'a "quote", a \\ and
        a line');
        CREATE MATERIALIZED VIEW v AS SELECT kind, count(*) % 3 AS n, max(note) FROM t GROUP BY 1""")
    freshet(sink("copied", "v", **key))
    for step in range(1, 25):
        if step % 3 == 0:
            upstream.relay.cut_after(step * 60)
        freshet(f"""INSERT INTO t VALUES ({step}, {step % 5}, nullif('{step % 2}', '0'));
            DELETE FROM t WHERE id = {step - 7} AND id > 0""")
        time.sleep(step % 4 / 200)
        if step % 8 == 0:
            freshet.crash()
        if step % 6 == 0:
            upstream.reaches(
                "SELECT * FROM copied ORDER BY 1", freshet("SELECT * FROM v ORDER BY 1")
            )
    freshet.enters("copied", "running")
    assert upstream("SELECT * FROM copied ORDER BY 1") == freshet("SELECT * FROM v ORDER BY 1")


def test_a_sink_names_what_its_table_lacks(freshet, upstream):
    upstream("CREATE TABLE narrow (id int); CREATE TABLE strict (id int, n int CHECK (n > 0))")
    freshet("CREATE TABLE t (id int, n int); INSERT INTO t VALUES (1, 0), (1, 0)")
    assert '"n"' in freshet.fails(sink("narrow", "t"), "42703")
    freshet(sink("strict", "t"))
    assert "strict_n_check" in freshet.enters("strict", "paused")
    upstream("ALTER TABLE strict DROP CONSTRAINT strict_n_check")
    upstream.reaches("TABLE strict", [(1, 0), (1, 0)])
    freshet("DELETE FROM t; INSERT INTO t VALUES (1, 0)")
    upstream.reaches("TABLE strict", [(1, 0)])


def test_the_example(freshet, upstream):
    upstream((EXAMPLE / "shop.sql").read_text())
    script = ["psql", "-X", "-v", "ON_ERROR_STOP=1", "-v", f"shop={upstream.relayed}"]
    subprocess.run([*script, "-f", EXAMPLE / "pipeline.sql", freshet.dsn], check=True)
    revenue = "SELECT country, orders, revenue::int FROM revenue_by_country ORDER BY 1"
    upstream.reaches(revenue, [("CA", 1, 40), ("US", 2, 35)])
    upstream("UPDATE customers SET country = 'CA' WHERE id = 1")
    upstream.reaches(revenue, [("CA", 3, 75)])


def test_a_password_over_verified_tls(freshet, certificate):
    command = [EXAMPLE.parents[1] / ".ci/with-postgres", "sh", "-c"]
    command.append("echo $FRESHET_TEST_POSTGRES; exec cat")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as own:
        upstream = Database(own.stdout.readline().strip())
        upstream("""CREATE ROLE shop LOGIN REPLICATION PASSWORD 'hunter2';
            GRANT CREATE ON DATABASE postgres TO shop;
            CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t OWNER TO shop;
            INSERT INTO t VALUES (1)""")
        files = {
            "server.crt": certificate[1].read_text(),
            "server.key": certificate[2].read_text(),
            "pg_hba.conf": "hostssl all all 127.0.0.1/32 scram-sha-256",
        }
        for name, text in files.items():
            lines = f"SELECT string_to_table('{text}', E'\\n')"
            upstream(f"COPY ({lines}) TO PROGRAM 'umask 077; cat > {name}'")
        upstream("ALTER SYSTEM SET ssl = on")
        upstream("SELECT pg_reload_conf()")
        upstream.reaches("SHOW ssl", [("on",)])

        def create(password, authority):
            dsn = upstream.dsn.replace("postgres@", f"shop:{password}@") + "?sslmode=verify-full"
            listed = options(connector="postgres", dsn=dsn, table="t", ca_file=authority)
            return f"CREATE SOURCE t {listed}"

        assert "password" in freshet.fails(create("wrong", certificate[0]), "28P01")
        assert "certificate" in freshet.fails(create("hunter2", certificate[1]), "08006")
        freshet(create("hunter2", certificate[0]))
        freshet.reaches("TABLE t", [(1,)])
        upstream("INSERT INTO t SELECT generate_series(2, 5000)")
        freshet.reaches("SELECT count(*) FROM t", [(5000,)])
