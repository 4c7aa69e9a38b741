"""Random writes, DDL, restarts and restores, on both sides. At the end each source equals its table
and each sink its relation, or is paused with the true cause.

FRESHET_TEST_SEEDS=0-199 chooses the seeds, and FRESHET_TEST_VERSIONS=17,18 the servers."""

import os
import random
import shutil
import subprocess
import time
from collections import Counter
from contextlib import suppress

import psycopg
import pytest
from support import eventually

FIRST, _, LAST = os.environ.get("FRESHET_TEST_SEEDS", "0-2").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1)
VERSIONS = [int(version) for version in os.environ.get("FRESHET_TEST_VERSIONS", "17,18").split(",")]
STEPS = 30

COLUMNS = "id int NOT NULL, n int, mood mood, big text"
FIRST_NAMES = {1: "id", 2: "n", 3: "mood", 4: "big"}
SCHEMA = f"""
    CREATE TYPE mood AS ENUM ('low', 'high');
    CREATE TABLE keyed ({COLUMNS}, PRIMARY KEY (id));
    ALTER TABLE keyed ALTER big SET STORAGE EXTERNAL;
    CREATE TABLE loose ({COLUMNS});
    ALTER TABLE loose REPLICA IDENTITY FULL;
    CREATE TABLE parted ({COLUMNS}, PRIMARY KEY (id)) PARTITION BY RANGE (id);
    CREATE TABLE parted_0 PARTITION OF parted FOR VALUES FROM (0) TO (10);
    CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
    CREATE TABLE logs ({COLUMNS}) PARTITION BY RANGE (id);
    CREATE TABLE logs_rest PARTITION OF logs DEFAULT;
    ALTER TABLE logs_rest REPLICA IDENTITY FULL;
    CREATE TABLE family ({COLUMNS}, PRIMARY KEY (id));
    CREATE TABLE family_0 (more int, PRIMARY KEY (id)) INHERITS (family);
    CREATE SCHEMA sent"""
TABLES = ["keyed", "loose", "parted", "logs", "family"]
SOURCES = [*TABLES, "parted_0"]
VIEWS = {
    "totals": "SELECT id % 7 AS kind, count(*), sum(n) FROM keyed GROUP BY 1",
    "pairs": "SELECT loose.id % 3 AS kind, parted.id FROM loose JOIN parted USING (id)",
}


