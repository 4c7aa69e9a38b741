"""Folders as they are found: with links, odd entries, compressed files and writers at work."""

import gzip
import os
import time

import pyarrow
import pytest
from support import options

ROWS = "SELECT id FROM t ORDER BY id"


@pytest.fixture
def root(freshet):
    (freshet.folder / "in").mkdir()
    return freshet.folder / "in"


def follow(freshet, path="in", format="csv", **more):
    freshet(f"CREATE SOURCE t {options(connector='fs', path=path, format=format, **more)}")


def deletions(freshet):
    """Those that the sink has sent."""
    files = freshet.folder.glob("out/*.jsonl")
    return sum(file.read_text().replace(" ", "").count('"diff":-1') for file in files)


def watch(freshet):
    freshet(f"CREATE SINK s FROM t {options(connector='fs', path='out', format='jsonl')}")


def test_gzip_and_zstd(freshet, root):
    (root / "a.csv.gz").write_bytes(gzip.compress(b"id\n1\n") + gzip.compress(b"2\n"))
    (root / "b").write_bytes(pyarrow.compress(b"id\n3\n", "zstd", asbytes=True))
    follow(freshet, on_error="skip")
    freshet.reaches(ROWS, [(1,), (2,), (3,)])
    (root / "a.csv.gz").write_bytes(gzip.compress(b"id\n4\n")[:-6])
    (root / "huge").write_bytes(pyarrow.compress(b"1" * (1 << 24), "zstd", asbytes=True) * 129)
    errors = "SELECT place, code FROM freshet.source_errors ORDER BY 1"
    freshet.reaches(errors, [("a.csv.gz", "22000"), ("huge", "54000")])
    assert freshet(ROWS) == [(1,), (2,), (3,)]


@pytest.mark.parametrize("more", [{}, {"refresh_interval": "100 ms"}])
def test_links_are_followed(freshet, root, more):
    for version in (1, 2):
        (root / f"..{version}/deep").mkdir(parents=True)
        (root / f"..{version}/a.csv").write_text(f"id\n{version}\n")
        (root / f"..{version}/deep/b.csv").write_text(f"id\n{version}0\n")
    (root / "..data").symlink_to("..1")
    for name in ("a.csv", "deep"):
        (root / name).symlink_to(f"..data/{name}")
    (root / "circle").symlink_to(".")
    follow(freshet, **more)
    freshet.reaches(ROWS, [(1,), (10,)])
    (root / "..next").symlink_to("..2")
    (root / "..next").rename(root / "..data")
    freshet.reaches(ROWS, [(2,), (20,)])


def test_an_odd_entry_spoils_only_itself(freshet, root):
    (root / "a.csv").write_text("id\n1\n")
    (root / os.fsdecode(b"caf\xe9.csv")).write_text("id\n2\n")
    (root / "lost+found").mkdir(0)
    for name in ("loop.csv", "loop.txt"):
        (root / name).symlink_to(name)
    follow(freshet, "in/**/*.csv", on_error="skip")
    freshet.reaches(ROWS, [(1,), (2,)])
    assert freshet("SELECT place FROM freshet.source_errors") == [("loop.csv",)]


def test_a_path_that_exists_is_no_glob(freshet, root):
    (root / "sales [2024].csv").write_text("id\n1\n")
    (root / "sales 2.csv").write_text("id\n2\n")
    follow(freshet, "in/sales [2024].csv")
    freshet.reaches(ROWS, [(1,)])


def test_a_file_keeps_its_rows_while_it_is_rewritten(freshet, root):
    (root / "a.csv").write_text("id\n1\n22\n")
    follow(freshet)
    freshet.reaches(ROWS, [(1,), (22,)])
    watch(freshet)
    with open(root / "a.csv", "wb", buffering=0) as file:
        for piece in (b"id\n1\n2", b"2\n3"):
            file.write(piece)
            time.sleep(1.3)
            assert freshet(ROWS) == [(1,), (22,)]
        file.write(b"3")
    freshet.reaches(ROWS, [(1,), (22,), (33,)])
    assert deletions(freshet) == 0


def test_an_append_may_end_within_a_character(freshet, root):
    (root / "a.jsonl").write_text('{"id": 1, "city": "Zürich"}\n')
    follow(freshet, format="jsonl")
    freshet.reaches(ROWS, [(1,)])
    with open(root / "a.jsonl", "ab", buffering=0) as file:
        file.write(b'{"id": 2}\n{"id": 3, "city": "Z\xc3')
        freshet.reaches(ROWS, [(1,), (2,)])
        file.write(b'\xbcrich"}\n')
        freshet.reaches(ROWS, [(1,), (2,), (3,)])
