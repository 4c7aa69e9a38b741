//! One thread that watches the sockets of sleeping statements, and wakes a statement when its client
//! sends something or leaves.

use std::io;
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::sync::{Arc, LazyLock};
use std::thread::{self, Thread};

use foldhash::HashMap;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use parking_lot::Mutex;

static REGISTRY: LazyLock<io::Result<Registry>> = LazyLock::new(|| {
    let poll = Poll::new()?;
    let registry = poll.registry().try_clone()?;
    thread::Builder::new().name("sockets".into()).spawn(move || watch(poll))?;
    Ok(registry)
});

/// By the number of the socket.
static SLEEPERS: LazyLock<Mutex<HashMap<Token, Sleeper>>> = LazyLock::new(Mutex::default);

struct Sleeper {
    thread: Thread,
    has_stirred: bool,
}

fn watch(mut poll: Poll) {
    let mut events = Events::with_capacity(64);
    loop {
        // A poll of a valid registry fails only when a signal interrupts it.
        if poll.poll(&mut events, None).is_err() {
            continue;
        }
        let mut sleepers = SLEEPERS.lock();
        for event in &events {
            if let Some(sleeper) = sleepers.get_mut(&event.token()) {
                sleeper.has_stirred = true;
                sleeper.thread.unpark();
            }
        }
    }
}

/// Until it is dropped, the socket wakes the thread that made it.
pub(super) struct Watched {
    registry: &'static Registry,
    stream: Arc<TcpStream>,
}

impl Watched {
    pub fn new(stream: Arc<TcpStream>) -> io::Result<Self> {
        let registry = REGISTRY.as_ref().map_err(|error| io::Error::from(error.kind()))?;
        let (socket, watched) = (stream.as_raw_fd(), Self { registry, stream });
        let sleeper = Sleeper { thread: thread::current(), has_stirred: false };
        SLEEPERS.lock().insert(watched.token(), sleeper);
        registry.register(&mut SourceFd(&socket), watched.token(), Interest::READABLE)?;
        Ok(watched)
    }

    /// Whether anything has arrived, the end of the input included.
    pub fn has_stirred(&self) -> bool {
        SLEEPERS.lock().get(&self.token()).is_some_and(|sleeper| sleeper.has_stirred)
    }

    fn token(&self) -> Token {
        Token(self.stream.as_raw_fd() as usize)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.registry.deregister(&mut SourceFd(&self.stream.as_raw_fd())).ok();
        SLEEPERS.lock().remove(&self.token());
    }
}
