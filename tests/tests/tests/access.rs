//! Passwords and privileges.

use postgres::{Client, Config, NoTls};

use crate::support::{Freshet, Process, Sql, serving};

fn log_in(process: &Process, user: &str, password: &str) -> Result<Client, String> {
    let mut config: Config = process.url.parse().unwrap();
    config
        .user(user)
        .password(password)
        .connect(NoTls)
        .map_err(|error| error.code().unwrap().code().to_owned())
}

#[test]
fn once_the_superuser_has_a_password_everybody_needs_one() {
    let folder = tempfile::tempdir().unwrap();
    let mut process =
        Process::spawn(serving(folder.path()).env("FRESHET_PASSWORD", "first secret"));
    let mut admin = log_in(&process, "freshet", "first secret").unwrap();
    admin.run(
        "CREATE USER dash PASSWORD 'pässword'; CREATE USER bare; CREATE ROLE team PASSWORD 'x'",
    );
    assert_eq!(admin.run("SELECT DISTINCT rolpassword FROM pg_roles"), "********");
    process.stop(libc::SIGKILL);
    let process = Process::spawn(&mut serving(folder.path()));
    let mut dash = log_in(&process, "dash", "pässword").unwrap();
    for (user, password, code) in [
        ("freshet", "wrong", "28P01"),
        ("nobody", "first secret", "28P01"),
        ("bare", "x", "28P01"),
        ("team", "x", "28000"),
    ] {
        assert_eq!(log_in(&process, user, password).err().as_deref(), Some(code), "{user}");
    }
    assert_eq!(dash.run("SELECT current_user, current_setting('is_superuser')"), "dash off");
}

#[test]
fn a_dashboard_reads_one_view_and_nothing_else() {
    let (freshet, mut admin) = Freshet::start(
        "CREATE TABLE pay (id serial, n int) WITH (retain_history = '1 day'); INSERT INTO pay (n) VALUES (5);
         CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM pay; CREATE MATERIALIZED VIEW each AS TABLE pay;
         CREATE VIEW plain AS TABLE pay; CREATE USER dash; GRANT SELECT ON total TO dash",
    );
    let mut dash = log_in(&freshet.process, "dash", "").unwrap();
    for refused in [
        "TABLE pay",
        "TABLE each",
        "TABLE plain",
        "SELECT (SELECT max(n) FROM pay) FROM total",
        "CREATE TEMP VIEW mine AS TABLE pay; TABLE mine",
        "COPY pay TO STDOUT",
        "COPY (TABLE each) TO STDOUT",
        "COPY pay FROM STDIN",
        "SUBSCRIBE each",
        "COPY (SUBSCRIBE pay) TO STDOUT",
        "SELECT * FROM pay FOR SYSTEM_VERSION AS OF 1",
        "EXPLAIN MATERIALIZED VIEW each",
        "VERIFY MATERIALIZED VIEW total",
        "INSERT INTO pay DEFAULT VALUES",
        "UPDATE pay SET n = 0",
        "DELETE FROM pay",
        "TRUNCATE pay",
        "SELECT nextval('pay_id_seq')",
        "DROP MATERIALIZED VIEW total",
        "ALTER TABLE pay ADD x int",
        "CREATE TABLE t ()",
        "CREATE SCHEMA s",
        "CREATE USER other",
        "ALTER ROLE dash SUPERUSER",
        "ALTER ROLE freshet PASSWORD 'x'",
        "GRANT SELECT ON pay TO dash",
        "GRANT freshet TO dash",
        "SET ROLE freshet",
        "SET SESSION AUTHORIZATION freshet",
        "SELECT set_config('role', 'freshet', false)",
    ] {
        dash.fails(refused, "42501");
    }
    assert_eq!(dash.run("TABLE total"), "5");
    dash.run("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE total; FETCH ALL c");
    let prepared = dash.prepare("TABLE total").unwrap();
    admin.run("REVOKE SELECT ON total FROM dash; GRANT SELECT ON plain TO dash");
    dash.fails("FETCH ALL c", "42501");
    assert_eq!(dash.run("ROLLBACK; TABLE plain"), "1 5");
    assert_eq!(dash.query(&prepared, &[]).unwrap_err().code().unwrap().code(), "42501");
}

#[test]
fn a_view_shows_no_more_than_its_owner_may_read() {
    let (freshet, mut admin) = Freshet::start(
        "CREATE TABLE pay (n int); CREATE USER dash; GRANT SELECT ON pay TO dash; GRANT CREATE ON SCHEMA public TO dash",
    );
    let mut dash = log_in(&freshet.process, "dash", "").unwrap();
    dash.run("CREATE VIEW plain AS TABLE pay; CREATE MATERIALIZED VIEW live AS TABLE plain");
    admin.run("REVOKE SELECT ON pay FROM dash");
    for refused in ["TABLE plain", "TABLE live", "SUBSCRIBE live"] {
        dash.fails(refused, "42501");
    }
}

#[test]
fn an_idle_transaction_is_ended_and_frees_its_rows() {
    let (freshet, mut other) = Freshet::start("CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
    let mut idle = freshet.process.connect();
    idle.run("SET idle_in_transaction_session_timeout = '200ms'; BEGIN; UPDATE t SET n = 5");
    assert_eq!(other.run("UPDATE t SET n = n + 1 RETURNING n"), "2");
    assert!(idle.simple_query("COMMIT").is_err());
}
