//! Another node: whether it is up, and the connections with it.
//!
//! No call has a deadline, since some take long. Instead a heartbeat watches the node, and severs
//! every connection with it when that fails.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::{Arc, Weak};
use std::time::Duration;

use freshet_types::{Error, Result};
use parking_lot::Mutex;

use crate::handshake::{self, Purpose};
use crate::link::Connection;
use crate::{Config, Link, PATIENCE, unavailable};

pub const HEARTBEAT: Duration = Duration::from_millis(200);
/// Each has a thread at the other end.
const MAX_IDLE: usize = 32;

pub struct Peer {
    node: usize,
    address: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: Vec<Link>,
    open: Vec<Weak<Connection>>,
    failure: Option<Error>,
}

impl Peer {
    pub fn new(node: usize, address: &str) -> Self {
        Self { node, address: address.to_owned(), state: Mutex::default() }
    }

    pub fn failure(&self) -> Option<Error> {
        self.state.lock().failure.clone()
    }

    pub fn is_up(&self) -> bool {
        !self.state.lock().open.is_empty()
    }

    pub fn take_idle(&self) -> Result<Option<Link>> {
        let mut state = self.state.lock();
        state.failure.clone().map_or_else(|| Ok(state.idle.pop()), Err)
    }

    pub fn keep_idle(&self, link: Link) {
        let mut state = self.state.lock();
        if state.idle.len() < MAX_IDLE && state.failure.is_none() {
            state.idle.push(link);
        }
    }

    pub fn dial(&self, config: &Config, purpose: Purpose) -> Result<Link> {
        let connect = || {
            let mut outcome = Err(io::Error::other("its name has no address"));
            for address in self.address.to_socket_addrs()? {
                outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, PATIENCE));
            }
            handshake::call(outcome?, config, self.node, purpose)
        };
        connect().inspect(|link| self.watch(link)).map_err(|cause| self.lost(&cause))
    }

    /// A new link, whoever made it, shows that the node is up. It goes when the node does.
    pub fn watch(&self, link: &Link) {
        let State { open, failure, .. } = &mut *self.state.lock();
        if failure.take().is_some() {
            tracing::info!("node {} is up", self.node);
        }
        open.retain(|link| link.strong_count() > 0);
        open.push(Arc::downgrade(&link.0));
    }

    pub fn lost(&self, cause: &io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                unavailable(self.node, "it does not answer")
            }
            io::ErrorKind::UnexpectedEof => unavailable(self.node, "the connection was lost"),
            _ => unavailable(self.node, cause),
        }
    }

    /// Never returns.
    pub fn keep_heartbeat(&self, config: &Config) {
        loop {
            let beat = |link: Link| -> io::Result<std::convert::Infallible> {
                loop {
                    link.rest(HEARTBEAT).and_then(|()| link.set_patience(Some(PATIENCE)))?;
                    link.send(&[]).and_then(|()| link.receive())?;
                }
            };
            let Err(failure) = self
                .dial(config, Purpose::Calls)
                .and_then(|link| beat(link).map_err(|cause| self.lost(&cause)));
            self.fail(failure);
            std::thread::sleep(HEARTBEAT);
        }
    }

    fn fail(&self, failure: Error) {
        let mut state = self.state.lock();
        if state.failure.as_ref() != Some(&failure) {
            tracing::warn!("{}", failure.message());
        }
        state.open.iter().filter_map(Weak::upgrade).for_each(|link| Link(link).sever());
        *state = State { failure: Some(failure), ..State::default() };
    }
}
