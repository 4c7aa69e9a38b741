//! Ending sessions from outside, clients that leave or stall, and the limits on connections.

use postgres::{Client, NoTls};

use crate::support::{Freshet, Sql, Wire, eventually};

const SETUP: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
const OTHERS: &str = "FROM pg_stat_activity WHERE pid <> pg_backend_pid()";
/// Its rows fill any socket's buffers.
const FLOOD: &str = "SELECT repeat('x', 1000) FROM generate_series(1, 1000000000)";

fn sent(freshet: &Freshet, sql: &str) -> Wire {
    let mut wire = Wire::connect(&freshet.process);
    wire.send(b'Q', format!("{sql}\0").as_bytes());
    wire
}

/// The client, or the SQLSTATE with which it was refused.
fn connect(freshet: &Freshet, user: &str) -> Result<Client, String> {
    let url = freshet.process.url.replace("//freshet@", &format!("//{user}@"));
    Client::connect(&url, NoTls).map_err(|error| error.code().unwrap().code().to_owned())
}

#[test]
fn any_session_can_be_terminated() {
    let (freshet, mut admin) = Freshet::start(SETUP);
    for doing in ["", "SELECT pg_sleep(100000)", "SUBSCRIBE t", "COPY t FROM STDIN", FLOOD] {
        let mut wire = sent(&freshet, &format!("BEGIN; DELETE FROM t; {doing}"));
        let last = if doing.is_empty() { "DELETE FROM t" } else { doing };
        admin.reaches(&format!("SELECT query {OTHERS}"), last);
        assert_eq!(admin.run(&format!("SELECT pg_terminate_backend(pid, 60000) {OTHERS}")), "t");
        assert_eq!(admin.run("SELECT id FROM t FOR UPDATE NOWAIT"), "1");
        if doing != FLOOD {
            let error = wire.read_until(b'E');
            assert!(error.contains("FATAL") && error.contains("57P01"), "{doing}: {error}");
        }
    }
    assert_eq!(admin.run("SELECT pg_terminate_backend(-1)"), "f");
    admin.fails("SELECT pg_terminate_backend(1, -1)", "22003");
    let mut own = sent(&freshet, "DELETE FROM t; SELECT pg_terminate_backend(pg_backend_pid())");
    assert!(own.read_until(b'E').contains("57P01"));
    assert_eq!(admin.run("TABLE t"), "1");
}

#[test]
fn a_role_terminates_only_the_sessions_of_its_roles() {
    let (freshet, _admin) = Freshet::start("CREATE USER ann; CREATE USER bob IN ROLE ann, freshet");
    let [mut ann, mut bob] = ["ann", "bob"].map(|user| connect(&freshet, user).unwrap());
    let end =
        |user| format!("SELECT pg_terminate_backend(pid, 60000) {OTHERS} AND usename = '{user}'");
    ann.fails(&end("bob"), "42501");
    bob.fails(&end("freshet"), "42501");
    assert_eq!(bob.run(&end("ann")), "t");
    assert!(ann.simple_query("SELECT 1").is_err());
}

#[test]
fn a_statement_ends_when_its_client_leaves() {
    let (freshet, mut admin) = Freshet::start(SETUP);
    admin.run("SELECT pg_advisory_lock(1)");
    let statements = [
        "SELECT pg_sleep(100000)",
        "SELECT pg_advisory_lock(1)",
        "INSERT INTO t SELECT count(*) FROM generate_series(1, 1000000000000)",
    ];
    for (at, statement) in statements.into_iter().enumerate() {
        let mut wire = sent(&freshet, statement);
        admin.reaches(&format!("SELECT state {OTHERS}"), "active");
        if at > 0 {
            wire.send(b'X', b"");
        }
        drop(wire);
        admin.reaches(&format!("SELECT count(*) {OTHERS}"), "0");
    }
    assert_eq!(admin.run("TABLE t"), "1");
}

#[test]
fn a_statement_times_out_while_its_client_does_not_read_or_send() {
    let (freshet, mut admin) = Freshet::start(SETUP);
    for statement in [FLOOD, "COPY t FROM STDIN"] {
        let mut wire = sent(&freshet, "SET statement_timeout = 1000; BEGIN; DELETE FROM t");
        wire.read_until(b'Z');
        wire.send(b'Q', format!("{statement}\0").as_bytes());
        admin.run("SET lock_timeout = '1 min'; SELECT FROM t FOR UPDATE");
        assert!(wire.read_until(b'E').contains("57014"), "{statement}");
        assert_eq!(wire.read_until(b'Z'), "E");
    }
}

