"""Against a real SQLite file, written by another process than Freshet's."""

import sqlite3

import pytest
from support import options


@pytest.fixture
def upstream(tmp_path):
    connection = sqlite3.connect(tmp_path / "shop.db", isolation_level=None)
    yield connection
    connection.close()


def source(columns="", table="t"):
    return f"CREATE SOURCE t {columns} {options(connector='sqlite', path='shop.db', table=table)}"


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_follows_changes_through_crashes(freshet, upstream, journal, key):
    upstream.executescript(f"""PRAGMA journal_mode = {journal};
        CREATE TABLE t (id INTEGER {key}, name TEXT, price REAL, raw BLOB)""")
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
    away = (freshet.folder / "shop.db").rename(freshet.folder / "away.db")
    freshet.enters("t", "retrying")
    assert freshet("TABLE t") == [(1,)]
    moved = sqlite3.connect(away, isolation_level=None)
    moved.execute("UPDATE t SET id = 2")
    moved.close()
    away.rename(freshet.folder / "shop.db")
    freshet.reaches("TABLE t", [(2,)])


def test_bad_values_and_new_columns(freshet, upstream):
    upstream.executescript("""CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER);
        INSERT INTO t VALUES (1, 1), (2, 'two'), (3, 3.5)""")
    freshet.fails(source(table="absent"), "42P01")
    freshet(source())
    freshet.reaches("SELECT count(*) FROM freshet.source_errors", [(2,)])
    assert "(id) = (2)" in freshet.fails("TABLE t", "22P02")
    upstream.executescript("UPDATE t SET n = id; ALTER TABLE t ADD unit TEXT DEFAULT 'kg'")
    freshet.reaches("SELECT n, unit FROM t ORDER BY id", [(1, "kg"), (2, "kg"), (3, "kg")])
    assert freshet("TABLE freshet.source_errors") == []
