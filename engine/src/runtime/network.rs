//! Timely's workers on several nodes, over the connections of one meeting.
//!
//! Timely takes a lost connection for a reason to panic, in several threads at once. So it never
//! sees one: to it the other end has closed in good order, while the workers are told to give up.

use std::io::{self, Cursor, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use freshet_mesh::Link;
use freshet_types::{Error, Result, SqlState};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::networking::MessageHeader;
use timely::communication::{AllocatorBuilder, Hooks};

use super::Interrupt;
use super::exchange::Peer;

pub(crate) struct Network(Arc<Links>);

struct Links {
    /// One for each node but this.
    links: Vec<Option<Link>>,
    is_broken: AtomicBool,
    interrupt: Option<Interrupt>,
}

impl Links {
    /// Every node hears of it.
    fn break_off(&self) {
        self.is_broken.store(true, Ordering::Release);
        self.links.iter().flatten().for_each(Link::sever);
    }
}

impl Network {
    pub fn new(links: Vec<Option<Link>>, interrupt: Option<Interrupt>) -> Self {
        Self(Arc::new(Links { links, is_broken: AtomicBool::new(false), interrupt }))
    }

    pub fn broken_off() -> Error {
        Error::new(
            SqlState::SERIALIZATION_FAILURE,
            "a node became unavailable while it worked on a view",
        )
        .with_hint("The transaction might succeed if retried.")
    }

    /// Fails once any node has given up.
    pub fn interrupt(&self) -> Interrupt {
        let links = self.0.clone();
        Arc::new(move || {
            links
                .interrupt
                .iter()
                .try_for_each(|interrupt| interrupt())
                .inspect_err(|_| links.break_off())?;
            if links.is_broken.load(Ordering::Acquire) { Err(Self::broken_off()) } else { Ok(()) }
        })
    }

    /// As [`Workers::run`](super::Workers::run), while the other nodes do the same.
    pub fn run<T: Send + 'static>(
        self,
        workers: usize,
        work: impl Fn(Peer) -> T + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let own = self.0.links.iter().position(Option::is_none).expect("this node");
        let channels =
            self.0.links.iter().map(|link| Some(Channel::new(link.clone()?, self.0.clone())));
        let (hooks, interrupt) = (Hooks::default(), self.interrupt());
        let threads = ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), None);
        let (builders, guard) =
            initialize_networking_from_sockets(threads, channels.collect(), own, workers, hooks)?;
        let builders = builders.into_iter().map(AllocatorBuilder::Tcp).collect();
        let config = timely::WorkerConfig::default();
        let workers =
            timely::execute::execute_from(builders, Box::new(guard), config, move |worker| {
                work(Peer { worker, interrupt: &interrupt })
            });
        let results = workers.map_err(Error::internal)?.join();
        results.into_iter().map(|result| result.map_err(Error::internal)).collect()
    }
}

/// Timely flushes only between its messages, so it gets whole ones or none.
struct Channel {
    link: Link,
    links: Arc<Links>,
    unsent: Vec<u8>,
    unread: Cursor<Vec<u8>>,
    is_closed: bool,
}

impl Channel {
    fn new(link: Link, links: Arc<Links>) -> Self {
        Self { link, links, unsent: Vec::new(), unread: Cursor::default(), is_closed: false }
    }

    fn receive(&mut self) -> io::Result<Vec<u8>> {
        let Some(bytes) = self.link.receive().ok().and_then(|mut parts| parts.pop()) else {
            self.links.break_off();
            self.is_closed = true;
            let (mut bytes, closing) = (
                Vec::new(),
                MessageHeader {
                    channel: 0,
                    source: 0,
                    target_lower: 0,
                    target_upper: 0,
                    length: 0,
                    seqno: 0,
                },
            );
            return closing.write_to(&mut bytes).map(|()| bytes);
        };
        let mut rest = &bytes[..];
        while let Some(header) = MessageHeader::try_read(rest) {
            (self.is_closed, rest) = (header.length == 0, &rest[header.required_bytes()..]);
        }
        Ok(bytes)
    }
}

impl Read for Channel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.position() == self.unread.get_ref().len() as u64 && !self.is_closed {
            self.unread = Cursor::new(self.receive()?);
        }
        self.unread.read(buffer)
    }
}

impl Write for Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unsent.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        let bytes = std::mem::take(&mut self.unsent);
        if !bytes.is_empty() && self.link.send(&[&bytes]).is_err() {
            self.links.break_off();
        }
        Ok(())
    }
}

impl Stream for Channel {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::new(self.link.clone(), self.links.clone()))
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    /// Timely's closing message says as much.
    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        Ok(())
    }
}