#[test]
fn a_role_has_no_more_connections_than_its_limit() {
    let (freshet, mut admin) = Freshet::start("CREATE USER ann CONNECTION LIMIT 1");
    let limit = "SELECT rolconnlimit FROM pg_roles WHERE rolname = 'ann'";
    let mut ann = connect(&freshet, "ann").unwrap();
    assert_eq!(connect(&freshet, "ann").err().unwrap(), "53300");
    assert_eq!(ann.run(limit), "1");
    ann.fails("ALTER ROLE ann CONNECTION LIMIT -1", "42501");
    admin.fails("ALTER ROLE ann CONNECTION LIMIT -2", "22023");
    drop(ann);
    eventually(|| connect(&freshet, "ann").err().unwrap_or_default(), "");
    admin.run("ALTER ROLE ann CONNECTION LIMIT 0; ALTER ROLE freshet CONNECTION LIMIT 0");
    assert!(connect(&freshet, "ann").is_err() && connect(&freshet, "freshet").is_ok());
    admin.run("ALTER ROLE ann CONNECTION LIMIT -1");
    assert_eq!(connect(&freshet, "ann").unwrap().run(limit), "-1");
}

#[test]
fn beyond_the_limit_of_the_database_only_superusers_connect() {
    let (freshet, mut admin) =
        Freshet::start("CREATE USER ann; ALTER DATABASE freshet CONNECTION LIMIT 2");
    let mut ann = connect(&freshet, "ann").unwrap();
    assert_eq!(connect(&freshet, "ann").err().unwrap(), "53300");
    assert!(connect(&freshet, "freshet").is_ok());
    assert_eq!(ann.run("SELECT datconnlimit FROM pg_database"), "2");
    ann.fails("ALTER DATABASE freshet CONNECTION LIMIT 3", "42501");
    admin.fails("ALTER DATABASE other CONNECTION LIMIT 3", "3D000");
    admin.run("ALTER DATABASE freshet WITH CONNECTION LIMIT = -1");
    assert!(connect(&freshet, "ann").is_ok());
}

#[test]
fn the_last_connections_are_kept_for_superusers() {
    let (freshet, _admin) = Freshet::start("CREATE USER ann");
    let _crowd: Vec<_> = (1..496).map(|_| Wire::connect(&freshet.process)).collect();
    let _last = connect(&freshet, "ann").unwrap();
    assert_eq!(connect(&freshet, "ann").err().unwrap(), "53300");
    let _reserved = [(); 3].map(|()| connect(&freshet, "freshet").unwrap());
    assert_eq!(connect(&freshet, "freshet").err().unwrap(), "53300");
}

#[test]
#[cfg(target_os = "linux")]
fn connections_have_a_keepalive_timer() {
    let (freshet, _client) = Freshet::start("");
    let port: u16 = freshet.process.address().rsplit(':').next().unwrap().parse().unwrap();
    let timers = || {
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let sockets = sockets.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let own = sockets.filter(|it| it[1].ends_with(&format!(":{port:04X}")) && it[3] == "01");
        own.map(|fields| fields[5][..2].to_owned()).collect()
    };
    eventually(timers, "02");
}

#[test]
fn a_statement_times_out_while_another_system_does_not_answer() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let (_freshet, mut client) = Freshet::start("SET statement_timeout = 200");
    let source = format!(
        "CREATE SOURCE s WITH (connector = 'postgres', dsn = 'postgresql://u@{address}/d', table = 't')"
    );
    client.fails(&source, "57014");
    client.run(&format!(
        "SET statement_timeout = 0;
        CREATE MODEL m WITH (provider = 'openai', url = 'http://{address}', model = 'm');
        SET statement_timeout = 200"
    ));
    client.fails("SELECT llm('m', 'anybody there?')", "57014");
}

#[test]
#[cfg(target_os = "linux")]
fn an_idle_connection_takes_little_memory_whatever_it_has_carried() {
    let (freshet, _admin) = Freshet::start(SETUP);
    let before = freshet.process.heap_kib();
    let mut clients: Vec<_> = (0..200).map(|_| connect(&freshet, "freshet").unwrap()).collect();
    // The stacks of a build without optimisation are more than twice as deep.
    let limit = before + clients.len() * if cfg!(debug_assertions) { 384 } else { 256 };
    for client in &mut clients {
        assert_eq!(client.run("TABLE t"), "1");
    }
    assert!(freshet.process.heap_kib() <= limit);
    let long = "x".repeat(2 << 20);
    for client in clients.iter_mut().step_by(8) {
        assert_eq!(client.query_one("SELECT $1::text", &[&long]).unwrap().get::<_, &str>(0), long);
    }
    eventually(
        || format!("{} KiB too many", freshet.process.heap_kib().saturating_sub(limit)),
        "0 KiB too many",
    );
}

#[test]
fn activity_shows_the_text_of_each_client_that_shares_a_plan() {
    let (freshet, mut admin) = Freshet::start(SETUP);
    admin.run("SELECT id FROM t WHERE id = 1");
    let _wire = sent(&freshet, " SELECT id FROM t WHERE id = 12345;");
    admin.reaches(&format!("SELECT query {OTHERS}"), "SELECT id FROM t WHERE id = 12345");
}
