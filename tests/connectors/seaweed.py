"""SeaweedFS, as a real server of S3's API."""

import os
import subprocess
import uuid
from contextlib import closing, suppress
from http.client import HTTPConnection

import boto3
import botocore.config
import botocore.exceptions
from support import Service, free_port

ACCESS_KEY, SECRET_KEY = "tester", "a-test-secret"
KEY_VARIABLES = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}


class Seaweed:
    def __init__(self, folder):
        self.port, self.log = free_port(), folder / "log"
        self.client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            region_name="us-east-1",
            config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}),
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
        )
        command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
        command += [f"-s3.port={self.port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
        command += ["-master.volumeSizeLimitMB=16", "-volume.max=100", "-master.telemetry=false"]
        for part in ("master", "volume", "filer"):
            command += [f"-{part}.port={free_port()}", f"-{part}.port.grpc={free_port()}"]
        with self.log.open("w") as log:
            variables = os.environ | KEY_VARIABLES
            self.process = subprocess.Popen(command, env=variables, cwd=folder, stderr=log)

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return bool(self.client.list_buckets())

    def new_bucket(self):
        name = uuid.uuid4().hex
        self.client.create_bucket(Bucket=name)
        return name

    def close(self):
        self.process.kill()
        self.process.wait()


def refusal(status, code, *headers):
    return status, f"<Error><Code>{code}</Code></Error>".encode(), *headers


class Front(Service):
    """Passes requests on to SeaweedFS. `trouble(request)` may answer in its place, give None to
    close the connection, or give False to let the request through, perhaps changed."""

    def __init__(self, seaweed):
        self.target, self.requests, self.trouble = seaweed.port, [], lambda _: False
        super().__init__()

    def answer(self, request):
        self.requests.append(request)
        answer = self.trouble(request)
        return self.forward(request) if answer is False else answer

    def forward(self, request):
        with closing(HTTPConnection("127.0.0.1", self.target)) as connection:
            connection.request(request.command, request.path, request.body, dict(request.headers))
            response = connection.getresponse()
            tags = [header for header in response.getheaders() if header[0].lower() == "etag"]
            return response.status, response.read(), *tags
