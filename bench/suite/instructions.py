"""Instructions for each small transaction, which callgrind counts and no other load changes."""

import subprocess
import tempfile
from pathlib import Path

from . import servers
from .pgbench import Pgbench, check_balances
from .results import Figures, check_view

UPDATE = "\\set aid random(1, 100000)\nUPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;\n"
VIEWS = {
    "totals": "SELECT bid, sum(abalance) FROM pgbench_accounts GROUP BY bid",
    "joined": "SELECT bid, count(*), sum(abalance) FROM pgbench_accounts"
    " JOIN pgbench_branches USING (bid) WHERE abalance >= 0 GROUP BY bid",
}
# The first run warms up. The difference of the others leaves out the cost of connecting.
RUNS = (20, 100, 600)


def measure() -> Figures:
    """Freshet's count covers all of its threads, and PostgreSQL's only the client's backend."""
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        folder.chmod(0o777)
        with servers.postgres(wrapper=callgrind(folder)) as postgres:
            pgbench = Pgbench.beside(postgres)
            figures |= count_all("postgres", postgres, pgbench, folder)
        with servers.freshet(wrapper=callgrind(folder)) as freshet:
            figures |= count_all("freshet", freshet, pgbench, folder)
    return figures


def callgrind(folder: Path) -> tuple[str, ...]:
    # sled's new threads spin until all have started, which unfair scheduling can make last for minutes.
    options = ("--fair-sched=yes", "--tool=callgrind", f"--callgrind-out-file={folder}/profile.%p")
    return ("valgrind", "-q", *options)


def count_all(name: str, server: servers.Server, pgbench: Pgbench, folder: Path) -> Figures:
    def control(flag: str) -> None:
        if name == "freshet":
            subprocess.run(
                ["callgrind_control", flag, str(server.pid)], capture_output=True, check=True
            )

    def count(*arguments: str, script: str = "") -> float:
        totals = []
        for transactions in RUNS:
            connection.execute("CHECKPOINT")
            for profile in folder.iterdir():
                profile.unlink()
            control("--zero")
            pgbench.rate(
                server, "-n", f"-t{transactions}", "--random-seed=1", *arguments, script=script
            )
            control("--dump")
            # A backend writes its profile as it exits.
            servers.settled_cpu_seconds([server])
            totals.append(sum(map(total, folder.iterdir())))
        return (totals[2] - totals[1]) / (RUNS[2] - RUNS[1])

    pgbench.run(server, "-i", "-q")
    with server.connect() as connection:
        connection.execute("SELECT count(*) FROM pgbench_accounts")
        counts = {
            "read_simple": count("-S"),
            "read_prepared": count("-S", "-Mprepared"),
            "tpcb_simple": count(),
            "tpcb_prepared": count("-Mprepared"),
        }
        check_balances(server)
        counts["update"] = count("-Mprepared", script=UPDATE)
        if name == "freshet":
            for view, query in VIEWS.items():
                connection.execute(f"CREATE MATERIALIZED VIEW {view} AS {query}")
            counts["update_views"] = count("-Mprepared", script=UPDATE)
            for view in VIEWS:
                check_view(connection, view)
    return {f"instructions.{load}.{name}": count for load, count in counts.items()}


def total(profile: Path) -> int:
    lines = profile.read_text(errors="replace").splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("summary:"))
