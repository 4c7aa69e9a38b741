//! pg_dump, pg_dumpall and pg_restore. The tests that run them need PostgreSQL's programs on the path.

use std::io::Write;
use std::process::{Command, Stdio};

use postgres::Client;

use crate::support::{Files, Freshet, Sql};

const SCHEMA: &str = include_str!("dumps.sql");

fn has_programs() -> bool {
    let has = std::env::var("FRESHET_TEST_POSTGRES").is_ok();
    if !has {
        eprintln!("skipped: FRESHET_TEST_POSTGRES is not set");
    }
    has
}

/// What a program prints, and its warnings. It runs in a zone in which nothing was defined.
#[track_caller]
fn run(program: &str, server: &Freshet, arguments: &[&str], input: &str) -> (String, String) {
    let mut command = Command::new(program);
    command.env("PGTZ", "America/Los_Angeles").args(["-d", &server.process.url]).args(arguments);
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // A program that fails stops reading, and its own message says more than a broken pipe.
        scope.spawn(move || stdin.write_all(input.as_bytes()).ok());
        child.wait_with_output().unwrap()
    });
    let [printed, warned] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{program} {arguments:?}: {warned}");
    // These lines hold a random key.
    let lines = printed.lines().filter(|line| !line.contains("restrict "));
    (lines.map(|line| format!("{line}\n")).collect(), warned)
}

#[track_caller]
fn load(server: &Freshet, script: &str) {
    run("psql", server, &["-Xq", "-v", "ON_ERROR_STOP=1"], script);
}

/// A new server with the roles of another. Like any PostgreSQL, it has its first role already.
fn with_roles_of(original: &Freshet) -> (Freshet, Client) {
    let (copy, client) = Freshet::start("");
    let (roles, _) = run("pg_dumpall", original, &["--roles-only"], "");
    load(&copy, &roles.replace("CREATE ROLE freshet;", ""));
    assert_eq!(run("pg_dumpall", &copy, &["--roles-only"], "").0, roles);
    (copy, client)
}

/// Every relation's rows, and what the catalogs say of functions, options and watermarks.
fn contents(client: &mut Client) -> Vec<String> {
    let own = "oid >= 16384";
    let relations = format!(
        "SELECT relname FROM pg_class WHERE {own} AND relkind IN ('r', 'v', 'm') ORDER BY 1"
    );
    let mut queries: Vec<String> = client
        .run(&relations)
        .split("; ")
        .map(|name| format!("SELECT '{name}', it::text FROM {name} AS it ORDER BY 2"))
        .collect();
    queries.extend([
        format!("SELECT relname, reloptions, relacl FROM pg_class WHERE {own} ORDER BY 1"),
        format!(
            "SELECT oid::regprocedure::text, proowner::regrole, provolatile, proparallel, procost, \
             proisstrict, obj_description(oid, 'pg_proc') FROM pg_proc WHERE {own} ORDER BY 1"
        ),
        "TABLE freshet.watermarks".into(),
    ]);
    queries.iter().map(|query| client.run(query)).collect()
}

#[test]
fn postgres_dump_restores_whole_in_every_format() {
    if !has_programs() {
        return;
    }
    let (original, mut client) = Freshet::start("");
    load(&original, SCHEMA);
    let expected = contents(&mut client);
    let formats: [(&[&str], &[&str]); 7] = [
        (&["-Fp"], &[]),
        (&["-Fp", "--inserts"], &[]),
        (&["-Fp", "--create"], &[]),
        (&["-Fp", "--clean", "--if-exists"], &[]),
        (&["-Fc"], &["--single-transaction"]),
        (&["-Fd", "-j2"], &["-j2"]),
        (&["-Ft"], &["--create"]),
    ];
    let mut copies = Vec::new();
    for (dumping, restoring) in formats {
        let ((copy, mut restored), files) = (with_roles_of(&original), Files::new());
        let path = files.path("dump").display().to_string();
        run("pg_dump", &original, &[dumping, &["-f", &path]].concat(), "");
        if dumping.contains(&"--clean") {
            // It needs something to replace.
            load(&copy, &run("pg_dump", &original, &[], "").0);
        }
        match dumping[0] {
            "-Fp" => load(&copy, &std::fs::read_to_string(&path).unwrap()),
            _ => _ = run("pg_restore", &copy, &[restoring, &["-e", &path]].concat(), ""),
        }
        assert_eq!(contents(&mut restored), expected, "{dumping:?}");
        copies.push((copy, restored));
    }

    let writes = "INSERT INTO writers (name) VALUES ('Cy');
        INSERT INTO book VALUES (3, '2024-01-01 16:00+00', 6), (3, '2024-01-01 01:00+00', 7);
        INSERT INTO noons DEFAULT VALUES;
        INSERT INTO taps VALUES (4, '2024-01-01 12:10+00'), (5, '2024-01-01 09:00+00')";
    client.run(writes);
    for (_, restored) in &mut copies {
        restored.run(writes);
        restored.fails("INSERT INTO author (handle) VALUES ('')", "23514");
        restored.fails("DELETE FROM taps", "55000");
        assert_eq!(contents(restored), contents(&mut client));
    }
}

