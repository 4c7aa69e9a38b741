"""Clients and nodes beyond loopback, and a system that cannot say who owns a socket.

A test that needs another address runs this file again, inside a network namespace of its own.
"""

import base64
import os
import socket
import ssl
import stat
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.request import Request

import psycopg
import pytest
from support import NO_METADATA, Database, http_get

UNSHARE = ["unshare", "-rn"]
OUTSIDE = "10.9.0.1"
PORTS = ["--listen", "0.0.0.0:5000", "--http", "0.0.0.0:5001"]
PASSWORD = {"FRESHET_PASSWORD": "sesame"}


def serve(stack, folder, flags, variables, launcher=()):
    """Starts a server, and gives its process and its greeting."""
    command = [*launcher, os.environ["FRESHET"], "--data", folder, *flags]
    process = subprocess.Popen(command, env=NO_METADATA | variables, stdout=subprocess.PIPE)
    stack.callback(stack.enter_context(process).kill)
    return process, process.stdout.read1().decode()


def connect(host, options):
    return Database(f"host={host} port=5000 user=freshet password=sesame {options}")


def metrics(site, password="sesame", trust=None):
    credentials = base64.b64encode(f"freshet:{password}".encode()).decode()
    return http_get(
        Request(f"{site}/metrics", None, {"Authorization": f"Basic {credentials}"}), trust
    )


def clients_need_tls_and_the_certificate_is_kept(stack, folder):
    flags = [*PORTS, "--http-host", f"db.test,{OUTSIDE}"]
    process, greeting = serve(stack, folder, flags, PASSWORD)
    certificate = folder / "tls.crt"
    assert "https://" in greeting and str(certificate) in greeting
    assert [stat.S_IMODE(it.stat().st_mode) for it in (folder, folder / "tls.key")] == [
        0o700,
        0o600,
    ]
    with pytest.raises(psycopg.OperationalError, match="needs TLS"):
        connect(OUTSIDE, "sslmode=disable")
    assert connect("127.0.0.1", "sslmode=disable")("SELECT 1") == [(1,)]
    status, why = metrics(f"http://{OUTSIDE}:5001")
    assert status == 403 and "--plain-text" in why
    assert http_get(f"http://{OUTSIDE}:5001/")[0] == 403
    assert http_get(f"http://{OUTSIDE}:5001/readyz")[0] == 200
    assert metrics("http://127.0.0.1:5001")[0] == 200

    pinned = folder.parent / "pinned.crt"
    pinned.write_bytes(certificate.read_bytes())
    process.kill(), process.wait()
    serve(stack, folder, flags, {})
    verified = f"hostaddr={OUTSIDE} sslmode=verify-full sslrootcert={pinned}"
    assert connect("db.test", verified)("SELECT 1") == [(1,)]
    trust = ssl.create_default_context(cafile=pinned)
    assert metrics(f"https://{OUTSIDE}:5001", trust=trust)[0] == 200

    # Not even the server's own user comes in from there without a password.
    connect(OUTSIDE, "")("ALTER ROLE freshet PASSWORD NULL")
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        connect(OUTSIDE, "")
    assert metrics(f"https://{OUTSIDE}:5001", trust=trust)[0] == 401


def plain_text_is_a_flag(stack, folder):
    _, greeting = serve(stack, folder, [*PORTS, "--plain-text"], PASSWORD)
    assert "http://" in greeting and not (folder / "tls.crt").exists()
    assert connect(OUTSIDE, "sslmode=disable")("SELECT 1") == [(1,)]
    assert [metrics(f"http://{OUTSIDE}:5001", it)[0] for it in ("sesame", "guess")] == [200, 401]


def nodes_use_tls_without_being_given_a_certificate(stack, folder):
    flags = ["--cluster", f"{OUTSIDE}:7000,{OUTSIDE}:7001", "--listen", "127.0.0.1:5000"]
    secret = {"FRESHET_CLUSTER_SECRET": "sixteen letters or more"}
    for node in "10":
        serve(
            stack, folder / node, [*flags, "--http", "off", "--plain-text", "--node", node], secret
        )
    connect("127.0.0.1", "").reaches("SELECT state FROM freshet.nodes", [("up",), ("up",)])

    def greet(profile):
        caller = stack.enter_context(socket.create_connection((OUTSIDE, 7001)))
        caller.sendall(f"Freshet-node 0 0 ab {profile}\n".encode())
        with caller.makefile() as answer:
            return caller, answer.readline().strip().split(" ", 4)[4]

    # A caller that does not ask for TLS gets it too.
    caller, _ = greet(greet("unknown")[1].removesuffix(", with TLS"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    assert stack.enter_context(context.wrap_socket(caller)).version() == "TLSv1.3"


@pytest.fixture
def namespaces():
    if subprocess.run([*UNSHARE, "ip", "link", "set", "lo", "up"]).returncode:
        pytest.skip("this machine allows no namespaces")


@pytest.mark.parametrize(
    "case",
    [
        clients_need_tls_and_the_certificate_is_kept,
        plain_text_is_a_flag,
        nodes_use_tls_without_being_given_a_certificate,
    ],
)
def test_beyond_loopback(namespaces, tmp_path, case):
    subprocess.run([*UNSHARE, sys.executable, __file__, case.__name__, tmp_path], check=True)


def test_a_password_is_made_where_the_system_cannot_tell_users_apart(namespaces, tmp_path):
    flags = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    # In a user namespace that maps nobody, all users have one number.
    launch = (tmp_path / "data", flags, {"PATH": os.environ["PATH"]}, ["unshare", "--user"])
    with ExitStack() as stack:
        words = serve(stack, *launch)[1].split()
        dsn, site, password = (
            words[words.index("psql") + 1],
            words[words.index("at") + 1],
            words[-1],
        )
        for wrong in ({}, {"password": "guess"}):
            with pytest.raises(psycopg.OperationalError, match="password"):
                psycopg.connect(dsn, **wrong)
        assert [metrics(site, it)[0] for it in ("", password)] == [401, 200]
        Database(f"{dsn}?password={password}")("ALTER ROLE freshet PASSWORD 'own'")
        assert [metrics(site, it)[0] for it in (password, "own")] == [401, 200]
    with ExitStack() as stack:
        assert "password" not in serve(stack, *launch)[1].replace(str(tmp_path), "")


if __name__ == "__main__":
    setup = f"ip link set lo up; ip address add {OUTSIDE}/32 dev lo"
    subprocess.run(["sh", "-ec", setup], check=True)
    with ExitStack() as stack:
        globals()[sys.argv[1]](stack, Path(sys.argv[2]) / "data")
