//! The binary as a child process, and its answers as text.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use postgres::error::DbError;
use postgres::{Client, NoTls, SimpleQueryMessage};
use tempfile::TempDir;

pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_freshet-under-test"));
    command.env_clear().env("FRESHET_HTTP", "127.0.0.1:0").env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

pub fn serving(folder: &Path) -> Command {
    let mut command = command();
    command.arg("--data").arg(folder).args(["--listen", "127.0.0.1:0"]);
    command
}

/// The one line, beside its log, with which a command must fail.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    let lines = error.lines().filter(|line| !line.contains(" INFO ") && !line.contains(" WARN "));
    assert_eq!((output.status.code(), lines.count()), (Some(1), 1), "{error}");
    error
}

#[track_caller]
pub fn assert_refused(command: &mut Command, cause: &str) {
    let error = refusal(command);
    assert!(error.contains(cause), "{error}");
}

pub struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
    pub url: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Process {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let mut lines = (&mut output).lines().map(Result::unwrap);
        let url = lines.find_map(|line| Some(line.trim().strip_prefix("psql ")?.to_owned()));
        Process { child, output, url: url.expect("the line that connects") }
    }

    /// Its resident memory, apart from files.
    #[cfg(target_os = "linux")]
    pub fn heap_kib(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let (_, figure) = status.split_once("RssAnon:").unwrap();
        figure.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// The line of the greeting that follows the one that connects.
    pub fn console_line(&mut self) -> String {
        (&mut self.output).lines().map(Result::unwrap).find(|line| !line.is_empty()).unwrap()
    }

    pub fn connect(&self) -> Client {
        Client::connect(&self.url, NoTls).unwrap()
    }

    #[cfg(target_os = "linux")]
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn address(&self) -> &str {
        self.url.split(['@', '/']).nth(3).unwrap()
    }

    /// The process runs again only after `work`.
    pub fn while_stopped(&self, work: impl FnOnce()) {
        let pid = self.child.id() as i32;
        // SAFETY: the process is our child, and is waited for only until it has stopped.
        unsafe {
            libc::kill(pid, libc::SIGSTOP);
            libc::waitpid(pid, std::ptr::null_mut(), libc::WUNTRACED);
        }
        work();
        // SAFETY: it is still our child.
        unsafe { libc::kill(pid, libc::SIGCONT) };
    }

    /// Waits for it to end by itself.
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually(|| self.child.try_wait().unwrap().is_some().to_string(), "true");
        self.child.wait().unwrap().code()
    }

    pub fn stop(&mut self, signal: i32) -> ExitStatus {
        if self.child.try_wait().unwrap().is_none() {
            // SAFETY: the process is our child, and has not been waited for.
            unsafe { libc::kill(self.child.id() as i32, signal) };
        }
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
    /// Waits for a query to give these rows.
    fn reaches(&mut self, sql: &str, expected: &str);
    /// `VERIFY` succeeds whatever it finds, and gives the differences as rows.
    fn verify(&mut self, view: &str);
}

fn shown(messages: &[SimpleQueryMessage]) -> String {
    let rows = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => Some(
            (0..row.len()).map(|at| row.get(at).unwrap_or("NULL")).collect::<Vec<_>>().join(" "),
        ),
        _ => None,
    });
    rows.collect::<Vec<_>>().join("; ")
}

impl Sql for Client {
    #[track_caller]
    fn run(&mut self, sql: &str) -> String {
        let messages = self.simple_query(sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"));
        shown(&messages)
    }

    #[track_caller]
    fn fails(&mut self, sql: &str, code: &str) -> DbError {
        let shown = &sql[..sql.floor_char_boundary(200)];
        let error = self.simple_query(sql).map(drop).expect_err(shown);
        let error = error.as_db_error().unwrap_or_else(|| panic!("{shown}: {error:?}"));
        assert_eq!(error.code().code(), code, "{shown}: {error}");
        error.clone()
    }

    #[track_caller]
    fn reaches(&mut self, sql: &str, expected: &str) {
        // A source fails its reads until it has read the record that was mended.
        let read = || match self.simple_query(sql) {
            Ok(messages) => shown(&messages),
            Err(error) => format!("{sql}: {error:?}"),
        };
        eventually(read, expected);
    }

    #[track_caller]
    fn verify(&mut self, view: &str) {
        assert_eq!(self.run(&format!("VERIFY MATERIALIZED VIEW {view}")), "", "{view}");
    }
}

#[track_caller]
pub fn eventually(mut read: impl FnMut() -> String, expected: &str) {
    let (started, mut found) = (Instant::now(), read());
    while found != expected && started.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(10));
        found = read();
    }
    assert_eq!(found, expected);
}

/// Tells the threads of a scope to end. A failed assertion does so too, and cannot hang the test.
pub struct SetOnDrop<'a>(pub &'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// A folder for a source to follow, or for a sink to fill.
pub struct Files(pub TempDir);

impl AsRef<Path> for Files {
    fn as_ref(&self) -> &Path {
        self.0.path()
    }
}

/// The lines of all the CSV files that a sink has written, in order, from their `_diff` on.
pub fn written(folder: impl AsRef<Path>) -> String {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "csv"));
    paths.sort();
    let texts: Vec<_> = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let lines = texts.iter().flat_map(|text| text.lines().skip(1));
    lines.map(|line| line.splitn(3, ',').last().unwrap()).collect::<Vec<_>>().join(" ")
}

impl Files {
    pub fn new() -> Files {
        Files(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The file appears whole.
    pub fn save(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(".draft"), contents).unwrap();
        fs::rename(self.path(".draft"), self.path(name)).unwrap();
    }

    pub fn append(&self, name: &str, text: &str) {
        let mut file = fs::File::options().append(true).open(self.path(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    pub fn options(&self, more: &str) -> String {
        format!("WITH (connector = 'fs', path = '{}', {more})", self.0.path().display())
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
