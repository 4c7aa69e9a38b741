//! Other users of the machine, and the log of failed logins. Only root can act as another user, so
//! the tests that do so pass without running for anybody else.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use postgres::error::DbError;
use postgres::{Client, Config, NoTls};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Process, Sql, command, eventually};

const OWNER: u32 = 60_001;
const STRANGER: u32 = 60_002;

struct Server {
    process: Process,
    sql: String,
    http: String,
    folder: TempDir,
}

impl Server {
    /// Both ports are on `host`.
    fn start(mut command: Command, host: &str) -> Server {
        let (folder, any_port) = (tempfile::tempdir().unwrap(), &format!("{host}:0"));
        if is_root() {
            std::os::unix::fs::chown(&folder, Some(OWNER), None).unwrap();
        }
        command.env("FRESHET_DATA", folder.path().join("data")).current_dir(&folder);
        command.args(["--listen", any_port, "--http", any_port]);
        let mut process =
            Process::spawn(command.stderr(File::create(folder.path().join("log")).unwrap()));
        let http = process.console_line().split_once("http://").unwrap().1.to_owned();
        Server { sql: process.address().to_owned(), process, http, folder }
    }

    fn log_in(&self, user: &str, password: &str) -> Result<Client, Box<DbError>> {
        let mut config: Config = format!("postgresql://{}/freshet", self.sql).parse().unwrap();
        let outcome = config.user(user).password(password).connect(NoTls);
        outcome.map_err(|error| Box::new(error.as_db_error().unwrap().clone()))
    }

