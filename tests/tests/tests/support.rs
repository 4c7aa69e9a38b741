//! The binary as a child process, and its answers as text.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

use postgres::error::DbError;
use postgres::{Client, NoTls, SimpleQueryMessage};
use tempfile::TempDir;

pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_freshet-under-test"));
    command.env_clear();
    command
}

pub fn serving(folder: &Path) -> Command {
    let mut command = command();
    command.arg("--data").arg(folder).args(["--listen", "127.0.0.1:0"]);
    command
}

pub struct Process {
    child: Child,
    _output: BufReader<ChildStdout>,
    pub url: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Process {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let mut lines = (&mut output).lines().map(Result::unwrap);
        let url = lines.find_map(|line| Some(line.trim().strip_prefix("psql ")?.to_owned()));
        Process { child, _output: output, url: url.expect("the line that connects") }
    }

    pub fn connect(&self) -> Client {
        Client::connect(&self.url, NoTls).unwrap()
    }

    pub fn address(&self) -> &str {
        self.url.split(['@', '/']).nth(3).unwrap()
    }

    pub fn stop(&mut self, signal: i32) -> ExitStatus {
        // SAFETY: the process is our child, and has not been waited for.
        unsafe { libc::kill(self.child.id() as i32, signal) };
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Freshet {
    pub process: Process,
    pub folder: TempDir,
}

impl Freshet {
    pub fn start(setup: &str) -> (Freshet, Client) {
        let freshet = Freshet::open(tempfile::tempdir().unwrap());
        let mut client = freshet.process.connect();
        client.run(setup);
        (freshet, client)
    }

    pub fn open(folder: TempDir) -> Freshet {
        Freshet { process: Process::spawn(&mut serving(folder.path())), folder }
    }

    /// Kills the server with SIGKILL, and starts it again.
    pub fn crash(&mut self, workers: usize) -> Client {
        self.process.stop(libc::SIGKILL);
        let mut command = serving(self.folder.path());
        self.process = Process::spawn(command.args(["--workers", &workers.to_string()]));
        self.process.connect()
    }
}

pub trait Sql {
    /// The rows, as `1 a; 2 b`.
    fn run(&mut self, sql: &str) -> String;
    fn fails(&mut self, sql: &str, code: &str) -> DbError;
}

impl Sql for Client {
    #[track_caller]
    fn run(&mut self, sql: &str) -> String {
        let messages = self.simple_query(sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"));
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(
                (0..row.len())
                    .map(|at| row.get(at).unwrap_or("NULL"))
                    .collect::<Vec<_>>()
                    .join(" "),
            ),
            _ => None,
        });
        rows.collect::<Vec<_>>().join("; ")
    }

    #[track_caller]
    fn fails(&mut self, sql: &str, code: &str) -> DbError {
        let shown = &sql[..sql.floor_char_boundary(200)];
        let error = self.simple_query(sql).map(drop).expect_err(shown);
        let error = error.as_db_error().unwrap_or_else(|| panic!("{shown}: {error:?}"));
        assert_eq!(error.code().code(), code, "{shown}: {error}");
        error.clone()
    }
}

/// A connection that sends messages as they are given.
pub struct Wire(TcpStream);

impl Wire {
    pub fn connect(process: &Process) -> Wire {
        let mut wire = Wire(TcpStream::connect(process.address()).unwrap());
        wire.send_body(b"\0\x03\0\0user\0freshet\0\0");
        wire.read_until(b'Z');
        wire
    }

    pub fn send(&mut self, kind: u8, body: &[u8]) {
        self.0.write_all(&[kind]).unwrap();
        self.send_body(body);
    }

    fn send_body(&mut self, body: &[u8]) {
        self.0.write_all(&[&(body.len() as u32 + 4).to_be_bytes(), body].concat()).unwrap();
    }

    /// The body of the next message of this kind.
    pub fn read_until(&mut self, kind: u8) -> String {
        loop {
            let mut header = [0; 5];
            self.0.read_exact(&mut header).unwrap();
            let [found, length @ ..] = header;
            let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
            self.0.read_exact(&mut body).unwrap();
            if found == kind {
                return String::from_utf8_lossy(&body).into();
            }
        }
    }
}
