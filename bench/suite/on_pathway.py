"""Q1 and Q3 on Pathway, without persistence, reading a CSV file for each batch.

Pathway's own reader is used, so that no Python runs for each row. It polls, so all the batches are
given at once, and the clock starts when the first of them has been seen.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from .data import ORDER_KEY, TABLES, Reference, check

READ = ("customer", "orders", "lineitem")


def column_types(table: str) -> dict[str, type]:
    kinds = {"int": int, "bigint": int, "numeric": float}
    columns = (column.split() for column in TABLES[table][0].split(", "))
    return {name: kinds.get(kind.split("(")[0], str) for name, kind in columns}


def measure(number: int, reference: Reference, query: str, count: int) -> float:
    """Rows per second."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def write(path: Path, table: str, text: bytes) -> None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes("\t".join(column_types(table)).encode() + b"\n" + text)

        def total() -> int:
            return sum(reference.rows(f"SELECT count(*) FROM {table}")[0][0] for table in READ)

        for table in READ:
            write(folder / table / "loaded", table, reference.copy_text(f"FROM {table}"))
        loaded = total()
        for at, batch in enumerate(reference.batches("insert", reference.loaded, count)):
            reference.db.execute("; ".join(batch.replay))
            for table, text in batch.copies:
                write(folder / "later" / table / f"{at:04}", table, text)
        arguments = [str(argument) for argument in (folder, number, loaded, total())]
        output = subprocess.check_output([sys.executable, "-m", __name__, *arguments], text=True)
    rate, rows = json.loads(output.splitlines()[-1])
    expected = [
        tuple(value if isinstance(value, (int, float, str)) else convert(value) for value in row)
        for row in reference.rows(query)
    ]
    check(f"Pathway's Q{number}", [tuple(row) for row in rows], expected)
    return float(rate)


def convert(value: Any) -> float | str:
    return str(value) if hasattr(value, "isoformat") else float(value)


def q1(pw: Any, tables: dict[str, Any]) -> Any:
    this, total, mean = pw.this, pw.reducers.sum, pw.reducers.avg
    net = this.l_extendedprice * (1 - this.l_discount)
    shipped = tables["lineitem"].filter(this.l_shipdate <= "1998-09-02")
    return shipped.groupby(this.l_returnflag, this.l_linestatus).reduce(
        this.l_returnflag,
        this.l_linestatus,
        sum_qty=total(this.l_quantity),
        sum_base_price=total(this.l_extendedprice),
        sum_disc_price=total(net),
        sum_charge=total(net * (1 + this.l_tax)),
        avg_qty=mean(this.l_quantity),
        avg_price=mean(this.l_extendedprice),
        avg_disc=mean(this.l_discount),
        count_order=pw.reducers.count(),
    )


def q3(pw: Any, tables: dict[str, Any]) -> Any:
    """Without the LIMIT, which is applied once, off the clock."""
    this, left, right = pw.this, pw.left, pw.right
    customers = tables["customer"].filter(this.c_mktsegment == "BUILDING")
    orders = tables["orders"].filter(this.o_orderdate < "1995-03-15")
    orders = orders.join(customers, left.o_custkey == right.c_custkey).select(
        left.o_orderkey, left.o_orderdate, left.o_shippriority
    )
    items = tables["lineitem"].filter(this.l_shipdate > "1995-03-15")
    joined = items.join(orders, left.l_orderkey == right.o_orderkey).select(
        left.l_orderkey,
        right.o_orderdate,
        right.o_shippriority,
        net=left.l_extendedprice * (1 - left.l_discount),
    )
    return joined.groupby(this.l_orderkey, this.o_orderdate, this.o_shippriority).reduce(
        l_orderkey=this.l_orderkey,
        revenue=pw.reducers.sum(this.net),
        o_orderdate=this.o_orderdate,
        o_shippriority=this.o_shippriority,
    )


def serve(folder: Path, number: int, loaded: int, total: int) -> None:
    import pathway as pw

    tables = {
        table: pw.io.csv.read(
            folder / table,
            schema=pw.schema_from_types(**column_types(table)),
            csv_settings=pw.io.CsvParserSettings(delimiter="\t"),
            autocommit_duration_ms=50,
        )
        for table in READ
    }
    result: dict[tuple[Any, ...], int] = {}
    counts: dict[str, int] = {}
    # When some of the batches had first been seen, and the rows that there were then.
    start: list[tuple[float, int]] = []

    def note_row(key: Any, row: dict[str, Any], time: int, is_addition: bool) -> None:
        values = tuple(row.values())
        result[values] = result.get(values, 0) + (1 if is_addition else -1)

    def note_count(key: Any, row: dict[str, Any], time: int, is_addition: bool) -> None:
        counts[row["table"]] = max(counts.get(row["table"], 0), row["rows"])

    def note_progress(_time: int) -> None:
        seen = sum(counts.values())
        if seen == loaded:
            for table in ORDER_KEY:
                for path in sorted((folder / "later" / table).iterdir()):
                    path.rename(folder / table / path.name)
        elif seen == total:
            finished.append(time.perf_counter())
        elif seen > loaded and not start:
            start.append((time.perf_counter(), seen))

    def report() -> None:
        while not finished:
            time.sleep(0.1)
        time.sleep(1)  # The result's own callbacks for the last batch.
        rows = [row for row, weight in result.items() if weight]
        if number == 3:
            rows = sorted(rows, key=lambda row: (-row[1], row[2], row[0]))[:10]
        print(json.dumps([(total - start[0][1]) / (finished[0] - start[0][0]), rows]), flush=True)
        os._exit(0)  # A streaming run has no other end.

    finished: list[float] = []
    pw.io.subscribe({1: q1, 3: q3}[number](pw, tables), note_row)
    for name, table in tables.items():
        sizes = table.reduce(table=name, rows=pw.reducers.count())
        pw.io.subscribe(sizes, note_count, on_time_end=note_progress)
    threading.Thread(target=report).start()
    pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), *map(int, sys.argv[2:]))
