//! Transaction blocks, settings, prepared statements and `COPY`, through the embedded API.

use freshet_server::{Outcome, Prepared, TransactionStatus};
use freshet_types::{Batch, Result, Type, Value};

use crate::support::{Client, Fixture};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, note text NOT NULL DEFAULT 'none')";

fn prepare(client: &mut Client, sql: &str) -> Prepared {
    let parsed = client.0.parse(sql).unwrap().remove(0);
    client.0.prepare(parsed, &[]).unwrap()
}

fn execute(client: &mut Client, prepared: &Prepared, parameters: &[i64]) -> Result<String> {
    let outcome =
        client.0.execute(prepared, parameters.iter().copied().map(Value::Int).collect())?;
    let result = client.render(outcome)?;
    client.0.sync().map(|()| result)
}

#[test]
fn a_message_is_one_transaction_unless_it_says_otherwise() {
    let fixture = Fixture::new(TABLE);
    let mut client = fixture.client();
    client.fails("INSERT INTO t VALUES (1); SELECT 1 / 0", "22012");
    client.fails("INSERT INTO t VALUES (2); COMMIT; INSERT INTO t VALUES (3), (2)", "23505");
    assert_eq!(client.0.take_notices()[0].report.code().as_str(), "25P01");
    client.run("INSERT INTO t VALUES (4); BEGIN; INSERT INTO t VALUES (5)");
    assert_eq!(client.0.status(), TransactionStatus::InBlock);
    client.fails("SELEC", "42601");
    assert_eq!(client.0.status(), TransactionStatus::Failed);
    client.fails("SHOW TimeZone", "25P02");
    assert_eq!(client.run("COMMIT"), "ROLLBACK");
    assert_eq!(client.run("SELECT id FROM t"), "2");
}

#[test]
fn rows_come_from_the_snapshot_of_their_statement() {
    let fixture = Fixture::new(TABLE);
    let mut client = fixture.client();
    client.run("INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2)");
    let parsed = client.0.parse("SELECT id FROM t ORDER BY id").unwrap().remove(0);
    let outcome = client.0.run(parsed).unwrap();
    client.run("COMMIT; DROP TABLE t");
    assert_eq!(client.render(outcome).unwrap(), "1; 2");
}

#[test]
fn a_long_transaction_steps_each_of_its_rows_once() {
    let fixture = Fixture::new(TABLE);
    let mut client = fixture.client();
    client.run("CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM t");
    client.run("BEGIN");
    let rows = 500;
    for id in 1..=rows {
        let count = client.run(&format!("INSERT INTO t VALUES ({id}); SELECT * FROM n"));
        assert_eq!(count, id.to_string());
    }
    assert!(fixture.database.snapshot().rows_touched() < 30 * rows);
}

#[test]
fn settings_follow_the_transaction() {
    let fixture = Fixture::new("");
    let mut client = fixture.client();
    client.0.configure("application_name", "start").unwrap();
    assert!(client.0.take_changed_settings().contains(&("application_name", "start".into())));
    client.run("BEGIN; SET application_name = kept; SET LOCAL TimeZone = 'asia/tokyo'");
    assert_eq!(client.run("SHOW timezone"), "Asia/Tokyo");
    client.run("COMMIT");
    assert_eq!(client.0.take_changed_settings(), [("application_name", "kept".into())]);
    client.fails("SET application_name = lost; SELECT 1 / 0", "22012");
    assert_eq!(client.run("SHOW application_name"), "kept");
    assert_eq!(client.run("RESET ALL; SHOW application_name"), "start");
    assert_eq!(client.run("SET lock_timeout = 120000; SHOW lock_timeout"), "2min");
}

#[test]
fn settings_that_would_not_be_honoured_are_refused() {
    let fixture = Fixture::new("");
    let mut client = fixture.client();
    client.fails("SET DateStyle = German, SQL", "22023");
    client.fails("SET client_encoding = LATIN1", "0A000");
    client.fails("SET extra_float_digits = 4", "22023");
    client.fails("SET session_replication_role = replica", "0A000");
    client.fails("SET TimeZone = 'Nowhere/Land'", "22023");
    client.fails("SET server_version = '9'", "55P02");
    client.fails("SET no_such_setting = 1", "42704");
}

