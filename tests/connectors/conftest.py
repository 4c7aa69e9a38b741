import subprocess
from contextlib import ExitStack

import pytest
from seaweed import Front, Seaweed
from postgres_server import PostgresServer
from support import Freshet, eventually


@pytest.fixture
def freshet(tmp_path, closing):
    return closing(Freshet(tmp_path))


@pytest.fixture
def closing():
    """Closes what it is given when the test ends."""
    with ExitStack() as stack:

        def closing(it):
            stack.callback(it.close)
            return it

        yield closing


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    server = Seaweed(tmp_path_factory.mktemp("seaweed"))
    try:
        eventually(server.is_ready, True)
        yield server
    finally:
        server.close()


@pytest.fixture
def front(seaweed, closing):
    return closing(Front(seaweed))


@pytest.fixture(scope="session")
def postgres_servers():
    """Gives this process's own server of a major version."""
    servers = {}

    def server(version):
        if version not in servers:
            servers[version] = PostgresServer(version)
        return servers[version]

    yield server
    for started in servers.values():
        started.close()


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The paths of an authority's certificate, and of a certificate and a key for 127.0.0.1."""
    folder = tmp_path_factory.mktemp("tls")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1"
    for arguments in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        command = f"{request} {arguments}".split()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem", folder / "cert.pem", folder / "key.pem"
