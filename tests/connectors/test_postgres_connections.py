"""DSNs as hosted services hand them out, TLS, and PgBouncer."""

import random
import shutil
import socket
import subprocess
from contextlib import suppress
from urllib.parse import quote

import psycopg
import pytest
from postgres_server import OWNER, PostgresServer
from support import Database, Freshet, eventually, free_port, options


@pytest.fixture(scope="module")
def secured(certificate):
    """A server with TLS, whose certificate names 127.0.0.1 alone."""
    server = PostgresServer(17)
    server.admin("""CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);
        CREATE ROLE shop LOGIN SUPERUSER PASSWORD 'hunter2';
        CREATE ROLE plain LOGIN SUPERUSER PASSWORD 'hunter2'; CREATE ROLE server LOGIN SUPERUSER""")
    with server.stopped():
        for name, path in zip(("ca.crt", "server.crt", "server.key"), certificate, strict=True):
            shutil.copy(path, server.data / name)
            if OWNER:
                shutil.chown(server.data / name, OWNER)
        with (server.data / "postgresql.conf").open("a") as settings:
            settings.write("ssl = on\nssl_ca_file = 'ca.crt'\n")
        (server.data / "pg_hba.conf").write_text("""
            host all postgres 127.0.0.1/32 trust
            host all plain 127.0.0.1/32 password
            hostssl all server 127.0.0.1/32 cert
            host all all 127.0.0.1/32 scram-sha-256""")
    yield server
    server.close()


def attempt(freshet, dsn):
    """The error of creating a source, if there is one."""
    try:
        freshet(f"BEGIN; CREATE SOURCE t {options(connector='postgres', dsn=dsn, table='t')}")
    except psycopg.Error as error:
        assert "hunter2" not in str(error)
        return str(error)
    finally:
        freshet("ROLLBACK")


def test_the_parameters_of_a_dsn(freshet, secured, certificate):
    authority, own, key = certificate
    local = f"postgresql://shop:hunter2@127.0.0.1:{secured.port}/postgres?"
    # The name is only what the certificate is checked against.
    named = local.replace("127.0.0.1", "db.invalid") + "hostaddr=127.0.0.1&"
    plain = local.replace("shop", "plain")
    for dsn in (
        local + "sslmode=allow&gssencmode=disable&client_encoding=UTF8",
        local + "sslmode=require&channel_binding=require",
        local + f"sslmode=verify-full&sslrootcert={authority}&target_session_attrs=read-write",
        local.replace("@", f"@127.0.0.1:{free_port()},"),
        local.replace("shop:hunter2", "server") + f"sslcert={own}&sslkey={key}",
        named + f"sslmode=verify-ca&sslrootcert={authority}",
        named + "sslmode=require",
        plain,
        f"host=127.0.0.1 port = {secured.port} user=shop password='hunter2' dbname=postgres",
    ):
        assert attempt(freshet, dsn) is None, dsn
    for dsn, cause in (
        (named, "must prove its name"),
        (named + f"sslmode=verify-full&sslrootcert={authority}", "not valid for name"),
        (local + f"sslmode=verify-ca&sslrootcert={own}", "certificate"),
        (local + "sslmode=verify-full&sslrootcert=system", "certificate"),
        (local + "sslmode=disable&channel_binding=require", "channel_binding"),
        (plain + "channel_binding=require", "channel_binding"),
        (plain + "require_auth=scram-sha-256", "require_auth"),
        (local + "sslcrl=list.pem", "sslcrl"),
        (local + "colour=red", "colour"),
        (local + "sslmode=hunter2", "sslmode"),
        ("host=127.0.0.1 user=shop password=a hunter2=b", "unknown parameter"),
    ):
        assert cause in attempt(freshet, dsn), dsn


def test_any_password_can_be_written_in_both_forms(freshet, secured):
    choose = random.Random(0).choices
    secured.admin("CREATE ROLE odd LOGIN SUPERUSER")
    for _ in range(8):
        password = "".join(choose("ab @:/?&=%#,'\\[]é", k=12))
        secured.admin(f"ALTER ROLE odd PASSWORD {psycopg.sql.quote(password)}")
        url = f"postgres://odd:{quote(password, safe='')}@127.0.0.1:{secured.port}/postgres"
        for dsn in (url, psycopg.conninfo.make_conninfo(url, connect_timeout=5)):
            assert attempt(freshet, dsn) is None, dsn


def test_a_sink_and_a_remote_copy_share_a_pooled_session(postgres_servers, closing, tmp_path):
    server, port = postgres_servers(17), free_port()
    (server.folder / "users").write_text('"postgres" ""\n')
    (server.folder / "pool.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = trust\n"
        f"auth_file = {server.folder}/users\npool_mode = transaction\ndefault_pool_size = 1\n"
    )

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    command = ["pgbouncer", *(["-u", OWNER] if OWNER else []), server.folder / "pool.ini"]
    with server.database() as upstream, subprocess.Popen(command) as pooler:
        try:
            eventually(listens, True)
            dsn = upstream.dsn.replace(str(server.port), str(port), 1)
            freshet = closing(Freshet(tmp_path, ["--persist", dsn]))
            for name, column in (("t", "span interval"), ("u", "note text")):
                freshet(f"CREATE TABLE {name} ({column}); INSERT INTO {name} VALUES ('1 day')")
                listed = options(connector="postgres", dsn=dsn, table=name)
                freshet(f"CREATE SINK to_{name} FROM {name} {listed}")
                upstream.reaches(f"TABLE {name}", freshet(f"TABLE {name}"))
            assert upstream("SELECT count(*) > 0 FROM freshet_copy") == [(True,)]
            assert Database(dsn)("SHOW row_security") == [("on",)]
        finally:
            pooler.terminate()
