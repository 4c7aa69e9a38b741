"""PostgreSQL's pgbench, run against either server."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .results import check
from .servers import Server

POINT_READ = "\\set aid random(1, 100000 * :scale)\nSELECT abalance FROM {} WHERE aid = :aid;\n"
# TPC-B on one branch, sent as one pipeline.
HOT_ROW = r"""
\set aid random(1, 100000)
\set tid random(1, 10)
\set delta random(-5000, 5000)
\startpipeline
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = 1;
INSERT INTO pgbench_history VALUES (:tid, 1, :aid, :delta, CURRENT_TIMESTAMP);
END;
\endpipeline
"""


@dataclass(frozen=True)
class Pgbench:
    program: Path

    @classmethod
    def beside(cls, postgres: Server) -> "Pgbench":
        assert postgres.programs
        return cls(postgres.programs / "pgbench")

    def run(self, server: Server, *arguments: str, script: str = "") -> str:
        command = [str(self.program), *arguments, *(["-f-"] if script else []), server.dsn]
        done = subprocess.run(command, input=script, capture_output=True, text=True, check=True)
        return done.stdout

    def rate(self, server: Server, *arguments: str, script: str = "") -> float:
        """Transactions per second, of which none may fail."""
        output = self.run(server, *arguments, script=script)
        found = re.search(r"^tps = ([\d.]+)", output, re.MULTILINE)
        assert found and "failed transactions: 0 " in output, output
        return float(found[1])


def check_balances(server: Server) -> None:
    """TPC-B adds each amount to an account, a teller and a branch, and records it."""
    with server.connect() as connection:
        history = connection.execute("SELECT sum(delta) FROM pgbench_history").fetchall()
        for table in ("accounts", "tellers", "branches"):
            total = connection.execute(f"SELECT sum({table[0]}balance) FROM pgbench_{table}")
            check(f"the total of the {table}", total.fetchall(), history)
