"""A webhook's receiver, and a stand-in that follows Slack's reference for chat.postMessage."""

import json
import re
import threading
import time
from email.utils import formatdate

import pytest
from support import PATIENCE, Receiver, Service, eventually, options, summed


class Choosy(Service):
    """Keeps the events of the requests for which `refusal(request)` gives None."""

    def __init__(self, refusal):
        self.refusal, self.count, self.events = refusal, 0, []
        super().__init__()

    def answer(self, request):
        self.count += 1
        if refusal := self.refusal(request):
            return refusal
        self.events += json.loads(request.body)["events"]
        return 200, {}

    def ids(self):
        return sorted(event["row"]["id"] for event in list(self.events))


def post_rows(freshet, receiver, count):
    freshet(f"CREATE TABLE t AS SELECT generate_series(1, {count}) AS id")
    freshet(f"CREATE SINK s FROM t {options(connector='webhook', url=receiver.url)}")
    return list(range(1, count + 1))


def test_30000_rows_arrive_once_though_one_request_in_fifty_fails(freshet, closing):
    receiver = closing(Choosy(lambda _: (502, {}) if receiver.count % 50 == 0 else None))
    ids = post_rows(freshet, receiver, 30_000)
    freshet.enters("s", "running")
    assert receiver.ids() == ids
    assert receiver.count == 61


def test_a_lasting_refusal_pauses_and_repeats_nothing(freshet, closing):
    receiver = closing(Choosy(lambda _: (410, {}) if receiver.count > 3 else None))
    ids = post_rows(freshet, receiver, 3000)
    assert "410" in freshet.enters("s", "paused")
    freshet.crash()
    receiver.refusal = lambda _: None
    eventually(receiver.ids, ids)


def test_a_request_that_is_too_large_is_halved(freshet, closing):
    receiver = closing(Choosy(lambda request: (413, {}) if len(request.body) > 4000 else None))
    ids = post_rows(freshet, receiver, 1000)
    eventually(receiver.ids, ids)
    receiver.refusal = lambda _: (413, {})
    freshet("INSERT INTO t VALUES (0)")
    assert "413" in freshet.enters("s", "paused")


def test_retry_after_may_be_a_date(freshet, closing):
    due = int(time.time()) + 3
    later = (503, {}, ("Retry-After", formatdate(due, usegmt=True)))
    receiver = closing(Choosy(lambda _: later if time.time() < due - 0.1 else None))
    ids = post_rows(freshet, receiver, 1)
    eventually(receiver.ids, ids)
    assert receiver.count <= 2


def test_an_older_copy_uses_no_id_again(freshet, closing):
    receiver = closing(Choosy(lambda _: None))
    post_rows(freshet, receiver, 1)
    freshet.enters("s", "running")

    def insert(ids):
        for number in ids:
            freshet(f"INSERT INTO t VALUES ({number})")
            eventually(lambda: receiver.ids()[-1], number)

    with freshet.going_back():
        insert(range(2, 7))
    insert(range(7, 12))
    assert len({event["id"] for event in receiver.events}) == 11


@pytest.mark.parametrize(
    ("bot", "refusal", "cause"),
    [
        ({}, (410, b"channel_is_archived"), "channel_is_archived"),
        ({"token": "t", "channel": "c"}, (200, {"error": "invalid_auth"}), "invalid_auth"),
    ],
)
def test_slack_repeats_no_message_that_it_took(freshet, closing, bot, refusal, cause):
    slack = closing(Receiver((200, {"ok": True}), refusal))
    freshet("CREATE TABLE t AS SELECT i, repeat(E'x\\u2028', 1200) FROM generate_series(1, 2) i")
    freshet(f"CREATE SINK s FROM t {options(connector='slack', url=slack.url, **bot)}")
    eventually(lambda: len(slack.requests), 3)
    assert cause in freshet.enters("s", "running")
    first, refused, second = (body["text"] for _, body in slack.requests)
    assert first != refused == second
    assert len(first.splitlines()) == 1


def test_a_webhook_gets_every_event_with_a_stable_id(freshet, closing):
    arrived, killed = threading.Event(), threading.Event()

    def hang():
        arrived.set()
        killed.wait()

    receiver = closing(Receiver(None, (500, {}), (429, {}, ("Retry-After", "1")), hang))
    freshet("""CREATE TABLE t (id int, note text);
        INSERT INTO t SELECT i, E'"\\n' FROM generate_series(1, 1200) i""")
    listed = options(connector="webhook", url=receiver.url, authorization="Bearer abc")
    freshet(f"CREATE SINK s FROM t {listed}")
    freshet("UPDATE t SET note = NULL WHERE id < 3; DELETE FROM t WHERE id > 1100")
    assert arrived.wait(PATIENCE)
    freshet.crash()
    killed.set()

    def received():
        events = {}
        for authorization, body in list(receiver.requests):
            assert (authorization, body["sink"]) == ("Bearer abc", "s")
            for event in body["events"]:
                assert events.setdefault(event["id"], event) == event
        return summed(events.values())

    eventually(received, dict.fromkeys(freshet("TABLE t"), 1))


def test_a_webhook_that_was_told_to_wait_still_follows_its_definition(freshet, closing):
    busy, other = closing(Receiver((429, {}, ("Retry-After", "300")))), closing(Receiver())
    freshet(f"CREATE TABLE t AS SELECT 1 AS id; CREATE SECRET address AS '{busy.url}'")
    freshet("CREATE SINK s FROM t WITH (connector = 'webhook', url = SECRET address)")
    eventually(lambda: len(busy.requests), 1)
    freshet(f"ALTER SECRET address AS '{other.url}'")
    eventually(lambda: len(other.requests), 1)
    assert other.requests == busy.requests


def test_slack_gets_plain_text_until_it_accepts(freshet, closing):
    released = threading.Event()
    refusal = (200, {"ok": False, "error": "not_in_channel"})
    slack = closing(Receiver(refusal, lambda: released.wait() and None, None))
    freshet("CREATE TABLE t (note text); INSERT INTO t VALUES ('before')")
    bot = {"url": slack.url, "token": "xoxb-secret", "channel": "C1", "snapshot": "false"}
    freshet(f"CREATE SINK s FROM t {options(connector='slack', **bot)}")
    freshet("INSERT INTO t VALUES ('<!channel> & *co*')")
    assert "not_in_channel" in freshet.enters("s", "paused")
    eventually(lambda: len(slack.requests), 2)
    freshet.crash()
    released.set()
    freshet.enters("s", "running")
    assert len(slack.requests) == 4
    ((authorization, message),) = {(it, json.dumps(body)) for it, body in slack.requests}
    message = json.loads(message)
    assert authorization == "Bearer xoxb-secret"
    assert (message["channel"], message["mrkdwn"]) == ("C1", False)
    assert re.fullmatch(r"\+1 s: note: &lt;!channel&gt; &amp; \*co\* \(\S+\)", message["text"])
