"""The README and docs/: their SQL runs, their links and flags exist, and the archive has them."""

import os
import re
import subprocess
import tarfile
from pathlib import Path

import pytest
from support import Database, Freshet, Service
from test_models import StandIn
from test_postgres import upstream  # noqa: F401

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted(
    str(page.relative_to(ROOT)) for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
)

BY_COUNTRY = "CREATE MATERIALIZED VIEW by_country AS SELECT 'US' AS country"
ORDERS = "CREATE TABLE orders (customer text, amount int)"
# What a page takes for granted.
GIVEN = {
    "docs/access.md": BY_COUNTRY,
    "docs/subscribe.md": BY_COUNTRY,
    "docs/functions.md": "CREATE TABLE prices (symbol text, price numeric)",
    "docs/views.md": ORDERS,
    "docs/schema-changes.md": ORDERS,
    "docs/history.md": ORDERS,
    "docs/models.md": "CREATE SECRET api_key AS 'none'; CREATE TABLE tickets (id int, body text)",
    "docs/search.md": """CREATE MODEL mini
            WITH (provider = 'local', model = 'sentence-transformers/all-MiniLM-L6-v2');
        CREATE TABLE questions (id int, v vector(384));
        CREATE TABLE chunks (chunk text, v vector(384))""",
    "docs/time.md": """CREATE TABLE visits (page text, ts timestamptz);
        CREATE TABLE trades (symbol text, ts timestamptz);
        CREATE TABLE quotes (symbol text, ts timestamptz, price numeric)""",
}


def statements(page):
    blocks = re.findall(r"^ *```sql\n(.*?)^ *```", (ROOT / page).read_text(), re.M | re.S)
    text = re.sub(r"\s--\s.*", "", "\n" + "".join(blocks))
    found = [""]
    for line in text.splitlines(keepends=True):
        found[-1] += line
        if line.rstrip().endswith(";") and found[-1].count("$$") % 2 == 0:
            found.append("")
    assert not found.pop().strip(), "a statement lacks its semicolon"
    return [statement.strip() for statement in found]


def links(page):
    """The file and the anchor of each link into the repository."""
    path = ROOT / page
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        yield (path.parent / name).resolve() if name else path, anchor


def anchors(path):
    prose = re.sub(r"```.*?```", "", path.read_text(), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


class Hook(Service):
    def answer(self, request):
        return 200, {}


@pytest.fixture
def freshet(tmp_path):
    """With what it needs to download a model."""
    variables = {name: value for name, value in os.environ.items() if "FRESHET" not in name}
    server = Freshet(tmp_path, variables=variables)
    yield server
    server.kill()


@pytest.mark.parametrize("page", [page for page in PAGES if statements(page)])
def test_the_sql_of_a_page_runs(page, upstream, freshet, closing, tmp_path):  # noqa: F811
    upstream("CREATE TABLE orders (id int PRIMARY KEY, amount numeric, currency text)")
    (tmp_path / "rates").mkdir()
    (tmp_path / "rates/today.csv").write_text("currency,rate\nEUR,1.1\n")
    freshet(GIVEN.get(page, ""))
    # The outside world is played by this machine, and the past by the present.
    stand_ins = {
        "postgresql://reader:password@db.example.com/shop": upstream.relayed,
        "https://example.com": closing(Hook()).url,
        "provider = 'openai'": f"provider = 'openai', url = '{closing(StandIn()).url}'",
        "AS OF 1234": "AS OF freshet.current_commit()",
        "AS OF now() - interval '1 hour'": "AS OF now() - interval '0 hours'",
    }
    for statement in statements(page):
        for written, local in stand_ins.items():
            statement = statement.replace(written, local)
        assert not re.search(r"://(?!(\w+@)?127\.0\.0\.1:)", statement), "it needs a stand-in"
        if statement.startswith("COPY (SUBSCRIBE"):
            endless = Database(freshet.dsn).connection
            copy = endless.cursor().copy(statement)
            assert b"US" in bytes(copy.__enter__().read())
            endless.close()
        else:
            # The rows stay unread, since psycopg decodes only the default styles.
            freshet.connection.execute(statement)


@pytest.mark.parametrize("page", PAGES)
def test_the_links_of_a_page_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{target}#{anchor}"


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links("README.md")}
    assert [page for page in PAGES if ROOT / page not in linked] == ["README.md"]


def test_the_flags_and_their_variables_are_those_of_the_binary():
    usage = subprocess.check_output([os.environ["FRESHET"], "--help"], text=True)
    flags = dict(re.findall(r"^ +--([a-z-]+)\S* .*\[env: (\w+)", usage, re.M))
    cells = re.findall(r"^\| (`--.*?) \|", (ROOT / "docs/running.md").read_text(), re.M)
    listed = re.findall(r"`--([a-z-]+)", " ".join(cells))
    assert flags == {flag: f"FRESHET_{flag.upper().replace('-', '_')}" for flag in listed}


def test_the_archive_runs_the_example_of_its_readme(tmp_path, monkeypatch):
    # A script in the binary's place, since that takes long to compress.
    (script := tmp_path / "script").write_text(f'#!/bin/sh\nexec "{os.environ["FRESHET"]}" "$@"\n')
    command = [ROOT / "packaging/archive", "--binary", script, "--into", tmp_path]
    archive = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    subprocess.run(["sha256sum", "--check", f"{archive}.sha256"], cwd=tmp_path, check=True)
    with tarfile.open(archive) as contents:
        contents.extractall(tmp_path, filter="data")
    top = Path(archive.removesuffix(".tar.gz"))
    subprocess.run(["bash", "-n", top / "completions/freshet.bash"], check=True)
    monkeypatch.setenv("FRESHET", str(top / "freshet"))
    server = Freshet(tmp_path)
    try:
        rows = [server(statement) for statement in statements(top / "README.md")]
    finally:
        server.kill()
    assert rows[-1] == [("CA", 1, 92), ("US", 1, 85)]
