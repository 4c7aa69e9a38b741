"""Views that call a scripted stand-in for OpenAI's API."""

import json
import random
import threading
import time

import pytest
from support import Secret, Service, eventually, options


class StandIn(Service):
    """Embeds a text as its length, and completes it in capitals, after its next trouble if any."""

    def __init__(self):
        self.inputs, self.times, self.keys, self.troubles = [], [], set(), []
        self.quirk = lambda _: None
        self.is_open = threading.Event()
        self.is_open.set()
        super().__init__()

    def answer(self, request):
        body = json.loads(request.body)
        self.times.append(time.monotonic())
        self.keys.add(request.headers["Authorization"])
        if self.troubles:
            return self.troubles.pop(0)
        if answer := self.quirk(body):
            return answer
        self.inputs.append(given := body.get("input") or body["messages"][-1]["content"])
        if "slow" in given:
            self.is_open.wait()
        if request.route == "/chat/completions":
            return 200, {"choices": [{"message": {"content": given.upper()}}]}
        data = [{"index": at, "embedding": [len(text), 1]} for at, text in enumerate(given)]
        return 200, {"data": data[::-1]}


@pytest.fixture
def model(freshet, closing):
    model = closing(StandIn())
    given = {"provider": "openai", "url": model.url, "model": "any", "key": Secret("key")}
    listed = options(**given, batch_size=2, concurrency=1)
    freshet(f"""CREATE SECRET key AS 'sk-hush'; CREATE MODEL m {listed};
        CREATE TABLE t (id int PRIMARY KEY, body text);
        CREATE MATERIALIZED VIEW v AS SELECT id, llm('m', body) AS said FROM t""")
    yield model
    model.is_open.set()


def caught_up(freshet, view="v"):
    freshet(f"REFRESH MATERIALIZED VIEW {view}")
    return sorted(freshet(f"TABLE {view}"), key=repr)


def test_a_model_whose_key_is_lost_waits_until_its_secret_is_set_again(freshet, model):
    (freshet.folder / "data/secret.key").unlink()
    freshet.crash()
    freshet("INSERT INTO t VALUES (1, 'a')")
    assert "waiting for the key that opens secret key" in freshet.fails(
        "REFRESH MATERIALIZED VIEW v", "55000"
    )
    freshet("ALTER SECRET key AS 'sk-anew'")
    freshet.reaches("TABLE v", [(1, "A")])
    assert model.keys == {"Bearer sk-anew"}


def test_a_slow_model_delays_no_write_and_a_crash_repeats_no_stored_call(freshet, model):
    freshet("INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, NULL)")
    before = caught_up(freshet)
    assert before == [(1, "A"), (2, "A"), (3, None)]
    model.is_open.clear()
    freshet("INSERT INTO t VALUES (4, 'b'), (5, 'slow'); DELETE FROM t WHERE id = 1")
    eventually(lambda: model.inputs, ["a", "b", "slow"])
    freshet("UPDATE t SET body = 'b' WHERE id = 2")
    status = (
        "SELECT state, backlog, lag > '0', commit < freshet.current_commit() FROM freshet.views"
    )
    assert freshet(status) == [("trailing", 5, True, True)]
    assert sorted(freshet("TABLE v")) == before
    freshet.crash()
    model.is_open.set()
    assert caught_up(freshet) == [(2, "B"), (3, None), (4, "B"), (5, "SLOW")]
    assert model.inputs == ["a", "b", "slow", "slow"]
    assert freshet("SELECT state, backlog FROM freshet.views") == [("live", 0)]


def test_embeddings_are_batched_and_shared(freshet, model):
    freshet("""INSERT INTO t SELECT i, repeat('x', i) FROM generate_series(1, 5) i; DROP MATERIALIZED VIEW v;
        CREATE MATERIALIZED VIEW v AS SELECT id, embed('m', body)::text FROM t""")
    assert caught_up(freshet) == [(id, f"[{id},1]") for id in range(1, 6)]
    freshet("CREATE MATERIALIZED VIEW w AS SELECT max(embed('m', body) <#> '[-1,0]') FROM t")
    assert freshet("TABLE w") == [(5,)]
    assert freshet("SELECT embed('m', 'xx')::text") == [("[2,1]",)]
    assert [len(batch) for batch in model.inputs] == [2, 2, 1]


