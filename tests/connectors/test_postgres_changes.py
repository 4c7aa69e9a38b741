"""What PostgreSQL's stream does not say, and what publishing a table must not break."""

from collections import Counter
from contextlib import ExitStack, suppress

import psycopg
import pytest
from support import Database, eventually, options

PARTED = """CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
    CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE t_2 PARTITION OF t FOR VALUES FROM (10) TO (20);
    INSERT INTO t VALUES (1, 'a'), (11, 'b')"""
PUBLISHED = "SELECT tablename FROM pg_publication_tables ORDER BY 1"


class Pair:
    def __init__(self, freshet, upstream):
        self.freshet, self.upstream = freshet, upstream

    def source(self, table, columns=""):
        listed = options(connector="postgres", dsn=self.upstream.dsn, table=table)
        return f"CREATE SOURCE {table} {columns} {listed}"

    def follow(self, table, columns=""):
        self.freshet(self.source(table, columns))
        self.freshet.enters(table, "running")

    def agree(self, *tables, after=None):
        if after:
            self.upstream(after)
        for table in tables:

            def read(table=table):
                with suppress(psycopg.DataError, psycopg.IntegrityError):
                    return Counter(map(repr, self.freshet(f"TABLE {table}")))

            eventually(read, Counter(map(repr, self.upstream(f"TABLE {table}"))))

    def scans(self, table):
        """How often the table has been read whole, once Freshet's copying sessions have ended."""
        self.upstream("SELECT pg_stat_force_next_flush()")
        self.upstream.reaches(
            """SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
            AND backend_type = 'walsender' AND query NOT LIKE 'START%'""",
            [(0,)],
        )
        return self.upstream(f"SELECT pg_stat_get_numscans('{table}'::regclass)")[0][0]


@pytest.fixture
def pair(request, freshet, postgres_servers):
    with postgres_servers(getattr(request, "param", 17)).database() as upstream:
        yield Pair(freshet, upstream)


def test_partitions_without_an_identity_are_never_published(pair):
    freshet, upstream = pair.freshet, pair.upstream
    upstream("""CREATE TABLE t (id int, v text) PARTITION BY LIST (id);
        ALTER TABLE t REPLICA IDENTITY FULL;
        CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1, 'a')""")
    assert "ALTER TABLE public.t_1 REPLICA IDENTITY FULL" in freshet.fails(
        pair.source("t"), "55000"
    )
    upstream("ALTER TABLE t_1 REPLICA IDENTITY FULL")
    pair.follow("t")
    upstream("""CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (2);
        INSERT INTO t VALUES (2, 'b'); UPDATE t SET v = 'c'""")
    assert "ALTER TABLE public.t_2 REPLICA IDENTITY FULL" in freshet.enters("t", "paused")
    upstream("UPDATE t SET v = 'd'")
    assert freshet("TABLE t") == [(1, "a")]
    pair.agree("t", after="ALTER TABLE t_2 ADD PRIMARY KEY (v)")
    pair.agree("t", after="UPDATE t SET v = 'e'")


def test_partitions_come_and_go_beside_their_parent(pair):
    pair.upstream(PARTED)
    pair.follow("t_2")
    pair.follow("t")
    for change in (
        "INSERT INTO t VALUES (12, 'c'); UPDATE t SET id = 13 WHERE id = 1",
        """CREATE TABLE t_3 (v text, id int PRIMARY KEY); INSERT INTO t_3 VALUES ('d', 21);
        ALTER TABLE t ATTACH PARTITION t_3 FOR VALUES FROM (20) TO (30)""",
        "UPDATE t SET v = 'e'; INSERT INTO t VALUES (2, 'f')",
        "TRUNCATE t_2",
        "ALTER TABLE t DETACH PARTITION t_3",
        "DROP TABLE t_1",
    ):
        pair.agree("t", "t_2", after=change)
    pair.upstream.reaches(PUBLISHED, [("t_2",)])


def test_what_leaves_the_rows_alone_copies_nothing(pair):
    freshet, upstream = pair.freshet, pair.upstream
    upstream(PARTED)
    pair.follow("t")
    before = pair.scans("t_1")
    upstream("""CREATE TABLE t_3 PARTITION OF t FOR VALUES FROM (20) TO (30);
        INSERT INTO t VALUES (21, 'c'); ALTER TABLE t RENAME v TO w""")
    freshet.reaches("SELECT v FROM t WHERE id = 21", [("c",)])
    freshet.crash()
    upstream("INSERT INTO t VALUES (2, 'd')")
    freshet.reaches("SELECT count(*) FROM t", [(4,)])
    assert pair.scans("t_1") == before
    freshet("ALTER SOURCE t RELOAD")
    eventually(lambda: pair.scans("t_1"), before + 1)


