//! The defaults of settings: `ALTER ROLE`, `ALTER DATABASE` and `ALTER SYSTEM` with `SET`.

use freshet_sql::parameter::{MAX_INTEGER, Quantity, Unit};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::Fixture;

const WORK_MEM: &str = "SELECT setting, source FROM pg_settings WHERE name = 'work_mem'";

#[test]
fn each_scope_overrides_those_before_it_and_survives_a_crash() {
    let mut fixture = Fixture::new("CREATE USER app; CREATE USER other");
    let scopes = [
        ("SYSTEM", "configuration file"),
        ("ROLE ALL", "global"),
        ("DATABASE freshet", "database"),
        ("USER app", "user"),
        ("ROLE app IN DATABASE freshet", "database user"),
    ];
    for (size, (scope, _)) in (100..105).zip(scopes).rev() {
        fixture.client().run(&format!("ALTER {scope} SET work_mem = {size}"));
    }
    fixture = fixture.reopen(1);
    assert_eq!(fixture.client_as("other").run(WORK_MEM), "102 database");
    let stored =
        "SELECT setdatabase <> 0, setrole <> 0, setconfig FROM pg_db_role_setting ORDER BY 3";
    assert_eq!(
        fixture.client().run(stored),
        "f f {work_mem=101}; t f {work_mem=102}; f t {work_mem=103}; t t {work_mem=104}"
    );
    let own = "SELECT rolconfig FROM pg_roles WHERE rolconfig IS NOT NULL";
    assert_eq!(fixture.client().run(own), "{work_mem=103}");
    for (size, (scope, source)) in (100..105).zip(scopes).rev() {
        let mut app = fixture.client_as("app");
        app.run("SET work_mem = '1GB'; RESET work_mem");
        assert_eq!(app.run(WORK_MEM), format!("{size} {source}"));
        fixture.client().run(&format!("ALTER {scope} RESET ALL"));
    }
    fixture.client().run("SELECT pg_reload_conf()");
    assert_eq!(fixture.client_as("app").run(WORK_MEM), "4096 default");
}

#[test]
fn a_reload_reaches_open_sessions_unless_they_override_it() {
    let fixture = Fixture::new("");
    let (mut admin, mut plain, mut own) = (fixture.client(), fixture.client(), fixture.client());
    own.run("SET statement_timeout = '1h'");
    admin.run("ALTER SYSTEM SET statement_timeout = 20000");
    assert_eq!(fixture.client().run("SHOW statement_timeout"), "0");
    admin.run("SELECT pg_reload_conf()");
    assert_eq!(plain.run("SHOW statement_timeout"), "20s");
    assert_eq!(own.run("SHOW statement_timeout"), "1h");
    assert_eq!(own.run("RESET ALL; SHOW statement_timeout"), "20s");
    admin.fails("BEGIN; ALTER SYSTEM RESET ALL", "25001");
}

#[test]
fn defaults_take_effect_and_can_always_be_undone() {
    let fixture = Fixture::new(
        "CREATE TABLE t (a int); CREATE USER app; CREATE ROLE staff; GRANT staff TO app",
    );
    let mut admin = fixture.client();
    admin.run("SET TIME ZONE 'Asia/Tokyo'; ALTER ROLE app SET timezone FROM CURRENT");
    admin.run("ALTER ROLE app SET role = staff; ALTER ROLE app SET statement_timeout = '1s'");
    admin.run("BEGIN; ALTER ROLE app RESET ALL; ROLLBACK");
    let mut app = fixture.client_as("app");
    app.fails("SELECT pg_sleep(60)", "57014");
    for statement in ["SET ROLE NONE", "DISCARD ALL", "SET statement_timeout = 0"] {
        app.run(statement);
    }
    assert_eq!(app.run("SELECT current_user, current_setting('timezone')"), "staff Asia/Tokyo");

    admin.run("DROP ROLE staff");
    let mut app = fixture.client_as("app");
    assert_eq!(app.0.take_notices().len(), 1);
    assert_eq!(app.run("SET statement_timeout = 0; SELECT current_user"), "app");

    admin.run("ALTER SYSTEM SET default_transaction_read_only = on");
    admin.run("SELECT pg_reload_conf()");
    admin.fails("INSERT INTO t VALUES (1)", "25006");
    fixture.client_as("").run("INSERT INTO t VALUES (1)");
    admin.run("ALTER SYSTEM RESET default_transaction_read_only");
    admin.run("SELECT pg_reload_conf()");
    admin.run("INSERT INTO t VALUES (1)");
}

