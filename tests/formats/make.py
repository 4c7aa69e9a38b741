"""Has a release write the folders that every later one must open.

Usage: make.py FRESHET FOLDER [KIND...]. The folder has computed.sql and remembered.sql, and gets an
archive for each way that a database can be left, and one more for expressions.sql. It needs psycopg.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psycopg

BINARY, FOLDER = (Path(argument).resolve() for argument in sys.argv[1:3])
KINDS = ["stopped", "killed", "unsaved", "backup", "copy", "cluster", "expressions"]
ENVIRONMENT = {"FRESHET_HTTP": "off", "FRESHET_CLUSTER_SECRET": "sixteen letters or more"}


class Model(BaseHTTPRequestHandler):
    """Completes a prompt in capitals."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = {"choices": [{"message": {"content": asked["messages"][-1]["content"].upper()}}]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def start(place, *flags):
    command = [BINARY, *flags]
    server = subprocess.Popen(command, cwd=place, env=ENVIRONMENT, stdout=subprocess.PIPE)
    server.stdout.readline()
    return server


def fill(address, names, model, checkpoints):
    """Runs the first halves of the scripts, a checkpoint, and their second halves."""
    scripts = [(FOLDER / name).read_text() for name in names]
    halves = [text.replace("MODEL_URL", model).split("CHECKPOINT;\n") for text in scripts]
    clients = [psycopg.connect(f"postgresql://freshet@{address}", autocommit=True) for _ in scripts]
    for half in (0, 1):
        for client, script in zip(clients, halves, strict=True):
            for statement in script[half].split(";\n")[:-1]:
                while (
                    statement.startswith("SELECT") and not client.execute(statement).fetchone()[0]
                ):
                    time.sleep(0.05)
                client.execute(statement)
        if half == 0 and checkpoints:
            clients[0].execute("CHECKPOINT")
    time.sleep(1)


def make(kind, place, model):
    (place / "in").mkdir()
    (place / "in/rates.csv").write_text("currency,rate\nEUR,4\nUSD,5\nbad,x\n")
    address, servers = free_address(), []
    flags = ["--data", "0", "--listen", address]
    if kind == "copy":
        flags += ["--persist", str(place / "copy"), "--persist-sync"]
    if kind == "cluster":
        cluster = ["--cluster", f"{free_address()},{free_address()}", "--shard-rows", "2"]
        servers.append(start(place, "--data", "1", "--node", "1", *cluster))
        flags += ["--node", "0", *cluster]
    servers.insert(0, start(place, *flags))
    names = ["expressions.sql"] if kind == "expressions" else ["computed.sql", "remembered.sql"]
    fill(address, names, model, checkpoints=kind != "unsaved")
    for server in servers:
        server.send_signal(signal.SIGTERM if kind == "stopped" else signal.SIGKILL)
        server.wait()
    if kind == "backup":
        subprocess.run([BINARY, "backup", "--data", "0", place / "copy"], cwd=place, check=True)
    if kind in ("backup", "copy"):
        shutil.rmtree(place / "0")
    with tarfile.open(FOLDER / f"{kind}.tar.gz", "w:gz") as archive:
        for name in sorted(os.listdir(place)):
            archive.add(place / name, name)


model = HTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=model.serve_forever, daemon=True).start()
for kind in sys.argv[3:] or KINDS:
    with tempfile.TemporaryDirectory() as place:
        make(kind, Path(place), f"http://127.0.0.1:{model.server_port}")
