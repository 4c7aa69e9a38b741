//! Opening what a release with other semantics stored, and building broken views again.
//!
//! A test stands in for a new release by changing a function's stored body behind its views' backs.

use freshet_database::database::connectors::Connectors;
use freshet_database::secrets::Vault;
use freshet_server::semantics;
use freshet_sql::catalog::{Catalog, Link, Relation, RelationKind};

use crate::support::{Fixture, eventually};

const SHOP: &str = "
    CREATE FUNCTION fee(n int) RETURNS int RETURN n + 1000;
    CREATE TABLE t (id int PRIMARY KEY, n int, charged int DEFAULT fee(0));
    CREATE INDEX ON t (n);
    INSERT INTO t VALUES (1, 1), (2, 2);
    CREATE MATERIALIZED VIEW fees WITH (retain_history = '1 day') AS SELECT id, fee(n) FROM t;
    CREATE MATERIALIZED VIEW total AS SELECT sum(fee) FROM fees;
    CREATE MATERIALIZED VIEW plain AS SELECT sum(n) FROM t";

const WINDOWS: &str = "
    CREATE TABLE clicks (n int, at timestamp, WATERMARK FOR at AS at - interval '0 s') WITH (ttl = '1 day', ttl_column = at);
    CREATE MATERIALIZED VIEW hourly AS
        SELECT window_start, sum(fee(n)) FROM TUMBLE(clicks, at, '1 hour') GROUP BY 1 EMIT ON WINDOW CLOSE;
    CREATE MATERIALIZED VIEW steady AS
        SELECT id, n, fee(n) FROM deduplicate(t, instance => id, value => n / 10)";

const HOURLY: &str = "SELECT extract(hour FROM window_start), sum FROM hourly ORDER BY 1";

fn with_windows() -> Fixture {
    let fixture = Fixture::new(SHOP);
    let mut client = fixture.client();
    client.run(WINDOWS);
    client.run("INSERT INTO clicks VALUES (1, '2020-01-01 10:10'), (2, '2020-01-01 11:10')");
    client.run("UPDATE t SET n = n + 2");
    eventually("the rows expire", || client.run("SELECT count(*) FROM clicks") == "0");
    drop(client);
    fixture
}

/// The checkpoint's catalog gets another text, and with `raises` an earlier release's stamp.
fn upgraded(fixture: Fixture, from: &str, to: &str, raises: bool) -> Fixture {
    fixture.reopen_edited(|name, document| match name {
        "semantics" if raises => {
            assert_eq!(document, semantics::stamp());
            format!("0{}", document.trim_start_matches(char::is_numeric))
        }
        _ if name.starts_with("catalog/") => document.replace(from, to),
        _ => document,
    })
}

#[test]
fn a_changed_function_reaches_views_and_leaves_what_they_remember() {
    let fixture = with_windows();
    let before = fixture.database.commit_number();
    fixture.database.shutdown().unwrap();
    let fixture = upgraded(fixture, "n + 1000", "n + 2000", true);
    let mut client = fixture.client();
    assert_eq!(client.run("TABLE total"), "4007");
    assert_eq!(client.run(HOURLY), "10 1001");
    assert_eq!(client.run("SELECT * FROM steady ORDER BY 1"), "1 1 2001; 2 2 2002");
    let past = format!("SELECT fee FROM fees FOR SYSTEM_VERSION AS OF {before} ORDER BY 1");
    assert_eq!(client.run(&past), "1003; 1004");

    client.run("DELETE FROM t WHERE id = 1; UPDATE t SET n = 15");
    client.run("INSERT INTO clicks VALUES (3, '2020-01-01 12:10'), (4, '2020-01-01 13:10')");
    drop(client);
    let fixture = fixture.reopen(1);
    let mut client = fixture.client();
    ["fees", "total", "plain"].iter().for_each(|view| client.verify(view));
    assert_eq!(client.run(HOURLY), "10 1001; 12 2003");
    assert_eq!(client.run("TABLE steady"), "2 15 2015");
    assert_eq!(client.run(&past), "1003; 1004");
}

#[test]
fn the_log_is_replayed_under_the_new_semantics() {
    let fixture = with_windows();
    fixture.database.checkpoint().unwrap();
    let mut client = fixture.client();
    for statement in [
        "UPDATE t SET n = 11 WHERE id = 1",
        "UPDATE t SET n = 12 WHERE id = 1",
        "CREATE MATERIALIZED VIEW later AS SELECT max(fee) FROM fees",
        "CREATE OR REPLACE MATERIALIZED VIEW plain AS SELECT sum(fee(n)) FROM t",
        "ALTER TABLE clicks ADD extra float DEFAULT random()",
        "INSERT INTO t VALUES (3, 30)",
    ] {
        client.run(statement);
    }
    drop(client);
    let fixture = upgraded(fixture, "n + 1000", "n + 2000", true);
    let mut client = fixture.client();
    ["fees", "total", "plain", "later"].iter().for_each(|view| client.verify(view));
    assert_eq!(client.run("TABLE later"), "2030");
    assert_eq!(client.run(HOURLY), "10 1001");
    assert_eq!(client.run("SELECT id, n FROM steady ORDER BY 1"), "1 11; 2 2; 3 30");
}