class Run:
    def __init__(self, seed, freshet, upstream):
        self.random, self.freshet, self.upstream = random.Random(seed), freshet, upstream
        self.server, self.backup = upstream.server, freshet.folder / "backup"
        self.has_copy = self.has_gone_back = False
        self.names = (f"name_{number}" for number in range(10**6))

    def sql(self, statement):
        """Whatever Freshet has published, PostgreSQL may refuse only what the tables forbid."""
        print(statement)
        with suppress(psycopg.IntegrityError):
            self.upstream(statement)

    def columns(self, table):
        """The present name of each column, by the name that it has in the source."""
        select = """SELECT attnum, attname FROM pg_attribute
            WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped"""
        return {FIRST_NAMES.get(at, name): name for at, name in self.upstream(select, table)}

    def children(self, table):
        select = "SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = %s::regclass"
        return sorted(name for (name,) in self.upstream(select, table))

    def change(self, table):
        columns, pick = self.columns(table), self.random.randrange
        key, start = columns["id"], pick(50)
        values = {
            "id": "i",
            "n": f"i % {pick(1, 5)}",
            "mood": f"(enum_range(NULL::mood))[1 + (i + {start}) % 3]",
            "big": f"repeat(md5(i::text), {self.random.choice([1, 100])})",
        }
        known = [name for name in values if name in columns]
        target = self.random.choice([table, *self.children(table)]) if table == "family" else table
        insert = f"""INSERT INTO {target} ({", ".join(columns[name] for name in known)})
            SELECT {", ".join(values[name] for name in known)}
            FROM generate_series({start}, {start + pick(12)}) i ON CONFLICT DO NOTHING"""
        some = f"WHERE {key} % {pick(2, 6)} = {pick(2)}"
        other = columns.get("n", key)
        return self.random.choice(
            [
                insert,
                insert,
                f"UPDATE {table} SET {other} = {other} + 1 {some}",
                f"UPDATE {table} SET {key} = ({key} + {pick(1, 30)}) % 60 {some}",
                f"DELETE FROM {table} {some}",
            ]
        )

    def write(self):
        tables = self.random.choices(TABLES, k=self.random.randint(1, 3))
        self.sql("; ".join(self.change(table) for table in tables))

    def alter(self):
        table = self.random.choice(TABLES)
        columns, fresh = self.columns(table), next(self.names)
        first = self.random.choice([name for name in FIRST_NAMES.values() if name in columns])
        choices = [
            f"TRUNCATE {table}",
            f"VACUUM FULL {table}",
            f"ALTER TABLE {table} RENAME {columns[first]} TO {fresh}",
            f"ALTER TABLE {table} ADD {fresh} int DEFAULT {self.random.randrange(9)}",
            f"""ALTER TABLE {table} DROP IF EXISTS extra;
                ALTER TABLE {table} ADD extra text DEFAULT '{fresh}'""",
            f"ALTER TABLE {table} DROP IF EXISTS extra",
            f"ALTER TYPE mood ADD VALUE '{fresh}'",
            f"""ALTER TYPE mood
                RENAME VALUE '{self.upstream("SELECT enum_first(NULL::mood)")[0][0]}' TO '{fresh}'""",
        ]
        if n := columns.get("n"):
            choices += [
                f"ALTER TABLE {table} ALTER {n} TYPE int USING {n} * 2",
                f"ALTER TABLE {table} ALTER {n} TYPE bigint",
                f"ALTER TABLE {table} DROP {n}",
            ]
        self.sql(self.random.choice(choices))

    def repartition(self):
        table, number = self.random.choice(["parted", "logs", "family"]), self.random.randint(1, 5)
        part, key = f"{table}_{number}", self.columns(table)["id"]
        if part in self.children(table):
            leave = f"ALTER TABLE {table} DETACH PARTITION {part}"
            if table == "family":
                leave = f"ALTER TABLE {part} NO INHERIT {table}"
            self.sql(self.random.choice([f"DROP TABLE {part}", f"TRUNCATE {part}", leave]))
            return
        where = f"WHERE {key} / 10 = {number}"
        join = f"""ALTER TABLE {table} ATTACH PARTITION {part}
            FOR VALUES FROM ({number * 10}) TO ({number * 10 + 10})"""
        if table == "family":
            join = f"ALTER TABLE {part} INHERIT {table}"
        identity = self.random.choice(["FULL", "FULL", "FULL", "DEFAULT"])
        self.sql(f"""DROP TABLE IF EXISTS {part}; CREATE TABLE {part} (LIKE {table});
            ALTER TABLE {part} REPLICA IDENTITY {identity};
            INSERT INTO {part} SELECT * FROM {table} {where}; DELETE FROM {table} {where}; {join}""")

    def tamper(self):
        for (name,) in self.upstream("SELECT pubname FROM pg_publication"):
            choices = [
                f"DROP PUBLICATION {name}",
                f"ALTER PUBLICATION {name} SET (publish = 'insert')",
                f"ALTER PUBLICATION {name} SET TABLE loose WHERE (false)",
            ]
            # Freshet may be mending the publication from the last time.
            with suppress(psycopg.errors.InternalError_, psycopg.errors.UndefinedObject):
                self.sql(self.random.choice(choices))

    def restart_postgres(self):
        with self.server.stopped(crashes=self.random.random() < 0.7):
            pass

    def restore_postgres(self):
        if self.has_copy:
            self.server.go_back()
            self.has_gone_back = True
        else:
            self.server.save()
        self.has_copy = not self.has_copy

    def kill_freshet(self):
        self.freshet.kill()
        for _ in range(self.random.randrange(4)):
            self.random.choice([self.write, self.write, self.alter, self.repartition])()
        self.freshet.start()

    def restore_freshet(self):
        def run(command):
            arguments = [command, "--data", self.freshet.folder / "data", self.backup]
            subprocess.run([os.environ["FRESHET"], *arguments], check=True, capture_output=True)

        if not self.backup.exists():
            run("backup")
            return
        self.freshet.kill()
        shutil.rmtree(self.freshet.folder / "data")
        run("restore")
        self.freshet.start()
        self.freshet(f"ALTER SECRET pg AS '{self.upstream.dsn}'")
        self.freshet("; ".join(f"ALTER SOURCE {name} RESUME" for name in SOURCES))
        self.freshet("; ".join(f"ALTER SINK to_{name} RESUME" for name in VIEWS))

    def reload(self):
        self.freshet(f"ALTER SOURCE {self.random.choice(SOURCES)} RELOAD")

    def rest(self):
        time.sleep(self.random.random() / 5)

    def begin(self):
        self.upstream(SCHEMA)
        for table in TABLES * 2:
            self.sql(self.change(table))
        self.freshet(f"CREATE SECRET pg AS '{self.upstream.dsn}'")
        given = "connector = 'postgres', dsn = SECRET pg"
        self.freshet(
            "; ".join(f"CREATE SOURCE {name} WITH ({given}, table = '{name}')" for name in SOURCES)
        )
        for name, query in VIEWS.items():
            self.freshet(f"CREATE MATERIALIZED VIEW {name} AS {query}")
            key = ", key = 'kind'" if name == "totals" else ""
            self.freshet(
                f"CREATE SINK to_{name} FROM {name} WITH ({given}, table = 'sent.{name}'{key})"
            )
        eventually(self.faults, [])

    def step(self):
        weights = {
            self.write: 40,
            self.alter: 12,
            self.repartition: 14,
            self.rest: 12,
            self.tamper: 2,
            self.reload: 1,
            self.restart_postgres: 2,
            self.restore_postgres: 3,
            self.kill_freshet: 4,
            self.restore_freshet: 4,
        }
        (action,) = self.random.choices(list(weights), list(weights.values()))
        print("--", action.__name__)
        action()

    def causes(self, table):
        """What may keep a source paused, in the words of its error."""
        select = """SELECT inhrelid::regclass::text FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
            WHERE inhparent = %s::regclass AND relreplident = 'd'
            AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"""
        causes = [
            f"ALTER TABLE public.{name} REPLICA IDENTITY FULL"
            for (name,) in self.upstream(select, table)
        ]
        if table == "keyed" and "n" not in self.columns(table):
            causes.append('the column "n" has been dropped')
        widened = """SELECT 1 FROM pg_attribute
            WHERE attrelid = 'keyed'::regclass AND attnum = 2 AND atttypid = 'bigint'::regtype"""
        if table == "keyed" and self.upstream(widened):
            causes.append("cannot rewrite materialized view totals while sink to_totals reads it")
        return causes

    def source_fault(self, table):
        (state, error), causes = self.freshet.status(table), self.causes(table)
        if causes:
            is_true = state == "paused" and any(cause in error for cause in causes)
            return None if is_true else (table, state, error, causes)
        cursor = self.freshet.connection.execute(f"TABLE {table}")
        ours, columns = [column.name for column in cursor.description], self.columns(table)
        # A column that came while the source could not be told has the name that it had by then.
        theirs = [columns.get(name, name) for name in ours]
        if state != "running" or sorted(theirs) != sorted(columns.values()):
            return table, state, error, ours, columns
        rows = Counter(cursor.fetchall())
        expected = Counter(self.upstream(f"SELECT {', '.join(theirs)} FROM {table}"))
        return None if rows == expected else (table, rows - expected, expected - rows)

    def sink_fault(self, view):
        state, error = self.freshet.status(f"to_{view}")
        if state == "paused" and self.has_gone_back and f"sent.{view}" in error:
            return None
        sent = []
        with suppress(psycopg.errors.UndefinedTable):
            sent = self.upstream(f"TABLE sent.{view}")
        rows = self.freshet(f"TABLE {view}")
        is_equal = state == "running" and Counter(sent) == Counter(rows)
        return None if is_equal else (view, state, error, sent, rows)

    def faults(self):
        faults = [*map(self.source_fault, SOURCES), *map(self.sink_fault, VIEWS)]
        return [fault for fault in faults if fault]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("version", VERSIONS)
def test_sources_and_sinks_converge(version, seed, freshet, postgres_servers):
    with postgres_servers(version).database() as upstream:
        run = Run(seed, freshet, upstream)
        run.begin()
        for _ in range(STEPS):
            run.step()
        eventually(run.faults, [])
        for table in TABLES:
            run.sql(run.change(table))
        eventually(run.faults, [])
        for view in VIEWS:
            freshet.verify(view)
        assert freshet("TABLE freshet.source_errors") == []
