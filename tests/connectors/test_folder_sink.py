"""The files of a sink add up to its relation, whatever copy the database starts from."""

import csv
import json
import shutil
from datetime import date

import pyarrow.parquet
import pytest
from support import eventually, options, summed


def events_in(file):
    if file.suffix == ".jsonl":
        return [json.loads(line) for line in file.read_text().splitlines()]
    if file.suffix == ".csv":
        with file.open(newline="") as text:
            rows = list(csv.DictReader(text))
    else:
        rows = pyarrow.parquet.read_table(file).to_pylist()
    for row in rows:
        del row["_commit"]
    return [{"id": row.pop("_id"), "diff": int(row.pop("_diff")), "row": row} for row in rows]


def files_of(freshet):
    return sorted(freshet.folder.glob("out/[!.]*"))


def total(freshet):
    return summed(event for file in files_of(freshet) for event in events_in(file))


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_lost_events_are_taken_back(freshet, format):
    delivered = []

    def converges():
        eventually(lambda: total(freshet), dict.fromkeys(freshet("TABLE t"), 1))
        freshet.reaches("SELECT state, backlog FROM freshet.sinks", [("running", 0)])
        files = [(file, file.read_bytes()) for file in files_of(freshet)]
        assert files[: len(delivered)] == delivered
        delivered[:] = files
        ids = [event["id"] for file, _ in files for event in events_in(file)]
        assert len(ids) == len(set(ids))

    freshet("CREATE TABLE t (v text); INSERT INTO t VALUES ('first'), (E'a \"b\",\\nc')")
    freshet(f"CREATE SINK s FROM t {options(connector='fs', path='out', format=format)}")
    converges()
    with freshet.going_back():
        for change in ("UPDATE t SET v = v || '!'", "INSERT INTO t VALUES ('lost')"):
            freshet(change)
            converges()
        freshet.kill()
        shutil.copytree(freshet.folder / "data", freshet.folder / "later")
        freshet.start()
    converges()

    # The copy has a commit that was delivered only after it was made.
    freshet("ALTER SINK s PAUSE")
    freshet("INSERT INTO t VALUES ('waiting')")
    with freshet.going_back():
        freshet("INSERT INTO t VALUES ('lost too'); ALTER SINK s RESUME")
        converges()
    freshet("INSERT INTO t VALUES ('new'); ALTER SINK s RESUME")
    converges()

    # A copy that has the events which were taken back.
    freshet.kill()
    shutil.rmtree(freshet.folder / "data")
    (freshet.folder / "later").rename(freshet.folder / "data")
    freshet.start()
    converges()


@pytest.mark.parametrize(
    ("ty", "odd", "plain"),
    [("date", "infinity", date(2024, 1, 1)), ("numeric(3, 1)", "NaN", 2)],
)
def test_a_value_that_parquet_lacks_pauses_until_it_is_changed(freshet, ty, odd, plain):
    freshet(f"CREATE TABLE t (v {ty}); INSERT INTO t VALUES ('{odd}')")
    freshet(f"CREATE SINK s FROM t {options(connector='fs', path='out', format='parquet')}")
    error = freshet.enters("s", "paused")
    assert 'column "v"' in error and odd in error
    assert files_of(freshet) == []
    freshet(f"UPDATE t SET v = '{plain}'")
    eventually(lambda: total(freshet), {(plain,): 1})


def test_csv_defuses_formulas_and_leaves_numbers(freshet):
    plain = ["-5", "+44 20 7946 0958", "+1 (555) 123-4567", "-1,234.50", "-1.5e-3", "-5%", "a=b"]
    formulas = ["=1+1", " =1+1", "\n=1+1", "\t1", "\uff1d1+1", "\ufeff=1", "@x", "-2+3", "+A1"]
    formulas += ["-1+cmd|' /C calc'!A0", "+1-SUM(1)", "\uff0bA1", "-inf"]
    freshet("CREATE TABLE t (v text)")
    freshet("INSERT INTO t SELECT unnest(%s::text[])", plain + formulas)
    freshet(f"CREATE SINK s FROM t {options(connector='fs', path='out', format='csv')}")
    expected = plain + [f"'{formula}" for formula in formulas]
    eventually(lambda: total(freshet), {(value,): 1 for value in expected})
