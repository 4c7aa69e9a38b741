//! `pg_catalog` and `information_schema`, beside those of a real PostgreSQL.

use std::collections::BTreeSet;

use postgres::{Client, NoTls};

use crate::support::{Freshet, Sql};

const RELATIONS: &str = "SELECT n.nspname || '.' || c.relname FROM pg_class c \
    JOIN pg_namespace n ON n.oid = c.relnamespace \
    WHERE n.nspname IN ('pg_catalog', 'information_schema') AND c.relkind IN ('r', 'v') ORDER BY 1";

/// The types of PostgreSQL's catalogs that Freshet lacks, and shows as the nearest that it has.
const LACKING_TYPES: [&str; 8] = [
    "anyarray",
    "inet",
    "pg_dependencies",
    "pg_lsn",
    "pg_mcv_list",
    "pg_ndistinct",
    "_pg_statistic",
    "xid",
];

/// Each server makes these in a transaction that it rolls back.
const SCHEMA: &str = "BEGIN;
    CREATE ROLE sample_owner; CREATE ROLE sample_reader; CREATE ROLE sample_staff;
    GRANT sample_reader TO sample_staff;
    CREATE SCHEMA sample AUTHORIZATION sample_owner;
    GRANT USAGE ON SCHEMA sample TO sample_reader;
    SET LOCAL ROLE sample_owner; SET LOCAL search_path = sample;
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE SEQUENCE tickets AS smallint INCREMENT 2 CYCLE;
    CREATE FUNCTION is_fair(price numeric) RETURNS boolean IMMUTABLE STRICT RETURN price > 0;
    CREATE TABLE parent (a int, b varchar(9), moods mood[], price numeric(6, 2) CHECK (is_fair(price)),
        note text COLLATE \"C\" UNIQUE, at timestamptz(3), span interval, ratio real, code char(2), PRIMARY KEY (a, b));
    CREATE TABLE child (id bigint GENERATED ALWAYS AS IDENTITY (START 5), b varchar(9), a int DEFAULT 7,
        m mood, twice int GENERATED ALWAYS AS (a * 2) STORED,
        FOREIGN KEY (b, a) REFERENCES parent (b, a) ON DELETE CASCADE DEFERRABLE);
    CREATE VIEW fair AS SELECT b, count(*) FROM parent WHERE is_fair(price) GROUP BY b;
    CREATE VIEW notes AS SELECT note, upper(note) FROM parent;
    CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM child;
    CREATE FUNCTION cheapest(integer, labels text[]) RETURNS numeric STABLE
        RETURN (SELECT min(price) FROM parent WHERE is_fair(price)) + currval('tickets');
    CREATE AGGREGATE add_up(integer) (sfunc = int4pl, stype = integer, initcond = '0');
    GRANT SELECT, UPDATE ON parent TO sample_reader; GRANT SELECT ON fair TO PUBLIC;
    GRANT USAGE ON SEQUENCE tickets TO sample_reader";

/// Oids differ between servers, and the text of a query is not normalised.
const UNCOMPARED: [&str; 4] = ["catalog", "view_definition", "routine_definition", "definition"];

fn postgres() -> Option<Client> {
    let dsn = std::env::var("FRESHET_TEST_POSTGRES").ok();
    if dsn.is_none() {
        eprintln!("skipped: FRESHET_TEST_POSTGRES is not set");
    }
    dsn.map(|dsn| Client::connect(&dsn, NoTls).unwrap())
}

/// The name and the type of each column, as a client is told them.
fn columns(client: &mut Client, relation: &str) -> Vec<(String, String)> {
    let statement = client.prepare(&format!("SELECT * FROM {relation}")).unwrap();
    let columns = statement.columns().iter();
    columns.map(|column| (column.name().to_owned(), column.type_().name().to_owned())).collect()
}

/// The rows that mention the sample, with every oid in a name masked.
fn sample_rows(client: &mut Client, relation: &str) -> BTreeSet<String> {
    let mut names: Vec<_> = columns(client, relation).into_iter().map(|(name, _)| name).collect();
    names
        .retain(|name| !UNCOMPARED.iter().any(|end| name.ends_with(end)) && name != "catalog_name");
    let row = format!("ROW(0, \"{}\")::text", names.join("\", \""));
    let rows = client.run(&format!(
        "SELECT regexp_replace({row}, '\\d{{5,}}(?=[_,)])', '#', 'g') FROM {relation} WHERE {row} ~ '\\msample(?!_blks)'"
    ));
    rows.split("; ").map(str::to_owned).collect()
}

#[test]
fn every_catalog_of_postgres_exists_with_its_columns() {
    let Some(mut postgres) = postgres() else { return };
    let (_server, mut freshet) = Freshet::start("");
    let relations = postgres.run(RELATIONS);
    assert_eq!(freshet.run(RELATIONS), relations);
    let kinds = RELATIONS.replace("c.relname FROM", "c.relname, c.relkind FROM");
    assert_eq!(freshet.run(&kinds), postgres.run(&kinds));
    let private = RELATIONS.replace(
        "ORDER BY",
        "AND n.nspname = 'pg_catalog' AND c.relname <> 'pg_subscription' \
         AND NOT has_table_privilege('sample_guest', c.oid, 'select') ORDER BY",
    );
    // PostgreSQL lets everybody read all but one column of `pg_subscription`.
    let private = format!("BEGIN; CREATE ROLE sample_guest; {private}; ROLLBACK");
    assert_eq!(freshet.run(&private), postgres.run(&private));
    for relation in relations.split("; ") {
        let (mut found, mut expected) =
            (columns(&mut freshet, relation), columns(&mut postgres, relation));
        for ((_, ours), (_, theirs)) in found.iter_mut().zip(&mut expected) {
            if LACKING_TYPES.contains(&theirs.as_str()) {
                ours.clone_from(theirs);
            }
        }
        assert_eq!(found, expected, "{relation}");
    }
}

#[test]
fn the_catalogs_describe_a_schema_as_postgres_does_to_each_role() {
    let Some(mut postgres) = postgres() else { return };
    let (_server, mut freshet) = Freshet::start(SCHEMA);
    postgres.run(SCHEMA);
    let all = freshet.run(RELATIONS);
    // Tables have no row types, and so no privileges on them.
    let mut relations: Vec<_> =
        all.split("; ").filter(|it| it.starts_with("information_schema.")).collect();
    relations.retain(|it| {
        !it.contains("._pg_")
            && !it.contains(".sql_")
            && !it.ends_with("transforms")
            && !it.contains("udt_privileges")
            && !it.contains("udt_grants")
            && !it.ends_with("catalog_name")
    });
    relations.extend(["pg_tables", "pg_views", "pg_matviews", "pg_indexes", "pg_sequences"]);
    let mut differences = Vec::new();
    for role in ["sample_owner", "sample_staff"] {
        for client in [&mut freshet, &mut postgres] {
            client.run(&format!("SET LOCAL ROLE {role}"));
        }
        for relation in &relations {
            let (found, expected) =
                (sample_rows(&mut freshet, relation), sample_rows(&mut postgres, relation));
            differences.extend(
                found.difference(&expected).map(|row| format!("{role} {relation} has {row}")),
            );
            differences.extend(
                expected.difference(&found).map(|row| format!("{role} {relation} lacks {row}")),
            );
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn every_catalog_can_be_read_and_only_some_are_empty() {
    let (_server, mut client) = Freshet::start(SCHEMA);
    client.run("RESET ROLE; PREPARE p AS SELECT 1; DECLARE c CURSOR FOR SELECT 1");
    let relations = client.run(RELATIONS);
    let filled: BTreeSet<_> = relations
        .split("; ")
        .filter(|relation| !client.run(&format!("SELECT * FROM {relation} LIMIT 1")).is_empty())
        .map(|relation| relation.split_once('.').unwrap().1)
        .collect();
    let expected = "pg_aggregate pg_am pg_amop pg_authid pg_cast pg_cursors pg_group pg_language \
        pg_opclass pg_operator pg_opfamily pg_prepared_statements pg_proc pg_shadow pg_shdepend \
        pg_stat_database pg_stat_ssl pg_stat_sys_tables pg_stat_user_indexes pg_stat_user_tables \
        pg_stat_wal pg_stat_xact_all_tables pg_statio_all_tables pg_statio_user_sequences \
        pg_timezone_abbrevs pg_timezone_names element_types parameters routines sql_features";
    for name in expected.split(' ') {
        assert!(filled.contains(name), "{name}");
    }
    assert!(!filled.contains("pg_trigger") && !filled.contains("domains"));
    let counters = "SELECT n_live_tup, seq_scan FROM pg_stat_user_tables WHERE relname = 'total'";
    assert_eq!(client.run(counters), "1 NULL");
}

#[test]
fn only_a_superuser_reads_verifiers() {
    let (_server, mut client) = Freshet::start(
        "CREATE ROLE ada LOGIN PASSWORD 'secret'; GRANT CREATE ON SCHEMA public TO ada",
    );
    let read = "SELECT left(rolpassword, 13) FROM pg_authid WHERE rolname = 'ada'";
    assert_eq!(client.run(read), "SCRAM-SHA-256");
    client.fails("DELETE FROM pg_authid", "0A000");
    client.run("SET ROLE ada");
    client.fails("DELETE FROM pg_class", "42501");
    for sql in
        [read, "TABLE pg_shadow", "COPY pg_authid TO STDOUT", "CREATE VIEW v AS TABLE pg_authid"]
    {
        client.fails(sql, "42501");
    }
    client.run("SET check_function_bodies = off");
    client.run("CREATE FUNCTION f() RETURNS text LANGUAGE sql AS 'SELECT passwd FROM pg_shadow'");
    client.fails("SELECT f()", "42501");
    assert_eq!(client.run("SELECT passwd FROM pg_user WHERE usename = 'ada'"), "********");
}