#[test]
fn a_role_changes_only_its_own_defaults_and_only_what_it_may_set() {
    let fixture = Fixture::new(
        "CREATE USER app; CREATE USER other; ALTER ROLE app SET log_statement = 'all';
        ALTER ROLE app SET app.tenant = 7",
    );
    let mut app = fixture.client_as("app");
    for denied in [
        "ALTER ROLE other SET work_mem = 100",
        "ALTER ROLE ALL SET work_mem = 100",
        "ALTER DATABASE freshet SET work_mem = 100",
        "ALTER SYSTEM SET work_mem = 100",
        "ALTER ROLE app SET app.tenant = 8",
        "ALTER ROLE app RESET log_statement",
        "SET log_statement = none",
        "SELECT pg_reload_conf()",
    ] {
        app.fails(denied, "42501");
    }
    app.run(
        "ALTER ROLE CURRENT_USER SET search_path = a, \"B\"; ALTER ROLE app SET role = freshet",
    );
    let shown =
        "SELECT current_user, current_setting('search_path'), current_setting('log_statement')";
    assert_eq!(fixture.client_as("app").run(shown), "app a, \"B\" all");
    app.run("ALTER ROLE app RESET ALL");
    assert_eq!(
        app.run("SELECT setconfig FROM pg_db_role_setting"),
        "{log_statement=all,app.tenant=7}"
    );

    let mut admin = fixture.client();
    admin.fails("ALTER ROLE app SET work_mem = 1", "22023");
    admin.fails("ALTER ROLE app SET nothing = 1", "42704");
    admin.fails("ALTER ROLE app SET shared_buffers = '1GB'", "55P02");
    admin.fails("ALTER SYSTEM SET role = app", "55P02");
    admin.fails("ALTER SYSTEM SET fsync = off", "0A000");
    admin.fails("ALTER DATABASE shop SET work_mem = 100", "3D000");
}

#[test]
fn every_default_is_a_value_that_its_setting_takes() {
    let fixture = Fixture::new("");
    let changed = fixture.client().run(
        "SELECT count(*) > 100, string_agg(name, ' ') FILTER (WHERE before <> set_config(name, setting, true))
        FROM (SELECT *, current_setting(name) AS before FROM pg_settings
            WHERE context IN ('user', 'superuser') AND source = 'default') s",
    );
    assert_eq!(changed, "t NULL");
}

#[test]
fn the_limit_of_connections_is_the_one_that_is_shown() {
    let fixture = Fixture::new("");
    let shown = fixture.client().run("SHOW max_connections");
    assert_eq!(shown, freshet_server::MAX_CONNECTIONS.to_string());
}

#[test]
fn a_quantity_reads_back_as_it_was_printed() {
    let mut random = StdRng::seed_from_u64(1);
    for unit in
        [Unit::NONE, Unit::BYTES, Unit::PAGES, Unit::MEGABYTES, Unit::MILLISECONDS, Unit::SECONDS]
    {
        let quantity = Quantity::integer(-1.0, MAX_INTEGER).of(unit);
        for _ in 0..2000 {
            let scale = [1, 60, 1000, 1024, 60_000, 1 << 20][random.random_range(0..6)];
            let value = f64::from(random.random_range(-1..2000) * scale);
            assert_eq!(
                quantity.parse(&quantity.print(value)),
                Some(value),
                "{}",
                quantity.print(value)
            );
        }
    }
}
