"""Credentials from the environment, against a mock that plays S3 and each service of roles."""

import os
import subprocess
import time
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import pytest
from seaweed import refusal
from support import NO_METADATA, Freshet, Service, eventually, options

LISTING = b"""<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><Contents>
    <Key>a.csv</Key><ETag>"1"</ETag><Size>4</Size></Contents></ListBucketResult>"""
ROLES = "/latest/meta-data/iam/security-credentials/"


class Amazon(Service):
    """Each grant is of a new key, which S3 takes for `life` seconds."""

    def __init__(self):
        self.life, self.expiries, self.signers, self.is_granting = 2, {}, [], True
        super().__init__()

    def grant(self):
        key = f"key{len(self.expiries)}"
        self.expiries[key] = time.time() + self.life
        expiry = datetime.fromtimestamp(self.expiries[key], UTC).isoformat()
        grant = {"AccessKeyId": key, "SecretAccessKey": "hush", "Token": f"hush-{key}"}
        return grant | {"Expiration": expiry}

    def answer(self, request):
        if request.route.startswith("/bucket"):
            return self.object(request)
        if not self.is_granting:
            return 503, b""
        if request.route == "/container":
            assert request.headers["Authorization"] == "identity"
            return 200, self.grant()
        if request.route == "/sts":
            form = dict(parse_qsl(request.body.decode()))
            assert form["Action"] == "AssumeRoleWithWebIdentity" and form["RoleSessionName"]
            assert (form["RoleArn"], form["WebIdentityToken"]) == ("arn:role/reader", "identity")
            grant = self.grant()
            grant["SessionToken"] = grant.pop("Token")
            return 200, "".join(f"<{name}>{it}</{name}>" for name, it in grant.items()).encode()
        if (request.command, request.route) == ("PUT", "/latest/api/token"):
            assert request.headers["X-aws-ec2-metadata-token-ttl-seconds"]
            return 200, b"session"
        assert request.headers["X-aws-ec2-metadata-token"] == "session"
        assert request.route in (ROLES, f"{ROLES}reader")
        return 200, b"reader" if request.route == ROLES else self.grant()

    def object(self, request):
        key, _, region, *_ = request.query.get("X-Amz-Credential", "//").split("/")
        self.signers.append((key, region))
        if key in self.expiries:
            assert request.query["X-Amz-Security-Token"] == f"hush-{key}"
            if time.time() > self.expiries[key]:
                return refusal(400, "ExpiredToken")
        return 200, b"n\n1\n" if request.route.endswith("a.csv") else LISTING


@pytest.fixture
def amazon(closing):
    return closing(Amazon())


@pytest.fixture
def follow(amazon, tmp_path, closing):
    def follow(variables, **given):
        freshet = closing(Freshet(tmp_path, variables=variables))
        usual = {"connector": "s3", "bucket": "bucket", "format": "csv", "endpoint": amazon.url}
        freshet(f"CREATE SOURCE t {options(**usual | given, refresh_interval='50 ms')}")
        freshet.reaches("TABLE t", [(1,)])
        return freshet

    return follow


def role(kind, amazon, folder):
    (token := folder / "token").write_text("identity\n")
    return {
        "web identity": {
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(token),
            "AWS_ROLE_ARN": "arn:role/reader",
            "AWS_ENDPOINT_URL_STS": f"{amazon.url}/sts",
        },
        "container": {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{amazon.url}/container",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(token),
        },
        "instance": {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": amazon.url,
            "AWS_EC2_METADATA_DISABLED": "false",
        },
    }[kind]


@pytest.mark.parametrize("kind", ["web identity", "container", "instance"])
def test_the_credentials_of_a_role_are_renewed(follow, amazon, tmp_path, kind):
    freshet = follow(role(kind, amazon, tmp_path))
    eventually(lambda: ("key3", "us-east-1") in amazon.signers, True)
    assert all(key for key, _ in amazon.signers)
    assert freshet.status("t") == ("running", None)
    assert "hush" not in freshet.log.read_text()


def test_credentials_that_expire_early_are_renewed(follow, amazon, tmp_path):
    amazon.life = 3600
    freshet = follow(role("container", amazon, tmp_path))
    amazon.expiries["key1"] = 0
    eventually(lambda: amazon.signers[-1][0], "key2")
    assert freshet.status("t") == ("running", None)


def test_credentials_serve_until_they_expire_while_their_service_is_away(follow, amazon, tmp_path):
    amazon.life = 4
    freshet = follow(role("container", amazon, tmp_path))
    amazon.is_granting = False
    assert "role" in freshet.enters("t", "retrying")
    assert time.time() > amazon.expiries["key1"]
    amazon.is_granting = True
    freshet.enters("t", "running")


def test_a_disabled_metadata_service_is_not_asked(follow, amazon):
    follow({"AWS_EC2_METADATA_SERVICE_ENDPOINT": amazon.url})
    assert set(amazon.signers) == {("", "")} and not amazon.expiries


KEYS = {"AWS_ACCESS_KEY_ID": "variable", "AWS_SECRET_ACCESS_KEY": "hush"}


@pytest.mark.parametrize(
    "variables, given, signer",
    [
        ({}, {}, ("default", "us-west-2")),
        ({"AWS_PROFILE": "work"}, {}, ("work", "eu-north-1")),
        (KEYS | {"AWS_DEFAULT_REGION": "ap-south-1"}, {}, ("variable", "ap-south-1")),
        (KEYS, {"access_key": "option", "secret_key": "hush"}, ("option", "us-east-1")),
        (KEYS, {"anonymous": True}, ("", "")),
    ],
)
def test_options_come_before_variables_and_profiles(
    follow, amazon, tmp_path, variables, given, signer
):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text(
        "[default]\nregion = us-west-2\n\n"
        "[profile work] # mine\nregion=eu-north-1\ns3 =\n  region = nested\n"
    )
    (tmp_path / ".aws/credentials").write_text(
        "".join(
            f"[{name}]\naws_access_key_id = {name}\naws_secret_access_key = hush\n"
            for name in ("default", "work")
        )
    )
    follow(variables | {"HOME": str(tmp_path)}, **given)
    assert set(amazon.signers) == {signer}


def test_a_copy_takes_a_role_too(amazon, tmp_path):
    variables = NO_METADATA | role("instance", amazon, tmp_path)
    command = [os.environ["FRESHET"], "restore", "--data", tmp_path / "data", "s3://bucket"]
    subprocess.run(command, env=variables | {"AWS_ENDPOINT_URL_S3": amazon.url})
    assert amazon.signers[0] == ("key0", "us-east-1")
