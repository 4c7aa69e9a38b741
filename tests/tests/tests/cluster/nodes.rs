//! The processes of a cluster on this machine.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use postgres::Client;
use tempfile::TempDir;

use crate::support::{Process, Sql, serving};

pub const SECRET: &str = "sixteen letters or more";

pub struct Nodes {
    first: Option<Process>,
    others: Vec<Option<Member>>,
    pub addresses: Vec<String>,
    /// How many of the addresses `--cluster` names.
    pub count: usize,
    pub flags: Vec<String>,
    folder: TempDir,
}

pub struct Member(Child);

impl Member {
    pub fn spawn(command: &mut Command) -> Self {
        let mut member = Self(command.stdout(Stdio::piped()).spawn().unwrap());
        let greeting = BufReader::new(member.0.stdout.take().unwrap()).lines().next();
        assert!(greeting.is_some_and(|line| line.unwrap().contains(" is node ")));
        member
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Below those that the system gives out, so that it stays free while its node is down.
fn free_address() -> String {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 20) as u16 * 1000;
    let next = || format!("127.0.0.1:{}", first + TAKEN.fetch_add(1, Ordering::Relaxed));
    std::iter::repeat_with(next).find(|address| TcpListener::bind(address).is_ok()).unwrap()
}

impl Nodes {
    /// Starts none of them.
    pub fn new(count: usize, shard_rows: usize) -> Self {
        let flags =
            ["--workers", "2", "--shard-rows", &shard_rows.to_string()].map(str::to_owned).into();
        let (addresses, others) = (0..count).map(|_| (free_address(), None)).unzip();
        Self { first: None, others, addresses, count, flags, folder: tempfile::tempdir().unwrap() }
    }

    pub fn start_all(&mut self) -> Client {
        (0..self.count).rev().for_each(|node| self.start(node));
        self.await_all()
    }

    pub fn await_all(&self) -> Client {
        let mut client = self.first().connect();
        client.reaches(
            "SELECT count(*) FROM freshet.nodes WHERE state = 'up'",
            &self.count.to_string(),
        );
        client
    }

    pub fn first(&self) -> &Process {
        self.first.as_ref().expect("node 0 runs")
    }

    /// Unlike a kill, this writes a checkpoint.
    pub fn stop_first(&mut self) {
        self.first.take().expect("node 0 runs").stop(libc::SIGTERM);
    }

    pub fn data(&self, node: usize) -> PathBuf {
        self.folder.path().join(node.to_string())
    }

    pub fn command(&self, node: usize) -> Command {
        let mut command = serving(&self.data(node));
        command.args([
            "--cluster",
            &self.addresses[..self.count].join(","),
            "--node",
            &node.to_string(),
        ]);
        command.current_dir(self.folder.path());
        command.args(&self.flags).env("FRESHET_CLUSTER_SECRET", SECRET);
        command
    }

    pub fn start(&mut self, node: usize) {
        self.kill(node);
        match node {
            0 => self.first = Some(Process::spawn(&mut self.command(0))),
            _ => self.others[node] = Some(Member::spawn(&mut self.command(node))),
        }
    }

    pub fn kill(&mut self, node: usize) {
        match node {
            0 => self.first = None,
            _ => self.others[node] = None,
        }
    }
}