#[test]
fn postgres_dump_drops_and_creates_the_database() {
    if !has_programs() {
        return;
    }
    let (original, mut client) = Freshet::start("");
    load(&original, SCHEMA);
    let (dump, _) = run("pg_dump", &original, &["--create", "--clean", "--if-exists"], "");
    let (copy, mut restored) = with_roles_of(&original);
    load(&copy, &dump);
    restored.run("CREATE SCHEMA extra; CREATE TABLE extra.t (id serial); CREATE TABLE stale ()");
    drop(restored);
    load(&copy, &format!("\\connect postgres\n{dump}"));
    assert_eq!(contents(&mut copy.process.connect()), contents(&mut client));
}

#[test]
fn the_database_is_dropped_only_by_its_owner_and_while_nobody_is_in_it() {
    let (server, mut inside) = Freshet::start("CREATE TABLE t (); CREATE USER ada");
    inside.run("ALTER DATABASE freshet SET lock_timeout = '1h'");
    inside.fails("DROP DATABASE freshet", "55006");
    let mut config: postgres::Config = server.process.url.parse().unwrap();
    let mut outside = config.dbname("postgres").connect(postgres::NoTls).unwrap();
    outside.fails("DROP DATABASE freshet", "55006");
    drop(inside);
    outside.fails("DROP DATABASE other", "3D000");
    outside.run("BEGIN");
    outside.fails("DROP DATABASE freshet", "25001");
    outside.run("ROLLBACK");
    outside.run("SET ROLE ada");
    outside.fails("DROP DATABASE freshet", "42501");
    outside.run("RESET ROLE");
    assert_eq!(outside.run("SELECT to_regclass('t')"), "t");
    outside.run("DROP DATABASE freshet");
    let left =
        "SELECT to_regclass('t'), to_regrole('ada'), (SELECT count(*) FROM pg_db_role_setting)";
    assert_eq!(outside.run(left), "NULL ada 0");
}

#[test]
fn postgres_dump_warns_of_what_it_cannot_hold() {
    if !has_programs() {
        return;
    }
    let (server, mut client) = Freshet::start("CREATE TABLE plain (a int)");
    assert_eq!(run("pg_dump", &server, &[], "").1, "");
    let (incoming, outgoing) = (Files::new(), Files::new());
    for statement in [
        "CREATE SECRET token AS 'hidden'",
        &format!("CREATE SOURCE feed (a int) {}", incoming.options("format = 'csv'")),
        &format!("CREATE SINK drain FROM plain {}", outgoing.options("format = 'csv'")),
        "CREATE TABLE events (k int, ts timestamptz, WATERMARK FOR ts AS ts)
            WITH (ttl = '36500 days', ttl_column = ts, retain_history = '1 hour')",
        "CREATE MATERIALIZED VIEW hourly AS
            SELECT window_start, count(*) FROM TUMBLE(events, ts, interval '1 hour') GROUP BY 1
            EMIT ON WINDOW CLOSE",
        "CREATE MATERIALIZED VIEW distinct_ones AS SELECT * FROM deduplicate(plain, value => a)",
        "INSERT INTO events VALUES (1, '2024-01-02')",
        "INSERT INTO events VALUES (2, '2024-01-01')",
    ] {
        client.run(statement);
    }
    let (dump, warnings) = run("pg_dump", &server, &[], "");
    for (what, object) in [
        ("secrets", "token"),
        ("sources", "feed"),
        ("sinks", "drain"),
        ("closed windows", "hourly"),
        ("deduplicate", "distinct_ones"),
        ("history", "events"),
        ("late rows", "events"),
    ] {
        let is_warned = warnings.lines().any(|line| line.contains(what) && line.ends_with(object));
        assert!(is_warned, "{what}: {warnings}");
    }
    assert!(!dump.contains("hidden") && !warnings.contains("hidden"));
}

#[test]
fn an_exported_snapshot_is_read_by_another_session_until_its_transaction_ends() {
    let (server, mut exporter) = Freshet::start("CREATE TABLE t AS SELECT 1 AS a");
    let mut importer = server.process.connect();
    exporter.run(
        "BEGIN ISOLATION LEVEL REPEATABLE READ; INSERT INTO t VALUES (2); CREATE TABLE own ()",
    );
    let import =
        format!("SET TRANSACTION SNAPSHOT '{}'", exporter.run("SELECT pg_export_snapshot()"));
    importer.run("INSERT INTO t VALUES (3)");
    importer.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {import}"));
    assert_eq!(importer.run("SELECT a, to_regclass('own') FROM t"), "1 NULL");
    importer.fails(&import, "25001");
    importer.fails(&format!("ROLLBACK; BEGIN; {import}"), "0A000");
    exporter.run("COMMIT");
    importer.fails(&format!("ROLLBACK; BEGIN ISOLATION LEVEL SERIALIZABLE; {import}"), "42704");
}

#[test]
fn the_one_database_can_be_created_only_while_it_is_empty() {
    let (_server, mut client) = Freshet::start("CREATE ROLE ada");
    client.run("CREATE DATABASE freshet WITH TEMPLATE = template0 ENCODING = 'UTF8'");
    client.fails("CREATE DATABASE freshet LOCALE = 'en_US.UTF-8'", "0A000");
    client.fails("CREATE DATABASE other", "0A000");
    client.fails("ALTER DATABASE freshet OWNER TO ada", "0A000");
    client.run("CREATE TABLE t (ts timestamptz, WATERMARK FOR ts AS ts)");
    client.fails("CREATE DATABASE freshet", "42P04");

    client.run("CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t");
    client.fails("DROP RULE watermark ON t", "2BP01");
    client.run("DROP RULE watermark ON t CASCADE");
    assert_eq!(client.run("TABLE freshet.watermarks"), "");
    client.fails("DROP RULE watermark ON t", "42704");
}
