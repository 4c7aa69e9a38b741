"""What a Kafka source makes of a topic's log: bad records, gaps, and a topic that is made anew."""

import json
import time
from random import Random

import pytest
from kafka_log import LogBroker, Partition, pack, varint
from kafka_stand_ins import Registry
from support import options

IDS = "SELECT id FROM t ORDER BY 1"
PLACES = "SELECT place FROM freshet.source_errors ORDER BY 1"


@pytest.fixture
def broker(closing):
    return closing(LogBroker())


def source(broker, columns="", **given):
    listed = options(connector="kafka", brokers=f"127.0.0.1:{broker.port}", topic="t", **given)
    return f"CREATE SOURCE t {columns} {listed}"


def rows(*ids):
    return [(number, {"id": number}) for number in ids]


def test_a_bad_record_fails_reads_until_it_is_dismissed(freshet, broker):
    log = broker.topic()
    log.add(*rows(1))
    assert '"idd"' in freshet.fails(source(broker, "(id int, idd int)"), "42703")
    freshet(source(broker, "(id int)"))
    freshet("CREATE MATERIALIZED VIEW v AS SELECT sum(id) FROM t")
    log.add((None, b"{oops"), *rows(2))
    freshet.reaches(PLACES, [("partition 0, offset 1",)])
    freshet.crash()
    assert "partition 0, offset 1" in freshet.fails("TABLE v", "22000")
    freshet("ALTER SOURCE t DISMISS ERROR 'partition 0, offset 1'")
    assert freshet("TABLE v") == [(3,)]


@pytest.mark.parametrize("columns", ["(id int)", "(id int PRIMARY KEY)"])
def test_a_later_record_mends_one_with_its_key(freshet, broker, columns):
    log = broker.topic()
    log.add(*rows(1), (2, b"{oops"), (3, {"id": "x"}), (3, {"id": "y"}))
    freshet(source(broker, columns, envelope="upsert"))
    freshet.reaches(PLACES, [("partition 0, offset 1",), ("partition 0, offset 3",)])
    log.add(*rows(2), (3, None))
    freshet.reaches(IDS, [(1,), (2,)])


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_topic_that_is_made_anew_pauses_the_source_for_good(freshet, closing, has_ids):
    broker = closing(LogBroker(has_ids))
    broker.topic().add(*rows(1, 2, 3))
    freshet(source(broker))
    freshet.reaches(IDS, [(1,), (2,), (3,)])
    log = broker.topic()
    if not has_ids:
        assert "a new one" in freshet.enters("t", "paused")
    freshet.kill()
    log.add(*rows(11, 12, 13, 14))
    freshet.start()
    assert ("its id" if has_ids else "a new one") in freshet.enters("t", "paused")
    assert freshet(IDS) == [(1,), (2,), (3,)]
    freshet("ALTER SOURCE t RELOAD")
    freshet.reaches(IDS, [(11,), (12,), (13,), (14,)])
    freshet.enters("t", "running")


@pytest.mark.parametrize(
    ("policy", "life", "state"),
    [("compact", "200", "paused"), ("compact", "3600000", "running"), ("delete", "200", "running")],
)
def test_a_tombstone_that_may_have_been_compacted_away(freshet, broker, policy, life, state):
    broker.settings = {"cleanup.policy": policy, "delete.retention.ms": life}
    log = broker.topic()
    log.add(*rows(1))
    freshet(source(broker, envelope="upsert"))
    freshet.reaches(IDS, [(1,)])
    freshet.kill()
    log.end += 1
    log.add(*rows(2))
    time.sleep(0.3)
    freshet.start()
    error = freshet.enters("t", state)
    assert (state == "paused") == ("tombstone" in (error or ""))
    assert freshet(IDS) == [(1,), (2,)][: 1 if state == "paused" else 2]


