//! Stored SQL is bound again at each start, and must mean what it did, whatever has changed around it.

use crate::support::Fixture;

/// Each probe gives its result or SQLSTATE both before and after a restart.
#[track_caller]
fn lasts(setup: &str, probes: &[(&str, &str)]) {
    let mut fixture = Fixture::new(setup);
    for moment in ["before", "after"] {
        let mut client = fixture.client();
        for (probe, expected) in probes {
            assert_eq!(client.result(&format!("BEGIN; {probe}")), *expected, "{moment}: {probe}");
            client.run("ROLLBACK");
        }
        drop(client);
        fixture = fixture.reopen(1);
    }
}

#[test]
fn a_later_overload_does_not_take_over_a_tables_expressions() {
    lasts(
        "CREATE FUNCTION f(x bigint) RETURNS int IMMUTABLE RETURN 1;
         CREATE TABLE t (a int CHECK (f(a) = 1), b int DEFAULT f(1), c int GENERATED ALWAYS AS (f(a)) STORED);
         CREATE FUNCTION f(x int) RETURNS int IMMUTABLE RETURN 2",
        &[("INSERT INTO t VALUES (7) RETURNING *", "7 1 1")],
    );
}

#[test]
fn a_checks_whole_row_follows_its_table_and_its_star_does_not() {
    lasts(
        "CREATE TABLE t (a int, b int, c int, CHECK (to_jsonb(t) ->> 'z' <> '0'), CHECK (t::text <> '(1,2,9)'));
         ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME a TO z; ALTER TABLE u DROP c; ALTER TABLE u ADD t int;
         CREATE TABLE s (a int CHECK (public.s.a > 0), b int, CHECK (ROW(s.*) IS NOT NULL));
         ALTER TABLE s ADD c int; CREATE TABLE copy (x int, LIKE s INCLUDING ALL)",
        &[
            ("INSERT INTO u VALUES (1, 2, 3)", "INSERT 0 1"),
            ("INSERT INTO u VALUES (0, 2, 3)", "23514"),
            ("INSERT INTO u VALUES (1, 2, 9)", "23514"),
            ("INSERT INTO s VALUES (1, 2, NULL)", "INSERT 0 1"),
            ("INSERT INTO s VALUES (NULL, 2, 3)", "23514"),
            ("INSERT INTO copy VALUES (NULL, 1, 2, NULL)", "INSERT 0 1"),
            ("INSERT INTO copy VALUES (1, NULL, 2, 3)", "23514"),
            ("CREATE INDEX ON s ((s IS NULL))", "0A000"),
            ("ALTER TABLE s ADD g bool GENERATED ALWAYS AS (s IS NULL) STORED", "0A000"),
        ],
    );
}

#[test]
fn a_column_with_its_schema_follows_its_table() {
    lasts(
        "CREATE SCHEMA s; CREATE SCHEMA r;
         CREATE TABLE t AS SELECT 1 AS a; CREATE TABLE s.t AS SELECT 2 AS a; CREATE TABLE r.t AS SELECT 3 AS a;
         CREATE MATERIALIZED VIEW one AS SELECT public.t.* FROM t;
         CREATE VIEW two AS SELECT s.t.a, r.t.a AS b FROM s.t, r.t;
         CREATE VIEW nested AS SELECT (SELECT s.t.a + public.t.a * 10 FROM t) FROM s.t;
         ALTER TABLE t RENAME TO x; ALTER TABLE x SET SCHEMA r;
         ALTER TABLE s.t RENAME TO y; ALTER TABLE s.y SET SCHEMA r; ALTER SCHEMA s RENAME TO q; CREATE SCHEMA s",
        &[("VERIFY MATERIALIZED VIEW one", ""), ("TABLE two", "2 3"), ("TABLE nested", "12")],
    );
}

#[test]
fn an_object_in_a_string_is_followed() {
    lasts(
        "CREATE SCHEMA s; CREATE ROLE r; SET search_path = s;
         CREATE TYPE e AS ENUM ('a'); CREATE TABLE t (a e PRIMARY KEY);
         CREATE FUNCTION f(int) RETURNS int RETURN 1;
         CREATE VIEW public.v AS SELECT 't_pkey'::regclass::text AS a, 's'::regnamespace::text AS b,
             'r'::regrole::text AS c, 'f(int)'::regprocedure::text AS d, 'e[]'::regtype::text AS e;
         ALTER INDEX t_pkey RENAME TO i; ALTER FUNCTION f RENAME TO g; ALTER ROLE r RENAME TO o;
         ALTER SCHEMA s RENAME TO q",
        &[
            ("TABLE v", "q.i q o q.g(integer) q.e[]"),
            ("DROP FUNCTION q.g", "2BP01"),
            ("CREATE VIEW w AS SELECT '{q.t}'::regclass[]::text", "0A000"),
        ],
    );
}

#[test]
fn a_types_name_does_not_depend_on_the_authors_search_path() {
    lasts(
        "CREATE SCHEMA s; SET search_path = s; CREATE TYPE e AS ENUM ('a');
         CREATE MATERIALIZED VIEW public.v AS SELECT pg_typeof('a'::e)::text",
        &[("TABLE v", "s.e"), ("VERIFY MATERIALIZED VIEW v", "")],
    );
}
