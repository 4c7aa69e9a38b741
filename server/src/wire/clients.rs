//! The open connections: how many there are, and how to cancel or end one from outside.

use std::collections::HashMap;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState};
use parking_lot::{Condvar, Mutex};

use super::MAX_CONNECTIONS;
use crate::{Access, Canceller, Session};

/// Room beyond the limit, in which a cancel request can be heard or a refusal explained.
const MAX_SOCKETS: usize = MAX_CONNECTIONS + 100;
/// The last places are kept for superusers, who may need them to end other sessions.
const RESERVED_CONNECTIONS: usize = 3;
/// How long a shutdown waits for connections to finish what they are doing.
const GRACE: Duration = Duration::from_secs(3);

/// A client that has not logged in by then gives up its place, however slowly it keeps talking.
const LOGIN_PATIENCE: Duration = Duration::from_secs(60);

pub struct Clients {
    pub access: Access,
    state: Mutex<State>,
    one_left: Condvar,
}

#[derive(Default)]
struct State {
    next_number: u64,
    streams: HashMap<u64, (Arc<TcpStream>, Instant)>,
    sessions: HashMap<u64, (CancelKey, Canceller)>,
    is_closing: bool,
}

/// What a client must present, on another connection, to cancel its statement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CancelKey {
    pub session: i32,
    pub secret: i32,
}

/// One connection's place among the [`Clients`], given up on drop.
pub struct Client {
    pub stream: Arc<TcpStream>,
    pub all: Arc<Clients>,
    number: u64,
}

impl Clients {
    pub fn new(access: Access) -> Self {
        Self { access, state: Mutex::default(), one_left: Condvar::new() }
    }

    /// `None` if there is no room even to refuse the client politely.
    pub fn add(self: &Arc<Self>, stream: TcpStream) -> Option<Client> {
        let mut state = self.state.lock();
        if state.streams.len() >= MAX_SOCKETS {
            return None;
        }
        let (stream, number) = (Arc::new(stream), state.next_number);
        state.next_number += 1;
        state.streams.insert(number, (Arc::clone(&stream), Instant::now()));
        Some(Client { stream, all: Arc::clone(self), number })
    }

    /// Ends the connections that have taken too long to log in.
    pub fn expel_dawdlers(&self) {
        let state = self.state.lock();
        for (number, (stream, since)) in &state.streams {
            if since.elapsed() > LOGIN_PATIENCE && !state.sessions.contains_key(number) {
                stream.shutdown(Shutdown::Both).ok();
            }
        }
    }

    pub fn cancel(&self, key: CancelKey) {
        let state = self.state.lock();
        if let Some((_, canceller)) = state.sessions.values().find(|(own, _)| *own == key) {
            canceller.cancel();
        }
    }

    pub fn is_closing(&self) -> bool {
        self.state.lock().is_closing
    }

    /// Ends only the reading half, so that a commit in flight is still acknowledged.
    pub fn disconnect_all(&self) {
        let mut state = self.state.lock();
        state.is_closing = true;
        state.sessions.values().for_each(|(_, canceller)| canceller.terminate());
        for (stream, _) in state.streams.values() {
            // This fails only if the peer is gone already.
            stream.shutdown(Shutdown::Read).ok();
        }
        self.one_left.wait_while_for(&mut state, |state| !state.streams.is_empty(), GRACE);
    }
}

impl Client {
    /// Counts the client's session towards the limit.
    pub fn admit(&self, session: &Session) -> Result<CancelKey> {
        let mut state = self.all.state.lock();
        if state.sessions.len() >= MAX_CONNECTIONS {
            let error =
                Error::new(SqlState::TOO_MANY_CONNECTIONS, "sorry, too many clients already");
            return Err(error.with_detail(format!("The limit is {MAX_CONNECTIONS} connections.")));
        }
        if state.sessions.len() >= MAX_CONNECTIONS - RESERVED_CONNECTIONS && !session.is_superuser()
        {
            let message =
                "remaining connection slots are reserved for roles with the SUPERUSER attribute";
            return Err(Error::new(SqlState::TOO_MANY_CONNECTIONS, message));
        }
        session.canceller().watch(&self.stream);
        let key = CancelKey { session: session.id().cast_signed(), secret: rand::random() };
        state.sessions.insert(self.number, (key, session.canceller()));
        Ok(key)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let mut state = self.all.state.lock();
        state.streams.remove(&self.number);
        state.sessions.remove(&self.number);
        self.all.one_left.notify_all();
    }
}
