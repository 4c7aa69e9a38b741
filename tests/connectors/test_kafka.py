"""Against librdkafka's mock broker, with records from Confluent's own serializers."""

import base64
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.timestamp_pb2 import Timestamp
from kafka_stand_ins import Broker, Registry
from support import eventually, options, summed

VALUE = SerializationContext("t", MessageField.VALUE)
ERRORS = "SELECT place, code FROM freshet.source_errors ORDER BY 1"
NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def broker(closing):
    return closing(Broker())


@pytest.fixture
def registry(closing):
    registry = closing(Registry())
    registry.client = SchemaRegistryClient({"url": registry.url})
    return registry


def listed(broker, **given):
    return options(connector="kafka", brokers=f"127.0.0.1:{broker.port}", topic="t", **given)


def encoded(*records):
    return [[None if it is None else json.dumps(it) for it in record] for record in records]


def avro(registry, *fields, **settings):
    schema = {"type": "record", "name": "Order", "fields": fields}
    return AvroSerializer(registry.client, json.dumps(schema), conf=settings)


def field(name, kind, **more):
    return {"name": name, "type": kind, **more}


def test_appends_json_and_sets_bad_records_aside(freshet, broker):
    values = ['{"id": 1, "at": "2024-03-01"}', "{oops", "", None, '{"id": 1, "at": "2024-03-01"}']
    broker.send("t", [(None, value) for value in values], partition=0)
    freshet(f"CREATE SOURCE t {listed(broker, on_error='skip')}")
    freshet.reaches("SELECT id, at FROM t", [(1, date(2024, 3, 1))] * 2)
    assert [place for place, _ in freshet(ERRORS)] == [
        f"partition 0, offset {n}" for n in (1, 2, 3)
    ]
    broker.send("t", encoded((None, {"id": 2, "unit": "kg"})))
    freshet.reaches("SELECT unit FROM t WHERE id = 2", [("kg",)])
    freshet(f"CREATE SOURCE late {listed(broker, start='latest')}")
    freshet.enters("late", "running")
    broker.send("t", encoded((None, {"id": 3})))
    freshet.reaches("SELECT id FROM late", [(3,)])


def test_a_reload_reads_the_topic_again(freshet, broker):
    broker.send("t", encoded((None, {"id": 1, "n": 7})))
    freshet(f"CREATE SOURCE t (id int) {listed(broker)}")
    freshet.reaches("TABLE t", [(1,)])
    freshet("ALTER SOURCE t ADD COLUMN n int; ALTER SOURCE t RELOAD")
    freshet.reaches("TABLE t", [(1, 7)])
    freshet.crash()
    broker.send("t", encoded((None, {"id": 2, "n": 8})))
    freshet.reaches("TABLE t ORDER BY id", [(1, 7), (2, 8)])


@pytest.mark.parametrize("columns", ["", "(id int PRIMARY KEY, n int)"])
def test_upserts_and_tombstones(freshet, broker, columns):
    broker.send("t", encoded(*((n % 3, {"id": n % 3, "n": n}) for n in range(6))))
    freshet(f"CREATE SOURCE t {columns} {listed(broker, envelope='upsert')}")
    freshet.reaches("SELECT id, n FROM t ORDER BY 1", [(0, 3), (1, 4), (2, 5)])
    broker.send("t", encoded((0, None), (1, {"id": 1, "n": 9}), (7, None)))
    freshet.reaches("SELECT id, n FROM t ORDER BY 1", [(1, 9), (2, 5)])
    assert freshet(ERRORS) == []


def test_nothing_is_lost_repeated_or_read_again(freshet, broker):
    broker.send("t", encoded((0, {"n": 0})))
    freshet(f"CREATE SOURCE t {listed(broker)}")
    freshet("CREATE MATERIALIZED VIEW v AS SELECT count(*) AS every, count(DISTINCT n) FROM t")
    for step in range(6):
        if step % 3 == 1:
            broker.cut_after(5000)
        broker.send("t", encoded(*((n, {"n": step * 1000 + n}) for n in range(1, 1001))))
        (freshet.crash, broker.await_cut, broker.cut)[step % 3]()
    freshet.reaches("TABLE v", [(6001, 6001)])
    freshet.kill()
    broker.fetched_bytes = 0
    freshet.start()
    freshet.enters("t", "running")
    assert broker.fetched_bytes < 10_000
    assert freshet("TABLE v") == [(6001, 6001)]