def test_heirs_are_followed(pair):
    pair.upstream("""CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a');
        CREATE TABLE t_1 (more int) INHERITS (t); INSERT INTO t_1 VALUES (1, 'b', 7)""")
    assert "inherits" in pair.freshet.fails(pair.source("t"), "55000")
    pair.upstream("ALTER TABLE t_1 ADD PRIMARY KEY (more)")
    pair.follow("t")
    for change in ("UPDATE t_1 SET v = 'c'", "DELETE FROM ONLY t", "ALTER TABLE t_1 NO INHERIT t"):
        pair.agree("t", after=change)


def test_generated_columns_before_18(pair):
    freshet, upstream = pair.freshet, pair.upstream
    upstream("""CREATE TABLE t (v text, n int, k text GENERATED ALWAYS AS (lower(v)) STORED PRIMARY KEY);
        INSERT INTO t VALUES ('A', 1), ('B', 2), ('C', 3)""")
    assert "generated" in freshet.fails(pair.source("t"), "55000")
    upstream("ALTER TABLE t REPLICA IDENTITY FULL")
    assert "generated" in freshet.fails(pair.source("t", "(v text, k text)"), "55000")
    pair.follow("t")
    upstream("UPDATE t SET n = 30 WHERE k = 'c'")
    freshet.reaches("SELECT * FROM t ORDER BY 1", [("A", 1), ("B", 2), ("C", 30)])


@pytest.mark.parametrize("pair", [18], indirect=True)
def test_generated_columns_from_18(pair):
    pair.upstream("""CREATE TABLE t (n int, twice int GENERATED ALWAYS AS (n * 2) STORED);
        ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (5);
        CREATE TABLE u (n int, twice int GENERATED ALWAYS AS (n * 2) VIRTUAL);
        ALTER TABLE u REPLICA IDENTITY FULL""")
    assert "generated" in pair.freshet.fails(pair.source("u"), "55000")
    pair.follow("t")
    pair.agree("t", after="UPDATE t SET n = 6")
    pair.agree("t", after="ALTER TABLE t ALTER twice SET EXPRESSION AS (n * 3)")


def test_an_enum_that_is_declared_keeps_its_order(pair):
    rating = "CREATE TYPE rating AS ENUM ('G', 'R', 'NC-17')"
    pair.upstream(f"""{rating}; CREATE TABLE t (id int PRIMARY KEY, r rating);
        INSERT INTO t VALUES (1, 'R'), (2, 'NC-17')""")
    pair.freshet(rating)
    pair.follow("t", "(id int PRIMARY KEY, r rating)")
    assert pair.freshet("SELECT max(r)::text FROM t") == [("NC-17",)]


def test_a_locked_table_holds_up_no_other(pair):
    pair.upstream("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY)")
    pair.follow("t")
    with psycopg.connect(pair.upstream.dsn) as migration:
        migration.execute("INSERT INTO u VALUES (1); LOCK u")
        pair.freshet(pair.source("u"))
        assert "locked" in pair.freshet.enters("u", "retrying")
        pair.agree("t", after="INSERT INTO t VALUES (1)")
    pair.freshet.crash()
    pair.agree("u")


def test_values_change_and_the_layout_stays(pair):
    pair.upstream("""CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE box AS (moods mood[]);
        CREATE TABLE t (id int PRIMARY KEY, n int, b public.box, v text);
        INSERT INTO t VALUES (1, 5, ROW('{ok}'), 'old')""")
    pair.follow("t")
    for change in (
        "ALTER TABLE t ALTER n TYPE int USING n * 100",
        "ALTER TABLE t DROP v, ADD v text DEFAULT 'new'",
        "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'",
        "ALTER TYPE public.box ADD ATTRIBUTE more int",
    ):
        pair.agree("t", after=change)


@pytest.mark.parametrize("columns", ["", "(id int PRIMARY KEY, net int, tax int)"])
def test_a_column_is_followed_by_its_number_and_never_becomes_null(pair, columns):
    freshet, upstream = pair.freshet, pair.upstream
    upstream(
        "CREATE TABLE t (id int PRIMARY KEY, net int, tax int); INSERT INTO t VALUES (1, 10, 1)"
    )
    pair.follow("t", columns)
    freshet("CREATE MATERIALIZED VIEW v AS SELECT sum(net) AS net, sum(tax) AS tax FROM t")
    upstream("""ALTER TABLE t RENAME net TO was; ALTER TABLE t RENAME tax TO net;
        ALTER TABLE t RENAME id TO number; INSERT INTO t VALUES (2, 20, 2)""")
    freshet.reaches("TABLE v", [(30, 3)])
    upstream(
        "ALTER TABLE t RENAME net TO duty; ALTER TABLE t DROP was; INSERT INTO t VALUES (3, 4)"
    )
    assert '"net"' in freshet.enters("t", "paused")
    assert freshet("TABLE v") == [(30, 3)]
    freshet("ALTER SOURCE t DROP COLUMN net CASCADE")
    freshet.reaches("SELECT sum(tax) FROM t", [(7,)])


