"""Parquet as pyarrow writes and reads it."""

from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow
import pyarrow.parquet
import pytest
from support import eventually, options

ROW = {
    "id": 1,
    "name": "é",
    "price": Decimal("1.50"),
    "ratio": 0.1,
    "day": date(2024, 3, 1),
    "at": datetime(2024, 3, 1, 12, tzinfo=UTC),
    "raw": b"\0\xff",
    "paid": True,
}


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
def test_reads(freshet, compression):
    def write(name, *rows):
        table = pyarrow.Table.from_pylist(list(rows))
        pyarrow.parquet.write_table(table, freshet.folder / name, compression=compression)

    row = ROW | {"tags": [1, None], "place": {"x": 1}}
    write("a.parquet", row, dict.fromkeys(row))
    listed = options(connector="fs", path="*.parquet", format="parquet", on_error="skip")
    freshet(f"CREATE SOURCE t {listed}")
    freshet.reaches("SELECT * FROM t ORDER BY id", [tuple(row.values()), (None,) * len(row)])
    write("a.parquet", row | {"unit": "kg"})
    (freshet.folder / "b.parquet").write_bytes(b"PAR1 cut short")
    freshet.reaches("SELECT id, unit FROM t", [(1, "kg")])
    freshet.reaches("SELECT place FROM freshet.source_errors", [("b.parquet",)])


def test_int96_keeps_far_years(freshet):
    ends = [datetime(1, 1, 1), datetime(9999, 12, 31)]
    table = pyarrow.table({"at": ends, "all": [[end] for end in ends]})
    path = freshet.folder / "a.parquet"
    pyarrow.parquet.write_table(table, path, use_deprecated_int96_timestamps=True)
    freshet(f"CREATE SOURCE t {options(connector='fs', path='a.parquet', format='parquet')}")
    freshet.reaches("SELECT * FROM t ORDER BY 1", [(end, [end]) for end in ends])


def test_logical_types(freshet):
    key = "11111111-2222-3333-4444-555555555555"
    duckdb.sql(f"""COPY (SELECT '{key}'::uuid AS u, '[1]'::json AS j, 'infinity'::date AS d,
        '-infinity'::timestamp AS t, INTERVAL '14 months 3 days 4 seconds' AS i,
        [INTERVAL '1 month'] AS l, MAP {{'k': '{key}'::uuid}} AS m)
        TO '{freshet.folder}/a.parquet'""")
    source = options(connector="fs", path="a.parquet", format="parquet")
    freshet(f"CREATE SOURCE t {source}; CREATE SOURCE raw (u bytea, j text) {source}")
    freshet.reaches(
        "SELECT u::text, j, d::text, t.t::text, i::text, l::text, m FROM t",
        [
            (
                key,
                [1],
                "infinity",
                "-infinity",
                "1 year 2 mons 3 days 00:00:04",
                '{"1 mon"}',
                {"k": key},
            )
        ],
    )
    freshet.reaches("SELECT length(u), j FROM raw", [(16, "[1]")])


def test_folders_give_columns(freshet):
    table = pyarrow.table({"year": [2023, 2024], "region": ["a/b c", None], "n": [1, 2]})
    pyarrow.parquet.write_to_dataset(table, freshet.folder / "in", ["year", "region"])
    freshet(f"CREATE SOURCE t {options(connector='fs', path='in', format='parquet')}")
    freshet.reaches("SELECT * FROM t ORDER BY n", [(1, 2023, "a/b c"), (2, 2024, None)])


def test_writes(freshet):
    freshet("""CREATE TABLE t (id int, name text, price numeric(6, 2), ratio float8, day date,
        at timestamptz, raw bytea, paid bool)""")
    freshet(f"INSERT INTO t VALUES ({', '.join(['%s'] * len(ROW))})", *ROW.values())
    freshet(f"CREATE SINK s FROM t {options(connector='fs', path='out', format='parquet')}")
    freshet("DELETE FROM t")

    def written():
        files = sorted(freshet.folder.glob("out/*.parquet"))
        rows = [row for file in files for row in pyarrow.parquet.read_table(file).to_pylist()]
        return [({name: row[name] for name in ROW}, row["_diff"]) for row in rows]

    eventually(written, [(ROW, 1), (ROW, -1)])
