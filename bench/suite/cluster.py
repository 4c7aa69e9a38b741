"""TPC-H's 22 views on one process, and on two and three that have a worker each."""

import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from . import servers, tpch
from .data import TABLES, Reference, queries
from .servers import Figures, Server
from .systems import Views

SCALE = 1.0
LOADED_SHARE = 0.3
BACKFILLS = 3
ORDERS = 1_000
BATCHES = 4


@dataclass(frozen=True)
class Cluster:
    nodes: list[Server]

    def cpu_seconds(self) -> list[float]:
        """Each node's, once none has work left in the background."""
        while True:
            before = sum(node.cpu_seconds() for node in self.nodes)
            time.sleep(0.5)
            now = [node.cpu_seconds() for node in self.nodes]
            if sum(now) - before < 0.02:
                return now

    @contextmanager
    def measuring(self, kind: str, rows: float, figures: Figures) -> Iterator[None]:
        """Notes what each row cost."""
        cpu, sent, started = self.cpu_seconds(), loopback_bytes(), time.perf_counter()
        yield
        figures[f"{kind}.seconds"] = (time.perf_counter() - started) / rows
        first, *others = (now - then for now, then in zip(self.cpu_seconds(), cpu, strict=True))
        figures[f"{kind}.first_cpu"] = first / rows
        figures[f"{kind}.others_cpu"] = sum(others) / rows
        figures[f"{kind}.bytes"] = (loopback_bytes() - sent) / rows


def loopback_bytes() -> int:
    return int(psutil.net_io_counters(pernic=True)["lo"].bytes_sent)


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def cluster(count: int) -> Iterator[Cluster]:
    os.environ["FRESHET_CLUSTER_SECRET"] = secrets.token_hex()
    flags = ["--workers", "1", "--cluster", ",".join(free_address() for _ in range(count))]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        others = []
        for node in range(1, count):
            own = ["--node", str(node), "--data", f"{folder}/{node}"]
            command = [servers.build("freshet"), *flags, *own]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            assert process.stdout and process.stdout.readline()
            others.append(Server("", process.pid))
        first = stack.enter_context(servers.serving(Path(folder, "0"), *flags, "--node", "0"))
        yield Cluster([first, *others])


def run(nodes: Cluster, cache: Path) -> Figures:
    data = Reference(SCALE, LOADED_SHARE, cache)
    system = Views(nodes.nodes[0], data, {})
    system.queries, execute = queries(SCALE), system.connection.execute
    rows = sum(data.rows(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES)
    backfills: list[Figures] = [{} for _ in range(BACKFILLS)]
    for figures in backfills:
        execute(f"DROP MATERIALIZED VIEW IF EXISTS {', '.join(system.queries)}")
        execute("CHECKPOINT")
        with nodes.measuring("backfill", rows, figures):
            for view, query in system.queries.items():
                execute(f"CREATE MATERIALIZED VIEW {view} AS {query}")
    figures = sorted(backfills, key=lambda it: it["backfill.seconds"])[BACKFILLS // 2]
    figures["create"] = figures["backfill.seconds"] * rows
    figures["state"] = execute("SELECT max(state_bytes) FROM freshet.nodes").fetchone()[0]

    orders = data.single_orders(data.loaded, ORDERS)
    batches = data.batches("insert", data.loaded + ORDERS, BATCHES)
    for kind, transactions in (("order", orders), ("batch", batches)):
        execute("CHECKPOINT")
        with nodes.measuring(kind, sum(it.rows for it in transactions), figures):
            for transaction in transactions:
                system.commit(transaction)
    data.replay(data.loaded, ORDERS)
    for batch in batches:
        data.db.execute("; ".join(batch.replay))
    tpch.verify(system, data)
    return figures


def measure(cache: Path) -> Figures:
    """A cluster of one divides nothing, and is there only to give its size."""
    figures: Figures = {}
    for count in (1, 2, 3):
        with cluster(count) as nodes:
            figures |= {f"nodes{count}.{name}": it for name, it in run(nodes, cache).items()}
    return figures