    /// Sends `SELECT 1`, or asks for the metrics, and gives the status and the body.
    fn ask(&self, path: &str, credentials: Option<&str>) -> (u16, String) {
        let (mut stream, mut text) = (self.request(path, credentials, "SELECT 1"), String::new());
        stream.read_to_string(&mut text).unwrap();
        (text[9..12].parse().unwrap(), text.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    fn request(&self, path: &str, credentials: Option<&str>, sql: &str) -> TcpStream {
        let (method, body) = (if path == "/sql" { "POST" } else { "GET" }, json!({ "sql": sql }));
        let signed = credentials
            .map(|it| format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(it)))
            .unwrap_or_default();
        let request = format!(
            "{method} {path} HTTP/1.1\r\nHost: localhost\r\n{signed}\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.to_string().len()
        );
        let mut stream = TcpStream::connect(&self.http).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn failures(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
        log.lines().filter(|line| line.contains("login failed")).map(str::to_owned).collect()
    }

    #[track_caller]
    fn admits(&self) {
        assert_eq!(self.log_in("freshet", "").unwrap().run("SELECT 1"), "1");
        assert_eq!(["/sql", "/metrics"].map(|path| self.ask(path, None).0), [200, 200]);
    }

    #[track_caller]
    fn refuses(&self, user: &str) {
        let error = self.log_in(user, "guess").err().unwrap();
        assert_eq!(error.code().code(), "28000");
        assert!(error.hint().unwrap().contains("FRESHET_PASSWORD"));
        for path in ["/sql", "/metrics"] {
            for credentials in [None, Some(format!("{user}:guess").as_str())] {
                let (status, why) = self.ask(path, credentials);
                assert!(status == 401 && why.contains("FRESHET_PASSWORD"), "{status} {why}");
            }
        }
    }
}

fn is_root() -> bool {
    // SAFETY: the call has no arguments, and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

/// The sockets that `work` opens belong to this user.
fn as_user<T: Send>(user: u32, work: impl FnOnce() -> T + Send) -> T {
    let work = || {
        // SAFETY: the call takes no pointer, and changes only this thread.
        unsafe { libc::setfsuid(user) };
        work()
    };
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

#[test]
fn without_a_password_only_the_servers_user_and_root_are_let_in() {
    if !is_root() {
        return;
    }
    // Through a descriptor, since the build's folder may be closed to other users.
    let binary = File::open(command().get_program()).unwrap();
    for host in ["127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"] {
        if TcpListener::bind(format!("{host}:0")).is_err() {
            continue;
        }
        let mut command = Command::new(format!("/proc/self/fd/{}", binary.as_raw_fd()));
        command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").uid(OWNER).gid(OWNER);
        let mut server = Server::start(command, host);
        // Then the same ports, from a socket of IPv4.
        for _ in 0..1 + usize::from(host.contains("ffff")) {
            server.admits();
            as_user(OWNER, || server.admits());
            as_user(STRANGER, || server.refuses("freshet"));
            server.sql = server.sql.replace(host, "127.0.0.1");
            server.http = server.http.replace(host, "127.0.0.1");
        }
    }
}

#[test]
fn a_stranger_needs_a_role_that_has_a_password() {
    if !is_root() {
        return;
    }
    let server = Server::start(command(), "127.0.0.1");
    let mut owner = server.process.connect();
    owner.run("CREATE USER bare; CREATE USER ann PASSWORD 'sesame'");
    as_user(STRANGER, || {
        server.refuses("bare");
        server.refuses("unknown");
        assert_eq!(server.log_in("ann", "guess").err().unwrap().code().code(), "28P01");
        assert_eq!(server.log_in("ann", "sesame").unwrap().run("SELECT current_user"), "ann");
        let statuses = ["ann:guess", "ann:sesame"].map(|it| server.ask("/metrics", Some(it)).0);
        assert_eq!(statuses, [401, 200]);
        assert_eq!(server.ask("/readyz", None).0, 200);
    });
    owner.run("ALTER ROLE freshet PASSWORD 'root'");
    as_user(STRANGER, || assert!(server.log_in("freshet", "root").is_ok()));
    owner.run("ALTER ROLE freshet PASSWORD NULL");
    as_user(STRANGER, || server.refuses("freshet"));
}

#[test]
fn the_demo_refuses_strangers_too() {
    if !is_root() {
        return;
    }
    let mut demo = command();
    demo.arg("demo");
    let mut server = Server::start(demo, "127.0.0.1");
    server.admits();
    as_user(STRANGER, || server.refuses("freshet"));
    assert!(server.process.stop(libc::SIGTERM).success());
}

/// The system shows such a socket as root's.
#[test]
fn a_client_that_has_closed_its_socket_is_nobody() {
    let server = Server::start(command(), "127.0.0.1");
    let mut owner = server.process.connect();
    server.process.while_stopped(|| {
        drop(server.request("/sql", None, "CREATE TABLE t ()"));
        let mut stream = TcpStream::connect(&server.sql).unwrap();
        stream.write_all(b"\0\0\0\x16\0\x03\0\0user\0freshet\0\0").unwrap();
        stream.write_all(b"Q\0\0\0\x16CREATE TABLE t ()\0").unwrap();
    });
    eventually(|| server.failures().len().to_string(), "2");
    owner.fails("TABLE t", "42P01");
}

#[test]
fn failed_logins_are_logged_each_in_one_line_and_without_the_password() {
    let forged = "x\"\r\n2026-01-01T00.00.00Z  WARN login failed \u{1b}[0m";
    for format in ["text", "json"] {
        let mut command = command();
        command.env("FRESHET_PASSWORD", "hush right").args(["--log-format", format]);
        let server = Server::start(command, "127.0.0.1");
        server.log_in("freshet", "hush right").unwrap().run("CREATE ROLE team PASSWORD 'hush'");
        assert_eq!(server.ask("/metrics", None).0, 401);
        assert_eq!(server.ask("/metrics", Some("freshet:hush right")).0, 200);
        assert_eq!(server.failures(), [""; 0]);

        for user in ["freshet", "team", forged, &"long".repeat(2000)] {
            assert!(server.log_in(user, "hush").is_err());
            assert_ne!(server.ask("/sql", Some(&format!("{user}:hush"))).0, 200);
        }
        assert_eq!(server.ask("/sql", Some("hush")).0, 401);
        let failures = server.failures();
        assert_eq!(failures.len(), 9, "{failures:?}");
        for line in &failures {
            assert!(!line.contains("hush") && !line.contains(char::is_control), "{line}");
            assert!(line.contains("127.0.0.1") && line.len() < 1000, "{line}");
        }
        if format == "json" {
            let event = |at: usize| serde_json::from_str::<Value>(&failures[at]).unwrap();
            assert_eq!([&event(0)["protocol"], &event(1)["protocol"]], ["sql", "http"]);
            assert_eq!([&event(4)["user"], &event(5)["user"]], [forged, forged]);
            assert_eq!(event(2)["reason"], "role \"team\" is not permitted to log in");
        }
    }
}
