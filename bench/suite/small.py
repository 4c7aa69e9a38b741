"""Small statements: pgbench's TPC-B, point reads, and a commit beside unrelated views."""

import statistics
import time

from . import servers
from .pgbench import HOT_ROW, POINT_READ, Pgbench, check_balances
from .results import Figures, check, check_view

SCALE = 10
# The systems take turns, so that a slow spell of the machine falls on both.
ROUNDS = 3
SECONDS = 3
BALANCES = (
    "SELECT bid, sum(abalance) AS balance"
    " FROM pgbench_accounts JOIN pgbench_branches USING (bid) GROUP BY bid"
)
ACCOUNTS = "SELECT aid, sum(abalance) AS abalance FROM pgbench_accounts GROUP BY aid"


def under_pgbench() -> Figures:
    with servers.freshet() as freshet, servers.postgres() as postgres:
        systems, pgbench = {"freshet": freshet, "postgres": postgres}, Pgbench.beside(postgres)

        def compare(name: str, *arguments: str, scripts: dict[str, str] | None = None) -> Figures:
            rates: dict[str, list[float]] = {system: [] for system in systems}
            for _ in range(ROUNDS):
                for system, server in systems.items():
                    timed = ("-n", f"-T{SECONDS}", f"-s{SCALE}", *arguments)
                    script = scripts[system] if scripts else ""
                    rates[system].append(pgbench.rate(server, *timed, script=script))
            return {f"{name}.{system}": statistics.median(rates[system]) for system in systems}

        for server in systems.values():
            pgbench.run(server, "-i", "-q", f"-s{SCALE}")
            server.connect().execute("CHECKPOINT")
        ours = freshet.connect()
        ours.execute(f"CREATE MATERIALIZED VIEW balances AS {BALANCES}")
        figures = compare("tpcb_1", "-c1") | compare("tpcb_8", "-c8")
        figures |= compare("tpcb_8_prepared", "-c8", "-Mprepared")
        figures |= compare("hot_row", "-c32", "-Mprepared", scripts=dict.fromkeys(systems, HOT_ROW))
        check(
            "balances", ours.execute("TABLE balances").fetchall(), ours.execute(BALANCES).fetchall()
        )
        for server in systems.values():
            check_balances(server)

        ours.execute(f"CREATE MATERIALIZED VIEW accounts AS {ACCOUNTS}")
        check_view(ours, "accounts")
        ours.execute("CHECKPOINT")
        scripts = {
            "freshet": POINT_READ.format("accounts"),
            "postgres": POINT_READ.format("pgbench_accounts"),
        }
        for mode in ("prepared", "simple"):
            figures |= compare(f"read_{mode}", "-c8", f"-M{mode}", scripts=scripts)
        return figures


def idle_views() -> Figures:
    """Seconds for an insert under one view, in a database with 1,000 others and in one without."""
    commits = 4_000
    with servers.freshet() as bare, servers.freshet() as crowded:
        connections = {"idle.none": bare.connect(), "idle.thousand": crowded.connect()}
        for name, connection in connections.items():
            for number in range(1_001 if name == "idle.thousand" else 1):
                connection.execute(
                    f"CREATE TABLE t{number} (id int PRIMARY KEY, kind int, amount int);"
                    f"INSERT INTO t{number} VALUES (0, 0, 0);"
                    f"CREATE MATERIALIZED VIEW v{number} AS"
                    f" SELECT kind, sum(amount) FROM t{number} GROUP BY kind"
                )
            connection.execute("CHECKPOINT")
        times: dict[str, list[float]] = {name: [] for name in connections}
        for key in range(1, commits + 1):
            for name, connection in connections.items():
                started = time.perf_counter()
                connection.execute(f"INSERT INTO t0 VALUES ({key}, {key % 2}, 1)")
                times[name].append(time.perf_counter() - started)
        for connection in connections.values():
            totals = [(0, commits // 2), (1, commits // 2)]
            check("v0", connection.execute("TABLE v0").fetchall(), totals)
        return {name: statistics.median(seconds) for name, seconds in times.items()}
