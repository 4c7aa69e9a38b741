"""The PostgreSQL sink brings a real table to equal its relation."""

import os
import shutil
import uuid

import pytest
from support import Database, Freshet, options

ADMIN = os.environ["FRESHET_TEST_POSTGRES"]
ROWS = "SELECT * FROM t ORDER BY 1, 2"


@pytest.fixture
def target():
    admin, name = Database(ADMIN), f"test_{uuid.uuid4().hex}"
    admin(f"CREATE DATABASE {name}")
    yield Database(f"{ADMIN.rsplit('/', 1)[0]}/{name}")
    admin(f"DROP DATABASE {name} WITH (FORCE)")


def create_sink(freshet, target, **more):
    listed = options(connector="postgres", dsn=target.dsn, table="t", **more)
    freshet(f"CREATE SINK s FROM t {listed}")


def converges(freshet, target):
    target.reaches(ROWS, freshet(ROWS))
    freshet.reaches("SELECT state, backlog FROM freshet.sinks", [("running", 0)])


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_after_going_back(freshet, target, key):
    freshet(f"CREATE TABLE t (id int {key}, n int); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
    create_sink(freshet, target)
    converges(freshet, target)
    untouched = target("SELECT xmin FROM t WHERE id = 3")
    with freshet.going_back():
        freshet("INSERT INTO t VALUES (4, 0); DELETE FROM t WHERE id = 1")
        freshet("UPDATE t SET n = 1 WHERE id = 2")
        converges(freshet, target)
    converges(freshet, target)
    assert target("SELECT xmin FROM t WHERE id = 3") == untouched

    # The new commits pass the lost ones while the sink is not looking.
    freshet("ALTER SINK s PAUSE")
    with freshet.going_back():
        freshet("ALTER SINK s RESUME; INSERT INTO t VALUES (5, 0)")
        converges(freshet, target)
    for number in range(10, 30):
        freshet(f"INSERT INTO t VALUES ({number}, 0)")
    freshet("ALTER SINK s RESUME")
    converges(freshet, target)
    assert target("SELECT count(*) FROM freshet_sink_progress") == [(1,)]


def test_a_sink_of_changes_alone_leaves_other_rows(freshet, target):
    target("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0)")
    freshet("CREATE TABLE t (id int PRIMARY KEY, n int)")
    create_sink(freshet, target, snapshot="false")
    with freshet.going_back():
        freshet("INSERT INTO t VALUES (2, 5)")
        target.reaches(ROWS, [(1, 0), (2, 5)])
    assert "older copy" in freshet.enters("s", "paused")
    assert target(ROWS) == [(1, 0), (2, 5)]


def test_the_later_of_two_copies_keeps_the_table(freshet, target, closing, tmp_path):
    freshet("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
    create_sink(freshet, target)
    converges(freshet, target)
    freshet.kill()
    shutil.copytree(tmp_path / "data", tmp_path / "copy/data")
    freshet.start()
    freshet("INSERT INTO t VALUES (2, 0)")
    converges(freshet, target)
    copy = closing(Freshet(tmp_path / "copy"))
    converges(copy, target)
    freshet("INSERT INTO t VALUES (3, 0)")
    assert "taken over" in freshet.enters("s", "paused")
    assert target(ROWS) == [(1, 0)]
    copy.kill()
    freshet("ALTER SINK s PAUSE")
    freshet("ALTER SINK s RESUME")
    converges(freshet, target)


@pytest.mark.parametrize("key", [{"key": "id"}, {}])
def test_a_table_that_has_rows_already(freshet, target, key):
    target("""CREATE TABLE t (id int, n int);
        INSERT INTO t VALUES (1, 1), (1, 1), (2, 0), (2, 9), (7, 7), (NULL, 0)""")
    freshet("CREATE TABLE t (id int, n int); INSERT INTO t VALUES (1, 1), (2, 2), (3, NULL)")
    create_sink(freshet, target, **key)
    converges(freshet, target)


def test_a_table_that_changed_behind_the_sink(freshet, target):
    freshet("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
    create_sink(freshet, target)
    converges(freshet, target)
    target("INSERT INTO t VALUES (2, 9), (3, 9)")
    freshet("INSERT INTO t VALUES (2, 0)")
    converges(freshet, target)
    target("TRUNCATE t; UPDATE freshet_sink_progress SET commit = 1")
    freshet("INSERT INTO t VALUES (4, 0)")
    converges(freshet, target)


def test_another_table_is_filled(freshet, target):
    freshet("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
    create_sink(freshet, target)
    converges(freshet, target)
    target("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE u (LIKE t)")
    freshet("INSERT INTO t VALUES (2, 0)")
    converges(freshet, target)
    freshet("ALTER SINK s SET (table = 'u')")
    target.reaches("SELECT * FROM u ORDER BY 1", freshet(ROWS))


def test_after_taking_over_a_copy_that_lagged(target, closing, tmp_path):
    def start(name):
        (tmp_path / name).mkdir()
        flags = ["--persist", tmp_path / "copy", "--persist-sync=false"]
        return closing(Freshet(tmp_path / name, flags))

    first = start("first")
    first("CREATE TABLE t (id int PRIMARY KEY, n int)")
    create_sink(first, target)
    converges(first, target)
    first.reaches("SELECT backlog FROM freshet.persistence", [(0,)])
    first.kill()
    shutil.copytree(tmp_path / "copy", tmp_path / "lagging")
    first.start()
    for number in range(10):
        first(f"INSERT INTO t VALUES ({number}, 0)")
    converges(first, target)
    first.kill()
    shutil.rmtree(tmp_path / "copy")
    (tmp_path / "lagging").rename(tmp_path / "copy")

    second = start("second")
    second("INSERT INTO t VALUES (10, 0)")
    # The copy lacks the key to the DSN.
    second(f"ALTER SINK s SET (dsn = '{target.dsn}')")
    converges(second, target)
    assert target(ROWS) == [(10, 0)]


def test_a_key_that_is_not_unique_pauses_until_it_is(freshet, target):
    target("CREATE TABLE t (id int, v text)")
    freshet("CREATE TABLE t (id int, v text); INSERT INTO t VALUES (1, 'a')")
    create_sink(freshet, target, key="id")
    converges(freshet, target)
    freshet("INSERT INTO t VALUES (1, 'b')")
    assert "(id)=(1)" in freshet.enters("s", "paused")
    freshet.crash()
    assert "(id)=(1)" in freshet.enters("s", "paused")
    assert target(ROWS) == [(1, "a")]
    freshet("DELETE FROM t WHERE v = 'a'")
    converges(freshet, target)
    freshet("INSERT INTO t VALUES (NULL, 'c')")
    assert "NULL" in freshet.enters("s", "paused")
    freshet("UPDATE t SET id = 2 WHERE v = 'c'")
    converges(freshet, target)


def test_keys_that_the_table_rounds_to_one(freshet, target):
    target("CREATE TABLE t (id numeric(3, 0), n int)")
    freshet("CREATE TABLE t (id numeric PRIMARY KEY, n int); INSERT INTO t VALUES (1.1, 1)")
    create_sink(freshet, target)
    target.reaches(ROWS, [(1, 1)])
    freshet("INSERT INTO t VALUES (1.2, 2)")
    assert "several rows" in freshet.enters("s", "paused")
    assert target(ROWS) == [(1, 1)]


def test_rows_swap_their_unique_values(freshet, target):
    target("""CREATE TABLE t (id int PRIMARY KEY, "it's $" int UNIQUE, "own note" text);
        INSERT INTO t VALUES (1, 1, 'one'), (2, 2, 'two');
        CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (1)""")
    freshet("""CREATE TABLE t (id int PRIMARY KEY, "it's $" int);
        INSERT INTO t VALUES (1, 1), (2, 2)""")
    create_sink(freshet, target)
    freshet.enters("s", "running")
    swap = """UPDATE t SET "it's $" = 3 - "it's $" """
    freshet(swap)
    target.reaches(ROWS, [(1, 2, "one"), (2, 1, "two")])

    # Deleting the rows for a moment would now take others with them.
    target("ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES t ON DELETE CASCADE")
    target("ALTER TABLE child DROP CONSTRAINT child_id_fkey")
    freshet(swap)
    assert "unique" in freshet.enters("s", "paused")
    target("""ALTER TABLE t DROP CONSTRAINT "t_it's $_key", ADD UNIQUE ("it's $") DEFERRABLE""")
    target.reaches(ROWS, [(1, 1, "one"), (2, 2, "two")])
    assert target("TABLE child") == [(1,)]


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_past_its_backlog_only_a_keyed_sink_catches_up(freshet, target, key):
    freshet(f"CREATE TABLE t (id int {key}, n int); INSERT INTO t VALUES (-1, 0), (0, 0)")
    create_sink(freshet, target, max_backlog=100)
    converges(freshet, target)
    target("ALTER TABLE t ADD CONSTRAINT closed CHECK (false) NOT VALID")
    freshet("DELETE FROM t WHERE id = -1; INSERT INTO t SELECT generate_series(1, 500), 0")
    freshet.await_trimming()
    target("ALTER TABLE t DROP CONSTRAINT closed")
    if key:
        converges(freshet, target)
    else:
        freshet.reaches(
            "SELECT state, last_error ~ 'max_backlog' FROM freshet.sinks", [("paused", True)]
        )
        assert target(ROWS) == [(-1, 0), (0, 0)]
