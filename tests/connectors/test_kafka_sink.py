"""A topic with the upsert envelope has the rows of its relation. Against librdkafka's mock broker."""

import json

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from kafka_stand_ins import Broker
from support import eventually, options


class Topic(Broker):
    """The topic `t`, and the latest row of each key in each partition."""

    def __init__(self):
        super().__init__()
        partitions = self.producer.list_topics("t", timeout=30).topics["t"].partitions
        self.consumer = Consumer({"bootstrap.servers": self.direct, "group.id": "test"})
        self.consumer.assign([TopicPartition("t", it, OFFSET_BEGINNING) for it in partitions])
        self.latest, self.by_id = {}, {}

    def rows(self):
        for message in self.consumer.consume(1000, 0.05):
            record = (message.key(), message.value())
            self.latest[message.partition(), message.key()] = json.loads(message.value() or "null")
            for _, event_id in message.headers() or []:
                assert self.by_id.setdefault(event_id, record) == record
        return sorted(tuple(row.values()) for row in self.latest.values() if row)

    def close(self):
        self.consumer.close()
        super().close()


@pytest.fixture
def topic(closing, freshet):
    freshet("CREATE TABLE t (id int, v text); INSERT INTO t VALUES (1, 'a'), (2, 'a')")
    return closing(Topic())


def create_sink(freshet, topic, **more):
    address = {"brokers": f"127.0.0.1:{topic.port}", "topic": "t"}
    listed = options(connector="kafka", envelope="upsert", key="id", **address, **more)
    freshet(f"CREATE SINK s FROM t {listed}")
    converges(freshet, topic)


def converges(freshet, topic):
    eventually(topic.rows, sorted(freshet("TABLE t")))
    freshet.reaches("SELECT state, backlog FROM freshet.sinks", [("running", 0)])


def test_rows_from_before_and_from_lost_commits_are_replaced(freshet, topic):
    for partition in range(2):
        topic.send("t", [('{"id":9}', '{"id":9,"v":"stale"}')], partition=partition)
    create_sink(freshet, topic)
    with freshet.going_back():
        freshet("INSERT INTO t VALUES (3, 'lost'); DELETE FROM t WHERE id = 1")
        freshet("UPDATE t SET v = 'lost'")
        converges(freshet, topic)
    converges(freshet, topic)
    freshet("INSERT INTO t VALUES (4, 'new')")
    converges(freshet, topic)


def test_a_key_that_is_not_unique_pauses_until_it_is(freshet, topic):
    create_sink(freshet, topic)
    freshet("INSERT INTO t VALUES (1, 'b')")
    assert "(id)=(1)" in freshet.enters("s", "paused")
    freshet("DELETE FROM t WHERE id = 1 AND v = 'a'")
    converges(freshet, topic)


def test_another_key_replaces_the_old_one(freshet, topic):
    create_sink(freshet, topic)
    freshet("ALTER SINK s SET (key = 'id, v')")
    freshet("UPDATE t SET v = 'b'")
    converges(freshet, topic)


def test_past_its_backlog_it_catches_up(freshet, topic):
    create_sink(freshet, topic, max_backlog=100)
    with topic.outage():
        freshet.crash()
        freshet("DELETE FROM t WHERE id = 1; INSERT INTO t SELECT generate_series(3, 500), 'b'")
        freshet.await_trimming()
    converges(freshet, topic)
