//! Statements that fail or are refused, and leave the database as it was.

use crate::support::{Freshet, Sql, Wire};

pub const SHOP: &str = "CREATE TABLE t (id int PRIMARY KEY, name text NOT NULL UNIQUE, amount int);
    CREATE MATERIALIZED VIEW v AS SELECT count(*), sum(amount) FROM t;
    INSERT INTO t VALUES (1, 'a', 10), (2, 'b', 0)";

#[track_caller]
pub fn assert_untouched(client: &mut postgres::Client) {
    assert_eq!(client.run("TABLE t; TABLE v"), "1 a 10; 2 b 0; 2 10");
}

#[test]
fn a_failed_statement_leaves_no_trace() {
    let (mut freshet, mut client) = Freshet::start(SHOP);
    client.fails("INSERT INTO t VALUES (3, 'c', 1), (1, 'd', 1)", "23505");
    client.fails("INSERT INTO t VALUES (3, 'c', 1), (4, 'c', 1)", "23505");
    client.fails("INSERT INTO t VALUES (3, 'c', 1), (4, NULL, 1)", "23502");
    client.fails("UPDATE t SET amount = 100 / amount", "22012");
    client.fails("DELETE FROM t; DROP MATERIALIZED VIEW v; SELECT nope", "42703");
    client.fails("TRUNCATE t; SELEC", "42601");
    assert_untouched(&mut client);
    assert_untouched(&mut freshet.crash(1));
}

#[test]
fn a_dropped_connection_leaves_no_trace() {
    let (freshet, mut client) = Freshet::start(SHOP);
    let mut writer = Wire::connect(&freshet.process);
    writer.send(
        b'Q',
        b"BEGIN; UPDATE t SET amount = 5; INSERT INTO t VALUES (3, 'c', 1); COPY t FROM STDIN\0",
    );
    writer.read_until(b'G');
    writer.send(b'd', b"4\td\t1\n5\te");
    drop(writer);
    client.run(
        "BEGIN; UPDATE t SET amount = 1; INSERT INTO t VALUES (3, 'c', 1), (4, 'd', 1); ROLLBACK",
    );
    assert_untouched(&mut client);
}

#[test]
fn nesting_works_up_to_its_limit_and_is_refused_beyond() {
    let (mut freshet, mut client) = Freshet::start(SHOP);
    let shapes = [
        ("SELECT ", "(", "amount", ")", " FROM t"),
        ("SELECT amount", " + 1", "", "", " FROM t"),
        ("SELECT ", "NOT ", "amount > 1", "", " FROM t"),
        ("SELECT ", "coalesce(amount, ", "1", ")", " FROM t"),
        ("", "SELECT * FROM (", "TABLE t", ") s", ""),
        ("SELECT ", "(SELECT ", "1", ")", ""),
        ("TABLE t", " EXCEPT TABLE t", "", "", ""),
    ];
    for (number, (before, open, inside, close, after)) in shapes.into_iter().enumerate() {
        let nested =
            |depth| format!("{before}{}{inside}{}{after}", open.repeat(depth), close.repeat(depth));
        client.fails(&nested(20_000), "54001");
        client.run(&format!("CREATE MATERIALIZED VIEW deep{number} AS {}", nested(150)));
    }
    let doubling =
        (0..40).fold("true".to_owned(), |inner, _| format!("({inner} BETWEEN false AND true)"));
    client.fails(&format!("SELECT {doubling}"), "54001");
    let mut client = freshet.crash(1);
    assert_eq!(client.run("TABLE deep1"), "150; 160");
}

#[test]
fn what_is_missing_is_refused_by_name() {
    let (_freshet, mut client) = Freshet::start(SHOP);
    let cases = [
        ("SELECT * FROM t TABLESAMPLE system (1)", "TABLESAMPLE"),
        ("SELECT ARRAY[[1]]", "multidimensional"),
        ("SELECT '1'::money", "money"),
        ("CREATE TABLE p (a int) PARTITION BY RANGE (a)", "PARTITION BY"),
        ("CREATE INDEX ON t USING gin (name)", "gin"),
        ("CREATE TABLE x (a int, CONSTRAINT c EXCLUDE (a WITH =))", "EXCLUDE"),
        ("CREATE SCHEMA s CREATE TABLE x (a int)", "CREATE SCHEMA with elements"),
        ("SELECT json_value('1', '$' RETURNING int)", "JSON_VALUE"),
        ("SELECT xmlelement(NAME a)", "XMLELEMENT"),
        ("CREATE EXTENSION IF NOT EXISTS plpgsql; DO 'BEGIN END'", "plpgsql"),
        ("CREATE VIEW s WITH (security_invoker) AS SELECT 1", "security_invoker"),
        ("CREATE UNIQUE INDEX ON t (name bpchar_pattern_ops)", "bpchar_pattern_ops"),
        ("CREATE TRIGGER x AFTER INSERT ON t EXECUTE FUNCTION f()", "TRIGGER"),
        ("CREATE MATERIALIZED VIEW r AS SELECT random()", "random"),
        ("CREATE MATERIALIZED VIEW r AS SELECT (SELECT now()) FROM t", "now()"),
    ];
    for (sql, construct) in cases {
        assert!(client.fails(sql, "0A000").message().contains(construct), "{sql}");
    }
}
