"""--persist, backup and restore, against a folder and a real PostgreSQL, Redis and SeaweedFS."""

import base64
import hashlib
import os
import pty
import shutil
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from seaweed import KEY_VARIABLES, refusal
from support import (
    NO_METADATA,
    Database,
    Freshet,
    Relay,
    Secret,
    eventually,
    free_port,
    http_get,
    options,
)

SECRET = "a-place-secret"


class Place:
    def __init__(self, url, relay=None, variables=None):
        self.url, self.relay, self.variables = url, relay, NO_METADATA | (variables or {})


@pytest.fixture
def folder(tmp_path):
    return Place(str(tmp_path / "copy"))


@pytest.fixture
def postgres(closing):
    dsn, name = os.environ["FRESHET_TEST_POSTGRES"], f"copy_{uuid.uuid4().hex}"
    Database(dsn)(f"CREATE DATABASE {name}")
    relay = closing(Relay(urlsplit(dsn).port))
    return Place(f"postgresql://postgres:{SECRET}@127.0.0.1:{relay.port}/{name}", relay)


@pytest.fixture
def redis(tmp_path, closing):
    port = free_port()
    flags = f"--bind 127.0.0.1 --port {port} --requirepass {SECRET} --appendonly yes"
    with subprocess.Popen(
        ["redis-server", *flags.split()], cwd=tmp_path, stdout=subprocess.PIPE
    ) as process:
        try:
            next(line for line in process.stdout if b"Ready to accept" in line)
            relay = closing(Relay(port))
            yield Place(f"redis://:{SECRET}@127.0.0.1:{relay.port}/3", relay)
        finally:
            process.kill()


@pytest.fixture
def s3(seaweed, closing):
    relay = closing(Relay(seaweed.port))
    variables = KEY_VARIABLES | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.port}"}
    return Place(f"s3://{seaweed.new_bucket()}/shop/main", relay, variables)


