"""Against a real SeaweedFS."""

import os
import subprocess
import uuid
from contextlib import suppress

import boto3
import botocore.config
import botocore.exceptions
import pytest
from support import Relay, eventually, free_port, options

KEYS = {"access_key": "tester", "secret_key": "a-test-secret"}


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("seaweed"), free_port()
    command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += [f"-s3.port={port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=16", "-volume.max=100", "-master.telemetry=false"]
    for part in ("master", "volume", "filer"):
        command += [f"-{part}.port={free_port()}", f"-{part}.port.grpc={free_port()}"]
    keys = {"aws_access_key_id": KEYS["access_key"], "aws_secret_access_key": KEYS["secret_key"]}
    client = boto3.client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{port}",
        region_name="us-east-1",
        config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}),
        **keys,
    )

    def is_ready():
        with suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return bool(client.list_buckets())

    environment = {name.upper(): value for name, value in keys.items()}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, env=os.environ | environment, cwd=folder, stderr=log)
    try:
        eventually(lambda: is_ready() or process.poll() is not None, True)
        assert process.poll() is None, (folder / "log").read_text()
        yield client, port
    finally:
        process.kill()
        process.wait()


class Bucket:
    def __init__(self, client, relay):
        self.client, self.relay, self.name = client, relay, uuid.uuid4().hex
        client.create_bucket(Bucket=self.name)

    def put(self, key, text):
        self.client.put_object(Bucket=self.name, Key=key, Body=text.encode())

    def source(self, **given):
        endpoint = f"http://127.0.0.1:{self.relay.port}"
        usual = KEYS | {"bucket": self.name, "format": "csv", "refresh_interval": "50 ms"}
        return f"CREATE SOURCE t {options(connector='s3', endpoint=endpoint, **usual | given)}"


@pytest.fixture
def bucket(seaweed, closing):
    client, port = seaweed
    return Bucket(client, closing(Relay(port)))


def test_follows_objects(freshet, bucket):
    bucket.put("in/a b+&é.csv", "id,n\n1,10\n2,20\n")
    bucket.put("in/notes.txt", "not a table")
    bucket.put("inner/b.csv", "id,n\n9,90\n")
    assert "a-test" not in freshet.fails(bucket.source(secret_key="a-test-guess"), "08006")
    freshet(bucket.source(path="in/*.csv"))
    every = "SELECT id, n FROM t ORDER BY id"
    freshet.reaches(every, [(1, 10), (2, 20)])
    bucket.put("in/a b+&é.csv", "id,n\n1,11\n")
    bucket.put("in/c.csv", "id;n;unit\n3;30;kg\n")
    freshet.reaches(every, [(1, 11), (3, 30)])
    bucket.client.delete_object(Bucket=bucket.name, Key="in/a b+&é.csv")
    freshet.reaches("TABLE t", [(3, 30, "kg")])


def test_survives_crashes_and_cuts(freshet, bucket):
    def put(part, value):
        bucket.put(f"{part}.csv", "id,n\n" + "".join(f"{at},{value}\n" for at in range(3000)))

    for part in range(4):
        put(part, 1)
    freshet(bucket.source())
    freshet("CREATE MATERIALIZED VIEW v AS SELECT count(*), sum(n) FROM t")
    freshet.crash()
    freshet.reaches("TABLE v", [(12_000, 12_000)])
    for part in range(4):
        with bucket.relay.outage():
            freshet.enters("t", "retrying")
            put(part, 2)
            bucket.relay.cut_after(10_000)
        bucket.relay.await_cut()
        if part % 2:
            freshet.crash()
        freshet.reaches("TABLE v", [(12_000, 12_000 + 3000 * (part + 1))])
    assert freshet("TABLE freshet.source_errors") == []


def test_lists_more_than_a_page(freshet, bucket):
    for number in range(1005):
        bucket.put(f"{number}.csv", f"id\n{number}\n")
    freshet(bucket.source())
    freshet.reaches("SELECT count(DISTINCT id) FROM t", [(1005,)])