def test_calls_are_retried_and_spaced(freshet, model):
    freshet("ALTER MODEL m SET (requests_per_minute = 300)")
    model.troubles += [None, (503, b"busy"), (429, {}, ("Retry-After", "2"))]
    freshet("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')")
    assert [said for _, said in caught_up(freshet)] == list("ABCD")
    assert model.times[3] - model.times[2] >= 1.9 and model.times[6] - model.times[2] >= 2.5


@pytest.mark.parametrize("status, code", [(401, "invalid_api_key"), (429, "insufficient_quota")])
def test_a_refusal_pauses_the_view_until_the_key_changes(freshet, model, status, code):
    model.troubles.append((status, {"error": {"message": "no: sk-hush", "code": code}}))
    freshet("INSERT INTO t VALUES (1, 'a')")
    told = freshet.fails("REFRESH MATERIALIZED VIEW v", "55000")
    ((state, cause),) = freshet("SELECT state, last_error FROM freshet.views")
    assert state == "paused" and str(status) in cause and len(model.times) == 1
    assert "hush" not in told + cause + freshet.log.read_text()
    freshet("ALTER SECRET key AS 'sk-new'")
    freshet.reaches("TABLE v", [(1, "A")])
    assert model.keys == {"Bearer sk-hush", "Bearer sk-new"}


def test_an_input_that_the_model_refuses_is_a_retractable_error(freshet, model):
    model.troubles.append((400, {"error": {"code": "context_length_exceeded"}}))
    freshet("INSERT INTO t VALUES (1, 'a')")
    freshet("REFRESH MATERIALIZED VIEW v")
    freshet.fails("TABLE v", "54000")
    freshet("UPDATE t SET body = 'b'")
    assert caught_up(freshet) == [(1, "B")]


def complaint(status, message):
    return status, {"error": {"message": message}}


@pytest.mark.parametrize(
    "refusal",
    [
        complaint(400, "Invalid 'input[0]': maximum input length is 8192 tokens."),
        complaint(429, "Request too large for any on tokens per min (TPM): Limit 6000"),
        complaint(500, "the worker has crashed"),
    ],
)
def test_an_input_that_is_refused_in_any_words_fails_alone(freshet, model, refusal):
    model.quirk = lambda body: "long" in body["input"] and refusal
    freshet("""DROP MATERIALIZED VIEW v;
        CREATE MATERIALIZED VIEW v AS SELECT id, embed('m', body)::text FROM t;
        INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'long')""")
    freshet("REFRESH MATERIALIZED VIEW v")
    assert refusal[1]["error"]["message"] in freshet.fails("TABLE v", "54000")
    freshet("DELETE FROM t WHERE id = 3")
    assert caught_up(freshet) == [(1, "[1,1]"), (2, "[1,1]")]


def test_a_refusal_of_every_input_pauses_the_view_and_blames_none(freshet, model):
    model.quirk = lambda _: complaint(400, "temperature is too large")
    freshet("INSERT INTO t VALUES (1, 'a')")
    assert "temperature" in freshet.fails("REFRESH MATERIALIZED VIEW v", "55000")
    model.quirk = lambda _: None
    freshet("CREATE TABLE nudge ()")
    freshet.reaches("TABLE v", [(1, "A")])


@pytest.mark.parametrize(
    "data",
    [
        [{"index": 1, "embedding": [2]}, {"embedding": [1]}],
        [{"embedding": [1]}, {"embedding": [2]}],
    ],
)
def test_embeddings_may_lack_their_index(freshet, model, data):
    model.quirk = lambda _: (200, {"data": data})
    both = "SELECT embed('m', x)::text FROM unnest('{a,b}'::text[]) x"
    assert freshet(both) == [("[1]",), ("[2]",)]