@pytest.mark.parametrize("pair", [17, 18], indirect=True)
def test_the_publication_is_mended(pair):
    pair.upstream("CREATE TABLE t (id int PRIMARY KEY, v int)")
    pair.follow("t")
    ((name,),) = pair.upstream("SELECT pubname FROM pg_publication")
    alter = f"ALTER PUBLICATION {name}"
    for step, (harm, cure) in enumerate(
        [
            (f"{alter} SET TABLE t WHERE (id > 50)", ""),
            (f"{alter} DROP TABLE t", f"{alter} ADD TABLE t"),
            (f"{alter} SET (publish = 'delete')", ""),
            (f"DROP PUBLICATION {name}", ""),
        ]
    ):
        pair.agree("t", after=f"{harm}; INSERT INTO t VALUES ({step}, 1); {cure}")


def test_a_restored_server_that_has_written_past_the_position(pair):
    freshet, upstream = pair.freshet, pair.upstream
    upstream("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    pair.follow("t")
    upstream.server.save()
    pair.agree("t", after="INSERT INTO t VALUES (2)")
    freshet.kill()
    upstream.server.go_back()
    upstream("INSERT INTO t VALUES (3)")
    upstream("CREATE TABLE filler AS SELECT generate_series(1, 50000); INSERT INTO t VALUES (4)")
    freshet.start()
    pair.agree("t")


def test_an_idle_sink_fills_a_restored_server_again(pair):
    listed = options(connector="postgres", dsn=pair.upstream.dsn, table="t")
    pair.freshet("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    pair.freshet(f"CREATE SINK s FROM t {listed}")
    pair.upstream.reaches("TABLE t", [(1,)])
    pair.upstream.server.save()
    pair.freshet("UPDATE t SET id = 2")
    pair.upstream.reaches("TABLE t", [(2,)])
    pair.upstream.server.go_back()
    pair.upstream.reaches("TABLE t", [(2,)])


def test_a_mended_row_comes_back_whole(pair):
    pair.upstream("""CREATE TABLE t (id int PRIMARY KEY, n bigint, body text);
        ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (1, 1, repeat('x', 9000))""")
    pair.follow("t", "(id int PRIMARY KEY, n int, body text)")
    pair.upstream("UPDATE t SET n = 5000000000")
    pair.freshet.reaches("SELECT code FROM freshet.source_errors", [("22003",)])
    pair.agree("t", after="UPDATE t SET n = 2")
    assert pair.freshet("TABLE freshet.source_errors") == []


def test_keys_that_collide_for_a_while(pair):
    pair.upstream("""CREATE TABLE t (id int, v text); ALTER TABLE t REPLICA IDENTITY FULL;
        INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')""")
    pair.follow("t", "(id int PRIMARY KEY, v text)")
    pair.agree("t", after="UPDATE t SET id = id + 1")
    pair.upstream("INSERT INTO t VALUES (2, 'twin')")
    pair.freshet.reaches("SELECT code FROM freshet.source_errors", [("23505",)])
    pair.agree("t", after="DELETE FROM t WHERE v = 'a'")


def test_an_open_transaction_holds_up_only_the_copy_and_outlasts_timeouts(pair):
    freshet, upstream = pair.freshet, pair.upstream
    upstream("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY)")
    pair.follow("t")
    with ExitStack() as stack:
        batch = Database(upstream.dsn)
        stack.callback(batch.connection.close)
        batch("BEGIN; INSERT INTO u VALUES (1)")
        for timeout in ("transaction", "lock", "idle_in_transaction_session"):
            database = upstream.connection.info.dbname
            upstream(f"ALTER DATABASE {database} SET {timeout}_timeout = '1s'")
        freshet(pair.source("u"))
        assert "still open" in freshet.enters("u", "retrying")
        pair.agree("t", after="INSERT INTO t VALUES (1); INSERT INTO u VALUES (2)")
        batch("INSERT INTO t VALUES (2); COMMIT")
    pair.agree("t", "u")
    assert freshet.status("t") == ("running", None)


def test_the_log_that_the_slot_holds_back_is_shown(pair):
    freshet, upstream, notices = pair.freshet, pair.upstream, []
    upstream("CREATE TABLE t (id int PRIMARY KEY)")
    freshet.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    pair.follow("t")
    assert "max_slot_wal_keep_size" in notices[0]
    upstream("BEGIN; CREATE TABLE filler AS SELECT generate_series(1, 50000)")
    freshet.reaches("SELECT retained_bytes > 2000000 FROM freshet.sources", [(True,)])
    upstream("ROLLBACK")
