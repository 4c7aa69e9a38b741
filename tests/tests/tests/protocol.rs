use postgres::error::ErrorPosition;
use postgres::types::Type;

use crate::support::{Freshet, Sql, Wire};

#[test]
fn parameters_take_their_types_from_where_they_stand() {
    let (_freshet, mut client) =
        Freshet::start("CREATE TABLE t (id int, name varchar(9), at timestamptz, n numeric(5, 2))");
    let cases: &[(&str, &[Type])] = &[
        (
            "INSERT INTO t VALUES ($1, $2, $3, $4)",
            &[Type::INT4, Type::VARCHAR, Type::TIMESTAMPTZ, Type::NUMERIC],
        ),
        ("INSERT INTO t (id, at) SELECT $2, $1", &[Type::TIMESTAMPTZ, Type::INT4]),
        ("UPDATE t SET id = id + $1 WHERE n > $2", &[Type::INT4, Type::NUMERIC]),
        (
            "SELECT $1 FROM t WHERE id = ANY ($2) LIMIT $3",
            &[Type::TEXT, Type::INT4_ARRAY, Type::INT8],
        ),
        (
            "SELECT FROM t WHERE id IN ($1, $2) OR $3 OR name LIKE $4",
            &[Type::INT4, Type::INT4, Type::BOOL, Type::TEXT],
        ),
        ("SELECT FROM t WHERE at > $1 AND $2 BETWEEN id AND 9", &[Type::TIMESTAMPTZ, Type::INT4]),
        ("SELECT 1 UNION SELECT $1", &[Type::INT4]),
    ];
    for (sql, types) in cases {
        assert_eq!(client.prepare(sql).unwrap().params(), *types, "{sql}");
    }
    assert_eq!(client.prepare("SELECT $2::int").unwrap_err().code().unwrap().code(), "42P18");
    client.fails("SELECT $1", "42P02");
}

#[test]
fn binary_values_make_the_round_trip() {
    let (_freshet, mut client) = Freshet::start(
        "CREATE TABLE t (a int8, b float8, c text, d bytea, e bool, f int4[]);
         CREATE MATERIALIZED VIEW v AS SELECT DISTINCT * FROM t",
    );
    let values =
        (i64::MIN, -1.5, "é'\\".to_owned(), vec![0_u8, 255], None::<bool>, vec![Some(1), None]);
    let (a, b, c, d, e, f) = &values;
    assert_eq!(
        client
            .execute("INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6)", &[a, b, c, d, e, f])
            .unwrap(),
        1
    );
    let row = client.query_one("SELECT * FROM v WHERE a = $1", &[a]).unwrap();
    assert_eq!((row.get(0), row.get(1), row.get(2), row.get(3), row.get(4), row.get(5)), values);
}

#[test]
fn errors_point_at_a_character() {
    let (_freshet, mut client) = Freshet::start("CREATE TABLE t (a int)");
    let cases = [
        ("SELECT 'é',\n nope FROM t", "42703", 14),
        ("SELECT 1; SELECT * FROM nope", "42P01", 25),
        ("SELECT a FROM t WHERE )", "42601", 23),
        ("SELECT a + true FROM t", "42883", 10),
        ("INSERT INTO t VALUES ('x')", "22P02", 23),
    ];
    for (sql, code, position) in cases {
        assert_eq!(
            client.fails(sql, code).position(),
            Some(&ErrorPosition::Original(position)),
            "{sql}"
        );
    }
}

#[test]
fn a_malformed_message_is_refused_and_disturbs_nobody() {
    let (freshet, mut other) = Freshet::start("CREATE TABLE t (a int)");
    other.run("BEGIN; INSERT INTO t VALUES (1)");
    let messages: [(u8, &[u8]); 7] = [
        (b'?', b""),
        (b'p', b"unasked\0"),
        (b'Q', b"SELECT 1"),
        (b'P', b"\0SELECT 1\0\0\x09"),
        (b'B', b"\0\0\0\0\0\x01\x7f\xff\xff\xff"),
        (b'D', b"X\0"),
        (b'E', b""),
    ];
    for (kind, body) in messages {
        let mut wire = Wire::connect(&freshet.process);
        wire.send(kind, body);
        let error = wire.read_until(b'E');
        assert!(error.contains("C08P01\0"), "{}: {error}", kind as char);
    }
    assert_eq!(other.run("COMMIT; TABLE t"), "1");
}

/// Parses a statement, and binds it to a portal.
fn bind(wire: &mut Wire, portal: &str, sql: &str) {
    wire.send(b'P', format!("\0{sql}\0\0\0").as_bytes());
    wire.send(b'B', format!("{portal}\0\0\0\0\0\0\0\0").as_bytes());
}