@pytest.fixture(params=["folder", "postgres", "redis", "s3"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def start(tmp_path, closing):
    servers = []

    def start(name, place, *flags):
        (tmp_path / name).mkdir(exist_ok=True)
        servers.append(Freshet(tmp_path / name, ["--persist", place.url, *flags], place.variables))
        return closing(servers[-1])

    yield start
    for server in servers:
        server.kill()
        assert SECRET not in server.log.read_text()


def run(server, place, *arguments):
    command = [os.environ["FRESHET"], *arguments]
    return subprocess.run(
        command, cwd=server.folder, env=place.variables, capture_output=True, text=True
    )


def lose_the_folder(server):
    server.kill()
    shutil.rmtree(server.folder / "data")
    server.start()


def test_an_empty_folder_resumes_with_views_and_source_positions(place, start, tmp_path):
    (files := tmp_path / "files").mkdir()
    (files / "a.csv").write_text("n\n1\n2\n")
    place.variables["FRESHET_SECRET_KEY"] = "sixteen letters or more"
    freshet = start("first", place)
    listed = options(connector="fs", format="csv", path=Secret("path"))
    freshet(f"""CREATE SECRET path AS '{files}';
        CREATE SOURCE s (n int) {listed};
        CREATE TABLE t AS SELECT i, repeat('x', 1000) AS body FROM generate_series(1, 9000) i;
        CREATE MATERIALIZED VIEW v AS SELECT (SELECT sum(n) FROM s), count(*) FROM t""")
    freshet.reaches("TABLE v", [(3, 9000)])
    # The first time it is all in the log, and the second in a checkpoint.
    for left in (8999, 8998):
        freshet(f"DELETE FROM t WHERE i > {left}")
        before = freshet("SELECT freshet.current_commit()")
        lose_the_folder(freshet)
        assert freshet("TABLE v") == [(3, left)]
        freshet.enters("s", "running")
        assert freshet("SELECT freshet.current_commit()") == before, "the file was read again"
    (files / "b.csv").write_text("n\n4\n")
    freshet.reaches("TABLE v", [(7, 8998)])
    freshet.verify("v")


def test_a_second_writer_fences_off_the_first(place, start):
    old = start("old", place)
    old("CREATE TABLE t (n int); INSERT INTO t VALUES (1)")
    new = start("new", place)
    assert old.process.wait(60) == 1
    assert "taken over" in old.log.read_text()
    new("INSERT INTO t VALUES (4)")
    old.kill()
    refused = run(old, place, "--data", "data", "--listen", "127.0.0.1:0", "--persist", place.url)
    assert "another data folder" in refused.stderr
    assert "another data folder" in run(new, place, "backup", place.url, "--data", "data").stderr
    lose_the_folder(new)
    assert new("SELECT n FROM t ORDER BY n") == [(1,), (4,)]


def test_a_server_that_is_cut_off_from_its_copy_misses_no_commit_of_a_successor(redis, start):
    old = start("old", redis)
    old("CREATE TABLE t (n int)")
    with redis.relay.outage():
        direct = Place(redis.url.replace(f":{redis.relay.port}/", f":{redis.relay.target}/"))
        start("new", direct)("INSERT INTO t VALUES (1)")
        old.fails("TABLE t", "57P03")
        old.reaches("SELECT state FROM freshet.persistence", [("retrying",)])
    assert old.process.wait(60) == 1


def test_a_commit_and_its_delivery_wait_for_the_copy(redis, start, tmp_path):
    freshet, out = start("first", redis), tmp_path / "out"
    listed = options(connector="fs", format="csv", path=out)
    freshet(f"CREATE TABLE t (n int); CREATE SINK s FROM t {listed}")
    freshet.enters("s", "running")
    with ThreadPoolExecutor() as threads:
        with redis.relay.outage():
            insert = threads.submit(Database(freshet.dsn), "INSERT INTO t VALUES (1)")
            freshet.reaches("SELECT backlog FROM freshet.sinks", [(1,)])
            freshet.reaches("SELECT state FROM freshet.persistence", [("retrying",)])
            assert not insert.done() and not out.exists()
        insert.result()
    eventually(lambda: len(list(out.glob("*.csv"))), 1)
    assert freshet("TABLE t") == [(1,)]


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("PING", None),
        ("CONFIG SET appendonly no", "appendonly no"),
        ("CONFIG SET appendfsync everysec", "appendfsync everysec"),
        ("CONFIG SET maxmemory-policy allkeys-lru", "may evict"),
        ("ACL SETUSER default -config", "does not say"),
    ],
)
def test_a_redis_that_may_forget_is_warned_of(redis, start, command, warning):
    client = ["redis-cli", "-p", str(redis.relay.target), "-a", SECRET]
    for words in ("CONFIG SET appendfsync always", command):
        subprocess.run([*client, *words.split()], check=True, capture_output=True)
    freshet = start("first", redis)
    freshet("CREATE TABLE t AS SELECT 1")
    backup = run(freshet, redis, "backup", redis.url.removesuffix("3") + "4", "--data", "data")
    assert backup.returncode == 0
    for said in (freshet.log.read_text(), backup.stderr):
        assert warning in said if warning else "Redis" not in said


@pytest.mark.parametrize("place", ["postgres", "redis", "s3"], indirect=True)
def test_commits_go_on_through_an_outage_and_the_lag_shows(place, start):
    freshet = start("first", place, "--persist-sync=false")
    freshet("CREATE TABLE t (n int)")
    status = "SELECT state, backlog, lag > '0', last_error IS NULL FROM freshet.persistence"
    freshet.reaches(status, [("running", 0, False, True)])
    with place.relay.outage():
        freshet("INSERT INTO t VALUES (1)")
        freshet("INSERT INTO t VALUES (2)")
        eventually(lambda: freshet(status)[0][::2], ("retrying", True))
        assert SECRET not in str(freshet("TABLE freshet.persistence"))
    freshet.reaches(status, [("running", 0, False, True)])
    place.relay.cut_after(20_000)
    freshet("INSERT INTO t SELECT generate_series(3, 9000)")
    freshet.process.terminate()
    assert freshet.process.wait() == 0
    lose_the_folder(freshet)
    assert freshet("SELECT count(*) FROM t") == [(9000,)]


def test_a_stop_that_waits_for_the_copy_is_alive_and_not_ready(redis, start):
    freshet = start("first", redis, "--persist-sync=false")
    with redis.relay.outage():
        freshet("CREATE TABLE t AS SELECT 1")
        freshet.process.terminate()
        eventually(lambda: http_get(f"{freshet.console}/readyz"), (503, "stopping\n"))
        assert http_get(f"{freshet.console}/healthz") == (200, "ok\n")
    assert freshet.process.wait() == 0
    lose_the_folder(freshet)
    assert freshet("TABLE t") == [(1,)]