def test_avro_evolves_under_a_view(freshet, broker, registry):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 2}
    fields = [
        field("id", "int"),
        field("price", price),
        field("at", {"type": "long", "logicalType": "timestamp-millis"}),
        field("tags", {"type": "array", "items": "string"}),
        field("note", ["null", "string"]),
    ]
    order = {"id": 1, "price": Decimal("-1.50"), "at": NOON, "tags": ["a"], "note": None}
    broker.send("t", [(None, avro(registry, *fields)(order, VALUE))], partition=0)
    freshet(f"CREATE SOURCE t {listed(broker, format='avro', registry=registry.url)}")
    freshet("CREATE MATERIALIZED VIEW v AS SELECT sum(price) FROM t")
    freshet.reaches("TABLE t", [tuple(order.values())])

    fields.append(field("currency", "string", default="USD"))
    headers, settings = [], {"schema.id.serializer": header_schema_id_serializer}
    context = SerializationContext("t", MessageField.VALUE, headers)
    value = avro(registry, *fields, **settings)(order | {"id": 2, "currency": "EUR"}, context)
    registry.is_down = True
    broker.send("t", [(None, value)], partition=0, headers=headers)
    assert "registry" in freshet.enters("t", "retrying")
    registry.is_down = False
    freshet.reaches("SELECT currency FROM t ORDER BY id", [("USD",), ("EUR",)])
    broker.send("t", [(None, b"\0\0\0\0\x01x")], partition=0)
    freshet.reaches(ERRORS, [("partition 0, offset 2", "22000")])
    freshet("ALTER SOURCE t DISMISS ALL ERRORS")

    broker.send(
        "t", [(None, avro(registry, field("id", "boolean"))({"id": True}, VALUE))], partition=0
    )
    assert '"id"' in freshet.enters("t", "paused")
    assert freshet("TABLE v") == [(Decimal("-3.00"),)]


def test_a_registry_that_fails_or_refuses_costs_no_record(freshet, broker, registry):
    first, second = (avro(registry, field("id", type)) for type in ("long", "int"))
    broker.send("t", [(None, first({"id": 1}, VALUE))], partition=0)
    registry.troubles = [503, 429]
    freshet(f"CREATE SOURCE t {listed(broker, format='avro', registry=registry.url)}")
    freshet.reaches("TABLE t", [(1,)])
    value = second({"id": 2}, VALUE)
    registry.troubles = [401] * 1000
    broker.send("t", [(None, value)], partition=0)
    assert "401" in freshet.enters("t", "paused")
    assert freshet("TABLE t") == [(1,)]
    registry.troubles = []
    freshet.reaches("SELECT id FROM t ORDER BY id", [(1,), (2,)])


def test_protobuf(freshet, broker, registry):
    file = text_format.Parse(
        """name: "shop.proto" syntax: "proto3" package: "shop"
        dependency: "google/protobuf/timestamp.proto"
        message_type { name: "Other" field { name: "x" number: 1 type: TYPE_BOOL } }
        message_type { name: "Order"
            field { name: "order_id" number: 1 type: TYPE_INT64 }
            field { name: "tags" number: 2 type: TYPE_STRING label: LABEL_REPEATED }
            field { name: "at" number: 3 type_name: ".google.protobuf.Timestamp" } }""",
        descriptor_pb2.FileDescriptorProto(),
    )
    registry.protobuf_source = """syntax = "proto3"; package shop;
        import "google/protobuf/timestamp.proto";
        message Other { bool x = 1; }
        message Order {
            int64 order_id = 1; repeated string tags = 2; .google.protobuf.Timestamp at = 3;
        }"""
    described = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    order = message_factory.GetMessageClass(described.message_types_by_name["Order"])
    serialize = ProtobufSerializer(order, registry.client)
    full = order(order_id=2**60, tags=["a", "b"], at=Timestamp(seconds=int(NOON.timestamp())))
    broker.send("t", [(None, serialize(it, VALUE)) for it in (full, order())])
    freshet(f"CREATE SOURCE t {listed(broker, format='protobuf', registry=registry.url)}")
    every = "SELECT order_id, tags, at FROM t ORDER BY 1"
    freshet.reaches(every, [(0, [], None), (2**60, ["a", "b"], NOON)])


