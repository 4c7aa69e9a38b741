"""A PostgreSQL that a test may restart, and put back to an earlier state."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
from support import Database, eventually, free_port

WITH_POSTGRES = Path(__file__).parents[2] / ".ci/with-postgres"
OWNER = "nobody" if os.geteuid() == 0 else None


class PostgresServer:
    def __init__(self, version):
        found = subprocess.check_output([WITH_POSTGRES, "--programs", str(version)], text=True)
        self.version, self.programs, self.port = version, Path(found.strip()), free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="freshet-postgres."))
        self.data, self.copy = self.folder / "data", self.folder / "copy"
        if OWNER:
            shutil.chown(self.folder, OWNER)
        flags = "-U postgres -A trust -E UTF8 --locale C --no-sync --wal-segsize 1".split()
        assert self.spawn("initdb", *flags).wait() == 0
        self.start()

    def spawn(self, program, *flags):
        with (self.folder / "log").open("a") as log:
            command = [self.programs / program, "-D", self.data, *flags]
            return subprocess.Popen(command, user=OWNER, cwd="/", stdout=log, stderr=log)

    def dsn(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def start(self):
        settings = (
            f"port={self.port} listen_addresses=127.0.0.1 unix_socket_directories= fsync=off"
            " wal_level=logical timezone=UTC shared_buffers=8MB"
        )
        self.process = self.spawn("postgres", *(f"--{setting}" for setting in settings.split()))
        eventually(self.is_ready, True)

    def is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.dsn()) as connection:
            return not connection.execute("SELECT pg_is_in_recovery()").fetchone()[0]

    @contextmanager
    def stopped(self, crashes=False):
        self.process.send_signal(signal.SIGQUIT if crashes else signal.SIGINT)
        self.process.wait()
        yield
        self.start()

    def save(self):
        """Takes a cold copy, which has the slots in it."""
        with self.stopped(crashes=True):
            shutil.rmtree(self.copy, ignore_errors=True)
            subprocess.run(["cp", "-a", self.data, self.copy], check=True)

    def go_back(self):
        with self.stopped(crashes=True):
            shutil.rmtree(self.data)
            self.copy.rename(self.data)

    def admin(self, sql):
        with psycopg.connect(self.dsn(), autocommit=True) as connection:
            connection.execute(sql)

    @contextmanager
    def database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.admin(f"CREATE DATABASE {name}")
        database = Reconnecting(self, name)
        yield database
        database.connection.close()
        self.admin(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")

        def drop():
            self.admin(
                f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
            )
            with suppress(psycopg.errors.ObjectInUse):
                self.admin(f"DROP DATABASE {name} WITH (FORCE)")
                return True

        eventually(drop, True)

    def close(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)


class Reconnecting(Database):
    """A database that stays usable when its server restarts."""

    def __init__(self, server, name):
        self.server, self.process = server, server.process
        super().__init__(server.dsn(name))

    def __call__(self, sql, *parameters):
        if self.process is not self.server.process:
            self.process = self.server.process
            self.connection.close()
            super().__init__(self.dsn)
        return super().__call__(sql, *parameters)
