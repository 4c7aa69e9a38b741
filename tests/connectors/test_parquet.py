"""Parquet as pyarrow writes and reads it."""

from datetime import UTC, date, datetime
from decimal import Decimal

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


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "lz4"])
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
