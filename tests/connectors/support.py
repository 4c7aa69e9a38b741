"""Freshet as a child process, a relay whose connections can be cut, and small HTTP servers."""

import json
import os
import select
import shutil
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import parse_qsl, urlsplit
from urllib.request import urlopen

import psycopg
import pytest

PATIENCE = 90
# No test may reach a machine's real metadata service, not even one that gives S3 no keys.
NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true"}
os.environ.update(NO_METADATA)


def eventually(read, expected):
    deadline = time.monotonic() + PATIENCE
    while (found := read()) != expected and time.monotonic() < deadline:
        time.sleep(0.02)
    assert found == expected, f"still {found!r}, not {expected!r}"


class Database:
    def __init__(self, dsn):
        self.dsn = dsn
        self.connection = psycopg.connect(dsn, autocommit=True, prepare_threshold=None)

    def __call__(self, sql, *parameters):
        cursor = self.connection.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else None

    def fails(self, sql, code):
        with pytest.raises(psycopg.Error) as caught:
            self(sql)
        assert caught.value.sqlstate == code, caught.value
        return str(caught.value)

    def reaches(self, sql, expected):
        """A source may be about to add a column, or to read a record that was mended."""

        def read():
            try:
                return self(sql)
            except psycopg.DatabaseError as error:
                if error.sqlstate is None or error.sqlstate[:2] not in ("22", "23", "42", "55"):
                    raise
                return error

        eventually(read, expected)


class Freshet(Database):
    def __init__(self, folder, flags=(), variables=None, launcher=()):
        self.launcher = launcher
        self.folder, self.flags, self.variables = folder, flags, variables or {}
        self.log = folder / "log"
        self.start()

    def start(self):
        command = [*self.launcher, os.environ["FRESHET"], *self.flags]
        command += ["--data", "data", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=NO_METADATA | self.variables,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        super().__init__(next(line for line in self.process.stdout if "psql " in line).split()[-1])
        self.console = next(line for line in self.process.stdout if "console" in line).split()[-1]

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.connection.close()

    def close(self):
        self.kill()
        print(log := self.log.read_text())
        assert "panic" not in log

    def crash(self):
        self.kill()
        self.start()

    @contextmanager
    def going_back(self):
        """Loses what happens inside, by putting a copy of the data folder back afterwards."""
        data, older = self.folder / "data", self.folder / "older"
        self.kill()
        shutil.copytree(data, older)
        self.start()
        yield
        self.kill()
        shutil.rmtree(data)
        older.rename(data)
        self.start()

    def await_trimming(self):
        """Waits for a round of trimming histories, which a sink without a destination shows."""
        listed = options(connector="fs", format="csv", path="log/out", max_backlog=1)
        self(f"CREATE TABLE overrun (n int); CREATE SINK overrun_sink FROM overrun {listed}")
        self("INSERT INTO overrun SELECT generate_series(1, 10)")
        given_up = "SELECT last_error ~ 'max_backlog' FROM freshet.sinks WHERE relation = 'overrun'"
        self.reaches(given_up, [(True,)])
        self("DROP TABLE overrun CASCADE")

    def status(self, name):
        """The state and the last error of a source or a sink."""
        select = "SELECT state, last_error FROM freshet.{} WHERE name = %s"
        return (self(select.format("sources"), name) or self(select.format("sinks"), name))[0]

    def enters(self, name, state):
        """Waits for the state, and gives the error that came with it."""
        error = None

        def read():
            nonlocal error
            found, error = self.status(name)
            return found

        eventually(read, state)
        return error

    def verify(self, view):
        differences = self(f"VERIFY MATERIALIZED VIEW {view}")
        assert differences == [], (view, differences)


class Secret(str):
    """The name of one, as the value of an option."""


def options(**given):
    def spelled(value):
        return f"SECRET {value}" if isinstance(value, Secret) else psycopg.sql.quote(str(value))

    return f"WITH ({', '.join(f'{name} = {spelled(value)}' for name, value in given.items())})"


def summed(events):
    """The rows that a sink's events add up to, with their weights."""
    weights = Counter()
    for event in events:
        weights[tuple(event["row"].values())] += event["diff"]
    return {row: weight for row, weight in weights.items() if weight}


def http_get(url, trust=None):
    """The status and the body."""
    try:
        with urlopen(url, context=trust) as response:
            return response.status, response.read().decode()
    except HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Relay:
    """Passes connections on to a port of this machine."""

    def __init__(self, target):
        self.target = target
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sockets = []
        self.is_down = False
        self.bytes_left = None
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.serve, args=(client,), daemon=True).start()

    def serve(self, client):
        with suppress(OSError, EOFError, ValueError), client:
            with socket.create_connection(("127.0.0.1", self.target)) as server:
                self.sockets.append(server)
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if not self.is_down:
                    self.carry(client, server)

    def carry(self, client, server):
        while True:
            for sender in select.select([client, server], [], [])[0]:
                if not (data := sender.recv(1 << 16)):
                    return
                self.forward(server if sender is client else client, data)

    def forward(self, receiver, data):
        if self.bytes_left is not None:
            self.bytes_left -= len(data)
            if self.bytes_left <= 0:
                self.bytes_left = None
                receiver.sendall(data[: len(data) // 2])
                raise EOFError
        receiver.sendall(data)

    def cut_after(self, count):
        """Cuts the connection that carries the last of so many bytes, in the middle of them."""
        self.bytes_left = count

    def await_cut(self):
        eventually(lambda: self.bytes_left, None)

    def cut(self):
        while self.sockets:
            with suppress(OSError):
                self.sockets.pop().shutdown(socket.SHUT_RDWR)

    @contextmanager
    def outage(self):
        self.is_down = True
        self.cut()
        yield
        self.is_down = False

    def close(self):
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut()


class Service:
    """An HTTP server. `answer(request)` gives a status, a body and perhaps headers, or None to
    close the connection without a word. What it asserts fails the test when the server closes."""

    def __init__(self):
        service, self.failures = self, []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def respond(self):
                address = urlsplit(self.path)
                self.route, self.query = address.path, dict(parse_qsl(address.query))
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                try:
                    answer = service.answer(self)
                except AssertionError as failure:
                    service.failures.append(failure)
                    raise
                if not answer:
                    self.close_connection = True
                    return
                status, body, *headers = answer
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in [("Content-Length", str(len(body))), *headers]:
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = do_PUT = do_DELETE = respond

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self.server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()
        if self.failures:
            raise self.failures[0]


class Receiver(Service):
    """Keeps each request, and then does as the next of its `troubles` says."""

    def __init__(self, *troubles):
        self.requests, self.troubles = [], list(troubles)
        super().__init__()

    def answer(self, request):
        self.requests.append((request.headers["Authorization"], json.loads(request.body)))
        trouble = self.troubles.pop(0) if self.troubles else (200, {"ok": True})
        return trouble() if callable(trouble) else trouble