#[test]
fn a_prepared_statement_follows_the_catalog_and_the_search_path() {
    let fixture = Fixture::new(TABLE);
    let mut client = fixture.client();
    let insert = prepare(&mut client, "INSERT INTO t VALUES ($1), ($1 + 1)");
    let select = prepare(&mut client, "SELECT note FROM t WHERE id = $1");
    assert_eq!(select.parameters(), [Type::Int4]);
    assert_eq!(execute(&mut client, &insert, &[1]).unwrap(), "INSERT 0 2");
    assert_eq!(execute(&mut client, &select, &[2]).unwrap(), "none");

    client.run("CREATE SCHEMA s; CREATE TABLE s.t (id int, note text DEFAULT 'other')");
    client.run("SET search_path = s");
    execute(&mut client, &insert, &[1]).unwrap();
    assert_eq!(execute(&mut client, &select, &[2]).unwrap(), "other");

    client.run("DROP TABLE t");
    assert_eq!(execute(&mut client, &select, &[2]).unwrap_err().code().as_str(), "42P01");
    client.run("CREATE TABLE t (id int, note int)");
    let error = execute(&mut client, &select, &[2]).unwrap_err();
    assert_eq!(error.message(), "cached plan must not change result type");
}

#[test]
fn a_prepared_statement_notices_an_added_column() {
    let fixture = Fixture::new(TABLE);
    let mut client = fixture.client();
    let select = prepare(&mut client, "TABLE t");
    client.run("ALTER TABLE t ADD more int");
    let error = execute(&mut client, &select, &[]).unwrap_err();
    assert_eq!(error.code().as_str(), "0A000");
    assert_eq!(error.message(), "cached plan must not change result type");
}

#[test]
fn violations_are_worded_as_in_postgresql() {
    let fixture =
        Fixture::new("CREATE TABLE t (a int, \"B\" text, c int NOT NULL, UNIQUE (a, \"B\"))");
    let mut client = fixture.client();
    let error = client.fails("INSERT INTO t VALUES (1, 'x', 1), (2, NULL, NULL)", "23502");
    let message = "null value in column \"c\" of relation \"t\" violates not-null constraint";
    assert_eq!(error.message(), message);
    assert_eq!(error.detail(), Some("Failing row contains (2, null, null)."));

    let rows = "(1, 'x', 1), (9, 'y', 1), (9, 'y', 2), (1, 'x', 2)";
    let error = client.fails(&format!("INSERT INTO t VALUES {rows}"), "23505");
    assert_eq!(error.message(), "duplicate key value violates unique constraint \"t_a_B_key\"");
    assert_eq!(error.detail(), Some("Key (a, \"B\")=(9, y) already exists."));
}

#[test]
fn a_failed_copy_names_its_line_and_leaves_nothing() {
    let fixture = Fixture::new(TABLE);
    let mut client = fixture.client();
    let ids = |ids: [i64; 2]| Batch::new(vec![Value::collect(&Type::Int4, ids.map(Value::Int))], 2);
    for (second, rows) in [([3, 1], "0 NULL"), ([3, 4], "4 none")] {
        let parsed = client.0.parse("COPY t (id) FROM STDIN").unwrap().remove(0);
        let Outcome::CopyIn(mut copy) = client.0.run(parsed).unwrap() else { panic!("not a COPY") };
        client.0.copy_batch(&mut copy, ids([1, 2]), &[1, 2]).unwrap();
        match client.0.copy_batch(&mut copy, ids(second), &[3, 5]) {
            Ok(()) => assert_eq!(client.0.finish_copy(*copy).unwrap().to_string(), "COPY 4"),
            Err(error) => {
                assert_eq!(error.context(), Some("COPY t, line 5"));
                assert!(client.0.finish_copy(*copy).is_err());
            }
        }
        assert_eq!(client.run("SELECT count(*), max(note) FROM t"), rows);
    }
}
