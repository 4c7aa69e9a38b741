"""Building and starting the servers, and reading what they use."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import psycopg

ROOT = Path(__file__).resolve().parents[2]
# Durable, and with room to keep all the data in memory, as Freshet does.
POSTGRES_SETTINGS = "-c fsync=on -c shared_buffers=2GB -c work_mem=64MB -c max_wal_size=4GB"
# Of one core. Timers and heartbeats stay below it.
IDLE_SHARE = 0.03


@dataclass(frozen=True)
class Server:
    dsn: str
    pid: int | None = None
    programs: Path | None = None  # PostgreSQL's
    data: Path | None = None  # Freshet's

    def connect(self) -> Any:
        return psycopg.connect(self.dsn, autocommit=True, prepare_threshold=None)

    def cpu_seconds(self) -> float:
        """Of every thread and child process, living or not."""
        if self.pid is None:
            return 0.0
        root = psutil.Process(self.pid)
        total = float(root.cpu_times().children_user + root.cpu_times().children_system)
        for process in (root, *root.children(recursive=True)):
            with suppress(OSError):
                # What clock_getcpuclockid(3) gives on Linux. Unlike /proc, it has nanoseconds.
                total += time.clock_gettime(~process.pid << 3 | 2)
        return total

    def resident_bytes(self) -> int:
        return int(psutil.Process(self.pid).memory_info().rss)

    def peak_resident_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) << 10


def settled_cpu_seconds(servers: Sequence[Server], quiet_seconds: float = 0.1) -> list[float]:
    """Each one's, after any work in the background, so that it counts against what caused it."""
    now = [server.cpu_seconds() for server in servers]
    while True:
        time.sleep(quiet_seconds)
        before, now = now, [server.cpu_seconds() for server in servers]
        if sum(now) - sum(before) < IDLE_SHARE * quiet_seconds:
            return now


@cache
def build(name: str, *arguments: str) -> str:
    """The path of a release build. A variable such as BENCH_FRESHET names one made earlier."""
    if given := os.environ.get(f"BENCH_{name.upper()}"):
        return given
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics"]
    output = subprocess.check_output([*command, *arguments], cwd=ROOT, text=True)
    artifacts = (json.loads(line) for line in output.splitlines())
    return next(
        str(artifact["executable"])
        for artifact in artifacts
        if artifact.get("executable") and artifact["target"]["name"].endswith(name)
    )


@contextmanager
def freshet(*flags: str, wrapper: Sequence[str] = ()) -> Iterator[Server]:
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder, "data"), *flags, wrapper=wrapper) as server,
    ):
        yield server


@contextmanager
def serving(data: Path, *flags: str, wrapper: Sequence[str] = ()) -> Iterator[Server]:
    command = [*wrapper, build("freshet"), "--data", str(data), "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            line = next(line for line in process.stdout if "psql " in line)
            yield Server(line.split()[-1], process.pid, data=data)
        finally:
            process.kill()


@contextmanager
def postgres(
    wal_level: str = "replica", extension: str = "", wrapper: Sequence[str] = ()
) -> Iterator[Server]:
    script = 'echo "$FRESHET_TEST_POSTGRES $(command -v postgres)"; exec cat'
    with subprocess.Popen(
        [str(ROOT / ".ci/with-postgres"), "sh", "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={
            **os.environ,
            "POSTGRES_SETTINGS": f"{POSTGRES_SETTINGS} -c wal_level={wal_level}",
            "POSTGRES_EXTENSION": extension,
            "POSTGRES_WRAPPER": " ".join(wrapper),
        },
    ) as process:
        assert process.stdout
        line = next(line for line in process.stdout if line.startswith("postgresql://"))
        dsn, program = line.strip().split(" ", 1)
        with Server(dsn).connect() as connection:
            pid = psutil.Process(connection.info.backend_pid).ppid()
        yield Server(dsn, pid, Path(program).parent)
