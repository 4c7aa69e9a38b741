"""Against a real SeaweedFS."""

import itertools
import time
from email.utils import formatdate

import pytest
from seaweed import ACCESS_KEY, SECRET_KEY, refusal
from support import Relay, eventually, options


class Bucket:
    def __init__(self, seaweed, relay):
        self.client, self.relay, self.name = seaweed.client, relay, seaweed.new_bucket()

    def put(self, key, text):
        self.client.put_object(Bucket=self.name, Key=key, Body=text.encode())

    def source(self, **given):
        endpoint = f"http://127.0.0.1:{self.relay.port}"
        usual = {"access_key": ACCESS_KEY, "secret_key": SECRET_KEY, "bucket": self.name}
        usual |= {"format": "csv", "refresh_interval": "50 ms"}
        usual |= {"connector": "s3", "endpoint": endpoint}
        return f"CREATE SOURCE t {options(**usual | given)}"


@pytest.fixture
def bucket(seaweed, closing):
    return Bucket(seaweed, closing(Relay(seaweed.port)))


def test_follows_objects(freshet, bucket):
    bucket.put("in/a b+&é.csv", "id,n\n1,10\n2,20\n")
    bucket.put("in/notes.txt", "not a table")
    bucket.put("inner/b.csv", "id,n\n9,90\n")
    assert "a-test" not in freshet.fails(bucket.source(secret_key="a-test-guess"), "55000")
    freshet(bucket.source(path="in/*.csv"))
    every = "SELECT id, n FROM t ORDER BY id"
    freshet.reaches(every, [(1, 10), (2, 20)])
    bucket.put("in/a b+&é.csv", "id,n\n1,11\n")
    bucket.put("in/c.csv", "id;n;unit\n3;30;kg\n")
    freshet.reaches(every, [(1, 11), (3, 30)])
    bucket.client.delete_object(Bucket=bucket.name, Key="in/a b+&é.csv")
    freshet.reaches("TABLE t", [(3, 30, "kg")])


def test_survives_crashes_and_cuts(freshet, bucket):
    def put(part, value):
        bucket.put(f"{part}.csv", "id,n\n" + "".join(f"{at},{value}\n" for at in range(3000)))

    for part in range(4):
        put(part, 1)
    freshet(bucket.source())
    freshet("CREATE MATERIALIZED VIEW v AS SELECT count(*), sum(n) FROM t")
    freshet.crash()
    freshet.reaches("TABLE v", [(12_000, 12_000)])
    for part in range(4):
        with bucket.relay.outage():
            freshet.enters("t", "retrying")
            put(part, 2)
            bucket.relay.cut_after(10_000)
        bucket.relay.await_cut()
        if part % 2:
            freshet.crash()
        freshet.reaches("TABLE v", [(12_000, 12_000 + 3000 * (part + 1))])
    assert freshet("TABLE freshet.source_errors") == []


def test_more_than_a_page_of_files_loads_though_one_request_in_fifty_fails(freshet, bucket, front):
    for number in range(1005):
        bucket.put(f"{number}.csv", f"id\n{number}\n")
    count = itertools.count(1)
    troubles = itertools.cycle([refusal(503, "SlowDown"), refusal(500, "InternalError"), None])
    front.trouble = lambda _: next(troubles) if next(count) % 50 == 0 else False
    freshet(bucket.source(endpoint=front.url, refresh_interval="1 hour"))
    freshet.reaches("SELECT count(*), count(DISTINCT id) FROM t", [(1005, 1005)])
    assert freshet.enters("t", "running") is None
    assert 1025 < len(front.requests) < 1100, "only the requests that failed were repeated"


def test_an_outage_keeps_the_files_that_were_read_before_it(freshet, bucket, front):
    for name in "abc":
        bucket.put(f"{name}.csv", "id\n1\n")
    front.trouble = lambda request: request.route.endswith("c.csv") and refusal(503, "SlowDown")
    freshet(bucket.source(endpoint=front.url))
    assert "SlowDown" in freshet.enters("t", "retrying")
    assert freshet("SELECT count(*) FROM t") == [(2,)]
    front.trouble = lambda _: False
    freshet.reaches("SELECT count(*) FROM t", [(3,)])


@pytest.mark.parametrize("status, code", [(403, "AccessDenied"), (404, "")])
def test_a_refused_object_keeps_its_rows_and_is_asked_for_again(
    freshet, bucket, front, status, code
):
    every = "SELECT id FROM t ORDER BY id"
    bucket.put("a.csv", "id\n1\n")
    freshet(bucket.source(endpoint=front.url))
    freshet.reaches(every, [(1,)])
    front.trouble = lambda request: request.route.endswith("a.csv") and refusal(status, code)
    bucket.put("a.csv", "id\n2\n")
    bucket.put("b.csv", "id\n3\n")
    freshet.reaches(every, [(1,), (3,)])
    assert "a.csv" in freshet.enters("t", "paused")
    freshet.crash()
    front.trouble = lambda _: False
    freshet.reaches(every, [(2,), (3,)])
    freshet.enters("t", "running")


@pytest.mark.parametrize("spelled", [lambda: "2", lambda: formatdate(time.time() + 3, usegmt=True)])
def test_retry_after_is_honoured(freshet, bucket, front, spelled):
    bucket.put("a.csv", "id\n1\n")
    times = []

    def trouble(_):
        times.append(time.monotonic())
        return len(times) == 1 and refusal(503, "SlowDown", ("Retry-After", spelled()))

    front.trouble = trouble
    freshet(bucket.source(endpoint=front.url))
    assert times[1] - times[0] >= 1.9


def test_a_long_retry_after_holds_up_no_change_to_the_source(freshet, bucket, front):
    bucket.put("a.csv", "id\n1\n")
    freshet(bucket.source(endpoint=front.url))
    freshet.enters("t", "running")
    asked = []
    front.trouble = lambda _: asked.append(1) or refusal(429, "SlowDown", ("Retry-After", "500"))
    eventually(lambda: asked, [1])
    bucket.put("b.csv", "id\n2\n")
    freshet(f"ALTER SOURCE t SET (endpoint = 'http://127.0.0.1:{bucket.relay.port}')")
    freshet.reaches("SELECT count(*) FROM t", [(2,)])


def test_the_region_that_s3_names_is_used(freshet, bucket, front):
    bucket.put("a.csv", "id\n1\n")
    moved = refusal(301, "PermanentRedirect", ("x-amz-bucket-region", "eu-west-1"))
    front.trouble = lambda _: moved
    assert "eu-west-1" in freshet.fails(bucket.source(endpoint=front.url), "55000")
    front.trouble = lambda request: "/eu-west-1/" not in request.query["X-Amz-Credential"] and moved
    freshet(bucket.source(endpoint=front.url))
    freshet.reaches("TABLE t", [(1,)])
