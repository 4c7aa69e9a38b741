"""Against a real SQLite file, written by another process than Freshet's."""

import sqlite3

import pytest
from support import options


@pytest.fixture
def upstream(tmp_path):
    connection = sqlite3.connect(tmp_path / "shop.db", isolation_level=None)
    connection.execute("PRAGMA journal_mode = WAL")
    yield connection
    connection.close()


def source(columns="", table="t"):
    return f"CREATE SOURCE t {columns} {options(connector='sqlite', path='shop.db', table=table)}"


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_follows_changes_through_crashes(freshet, upstream, key):
    upstream.executescript(f"CREATE TABLE t (id INTEGER {key}, name TEXT, price REAL, raw BLOB)")
    freshet(source())
    freshet("CREATE MATERIALIZED VIEW v AS SELECT name, count(*), sum(id)::int FROM t GROUP BY 1")
    grouped = "SELECT name, count(*), sum(id) FROM t GROUP BY 1 ORDER BY 1"
    for step in range(6):
        rows = [(step * 300 + at, f"n{at % 3}", at / 4, bytes([step])) for at in range(300)]
        upstream.execute("BEGIN")
        upstream.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", rows)
        upstream.execute(f"UPDATE t SET name = 'u{step}' WHERE id % 7 = {step}")
        upstream.execute(f"DELETE FROM t WHERE id % 11 = {step}")
        upstream.execute("COMMIT")
        if step % 2:
            freshet.crash()
        freshet.reaches("SELECT * FROM v ORDER BY 1", upstream.execute(grouped).fetchall())
    every = "SELECT * FROM t ORDER BY id"
    assert freshet(every) == upstream.execute(every).fetchall()


def test_a_file_that_goes_away_is_an_outage(freshet, upstream):
    upstream.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)")
    freshet(source())
    freshet.reaches("TABLE t", [(1,)])
    upstream.close()
    away = freshet.folder / "away"
    away.mkdir()
    for path in freshet.folder.glob("shop.db*"):
        path.rename(away / path.name)
    freshet.enters("t", "retrying")
    assert freshet("TABLE t") == [(1,)]
    moved = sqlite3.connect(away / "shop.db", isolation_level=None)
    moved.execute("UPDATE t SET id = 2")
    moved.close()
    for path in sorted(away.iterdir(), reverse=True):
        path.rename(freshet.folder / path.name)
    freshet.reaches("TABLE t", [(2,)])


def test_bad_values_and_new_columns(freshet, upstream):
    upstream.executescript("""CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER);
        INSERT INTO t VALUES (1, 1), (2, 'two'), (3, 'three')""")
    freshet.fails(source(table="absent"), "42P01")
    freshet(source())
    freshet.reaches("SELECT count(*) FROM freshet.source_errors", [(2,)])
    assert "(id) = (2)" in freshet.fails("TABLE t", "22P02")
    upstream.executescript("UPDATE t SET n = id; ALTER TABLE t ADD unit TEXT DEFAULT 'kg'")
    freshet.reaches("SELECT n, unit FROM t ORDER BY id", [(1, "kg"), (2, "kg"), (3, "kg")])
    assert freshet("TABLE freshet.source_errors") == []


def test_only_wal_mode_is_read(freshet, upstream):
    upstream.executescript("PRAGMA journal_mode = DELETE; CREATE TABLE t (id INTEGER)")
    # Under this lock, a source that asked SQLite for the mode would fail in another way.
    upstream.execute("BEGIN EXCLUSIVE")
    freshet.fails(source(), "55000")
    upstream.executescript("INSERT INTO t VALUES (1); PRAGMA journal_mode = WAL")
    freshet(source())
    freshet.reaches("TABLE t", [(1,)])


def test_types_follow_the_values(freshet, upstream):
    upstream.executescript("""CREATE TABLE t (at DATETIME, day DATE, p POINT, n INTEGER);
        INSERT INTO t VALUES (1704067200, 2460310.5, '1,2', 1.5)""")
    freshet(source())
    freshet.reaches("TABLE t", [(1704067200, 2460310.5, "1,2", 1.5)])