def test_transactions_and_new_partitions(freshet, broker):
    log = broker.topic()
    log.add(*rows(1), producer=7)
    log.add(*rows(-1), producer=8)
    log.finish(8, commits=False)
    log.finish(7, commits=True)
    freshet(source(broker, "(id int)", envelope="upsert"))
    freshet.reaches(IDS, [(1,)])
    broker.topics["t"].append(Partition())
    broker.topics["t"][1].add(*rows(2))
    freshet.reaches(IDS, [(1,), (2,)])


def test_a_record_waits_for_its_schema(freshet, broker, closing):
    registry, log = closing(Registry()), broker.topic()
    log.add(*((None, pack("bi", 0, schema) + varint(n)) for n, schema in enumerate([1, 1, 9, 1])))
    given = {"format": "avro", "registry": registry.url}
    assert "schemas/ids/1" in freshet.fails(source(broker, **given), "55000")
    freshet(source(broker, "(id bigint)", **given))
    assert "schemas/ids/1" in freshet.enters("t", "paused")
    assert "offset 0" in freshet.fails(IDS, "55000")
    schema = {"type": "record", "name": "R", "fields": [{"name": "id", "type": "long"}]}
    registry.schemas.append({"schema": json.dumps(schema)})
    freshet.reaches(PLACES, [("partition 0, offset 2",)])
    freshet("ALTER SOURCE t DISMISS ERROR 'partition 0, offset 2'")
    freshet.reaches(IDS, [(0,), (1,), (3,)])


@pytest.mark.parametrize("layout", ["i", "q"])
def test_keys_in_binary(freshet, broker, layout):
    log, like_text = broker.topic(), int.from_bytes(b"1234")
    log.add(*((pack(layout, n), {"id": n}) for n in (-1, 7, 1234, like_text)))
    freshet(source(broker, "(id bigint PRIMARY KEY)", envelope="upsert"))
    freshet.reaches("SELECT count(*) FROM t", [(4,)])
    freshet.crash()
    log.add(*((pack(layout, n), None) for n in (-1, 7, like_text)))
    freshet.reaches(IDS, [(1234,)])
    log.add((b"a\0b", None))
    freshet.reaches("SELECT count(*) FROM freshet.source_errors WHERE cause > ''", [(1,)])
    assert "\0" not in freshet("SELECT cause FROM freshet.source_errors")[0][0]


def test_a_record_whose_fields_cannot_be_columns_fails_alone(freshet, broker):
    log = broker.topic()
    log.add(*rows(1))
    freshet(source(broker, on_error="skip"))
    wide = {f"f{n}": 1 for n in range(1700)}
    log.add((None, {"id": 2, **wide}), (None, {"id": 3, "unit": "kg"}))
    freshet.reaches("TABLE t ORDER BY id", [(1, None), (3, "kg")])
    assert freshet("SELECT code FROM freshet.source_errors") == [("54011",)]
    for number, odd in enumerate(["\0", "ctid"], 4):
        log.add((None, {"id": -1, odd: 1}), *rows(number))
        freshet.reaches("SELECT max(id) FROM t", [(number,)])


@pytest.mark.parametrize("seed", [1, 2])
def test_rows_and_errors_follow_the_latest_record_of_each_key(freshet, broker, seed):
    random, log, latest = Random(seed), broker.topic(), {}
    freshet(source(broker, "(id int PRIMARY KEY, n int)", envelope="upsert", on_error="skip"))
    for _ in range(6):
        for _ in range(20):
            key = random.randrange(8)
            value = random.choice([None, {"id": key, "n": "x"}, {"id": key, "n": log.end}])
            latest[key] = (value and value["n"], f"partition 0, offset {log.end}")
            log.add((key, value))
        if random.random() < 0.3:
            freshet.crash()
        good = sorted((key, n) for key, (n, _) in latest.items() if isinstance(n, int))
        freshet.reaches("TABLE t ORDER BY id", good)
        freshet.reaches(PLACES, sorted((place,) for n, place in latest.values() if n == "x"))
