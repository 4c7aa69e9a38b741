"""A real file system of 24 MiB, which only the server's own mount namespace has."""

import os
import subprocess
from pathlib import Path

import psycopg
import pytest
from support import Freshet, http_get

MOUNT = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=24m none data && exec "$@"', "sh"]


@pytest.mark.parametrize("room", [0, 100_000, 600_000])
def test_a_full_disk_refuses_writes_serves_reads_and_recovers(tmp_path, closing, room):
    (tmp_path / "data").mkdir()
    if subprocess.run([*MOUNT, "true"], cwd=tmp_path).returncode:
        pytest.skip("this machine allows no mount namespace")
    freshet = closing(Freshet(tmp_path, variables={"PATH": os.environ["PATH"]}, launcher=MOUNT))
    data, inserted = Path(f"/proc/{freshet.process.pid}/cwd/data"), 0
    freshet("CREATE TABLE t (body text); CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM t")
    # Segments are compressed, so the 30 kB must be random to fill the disk.
    insert = "INSERT INTO t SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 940)"
    (data / "filler").write_bytes(bytes(os.statvfs(data).f_bavail * 4096 - room))
    is_saved = False
    for failing in ([insert, "CHECKPOINT"], [insert]):
        with pytest.raises(psycopg.errors.DiskFull):
            for sql in failing * 200:
                freshet(sql)
                inserted += sql == insert
                is_saved = sql != insert
    assert freshet("TABLE n") == [(inserted,)]
    # With more room, the log may be the first to run out, just after a checkpoint has saved all.
    assert not is_saved or room > 100_000
    if not is_saved:
        freshet.fails("CHECKPOINT", "53100")
        assert "freshet_checkpoint_up 0" in http_get(f"{freshet.console}/metrics")[1]
    (data / "filler").unlink()
    for sql in (insert, "CHECKPOINT", insert):
        freshet(sql)
    assert "freshet_checkpoint_up 1" in http_get(f"{freshet.console}/metrics")[1]
    subprocess.run(["cp", "-r", f"{data}/.", tmp_path / "data"], check=True)
    freshet.launcher = ()
    freshet.crash()
    assert freshet("TABLE n") == [(inserted + 2,)]