#[test]
fn what_no_longer_binds_is_suspended_alone_and_keeps_what_it_remembers() {
    let fixture = with_windows();
    fixture.database.shutdown().unwrap();
    let fixture = upgraded(fixture, "n + 1000", "renamed(n)", true);
    let mut client = fixture.client();
    for view in ["fees", "total", "hourly", "steady"] {
        let error = client.fails(&format!("TABLE {view}"), "42883");
        assert!(error.message().contains("no longer binds"), "{error:?}");
    }
    client.fails("REFRESH MATERIALIZED VIEW fees", "42883");
    client.fails("INSERT INTO t VALUES (3, 3)", "42883");
    client.run("INSERT INTO t VALUES (3, 3, 0); UPDATE t SET n = 20 WHERE id = 2");
    assert_eq!(client.run("TABLE plain"), "26");
    drop(client);

    let fixture = fixture.reopen(1);
    let mut client = fixture.client();
    client.run("ALTER TABLE t ALTER charged DROP DEFAULT");
    client.run("CREATE OR REPLACE FUNCTION fee(n int) RETURNS int RETURN n + 3000");
    assert_eq!(client.run("TABLE total"), "9026");
    assert_eq!(client.run(HOURLY), "10 1001");
    assert_eq!(client.run("SELECT id, n FROM steady ORDER BY 1"), "1 1; 2 20; 3 3");
}

#[test]
fn a_plan_that_cannot_be_read_is_made_again() {
    let fixture = Fixture::new(SHOP);
    fixture.database.shutdown().unwrap();
    let fixture = fixture.reopen_edited(|name, document| match name.starts_with("plan/") {
        true => document.replace("Arrange", "Renamed"),
        false => document,
    });
    let mut client = fixture.client();
    client.run("INSERT INTO t VALUES (3, 3)");
    assert_eq!(client.run("TABLE total"), "3006");
}

#[test]
fn a_view_whose_columns_change_their_types_is_built_again_with_its_readers() {
    let fixture = Fixture::new(
        "CREATE TABLE t (n int); INSERT INTO t VALUES (7);
         CREATE MATERIALIZED VIEW halves AS SELECT n / 2.0::int4 AS half FROM t;
         CREATE MATERIALIZED VIEW total AS SELECT sum(half) FROM halves",
    );
    fixture.database.shutdown().unwrap();
    let fixture = upgraded(fixture, "2.0::int4", "2.0::real", true);
    assert_eq!(fixture.client().run("TABLE total"), "3.5");
}

#[test]
fn large_views_are_filled_while_the_tables_serve_and_their_readers_wait() {
    let fixture = Fixture::new(
        "CREATE FUNCTION fee(n int) RETURNS int RETURN n + 1000;
         CREATE TABLE t AS SELECT n FROM generate_series(1, 100000) n;
         CREATE MATERIALIZED VIEW pairs AS SELECT a.n, fee(b.n) FROM t a JOIN t b USING (n);
         CREATE MATERIALIZED VIEW most AS SELECT max(fee) FROM pairs",
    );
    fixture.database.shutdown().unwrap();
    let fixture = upgraded(fixture, "n + 1000", "n + 2000", true);
    let (commit, mut client) = (fixture.database.commit_number(), fixture.client());
    client.run("INSERT INTO t VALUES (200000)");
    assert_eq!(client.run("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE most"), "202000");
    assert_eq!(client.run("COMMIT; SELECT DISTINCT state FROM freshet.views"), "live");
    assert!(fixture.database.commit_number() > commit + 1, "no view was left for later");
}

#[test]
fn a_negative_weight_is_an_error_that_refresh_mends() {
    let fixture = Fixture::new(SHOP);
    fixture.database.shutdown().unwrap();
    // The plans change too, as they would with a built-in function, but the stamp does not.
    let fixture = fixture.reopen_edited(|name, document| match name.split('/').next() {
        Some("catalog" | "plan") => {
            document.replace("n + 1000", "n + 2000").replace(":1000}", ":2000}")
        }
        _ => document,
    });
    let mut client = fixture.client();
    client.run("DELETE FROM t WHERE id = 1");
    client.fails("TABLE fees", "XX001");
    client.run("REFRESH MATERIALIZED VIEW fees");
    assert_eq!(client.run("TABLE fees"), "2 2002");
    assert_eq!(client.run("TABLE total"), "2002");
}