/// Asks a portal for one row.
fn execute(wire: &mut Wire, portal: &str) {
    wire.send(b'E', format!("{portal}\0\0\0\0\x01").as_bytes());
}

fn query(wire: &mut Wire, sql: &str) {
    wire.send(b'Q', format!("{sql}\0").as_bytes());
}

/// The status of the transaction after a Sync, which in a block tells whether anything failed.
fn sync(wire: &mut Wire) -> String {
    wire.send(b'S', b"");
    wire.read_until(b'Z')
}

#[test]
fn a_portal_ends_with_its_savepoint_or_transaction() {
    let (freshet, _) = Freshet::start("");
    for (sql, status) in [
        ("ROLLBACK TO a", "E"),
        ("COMMIT AND CHAIN", "E"),
        ("ROLLBACK AND CHAIN", "E"),
        ("SAVEPOINT b; ROLLBACK TO b", "T"),
        ("RELEASE a; SAVEPOINT b; ROLLBACK TO b", "T"),
    ] {
        let wire = &mut Wire::connect(&freshet.process);
        query(wire, "BEGIN; SAVEPOINT a");
        wire.read_until(b'Z');
        bind(wire, "p", "SELECT generate_series(1, 5)");
        execute(wire, "p");
        query(wire, sql);
        assert_eq!(wire.read_until(b'Z'), "T", "{sql}");
        execute(wire, "p");
        assert_eq!(sync(wire), status, "{sql}");
    }
}

#[test]
fn an_empty_statement_is_deallocated_like_any_other() {
    let (freshet, _) = Freshet::start("");
    let wire = &mut Wire::connect(&freshet.process);
    query(wire, "BEGIN");
    wire.read_until(b'Z');
    for sql in ["DEALLOCATE ping", "DEALLOCATE ALL"] {
        wire.send(b'P', b"ping\0\0\0\0");
        assert_eq!(sync(wire), "T", "before {sql}");
        query(wire, sql);
        assert_eq!(wire.read_until(b'Z'), "T", "{sql}");
    }
    wire.send(b'P', b"ping\0\0\0\0");
    assert_eq!(sync(wire), "T");
    query(wire, "PREPARE ping AS SELECT 1");
    assert_eq!(wire.read_until(b'Z'), "E");
}

#[test]
fn a_subscriber_that_leaves_behind_a_sync_is_noticed() {
    let (freshet, mut client) = Freshet::start("CREATE TABLE t (a int)");
    let subscribers = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'COPY%'";
    for says_goodbye in [false, true] {
        let mut wire = Wire::connect(&freshet.process);
        bind(&mut wire, "", "COPY (SUBSCRIBE t) TO STDOUT");
        execute(&mut wire, "");
        wire.send(b'S', b"");
        wire.read_until(b'H');
        assert_eq!(client.run(subscribers), "1");
        if says_goodbye {
            wire.send(b'X', b"");
        }
        drop(wire);
        client.reaches(subscribers, "0");
    }
}

#[test]
fn messages_behind_a_waiting_fetch_keep_their_turn() {
    let (freshet, mut client) = Freshet::start("CREATE TABLE t (a int)");
    let wire = &mut Wire::connect(&freshet.process);
    query(wire, "BEGIN; DECLARE c CURSOR FOR SUBSCRIBE t");
    wire.read_until(b'Z');
    query(wire, "FETCH 1 c");
    query(wire, &format!("SELECT length('{}')", "x".repeat(20_000)));
    wire.read_until(b'T');
    client.run("INSERT INTO t VALUES (77)");
    assert!(wire.read_until(b'D').ends_with("77"));
    assert!(wire.read_until(b'D').ends_with("20000"));
}

/// DuckDB and connectorx read the header and the first row from one message.
#[test]
fn the_header_of_a_binary_copy_shares_a_message_with_what_follows() {
    let (freshet, _client) = Freshet::start("");
    let mut wire = Wire::connect(&freshet.process);
    wire.send(b'Q', b"COPY (VALUES (1), (2)) TO STDOUT (FORMAT binary)\0");
    wire.send(b'Q', b"COPY (SELECT 1 WHERE false) TO STDOUT (FORMAT binary)\0");
    let sizes = [(); 4].map(|()| wire.read_until(b'd').chars().count());
    assert_eq!(sizes, [29, 10, 2, 21]);
}

#[test]
fn a_named_portal_reads_as_of_its_bind() {
    let (_freshet, mut client) = Freshet::start("CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
    let mut transaction = client.transaction().unwrap();
    let portal = transaction.bind("SELECT sum(n) FROM t", &[]).unwrap();
    transaction.batch_execute("INSERT INTO t VALUES (2)").unwrap();
    assert_eq!(transaction.query_portal(&portal, 0).unwrap()[0].get::<_, i64>(0), 1);
}
