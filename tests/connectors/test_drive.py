"""Against a stand-in that follows Drive's discovery document and Google's OAuth for servers."""

import base64
import hashlib
import itertools
import json
import re
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from support import Relay, Service, options

FOLDER, SHEET = "application/vnd.google-apps.folder", "application/vnd.google-apps.spreadsheet"
SHORTCUT = "application/vnd.google-apps.shortcut"
# Drive may give fewer than were asked for.
PAGE = 2


class Drive(Service):
    def __init__(self, key):
        self.key, self.files, self.contents, self.log = key, {}, {}, []
        self.downloads, self.is_throttled = [], False
        self.refuse = lambda _: None
        super().__init__()
        self.put("root", None, mimeType=FOLDER)

    def put(self, id, parent, text=None, **more):
        file = {"id": id, "name": id, "mimeType": "text/csv", "trashed": False}
        file |= self.files.get(id, {}) | {"parents": [parent] if parent else []} | more
        if text is not None:
            self.contents[id] = text.encode()
            file["modifiedTime"] = f"2024-01-01T00:00:00.{len(self.log):03}Z"
            if file["mimeType"] != SHEET:
                file["md5Checksum"] = hashlib.md5(text.encode()).hexdigest()
        self.files[id] = file
        self.log.append(id)

    def remove(self, id):
        del self.files[id]
        self.log.append(id)

    def grant(self, form):
        assert form["grant_type"] == ["urn:ietf:params:oauth:grant-type:jwt-bearer"]
        signed, signature = form["assertion"][0].rsplit(".", 1)
        public = serialization.load_pem_private_key(self.key.encode(), None).public_key()
        signature = base64.urlsafe_b64decode(signature + "==")
        public.verify(signature, signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        claims = json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))
        assert claims["aud"] == f"{self.url}/token" and claims["exp"] - claims["iat"] <= 3600
        return 200, {"access_token": "granted", "expires_in": 3599, "token_type": "Bearer"}

    def answer(self, request):
        if request.route == "/token":
            return self.grant(parse_qs(request.body.decode()))
        assert request.headers["Authorization"] == "Bearer granted"
        if reason := "userRateLimitExceeded" if self.is_throttled else self.refuse(request):
            return 403, {"error": {"code": 403, "errors": [{"reason": reason}]}}
        query, start = request.query, int(request.query.get("pageToken", 0))
        match request.route.removeprefix("/drive/v3/").split("/"):
            case ["changes", "startPageToken"]:
                return 200, {"startPageToken": str(len(self.log))}
            case ["changes"]:
                ids = self.log[start : start + PAGE]
                changes = [{"fileId": id, "removed": id not in self.files} for id in ids]
                for change in changes:
                    change |= {} if change["removed"] else {"file": self.files[change["fileId"]]}
                token = "nextPageToken" if len(ids) == PAGE else "newStartPageToken"
                return 200, {"changes": changes, token: str(start + len(ids))}
            case ["files"]:
                parent = re.fullmatch("'(.*)' in parents and trashed = false", query["q"])[1]
                files = [
                    f for f in self.files.values() if parent in f["parents"] and not f["trashed"]
                ]
                more = {"nextPageToken": str(start + PAGE)} if start + PAGE < len(files) else {}
                return 200, {"files": files[start : start + PAGE], **more}
            case ["files", id, *export] if id in self.files:
                if not export and query.get("alt") != "media":
                    return 200, self.files[id]
                assert bool(export) == (self.files[id]["mimeType"] == SHEET)
                self.downloads.append(id)
                return 200, self.contents[id]
        return 404, {"error": {"code": 404, "errors": [{"reason": "notFound"}]}}


@pytest.fixture
def drive(closing, certificate, freshet):
    drive = closing(Drive(certificate[2].read_text()))
    drive.relay = closing(Relay(drive.port))
    account = {"client_email": "reader@example.com", "private_key": drive.key}
    credentials = json.dumps(account | {"token_uri": f"{drive.url}/token"})
    drive.source = lambda root: "CREATE SOURCE t (n int, _path text) " + options(
        connector="gdrive",
        object_id=root,
        credentials=credentials,
        endpoint=f"http://127.0.0.1:{drive.relay.port}",
        format="csv",
        refresh_interval="20 ms",
    )
    return drive