def test_json_schema(freshet, broker, registry):
    properties = {"id": {"type": "integer"}, "note": {"type": ["string", "null"]}}
    schema = json.dumps({"title": "Order", "type": "object", "properties": properties})
    broker.send("t", [(None, JSONSerializer(schema, registry.client)({"id": 1}, VALUE))])
    freshet(f"CREATE SOURCE t {listed(broker, registry=registry.url)}")
    freshet.reaches("SELECT id + 1, note FROM t", [(2, None)])


def test_debezium(freshet, broker):
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    columns = [
        {"field": "id", "type": "int32"},
        {"field": "price", "type": "bytes", **decimal},
        {"field": "day", "type": "int32", "name": "io.debezium.time.Date"},
        {"field": "big", "type": "string"},
    ]
    sides = [{"field": side, "type": "struct", "fields": columns} for side in ("before", "after")]

    def event(op, key, cents=0, big="__debezium_unavailable_value"):
        price = base64.b64encode(cents.to_bytes(2, signed=True)).decode()
        row = {"id": key, "price": price, "day": 19783, "big": big}
        payload = {
            "op": op,
            "before": row if op == "d" else None,
            "after": row if op in "rcu" else None,
        }
        schema = {"type": "struct", "fields": sides}
        return key and {"id": key}, {"schema": schema, "payload": payload}

    broker.send("t", encoded(event("r", 1, 150, "long"), event("c", 2, 5, "b")), partition=0)
    freshet(f"CREATE SOURCE t {listed(broker, envelope='debezium')}")
    broker.send("t", encoded(event("u", 1, -250), event("d", 2), ({"id": 2}, None)), partition=0)
    freshet.reaches("TABLE t", [(1, Decimal("-2.50"), date(2024, 3, 1), "long")])
    broker.send("t", encoded(event("t", None), event("c", 3, 1, "c")), partition=0)
    freshet.reaches("SELECT id FROM t", [(3,)])
    assert freshet(ERRORS) == []


def test_tls_and_sasl(freshet, closing, certificate):
    broker = closing(Broker(certificate[1:], ("reader", "hunter2")))
    broker.send("t", encoded((None, {"id": 1})))
    login = {"ca_file": certificate[0], "username": "reader"}
    refusal = freshet.fails(
        f"CREATE SOURCE t {listed(broker, **login, password='hunter3')}", "08006"
    )
    assert "hunter" not in refusal
    freshet(f"CREATE SOURCE t {listed(broker, **login, password='hunter2')}")
    freshet.reaches("TABLE t", [(1,)])


@pytest.mark.parametrize("envelope", ["append", "upsert"])
def test_a_sink_delivers_through_crashes_and_cuts(freshet, broker, closing, envelope):
    partitions = broker.producer.list_topics("t", timeout=30).topics["t"].partitions
    consumer = closing(Consumer({"bootstrap.servers": broker.direct, "group.id": "test"}))
    consumer.assign([TopicPartition("t", number, OFFSET_BEGINNING) for number in partitions])
    freshet("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (0, 0)")
    freshet(f"CREATE SINK s FROM t {listed(broker, envelope=envelope)}")
    for step in range(1, 10):
        freshet(
            f"INSERT INTO t VALUES ({step}, 0); UPDATE t SET n = n + 1; DELETE FROM t WHERE n > 4"
        )
        (freshet.crash, broker.cut, lambda: broker.cut_after(300))[step % 3]()
    latest, events = {}, {}

    def received():
        for message in consumer.consume(100, 0.1):
            value = json.loads(message.value() or "null")
            latest[message.key()] = value
            assert events.setdefault(dict(message.headers())["id"], value) == value
        if envelope == "upsert":
            return summed({"row": row, "diff": 1} for row in latest.values() if row)
        return summed(events.values())

    eventually(received, dict.fromkeys(freshet("TABLE t"), 1))
