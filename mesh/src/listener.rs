//! The threads of a node: one that accepts connections, one for each of those, and the heartbeats.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Builder};
use std::time::Duration;

use crate::handshake::{self, Purpose};
use crate::{Link, Mesh, Message};

/// Connections that have not proved the secret yet. Further ones are closed at once.
const MAX_STRANGERS: usize = 1024;

impl Mesh {
    /// From now on, `answer` sends the reply to each request, and the first `nodes` are watched.
    pub fn serve(
        self: &Arc<Self>,
        listener: TcpListener,
        nodes: usize,
        stack_bytes: usize,
        answer: impl Fn(Message, &Link) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<()> {
        for node in (0..nodes).filter(|node| *node != self.node()) {
            let mesh = self.clone();
            Builder::new()
                .name("heartbeat".to_owned())
                .spawn(move || mesh.peers[node].keep_heartbeat(&mesh.config))?;
        }
        let (mesh, answer, strangers) =
            (self.clone(), Arc::new(answer), Arc::new(AtomicUsize::new(0)));
        let accept = move || {
            for socket in listener.incoming() {
                let Ok(socket) = socket else {
                    // Descriptors may have run out.
                    thread::sleep(Duration::from_millis(10));
                    continue;
                };
                let (mesh, answer, stranger) =
                    (mesh.clone(), answer.clone(), Stranger::new(&strangers));
                if strangers.load(Ordering::Relaxed) <= MAX_STRANGERS {
                    let builder = Builder::new().name("peer".to_owned()).stack_size(stack_bytes);
                    // If no thread starts, the caller sees the connection close.
                    let _ = builder.spawn(move || mesh.attend(socket, stranger, &*answer));
                }
            }
        };
        Builder::new().name("cluster".to_owned()).spawn(accept).map(drop)
    }

    /// Whoever called reports a failure, as it knows what that means.
    fn attend(
        &self,
        socket: TcpStream,
        stranger: Stranger,
        answer: &dyn Fn(Message, &Link) -> io::Result<()>,
    ) -> io::Result<()> {
        let (link, node, purpose) = handshake::answer(socket, &self.config)?;
        drop(stranger);
        self.peers.get(node).inspect(|peer| peer.watch(&link));
        if let Purpose::Meeting(meeting) = purpose {
            self.arrive(meeting, node, link);
            return Ok(());
        }
        loop {
            match link.receive()? {
                heartbeat if heartbeat.is_empty() => link.send(&[])?,
                request => answer(request, &link)?,
            }
        }
    }
}

struct Stranger(Arc<AtomicUsize>);

impl Stranger {
    fn new(count: &Arc<AtomicUsize>) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count.clone())
    }
}

impl Drop for Stranger {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