def test_follows_a_tree(freshet, drive):
    def holds(*rows):
        freshet.reaches("SELECT * FROM t ORDER BY n", list(rows))

    drive.put("sub", "root", mimeType=FOLDER)
    drive.put("outside", None, mimeType=FOLDER)
    drive.put("a", "root", "n\n1\n", name="same")
    drive.put("b", "root", "n\n2\n", name="same")
    drive.put("c", "sub", "n\n3\n", mimeType=SHEET)
    drive.put("d", "outside", "n\n4\n")
    assert "Share it" in freshet.fails(drive.source("unshared"), "55000")
    freshet(drive.source("root"))
    holds((1, "same"), (2, "same"), (3, "sub/c"))
    drive.put("a", "root", trashed=True)
    drive.remove("b")
    drive.put("c", "sub", "n\n5\n")
    drive.put("d", "outside", "n\n6\n")
    holds((5, "sub/c"))
    drive.put("outside", "sub")
    holds((5, "sub/c"), (6, "sub/outside/d"))
    drive.put("sub", None)
    holds()


def test_survives_crashes_cuts_and_quotas(freshet, drive):
    freshet(drive.source("root"))
    freshet("CREATE MATERIALIZED VIEW v AS SELECT count(*), sum(n) FROM t")
    for step in range(1, 3):
        drive.is_throttled = True
        assert "userRateLimitExceeded" in freshet.enters("t", "retrying")
        drive.put(f"f{step}", "root", "n\n" + "1\n" * 5000)
        drive.relay.cut_after(6000)
        drive.is_throttled = False
        drive.relay.await_cut()
        if step % 2:
            freshet.crash()
        freshet.reaches("TABLE v", [(5000 * step, 5000 * step)])
        freshet.enters("t", "running")
    drive.downloads.clear()
    freshet.crash()
    freshet.enters("t", "running")
    assert drive.downloads == []


EVERY = "SELECT * FROM t ORDER BY n"


def test_a_quota_that_passes_fails_nothing(freshet, drive):
    for number in range(9):
        drive.put(f"f{number}", "root", "n\n1\n")
    count = itertools.count()
    drive.refuse = lambda _: next(count) % 5 == 0 and "rateLimitExceeded"
    freshet(drive.source("root"))
    assert freshet.enters("t", "running") is None
    assert freshet("SELECT count(*) FROM t") == [(9,)]


def test_a_refused_file_keeps_its_rows_and_holds_up_no_other(freshet, drive):
    drive.put("a", "root", "n\n1\n")
    freshet(drive.source("root"))
    freshet.reaches(EVERY, [(1, "a")])
    drive.refuse = lambda request: request.route.endswith("/a") and "insufficientFilePermissions"
    drive.put("a", "root", "n\n2\n")
    drive.put("b", "root", "n\n3\n")
    freshet.reaches(EVERY, [(1, "a"), (3, "b")])
    assert "insufficientFilePermissions" in freshet.enters("t", "paused")
    drive.refuse = lambda _: None
    freshet.reaches(EVERY, [(2, "a"), (3, "b")])


def test_follows_a_folder_of_a_shared_drive_without_being_a_member(freshet, drive):
    drive.put("root", None, driveId="team")
    drive.put("a", "root", "n\n1\n", driveId="team")
    drive.refuse = lambda request: "driveId" in request.query and "teamDriveMembershipRequired"
    freshet(drive.source("root"))
    freshet.reaches(EVERY, [(1, "a")])
    drive.put("a", "root", "n\n2\n")
    freshet.reaches(EVERY, [(2, "a")])


def test_follows_shortcuts_and_skips_scratch_files(freshet, drive):
    def shortcut(id, target):
        drive.put(id, "root", mimeType=SHORTCUT, shortcutDetails={"targetId": target})

    drive.put("outside", None, mimeType=FOLDER)
    drive.put("a", None, "n\n1\n")
    drive.put("b", "outside", "n\n2\n")
    drive.put(".hidden", "root", "n\n8\n")
    freshet(drive.source("root"))
    freshet.enters("t", "running")
    drive.put("c.tmp", "root", "n\n9\n")
    drive.put("c", "root", "n\n3\n")
    freshet.reaches(EVERY, [(3, "c")])
    shortcut("file", "a")
    shortcut("folder", "outside")
    shortcut("loop", "root")
    freshet.reaches(EVERY, [(1, "file"), (2, "folder/b"), (3, "c")])
    drive.put("a", None, "n\n0\n")
    freshet.reaches(EVERY, [(0, "file"), (2, "folder/b"), (3, "c")])
    shortcut("nowhere", "unshared")
    freshet.reaches("SELECT place FROM freshet.source_errors", [("nowhere",)])
