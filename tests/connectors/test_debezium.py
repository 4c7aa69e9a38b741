"""Replays debezium/: what Debezium 3.6.3 wrote for PostgreSQL tables, through Kafka Connect's JSON
converter with schemas (`json`) and without (`bare`), and Confluent's for Avro and Protobuf."""

import base64
import gzip
import json
from pathlib import Path

import pytest
from kafka_log import LogBroker
from kafka_stand_ins import Registry
from support import options

RECORDED = Path(__file__).parent / "debezium"
ERRORS = "SELECT count(*) FROM freshet.source_errors"


class RecordedRegistry(Registry):
    entries = json.loads(gzip.decompress((RECORDED / "schemas.json.gz").read_bytes()))

    def answer(self, request):
        entry = self.entries.get(request.route.removeprefix("/schemas/ids/"))
        return (200, entry) if entry else (404, {"error_code": 40401})


@pytest.fixture(scope="module")
def records():
    topics = {}
    for line in gzip.decompress((RECORDED / "events.jsonl.gz").read_bytes()).splitlines():
        topic, *record = json.loads(line)
        topics.setdefault(topic, []).append([part and base64.b64decode(part) for part in record])
    return topics


@pytest.fixture
def broker(closing):
    return closing(LogBroker())


@pytest.fixture
def source(closing, broker, records):
    registry = closing(RecordedRegistry())

    def source(table, converter, columns="", **given):
        """The statement that creates a source named as the table."""
        if (topic := f"{table}_{converter}") not in broker.topics:
            broker.topic(topic).add(*records[topic])
        if converter in ("avro", "protobuf"):
            given |= {"format": converter, "registry": registry.url}
        given |= {"brokers": f"127.0.0.1:{broker.port}", "topic": topic, "envelope": "debezium"}
        return f"CREATE SOURCE {table} {columns} {options(connector='kafka', **given)}"

    return source


def shows(freshet, query, *rows):
    freshet.reaches(f"SELECT q::text FROM ({query}) q ORDER BY 1", [(row,) for row in rows])


@pytest.mark.parametrize("converter", ["json", "avro", "protobuf"])
def test_decimals_dates_and_arrays_of_them(freshet, source, converter):
    def create(table, columns):
        # Only Protobuf's schemas do not tell a date from a number.
        freshet(source(table, converter, columns if converter == "protobuf" else ""))

    freshet(source("plain", converter))
    shows(freshet, "SELECT price, free FROM plain", "(12.34,1.5)")
    create("lists", "(id int, days date[], prices numeric[], stamps timestamp[])")
    shows(
        freshet,
        "SELECT days[1], prices[1], stamps[1]::date FROM lists",
        "(2024-03-01,12.34,2024-03-01)",
    )
    create("endless", "(id int, d date, ts timestamp)")
    shows(freshet, "SELECT max(d), max(ts), count(*) FROM endless", "(infinity,infinity,3)")


@pytest.mark.parametrize("converter", ["json", "avro", "protobuf"])
def test_values_that_an_update_leaves_out(freshet, source, converter):
    freshet(source("toasted", converter))
    kept = "ints[1], left(ids[1]::text, 8), (toasted::text ~ 'debezium|5f5f6465')"
    shows(freshet, f"SELECT n, {kept} FROM toasted", "(1,1,c4ca4238,f)")
    freshet(source("rekeyed", converter))
    shows(freshet, "SELECT id, left(body, 8) FROM rekeyed", "(2,c4ca4238)")
    freshet(source("keyless", converter))
    shows(freshet, "TABLE keyless", "(2,b)")


def test_a_new_key_that_comes_before_the_delete_of_the_old(freshet, broker, source, records):
    old, delete, _, new = records["rekeyed_json"]
    log = broker.topic("rekeyed_json")
    log.add(old)
    log.add(new, headers=[(b"__debezium.oldkey", old[0])])
    log.add(delete)
    freshet(source("rekeyed", "json"))
    shows(freshet, "SELECT id, left(body, 8) FROM rekeyed", "(2,c4ca4238)")


def test_a_table_without_a_key_has_duplicates_and_updates(freshet, broker, source):
    def event(op, before, after):
        return None, {"op": op, "before": before, "after": after}

    one, two, bad = ({"a": a, "b": "x"} for a in (1, 2, "two"))
    log = broker.topic("keyless_bare")
    log.add(*[event("c", None, one)] * 3, event("u", one, bad), event("d", one, None))
    freshet(source("keyless", "bare", "(a int, b text)"))
    freshet.reaches(ERRORS, [(1,)])
    log.add(event("u", bad, two))
    shows(freshet, "TABLE keyless", "(1,x)", "(2,x)")
    log.add(event("d", {"a": 5}, None))
    freshet.reaches(ERRORS, [(1,)])


def test_without_schemas_no_unit_or_scale_is_guessed(freshet, source):
    freshet.fails(source("plain", "bare"), "42P18")
    for table, column in [
        ("millis", "born timestamp"),
        ("millis", "t time"),
        ("plain", "price numeric(12,4)"),
    ]:
        freshet(source(table, "bare", f"(id int, {column})"))
        freshet.reaches(ERRORS, [(1,)])
        assert "could be" in freshet.fails(f"TABLE {table}", "22000")
        freshet(f"DROP SOURCE {table}")
    freshet(source("millis", "bare", "(born timestamp(3), t time(3))"))
    shows(freshet, "SELECT born::date, t FROM millis", "(1960-05-05,10:30:00)")
    columns = "(days date[], prices numeric(10,2)[], stamps timestamp[])"
    freshet(source("lists", "bare", columns, decimal_handling="precise"))
    shows(
        freshet,
        "SELECT days[1], prices[1], stamps[1]::time FROM lists",
        "(2024-03-01,12.34,10:00:00)",
    )