def test_a_backup_is_brought_up_to_date_and_restored(place, freshet):
    freshet("CREATE TABLE t AS SELECT generate_series(1, 20000) AS n")
    for sql in ("CHECKPOINT", "CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t"):
        freshet(sql)
        assert run(freshet, place, "backup", place.url, "--data", "data").returncode == 0
    freshet.kill()
    shutil.rmtree(freshet.folder / "data")
    assert run(freshet, place, "restore", place.url, "--data", "data").returncode == 0
    freshet.start()
    assert freshet("TABLE v") == [(20000,)]


LARGE = "CREATE TABLE t AS SELECT i, repeat('x', 1000) FROM generate_series(1, 9000) i"


def largest(place):
    return max(Path(place.url).iterdir(), key=lambda file: file.stat().st_size)


def test_a_backup_sends_again_what_its_place_has_lost(folder, freshet):
    freshet(LARGE)
    freshet("CHECKPOINT")
    assert run(freshet, folder, "backup", folder.url, "--data", "data").returncode == 0
    largest(folder).unlink()
    assert run(freshet, folder, "backup", folder.url, "--data", "data").returncode == 0
    assert run(freshet, folder, "restore", folder.url, "--data", "other").returncode == 0


def test_an_idle_server_sends_again_what_its_place_has_lost(folder, start):
    freshet = start("first", folder)
    freshet(LARGE)
    largest(folder).unlink()
    eventually(lambda: "missing or damaged" in freshet.log.read_text(), True)
    freshet.reaches("SELECT state FROM freshet.persistence", [("running",)])
    lose_the_folder(freshet)
    assert freshet("SELECT count(*) FROM t") == [(9000,)]


@pytest.fixture
def fronted(seaweed, front):
    variables = KEY_VARIABLES | {"AWS_ENDPOINT_URL_S3": front.url}
    return Place(f"s3://{seaweed.new_bucket()}/copy", variables=variables)


@pytest.mark.parametrize("ignored", ["If-Match", "If-None-Match"])
def test_a_store_that_ignores_a_condition_is_refused(freshet, fronted, front, ignored):
    front.trouble = lambda request: ignored in request.headers and (200, b"", ("ETag", '"1"'))
    freshet("CREATE TABLE t AS SELECT 1")
    for arguments in (
        ["backup", fronted.url, "--data", "data"],
        ["--data", "other", "--listen", "127.0.0.1:0", "--http", "off", "--persist", fronted.url],
    ):
        assert "conditional writes" in run(freshet, fronted, *arguments).stderr
    assert not any(it.command == "PUT" and "freshet.json" in it.route for it in front.requests)


def test_uploads_have_checksums_and_outlast_lost_answers(freshet, fronted, front):
    seen = set()

    def trouble(request):
        if (request.command, request.route, request.body) in seen:
            return False
        seen.add((request.command, request.route, request.body))
        front.forward(request)
        return refusal(503, "SlowDown")

    front.trouble = trouble
    freshet("CREATE TABLE t AS SELECT 1")
    assert run(freshet, fronted, "backup", fronted.url, "--data", "data").returncode == 0
    assert run(freshet, fronted, "restore", fronted.url, "--data", "other").returncode == 0
    uploads = [request for request in front.requests if request.command == "PUT"]
    assert uploads
    for upload in uploads:
        assert base64.b64decode(upload.headers["Content-MD5"]) == hashlib.md5(upload.body).digest()


def test_a_terminal_shows_the_progress_of_a_backup_a_restore_and_a_resume(freshet, tmp_path):
    def shown(*arguments):
        screen, terminal = pty.openpty()
        command = [os.environ["FRESHET"], *arguments, tmp_path / "backup"]
        with subprocess.Popen(command, cwd=tmp_path, stdout=terminal, stderr=terminal) as process:
            os.close(terminal)
            text = b""
            with suppress(OSError):
                while more := os.read(screen, 4096):
                    text += more
                    if b"is serving" in text:
                        process.terminate()
        os.close(screen)
        assert process.returncode == 0
        return text.decode()

    freshet("CREATE TABLE t AS SELECT i, repeat('x', 1000) FROM generate_series(1, 9000) i")
    assert "Backing up [" in shown("backup", "--data", "data")
    assert "Restoring [=" in shown("restore", "--data", "restored")
    ports = ["--listen", "127.0.0.1:0", "--http", "off"]
    assert "Restoring [=" in shown(*ports, "--data", "resumed", "--persist")
