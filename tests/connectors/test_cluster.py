"""Three nodes in network namespaces of their own, with TLS between them and cables that get pulled.

The test runs this file again inside a new namespace, which is node 0's and routes for the others.
"""

import itertools
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
from support import NO_METADATA, Database, Freshet, eventually

UNSHARE = ["unshare", "-rn"]
ADDRESSES = "10.9.0.1:7000,10.9.1.2:7000,10.9.2.2:7000"
SETUP = """
    CREATE TABLE t (id int PRIMARY KEY, batch int, size int);
    INSERT INTO t SELECT -i, -1, 500 FROM generate_series(1, 500) i;
    CREATE MATERIALIZED VIEW sizes AS SELECT batch, count(*), max(size) FROM t GROUP BY 1;
    CREATE MATERIALIZED VIEW pairs AS SELECT a.id FROM t a JOIN t b ON b.id = a.id + 1"""


def test_cut_networks_lose_no_acknowledged_commit(tmp_path, certificate):
    if subprocess.run([*UNSHARE, "ip", "link", "add", "type", "veth"]).returncode:
        pytest.skip("this machine allows no network namespace")
    subprocess.run([*UNSHARE, sys.executable, __file__, tmp_path, *certificate[1:]], check=True)


def run(commands, prefix=()):
    subprocess.run([*prefix, "sh", "-ec", commands], check=True)


class Machine:
    def __init__(self, node, stack):
        holder = ["unshare", "-n", "sh", "-c", "echo; exec cat"]
        holder = subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stack.enter_context(holder).stdout.readline()
        self.node, self.inside = node, ["nsenter", "-n", "-t", str(holder.pid)]
        run(f"""ip link add to{node} type veth peer name cable netns {holder.pid}
            ip address add 10.9.{node}.1/24 dev to{node}; ip link set to{node} up""")
        run(f"ip address add 10.9.{node}.2/24 dev cable", self.inside)
        self.plug()

    def plug(self):
        run(f"ip link set cable up; ip route add default via 10.9.{self.node}.1", self.inside)

    def unplug(self):
        run("ip link set cable down", self.inside)


class Load:
    """Small commits, divided ones and checkpoints, side by side."""

    def __init__(self, dsn):
        self.numbers, self.acknowledged, self.codes = itertools.count(), set(), set()
        self.is_over, self.refusals = False, {size: 0 for size in (0, 2, 60)}
        self.threads = [threading.Thread(target=self.work, args=(dsn, it)) for it in self.refusals]
        for thread in self.threads:
            thread.start()

    def work(self, dsn, size):
        database = Database(dsn)
        while not self.is_over:
            batch = next(self.numbers)
            rows = f"SELECT {batch} * 100 + i, {batch}, {size} FROM generate_series(1, {size}) i"
            try:
                database(f"INSERT INTO t {rows}" if size else "CHECKPOINT")
                self.acknowledged |= {(batch, size, size)} if size else set()
            except psycopg.Error as error:
                self.codes.add(error.sqlstate)
                self.refusals[size] += 1
            time.sleep(0.02)

    def goes_on(self):
        before = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) > before + 10, True)

    def is_refused(self):
        before = self.refusals[60]
        eventually(lambda: self.refusals[60] > before, True)

    def stop(self):
        self.is_over = True
        for thread in self.threads:
            thread.join()


def cut_networks(folder, certificate, key, stack):
    run("ip link set lo up; ip address add 10.9.0.1/32 dev lo")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    machines = [Machine(node, stack) for node in (1, 2)]
    variables = {"PATH": os.environ["PATH"], "FRESHET_CLUSTER_SECRET": "sixteen letters or more"}
    flags = ["--cluster", ADDRESSES, "--shard-rows", "50"]
    flags += ["--tls-cert", certificate, "--tls-key", key]
    for machine in machines:
        own = ["--node", str(machine.node), "--data", folder / str(machine.node)]
        command = [*machine.inside, os.environ["FRESHET"], *flags, *own]
        process = subprocess.Popen(command, env=NO_METADATA | variables, stdout=subprocess.PIPE)
        stack.callback(stack.enter_context(process).kill)
        assert process.stdout.readline()
    freshet = Freshet(folder, [*flags, "--node", "0"], variables)
    stack.callback(freshet.close)
    down = "SELECT node FROM freshet.nodes WHERE state = 'down' ORDER BY 1"
    freshet.reaches(down, [])
    freshet(SETUP)

    load = Load(freshet.dsn)
    stack.callback(load.stop)
    # With both unplugged, it is node 0 that is cut off.
    for cut in ([machines[0]], [machines[1]], machines):
        load.goes_on()
        for machine in cut:
            machine.unplug()
        assert "is unavailable" in freshet.fails("SELECT count(*) FROM t", "40001")
        load.is_refused()
        freshet.reaches(down, [(machine.node,) for machine in cut])
        for machine in cut:
            machine.plug()
        freshet.reaches(down, [])
    load.goes_on()
    load.stop()

    assert load.codes == {"40001"}
    freshet.crash()
    freshet.reaches(down, [])
    assert set(freshet("SELECT * FROM sizes WHERE batch >= 0")) == load.acknowledged
    for view in ("sizes", "pairs"):
        freshet.verify(view)


if __name__ == "__main__":
    with ExitStack() as stack:
        cut_networks(Path(sys.argv[1]), *sys.argv[2:], stack)
