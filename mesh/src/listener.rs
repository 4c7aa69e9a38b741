//! The threads of a node: one that accepts connections, one for each of those, and the heartbeats.

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, Builder};
use std::time::Duration;

use parking_lot::Mutex;

use crate::handshake::{self, Purpose};
use crate::{Link, Mesh, Message};

/// Past this many, the oldest gives way, so that slow ones cannot keep a node out.
const MAX_STRANGERS: usize = 512;

/// The connections that have not proved the secret yet, in the order in which they came.
type Strangers = Mutex<BTreeMap<usize, TcpStream>>;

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
            (self.clone(), Arc::new(answer), Arc::new(Strangers::default()));
        let admit = move |number: usize, socket: TcpStream| {
            let mut waiting = strangers.lock();
            if waiting.len() >= MAX_STRANGERS {
                waiting.pop_first().inspect(|(_, oldest)| _ = oldest.shutdown(Shutdown::Both));
            }
            waiting.insert(number, socket.try_clone()?);
            let (mesh, answer, strangers) = (mesh.clone(), answer.clone(), strangers.clone());
            // Whoever called reports a failure, as it knows what that means.
            Builder::new().name("peer".to_owned()).stack_size(stack_bytes).spawn(move || {
                let known = handshake::answer(socket, &mesh.config);
                strangers.lock().remove(&number);
                mesh.attend(known?, &*answer)
            })
        };
        let accept = move || {
            for (number, socket) in listener.incoming().enumerate() {
                if socket.and_then(|socket| admit(number, socket)).is_err() {
                    // Descriptors or threads may have run out.
                    thread::sleep(Duration::from_millis(10));
                }
            }
        };
        Builder::new().name("cluster".to_owned()).spawn(accept).map(drop)
    }

    fn attend(
        &self,
        (link, node, purpose): (Link, usize, Purpose),
        answer: &dyn Fn(Message, &Link) -> io::Result<()>,
    ) -> io::Result<()> {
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