def test_the_limit_of_tokens_gets_the_name_that_the_model_wants(freshet, model):
    refusal = complaint(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
    model.quirk = lambda body: body.get("max_completion_tokens") != 50 and refusal
    freshet("ALTER MODEL m SET (max_tokens = 50); INSERT INTO t VALUES (1, 'a')")
    assert caught_up(freshet) == [(1, "A")]


def test_a_cut_answer_is_an_error_and_is_asked_for_again_when_the_model_changes(freshet, model):
    def cut(body):
        prompt, limit = body["messages"][-1]["content"], body["max_tokens"]
        choice = {"finish_reason": "length", "message": {"content": prompt[:limit]}}
        return len(prompt) > limit and (200, {"choices": [choice]})

    model.quirk = cut
    freshet("ALTER MODEL m SET (max_tokens = 2)")
    freshet("""CREATE MATERIALIZED VIEW above AS SELECT count(*) FROM v;
        INSERT INTO t VALUES (1, 'a'), (2, 'bbb'), (3, 'ccccc')""")
    freshet("REFRESH MATERIALIZED VIEW v")
    assert "cut off" in freshet.fails("TABLE v", "54000")
    freshet("BEGIN; ALTER MODEL m SET (max_tokens = 9); ROLLBACK")
    freshet.fails("TABLE above", "54000")
    freshet("ALTER MODEL m SET (max_tokens = 3)")
    freshet("""CREATE FUNCTION say() RETURNS text RETURN llm('m', 'a');
        CREATE TABLE notes (said text DEFAULT llm('m', 'a') || say())""")
    freshet.fails("TABLE v", "54000")
    freshet("ALTER MODEL m SET (keep_cut_answers = true)")
    rows = [(1, "A"), (2, "BBB"), (3, "ccc")]
    assert sorted(freshet("TABLE v")) == rows and freshet("TABLE above") == [(3,)]
    assert freshet("INSERT INTO notes DEFAULT VALUES RETURNING said") == [("AA",)]
    for sql in ("SELECT", "CHECKPOINT"):
        freshet(sql)
        freshet.crash()
        assert caught_up(freshet) == rows
    freshet("DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (4, 'd')")
    assert caught_up(freshet) == [*rows[:2], (4, "D")]
    assert model.inputs.count("a") == 1
    assert freshet("SELECT results FROM freshet.models") == [(4,)]
    freshet.verify("v")


def test_only_those_who_may_use_a_model_can_call_it(freshet, model):
    freshet("CREATE ROLE guest; SET ROLE guest")
    freshet.fails("SELECT llm('m', 'a')", "42501")
    freshet.fails("CREATE MODEL own WITH (provider = 'local', path = '.')", "42501")
    freshet("RESET ROLE; GRANT USAGE ON MODEL m TO guest; SET ROLE guest")
    assert freshet("SELECT llm('m', 'a')") == [("A",)]
    freshet("RESET ROLE")
    freshet.fails("DROP MODEL m", "2BP01")
    freshet.fails("SELECT llm('nothing', 'a')", "42704")
    freshet.fails("CREATE MODEL n WITH (provider = 'openai', model = 'x', colour = 1)", "22023")


def test_views_equal_their_queries_under_writes_crashes_and_schema_changes(freshet, model):
    freshet("ALTER MODEL m SET (requests_per_minute = 600000)")
    queries = {
        "nested": "SELECT llm('m', string_agg(llm('m', body), '+' ORDER BY id)) FROM t GROUP BY id % 3",
        "joined": "SELECT a.id, b.id AS other FROM t a JOIN t b ON llm('m', a.body) = upper(b.body)",
        "stacked": "SELECT id, llm('m', said || '!') FROM v",
        "plain": "SELECT said, count(*) FROM v GROUP BY said",
    }
    rng = random.Random(1)
    for step in range(60):
        if step == 5:
            for name, query in queries.items():
                freshet(f"CREATE MATERIALIZED VIEW {name} AS {query}")
        id, body = rng.randrange(12), rng.choice("abcdefgh")
        upsert = (
            f"INSERT INTO t VALUES ({id}, '{body}') ON CONFLICT (id) DO UPDATE SET body = '{body}'"
        )
        freshet(upsert if rng.random() < 0.75 else f"DELETE FROM t WHERE id = {id}")
        if step == 22:
            freshet(
                "ALTER TABLE t ADD note text; ALTER MODEL m RENAME TO n; ALTER MODEL n RENAME TO m"
            )
        if step == 33:
            freshet(
                "CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT id, llm('m', body || '?') AS said FROM t"
            )
        if step in (15, 45):
            freshet("CHECKPOINT" if step == 45 else "SELECT")
            freshet.crash()
        for name, query in queries.items() if step % 10 == 9 else ():
            assert caught_up(freshet, name) == sorted(freshet(query), key=repr), (step, name)
            freshet.verify(name)