#[test]
fn refresh_builds_a_suspended_view_again() {
    let fixture = Fixture::new(
        "CREATE TABLE edges (a int, b int); INSERT INTO edges VALUES (1, 2), (2, 3);
         CREATE FUNCTION stuck(n int) RETURNS int LANGUAGE rhai AS
             'let s = \"x\"; s.pad(900000, \"y\"); while n == 9 { s.replace(\"y\", \"z\"); s.replace(\"z\", \"y\"); } n';
         CREATE VIEW walk AS WITH RECURSIVE r AS (SELECT 1 AS n UNION SELECT stuck(b) FROM r JOIN edges ON a = n) TABLE r;
         CREATE MATERIALIZED VIEW one AS SELECT count(*) FROM walk;
         CREATE MATERIALIZED VIEW other AS SELECT max(n) FROM walk;
         CREATE MATERIALIZED VIEW above AS SELECT count + 1 FROM one",
    );
    let mut client = fixture.client();
    client.run("INSERT INTO edges VALUES (3, 9)");
    client.run("UPDATE edges SET b = 4 WHERE b = 9");
    client.fails("TABLE one", "57014");
    client.fails("REFRESH MATERIALIZED VIEW above", "57014");
    client.run("BEGIN; REFRESH MATERIALIZED VIEW one; ROLLBACK");
    client.fails("TABLE one", "57014");
    client.run("REFRESH MATERIALIZED VIEW one");
    assert_eq!(client.run("TABLE above"), "5");
    client.fails("TABLE other", "57014");
    client.run("REFRESH MATERIALIZED VIEW other; INSERT INTO edges VALUES (4, 5)");
    fixture.database.checkpoint().unwrap();
    drop(client);
    assert_eq!(fixture.reopen(1).client().run("SELECT * FROM above, other"), "6 5");
}

#[test]
fn closed_windows_follow_a_change_or_refuse_it() {
    let fixture = with_windows();
    let mut client = fixture.client();
    let replace = |more: &str, size: &str| {
        format!(
            "CREATE OR REPLACE MATERIALIZED VIEW hourly AS SELECT window_start, sum(n){more}
             FROM TUMBLE(clicks, at, '{size}') GROUP BY 1 EMIT ON WINDOW CLOSE"
        )
    };
    client.fails(&replace(", count(*)", "1 hour"), "55000");
    client.fails(&replace("", "2 hours"), "55000");
    for statement in [
        "ALTER TABLE clicks ADD extra float DEFAULT random()",
        "CREATE OR REPLACE MATERIALIZED VIEW hourly AS
         SELECT window_start, sum(n + 1) FROM TUMBLE(clicks, at, '1 hour') GROUP BY 1 EMIT ON WINDOW CLOSE",
        "ALTER TABLE clicks RESET (ttl)",
        &replace("", "1 hour"),
    ] {
        client.run(statement);
        assert_eq!(client.run(HOURLY), "10 1001", "{statement}");
    }
    client.fails("ALTER TABLE clicks ALTER n TYPE numeric CASCADE", "55000");
    client.run("INSERT INTO clicks VALUES (3, '2020-01-01 12:10'), (4, '2020-01-01 13:10')");
    assert_eq!(client.run(HOURLY), "10 1001; 12 3");
    client.run(&format!("{} DISCARD STATE", replace(", count(*)", "1 hour")));
    assert_eq!(client.run(HOURLY), "12 3");
    client.verify("hourly");
}

#[test]
fn a_rewrite_hides_no_write_from_deduplicate() {
    let fixture = Fixture::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1);
         CREATE MATERIALIZED VIEW steady AS SELECT n FROM deduplicate(t, instance => id, value => n / 10)",
    );
    let (write, rewrite) =
        ("UPDATE t SET n = n + 10", "ALTER TABLE t ADD r float DEFAULT random()");
    let mut client = fixture.client();
    client.fails(&format!("{write}; {rewrite}"), "55000");
    client.run(&format!("{rewrite}; {write}"));
    assert_eq!(client.run("TABLE steady"), "11");
}

#[test]
fn a_source_of_format_1_is_known_by_the_name_of_its_group() {
    let folder = tempfile::tempdir().unwrap();
    let (vault, catalog) = (Vault::new(folder.path()).unwrap(), Catalog::new());
    vault.import(&[7; 32]).unwrap();
    let links = Connectors::new(folder.path(), vault);
    // The start of the HMAC-SHA256 of "1/shop" under that key.
    let link = Link { identity: Some("freshet_cd00f33cddea9925".into()), ..Link::default() };
    let source =
        Relation { link: Some(link), ..Relation::new(1, 1, "orders", RelationKind::Table) };
    assert_eq!(links.follows(&source, "1/shop", &catalog).unwrap(), Some(true));
    assert_eq!(links.follows(&source, "1/other", &catalog).unwrap(), Some(false));
}
